import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.dummy import DummyRegressor
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import LinearRegression

from wrf.data.splits import k_folds
from wrf.errors import InputError
from wrf.learners import LEARNERS
from wrf.metrics import rmse
from wrf.verdict import verdicts

pytestmark = pytest.mark.filterwarnings("error")


def repeated_cv(seed, signal):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(100, 5))
    y = signal * X.sum(axis=1) + rng.normal(size=100)
    models = {
        "forest": RandomForestRegressor(15, random_state=0),
        "shallow": RandomForestRegressor(15, max_depth=2, random_state=0),
        "cart": LEARNERS["cart"](0),
        "linear": LinearRegression(),
        "mean": DummyRegressor(),
    }
    return pd.DataFrame(
        {name: rmse(y[b], model.fit(X[a], y[a]).predict(X[b])) for name, model in models.items()}
        for repeat in range(3)
        for a, b in k_folds(np.arange(100), 4, repeat)
    )


@pytest.mark.parametrize("seed", range(6))
def test_pure_noise_has_no_winner(seed):
    assert "better" not in set(verdicts(repeated_cv(seed, 0), "forest", 4)["verdict"])


@pytest.mark.parametrize("seed", range(3))
def test_a_planted_gain_is_found(seed):
    found = verdicts(repeated_cv(seed, 2), "forest", 4)["verdict"]
    assert list(found.index[found == "better"]) == ["linear"]
    assert found["mean"] == "worse"


def test_the_interval_allows_for_repeats_on_the_same_rows():
    gaps = np.array([-1.0, 0, -2, -1, -3, 1])
    table = verdicts(pd.DataFrame({"base": 9.0, "model": 9 + gaps, "mean": 20.0}), "base", 3)
    margin = stats.t.ppf(0.975, 5) * np.sqrt(2 * (1 / 6 + 1 / 3))
    found = table.loc["model", ["low", "difference", "high"]].tolist()
    assert found == pytest.approx([-1 - margin, -1, -1 + margin])


def test_the_same_errors_get_the_same_verdict_whoever_else_takes_part():
    rng = np.random.default_rng(0)
    stacked = rng.uniform(1.6, 1.99, 15)  # it wins every fold, some of them narrowly
    few = pd.DataFrame({"rf": 2.0, "chosen": stacked, "mean": 4.0})
    many = few.assign(stacked=stacked).join(pd.DataFrame(rng.normal(2, 0.1, (15, 40))))
    alone, among_many = verdicts(few, "rf", 5), verdicts(many, "rf", 5)
    assert alone.loc["chosen", "verdict"] == "better"
    assert alone.loc["chosen"].tolist() == among_many.loc["stacked"].tolist()


def test_beating_the_baseline_but_not_the_mean_is_no_win():
    wobble = np.tile([-0.01, 0.01], 6)
    table = verdicts(pd.DataFrame({"base": 2.0, "model": 1 + wobble, "mean": 1.0}), "base", 4)
    assert table.loc["model", "high"] < 0
    assert not table["beats_mean"].any()
    assert set(table["verdict"]) == {"no detectable difference"}


def test_rounding_error_is_no_difference():
    errors = pd.DataFrame({"base": [1.0] * 4, "up": 1 + 1e-15, "down": 1 - 1e-15, "mean": 2.0})
    assert set(verdicts(errors, "base", 4)["verdict"].drop("mean")) == {"no detectable difference"}


def test_the_mean_must_be_among_the_models():
    with pytest.raises(InputError, match="'mean'"):
        verdicts(pd.DataFrame({"base": [1.0, 2.0]}), "base", 2)
