"""What a study adds to its home."""

from pathlib import Path

from driving import answer

import studies.samples

SEASON = Path(studies.samples.__file__).with_name("simulated-season.csv")


def test_the_wheel_and_each_model_are_stored_once(finished):
    home, result = finished
    (wheel,) = home.rglob("*.whl")
    assert result["model_uri"].removeprefix("models:/") in wheel.parts
    assert len(list(home.glob("mlruns/wrf-*/**/model.zip"))) == len(result["models"]) + 1


def test_a_default_study_of_160_rows_takes_at_most_6_mb(tmp_path):
    assert answer("--data", SEASON, "--home", tmp_path)["rows"] == 160
    assert sum(path.stat().st_size for path in tmp_path.rglob("*") if path.is_file()) <= 6e6
