"""Rows that a Gaussian model cannot take as they are: the censored ones, and the low ones.

A row well below what the others predict counts only as "low", however low it is. If the errors are
normal that biases nothing. If they have a long lower tail, it cannot pull the model down or widen
it. A high row always counts in full.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from wrf.data.arrays import Floats, Ints
from wrf.uncertainty.censoring import truncated_moments

_LOW, _BLEND = -1.1, 0.6
"""In standard deviations: where "low" begins, and over what range, so that nothing jumps."""
_DAMPING = 0.8
_FAINTEST = 1e-6


@dataclass(frozen=True)
class StandIns:
    """For each row, a value and an extra variance that tell a Gaussian model as much as it does.

    They are found by expectation propagation (Minka 2001): call `refined` until they settle.
    """

    recorded: Floats
    sides: Ints
    values: Floats
    variances: Floats

    @classmethod
    def first_guess(cls, recorded: Floats, sides: Ints, variance: float) -> Self:
        return cls(recorded, sides, recorded + sides * np.sqrt(variance), np.abs(sides) * variance)

    def refined(self, inverse: Floats) -> Self:
        """`inverse` is of the rows' covariance, with `variances` added to its diagonal."""
        # Each row as all the others predict it.
        mean = self.values - inverse @ self.values / inverse.diagonal()
        variance = np.maximum(1 / inverse.diagonal() - self.variances, _FAINTEST)
        new_mean, new_variance = self._moments(mean, variance)
        kept = np.minimum(new_variance / variance, 1 - _FAINTEST)
        extra, values = variance * kept / (1 - kept), mean + (new_mean - mean) / (1 - kept)
        # A stand-in of huge variance says nothing, so the two are mixed by how much they say.
        old = (1 - _DAMPING) / (variance + self.variances)
        new = _DAMPING / (variance + extra)
        values = (old * self.values + new * values) / (old + new)
        return replace(self, values=values, variances=np.maximum(1 / (old + new) - variance, 0))

    def _moments(self, mean: Floats, variance: Floats) -> tuple[Floats, Floats]:
        """Of each row, given its prediction and what was recorded."""
        spread, measured = np.sqrt(variance), self.sides == 0
        low = mean + _LOW * spread
        edges = np.where(self.sides > 0, self.recorded, np.maximum(self.recorded, low))
        sides = np.where(measured, -1, self.sides)
        moments = truncated_moments(mean, variance, np.where(measured, low, edges), sides)
        share = np.where(measured, np.clip((low - self.recorded) / spread / _BLEND + 0.5, 0, 1), 1)
        return share * moments[0] + (1 - share) * self.recorded, share * moments[1]
