"""The `check` command. Nothing heavy is imported until it runs."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

import click

from studies.blasting.limits.options import limit_option
from studies.blasting.options import A_FILE, receptors_option
from studies.blasting.priors import Prior
from studies.cli.asking import Picked, with_finished_study
from studies.cli.options import is_typed, json_option
from studies.cli.output import note
from studies.cli.report import site_option
from studies.cli.writing import write_output
from wrf.errors import InputError

if TYPE_CHECKING:
    from studies.blasting.limits.reading import Limits


def check_command(prior: Prior) -> click.Command:
    @click.command()
    @click.option("--data", required=True, type=A_FILE, help="The measured readings.")
    @click.option("--sheet", metavar="NAME", help="The workbook's sheet.")
    @limit_option(prior, "For every reading.")
    @receptors_option(required=False)
    @click.option("--from", "start", metavar="DATE", help="The first day, such as 2026-03-01.")
    @click.option("--to", "end", metavar="DATE", help="The last day.")
    @click.option("--output", type=A_FILE, help="Write a page for the regulator to this HTML file.")
    @site_option
    @json_option
    @with_finished_study
    def check(
        picked: Picked,
        data: Path,
        sheet: str | None,
        limit: Limits | None,
        receptors: Path | None,
        start: str | None,
        end: str | None,
        output: Path | None,
        site: str | None,
        as_json: bool,
    ) -> None:
        """Compare measured readings with their limits, and find the unusual ones."""
        from studies.blasting.compliance.printing import print_check

        if output and output.suffix.lower() not in (".html", ".htm"):
            raise InputError(f"It is a web page, so its name must end in .html, not {output}.")
        if is_typed("site") and not output:
            raise InputError("--site is the name on the page, so add --output.")
        model = picked.predictor
        found = model.check(data, limit, receptors=receptors, start=start, end=end, sheet=sheet)
        picked.answerer.tell(found.notes)
        if output:
            page = model.compliance_page(found, site)
            write_output(output, lambda path: path.write_text(page, encoding="utf-8"))
            note(f"Page: {output}")
        print_check(picked.answerer, found, as_json)

    return check
