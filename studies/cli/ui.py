"""The way to a study's pages in MLflow: the links that a run prints, and the `ui` command."""

import os
import shlex
import webbrowser
from pathlib import Path
from typing import Any

import click

from studies.cli.options import home_option
from studies.cli.output import note, say
from studies.spec.study import Study
from wrf.errors import InputError

_PORT = 5000


def link(experiment: str, server: str = f"http://127.0.0.1:{_PORT}") -> str:
    # Without workflowType, the page opens on traces rather than on runs.
    return f"{server.rstrip('/')}/#/experiments/{experiment}/runs?workflowType=machine_learning"


def print_links(result: dict[str, Any], home: Path) -> None:
    from studies.store.home import Home
    from wrf.databases.sqlite import sqlite_url

    uri, experiment = result["tracking_uri"], result["experiment_id"]
    if uri == sqlite_url(Home(home).mlflow_db):
        program = click.get_current_context().find_root().info_name
        where = "" if home == Path() else f" --home {shlex.quote(str(home))}"
        say(f"Runs:   {program} ui{where}\n        then open {link(experiment)}")
    elif uri.startswith("sqlite"):
        command = shlex.join(["mlflow", "ui", "--backend-store-uri", uri])
        say(f"Runs:   {command}\n        then open {link(experiment)}")
    else:
        say(f"Runs:   {link(experiment, uri)}")


@click.command()
@home_option
@click.option("--port", default=_PORT, type=click.IntRange(1, 65535), show_default=True)
@click.option("--no-browser", is_flag=True, help="Print the links, and open none.")
@click.pass_obj
def ui(study: Study, home: Path, port: int, no_browser: bool) -> None:
    """Open MLflow on the results, for this machine only."""
    from studies.store.home import Home
    from wrf.tracking.ui import check_port, start_server, wait_for

    place = Home(home)
    if not place.mlflow_db.exists():
        advice = "Run a study first."
        if "MLFLOW_TRACKING_URI" in os.environ:
            advice += " MLFLOW_TRACKING_URI sends runs elsewhere."
        raise InputError(f"There is no {place.mlflow_db}. {advice}")
    check_port(port)
    address = f"http://127.0.0.1:{port}"
    known = [each.result["experiment_id"] for each in place.finished(study.name) if each.run_ids]
    first = link(known[0], address) if known else address
    server = start_server(place.mlflow_db, port)
    note(f"Starting MLflow; Ctrl-C stops it. Open {first}")
    wait_for(server, port, lambda: no_browser or webbrowser.open(first))
