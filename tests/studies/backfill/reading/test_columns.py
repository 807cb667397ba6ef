"""Columns that look like the binder, or like a factor, and are not."""

import numpy as np
import pandas as pd
import pytest

from studies.backfill.reading.layout import LAYOUT
from studies.records.reading import read_records


def log(**columns):
    """120 daily batches."""
    rng = np.random.default_rng(0)
    batches = pd.DataFrame({"Date": pd.date_range("2026-01-01", periods=120), **columns})
    rows = batches.merge(pd.DataFrame({"Age (days)": [7, 28]}), how="cross")
    return rows.assign(**{"UCS (kPa)": rng.uniform(300, 600, len(rows)).round()})


@pytest.mark.parametrize(
    ("binder", "part"),
    [
        ("Binder (%)", "Slag (% of binder)"),
        ("Binder (%)", "Fly ash in binder (%)"),
        ("Binder (%)", "Cement (% of binder)"),
        ("Cement (%)", "Slag (% of binder)"),
        ("Cement (%)", "Slag cement (%)"),
        ("Cement (%)", "Cement replacement (%)"),
        ("Slag binder (%)", "Sand (%)"),
    ],
)
def test_a_part_of_the_binder_is_not_taken_for_the_binder(binder, part):
    sheet = log(**{part: np.tile([0, 40, 70], 40), binder: np.tile([4, 6], 60)})
    assert read_records(sheet, LAYOUT).schema.roles["binder"] == binder


@pytest.mark.parametrize(
    ("heading", "numbers", "is_input"),
    [
        ("Stope", np.arange(120) % 3, False),
        ("Louhos", np.arange(120) // 10, False),
        ("Cement lot", np.arange(120) // 15, False),
        ("Tailings source", np.arange(120) // 15, True),
        ("Silo", np.arange(120) % 7, True),
        ("Supplier", np.arange(120) // 60, True),
    ],
)
def test_names_that_only_pass_through_a_log_are_no_inputs(heading, numbers, is_input):
    sheet = log(**{heading: [f"K{n}" for n in numbers], "Binder (%)": np.tile([4, 6], 60)})
    records = read_records(sheet, LAYOUT)
    assert (heading in records.schema.inputs, heading in records.unused) == (is_input, not is_input)
