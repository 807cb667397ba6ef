"""The backfill answers in the terminal, as text or as JSON."""

import json

import pandas as pd

from studies.backfill.curing import Curing
from studies.backfill.mix import present
from studies.backfill.mix.mixes import Mixes
from studies.backfill.mix.question import Question
from studies.backfill.mix.schedule import OF_THE_STOPE, Schedule
from studies.cli.asking import Answerer
from studies.cli.output import say
from studies.questions.amounts import heading, with_unit
from studies.records.cells import as_text
from studies.records.model import Schema

_ALWAYS = ("measured", "later_age", "later_lower")
"""Other empty cells of a stope's mix belong to other stopes' questions."""


def print_mixes(
    answerer: Answerer, found: Mixes, schema: Schema, confidence: float, as_json: bool
) -> None:
    if as_json:
        answerer.print_json(
            {
                "required": found.required,
                "age": found.age,
                **_asked(found.question),
                "confidence": confidence,
                "mixes": _objects(found.table),
                "nearest_batched": next(iter(_objects(found.nearest_batched)), None),
                "units": schema.units,
                "notes": found.notes,
            }
        )
        return
    goal = present.goal(found.question, schema)
    title = f"Mixes that reach {goal}, at {confidence * 100:g}% confidence"
    table, shared = present.mix_table(found.table, schema, [found.question])
    on_first = [*present.on_governing(found, schema), *present.on_batching(found, schema)]
    answerer.print_table(table, title, *shared, *on_first)


def print_schedule(
    answerer: Answerer, found: Schedule, schema: Schema, confidence: float, as_json: bool
) -> None:
    if not as_json:
        table, sentences = present.schedule_table(found, schema)
        title = f"The leanest mix for each stope, at {confidence * 100:g}% confidence"
        answerer.print_table(table, title, *sentences)
        return
    stopes = []
    for row, question in zip(_objects(found.table), found.questions, strict=True):
        own = {name: row.pop(name, None) for name in OF_THE_STOPE}
        mix = {k: v for k, v in row.items() if v is not None or k in _ALWAYS or k in schema.inputs}
        stopes.append(own | _asked(question) | {"mix": None if own["problem"] else mix})
    rest = {"confidence": confidence, "units": schema.units, "notes": found.notes}
    answerer.print_json({"stopes": stopes, "totals": found.totals, **rest})


def _asked(question: Question) -> dict[str, object]:
    limits = {each.flow.kind.name: (each.value, each.flow.unit) for each in question.flow_limits}
    return {
        "requirements": [each._asdict() for each in question.requirements],
        "limits": {name: {"value": value, "unit": unit} for name, (value, unit) in limits.items()},
    }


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
