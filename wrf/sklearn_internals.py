"""Every use of scikit-learn's private interfaces, each with the reason for it."""

import inspect
from collections.abc import Mapping
from functools import cache
from typing import Any, TypeVar

import numpy as np
import sklearn
from numpy.typing import NDArray
from sklearn.base import BaseEstimator
from sklearn.tree import DecisionTreeRegressor

from wrf.errors import InputError
from wrf.typing import Floats

Estimator = TypeVar("Estimator", bound=BaseEstimator)

SAFE_TO_LOAD = (
    "sklearn.ensemble._hist_gradient_boosting.predictor.TreePredictor",
    "sklearn.metrics._dist_metrics.EuclideanDistance64",
    "sklearn.neighbors._kd_tree.KDTree",
    "sklearn.neural_network._stochastic_optimizers.AdamOptimizer",
    "sklearn.tree._tree.Tree",
)
"""Private classes within fitted estimators that hold only data, so loading them runs no code.

If scikit-learn renames one, a user's model that holds that class is still scored, but a message
says that it cannot be saved.
"""


def fit_unlogged(estimator: Estimator, *data: object, **options: object) -> Estimator:
    """Call `estimator.fit` without its wrappers: MLflow's autologging and the parameter check.

    Autologging would log an MLflow run for every tree. Other calls of `fit` are not affected.
    """
    return inspect.unwrap(type(estimator).fit)(estimator, *data, **options)


def assemble_tree(
    node_arrays: Mapping[str, NDArray[np.generic]], values: Floats, depth: int, input_count: int
) -> DecisionTreeRegressor:
    """A fitted tree from its nodes' `left_child`, `right_child`, `feature` and `threshold`.

    `node_arrays` holds those four arrays, and `values` each node's prediction.

    The only public way to store a tree is a pickle, which runs code when opened and works with only
    one version of scikit-learn. So we store the nodes, and restore them in a pickle's layout.
    """
    tree = DecisionTreeRegressor()
    tree.n_features_in_, tree.n_outputs_ = input_count, 1
    try:
        tree_class, example_state = _tree_layout()
        nodes = np.zeros(len(values), dtype=example_state["nodes"].dtype)
        for name, column in node_arrays.items():
            nodes[name] = column
        state = example_state | {"max_depth": depth, "node_count": len(nodes), "nodes": nodes}
        state["values"] = np.array(values).reshape(-1, 1, 1)
        tree.tree_ = tree_class(input_count, np.ones(1, dtype=np.intp), 1)
        tree.tree_.__setstate__(state)
    except (AttributeError, KeyError, TypeError, ValueError) as failure:
        raise InputError(
            f"A stored forest cannot be opened with scikit-learn {sklearn.__version__}, which lays "
            f"out its trees in a new way ({failure}). Upgrade wrf-studies, or install "
            "scikit-learn 1.9."
        ) from failure
    return tree


@cache
def _tree_layout() -> tuple[type, dict[str, Any]]:
    """The class that holds a fitted tree's nodes, and the pickled state of an example."""
    example = fit_unlogged(DecisionTreeRegressor(), [[0], [1]], [0, 1]).tree_
    return type(example), example.__getstate__()
