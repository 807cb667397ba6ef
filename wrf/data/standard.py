"""Numbers with no unit left in them."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from wrf.data.arrays import Floats

_GRID = 2.0**20


@dataclass(frozen=True)
class Standardiser:
    """Centres and scales columns, then rounds them.

    A tree breaks ties on the last bit. Rounding makes the same records in other units the very
    same numbers, and so gives them the same model.
    """

    centre: Floats
    spread: Floats

    @classmethod
    def fit(cls, values: Floats) -> Self:
        spread = values.std(axis=0)
        varies = spread > 1e-12 * np.abs(values).max(axis=0)
        return cls(np.asarray(values.mean(axis=0)), np.where(varies, spread, 0.0))

    def apply(self, values: Floats) -> Floats:
        scaled = (values - self.centre) / np.where(self.spread > 0, self.spread, np.inf)
        return np.round(scaled * _GRID) / _GRID

    def undo(self, scaled: Floats) -> Floats:
        return self.centre + self.spread * scaled


def log_shift(values: Floats) -> float:
    """What to add to values that are not negative before a log: nothing, unless some are zero."""
    positive = values[values > 0]
    if len(positive) == len(values):
        return 0.0
    return float(np.quantile(positive, 0.25)) if len(positive) else 1.0
