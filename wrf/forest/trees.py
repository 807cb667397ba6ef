"""Sets of regression trees: growing them, predicting with them, and storing them as arrays."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from joblib import effective_n_jobs
from sklearn import config_context
from sklearn.tree import DecisionTreeRegressor
from sklearn.tree._tree import NODE_DTYPE, Tree

from wrf.autologging import fit_unlogged
from wrf.data.arrays import Floats, Ints
from wrf.errors import InputError
from wrf.threads import in_threads

_LEAF = -1
_ROWS_WORTH_A_THREAD = 1000
_STORED_FIELDS = {
    "left_child": np.int32,
    "right_child": np.int32,
    "feature": np.int32,
    "threshold": np.float64,
}


def as_tree_input(X: Floats) -> Floats:
    return np.ascontiguousarray(X, dtype=np.float32)


def bootstrap(seed: Any, groups: Ints) -> Floats:
    """How often each row is drawn, when whole groups (numbered from 0) are drawn."""
    count = int(groups.max()) + 1
    draws = np.random.default_rng(seed).integers(count, size=count)
    return np.bincount(draws, minlength=count)[groups].astype(float)


def grow(X: Floats, y: Floats, counts: Floats, seed: int, **settings: Any) -> DecisionTreeRegressor:
    """One tree on `as_tree_input` rows, without the checks that cost more than a small tree."""
    with config_context(skip_parameter_validation=True, assume_finite=True):
        tree = DecisionTreeRegressor(random_state=seed, **settings)
        return fit_unlogged(tree, X, y, sample_weight=counts, check_input=False)


class Trees:
    """Fitted trees. They are stored as a few plain arrays, whatever scikit-learn's version."""

    def __init__(self, estimators: Sequence[DecisionTreeRegressor]) -> None:
        self.estimators = list(estimators)

    def __len__(self) -> int:
        return len(self.estimators)

    def predict_each(self, X: Floats, n_jobs: int | None = None) -> Floats:
        """Rows × trees."""
        rows = as_tree_input(X)
        each = np.empty((len(self), len(rows)))

        def fill(index: int) -> None:
            each[index] = self.estimators[index].tree_.predict(rows)[:, 0]

        in_threads(fill, range(len(self)), n_jobs if len(rows) > _ROWS_WORTH_A_THREAD else 1)
        return each.T

    def predict(self, X: Floats, weights: Floats, n_jobs: int | None = None) -> Floats:
        """The weighted sum of the trees. Those of zero weight are not visited."""
        used = [(self.estimators[i].tree_, weights[i]) for i in np.flatnonzero(weights)]

        def total(rows: Floats) -> Floats:
            result = np.zeros(len(rows))
            for tree, weight in used:
                result += weight * tree.predict(rows)[:, 0]
            return result

        parts = max(1, min(effective_n_jobs(n_jobs), len(X) // _ROWS_WORTH_A_THREAD))
        return np.concatenate(in_threads(total, np.array_split(as_tree_input(X), parts), parts))

    def __getstate__(self) -> dict[str, Any]:
        trees = [estimator.tree_ for estimator in self.estimators]
        nodes = [tree.__getstate__()["nodes"] for tree in trees]
        return {
            "inputs": int(trees[0].n_features),
            "sizes": np.array([tree.node_count for tree in trees]),
            "depths": np.array([tree.max_depth for tree in trees]),
            "value": np.concatenate([tree.value.ravel() for tree in trees]),
            **{
                field: np.concatenate([part[field].astype(dtype) for part in nodes])
                for field, dtype in _STORED_FIELDS.items()
            },
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.estimators = []
        ends = np.cumsum(state["sizes"])
        for end, size, depth in zip(ends, state["sizes"], state["depths"], strict=True):
            nodes = np.zeros(size, dtype=NODE_DTYPE)
            for field in _STORED_FIELDS:
                nodes[field] = state[field][end - size : end]
            values = np.array(state["value"][end - size : end]).reshape(-1, 1, 1)
            self.estimators.append(_rebuild(nodes, values, int(depth), state["inputs"]))


def _rebuild(nodes: Any, values: Floats, depth: int, inputs: int) -> DecisionTreeRegressor:
    # scikit-learn follows these indices without checking them.
    splits = np.flatnonzero(nodes["left_child"] != _LEAF)
    children = np.array([nodes["left_child"][splits], nodes["right_child"][splits]])
    features = nodes["feature"][splits]
    sound = (children > splits) & (children < len(nodes)) & (features >= 0) & (features < inputs)
    if not (len(nodes) and sound.all()):
        raise InputError("The stored model is damaged: one of its trees is not a tree.")
    estimator = DecisionTreeRegressor()
    estimator.n_features_in_, estimator.n_outputs_ = inputs, 1
    estimator.tree_ = Tree(inputs, np.ones(1, dtype=np.intp), 1)
    estimator.tree_.__setstate__(
        {"max_depth": depth, "node_count": len(nodes), "nodes": nodes, "values": values}
    )
    return estimator
