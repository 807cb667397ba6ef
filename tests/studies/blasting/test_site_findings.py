"""Records that cannot support an answer still give a report, and never a made-up number."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from driving import fitted

from benchmarks.site_model.known_site import KnownSite
from benchmarks.site_model.traps import fixed_monitor
from studies.blasting.field import BlastField
from wrf import InputError

RECORDS = KnownSite(40, 3).records(0)
D, Q = RECORDS.X["distance"].to_numpy(), RECORDS.X["charge"].to_numpy()
SHOT = pd.DataFrame({"distance": [300], "charge": [60]})
CONTRARY = {
    "reversed": (replace(RECORDS, y=1 / RECORDS.y), "fall with distance"),
    "constant": (replace(RECORDS, y=np.full(120, 2.0)), "fall with distance"),
    "level with distance": (replace(RECORDS, y=RECORDS.y * D**1.5), "fall with distance"),
    "falls with charge": (replace(RECORDS, y=RECORDS.y / Q**1.2), "do not rise with the charge"),
    "five blasts, reversed": (replace(RECORDS, y=1 / RECORDS.y).take(np.arange(15)), "distance"),
}
THIN = {
    "one reading": KnownSite(1, 1).records(0),
    "two readings": KnownSite(2, 1).records(0),
    "one blast": KnownSite(1, 25).records(0),
    "one charge": replace(RECORDS, X=RECORDS.X.assign(charge=50.0), y=RECORDS.y * (50 / Q) ** 0.75),
    "one shot": replace(
        RECORDS,
        X=RECORDS.X.assign(charge=50.0, distance=200.0),
        y=RECORDS.y * (50 / Q) ** 0.75 * (D / 200) ** 1.5,
    ),
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", CONTRARY)
def test_the_prior_does_not_hide_records_that_contradict_the_law(name):
    records, reason = CONTRARY[name]
    predictor = fitted(records)
    for question in (predictor.max_charge, predictor.safe_distance):
        with pytest.raises(InputError, match=reason) as refusal:
            question(300, 10)
    assert str(refusal.value) in predictor.summary()
    advice = BlastField().advice(predictor)
    assert advice.answer == [str(refusal.value)] and advice.table.empty
    assert BlastField().sections(predictor, records)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", THIN)
def test_thin_records_give_a_cautious_answer_and_say_what_it_leans_on(name):
    records = THIN[name]
    predictor = fitted(records)
    answer = predictor.max_charge(300, 8)
    assert KnownSite(1, 1).chance_under(8, 300, answer.max_charge) > 0.9 and answer.max_charge > 10
    assert any("leans on published" in note or "hardly varied" in note for note in answer.notes)
    assert len(BlastField().advice(predictor).table) > 1
    assert BlastField().sections(predictor, records)


def test_without_a_law_nothing_is_said_beyond_the_data():
    shots = pd.DataFrame({"distance": [300, 20], "charge": 60})
    answer = fitted(CONTRARY["reversed"][0]).predict(shots, limit=1e6)
    assert answer["upper"].isna().tolist() == [False, True]
    assert answer["verdict"].tolist() == ["pass", "fail"]


def test_a_confidence_beyond_the_records_is_refused():
    predictor = fitted(KnownSite(8, 25).records(0))
    with pytest.raises(InputError, match=r"8 blasts .* support at most 0\.99\."):
        predictor.predict(SHOT, 0.999)
    with pytest.raises(InputError, match=r"such as 0\.95, not 95"):
        predictor.predict(SHOT, 95)


def test_one_fixed_distance_falls_back_on_the_scaling_and_says_so():
    records = replace(RECORDS, X=RECORDS.X.assign(distance=300.0), y=RECORDS.y * (D / 300) ** 1.5)
    answer = fitted(records).max_charge(300, 8)
    assert KnownSite(1, 1).chance_under(8, 300, answer.max_charge) > 0.9
    assert "is assumed" in " ".join(answer.notes)


def test_loud_ground_under_a_fixed_monitor_may_cancel_its_distance():
    records = fixed_monitor(np.random.default_rng(0)).records
    level = replace(records, y=records.y * np.where(records.X["distance"] > 300, 2, 1))
    assert "cannot tell loud ground" in " ".join(fitted(level).max_charge(400, 8).notes)


@pytest.mark.parametrize("charge", [10.0, 50.0])  # exp(log(x)) is over the first, under the second
def test_a_charge_that_was_fired_is_not_called_smaller_or_larger_than_any(charge):
    predictor = fitted(replace(RECORDS, X=RECORDS.X.assign(charge=charge)))
    assert predictor.charge_findings(charge, is_outside=False) == []
