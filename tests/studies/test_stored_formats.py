"""tests/data/format1 was written from simulated records by a release. Never rewrite it."""

import json
from pathlib import Path

import pandas as pd
import pytest

import studies
from studies import backfill, ppv

HOME = Path(__file__).parents[1] / "data" / "format1"
EXPECTED = json.loads((HOME / "expected.json").read_text())


@pytest.mark.parametrize("study", [ppv.STUDY, backfill.STUDY], ids=lambda study: study.name)
def test_a_model_of_format_1_gives_the_answers_it_gave(study):
    expected = EXPECTED[study.name]
    answers = studies.load(study, HOME).predict(pd.DataFrame(expected["rows"]))
    pd.testing.assert_frame_equal(answers, pd.DataFrame(expected["answers"]), rtol=1e-6)
