"""What we need of scikit-learn and cannot reach by a public name. Only stored models need it.

Its one public way to store a tree is a pickle, which runs code when it is opened, and serves one
version alone. So we store a tree's nodes, and hand them back in the layout of its pickles.
"""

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

SAFE_TO_LOAD = (
    "sklearn.ensemble._hist_gradient_boosting.predictor.TreePredictor",
    "sklearn.metrics._dist_metrics.EuclideanDistance64",
    "sklearn.neighbors._kd_tree.KDTree",
    "sklearn.neural_network._stochastic_optimizers.AdamOptimizer",
    "sklearn.tree._tree.Tree",
)
"""Classes within fitted estimators that hold arrays and name no code, so are safe to load.

Should one be renamed, a user's rival that holds it is scored but not saved, and the run says so.
"""


def assemble_tree(
    fields: Mapping[str, NDArray[np.generic]], values: Floats, depth: int, inputs: int
) -> DecisionTreeRegressor:
    """A fitted tree from its nodes' `left_child`, `right_child`, `feature` and `threshold`."""
    tree = DecisionTreeRegressor()
    tree.n_features_in_, tree.n_outputs_ = inputs, 1
    try:
        kind, state = _layout()
        nodes = np.zeros(len(values), dtype=state["nodes"].dtype)
        for name, column in fields.items():
            nodes[name] = column
        ours = {"max_depth": depth, "node_count": len(nodes), "nodes": nodes}
        tree.tree_ = kind(inputs, np.ones(1, dtype=np.intp), 1)
        tree.tree_.__setstate__(state | ours | {"values": np.array(values).reshape(-1, 1, 1)})
    except (AttributeError, KeyError, TypeError, ValueError) as failure:
        raise InputError(
            f"A stored forest cannot be opened with scikit-learn {sklearn.__version__}, which lays "
            f"out its trees in a new way ({failure}). Upgrade wrf-studies, or install "
            "scikit-learn 1.9."
        ) from failure
    return tree


@cache
def _layout() -> tuple[type, dict[str, Any]]:
    """The class of a fitted tree's nodes, and the state of one."""
    nodes = fit_unlogged(DecisionTreeRegressor(), [[0], [1]], [0, 1]).tree_
    return type(nodes), nodes.__getstate__()


Estimator = TypeVar("Estimator", bound=BaseEstimator)


def fit_unlogged(estimator: Estimator, *data: object, **options: object) -> Estimator:
    """`estimator.fit`, without what has been wrapped around it, or the check of its parameters.

    Autologging wraps each class's `fit`, and would make a run of every tree. Going past the
    wrapper switches nothing off, so the user's own fits are logged meanwhile, in any thread.
    """
    return inspect.unwrap(type(estimator).fit)(estimator, *data, **options)
