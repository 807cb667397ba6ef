"""What a study declares, and what a user may set for a run."""
