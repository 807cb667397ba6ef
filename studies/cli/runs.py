"""The commands that read a site's records: a run, `compare` and `inspect`."""

from __future__ import annotations

import csv
import re
from dataclasses import asdict, fields
from pathlib import Path
from typing import TYPE_CHECKING, Any

from studies.cli.output import note, print_json, print_table, progress, say
from studies.cli.ui import print_links
from studies.spec.options import Options
from studies.spec.study import Study
from wrf.tuning.space import SearchSpace

if TYPE_CHECKING:
    import pandas as pd

    from studies.records.model import LeftOut, Records

_MOST_LINES = 8


def _options(study: Study, given: dict[str, Any]) -> Options:
    given = {key: value for key, value in given.items() if value is not None}
    flags = {role.name: f"{role.name}_column" for role in study.layout.roles}
    roles = {role: given.pop(flag) for role, flag in flags.items() if flag in given}
    ranges = {each.name: given.pop(each.name) for each in fields(SearchSpace) if each.name in given}
    if "inputs" in given:
        given["inputs"] = next(csv.reader([given["inputs"]], skipinitialspace=True))
    return Options(roles=roles, space=SearchSpace(**ranges), **given)


def run_study(study: Study, as_json: bool, **given: Any) -> None:
    from studies.training.plan import Plan, gather_records

    options = _options(study, given)
    plan = Plan(study, options, gather_records(study, options))
    _tell_what_was_read(plan.records)
    with progress() as step:
        from studies.running.steps import carry_out

        result = carry_out(plan, step)
    for text in result["notes"]:
        note(text)
    if as_json:
        print_json(result)
    else:
        _print_result(result, Path(options.home))


def _tell_what_was_read(records: Records) -> None:
    schema = records.schema
    roles = {column: f"{column} [{role}]" for role, column in schema.roles.items()}
    note(f"Read {len(records):,} rows from {records.source}.")
    if records.simulated:
        note("These records are simulated. Give your own with --data FILE.")
    note(f"Target: {schema.label(schema.target)}" + f". Group: {schema.group}" * bool(schema.group))
    note(f"Inputs: {', '.join(roles.get(column, column) for column in schema.inputs)}")
    if records.unused:
        note(f"Not used: {', '.join(records.unused)}")
    if records.left_out or records.cells_left_out:
        counts = f"{len(records.left_out):,} rows and {len(records.cells_left_out):,} cells"
        note(f"Left out: {counts}. The report and `inspect` give their lines and reasons.")
    for text in records.notes:
        note(text)


def _print_result(result: dict[str, Any], home: Path) -> None:
    import pandas as pd

    table = pd.DataFrame(
        {
            "model": name + " *" * (name == result["chosen"]),
            "CV RMSE": scores["cv"]["rmse"],
            "train RMSE": scores["train"]["rmse"],
            "test RMSE": scores["test"]["rmse"],
            "test MAE": scores["test"]["mae"],
            "test R²": scores["test"]["r2"],
        }
        for name, scores in result["models"].items()
    )
    unit = f", errors in {result['unit']}" if result["unit"] else ""
    print_table(table, f"\nStudy {result['study']}: {result['trials']} trials{unit}")
    say("\n".join(["", *result["summary"], "", f"Report: {result['report']}"]))
    print_links(result, home)


def inspect_records(study: Study, as_json: bool, **given: Any) -> None:
    from studies.records.description import column_table
    from studies.training.plan import gather_records

    records = gather_records(study, _options(study, given))
    if as_json:
        told = ("target", "inputs", "group", "roles", "units")
        print_json(
            {
                "rows": len(records),
                **{key: getattr(records.schema, key) for key in told},
                "groups": len(set(records.groups)),
                "left_out": list(map(asdict, records.left_out)),
                "cells_left_out": list(map(asdict, records.cells_left_out)),
                "unused": records.unused,
                "notes": records.notes,
                "simulated": records.simulated,
            }
        )
        return
    counts = f"{len(records):,} rows in {len(set(records.groups)):,} groups"
    print_table(column_table(records), f"From {records.source}: {counts}")
    for kind, entries in (("Rows", records.left_out), ("Cells", records.cells_left_out)):
        if entries:
            print_table(_by_reason(entries), f"\n{kind} left out: {len(entries):,}")
    say("\n".join(["", *records.notes]))


def _by_reason(entries: list[LeftOut]) -> pd.DataFrame:
    """Reasons that differ only in their numbers go together, so that none hides in a long list."""
    import pandas as pd

    kinds: dict[str, list[LeftOut]] = {}
    for entry in entries:
        kinds.setdefault(re.sub(r"[\d.,]+", "", entry.reason), []).append(entry)
    rows = [
        (len(alike), ", ".join(str(e.line) for e in alike[:_MOST_LINES]), alike[0].reason)
        for alike in kinds.values()
    ]
    return pd.DataFrame(rows, columns=["count", "first lines", "reason of the first"])
