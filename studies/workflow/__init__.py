"""One run of a study: table → split → tune → fit → score → record → report."""
