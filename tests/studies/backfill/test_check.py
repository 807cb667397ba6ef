"""Simulated logs against their requirements. "Met" is said only where every batch was judged."""

import json
from dataclasses import replace
from datetime import date

import numpy as np
import pandas as pd
import pytest
from driving import SLIPS, call, for_use, keep_in

from benchmarks.strength_model.laboratory import AGE, UCS
from benchmarks.strength_model.plants import plant_log
from studies.backfill import STUDY
from studies.findings import Decisions, at_level, open_point
from wrf import InputError

LAB, REQUIRED = SLIPS / "lab", "Required UCS (kPa)"
LOG = pd.read_csv(LAB / "plant.csv").drop(columns="Remarks")


@pytest.fixture(scope="module")
def plant(tmp_path_factory):
    path = tmp_path_factory.mktemp("plant") / "plant.csv"
    LOG.head(80).to_csv(path, index=False)
    return for_use(STUDY, path)


def recent(**cells):
    """Six sound batches that follow the records. `cells` are set in the last row, on line 25."""
    log = LOG.iloc[80:104].astype(object).reset_index(drop=True)
    for name, value in cells.items():
        log.loc[23, {"ucs": UCS, "age": AGE, "required": REQUIRED}.get(name, name)] = value
    return log


def wide(log):
    log = log.assign(heading=log[AGE].map("UCS {}d".format) + np.tile([" A", " B"], len(log) // 2))
    keys = [name for name in log if name not in (AGE, UCS, "heading")]
    return log.pivot(index=keys, columns="heading", values=UCS).add_suffix(" (kPa)").reset_index()


def settled(plant, *ways):
    return replace(plant, provenance=replace(plant.provenance, decisions=Decisions(ways)))


@pytest.mark.parametrize("log", [LOG, recent(), wide(recent()), recent().drop(columns="Batch")])
def test_a_clean_log_complies(plant, log):
    found = plant.check(log, 500, 28)
    assert found.status == "complies" and found.summary[0].startswith("The requirements are met")
    assert not at_level(found.findings, "open", "caution")


@pytest.mark.parametrize(
    ("name", "status", "failures", "undecided"),
    [
        ("crumbled_yes_plant", "fails", [4, 5], []),
        ("crumbled_no_plant", "undecided", [], [4, 5]),
        ("not_crumbled_remark", "undecided", [], [4, 5]),
        ("swollen_remark", "undecided", [], [4, 5]),
        ("no_results", "undecided", [], [8, 9]),
        ("typo_4200", "undecided", [], [4, 5]),
        ("required_column", "fails", [4, 5], []),
    ],
)
def test_a_slip_is_listed_and_prevents_met(plant, name, status, failures, undecided):
    found = plant.check(LAB / f"{name}.csv", 500, 28)
    assert found.status == status
    assert found.failures["line"].tolist() == failures
    assert found.undecided["line"].tolist() == undecided and all(found.undecided["why"])
    assert ("Not judged: 1 batch" in found.summary[0]) == bool(undecided)


def test_the_stricter_of_a_pours_own_requirement_and_the_questions_applies(plant):
    path = LAB / "required_column.csv"
    assert plant.check(path, 650, 28).failures["required"].tolist() == [900, 900, 650]
    assert plant.check(path, age=28).failures["line"].tolist() == [4, 5]
    with pytest.raises(InputError, match="states no required strength"):
        plant.check(recent().drop(columns=REQUIRED), age=28)


@pytest.mark.parametrize(
    ("heading", "values", "failures"),
    [
        ("Design strength (MPa)", 5, 12),
        ("Target", 5000, 12),
        ("Resistencia requerida (kPa)", "≥ 5000", 12),
        ("Required (kPa)", "≥ 5 MPa", 12),
        ("Required 7 day UCS (kPa)", 5000, 24),
        (REQUIRED, np.tile([5000, 5000, 6000, 6000], 6), 24),
        (REQUIRED, np.tile([100, 100, 500, 500], 6), 0),
        (REQUIRED, np.tile([5000, None, None, None], 6), 12),
    ],
)
def test_a_requirement_is_read_however_it_is_stated(plant, heading, values, failures):
    log = recent().drop(columns=REQUIRED).assign(**{heading: values})
    assert len(plant.check(log, 500, 28).failures) == failures


def test_a_pour_may_state_its_own_age(plant):
    log = recent().assign(**{REQUIRED: 5000, "Required age (days)": [7] * 4 + [28] * 20})
    assert len(plant.check(log).failures) == 14


@pytest.mark.parametrize("sooner", [[7] * 4 + [28] * 20, [7, None, None, None] + [28] * 20])
@pytest.mark.parametrize("heading", ["Required age (days)", "Design age (days)"])
def test_the_sooner_of_two_required_ages_applies(plant, heading, sooner):
    columns = {REQUIRED: 5000, "Required age (days)": 28, "Design age (days)": 28, heading: sooner}
    found = plant.check(recent().assign(**columns))
    expected = plant.check(recent().assign(**{REQUIRED: 5000, heading: [7] * 4 + [28] * 20}))
    assert found.failures["line"].tolist() == expected.failures["line"].tolist()
    assert found.failures["line"].tolist()[:2] == [2, 3]  # The first batch's results at 7 days.


@pytest.mark.parametrize("cell", ["TBC", None, 0.9])
def test_a_pour_whose_requirement_is_unknown_is_not_passed_on_the_questions_alone(plant, cell):
    log = pd.concat([recent(), LOG.iloc[104:108].astype(object)], ignore_index=True)
    log.loc[:3, [REQUIRED, UCS]] = [[cell, 500], [cell, 520], [cell, 800], [cell, 820]]
    log.loc[4:7, REQUIRED] = 850
    assert plant.check(log, 500, 28).undecided["line"].tolist()[:2] == [4, 5]


def test_a_column_that_may_be_a_requirement_is_asked_about(plant):
    log = recent().assign(**{"Vaatimus (kPa)": 5000})
    found = plant.check(log, 500, 28)
    (point,) = at_level(found.findings, "open")
    assert found.status == "undecided" and "Vaatimus" in found.summary[0]
    statuses = [settled(plant, way).check(log, 500, 28).status for way in point.ways]
    assert statuses == ["fails", "complies"]


def test_a_result_that_is_too_strong_is_judged_only_once_it_is_vouched_for(plant):
    log = recent(ucs=4200)
    (point,) = at_level(plant.check(log, 500, 28).findings, "open")
    answers = [settled(plant, way).check(log, 500, 28) for way in point.ways]
    assert [each.status for each in answers] == ["undecided", "complies"]
    assert not any(at_level(each.findings, "open") for each in answers)
    log.loc[3, UCS] = 9000
    assert settled(plant, point.ways[1]).check(log, 500, 28).undecided["line"].tolist() == [5]


def test_a_spell_far_stronger_than_the_plant_ever_was_is_not_judged(plant):
    log = LOG.iloc[80:140].reset_index(drop=True)
    log.loc[40:, UCS] *= 2
    assert plant.check(log, 500, 28).undecided["line"].tolist() == list(range(42, 62))


def test_a_word_that_the_user_leaves_out_is_never_judged_and_one_that_fails_is(plant):
    log = recent(ucs="cracked")
    (point,) = at_level(plant.check(log, 500, 28).findings, "open")
    statuses = {settled(plant, way).check(log, 500, 28).status for way in point.ways}
    assert statuses == {"fails", "undecided"}


def test_an_early_cylinder_that_was_not_tested_is_no_matter_once_its_batch_has_passed(plant):
    log = recent()
    log.loc[0, UCS] = "not tested"
    assert plant.check(log, 500, 28).status == "complies"


@pytest.mark.parametrize(
    ("age", "strength", "status"),
    [(26, 600, "complies"), (26, 480, "undecided"), (31, 600, "complies"), (56, 600, "undecided")],
)
def test_a_result_answers_only_for_an_age_near_its_own(plant, age, strength, status):
    log = LOG[LOG[REQUIRED] == 500].tail(4).head(3).reset_index(drop=True)
    log.loc[2, [AGE, UCS]] = [age, strength]
    assert plant.check(log, 500, 28).status == status


def test_results_are_overdue_once_the_log_has_gone_past_their_day(plant):
    log = recent().drop(index=[2, 3, 22, 23])
    log.loc[6, UCS] = None
    found = plant.check(log.reset_index(drop=True), 500, 28)
    assert found.status == "undecided" and len(found.pending) == 2
    assert found.overdue[["batch", "days", "due"]].to_numpy().tolist() == [
        ["B020", 28, "2026-04-18"],
        ["B021", 28, "2026-04-19"],
    ]


def test_a_batch_that_is_still_curing_is_named_but_not_in_doubt(plant):
    log = recent().tail(4).assign(**{"Cast date": date.today().isoformat(), UCS: None})
    earlier = recent().head(20).assign(**{"Cast date": "2026-03-30"})
    found = plant.check(pd.concat([earlier, log], ignore_index=True), 500, 28)
    assert found.status == "undecided" and "Not judged: 1 batch" in found.summary[0]
    assert found.undecided.empty and found.overdue.empty


GARBLED = ["", "?", "n/a", "-", "4l0", "#REF!", "see note", "#21", "Total", "41000", "31/02/2026"]


@pytest.mark.parametrize("seed", range(40))
def test_blanking_or_garbling_a_failure_never_gives_met(plant, seed, tmp_path):
    rng, log = np.random.default_rng(seed), recent()
    row = rng.choice(np.flatnonzero(log[AGE] == 28))
    log.loc[row, UCS] = 410
    if seed % 4 == 1:
        tested = pd.to_datetime(log["Cast date"], dayfirst=True) + pd.to_timedelta(
            log.pop(AGE).astype(int), "D"
        )
        log["Test date"] = tested.dt.strftime("%d/%m/%Y")
    result = UCS
    if seed % 4 == 2:
        log, row, result = wide(log).astype(object), row // 4, f"UCS 28d {'AB'[row % 2]} (kPa)"
    others = [name for name in ("Batch", "Cast date", "Test date", "Stope", AGE) if name in log]
    for name in [result] * (seed % 3 > 0) + list(rng.choice(others, rng.integers(3) + 1)):
        log.loc[row, name] = rng.choice(GARBLED)
    log.to_csv(tmp_path / "log.csv", index=False)
    assert plant.check(tmp_path / "log.csv", 500, 28).status != "complies"


def test_the_command_exits_0_with_its_status_and_the_open_points(plant, tmp_path):
    keep_in(tmp_path, "backfill", plant, "plant")
    question = ["check", "--data", LAB / "typo_4200.csv", "--age", 28, "--home", tmp_path]
    result = call(*question, "--json", "--output", tmp_path / "check.html", kind="backfill")
    found = json.loads(result.stdout)
    assert result.exit_code == 0 and found["status"] == "undecided"
    assert [row["line"] for row in found["undecided"]] == [4, 5]
    assert [each["lines"] for each in found["findings"] if each["level"] == "open"] == [[4, 5]]
    assert "does not show whether" in (tmp_path / "check.html").read_text()


def test_a_result_that_the_dates_show_to_be_later_than_its_age_is_not_judged(plant):
    log = recent()
    tested = pd.to_datetime(log["Cast date"], dayfirst=True) + pd.to_timedelta(list(log[AGE]), "D")
    log["Test date"] = tested.dt.strftime("%d/%m/%Y")
    assert plant.check(log, 500, 28).status == "complies"
    log.loc[23, "Test date"] = "20/05/2026"
    assert plant.check(log, 500, 28).undecided["line"].tolist() == [25]


def test_several_requirements_are_judged_each_at_its_age(plant):
    found = plant.check(recent(), [500, 410], [28, 7])
    assert found.failures[["days", "strength", "required"]].to_numpy().tolist() == [
        [7, 406, 410],
        [7, 398, 410],
    ]


def checked_on_itself(log, tmp_path, *ways):
    """As when the study is run on the very log, whose every column may then be an input."""
    log.to_csv(tmp_path / "log.csv", index=False)
    return for_use(STUDY, tmp_path / "log.csv", ways).check(tmp_path / "log.csv", 500, 28)


def for_one_pour(usual, own):
    """A log of 20 sound batches, and a column in which the last one differs."""
    log = LOG.head(80).drop(columns=[REQUIRED, "Stope"])
    return log, np.where(log["Batch"] == log["Batch"].iloc[-1], own, usual)


@pytest.mark.parametrize("heading", ["Target (kPa)", "Spec (kPa)", "Req'd kPa"])
def test_a_requirement_is_no_input_under_any_of_its_usual_headings(heading, tmp_path):
    log, column = for_one_pour(500, 2000)
    found = checked_on_itself(log.assign(**{heading: column}), tmp_path)
    assert len(found.failures) == 2 and heading not in found.schema.inputs


@pytest.mark.parametrize(
    ("heading", "usual", "own"),
    [
        ("Fill class (kPa)", 500, 2000),
        ("Exposure (days)", 28, 3),
        ("Blast date", "31/12/2026", "24/03/2026"),
        ("FoS", 1, 4),
        ("K", 1, 2.9),
        ("Comments", "", "sill pour, needs 2 MPa"),
    ],
)
def test_a_column_that_may_ask_more_of_a_pour_is_open(heading, usual, own, tmp_path):
    log, column = for_one_pour(usual, own)
    log[heading] = column
    found = checked_on_itself(log, tmp_path)
    (point,) = at_level(found.findings, "open")
    assert found.status == "undecided" and heading in point.text
    *stricter, harmless = point.ways
    assert checked_on_itself(log, tmp_path, harmless).status == "complies"
    assert all(checked_on_itself(log, tmp_path, way).status != "complies" for way in stricter)


def test_a_pours_own_age_applies_to_the_strength_that_is_asked(plant):
    log = recent().drop(columns=REQUIRED).assign(**{"Required by (days)": 7})
    assert set(plant.check(log, 600, 28).failures["days"]) == {7}


def test_ordinary_columns_beside_the_results_raise_no_doubt(plant):
    log = recent().assign(Shift=np.repeat([1, 2] * 3, 4), Comments="slump 180 mm, yield 250 Pa")
    cast = pd.to_datetime(log["Cast date"], dayfirst=True)
    log["Demoulded date"] = (cast + pd.Timedelta(days=1)).dt.strftime("%Y-%m-%d")
    log["Mean UCS (kPa)"] = log.groupby(["Batch", AGE])[UCS].transform("mean")
    assert plant.check(log, 500, 28).status == "complies"


def test_an_open_point_on_the_records_prevents_met(plant):
    point = open_point("'Duplicate (kPa)' may hold results.", [50])
    doubted = replace(plant, provenance=replace(plant.provenance, on_records=(point,)))
    found = doubted.check(recent(), 500, 28)
    assert found.status == "undecided" and point.text in found.summary[0]


def test_each_age_of_a_wide_log_is_held_to_its_own_test_date(plant):
    log = wide(recent())
    cast = pd.to_datetime(log["Cast date"], dayfirst=True)
    for age, days in {7: 7, 28: [28] * 5 + [56]}.items():
        log[f"{age}d test date"] = (cast + pd.to_timedelta(days, unit="D")).dt.strftime("%Y-%m-%d")
    assert set(plant.check(log, 500, 28).undecided["line"]) == {7}
    assert plant.check(log.head(5), 500, 28).status == "complies"


def test_a_fall_is_announced_where_the_records_are_a_laboratorys():
    log = plant_log(80, 0.35, np.random.default_rng(0))
    assert "has fallen" in " ".join(for_use(STUDY, LAB / "clean.csv").check(log, 300, 28).changes)


@pytest.mark.parametrize("ages", [[AGE], []], ids=["with ages", "without"])
def test_a_weak_load_fails_although_the_mean_strength_passes(ages, tmp_path):
    log = LOG[LOG[AGE] == 28].drop_duplicates("Batch").head(20)
    log = log[["Batch", "Binder (%)", *ages, UCS]].reset_index(drop=True)
    log["Load 1 (kN)"] = log["Load 2 (kN)"] = log[UCS] / 100
    log.loc[19, [UCS, "Load 1 (kN)", "Load 2 (kN)"]] = [560, 4.6, 6.6]
    log.to_csv(tmp_path / "log.csv", index=False)
    found = for_use(STUDY, tmp_path / "log.csv").check(log, 500, 28 if ages else None)
    assert found.failures[["line", "strength"]].to_numpy().tolist() == [[21, 460]]
