"""No way in which a row can vanish lets a check say that the limits are met."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from driving import SITE, SLIPS, answer, call, for_use

from studies import ppv
from studies.blasting.check.compliance import check_readings
from studies.blasting.present.printouts import compliance_page
from studies.blasting.present.tables import by_blast, check_tables, every_reading
from studies.findings import Decision, Decisions, at_level
from studies.spec.provenance import Provenance

SHEETS, RECEPTORS = SLIPS / "site", SITE / "receptors.csv"
JANUARY = {"start": "2026-01-01", "end": "2026-01-31"}
MARCH = {"start": "2026-03-01", "end": "2026-03-31"}
PPV = "PPV (mm/s)"
HOUSES = pd.DataFrame({"Name": ["Hill Farm", "Rose Cottage"], "Limit (mm/s)": 10})


@pytest.fixture(scope="module")
def sheet():
    table = pd.read_excel(SITE / "season.xlsx", engine="openpyxl")
    return table.assign(Date=table["Date"].dt.strftime("%Y-%m-%d")).astype(object)


def check(data, limit=None, *, settled=(), fitted=None, **asked):
    provenance = replace(Provenance(), decisions=Decisions(tuple(settled)))
    return check_readings(data, limit, fitted=fitted, provenance=provenance, **asked)


def changed(table, rows, column, value):
    table = table.copy()
    table.loc[rows, column] = value
    return table


def row_of(table, blast, monitor):
    return table.index[(table["Shot No"] == blast) & (table["Monitor"] == monitor)]


def log(rng, monitors=("Hill Farm", "Rose Cottage"), blasts=24):
    """Three months under a limit of 10."""
    days = pd.date_range("2026-02-01", "2026-04-30", blasts).strftime("%Y-%m-%d")
    rows = [(f"B{at + 1}", day, name) for at, day in enumerate(days) for name in monitors]
    table = pd.DataFrame(rows, columns=["Shot No", "Date", "Monitor"])
    return table.assign(**{PPV: rng.uniform(1, 8, len(rows)).round(2)}).astype(object)


@pytest.mark.parametrize("month", [JANUARY, {"start": "2026-05-01"}])
def test_a_clean_month_complies_and_names_the_house_that_is_never_monitored(season, month):
    found = season.check(SITE / "season.xlsx", receptors=RECEPTORS, **month)
    assert found.status == "complies" and found.undecided.empty
    assert not at_level(found.findings, "open", "caution")
    assert "Never monitored: New Bungalow." in found.summary


@pytest.mark.parametrize("name", ["hash", "wrong_year", "unmonitored"])
@pytest.mark.parametrize("studied", [True, False])
def test_a_breach_that_slipped_out_of_march_is_not_met(season, name, studied):
    data = SHEETS / f"season_{name}.csv"
    found = check(data, receptors=RECEPTORS, fitted=season if studied else None, **MARCH)
    assert found.status != "complies"
    assert "Rose Cottage" in found.summary[1]


def test_the_records_show_a_house_or_a_blast_that_the_month_lacks(season, sheet):
    january = sheet[sheet["Date"] < "2026-02"]
    no_house = season.check(january[january["Monitor"] != "Old Chapel"], receptors=RECEPTORS)
    assert (no_house.status, set(no_house.missed["receptor"])) == ("undecided", {"Old Chapel"})
    no_blast = season.check(january[january["Shot No"] != "B004"], receptors=RECEPTORS)
    assert (no_blast.status, set(no_blast.missed["blast"])) == ("undecided", {"B004"})
    empty = season.check(sheet[sheet["Date"] > "2026-02"], receptors=RECEPTORS, **JANUARY)
    assert (empty.status, len(empty.missed)) == ("undecided", 27)


def test_a_roving_monitor_does_not_prevent_met():
    table = log(np.random.default_rng(0))
    seldom = (table["Monitor"] == "Rose Cottage") & (table.index % 8 != 1)
    found = check(table[~seldom], receptors=HOUSES)
    assert found.status == "complies"
    assert "Only at times monitored: Rose Cottage." in found.summary


def test_a_missed_reading_is_found_without_the_blasts_numbers():
    table = log(np.random.default_rng(0)).drop(columns="Shot No")
    assert check(table, 10).status == "complies"
    assert check(table.drop(index=7), 10).missed["date"].tolist() == [table["Date"][7]]


def test_a_monitor_of_another_name_is_not_the_churchs_until_the_user_says_so():
    street = {"data": SHEETS / "street.csv", "receptors": SHEETS / "street_receptors.csv"}
    found = check(**street)
    assert found.status == "undecided" and found.exceedances.empty
    ways = [point.ways for point in at_level(found.findings, "open")]
    elsewhere = check(**street, settled=[way[-1] for way in ways])
    assert elsewhere.undecided.empty and elsewhere.status == "undecided"
    said = check(**street, settled=[Decision("name", "Flats", "Old Church")])
    flats = pd.read_csv(street["data"]).query("Monitor == 'Flats'")
    assert said.exceedances["line"].tolist() == (flats.index[flats[PPV] > 12] + 2).tolist() != []


def test_a_second_spelling_is_asked_about_without_receptors_too():
    (point,) = at_level(check(SHEETS / "two_spellings.csv", 500).findings, "open")
    found = [check(SHEETS / "two_spellings.csv", 500, settled=[way]) for way in point.ways]
    assert [each.status for each in found] == ["complies", "undecided"]
    assert not any(at_level(each.findings, "open") for each in found)


def test_the_records_order_of_day_and_month_holds_and_with_none_it_is_open():
    may = {"receptors": SHEETS / "us_receptors.csv", "start": "2026-05-01", "end": "2026-05-31"}
    found = for_use(ppv.STUDY, SHEETS / "us_log.csv").check(SHEETS / "us_may.csv", **may)
    assert (found.status, found.exceedances["reading"].tolist()) == ("exceeds", [1.42])
    alone = check(SHEETS / "us_may.csv", **may)
    assert alone.status == "undecided" and 9 in set(alone.undecided["line"])
    (point,) = at_level(alone.findings, "open")
    outcomes = {check(SHEETS / "us_may.csv", settled=[way], **may).status for way in point.ways}
    assert outcomes == {"complies", "exceeds"}


def test_a_blank_component_may_have_been_the_largest():
    may = pd.read_csv(SHEETS / "us_may.csv")
    found = check(changed(may, 7, "Vert (in/s)", None), "osmre")
    assert "scaled-distance rule" in " ".join(found.notes)
    assert (found.status, found.undecided["line"].tolist()) == ("undecided", [9])


def test_a_weighted_reading_is_not_weighted_again(season):
    found = season.check(SHEETS / "weighted_fr.csv", "france-1994")
    assert found.exceedances["limit"].tolist() == [10, 10]
    unsaid = pd.DataFrame({"Monitor": ["Hill Farm"], PPV: 15, "Frequency (Hz)": 60})
    (point,) = at_level(check(unsaid, "france-1994").findings, "open")
    outcomes = [check(unsaid, "france-1994", settled=[way]).status for way in point.ways]
    assert outcomes == ["exceeds", "complies"]


def test_a_share_of_the_blasts_is_for_each_year(season):
    found = season.check(SHEETS / "two_years.csv", "as2187-sensitive")
    assert found.status == "exceeds"
    assert found.shares[["year", "over"]].to_numpy().tolist() == [["2025", 0], ["2026", 4]]


def test_a_sign_in_a_cells_format_makes_it_a_bound(season):
    assert season.check(SHEETS / "sign_in_format.xlsx", 50).status == "undecided"


def test_a_first_row_with_no_number_is_not_taken_for_a_row_of_units(tmp_path):
    table, path = log(np.random.default_rng(0), monitors=["Hill Farm"]), tmp_path / "log.csv"
    changed(table, 0, PPV, "see trace").to_csv(path, index=False)
    assert check(path, 10).undecided["line"].tolist() == [2]


def test_a_blank_limit_does_not_hide_a_breach():
    table = changed(log(np.random.default_rng(0)), 7, PPV, 12.5)
    assert check(changed(table.assign(Limit=10.0), 7, "Limit", None)).status == "undecided"
    houses = HOUSES.assign(**{"Limit (mm/s)": [10, None]})
    (point,) = at_level(check(table, receptors=houses).findings, "open")
    assert point.lines == (9,)
    assert check(table, receptors=houses, settled=point.ways).status == "complies"


@pytest.mark.parametrize("cell", [12.5, ">8", "fault", None])
def test_a_reading_that_may_be_over_is_undecided_though_its_limit_is_blank(cell):
    table = changed(log(np.random.default_rng(0)).assign(Limit=10.0), 7, "Limit", None)
    result = check(changed(table, 7, PPV, cell))
    assert result.status == "undecided" and result.undecided["line"].tolist() == [9]
    assert "line 9" in " ".join(result.gaps)


@pytest.mark.parametrize("reading", [3, 12.5])
def test_an_undated_reading_is_never_counted_as_complying_in_a_period(reading):
    table = changed(log(np.random.default_rng(0)), [22, 23], "Date", None)
    result = check(changed(table, 22, PPV, reading), 10, **MARCH)
    assert result.status == "undecided" and result.undecided["line"].tolist() == [24, 25]
    assert "as no date can be read" in " ".join(result.gaps)


def test_vibration_and_airblast_share_the_tables_of_months_and_of_every_reading():
    table = log(np.random.default_rng(0)).assign(**{"Airblast (dB)": 110})
    result = check(changed(table, 3, "Airblast (dB)", 140), ["10 mm/s", "133 dB"])
    readings, months = every_reading(result), check_tables(result)["By month and receptor"]
    assert len(readings) == len(table) and {"reading (mm/s)", "reading (dB)"} <= set(readings)
    assert readings["line"][readings["status"] == "exceeds"].tolist() == [5]
    assert len(months) == 6 and months["over"].sum() == 1 and "140" in set(months["highest (dB)"])


def test_a_limit_on_the_vector_sum_is_not_met_by_a_component_just_under_it():
    table = pd.DataFrame({"Monitor": "Hill Farm", PPV: [2, 4.5]})
    assert check(table, "5 vector sum").readings["status"].tolist() == ["complies", "undecided"]
    for total, status in ((4.9, "complies"), (5.5, "exceeds")):
        assert check(table.assign(**{"PVS (mm/s)": [3, total]}), "5 vector sum").status == status


def test_a_vector_sum_with_no_unit_takes_that_of_its_reading(season):
    table = pd.DataFrame({"Monitor": "Hill Farm", "PPV (in/s)": [0.1, 0.18], "PVS": [0.12, 0.25]})
    found = check(table, "5 mm/s vector sum", fitted=season)
    assert found.readings["status"].tolist() == ["complies", "exceeds"]


@pytest.mark.parametrize(("means", "blast"), [("left out", "B3"), ("Left out", "b3")])
def test_a_blast_that_is_left_out_of_the_records_is_not_judged(means, blast):
    left_out = Decision("rows", "PPV far below the site's law", means, (blast,))
    found = check(log(np.random.default_rng(0)), 10, settled=[left_out])
    assert (found.status, set(found.undecided["blast"])) == ("undecided", {"B3"})


@pytest.mark.parametrize("seed", range(12))
def test_blanking_or_garbling_a_breach_never_gives_met(seed, tmp_path):
    rng = np.random.default_rng(seed)
    table = log(rng, monitors=("Hill Farm", "Rose Cottage")[: 1 + seed % 2])
    asked = {"limit": 10} if seed % 4 < 2 else {"receptors": HOUSES}
    if seed % 3 == 0:
        table = table[table["Date"].str.startswith("2026-03")].reset_index(drop=True)
    row = rng.choice(table.index[table["Date"].str.startswith("2026-03")])
    day, blast = table["Date"][row], table["Shot No"][row]
    slips = {
        PPV: ["", "-", "n/a", "1z.5", "#REF!", "see trace", "9999", "12,5,"],
        "Monitor": ["", "?", "Hil Frm", "Rose", "M7", "Total"],
        "Date": ["", "?", "2025" + day[4:], "2027" + day[4:], "2026-33-14", "2062" + day[4:]],
        "Shot No": ["", f"#{blast[1:]}", f"# {blast}", "Total", "Max", "B1", "B999"],
    }
    assert check(table, **asked, **MARCH).status == "complies"
    for column, values in slips.items():
        value, path = rng.choice(values), tmp_path / "march.csv"
        changed(changed(table, row, PPV, 12.5), row, column, value).to_csv(path, index=False)
        assert check(path, **asked, **MARCH).status != "complies", (column, value)


@pytest.mark.parametrize(
    ("column", "value"),
    [("Monitor", "Rose Cott."), ("Date", "2025-01-10"), (PPV, 0.11), (PPV, "smudged")],
)
def test_each_way_settles_its_open_point(season, sheet, column, value):
    row = row_of(sheet, "B008", "Rose Cottage")
    table = changed(sheet, row, column, value).drop(columns="Airblast (dB)")
    asked = {"receptors": RECEPTORS, "fitted": season, **JANUARY}
    found = check(table, **asked)
    assert (found.status, found.undecided["line"].tolist()) == ("undecided", [row[0] + 2])
    (point,) = at_level(found.findings, "open")
    assert point.ways
    for way in point.ways:
        assert not at_level(check(table, settled=[way], **asked).findings, "open"), way


def test_airblast_is_judged_beside_vibration(sheet):
    loud = changed(sheet, row_of(sheet, "B001", "Hill Farm"), "Airblast (dB)", 135)
    found = check(loud, receptors=RECEPTORS, **JANUARY)
    assert found.status == "exceeds" and found.exceedances.empty
    assert found.summary[1].endswith("2026-01-03, blast B001: 135 dB, over the limit of 133 dB.")
    blank = changed(sheet, row_of(sheet, "B001", "Hill Farm"), "Airblast (dB)", None)
    found = check(blank, receptors=RECEPTORS, **JANUARY)
    assert found.status == "undecided"
    assert by_blast(found)["readings missed"].iloc[0] == "Hill Farm (airblast)"


def test_airblast_with_no_trigger_is_met_only_once_the_user_says_so(sheet):
    asked = {"receptors": RECEPTORS, **JANUARY}
    assert check(sheet, **asked).verdict == "The limits are met for vibration."
    (point,) = at_level(check(sheet, airblast=True, **asked).findings, "open")
    assert check(sheet, settled=point.ways, **asked).verdict == "The limits are met."


def test_the_monthly_page_needs_no_study_and_shows_no_option(tmp_path):
    page, data = tmp_path / "march.html", SITE / "season_no_distance.xlsx"
    (tmp_path / "site.toml").write_text('[airblast]\nlimit = "130 dB"\n')
    words = ("check", "--data", data, "--receptors", RECEPTORS, "--home", tmp_path)
    found = answer(*words, "--from", MARCH["start"], "--to", MARCH["end"], "--output", page)
    assert found["exceedances"][0]["distance"] == pytest.approx(365, abs=1)
    assert found["exceedances"][0]["side"] == 0
    assert {each["receptor"] for each in found["airblast"]["exceedances"]} == {"Weighbridge"}
    text = re.sub(r"<style>.*?</style>|<[^>]*>", " ", page.read_text(), flags=re.S)
    assert "Blast vibration and airblast" in text and "2026-03-31: 9." in text
    assert not re.search(r"--[a-z]|python|site\.toml", text)
    assert "36" not in text.partition("How this was checked")[2].partition("Checked by")[0]
    assert call(*words).stdout.startswith("The limits are not met.")


def test_a_page_with_open_points_tells_nobody_what_to_type(sheet):
    table = changed(sheet, row_of(sheet, "B008", "Rose Cottage"), "Monitor", "Rose Cott.")
    page = compliance_page(check(table, receptors=RECEPTORS, **JANUARY), None)
    assert "Rose Cott." in page and "site.toml" not in page


def test_the_sites_airblast_is_doubted_in_a_check_and_named_beside_a_charge(sheet, tmp_path):
    (row,) = row_of(sheet, "B008", "Rose Cottage")
    changed(sheet, row, "Airblast (dB)", 92).to_csv(tmp_path / "log.csv", index=False)
    (tmp_path / "site.toml").write_text('data = "log.csv"\n[airblast]\nlimit = "140 dB"\n')
    found = answer("check", "--receptors", RECEPTORS, "--home", tmp_path)["airblast"]
    assert [each["line"] for each in found["undecided"] if "far below" in each["why"]] == [row + 2]
    notes = answer("charge", "--distance", 400, "--limit", 5, "--home", tmp_path)["notes"]
    assert "limit on airblast is not applied" in " ".join(notes)


@pytest.mark.parametrize(
    ("blast", "wrong_date", "period"),
    [("B24", "2027-04-30", {"end": "2026-04-30"}), ("B12", "2026-04-13", MARCH)],
)
def test_a_misdated_breach_is_found_though_the_sheet_is_sorted_by_date(blast, wrong_date, period):
    """The first lies far from all the other dates. The second is out of its number's order."""
    table = log(np.random.default_rng(0))
    table.loc[table["Shot No"] == blast, ["Date", PPV]] = wrong_date, 15
    assert check(table.sort_values("Date"), 10, **period).status == "undecided"
