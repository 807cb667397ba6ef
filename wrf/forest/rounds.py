"""Rounds of trees that leave each group out once, so that every row has an honest prediction.

A bootstrap could leave a group out of no tree, and leaves some out of too few.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.tree import DecisionTreeRegressor

from wrf.data.splits import k_folds
from wrf.forest.trees import grow, predict_tree
from wrf.typing import Floats, Ints

# JOINED rounds: Rounds of trees that leave each group out once, so that every row has an honest prediction.
#
# A bootstrap could leave a group out of no tree, and leaves some out of too few.

_TREES_IN_A_ROUND = 3
_ROWS_PER_LEAF_ROW = 4000
"""Leaves grow with the table, which bounds the size of a tree."""


@dataclass(frozen=True)
class Round:
    trees: list[DecisionTreeRegressor]
    judged: list[Ints]
    """For each tree, the training rows on which it is judged. Together they are all the rows."""

    def training_predictions(self, rows: Floats) -> Floats:
        """Each training row's prediction by the tree that is judged on it."""
        predicted = np.empty(len(rows))
        for tree, judged in zip(self.trees, self.judged, strict=True):
            predicted[judged] = predict_tree(tree, rows[judged])
        return predicted


def round_size(groups: Ints) -> int:
    return min(_TREES_IN_A_ROUND, int(groups.max()) + 1)


def grow_round(
    rows: Floats,
    y: Floats,
    groups: Ints,
    counts: Floats,
    seed: int,
    most_rows: int | None,
    leaf: int,
    **settings: Any,
) -> Round:
    """Three trees, each grown without a third of the groups, and judged on those.

    `leaf` is the fewest rows in a leaf. Past `most_rows` a tree sees a sample, with leaves as much
    smaller, which bounds its time.
    """
    size = round_size(groups)
    share = min(1, (most_rows or len(y)) / (len(y) * (1 - 1 / size)))
    settings["min_samples_leaf"] = max(leaf, 1 + int(share * len(y)) // _ROWS_PER_LEAF_ROW)
    trees, judged = [], []
    for fold, (kept, held) in enumerate(k_folds(groups, size, seed)):
        if share < 1:
            lots = np.random.default_rng([seed, fold]).random(len(y))[kept]
            kept = kept[lots <= max(share, lots.min())]
        seen = np.zeros(len(y))
        seen[kept] = counts[kept]
        trees.append(grow(rows, y, seen, seed + fold, **settings))
        judged.append(held)
    return Round(trees, judged)


# JOINED ridge: Straight-line fits, with each row's prediction from the other groups.

_FOLDS = 20


@dataclass(frozen=True)
class Ridge:
    columns: Ints
    coefficients: Floats
    """The intercept, then a slope for each column."""

    def predict(self, X: Floats, n_jobs: int | None) -> Floats:
        return (self.coefficients[0] + X[:, self.columns] @ self.coefficients[1:])[:, None]


def fit_line(
    X: Floats,
    y: Floats,
    groups: Ints,
    counts: Floats,
    columns: Ints,
    penalties: Sequence[Floats],
    seed: int,
) -> tuple[Ridge, Floats]:
    """Ridge regression on `columns`, with whichever of the `penalties` predicts best."""
    design = np.column_stack([np.ones(len(X)), X[:, columns]])
    weighted, target = design * np.sqrt(counts)[:, None], y * np.sqrt(counts)
    gram, moments = weighted.T @ weighted, weighted.T @ target
    ridges = np.array([np.diag(np.append(0, penalty)) for penalty in penalties])
    out_of_bag = np.empty((len(y), len(ridges)))
    for _, held in k_folds(groups, min(_FOLDS, groups.max() + 1), seed):
        rows = weighted[held]
        fitted = np.linalg.solve(gram - rows.T @ rows + ridges, moments - rows.T @ target[held])
        out_of_bag[held] = design[held] @ fitted.T
    best = (counts[:, None] * np.square(out_of_bag - y[:, None])).sum(axis=0).argmin()
    return Ridge(columns, np.linalg.solve(gram + ridges[best], moments)), out_of_bag[:, [best]]
