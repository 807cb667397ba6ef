"""The plan as the shotfirer gets it: a few lines in the terminal, and a sheet to sign."""

import html
import re
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pytest
from driving import SITE, answer, call, keep_run

from studies import ppv
from studies.blasting.charge import as_loaded
from studies.blasting.present.pages import shot_sheet
from studies.blasting.present.tables import plan_verdict
from studies.blasting.receptors import read_receptors
from studies.findings import caution

RECEPTORS, AT = SITE / "receptors.csv", (451000, 5620000)


def text_of(page):
    return html.unescape(re.sub(r"<style>.*?</style>|<[^>]*>", " ", page, flags=re.S))


def test_this_weeks_rows_and_tomorrows_shot_are_one_short_command(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    season, log = pd.read_excel(SITE / "season.xlsx", engine="openpyxl"), Path("log.csv")
    season[:-8].to_csv(log, index=False)
    keep_run(ppv.STUDY, log)
    season.to_csv(log, index=False)
    Path("site.toml").write_text(f"data = 'log.csv'\nreceptors = '{RECEPTORS}'\nsite = 'Pit'\n")
    words = ("plan", "--at", "451000,5620000", "--charge", 90)
    result = call(*words, "--output", "shot.html")
    printed, most = result.stdout + result.stderr, answer(*words)["max_charge"]
    verdict = f"90 kg per delay fails. Load at most {int(most)} kg per delay."
    assert result.output.startswith(verdict) and 10 < most != int(most)
    assert len(printed.split()) < 150 and max(map(len, printed.splitlines())) <= 100
    assert "refitted" in printed and "160 rows" in printed
    page = Path("shot.html").read_text()
    assert verdict in page and "Rose Cottage" in page and "data:image/png" in page
    assert "airblast limit" in call(*words, "--verbose").stdout


def test_a_charge_that_passes_is_never_over_the_most_that_is_shown(season):
    receptors = pd.DataFrame({"Name": ["Hill Farm"], "Distance (m)": 300, "Limit (mm/s)": 5})
    most = season.plan(receptors).max_charge
    assert as_loaded(most) < most
    first = plan_verdict(season.plan(receptors, charge=most), season.scale)[0]
    assert first == f"{most:g} kg per delay passes. Load at most {most:g} kg per delay."


@pytest.mark.parametrize("at", [AT, None])
def test_the_sheet_keeps_names_as_text_and_shows_no_option(season, at):
    place = {"Easting (m)": 451300, "Northing (m)": 5619700} if at else {"Distance (m)": 400}
    receptors = pd.DataFrame({"Name": ["<b>Inn</b>"], **place, "Limit (mm/s)": 5})
    plan = season.plan(receptors, at)
    plan = replace(plan, findings=[caution("It is for presplit. Give --set for another kind.")])
    page = shot_sheet(season, plan, read_receptors(receptors, season.scale), at, "<i>Pit</i>")
    assert "<b>" not in page and "<i>" not in page and ("<img" in page) == bool(at)
    assert "It is for presplit." in text_of(page) and "--" not in text_of(page)
