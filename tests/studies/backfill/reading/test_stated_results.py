import numpy as np
import pandas as pd
import pytest

from studies.backfill.changes import in_casting_order
from studies.backfill.reading.ages import check_one_age, read_age
from studies.backfill.reading.layout import LAYOUT
from studies.backfill.reading.results import CENSORING, DAY, LINE, NAME, RESULT, read_specimens
from studies.findings import Decisions, at_level
from studies.records.reading import read_records
from wrf import InputError

NEW_YEAR = 20089  # 1 January 2025


def log(**dates):
    ages = np.tile([7, 28], 12)
    batches = np.repeat(np.arange(12), 2)
    cast = np.datetime64("2025-01-01") + batches
    days = {"cast": cast.astype(str), "tested": (cast + ages).astype(str)}
    return pd.DataFrame(
        {
            "Batch": [f"B{batch}" for batch in batches],
            **{heading: days[which] for heading, which in dates.items()},
            "Binder (%)": 4 + batches % 3,
            "Age (days)": ages,
            "UCS (kPa)": 10 * ages + batches,
        }
    )


@pytest.fixture(scope="module")
def schema():
    return read_records(log(), LAYOUT).schema


@pytest.mark.parametrize(
    "dates",
    [
        {"Cast date": "cast"},
        {"Date": "cast"},
        {"Test date": "tested"},
        {"Test date": "tested", "Poured": "cast"},
        {"Break date": "tested", "Date": "cast"},
    ],
)
def test_a_row_is_dated_by_its_casting(dates, schema):
    days = NEW_YEAR + np.repeat(np.arange(12), 2)
    np.testing.assert_array_equal(read_records(log(**dates), LAYOUT).days, days)
    np.testing.assert_array_equal(read_specimens(log(**dates), schema).stated[DAY], days)


@pytest.mark.parametrize(
    ("text", "lines"),
    [
        (
            "Batch,Cast date,Binder (%),Age,Strength (MPa)\nB-01,2025-01-01,5,7,0.4\n"
            "b1,2025-01-01,5,28,\nB2,2025-01-02,3,7,<0.05\nB2,2025-01-02,3,28,too soft\n",
            [2, 3, 4, 5],
        ),
        (
            "Batch,Cast date,Binder (%),UCS 7d (kPa),UCS 28d (kPa)\nB-01,2025-01-01,5,400,\n"
            "B2,2025-01-02,3,<50,too soft\n",
            [2, 2, 3, 3],
        ),
    ],
    ids=["long", "wide"],
)
def test_planned_rows_keep_their_results_names_and_lines(text, lines, schema, tmp_path):
    (tmp_path / "planned.csv").write_text(text)
    specimens = read_specimens(tmp_path / "planned.csv", schema)
    stated = specimens.stated
    assert specimens.planned.X["Age (days)"].tolist() == [7, 28, 7, 28]
    np.testing.assert_allclose(stated[RESULT], [400, np.nan, 50, np.nan])
    assert stated[CENSORING].tolist() == [0, 0, -1, -1]
    assert stated[NAME].tolist() == ["B-01", "B-01", "B2", "B2"]
    assert (stated[DAY] - NEW_YEAR).tolist() == [0, 0, 1, 1]
    assert stated[LINE].tolist() == lines


def test_a_column_of_nothing_but_bounds_is_read(schema):
    rows = pd.DataFrame({"Binder (%)": 3, "Age": [7, 28], "Strength (kPa)": ["<50", None]})
    assert read_specimens(rows, schema).stated[CENSORING].tolist() == [-1, 0]


@pytest.mark.parametrize("heading", ["UCS 7d (kPa)", "Required UCS (kPa)", "Predicted UCS (kPa)"])
def test_another_strength_is_not_taken_for_the_rows_own(heading, schema):
    rows = pd.DataFrame({"Binder (%)": [4, 5], "Age (days)": 28, heading: [300, 400]})
    assert read_specimens(rows, schema).stated[RESULT].isna().all()


def test_a_pour_names_its_batch(schema):
    pours = log().rename(columns={"Batch": "Pour ID"})
    assert read_records(pours, LAYOUT).schema.group == "Pour ID"
    assert read_specimens(pours, schema).stated[NAME].tolist() == pours["Pour ID"].tolist()


def test_an_age_that_the_dates_exceed_is_open_and_meanwhile_the_dates_count():
    sheet = log(**{"Cast date": "cast", "Test date": "tested"})
    sheet.loc[[1, 3], "Test date"] = ["2025-02-20", "2025-02-01"]
    records = read_records(sheet, LAYOUT)
    (point,) = at_level(records.findings, "open")
    assert point.lines == (3,) and sorted(set(records.X["Age (days)"])) == [7, 28, 50]
    for way, oldest in zip(point.ways, (50, 28), strict=True):
        settled = read_records(sheet, LAYOUT, decisions=Decisions((way,)))
        assert settled.X["Age (days)"].max() == oldest and not at_level(settled.findings, "open")


