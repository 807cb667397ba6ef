"""Training rows, and hold-outs and folds that keep groups whole and never look at the target.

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
"""`sample_rows` takes this many rows from every group before it takes more from any."""

Split = tuple[Ints, Ints]
"""Positions of the rows to fit on, and of the rows to score."""


@runtime_checkable
class Splitter(Protocol):
    """A splitter such as scikit-learn's `KFold`, `GroupKFold` or `TimeSeriesSplit`."""

    def split(self, X: Floats, y: Floats, groups: ArrayLike | None) -> Iterable[Split]: ...


Folds = int | Splitter | Iterable[Split]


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

    def take(self, rows: Ints) -> Self:
        """The rows at these positions, with their groups numbered anew."""
        groups = number_groups(self.groups[rows], len(rows))
        X, y, weights = self.X[rows], self.y[rows], self.weights[rows]
        return replace(self, X=X, y=y, groups=groups, weights=weights)

    def folds(self, count: int, seed: int) -> list[Split]:
        """`count` folds, or one for each group if there are fewer groups."""
        return k_folds(self.groups, min(count, self.group_count), seed)


def number_groups(groups: ArrayLike | None, row_count: int) -> Ints:
    """Number any labels from 0 in order of appearance. A row without one is its own group."""
    if groups is None:
        return np.arange(row_count)
    codes, labels = pd.factorize(np.asarray(groups).ravel())
    if len(codes) != row_count:
        raise InputError(f"There are {len(codes)} group labels for {row_count} rows.")
    is_unlabelled = codes < 0
    codes[is_unlabelled] = len(labels) + np.arange(is_unlabelled.sum())
    return codes


def positions_by_label(labels: Ints, count: int = 0) -> list[Ints]:
    """For each label from 0, and for at least `count` labels, the positions where it occurs."""
    ends = np.bincount(labels, minlength=count).cumsum()
    return np.split(labels.argsort(kind="stable"), ends[:-1])


def hold_out(groups: Ints, share: float, seed: int) -> Split:
    """Hold out whole groups, drawn at random, that come nearest to this `share` of the rows."""
    groups = number_groups(groups, len(groups))
    sizes = np.bincount(groups)
    order = np.random.default_rng([seed, 0]).permutation(len(sizes))
    held_group_count = 1 + np.abs(np.cumsum(sizes[order][:-1]) - share * len(groups)).argmin()
    is_held_out = np.isin(groups, order[:held_group_count])
    return np.flatnonzero(~is_held_out), np.flatnonzero(is_held_out)


def k_folds(groups: Ints, folds: int, seed: int) -> list[Split]:
    """Deal the groups at random into folds with equal numbers of groups."""
    groups = number_groups(groups, len(groups))
    count = int(groups.max()) + 1
    if not 2 <= folds <= count:
        raise InputError(
            f"Cannot make {folds} folds: there must be at least 2, and no more than the "
            f"{count} independent rows or groups."
        )
    fold = (np.random.default_rng([seed, 1]).permutation(count) % folds)[groups]
    return [(np.flatnonzero(fold != k), np.flatnonzero(fold == k)) for k in range(folds)]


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
    rows = np.arange(len(y))
    try:
        pairs = folds.split(X, y, groups) if isinstance(folds, Splitter) else folds
        splits: list[Split] = [(rows[fitted], rows[scored]) for fitted, scored in pairs]
    except (ValueError, IndexError, TypeError) as failure:
        raise InputError(f"The folds cannot be made from {len(y)} rows: {failure}") from failure
    if not splits or not all(np.ndim(part) and len(part) for split in splits for part in split):
        raise InputError("Each of the folds needs rows to fit on, and rows to score.")
    if leaking_folds := folds_sharing(rows, splits):
        raise InputError(
            f"Number {leaking_folds[0]} of the folds is scored on rows that it is fitted on."
        )
    return splits


def folds_sharing(labels: Ints, splits: list[Split]) -> list[int]:
    """The folds, counted from 1, in which a label is in both the training and scored rows."""
    return [
        number
        for number, (fitted, scored) in enumerate(splits, start=1)
        if np.isin(labels[scored], labels[fitted]).any()
    ]


def sample_rows(groups: Ints, size: int, seed: int) -> Ints:
    """At most `size` rows: a few from each of many groups, to tell a group's effect from noise."""
    rng = np.random.default_rng(seed)
    shuffled = rng.permutation(len(groups))
    labels = rng.permutation(groups.max() + 1)[groups[shuffled]]
    order = labels.argsort(kind="stable")
    index_in_group = np.arange(len(groups)) - np.searchsorted(labels[order], labels[order])
    pass_number = index_in_group // _SAMPLED_ROWS_PER_GROUP
    return shuffled[order][pass_number.argsort(kind="stable")[:size]]
