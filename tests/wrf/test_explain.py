import numpy as np
import pandas as pd
import pytest

from wrf.explain import partial_dependence, permutation_importance

pytestmark = pytest.mark.filterwarnings("error")


class Formula:
    def __init__(self):
        self.calls = []

    def predict(self, X):
        self.calls.append(X)
        return (3 * X["x"] + 2 * (X["rock"] == "hard")).to_numpy()


def table(rows):
    rng = np.random.default_rng(0)
    columns = {
        "x": rng.normal(size=rows),
        "rock": pd.Categorical(rng.choice(["hard", "soft", None], rows, p=[0.3, 0.6, 0.1])),
        "idle": pd.array(rng.choice([7, 28, None], rows), dtype="Int64"),
        "blank": np.nan,
    }
    return pd.DataFrame(columns, index=np.zeros(rows))


def test_importance_is_the_rise_in_rmse():
    X = table(1000)
    found = permutation_importance(Formula(), X, Formula().predict(X), seed=0)
    expected = {"x": 3 * 2**0.5, "rock": 2 * (2 * 0.3 * 0.7) ** 0.5, "idle": 0, "blank": 0}
    assert found.to_dict() == pytest.approx(expected, rel=0.06)


def test_partial_dependence_recovers_each_term():
    X = table(100)
    curves = partial_dependence(Formula(), X)
    assert list(curves) == ["x", "rock", "idle"]
    hard, level = (X["rock"] == "hard").mean(), 3 * X["x"].mean()
    assert curves["x"].to_numpy() == pytest.approx(3 * curves["x"].index.to_numpy() + 2 * hard)
    assert list(curves["rock"].index) == ["soft", "hard"]
    assert curves["rock"].tolist() == pytest.approx([level, level + 2])
    assert curves["idle"].to_dict() == pytest.approx(dict.fromkeys([7, 28], level + 2 * hard))


def test_a_large_table_takes_few_calls_and_keeps_its_types():
    X, model = table(50_000), Formula()
    permutation_importance(model, X, np.zeros(len(X)), seed=0)
    partial_dependence(model, X)
    assert len(model.calls) == 3
    assert sum(map(len, model.calls)) < len(X)
    assert all(call.dtypes.equals(X.dtypes) for call in model.calls)
