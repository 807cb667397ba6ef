import os
import shutil
from pathlib import Path

import pytest

SHARED = Path(__file__).resolve().parents[2] / "shared"

os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
os.environ.pop("MLFLOW_TRACKING_URI", None)


@pytest.fixture(autouse=True)
def _forget_the_tracking_uri():
    yield
    os.environ.pop("MLFLOW_TRACKING_URI", None)  # mlflow.set_tracking_uri leaves it behind


@pytest.fixture(scope="session")
def shared():
    """The folder of real tables, which are not ours to distribute."""
    if not SHARED.is_dir():
        pytest.skip("the real tables in ../shared are not here")
    return SHARED


@pytest.fixture(scope="session")
def finished(tmp_path_factory):
    """The home and the result of one small PPV study. Tests that change it take `home`."""
    from driving import CLEAN, QUICK, answer

    folder = tmp_path_factory.mktemp("finished")
    return folder, answer("--data", CLEAN, *QUICK, "--home", folder)


@pytest.fixture
def home(finished, tmp_path):
    """A copy of the finished study's home."""
    return Path(shutil.copytree(finished[0], tmp_path / "home"))
