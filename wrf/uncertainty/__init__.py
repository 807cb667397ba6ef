"""How far a prediction may be from the truth, and whether a row is like the training rows."""
