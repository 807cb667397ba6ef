import numpy as np
import pandas as pd
import pytest

from wrf.learners import LEARNERS, parents_of

pytestmark = pytest.mark.filterwarnings("error")


@pytest.mark.parametrize("seed", range(3))
def test_it_recovers_a_planted_tree_of_dependence(seed):
    rng = np.random.default_rng(seed)
    planted = {"a": None, "d": "a", "b": "d", "e": "d", "f": "a", "c": "f"}
    y = rng.normal(size=1000)
    own = {}
    for name, parent in planted.items():
        own[name] = rng.normal(size=1000) + (0.9 * own[parent] if parent else 0)
    # The target ties b and c closely, but they are far apart in the tree.
    X = pd.DataFrame(own).add(np.outer(y, [0.5, 0.5, 3, 0.5, 0.5, 3])).sort_index(axis=1)
    assert parents_of(LEARNERS["bayesian_network"](0).fit(X, y)) == planted


def test_it_predicts_the_posterior_mean_where_only_a_pair_of_inputs_tells():
    rng = np.random.default_rng(0)
    X = rng.integers(2, size=(4000, 2))
    y = 10.0 * (rng.random(4000) < np.where(X[:, 0] == X[:, 1], 0.8, 0.1))
    predicted = LEARNERS["bayesian_network"](0).fit(X, y).predict([[0, 0], [0, 1], [1, 1]])
    assert predicted == pytest.approx([8, 1, 8], abs=0.3)
