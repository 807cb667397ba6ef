"""The Optuna study of a forest: its space, its trials and their storage."""
