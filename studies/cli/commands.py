"""The `list` command."""

from __future__ import annotations

import io
import os
import shutil
import sys
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
import oslex

from studies.cli.asking import PickedStudy, pick_study, with_finished_study
from studies.cli.options import (
    FILE_PATH,
    Decorator,
    confidence_option,
    home_option,
    json_option,
    sheet_option,
    study_option,
    with_options,
)
from studies.cli.output import note, print_json, print_rows, progress, say
from studies.cli.writing import check_table_output, write_output
from studies.findings import caution
from studies.spec.options import COLUMN_WIDTH
from studies.spec.study import Study
from wrf.errors import InputError

if TYPE_CHECKING:
    from studies.home.folder import Home


# JOINED browsing: The `list` command.

_STATES = {
    "current": "current",
    "simulated": "simulated",
    "stale": "file changed",
    "older_method": "older method",
    "damaged": "damaged",
}


@click.command("list")
@home_option
@json_option
@click.pass_obj
def list_studies(study: Study, home: Path, as_json: bool) -> None:
    """List the finished studies, the last run first."""
    from studies.home.folder import Home
    from studies.home.picking import provenance_of

    place = Home(home)
    current = [each.name for each in place.current(study.name)]
    rows = [
        {
            **provenance_of(study, place, each).as_json(),
            **{key: each.result[key] for key in ("target", "trials", "chosen")},
            "finished": each.finished_at[:16].replace("T", " ") + " UTC",
            "current": each.name in current,
            "damaged": place.damaged_files(each),
        }
        for each in place.finished(study.name)
    ]
    for why in place.survey()[1].values():
        note(why)
    if as_json:
        print_json({"studies": rows})
    elif rows:
        listed = [_as_listed(row) for row in rows]
        columns = [(name, name == "rows") for name in listed[0]]
        print_rows(columns, (row.values() for row in listed), f"Finished {study.name} studies")
    else:
        say(f"There is no finished {study.name} study in {home.resolve()}.")


def _as_listed(row: dict[str, Any]) -> dict[str, Any]:
    states = [words for key, words in _STATES.items() if row[key]]
    return {
        **{key: row[key] for key in ("study", "source", "target", "rows")},
        "dates": " to ".join(row["dates"]) if row["dates"] else None,
        "finished": row["finished"],
        "state": ", ".join(states),
    }


# JOINED export: The `export` command.


@click.command()
@click.option(
    "--output",
    required=True,
    type=click.Path(file_okay=False, path_type=Path),
    metavar="FOLDER",
    help="Write here. Only an earlier export's files are ever replaced.",
)
@click.option("--width", default=COLUMN_WIDTH, show_default=True, help="Of the figures, in mm.")
@json_option
@home_option
@study_option
def export(output: Path, width: float, as_json: bool, home: Path, name: str | None) -> None:
    """Write every table as CSV and LaTeX, and every figure as PDF and SVG."""
    picked = pick_study(home, name, refits=False)
    with progress() as step:
        step("Drawing the figures")
        from studies.exporting import DOCUMENT, export_study

        files = export_study(picked, output, width)
    if not picked.finished.compared:
        note("This is a plain run. For all of the papers' tables and figures, run `compare` first.")
    if as_json:
        picked.printer.print_json({"files": list(map(str, files))})
        return
    suffixes = [file.suffix for file in files]
    say(f"Wrote {suffixes.count('.csv')} tables and {suffixes.count('.pdf')} figures to {output}.")
    say(f"To see them all, compile {output / DOCUMENT} in that folder.")


# JOINED report: The `report` command.


def report_command(
    *field_options: Decorator,
    read_options: Callable[..., Mapping[str, object]] = lambda picked: {},
) -> click.Command:
    """`read_options` turns the values of `field_options` into arguments of a field's `advice`."""

    @click.command()
    @with_options(*field_options)
    @click.option("--output", type=click.Path(dir_okay=False, path_type=Path), help="Put it here.")
    @with_finished_study
    def report(
        picked: PickedStudy, output: Path | None, site: str | None = None, **given: object
    ) -> None:
        """Print the path of a study's report, or write one to hand in."""
        stored = _stored_report(picked)
        if output and output.suffix.lower() not in (".html", ".htm"):
            raise InputError(
                f"The report is a web page, so its name must end in .html, not {output}."
            )
        if output and output.exists() and output.samefile(stored):
            raise InputError(f"{output} is the study's own report. Choose another name.")
        is_asked = site or any(value not in (None, {}, ()) for value in given.values())
        if is_asked or output:
            picked.provenance.require_settled()
        # A copy leaves the terminal's warning behind, so its first page must carry it.
        is_outdated = picked.provenance.stale and picked.finished.format > 1
        if is_asked or picked.refit or (output and is_outdated):
            output = _write_anew(picked, stored, output, site, read_options(picked, **given))
        elif output:
            write_output(output, partial(shutil.copyfile, stored))
        say(str(output or stored))

    return report


