"""From a table to understood records, and to planned rows for a model."""
