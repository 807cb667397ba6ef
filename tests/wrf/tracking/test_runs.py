import re
import sqlite3
from contextlib import closing

import pandas as pd
import pytest
from mlflow import MlflowClient

from wrf.tracking import runs as runs_module
from wrf.tracking.pyfunc import Pyfunc
from wrf.tracking.runs import Run, StudyRuns

MODEL = Pyfunc("a/b", lambda path: path.touch(), "json", pd.DataFrame({"x": [1]}), {"y": float})


def test_a_run_added_to_again_loses_our_stale_files_and_none_of_the_users(empty_store):
    def revision(points, file):
        def write(folder):
            (folder / "tables").mkdir()
            (folder / "tables" / file).write_text("")

        return Run("study", curves={"error": dict(enumerate(points))}, write_artifacts=write)

    runs, client = StudyRuns(empty_store, "other", "id", {}), MlflowClient(empty_store)
    run_id = runs.ensure("study", "1", None, Run("study"))
    runs.add("study", revision([3.0, 2.0], "old.csv"))
    client.log_text(run_id, "", "tables/theirs.csv")
    runs.add("study", revision([3.0, 2.0, 1.0], "new.csv"))
    assert sorted(point.step for point in client.get_metric_history(run_id, "error")) == [0, 1, 2]
    files = [file.path for file in client.list_artifacts(run_id, "tables")]
    assert files == ["tables/new.csv", "tables/theirs.csv"]


def test_runs_on_several_pages_resume_without_a_double(empty_store, monkeypatch):
    def stop(folder):
        raise KeyboardInterrupt

    monkeypatch.setattr(runs_module, "_RUNS_A_PAGE", 3)
    runs = StudyRuns(empty_store, "other", "id", {})
    ids = {runs.ensure(f"trial/{n}", "1", None, Run("trial")) for n in range(7)}
    with pytest.raises(KeyboardInterrupt):
        runs.ensure("model", "1", None, Run("cut short", write_artifacts=stop, model=MODEL))
    resumed = StudyRuns(empty_store, "other", "id", {})
    assert {resumed.ensure(f"trial/{n}", "1", None, Run("trial")) for n in range(7)} == ids
    assert {run.info.run_id for run in resumed.search("")} == ids
    assert not resumed.client.search_logged_models([resumed.experiment_id])


def test_a_run_whose_model_was_deleted_is_logged_again(empty_store):
    runs = StudyRuns(empty_store, "北坑/../pit", "id", {})
    first = runs.ensure("model", "1", None, Run("forest", model=MODEL))
    runs.client.delete_logged_model(runs.model_uri(first).removeprefix("models:/"))
    resumed = StudyRuns(empty_store, "北坑/../pit", "id", {})
    second = resumed.ensure("model", "1", None, Run("forest", model=MODEL))
    assert [run.info.run_id for run in resumed.search(resumed.live)] == [second] != [first]


def test_plain_runs_written_at_once_are_as_the_client_writes_them(empty_store):
    def rows_of(run_id):
        with closing(sqlite3.connect(empty_store.removeprefix("sqlite:///"))) as connection:
            lines = [line for line in connection.iterdump() if run_id in line]
        return sorted(re.sub(rf"{run_id}|\b\d{{13}}\b", "", line) for line in lines)

    run = Run("trial", params={"depth": 3}, metrics={"error": 0.5}, tags={"kind": "it's"})
    by_client, at_once = (StudyRuns(empty_store, "other", "id", {}) for _ in range(2))
    expected = rows_of(by_client.ensure("trial/0", "1", None, run))
    ids = at_once.ensure_plain({"trial/0": ("1", run), "trial/1": ("1", run)})
    assert len(expected) > 8 and rows_of(ids["trial/0"]) == expected

    resumed = StudyRuns(empty_store, "other", "id", {})
    assert resumed.ensure_plain({"trial/1": ("1", run)}) == {"trial/1": ids["trial/1"]}
    assert resumed.ensure_plain({"trial/1": ("2", run)}) != {"trial/1": ids["trial/1"]}
    assert resumed.client.get_run(ids["trial/1"]).data.tags["superseded"] == "true"
