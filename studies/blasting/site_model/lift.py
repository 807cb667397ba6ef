"""From the median reading, which a model in logs gives, to the mean."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from wrf.data.arrays import Floats

_BLASTS_TO_TRUST = 20
_STEPS = 6
_LARGEST_RATIO = 5.0


@dataclass(frozen=True)
class Lift:
    """The log of mean ÷ median. It changes with the median, since high readings scatter less."""

    medians: Floats
    lifts: Floats
    """At the lowest and the highest of the medians on record; it is level beyond them."""

    @classmethod
    def fit(cls, medians: Floats, levels: Floats, blasts: int) -> Self:
        """By quasi-likelihood. High readings count for more, as they do in a squared error."""
        centred = medians - medians.mean()
        design, line = np.column_stack([np.ones(len(medians)), centred]), np.zeros(2)
        weighted = design.T * np.exp(centred) / np.exp(centred).mean()
        information = weighted @ design + np.eye(2)
        for _ in range(_STEPS):
            ratios = np.minimum(np.exp(levels - medians - design @ line), _LARGEST_RATIO)
            line += np.linalg.solve(information, weighted @ (ratios - 1) - line)
        ends = np.array([medians.min(), medians.max()])
        trust = blasts**2 / (blasts**2 + _BLASTS_TO_TRUST**2)
        return cls(ends, trust * (line[0] + line[1] * (ends - medians.mean())))

    def of(self, medians: Floats) -> Floats:
        return np.interp(medians, self.medians, self.lifts)


NO_LIFT = Lift(np.zeros(1), np.zeros(1))
