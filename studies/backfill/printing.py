"""The backfill answers in the terminal, as text or as JSON."""

import json

import pandas as pd

from studies.backfill.curing import Curing
from studies.backfill.mix_table import mix_table, on_batching
from studies.backfill.mixes import Mixes
from studies.cli.asking import Answerer
from studies.cli.output import say
from studies.questions.amounts import heading, with_unit
from studies.records.cells import as_text
from studies.records.model import Schema


def print_mixes(
    answerer: Answerer, found: Mixes, schema: Schema, confidence: float, as_json: bool
) -> None:
    if as_json:
        answerer.print_json(
            {
                "required": found.required,
                "age": found.age,
                "confidence": confidence,
                "mixes": _objects(found.table),
                "nearest_batched": next(iter(_objects(found.nearest_batched)), None),
                "units": schema.units,
                "notes": found.notes,
            }
        )
        return
    when = (
        "" if found.age is None else f" at age {with_unit(found.age, schema.roles['age'], schema)}"
    )
    title = (
        f"Mixes that reach {with_unit(found.required, schema.target, schema)}{when}, "
        f"at {confidence * 100:g}% confidence"
    )
    table, shared = mix_table(found.table, schema)
    answerer.print_table(table, title, *shared, *on_batching(found, schema))


def print_days(
    answerer: Answerer, found: Curing, schema: Schema, confidence: float, as_json: bool
) -> None:
    then = found.curve[found.curve["days"] == found.days]
    if as_json:
        question = {"required": found.required, "confidence": confidence, "mix": found.mix}
        rest = {"units": schema.units, "notes": found.notes}
        answerer.print_json({**_objects(then)[0], **question, **rest})
        return
    mix = ", ".join(f"{schema.label(name)} = {as_text(value)}" for name, value in found.mix.items())
    say(
        f"From {found.days:g} days on, {confidence * 100:g}% of specimens should reach "
        f"{with_unit(found.required, schema.target, schema)}.\n"
    )
    shown = pd.concat([found.curve.head(1), then, found.curve.tail(1)]).drop_duplicates("days")
    headings = {
        "prediction": heading("expected", schema.target, schema),
        "lower": heading("lower bound", schema.target, schema),
    }
    answerer.print_table(shown.rename(columns=headings), f"The mix with {mix}")


def _objects(table: pd.DataFrame) -> list[dict[str, object]]:
    return json.loads(table.to_json(orient="records"))
