"""The `check` command. Nothing heavy is imported until it runs."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from studies.blasting.layout import is_of_airblast
from studies.blasting.limits.options import limit_option
from studies.blasting.options import A_FILE, receptors_option, require_page
from studies.blasting.priors import Prior
from studies.cli.asking import Answerer, pick_study, study_option
from studies.cli.options import home_option, is_typed, json_option
from studies.cli.output import note
from studies.cli.report import site_option
from studies.cli.writing import write_output
from studies.findings import caution
from studies.spec.provenance import Provenance
from studies.store.home import Home
from studies.store.site_file import read_site_file
from wrf.errors import InputError

if TYPE_CHECKING:
    from studies.blasting.fitted import Fitted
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
    @home_option
    @study_option
    def check(
        data: Path,
        limit: Limits | None,
        output: Path | None,
        site: str | None,
        as_json: bool,
        home: Path,
        name: str | None,
        **asked: Any,
    ) -> None:
        """Compare measured readings with their limits. With a study, find the unusual ones too."""
        from studies.blasting.compliance.checking import check_readings
        from studies.blasting.compliance.printing import print_check

        require_page(output)
        if is_typed("site") and not output:
            raise InputError("--site is the name on the page, so add --output.")
        model, answerer = _study_if_any(home, name, data)
        airblast = is_of_airblast(prior.unit)
        found = check_readings(
            data, limit, airblast=airblast, fitted=model, provenance=answerer.provenance, **asked
        )
        answerer.tell(found.findings)
        if output:
            from studies.blasting.compliance.page import compliance_page

            page = compliance_page(found, site)
            write_output(output, lambda path: path.write_text(page, encoding="utf-8"))
        print_check(answerer, found, as_json)
        if output:
            note(f"Page: {output}")

    return check


def _study_if_any(home: Path, name: str | None, data: Path) -> tuple[Fitted | None, Answerer]:
    """A study that cannot answer must not keep a breach from being listed."""
    kind, place, findings = click.get_current_context().obj.name, Home(home), []
    site = read_site_file(place, kind)
    if name or site.data or place.current(kind):
        try:
            picked = pick_study(home, name)
            return picked.predictor, picked.answerer
        except InputError as refusal:
            if name:
                raise
            findings = [caution(f"No study is used, so no reading is called unusual. {refusal}")]
    answerer = Answerer(Provenance("none", data.name, home=str(home), decisions=site.decisions))
    answerer.tell(findings)
    return None, answerer
