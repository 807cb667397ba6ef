"""A run from end to end. `steps` is the one place that calls the other packages in order."""
