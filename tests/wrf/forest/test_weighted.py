import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import make_friedman1
from sklearn.utils.estimator_checks import parametrize_with_checks

from wrf import InputError, WeightedForestRegressor
from wrf.forest.trees import Trees

X, y = make_friedman1(3000, 6, noise=1, random_state=0)


# scikit-learn's own forests are excused from it too.
UNLIKE_COPIES = {"check_sample_weight_equivalence_on_dense_data": "each tree draws rows"}


@parametrize_with_checks(
    [WeightedForestRegressor(10), WeightedForestRegressor(10, forest="mixed")],
    expected_failed_checks=lambda _: UNLIKE_COPIES,
)
def test_is_a_scikit_learn_estimator(estimator, check):
    check(estimator)


def test_predicts_the_weighted_sum_of_its_trees():
    forest = WeightedForestRegressor(40, 4, gamma=0.001, random_state=0).fit(X[:200], y[:200])
    each = np.column_stack([tree.predict(X) for tree in forest.estimators_])
    assert forest.predict(X) == pytest.approx(each @ forest.weights_)


def test_trees_of_zero_weight_are_not_visited():
    forest = WeightedForestRegressor(40, 4, gamma=0.001, random_state=0).fit(X[:200], y[:200])
    before = forest.predict(X)
    for index in np.flatnonzero(forest.weights_ == 0):
        forest.estimators_[index] = None
    assert None in forest.estimators_
    assert list(forest.predict(X)) == list(before)


def test_results_do_not_depend_on_jobs():
    one, two = (WeightedForestRegressor(8, random_state=0, n_jobs=n).fit(X, y) for n in (1, 2))
    assert list(one.predict(X)) == list(two.predict(X))


def test_takes_text_and_empty_cells():
    table = pd.DataFrame({"rock": ["granite", "shale", None] * 20, "depth": [1.0, np.nan] * 30})
    forest = WeightedForestRegressor(20, random_state=0).fit(table, [1.0, 5.0, 9.0] * 20)
    assert forest.predict(table[:3]) == pytest.approx([1, 5, 9])
    assert forest.predict(pd.DataFrame({"rock": ["basalt"], "depth": [2]})) == pytest.approx([9])
    assert forest.feature_importances_[0] > 0.9


def test_a_damaged_stored_tree_is_refused():
    state = WeightedForestRegressor(2, 3).fit(X[:50], y[:50]).trees_.__getstate__()
    state["left_child"][0] = 10**6
    with pytest.raises(InputError, match="damaged"):
        Trees([]).__setstate__(state)


@pytest.mark.parametrize(
    "column",
    [
        pd.Series([*range(99), None], dtype=object),
        pd.date_range("2020", periods=100),
        pd.date_range("2020", periods=100, tz="Asia/Kuala_Lumpur"),
        pd.date_range("2020", periods=100).date,
        pd.to_timedelta(range(100), "h"),
    ],
)
def test_dates_and_numbers_held_as_objects_keep_their_order(column):
    table, line = pd.DataFrame({"x": column}), np.arange(100.0)
    forest = WeightedForestRegressor(10, random_state=0).fit(table[::2], line[::2])
    assert forest.predict(table[1:-1:2]) == pytest.approx(line[1:-1:2], abs=5)


def test_takes_an_object_array_with_text():
    rows = np.array([["granite", 1.5], ["shale", 1.5]] * 10, dtype=object)
    forest = WeightedForestRegressor(5, random_state=0).fit(rows, [1.0, 5.0] * 10)
    assert forest.predict(rows[:2]) == pytest.approx([1, 5])
    assert forest.encoder_.levels[1] is None


def test_a_category_is_known_when_an_empty_cell_has_made_it_a_float():
    table = pd.DataFrame({"pit": pd.Categorical([1, 2, 3] * 10)})
    forest = WeightedForestRegressor(10, random_state=0).fit(table, [1.0, 5.0, 9.0] * 10)
    assert forest.predict(pd.DataFrame({"pit": [1, 2, 3, None]}))[:3] == pytest.approx([1, 5, 9])
    assert np.isfinite(forest.predict(pd.DataFrame({"pit": [np.nan]})))


def test_rows_of_slight_weight_do_not_fill_leaves_of_their_own():
    x = np.linspace(0, 1, 90)
    spoiled = np.arange(90) % 3 == 1
    forest = WeightedForestRegressor(10, random_state=0)
    forest.fit(x[:, None], x + 10 * spoiled, sample_weight=np.where(spoiled, 1e-6, 1))
    assert forest.predict(x[:, None]) == pytest.approx(x, abs=0.1)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("most", [20, 10**6, None])
def test_a_tree_draws_no_more_rows_than_it_may(most, weighted):
    counts = 1 + np.arange(len(y)) % 2 if weighted else None
    forest = WeightedForestRegressor(2, max_samples=most).fit(X, y, sample_weight=counts)
    drawn = {tree.tree_.weighted_n_node_samples[0] for tree in forest.estimators_}
    assert drawn == {20 if most == 20 else len(y)}
