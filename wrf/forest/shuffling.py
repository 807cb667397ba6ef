"""Inputs' importances, for a model whose trees are only a part of it."""

from collections.abc import Callable

import numpy as np

from wrf.data.arrays import Floats, Ints
from wrf.weights import normalise

_ROWS = 256


def rows_to_shuffle(rows: Floats, seed: int) -> Floats:
    """A sample in random order."""
    drawn = np.random.default_rng(seed).permutation(max(len(rows), _ROWS)) % len(rows)
    return rows[drawn[:_ROWS]]


def shuffled_shares(predict: Callable[[Floats], Floats], sample: Floats, sources: Ints) -> Floats:
    """Each input's share of the mean squared change in predictions when it is shuffled.

    `sources` gives the input that each column of the sample comes from.
    """
    donors, intact = np.roll(sample, 1, axis=0), predict(sample)
    shuffled = (np.where(sources == each, donors, sample) for each in range(sources.max() + 1))
    return normalise([np.mean((predict(rows) - intact) ** 2) for rows in shuffled])
