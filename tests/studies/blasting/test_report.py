import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from driving import CLEAN, SITE, fitted
from matplotlib.text import Text
from scipy import stats

from benchmarks.site_model.known_site import KnownSite
from studies.blasting.charge import as_loaded
from studies.ppv import STUDY
from studies.records.reading import read_records
from studies.report.pages import advice_of
from wrf.plots.style import png

RECORDS = KnownSite(20, 3).records(0)


@pytest.fixture(scope="module")
def predictor():
    return fitted(RECORDS)


def test_the_example_charges_are_the_commands(predictor):
    advice = advice_of(STUDY, predictor)
    row = advice.table.iloc[3]
    allowed = predictor.max_charge(row.iloc[0], row.index[1].removeprefix("limit "))
    assert float(row.iloc[1].split()[0]) == as_loaded(allowed.max_charge)
    assert row.iloc[1].endswith("*") == allowed.outside
    assert "only examples" in advice.answer[0]


def test_records_without_units_say_so(predictor):
    assert "no unit" not in " ".join(advice_of(STUDY, predictor).cautions)
    bare = fitted(replace(RECORDS, schema=replace(RECORDS.schema, units={})))
    assert "no unit for 'distance', 'charge' or 'PPV'" in advice_of(STUDY, bare).cautions[0]
    houses = pd.DataFrame({"Name": ["Mill"], "Distance": [300], "Limit": [6]})
    drawn = [text.get_text() for text in bare.charge_chart([300, 600], 6).findobj(Text)]
    for notes in (bare.max_charge(300, 6).notes, bare.plan(houses).notes, drawn):
        assert " ".join(notes).count("gives no unit") == 1


@pytest.mark.parametrize(("distance", "is_outside"), [(300, False), (30_000, True)])
def test_a_plan_outside_the_records_says_so_beside_its_charge(predictor, distance, is_outside):
    usual = predictor.predict(
        pd.DataFrame({"distance": [300], "charge": [RECORDS.X["charge"].median()]})
    )
    houses = pd.DataFrame({"Name": ["Mill"], "Distance": [distance], "Limit": usual["upper"]})
    answer = advice_of(STUDY, predictor, receptors=houses).answer
    assert ("monitored trial" in answer[1]) == is_outside


def test_a_plan_promises_no_worst_location_if_the_records_name_none():
    unplaced = fitted(read_records(CLEAN, STUDY.layout, inputs=[]))
    houses = pd.DataFrame({"Name": ["Mill"], "Distance": [300], "Limit": [6]})
    notes = " ".join(unplaced.plan(houses).notes)
    assert "do not say where each reading was taken" in notes and "worst" not in notes


@pytest.mark.parametrize(
    ("model", "level"), [("predictor", "ln reading"), ("season", "ln reading, filled in")]
)
def test_a_spreadsheet_gets_both_quoted_lines_from_the_rows(request, model, level):
    predictor = request.getfixturevalue(model)
    regression = STUDY.field().sections(predictor, predictor.records)[1]
    rows = regression.tables["Rows behind the site law"]
    x, y = rows["ln (D/Q^0.5)"], rows[level]
    assert f"regress “{level}”" in regression.paragraphs[0]
    slope, intercept = np.polyfit(x, y, 1)
    margin = stats.t.ppf(0.95, len(y) - 2) * np.std(y - intercept - slope * x, ddof=2)
    (sentence,) = (each for each in advice_of(STUDY, predictor).basis if "median" in each)
    quoted = re.search(r"median is .* = (\S+) · \S+\^(\S+) and its 95% line is (\S+)", sentence)
    expected = [np.exp(intercept), slope, np.exp(intercept + margin)]
    assert list(map(float, quoted.groups())) == pytest.approx(expected, rel=1e-3)


def test_the_unusual_readings_are_those_of_check_and_are_named_in_the_chart(season):
    section = STUDY.field().sections(season, season.records)[2]
    lines = season.check(SITE / "season.xlsx", 10).unusual["line"].tolist()
    assert section.tables["Unusual readings"]["line"].tolist() == lines != []
    figure = section.figures["Residuals in time"]()
    assert png(figure) and figure.axes[0].get_xlabel() == "Date"
    assert {text.get_text() for text in figure.axes[0].texts} == {f"line {n}" for n in lines}


def test_receptors_are_planned_at_the_latest_shot_unless_another_is_given(season):
    receptors = SITE / "receptors.csv"
    latest = tuple(season.scale.points(season.records.X, "shot")[-1])
    for given, at in ((None, latest), ((451000, 5619900),) * 2):
        advice, plan = (
            advice_of(STUDY, season, receptors=receptors, at=given),
            season.plan(receptors, at),
        )
        assert f"at most {as_loaded(plan.max_charge):g} kg" in advice.answer[0]
        assert f"easting {at[0]:.10g} m, northing {at[1]:.10g} m" in advice.answer[0]
        assert advice.table["receptor"].iloc[0] == plan.governed_by


def test_each_monitored_location_has_its_own_charges_overleaf(season):
    advice = advice_of(STUDY, season, limit=5)
    (table,) = advice.detail.tables.values()
    allowed = season.max_charge(table.iat[4, 0], 5, design={"location": "Hill Farm"}).max_charge
    assert table.at[4, "Hill Farm"].startswith(f"{as_loaded(allowed):g} kg")


def test_a_charge_of_a_few_milligrams_is_shown_as_none(predictor):
    advice = advice_of(STUDY, predictor, limit=0.01)
    assert predictor.max_charge(advice.table.iat[0, 0], 0.01).max_charge < 0.005
    assert advice.table.iat[0, -1] == "none" and "no practical charge" in advice.table_notes[0]


def test_no_example_limit_in_inches_is_over_every_standard():
    schema = replace(RECORDS.schema, units=RECORDS.schema.units | {"PPV": "in/s"})
    assert RECORDS.y.max() > 5
    assert "limit 2 in/s" in advice_of(STUDY, fitted(replace(RECORDS, schema=schema))).table
