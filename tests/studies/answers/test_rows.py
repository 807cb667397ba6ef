import pandas as pd
import pytest

from studies.answers.rows import as_inputs
from studies.records.records import Schema
from wrf import InputError


@pytest.mark.parametrize("age", [pd.Timedelta(days=7), pd.Timestamp("2026-03-01")])
def test_a_time_is_not_taken_for_a_number(age):
    schema = Schema("UCS", ["Age"], [], None, {"age": "Age"}, {})
    with pytest.raises(InputError, match="'Age' must be a number"):
        as_inputs(pd.DataFrame({"Age": [age]}), schema, [])
