"""The backfill answers in the terminal, in charts and in the report."""
