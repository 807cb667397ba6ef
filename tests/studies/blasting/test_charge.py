from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from driving import fitted
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.site_model.known_site import KnownSite
from studies.ppv import STUDY
from studies.records.reading import read_records
from wrf import InputError

DATA = Path(__file__).parents[2] / "data"
DESIGN = {
    "Burden to spacing": 0.82,
    "Hole depth (m)": 14,
    "Stemming (m)": 2.6,
    "Powder factor (kg/m³)": 0.7,
}


@cache
def site(name):
    """A predictor, and a design to ask it about."""
    if name == "clean":
        return fitted(read_records(DATA / "clean.csv", STUDY.layout)), {}
    if name == "scaled distance":
        inputs = ["Distance (m)", "Charge per delay (kg)", "Scaled distance (m/kg^0.5)"]
        records = read_records(DATA / "scaled_distance.csv", STUDY.layout, inputs=inputs)
        return fitted(records), {}
    if name == "locations":
        records = KnownSite(40, 3).records(0)
        X = records.X.assign(location=["barn", "house", "school"] * 40)
        schema = replace(
            records.schema,
            inputs=list(X),
            text_inputs=["location"],
            roles={column: column for column in X},
        )
        y = records.y * np.tile([0.6, 1.5, 1], 40)
        return fitted(replace(records, schema=schema, X=X, y=y)), {}
    predictor = fitted(read_records(STUDY.simulate(0), STUDY.layout))
    return predictor, DESIGN if name == "whole design" else {}


def between(low, high):
    return st.floats(np.log(low), np.log(high)).map(np.exp)


NAMES = ["clean", "scaled distance", "locations", "whole design", "no design"]
DISTANCES = np.geomspace(20, 5000, 100)
few_examples = settings(max_examples=6, deadline=None, derandomize=True, database=None)


@pytest.mark.parametrize("name", NAMES)
@given(limit=between(1, 60), more=between(1.0001, 2), confidence=st.floats(0.5, 0.98))
@few_examples
def test_the_charge_is_monotone_and_agrees_with_predict(name, limit, more, confidence):
    predictor, design = site(name)
    table = predictor.charge_table(DISTANCES, limit, confidence, design=design)
    charges = table["max_charge"]
    assert charges.is_monotonic_increasing
    laxer = predictor.charge_table(DISTANCES, limit * more, confidence, design=design)
    assert (laxer["max_charge"] >= charges).all()
    surer = predictor.charge_table(DISTANCES, limit, confidence + 0.01, design=design)
    assert (surer["max_charge"] <= charges).all()

    smaller = np.random.default_rng(0).uniform(0.2, 1, len(charges))
    for loaded in (charges, charges * smaller):
        shots = pd.DataFrame({"distance": DISTANCES, "charge": loaded, **design})
        assert (predictor.predict(shots, confidence)["upper"] <= limit).all()


@pytest.mark.parametrize("name", NAMES)
def test_the_safe_distance_is_the_reverse(name):
    predictor, design = site(name)
    distance = predictor.safe_distance(100, 6, design=design).safe_distance
    nearer, there = predictor.charge_table([0.99 * distance, distance], 6, design=design).max_charge
    assert nearer < 100 <= there


def test_the_default_is_the_worst_location():
    predictor, _ = site("locations")
    barn, house, school = (
        predictor.max_charge(300, 6, design={"location": name}).max_charge
        for name in ("barn", "house", "school")
    )
    worst = predictor.max_charge(300, 6)
    assert worst.max_charge <= house < school < barn
    assert any("for the worst: house" in note for note in worst.notes)
    with pytest.raises(InputError, match=r"no readings at 'shed'.*barn, house, school"):
        predictor.max_charge(300, 6, design={"location": "shed"})


def test_a_design_is_whole_or_absent():
    predictor, _ = site("no design")
    with pytest.raises(InputError, match=r"Still missing: Burden to spacing, Stemming"):
        predictor.max_charge(400, 8, design={"Hole depth (m)": 14})
    with pytest.raises(InputError, match="'charge' cannot be set"):
        predictor.max_charge(400, 8, design={"charge": 14})


def test_an_answer_beyond_what_was_fired_says_so():
    predictor, _ = site("clean")
    assert "less than any that the site has fired" in " ".join(predictor.max_charge(30, 5).notes)
    assert "more than any that the site has fired" in " ".join(predictor.max_charge(3e3, 5).notes)


def test_metric_and_us_records_give_the_same_answers():
    metric, us = (
        fitted(read_records(DATA / name, STUDY.layout)).charge_table(
            ["50 m", "300 m", "1500 ft", "2 km"], "0.25 in/s"
        )["max_charge"]
        for name in ("clean.csv", "us_units.csv")
    )
    assert us.to_numpy() * 0.45359237 == pytest.approx(metric, rel=0.003)


@pytest.mark.parametrize("name", NAMES)
def test_the_factors_lead_from_the_quoted_line_to_the_bound(name):
    predictor, design = site(name)
    for answer in predictor.max_charges([60, 380, 2000], 6, design=design):
        line = answer.line.K * answer.distance**-answer.line.b * answer.max_charge**answer.line.a
        shot = pd.DataFrame([{"distance": answer.distance, "charge": answer.max_charge, **design}])
        bound = predictor.predict(shot)["upper"].item()
        assert line * np.prod(list(answer.factors.values())) == pytest.approx(bound, rel=0.004)
        assert bound == pytest.approx(6, rel=0.002)


@pytest.mark.parametrize("name", NAMES)
def test_a_charge_table_is_smooth(name):
    predictor, design = site(name)
    charges = predictor.charge_table(DISTANCES, 6, design=design)["max_charge"]
    exponents = np.diff(np.log(charges)) / np.diff(np.log(DISTANCES))
    assert exponents.min() > 0.8 and np.abs(np.diff(exponents)).max() < 0.8


@pytest.mark.parametrize(
    ("distances", "refusal"), [([300] * 1001, "at most 1,000"), (["1e308 m"], "too large")]
)
def test_a_question_past_a_limit_is_refused(distances, refusal):
    with pytest.raises(InputError, match=refusal):
        site("clean")[0].max_charges(distances, 5)


def test_a_limit_that_no_shot_meets_is_refused():
    for question in (site("clean")[0].max_charge, site("clean")[0].safe_distance):
        with pytest.raises(InputError, match="too far from the records"):
            question(100, 1e-11)
