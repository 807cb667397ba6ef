"""Forests in which every group is left out of the same number of trees."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.tree import DecisionTreeRegressor

from wrf.data.arrays import Floats, Ints
from wrf.data.splits import k_folds
from wrf.forest.trees import Trees, as_tree_input, grow
from wrf.internals.of_sklearn import predict_unchecked
from wrf.threads import in_threads

_TREES = 48
_FOLDS = 3
_ROWS_PER_LEAF_ROW = 4000
"""Leaves grow with the table, which bounds the size of a tree."""
_MOST_ROWS = 15_000
"""Past this a tree sees a sample, with leaves as much smaller, which bounds its time too."""


@dataclass(frozen=True)
class Forest:
    trees: Trees

    def predict(self, X: Floats, n_jobs: int | None) -> Floats:
        return self.trees.predict(X, np.full(len(self.trees), 1 / len(self.trees)), n_jobs)[:, None]


def fit_forest(
    X: Floats,
    y: Floats,
    groups: Ints,
    counts: Floats,
    seed: int,
    n_jobs: int | None,
    leaf: int,
    **settings: Any,
) -> tuple[Forest, Floats]:
    """The forest, and each row's mean prediction by the trees that did not see its group.

    Trees come in rounds that each leave every group out once. A bootstrap could leave a group
    out of none, and leaves some out of too few.
    """
    rows = as_tree_input(X)
    folds = min(_FOLDS, groups.max() + 1)
    share = min(1, _MOST_ROWS / (len(y) * (1 - 1 / folds)))
    settings["min_samples_leaf"] = max(leaf, 1 + int(share * len(y)) // _ROWS_PER_LEAF_ROW)

    def grow_round(round_seed: int) -> tuple[list[DecisionTreeRegressor], Floats]:
        trees, out_of_bag = [], np.empty(len(y))
        for fold, (_, held) in enumerate(k_folds(groups, folds, round_seed)):
            seen = counts.copy()
            seen[held] = 0
            if share < 1:
                seen[np.random.default_rng([round_seed, fold]).random(len(y)) > share] = 0
            trees.append(grow(rows, y, seen, round_seed + fold, **settings))
            out_of_bag[held] = predict_unchecked(trees[-1], rows[held])
        return trees, out_of_bag

    seeds = np.random.default_rng(seed).integers(2**31, size=_TREES // folds).tolist()
    grown, predictions = zip(*in_threads(grow_round, seeds, n_jobs), strict=True)
    forest = Forest(Trees([tree for trees in grown for tree in trees]))
    return forest, np.mean(predictions, axis=0)[:, None]
