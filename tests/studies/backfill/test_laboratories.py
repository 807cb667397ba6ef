"""Simulated laboratories with a known truth. The sheets' law is `benchmarks.strength_model`'s."""

from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from benchmarks.strength_model import simulated
from benchmarks.strength_model.laboratory import (
    AGE,
    BINDER,
    LAWS,
    SOLIDS,
    TYPE,
    UCS,
    Laboratory,
    grid,
    model_of,
)
from studies.backfill import STUDY
from studies.records.reading import read_records
from studies.runs.plan import Plan
from studies.runs.scoring import _name_of_answering_model
from studies.spec.options import Options
from wrf import InputError

SHEETS = Path(__file__).parents[2] / "data" / "lab"
LONG = pd.read_csv(SHEETS / "long.csv")
GU = {TYPE: "GU", SOLIDS: 74}


@cache
def lab(name):
    return model_of(SHEETS / name)


def one(binder, age, kind="GU", solids=74):
    return pd.DataFrame({TYPE: [kind], BINDER: binder, SOLIDS: solids, AGE: age})


@pytest.mark.parametrize("name", ["long.csv", "twelve_mixes.csv", "twelve_mixes_wide.csv"])
def test_the_offered_binder_is_near_the_true_need(name):
    found = lab(name).mixes(800, 28, settings={SOLIDS: 74})
    best = found.table.drop_duplicates(TYPE).set_index(TYPE)
    assert best[BINDER].to_dict() == pytest.approx({"Slag": 5.5, "GU": 6.3}, rel=0.045)
    assert not best["batched"].any()
    assert found.nearest_batched.loc[0, [TYPE, "batched"]].tolist() == ["Slag", True]
    assert found.nearest_batched.loc[0, ["lower", "measured"]].min() >= 800


def test_offered_mixes_are_lean_and_hold_under_other_laws():
    design = simulated.DESIGNS["12 mixes"]
    found = pd.DataFrame([simulated.offered(law, design, 1) for law in LAWS.values()]).mean()
    assert found["reach the strength"] > 0.94
    assert found["binder ÷ true need"] < 1.08


def test_a_lean_mix_is_not_vouched_for_at_an_age_at_which_only_rich_ones_were_tested():
    model = model_of(LONG[(LONG[TYPE] == "GU") & ((LONG[BINDER] >= 7) | (LONG[AGE] <= 28))])
    found = model.mixes(500, 56, settings={SOLIDS: 74})
    assert found.table[BINDER].min() == 7 and "Test them at that age" in " ".join(found.notes)
    assert model.days(400, {BINDER: 6, SOLIDS: 74}).curve["days"].max() == 28
    rows = pd.concat([one(6, 56), one(6, 28), one(7, 56)]).drop(columns=TYPE)
    assert model.predict(rows)["outside"].tolist() == [True, False, False]


def test_an_early_result_nearly_twice_the_usual_is_not_believed():
    model, rows = lab("long.csv"), pd.concat([one(5, 7), one(5, 28)])
    plain = model.predict(rows)
    found = model.predict(rows.assign(**{UCS: [1.8 * plain["prediction"].iloc[0], None]}))
    assert found["lower"].tolist() == pytest.approx(plain["lower"].tolist())


def test_the_search_stays_inside_the_hull_of_what_was_batched():
    # Lean mixes were only made wet, and the thickest only rich.
    corner = (LONG[SOLIDS] - 70) / 4 * 2 + 3 <= LONG[BINDER]
    model = model_of(LONG[corner & (LONG[TYPE] == "GU")])
    for strength in (300, 500, 900):
        table = model.mixes(strength, 28).table
        assert ((table[SOLIDS] - 70) / 2 + 3 <= table[BINDER] + 1e-6).all()
        assert table.at[0, "lower"] < 1.01 * strength


def test_a_wide_gap_between_two_levels_is_searched_but_an_untested_corner_is_outside():
    laboratory = Laboratory()
    mixes = grid(["GU"], [3, 8], range(70, 79))
    mixes = mixes[(mixes[BINDER] == 8) | (mixes[SOLIDS] > 73)]
    model = model_of(laboratory.sheet(mixes, np.random.default_rng(0)))
    needed = 5 * np.exp(1.645 * np.hypot(0.04, 0.06) / 1.5)
    assert model.mixes(640, 28, max_solids=74).table.at[0, BINDER] == pytest.approx(
        needed, rel=0.08
    )
    assert model.predict(one(4, 28, solids=70))["outside"].item()


def test_each_binder_has_its_own_scatter():
    model = lab("uneven_scatter.csv")
    answer = model.predict(pd.concat([one(6, 28), one(6, 28, "Slag")]))
    gu, slag = np.log(answer["prediction"] / answer["lower"])
    assert (gu, slag) == pytest.approx(1.645 * np.array([0.05, 0.2]), rel=0.15)


