"""The check on the command line. Nothing heavy is imported until it is asked."""

from pathlib import Path

import click

from studies.backfill.options import requirement_options
from studies.cli.asking import Picked, with_finished_study
from studies.cli.options import json_option
from studies.cli.output import note
from studies.cli.predict import confidence_option
from studies.cli.writing import save_chart, write_output
from studies.findings import caution
from studies.store.site_file import read_site_file
from wrf.errors import InputError

_PAGES = (".html", ".htm")
_A_FILE = click.Path(dir_okay=False, path_type=Path)


@click.command()
@click.option("--data", required=True, type=_A_FILE, help="The results, such as a plant's log.")
@click.option("--sheet", metavar="NAME", help="The workbook's sheet.")
@requirement_options
@confidence_option
@click.option(
    "--output", type=_A_FILE, help="Write a page (.html), or its chart (.png, .pdf, .svg)."
)
@json_option
@with_finished_study
def check(
    picked: Picked,
    data: Path,
    sheet: str | None,
    strength: tuple[str, ...],
    age: tuple[str, ...],
    confidence: float,
    output: Path | None,
    as_json: bool,
) -> None:
    """Say whether every batch is strong enough, and list failures, doubts and risks."""
    from studies.backfill.check.present import print_check

    if output and output.suffix.lower() not in (*_PAGES, ".png", ".pdf", ".svg"):
        raise InputError(f"The name must end in .html, .png, .pdf or .svg, unlike {output}.")
    found = picked.predictor.check(data, strength, age, confidence, sheet=sheet)
    picked.answerer.tell(found.findings)
    if "safety-factor" in read_site_file(picked.home, picked.study.name).options:
        text = "The safety factor in site.toml is for choosing a mix. It is not applied here."
        picked.answerer.tell([caution(text)])
    if output:
        from studies.backfill.check.page import check_page, strength_against_date

        if output.suffix.lower() in _PAGES:
            write_output(output, lambda path: path.write_text(check_page(found), encoding="utf-8"))
            note(f"Page: {output}")
        else:
            save_chart(strength_against_date(found), output, picked.answerer.provenance)
    print_check(picked.answerer, found, as_json)
