"""What was read from a sheet, for `inspect` and for the start of a run."""

import re
from collections.abc import Sequence
from dataclasses import asdict

import pandas as pd

from studies.cli.output import note, print_findings, print_json, print_table, say
from studies.findings import Finding, at_level, texts
from studies.records.description import column_table
from studies.records.model import LeftOut, Records

_MOST_LINES = 8


def tell_what_was_read(records: Records) -> None:
    """The short account with which a run starts."""
    schema = records.schema
    roles = {column: f"{column} [{role}]" for role, column in schema.roles.items()}
    note(f"Read {len(records):,} rows from {records.source}.")
    if records.simulated:
        note("These records are simulated. Give your own with --data FILE.")
    group = f". Group: {schema.group}" if schema.group else ""
    note(f"Target: {schema.label(schema.target)}{group}")
    note(f"Inputs: {', '.join(roles.get(column, column) for column in schema.inputs)}")
    if unused := [column for column in records.unused if column != schema.group]:
        note(f"Not inputs: {', '.join(unused)}")
    if records.left_out or records.cells_left_out:
        counts = [f"{kind} left out: {len(each):,}." for kind, each in _left_out(records).items()]
        note(f"{' '.join(counts)} The report and `inspect` give their lines and reasons.")


def show_records(records: Records, findings: Sequence[Finding], as_json: bool) -> None:
    """Each column's use, and every row and cell that is left out."""
    if as_json:
        told = ("target", "inputs", "group", "roles", "units")
        print_json(
            {
                "rows": len(records),
                **{key: getattr(records.schema, key) for key in told},
                "censored": len(records) - len(records.measured),
                "groups": len(set(records.groups)),
                "left_out": list(map(asdict, records.left_out)),
                "cells_left_out": list(map(asdict, records.cells_left_out)),
                "unused": records.unused,
                "notes": records.notes,
                "findings": [each.as_json() for each in findings],
                "simulated": records.simulated,
            }
        )
        return
    counts = f"{len(records):,} rows in {len(set(records.groups)):,} groups"
    print_table(column_table(records), f"From {records.source}: {counts}")
    for kind, entries in _left_out(records).items():
        print_table(_by_reason(entries), f"\n{kind} left out: {len(entries):,}")
    say("\n".join(["", *texts(at_level(findings, "detail")), ""]))
    print_findings(at_level(findings, "open", "caution"), say)


def _left_out(records: Records) -> dict[str, list[LeftOut]]:
    kinds = {"Rows": records.left_out, "Cells": records.cells_left_out}
    return {kind: entries for kind, entries in kinds.items() if entries}


def _by_reason(entries: list[LeftOut]) -> pd.DataFrame:
    """Reasons that differ only in their numbers go together, so that none hides in a long list."""
    kinds: dict[str, list[LeftOut]] = {}
    for entry in entries:
        kinds.setdefault(re.sub(r"[\d.,]+", "", entry.reason), []).append(entry)
    rows = [
        (len(alike), ", ".join(str(e.line) for e in alike[:_MOST_LINES]), alike[0].reason)
        for alike in kinds.values()
    ]
    return pd.DataFrame(rows, columns=["count", "first lines", "reason of the first"])
