import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import make_friedman1
from sklearn.ensemble import RandomForestRegressor
from sklearn.metrics import root_mean_squared_error as rmse
from sklearn.utils.estimator_checks import check_estimator

from wrf import InputError, StackedForestRegressor
from wrf.data.splits import TrainingRows
from wrf.forest import gaussian_process, stacked


def mixed_table(rows, seed=0):
    random = np.random.default_rng(seed)
    X = pd.DataFrame({"a": random.lognormal(size=rows), "b": random.normal(size=rows)})
    X["kind"] = random.choice(["x", "y", "z"], rows)
    y = np.exp(0.5 * np.log(X.a) + 0.3 * np.sin(X.b) + (X.kind == "y") / 2)
    X.loc[::9, "b"] = np.nan
    return X, y.to_numpy() * random.lognormal(0, 0.05, rows)


def test_a_tree_of_a_large_table_sees_a_sample_and_never_its_own_rows(monkeypatch):
    monkeypatch.setattr(stacked, "_TREES_PER_FOREST", 3)
    monkeypatch.setattr(stacked, "_MAX_ROWS_PER_TREE", 200)
    rng = np.random.default_rng(0)
    X, noise = rng.random((900, 2)), rng.normal(size=900)
    rows = TrainingRows(X, noise, np.arange(900), np.ones(900))
    grown, out_of_bag = stacked.fit_forest(rows, 0, 1, min_leaf_rows=1)
    assert all(160 < tree.tree_.n_node_samples[0] < 240 for tree in grown.trees.estimators)
    assert abs(np.corrcoef(out_of_bag[:, 0], noise)[0, 1]) < 0.1


def test_is_a_scikit_learn_estimator(monkeypatch):
    monkeypatch.setattr(stacked, "_TREES_PER_FOREST", 3)
    unlike_copies = {"check_sample_weight_equivalence_on_dense_data": "folds are drawn by row"}
    model = StackedForestRegressor(n_jobs=1)
    check_estimator(model, on_skip=None, expected_failed_checks=unlike_copies)


def test_beats_a_random_forest_on_a_smooth_surface():
    X, y = make_friedman1(800, noise=0.5, random_state=0)
    errors = [
        rmse(y[200:], model(random_state=0).fit(X[:200], y[:200]).predict(X[200:]))
        for model in (StackedForestRegressor, RandomForestRegressor)
    ]
    assert errors[0] < 0.4 * errors[1]


def test_weights_go_to_the_forests_on_steps():
    X = np.random.default_rng(0).random((500, 3))
    model = StackedForestRegressor(0).fit(X, 3 * (X[:, 0] > 0.4) * (X[:, 1] > 0.5) - 1)
    weights = dict(zip(model.member_names_, model.weights_, strict=True))
    assert min(weights.values()) >= 0
    assert sum(weights.values()) == pytest.approx(1)
    assert weights["process"] + weights["process, milder scale"] < 0.3


def test_out_of_bag_error_is_that_of_new_groups():
    """The inputs identify the group, so any leak would hide the group's effect."""
    inside, outside = [], []
    for seed in range(12):
        random = np.random.default_rng(seed)
        groups = np.repeat(np.arange(230), 3)
        X = np.column_stack([random.normal(size=(230, 8))[groups], random.normal(size=690)])
        y = X[:, 0] + np.sin(X[:, -1]) + random.normal(size=230)[groups]
        model = StackedForestRegressor(seed).fit(X[:90], y[:90], groups=groups[:90])
        inside.append(rmse(y[:90], model.oob_prediction_) ** 2)
        outside.append(rmse(y[90:], model.predict(X[90:])) ** 2)
    assert 0.95 < np.sqrt(np.mean(inside) / np.mean(outside)) < 1.12


def test_results_do_not_depend_on_threads(monkeypatch):
    monkeypatch.setattr(gaussian_process, "_CELL_ROWS", 100)
    X, y = mixed_table(350)
    one, two = (StackedForestRegressor(0, n_jobs).fit(X, y) for n_jobs in (1, 2))
    np.testing.assert_array_equal(one.predict(X), two.predict(X))
    np.testing.assert_array_equal(one.oob_prediction_, two.oob_prediction_)
    assert rmse(np.log(y), np.log(one.oob_prediction_)) < 0.12


