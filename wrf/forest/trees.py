"""Sets of regression trees: growing them, predicting with them, and storing them as arrays."""

import threading
from collections.abc import Sequence
from typing import Any

import numpy as np
from joblib import effective_n_jobs
from sklearn import config_context
from sklearn.tree import DecisionTreeRegressor

from wrf.errors import InputError
from wrf.parallel import in_threads
from wrf.sklearn_internals import assemble_tree, fit_unlogged
from wrf.typing import Floats, Ints

_LEAF = -1  # scikit-learn's child index for a node that has no children.
_MIN_ROWS_PER_THREAD = 1000  # Predicting fewer rows takes less time than starting a thread.
_STORED_FIELDS = {
    "left_child": ("children_left", np.int32),
    "right_child": ("children_right", np.int32),
    "feature": ("feature", np.int32),
    "threshold": ("threshold", np.float64),
}
"""The stored name of each of a node's fields, with scikit-learn's name and the stored type."""


class _ThreadLocalRandom(threading.local):
    """A random generator that each thread reuses. Making one is as slow as growing a small tree."""

    def __init__(self) -> None:
        self.random_state = np.random.RandomState()


_thread_local = _ThreadLocalRandom()


def as_tree_input(X: Floats) -> Floats:
    """The rows in the type and layout that scikit-learn's trees take without a check."""
    return np.ascontiguousarray(X, dtype=np.float32)


def grow(
    X: Floats, y: Floats, sample_weight: Floats, seed: int, **settings: object
) -> DecisionTreeRegressor:
    """Fit one tree to rows from `as_tree_input`, skipping scikit-learn's slow input checks."""
    _thread_local.random_state.seed(seed)
    with config_context(skip_parameter_validation=True, assume_finite=True):
        tree = DecisionTreeRegressor(random_state=_thread_local.random_state, **settings)
        fit_unlogged(tree, X, y, sample_weight=sample_weight, check_input=False)
    tree.random_state = seed  # The tree must not keep the generator, which is reused.
    return tree


def predict_tree(tree: DecisionTreeRegressor, rows: Floats) -> Floats:
    """Predict rows from `as_tree_input`, skipping scikit-learn's slow input checks."""
    return tree.tree_.predict(rows)[:, 0]


class Trees:
    """Fitted trees, saved as NumPy arrays so that another version of scikit-learn can load them."""

    def __init__(self, estimators: Sequence[DecisionTreeRegressor]) -> None:
        self.estimators = list(estimators)

    def __len__(self) -> int:
        return len(self.estimators)

    def predict_each(self, X: Floats, n_jobs: int | None = None) -> Floats:
        """Each tree's predictions, as rows × trees."""
        rows = as_tree_input(X)
        by_tree = np.empty((len(self), len(rows)))

        def fill(index: int) -> None:
            by_tree[index] = predict_tree(self.estimators[index], rows)

        in_threads(fill, range(len(self)), n_jobs if len(rows) > _MIN_ROWS_PER_THREAD else 1)
        return by_tree.T

    def predict(self, X: Floats, weights: Floats, n_jobs: int | None = None) -> Floats:
        """The weighted sum of the trees. Trees of zero weight are skipped."""
        weighted_trees = [(self.estimators[i], weights[i]) for i in np.flatnonzero(weights)]

        def weighted_sum(rows: Floats) -> Floats:
            total = np.zeros(len(rows))
            for tree, weight in weighted_trees:
                total += weight * predict_tree(tree, rows)
            return total

        part_count = max(1, min(effective_n_jobs(n_jobs), len(X) // _MIN_ROWS_PER_THREAD))
        parts = np.array_split(as_tree_input(X), part_count)
        return np.concatenate(in_threads(weighted_sum, parts, part_count))

    def __reduce__(self) -> tuple[type, tuple[list[DecisionTreeRegressor]]]:
        # A pickle or a copy keeps the trees whole, with their settings, impurities and counts.
        # This bypasses `__getstate__`, which only the package's own saving calls.
        return type(self), (self.estimators,)

    def __getstate__(self) -> dict[str, Any]:
        """What a saved model holds: the nodes of all trees, joined end to end.

        `inputs` is the number of columns, and `sizes` is each tree's number of nodes.
        """
        trees = [estimator.tree_ for estimator in self.estimators]
        # Only the leaves' values are ever read. Zeroing the others halves the compressed file.
        values = [np.where(tree.children_left == _LEAF, tree.value.ravel(), 0) for tree in trees]
        return {
            "inputs": int(self.estimators[0].n_features_in_),
            "sizes": np.array([tree.node_count for tree in trees]),
            "depths": np.array([tree.max_depth for tree in trees]),
            "value": np.concatenate(values),
            **{
                field: np.concatenate([getattr(tree, name) for tree in trees], dtype=dtype)
                for field, (name, dtype) in _STORED_FIELDS.items()
            },
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.estimators = []
        ends = np.cumsum(state["sizes"])
        for end, size, depth in zip(ends, state["sizes"], state["depths"], strict=True):
            nodes = {field: state[field][end - size : end] for field in _STORED_FIELDS}
            values = state["value"][end - size : end]
            _check_tree(nodes, len(values), state["inputs"])
            self.estimators.append(assemble_tree(nodes, values, int(depth), state["inputs"]))


def _check_tree(nodes: dict[str, Ints], node_count: int, input_count: int) -> None:
    """Refuse damaged nodes, because scikit-learn follows their indices without a check."""
    if node_count and all(len(column) == node_count for column in nodes.values()):
        parents = np.flatnonzero(nodes["left_child"] != _LEAF)
        children = np.array([nodes["left_child"][parents], nodes["right_child"][parents]])
        features = nodes["feature"][parents]
        are_children_valid = np.all((parents < children) & (children < node_count))
        if are_children_valid and np.all((features >= 0) & (features < input_count)):
            return
    raise InputError("The stored model is damaged: one of its trees is not a tree.")
