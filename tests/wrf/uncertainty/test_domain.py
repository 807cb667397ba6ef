import numpy as np
import pandas as pd
import pytest

from wrf.uncertainty.domain import Domain


def diagonal(seed):
    rng = np.random.default_rng(seed)
    size = np.exp(rng.uniform(0, 3, 300))
    return pd.DataFrame({"a": size, "b": size * rng.lognormal(0, 0.2, 300), "kind": "x"})


def test_rows_are_judged_on_their_columns_together():
    rows = pd.DataFrame({"a": [2.0, 18, 2, 2], "b": [2.0, 18, 18, 2], "kind": list("xxxy")})
    novelty = Domain.fit(diagonal(0), np.arange(300)).novelty(rows)
    assert (novelty > 1).tolist() == [False, False, True, True]


def test_ordinary_new_rows_are_inside():
    assert np.mean(Domain.fit(diagonal(0), np.arange(300)).novelty(diagonal(1)) > 1) < 0.03


def test_categories_need_not_be_strings():
    rows = pd.DataFrame({"a": [1.0, 2, 3], "kind": pd.Categorical([1, 2, 3])})
    novelty = Domain.fit(rows[:2], np.arange(2)).novelty(rows.assign(a=[1.0, 2, 2]))
    assert novelty == pytest.approx([0, 0, 3])


def test_units_do_not_matter():
    metric, feet = (
        Domain.fit(diagonal(0).eval(f"a = a * {factor}"), np.arange(300)).novelty(
            diagonal(1).eval(f"a = a * {factor}")
        )
        for factor in (1, 3.28)
    )
    assert metric == pytest.approx(feet)
