"""What every learner must do, and what is particular to a few."""

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

from wrf.learners import LEARNERS, Learner, regressions
from wrf.learners.learner import bag, boost
from wrf.metrics import rmse, score

pytestmark = pytest.mark.filterwarnings("error")
each_learner = pytest.mark.parametrize("name", LEARNERS)


def table(rows, seed=0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"a": rng.uniform(1, 5, rows), "b": rng.normal(size=rows), "fixed": 0.1})
    X["rock"] = rng.choice(["granite", "shale", "tuff"], rows)
    y = X["a"] ** 2 + 10 * (X["rock"] == "shale") + rng.normal(size=rows)
    X.loc[::20, ["b", "rock"]] = None
    return X, y


@each_learner
def test_it_learns_from_numbers_text_and_empty_cells(name):
    X, y = table(200, seed=1)
    assert score(y, LEARNERS[name](0).fit(*table(200)).predict(X))["r2"] > 0.75


@each_learner
def test_a_clone_predicts_the_same_in_other_units(name):
    X, y = table(60)
    model = LEARNERS[name](3).fit(X, y)
    converted = X.assign(a=X["a"] * 1e-9, b=X["b"] * 3281, fixed=0.3)
    predicted = clone(model).fit(converted, y / 25.4e3).predict(converted)
    assert predicted * 25.4e3 == pytest.approx(model.predict(X), rel=1e-6)


@each_learner
@pytest.mark.parametrize("groups", [None, [0] * 12, ["a"] * 11 + ["b"]])
def test_it_survives_twelve_awkward_rows(name, groups):
    X, _ = table(12)
    X["blank"] = np.nan
    model = LEARNERS[name](0).fit(X, np.arange(-6, 6), groups)
    assert np.isfinite(model.predict(X.assign(a=[0, -1, 1e9] * 4, rock="new"))).all()


@each_learner
@pytest.mark.parametrize("level", [0, -0.1])
def test_a_constant_target_is_predicted(name, level):
    X, _ = table(12)
    assert LEARNERS[name](0).fit(X, [level] * 12).predict(X) == pytest.approx(level, abs=1e-6)


@pytest.mark.parametrize("ensemble", [bag, boost])
def test_samples_and_their_hold_outs_keep_groups_whole(ensemble):
    samples = []

    def spy(rows, rng):
        samples.append(rows.hold_out(rng))
        return lambda X: X[:, 0] ** 2

    row = np.arange(60)
    Learner(lambda rows, rng: ensemble(spy, rows, rng), 0).fit(row[:, None], row // 3, row // 3)
    assert len(samples) == 10
    for kept, held in samples:
        assert not set(kept.y) & set(held.y)
        assert not (np.unique(np.r_[kept.y, held.y], return_counts=True)[1] % 3).any()


@pytest.mark.parametrize("ensemble", ["cart_bagged", "cart_boosted"])
def test_an_ensemble_beats_its_single_tree(ensemble):
    X = np.random.default_rng(0).normal(size=(800, 4))
    y = X.sum(axis=1)
    single, many = (
        rmse(y[300:], LEARNERS[name](0).fit(X[:300], y[:300]).predict(X[300:]))
        for name in ("cart", ensemble)
    )
    assert many < 0.85 * single


def test_cart_prunes_what_the_hold_out_does_not_confirm():
    rng = np.random.default_rng(0)
    X = rng.random((1000, 3))
    y = 5.0 * (X[:, 0] > 0.5) + rng.normal(size=1000)
    predicted = LEARNERS["cart"](0).fit(X, y).predict(X)
    assert len(set(predicted)) <= 12  # of 32 possible leaves
    assert rmse(5.0 * (X[:, 0] > 0.5), predicted) < 0.3


def test_the_power_law_is_recovered_and_extrapolates():
    X = np.random.default_rng(0).uniform(1, 9, (40, 2))
    model = LEARNERS["nlmr"](0).fit(X, 700 * X[:, 0] ** 0.8 * X[:, 1] ** -1.6)
    assert model.predict([[20, 30]]) == pytest.approx(700 * 20**0.8 * 30**-1.6, rel=1e-3)


def test_the_svm_samples_a_large_table(monkeypatch):
    monkeypatch.setattr(regressions, "_MAX_SVM_ROWS", 50)
    assert LEARNERS["svm"](0).fit(*table(200)).predictor_.__self__.shape_fit_[0] == 50


def test_unlabelled_rows_are_numbered_after_the_labelled_groups():
    """A seed draws groups by their numbers, so another numbering would change stored scores."""
    seen = []
    learner = Learner(lambda rows, rng: seen.append(rows.groups.tolist()))
    learner.fit([[1], [2], [3], [4], [5]], [1, 2, 3, 4, 5], groups=[None, "a", None, "b", "a"])
    assert seen == [[2, 0, 3, 1, 0]]
