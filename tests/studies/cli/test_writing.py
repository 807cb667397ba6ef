import errno
import os
import shutil

import pandas as pd
import pytest
from driving import CLEAN, call
from PIL import Image

import wrf.tables


@pytest.fixture(autouse=True)
def _in_the_home(home, monkeypatch):
    monkeypatch.chdir(home)
    (home / "plan.csv").write_text("Distance (m),MIC (kg)\n300,50\n")


def predict_to(output):
    return call("predict", "--data", "plan.csv", "--output", output)


@pytest.mark.parametrize("name", ["site.csv", "plan.csv", "mlflow.db", "mlruns/optuna.db", "link"])
def test_a_file_that_is_not_an_earlier_answer_is_never_replaced(home, name):
    shutil.copy(CLEAN, "site.csv")
    (home / "link").symlink_to("site.csv")
    before = (home / name).read_bytes()
    result = predict_to(name)
    assert result.exit_code == 2 and "would overwrite" in result.stderr
    assert (home / name).read_bytes() == before


def test_csv_is_not_written_under_a_workbooks_name(home):
    assert "answers.csv" in predict_to("answers.xlsx").stderr
    assert not (home / "answers.xlsx").exists()


def test_an_earlier_answer_is_replaced_whole_or_not_at_all(home, monkeypatch):
    assert predict_to("answers.csv").exit_code == predict_to("answers.csv").exit_code == 0
    before = {path: path.read_bytes() for path in home.iterdir() if path.is_file()}

    def fill_the_disk(table, path):
        path.write_text("Distance")
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(wrf.tables, "write_csv", fill_the_disk)
    assert "Cannot write answers.csv: No space" in predict_to("answers.csv").stderr
    assert {path: path.read_bytes() for path in home.iterdir() if path.is_file()} == before


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_an_answer_can_be_written_to_a_pipe():
    os.mkfifo("pipe")
    with os.fdopen(os.open("pipe", os.O_RDONLY | os.O_NONBLOCK), "rb") as pipe:
        assert predict_to("pipe").exit_code == 0
        assert pipe.read().startswith(b"Distance (m)")


def test_a_missing_folder_is_named():
    assert "Cannot write absent/a.csv" in predict_to("absent/a.csv").stderr


def test_tables_and_charts_name_what_they_rest_on(finished, home):
    title = f"{finished[1]['study']} (clean.csv, 60 rows"
    predict_to("answers.csv")
    assert title in pd.read_csv("answers.csv")["based_on"].item()
    table = call("charge", "--distance", "200,400", "--limit", 5, "--chart", "wall.svg").stdout
    assert title in table and title in (home / "wall.svg").read_text()


def write_to(name):
    if name.endswith(".csv"):
        return predict_to(name)
    if name.endswith(".html"):
        return call("report", "--output", name)
    return call("charge", "--distance", "200,400", "--limit", 5, "--chart", name)


@pytest.mark.parametrize("name", ["a.csv", "a.html", "a.png", "a.pdf", "a.svg"])
def test_only_our_own_untouched_output_is_replaced(home, name):
    path = home / name
    assert write_to(name).exit_code == write_to(name).exit_code == 0
    if path.suffix == ".png":
        Image.open(path).verify()
    for theirs in (path.read_bytes() + b"my remarks", b"a,prediction,upper,outside\n1,2,3,no\n"):
        path.write_bytes(theirs)
        assert "would overwrite" in write_to(name).stderr and path.read_bytes() == theirs
    path.unlink()
    path.symlink_to(shutil.copy(CLEAN, "site.csv"))
    assert "would overwrite" in write_to(name).stderr and path.read_bytes() == CLEAN.read_bytes()


def test_an_answer_with_a_column_added_is_kept(home):
    predict_to("a.csv")
    assert (home / "a.csv").read_text() == call("predict", "--data", "plan.csv").stdout
    pd.read_csv("a.csv").assign(remarks="windy").to_csv("a.csv", index=False)
    assert predict_to("a.csv").exit_code == 2 and "remarks" in pd.read_csv("a.csv")
