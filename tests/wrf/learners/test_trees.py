import numpy as np
import pandas as pd
import pytest
from scipy import stats

from wrf.learners import LEARNERS
from wrf.learners.trees import ALPHA


def fit(X, y):
    return LEARNERS["chaid"](0).fit(X, y)


def test_a_three_way_split_of_a_number_is_recovered():
    rng = np.random.default_rng(0)
    x = np.linspace(0, 1, 300)
    truth = np.select([x < 0.3, x < 0.7], [0, 10], 4)
    model = fit(np.column_stack([rng.random(300), x]), truth + rng.normal(size=300))
    root = model.predictor_.root
    assert (root.input_index, root.branch_of.tolist()) == (1, [0, 0, 0, 1, 1, 1, 1, 2, 2, 2])
    assert model.predict([[0.5, -9], [0.5, 0.5], [0.5, 9]]) == pytest.approx([0, 10, 4], abs=0.3)


def test_levels_of_a_text_merge_in_any_order_and_a_new_one_gets_the_mean():
    X = pd.DataFrame({"rock": list("abcdef") * 20})
    y = np.tile([0, 5, 13, 0, 5, 13], 20) + np.repeat([-1, 1], 60)
    model = fit(X, y)
    assert len(model.predictor_.root.children) == 3
    assert model.predict(pd.DataFrame({"rock": list("adbfz")})) == pytest.approx([0, 0, 5, 13, 6])


def test_two_categories_split_exactly_when_a_t_test_says_so():
    x = np.repeat([0, 1], 15)
    noise = np.random.default_rng(0).normal(size=30)
    for gap in np.linspace(0, 2, 41):
        y = noise + gap * x
        differ = stats.ttest_ind(y[:15], y[15:]).pvalue <= ALPHA
        assert bool(fit(x[:, None], y).predictor_.root.children) == differ


@pytest.mark.parametrize("inputs", [1, 6])
def test_pure_noise_is_split_about_as_rarely_as_alpha_says(inputs):
    rng = np.random.default_rng(0)
    trees = [fit(rng.random((200, inputs)), rng.normal(size=200)) for _ in range(400)]
    assert 0.3 * ALPHA < np.mean([bool(t.predictor_.root.children) for t in trees]) < 1.6 * ALPHA
