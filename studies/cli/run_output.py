"""How a run ends in the terminal: the models, then the answer, then the next command to type."""

import re
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import oslex
import pandas as pd

from studies.cli.commands import print_links
from studies.cli.output import note, print_findings, print_json, print_table, say
from studies.findings import Finding, at_level, texts
from studies.home.folder import Home
from studies.home.picking import pick
from studies.records.records import LeftOut, Records, column_table
from studies.report.wording import in_few_words
from studies.spec.options import Options
from studies.spec.study import Study
from wrf.errors import InputError

# JOINED ending: How a run ends in the terminal: the models, then the answer, then the next command to type.


def print_ending(study: Study, options: Options, result: dict[str, Any]) -> None:
    """`result` is what --json prints."""
    advice = result["advice"]
    _print_models(study, result)
    in_advice = {*advice["answer"], *advice["notes"]}
    say("\n".join([*(each for each in result["summary"] if each not in in_advice), ""]))
    print_links(result, Path(options.home))
    findings = list(map(Finding.from_json, result["findings"]))
    cautions = texts(at_level(findings, "caution"))
    basis = [each for each in advice["notes"] if each not in cautions]
    say("\n".join(["", "WHAT THE ANSWER RESTS ON", *basis]))
    answer = "\n".join(["", advice["title"].upper(), *advice["answer"], ""])
    if advice["table"]:
        print_table(pd.DataFrame(advice["table"]), answer)
        say("\n".join(["", *advice["key"], ""]) if advice["key"] else "")
    else:
        say(answer)
    print_findings(at_level(findings, "caution", "detail"), say)
    say(f"Report: {result['report']}")
    where = _way_to(study, Path(options.home), result["study"])
    for purpose, words in advice["next_steps"].items():
        say(f"Next, {purpose}:\n  {study.program} {oslex.join([*words, *where])}")
    if points := at_level(findings, "open"):
        say("")
        print_findings(points, say)


def _print_models(study: Study, result: dict[str, Any]) -> None:
    if not result["models"]:
        say(f"\nStudy {result['study']}")
        return
    unit = f", errors in {result['unit']}" if result["unit"] else ""
    title = f"\nStudy {result['study']}: {result['trials']} trials{unit}"
    print_table(models_table(study, result), title)
    say("")


def models_table(study: Study, result: dict[str, Any]) -> pd.DataFrame:
    """The best first."""
    table = pd.DataFrame(
        {
            "model": name,
            "what it is": in_few_words(name, study, result.get("added", [])),
            "CV RMSE": scores["cv"]["rmse"],
            "test RMSE": scores["test"]["rmse"],
            "test R²": scores["test"]["r2"],
        }
        for name, scores in result["models"].items()
    )
    return table.sort_values("CV RMSE", kind="stable")


def _way_to(study: Study, home: Path, name: str) -> list[str]:
    """The options without which a question would not reach this study."""
    words = [] if home == Path() else ["--home", str(home)]
    try:
        is_default = pick(Home(home), study.name, None).name == name
    except InputError:
        is_default = False
    return words if is_default else [*words, "--study", name]


# JOINED inspection: What was read from a sheet, for `inspect` and for the start of a run.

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
