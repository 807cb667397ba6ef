"""Nonlinear multiple regression: `y = a·x₁^b₁·x₂^b₂…`, by least squares in the target's unit."""

from functools import partial

import numpy as np
from scipy.optimize import least_squares

from wrf.data.arrays import Floats
from wrf.learners.learner import Predict, Rows

_RIDGE = 0.01  # settles the exponents of inputs that repeat each other


def fit_power_law(rows: Rows, rng: np.random.Generator) -> Predict:
    """An input that is not always positive enters as `exp(b·x)`. A negative target is shifted."""
    lowest = rows.X.min(axis=0)
    centre = _terms(rows.X, lowest).mean(axis=0)
    design = np.column_stack([np.ones(len(rows.y)), _terms(rows.X, lowest) - centre])
    shift = 1 - rows.y.min() if rows.y.min() < 0 or not rows.y.any() else 0.0
    y = rows.y + shift
    ridge = _RIDGE * np.eye(design.shape[1])[1:]
    with np.errstate(over="ignore"):
        b = least_squares(
            lambda b: np.concatenate([np.exp(design @ b) - y, ridge @ b]),
            np.r_[np.log(y.mean()), np.zeros(len(centre))],
            jac=lambda b: np.vstack([np.exp(design @ b)[:, None] * design, ridge]),
            max_nfev=100,
        ).x
    # One wild input must not give an infinite prediction.
    ceiling = np.log(10 * y.max())
    return partial(_predict, b[0] - centre @ b[1:], b[1:], lowest, ceiling, shift)


def _terms(X: Floats, lowest: Floats) -> Floats:
    """Logs of the inputs that were always positive, whose lowest value stands in for a zero."""
    logged = lowest > 0
    terms = X.copy()
    terms[:, logged] = np.log(np.where(X > 0, X, lowest)[:, logged])
    return terms


def _predict(
    log_a: float, exponents: Floats, lowest: Floats, ceiling: float, shift: float, X: Floats
) -> Floats:
    return np.exp(np.minimum(log_a + _terms(X, lowest) @ exponents, ceiling)) - shift
