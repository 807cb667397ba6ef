"""Reading planned rows, and matching them to the columns and units of a model."""

from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path

import numpy as np
import pandas as pd

from studies.findings import (
    NONE_SETTLED,
    Decisions,
    Finding,
    HasFindings,
    caution,
    detail,
    name_lines,
    quoted,
)
from studies.records.columns import (
    faults,
    heading_of,
    impossible,
    quantities,
    read_heading,
    respell,
    unit_of,
)
from studies.records.dates import is_date
from studies.records.groups import require_one_block, with_dates_and_names
from studies.records.layout import Layout, Role
from studies.records.other_results import with_second_columns
from studies.records.records import Schema
from studies.records.roles import candidates, match_name, with_partners
from studies.records.sheet import Sheet
from studies.records.tidying import (
    fill_down,
    with_settled_names,
    with_settled_units,
    with_unit_columns,
)
from studies.records.units import convert, kind_of
from wrf.errors import InputError
from wrf.tables.reading import CHOOSE_SHEET_BY_OPTION, read_matching_sheet
from wrf.tables.table import Column, Table
from wrf.typing import Bools, Floats, Ints

CONSTANT_TOLERANCE = 0.01
"""A value within this share of a recorded constant is the same, as 4 in is 102 mm."""


@dataclass(frozen=True)
class PlannedRows(HasFindings):
    """The rows of a file that a model is to answer or to check."""

    table: pd.DataFrame
    """The user's rows in order, as text, to be echoed."""
    X: pd.DataFrame
    """The same rows as the model's inputs, in its units; NaN where a value is absent."""
    lines: Ints
    problems: dict[int, str]
    """Row position → why it cannot be answered."""
    untested: Bools
    """Rows that change a condition which never varied in the records."""
    findings: list[Finding]
    sheet: Sheet
    """The table with its gaps filled, for reading the columns that are not inputs."""
    as_written: Table


def read_planned(
    source: Path | str | pd.DataFrame,
    schema: Schema,
    layout: Layout,
    *,
    sheet: str | None = None,
    decisions: Decisions = NONE_SETTLED,
) -> PlannedRows:
    """Read the rows to predict. Columns match by name, by name without its unit, or by role."""

    def identify(table: Table) -> tuple[Table, Sheet, Sheet, dict[str, str]]:
        table = with_settled_units(table, decisions)
        long = _long_form(table, schema, layout, decisions)
        return table, long, *_identify_columns(long, schema, layout)

    as_written, long, rows, matched = read_matching_sheet(
        source, sheet, identify, CHOOSE_SHEET_BY_OPTION
    )
    rows = _with_second_columns(rows, matched, schema, layout)
    table = rows.table
    X, problems, on_inputs = _read_inputs(table, matched, schema, layout)
    untested, on_constants = _changed_constants(table, matched, schema)
    findings = rows.findings + on_inputs + on_constants
    echo = pd.DataFrame({name: column.text for name, column in long.table.columns.items()})
    roles = {role: matched[name] for role, name in schema.roles.items() if name in matched}
    groups = (name for name in (schema.group, *candidates(table, layout.group)) if name)
    group = next((name for name in groups if name in table.columns), None)
    rows = Sheet(table, roles, [], decisions, schema.day_first, group=group)
    rows = with_dates_and_names(rows, layout)
    return PlannedRows(echo, X, table.lines, problems, untested, findings, rows, as_written)


def with_derived(rows: pd.DataFrame, schema: Schema) -> pd.DataFrame:
    """The rows, with inputs such as the scaled distance worked out from the roles."""
    derived = {}
    for name, law in schema.derived.items():
        if name in rows:
            powers = [rows[base].where(rows[base] > 0) ** p for base, p in law.powers.items()]
            derived[name] = law.factor * np.prod(powers, axis=0)
    return rows.assign(**derived)


def unit_in_model(schema: Schema, name: str, role: Role | None) -> str | None:
    """The unit of the model's input: the records' own, or else the one that its role assumes."""
    return schema.units.get(name, role.assumed_unit if role else None)


def describe_constant(name: str, schema: Schema) -> str:
    only = schema.constants[name]
    shown = only if isinstance(only, str) else f"{only:g}"
    return f"In the records, '{name}' is always {shown}."


