"""Time comes from dates, else from numbers, else from a file that is not sorted."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from studies.backfill.reading.layout import LAYOUT as LAB
from studies.blasting.reading.layout import LAYOUT as SITE
from studies.findings import Decision, Decisions, at_level
from studies.records.planned import read_planned
from studies.records.reading import read_records

SLIPS = Path(__file__).parents[2] / "data" / "slips"
BLASTS = np.repeat(np.arange(20), 3).tolist()


@pytest.fixture
def season():
    return pd.read_csv(SLIPS / "site" / "one_house_rises.csv")


def points(records):
    return at_level(records.findings, "open")


def by_row(table, layout):
    """Each row's place in time and its group's name, under the table's own index."""
    records = read_records(table, layout)
    facts = pd.DataFrame({"time": records.times, "name": records.group_names}, table.index)
    return records.timing, facts.sort_index()


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("name", "layout", "dropped", "timing"),
    [
        ("site/one_house_rises", SITE, [], "dates"),
        ("site/one_house_rises", SITE, ["Shot No"], "dates"),
        ("site/one_house_rises", SITE, ["Date"], "numbers"),
        ("lab/plant", LAB, [], "dates"),
        ("lab/plant", LAB, ["Cast date"], "numbers"),
    ],
)
def test_shuffling_changes_neither_times_nor_names(name, layout, dropped, timing, seed):
    table = pd.read_csv(SLIPS / f"{name}.csv").drop(columns=dropped)
    before, after = by_row(table, layout), by_row(table.sample(frac=1, random_state=seed), layout)
    assert before[0] == after[0] == timing
    assert before[1]["time"].is_monotonic_increasing
    pd.testing.assert_frame_equal(before[1], after[1])


def test_a_sorted_sheet_says_nothing_of_time(season):
    undated = season.drop(columns=["Shot No", "Date"])
    assert by_row(undated, SITE)[0] == "file"
    ways = [undated.sort_values(by, ascending=up) for by in undated for up in (True, False)]
    found = [by_row(table, SITE) for table in ways]
    assert {timing for timing, _ in found} == {"none"}
    for _, facts in found:
        pd.testing.assert_frame_equal(facts, found[0][1])


def test_shuffling_does_not_part_blasts_that_only_their_charge_names(season):
    undated = season.drop(columns=["Shot No", "Date"]).sample(frac=1, random_state=0)
    groups = read_records(undated, SITE).groups
    assert pd.Series(groups).groupby(undated.index // 3).nunique().max() == 1


@pytest.mark.parametrize(
    ("labels", "timing"),
    [
        ([f"B{n}" for n in range(1, 21)], "numbers"),
        ([f"{n % 12 + 1}/{2025 + n // 12}" for n in range(20)], "numbers"),
        ([f"{1240 - 10 * (n % 3)}-{n // 3}" for n in range(20)], "file"),
        ([n % 18 for n in range(20)], "file"),
    ],
)
def test_only_one_series_of_numbers_gives_the_order(season, labels, timing):
    table = season.drop(columns="Date").assign(**{"Shot No": np.repeat(labels, 3)})
    records = read_records(table, SITE)
    assert (records.timing, records.order.tolist()) == (timing, list(range(60)))


def test_numbers_that_start_again_in_a_new_year_are_new_blasts(season):
    season.loc[57:, "Shot No"] = "B01"
    assert read_records(season, SITE).times.tolist() == BLASTS


@pytest.mark.parametrize("dropped", [[], ["Shot No"]])
@pytest.mark.parametrize(("blast", "year"), [(19, "2025"), (5, "2027"), (10, "2016")])
def test_a_blast_with_a_wrong_year_is_open(season, dropped, blast, year):
    rows = season.index // 3 == blast
    season.loc[rows, "Date"] = season["Date"].str.replace("2026", year)
    (point,) = points(read_records(season.drop(columns=dropped), SITE))
    assert point.lines == tuple(season.index[rows] + 2)


def test_one_row_with_a_wrong_year_keeps_its_blasts_place(season):
    season.loc[57, "Date"] = "2025-03-22"
    records = read_records(season, SITE)
    assert (records.times.tolist(), points(records)) == (BLASTS, [])


def test_a_long_pause_is_no_wrong_year(season):
    season.loc[30:, "Date"] = season["Date"].str.replace("2026", "2027")
    assert not points(read_records(season, SITE))


def test_an_undated_blast_goes_by_its_number(season):
    season.loc[27:29, "Date"] = None
    assert by_row(season.sample(frac=1, random_state=0), SITE)[1]["time"].tolist() == BLASTS


def test_day_and_month_are_told_by_the_numbers_or_asked(season):
    season["Date"] = np.repeat([f"{2 * (n % 5) + 1}/{n // 5 + 1}/2026" for n in range(20)], 3)
    shuffled = season.sample(frac=1, random_state=0)
    assert by_row(shuffled, SITE)[1]["time"].tolist() == BLASTS
    assert not points(read_records(shuffled, SITE))
    unnumbered = shuffled.drop(columns="Shot No")
    (point,) = points(read_records(unnumbered, SITE))
    day_first, month_first = (
        read_records(unnumbered, SITE, decisions=Decisions((way,))) for way in point.ways
    )
    assert not points(day_first) and not points(month_first)
    assert day_first.times.tolist() == (shuffled.index // 3).tolist() != month_first.times.tolist()


def test_dates_that_a_foreign_spreadsheet_turned_round(season):
    days = pd.to_datetime(season["Date"])
    stored, left_as_text = days.dt.strftime("%Y-%d-%m"), days.dt.strftime("%d/%m/%Y")
    season["Date"] = stored.where(days.dt.day <= 12, left_as_text)
    assert read_records(season, SITE).times.tolist() == BLASTS


def test_new_rows_take_the_records_order_of_day_and_month():
    may, schema = (
        SLIPS / "site" / "us_may.csv",
        read_records(SLIPS / "site" / "us_log.csv", SITE).schema,
    )
    dates = read_planned(may, schema, SITE).sheet.dates
    assert (dates.other_days, str(np.datetime64(int(dates.days[-1]), "D"))) == (None, "2026-05-11")
    unclear = read_records(may, SITE).schema
    assert read_planned(may, unclear, SITE).sheet.dates.other_days is not None
    settled = Decisions((Decision("column", "Date", "day first"),))
    days = read_planned(may, unclear, SITE, decisions=settled).sheet.dates.days
    assert str(np.datetime64(int(days[-1]), "D")) == "2026-11-05"
