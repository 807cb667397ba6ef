"""Mistyped values and doubtful questions, on laboratories whose true law is known."""

import warnings

import numpy as np
import pandas as pd
import pytest
from driving import MODEL_RUNS, REPORT, SLIPS, blank_figures_in, call, for_use

from benchmarks.strength_model import slips
from benchmarks.strength_model.laboratory import Laboratory, grid, model_of
from studies.backfill import STUDY
from studies.findings import OpenPointError, at_level
from wrf import InputError

LAB = SLIPS / "lab"
BINDER, SOLIDS, AGE, UCS = "Binder (%)", "Solids (%)", "Age (days)", "UCS (kPa)"
LONG = pd.read_csv(SLIPS.parent / "lab" / "twelve_mixes.csv")

pytestmark = pytest.mark.filterwarnings("error")


def true_median(mixes):
    return 700 * (mixes[BINDER] / 5) ** 1.4 * np.exp(0.075 * (mixes[SOLIDS] - 74))


def cautioned_lines(answer):
    return {line for each in at_level(answer.findings, "caution") for line in each.lines}


def saved(sheet, folder):
    sheet.to_csv(folder / "lab.csv", index=False)
    return folder / "lab.csv"


def test_a_mix_with_its_solids_mistyped_is_named_and_never_offered():
    model = for_use(STUDY, LAB / "solids_47.csv")
    for strength in (400, 600, 900):
        found = model.mixes(strength, 28)
        assert cautioned_lines(found) == {3} and found.table[SOLIDS].min() >= 70
        assert (true_median(found.table) > 1.05 * strength).all()
    with pytest.raises(InputError, match="No mix was tested with"):
        model.mixes(400, 28, max_solids=60)


def test_a_mix_far_stronger_than_its_dose_is_named_and_earns_nothing():
    found = for_use(STUDY, LAB / "dose_7_as_4.csv").mixes(800, 28, max_solids=74)
    assert cautioned_lines(found) == {9}
    assert 1.07 < true_median(found.table)[0] / 800 < 1.25


