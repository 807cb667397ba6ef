"""A result on another sheet, in a remark or in a note is asked about."""

import pandas as pd
import pytest
from openpyxl.comments import Comment

from studies.backfill.reading.layout import LAYOUT as LAB
from studies.backfill.reading.results import RESULT, read_specimens
from studies.blasting.check.measured import read_measured
from studies.blasting.model.scale import LogScale
from studies.blasting.reading.layout import LAYOUT as SITE
from studies.blasting.receptors import read_receptors
from studies.findings import NONE_SETTLED, Decisions, at_level
from studies.records.reading import read_records
from wrf.errors import InputError

PPV, UCS = "PPV (mm/s)", "UCS (MPa)"


def points(found):
    return at_level(found.findings, "open")


@pytest.fixture
def book(tmp_path):
    def write(**sheets):
        with pd.ExcelWriter(tmp_path / "book.xlsx") as writer:
            for name, table in sheets.items():
                table.to_excel(writer, sheet_name=name, index=False)
        return tmp_path / "book.xlsx"

    return write


@pytest.mark.parametrize("renamed", [{}, {PPV: "PVS (in/s)", "Distance (m)": "Dist (ft)"}])
def test_a_new_months_sheet_is_open_in_records_and_in_a_check(book, season, renamed):
    path = book(May=season[:54], June=season[54:].rename(columns=renamed))
    records = read_records(path, SITE, sheet="May")
    (point,) = points(records)
    assert "'June' is not read, and 6 of its rows" in point.text
    assert points(
        read_measured(path, LogScale(records.schema), "May", None, NONE_SETTLED, True)
    ) == [point]
    assert not points(read_records(path, SITE, sheet="May", decisions=Decisions(point.ways)))


@pytest.mark.parametrize("is_wide", [False, True])
def test_a_laboratorys_other_sheet_is_open(book, lab, is_wide):
    if is_wide:
        lab = lab.pivot(index=["Binder (%)", "Solids (%)"], columns="Age", values=UCS)
        lab = lab.add_suffix(" day (MPa)").reset_index()
    path = book(Old=lab[:-3], New=lab[-3:])
    records = read_records(path, LAB, sheet="Old")
    assert len(points(records)) == len(points(read_specimens(path, records.schema, "Old"))) == 1


@pytest.fixture
def log():
    """Forty dated batches of one recipe, with a result at two ages."""
    days = pd.date_range("2025-10-01", periods=40, freq="3D").strftime("%Y-%m-%d")
    rows = [
        (f"B{place:02d}", day, 5, age, round(0.1 * age**0.5 * (1 + place % 7 / 50), 3))
        for place, day in enumerate(days)
        for age in (7, 28)
    ]
    return pd.DataFrame(rows, columns=["Batch", "Cast date", "Binder (%)", "Age (days)", UCS])


def test_a_months_sheet_in_another_form_is_open(book, log):
    wide = pd.DataFrame({"Batch": ["B41", "B42"], "7 day": [0.2, 0.21], "28 day": [0.4, 0.41]})
    (point,) = points(read_records(book(Log=log, March=wide), LAB, sheet="Log"))
    assert "'March' is not read" in point.text


def test_a_few_columns_of_anothers_readings_are_open(book, season):
    theirs = pd.DataFrame({"Date": ["2026-11-30"], "Monitor": "Hill Farm", "Peak (mm/s)": 14.2})
    assert points(read_records(book(Log=season, Contractor=theirs), SITE, sheet="Log"))
    parts = pd.DataFrame({"Date": ["2026-11-30"], "Tran": 8.1, "Vert": 13.6, "Long": 7.2})
    assert points(read_records(book(Log=season, Consultant=parts), SITE, sheet="Log"))
    limits = theirs.rename(columns={"Peak (mm/s)": "Limit (mm/s)"})
    assert not points(read_records(book(Log=season, Permit=limits), SITE, sheet="Log"))


def test_a_few_higher_readings_in_an_added_column_are_open(season):
    season.loc[7, "2nd event"] = 2 * season[PPV][7]
    assert [point.lines for point in points(read_records(season, SITE))] == [(9,)]


def test_a_log_that_goes_on_to_the_right_is_refused(log, tmp_path):
    both = pd.concat([log[:40], log[40:].reset_index(drop=True)], axis=1)
    both.to_csv(tmp_path / "log.csv", index=False)
    with pytest.raises(InputError, match="side by side"):
        read_records(tmp_path / "log.csv", LAB, target=UCS)


@pytest.mark.parametrize("heading", ["", "Spare"])
def test_a_lower_result_under_a_heading_that_says_nothing_is_open(text, log, heading):
    log.loc[[71, 79], heading] = 0.3
    (point,) = points(read_records(text(log), LAB))
    assert point.lines == (73, 81)


@pytest.mark.parametrize(("comment", "lines"), [("Certificate says 0.3 MPa", [(5,)]), ("Seen", [])])
def test_a_comment_on_a_cell_is_a_remark(workbook, log, comment, lines):
    def commented(sheet):
        sheet["E5"].comment = Comment(comment, "Laboratory")

    records = read_records(workbook(log.to_dict("list"), commented), LAB)
    assert [point.lines for point in points(records)] == lines


