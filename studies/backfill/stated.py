"""What a file of mixes states beside their inputs: strengths, names and days of casting."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from studies.backfill.layout import LAYOUT, MIX, OTHER_RESULTS, REQUIRED, STRENGTH
from studies.backfill.reading.result_columns import read_result_heading
from studies.backfill.side_columns import A_REQUIREMENT, doubt_of
from studies.findings import NONE_SETTLED, Ambiguity, Decisions, Finding, caution, detail
from studies.records.groups import same_names
from studies.records.layout import mentions
from studies.records.model import Schema
from studies.records.other_sheets import on_other_sheets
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
from studies.records.values import labels, quantities, unit_of
from wrf.data.arrays import Floats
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
_RESULTS, _NOT_TO_BE_USED = "the compressive strength", "not to be used"
_LEAST = r"min|minimum|lowest|weakest"
_ROUNDING = 0.99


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
    findings += on_other_sheets(planned.as_written, LAYOUT, decisions)
    column = _strength_column(planned.sheet, schema)[0]
    return Specimens(planned, stated, column.name if column else None, planned.findings + findings)


def read_stated(sheet: Sheet, schema: Schema) -> tuple[pd.DataFrame, list[Finding]]:
    """All the `STATED` columns, empty where the sheet is silent."""
    table = sheet.table
    stated = pd.DataFrame({RESULT: np.nan, SIDE: 0, WRITTEN: "", LINE: table.lines})
    stated[NAME] = pd.Series(_names(table, schema), dtype=object)
    stated[DAY] = sheet.dates.days if sheet.dates else np.nan
    column, findings = _strength_column(sheet, schema)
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
    findings += _lower_to_minima(stated, sheet, schema)
    if theirs and ours and theirs != ours:
        findings.append(detail(f"'{column.name}' is converted from {theirs} to {ours}."))
    elif ours and not theirs:
        findings.append(detail(f"'{column.name}' states no unit, so it is taken to be in {ours}."))
    if unread := sorted(row for row in reasons if column.given[row]):
        where = table.name_lines(np.array(unread))
        text = f"No strength can be read on {where} ({reasons[unread[0]]})."
        findings.append(detail(text, table.lines[unread]))
    return stated[list(STATED)], findings


def _lower_to_minima(stated: pd.DataFrame, sheet: Sheet, schema: Schema) -> list[Finding]:
    """Where a line gives the weakest specimen of an age but only their mean, the weakest counts."""
    findings, ours = [], schema.units.get(schema.target)
    for column in sheet.table.columns.values():
        heading, words = read_result_heading(column, STRENGTH), heading_of(column).words
        is_strength = heading.subject != "other" and not mentions(words, f"{REQUIRED}|{LIMITS}")
        if not is_strength or not mentions(words, _LEAST) or column.name in schema.inputs:
            continue
        if doubt_of(column, A_REQUIREMENT).meaning(sheet.decisions) == A_REQUIREMENT:
            continue
        theirs = unit_of(column)
        least = (
            convert(column.numbers, theirs, ours)
            if theirs in STRENGTH.units and ours
            else column.numbers
        )
        results = stated[RESULT]
        if heading.days and "age" in sheet.roles:
            results = results[np.isclose(_days_of(sheet), heading.days)]
        weakest = results.dropna().groupby(stated[LINE]).idxmin().to_numpy(dtype=int)
        if len(rows := weakest[least[weakest] < _ROUNDING * results[weakest]]):
            stated.loc[rows, RESULT], stated.loc[rows, WRITTEN] = least[rows], column.text[rows]
            text = f"'{column.name}' is taken as the result on {sheet.table.name_lines(rows)}"
            findings.append(caution(f"{text}, since it is the weakest.", sheet.table.lines[rows]))
    return findings


def _names(table: Table, schema: Schema) -> np.ndarray:
    named = match_name(schema.group, table.columns) if schema.group else None
    found = [named] if named else candidates(table, MIX)
    if not found:
        return np.full(len(table), np.nan)
    names = labels(table.columns[found[0]])
    return pd.Series(names).groupby(same_names(names)).transform("first").to_numpy()


def _strength_column(sheet: Sheet, schema: Schema) -> tuple[Column | None, list[Finding]]:
    """The column that holds what the model predicts, or else open points on those that may.

    A weak result that went unread would leave its batch to pass on its recipe alone.
    """
    table = sheet.table
    found = [schema.target] if schema.target in table.columns else _strengths(table, schema)
    unknown = [] if found else [n for n in table.columns if _may_hold_strengths(n, table, schema)]
    meanings = {name: _column_doubt(name).meaning(sheet.decisions) for name in [*found, *unknown]}
    points = [
        _column_doubt(name).ask(f"'{name}' may hold results of the {STRENGTH.label}.")
        for name in unknown
        if meanings[name] is None and not _is_plainly_a_result(table.columns[name])
    ]
    found += [
        name
        for name in unknown
        if meanings[name] == _RESULTS or _is_plainly_a_result(table.columns[name])
    ]
    if not (found := [name for name in found if meanings[name] != _NOT_TO_BE_USED]):
        return None, points
    target = Column.of_numbers(schema.target, np.empty(0))
    days = (
        _age_of_all(sheet) if "age" in schema.roles else read_result_heading(target, STRENGTH).days
    )
    fitting = [
        name
        for name in found
        if name == schema.target
        or read_result_heading(table.columns[name], STRENGTH).days in (None, days)
    ]
    # The weakest of a line's specimens is no rival to their mean: see `_lower_to_minima`.
    means = [n for n in fitting if not mentions(heading_of(table.columns[n]).words, _LEAST)]
    if len(fitting := means or fitting) > 1:
        raise InputError(
            f"{quoted(fitting)} could each be what was measured. Call the right one "
            f"'{schema.target}'."
        )
    column = table.columns[(fitting or found)[0]]
    unit, why = unit_of(column), ""
    if not fitting:
        why = f"may be of another age than their row. Give each a row, under '{schema.target}'."
    elif unit and column.name != schema.target and schema.target not in schema.units:
        why = (
            f"are in {unit}, and the records state no unit. If those are in {unit} too, call the "
            f"column '{schema.target}' and give bare numbers."
        )
    if not why:
        return column, points
    doubts = [Ambiguity("column", name, (_NOT_TO_BE_USED,)) for name in fitting or found]
    return None, [each.ask(f"The results in '{each.subject}' {why}") for each in doubts]


def _days_of(sheet: Sheet) -> Floats:
    age = sheet.column("age")
    return convert(quantities(age), unit_of(age) or "days", "days")


def _age_of_all(sheet: Sheet) -> float | None:
    """In days, if every row has the same."""
    days = np.unique(_days_of(sheet)) if "age" in sheet.roles else np.empty(0)
    return float(days[0]) if len(days) == 1 else None


def _column_doubt(name: str) -> Ambiguity:
    return Ambiguity("column", name, (_RESULTS, _NOT_TO_BE_USED))


def _may_hold_strengths(name: str, table: Table, schema: Schema) -> bool:
    """A free column of numbers in a strength's unit, or called `Result`, that is nothing known."""
    column = table.columns[name]
    words = heading_of(column).words
    if name in (*schema.inputs, *schema.constants) or not np.isfinite(column.amounts).any():
        return False
    if mentions(words, f"{PREDICTED}|{LIMITS}|{REQUIRED}|{STRENGTH.unless}"):
        return False
    if mentions(words, r"^(test )?(results?|measured|actual)$"):
        return unit_of(column) in (None, *STRENGTH.units)
    is_known = OTHER_RESULTS.rank(words) is not None and not mentions(words, "result")
    return unit_of(column) in STRENGTH.units and unit_of(column) != "Pa" and not is_known


def _is_plainly_a_result(column: Column) -> bool:
    """Such as `Result (kPa)` or `Cylinder (MPa)`."""
    is_named = read_result_heading(column, STRENGTH).subject == "specimen"
    return is_named and unit_of(column) is not None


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
