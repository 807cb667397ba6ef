"""Rows of which we know only that they lie below, or above, some value.

Everywhere, `sides` is 0 for a measured row, −1 for one below its value and +1 for one above.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import erfcx, log_ndtr, ndtri_exp

from wrf.data.arrays import Floats, Ints

_DAMPING = 0.75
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


@dataclass(frozen=True)
class StandIns:
    """For each row, a value and an extra variance that tell a Gaussian model as much as it does.

    They are found by expectation propagation (Minka 2001): call `refined` until they settle.
    """

    edges: Floats
    sides: Ints
    values: Floats
    variances: Floats

    @classmethod
    def first_guess(cls, edges: Floats, sides: Ints, variance: float) -> Self:
        return cls(edges, sides, edges + sides * np.sqrt(variance), np.abs(sides) * variance)

    def refined(self, inverse: Floats) -> Self:
        """`inverse` is of the rows' covariance, with `variances` added to its diagonal."""
        rows = np.flatnonzero(self.sides)
        precision = inverse.diagonal()[rows]
        # Each row as all the others predict it.
        mean = self.values[rows] - inverse[rows] @ self.values / precision
        variance = np.maximum(1 / precision - self.variances[rows], _FAINTEST)
        new_mean, new_variance = truncated_moments(
            mean, variance, self.edges[rows], self.sides[rows]
        )
        weight = np.maximum(1 / new_variance - 1 / variance, _FAINTEST / variance)
        pull = new_mean * (weight + 1 / variance) - mean / variance
        weight = _DAMPING * weight + (1 - _DAMPING) / self.variances[rows]
        pull = _DAMPING * pull + (1 - _DAMPING) * self.values[rows] / self.variances[rows]
        values, variances = self.values.copy(), self.variances.copy()
        values[rows], variances[rows] = pull / weight, 1 / weight
        return type(self)(self.edges, self.sides, values, variances)