def _long_form(table: Table, schema: Schema, layout: Layout, decisions: Decisions) -> Sheet:
    """The table with a row for each result, and findings on the lines that are not rows."""
    findings = [
        detail(f"Line {line} is passed over: {why}.", [line])
        for line, why in sorted(table.skipped.items())
    ]
    findings += map(caution, table.notes)
    if lines := list(table.suspect):
        text = f"What may be a comment or a total is read as a row, on {name_lines(lines)}."
        findings.append(caution(text, lines))
    layout.rules().check(table)
    require_one_block(table, layout)
    # Only a model that tells a group's rows apart has a use for several rows from one line.
    if any(role in schema.roles for role in layout.stages):
        named = _find_roles(table, schema, layout)
    elif any(role in schema.roles for role in layout.places):
        named = {role: name for role, name in schema.roles.items() if name in table.columns}
    else:
        return Sheet(table, {}, findings, decisions)
    long = layout.rules().unfold(table, None, named)
    return Sheet(long.table, {}, findings + long.findings, decisions)


def _identify_columns(sheet: Sheet, schema: Schema, layout: Layout) -> tuple[Sheet, dict[str, str]]:
    """The sheet with its gaps filled, and the model's input → the sheet's column."""
    table = with_unit_columns(sheet.table)
    sheet = replace(sheet, table=table, roles=_find_roles(table, schema, layout))
    dates = (name for name, column in table.columns.items() if is_date(column))
    if anchor := next(chain(candidates(table, layout.group), dates), None):
        # An empty result is one that is still to come, so it is not filled.
        results = [
            name
            for name, column in table.columns.items()
            if heading_of(column).names(layout.target, *layout.outcomes)
            or (unit_of(column) in layout.target.units and name not in schema.inputs)
        ]
        sheet = fill_down(sheet, layout, anchor, [schema.target, *results])
    before = with_settled_names(sheet, layout)
    units = {role: schema.units[n] for role, n in schema.roles.items() if n in schema.units}
    sheet = layout.rules().complete(before, units)
    matched = _match_inputs(sheet.table, schema, layout)
    withdrawn = [name for role, name in before.roles.items() if role not in sheet.roles]
    table = sheet.table
    for name, theirs in matched.items():
        # An input that has no role in the model stays as it was written.
        if name not in schema.roles.values() and theirs in before.table.columns:
            table = table.with_column(before.table.columns[theirs])
    for name, role in layout.by_column(schema.roles).items():
        if matched.get(name) in withdrawn:
            del matched[name]
        if role.required and name not in matched:
            raise InputError(
                f"{table.name} has no column for the {role.label}. Add one named '{name}'; "
                f"it has {quoted(table.columns)}."
            )
    if not matched:
        raise InputError(f"{table.name} has none of the model's inputs: {quoted(schema.inputs)}.")
    return replace(sheet, table=table), matched


def _find_roles(table: Table, schema: Schema, layout: Layout) -> dict[str, str]:
    """Role → the table's column, also for the roles that the model lacks."""
    matched = _match_inputs(table, schema, layout)
    roles = {role: matched[name] for role, name in schema.roles.items() if name in matched}
    for role in layout.roles:
        if role.name not in schema.roles:
            found = candidates(table, role, roles.values())
            if len(found) == 1:
                roles[role.name] = found[0]
    return with_partners(roles, layout)


def _match_inputs(table: Table, schema: Schema, layout: Layout) -> dict[str, str]:
    """The model's input → the table's column."""
    matched = {name: name for name in schema.inputs if name in table.columns}
    for name in schema.inputs:
        free = [column for column in table.columns if column not in matched.values()]
        if name not in matched and (found := match_name(name, free)):
            matched[name] = found
    for column, role in layout.by_column(schema.roles).items():
        if column in matched:
            continue
        rivals = candidates(table, role, [*matched.values(), *candidates(table, layout.group)])
        if len(rivals) > 1:
            raise InputError(
                f"{quoted(rivals)} could each be the {role.label}. Rename the right one '{column}'."
            )
        if not rivals:
            continue
        # A column of another name may be a ratio the other way up.
        if role.ratios and not (unit_of(table.columns[rivals[0]]) and column in schema.units):
            raise InputError(
                f"'{rivals[0]}' may not be on the scale of the model's '{column}'. "
                "If it is, give it that name."
            )
        matched[column] = rivals[0]
    return matched


def _with_second_columns(
    sheet: Sheet, matched: dict[str, str], schema: Schema, layout: Layout
) -> Sheet:
    """Apply `with_second_columns` to each of the model's roles that is an amount."""
    sheet, taken = replace(sheet, roles={}), [*matched.values(), schema.target, *schema.constants]
    for name, role in layout.by_column(schema.roles).items():
        if name in matched and not (role.text or role.signed):
            own = sheet.table.columns[matched[name]]
            merged = with_second_columns(own, role, sheet, layout, taken, is_planned=True)
            sheet = replace(sheet, table=sheet.table.with_column(merged.column))
            sheet = sheet.noting(*merged.findings)
    return sheet


