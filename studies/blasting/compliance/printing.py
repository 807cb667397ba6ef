"""A check in the terminal."""

import pandas as pd

from studies.blasting.compliance.answers import Compliance
from studies.blasting.compliance.tables import findings
from studies.cli.asking import Answerer
from studies.cli.output import print_table, say

_MOST_ROWS = 60


def print_check(answerer: Answerer, found: Compliance, as_json: bool) -> None:
    if as_json:
        answerer.print_json(_as_json(found))
        return
    say("\n".join(found.summary))
    tables = {f"\n{title}": table for title, table in findings(found).items() if len(table)}
    for place, (title, table) in enumerate(tables.items(), 1):
        if len(table) > _MOST_ROWS:
            title += f": the last {_MOST_ROWS} of {len(table):,}. --output and --json have them all"
        show = answerer.print_table if place == len(tables) else print_table
        show(table.tail(_MOST_ROWS), title)


def _as_json(found: Compliance) -> dict[str, object]:
    logs = found.logs
    columns = {"distance": logs.distance, "charge": logs.charge, "reading": logs.schema.target}
    tables = {
        "exceedances": found.exceedances,
        "undecided": found.undecided,
        "unusual": found.unusual,
        "shares": found.shares,
        "by_month": found.by_month,
    }
    return {
        "status": found.status,
        "checked": found.source,
        "readings": len(found.readings),
        **{key: _objects(table) for key, table in tables.items()},
        "notes": found.notes,
        "units": {key: logs.schema.units.get(column) for key, column in columns.items()},
    }


def _objects(table: pd.DataFrame) -> list[dict[str, object]]:
    return table.astype(object).where(table.notna(), None).to_dict("records")
