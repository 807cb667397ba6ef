import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import r2_score

from studies.backfill.field import stacked_forest
from studies.records.records import Schema

SCHEMA = Schema("ucs", ["days", "cement"], [], None, {"age": "days", "binder": "cement"}, {})
RANDOM = np.random.default_rng(0)
X = pd.DataFrame(
    {"days": RANDOM.choice([3.0, 7, 28, 90], 150), "cement": RANDOM.uniform(2, 9, 150)}
)
STRENGTH = (0.02 * np.log(X.days) * X.cement**1.5).to_numpy()
MEASURED = STRENGTH * RANDOM.lognormal(0, 0.05, 150)


@pytest.mark.parametrize("power", [1, -1])
def test_the_binder_ratio_may_be_either_way_up(power):
    table = X.assign(cement=X.cement**power)
    model = stacked_forest(SCHEMA, 0, 1).fit(table[:60], MEASURED[:60])
    assert model.predict(table[60:]) == pytest.approx(STRENGTH[60:], rel=0.1)


def test_zeros_and_empty_cells_give_the_same_strengths_in_any_unit():
    table, y = X.copy(), MEASURED.copy()
    table.loc[:9, "cement"], y[:10] = 0, 0
    table.loc[10:12, "days"] = table.loc[13:15, "cement"] = np.nan
    mpa = stacked_forest(SCHEMA, 0, 1).fit(table, y).predict(table)
    percent = table * [1, 100]
    kpa = stacked_forest(SCHEMA, 0, 1).fit(percent, 1000 * y).predict(percent)
    assert kpa == pytest.approx(1000 * mpa, rel=1e-9, abs=1e-9)
    assert mpa[:10].min() >= 0
    assert mpa[:10].max() < 0.02
    assert r2_score(STRENGTH[16:], mpa[16:]) > 0.98


def test_a_table_needs_no_roles():
    schema = Schema("ucs", ["days", "cement"], [], None, {}, {})
    assert (
        stacked_forest(schema, 0, 1).fit(X[:60], MEASURED[:60]).score(X[60:], STRENGTH[60:]) > 0.98
    )
