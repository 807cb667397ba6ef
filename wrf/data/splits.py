"""Training rows, random hold-outs and folds that keep groups whole, and a user's own folds.

A group is a set of rows that share their errors, such as the readings of one blast.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Protocol, Self, runtime_checkable

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from wrf.errors import InputError
from wrf.typing import Floats, Ints

_SAMPLED_ROWS_PER_GROUP = 8
"""`sample_rows` takes up to this many rows from every group before it takes more from any."""

Split = tuple[Ints, Ints]
"""Positions of the rows to fit on, and of the rows to score."""


@runtime_checkable
class Splitter(Protocol):
    """A splitter such as scikit-learn's `KFold`, `GroupKFold` or `TimeSeriesSplit`."""

    def split(self, X: Floats, y: Floats, groups: ArrayLike | None) -> Iterable[Split]: ...


Folds = int | Splitter | Iterable[Split]
"""How a user may give folds: as their number, as a splitter, or as the splits themselves."""


@dataclass(frozen=True)
class TrainingRows:
    """Inputs as numbers, with each row's target, group and weight."""

    X: Floats
    y: Floats
    groups: Ints
    """Numbered from 0, without gaps."""
    weights: Floats

    def __len__(self) -> int:
        return len(self.y)

    @property
    def group_count(self) -> int:
        return int(self.groups.max()) + 1

    def take(self, positions: Ints) -> Self:
        """The rows at these positions, with their groups numbered anew."""
        groups = number_groups(self.groups[positions], len(positions))
        X, y, weights = self.X[positions], self.y[positions], self.weights[positions]
        return replace(self, X=X, y=y, groups=groups, weights=weights)

    def folds(self, count: int, seed: int) -> list[Split]:
        """`count` folds, or one for each group if there are fewer groups."""
        return k_folds(self.groups, min(count, self.group_count), seed)


def number_groups(groups: ArrayLike | None, row_count: int) -> Ints:
    """Number any labels from 0 in order of appearance. Unlabelled rows follow, one group each."""
    if groups is None:
        return np.arange(row_count)
    codes, labels = pd.factorize(np.asarray(groups).ravel())
    if len(codes) != row_count:
        raise InputError(f"There are {len(codes)} group labels for {row_count} rows.")
    is_unlabelled = codes < 0
    codes[is_unlabelled] = len(labels) + np.arange(is_unlabelled.sum())
    return codes


def positions_by_label(labels: Ints, min_labels: int = 0) -> list[Ints]:
    """The positions of label 0, of label 1, and so on: `min_labels` arrays or more, maybe empty."""
    ends = np.bincount(labels, minlength=min_labels).cumsum()
    return np.split(labels.argsort(kind="stable"), ends[:-1])


def hold_out(groups: Ints, share: float, seed: int) -> Split:
    """Hold out groups in a random order, stopping nearest to this `share` of the rows.

    Each part gets at least one group, so there must be two.
    """
    groups = number_groups(groups, len(groups))
    group_sizes = np.bincount(groups)
    order = np.random.default_rng([seed, 0]).permutation(len(group_sizes))
    cumulative_rows = np.cumsum(group_sizes[order][:-1])  # The last group is never held out.
    held_group_count = 1 + np.abs(cumulative_rows - share * len(groups)).argmin()
    is_held_out = np.isin(groups, order[:held_group_count])
    return np.flatnonzero(~is_held_out), np.flatnonzero(is_held_out)


def k_folds(groups: Ints, fold_count: int, seed: int) -> list[Split]:
    """Deal the groups at random into folds with nearly equal numbers of groups."""
    groups = number_groups(groups, len(groups))
    group_count = int(groups.max()) + 1
    if not 2 <= fold_count <= group_count:
        raise InputError(
            f"Cannot make {fold_count} folds: there must be at least 2, and no more than the "
            f"{group_count} independent rows or groups."
        )
    fold_of_row = (np.random.default_rng([seed, 1]).permutation(group_count) % fold_count)[groups]
    masks = (fold_of_row == fold for fold in range(fold_count))
    return [(np.flatnonzero(~is_scored), np.flatnonzero(is_scored)) for is_scored in masks]


def splits_of(
    folds: Folds, X: Floats, y: Floats, groups: ArrayLike | None, seed: int
) -> list[Split]:
    """`k_folds` if `folds` is a number, or else the checked splits of a splitter or list."""
    if isinstance(folds, Integral):
        return k_folds(number_groups(groups, len(y)), int(folds), seed)
    if isinstance(folds, str) or not isinstance(folds, Splitter | Iterable):
        raise InputError(
            f"folds must be a whole number, a splitter or pairs of rows, not {folds!r}."
        )
    positions = np.arange(len(y))
    try:
        pairs = folds.split(X, y, groups) if isinstance(folds, Splitter) else folds
        splits: list[Split] = [
            (positions[training], positions[scored]) for training, scored in pairs
        ]
    except (ValueError, IndexError, TypeError) as failure:
        raise InputError(f"The folds cannot be made from {len(y)} rows: {failure}") from failure
    if not splits or not all(np.ndim(part) and len(part) for split in splits for part in split):
        raise InputError("Each of the folds needs rows to fit on, and rows to score.")
    if leaking_folds := folds_sharing(positions, splits):
        raise InputError(
            f"Number {leaking_folds[0]} of the folds is scored on rows that it is fitted on."
        )
    return splits


def folds_sharing(labels: Ints, splits: list[Split]) -> list[int]:
    """The folds, counted from 1, in which a label is in both the training and scored rows."""
    return [
        number
        for number, (training, scored) in enumerate(splits, start=1)
        if np.isin(labels[scored], labels[training]).any()
    ]


def sample_rows(groups: Ints, size: int, seed: int) -> Ints:
    """The positions of at most `size` rows.

    They are a few from each of many groups, so that a group's effect can be told from noise.
    """
    rng = np.random.default_rng(seed)
    shuffled_rows = rng.permutation(len(groups))
    group_ranks = rng.permutation(groups.max() + 1)[groups[shuffled_rows]]
    order = group_ranks.argsort(kind="stable")
    group_starts = np.searchsorted(group_ranks[order], group_ranks[order])
    index_in_group = np.arange(len(groups)) - group_starts
    pass_number = index_in_group // _SAMPLED_ROWS_PER_GROUP
    return shuffled_rows[order][pass_number.argsort(kind="stable")[:size]]
