"""What scikit-learn's users expect of either forest."""

import copy
import pickle
from functools import partial

import numpy as np
import pandas as pd
import pytest
from sklearn import config_context
from sklearn.model_selection import GroupKFold, cross_validate
from sklearn.tree import export_text

from wrf import InputError, StackedForestRegressor, WeightedForestRegressor, parallel
from wrf.forest import stacked

RANDOM = np.random.default_rng(0)
X = pd.DataFrame({"a": RANDOM.uniform(1, 2, 80), "rock": RANDOM.choice(["x", "y"], 80)})
y = 3 * X["a"].to_numpy() + RANDOM.normal(0, 0.05, 80)
SPOILED = np.arange(80) % 4 == 0


@pytest.fixture(params=["weighted", "stacked"])
def make(request, monkeypatch):
    monkeypatch.setattr(stacked, "_TREES_PER_FOREST", 6)
    if request.param == "stacked":
        return partial(StackedForestRegressor, random_state=0)
    return partial(WeightedForestRegressor, 10, 3, random_state=0)


def test_rows_of_little_weight_hardly_count(make):
    weighted = make().fit(X, y + 4 * SPOILED, sample_weight=np.where(SPOILED, 1e-4, 1))
    assert np.mean(weighted.predict(X) - y) == pytest.approx(0, abs=0.1)
    assert np.mean(make().fit(X, y + 4 * SPOILED).predict(X) - y) > 0.7


def test_a_row_of_no_weight_is_left_out(make):
    groups, kept = np.arange(80) // 2, ~SPOILED
    weighted = make().fit(X, y + 99 * SPOILED, sample_weight=7 * kept, groups=groups)
    without = make().fit(X[kept], y[kept], groups=groups[kept])
    assert list(weighted.predict(X)) == list(without.predict(X))


@pytest.mark.parametrize("weights", [[1, 2], -y, np.zeros(80), np.full(80, np.nan)])
def test_impossible_weights_are_named(make, weights):
    with pytest.raises(InputError, match="sample_weight"):
        make().fit(X, y, sample_weight=weights)


def test_a_label_is_needed_for_each_row(make):
    with pytest.raises(InputError, match="3 group labels for 80 rows"):
        make().fit(X, y, groups=[1, 2, 3])


def test_a_third_argument_must_be_named(make):
    with pytest.raises(TypeError):
        make().fit(X, y, np.ones(80))


def test_weights_and_groups_can_be_routed(make):
    given = {"groups": np.arange(80) // 4, "sample_weight": np.linspace(1, 9, 80)}
    with config_context(enable_metadata_routing=True):
        model = make().set_fit_request(groups=True, sample_weight=True)
        model.set_score_request(sample_weight=False)
        found = cross_validate(
            model, X, y, cv=GroupKFold(2), params=given, return_estimator=True, return_indices=True
        )
    rows = found["indices"]["train"][0]
    direct = make().fit(X.iloc[rows], y[rows], **{k: v[rows] for k, v in given.items()})
    assert list(found["estimator"][0].predict(X)) == list(direct.predict(X))


@pytest.mark.parametrize("copied", [copy.deepcopy, lambda model: pickle.loads(pickle.dumps(model))])
def test_trees_stay_whole_through_pickling(make, copied):
    def described(model):
        parts = [model.trees_] if hasattr(model, "trees_") else []
        parts += [p.trees for p in getattr(model, "learners_", {}).values() if hasattr(p, "trees")]
        return [
            (export_text(t), t.get_params(), list(t.tree_.impurity), list(t.tree_.n_node_samples))
            for part in parts
            for t in part.estimators
        ]

    model = make().fit(X, np.round(y))
    assert described(copied(model)) == described(model) != []


def test_every_core_is_the_default_and_none_means_one(make, monkeypatch):
    assert make().n_jobs == -1
    monkeypatch.setattr(parallel, "ThreadPoolExecutor", None)
    many = pd.concat([X] * 30)
    assert len(make(n_jobs=None).fit(many[:400], np.tile(y, 5)).predict(many)) == 2400
    with pytest.raises(TypeError):
        make(n_jobs=2).fit(many[:400], np.tile(y, 5))
