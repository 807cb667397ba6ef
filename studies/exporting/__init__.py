"""A finished study's tables and figures, as files for a paper."""
