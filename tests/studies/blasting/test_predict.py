import pandas as pd
import pytest
from driving import SITE

from studies.answers.rows import predict_planned
from studies.blasting.reading.layout import LAYOUT
from wrf import InputError

FAR = {"Distance (m)": 600, "MIC (kg)": 40}


def predicted(model, source, **asked):
    return predict_planned(model, LAYOUT, source, 0.95, asked)


def test_each_row_is_judged_by_the_stricter_of_its_own_limit_and_the_one_asked(season):
    path = SITE / "planned_with_limits.csv"
    answer = predicted(season, path, limit=8).answer
    assert answer["limit"].tolist() == [8, 3]
    assert answer["verdict"].tolist() == ["pass", "fail"]
    assert predicted(season, path).answer["limit"].tolist() == [10, 3]
    assert season.predict(pd.read_csv(path), limit=8).equals(answer)


def test_a_measured_breach_never_passes(season):
    found = predicted(season, SITE / "season.xlsx", limit="din-dwelling")
    answer = found.answer.set_axis(found.planned.lines)
    assert answer.loc[83, "limit"] == pytest.approx(8.1)
    assert answer.loc[83, ["verdict", "as_measured"]].tolist() == ["fail", "exceeds"]


def test_a_reading_that_is_only_a_bound_complies_only_if_that_is_certain(season):
    cells = ["0.5", ">0.5", ">0.3", "<0.2", "<0.6", "0.51", None]
    rows = pd.DataFrame({**FAR, "PPV (in/s)": cells})
    answer = season.predict(rows, limit=12.7)
    expected = ["complies", "exceeds", "undecided", "complies", "undecided", "exceeds", ""]
    assert answer["as_measured"].tolist() == expected
    assert (answer["verdict"] == "pass").tolist() == [each in ("complies", "") for each in expected]


def test_a_row_without_a_limit_has_no_verdict_and_other_limits_are_pointed_out(season):
    rows = pd.DataFrame({**FAR, "Limit": ["din-dwelling", None], "Airblast limit (dB)": 120})
    found = predicted(season, rows)
    assert found.answer["verdict"].tolist() == ["undecided", ""]
    assert "a limit on airblast cannot pass" in " ".join(found.notes)


def test_a_limit_that_cannot_be_read_is_refused(season):
    with pytest.raises(InputError, match="row 2 is wrong"):
        season.predict(pd.DataFrame({**FAR, "Limit": [5, "ask Sam"]}))
