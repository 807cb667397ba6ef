"""Censored rows, of which we know only that they lie below, or above, the recorded value.

Everywhere, `censoring` is 0 for a measured row, −1 for one below its value and +1 for one above.
"""

import numpy as np
from scipy.special import erfcx, log_ndtr, ndtri_exp

from wrf.typing import Floats, Ints
from wrf.uncertainty.least_squares import with_intercept

INVERSE_GOLDEN_RATIO = (5**0.5 - 1) / 2
"""Its first n multiples, modulo 1, are evenly spread for any n."""

_MIN_VARIANCE_RATIO = 1e-6  # Truncation leaves at least this share of a variance.
_RCOND = 1e-9  # The pseudo-inverse ignores singular values under this share of the largest.
_VARIANCE_FLOOR = 1e-9  # Added to the residual variance, so that a perfect fit divides by no zero.
_TOLERANCE = 1e-7  # The Tobit fit has converged once no imputed value changes by this much.
_MAX_STEPS = 300


def truncated_moments(
    mean: Floats, variance: Floats, limits: Floats, censoring: Ints
) -> tuple[Floats, Floats]:
    """The mean and variance of normal values that lie below (−1) or above (+1) their `limits`."""
    sd = np.sqrt(variance)
    # How far the mean lies inside the censored region, in sds.
    z = censoring * (mean - limits) / sd
    inverse_mills = np.sqrt(2 / np.pi) / erfcx(-z / np.sqrt(2))
    variance_ratio = np.clip(1 - inverse_mills * (inverse_mills + z), _MIN_VARIANCE_RATIO, 1)
    return mean + censoring * sd * inverse_mills, variance * variance_ratio


def imputed_scores(scores: Floats, censoring: Ints) -> Floats:
    """Standard scores, with the censored ones spread evenly over the tails that they lie in.

    In `scores`, a censored row has the score of its limit, which is where its tail begins.
    """
    censored_rows = np.flatnonzero(censoring)
    tail_fractions = (np.arange(len(censored_rows)) * INVERSE_GOLDEN_RATIO + 0.5) % 1
    log_tail_probabilities = log_ndtr(-censoring[censored_rows] * scores[censored_rows])
    imputed = scores.copy()
    imputed[censored_rows] = -censoring[censored_rows] * ndtri_exp(
        log_tail_probabilities + np.log(tail_fractions)
    )
    return imputed


def tobit_imputed(X: Floats, y: Floats, censoring: Ints) -> Floats:
    """`y` with each censored row's limit replaced, such that least squares gives the Tobit line.

    That is the line of maximum likelihood (Tobin 1958), found by expectation maximisation.
    """
    censored_rows = np.flatnonzero(censoring)
    if not len(censored_rows):
        return y
    design = with_intercept(X)
    pseudo_inverse = np.linalg.pinv(design, rcond=_RCOND)
    imputed, imputed_variances = y.copy(), np.zeros_like(y[censored_rows])
    for _ in range(_MAX_STEPS):
        fitted = design @ (pseudo_inverse @ imputed)
        sum_of_squares = np.square(imputed - fitted).sum() + imputed_variances.sum()
        residual_variance = np.array(sum_of_squares / len(y) + _VARIANCE_FLOOR)
        previous_imputed = imputed[censored_rows]
        imputed[censored_rows], imputed_variances = truncated_moments(
            fitted[censored_rows], residual_variance, y[censored_rows], censoring[censored_rows]
        )
        if np.abs(imputed[censored_rows] - previous_imputed).max() < _TOLERANCE:
            break
    # The imputed values are conditional means, which understate the residual variance. So scatter
    # is added to them, less its projection on the design, which leaves the fitted line unchanged.
    scatter = np.zeros(len(y))
    # The signs alternate in order of fitted value, so they do not depend on the order of the rows.
    ranks = np.lexsort([y[censored_rows], fitted[censored_rows].round(9)]).argsort()
    scatter[censored_rows] = np.sqrt(imputed_variances) * (-1) ** ranks
    return imputed + scatter - design @ (pseudo_inverse @ scatter)
