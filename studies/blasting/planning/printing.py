"""A plan in the terminal."""

from dataclasses import asdict

import pandas as pd

from studies.blasting.planning.answers import Allowance, ShotPlan
from studies.blasting.readings import Logs
from studies.cli.asking import Answerer
from studies.cli.output import say
from studies.questions.amounts import with_unit


def print_plan(answerer: Answerer, plan: ShotPlan, logs: Logs, as_json: bool) -> None:
    schema = logs.schema
    if as_json:
        columns = {"distance": logs.distance, "max_charge": logs.charge, "limit": schema.target}
        answer = {key: value for key, value in asdict(plan).items() if key != "provenance"}
        units = {key: schema.units.get(column) for key, column in columns.items()}
        answerer.print_json({**answer, "units": units})
        return
    allowed = with_unit(plan.max_charge, logs.charge, schema)
    say(f"{allowed} per delay, governed by {plan.governed_by} ({plan.limited_by}).")
    if plan.charge is not None and plan.chance_of_exceeding is not None:
        say(
            f"{with_unit(plan.charge, logs.charge, schema)} "
            f"{'passes' if plan.verdict == 'pass' else 'fails'}. The chance that any receptor's "
            f"limit is exceeded is {_percent(plan.chance_of_exceeding)}."
        )
    ordered = sorted(plan.receptors, key=lambda each: each.max_charge)
    table = pd.DataFrame([_row(each, logs) for each in ordered]).dropna(axis=1, how="all")
    answerer.print_table(table, f"\nEach receptor, at {plan.confidence * 100:g}% confidence")


def _row(allowance: Allowance, logs: Logs) -> dict[str, object]:
    schema, chance = logs.schema, allowance.chance_of_exceeding
    row: dict[str, object] = {
        "receptor": allowance.name,
        "distance": with_unit(float(f"{allowance.distance:.4g}"), logs.distance, schema),
    }
    for quantity in ("vibration", "airblast"):
        row[f"{quantity} limit"] = allowance.limits.get(quantity)
    return row | {
        "frequency": allowance.frequency,
        "max charge": with_unit(allowance.max_charge, logs.charge, schema),
        "limited by": allowance.limited_by if len(allowance.limits) > 1 else None,
        "monitored": allowance.monitored,
        "outside the data": "yes" if allowance.outside else "no",
        "verdict": allowance.verdict,
        "chance": None if chance is None else _percent(chance),
    }


def _percent(chance: float) -> str:
    if chance < 0.001:
        return "under 0.1%"
    return "over 99%" if chance > 0.99 else f"{chance * 100:.2g}%"
