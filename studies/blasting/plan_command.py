"""The `plan` command. Nothing heavy is imported until it runs."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from studies.blasting.layout import LAYOUT, is_of_airblast
from studies.blasting.limits.options import frequency_option, limit_option
from studies.blasting.options import (
    A_FILE,
    at_option,
    new_site_options,
    receptors_option,
    require_new_site_options,
    require_page,
)
from studies.blasting.priors import Prior
from studies.cli.asking import Answerer, pick_study, study_option
from studies.cli.options import home_option, is_typed, json_option
from studies.cli.output import note
from studies.cli.predict import confidence_option, set_option
from studies.cli.report import site_option
from studies.cli.writing import save_figure, write_output
from wrf.errors import InputError

if TYPE_CHECKING:
    from studies.blasting.limits.reading import Limits
    from studies.blasting.predictor import BlastPredictor


def plan_command(prior: Prior) -> click.Command:
    @click.command()
    @receptors_option(required=True)
    @at_option
    @click.option("--charge", help="Pass or fail this charge per delay, such as 60 or '130 lb'.")
    @limit_option(prior, "For every receptor, beside its own.")
    @frequency_option
    @confidence_option
    @set_option
    @new_site_options
    @click.option("--output", type=A_FILE, help="Write a shot sheet to sign to this HTML file.")
    @click.option("--map", "map_", type=A_FILE, help="Draw the pit to this PNG, PDF or SVG.")
    @site_option
    @json_option
    @home_option
    @study_option
    def plan(
        receptors: Path,
        at: tuple[float, ...] | None,
        charge: str | None,
        limit: Limits | None,
        frequency: float | None,
        confidence: float,
        settings: dict[str, str],
        new_site: bool,
        law: str | None,
        law_units: str | None,
        output: Path | None,
        map_: Path | None,
        site: str | None,
        as_json: bool,
        home: Path,
        name: str | None,
    ) -> None:
        """The largest charge per delay that all the site's receptors allow."""
        from studies.blasting.planning.printing import print_plan
        from studies.blasting.planning.question import Question
        from studies.records.planned import parse_settings

        require_page(output)
        if is_typed("site") and not (map_ or output):
            raise InputError("--site is the name on the page, so add --output or --map.")
        require_new_site_options(new_site, law, name, home)
        if new_site:
            model = _without_records(prior, receptors, law, law_units, home)
            answerer = Answerer(model.provenance)
        else:
            picked = pick_study(home, name)
            model, answerer = picked.predictor, picked.answerer
        asked: dict[str, Any] = {"confidence": confidence, "limit": limit, "frequency": frequency}
        asked["design"] = parse_settings(settings, model.schema, LAYOUT)
        only_a_map = map_ and at is None and charge is None and not (as_json or output)
        found = None if only_a_map else model.plan(receptors, at, charge, **asked)
        answerer.tell((found or Question.of(model, receptors, **asked)).findings)
        if map_:
            save_figure(model.charge_map(receptors, at, site=site, **asked), map_)
        if found and output:
            from studies.blasting.planning.sheet import shot_sheet
            from studies.blasting.receptors import read_receptors

            page = shot_sheet(model, found, read_receptors(receptors, model.logs), at, site)
            write_output(output, lambda path: path.write_text(page, encoding="utf-8"))
        if found:
            print_plan(answerer, found, model.logs, as_json)
        if output:
            note(f"Shot sheet: {output}")

    return plan


def _without_records(
    prior: Prior, receptors: Path, law: str | None, law_units: str | None, home: Path
) -> BlastPredictor:
    """It answers in the receptors' kind of units, and heeds what site.toml has settled."""
    from studies.blasting.receptors import read_receptors
    from studies.blasting.without_records import asked_in
    from studies.store.home import Home
    from studies.store.site_file import read_site_file

    reading = "dB" if is_of_airblast(prior.unit) else None
    metric = asked_in("m", reading, None, None, prior)
    unit = read_receptors(receptors, metric.logs).length_unit
    model = asked_in(unit, reading, law, law_units, prior)
    decisions = read_site_file(Home(home), click.get_current_context().obj.name).decisions
    return replace(model, provenance=replace(model.provenance, decisions=decisions))
