import gc
import os
import re
import shutil
from pathlib import Path

import pytest

SHARED = Path(__file__).resolve().parents[2] / "shared"

os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
os.environ.pop("MLFLOW_TRACKING_URI", None)
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # the workers already fill every core
os.environ.setdefault("LOKY_MAX_CPU_COUNT", "1")  # so a run has one, unless it gives --jobs
gc.set_threshold(100_000)  # as the commands do, since frequent collection is slow after big imports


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


@pytest.fixture(scope="session")
def season():
    """The PPV model of a simulated season, with coordinates and frequencies."""
    from driving import SITE, fitted

    from studies.blasting.reading.layout import LAYOUT
    from studies.records.reading import read_records

    return fitted(read_records(SITE / "season.xlsx", LAYOUT))


@pytest.fixture
def home(finished, tmp_path):
    """A copy of the finished study's home."""
    return Path(shutil.copytree(finished[0], tmp_path / "home"))


@pytest.fixture
def page():
    """A tab of Chromium, which reaches nothing but this machine."""
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=60_000)
    if not (chromium := shutil.which("chromium")):
        pytest.skip("Chromium is not installed")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=["--disable-quic"])
        page = browser.new_page(viewport={"width": 1440, "height": 900})
        page.set_default_timeout(60_000)
        page.route(re.compile(r"^https?://(?!127\.0\.0\.1)"), lambda route: route.abort())
        yield page
        browser.close()


@pytest.fixture
def blank_figures():
    """For runs whose figures are of kinds that other tests draw. It halves their time."""
    from driving import MODEL_RUNS, REPORT, blank_figures_in

    with blank_figures_in(MODEL_RUNS, REPORT):
        yield


@pytest.fixture
def blank_model_figures():
    """For runs that draw a report of their own, but the usual figures for each model."""
    from driving import MODEL_RUNS, blank_figures_in

    with blank_figures_in(MODEL_RUNS):
        yield


@pytest.fixture(scope="session")
def _empty_mlflow_db(tmp_path_factory):
    from wrf.tracking.database import prepare

    database = tmp_path_factory.mktemp("empty") / "mlflow.db"
    prepare(f"sqlite:///{database}")
    return database


@pytest.fixture
def empty_store(_empty_mlflow_db, tmp_path):
    """The URI of an MLflow database with nothing in it."""
    (tmp_path / "store").mkdir()
    return f"sqlite:///{shutil.copy(_empty_mlflow_db, tmp_path / 'store')}"


@pytest.fixture
def autologged(empty_store):
    """Switches autologging on, and returns a function that lists the estimators it has logged."""
    import mlflow

    mlflow.set_tracking_uri(empty_store)
    mlflow.sklearn.autolog(log_models=False, log_datasets=False, silent=True)
    client = mlflow.MlflowClient(empty_store)
    yield lambda: [run.data.tags["estimator_name"] for run in client.search_runs(["0"])]
    mlflow.sklearn.autolog(disable=True)
    mlflow.set_tracking_uri(None)
