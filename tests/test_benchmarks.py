"""The benchmark that puts a run together from its parts, which a change to a run can break."""

import numpy as np
import pytest

from benchmarks.real_tables import table_of_mixes
from benchmarks.strength_model.laboratory import AGE, BINDER, SOLIDS, TYPE, UCS, Laboratory, grid
from benchmarks.strength_model.real import default_run


@pytest.mark.slow
def test_a_run_without_its_files_learns_a_simulated_laboratory():
    laboratory = Laboratory()
    sheet = laboratory.sheet(grid(["GU"], [3, 5, 7, 9], [70, 74, 78]), np.random.default_rng(0))
    columns = [TYPE, BINDER, SOLIDS, AGE, UCS]
    table = table_of_mixes("simulated", sheet[columns], age=AGE, binder=BINDER, solids=SOLIDS)

    predicted = default_run(table).predictor.predict(table.X)["prediction"]

    np.testing.assert_allclose(predicted, laboratory.median(sheet), rtol=0.15)
