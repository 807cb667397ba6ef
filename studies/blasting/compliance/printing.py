"""A check in the terminal."""

import pandas as pd

from studies.blasting.compliance.answers import Compliance
from studies.blasting.compliance.tables import by_receptor, every_reading, tables_of
from studies.cli.asking import Answerer
from studies.cli.output import wrapped
from studies.cli.transcript import open_transcript, tell_status


def print_check(answerer: Answerer, found: Compliance, as_json: bool) -> None:
    tell_status(found.status)
    if not as_json:
        tables = tables_of(found) | {"By month and receptor": by_receptor(found)}
        if open_transcript():  # a page has room for it
            tables["Every reading"] = every_reading(found)
        answerer.print_check([wrapped(text) for text in found.summary], tables)
        return
    answer: dict[str, object] = {"status": found.status, "summary": found.summary}
    answer |= {"checked": found.source, **_as_json(found)}
    if other := found.companion:
        answer[other.logs.quantity] = {"status": other.own_status, **_as_json(other)}
    answerer.print_json(answer | {"notes": found.notes})


def _as_json(found: Compliance) -> dict[str, object]:
    logs = found.logs
    columns = {"distance": logs.distance, "charge": logs.charge, "reading": logs.schema.target}
    tables = {
        "exceedances": found.exceedances,
        "undecided": found.undecided,
        "missed": found.missed,
        "unusual": found.unusual,
        "shares": found.shares,
        "by_month": found.by_month,
    }
    return {
        "readings": len(found.readings),
        **{key: _objects(table) for key, table in tables.items()},
        "never_monitored": found.never_monitored,
        "units": {key: logs.schema.units.get(column) for key, column in columns.items()},
    }


def _objects(table: pd.DataFrame) -> list[dict[str, object]]:
    table = table.drop(columns="group", errors="ignore")
    return table.astype(object).where(table.notna(), None).to_dict("records")
