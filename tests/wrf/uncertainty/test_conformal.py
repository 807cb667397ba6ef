import numpy as np
import pandas as pd
import pytest
from scipy.special import ndtr

from wrf import WeightedForestRegressor
from wrf.uncertainty.conformal import (
    ConformalBound,
    effective_sample_size,
    out_of_group_predictions,
)

AT_95 = np.array([0.95])


def test_independent_rows_get_the_split_conformal_rank():
    bound = ConformalBound.calibrate(np.arange(1.0, 100), np.zeros(99), np.arange(99))
    assert bound.margins(np.zeros(1), np.array([0.5, 0.95]))[0] == pytest.approx([50, 95])
    assert bound.highest_confidence == 0.99


@pytest.mark.parametrize(("groups", "size"), [(25, 1), (25, 20), (200, 3)])
def test_the_bound_covers_a_new_group(groups, size):
    rng, labels, held = np.random.default_rng(0), np.repeat(np.arange(groups), size), []
    for _ in range(300):
        errors = rng.normal(0, 0.8, groups)[labels] + rng.normal(0, 0.6, len(labels))
        bound = ConformalBound.calibrate(errors, rng.random(len(labels)), labels)
        held.append(ndtr(bound.margins(np.array([0.5]), AT_95).item()))
    assert 0.94 < np.mean(held) < 0.96


def test_the_bound_follows_unequal_scatter():
    rng = np.random.default_rng(1)
    covariate, ends = rng.random(4000), np.array([0.1, 0.9])
    bound = ConformalBound.calibrate(rng.normal(0, 4**covariate), covariate, np.arange(4000))
    assert ndtr(bound.margins(ends, AT_95)[:, 0] / 4**ends) == pytest.approx(0.95, abs=0.015)


def test_copies_count_once():
    values = np.random.default_rng(2).normal(size=40)
    assert effective_sample_size(values.repeat(5), np.arange(40).repeat(5)) == pytest.approx(40)


def test_no_row_is_predicted_from_its_own_group():
    rng, groups = np.random.default_rng(3), np.arange(40).repeat(5)
    X, y = pd.DataFrame({"x": rng.random(40)[groups]}), rng.normal(size=40)[groups]
    forest = WeightedForestRegressor(10, 20, weighting="uniform", random_state=0).fit(X, y)
    assert np.std(forest.predict(X) - y) < 0.1
    assert np.std(out_of_group_predictions(forest, X, y, groups, 0) - y) > y.std()
