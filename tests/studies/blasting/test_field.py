from dataclasses import replace

import click
import numpy as np
import pandas as pd
import pytest
from driving import fitted

from benchmarks.site_model.known_site import KnownSite
from studies.answers.coverage import coverage_warnings, describe_coverage
from studies.blasting import AIRBLAST
from studies.blasting.field import BlastField, stacked_forest
from studies.blasting.present.tables import print_charges
from studies.cli.asking import AnswerPrinter
from studies.ppv import STUDY
from studies.records.reading import read_records
from studies.records.records import Schema

RECORDS = read_records(STUDY.simulate(0), STUDY.layout)


def test_the_simulated_site_has_the_published_ranges():
    table = STUDY.simulate(0)
    assert len(RECORDS) == 102
    assert table["Distance (m)"].between(285, 531).all()
    assert table["Max charge per delay (kg)"].between(45.8, 305.6).all()
    assert table["Burden to spacing"].std() / table["Burden to spacing"].mean() < 0.1
    assert RECORDS.y.mean() == pytest.approx(5.337, rel=0.1)
    assert table.equals(STUDY.simulate(0))


def test_coverage_is_that_of_a_replay_without_the_design():
    train, test = RECORDS.take(np.arange(21, 102)), RECORDS.take(np.arange(21))
    table = STUDY.field().assess(train, test, None, seed=0, n_jobs=1).set_index("where")
    assert table["rows"].iloc[0] == 81 == table["rows"].iloc[1:4].sum()
    latest = RECORDS.take(np.arange(82, 102))
    shots = latest.X[["Distance (m)", "Max charge per delay (kg)"]]
    upper = fitted(RECORDS.take(np.arange(82))).predict(shots)["upper"]
    assert table.loc["the latest blasts"].tolist() == [20, np.mean(latest.y <= upper)]


def test_poor_coverage_is_said_in_a_sentence():
    table = pd.DataFrame(
        {"where": ["rows", "House", "Gate"], "rows": [200, 20, 5], "coverage": [0.94, 0.8, 0.8]}
    )
    assert coverage_warnings(table) == [
        "When it was checked, the 95% bound held too seldom for House (80% of 20 rows). Allow a "
        "further margin there."
    ]
    assert describe_coverage(table) == [
        "The 95% bound was checked on rows. It held for 188 of 200 (94%), and failed for 12.",
        "It held too seldom for House (80% of 20 rows). Allow a further margin there.",
    ]
    assert "least often for Gate (80% of 5 rows)" in describe_coverage(table.drop(index=1))[1]


def test_airblast_gives_the_same_charges_in_pascals_and_decibels(capsys):
    site, field = KnownSite(60, 3, charge_exponent=0.5), BlastField(AIRBLAST)
    records, charges = site.records(0), []
    for unit, scale in {"Pa": lambda p: p, "dB": lambda p: 20 * np.log10(p / 2e-5)}.items():
        schema = replace(records.schema, units=records.schema.units | {"PPV": unit})
        airblast = replace(records, schema=schema, y=scale(records.y))
        predictor = field.predictor(airblast)
        charges.append(predictor.max_charge(300, scale(2.0)).max_charge)
        shot = pd.DataFrame({"distance": [40], "charge": [500]})
        expected = scale(site.median(40, 500))
        assert predictor.predict(shot)["prediction"].item() == pytest.approx(expected, rel=0.3)
        assert (
            field.sections(predictor, airblast)[0]
            .tables["Site laws"]["law"][0]
            .endswith("cube root)")
        )
    assert charges[0] == pytest.approx(charges[1], rel=0.01)

    found = predictor.max_charge(300, 100)
    with click.Context(click.Command("charge")):
        print_charges(AnswerPrinter(predictor.provenance), [found], predictor.scale)
    row = capsys.readouterr().out.partition("plus these decibels:")[2].splitlines()[3]
    line = found.line.K + 20 * np.log10(300**-found.line.b * found.max_charge**found.line.a)
    assert line + sum(map(float, row.split()[1:])) == pytest.approx(100, abs=0.1)


SCHEMA = Schema("v", ["D", "Q"], [], None, {"distance": "D", "charge": "Q"}, {})


def lawful_site(rows, scatter, scaling=0.5):
    random = np.random.default_rng(0)
    X = pd.DataFrame({"D": random.uniform(80, 400, rows), "Q": random.uniform(20, 150, rows)})
    median = (700 * (X.D / X.Q**scaling) ** -1.5).to_numpy()
    return X, median * random.lognormal(0, scatter, rows), median


@pytest.mark.parametrize("scaling", [1 / 2, 1 / 3])
def test_a_dozen_readings_give_the_law(scaling):
    X, y, median = lawful_site(200, 0.02, scaling)
    model = stacked_forest(SCHEMA, 0, 1, scaling=scaling).fit(X[:12], y[:12])
    assert model.predict(X) == pytest.approx(median, rel=0.1)


def test_predicts_the_mean_and_not_the_median():
    X, y, median = lawful_site(500, 0.6)
    ratio = stacked_forest(SCHEMA, 0, 1).fit(X, y).predict(X) / median
    assert ratio.mean() == pytest.approx(np.exp(0.6**2 / 2), rel=0.07)


def test_feet_and_pounds_give_the_same_answer():
    X, y, _ = lawful_site(120, 0.3)
    us = X / [0.3048, 0.45359237]
    metric = stacked_forest(SCHEMA, 0, 1).fit(X[:80], y[:80]).predict(X)
    inches = stacked_forest(SCHEMA, 0, 1).fit(us[:80], y[:80] / 25.4).predict(us)
    assert inches * 25.4 == pytest.approx(metric, rel=1e-9)


def test_a_charge_that_never_varied_has_no_effect():
    X, _, _ = lawful_site(40, 0)
    y = 1e4 * X.D**-1.5
    model = stacked_forest(SCHEMA, 0, 1).fit(X.assign(Q=50.0), y, groups=np.arange(40) % 4)
    assert model.predict(X) == pytest.approx(y.to_numpy(), rel=0.03)
