"""What differs on Windows, simulated on any system."""

import os
import re

import mlflow.pyfunc
import oslex
import pandas as pd
import pytest
from click.testing import CliRunner
from driving import CLEAN, QUICK, call
from mlflow.models import Model
from visiting import Visitor, season

import wrf.paths
from studies.app import server
from studies.home.folder import Home
from studies.home.user_files import replace_whole
from wrf.tracking.models import Interface, Pyfunc, write_pyfunc


@pytest.fixture
def drive(tmp_path, monkeypatch):
    """A link that stands for a mapped drive, so that `resolve` gives the network share."""
    (tmp_path / "share").mkdir()
    (tmp_path / "Z").symlink_to(tmp_path / "share")
    monkeypatch.setattr(wrf.paths, "_unless_network_share", lambda resolved, as_given: as_given)
    return tmp_path / "Z"


def test_a_home_on_a_mapped_drive_keeps_its_letter(drive):
    assert Home(drive).mlflow_db.parent == drive


def test_the_page_on_a_mapped_drive_keeps_its_letter_and_takes_uploads(drive, monkeypatch):
    def stop_at_the_home(home, *_, **__):
        raise LookupError(home)

    with monkeypatch.context() as patch:
        patch.setattr(server, "create_app", stop_at_the_home)
        assert CliRunner().invoke(server.serve, ["--home", str(drive)]).exception.args == (drive,)
    visitor = Visitor(drive)
    visitor.add("blasting", "Pit")
    assert "Results used 8" in visitor.upload(season(2)).text


def test_a_logged_model_names_its_file_with_a_forward_slash(tmp_path, monkeypatch):
    save_model = mlflow.pyfunc.save_model

    def save_as_on_windows(*given, mlflow_model, **options):
        save_model(*given, mlflow_model=mlflow_model, **options)
        mlflow_model.flavors["python_function"]["data"] = "data\\model.zip"

    monkeypatch.setattr(mlflow.pyfunc, "save_model", save_as_on_windows)
    interface = Interface("json", pd.DataFrame({"on_windows": [1.0]}), {"y": float})
    write_pyfunc(tmp_path, Pyfunc(lambda path: path.touch(), interface), "run", "model")
    assert Model.load(tmp_path).flavors["python_function"]["data"] == "data/model.zip"


def test_a_draft_is_written_in_an_ordinary_folder(tmp_path):
    """On Windows, a file that is written in a folder from `tempfile` stays private to its owner."""
    (tmp_path / "ordinary").mkdir()

    def write(draft):
        assert draft.parent.stat().st_mode == (tmp_path / "ordinary").stat().st_mode
        draft.touch()

    replace_whole(tmp_path / "answer.csv", write)


def test_a_folder_that_denies_writing_is_tried_once(tmp_path, monkeypatch):
    """On Windows, `tempfile` takes a denial for a clash of names, and retries for hours."""
    attempts = []

    def deny(path, *_):
        attempts.append(path)
        assert len(attempts) == 1
        raise PermissionError(path)

    with monkeypatch.context() as patch, pytest.raises(PermissionError):
        patch.setattr(os, "mkdir", deny)
        patch.setattr("tempfile._os", type("Windows", (), vars(os) | {"name": "nt"}))
        replace_whole(tmp_path / "answer.csv", lambda draft: draft.touch())


def test_a_csv_answer_with_accents_opens_in_excel(home):
    (home / "plan.csv").write_text("Place,Distance (m),MIC (kg)\nÉglise,300,50\n", "utf-8")
    call("predict", "--data", home / "plan.csv", "--output", home / "out.csv", "--home", home)
    assert (home / "out.csv").read_text("utf-8").startswith("\ufeffPlace")


def test_suggested_commands_are_quoted_for_cmd_exe(home, monkeypatch):
    monkeypatch.setattr(oslex, "join", oslex.join_ms)
    monkeypatch.setattr(oslex, "quote", oslex.quote_ms)
    home = home.rename(home.with_name("North Pit"))
    printed = call("--data", CLEAN, *QUICK, "--home", home).stdout
    commands = re.findall(r"  python -m studies.ppv (.*)", printed)
    assert f'ui --home "{home}"' in printed and len(commands) == 2
    assert all(str(home) in oslex.split_ms(each) and "'" not in each for each in commands)
