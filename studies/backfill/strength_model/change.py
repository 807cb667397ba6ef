"""The clearest change of strength in a plant's log, put in words."""

from dataclasses import dataclass

import numpy as np

from wrf.data.arrays import Floats, Ints

_CLEAR = 4.0  # in standard errors; it is the largest of many
_LEAST_CHANGE = np.log(1.08)
_FEWEST_BEFORE, _FEWEST_SINCE = 8, 2


@dataclass(frozen=True)
class Change:
    before: int
    since: int
    """How many batches."""
    ratio: float
    """Of their strengths, for the same recipe and age."""
    line: int
    day: float
    """Of the first batch since, in days from 1 January 1970, or NaN."""

    def __str__(self) -> str:
        when = f"line {self.line}"
        if np.isfinite(self.day):
            when = f"{np.datetime64(int(self.day), 'D')} ({when})"
        size = f"{abs(self.ratio - 1):.0%}"
        moved, way = ("risen", "stronger") if self.ratio > 1 else ("fallen", "weaker")
        return (
            f"Strength has {moved}: from about {when}, the last {self.since:,} batches are {size} "
            f"{way} than the {self.before:,} before. Answers are for the plant as it is now. Look "
            "for a change in the binder, the tailings or the testing."
        )


def clearest_change(weakness: Floats, times: Ints, lines: Ints, days: Floats) -> Change | None:
    """`weakness` is what the law leaves of each row's. The rows are in the order of their times."""
    _, firsts, batches = np.unique(times, return_index=True, return_inverse=True)
    means = np.bincount(batches, weakness) / np.bincount(batches)
    count, centred = len(means), means - means.mean()
    before = np.arange(_FEWEST_BEFORE, count - _FEWEST_SINCE + 1)
    if not len(before):
        return None
    weights = before * (count - before) / count
    steps = -np.cumsum(centred)[before - 1] / weights
    best = int(np.argmax(weights * steps**2))
    explained = weights[best] * steps[best] ** 2
    left = (centred @ centred - explained) / (count - 2)
    if explained <= _CLEAR**2 * left or abs(steps[best]) < _LEAST_CHANGE:
        return None
    split, first = int(before[best]), firsts[before[best]]
    ratio = float(np.exp(-steps[best]))
    return Change(split, count - split, ratio, int(lines[first]), float(days[first]))
