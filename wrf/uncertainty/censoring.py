"""Censored rows, of which we know only that they lie below, or above, the recorded value.

Everywhere, `censoring` is 0 for a measured row, −1 for one below its value and +1 for one above.
"""

import numpy as np
from scipy.special import erfcx, log_ndtr, ndtri_exp

from wrf.typing import Floats, Ints

INVERSE_GOLDEN_RATIO = (5**0.5 - 1) / 2
"""Any first few of its multiples, modulo 1, are spread evenly."""

_LEAST_VARIANCE_SHARE = 1e-6
_TOLERANCE = 1e-9
_MOST_STEPS = 300


def truncated_moments(
    mean: Floats, variance: Floats, edges: Floats, censoring: Ints
) -> tuple[Floats, Floats]:
    """The mean and variance of normal values that are known to lie beyond the `edges`."""
    sd = np.sqrt(variance)
    inside = censoring * (mean - edges) / sd
    hazard = np.sqrt(2 / np.pi) / erfcx(-inside / np.sqrt(2))
    share = np.clip(1 - hazard * (hazard + inside), _LEAST_VARIANCE_SHARE, 1)
    return mean + censoring * sd * hazard, variance * share


def imputed_scores(scores: Floats, censoring: Ints) -> Floats:
    """Standard scores, with the censored ones spread evenly over the tails that they lie in."""
    rows = np.flatnonzero(censoring)
    shares = (np.arange(len(rows)) * INVERSE_GOLDEN_RATIO + 0.5) % 1
    tails = log_ndtr(-censoring[rows] * scores[rows])
    imputed = scores.copy()
    imputed[rows] = -censoring[rows] * ndtri_exp(tails + np.log(shares))
    return imputed


def tobit_imputed(X: Floats, y: Floats, censoring: Ints) -> Floats:
    """`y` with a value for each censored row, such that least squares gives the Tobit line.

    That is the line of maximum likelihood (Tobin 1958), found by expectation maximisation.
    """
    rows = np.flatnonzero(censoring)
    if not len(rows):
        return y
    design = np.column_stack([np.ones(len(X)), X])
    inverse = np.linalg.pinv(design, rcond=_TOLERANCE)
    imputed, variances = y.copy(), np.zeros_like(y[rows])
    for _ in range(_MOST_STEPS):
        line = design @ (inverse @ imputed)
        variance = (np.square(imputed - line).sum() + variances.sum()) / len(y) + _TOLERANCE
        before = imputed[rows]
        imputed[rows], variances = truncated_moments(
            line[rows], np.array(variance), y[rows], censoring[rows]
        )
        if np.abs(imputed[rows] - before).max() < 1e-7:
            break
    # Expected values scatter too little, so add scatter that leaves the line where it is.
    scatter = np.zeros(len(y))
    ranks = np.lexsort([y[rows], line[rows].round(9)]).argsort()  # whatever the rows' order
    scatter[rows] = np.sqrt(variances) * (-1) ** ranks
    return imputed + scatter - design @ (inverse @ scatter)
