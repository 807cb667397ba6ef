"""What a study adds to its home."""

from pathlib import Path

import pandas as pd
from driving import answer, keep_run

import studies.samples
from studies import ppv

SEASON = Path(studies.samples.__file__).with_name("simulated-season.csv")


def test_the_wheel_and_each_model_are_stored_once(finished):
    home, result = finished
    (wheel,) = home.rglob("*.whl")
    assert result["model_uri"].removeprefix("models:/") in wheel.parts
    assert len(list(home.glob("mlruns/wrf-*/**/model.zip"))) == len(result["models"]) + 1


def megabytes(home):
    return sum(path.stat().st_size for path in home.rglob("*") if path.is_file()) / 1e6


def test_a_default_study_of_160_rows_takes_at_most_6_mb(tmp_path):
    assert answer("--data", SEASON, "--home", tmp_path)["rows"] == 160
    assert megabytes(tmp_path) <= 6


def test_a_month_of_weekly_refits_takes_under_1_mb(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    season = pd.read_csv(SEASON)
    season.head(128).to_csv("site.csv", index=False)
    keep_run(ppv.STUDY, "site.csv")
    before = megabytes(tmp_path)
    for rows in (136, 144, 152, 160):
        season.head(rows).to_csv("site.csv", index=False)
        assert answer("charge", "--distance", 300, "--limit", 8)["rows"] == rows
    assert 0 < megabytes(tmp_path) - before < 1
