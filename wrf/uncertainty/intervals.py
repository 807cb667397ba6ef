"""Intervals for new rows, from the errors that a model made on groups it had not seen."""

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

    @property
    def group_count(self) -> int:
        return len(np.unique(self.groups))

    @property
    def highest_confidence(self) -> float:
        """A new group is the highest or the lowest of all with a chance of two in `groups + 1`."""
        return (self.group_count - 1) / (self.group_count + 1)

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
        if confidence > self.highest_confidence:
            warnings.warn(
                f"{self.group_count} independent rows or groups support a confidence of at most "
                f"{self.highest_confidence:.1%}, not {confidence:.1%}. The interval is "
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
