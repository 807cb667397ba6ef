import pkgutil

import numpy as np
import pytest
from sklearn.datasets import make_friedman1
from sklearn.tree import DecisionTreeRegressor

from wrf import InputError
from wrf.forest.trees import as_tree_input, predict_tree
from wrf.sklearn_internals import SAFE_TO_LOAD, assemble_tree

X, y = make_friedman1(100, random_state=0)
TREE = DecisionTreeRegressor(max_depth=4, random_state=0).fit(X, y)


def test_skipping_the_checks_changes_no_prediction():
    assert list(predict_tree(TREE, as_tree_input(X))) == list(TREE.predict(X))


def test_a_tree_assembled_from_its_nodes_predicts_as_it_did():
    nodes = TREE.tree_
    fields = {
        "left_child": nodes.children_left,
        "right_child": nodes.children_right,
        "feature": nodes.feature,
        "threshold": nodes.threshold,
    }
    assembled = assemble_tree(fields, nodes.value.ravel(), 4, X.shape[1])
    assert list(assembled.predict(X)) == list(TREE.predict(X))
    assert (assembled.get_depth(), assembled.get_n_leaves()) == (4, TREE.get_n_leaves())


def test_the_parts_that_may_be_loaded_still_have_their_names():
    found = map(pkgutil.resolve_name, SAFE_TO_LOAD)
    assert tuple(f"{part.__module__}.{part.__name__}" for part in found) == SAFE_TO_LOAD


def test_a_new_layout_of_the_nodes_is_named_as_the_cause():
    with pytest.raises(InputError, match=r"scikit-learn \d.* in a new way"):
        assemble_tree({"renamed": np.zeros(1)}, np.zeros(1), 0, 1)
