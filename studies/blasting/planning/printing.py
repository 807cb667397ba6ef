"""A plan in the terminal."""

from dataclasses import asdict

from studies.blasting.planning.answers import ShotPlan
from studies.blasting.planning.tables import percent, receptor_table
from studies.blasting.readings import Logs
from studies.cli.asking import Answerer
from studies.cli.output import say
from studies.questions.amounts import with_unit


def print_plan(answerer: Answerer, plan: ShotPlan, logs: Logs, as_json: bool) -> None:
    schema = logs.schema
    if as_json:
        columns = {"distance": logs.distance, "max_charge": logs.charge, "limit": schema.target}
        answer = {k: v for k, v in asdict(plan).items() if k not in ("provenance", "findings")}
        units = {key: schema.units.get(column) for key, column in columns.items()}
        answerer.print_json({**answer, "notes": plan.notes, "units": units})
        return
    allowed = with_unit(plan.max_charge, logs.charge, schema)
    say(f"{allowed} per delay, governed by {plan.governed_by} ({plan.limited_by}).")
    if plan.charge is not None and plan.chance_of_exceeding is not None:
        say(
            f"{with_unit(plan.charge, logs.charge, schema)} "
            f"{'passes' if plan.verdict == 'pass' else 'fails'}. The chance that any receptor's "
            f"limit is exceeded is {percent(plan.chance_of_exceeding)}."
        )
    table = receptor_table(plan, logs)
    answerer.print_table(table, f"\nEach receptor, at {plan.confidence * 100:g}% confidence")
