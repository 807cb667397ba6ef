"""Fitting scikit-learn's estimators, as parts of ours, out of sight of MLflow's autologging."""

import inspect
from typing import TypeVar

from sklearn.base import BaseEstimator

Estimator = TypeVar("Estimator", bound=BaseEstimator)


def fit_unlogged(estimator: Estimator, *data: object, **options: object) -> Estimator:
    """`estimator.fit`, without what has been wrapped around it, or the check of its parameters.

    Autologging wraps each class's `fit`, and would make a run of every tree. Going past the
    wrapper switches nothing off, so the user's own fits are logged meanwhile, in any thread.
    """
    return inspect.unwrap(type(estimator).fit)(estimator, *data, **options)
