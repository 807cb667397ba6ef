"""Mixes between others. Each is a weighted mean of them, and so stays inside their hull."""

import numpy as np
import pandas as pd

from wrf.data.arrays import Floats, Ints

_MOST_ON_A_SIDE, _MOST_PAIRS = 500, 60
_DIGITS = 3


def blend(points: pd.DataFrame, columns: list[str], pairs: Ints, shares: Floats) -> pd.DataFrame:
    """For each pair of positions, the first point, moved by that share of the way to the second."""
    blended = points.iloc[pairs[:, 0]].reset_index(drop=True)
    one, other = (points[columns].to_numpy(dtype=float)[ends] for ends in pairs.T)
    blended[columns] = one + shares[:, None] * (other - one)
    return blended


def cut_at(points: pd.DataFrame, columns: list[str], column: str, value: float) -> pd.DataFrame:
    """Where the lines between the points have this value. Of many, the shortest lines are cut."""
    values = points[column].to_numpy()
    below, above = _nearest_above_zero(value - values), _nearest_above_zero(values - value)
    pairs = np.column_stack([np.repeat(below, len(above)), np.tile(above, len(below))])
    known = points[columns].select_dtypes("number").dropna(axis=1)
    scaled = (known / (known.max() - known.min())).fillna(0).to_numpy()
    lengths = np.linalg.norm(scaled[pairs[:, 0]] - scaled[pairs[:, 1]], axis=1)
    pairs = pairs[np.argsort(lengths, kind="stable")[:_MOST_PAIRS]]
    low, high = values[pairs.T]
    return blend(points, columns, pairs, (value - low) / (high - low)).assign(**{column: value})


def _nearest_above_zero(gaps: Floats) -> Ints:
    """The positions of the smallest, in order. A large programme has too many to pair them all."""
    side = np.flatnonzero(gaps > 0)
    nearest = np.argsort(gaps[side], kind="stable")[:_MOST_ON_A_SIDE]
    return np.sort(side[nearest])


def round_steps(start: float, end: float) -> Floats:
    """The round values from `start` to `end`, without either: 6.99, 6.98 and so on from 7 to 5."""
    places = _DIGITS - 1 - int(np.floor(np.log10(max(min(start, end), max(start, end) / 3))))
    low, high = np.round(np.sort([start, end]) * 10.0**places, 6)
    values = np.round(np.arange(np.floor(low) + 1, np.ceil(high)) / 10.0**places, max(places, 0))
    return values if start < end else values[::-1]
