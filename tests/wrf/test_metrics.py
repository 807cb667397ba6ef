import math

import numpy as np
import pandas as pd
import pytest

from wrf.errors import InputError
from wrf.metrics import rank_scores, score

pytestmark = pytest.mark.filterwarnings("error")


def test_scores_match_values_worked_by_hand():
    scores = score([2, 4, 6, 8], [3, 4, 6, 9])
    expected = {"r2": 0.9, "rmse": 0.5**0.5, "mae": 0.5, "vaf": 95, "a20": 0.75, "r": 20 / 420**0.5}
    assert scores == pytest.approx(expected)
    assert {type(value) for value in scores.values()} == {float}


def test_a20_is_measured_over_predicted_with_both_ends_included():
    assert score([0.8, 1.2, 3.6, -1.2, 0], [1, 1, 3, -1, 0])["a20"] == 1
    assert score([1, 1.21, 1, -1], [0.8, 1, 0, 1])["a20"] == 0


def test_undefined_scores_are_nan():
    constant_target = score([0.1] * 3, [1, 2, 3])
    assert [name for name, v in constant_target.items() if math.isnan(v)] == ["r2", "vaf", "r"]
    assert [name for name, v in score([1, 2, 3], [0.1] * 3).items() if math.isnan(v)] == ["r"]


def test_rows_pair_by_position_and_must_be_equally_many():
    assert score(pd.Series([1, 2], index=[1, 0]), pd.DataFrame([1, 2]))["rmse"] == 0
    with pytest.raises(InputError, match="1 predictions of 2"):
        score([1, 2], [1])


def test_rank_scores_reproduce_the_published_tables(shared):
    published = pd.read_csv(shared / "rank_tables.csv")
    assert len(published) == 194
    for _, rows in published.groupby("table"):
        table = rows.pivot(index="model", columns=["split", "metric"])
        assert rank_scores(table["value"]).to_dict() == table["score"].to_dict()


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (["rmse", "test_rmse", "RMSE (mm/s)", "Train MAE"], [4, 3, 3, 2]),
        (["R²", "R^2", "r", "VAF (%)", "a20-index", "a-20"], [3, 4, 4, 2]),
    ],
)
def test_ties_share_a_score_and_nan_comes_last(names, expected):
    scores = rank_scores(pd.DataFrame({name: [1, 2, 2, np.nan] for name in names}))
    assert scores.to_dict("list") == dict.fromkeys(names, expected)


def test_an_unknown_metric_is_refused():
    with pytest.raises(InputError, match="seconds"):
        rank_scores(pd.DataFrame({"seconds": [1, 2]}))
