"""Matplotlib figures in one style. Each function takes arrays or tables and returns a figure."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach(
    __name__, ["comparisons", "fits", "inputs", "journal", "style", "tuning"]
)
