import pandas as pd
import pytest
from driving import model_folder
from mlflow import MlflowClient
from mlflow.models import Model

from wrf.tracking import runs as runs_module
from wrf.tracking.models import Interface, Pyfunc
from wrf.tracking.runs import Run, RunDestination, StudyRuns, live_runs

MODEL = Pyfunc(lambda path: path.touch(), Interface("json", pd.DataFrame({"x": [1]}), {"y": float}))


def test_a_run_added_to_again_loses_our_stale_files_and_none_of_the_users(empty_store):
    def revision(points, file):
        def write(folder):
            (folder / "tables").mkdir()
            (folder / "tables" / file).write_text("")

        return Run("study", curves={"error": dict(enumerate(points))}, write_artifacts=write)

    runs, client = StudyRuns(RunDestination(empty_store, "other", "id")), MlflowClient(empty_store)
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

    monkeypatch.setattr(runs_module, "_RUNS_PER_PAGE", 3)
    runs = StudyRuns(RunDestination(empty_store, "other", "id"))
    ids = {runs.ensure(f"trial/{n}", "1", None, Run("trial")) for n in range(7)}
    with pytest.raises(KeyboardInterrupt):
        runs.ensure("model", "1", None, Run("cut short", write_artifacts=stop, model=MODEL))
    resumed = StudyRuns(RunDestination(empty_store, "other", "id"))
    assert {resumed.ensure(f"trial/{n}", "1", None, Run("trial")) for n in range(7)} == ids
    assert {run.info.run_id for run in resumed.search("")} == ids
    assert not resumed.client.search_logged_models([resumed.experiment_id])


def test_a_run_whose_model_was_deleted_is_logged_again(empty_store):
    runs = StudyRuns(RunDestination(empty_store, "北坑/../pit", "id"))
    first = runs.ensure("model", "1", None, Run("forest", model=MODEL))
    runs.client.delete_logged_model(runs.model_uri(first).removeprefix("models:/"))
    resumed = StudyRuns(RunDestination(empty_store, "北坑/../pit", "id"))
    second = resumed.ensure("model", "1", None, Run("forest", model=MODEL))
    assert [run.info.run_id for run in resumed.search(live_runs("id"))] == [second] != [first]


def test_a_model_is_stored_once_and_loads_by_its_run_on_any_system(empty_store, tmp_path):
    runs = StudyRuns(RunDestination(empty_store, "other", "id"))
    ids = [runs.ensure(slot, "1", None, Run("forest", model=MODEL)) for slot in "ab"]
    assert len(list(tmp_path.rglob("model.zip"))) == 2 and not list(tmp_path.rglob("*.whl"))
    for run_id in ids:
        folder = model_folder(empty_store, run_id)
        described = Model.load(folder)
        assert (described.run_id, f"models:/{described.model_id}") == (
            run_id,
            runs.model_uri(run_id),
        )
        assert described.flavors["python_function"]["data"] == "data/model.zip"
