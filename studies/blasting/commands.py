"""The blast study's questions on the command line. Nothing heavy is imported until one is asked."""

from __future__ import annotations

import math
import re
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from studies.blasting.layout import LAYOUT
from studies.blasting.standards import ASSUMED_FREQUENCY, STANDARDS
from studies.cli.asking import Answerer, Picked, with_finished_study
from studies.cli.options import json_option
from studies.cli.output import note
from studies.cli.predict import (
    chart_option,
    confidence_option,
    predict_command,
    set_option,
)
from studies.cli.writing import save_chart
from studies.records.units import parse_quantity
from wrf.errors import InputError

if TYPE_CHECKING:
    from studies.blasting.answers import Charge, SafeDistance
    from studies.blasting.predictor import BlastPredictor
    from studies.records.model import Schema

_LIMIT_HELP = f"A number, with its unit if you wish, or one of: {', '.join(STANDARDS)}."
_frequency_option = click.option(
    "--frequency", type=float, help=f"In Hz, for a named limit.  [default: {ASSUMED_FREQUENCY:g}]"
)


@click.command()
@click.option(
    "--distance",
    "distances",
    multiple=True,
    help="Such as 300 or '900 ft'. Repeat it, or list several with commas, for a table.",
)
@click.option("--charge", "load", help="Ask the reverse: the nearest safe distance for this.")
@click.option("--limit", required=True, help=_LIMIT_HELP)
@_frequency_option
@confidence_option
@set_option
@chart_option
@json_option
@with_finished_study
def charge(
    picked: Picked,
    distances: tuple[str, ...],
    load: str | None,
    limit: str,
    frequency: float | None,
    confidence: float,
    settings: dict[str, str],
    chart: Path | None,
    as_json: bool,
) -> None:
    """The largest charge per delay whose upper bound stays under a limit."""
    from studies.records.planned import parse_settings

    if bool(distances) == (load is not None):
        raise InputError("Give either --distance, for a charge, or --charge, for a safe distance.")
    predictor: BlastPredictor = picked.predictor
    answerer = picked.answerer
    schema, listed = predictor.schema, _split_distances(distances)
    if chart and len(listed) < 2:
        raise InputError("A chart needs several values of --distance.")
    asked: dict[str, Any] = {
        "design": parse_settings(settings, schema, LAYOUT),
        "frequency": frequency,
    }
    answers: list[Any]
    if load is not None:
        answers = [predictor.safe_distance(load, limit, confidence, **asked)]
    elif len(listed) == 1:
        answers = [predictor.max_charge(listed[0], limit, confidence, **asked)]
    else:
        answers = predictor.max_charges(listed, limit, confidence, **asked)

    answerer.tell(text for answer in answers for text in answer.notes)
    if chart:
        from studies.blasting.plots import charge_chart

        name = f"limit {limit}" + (f" {schema.units.get(schema.target, '')}" * limit[-1].isdigit())
        save_chart(charge_chart(predictor.site.logs, {name: answers}), chart, answerer.provenance)
    if as_json:
        _print_as_json(answerer, answers, schema)
    else:
        _print_as_table(answerer, answers, schema)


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


def _columns(schema: Schema) -> dict[str, str]:
    """An answer's field → the column whose unit it has."""
    distance, load = schema.roles["distance"], schema.roles["charge"]
    return {
        **dict.fromkeys(("distance", "safe_distance", "site_law_distance"), distance),
        **dict.fromkeys(("charge", "max_charge", "site_law_charge"), load),
        "limit": schema.target,
    }


def _print_as_json(
    answerer: Answerer, answers: list[Charge] | list[SafeDistance], schema: Schema
) -> None:
    rows = [
        {key: None if _is_nan(value) else value for key, value in asdict(answer).items()}
        for answer in answers
    ]
    units = {key: schema.units.get(of) for key, of in _columns(schema).items() if key in rows[0]}
    if len(rows) == 1:
        answerer.print_json({**rows[0], "units": units})
    else:
        answerer.print_json(
            {**{key: [row[key] for row in rows] for key in rows[0]}, "units": units}
        )


def _print_as_table(
    answerer: Answerer, answers: list[Charge] | list[SafeDistance], schema: Schema
) -> None:
    import pandas as pd

    table, shown = pd.DataFrame(answers), pd.DataFrame()
    for key in table.columns.intersection(list(_columns(schema))):
        unit = schema.units.get(_columns(schema)[key])
        # As text, so that no later rounding can raise a charge or shorten a distance.
        shown[key.replace("_", " ") + (f" ({unit})" if unit else "")] = [
            "none" if _is_nan(value) else f"{value:.10g}" if key != "limit" else f"{value:.4g}"
            for value in table[key]
        ]
    if not set(_columns(schema).values()) <= set(schema.units):
        note("Where the records state no unit, numbers are in whatever unit they use.")
    shown["outside the data"] = table["outside"].map({True: "yes", False: "no"})
    what = "Largest charge per delay" if "max_charge" in table else "Nearest safe distance"
    answerer.print_table(shown, f"{what}, at {answers[0].confidence * 100:g}% confidence")


def _is_nan(value: object) -> bool:
    return isinstance(value, float) and math.isnan(value)


_verdict_option = click.option("--limit", help=f"Add a verdict. {_LIMIT_HELP}")
COMMANDS = (predict_command(_verdict_option, _frequency_option), charge)
"""For any study whose field is a `BlastField`."""
