"""The `export` command."""

from pathlib import Path

import click

from studies.cli.asking import pick_study, study_option
from studies.cli.options import home_option, json_option
from studies.cli.output import note, progress, say
from studies.spec.options import COLUMN_WIDTH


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
        from studies.exporting.files import DOCUMENT, export_study

        files = export_study(picked, output, width)
    if not picked.finished.compared:
        note("This is a plain run. For all of the papers' tables and figures, run `compare` first.")
    if as_json:
        picked.answerer.print_json({"files": list(map(str, files))})
        return
    suffixes = [file.suffix for file in files]
    say(f"Wrote {suffixes.count('.csv')} tables and {suffixes.count('.pdf')} figures to {output}.")
    say(f"To see them all, compile {output / DOCUMENT} in that folder.")
