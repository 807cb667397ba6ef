from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from driving import fitted

from benchmarks.site_model.known_site import KnownSite
from benchmarks.site_model.shots import SITES, shot_figures
from benchmarks.site_model.traps import TRAPS, Truth, trap_figures
from studies import airblast
from studies.ppv import STUDY
from studies.records.reading import read_records
from wrf import InputError

SHEETS = Path(__file__).parents[3] / "data" / "site"
FLOOR = 0.94
"""The least share of readings that may stay under the limit, where 95% are asked for."""
FEW_SITES_AND_MANY = pytest.mark.parametrize("sites", [4, pytest.param(30, marks=pytest.mark.slow)])
FIRST_BLASTS = ["1 blast", "3 blasts"]


@cache
def records_of(name):
    return read_records(SHEETS / name, STUDY.layout)


@cache
def site(name):
    return fitted(records_of(name))


@pytest.mark.parametrize(
    ("sheet", "distance", "limit", "location", "true", "warning"),
    [
        ("clipped.csv", 150, 12.5, None, 35.8, None),
        ("drift.csv", 300, 10, "Cottage", 19.1, "The latest blasts read about"),
        ("fixed_monitors.csv", 150, 20, "House", 27.1, "cannot tell loud ground from"),
        ("many_houses.csv", 300, 10, "House 7", 35, "at House 7 reads about 3"),
        ("twelve_blasts.csv", 100, 5, None, 5.1, "less than any that the site has fired"),
    ],
)
def test_the_charge_is_near_the_true_one(sheet, distance, limit, location, true, warning):
    answer = site(sheet).max_charge(distance, limit, design=location and {"location": location})
    assert 0.45 < answer.max_charge / true < 1.15
    assert warning is None or warning in " ".join(answer.notes)


