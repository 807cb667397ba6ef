import pandas as pd
import pytest
from driving import SITE, call

from benchmarks.week.airblast import coverage
from studies import airblast, ppv
from studies.records.reading import read_records
from wrf import InputError


def test_the_bound_covers_with_readings_below_the_trigger():
    found = pd.DataFrame(map(coverage, range(10))).mean()
    assert 0.93 <= found["coverage"] <= 0.98
    assert found["below the trigger"] > 0.1


def test_decibels_and_pressure_allow_the_same_charge_under_a_named_limit():
    table = pd.read_excel(SITE / "season.xlsx", engine="calamine").dropna(subset="Airblast (dB)")
    table = table[["Shot No", "Monitor", "Distance (m)", "MIC (kg)", "Airblast (dB)"]]
    pascals = table.iloc[:, :-1].assign(**{"Air (Pa)": 2e-5 * 10 ** (table.iloc[:, -1] / 20)})
    one, other = (
        airblast.STUDY.field()
        .predictor(read_records(each, airblast.STUDY.layout))
        .max_charge(400, "as2187-air-short")
        for each in (table, pascals)
    )
    assert (one.limit, other.limit) == pytest.approx((120, 20))
    assert one.max_charge == pytest.approx(other.max_charge, rel=0.01)
    assert one.line.a == pytest.approx(one.line.b / 3, abs=0.01)


def test_an_airblast_column_is_sent_to_the_airblast_study():
    with pytest.raises(InputError, match=r"python -m studies\.airblast"):
        read_records(airblast.STUDY.simulate(0), ppv.STUDY.layout)
    asked = call("inspect", "--data", SITE / "season.xlsx", "--target", "Airblast")
    assert asked.exit_code == 2 and "python -m studies.airblast" in asked.stderr
    notes = read_records(SITE / "season.xlsx", ppv.STUDY.layout).notes
    assert "python -m studies.airblast" in " ".join(notes)


def test_readings_that_could_be_decibels_or_pascals_need_their_unit():
    table = airblast.STUDY.simulate(0).rename(columns={"Airblast (dB)": "Airblast"})
    with pytest.raises(InputError, match="decibels or in pascals"):
        read_records(table, airblast.STUDY.layout)
