"""Rows of which we know only that they lie below, or above, some value.

Everywhere, `sides` is 0 for a measured row, −1 for one below its value and +1 for one above.
"""

import numpy as np
from scipy.special import erfcx, log_ndtr, ndtri_exp

from wrf.typing import Floats, Ints

_FAINTEST = 1e-6
_GOLDEN = (5**0.5 - 1) / 2


def truncated_moments(
    mean: Floats, variance: Floats, edges: Floats, sides: Ints
) -> tuple[Floats, Floats]:
    """The mean and variance of normal values, given that they lie on those sides of the edges."""
    spread = np.sqrt(variance)
    inside = sides * (mean - edges) / spread
    hazard = np.sqrt(2 / np.pi) / erfcx(-inside / np.sqrt(2))
    kept = np.clip(1 - hazard * (hazard + inside), _FAINTEST, 1)
    return mean + sides * spread * hazard, variance * kept


def filled_in(scores: Floats, sides: Ints) -> Floats:
    """Standard scores, with the censored ones spread evenly over the tails that they lie in."""
    censored = np.flatnonzero(sides)
    shares = (np.arange(len(censored)) * _GOLDEN + 0.5) % 1
    tails = log_ndtr(-sides[censored] * scores[censored])
    filled = scores.copy()
    filled[censored] = -sides[censored] * ndtri_exp(tails + np.log(shares))
    return filled