@FEW_SITES_AND_MANY
@pytest.mark.parametrize("name", [name for name in TRAPS if name not in FIRST_BLASTS])
def test_blasts_loaded_to_the_answer_stay_under_the_limit(name, sites):
    has_many_houses = "60" in name
    figures = trap_figures(TRAPS[name], range(sites // 2 if has_many_houses else sites))
    assert figures["under the limit"] > FLOOR and figures["of the true charge"] > 0.4
    assert figures["warned"] > 0.5 or not has_many_houses


@pytest.mark.parametrize("name", FIRST_BLASTS)
def test_answers_after_the_first_blasts_hold_on_average_over_many_sites(name):
    figures = trap_figures(TRAPS[name], range(30))
    assert figures["under the limit"] > FLOOR and figures["of the true charge"] > 0.4


def test_naming_no_location_never_allows_more_than_naming_one():
    predictor, distances = site("many_houses.csv"), [30, 300, 3000]
    unnamed = predictor.charge_table(distances, 10)["max_charge"]
    shots = pd.DataFrame({"distance": distances, "charge": unnamed})
    everywhere = shots.merge(pd.DataFrame({"location": predictor.site.locations}), how="cross")
    assert len(everywhere) == 3 * 51
    assert (predictor.predict(everywhere)["upper"] <= 10).all()


def test_a_mistyped_charge_is_named_and_changes_nothing():
    records = records_of("season_typo.xlsx")
    without = fitted(records.take(np.flatnonzero(~np.isin(records.lines, [74, 75, 76, 77]))))
    answer = site("season_typo.xlsx").max_charge(450, 5)
    assert answer.max_charge == without.max_charge(450, 5).max_charge
    assert "Lines 74, 75, 76, 77 read far below" in " ".join(answer.notes)
    assert site("season.xlsx").site.too_low == []


def test_a_high_reading_is_never_discounted():
    records = KnownSite(30, 3).records(0)
    loud = replace(records, y=records.y * np.where(np.arange(90) == 50, 10, 1))
    assert fitted(loud).site.too_low == []
    assert f"Line {loud.lines[50]} reads far above" in " ".join(fitted(loud).summary())
    assert (
        fitted(loud).max_charge(300, 8).max_charge
        < 0.9 * fitted(records).max_charge(300, 8).max_charge
    )


def test_distances_from_coordinates_give_the_same_charge():
    charges = [site(name).max_charge(450, 5) for name in ("season.xlsx", "season_no_distance.xlsx")]
    assert charges[0].max_charge == pytest.approx(charges[1].max_charge, rel=0.02)


def test_coordinates_tell_a_loud_side_from_a_quiet_one():
    rng = np.random.default_rng(0)
    shots, angles = rng.uniform(-60, 60, (2, 30, 1)), rng.uniform(0, 2 * np.pi, (30, 6))
    distances = rng.uniform(250, 450, angles.shape)
    monitors = shots + distances * np.array([np.cos(angles), np.sin(angles)])
    records = Truth().records(rng, distances, np.where(monitors[0] > 0, 2, 1))
    names = [f"{place}_{axis}" for place in ("shot", "monitor") for axis in ("easting", "northing")]
    places = np.concatenate([shots.repeat(6, axis=2), monitors]).reshape(4, -1)
    X = records.X.assign(**dict(zip(names, places, strict=True)))
    schema = replace(records.schema, inputs=list(X), roles={name: name for name in X})
    predictor = fitted(replace(records, X=X, schema=schema))
    west, east = (
        predictor.max_charge(350, 8, design=dict(zip(names, [0, 0, side, 0], strict=True)))
        for side in (-350, 350)
    )
    assert west.max_charge > 1.6 * east.max_charge
    with pytest.raises(InputError, match="both of the shot's coordinates"):
        predictor.max_charge(350, 8, design={"shot_easting": 0})


def test_the_design_narrows_the_bound():
    records, new = (read_records(STUDY.simulate(seed), STUDY.layout) for seed in (0, 1))
    predictor = fitted(records)
    whole, alone = (predictor.predict(new.X[names]) for names in (list(new.X), list(new.X)[-2:]))
    errors = [np.std(np.log(new.y / answer["prediction"])) for answer in (whole, alone)]
    assert errors[0] < 0.6 * errors[1]
    assert whole["upper"].mean() < 0.9 * alone["upper"].mean()
    assert min((new.y <= answer["upper"]).mean() for answer in (whole, alone)) > 0.92


def test_no_more_goes_off_in_one_delay_than_the_whole_shot_holds():
    records = KnownSite(40, 3).records(0)
    holes = np.random.default_rng(0).integers(2, 12, 40)[records.groups]
    X = records.X.assign(total=records.X["charge"] * holes / 1000)
    schema = replace(records.schema, inputs=list(X), units=records.schema.units | {"total": "t"})
    predictor = fitted(replace(records, X=X, schema=schema))
    answer = predictor.max_charge(2000, 10, design={"total": 0.15})
    assert answer.max_charge == 150 and "no more explosive" in answer.notes[-1]
    with pytest.raises(InputError, match="more than this design's total"):
        predictor.safe_distance(200, 10, design={"total": 0.15})
    impossible = pd.DataFrame({"distance": [300], "charge": [200], "total": [0.05]})
    assert predictor.predict(impossible).equals(predictor.predict(impossible.drop(columns="total")))
    assert "impossible" in " ".join(predictor.cautions(impossible))


def test_without_units_the_answer_does_not_depend_on_which_they_were():
    records = KnownSite(2, 4).records(0)
    records = replace(records, schema=replace(records.schema, units={}))
    other = replace(records, X=records.X * [3.0, 2.0], y=records.y / 25)
    charge = fitted(records).max_charge(300, 8).max_charge
    assert fitted(other).max_charge(900, 8 / 25).max_charge == pytest.approx(2 * charge, rel=1e-3)


@pytest.mark.parametrize(("blasts", "readings"), [(3, 1), (3, 3), (4, 3), (5, 1)])
def test_a_tenfold_charge_among_few_blasts_is_named(blasts, readings):
    records = KnownSite(blasts, readings).records(1)
    slipped = records.groups == 1
    X = records.X.assign(charge=records.X["charge"] * np.where(slipped, 10, 1))
    assert fitted(replace(records, X=X)).site.too_low == records.lines[slipped].tolist()
    assert fitted(records).site.too_low == []


def test_a_loud_house_is_known_by_its_coordinates_alone():
    rng = np.random.default_rng(0)
    distances = rng.uniform(200, 600, (20, 6))
    records = Truth().records(rng, distances, np.tile([3, 1, 1, 1, 1, 1], (20, 1)))
    house = np.arange(120) % 6
    X = records.X.assign(
        location=[f"House {each}" for each in house],
        monitor_easting=house * 150.0,
        monitor_northing=0.0,
    )
    roles = {name: name for name in X}
    schema = replace(records.schema, inputs=list(X), roles=roles, text_inputs=["location"])
    predictor = fitted(replace(records, X=X, schema=schema))
    named = predictor.max_charge(300, 8, design={"location": "House 0"})
    placed = predictor.max_charge(300, 8, design={"monitor_easting": 20, "monitor_northing": 0})
    assert placed.max_charge == pytest.approx(named.max_charge, rel=0.1)


def test_four_readings_give_no_site_law():
    answer = fitted(KnownSite(1, 4).records(0)).max_charge(300, 8)
    assert np.isnan(answer.site_law_charge) and answer.max_charge > 0


@pytest.mark.parametrize(
    ("design", "refusal"),
    [
        ({"burden": -3, "rock": "shale"}, "always been above zero"),
        ({"burden": 0, "rock": "shale"}, "always been above zero"),
        ({"burden": 3, "rock": "granite"}, "never been 'granite'"),
    ],
)
def test_a_design_that_the_records_know_nothing_of_is_not_used(design, refusal):
    records = KnownSite(20, 3).records(0)
    rock = np.array(["shale", "chalk"], dtype=object)[records.groups % 2]
    X = records.X.assign(burden=2 + records.groups % 5 / 2, rock=rock)
    schema = replace(records.schema, inputs=list(X), text_inputs=["rock"])
    predictor = fitted(replace(records, X=X, schema=schema))
    with pytest.raises(InputError, match=refusal):
        predictor.max_charge(300, 8, design=design)
    shot = pd.DataFrame({"distance": [300], "charge": [50]})
    assert predictor.predict(shot.assign(**design)).equals(predictor.predict(shot))
    assert refusal in " ".join(predictor.cautions(shot.assign(**design)))


def test_a_location_without_readings_is_named():
    shots = pd.DataFrame({"distance": 300, "charge": 50, "location": ["House 7", "Mill"]})
    assert "no readings at Mill." in " ".join(site("many_houses.csv").cautions(shots))


@FEW_SITES_AND_MANY
@pytest.mark.parametrize("name", [name for name in SITES if "new site" not in name])
def test_tomorrows_shot_is_safe_and_useful_on_each_kind_of_site(name, sites):
    has_few_of_its_kind = name == "presplit among production"  # so that its sites vary most
    figures = shot_figures(SITES[name], range(max(sites, 8) if has_few_of_its_kind else sites))
    assert figures["under the limit"] > FLOOR and figures["sites refused"] == 0
    assert figures["of the true charge"] > 0.4


@pytest.mark.parametrize("study", [STUDY, airblast.STUDY])
def test_the_site_laws_charge_is_that_of_the_printed_line(study):
    model = study.field().predictor(read_records(SHEETS / "season.xlsx", study.layout))
    limit = np.quantile(model.records.y, 0.9)
    answer = model.max_charge(400, limit)
    reading = model.line.log_readings(model.scale, np.log([400, answer.site_law_charge]))
    assert reading == pytest.approx(model.scale.to_log(limit), abs=1e-3)
