"""A list of stopes, as mines keep it, and the recipes that it gets."""

import io
import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from driving import SLIPS, answer, call, first_page_of, for_use, keep_run

from benchmarks.strength_model.laboratory import BINDER, SOLIDS
from studies.backfill import STUDY
from studies.findings import Decisions, OpenPointError, at_level
from wrf import InputError

CLEAN = SLIPS / "lab" / "clean.csv"
STOPES = """Stope,Strength (kPa),Age (days),Tonnes,Max solids (%),Max yield stress (Pa)
A-1,170,7,1000,74,
B-2,500,7,2000,,450
A-1,800,28,,76,
=C,9000,28,500,,
"""

pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture(scope="module")
def model():
    return for_use(STUDY, CLEAN)


@pytest.fixture
def schedule(model, tmp_path):
    def of(text, **asked):
        (tmp_path / "stopes.csv").write_text(text, "utf-8")
        return model.schedule(tmp_path / "stopes.csv", **asked)

    return of


def cautions(found):
    return " ".join(each.text for each in at_level(found.findings, "caution"))


def test_each_stope_gets_the_mix_that_its_own_question_would(model, schedule):
    found = schedule(STOPES, costs=150)
    table = found.table.set_index("stope")
    own = {
        "A-1": model.mixes([170, 800], [7, 28], max_solids=74),
        "B-2": model.mixes(500, 7, max_yield_stress=450),
    }
    for name, mixes in own.items():
        columns = [BINDER, SOLIDS, "lower"]
        assert table.loc[name, columns].tolist() == pytest.approx(
            mixes.table.loc[0, columns].tolist()
        )
    binder = (table[BINDER] / 100 * [1000, 2000, 500]).sum()
    assert found.totals == pytest.approx({"binder_tonnes": binder, "cost": 150 * binder})
    assert "No tested mix reaches 9000 kPa" in table.at["=C", "problem"]
    assert "no mix for '=C'" in cautions(found)


def test_the_stricter_of_a_stopes_limit_and_the_common_one_holds(schedule):
    assert schedule(STOPES, max_solids=75).table[SOLIDS][:2].tolist() == [74, 75]
    table = schedule(STOPES, max_yield_stress=400).table
    assert table["yield_stress_upper"].max() <= 400 and table.at[0, SOLIDS] == 74
    assert schedule(STOPES, max_yield_stress=700).table.at[1, "yield_stress_upper"] <= 450


@pytest.mark.parametrize(
    "text",
    [
        "Stope ID;Required UCS (MPa);Curing time (weeks)\nA-1;0,17;1\n;0,8;4\n",
        "Stope,UCS 7d (kPa),UCS 28d (kPa),Level\nA-1,170,800,920\n",
        "Stope height (m),Stope,UCS (kPa),Age,Required by\n9,A,170,7,2026-01-03\n8,A,800,28,\n",
        "Stope,Design strength,Age\nA-1,170 kPa,7 days\na1,≥0.8 MPa,28\n",
        "Stope,Target strength (kPa),Age (days),Safety factor\nA-1,85,7,2\nA-1,400,28,\n",
    ],
)
def test_a_list_that_is_kept_another_way_gives_the_same_mix(model, schedule, text):
    (stope,) = schedule(text).table.to_dict("records")
    assert stope["requirements"] == "170 kPa at 7 days and 800 kPa at 28 days"
    assert stope[BINDER] == model.mixes(800, 28).table.at[0, BINDER]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("A-1,800,28", "A-1,tbc,28", "line 4: 'tbc'"),
        ("A-1,800,28", "A-1,,28", "line 4: There is an age, but no strength"),
        ("A-1,800,28", "A-1,800,", "line 4: The strength has no age"),
        ("A-1,800,28", "A-1,0.8,28", r"line 4: .*'0\.8 MPa'"),
        ("28,,76", "28,1200,76", "give a size"),
        (",450", ",high", "line 3: 'high'"),
        ("Strength (kPa)", "Strength (bar)", "'bar' .* is not a known unit"),
        ("Max yield stress", "Line pressure", "may hold a requirement"),
        (
            "Tonnes,Max solids (%),Max yield stress (Pa)\nA-1,170,7,1000",
            "Notes,,\nA-1,170,7,or 1 MPa",
            "'Notes'",
        ),
        (
            "Max solids (%),Max yield stress (Pa)\nA-1,170,7,1000,74",
            "Slump (mm),Max yield stress (Pa)\nA-1,170,7,1000,7",
            "A slump of 7 is far",
        ),
        ("Stope,", "Where,", "no column for the stope"),
    ],
)
def test_a_requirement_that_cannot_be_read_is_refused_and_never_lost(schedule, old, new, message):
    with pytest.raises(InputError, match=message):
        schedule(STOPES.replace(old, new))


def test_a_volume_becomes_tonnes_by_the_solids_and_their_specific_gravity(schedule):
    text = "Stope,Strength (kPa),Age (days),Volume (m3),Max solids\nA,800,28,1000,74\n"
    found = schedule(text, specific_gravity=3)
    # A tonne of solids takes a third of a cubic metre, and its water 26/74 of one.
    assert found.table["dry_tonnes"].item() == pytest.approx(1000 / (1 / 3 + 26 / 74))
    assert "specific gravity" in cautions(schedule(text)) and not cautions(found)
    wet = schedule(text.replace("Volume (m3)", "Wet tonnes"))
    assert wet.table["dry_tonnes"].item() == pytest.approx(740)