@pytest.mark.parametrize(
    ("column", "slip"), [(UCS, lambda ucs: 2.2 * ucs), (AGE, lambda age: age // 10)]
)
def test_one_mistyped_specimen_is_named_and_left_out(column, slip, tmp_path):
    sheet, row = LONG.astype({column: float}), LONG.index[LONG[AGE] == 28][10]
    sheet.loc[row, column] = slip(sheet.loc[row, column])
    model = for_use(STUDY, saved(sheet, tmp_path))
    assert cautioned_lines(model.mixes(800, 28)) == {row + 2}
    assert model.programme.counts.sum() == len(sheet) - 1
    with pytest.raises(InputError, match="beyond those tested"):
        model.mixes(200, 3)


def test_a_far_richer_mix_that_is_no_stronger_is_open_until_either_way_settles_it(tmp_path):
    mistyped = LONG["Mix ID"] == LONG["Mix ID"][LONG[BINDER] == 5].iloc[0]
    path = saved(LONG.assign(**{BINDER: LONG[BINDER].mask(mistyped, 50)}), tmp_path)
    model, mix = for_use(STUDY, path), LONG.head(1).drop(columns=UCS)
    for question in (
        lambda: model.mixes(800, 28),
        lambda: model.predict(mix),
        lambda: model.cautions(mix),
        lambda: model.days(300, mix.iloc[0][["Binder type", BINDER, SOLIDS]].to_dict()),
        lambda: STUDY.field().advice(model),
    ):
        with pytest.raises(OpenPointError, match=r"Binder \(%\) = 50 on lines") as refusal:
            question()
    assert model.summary() and STUDY.field().sections(model, model.records)
    (point,) = refusal.value.findings
    assert point.lines == tuple(LONG.index[mistyped] + 2)
    richest = [for_use(STUDY, path, [way]).recipes.table[BINDER].max() for way in point.ways]
    assert richest == [LONG[BINDER].max(), 50]
    for way in point.ways:
        assert not at_level(for_use(STUDY, path, [way]).provenance.findings, "open")


@pytest.mark.parametrize("slip", slips.SLIPS)
def test_no_slip_makes_the_offered_mix_unsafe(slip):
    for seed in range(2):
        assert slips.mistyped(*slips.SLIPS[slip], seed).get("reach the strength", 1) > 0.85


def test_sound_laboratories_are_not_troubled():
    assert not slips.clean(range(12)).to_numpy().any()


@pytest.mark.parametrize("name", ["backfill.csv", "concrete.xls", "slump.csv"])
def test_the_real_tables_have_nothing_open(name, shared):
    assert not at_level(for_use(STUDY, shared / "data" / name).findings, "open")


def test_a_bare_strength_far_below_every_result_is_refused_by_every_question():
    model, mix = for_use(STUDY, LAB / "clean.csv"), {BINDER: 5, SOLIDS: 74}
    for question in (
        lambda strength: model.mixes(strength, 28),
        lambda strength: model.days(strength, mix),
        lambda strength: model.predict(pd.DataFrame([mix | {AGE: 28}]), strength=strength),
        lambda strength: model.check(LAB / "clean.csv", strength, 28),
        lambda strength: STUDY.field().advice(model, strength=strength, age=28),
    ):
        for bare in (1.2, "1.2"):
            with pytest.raises(OpenPointError, match=r"'1\.2 MPa' or '1\.2 kPa'"):
                question(bare)
        question("1.2 kPa")


def test_every_listed_mix_that_weakens_is_marked():
    found = for_use(STUDY, LAB / "sulphate_gu.csv").mixes(800, 28)
    table = found.table
    assert table["weakens"].tolist() == (table["Binder type"] == "GU").tolist()
    seven = table[table["weakens"] & (table[BINDER] == 7)]
    assert seven["later_age"].item() == 180 and 450 < seven["later_lower"].item() <= 548
    assert "weaken later" in at_level(found.findings, "caution")[-1].text


def test_one_dose_of_binder_is_answered_without_a_warning(tmp_path):
    words = ("--data", LAB / "one_binder.csv", "--trials", 2, "--max-trees", 5, "--jobs", 1)
    with blank_figures_in(MODEL_RUNS, REPORT), warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        result = call(*words, "--home", tmp_path, kind="backfill")
    assert result.exit_code == 0 and "mixs" not in result.output
    assert [str(each.message) for each in caught if each.category is RuntimeWarning] == []
    assert not any("mixs" in each.read_text("utf-8") for each in tmp_path.rglob("report.html"))


def test_mixes_that_fell_apart_late_had_set_and_then_weakened():
    model = for_use(STUDY, LAB / "disintegrated.csv")
    found = model.mixes(500, 28, settings={SOLIDS: 74})
    assert 4 < found.table.at[0, BINDER] < 4.8
    assert "weakens" in " ".join(found.notes) and "be set" not in " ".join(found.notes)
    assert model.mixes(500, 180).table[BINDER].min() == 7
    with pytest.raises(InputError, match="but weakens"):
        model.days(500, {BINDER: 5, SOLIDS: 74})


@pytest.mark.parametrize("treated", [LONG[AGE] >= 28, LONG[BINDER] > 5], ids=["ages", "doses"])
def test_a_remark_on_curing_is_asked_about_where_its_effect_cannot_be_seen(treated, tmp_path):
    harmless = LONG.assign(Remarks=np.where(treated, "ends capped", ""))
    assert for_use(STUDY, saved(harmless, tmp_path)).mixes(800, 28)
    cured = {"Remarks": np.where(treated, "cured at 40°C", ""), UCS: LONG[UCS] * (1 + treated / 8)}
    path = saved(LONG.assign(**cured), tmp_path)
    with pytest.raises(OpenPointError, match="cured at 40") as refusal:
        for_use(STUDY, path).mixes(800, 28)
    assert for_use(STUDY, path, refusal.value.findings[0].ways).mixes(800, 28)


@pytest.mark.parametrize(
    ("column", "mistyped"), [(BINDER, {7: 4}), (SOLIDS, {74: 47}), (AGE, {7: 28, 28: 7})]
)
def test_a_slip_that_is_copied_down_a_column_is_named_and_left_out(column, mistyped):
    lab, (true, typed) = Laboratory(), [*mistyped.items()][-1]
    sheet = lab.sheet(grid(["GU"], (3, 5, 7, 9), (70, 74, 78)), np.random.default_rng(0))
    model = model_of(sheet.assign(**{column: sheet[column].replace(mistyped)}))
    assert cautioned_lines(model) >= set(sheet.index[sheet[column] == true] + 2)
    assert typed not in set(model.programme.table[column])
