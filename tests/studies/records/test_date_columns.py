"""Of several columns of dates, the headings choose one, and never the order of the columns."""

import numpy as np
import pandas as pd
import pytest

from studies.backfill.reading.layout import LAYOUT as LAB
from studies.blasting.reading.layout import LAYOUT as SITE
from studies.findings import Decisions, at_level
from studies.records.dates import as_date
from studies.records.planned import read_planned
from studies.records.reading import read_records

FIRED = pd.Timestamp("2026-01-02") + pd.to_timedelta(np.repeat(np.arange(20), 3) * 7, "D")


def with_dates(table, true, other):
    """The table with the true dates and later ones, in each order of the two columns."""
    dates = {true: FIRED.astype(str), other: (FIRED + pd.Timedelta(days=25)).astype(str)}
    both = table.assign(**dates)
    return [both[[*names, *table]] for names in ((true, other), (other, true))]


@pytest.mark.parametrize(
    ("true", "other"),
    [
        ("Blast date", "Date entered"),
        ("Blast date", "Date"),
        ("Date", "Blast report date"),
        ("Date", "Shot loaded"),
        ("Fired on", "Calibration date"),
        ("Sprengdatum", "Datum"),
    ],
)
def test_the_heading_of_the_event_wins_and_then_a_bare_date(site, true, other):
    for table in with_dates(site, true, other):
        records = read_records(table, SITE)
        assert as_date(records.days[0]) == "2026-01-02"
        assert not at_level(records.findings, "open")
        assert read_planned(table, records.schema, SITE).sheet.dates.column == true


def test_dates_that_no_heading_singles_out_are_open_until_one_is_named(site):
    for table in with_dates(site, "Date done", "Date logged"):
        records = read_records(table, SITE)
        (point,) = at_level(records.findings, "open")
        assert point in read_planned(table, records.schema, SITE).findings
        for way, first in zip(point.ways, ("2026-01-02", "2026-01-27"), strict=True):
            settled = read_records(table, SITE, decisions=Decisions((way,)))
            assert as_date(settled.days[0]) == first
            assert not at_level(settled.findings, "open")


def test_columns_with_the_same_dates_raise_no_question(site):
    table = site.assign(**dict.fromkeys(["Blast date", "Event date"], FIRED.astype(str)))
    assert not at_level(read_records(table, SITE).findings, "open")


def test_a_lone_date_of_paperwork_gets_a_caution(site):
    records = read_records(site.assign(**{"Report date": FIRED.astype(str)}), SITE)
    assert any("'Report date'" in each.text for each in at_level(records.findings, "caution"))


def test_the_test_dates_show_the_order_of_day_and_month_in_the_cast_dates(lab):
    tested = pd.Timestamp("2026-03-02") + pd.to_timedelta(lab["Age"], "D")
    dates = {"Cast date": "03/02/2026", "Test date": tested.dt.strftime("%m/%d/%Y")}
    assert as_date(read_records(lab.assign(**dates), LAB).days[0]) == "2026-03-02"
