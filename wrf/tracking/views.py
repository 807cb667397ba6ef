"""Prepared views of an experiment's runs, and links that open them.

MLflow does not document how it stores a view. Without it, a link still opens the experiment.
"""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from mlflow import MlflowClient

Chart = dict[str, object]

USUAL_PORT = 5000
LOCAL_SERVER = f"http://127.0.0.1:{USUAL_PORT}"
_CREATED, _CREATED_WIDTH = "runDateAndNestInfo", 40  # a column that cannot be hidden
_CHART_HEIGHT = 480  # which fills a window 900 pixels high


@dataclass(frozen=True)
class View:
    """Some runs, as a table or as charts."""

    condition: str
    """Which runs, in the language of MLflow's search box."""
    order_by: str
    columns: Mapping[str, int]
    """Column → its width in pixels, from the left. The first is the run's name."""
    ascending: bool = True
    charts: Sequence[Chart] = ()
    """They stand side by side, under `heading`."""
    heading: str = ""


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
    axes = {
        "xaxis": {"key": parameter, "type": "PARAM"},
        "yaxis": {"key": metric, "type": "METRIC"},
    }
    return {"type": "SCATTER", **axes}


def save_view(client: MlflowClient, experiment: str, key: str, view: View) -> str:
    """Store `view` in the experiment, and return the path that opens it."""
    client.set_experiment_tag(experiment, f"mlflow.sharedViewState.{key}", json.dumps(_state(view)))
    mode = "&compareRunsMode=CHART" if view.charts else ""
    return f"{experiment_path(experiment)}&viewStateShareKey={key}{mode}"


def server_of(tracking_uri: str) -> str:
    """Where a store's pages are. For a database file, that is where `ui` will serve them."""
    return LOCAL_SERVER if tracking_uri.startswith("sqlite") else tracking_uri.rstrip("/")


def on_port(links: Mapping[str, str], port: int) -> dict[str, str]:
    """Links to a database file's pages, as they are when `ui` serves it on `port`."""
    server = f"http://127.0.0.1:{port}"
    return {name: server + link.removeprefix(LOCAL_SERVER) for name, link in links.items()}


def experiment_path(experiment: str) -> str:
    """What follows a server's address in a link to an experiment's runs."""
    # Without workflowType, the page opens on traces rather than on runs.
    return f"/#/experiments/{experiment}/runs?workflowType=machine_learning"


def _state(view: View) -> dict[str, object]:
    name, *others = view.columns
    state: dict[str, object] = {
        "searchFilter": view.condition,
        "orderByKey": view.order_by,
        "orderByAsc": view.ascending,
        "selectedColumns": list(view.columns),
        "columnOrder": [name, _CREATED, *others],
        "columnWidths": {**view.columns, _CREATED: _CREATED_WIDTH},
        "runsHiddenMode": "SHOW_ALL",
    }
    if view.charts:
        section = {"uuid": "ours", "name": view.heading, "display": True, "isReordered": True}
        section |= {"columns": len(view.charts), "cardHeight": _CHART_HEIGHT}
        place = {"metricSectionId": "ours", "deleted": False, "isGenerated": False}
        state |= {
            "compareRunSections": [section],
            "compareRunCharts": [
                {**chart, **place, "uuid": f"chart-{n}"} for n, chart in enumerate(view.charts)
            ],
            "isAccordionReordered": True,
            "runListHidden": True,
        }
    return state
