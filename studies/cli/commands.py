"""The commands on a finished study that all fields share: predict, report, export, list and ui.

A field is blasting, backfill or the like. A home is the folder that holds a site's studies.
"""

import os
import shutil
import sys
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import click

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
from studies.cli.writing import check_table_output, require_html, write_html, write_output
from studies.findings import caution
from studies.home.folder import REPORT, Home
from studies.home.picking import provenance_of
from studies.spec.options import FIGURE_WIDTH_MM
from studies.spec.study import Study
from wrf.errors import InputError
from wrf.identity import fingerprint
from wrf.paths import full_path

_OPTIONAL_ANSWER_COLUMNS = """
    early_results required chance_of_reaching upper_recent verdict as_measured chance_of_exceeding
    problem
"""
"""The columns that only some answers of `predict` have, in this release or an earlier one."""
_DIGITS_ON_SCREEN = 4  # significant digits
_DIGITS_IN_FILE = 8
_STATE_LABELS = {
    "current": "current",
    "simulated": "simulated",
    "stale": "file changed",
    "older_method": "older method",
    "damaged": "damaged",
}
"""A key in the JSON of `list` → the label that the table shows if its value is true."""


def predict_command(*field_options: Decorator) -> click.Command:
    """The `predict` command, to put among the `commands` of a study of your own.

    Parameters
    ----------
    field_options
        Further click options, whose values go to the predictor's `predict` and `cautions`.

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
        **field_values: Any,
    ) -> None:
        """Add a prediction and its bound to each planned row, as CSV."""
        from studies.answers.rows import predict_planned
        from wrf.tables import write_csv

        if output:
            check_table_output(output, picked.home, data)
        picked.provenance.require_settled()
        layout = picked.study.layout
        result = predict_planned(picked.predictor, layout, data, confidence, field_values, sheet)
        planned, answer = result.planned, result.answer
        picked.printer.add_findings(result.findings)
        digits = _DIGITS_ON_SCREEN if output is None and sys.stdout.isatty() else _DIGITS_IN_FILE
        for name in answer.select_dtypes("float"):
            answer[name] = [float(f"{value:.{digits}g}") for value in answer[name].tolist()]
        answer["based_on"] = " ".join(picked.printer.provenance.sentences)
        answer_columns = set(answer)
        # A file with the column `outside` is taken for an earlier answer. Its old verdict and the
        # like must not stay beside the new bound.
        if "outside" in planned.table:
            answer_columns.update(_OPTIONAL_ANSWER_COLUMNS.split())
        if replaced_columns := [name for name in planned.table if name in answer_columns]:
            warning = f"The file's own {', '.join(replaced_columns)} gave way to this answer."
            picked.printer.add_findings([caution(warning)])
        table = planned.table.drop(columns=replaced_columns).join(answer)
        if output:
            write_output(output, partial(write_csv, table))
        else:
            write_csv(table, sys.stdout)

    return predict


def report_command(
    *field_options: Decorator,
    read_options: Callable[..., Mapping[str, object]] = lambda picked: {},
) -> click.Command:
    """The `report` command, with a field's further click options.

    `read_options` is given the `PickedStudy` and the values of `field_options`. It returns the
    question that the report answers, as keyword arguments for the field's `advice`.
    """

    @click.command()
    @with_options(*field_options)
    @click.option("--output", type=FILE_PATH, help="Write to this .html file.")
    @with_finished_study
    def report(
        picked: PickedStudy, output: Path | None, site: str | None = None, **field_values: object
    ) -> None:
        """Print the path of a study's report, or write one to hand in."""
        stored_report = picked.home.folder_of(picked.summary.name) / REPORT
        if REPORT in picked.home.damaged_files(picked.summary):
            remedy = "Run the study's command again, which rebuilds it."
            raise InputError(f"{stored_report} is missing or damaged. {remedy}")
        require_html(output)
        if output and output.exists() and output.samefile(stored_report):
            raise InputError(f"{output} is the study's own report. Choose another name.")
        has_field_options = any(value not in (None, {}, ()) for value in field_values.values())
        has_question = bool(site) or has_field_options
        if has_question or output:
            picked.provenance.require_settled()
        # Whoever reads a copy does not see the terminal's warning that the sheet has changed. So
        # an outdated report is written again, unless the study is of format 1 and has no records.
        is_outdated = bool(picked.provenance.stale) and picked.summary.format > 1
        if has_question or picked.refit or (output and is_outdated):
            from studies.exporting import report_for_question

            question = read_options(picked, **field_values)
            page, advice = report_for_question(picked, stored_report, site, question)
            question_id = fingerprint(repr((site, question)))[:8]
            output = output or stored_report.with_stem(f"report-{question_id}")
            write_html(output, page)
            note(advice.answer[0])
            picked.printer.add_findings(advice.findings)
        elif output:
            write_output(output, partial(shutil.copyfile, stored_report))
        say(str(output or stored_report))

    return report


