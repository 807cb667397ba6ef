"""Intervals for new rows, from the errors that the stack made on groups it had not seen."""

import warnings
from dataclasses import dataclass

import numpy as np

from wrf.data.arrays import Floats, Ints
from wrf.uncertainty.conformal import ConformalBound, check_confidence


@dataclass(frozen=True)
class OutOfBag:
    """The training rows, each predicted without its group."""

    measured: Floats
    predicted: Floats
    groups: Ints

    def interval(self, predictions: Floats, confidence: float) -> Floats:
        """Rows × (lower, upper). Each end is missed equally often."""
        check_confidence(confidence)
        errors, one_side = self.measured - self.predicted, np.array([(1 + confidence) / 2])
        ends = []
        for sign in (-1, 1):
            bound = ConformalBound.calibrate(
                sign * errors, self._level(self.predicted), self.groups
            )
            margins = bound.margins(self._level(predictions), one_side)[:, 0]
            ends.append(predictions + sign * np.maximum(margins, 0))
        if one_side[0] > bound.highest_confidence:
            warnings.warn(
                f"{bound.groups} independent rows or groups support a confidence of at most "
                f"{2 * bound.highest_confidence - 1:.1%}, not {confidence:.1%}. The interval is "
                "the widest that they support.",
                stacklevel=3,
            )
        lowest = 0 if self.measured.min() >= 0 else -np.inf
        return np.maximum(np.column_stack(ends), lowest)

    def _level(self, predictions: Floats) -> Floats:
        """What the scatter may follow. That of a positive target goes by a power of it."""
        if self.measured.min() <= 0:
            return predictions
        return np.log(np.maximum(predictions, self.measured.min()))
