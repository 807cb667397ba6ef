"""The scales on which the target is fitted, and the way back to its unit."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.special import boxcox, inv_boxcox

from wrf.data.arrays import Floats
from wrf.data.standard import Standardiser, log_shift

_POWERS = (1.0, 0.75, 0.5, 0.25, 0.0)
_NOISE_SHARES = np.logspace(-4, 1, 11)
_REACH = 10.0
"""How many times smaller or larger than any seen a prediction of a positive target may be."""


@dataclass(frozen=True)
class TargetScale:
    """A Box–Cox power of the target, in standard form. Power 0 is its log."""

    power: float | None
    """None for a target with negative values, which is fitted as it is."""
    unit: float
    shift: float
    standard: Standardiser
    limits: Floats
    correction: float = 1.0

    @classmethod
    def fit(cls, y: Floats, power: float) -> Self:
        if y.min() < 0 or y.max() == 0:
            return cls(None, 1.0, 0.0, Standardiser.fit(y), np.array([-np.inf, np.inf]))
        unit = float(y.mean())
        shift = log_shift(y / unit)
        limits = boxcox(np.array([y.min() / _REACH, y.max() * _REACH]) / unit + shift, power)
        return cls(power, unit, shift, Standardiser.fit(boxcox(y / unit + shift, power)), limits)

    def apply(self, y: Floats) -> Floats:
        if self.power is None:
            return self.standard.apply(y)
        return self.standard.apply(boxcox(y / self.unit + self.shift, self.power))

    def undo(self, scaled: Floats) -> Floats:
        values = self.standard.undo(scaled).clip(*self.limits)
        if self.power is None:
            return values
        shifted = self.correction * inv_boxcox(values, self.power)
        return self.unit * np.maximum(shifted - self.shift, 0)

    def unbiased(self, y: Floats, scaled: Floats, counts: Floats) -> Self:
        """Undoing a log gives a median. Rescale it so that these predictions have `y`'s mean."""
        if self.power in (None, 1):
            return self
        shift = self.unit * self.shift
        wanted, found = (np.average(each, weights=counts) for each in (y, self.undo(scaled)))
        return replace(self, correction=float((wanted + shift) / (found + shift)))


def likeliest_power(y: Floats, covariance: Floats) -> float:
    """The power that makes `y` likeliest, as a noisy draw with a multiple of this covariance."""
    if y.min() < 0 or np.ptp(y) == 0:
        return 1.0
    shifted = y / y.mean() + log_shift(y / y.mean())
    # At a geometric mean of one, every power has the same Jacobian.
    values = boxcox(shifted[:, None] / np.exp(np.log(shifted).mean()), _POWERS)
    signal, axes = np.linalg.eigh(covariance)
    variances = signal + _NOISE_SHARES[:, None]
    misfit = (1 / variances) @ (axes.T @ (values - values.mean(axis=0))) ** 2
    cost = np.log(misfit) + np.log(variances).mean(axis=1, keepdims=True)
    # A target with two values is as likely under any power; the first is then taken.
    return _POWERS[int(cost.min(axis=0).round(9).argmin())]
