"""The commands that show finished studies: `list`, `report` and `ui`."""

from __future__ import annotations

import os
import shutil
from pathlib import Path
from typing import TYPE_CHECKING

import click

from studies.cli.options import home_option, json_option, with_finished_study
from studies.cli.output import note, print_json, print_table, say
from studies.spec.study import Study
from wrf.errors import InputError

if TYPE_CHECKING:
    from studies.store.home import Finished, Home

_PORT = 5000


def link(experiment: str, server: str = f"http://127.0.0.1:{_PORT}") -> str:
    # Without workflowType, the page opens on traces rather than on runs.
    return f"{server.rstrip('/')}/#/experiments/{experiment}/runs?workflowType=machine_learning"


@click.command("list")
@home_option
@json_option
@click.pass_obj
def list_studies(study: Study, home: Path, as_json: bool) -> None:
    """List the finished studies, the latest first."""
    import pandas as pd

    from studies.store.home import Home

    rows = [
        {
            **{key: each.result[key] for key in ("study", "source", "rows", "trials", "chosen")},
            "finished": each.finished_at[:16].replace("T", " ") + " UTC",
        }
        for each in Home(home).finished(study.name)
    ]
    if as_json:
        print_json({"studies": rows})
    elif rows:
        print_table(pd.DataFrame(rows), f"Finished {study.name} studies")
    else:
        say(f"There is no finished {study.name} study in {home.resolve()}.")


@click.command()
@click.option("--output", type=click.Path(dir_okay=False, path_type=Path), help="Copy it here.")
@with_finished_study
def report(home: Home, finished: Finished, output: Path | None) -> None:
    """Print the path of a study's report."""
    from studies.store.home import REPORT

    path = home.folder_of(finished.name) / REPORT
    if not path.exists():
        raise InputError(f"{path} is missing. Run the study's command again, which rebuilds it.")
    if output and output.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"The report is a web page, so its name must end in .html, not {output}.")
    say(str(shutil.copyfile(path, output) if output else path))


@click.command()
@home_option
@click.option("--port", default=_PORT, type=click.IntRange(1, 65535), show_default=True)
@click.pass_obj
def ui(study: Study, home: Path, port: int) -> None:
    """Open MLflow on the results, for this machine only."""
    from studies.store.home import Home
    from wrf.tracking.ui import serve

    place = Home(home)
    if not place.mlflow_db.exists():
        elsewhere = " MLFLOW_TRACKING_URI sends runs elsewhere." * (
            "MLFLOW_TRACKING_URI" in os.environ
        )
        raise InputError(f"There is no {place.mlflow_db}. Run a study first.{elsewhere}")
    server = f"http://127.0.0.1:{port}"
    known = [each.result["experiment_id"] for each in place.finished(study.name) if each.run_ids]
    note(f"Starting MLflow; Ctrl-C stops it. Open {link(known[0], server) if known else server}")
    serve(place.mlflow_db, port)
