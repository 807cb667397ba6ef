from functools import partial

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import make_friedman1
from sklearn.ensemble import RandomForestRegressor

from wrf import InputError, WeightedForestRegressor, weights
from wrf.choices import WEIGHTINGS
from wrf.forest.mixed import MixedTrees
from wrf.metrics import rmse
from wrf.saving.archive import load_model, save_model

mixed = partial(WeightedForestRegressor, 32, forest="mixed", random_state=0)
X, y = make_friedman1(700, 6, noise=1, random_state=0)


@pytest.fixture(scope="module")
def forest():
    return mixed().fit(X[:200], y[:200])


def against_a_plain_forest(X, y, seen, groups=None):
    ours = mixed().fit(X[:seen], y[:seen], groups=groups)
    plain = RandomForestRegressor(30, random_state=0).fit(X[:seen], y[:seen])
    return [rmse(y[seen:], model.predict(X[seen:])) for model in (ours, plain)]


def test_beats_a_plain_forest_and_its_weights_beat_equal_ones(forest):
    ours, plain = against_a_plain_forest(X, y, 200)
    equal = rmse(y[200:], forest.trees_.predict_each(X[200:]).mean(axis=1))
    assert ours < 0.75 * plain and ours < 0.95 * equal


def test_predicts_the_weighted_sum_of_its_members(forest):
    each = np.column_stack([member.predict(X) for member in forest.estimators_])
    assert each.shape[1] == len(forest.weights_) == 32
    assert forest.predict(X) == pytest.approx(each @ forest.weights_)


def test_its_weights_are_judged_on_groups_that_the_members_have_not_seen():
    rng, groups = np.random.default_rng(0), np.arange(240) // 4
    inputs, noise = rng.random((60, 3))[groups], rng.normal(size=60)[groups]
    honest, leaking = (mixed().fit(inputs, noise, groups=each) for each in (groups, None))
    assert weights.weighted_rmse(honest.gram_, honest.weights_) > 0.9
    assert weights.weighted_rmse(leaking.gram_, leaking.weights_) < 0.5


@pytest.mark.parametrize("weighting", WEIGHTINGS)
def test_takes_every_weighting(weighting):
    found = mixed(weighting=weighting, iterations=20).fit(X[:60], y[:60]).weights_
    assert found.min() >= 0 and found.sum() == pytest.approx(1)
    assert (np.ptp(found) == 0) == (weighting == "uniform")


def test_a_line_does_not_run_away_where_inputs_that_rose_together_part():
    errors = []
    for seed in range(8):
        rng, blast = np.random.default_rng(seed), np.arange(600) // 20
        holes, charge = rng.uniform(8, 30, 30), rng.uniform(200, 500, 30)
        loaded = np.where(np.arange(30) < 10, rng.uniform(0.97, 1, 30), rng.uniform(0.3, 1, 30))
        design = np.column_stack([charge, holes, holes * charge * loaded])[blast]
        distance = np.exp(rng.uniform(5, 7, 600))
        scatter = np.exp(rng.normal(0, 0.4, 30)[blast] + rng.normal(0, 0.3, 600))
        ppv = 800 * (distance / np.sqrt(design[:, 0])) ** -1.5 * scatter
        rows = np.column_stack([distance, design])
        errors.append(against_a_plain_forest(rows, ppv, 200, blast[:200]))
    ours, plain = np.transpose(errors)
    assert ours.mean() < plain.mean() and (ours < 1.25 * plain).all()


def test_follows_a_steep_table_with_no_noise():
    ours, plain = against_a_plain_forest(X, np.exp(6 * X[:, 0]) + X[:, 1], 150)
    assert ours < plain


def test_stays_near_the_targets_far_from_the_data(forest):
    far = forest.predict(np.random.default_rng(0).normal(0, 1e6, (200, 6)))
    assert np.abs(far - y.mean()).max() < 1.2 * np.ptp(y)


def test_results_depend_neither_on_jobs_nor_on_units():
    one, two = (mixed(n_jobs=jobs).fit(X, y).predict(X) for jobs in (1, 2))
    assert list(one) == list(two)
    assert mixed().fit(X * 3.28, y / 25.4).predict(X * 3.28) == pytest.approx(one / 25.4, rel=1e-4)


def test_is_saved_and_loaded_whole(forest, tmp_path):
    save_model(forest, tmp_path / "model.zip")
    loaded = load_model(tmp_path / "model.zip")
    assert list(loaded.predict(X)) == list(forest.predict(X))
    assert list(loaded.feature_importances_) == list(forest.feature_importances_)


def test_an_input_that_only_the_line_uses_is_important():
    shares = mixed().fit(X[:200], 3 * X[:200, 0] + X[:200, 1]).feature_importances_
    assert shares == pytest.approx([0.9, 0.1, 0, 0, 0, 0], abs=0.04)


def test_takes_text_and_empty_cells():
    table = pd.DataFrame({"rock": ["granite", "shale", None] * 20, "depth": [1.0, np.nan] * 30})
    forest = mixed().fit(table, [1.0, 5.0, 9.0] * 20)
    assert forest.predict(table[:3]) == pytest.approx([1, 5, 9], abs=0.01)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("target", [np.zeros(6), np.full(6, 4.0), np.arange(6.0), -np.arange(6.0)])
@pytest.mark.parametrize("groups", [None, [0] * 6, [0, 0, 0, 1, 1, 1]])
def test_fits_any_small_table(target, groups):
    predicted = mixed().fit(X[:6], target, groups=groups).predict(X[:50])
    assert np.abs(predicted - target.mean()).max() <= np.ptp(target) + 1e-9


def test_rows_of_slight_weight_do_not_fill_leaves_of_their_own():
    x, spoiled = np.linspace(1, 2, 90), np.arange(90) % 3 == 1
    forest = mixed().fit(x[:, None], x + 10 * spoiled, sample_weight=np.where(spoiled, 1e-6, 1))
    assert forest.predict(x[:, None]) == pytest.approx(x, abs=0.1)


def test_an_unknown_forest_is_refused():
    with pytest.raises(InputError, match="published, mixed"):
        WeightedForestRegressor(forest="pine").fit(X, y)


def test_a_long_table_is_never_held_as_rows_by_members(monkeypatch):
    X = np.random.default_rng(0).normal(size=(30, 2))
    forest = WeightedForestRegressor(2, random_state=0, forest="mixed").fit(X, X.sum(axis=1))
    expected, predict_each, row_counts = forest.predict(X), MixedTrees.predict_each, []

    def counted(self, rows, n_jobs):
        row_counts.append(len(rows))
        return predict_each(self, rows, n_jobs)

    monkeypatch.setattr("wrf.forest.mixed._ROWS_AT_ONCE", 8)
    monkeypatch.setattr(MixedTrees, "predict_each", counted)
    assert forest.predict(X) == pytest.approx(expected)
    assert max(row_counts) <= 8
