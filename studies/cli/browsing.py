"""The commands that show finished studies: `list` and `report`."""

from __future__ import annotations

import shutil
from pathlib import Path
from typing import TYPE_CHECKING

import click

from studies.cli.options import home_option, json_option, with_finished_study
from studies.cli.output import print_json, print_table, say
from studies.spec.study import Study
from wrf.errors import InputError

if TYPE_CHECKING:
    from studies.store.home import Finished, Home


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