@click.command()
@click.option(
    "--output",
    required=True,
    type=click.Path(file_okay=False, path_type=Path),
    metavar="FOLDER",
    help="Write here. Only an earlier export's files are ever replaced.",
)
@click.option(
    "--width", default=FIGURE_WIDTH_MM, show_default=True, help="The figures' width in mm."
)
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
    if not picked.summary.compared:
        note("This is a plain run. For all of the papers' tables and figures, run `compare` first.")
    if as_json:
        picked.printer.print_json({"files": list(map(str, files))})
        return
    suffixes = [file.suffix for file in files]
    say(f"Wrote {suffixes.count('.csv')} tables and {suffixes.count('.pdf')} figures to {output}.")
    say(f"To see them all, compile {output / DOCUMENT} in that folder.")


@click.command("list")
@home_option
@json_option
@click.pass_obj
def list_studies(study: Study, home: Path, as_json: bool) -> None:
    """List the finished studies, the last run first."""
    home_folder = Home(home)
    current_names = [each.name for each in home_folder.latest_per_site(study.name)]
    entries = [
        {
            **provenance_of(study, home_folder, each).as_json(),
            **{key: each.result[key] for key in ("target", "trials", "chosen")},
            "finished": each.finished_at[:16].replace("T", " ") + " UTC",
            "current": each.name in current_names,
            "damaged": home_folder.damaged_files(each),
        }
        for each in home_folder.studies_of_kind(study.name)
    ]
    for reason in home_folder.survey().unreadable.values():
        note(reason)
    if as_json:
        print_json({"studies": entries})
    elif entries:
        table_rows = [_table_row(entry) for entry in entries]
        columns = [(name, name == "rows") for name in table_rows[0]]  # only "rows" is numeric
        print_rows(columns, (row.values() for row in table_rows), f"Finished {study.name} studies")
    else:
        say(f"There is no finished {study.name} study in {full_path(home)}.")


def _table_row(entry: dict[str, Any]) -> dict[str, Any]:
    """One study's row in the printed table, from its entry in the JSON of `list`."""
    states = [label for key, label in _STATE_LABELS.items() if entry[key]]
    return {
        **{key: entry[key] for key in ("study", "source", "target", "rows")},
        "dates": " to ".join(entry["dates"]) if entry["dates"] else None,
        "finished": entry["finished"],
        "state": ", ".join(states),
    }


def links_as_text(links: dict[str, str]) -> str:
    return "\n".join(f"  {name + ':':<12}{link}" for name, link in links.items())


def links_of_latest(home: Home, study_kind: str, port: int) -> dict[str, str]:
    """The MLflow links, on `port`, of the last-run study that is logged in a local database."""
    from studies.legacy.homes import links_of_format_1
    from wrf.tracking.ui import LOCAL_SERVER, on_port

    logged_studies = [each for each in home.studies_of_kind(study_kind) if each.run_ids]
    for summary in logged_studies:
        links = summary.result["links"] if summary.format > 1 else links_of_format_1(summary)
        if all(link.startswith(f"{LOCAL_SERVER}/") for link in links.values()):
            return on_port(links, port)
    return on_port({"runs": ""}, port)  # MLflow's front page


@click.command()
@home_option
@click.option("--port", default=5000, type=click.IntRange(1, 65535), show_default=True)
@click.option("--no-browser", is_flag=True, help="Print the links, and open none.")
@click.pass_obj
def ui(study: Study, home: Path, port: int, no_browser: bool) -> None:
    """Open MLflow on the results, for this machine only."""
    import webbrowser

    from wrf.tracking.ui import announcing_port, check_port, start_server, wait_for

    home_folder = Home(home)
    if not home_folder.mlflow_db.exists():
        advice = "Run a study first."
        if "MLFLOW_TRACKING_URI" in os.environ:
            advice += " MLFLOW_TRACKING_URI sends runs elsewhere."
        raise InputError(f"There is no {home_folder.mlflow_db}. {advice}")
    check_port(port)
    links = links_of_latest(home_folder, study.name, port)
    server = start_server(home_folder.mlflow_db, port)
    note(f"Starting MLflow; Ctrl-C stops it.\n{links_as_text(links)}")
    with announcing_port(home_folder.mlflow_db, port):
        first_link = next(iter(links.values()))
        wait_for(server, port, lambda: None if no_browser else webbrowser.open(first_link))