def _read_inputs(
    table: Table, matched: dict[str, str], schema: Schema, layout: Layout
) -> tuple[pd.DataFrame, dict[int, str], list[Finding]]:
    """The inputs in the model's units; row → why it cannot be answered; and findings."""
    role_of = layout.by_column(schema.roles)
    columns = {name: table.columns[theirs] for name, theirs in matched.items()}
    numeric = {name: column for name, column in columns.items() if name not in schema.text_inputs}
    findings = _reconcile_units(numeric, schema, role_of)
    X = pd.DataFrame(np.nan, pd.RangeIndex(len(table)), schema.inputs)
    for name in schema.text_inputs:
        X[name] = X[name].astype(object)
        if name in columns:
            respelt = respell(columns[name].labels, schema.levels.get(name, ()))
            X[name] = pd.Series(respelt, dtype=object)
    problems: dict[int, str] = {}
    for name, column in numeric.items():
        role = role_of.get(name)
        X[name] = numbers = _in_unit(column, role, unit_in_model(schema, name, role))
        if role:
            found = faults(column, numbers, role).items()
            problems |= {row: why for row, why in found if role.required or column.given[row]}
            continue
        problems |= impossible(column, numbers, None)
        if unread := np.flatnonzero(np.isnan(numbers) & column.given).tolist():
            first = f"line {table.lines[unread[0]]}, {column.why_no_number(unread[0])}"
            text = f"Cells taken as empty: {len(unread)}, the first on {first}."
            findings.append(caution(text, table.lines[unread]))
    for row in np.flatnonzero(np.isin(table.lines, list(table.broken))).tolist():
        problems[row] = table.broken[table.lines[row]]
    if absent := [n for n in schema.inputs if n not in matched and n not in schema.derived]:
        findings.append(detail(f"{table.name} has no column for {quoted(absent)}."))
    return with_derived(X, schema), dict(sorted(problems.items())), findings


def _changed_constants(
    table: Table, matched: dict[str, str], schema: Schema
) -> tuple[Bools, list[Finding]]:
    """The rows that change a condition which never varied in the records, and cautions."""
    others = [name for name in table.columns if name not in matched.values()]
    untested, findings = np.zeros(len(table), dtype=bool), []
    for name, only in schema.constants.items():
        if (theirs := match_name(name, others)) is None:
            continue
        column, unit = table.columns[theirs], schema.units.get(name)
        changed = ~column.empty
        if isinstance(only, str):
            changed &= np.array([label != only for label in respell(column.labels, [only])])
        elif not unit or kind_of(unit_of(column) or unit) == kind_of(unit):
            changed &= ~np.isclose(_in_unit(column, None, unit), only, rtol=CONSTANT_TOLERANCE)
        if changed.any():
            untested |= changed
            text = f"{describe_constant(name, schema)} Rows with another are outside the data."
            findings.append(caution(text, table.lines[changed]))
    return untested, findings


def _reconcile_units(
    columns: dict[str, Column], schema: Schema, role_of: dict[str, Role]
) -> list[Finding]:
    """Say what is converted or assumed, and refuse what would be a guess."""
    notes, unstated, converted = [], [], False
    for name, column in columns.items():
        theirs, ours = unit_of(column), unit_in_model(schema, name, role_of.get(name))
        if theirs and not ours and theirs != read_heading(name).unit:
            raise InputError(
                f"'{column.name}' is in {theirs}, but the records state no unit for '{name}'. "
                f"If they are in {theirs} too, call the column '{name}' and give bare numbers."
            )
        other = heading_of(column).other_unit
        if ours and (other or (theirs and kind_of(theirs) != kind_of(ours))):
            raise InputError(
                f"'{column.name}' is in {theirs or other}, but the model's '{name}' is in {ours}."
            )
        if theirs and ours and theirs != ours:
            converted = True
            notes.append(f"'{column.name}' is converted from {theirs} to {ours}.")
        elif name in schema.units and not theirs:
            if (aside := heading_of(column).bracketed_text) and column.name != name:
                raise InputError(f"'{aside}' is not a known unit. Give '{column.name}' in {ours}.")
            notes.append(f"'{column.name}' states no unit, so it is taken to be in {ours}.")
            unstated.append(column.name)
        elif column.name != name and name in role_of:
            notes.append(f"'{column.name}' is taken as '{name}'.")
    if unstated and converted:
        raise InputError(
            f"'{unstated[0]}' states no unit, and other columns are not in the model's units. "
            "Add the unit to its heading, in brackets."
        )
    return list(map(detail, notes))


def _in_unit(column: Column, role: Role | None, unit: str | None) -> Floats:
    column.check()
    numbers, written = quantities(column, role, unit), unit_of(column)
    return convert(numbers, written, unit) if written and unit else numbers
