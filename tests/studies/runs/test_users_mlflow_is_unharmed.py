"""What the user has in MLflow, and in their own process, is as they left it."""

import http.server
import logging
import os
import sqlite3
import threading
from contextlib import closing

import mlflow
import pytest
from driving import CLEAN, QUICK, answer, assert_whole, call, free_port
from mlflow import MlflowClient
from sklearn.linear_model import LinearRegression

import studies
from studies.ppv import STUDY
from wrf import SearchSpace

RUN = ("--data", CLEAN, *QUICK)


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def execute(database, script):
    with closing(sqlite3.connect(database)) as connection:
        connection.executescript(script)


@pytest.mark.parametrize("command", [RUN, ("ui", "--port", free_port())], ids=["run", "ui"])
def test_an_older_database_is_refused_and_not_upgraded(home, command):
    # MLflow upgrades a database that lacks a table. This is the version of MLflow 2.22.
    older = "DROP TABLE webhook_events; UPDATE alembic_version SET version_num = '0584bdc529eb'"
    execute(home / "mlflow.db", older)
    before = contents(home)
    result = call(*command, "--home", home)
    assert result.exit_code == 2 and "mlflow db upgrade" in result.stderr
    assert "http://" not in result.output
    assert contents(home) == before


@pytest.mark.parametrize(
    ("name", "cause"),
    [("accounts.db", "not an MLflow database"), ("notes.txt", "damaged"), ("folder", "a folder")],
)
def test_a_refused_file_leaves_nothing_changed(tmp_path, name, cause):
    execute(tmp_path / "accounts.db", "CREATE TABLE runs (cost)")
    (tmp_path / "notes.txt").write_text("Not a database. " * 20)
    (tmp_path / "folder").mkdir()
    before = contents(tmp_path)
    result = call(*RUN, "--home", tmp_path, "--tracking-uri", f"sqlite:///{tmp_path / name}")
    assert result.exit_code == 2 and cause in result.stderr
    assert contents(tmp_path) == before


def test_a_server_that_is_not_mlflow_is_refused_before_any_work(tmp_path):
    class NotFound(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_error(404)

        do_POST = do_GET

    with http.server.HTTPServer(("127.0.0.1", 0), NotFound) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        uri = f"http://127.0.0.1:{server.server_port}"
        result = call(*RUN, "--home", tmp_path, "--tracking-uri", uri)
        server.shutdown()
    assert result.exit_code == 2 and "404" in result.stderr
    assert not contents(tmp_path)


@pytest.mark.usefixtures("blank_model_figures")
def test_a_notebooks_file_store_autologging_and_settings_survive(tmp_path, autologged, monkeypatch):
    home = tmp_path / "home"
    monkeypatch.setenv("MLFLOW_ALLOW_FILE_STORE", "true")
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_TIMEOUT", "7")
    monkeypatch.delenv("MLFLOW_TRACKING_URI")  # which autologging's own store has set
    theirs = MlflowClient((home / "mlruns").as_uri())
    theirs.create_run(theirs.create_experiment("theirs"))

    def state():
        return contents(home / "mlruns"), dict(os.environ), logging.getLogger("mlflow").level

    before = state()
    assert_whole(studies.run(STUDY, CLEAN, trials=2, space=SearchSpace(12), home=home), 2)
    assert state() == before
    assert sorted(path.name for path in home.iterdir()) == ["mlflow.db", "mlruns", "wrf-runs"]
    assert answer("charge", "--distance", 300, "--limit", 5, "--home", home)["max_charge"] > 0
    assert autologged() == []
    LinearRegression().fit([[0], [1]], [0, 1])
    assert autologged() == ["LinearRegression"]


@pytest.mark.parametrize("status", ["FAILED", "RUNNING"])
def test_a_run_that_the_user_reopened_keeps_what_they_added(finished, home, status):
    run_id = finished[1]["models"]["gwo"]["run_id"]
    mlflow.set_tracking_uri(f"sqlite:///{home}/mlflow.db")
    mlflow.start_run(run_id)
    mlflow.log_metric("theirs", 1.0)
    mlflow.end_run(status)
    mlflow.set_tracking_uri(None)
    result = answer(*RUN, "--home", home)
    run = MlflowClient(result["tracking_uri"]).get_run(run_id)
    assert (run.info.lifecycle_stage, run.info.status) == ("active", status)
    assert run.data.metrics["theirs"] == 1.0
    assert result["models"]["gwo"]["run_id"] == run_id


def test_mlflow_tracking_uri_is_followed_unless_the_option_is_given(finished, home, monkeypatch):
    elsewhere = (home / "mlflow.db").rename(home / "elsewhere.db")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{elsewhere}")
    result = answer(*RUN, "--home", home)
    assert result["tracking_uri"] == f"sqlite:///{elsewhere}"
    assert result["run_id"] == finished[1]["run_id"]
    assert not (home / "mlflow.db").exists()
    assert "MLFLOW_TRACKING_URI" in call("ui", "--home", home).stderr

    monkeypatch.setenv("MLFLOW_TRACKING_URI", "./not a store")
    assert "Cannot track to ./not a store" in call(*RUN, "--home", home).stderr
    assert answer(*RUN, "--home", home, "--tracking-uri", f"sqlite:///{elsewhere}") == result
