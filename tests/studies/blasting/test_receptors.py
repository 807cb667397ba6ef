"""No limit that a file gives is passed over."""

import io
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pytest
from driving import SITE, call, fitted, keep_run
from openpyxl.comments import Comment

import studies
from benchmarks.site_model.known_site import KnownSite
from studies import ppv
from studies.blasting.limits.limit import read_limit
from studies.blasting.receptors import read_receptors
from wrf import InputError


def school(**columns):
    return pd.DataFrame({"Name": ["School"], "Distance (m)": 400, "Limit (mm/s)": 10, **columns})


@pytest.mark.parametrize(
    "remark",
    [
        "lowered to 5 mm/s from May",
        "now 0.2 in/s",
        "now .2 in/s",
        "limit is 5.",
        "limit is .75",
        "lowered.5 mm/s",
        "now DIN sensitive",
    ],
)
def test_a_remark_that_may_be_a_stricter_limit_is_open(season, remark):
    with pytest.raises(studies.OpenPointError, match="may be a stricter limit"):
        season.plan(school(Notes=remark))


@pytest.mark.parametrize(
    "remark", ["was 12 mm/s", "5 m from the road", "limit set 2026-03-01", "was din-commercial"]
)
def test_other_remarks_are_not(season, remark):
    assert season.plan(school(Notes=remark)).max_charge == season.plan(school()).max_charge


@pytest.mark.parametrize(("comment", "level"), [("now 5 mm/s", "open"), ("halved", "caution")])
def test_a_comment_on_a_receptors_cell_is_told(season, tmp_path, comment, level):
    with pd.ExcelWriter(tmp_path / "receptors.xlsx", engine="openpyxl") as book:
        school().to_excel(book, sheet_name="Houses", index=False)
        book.sheets["Houses"]["C2"].comment = Comment(comment, "Council")
    found = read_receptors(tmp_path / "receptors.xlsx", season.scale).findings
    assert [each.level for each in found if comment in each.text] == [level]


def test_a_range_of_frequencies_is_its_lower_end_and_other_words_are_refused(season):
    (limit,) = read_receptors(school(**{"Frequency (Hz)": "2-50"}), season.scale).limits
    assert limit.frequency == 2
    with pytest.raises(InputError, match="cannot be 'low'"):
        read_receptors(school(**{"Frequency (Hz)": "low"}), season.scale)


def test_a_frequency_that_is_applied_is_not_called_unused(season):
    receptors = read_receptors(school(**{"Dominant (Hz)": 30}), season.scale)
    assert receptors.limits[0].frequency == 30
    assert not [each for each in receptors.findings if "not used" in each.text]


def test_a_planned_row_passes_only_if_it_meets_its_limit_on_airblast_too(
    season, tmp_path, monkeypatch
):
    shot = {"Monitor": "Hill Farm", "Distance (m)": 400, "MIC (kg)": 35}
    rows = pd.DataFrame({**shot, "Airblast limit (dB)": [105, 135, None]})
    assert season.predict(rows, limit=20)["verdict"].tolist() == ["undecided", "undecided", "pass"]
    monkeypatch.chdir(tmp_path)
    keep_run(ppv.STUDY, Path(SITE / "season.xlsx"))
    verdicts = studies.load(ppv.STUDY).predict(rows, limit=20)["verdict"]
    assert verdicts.tolist() == ["fail", "pass", "pass"]
    rows.to_csv("planned.csv", index=False)
    by_command = call("predict", "--data", "planned.csv", "--limit", 20)
    assert by_command.exit_code == 0, by_command.stderr
    assert pd.read_csv(io.StringIO(by_command.stdout))["verdict"].tolist() == verdicts.tolist()


def test_a_distance_beside_coordinates_may_be_an_earlier_shots(season):
    with pytest.raises(studies.OpenPointError, match="from an earlier shot"):
        season.plan(school(**{"Easting (m)": 451300, "Northing (m)": 5619700}))


def test_a_bare_limit_that_is_too_high_for_inches_is_refused(season):
    schema = replace(season.schema, units=season.schema.units | {season.schema.target: "in/s"})
    for bare in (12.7, "5 for 95%"):
        with pytest.raises(InputError, match="may be in mm/s"):
            read_limit(bare, schema)
    assert [read_limit(each, schema).name for each in (2, "5 in/s")] == ["2 in/s", "5 in/s"]


@pytest.mark.parametrize("heading", ["New limit", "Limit from 1 Nov 2026"])
def test_a_further_column_that_speaks_of_a_limit_is_refused(season, heading):
    with pytest.raises(InputError, match="may be a limit"):
        season.plan(school(**{heading: 3}))


def test_a_receptor_that_would_be_near_with_its_coordinates_swapped_is_open():
    model = fitted(KnownSite(20, 3).records(0))
    houses = {"Name": ["Mill", "Inn"], "E (m)": [5300, 8100], "N (m)": [8000, 5200], "Limit": 5}
    with pytest.raises(studies.OpenPointError, match="Inn is 4180 m"):
        model.plan(pd.DataFrame(houses), (5000, 8000))


def test_the_nearest_receptors_blank_limit_is_open_until_it_is_settled(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("site.toml").write_text(f"data = '{SITE / 'season.xlsx'}'\n")
    houses = pd.concat([school(**{"Airblast limit (dB)": 120}), school(Name=["Inn"])])
    houses["Distance (m)"] = 400, 300
    with pytest.raises(studies.OpenPointError, match="Inn has no limit on airblast") as refusal:
        studies.load(ppv.STUDY).plan(houses)
    with Path("site.toml").open("a") as file:
        file.write(refusal.value.findings[0].ways[0].as_toml())
    assert studies.load(ppv.STUDY).plan(houses).max_charge > 0


def test_a_named_location_gets_its_receptors_limit_too(season, tmp_path):
    (tmp_path / "site.toml").write_text(f"receptors = '{SITE / 'receptors.csv'}'")
    model = replace(season, provenance=replace(season.provenance, home=str(tmp_path)))
    chapel = {"location": "Old Chapel"}
    assert model.max_charge(500, 8, design=chapel).limit == 3
    assert model.max_charge(500, 8).limit == 8
    rows = pd.DataFrame({"distance": 500, "charge": 50, "location": ["Hill Farm", "Old Chapel"]})
    assert model.predict(rows, limit=8)["limit"].tolist() == [8, 3]
