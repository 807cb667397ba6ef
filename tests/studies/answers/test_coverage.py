import pandas as pd
import pytest

from studies.answers.coverage import describe_coverage


@pytest.mark.parametrize(("row_count", "may_be_chance"), [(250, True), (2000, False)])
def test_a_shortfall_is_put_down_to_chance_only_if_a_test_allows_it(row_count, may_be_chance):
    rows = [("all rows", 5000, 0.95), ("Gate", row_count, 0.932)]
    sentence = describe_coverage(pd.DataFrame(rows, columns=["where", "rows", "coverage"]))[-1]
    assert "least often for Gate" in sentence and ("chance" in sentence) == may_be_chance
