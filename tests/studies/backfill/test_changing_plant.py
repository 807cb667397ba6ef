"""Simulated plants that change in other ways than by one fall. They pour 640 kPa at 28 days."""

import numpy as np
import pandas as pd
import pytest

from benchmarks.strength_model.laboratory import AGE, BINDER, SOLIDS, UCS, model_of
from benchmarks.strength_model.simulated import plant_log

BATCH = np.arange(200) // 2


def log_with(factors=1.0):
    log = plant_log(100, 0, np.random.default_rng(1))
    return log.assign(**{UCS: log[UCS] * factors})


def usual(model, binder=5):
    return model.predict(pd.DataFrame({BINDER: [binder], SOLIDS: 74, AGE: 28})).iloc[0]


def test_a_recovery_is_announced_and_followed():
    model = model_of(log_with(np.where((BATCH >= 50) & (BATCH < 75), 0.55, 1)))
    (note,) = model.model.notes()
    assert note.startswith("Strength has risen: from about 2025-03-17")
    assert "It had fallen by 4" in note
    assert usual(model)["prediction"] == pytest.approx(645, rel=0.07)


def test_stronger_early_results_promise_nothing_once_the_later_ones_have_not_followed():
    log = log_with(np.tile([1.35, 1], 100) ** (BATCH >= 70))
    model = model_of(log[(BATCH < 85) | (log[AGE] == 7)])
    (note,) = model.model.notes()
    assert note.startswith("The gain with age has fallen: from about 2025-03-12")
    assert usual(model)["prediction"] == pytest.approx(645, rel=0.08)


def test_a_small_rise_in_the_gain_is_not_relied_on():
    log = log_with(np.tile([1, 1.13], 100) ** (BATCH >= 60))
    assert model_of(log).model.change_of_gain is None


def test_one_spoilt_batch_is_no_change_in_the_plant():
    assert model_of(log_with(np.where(BATCH == 98, 0.25, 1))).model.notes() == []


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
