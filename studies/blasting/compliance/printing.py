"""A check in the terminal."""

import pandas as pd

from studies.blasting.compliance.answers import Compliance
from studies.blasting.compliance.tables import findings
from studies.cli.asking import Answerer


def print_check(answerer: Answerer, found: Compliance, as_json: bool) -> None:
    if as_json:
        answerer.print_json(_as_json(found))
        return
    answerer.print_check(found.summary, findings(found))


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