def test_intervals_cover_new_groups_and_widen_with_the_target():
    def draw(random, count):
        groups = np.repeat(np.arange(count), 2)
        X = random.uniform(0, 3, (2 * count, 2))
        scatter = random.normal(0, 0.15, count)[groups] + random.normal(0, 0.15, 2 * count)
        return X, np.exp(X[:, 0] + scatter), groups

    missed = []
    for seed in range(4):
        random = np.random.default_rng(seed)
        (X, y, groups), (new, truth, _) = draw(random, 70), draw(random, 500)
        model = StackedForestRegressor(seed).fit(X, y, groups=groups)
        lower, upper = model.predict_interval(new, 0.8).T
        missed.append([np.mean(truth < lower), np.mean(truth > upper)])
        widths = upper - lower
        assert widths[new[:, 0] > 2.5].mean() > 4 * widths[new[:, 0] < 0.5].mean()
    assert np.mean(missed, axis=0) == pytest.approx([0.1, 0.1], abs=0.035)


def test_an_interval_goes_below_zero_with_its_target_and_says_when_rows_are_too_few():
    X, y = mixed_table(20)
    model = StackedForestRegressor(0).fit(X, -y)
    with pytest.warns(UserWarning, match="20 independent rows or groups .* at most 90.5%"):
        lower, upper = model.predict_interval(X).T
    assert (lower < model.predict(X)).all() and (model.predict(X) < upper).all()
    with pytest.raises(InputError, match="confidence"):
        model.predict_interval(X, 95)


def test_importances_are_each_inputs_share_of_the_variance():
    random = np.random.default_rng(0)
    X = pd.DataFrame({"a": random.normal(size=150), "idle": random.normal(size=150)})
    X["kind"] = random.choice(["x", "y"], 150)
    model = StackedForestRegressor(0).fit(X, 2 * X["a"] + 2 * (X["kind"] == "y"))
    assert model.feature_importances_ == pytest.approx([0.8, 0, 0.2], abs=0.05)


def test_a_stack_stored_without_its_errors_says_to_fit_it_again():
    X, y = mixed_table(20)
    model = StackedForestRegressor(0).fit(X, y)
    del model._out_of_bag, model._sample
    with pytest.raises(InputError, match="Fit it again"):
        model.predict_interval(X)
    assert not hasattr(model, "feature_importances_")


def test_an_empty_cell_follows_the_rest_of_its_row():
    random = np.random.default_rng(0)
    a = random.normal(size=150)
    X = np.column_stack([a, a + 0.2 * random.normal(size=150)])
    model = StackedForestRegressor(0).fit(X, X[:, 1])
    assert model.predict([[1.5, np.nan], [-1.5, np.nan]]) == pytest.approx([1.5, -1.5], abs=0.2)


@pytest.mark.parametrize("level", [-2.0, 0.0, 0.1])
def test_a_constant_target_is_predicted(level):
    X, _ = mixed_table(10)
    model = StackedForestRegressor(0).fit(X, np.full(10, level), groups=np.arange(10) % 4)
    assert model.predict(X) == pytest.approx(level)
    assert model.oob_prediction_ == pytest.approx(level)


def test_many_copies_of_few_rows_give_their_means(monkeypatch):
    monkeypatch.setattr(gaussian_process, "_CELL_ROWS", 30)
    X = np.column_stack([np.arange(240) % 2, np.full(240, 0.1), np.full(240, np.nan)])
    y = 5 + 2 * X[:, 0] + np.random.default_rng(0).normal(0, 0.1, 240)
    model = StackedForestRegressor(0).fit(X, y)
    assert model.predict(X[:2]) == pytest.approx([5, 7], abs=0.05)
    assert rmse(y, model.oob_prediction_) == pytest.approx(0.1, abs=0.02)


def test_finds_one_input_among_a_hundred():
    X = np.random.default_rng(0).normal(size=(160, 100))
    assert StackedForestRegressor(0).fit(X[:60], X[:60, 7]).score(X[60:], X[60:, 7]) > 0.95


@pytest.mark.parametrize("column", ["absent", "kind"])
def test_a_trend_must_name_columns_of_numbers(column):
    with pytest.raises(InputError, match=column):
        StackedForestRegressor(trends={"law": [{column: 1.0}]}).fit(*mixed_table(20))


def test_one_group_is_refused():
    with pytest.raises(InputError, match="group"):
        StackedForestRegressor().fit(*mixed_table(20), groups=np.zeros(20))


def test_rows_predicted_in_parts_get_the_same_answers(monkeypatch):
    X = np.random.default_rng(0).random((50, 3))
    model = StackedForestRegressor(0).fit(X, X @ [1, 2, 3])
    X[::4, 1] = np.nan
    whole = model.predict(X)
    monkeypatch.setattr("wrf.forest.stacked._ROWS_AT_ONCE", 7)
    assert model.predict(X) == pytest.approx(whole)
