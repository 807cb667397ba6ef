import numpy as np
import pandas as pd
import pytest

from studies.blasting.field import stacked
from studies.records.records import Schema

SCHEMA = Schema("v", ["D", "Q"], [], None, {"distance": "D", "charge": "Q"}, {})


def site(rows, scatter, scaling=0.5):
    random = np.random.default_rng(0)
    X = pd.DataFrame({"D": random.uniform(80, 400, rows), "Q": random.uniform(20, 150, rows)})
    median = (700 * (X.D / X.Q**scaling) ** -1.5).to_numpy()
    return X, median * random.lognormal(0, scatter, rows), median


@pytest.mark.parametrize("scaling", [1 / 2, 1 / 3])
def test_a_dozen_readings_give_the_law(scaling):
    X, y, median = site(200, 0.02, scaling)
    model = stacked(SCHEMA, 0, 1, scaling=scaling).fit(X[:12], y[:12])
    assert model.predict(X) == pytest.approx(median, rel=0.1)


def test_predicts_the_mean_and_not_the_median():
    X, y, median = site(500, 0.6)
    ratio = stacked(SCHEMA, 0, 1).fit(X, y).predict(X) / median
    assert ratio.mean() == pytest.approx(np.exp(0.6**2 / 2), rel=0.07)


def test_feet_and_pounds_give_the_same_answer():
    X, y, _ = site(120, 0.3)
    us = X / [0.3048, 0.45359237]
    metric = stacked(SCHEMA, 0, 1).fit(X[:80], y[:80]).predict(X)
    inches = stacked(SCHEMA, 0, 1).fit(us[:80], y[:80] / 25.4).predict(us)
    assert inches * 25.4 == pytest.approx(metric, rel=1e-9)


def test_a_charge_that_never_varied_has_no_effect():
    X, _, _ = site(40, 0)
    y = 1e4 * X.D**-1.5
    model = stacked(SCHEMA, 0, 1).fit(X.assign(Q=50.0), y, groups=np.arange(40) % 4)
    assert model.predict(X) == pytest.approx(y.to_numpy(), rel=0.03)
