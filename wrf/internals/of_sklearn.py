"""What we need of scikit-learn and cannot reach by a public name."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray
from sklearn.tree import DecisionTreeRegressor
from sklearn.tree._tree import NODE_DTYPE, Tree

from wrf.data.arrays import Floats

PLAIN_PARTS = (
    "sklearn.ensemble._hist_gradient_boosting.predictor.TreePredictor",
    "sklearn.metrics._dist_metrics.EuclideanDistance64",
    "sklearn.neighbors._kd_tree.KDTree",
    "sklearn.neural_network._stochastic_optimizers.AdamOptimizer",
    "sklearn.tree._tree.Tree",
)
"""Classes within fitted estimators that hold arrays and name no code, so are safe to load."""


def predict_unchecked(tree: DecisionTreeRegressor, rows: Floats) -> Floats:
    """For contiguous float32 rows. The checks in `predict` cost more than one row does."""
    return tree.tree_.predict(rows)[:, 0]


def assemble_tree(
    fields: Mapping[str, NDArray[np.generic]], values: Floats, depth: int, inputs: int
) -> DecisionTreeRegressor:
    """A fitted tree from its nodes' `left_child`, `right_child`, `feature` and `threshold`."""
    nodes = np.zeros(len(values), dtype=NODE_DTYPE)
    for name, column in fields.items():
        nodes[name] = column
    tree = DecisionTreeRegressor()
    tree.n_features_in_, tree.n_outputs_ = inputs, 1
    tree.tree_ = Tree(inputs, np.ones(1, dtype=np.intp), 1)
    tree.tree_.__setstate__(
        {
            "max_depth": depth,
            "node_count": len(nodes),
            "nodes": nodes,
            "values": np.array(values).reshape(-1, 1, 1),
        }
    )
    return tree
