"""Which comparison this is. It is apart, so that a finished study can check it at no cost."""

EDITION = 3
"""Raise it when `compare` gives other results, so that those stored before are worked out again."""
