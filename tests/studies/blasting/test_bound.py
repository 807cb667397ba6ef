from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from benchmarks.bounds import SITES, simulated_figures
from benchmarks.known_site import KnownSite, fitted
from studies.ppv import STUDY
from studies.records.reading import read_records
from wrf import InputError

SITE = KnownSite(50, 4)


@pytest.fixture(scope="module")
def forest():
    return fitted(SITE.records(0), "forest")


@pytest.mark.parametrize("name", ["50 of 4", "8 of 25", "50 of 4, noisier when near"])
def test_bounds_and_allowed_charges_hold_on_known_sites(name):
    figures = simulated_figures(SITES[name], range(12), "site_law")
    assert 0.93 < figures["covers"] < 0.98
    assert min(figures["under the limit, inside"], figures["under the limit, outside"]) > 0.94
    assert figures["of the true charge, inside"] > 0.75


@pytest.mark.parametrize("model", ["stacked", "forest"])
def test_beyond_the_data_any_model_follows_the_law(model):
    shots = pd.DataFrame({"distance": [50.0, 50, 300, 1600], "charge": [400.0, 60, 400, 10]})
    answer = fitted(SITE.records(1), model).predict(shots)
    assert answer["outside"].all()
    assert answer["prediction"].to_numpy() == pytest.approx(SITE.median(*shots.values.T), rel=0.25)
    assert (SITE.chance_under(answer["upper"], *shots.values.T) > 0.9).all()


def test_inside_the_data_the_prediction_is_the_models(forest):
    shots = pd.DataFrame({"distance": [200.0, 400], "charge": [50.0, 90]}, index=["a", "b"])
    answer = forest.predict(shots)
    assert answer["prediction"].to_numpy() == pytest.approx(forest.full.model.predict(shots))
    assert answer["outside"].to_dict() == {"a": False, "b": False}


def test_a_row_in_range_column_by_column_can_be_outside(shared):
    predictor = fitted(read_records(shared / "data" / "quarry.xlsx", STUDY.layout), "forest")
    answer = predictor.predict(pd.DataFrame({"distance": [55], "charge": [227]})).iloc[0]
    assert answer["outside"]
    assert answer["prediction"] == pytest.approx(86, rel=0.1)


def test_the_chance_of_exceeding_the_bound_is_one_in_twenty(forest):
    shot = pd.DataFrame({"distance": [300], "charge": [70]})
    upper = forest.predict(shot)["upper"].item()
    passing, failing = (forest.predict(shot, limit=upper * k).iloc[0] for k in (1.0001, 0.5))
    assert (passing["verdict"], failing["verdict"]) == ("pass", "fail")
    assert passing["chance_of_exceeding"] == pytest.approx(0.05, abs=0.001)
    assert failing["chance_of_exceeding"] > 0.5


def test_a_site_that_has_lately_read_high_is_designed_on_a_wider_bound(forest):
    records = KnownSite(100, 2).records(2)
    predictor = fitted(
        replace(records, y=records.y * np.where(records.groups < 80, 1, 2)), "site_law"
    )
    answer = predictor.max_charge(300, 8)
    assert "of the latest 40 readings exceed" in " ".join(answer.notes)
    assert SITE.chance_under(8 / 2, 300, answer.max_charge) > 0.9
    shot = pd.DataFrame({"distance": [300], "charge": [1.1 * answer.max_charge]})
    judged = predictor.predict(shot, limit=8).iloc[0]
    assert judged["upper"] < 8 < judged["upper_recent"]
    assert judged["verdict"] == "fail"
    assert forest.drift is None


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"distance": [100]}, "needs the column 'charge'"),
        ({"distance": [100, 0], "charge": 5}, "Row 2: distance and charge must be above zero"),
        ({"distance": ["far"], "charge": 5}, "'distance' must be a number, not far"),
        ({"distance": [np.nan], "charge": 5}, "'distance' must be a number"),
    ],
)
def test_rows_that_cannot_be_answered_are_named(forest, columns, message):
    with pytest.raises(InputError, match=message):
        forest.predict(pd.DataFrame(columns))
