import os
import subprocess
import sys

from sklearn.linear_model import LinearRegression

from wrf.tracking.session import mlflow_session

IMPORT = """
import os, sklearn
before = dict(os.environ)
import wrf.tracking.runs, wrf.tracking.ui
assert dict(os.environ) == before, set(os.environ) ^ set(before)
from mlflow.telemetry import get_telemetry_client
assert get_telemetry_client() is None
"""


def test_importing_sets_no_variable_and_starts_no_telemetry(tmp_path):
    # MLflow turns its telemetry off when it sees the variables of pytest or of a CI service.
    bare = {"HOME": str(tmp_path), "PYTHONPATH": os.pathsep.join(sys.path)}
    subprocess.run([sys.executable, "-c", IMPORT], env=bare, check=True)


def test_sessions_that_overlap_hold_until_the_last_one_ends(autologged, monkeypatch):
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "false")
    before = dict(os.environ)
    first, second = mlflow_session(), mlflow_session()
    first.__enter__()
    with second:
        first.__exit__(None, None, None)
        assert os.environ["MLFLOW_DISABLE_TELEMETRY"] == "true"
        LinearRegression().fit([[0], [1]], [0, 1])
    assert dict(os.environ) == before
    assert autologged() == []
