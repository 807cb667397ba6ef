"""The stored format of models, and its migrations."""
