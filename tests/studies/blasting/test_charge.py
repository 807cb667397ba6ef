from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.known_site import KnownSite, fitted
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
    """A predictor, and a design to ask it about. Plain forests have the most jagged bounds."""
    if name == "clean":
        return fitted(read_records(DATA / "clean.csv", STUDY.layout), "forest"), {}
    if name == "scaled distance":
        inputs = ["Distance (m)", "Charge per delay (kg)", "Scaled distance (m/kg^0.5)"]
        records = read_records(DATA / "scaled_distance.csv", STUDY.layout, inputs=inputs)
        return fitted(records, "forest"), {}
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
        return fitted(replace(records, schema=schema, X=X, y=y), "forest"), {}
    predictor = fitted(read_records(STUDY.simulate(0), STUDY.layout), "forest")
    return predictor, DESIGN if name == "whole design" else {}


def between(low, high):
    return st.floats(np.log(low), np.log(high)).map(np.exp)


NAMES = ["clean", "scaled distance", "locations", "whole design", "no design"]
DISTANCES = np.geomspace(20, 5000, 400)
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
    assert (charges <= table["site_law_charge"])[table["outside"]].all()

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
    assert any("Overall that is house" in note for note in worst.notes)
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


@pytest.mark.parametrize("model", ["stacked", "site_law", "forest"])
def test_metric_and_us_records_give_the_same_answers(model):
    metric, us = (
        fitted(read_records(DATA / name, STUDY.layout), model).charge_table(
            ["50 m", "300 m", "1500 ft", "2 km"], "0.25 in/s"
        )["max_charge"]
        for name in ("clean.csv", "us_units.csv")
    )
    # The US file is rounded, which breaks a plain tree's ties differently.
    tolerance = 0.01 if model == "forest" else 0.002
    assert us.to_numpy() * 0.45359237 == pytest.approx(metric, rel=tolerance)


def test_an_answer_far_under_the_site_laws_is_explained():
    answers = site("clean")[0].max_charges(np.geomspace(30, 3000, 25), 10)
    explained = [any("much stricter" in note for note in answer.notes) for answer in answers]
    assert explained == [answer.max_charge < 0.75 * answer.site_law_charge for answer in answers]
    assert 0 < sum(explained) < len(answers)
