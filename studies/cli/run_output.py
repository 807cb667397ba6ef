"""What a run and `inspect` print: the records that were read, the models, and the answer."""

import re
from dataclasses import asdict
from pathlib import Path
from typing import Any

import click
import oslex
import pandas as pd

from studies.cli.commands import links_as_text
from studies.cli.output import note, print_findings, print_json, print_table, say
from studies.findings import Finding, at_level, texts
from studies.home.folder import Home
from studies.home.picking import pick
from studies.records.records import LeftOut, Records, column_table
from studies.report.wording import in_few_words
from studies.spec.options import Options
from studies.spec.study import Study
from wrf.errors import InputError

_MAX_LINES_LISTED = 8
"""`inspect` lists at most this many line numbers for each reason for leaving rows out."""


def print_result(study: Study, options: Options, result: dict[str, Any]) -> None:
    """Print the models, the answer and the next commands. `result` is what --json prints."""
    advice = result["advice"]  # the study's answer to the engineer's question, such as a charge
    _print_models(study, result)
    advice_sentences = {*advice["answer"], *advice["notes"]}
    model_sentences = [each for each in result["summary"] if each not in advice_sentences]
    say("\n".join([*model_sentences, ""]))
    print_links(result, Path(options.home))
    findings = list(map(Finding.from_json, result["findings"]))
    cautions = texts(at_level(findings, "caution"))
    basis_notes = [each for each in advice["notes"] if each not in cautions]
    say("\n".join(["", "WHAT THE ANSWER RESTS ON", *basis_notes]))
    answer = "\n".join(["", advice["title"].upper(), *advice["answer"], ""])
    if advice["table"]:
        print_table(pd.DataFrame(advice["table"]), answer)
        legend = advice["key"]
        say("\n".join(["", *legend, ""]) if legend else "")
    else:
        say(answer)
    print_findings(at_level(findings, "caution", "detail"), say)
    say(f"Report: {result['report']}")
    study_options = _options_selecting_study(study, Path(options.home), result["study"])
    for purpose, arguments in advice["next_steps"].items():
        say(f"Next, {purpose}:\n  {study.program} {oslex.join([*arguments, *study_options])}")
    if open_points := at_level(findings, "open"):
        say("")
        print_findings(open_points, say)


def print_links(result: dict[str, Any], home: Path) -> None:
    """Print a run's links to MLflow, and the command that serves them if nothing does yet."""
    from wrf.sqlite import sqlite_url
    from wrf.tracking.ui import port_of

    uri, database = result["tracking_uri"], Home(home).mlflow_db
    if uri == sqlite_url(database) and port_of(database):
        say("MLflow, which `ui` is serving:")
    elif uri == sqlite_url(database):
        program = click.get_current_context().find_root().info_name
        home_option = "" if home == Path() else f" --home {oslex.quote(str(home))}"
        say(f"MLflow: run `{program} ui{home_option}`, which opens the first of these.")
    elif uri.startswith("sqlite"):
        command = oslex.join(["mlflow", "ui", "--backend-store-uri", uri])
        say(f"MLflow: run `{command}`, and open these.")
    else:
        say("MLflow:")
    say(links_as_text(result["links"]))
    say(f"The registered model in MLflow: {result['registered_model']}")


def _print_models(study: Study, result: dict[str, Any]) -> None:
    if not result["models"]:
        say(f"\nStudy {result['study']}")
        return
    unit_remark = f", errors in {result['unit']}" if result["unit"] else ""
    title = f"\nStudy {result['study']}: {result['trials']} trials{unit_remark}"
    print_table(models_table(study, result), title)
    say("")


def models_table(study: Study, result: dict[str, Any]) -> pd.DataFrame:
    """Each model with a short description and its errors, the lowest CV RMSE first."""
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


def _options_selecting_study(study: Study, home: Path, name: str) -> list[str]:
    """The --home and --study that a later command needs to select this study, if any."""
    arguments = [] if home == Path() else ["--home", str(home)]
    try:
        is_default = pick(Home(home), study.name, None).name == name
    except InputError:
        is_default = False
    return arguments if is_default else [*arguments, "--study", name]


def note_records_summary(records: Records) -> None:
    """Print to standard error the short account of the records with which a run starts."""
    schema = records.schema
    label_by_column = {column: f"{column} [{role}]" for role, column in schema.roles.items()}
    note(f"Read {len(records):,} rows from {records.source}.")
    if records.simulated:
        note("These records are simulated. Give your own with --data FILE.")
    group_remark = f". Group: {schema.group}" if schema.group else ""
    note(f"Target: {schema.label(schema.target)}{group_remark}")
    input_labels = [label_by_column.get(column, column) for column in schema.inputs]
    note(f"Inputs: {', '.join(input_labels)}")
    if unused_columns := [column for column in records.unused if column != schema.group]:
        note(f"Not inputs: {', '.join(unused_columns)}")
    if records.left_out or records.cells_left_out:
        left_out = _left_out(records).items()
        counts = [f"{kind} left out: {len(entries):,}." for kind, entries in left_out]
        note(f"{' '.join(counts)} The report and `inspect` give their lines and reasons.")


def print_inspection(records: Records, as_json: bool) -> None:
    """Print each column's use, what is left out, and the findings, for `inspect`.

    The JSON lists each row and cell that is left out. The text counts them by reason.
    """
    findings = records.findings
    if as_json:
        schema_keys = ("target", "inputs", "group", "roles", "units")
        print_json(
            {
                "rows": len(records),
                **{key: getattr(records.schema, key) for key in schema_keys},
                "censored": len(records) - len(records.measured),  # below trigger, or clipped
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
    """`Rows` and `Cells` → the entries that were left out. An empty list is omitted."""
    kinds = {"Rows": records.left_out, "Cells": records.cells_left_out}
    return {kind: entries for kind, entries in kinds.items() if entries}


def _by_reason(entries: list[LeftOut]) -> pd.DataFrame:
    """Count the entries by reason. Reasons that differ only in their numbers are one reason."""
    entries_by_reason: dict[str, list[LeftOut]] = {}
    for entry in entries:
        entries_by_reason.setdefault(re.sub(r"[\d.,]+", "", entry.reason), []).append(entry)
    rows = []
    for same_reason in entries_by_reason.values():
        lines = ", ".join(str(entry.line) for entry in same_reason[:_MAX_LINES_LISTED])
        rows.append((len(same_reason), lines, same_reason[0].reason))
    return pd.DataFrame(rows, columns=["count", "first lines", "reason of the first"])
