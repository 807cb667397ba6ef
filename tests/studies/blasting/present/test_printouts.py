"""What the shotfirer gets: a few lines in the terminal, a sheet to sign, and a wall chart."""

import html
import re
from dataclasses import replace
from datetime import date
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from driving import SITE, answer, call, keep_run
from matplotlib.text import Text

from studies import ppv
from studies.blasting import new_site
from studies.blasting.charge import as_loaded
from studies.blasting.present.printouts import shot_sheet
from studies.blasting.present.tables import plan_verdict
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
    first = plan_verdict(season.plan(receptors, charge=most))[0]
    assert first == f"{most:g} kg per delay passes. Load at most {most:g} kg per delay."


@pytest.mark.parametrize("at", [AT, None])
def test_the_sheet_keeps_names_as_text_and_shows_no_option(season, at):
    place = {"Easting (m)": 451300, "Northing (m)": 5619700} if at else {"Distance (m)": 400}
    receptors = pd.DataFrame({"Name": ["<b>Inn</b>"], **place, "Limit (mm/s)": 5})
    plan = season.plan(receptors, at)
    plan = replace(plan, findings=[caution("It is for presplit. Give --set for another kind.")])
    page = shot_sheet(plan, "<i>Pit</i>")
    assert "<b>" not in page and "<i>" not in page and ("<img" in page) == bool(at)
    assert "It is for presplit." in text_of(page) and "--" not in text_of(page)


def test_the_chart_says_what_it_holds_for_and_draws_nothing_more_generous(season):
    dated = replace(season.provenance, dates=("2026-01-03", "2026-05-19"))
    model, design = replace(season, provenance=dated), {"location": "Rose Cottage"}
    figure = model.charge_chart([300, 600], "din-dwelling", design=design, frequency=30, site="Pit")
    words = " ".join(text.get_text() for text in figure.findobj(Text)).replace("\n", " ")
    facts = ["Pit", "Rose Cottage", "DIN 4150-3", "10 mm/s", "30 Hz", "95%", "Signed"]
    for fact in (*facts, "2026-01-03 to 2026-05-19", date.today().isoformat()):
        assert fact in words
    for line in figure.axes[0].lines:
        distances, charges = line.get_data()
        allowed = season.charge_table(distances, 10, design=design)["max_charge"]
        assert not (charges > allowed).any()


def test_the_line_drops_where_the_limit_steps_down():
    figure = new_site().charge_chart(["200 ft", "400 ft"], "osmre")
    distances, charges = figure.axes[0].lines[0].get_data()
    (drop,) = np.flatnonzero(np.diff(charges) < 0)
    assert distances[drop : drop + 2].round(2).tolist() == [91.44, 91.44]


@pytest.mark.parametrize("mistake", [("--charge", "60 m"), ("--confidence", "high")])
def test_a_refused_plan_says_that_the_earlier_sheet_is_out_of_date(tmp_path, mistake):
    houses, sheet = tmp_path / "houses.csv", tmp_path / "shot.html"
    houses.write_text("Name,Distance (m),Limit (mm/s)\nMill,400,5")
    words = ("plan", "--new-site", "--receptors", houses, "--home", tmp_path)
    for mistakes, is_stale in ((mistake, False), ((), False), ((), False), (mistake, True)):
        result = call(*words, *mistakes, "--output", sheet)
        assert result.exit_code == (2 if mistakes else 0)
        assert ("is out of date" in result.stderr) == is_stale
