"""Records that cannot support an answer still give a report, and never a made-up number."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from benchmarks.known_site import KnownSite, fitted
from studies.blasting.field import BlastField
from wrf import InputError

RECORDS = KnownSite(40, 3).records(0)
D, Q = RECORDS.X["distance"].to_numpy(), RECORDS.X["charge"].to_numpy()
SHOT = pd.DataFrame({"distance": [300], "charge": [60]})
THIN = {
    "at least 5 blasts": KnownSite(4, 25).records(0),
    "the records hold 2": KnownSite(2, 1).records(0),
    "hardly varied": replace(RECORDS, X=RECORDS.X.assign(charge=50.0), y=RECORDS.y / Q**0.75),
    r"hardly varied \(50\)": replace(RECORDS, X=RECORDS.X.assign(charge=50.0, distance=200.0)),
    "do not clearly fall": replace(RECORDS, y=1 / RECORDS.y),
    "cannot support": replace(RECORDS, y=np.full(120, 2.0)),
    "do not rise with the charge": replace(RECORDS, y=RECORDS.y / Q**1.2),
    "fall with distance": replace(RECORDS, y=RECORDS.y * D**1.5),
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("reason", THIN)
def test_the_question_is_refused_and_the_report_says_why(reason):
    records = THIN[reason]
    predictor = fitted(records, "forest")
    for question in (predictor.max_charge, predictor.safe_distance):
        with pytest.raises(InputError, match=reason) as refusal:
            question(300, 10)
    assert str(refusal.value) in predictor.summary()
    assert predictor.sections(records)[0].paragraphs == [str(refusal.value)]
    BlastField().assess(records, records, predictor.full.model, seed=0, n_jobs=1)


def test_without_a_law_nothing_is_said_beyond_the_data():
    shots = pd.DataFrame({"distance": [300, 20], "charge": 60})
    answer = fitted(THIN["do not clearly fall"], "forest").predict(shots, limit=1e6)
    assert answer["upper"].isna().tolist() == [False, True]
    assert answer["verdict"].tolist() == ["pass", "fail"]


def test_few_blasts_get_the_site_laws_bound_up_to_a_point():
    predictor = fitted(KnownSite(8, 25).records(0), "forest")
    by_law = predictor.site.laws.upper(np.log(SHOT.to_numpy()), np.array([0.95]))
    assert predictor.predict(SHOT)["upper"].item() >= np.exp(by_law.item())
    assert "8 blasts are too few to check" in predictor.cautions(SHOT)[0]
    with pytest.raises(InputError, match=r"support at most 0\.975"):
        predictor.predict(SHOT, 0.99)
    with pytest.raises(InputError, match=r"such as 0\.95, not 95"):
        predictor.predict(SHOT, 95)


def test_one_fixed_distance_falls_back_on_the_scaling_and_says_so():
    records = replace(RECORDS, X=RECORDS.X.assign(distance=300.0), y=RECORDS.y * (D / 300) ** 1.5)
    answer = fitted(records, "forest").max_charge(300, 8)
    assert KnownSite(1, 1).chance_under(8, 300, answer.max_charge) > 0.9
    assert "is assumed" in answer.notes[0]
