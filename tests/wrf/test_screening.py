import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.base import clone
from sklearn.linear_model import LinearRegression

from wrf.learners import LEARNERS
from wrf.screening import Screened, importances, screen

pytestmark = pytest.mark.filterwarnings("error")


def test_only_burden_to_spacing_is_dropped_from_the_penang_statistics():
    means = pd.Series(
        {"BS": 0.819, "HD": 14.115, "ST": 2.63, "PF": 0.654, "MC": 179.6, "DI": 379.5}
    )
    variances = np.array([0.004, 15.973, 0.157, 0.034, 4246.6, 5100.3])
    z = stats.zscore(np.random.default_rng(0).normal(size=(102, 6)), ddof=1)
    X = pd.DataFrame(z * np.sqrt(variances), columns=means.index) + means
    assert screen(X, z.sum(axis=1)) == {"BS": "its coefficient of variation is 0.077, under 0.1"}


def test_each_rule_gives_its_reason():
    y = np.arange(100.0)
    X = pd.DataFrame(
        {
            "sparse": np.where(y < 29, y, np.nan),
            "blank": None,
            "fixed": 0.1,
            "lopsided": np.where(y < 91, "a", "b"),
            "label": y.astype(str),
            "unrelated": abs(y - 49.5),
            "gappy": np.where(y < 30, y, np.nan),
            "centred": y - 49.5,
            "flag": y < 90,
        }
    )
    assert screen(X, y) == {
        "sparse": "71% of its cells are empty, more than 70%",
        "blank": "100% of its cells are empty, more than 70%",
        "fixed": "it is constant",
        "lopsided": "one category holds 91.0% of rows, more than 90%",
        "label": "it has 100 categories in 100 rows",
        "unrelated": "its importance (1 − p) is 0.000, under 0.95",
    }


def test_importance_agrees_with_scipy():
    rng = np.random.default_rng(1)
    y, x, text = rng.normal(size=60), rng.normal(size=60), rng.choice(list("abc"), 60)
    reasons = screen(pd.DataFrame({"x": x, "text": text}), y)
    tests = {"x": stats.pearsonr(x, y), "text": stats.f_oneway(*(y[text == k] for k in "abc"))}
    for name, test in tests.items():
        assert f"is {int(1000 * (1 - test.pvalue)) / 1000:.3f}," in reasons[name]


def test_the_wrapper_ignores_what_it_dropped_in_training():
    X = pd.DataFrame({"x": np.arange(20.0), "fixed": 1.0})
    model = clone(Screened(LinearRegression())).fit(X, 2 * X["x"], groups=X["x"] // 2)
    assert list(model.dropped_) == ["fixed"]
    assert model.predict(X.assign(fixed=np.nan)) == pytest.approx(2 * X["x"].to_numpy())


@pytest.mark.parametrize("as_table", [np.asarray, lambda X: pd.DataFrame(X, columns=["a", "b"])])
def test_an_array_may_have_all_columns_or_only_the_kept_ones(as_table):
    X = np.column_stack([np.ones(20), np.arange(20.0)])
    model = Screened(LinearRegression()).fit(as_table(X), 2 * X[:, 1])
    assert model.predict(X) == pytest.approx(2 * X[:, 1])
    assert model.predict(X[:, 1:]) == pytest.approx(2 * X[:, 1])
    with pytest.raises(ValueError, match="X has 4 columns"):
        model.predict(np.hstack([X, X]))


def test_when_nothing_passes_the_learner_gets_every_input_and_the_groups():
    X, y = pd.DataFrame({"x": 100 + np.arange(20.0)}), np.arange(20.0) ** 2
    groups = np.arange(20) // 4
    model = Screened(LEARNERS["cart"](0)).fit(X, y, groups)
    assert list(screen(X, y)) == ["x"]
    assert model.dropped_ == {}
    assert np.array_equal(model.predict(X), LEARNERS["cart"](0).fit(X, y, groups).predict(X))


def test_importance_is_one_minus_the_p_of_an_f_test():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"number": rng.normal(100, 1, 30), "text": rng.choice(list("abc"), 30)})
    y = rng.normal(size=30)
    by_level = [y[X["text"] == level] for level in "abc"]
    expected = [1 - stats.linregress(X["number"], y).pvalue, 1 - stats.f_oneway(*by_level).pvalue]
    assert importances(X, y).tolist() == pytest.approx(expected)
