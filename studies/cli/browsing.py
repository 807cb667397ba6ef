"""The `list` command."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import click

from studies.cli.options import home_option, json_option
from studies.cli.output import note, print_json, print_rows, say
from studies.spec.study import Study

_STATES = {
    "current": "current",
    "simulated": "simulated",
    "stale": "file changed",
    "older_method": "older method",
    "damaged": "damaged",
}


@click.command("list")
@home_option
@json_option
@click.pass_obj
def list_studies(study: Study, home: Path, as_json: bool) -> None:
    """List the finished studies, the last run first."""
    from studies.store.answering import provenance_of
    from studies.store.home import Home

    place = Home(home)
    current = [each.name for each in place.current(study.name)]
    rows = [
        {
            **provenance_of(study, place, each).as_json(),
            **{key: each.result[key] for key in ("target", "trials", "chosen")},
            "finished": each.finished_at[:16].replace("T", " ") + " UTC",
            "current": each.name in current,
            "damaged": place.damaged_files(each),
        }
        for each in place.finished(study.name)
    ]
    for why in place.survey()[1].values():
        note(why)
    if as_json:
        print_json({"studies": rows})
    elif rows:
        listed = [_as_listed(row) for row in rows]
        columns = [(name, name == "rows") for name in listed[0]]
        print_rows(columns, (row.values() for row in listed), f"Finished {study.name} studies")
    else:
        say(f"There is no finished {study.name} study in {home.resolve()}.")


def _as_listed(row: dict[str, Any]) -> dict[str, Any]:
    states = [words for key, words in _STATES.items() if row[key]]
    return {
        **{key: row[key] for key in ("study", "source", "target", "rows")},
        "dates": " to ".join(row["dates"]) if row["dates"] else None,
        "finished": row["finished"],
        "state": ", ".join(states),
    }