def test_a_stope_may_name_its_binder_and_one_that_weakens_is_named():
    stopes = pd.DataFrame({"Stope": ["A", "B"], "UCS 28d": 800, "Binder type": ["gu", None]})
    found = for_use(STUDY, SLIPS / "lab" / "sulphate_gu.csv").schedule(stopes)
    assert found.table["Binder type"].tolist() == ["GU", "Slag"]
    assert "The mix for 'A' weakens" in cautions(found)


def test_many_stopes_ask_the_model_no_more_often_than_a_few(model):
    class Counting:
        is_smooth, calls = True, 0

        def __getattr__(self, name):
            self.calls += name == "strengths"
            return getattr(model.model, name)

    stopes = pd.DataFrame({"Stope": range(200), "UCS 28d": np.linspace(400, 1300, 200)})
    counted = replace(model, model=Counting())
    table = counted.schedule(stopes).table
    assert counted.model.calls < 12
    assert table[BINDER].is_monotonic_increasing and (table["lower"] >= stopes["UCS 28d"]).all()


def test_the_command_prints_writes_and_reports_the_same_schedule(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    keep_run(STUDY, CLEAN)
    (tmp_path / "stopes.csv").write_text(STOPES)
    asked = ("--stopes", "stopes.csv", "--cost", 150)
    stopes = answer("mix", *asked, "--output", "out.csv", kind="backfill")["stopes"]
    assert [each["stope"] for each in stopes] == ["A-1", "B-2", "=C"] and stopes[2]["mix"] is None
    one = answer(
        "mix",
        "--strength",
        500,
        "--age",
        7,
        "--max-yield-stress",
        450,
        "--cost",
        150,
        kind="backfill",
    )
    assert stopes[1]["mix"] == pytest.approx(one["mixes"][0])
    doses = [each["mix"][BINDER] for each in stopes[:2]]
    kept = pd.read_csv(io.StringIO((tmp_path / "out.csv").read_text("utf-8-sig")))
    assert kept[BINDER][:2].tolist() == doses and kept.at[2, "stope"] == "'=C"

    assert call("report", *asked, "--output", "r.html", kind="backfill").exit_code == 0
    page = first_page_of((tmp_path / "r.html").read_text("utf-8"))
    for text in (page, call("mix", *asked, kind="backfill").stdout):
        assert all(str(dose) in text for dose in doses) and "=C: No tested mix" in text
    for words, message in [
        (("--output", "stopes.csv"), "overwrite your data"),
        (("--strength", 800), "does not go with --stopes"),
    ]:
        refused = call("mix", *asked, *words, kind="backfill")
        assert refused.exit_code == 2 and message in refused.stderr


@pytest.mark.parametrize(
    ("headings", "cells"),
    [
        ("Design factor", "1.5"),
        ("Plug (kPa at 7 days)", "600"),
        ("Fill date,Blast date", "2025-03-01,2025-03-11"),
        ("Notes", "exposed after 10 days"),
        ("Notes", "sill: 1.3 MPa"),
    ],
)
def test_a_column_that_may_ask_more_is_open_until_it_is_settled(headings, cells, model):
    stopes = pd.read_csv(io.StringIO(f"Stope,UCS 28d (kPa),{headings}\nA,800,{cells}"))
    with pytest.raises(OpenPointError, match=re.escape(headings.split(",")[-1])) as refusal:
        model.schedule(stopes)
    decisions = Decisions(refusal.value.findings[0].ways)
    settled = replace(model, provenance=replace(model.provenance, decisions=decisions))
    assert settled.schedule(stopes).table["requirements"].item() == "800 kPa at 28 days"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("Stope,UCS 28d (kPa),Exposure (days)\nA,800,10", "an age for which there is no strength"),
        ("Zone,Stope,UCS 28d (kPa),Tonnes\nEast,14,900,80\nWest,14,400,80", "name them apart"),
        ("Stope,UCS 28d (kPa),Tonnes\n,900,80\nB,400,80", "line 2 names no stope"),
        ("Stope,UCS (kPa),Age,Curing (days)\nA,800,28,7", "could each be the age"),
        ("Stope,UCS (kPa),Age,Binder (%)\nA,170,7,5\nA,800,28,7", "differ in 'Binder"),
    ],
)
def test_an_age_or_a_tonnage_is_never_dropped(text, message, schedule):
    with pytest.raises(InputError, match=message):
        schedule(text)


def test_ore_is_not_fill_and_a_limit_that_only_some_stopes_have_is_named(schedule):
    text = "Stope,UCS 28d (kPa),Ore tonnes,Volume (m3),Max solids (%)\nA,800,3000,1000,74\nB,800,,,"
    found = schedule(text)
    assert found.table.at[0, "dry_tonnes"] == pytest.approx(1386, abs=1)
    assert "limits the solids for other stopes, but not on line 3" in cautions(found)


def test_a_footnote_that_may_ask_more_is_quoted(schedule):
    with pytest.raises(OpenPointError, match="before the factor of safety"):
        schedule(f"{STOPES}\nNote: all strengths are before the factor of safety of 1.5\n")
    assert len(schedule(f"Fill plan for March 2026\n{STOPES}").table) == 3


def test_each_stope_is_told_its_own_reason_when_none_has_a_mix(schedule):
    text = (
        "Stope,Strength (kPa),Age (days),Max yield stress (Pa)\nA,9000,28,\nB,500,90,\nC,500,28,60"
    )
    weak, old, stiff = schedule(text).table["problem"]
    assert "reaches 9000" in weak and "age of 90" in old and "pumping" in stiff


def test_a_limit_on_cw_is_one_on_the_solids(schedule):
    text = "Stope,Strength (kPa),Age (days),Max Cw\nA,800,28,0.71\n"
    assert schedule(text).questions[0].max_solids == 71