def _stored_report(picked: PickedStudy) -> Path:
    from studies.home.folder import REPORT

    path = picked.home.folder_of(picked.finished.name) / REPORT
    if REPORT in picked.home.damaged_files(picked.finished):
        raise InputError(
            f"{path} is missing or damaged. Run the study's command again, which rebuilds it."
        )
    return path


def _write_anew(
    picked: PickedStudy,
    stored: Path,
    output: Path | None,
    site: str | None,
    asked: Mapping[str, object],
) -> Path:
    """By default it goes beside the stored report, under a name that its question alone has."""
    from studies.runs.results import report_as_asked
    from wrf.identity import fingerprint

    earlier = "" if picked.refit else stored.read_text("utf-8")
    page, advice = report_as_asked(picked, earlier, site, asked)
    path = output or stored.with_stem(f"report-{fingerprint(repr((site, asked)))[:8]}")
    write_output(path, partial(Path.write_text, data=page, encoding="utf-8"))
    note(advice.answer[0])
    picked.printer.add_findings(advice.findings)
    return path


# JOINED ui: The way to a study's pages in MLflow: the links that a run prints, and the `ui` command.

_PORT = 5000


def print_links(result: dict[str, Any], home: Path) -> None:
    """A run's links, after the command that serves them if no server does, and its model."""
    from studies.home.folder import Home
    from wrf.sqlite import sqlite_url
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
    from wrf.tracking.ui import LOCAL_SERVER, experiment_path, on_port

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

    from studies.home.folder import Home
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


_PART_OF_AN_ANSWER = [
    "early_results",
    "required",
    "chance_of_reaching",
    "upper_recent",
    "verdict",
    "as_measured",
    "chance_of_exceeding",
    "problem",
]
_DIGITS_TO_READ, _DIGITS_TO_KEEP = 4, 8


def predict_command(*field_options: Decorator) -> click.Command:
    """The `predict` command, for a study of your own.

    Parameters
    ----------
    field_options
        Further click options, whose values go to the predictor's `predict` and `cautions`.

    Returns
    -------
    A command for the study's `commands`.

    Examples
    --------
    >>> predict_command(click.option("--safety-factor", default=1.0)).name
    'predict'
    """

    @click.command()
    @click.option("--data", required=True, type=FILE_PATH, help="The planned rows.")
    @sheet_option
    @confidence_option
    @with_options(*field_options)
    @click.option("--output", type=FILE_PATH, help="Write here, not to standard output.")
    @with_finished_study
    def predict(
        picked: PickedStudy,
        data: Path,
        sheet: str | None,
        confidence: float,
        output: Path | None,
        **asked: Any,
    ) -> None:
        """Add a prediction and its bound to each planned row, as CSV."""
        from studies.answers.rows import predict_planned
        from wrf.tables import write_csv

        if output:
            check_table_output(output, picked.home, data)
        picked.provenance.require_settled()
        layout = picked.study.layout
        found = predict_planned(picked.predictor, layout, data, confidence, asked, sheet)
        planned, answer = found.planned, found.answer
        picked.printer.add_findings(found.findings)
        is_read = output is None and sys.stdout.isatty()
        for name in answer.select_dtypes("float"):
            digits = _DIGITS_TO_READ if is_read else _DIGITS_TO_KEEP
            answer[name] = [float(f"{value:.{digits}g}") for value in answer[name].tolist()]
        answer["based_on"] = " ".join(picked.printer.provenance.sentences)
        # No part of an earlier answer may stay, or an old verdict would stand by a new bound.
        stale = [*answer, *(_PART_OF_AN_ANSWER if "outside" in planned.table else [])]
        echo = planned.table.drop(columns=stale, errors="ignore")
        if replaced := [name for name in planned.table if name not in echo]:
            gave_way = f"The file's own {', '.join(replaced)} gave way to this answer."
            picked.printer.add_findings([caution(gave_way)])
        if output:
            write_output(output, partial(write_csv, echo.join(answer)))
        else:
            text = io.StringIO()
            write_csv(echo.join(answer), text)
            sys.stdout.write(text.getvalue())

    return predict
