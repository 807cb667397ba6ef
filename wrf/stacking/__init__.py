"""A stack of trends, Gaussian processes and forests, weighted on out-of-bag predictions."""

from wrf.stacking.estimator import StackedForestRegressor

__all__ = ["StackedForestRegressor"]
