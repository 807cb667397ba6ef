"""How models and records are stored, and how files of earlier releases are read."""
