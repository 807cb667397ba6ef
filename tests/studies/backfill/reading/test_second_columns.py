"""A second column of ages or of strengths is read, or asked about."""

import numpy as np
import pandas as pd
import pytest

from studies.backfill.reading.layout import LAYOUT
from studies.backfill.reading.results import RESULT, read_specimens
from studies.findings import Decisions, at_level
from studies.records.reading import read_records

AGE = "Age (days)"
NOISE = np.random.default_rng(0).normal(1, 0.05, (3, 20))
WIDE = pd.DataFrame(
    {
        "Batch": [f"B{each}" for each in range(20)],
        "Binder (%)": np.tile([5, 5.2], 10),
        "UCS 7d (kPa)": (300 * NOISE[0]).round(),
        "UCS 28d (kPa)": (600 * NOISE[1]).round(),
    }
)
DUPLICATES = np.r_[(600 * NOISE[2, 1:]).round(), 410]
LONG = WIDE.set_axis(["Batch", "Binder (%)", 7, 28], axis=1).melt(
    ["Batch", "Binder (%)"], var_name=AGE, value_name="UCS (kPa)"
)


def open_points(read):
    return at_level(read.findings, "open")


@pytest.mark.parametrize("heading", ["Actual age", "True age (days)", "Days to break", "Days held"])
def test_a_later_age_in_a_second_column_is_asked_about(heading):
    sheet = LONG.assign(**{heading: [7] * 20 + [29] * 19 + [56]})
    (point,) = open_points(read_records(sheet, LAYOUT))
    assert list(point.lines) == [41]
    settled = Decisions(point.ways[:1])
    records = read_records(sheet, LAYOUT, decisions=settled)
    assert not open_points(records)
    assert records.X[AGE].tolist()[-2:] == [28, 56]
    assert heading not in records.X
    assert open_points(read_specimens(sheet, records.schema))
    assert not open_points(read_specimens(sheet, records.schema, decisions=settled))
    assert read_records(sheet, LAYOUT, decisions=Decisions(point.ways[1:])).X[AGE].max() == 28


@pytest.mark.parametrize("heading", ["Design age", "Cement age (days)", "Stope cycle (days)"])
def test_another_period_is_not_the_age(heading):
    assert not open_points(read_records(LONG.assign(**{heading: [40, 60] * 20}), LAYOUT))


@pytest.mark.parametrize("heading", ["Duplicate", "Dup", "Repeat", "Replicate", "UCS 28d dup"])
def test_a_duplicate_is_a_specimen(heading):
    records = read_records(WIDE.assign(**{heading: DUPLICATES}), LAYOUT)
    assert set(records.X) == {"Binder (%)", AGE}
    assert records.X[AGE][records.y == 410].tolist() == [28]


@pytest.mark.parametrize("heading", ["Retest", "Other lab", "Check (kPa)"])
@pytest.mark.parametrize("sheet", [WIDE, LONG[LONG[AGE] == 28]], ids=["wide", "long"])
def test_unexplained_numbers_like_the_strengths_are_asked_about(sheet, heading):
    sheet = sheet.assign(**{heading: DUPLICATES})
    (point,) = open_points(read_records(sheet, LAYOUT))
    settled = Decisions(point.ways[:1])
    records = read_records(sheet, LAYOUT, decisions=settled)
    assert records.y[-1] == 410
    assert heading not in records.X
    assert read_specimens(sheet, records.schema, decisions=settled).stated[RESULT].iloc[-1] == 410
