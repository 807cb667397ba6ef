"""The way to a study's pages in MLflow: the links that a run prints, and the `ui` command."""

from __future__ import annotations

import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
import oslex

from studies.cli.options import home_option
from studies.cli.output import note, say
from studies.spec.study import Study
from wrf.errors import InputError

if TYPE_CHECKING:
    from studies.store.home import Home

_PORT = 5000


def print_links(result: dict[str, Any], home: Path) -> None:
    """A run's links, after the command that serves them if no server does, and its model."""
    from studies.store.home import Home
    from wrf.databases.sqlite import sqlite_url
    from wrf.tracking.ui import port_of

    uri, database = result["tracking_uri"], Home(home).mlflow_db
    if uri == sqlite_url(database) and port_of(database):
        say("MLflow, which `ui` is serving:")
    elif uri == sqlite_url(database):
        program = click.get_current_context().find_root().info_name
        where = "" if home == Path() else f" --home {oslex.quote(str(home))}"
        say(f"MLflow: run `{program} ui{where}`, which opens the first of these.")
    elif uri.startswith("sqlite"):
        command = oslex.join(["mlflow", "ui", "--backend-store-uri", uri])
        say(f"MLflow: run `{command}`, and open these.")
    else:
        say("MLflow:")
    say(_listed(result["links"]))
    say(f"The registered model in MLflow: {result['registered_model']}")


def _listed(links: dict[str, str]) -> str:
    return "\n".join(f"  {name + ':':<12}{link}" for name, link in links.items())


def links_of_latest(home: Home, kind: str, port: int) -> dict[str, str]:
    """Those of the study that was last logged to a database file, as they will be on `port`."""
    from wrf.tracking.views import LOCAL_SERVER, experiment_path, on_port

    for finished in home.finished(kind):
        if not finished.run_ids:
            continue
        if "links" not in finished.result:  # format 1 prepared no views
            return on_port({"runs": experiment_path(finished.result["experiment_id"])}, port)
        links = finished.result["links"]
        if all(link.startswith(f"{LOCAL_SERVER}/") for link in links.values()):
            return on_port(links, port)
    return on_port({"runs": ""}, port)


@click.command()
@home_option
@click.option("--port", default=_PORT, type=click.IntRange(1, 65535), show_default=True)
@click.option("--no-browser", is_flag=True, help="Print the links, and open none.")
@click.pass_obj
def ui(study: Study, home: Path, port: int, no_browser: bool) -> None:
    """Open MLflow on the results, for this machine only."""
    import webbrowser

    from studies.store.home import Home
    from wrf.tracking.ui import announced, check_port, start_server, wait_for

    place = Home(home)
    if not place.mlflow_db.exists():
        advice = "Run a study first."
        if "MLFLOW_TRACKING_URI" in os.environ:
            advice += " MLFLOW_TRACKING_URI sends runs elsewhere."
        raise InputError(f"There is no {place.mlflow_db}. {advice}")
    check_port(port)
    links = links_of_latest(place, study.name, port)
    server = start_server(place.mlflow_db, port)
    note(f"Starting MLflow; Ctrl-C stops it.\n{_listed(links)}")
    with announced(place.mlflow_db, port):
        wait_for(server, port, lambda: no_browser or webbrowser.open(next(iter(links.values()))))
