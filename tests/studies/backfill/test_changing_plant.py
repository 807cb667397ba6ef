"""Simulated plants that change in other ways than by one fall. They pour 640 kPa at 28 days."""

import zlib
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from benchmarks.strength_model.laboratory import AGE, BINDER, SOLIDS, UCS, model_of
from benchmarks.strength_model.plants import followed, plant_log, sliding
from studies.backfill import STUDY
from studies.backfill.changes import change_findings
from studies.findings import Decision, Decisions, texts
from studies.records.reading import read_records

BATCH = np.arange(200) // 2


def log_with(factors=1.0):
    log = plant_log(100, 0, np.random.default_rng(1))
    return log.assign(**{UCS: log[UCS] * factors})


def fitted(log, **facts):
    return STUDY.field().predictor(replace(read_records(log, STUDY.layout), **facts))


def changes(predictor):
    return texts(change_findings(predictor.model.change, predictor.model.change_of_gain))


def usual(model, binder=5):
    return model.predict(pd.DataFrame({BINDER: [binder], SOLIDS: 74, AGE: 28})).iloc[0]


def test_a_recovery_is_announced_and_earns_its_full_strength_only_once_it_is_said_to_last():
    log = log_with(np.where((BATCH >= 50) & (BATCH < 75), 0.55, 1))
    model = model_of(log)
    (note,) = changes(model)
    assert note.startswith("Strength has risen: from about 2025-03-17")
    assert "It had fallen by 4" in note and 'change = "2025-03-17", means = "lasting"' in note
    assert usual(model)["lower"] < 360
    for subject in ("2025-03-17", "b0075"):
        lasting = fitted(log, decisions=Decisions((Decision("change", subject, "lasting"),)))
        assert usual(lasting)["lower"] == pytest.approx(490, rel=0.07) and not lasting.findings


def test_a_lasting_change_that_cannot_be_placed_in_time_is_named_and_earns_nothing():
    log, said = log_with(), Decisions((Decision("change", "last spring", "lasting"),))
    model = fitted(log, decisions=said)
    assert "'last spring' is not used" in model.findings[0].text
    assert usual(model)["lower"] == usual(model_of(log))["lower"]


@pytest.mark.parametrize("factor", [1.15, 1.45, 2.2])
def test_a_strong_spell_earns_next_to_nothing(factor):
    log = log_with(np.where(BATCH >= 88, factor, 1))
    assert usual(model_of(log))["lower"] < 1.02 * usual(model_of(log[BATCH < 88]))["lower"]


def test_a_slide_that_is_still_going_on_is_covered():
    found = [followed(lambda rng: sliding(150, 100, 0.75), seed) for seed in range(12)]
    assert 0.94 < pd.DataFrame(found)["covers the next"].mean() < 0.975


@pytest.mark.parametrize("seed", range(4))
def test_no_order_of_undated_rows_is_less_cautious_than_none(seed):
    rng = np.random.default_rng(seed)
    log = plant_log(40, rng.choice([0, 0.35, -0.4]), rng).drop(columns="Cast date")
    log["Batch"] = log["Batch"].map(lambda name: f"{zlib.crc32(name.encode()):x}z")
    rows = pd.DataFrame({BINDER: 5, SOLIDS: 74, AGE: [7, 28]})
    ignored = fitted(log, timing="none").predict(rows)["lower"]
    by_batch = log.groupby("Batch")[UCS].transform("mean")
    orders = [by_batch, -by_batch, log[UCS], -log.index, log.index, rng.random(len(log))]
    for order in orders:
        sheet = log.iloc[np.argsort(np.asarray(order), kind="stable")]
        assert (model_of(sheet).predict(rows)["lower"] <= ignored * (1 + 1e-6)).all()
        assert fitted(sheet, timing="none").predict(rows)["lower"].tolist() == pytest.approx(
            ignored
        )


def test_stronger_early_results_promise_nothing_once_the_later_ones_have_not_followed():
    log = log_with(np.tile([1.35, 1], 100) ** (BATCH >= 70))
    model = model_of(log[(BATCH < 85) | (log[AGE] == 7)])
    (note,) = changes(model)
    assert note.startswith("The gain with age has fallen: from about 2025-03-12")
    assert usual(model)["prediction"] == pytest.approx(645, rel=0.08)


def test_a_small_rise_in_the_gain_is_not_relied_on():
    log = log_with(np.tile([1, 1.13], 100) ** (BATCH >= 60))
    assert model_of(log).model.change_of_gain is None


def test_one_spoilt_batch_is_no_change_in_the_plant():
    assert changes(model_of(log_with(np.where(BATCH == 98, 0.25, 1)))) == []


def test_an_old_recipe_is_not_vouched_for_when_a_richer_one_does_no_better():
    log = log_with()
    model = model_of(log.assign(**{BINDER: log[BINDER] + 1.5 * (BATCH >= 50)}))
    assert usual(model)["lower"] < 0.85 * usual(model, 6.5)["lower"]
    assert usual(model, 6.5)["lower"] == pytest.approx(490, rel=0.08)


def test_recipes_whose_solids_differ_only_by_metering_are_all_searched():
    richer = BATCH % 2 == 1
    log = log_with(np.where(richer, 1.65, 1))
    log[BINDER] += 2 * richer
    for recipe, solids in ((richer, 74), (~richer, 73.7)):
        log.loc[recipe, SOLIDS] += solids - log.loc[recipe, SOLIDS].median()
    found = model_of(log.round(2)).mixes(400, 28, settings={SOLIDS: 74})
    assert found.table[BINDER].tolist() == pytest.approx([5, 7], abs=0.1)
    assert found.nearest_batched.at[0, BINDER] == pytest.approx(5, abs=0.1)
