import numpy as np
import pandas as pd
import pytest
from driving import fitted

from benchmarks.site_model.known import SITES, simulated_figures
from benchmarks.site_model.known_site import KnownSite
from studies.ppv import STUDY
from studies.records.reading import read_records
from wrf import InputError

SITE = KnownSite(50, 4)


@pytest.fixture(scope="module")
def predictor():
    return fitted(SITE.records(0))


@pytest.mark.slow
@pytest.mark.parametrize("name", ["50 of 4", "8 of 25", "50 of 4, noisier when near"])
def test_bounds_and_allowed_charges_hold_on_known_sites(name):
    figures = simulated_figures(SITES[name], range(12))
    assert 0.93 < figures["covers"] < 0.98
    assert min(figures["under the limit, inside"], figures["under the limit, outside"]) > 0.94
    assert figures["of the true charge, inside"] > 0.75


def test_beyond_the_data_it_follows_the_law():
    shots = pd.DataFrame({"distance": [50.0, 50, 300, 1600], "charge": [400.0, 60, 400, 10]})
    answer = fitted(SITE.records(1)).predict(shots)
    assert answer["outside"].all()
    assert answer["prediction"].to_numpy() == pytest.approx(SITE.median(*shots.values.T), rel=0.25)
    assert (SITE.chance_under(answer["upper"], *shots.values.T) > 0.9).all()


def test_far_from_the_records_the_margin_grows(predictor):
    shots = pd.DataFrame({"distance": [300.0, 50, 10], "charge": 70}, index=["a", "b", "c"])
    answer = predictor.predict(shots)
    assert (answer["upper"] / answer["prediction"]).diff().dropna().gt(0.02).all()
    assert answer["outside"].to_dict() == {"a": False, "b": True, "c": True}


def test_a_row_in_range_column_by_column_can_be_outside(shared):
    predictor = fitted(read_records(shared / "data" / "quarry.xlsx", STUDY.layout))
    answer = predictor.predict(pd.DataFrame({"distance": [55], "charge": [227]})).iloc[0]
    assert answer["outside"]
    assert answer["upper"] > 2 * 32  # what a forest predicts there


def test_the_chance_of_exceeding_the_bound_is_one_in_twenty(predictor):
    shot = pd.DataFrame({"distance": [300], "charge": [70]})
    upper = predictor.predict(shot)["upper"].item()
    passing, failing = (predictor.predict(shot, limit=upper * k).iloc[0] for k in (1.0001, 0.5))
    assert (passing["verdict"], failing["verdict"]) == ("pass", "fail")
    assert passing["chance_of_exceeding"] == pytest.approx(0.05, abs=0.001)
    assert failing["chance_of_exceeding"] > 0.5


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"distance": [100]}, "needs the column 'charge'"),
        ({"distance": [100, 0], "charge": 5}, "Row 2: distance and charge must be above zero"),
        ({"distance": ["far"], "charge": 5}, "'distance' must be a number, not far"),
        ({"distance": [np.nan], "charge": 5}, "'distance' must be a number"),
    ],
)
def test_rows_that_cannot_be_answered_are_named(predictor, columns, message):
    with pytest.raises(InputError, match=message):
        predictor.predict(pd.DataFrame(columns))
