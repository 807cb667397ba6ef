"""Planned rows, matched to the columns and units of a model."""

from dataclasses import dataclass, replace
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
from studies.records import columns as values
from studies.records.columns import heading_of, read_heading
from studies.records.dates import is_date
from studies.records.groups import require_one_block, with_dates_and_names
from studies.records.layout import Layout, Role
from studies.records.reading import fill_down
from studies.records.records import Schema
from studies.records.roles import candidates, match_name, with_partners
from studies.records.second_columns import with_second_columns
from studies.records.sheet import Sheet
from studies.records.units import convert, kind_of
from wrf.errors import InputError
from wrf.tables.reading import CHOOSE_SHEET_BY_OPTION, read_matching_sheet
from wrf.tables.table import Column, Table
from wrf.typing import Bools, Floats, Ints

CONSTANT_TOLERANCE = 0.01  # so that 4 in is the recorded 102 mm


@dataclass(frozen=True)
class PlannedRows(HasFindings):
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
    """The table with its gaps filled, for what it holds beside the inputs."""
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

    def understand(table: Table) -> tuple[Table, Table, Table, dict[str, str], list[Finding]]:
        table = values.with_settled_units(table, decisions)
        return table, *_understand(table, schema, layout, decisions)

    as_written, given, table, matched, findings = read_matching_sheet(
        source, sheet, understand, CHOOSE_SHEET_BY_OPTION
    )
    role_of = _roles_of(schema, layout)
    table, on_second = _with_second_columns(table, matched, schema, layout, decisions)
    findings += on_second
    columns = {name: table.columns[theirs] for name, theirs in matched.items()}
    numeric = {name: c for name, c in columns.items() if name not in schema.text_inputs}
    findings += _reconcile_units(numeric, schema, role_of)
    X = pd.DataFrame(np.nan, pd.RangeIndex(len(table)), schema.inputs)
    X[schema.text_inputs] = X[schema.text_inputs].astype(object)
    problems: dict[int, str] = {}
    for name, column in columns.items():
        if name not in numeric:
            X[name] = pd.Series(
                values.respell(column.labels, schema.levels.get(name, ())), dtype=object
            )
            continue
        role = role_of.get(name)
        X[name] = numbers = _in_unit(column, role, unit_in_model(schema, name, role))
        unread = np.flatnonzero(np.isnan(numbers) & column.given).tolist()
        if role:
            found = values.faults(column, numbers, role).items()
            problems |= {row: why for row, why in found if role.required or column.given[row]}
            continue
        problems |= values.impossible(column, numbers, None)
        if unread:
            first = f"line {table.lines[unread[0]]}, {column.why_no_number(unread[0])}"
            text = f"Cells taken as empty: {len(unread)}, the first on {first}."
            findings.append(caution(text, table.lines[unread]))
    for row in np.flatnonzero(np.isin(table.lines, list(table.broken))).tolist():
        problems[row] = table.broken[table.lines[row]]
    for name, law in schema.derived.items():
        powers = [X[base].where(X[base] > 0) ** power for base, power in law.powers.items()]
        X[name] = law.factor * np.prod(powers, axis=0)
    if absent := [n for n in schema.inputs if n not in matched and n not in schema.derived]:
        findings.append(detail(f"{table.name} has no column for {quoted(absent)}."))
    others = {name: c for name, c in table.columns.items() if name not in matched.values()}
    untested = np.zeros(len(table), dtype=bool)
    for name in schema.constants:
        if theirs := match_name(name, others):
            changed = _changes_constant(others[theirs], name, schema)
            untested |= changed
            if changed.any():
                text = f"{describe_constant(name, schema)} Rows with another are outside the data."
                findings.append(caution(text, table.lines[changed]))
    echo = pd.DataFrame({name: column.text for name, column in given.columns.items()})
    roles = {role: matched[name] for role, name in schema.roles.items() if name in matched}
    problems = dict(sorted(problems.items()))
    groups = [name for name in (schema.group, *candidates(table, layout.group)) if name]
    group = next((name for name in groups if name in table.columns), None)
    stated = Sheet(table, roles, [], decisions, schema.day_first)
    stated = with_dates_and_names(stated, group, layout)
    return PlannedRows(echo, X, table.lines, problems, untested, findings, stated, as_written)


