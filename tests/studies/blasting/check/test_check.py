import numpy as np
import pandas as pd
import pytest
from driving import CLEAN, SITE, answer, call, fitted

from wrf import InputError

SEASON, RECEPTORS = SITE / "season.xlsx", SITE / "receptors.csv"


def readings(cells, **columns):
    shot = {"Blast": range(len(cells)), "Monitor": "Hill Farm", "Distance (m)": 400, "MIC (kg)": 60}
    return pd.DataFrame({**shot, "PPV (mm/s)": cells, **columns})


@pytest.fixture(scope="module")
def checked(season):
    return season.check(SEASON, receptors=RECEPTORS)


def test_the_breach_is_found_at_its_own_frequency_and_is_unusual(checked):
    breach = checked.exceedances.set_index("line").loc[83]
    assert (breach["receptor"], breach["date"]) == ("Rose Cottage", "2026-03-14")
    assert breach["limit"] == pytest.approx(8.1)
    assert 83 in set(checked.unusual["line"]) and len(checked.unusual) <= 3
    months = checked.by_month.set_index(["month", "receptor"])
    assert months.loc[("2026-03", "Rose Cottage"), "highest"] == 13.09
    assert months["readings"].sum() == 160 and months["over"].sum() == len(checked.exceedances)
    assert "40 with no limit (Weighbridge)" in " ".join(checked.summary)


def test_a_reading_is_judged_by_the_blasts_before_it_whichever_file_has_them(season, checked):
    sheet = pd.read_excel(SEASON, engine="openpyxl")
    march = sheet["Date"].dt.month == 3
    expected = checked.readings["deviations"][march].to_numpy()
    alone = season.check(sheet[march], 10).readings["deviations"]
    chosen = season.check(SEASON, 10, start="2026-03-01", end="2026-03-31").readings["deviations"]
    assert alone.tolist() == pytest.approx(expected, abs=0.05)
    assert chosen.tolist() == pytest.approx(expected)
    earlier = fitted(season.records.take(np.arange(56)))
    assert 83 in set(earlier.check(SEASON, 10).unusual["line"])


def test_only_a_certain_reading_is_called_compliant(season):
    cells = [3, ">31.7", "<1", "broken", None]
    found = season.check(readings(cells), 50)
    expected = ["complies", "undecided", "complies", "undecided", "no reading"]
    assert found.readings["status"].tolist() == expected
    assert found.status == "undecided"
    assert season.check(readings(cells), 20).exceedances["line"].tolist() == [3]
    assert season.check(readings(["<1", "<1"]), 20).status == "complies"


def test_a_sheet_of_only_readings_is_checked(season):
    assert season.check(pd.DataFrame({"PPV (mm/s)": [3, 12]}), 10).status == "exceeds"


def test_a_reading_with_no_charge_is_still_checked(season):
    found = season.check(readings([3, 12], **{"MIC (kg)": [60, None], "Limit": [2, None]}), 10)
    assert found.exceedances["limit"].tolist() == [2, 10]


@pytest.mark.parametrize(
    ("high", "status"),
    [([7], "complies"), ([7, 7], "exceeds"), ([11], "exceeds"), ([7, "<6"], "undecided")],
)
def test_one_blast_in_twenty_may_be_over_but_none_over_the_ceiling(season, high, status):
    table = readings(high + [2] * (20 - len(high)))
    for limit in ("as2187-sensitive", ["5 for 95%", 10]):
        found = season.check(table, limit)
        assert found.status == status
        assert found.shares["blasts"].item() == 20
        assert ("2 of 20 blasts are over 5 mm/s" in found.summary[1]) == (high == [7, 7])


@pytest.mark.parametrize(
    ("table", "asked", "message"),
    [
        (readings([1]), {}, "Give a limit"),
        (readings([1], Monitor="Shed"), {"receptors": RECEPTORS}, "same names"),
        (readings([1]), {"limit": 5, "end": "2026-01-01"}, "has no dates"),
        (SEASON, {"limit": 5, "start": "2030-01-01"}, "run from 2026-01-03"),
        (SEASON, {"limit": 5, "start": "3/1/26"}, "Write a date"),
        (SITE / "planned_with_limits.csv", {}, "no column of peak particle velocity"),
    ],
)
def test_a_check_of_nothing_is_refused(season, table, asked, message):
    with pytest.raises(InputError, match=message):
        season.check(table, **asked)


def test_the_page_keeps_names_as_text_and_has_every_reading(season):
    found = season.check(readings([3, 12], Monitor="<b>Inn</b>"), "din-dwelling")
    page = season.compliance_page(found, "<i>Pit</i>")
    assert "<b>" not in page and "<i>" not in page and "&lt;b&gt;Inn" in page
    assert "data:image/png" in page and ">complies</td>" in page


def test_the_command_lists_lines_and_replaces_only_its_own_page(finished, tmp_path):
    page, ppv = tmp_path / "march.html", pd.read_csv(CLEAN).filter(like="PPV").squeeze()
    words = ("check", "--data", CLEAN, "--limit", 10, "--home", finished[0], "--output", page)
    lines = [each["line"] for each in answer(*words)["exceedances"]]
    assert lines == (ppv.index[ppv > 10] + 2).tolist() != []
    assert call(*words).stdout.startswith("The limits are not met.")
    page.write_text("mine")
    assert call(*words).exit_code == 2 and page.read_text() == "mine"


def test_a_bare_reading_beside_feet_is_not_taken_for_millimetres(season):
    table = pd.DataFrame({"Distance (ft)": [1400], "MIC (lb)": 110, "PPV": 0.3})
    with pytest.raises(InputError, match="'PPV' states no unit"):
        season.check(table, 5)


def test_a_column_named_for_the_permit_is_a_limit(season):
    assert season.check(readings([4], **{"Permit (mm/s)": 3}), 10).status == "exceeds"


def test_a_frequency_that_was_not_measured_earns_no_higher_limit(season):
    table = readings([6] * 4, **{"Frequency (Hz)": ["20", "<20", "9999", ">100"]})
    assert season.check(table, "din-dwelling").readings["limit"].tolist() == [7.5, 5, 5, 20]


def test_predict_does_not_pass_a_row_whose_reading_cannot_be_read(season):
    answers = season.predict(readings(["1", ">31.7", None]), limit=50)
    assert answers["verdict"].tolist() == ["pass", "fail", "pass"]
    assert answers["as_measured"][1] == "undecided"


@pytest.mark.parametrize("names", [["Tran (mm/s)", "Vert (mm/s)", "Long (mm/s)"], "TVL"])
def test_a_component_over_the_written_peak_is_the_reading(season, names):
    parts = dict(zip(names, [4, [7, 2], 3], strict=True))
    found = season.check(readings([4, 4], **parts), 5)
    assert found.readings["reading"].tolist() == [7, 4] and found.status == "exceeds"
