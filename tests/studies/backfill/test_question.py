"""Several requirements, and limits on flow, on laboratories whose truth is known."""

import numpy as np
import pandas as pd
import pytest
from driving import SLIPS, answer, call, first_page_of, for_use, keep_run

import studies
from benchmarks.strength_model import requirements
from benchmarks.strength_model.laboratory import (
    AGE,
    BINDER,
    LAWS,
    SOLIDS,
    UCS,
    Laboratory,
    grid,
    model_of,
)
from benchmarks.strength_model.requirements import SLUMP, YIELD
from studies.backfill import STUDY
from studies.findings import OpenPointError, at_level
from wrf import InputError
from wrf.saving.archive import load_model, save_model

CLEAN = SLIPS / "lab" / "clean.csv"
SHEET = pd.read_csv(CLEAN)
"""Its yield stress is 120, 280 and 750 Pa, and its slump 250, 200 and 120 mm, at 70, 74 and 78%."""

pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture(scope="module")
def model():
    return for_use(STUDY, CLEAN)


def cautions(found):
    return " ".join(each.text for each in at_level(found.findings, "caution"))


@pytest.mark.parametrize(("early", "governs"), [(170, (800, 28)), (550, (550, 7))])
def test_the_mix_meets_every_requirement_and_names_the_one_that_governs(model, early, governs):
    found = model.mixes([800, early], [28, "1 week"], max_solids=74)
    alone = model.mixes(*governs, max_solids=74).table
    assert (found.required, found.age) == governs
    assert found.table.at[0, BINDER] == alone.at[0, BINDER]
    assert found.table.at[0, "governs"] == "{} kPa at {} days".format(*governs)
    for strength, age in ((800, 28), (early, 7)):
        lower = model.predict(found.table[[BINDER, SOLIDS]].assign(**{AGE: age}))["lower"]
        assert lower.to_numpy() == pytest.approx(found.table[f"lower_at_{age}"])
        assert lower.min() >= strength


def test_each_binder_may_be_governed_by_another_requirement():
    table = for_use(STUDY, SLIPS / "lab" / "sulphate_gu.csv").mixes([800, 700], [28, 180]).table
    governs = table.drop_duplicates("Binder type").set_index("Binder type")["governs"]
    assert governs.to_dict() == {"Slag": "800 kPa at 28 days", "GU": "700 kPa at 180 days"}


@pytest.mark.parametrize(
    ("asked", "message"),
    [
        ({"strength": [800, 170], "age": 28}, "each strength its own age"),
        ({"strength": 800, "age": [28, 7]}, "each strength its own age"),
        ({"strength": [800, 5000], "age": [28, 7]}, "nearest is assured of .* at 7 days"),
        ({"max_yield_stress": 60}, "at most 60 Pa, and the best bound is 1"),
        ({"min_slump": 7}, "120 to 250. Give it with its unit"),
        ({"min_slump": "7 kg"}, "Cannot convert"),
        ({"strength": 1300, "max_yield_stress": 300}, "No tested mix that pumps reaches 1300"),
    ],
)
def test_what_cannot_be_met_is_explained(model, asked, message):
    with pytest.raises(InputError, match=message):
        model.mixes(**{"strength": 800, "age": 28} | asked)