def test_young_specimens_that_scatter_more_get_a_wider_margin_and_old_ones_do_not():
    laboratory, rng = Laboratory(), np.random.default_rng(0)
    sheet = laboratory.sheet(grid(["GU"], [3, 5, 7, 9], [70, 72, 74, 76, 78]), rng)
    scatter = sheet[AGE].map({7: 0.15, 14: 0.1, 28: 0.07, 56: 0.05})
    sheet[UCS] = laboratory.median(sheet) * np.exp(rng.normal(0, scatter))
    answer = model_of(sheet).predict(pd.concat([one(6, 7), one(6, 56)]))
    young, old = np.log(answer["prediction"] / answer["lower"])
    assert young > 1.645 * 0.15 and 1.645 * 0.05 < old < 0.13


def test_a_share_of_slag_keeps_a_tested_value_where_another_saves_next_to_nothing():
    slag = "Slag (% of binder)"
    laboratory, rng = Laboratory(), np.random.default_rng(0)
    mixes = grid(["GU"], [3, 5, 7, 9], [74]).merge(pd.DataFrame({slag: [0, 40, 70]}), how="cross")
    model = model_of(laboratory.sheet(mixes, rng).drop(columns=TYPE))
    offered = [model.mixes(strength, 28).table.at[0, slag] for strength in range(400, 1300, 100)]
    assert set(offered) <= {0, 40, 70}


def test_four_mixes_get_a_bound_which_is_wider_than_that_of_twenty_four():
    few = model_of(LONG[(LONG[TYPE] == "GU") & (LONG[SOLIDS] == 74)])
    answers = [model.predict(one(6, 28)).iloc[0] for model in (few, lab("long.csv"))]
    wide, narrow = (each["lower"] / each["prediction"] for each in answers)
    assert 0.6 < wide < narrow


@pytest.mark.parametrize("word", ["<50", "too soft", "0"])
def test_nothing_is_offered_towards_a_mix_that_had_not_set(word):
    sheet = pd.read_csv(SHEETS / "never_set.csv").replace("<50", word)
    model = model_of(sheet)
    assert len(model.records) == 288
    for age in (7, 10):
        assert model.mixes(170, age, settings={TYPE: "Slag"}).table[BINDER].min() == 5
    assert 3 < model.mixes(300, 14, settings={TYPE: "Slag", SOLIDS: 74}).table.at[0, BINDER] < 5
    unset, between, sound = model.predict(
        pd.concat([one(b, 7, "Slag") for b in (3, 4, 5)])
    ).itertuples()
    assert unset.lower == between.lower == 0 and unset.prediction <= 135 and unset.outside
    # The failure to set does not spoil the law for the mixes that did.
    assert sound.lower == pytest.approx(
        lab("long.csv").predict(one(5, 7, "Slag"))["lower"].item(), rel=0.05
    )


def test_a_mix_that_measured_too_low_is_not_offered_nor_its_neighbours():
    spoilt = (LONG[TYPE] == "GU") & (LONG[BINDER] == 7) & (LONG[SOLIDS] == 74) & (LONG[AGE] == 28)
    model = model_of(LONG.assign(**{UCS: LONG[UCS].mask(spoilt, 780)}))
    assert model.predict(one(7, 28))["lower"].item() > 800
    assert model.mixes(800, 28, settings=GU).table[BINDER].min() > 8.9


@pytest.mark.parametrize(("factor", "words"), [(10, "leaves it out"), (0.1, "It counts")])
def test_a_mistyped_strength_is_named_and_never_raises_the_bound(factor, words):
    model = model_of(LONG.assign(**{UCS: LONG[UCS].mask(LONG.index == 55, LONG[UCS] * factor)}))
    assert any("line 57" in each and words in each for each in model.mixes(800, 28).notes)
    clean = lab("long.csv").predict(one(5, 28))["lower"].item()
    assert model.predict(one(5, 28))["lower"].item() < 1.01 * clean


def test_a_wide_sheet_and_its_long_form_give_the_same_answers():
    wide = LONG.pivot(index=["Mix ID", TYPE, BINDER, SOLIDS], columns=[AGE, "Cylinder"], values=UCS)
    wide.columns = [f"UCS {age}d #{cylinder} (kPa)" for age, cylinder in wide]
    models = model_of(wide.reset_index()), lab("long.csv")
    pd.testing.assert_frame_equal(*(model.mixes(800, 20).table for model in models))
    assert len({model.days(600, GU | {BINDER: 6}).days for model in models}) == 1


def test_slag_and_fly_ash_count_as_binder_and_are_priced():
    rng = np.random.default_rng(0)
    mixes = pd.DataFrame(
        [(cement, slag) for cement in (2, 3, 4, 5) for slag in (0, 2, 4)],
        columns=["Cement (%)", "Slag (%)"],
    ).merge(pd.DataFrame({AGE: [7, 7, 28, 28]}), how="cross")
    law = 60 * (mixes["Cement (%)"] + 0.6 * mixes["Slag (%)"]) ** 1.5 * (mixes[AGE] / 28) ** 0.3
    model = model_of(mixes.assign(**{UCS: law * np.exp(rng.normal(0, 0.04, len(law)))}))
    leanest = model.mixes(500, 28).table.iloc[0]
    assert leanest["Slag (%)"] == 0 and leanest["binder_percent"] == pytest.approx(4.3, rel=0.05)
    cheapest = model.mixes(500, 28, costs={"cement": 150, "Slag": 40}).table.iloc[0]
    assert cheapest["Slag (%)"] > 3
    assert cheapest["cost_per_tonne"] == pytest.approx(
        1.5 * cheapest["Cement (%)"] + 0.4 * cheapest["Slag (%)"]
    )
    with pytest.raises(InputError, match="parts: cement, slag"):
        model.mixes(500, 28, costs={"Cement": 150})