def _understand(
    given: Table, schema: Schema, layout: Layout, decisions: Decisions
) -> tuple[Table, Table, dict[str, str], list[Finding]]:
    """The rows to echo, the same with gaps filled, the column for each input, and findings."""
    findings = [
        detail(f"Line {line} is passed over: {why}.", [line])
        for line, why in sorted(given.skipped.items())
    ]
    findings += map(caution, given.notes)
    if lines := list(given.suspect):
        text = f"What may be a comment or a total is read as a row, on {name_lines(lines)}."
        findings.append(caution(text, lines))
    rules = layout.rules()
    rules.check(given)
    require_one_block(given, layout)
    # Only a model that tells a group's rows apart has a use for several rows from one line.
    if any(role.within_group and role.name in schema.roles for role in layout.roles):
        long = rules.unfold(given, None, _find_roles(given, schema, layout))
        given, findings = long.table, findings + long.findings
    elif any(role.spread and role.name in schema.roles for role in layout.roles):
        named = {role: name for role, name in schema.roles.items() if name in given.columns}
        long = rules.unfold(given, None, named)
        given, findings = long.table, findings + long.findings
    table = values.with_unit_columns(given)
    roles = _find_roles(table, schema, layout)
    dates = [name for name, column in table.columns.items() if is_date(column)]
    if anchors := candidates(table, layout.group) or dates:
        nested = [roles[r.name] for r in layout.roles if r.within_group and r.name in roles]
        # An empty result is one that is still to come.
        results = [
            name
            for name, column in table.columns.items()
            if any(
                heading_of(column).rank(r) is not None for r in (layout.target, *layout.outcomes)
            )
            or (values.unit_of(column) in layout.target.units and name not in schema.inputs)
        ]
        table, filled = fill_down(table, anchors[0], [schema.target, *results], nested)
        findings += filled
    for role in layout.roles:
        if role.spread and role.name in roles:
            table = values.with_settled_names(table, roles[role.name], decisions)
    units = {role: schema.units[n] for role, n in schema.roles.items() if n in schema.units}
    sheet = rules.complete(Sheet(table, roles, findings, decisions), units)
    withdrawn = [name for role, name in roles.items() if role not in sheet.roles]
    matched = _match(sheet.table, schema, layout)
    # An input that has no role in the model stays as it was written.
    plain = [theirs for name, theirs in matched.items() if name not in schema.roles.values()]
    as_written = {name: table.columns[name] for name in plain if name in table.columns}
    table = replace(sheet.table, columns=sheet.table.columns | as_written)
    for role in layout.roles:
        column = schema.roles.get(role.name)
        if column and matched.get(column) in withdrawn:
            del matched[column]
        if column and role.required and column not in matched:
            raise InputError(
                f"{table.name} has no column for the {role.label}. Add one named '{column}'; "
                f"it has {quoted(table.columns)}."
            )
    if not matched:
        raise InputError(f"{table.name} has none of the model's inputs: {quoted(schema.inputs)}.")
    return given, table, matched, sheet.findings


def _with_second_columns(
    table: Table, matched: dict[str, str], schema: Schema, layout: Layout, decisions: Decisions
) -> tuple[Table, list[Finding]]:
    """The table with all that its columns say of each amount that has a role."""
    findings, taken = [], [*matched.values(), schema.target, *schema.constants]
    for name, role in _roles_of(schema, layout).items():
        if name in matched and not (role.text or role.signed):
            own, sheet = table.columns[matched[name]], Sheet(table, {}, [], decisions)
            joined = with_second_columns(own, role, sheet, layout, taken, is_planned=True)
            table = table.with_column(joined.column)
            findings += joined.findings
    return table, findings


def _find_roles(table: Table, schema: Schema, layout: Layout) -> dict[str, str]:
    """Role → the table's column, also for the roles that the model lacks."""
    matched = _match(table, schema, layout)
    roles = {role: matched[name] for role, name in schema.roles.items() if name in matched}
    for role in layout.roles:
        if role.name not in schema.roles:
            found = candidates(table, role, roles.values())
            if len(found) == 1:
                roles[role.name] = found[0]
    return with_partners(roles, layout)


def _roles_of(schema: Schema, layout: Layout) -> dict[str, Role]:
    return {schema.roles[role.name]: role for role in layout.roles if role.name in schema.roles}


def _changes_constant(column: Column, name: str, schema: Schema) -> Bools:
    only, unit = schema.constants[name], schema.units.get(name)
    if isinstance(only, str):
        same = np.array([label == only for label in values.respell(column.labels, [only])])
    elif unit and kind_of(values.unit_of(column) or unit) != kind_of(unit):
        same = np.zeros(len(column.cells), dtype=bool)
    else:
        same = np.isclose(_in_unit(column, None, unit), only, rtol=CONSTANT_TOLERANCE)
    return ~same & ~column.empty


def describe_constant(name: str, schema: Schema) -> str:
    only = schema.constants[name]
    shown = only if isinstance(only, str) else f"{only:g}"
    return f"In the records, '{name}' is always {shown}."


def unit_in_model(schema: Schema, name: str, role: Role | None) -> str | None:
    return schema.units.get(name, role.assumed_unit if role else None)


def _match(table: Table, schema: Schema, layout: Layout) -> dict[str, str]:
    """The model's input → the table's column."""
    matched = {name: name for name in schema.inputs if name in table.columns}
    for name in schema.inputs:
        free = [column for column in table.columns if column not in matched.values()]
        if name not in matched and (found := match_name(name, free)):
            matched[name] = found
    for role in layout.roles:
        column = schema.roles.get(role.name)
        if column is None or column in matched:
            continue
        rivals = candidates(table, role, [*matched.values(), *candidates(table, layout.group)])
        if len(rivals) > 1:
            raise InputError(
                f"{quoted(rivals)} could each be the {role.label}. Rename the right one '{column}'."
            )
        # A column of another name may be a ratio the other way up.
        if rivals and role.ratios:
            theirs = values.unit_of(table.columns[rivals[0]])
            if not theirs or column not in schema.units:
                raise InputError(
                    f"'{rivals[0]}' may not be on the scale of the model's '{column}'. "
                    "If it is, give it that name."
                )
        if rivals:
            matched[column] = rivals[0]
    return matched


def _reconcile_units(
    columns: dict[str, Column], schema: Schema, role_of: dict[str, Role]
) -> list[Finding]:
    """Say what is converted or assumed, and refuse what would be a guess."""
    notes, unstated, converted = [], [], False
    for name, column in columns.items():
        theirs, ours = values.unit_of(column), unit_in_model(schema, name, role_of.get(name))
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
            if (aside := heading_of(column).aside) and column.name != name:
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
    numbers, written = values.quantities(column, role, unit), values.unit_of(column)
    return convert(numbers, written, unit) if written and unit else numbers
