"""What a file of mixes states beside their inputs: strengths, names and days of casting."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from studies.backfill.layout import LAYOUT, MIX, STRENGTH
from studies.backfill.reading.result_columns import read_result_heading
from studies.findings import NONE_SETTLED, Decisions, Finding, caution, detail
from studies.records.groups import same_names
from studies.records.layout import mentions
from studies.records.model import Schema
from studies.records.planned import Planned, read_planned
from studies.records.results import read_target
from studies.records.roles import (
    LIMITS,
    PREDICTED,
    candidates,
    has_fitting_unit,
    heading_of,
    match_name,
    quoted,
)
from studies.records.rules import Sheet
from studies.records.second_columns import with_second_columns
from studies.records.units import convert
from studies.records.values import labels, unit_of
from wrf.errors import InputError
from wrf.tables.table import Column, Table

RESULT = "stated: strength"
"""In the records' unit. NaN where the cell is empty, or is only words such as `too soft`."""
SIDE = "stated: side"
"""0 where the strength was measured or is absent; −1 where it lies below, and +1 where above."""
WRITTEN = "stated: strength as written"
NAME = "stated: mix"
"""The name of the mix or batch, in one spelling; NaN where it has none."""
DAY = "stated: day"
"""Of casting, in days from 1 January 1970; NaN where it has none."""
LINE = "stated: line"
STATED = (RESULT, SIDE, WRITTEN, NAME, DAY, LINE)


@dataclass(frozen=True)
class Specimens:
    """A file of mixes, with one row for each result, be it measured or still to come."""

    planned: Planned
    stated: pd.DataFrame
    """The `STATED` columns, for the same rows."""
    column: str | None
    """The one that holds the results, if any does."""
    findings: list[Finding]


def read_specimens(
    source: Path | str | pd.DataFrame,
    schema: Schema,
    sheet: str | None = None,
    decisions: Decisions = NONE_SETTLED,
) -> Specimens:
    """Read a long or a wide sheet in the model's names and units, with all that it states."""
    planned = read_planned(source, schema, LAYOUT, sheet=sheet, decisions=decisions)
    stated, findings = read_stated(planned.sheet, schema)
    column = _strength_column(planned.sheet.table, schema)[0]
    return Specimens(planned, stated, column.name if column else None, planned.findings + findings)


def read_stated(sheet: Sheet, schema: Schema) -> tuple[pd.DataFrame, list[Finding]]:
    """All the `STATED` columns, empty where the sheet is silent."""
    table = sheet.table
    stated = pd.DataFrame({RESULT: np.nan, SIDE: 0, WRITTEN: "", LINE: table.lines})
    stated[NAME] = pd.Series(_names(table, schema), dtype=object)
    stated[DAY] = sheet.dates.days if sheet.dates else np.nan
    column, unused = _strength_column(table, schema)
    findings = list(map(caution, unused))
    if column is None:
        return stated[list(STATED)], findings
    joined = with_second_columns(column, STRENGTH, sheet, LAYOUT, schema.inputs)
    target = read_target(joined.column, sheet, LAYOUT)
    results, reasons = target.results, target.reasons
    findings += joined.findings + target.findings
    theirs, ours = unit_of(column), schema.units.get(schema.target)
    stated[RESULT] = convert(results.y, theirs, ours) if theirs and ours else results.y
    stated[SIDE] = results.censoring
    stated[WRITTEN] = np.where(results.column.given, results.column.text, "")
    # The cells of a broken line may be in the wrong columns.
    unusable = [*reasons, *np.flatnonzero(np.isin(table.lines, list(table.broken)))]
    stated.loc[unusable, [RESULT, SIDE]] = [np.nan, 0]
    if theirs and ours and theirs != ours:
        findings.append(detail(f"'{column.name}' is converted from {theirs} to {ours}."))
    elif ours and not theirs:
        findings.append(detail(f"'{column.name}' states no unit, so it is taken to be in {ours}."))
    if unread := sorted(row for row in reasons if column.given[row]):
        where = table.name_lines(np.array(unread))
        text = f"No strength can be read on {where} ({reasons[unread[0]]})."
        findings.append(detail(text, table.lines[unread]))
    return stated[list(STATED)], findings


def _names(table: Table, schema: Schema) -> np.ndarray:
    named = match_name(schema.group, table.columns) if schema.group else None
    found = [named] if named else candidates(table, MIX)
    if not found:
        return np.full(len(table), np.nan)
    names = labels(table.columns[found[0]])
    return pd.Series(names).groupby(same_names(names)).transform("first").to_numpy()


def _strength_column(table: Table, schema: Schema) -> tuple[Column | None, list[str]]:
    """The column that holds what the model predicts, or else a note on why none does."""
    found = [schema.target] if schema.target in table.columns else _strengths(table, schema)
    if not found:
        return None, []
    target = Column.of_numbers(schema.target, np.empty(0))
    days = None if "age" in schema.roles else read_result_heading(target, STRENGTH).days
    fitting = [
        name
        for name in found
        if name == schema.target
        or read_result_heading(table.columns[name], STRENGTH).days in (None, days)
    ]
    if len(fitting) > 1:
        raise InputError(
            f"{quoted(fitting)} could each be what was measured. Call the right one "
            f"'{schema.target}'."
        )
    if not fitting:
        return None, [
            f"The results in {quoted(found)} are not used, since they may be of another age than "
            f"their row. Give each a row of its own, under '{schema.target}'."
        ]
    column = table.columns[fitting[0]]
    unit = unit_of(column)
    if unit and column.name != schema.target and schema.target not in schema.units:
        return None, [
            f"'{column.name}' is not used: it is in {unit}, and the records state no unit. If they "
            f"are in {unit} too, call it '{schema.target}' and give bare numbers."
        ]
    return column, []


def _strengths(table: Table, schema: Schema) -> list[str]:
    """A column counts even if it holds nothing but `<50` or `too soft`."""
    return candidates(table, STRENGTH, schema.inputs) or [
        name
        for name, column in table.columns.items()
        if heading_of(column).rank(STRENGTH) is not None
        and name not in schema.inputs
        and not mentions(heading_of(column).words, f"{PREDICTED}|{LIMITS}")
        and has_fitting_unit(column, STRENGTH)
        and column.given.any()
    ]
