"""Weighted and stacked forests, swarm samplers for Optuna, and fast forest tuning."""

import lazy_loader

# Names load on first use (see __init__.pyi), so that a command's --help stays quick.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
