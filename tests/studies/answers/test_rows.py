"""A model called in Python reads a table as the command and the served model do."""

import pandas as pd
import pytest
from driving import CLEAN, fitted

from studies import backfill, ppv
from studies.answers.rows import as_inputs, predict_planned
from studies.records.reading import read_records
from studies.records.records import Schema
from wrf import InputError, WeightedForestRegressor


@pytest.mark.parametrize("age", [pd.Timedelta(days=7), pd.Timestamp("2026-03-01")])
def test_a_time_is_not_taken_for_a_number(age):
    schema = Schema("UCS", ["Age"], [], None, {"age": "Age"}, {})
    with pytest.raises(InputError, match="'Age' must be a number"):
        as_inputs(pd.DataFrame({"Age": [age]}), schema, [])


LAYOUT = backfill.STUDY.layout
TESTS = backfill.STUDY.simulate(0).assign(**{"Curing temperature (°C)": 20})
AGE = "Curing age (days)"


@pytest.fixture(scope="module")
def predictor():
    records = read_records(TESTS, LAYOUT)
    forest = WeightedForestRegressor(10, 6, weighting="uniform", random_state=0)
    forest.fit(records.X, records.y, groups=records.groups)
    return backfill.STUDY.field().fit(records, forest, seed=0, n_jobs=1)


@pytest.fixture
def planned():
    mixes = TESTS.iloc[[1, 1]].drop(columns=[AGE, "UCS (MPa)"]).set_axis(["cool", "warm"])
    return mixes.assign(**{"Curing age (weeks)": 4, "Curing temperature (°C)": [20, 35]})


def test_other_units_and_a_changed_condition_get_the_commands_answer(predictor, planned):
    by_command = predict_planned(predictor, LAYOUT, planned, 0.95, {})
    answer = predictor.predict(planned)
    pd.testing.assert_frame_equal(answer, by_command.answer.set_axis(planned.index))
    assert list(answer["outside"]) == [False, True]
    assert answer["lower"].iloc[0] == predictor.predict(TESTS.iloc[[1]])["lower"].iloc[0]
    notes = predictor.cautions(planned)
    assert set(notes) == set(by_command.notes[:-2])  # the command adds a count, and the target
    assert any("converted from weeks" in note for note in notes)
    assert any("always 20" in note for note in notes)


def test_a_cell_that_is_no_number_in_another_unit_is_refused(predictor, planned):
    with pytest.raises(InputError, match="Row 2"):
        predictor.predict(planned.assign(**{"Curing age (weeks)": [4, "soon"]}))


def test_a_blast_in_feet_with_another_hole_gets_the_commands_answer():
    layout = ppv.STUDY.layout
    predictor = fitted(
        read_records(pd.read_csv(CLEAN).assign(**{"Hole diameter (mm)": 102}), layout)
    )
    planned = pd.DataFrame(
        {"Distance (ft)": 1200, "Charge per delay (kg)": 100, "Hole diameter (mm)": [102, 250]}
    )
    by_command = predict_planned(predictor, layout, planned, 0.95, {})
    pd.testing.assert_frame_equal(predictor.predict(planned), by_command.answer)
    assert list(by_command.answer["outside"]) == [False, True]
    assert set(predictor.cautions(planned)) == set(by_command.notes[:-2])
