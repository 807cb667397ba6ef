"""The backfill study's questions on the command line. Nothing heavy is imported until asked."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

import click

from studies.backfill.check.command import check
from studies.backfill.layout import LAYOUT
from studies.cli.asking import Picked, with_finished_study
from studies.cli.options import json_option
from studies.cli.predict import (
    chart_option,
    confidence_option,
    predict_command,
    set_option,
    split_pairs,
)
from studies.cli.writing import save_chart
from wrf.errors import InputError

if TYPE_CHECKING:
    from studies.backfill.predictor import BackfillPredictor


def _prices(
    context: click.Context, option: click.Parameter, given: tuple[str, ...]
) -> float | dict[str, float] | None:
    if len(given) == 1 and "=" not in given[0]:
        return click.FLOAT(given[0], option, context)
    pairs = split_pairs(context, option, given)
    return {name: click.FLOAT(price, option, context) for name, price in pairs.items()} or None


_strength_option = click.option(
    "--strength", required=True, help="To be reached, such as 1.5 or '800 kPa'."
)
_age_option = click.option(
    "--age", help="In days, such as 28. Leave it out if the records have no age."
)
_safety_option = click.option(
    "--safety-factor", default=1.0, show_default=True, help="Multiplies the strength."
)


@click.command()
@_strength_option
@_age_option
@confidence_option
@set_option
@_safety_option
@click.option("--max-solids", type=float, help="The highest solids content that will pump.")
@click.option(
    "--cost",
    "costs",
    multiple=True,
    metavar="[TYPE=]PRICE",
    callback=_prices,
    help="The price of a tonne of binder, or of each type or part. Puts the cheapest mix first.",
)
@chart_option
@json_option
@with_finished_study
def mix(
    picked: Picked,
    strength: str,
    age: str | None,
    confidence: float,
    settings: dict[str, str],
    safety_factor: float,
    max_solids: float | None,
    costs: float | dict[str, float] | None,
    chart: Path | None,
    as_json: bool,
) -> None:
    """The leanest mixes whose lower bound reaches a strength, batched or between those."""
    from studies.backfill.printing import print_mixes
    from studies.records.planned import parse_settings

    predictor: BackfillPredictor = picked.predictor
    answerer, schema = picked.answerer, predictor.schema
    if chart and predictor.age is None:
        raise InputError("A chart of strength against age needs an age column in the records.")
    found = predictor.mixes(
        strength,
        age,
        confidence,
        settings=parse_settings(settings, schema, LAYOUT),
        safety_factor=safety_factor,
        max_solids=max_solids,
        costs=costs,
    )
    answerer.tell(found.findings)
    if chart:
        from studies.backfill.plots import curing_curves, strength_against_age

        curves = curing_curves(predictor, found.table, confidence)
        save_chart(strength_against_age(schema, curves, found.required), chart, answerer.provenance)
    print_mixes(answerer, found, schema, confidence, as_json)


@click.command()
@_strength_option
@set_option
@confidence_option
@_safety_option
@json_option
@with_finished_study
def days(
    picked: Picked,
    strength: str,
    settings: dict[str, str],
    confidence: float,
    safety_factor: float,
    as_json: bool,
) -> None:
    """The first age from which a mix's lower bound stays above a strength."""
    from studies.backfill.printing import print_days
    from studies.records.planned import parse_settings

    predictor: BackfillPredictor = picked.predictor
    chosen = parse_settings(settings, predictor.schema, LAYOUT)
    found = predictor.days(strength, chosen, confidence, safety_factor=safety_factor)
    picked.answerer.tell(found.findings)
    print_days(picked.answerer, found, predictor.schema, confidence, as_json)


_required_option = click.option(
    "--strength", help="A required strength. Adds the chance of reaching it."
)
COMMANDS = (predict_command(_required_option), mix, days, check)