def test_days_is_the_first_age_from_which_the_bound_stays_enough():
    model, mix = lab("long.csv"), GU | {BINDER: 6}
    days = model.days("0.6 MPa", mix).days
    before, then = model.predict(pd.concat([one(6, days - 1), one(6, days)]))["lower"]
    assert 7 < days < 14 and before < 600 <= then
    assert model.days(100, mix).days == 7
    for question, message in [
        ((1600, mix), "At 56 days, the oldest age tested"),
        ((600, GU), r"--set 'Binder \(%\)=VALUE'"),
        ((600, GU | {BINDER: 12}), "beyond what was tested"),
    ]:
        with pytest.raises(InputError, match=message):
            model.days(*question)


def test_strength_that_falls_with_age_is_not_assumed_away():
    design = grid(["GU"], (3, 4, 5, 6), (72, 74, 76))
    model = model_of(Laboratory(LAWS["sulphate"]).sheet(design, np.random.default_rng(0)))
    at_28, at_56 = model.predict(pd.concat([one(3, 28), one(3, 56)]))["lower"]
    assert at_56 < 0.92 * at_28
    with pytest.raises(InputError, match="but weakens"):
        model.days(0.96 * at_28, {BINDER: 3, SOLIDS: 74})
    assert "weakens later" in model.mixes(0.96 * at_28, 28, settings={SOLIDS: 74}).notes[-1]


def test_a_few_mixes_are_checked_against_each_other():
    records = lab("twelve_mixes.csv").records
    field = STUDY.field()
    model = field.models(records.schema, 0, 1)["strength_model"]
    coverage = field.assess(records, records.take([]), model, seed=0, n_jobs=1)
    assert coverage.at[0, "rows"] == 144 and 0.88 < coverage.at[0, "coverage"] < 1


@pytest.mark.parametrize(
    ("further", "own_errors", "answers"),
    [
        (1, [9, 9, 9], "strength_model"),
        (2, [1, 2.5, 2], "stacked"),
        (2, [1, 1.2, 1], "strength_model"),
    ],
)
def test_in_a_large_programme_the_stack_answers_unless_it_is_clearly_worse(
    further, own_errors, answers
):
    table = STUDY.simulate(0)
    if further > 1:
        table["Curing temperature (°C)"] = np.repeat(np.resize([10, 20, 30, 20, 10], 96), 3)
    plan = Plan(STUDY, Options(), read_records(table, STUDY.layout))
    errors = {"stacked": [2, 2, 2], "strength_model": own_errors}
    cv_errors = {name: np.array(each) for name, each in errors.items()}
    assert _name_of_answering_model(plan, cv_errors) == answers


def test_thousands_of_recipes_get_the_mix_that_the_law_asks_for():
    rng = np.random.default_rng(0)
    mixes = pd.DataFrame({BINDER: rng.uniform(3, 9, 3000), SOLIDS: rng.uniform(70, 78, 3000)})
    mixes[UCS] = 100 * mixes[BINDER] * (mixes[SOLIDS] / 74) ** 4 * rng.lognormal(0, 0.1, 3000)
    best = model_of(mixes.round(2)).mixes(500, max_solids=74).table.iloc[0]
    assert best[SOLIDS] <= 74
    assert best[BINDER] == pytest.approx(5 * np.exp(1.645 * 0.1), rel=0.04)


def test_a_day_comes_with_a_caution_if_the_mix_may_set_late_or_weakens():
    curing = lab("never_set.csv").days(100, {TYPE: "Slag", BINDER: 4, SOLIDS: 74})
    assert curing.days == 14 and "not known to have set" in curing.notes[-1]
    design = grid(["GU"], (3, 4, 5, 6), (72, 74, 76))
    model = model_of(Laboratory(LAWS["sulphate"]).sheet(design, np.random.default_rng(0)))
    assert "It weakens after" in model.days(150, {BINDER: 3, SOLIDS: 74}).notes[-1]


def test_a_mix_is_not_ready_at_an_age_at_which_nothing_like_it_was_tested():
    sheet = Laboratory().sheet(grid(["GU"], (3, 6, 9), (70, 74, 78)), np.random.default_rng(0))
    is_dropped = (sheet[BINDER] > 3) & (sheet[SOLIDS] > 70) & (sheet[AGE] < 28)
    model, mix = model_of(sheet[~is_dropped]), {BINDER: 9, SOLIDS: 78}
    curing = model.days(500, mix)
    outside = model.predict(pd.DataFrame(mix | {AGE: [7, curing.days]}))["outside"]
    assert outside.tolist() == [True, False]
    assert "nothing like it was tested at 7 days" in curing.notes[-1]
