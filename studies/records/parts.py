"""Columns of which another is the mean, the largest or the vector sum, found by their values."""

from collections.abc import Mapping, Sequence
from itertools import combinations
from typing import Literal

import numpy as np

from wrf.data.arrays import Bools, Floats

Combination = Literal["largest", "vector sum"]

_FEWEST_ROWS = 4
_MOST_ROWS = 500
_MOST_PARTS = 12
_MOST_DIRECTIONS = 6


def parts_of_mean(mean: Floats, columns: Mapping[str, Floats]) -> list[str]:
    """The neighbouring columns of which `mean` is the mean, if there are any."""
    rows = np.flatnonzero(np.isfinite(mean))[:_MOST_ROWS]
    mean = mean[rows]
    if len(rows) < _FEWEST_ROWS or not np.ptp(mean):
        return []
    near = {name: values[rows] for name, values in columns.items() if is_near(values[rows], mean)}
    names = [name for name in near if not agree(near[name], mean)]
    for count in range(min(len(names), _MOST_PARTS), 1, -1):
        for start in range(len(names) - count + 1):
            parts = names[start : start + count]
            values = np.ma.masked_invalid([near[name] for name in parts])
            if agree(values.mean(axis=0).filled(np.nan), mean):
                return parts
    return []


def find_directions(whole: Floats, columns: Mapping[str, Floats]) -> list[str]:
    """The three columns of which `whole` is the largest or the vector sum, if there are any."""
    whole = whole[:_MOST_ROWS]
    likeness = {}
    for name, values in columns.items():
        sizes = np.abs(values[:_MOST_ROWS])
        given = np.isfinite(sizes) & np.isfinite(whole)
        if _mostly(sizes[given] <= whole[given] + _slack(whole[given])):
            likeness[name] = correlation(sizes, whole)
    alike = sorted((name for name in likeness if likeness[name] > 0.7), key=likeness.__getitem__)
    for names in combinations(alike[::-1][:_MOST_DIRECTIONS], 3):
        if combination(whole, [columns[name][:_MOST_ROWS] for name in names]):
            return [name for name in columns if name in names]
    return []


def combination(whole: Floats, directions: Sequence[Floats]) -> Combination | None:
    """How the directions make up the whole, if they do."""
    sizes = np.abs(directions)
    given = np.isfinite(sizes).all(axis=0) & np.isfinite(whole)
    whole, sizes = whole[given], sizes[:, given]
    largest, slack = sizes.max(axis=0), _slack(whole)
    if agree(largest, whole):
        return "largest"
    # The directions peak at different instants, so their sum's peak may fall short of their peaks'.
    between = (whole >= largest - slack) & (whole <= np.linalg.norm(sizes, axis=0) + 2 * slack)
    return "vector sum" if _mostly(between) else None


def agree(values: Floats, others: Floats) -> bool:
    """Whether they are equal, allowing for the rounding of `others` and for a few slips."""
    given = np.isfinite(values) & np.isfinite(others)
    return _mostly(np.abs(values[given] - others[given]) <= _slack(others[given]))


def correlation(values: Floats, others: Floats) -> float:
    """Pearson's, over the rows that have both; 0 if either never varies."""
    given = np.isfinite(values) & np.isfinite(others)
    values, others = values[given], others[given]
    if len(values) < _FEWEST_ROWS or not np.ptp(values) or not np.ptp(others):
        return 0.0
    return float(np.corrcoef(values / np.ptp(values), others / np.ptp(others))[0, 1])


def rounding(values: Floats) -> float:
    """The step to which the values are written, such as 0.01."""
    for places in range(6):
        if np.abs(values - values.round(places)).max(initial=0) <= 1e-9:
            return 10.0**-places
    return 0.0


def is_near(values: Floats, mean: Floats) -> bool:
    """Whether they usually differ by under 30%, as repeats of one measurement do."""
    given = np.isfinite(values) & np.isfinite(mean)
    excess = np.abs(values - mean)[given] - 0.3 * np.abs(mean[given])
    return bool(given.any() and np.median(excess) < 0)


def _slack(values: Floats) -> Floats:
    return np.minimum(rounding(values), 0.1 * np.abs(values)) + 0.001 * np.abs(values)


def _mostly(holds: Bools) -> bool:
    return bool(len(holds) >= _FEWEST_ROWS and holds.mean() >= 0.9)
