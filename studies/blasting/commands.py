"""The blast study's questions on the command line. Nothing heavy is imported until one is asked."""

from __future__ import annotations

import re
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from studies.blasting.compliance.command import check_command
from studies.blasting.layout import LAYOUT
from studies.blasting.limits.options import frequency_option, limit_option
from studies.blasting.options import new_site_options, require_new_site_options
from studies.blasting.plan_command import plan_command
from studies.blasting.priors import Prior
from studies.blasting.report_command import blast_report_command
from studies.cli.asking import Answerer, pick_study, study_option
from studies.cli.options import home_option, is_typed, json_option
from studies.cli.predict import (
    chart_option,
    confidence_option,
    predict_command,
    set_option,
)
from studies.cli.report import site_option
from studies.cli.writing import save_figure
from studies.records.units import parse_quantity
from wrf.errors import InputError

if TYPE_CHECKING:
    from studies.blasting.limits.reading import Limits
    from studies.blasting.predictor import BlastPredictor


def _charge_command(prior: Prior) -> click.Command:
    @click.command()
    @click.option(
        "--distance",
        "distances",
        multiple=True,
        help="Such as 300 or '900 ft'. Repeat it, or list several with commas, for a table.",
    )
    @click.option("--charge", "load", help="Ask the reverse: the nearest safe distance for this.")
    @limit_option(prior, "", required=True)
    @frequency_option
    @confidence_option
    @set_option
    @new_site_options
    @chart_option
    @site_option
    @json_option
    @home_option
    @study_option
    def charge(
        distances: tuple[str, ...],
        load: str | None,
        new_site: bool,
        law: str | None,
        law_units: str | None,
        home: Path,
        name: str | None,
        **asked: Any,
    ) -> None:
        """The largest charge per delay whose upper bound stays under a limit."""
        if bool(distances) == (load is not None):
            raise InputError(
                "Give either --distance, for a charge, or --charge, for a safe distance."
            )
        require_new_site_options(new_site, law, name, home)
        listed = _split_distances(distances)
        if new_site:
            from studies.blasting.limits.reading import listed as limits_in
            from studies.blasting.limits.reading import unit_of_limit
            from studies.blasting.without_records import asked_in

            unit = parse_quantity(load or listed[0])[1]
            reading = unit_of_limit(limits_in(asked["limit"])[0])
            predictor = asked_in(unit, reading, law, law_units, prior)
            answerer = Answerer(predictor.provenance)
        else:
            picked = pick_study(home, name)
            predictor, answerer = picked.predictor, picked.answerer
        _answer(predictor, answerer, listed, load, **asked)

    return charge


def _answer(
    predictor: BlastPredictor,
    answerer: Answerer,
    distances: list[str],
    load: str | None,
    limit: Limits,
    frequency: float | None,
    confidence: float,
    settings: dict[str, str],
    chart: Path | None,
    site: str | None,
    as_json: bool,
) -> None:
    from studies.blasting import printing
    from studies.records.planned import parse_settings

    schema = predictor.schema
    if chart and len(distances) < 2:
        raise InputError("A chart needs several values of --distance.")
    if is_typed("site") and not chart:
        raise InputError("--site is the name on the chart, so add --chart.")
    asked: dict[str, Any] = {
        "design": parse_settings(settings, schema, LAYOUT),
        "frequency": frequency,
    }
    answers: list[Any]
    if load is not None:
        answers = [predictor.safe_distance(load, limit, confidence, **asked)]
    elif len(distances) == 1:
        answers = [predictor.max_charge(distances[0], limit, confidence, **asked)]
    else:
        answers = predictor.max_charges(distances, limit, confidence, **asked)

    answerer.tell(each for answer in answers for each in answer.findings)
    if chart:
        save_figure(predictor.charge_chart(distances, limit, confidence, site=site, **asked), chart)
    if as_json:
        printing.print_as_json(answerer, answers, schema)
    else:
        printing.print_as_table(answerer, answers, predictor.logs)


def _split_distances(distances: tuple[str, ...]) -> list[str]:
    for text in distances:
        if re.fullmatch(r"(\d,\d{3}|\d+,\d)[^\d,]*", text.strip()):
            raise InputError(
                f"--distance {text} could be one number or two. Write one without a comma, or "
                "repeat --distance."
            )
    listed = [part.strip() for text in distances for part in text.split(",")]
    if len({parse_quantity(text)[1] is None for text in listed}) > 1:
        raise InputError("Give a unit with every distance, or with none.")
    return listed


def commands_for(prior: Prior) -> tuple[click.Command, ...]:
    verdict_option = limit_option(prior, "Add a verdict.")
    predict = predict_command(verdict_option, frequency_option)
    questions = (_charge_command, plan_command, check_command, blast_report_command)
    return predict, *(command(prior) for command in questions)
