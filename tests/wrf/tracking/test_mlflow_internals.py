"""What we lean on in MLflow is there today, and a run copes when a release renames it."""

import shutil
import sqlite3
import sys
from contextlib import closing

import pytest
from driving import CLEAN, QUICK, answer, assert_whole, call
from mlflow import MlflowClient

from wrf.tracking import database, mlflow_internals
from wrf.tracking.runs import Run, RunDestination, StudyRuns
from wrf.tracking.session import mlflow_session


def connect(uri):
    return closing(sqlite3.connect(uri.removeprefix("sqlite:///")))


@pytest.fixture
def renamed(monkeypatch):
    """None of MLflow's own modules can be imported by ours, and a table has another name."""
    real_import = __import__

    def refusing(name, importer=None, *rest, **options):
        if name.startswith("mlflow.") and importer is vars(mlflow_internals):
            raise ModuleNotFoundError(f"No module named {name!r}")
        return real_import(name, importer, *rest, **options)

    monkeypatch.setattr("builtins.__import__", refusing)
    columns = (*mlflow_internals._PATH_COLUMNS, ("runs_of_old", "artifact_uri"))
    monkeypatch.setattr(mlflow_internals, "_PATH_COLUMNS", columns)
    database._expected_schema_version.cache_clear()


def test_a_new_database_has_the_expected_schema(empty_store):
    with connect(empty_store) as connection:
        assert database._schema_version(connection) == mlflow_internals.expected_schema_version()


def test_no_path_to_the_old_folder_is_left_in_any_table(empty_store, tmp_path):
    old = (tmp_path / "before").as_uri()
    client = MlflowClient(empty_store, empty_store)
    experiment = client.create_experiment("ours", f"{old}/ours", {database.FORMAT_TAG: "2"})
    client.create_run(experiment)
    model = client.create_logged_model(experiment)
    client.create_registered_model("site")
    client.create_model_version("site", model.artifact_location)
    client.delete_experiment(experiment)
    new = database.prepare(empty_store).as_uri()
    with connect(empty_store) as connection:
        dump = "\n".join(connection.iterdump())
    assert old not in dump and dump.count(f"{new}/ours") >= 4


@pytest.mark.usefixtures("renamed", "blank_figures")
def test_after_a_rename_a_study_is_logged_and_resumed_and_a_moved_home_says_why_not(tmp_path):
    command = ("--data", CLEAN, *QUICK, "--home")
    with pytest.warns(UserWarning, match="autologging cannot be paused"):
        result = answer(*command, tmp_path / "home")
        assert_whole(result, 6)
        assert answer(*command, tmp_path / "home") == result
        copy = shutil.copytree(tmp_path / "home", tmp_path / "copy")
        before = (copy / "mlflow.db").read_bytes()
        refused = call(*command, copy)
    assert refused.exit_code == 2 and "its paths cannot be repaired" in refused.stderr
    assert (copy / "mlflow.db").read_bytes() == before
    assert answer("charge", "--distance", 300, "--limit", 5, "--home", copy)["max_charge"] > 0


@pytest.mark.usefixtures("renamed")
@pytest.mark.filterwarnings("error")
def test_after_a_rename_a_program_that_never_imported_mlflow_hears_nothing_of_autologging():
    with mlflow_session():
        assert "mlflow" in sys.modules


@pytest.fixture
def revise_as_on_a_server(empty_store, monkeypatch):
    """Logs a report with one file and then with another, and returns the files that are left."""

    def revise():
        runs = StudyRuns(RunDestination(empty_store, "other", "id"))
        monkeypatch.setattr("wrf.tracking.runs.local_folder", lambda uri: None)
        run_id = runs.ensure("study", "1", None, Run("study"))
        for name in ("old-1f.csv", "new.csv"):
            runs.add(
                "study", Run("study", write_artifacts=lambda to, name=name: (to / name).touch())
            )
        return {file.path for file in runs.client.list_artifacts(run_id)} - {"contents.txt"}

    return revise


def test_a_stale_file_is_deleted_from_a_server(revise_as_on_a_server):
    assert revise_as_on_a_server() == {"new.csv"}


@pytest.mark.usefixtures("renamed")
def test_after_a_rename_a_stale_file_stays_and_is_named(revise_as_on_a_server):
    with pytest.warns(UserWarning, match=r"stay in its run: old-1f\.csv"):
        assert revise_as_on_a_server() == {"old-1f.csv", "new.csv"}