def test_a_january_that_keeps_the_old_year_is_open(log):
    log["Cast date"] = log["Cast date"].str.replace("2026", "2025")
    (point,) = points(read_records(log, LAB))
    assert point.lines == tuple(range(64, 82))


def test_leaving_out_an_early_specimen_covers_no_later_age(log):
    log[UCS] = log[UCS].astype(object)
    log.loc[0, UCS] = "cracked"
    way = points(read_records(log, LAB))[0].ways[-1]
    assert way.covers == ("B00, age 7",)
    log.loc[1, UCS] = "cracked"
    (point,) = points(read_records(log, LAB, decisions=Decisions((way,))))
    assert point.lines == (3,)


def test_a_plan_a_summary_and_a_selection_are_no_more_records(book, season):
    summary = season.groupby("Shot No")[PPV].mean().reset_index()
    plan = season[:3].assign(**{PPV: None, "Shot No": "B99"})
    path = book(Log=season, Plan=plan, Summary=summary, Highest=season.nlargest(5, PPV))
    assert not points(read_records(path, SITE, sheet="Log"))


def test_a_refusal_of_several_sheets_says_what_can_be_done(book, season):
    with pytest.raises(InputError, match=r'sheet = "NAME" in site.toml'):
        read_records(book(May=season, June=season), SITE)
    houses = pd.DataFrame({"Name": ["Farm"], "Distance (m)": [400], "Limit (mm/s)": [5]})
    with pytest.raises(InputError, match="a file of its own") as refusal:
        read_receptors(
            book(North=houses, South=houses), LogScale(read_records(season, SITE).schema)
        )
    assert "--sheet" not in str(refusal.value)


@pytest.mark.parametrize(
    ("remark", "is_open"),
    [
        ("clipped - over range, true peak higher", True),
        ("geophone maxed out", True),
        ("actual reading > shown", True),
        ("re-read from the waveform as 18.4 mm/s", True),
        ("wind > 8 m/s", False),
        ("higher bench", False),
        ("limit here is 25 mm/s", False),
        ("not clipped", False),
        ("0.2 mm/s from traffic before the shot", False),
    ],
)
def test_a_remark_that_a_reading_may_be_too_low_is_open(season, remark, is_open):
    table = season.assign(Remarks=pd.Series({4: remark}))
    found = points(read_records(table, SITE))
    assert [point.lines for point in found] == [(6,)] * is_open
    for way in (way for point in found for way in point.ways):
        assert not points(read_records(table, SITE, decisions=Decisions((way,))))


@pytest.mark.parametrize(("remark", "count"), [("retest gave 200 kPa", 1), ("soft top", 0)])
def test_a_remark_with_a_lower_strength_is_open(lab, remark, count):
    assert len(points(read_records(lab.assign(Remarks=pd.Series({4: remark})), LAB))) == count


@pytest.mark.parametrize(
    ("note", "count"),
    [("The school read 18.4 mm/s on 3 May", 1), ("The permit allows 18 mm/s at the school", 0)],
)
def test_a_note_that_mentions_a_high_reading_is_open(text, season, note, count):
    path = text(pd.concat([season, pd.DataFrame({"Shot No": [note]})]))
    found = points(read_records(path, SITE))
    ways = tuple(point.ways[0] for point in found)
    assert len(found) == count and not points(read_records(path, SITE, decisions=Decisions(ways)))


def test_a_numbered_second_strength_is_a_further_cylinder(lab):
    records = read_records(lab.assign(**{"UCS 2 (MPa)": lab[UCS] * 0.9}), LAB)
    assert records.y[:2].tolist() == [lab[UCS][0], lab[UCS][0] * 0.9]
    assert len(records) == 2 * len(lab) and not points(records)


def test_the_weakest_cylinder_is_judged_where_only_it_and_the_mean_are_given(lab):
    results = {"UCS 7d (MPa)": 0.5, "UCS 28d avg (MPa)": 0.6, "UCS 28d min (kPa)": 410}
    batch = pd.DataFrame({"Binder (%)": [5], "Solids (%)": 74} | results)
    found = read_specimens(batch, read_records(lab, LAB).schema)
    assert found.stated[RESULT].tolist() == pytest.approx([0.5, 0.41])


def test_a_sheet_that_goes_on_without_headings_is_open(book, season, log):
    for table, layout in ((season, SITE), (log, LAB)):
        path = book(Log=table[:-6])
        with pd.ExcelWriter(path, "openpyxl", mode="a") as writer:
            table[-6:].to_excel(writer, sheet_name="More", index=False, header=False)
            table[:6].to_excel(writer, sheet_name="Copy", index=False, header=False)
            pd.DataFrame([[1, 2], [3, 4]]).to_excel(
                writer, sheet_name="Sums", index=False, header=False
            )
        (point,) = points(read_records(path, layout))
        assert "'More' is not read, and 6 of its rows" in point.text
