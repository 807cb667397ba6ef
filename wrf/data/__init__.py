"""A table as the learners need it: array types, text as numbers, and splits by group."""
