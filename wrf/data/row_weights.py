"""How much each row counts."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.utils import check_consistent_length

from wrf.data.arrays import Bools, Floats, Ints
from wrf.data.splits import number_groups
from wrf.errors import InputError


def row_weights(sample_weight: ArrayLike | None, rows: int) -> Floats:
    """Checked weights, scaled so that those above zero have a mean of one. None gives all ones."""
    if sample_weight is None:
        return np.ones(rows)
    weights = np.asarray(sample_weight, dtype=float)
    if weights.ndim == 0:
        weights = np.full(rows, weights)
    if weights.shape != (rows,):
        raise InputError(
            f"sample_weight has the shape {weights.shape}. Give one number for each of the "
            f"{rows} rows."
        )
    if not np.isfinite(weights).all() or weights.min() < 0:
        raise InputError("sample_weight must hold finite numbers, and none below zero.")
    if not weights.any():
        raise InputError("Every weight in sample_weight is zero. Give some row a weight above it.")
    return weights / weights[weights > 0].mean()


@dataclass(frozen=True)
class Counted:
    """The rows whose weight is above zero."""

    X: ArrayLike
    y: ArrayLike
    weights: Floats
    kept: Bools | None = None
    """Which of the rows given they are; None if they are all."""

    def number(self, groups: ArrayLike | None) -> Ints:
        """From a label for each row given, to the number of each counted row's group."""
        if self.kept is None:
            return number_groups(groups, len(self.weights))
        return number_groups(number_groups(groups, len(self.kept))[self.kept], len(self.weights))


def rows_that_count(X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None) -> Counted:
    """Leave out the rows of zero weight, so that they shape nothing, not even an input's scale."""
    weights = row_weights(sample_weight, np.size(np.asarray(y)))
    if weights.all():
        return Counted(X, y, weights)
    check_consistent_length(X, y)
    kept = weights > 0
    return Counted(take_rows(X, kept), take_rows(y, kept), weights[kept], kept)


def take_rows(table: ArrayLike, rows: Bools) -> ArrayLike:
    """Some rows of a table. A DataFrame keeps its names and types."""
    if isinstance(table, pd.DataFrame | pd.Series):
        return table.iloc[rows]
    return np.asarray(table)[rows]
