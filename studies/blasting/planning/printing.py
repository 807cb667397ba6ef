"""A plan in the terminal."""

from dataclasses import asdict

import click

from studies.blasting.planning.answers import ShotPlan
from studies.blasting.planning.tables import on_others, receptor_table, verdict_of
from studies.blasting.readings import Logs
from studies.cli.asking import Answerer
from studies.cli.output import VERBOSE, say, wrapped
from studies.cli.transcript import tell_status

_MOST_NAMED = 3


def print_plan(answerer: Answerer, plan: ShotPlan, logs: Logs, as_json: bool) -> None:
    schema = logs.schema
    if as_json:
        columns = {"distance": logs.distance, "max_charge": logs.charge, "limit": schema.target}
        answer = {k: v for k, v in asdict(plan).items() if k not in ("provenance", "findings")}
        units = {key: schema.units.get(column) for key, column in columns.items()}
        answerer.print_json({**answer, "notes": plan.notes, "units": units})
        return
    tell_status(plan.verdict)
    say("\n".join(map(wrapped, verdict_of(plan, logs))))
    if click.get_current_context().meta.get(VERBOSE):
        answerer.print_table(receptor_table(plan, logs), "\nEach receptor")
    elif len(plan.receptors) > 1:
        say(wrapped(on_others(plan, logs, _MOST_NAMED)))
