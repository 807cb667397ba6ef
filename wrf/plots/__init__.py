"""Matplotlib figures in one style, drawn from arrays and tables."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach(
    __name__, ["comparisons", "fits", "inputs", "journal", "style", "tuning"]
)
