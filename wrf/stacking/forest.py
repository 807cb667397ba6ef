"""Forests in which every group is left out of the same number of trees."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from wrf.data.arrays import Floats, Ints
from wrf.forest.rounds import Round, grow_round, round_size
from wrf.forest.trees import Trees, as_tree_input
from wrf.threads import in_threads

_TREES = 48
_MOST_ROWS = 15_000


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
    """The forest, and each row's mean prediction by the trees that did not see its group."""
    rows = as_tree_input(X)

    def grow(round_seed: int) -> tuple[Round, Floats]:
        grown = grow_round(rows, y, groups, counts, round_seed, _MOST_ROWS, leaf, **settings)
        return grown, grown.training_predictions(rows)

    seeds = np.random.default_rng(seed).integers(2**31, size=_TREES // round_size(groups)).tolist()
    rounds, predictions = zip(*in_threads(grow, seeds, n_jobs), strict=True)
    forest = Forest(Trees([tree for each in rounds for tree in each.trees]))
    return forest, np.mean(predictions, axis=0)[:, None]
