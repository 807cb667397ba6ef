"""Binary regression trees: pruned ones, and the full-grown ones of a random forest."""

from functools import partial
from typing import Any

import numpy as np

from wrf.data.arrays import Floats
from wrf.forest.trees import as_tree_input, grow
from wrf.learners.learner import Predict, Rows

_DEPTH = 5
_LEAST_GAIN = 1e-4  # of the target's variance


def fit_full_tree(rows: Rows, rng: np.random.Generator) -> Predict:
    tree = _grow(rows, rng)
    return partial(_predict, tree, tree.value.ravel())


def fit_cart(rows: Rows, rng: np.random.Generator) -> Predict:
    """Grow on some rows, then cut every branch that does not lower the error on the others."""
    kept, held = rows.hold_out(rng)
    tree = _grow(kept, rng, max_depth=_DEPTH, min_impurity_decrease=_LEAST_GAIN)
    values = tree.value.ravel().copy()
    visitor, visited = tree.decision_path(as_tree_input(held.X)).nonzero()
    errors = np.bincount(visited, (held.y[visitor] - values[visited]) ** 2, len(values))
    children = np.column_stack([tree.children_left, tree.children_right])
    splits = np.flatnonzero(tree.children_left >= 0)  # parents come before their children
    cut = np.zeros(len(values), dtype=bool)
    for node in splits[::-1]:
        below = errors[children[node]].sum()
        cut[node] = errors[node] <= below
        errors[node] = min(errors[node], below)
    for node in splits:
        if cut[node]:
            cut[children[node]], values[children[node]] = True, values[node]
    return partial(_predict, tree, values)


def _grow(rows: Rows, rng: np.random.Generator, **settings: Any) -> Any:
    seed = int(rng.integers(2**31))
    return grow(as_tree_input(rows.X), rows.y, np.ones(len(rows.y)), seed, **settings).tree_


def _predict(tree: Any, values: Floats, X: Floats) -> Floats:
    return values[tree.apply(as_tree_input(X))]