def test_the_command_and_the_report_keep_both_requirements(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    keep_run(STUDY, CLEAN)
    both = ("--strength", 800, "--age", 28, "--strength", 170, "--age", 7, "--min-slump", 180)
    found = answer("mix", *both, kind="backfill")
    assert (found["required"], found["age"], len(found["requirements"])) == (800, 28, 2)
    assert 5.7 < found["mixes"][0][BINDER] < 6.3 and found["mixes"][0]["slump_lower"] >= 180
    assert "800 kPa at 28 days governs" in call("mix", *both, kind="backfill").stdout
    assert call("report", *both, "--output", "r.html", kind="backfill").exit_code == 0
    page = first_page_of((tmp_path / "r.html").read_text("utf-8"))
    assert "170 kPa at 7 days and 800 kPa at 28 days, with a slump of at least 180 mm" in page
    assert f"Binder (%) = {found['mixes'][0][BINDER]}" in page


def test_a_margin_and_a_confidence_hold_in_predict_and_in_the_report(model):
    rows = pd.DataFrame({BINDER: [3, 5, 7], SOLIDS: 74, AGE: 28})
    table = model.predict(rows, strength=500, safety_factor=1.5)
    assert set(table["required"]) == {750} and table["verdict"].tolist() == ["fail", "fail", "pass"]
    assert table["chance_of_reaching"].iloc[[0, 2]].tolist() == [0.001, 0.999]
    advice = STUDY.field().advice(model, strength=800, age=28, confidence=0.99)
    assert advice.table.at[0, BINDER] == model.mixes(800, 28, 0.99).table.at[0, BINDER]
    assert "99 in 100" in advice.answer[1]


@pytest.mark.parametrize("limit", [{"max_yield_stress": "0.45 kPa"}, {"min_slump": "16 cm"}])
def test_a_limit_on_flow_holds_the_solids_down_and_is_no_input(model, limit, tmp_path):
    assert model.schema.inputs == [BINDER, SOLIDS, AGE]
    best = model.mixes(800, 28, **limit).table.iloc[0]
    assert 74.5 < best[SOLIDS] < 76
    capped = model.mixes(800, 28, max_solids=best[SOLIDS]).table
    assert best[BINDER] == pytest.approx(capped.at[0, BINDER], rel=0.01)
    save_model(model, tmp_path / "model.zip")
    assert load_model(tmp_path / "model.zip").mixes(800, 28, **limit).table.iloc[0].equals(best)


@pytest.mark.parametrize("heading", ["Yield (Pa)", "τ0 (Pa)", "Static yield stress [Pa]"])
def test_a_yield_stress_under_another_heading_is_known(model, heading):
    other = model_of(SHEET.rename(columns={YIELD: heading}))
    assert other.schema.inputs == model.schema.inputs
    tables = (each.mixes(800, 28, max_yield_stress=450).table for each in (model, other))
    pd.testing.assert_frame_equal(*tables)


@pytest.mark.parametrize("cell", [">500", "too stiff", None])
def test_nothing_is_said_to_pump_that_is_thicker_than_any_mix_with_a_reading(cell):
    sheet = SHEET.assign(**{YIELD: SHEET[YIELD].astype(object).mask(SHEET[SOLIDS] == 78, cell)})
    found = model_of(sheet).mixes(800, 28, max_yield_stress=900)
    assert found.table[SOLIDS].max() == 74
    assert ("lines 4, 7, 10 is no number" in cautions(found)) == (cell is not None)


def test_a_reading_that_has_lost_a_digit_does_not_let_a_thicker_mix_through(model):
    sheet = SHEET.assign(**{YIELD: SHEET[YIELD].mask(SHEET.index == 5, 75)})
    found, clean = (each.mixes(800, 28, max_yield_stress=450) for each in (model_of(sheet), model))
    assert "line 7 is far runnier" in cautions(found)
    assert found.table.at[0, SOLIDS] <= clean.table.at[0, SOLIDS]


def test_readings_at_one_dose_promise_less_at_another(model):
    sheet = SHEET.assign(**{YIELD: SHEET[YIELD].where(SHEET[BINDER] == 3)})
    found, clean = (each.mixes(600, 28, max_yield_stress=450) for each in (model_of(sheet), model))
    assert found.table.at[0, SOLIDS] < clean.table.at[0, SOLIDS] - 1


def test_a_limit_on_what_was_never_measured_is_refused():
    with pytest.raises(InputError, match=r"no slump .* 'Slump \(mm\)'") as refusal:
        model_of(SHEET.drop(columns=SLUMP)).mixes(800, 28, min_slump=180)
    assert not isinstance(refusal.value, OpenPointError)


@pytest.mark.parametrize("case", requirements.CASES)
def test_offered_mixes_are_lean_and_meet_each_requirement_under_every_law(case):
    ask = requirements.CASES[case]
    found = pd.DataFrame([ask(law, seed) for seed, law in enumerate(2 * [*LAWS.values()])]).mean()
    assert found.pop("refused") == 0 and found.pop("binder ÷ true need") < 1.08
    assert found.min() > 0.92


def test_the_slump_of_a_real_table_is_bounded(shared):
    table = pd.read_csv(shared / "data" / "slump.csv")
    found = model_of(table).mixes(30, min_slump=10).table
    assert found["slump_lower"].min() >= 10 and UCS not in found
    batched = table.merge(found[found["batched"]])
    assert len(batched) and np.all(batched["SLUMP(cm)"] >= 10)


def test_a_sites_limit_on_flow_holds_from_python_in_its_own_unit(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    keep_run(STUDY, CLEAN)
    (tmp_path / "site.toml").write_text('max-yield-stress = "0.45 kPa"')
    assert studies.load(STUDY).mixes(800, 28).table["yield_stress_upper"].max() <= 450


def test_the_thinner_of_two_solids_contents_is_not_taken_for_a_slip():
    rng = np.random.default_rng(0)
    sheet = Laboratory().sheet(grid(["GU", "Slag"], (3, 5, 8), (70, 77)), rng)
    model = model_of(requirements.with_flow(sheet, requirements.exponential, rng))
    found = model.mixes(700, 28, max_yield_stress=330)
    assert 72 < found.table.at[0, SOLIDS] < 74.5 and "runnier" not in " ".join(found.notes)