def test_an_age_that_the_dates_fall_short_of_is_named():
    sheet = log(**{"Cast date": "cast", "Test date": "tested"})
    sheet.loc[1, "Test date"] = "2025-01-08"
    (found,) = at_level(read_records(sheet, LAYOUT).findings, "caution", "open")
    assert found.level == "caution" and found.lines == (3,)


@pytest.mark.parametrize(
    "results",
    [
        {"UCS 28d (kPa)": 420},
        {"UCS 28d (kPa)": 420, "Age (days)": 28},
        {"UCS 28d (kPa)": 420, "Required UCS 7d (kPa)": 170},
        {"UCS 28d avg (kPa)": 600, "UCS 28d min (kPa)": 420},
    ],
)
def test_results_of_one_age_may_have_it_in_their_heading(results, schema):
    found = read_specimens(pd.DataFrame({"Binder (%)": [5]} | results), schema)
    assert found.stated[RESULT].tolist() == [420] and found.planned.X["Age (days)"].item() == 28


@pytest.mark.parametrize(
    ("remark", "lines"),
    [("7d crushed at 14 days", [(2,)]), ("7d crushed at 28 days", [(2,)]), ("28d one chipped", [])],
)
def test_a_remark_that_names_a_later_age_is_open(remark, lines):
    sheet = log().assign(Remarks=[remark] * 2 + [""] * 22)
    points = at_level(read_records(sheet, LAYOUT).findings, "open")
    assert [each.lines for each in points] == lines
    settled = Decisions(tuple(way for each in points for way in each.ways))
    assert not at_level(read_records(sheet, LAYOUT, decisions=settled).findings, "open")


def test_a_column_of_nothing_but_unknown_words_is_open(schema):
    rows = pd.DataFrame({"Binder (%)": 3, "Age": [7, 28], "Strength (kPa)": ["cracked", None]})
    assert at_level(read_specimens(rows, schema).findings, "open")


def test_two_columns_that_could_be_the_results_are_refused(schema):
    rows = pd.DataFrame({"Binder (%)": 3, "Age": [28], "Result (kPa)": 400, "Cube (kPa)": 300})
    with pytest.raises(InputError, match="could each be what was measured"):
        read_specimens(rows, schema)


def test_results_with_a_unit_are_open_where_the_records_have_none():
    schema = read_records(log().rename(columns={"UCS (kPa)": "UCS"}), LAYOUT).schema
    rows = pd.DataFrame({"Binder (%)": 3, "Age": [28], "Strength (MPa)": 0.4})
    (point,) = at_level(read_specimens(rows, schema).findings, "open")
    assert "the records state no unit" in point.text


def test_a_minimum_of_something_else_is_no_result(schema):
    rows = pd.DataFrame({"Binder (%)": 3, "Age": [28], "UCS (kPa)": 400, "Min (mm)": 150})
    assert read_specimens(rows, schema).stated[RESULT].tolist() == [400]


@pytest.mark.parametrize(
    ("heading", "minimum", "result", "censoring"),
    [
        ("Min UCS", "0.4", 400, 0),
        ("Min UCS (MPa)", "400 kPa", 400, 0),
        ("Min UCS", "<0.1", 100, -1),
        ("Min UCS", "too soft", np.nan, -1),
    ],
)
def test_a_minimum_is_read_like_any_result(schema, heading, minimum, result, censoring):
    means, minima = [">0.9", "0.9", "0.9"], [minimum, "0.5", "0.6"]
    rows = pd.DataFrame({"Binder (%)": 3, "Age": 28, "UCS (MPa)": means, heading: minima})
    stated = read_specimens(rows, schema).stated
    np.testing.assert_allclose(stated[RESULT], [result, 500, 600])
    assert stated[CENSORING].tolist() == [censoring, 0, 0]


def test_dates_that_give_no_age_are_named():
    sheet = log(**{"Date": "cast", "Reported": "tested"}).drop(columns="Age (days)")
    assert any("No age is read" in note for note in read_records(sheet, LAYOUT).notes)


def test_dates_of_tests_under_a_bare_heading_do_not_part_a_batchs_ages():
    assert len(set(in_casting_order(read_records(log(Date="tested"), LAYOUT)).groups)) == 12


def test_dates_that_may_have_day_or_month_first_are_read_as_the_ages_say():
    sheet = log().query("`Age (days)` == 28")
    cast = pd.Timestamp("2025-01-04") + pd.to_timedelta(np.arange(12) % 8, "D")
    sheet["Cast date"] = cast.strftime("%d/%m/%Y")
    sheet["Test date"] = (cast + pd.Timedelta(days=28)).strftime("%d/%m/%Y")
    assert set(read_records(sheet, LAYOUT).X["Age (days)"]) == {28}


def test_records_with_no_age_cannot_tell_ages_apart(schema):
    ageless = read_records(log().drop(columns="Age (days)"), LAYOUT).schema
    table = read_specimens(log(), ageless).planned.sheet.table
    with pytest.raises(InputError, match="cannot tell those in 'Age"):
        check_one_age(table, ageless)
    assert "is not used" in check_one_age(table.take(np.array([0, 2])), ageless)[0]
    with pytest.raises(InputError, match="below zero"):
        read_age(-7, schema)
