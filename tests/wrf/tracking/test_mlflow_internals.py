"""These fail first when a release of MLflow moves what we lean on."""

import re
import sqlite3
from contextlib import closing
from pathlib import Path

from mlflow import MlflowClient

import wrf.tracking
from wrf.tracking import mlflow_internals


def connect(uri):
    return closing(sqlite3.connect(uri.removeprefix("sqlite:///")))


def test_a_new_database_has_the_expected_schema(empty_store):
    with connect(empty_store) as connection:
        assert mlflow_internals.stored_schema(connection) == mlflow_internals.expected_schema()


def test_no_path_to_the_old_folder_is_left_in_any_table(empty_store, tmp_path):
    old, new = (f"{(tmp_path / name).as_uri()}/" for name in ("before", "after"))
    client = MlflowClient(empty_store, empty_store)
    experiment = client.create_experiment("ours", f"{old}ours", {"mark": "1"})
    run = client.create_run(experiment)
    model = client.create_logged_model(experiment)
    client.create_registered_model("site")
    client.create_model_version("site", model.artifact_location)
    with connect(empty_store) as connection, connection:
        assert mlflow_internals.tagged_experiment_locations(connection, "mark") == [f"{old}ours"]
        mlflow_internals.move_paths(connection, old, new)
        assert [line for line in connection.iterdump() if old in line] == []

    (tmp_path / "note.txt").write_text("")
    moved = client.get_run(run.info.run_id).info.artifact_uri
    mlflow_internals.artifact_folder(moved, empty_store).log_artifact(tmp_path / "note.txt")
    assert list((tmp_path / "after").rglob("note.txt"))


def test_no_other_module_reaches_into_mlflow():
    private = re.compile(r"\bmlflow\.(store|utils|server|protos|_[a-z])|from mlflow\S* import _")
    modules = Path(wrf.tracking.__file__).parent.glob("*.py")
    reaching = [path.name for path in modules if private.search(path.read_text("utf-8"))]
    assert reaching == ["mlflow_internals.py"]
