"""MLflow's user interface: serving it to this machine alone, and views that a link opens in it.

MLflow does not document how it stores a view. If that changes, a link still opens the experiment.
"""

import glob
import json
import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from wrf.errors import InputError
from wrf.paths import files_folder
from wrf.sqlite import sqlite_url
from wrf.tracking.database import prepare
from wrf.tracking.runs import StudyRuns
from wrf.tracking.session import mlflow_variables

Chart = dict[str, object]
"""A chart's settings, as MLflow's page stores them."""

_HOST = "127.0.0.1"
DEFAULT_PORT = 5000
LOCAL_SERVER = f"http://{_HOST}:{DEFAULT_PORT}"
_POLL_SECONDS = 0.2
_CREATED_COLUMN = "runDateAndNestInfo"
_CREATED_WIDTH = 40
"""The "Created" column cannot be hidden, so it is narrowed to this many pixels."""
_CHART_HEIGHT = 480
"""In pixels. A chart of this height fills a window that is 900 pixels high."""


@dataclass(frozen=True)
class View:
    """A saved selection of runs, shown as a table or as charts."""

    condition: str
    """Which runs, in the language of MLflow's search box."""
    order_by: str
    """The column to sort by, as MLflow names it."""
    columns: Mapping[str, int]
    """Column → its width in pixels, from the left. The first is the run's name."""
    ascending: bool = True
    charts: Sequence[Chart] = ()
    """The charts are shown side by side, under `heading`."""
    heading: str = ""


def check_port(port: int) -> None:
    """Refuse a port that is taken: a link to it would open someone else's pages."""
    try:
        socket.create_server((_HOST, port)).close()
    except OSError as error:
        raise InputError(
            f"Cannot serve on port {port}: {os.strerror(error.errno or 0)}. Stop the program "
            "that uses it, or choose another with --port."
        ) from None


def start_server(database: Path, port: int) -> subprocess.Popen[bytes]:
    """Start MLflow's server on `database`, which is first created or repaired if need be."""
    uri = sqlite_url(database)
    artifacts = prepare(uri)
    options = ["--host", _HOST, "--port", str(port), "--workers", "1"]
    options += ["--uvicorn-opts", "--log-level warning"]  # else its log buries the printed links
    store_options = ["--backend-store-uri", uri, "--registry-store-uri", uri]
    store_options += ["--default-artifact-root", str(artifacts)]
    server_variables = {
        "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
        "MLFLOW_LOGGING_LEVEL": "WARNING",
        "PYTHONWARNINGS": "ignore",  # MLflow warns about its own dependencies
    }
    return subprocess.Popen(
        [sys.executable, "-m", "mlflow", "ui", *options, *store_options],
        env={**os.environ, **mlflow_variables(), **server_variables},
    )


@contextmanager
def announcing_port(database: Path, port: int) -> Iterator[None]:
    """Hold a lock file that names the port, so that `port_of` finds it while the server runs."""
    with FileLock(files_folder(database.parent) / f"{database.name}.port-{port}"):
        yield


def port_of(database: Path) -> int | None:
    """The port on which `database` is being served, if it is."""
    for lock_file in files_folder(database.parent).glob(f"{glob.escape(database.name)}.port-*"):
        try:
            with FileLock(lock_file, timeout=0):
                pass
        except Timeout:
            return int(lock_file.name.rpartition("-")[2])
    return None


def wait_for(server: subprocess.Popen[bytes], port: int, when_up: Callable[[], object]) -> None:
    """Call `when_up` once the server listens, and wait until it ends. Ctrl-C or SIGTERM ends it."""
    was_stopped = False

    def stop(*_: object) -> None:
        nonlocal was_stopped
        was_stopped = True
        server.terminate()

    for signal_number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(signal_number, stop)
    while server.poll() is None and not _is_listening(port):
        time.sleep(_POLL_SECONDS)
    if server.poll() is None:
        when_up()
    if server.wait() != 0 and not was_stopped:
        raise InputError(f"MLflow stopped with code {server.returncode}. Its reason is above.")


def line_chart(metric: str) -> Chart:
    """A line for each run, by step."""
    return {
        "type": "LINE",
        "metricKey": metric,
        "scaleType": "linear",
        "xAxisKey": "step",
        "xAxisScaleType": "linear",
        "displayPoints": False,
        "lineSmoothness": 0,
        "range": {},
    }


def scatter_chart(parameter: str, metric: str) -> Chart:
    """A point for each run."""
    x, y = {"key": parameter, "type": "PARAM"}, {"key": metric, "type": "METRIC"}
    return {"type": "SCATTER", "xaxis": x, "yaxis": y}


def save_view(runs: StudyRuns, key: str, view: View) -> str:
    """Store `view` in the experiment of `runs`, and return the path that opens it."""
    state = json.dumps(_view_state(view))
    runs.client.set_experiment_tag(runs.experiment_id, f"mlflow.sharedViewState.{key}", state)
    mode = "&compareRunsMode=CHART" if view.charts else ""
    return f"{experiment_path(runs.experiment_id)}&viewStateShareKey={key}{mode}"


def server_of(tracking_uri: str) -> str:
    """The address of MLflow's pages. For a SQLite file, it is the `ui` command's default one."""
    return LOCAL_SERVER if tracking_uri.startswith("sqlite") else tracking_uri.rstrip("/")


def on_port(links: Mapping[str, str], port: int) -> dict[str, str]:
    """The `links` to the local server, with `port` in place of the default port."""
    server = f"http://{_HOST}:{port}"
    return {name: server + link.removeprefix(LOCAL_SERVER) for name, link in links.items()}


def experiment_path(experiment_id: str) -> str:
    """What follows a server's address in a link to an experiment's runs."""
    # Without workflowType, the page opens on traces rather than on runs.
    return f"/#/experiments/{experiment_id}/runs?workflowType=machine_learning"


def _view_state(view: View) -> dict[str, object]:
    """The view in the JSON form that MLflow's page stores when a user shares a view."""
    name_column, *later_columns = view.columns
    state: dict[str, object] = {
        "searchFilter": view.condition,
        "orderByKey": view.order_by,
        "orderByAsc": view.ascending,
        "selectedColumns": list(view.columns),
        "columnOrder": [name_column, _CREATED_COLUMN, *later_columns],
        "columnWidths": {**view.columns, _CREATED_COLUMN: _CREATED_WIDTH},
        "runsHiddenMode": "SHOW_ALL",
    }
    if view.charts:
        section_id = "ours"  # Any text will do.
        section = {"uuid": section_id, "name": view.heading, "display": True, "isReordered": True}
        section |= {"columns": len(view.charts), "cardHeight": _CHART_HEIGHT}
        chart_placement = {"metricSectionId": section_id, "deleted": False, "isGenerated": False}
        state["compareRunSections"] = [section]
        state["compareRunCharts"] = [
            {**chart, **chart_placement, "uuid": f"chart-{number}"}
            for number, chart in enumerate(view.charts)
        ]
        state |= {"isAccordionReordered": True, "runListHidden": True}
    return state


def _is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((_HOST, port)) == 0
