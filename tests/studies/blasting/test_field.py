from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from benchmarks.known_site import KnownSite, fitted
from studies.blasting.field import BlastField
from studies.ppv import STUDY
from studies.records.reading import read_records
from wrf.plots.style import png

RECORDS = read_records(STUDY.simulate(0), STUDY.layout)


def test_the_simulated_site_has_the_published_ranges():
    table = STUDY.simulate(0)
    assert len(RECORDS) == 102
    assert table["Distance (m)"].between(285, 531).all()
    assert table["Max charge per delay (kg)"].between(45.8, 305.6).all()
    assert table["Burden to spacing"].std() / table["Burden to spacing"].mean() < 0.1
    assert RECORDS.y.mean() == pytest.approx(5.337, rel=0.1)
    assert table.equals(STUDY.simulate(0))


def test_coverage_is_told_by_band_and_on_the_latest_rows():
    train, test = RECORDS.take(np.arange(21, 102)), RECORDS.take(np.arange(21))
    predictor = fitted(train, "forest")
    table = STUDY.field().assess(train, test, predictor.full.model, seed=0, n_jobs=1)
    assert table["rows"].tolist() == [21, 7, 7, 7, 21, 20]
    assert table["coverage"][0] == np.mean(test.y <= predictor.predict(test.X)["upper"])


def test_the_reports_charges_are_the_commands():
    predictor = fitted(RECORDS, "site_law")
    charges, laws = predictor.sections(RECORDS)
    row = charges.tables["Charge table"].iloc[4]
    limit = row.index[2].removeprefix("limit ")
    assert float(row.iloc[2].strip(" *")) == predictor.max_charge(row.iloc[0], limit).max_charge
    for draw in (*charges.figures.values(), *laws.figures.values()):
        assert png(draw()).startswith(b"\x89PNG")


def test_airblast_gives_the_same_charges_in_pascals_and_decibels():
    site, field = KnownSite(60, 3, charge_exponent=0.5), BlastField(scaling=1 / 3)
    records, charges = site.records(0), []
    for unit, scale in {"Pa": lambda p: p, "dB": lambda p: 20 * np.log10(p / 2e-5)}.items():
        schema = replace(records.schema, units={"PPV": unit})
        airblast = replace(records, schema=schema, y=scale(records.y))
        law = field.models(schema, 0, 1)["site_law"].fit(airblast.X, airblast.y, airblast.groups)
        predictor = field.fit(airblast, law, seed=0, n_jobs=1)
        charges.append(predictor.max_charge(300, scale(2.0)).max_charge)
        shot = pd.DataFrame({"distance": [40], "charge": [500]})
        expected = scale(site.median(40, 500))
        assert predictor.predict(shot)["prediction"].item() == pytest.approx(expected, rel=0.15)
        assert predictor.sections(airblast)[1].tables["Site laws"]["law"][0].endswith("cube root)")
    assert charges[0] == pytest.approx(charges[1], rel=0.01)
