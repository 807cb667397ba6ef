"""A word in one cell does not hide the results in the cells around it."""

import pandas as pd
import pytest

from studies.backfill.reading.layout import LAYOUT as LAB
from studies.blasting.reading.layout import LAYOUT as SITE
from studies.findings import at_level
from studies.records.reading import read_records


def _with_components(site, *first_row):
    peaks = site.pop("PPV")
    for axis, cell in zip(("Tran", "Vert", "Long"), first_row, strict=True):
        site[f"{axis} (mm/s)"] = [cell, *peaks[1:]]
    return read_records(site, SITE)


@pytest.mark.parametrize("word", ["not measured", "lost", "n/a", "approx. 5", "5 approx"])
def test_a_word_on_one_axis_does_not_hide_a_high_reading(site, word):
    records = _with_components(site, 48, 52, word)
    assert len(records) == len(site) and records.y.max() >= 52 and 52 in records.y.tolist()


def test_an_unknown_word_on_one_axis_is_asked_about(site):
    records = _with_components(site, "lost", 52, "wobbly")
    assert any("wobbly" in each.text for each in at_level(records.findings, "open"))


def test_failures_are_stacked_whichever_word_comes_first():
    table = pd.DataFrame({"Cement (%)": range(2, 14), "UCS 28d (kPa)": range(200, 1400, 100)})
    table["UCS 7d (kPa)"] = table["UCS 28d (kPa)"] / 2
    table["UCS 1d (kPa)"] = ["not tested"] + ["crumbled"] * 11
    assert (read_records(table, LAB).censoring < 0).sum() == 11
