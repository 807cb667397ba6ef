from mlflow import MlflowClient

from wrf.databases.sqlite import sqlite_url
from wrf.tracking.runs import Run, StudyRuns


def test_a_run_added_to_again_holds_each_point_once_and_no_stale_file(home):
    def revision(points, file):
        def write(folder):
            (folder / "tables").mkdir()
            (folder / "tables" / file).write_text("")

        return Run("study", curves={"error": dict(enumerate(points))}, write_artifacts=write)

    uri = sqlite_url(home / "mlflow.db")
    runs = StudyRuns(uri, "other", "id", {})
    run_id = runs.ensure("study", "1", None, Run("study"))
    runs.add("study", revision([3.0, 2.0], "old.csv"))
    runs.add("study", revision([3.0, 2.0, 1.0], "new.csv"))
    client = MlflowClient(uri)
    assert sorted(point.step for point in client.get_metric_history(run_id, "error")) == [0, 1, 2]
    assert [file.path for file in client.list_artifacts(run_id, "tables")] == ["tables/new.csv"]
