"""The backfill study's question on the command line. Nothing heavy is imported until asked."""

from __future__ import annotations

import json
from pathlib import Path
from typing import TYPE_CHECKING

import click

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


@click.command()
@click.option("--strength", required=True, help="To be reached, such as 1.5 or '800 kPa'.")
@click.option("--age", help="In days, such as 28. Leave it out if the records have no age.")
@confidence_option
@set_option
@click.option("--safety-factor", default=1.0, show_default=True, help="Multiplies the strength.")
@click.option("--max-solids", type=float, help="The highest solids content that will pump.")
@click.option(
    "--cost",
    "costs",
    multiple=True,
    metavar="[TYPE=]PRICE",
    callback=_prices,
    help="The price of a tonne of binder, or of each type. Puts the cheapest mix first.",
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
    """The leanest tested mixes whose lower bound reaches a strength."""
    from studies.backfill.mix_table import mix_table
    from studies.questions.amounts import with_unit
    from studies.records.planned import parse_settings

    predictor: BackfillPredictor = picked.predictor
    answerer = picked.answerer
    schema, age_column = predictor.schema, predictor.age
    if chart and age_column is None:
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
    answerer.tell(found.notes)
    if chart:
        from studies.backfill.plots import curing_curves, strength_against_age

        curves = curing_curves(predictor, found.table, confidence)
        save_chart(strength_against_age(schema, curves, found.required), chart, answerer.provenance)
    if as_json:
        mixes = json.loads(found.table.to_json(orient="records"))
        question = {"required": found.required, "age": found.age, "confidence": confidence}
        answerer.print_json(
            {**question, "mixes": mixes, "units": schema.units, "notes": found.notes}
        )
        return

    when = f" at age {with_unit(found.age, age_column, schema)}" if age_column and found.age else ""
    title = (
        f"Mixes that reach {with_unit(found.required, schema.target, schema)}{when}, "
        f"at {confidence * 100:g}% confidence"
    )
    table, shared = mix_table(found.table, schema)
    answerer.print_table(table, title, *shared)


COMMANDS = (predict_command(), mix)
