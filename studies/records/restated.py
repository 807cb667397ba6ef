"""Columns that hold the target again, found by their values."""

from collections.abc import Mapping

import numpy as np

from wrf.data.arrays import Floats
from wrf.tables.table import Column

_FEWEST_ROWS = 4
_MOST_ROWS = 500
_MOST_PARTS = 12


def parts_of_mean(mean: Column, columns: Mapping[str, Column]) -> list[str]:
    """The neighbouring columns of which `mean` is the mean, if there are any."""
    rows = np.flatnonzero(np.isfinite(mean.numbers))[:_MOST_ROWS]
    y = mean.numbers[rows]
    if len(rows) < _FEWEST_ROWS or not np.ptp(y):
        return []
    names = list(columns)
    alike = [
        name for name in names if name != mean.name and _is_near(columns[name].numbers[rows], y)
    ]
    for count in range(min(len(alike), _MOST_PARTS), 1, -1):
        for start in range(len(alike) - count + 1):
            parts = alike[start : start + count]
            values = np.ma.masked_invalid([columns[name].numbers[rows] for name in parts])
            if _agrees(values.mean(axis=0).filled(np.nan), y) and _differ(values, y):
                return parts
    return []


def _is_near(values: Floats, y: Floats) -> bool:
    given = np.isfinite(values)
    return bool(given.any() and np.median(np.abs(values - y)[given] - 0.3 * np.abs(y[given])) < 0)


def _differ(parts: Floats, y: Floats) -> bool:
    return not any(_agrees(np.ma.filled(part, np.nan), y) for part in parts)


def _agrees(values: Floats, y: Floats) -> bool:
    """Whether they are equal, allowing for rounding and a few slips."""
    given = np.isfinite(values)
    slack = rounding(y) + 0.001 * np.abs(y[given])
    return bool(given.sum() >= _FEWEST_ROWS and np.mean(np.abs(values - y)[given] <= slack) >= 0.9)


def rounding(values: Floats) -> float:
    """The step to which the values are written, such as 0.01."""
    steps = (
        10.0**-places for places in range(6) if np.allclose(values, values.round(places), 0, 1e-9)
    )
    return next(steps, 0.0)
