"""The `plan` command. Nothing heavy is imported until it runs."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from studies.blasting.limits.options import frequency_option, limit_option
from studies.blasting.options import A_FILE, at_option, receptors_option, require_page
from studies.blasting.priors import Prior
from studies.cli.asking import Picked, with_finished_study
from studies.cli.options import is_typed, json_option
from studies.cli.output import note
from studies.cli.predict import confidence_option
from studies.cli.report import site_option
from studies.cli.writing import save_figure, write_output
from wrf.errors import InputError

if TYPE_CHECKING:
    from studies.blasting.limits.reading import Limits


def plan_command(prior: Prior) -> click.Command:
    @click.command()
    @receptors_option(required=True)
    @at_option
    @click.option("--charge", help="Pass or fail this charge per delay, such as 60 or '130 lb'.")
    @limit_option(prior, "For every receptor, beside its own.")
    @frequency_option
    @confidence_option
    @click.option("--output", type=A_FILE, help="Write a shot sheet to sign to this HTML file.")
    @click.option("--map", "map_", type=A_FILE, help="Draw the pit to this PNG, PDF or SVG.")
    @site_option
    @json_option
    @with_finished_study
    def plan(
        picked: Picked,
        receptors: Path,
        at: tuple[float, float] | None,
        charge: str | None,
        limit: Limits | None,
        frequency: float | None,
        confidence: float,
        output: Path | None,
        map_: Path | None,
        site: str | None,
        as_json: bool,
    ) -> None:
        """The largest charge per delay that all the site's receptors allow."""
        from studies.blasting.planning.printing import print_plan
        from studies.blasting.planning.question import Question

        require_page(output)
        if is_typed("site") and not (map_ or output):
            raise InputError("--site is the name on the page, so add --output or --map.")
        model = picked.predictor
        asked: dict[str, Any] = {"confidence": confidence, "limit": limit, "frequency": frequency}
        only_a_map = map_ and at is None and charge is None and not (as_json or output)
        found = None if only_a_map else model.plan(receptors, at, charge, **asked)
        picked.answerer.tell((found or Question.of(model, receptors, **asked)).findings)
        if map_:
            save_figure(model.charge_map(receptors, at, site=site, **asked), map_)
        if found and output:
            from studies.blasting.planning.sheet import shot_sheet
            from studies.blasting.receptors import read_receptors

            page = shot_sheet(model, found, read_receptors(receptors, model.logs), at, site)
            write_output(output, lambda path: path.write_text(page, encoding="utf-8"))
        if found:
            print_plan(picked.answerer, found, model.logs, as_json)
        if output:
            note(f"Shot sheet: {output}")

    return plan
