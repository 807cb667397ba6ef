"""The applications: blast vibration and backfill strength, over one shared workflow."""
