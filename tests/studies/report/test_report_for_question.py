import json
import re
import shutil
import tarfile
from datetime import date
from pathlib import Path

import pytest
from driving import CLEAN, SITE, answer, call, first_page_of

from studies.blasting.charge import as_loaded
from studies.blasting.field import SiteModelRegressor
from studies.report.pages import FOR_THE_ENGINEER, evidence_in


def test_the_first_page_is_for_the_users_limit_and_the_rest_is_as_it_was(home, monkeypatch):
    monkeypatch.setattr(SiteModelRegressor, "fit_records", lambda *_: pytest.fail("refitted"))
    before = {path: path.read_bytes() for path in home.rglob("*") if path.is_file()}
    stored = Path(call("report", "--home", home).stdout.strip())
    asked = call("report", "--home", home, "--limit", "0.5 in/s", "--site", "<b>North</b> Pit")
    page = Path(asked.stdout.strip()).read_text("utf-8")
    assert all(path.read_bytes() == content for path, content in before.items())
    assert evidence_in(page) == evidence_in(stored.read_text("utf-8")) and "<b>" not in page

    allowed = answer("charge", "--distance", 400, "--limit", 12.7, "--home", home)["max_charge"]
    text = first_page_of(page)
    assert f" 400 12.7 mm/s {as_loaded(allowed):g} kg" in text and "examples" not in text
    assert "--" not in first_page_of(stored.read_text("utf-8"))
    for words in (
        "<b>North</b> Pit",
        CLEAN.name,
        date.today().isoformat(),
        "It held for",
        "Not for",
    ):
        assert words in text


def test_what_to_type_is_kept_from_the_first_page_and_the_evidence(finished, tmp_path):
    (tmp_path / "site.toml").write_text(f"data = '{SITE / 'season.xlsx'}'")
    call("report", "--home", tmp_path, "--limit", 5, "--output", tmp_path / "refitted.html")
    pages = {finished[1]["report"]: "--data=", tmp_path / "refitted.html": "python -m"}
    for path, to_type in pages.items():
        text = re.sub(r"<style>.*?</style>|<[^>]*>", " ", Path(path).read_text("utf-8"), flags=re.S)
        for_readers, _, rest = text.rpartition(FOR_THE_ENGINEER)
        assert "Data read and left out" in for_readers and to_type in rest
        assert not re.search(r"--[a-z]|python|site\.toml", for_readers)


def test_a_file_of_the_users_is_never_replaced(finished, tmp_path):
    theirs = tmp_path / "mine.html"
    theirs.write_text("mine")
    for output in (theirs, finished[1]["report"]):
        before = Path(output).read_bytes()
        result = call("report", "--home", finished[0], "--limit", 5, "--output", output)
        assert result.exit_code == 2 and Path(output).read_bytes() == before


def test_a_copy_says_that_the_sheet_has_changed(home, tmp_path):
    sheet = Path(shutil.copy(CLEAN, tmp_path))
    summary = next(home.glob("mlruns/studies/*/summary.json"))
    summary.write_text(summary.read_text().replace(str(CLEAN), str(sheet)))
    sheet.write_text(sheet.read_text() + "\n")
    name = answer("list", "--home", home)["studies"][0]["study"]
    call("report", "--home", home, "--study", name, "--output", tmp_path / "copy.html")
    assert "has changed since" in first_page_of((tmp_path / "copy.html").read_text("utf-8"))


@pytest.mark.parametrize(
    ("words", "reason"),
    [
        (["--limit", "5 kg"], "kg"),
        (["--at", "1,2"], "add --receptors"),
        (["--frequency", 20], "add --limit"),
    ],
)
def test_an_option_that_cannot_be_used_is_refused(finished, words, reason):
    result = call("report", "--home", finished[0], *words)
    assert result.exit_code == 2 and reason in result.stderr


@pytest.mark.parametrize(
    ("kind", "words", "answered"),
    [
        ("ppv", ["--limit", 10], "load at most"),
        ("backfill", ["--strength", 0.5, "--age", 28], "use"),
    ],
)
def test_a_study_of_the_first_release_gets_a_first_page(tmp_path, kind, words, answered):
    with tarfile.open(CLEAN.parent / "format1" / "home.tar.xz") as files:
        files.extractall(tmp_path, filter="data")
    words = [*words, "--study", json.loads((tmp_path / "expected.json").read_text())[kind]["study"]]
    page = Path(call("report", "--home", tmp_path, *words, kind=kind).stdout.strip()).read_text(
        "utf-8"
    )
    assert f", {answered} " in first_page_of(page) and "earlier release" in first_page_of(page)
    assert "Run the study again for a report with its evidence" in page
