"""Reading the rows that a model is to answer or check, and matching them to its inputs and units.

A *role* is a recognised meaning of a column, such as the charge. A *constant* is a column that
never varied in the model's records. `matched` maps each input of the model to the table's column.
The `layout` says how the study's columns are recognised, and the `schema` which ones the model has.
"""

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
from studies.records.columns import (
    changes_within,
    factorize_by,
    faults,
    heading_of,
    impossible_values,
    quantities,
    read_heading,
    respell,
    unit_of,
)
from studies.records.groups import refuse_side_by_side_tables, with_dates_and_names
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
"""A value within this fraction of a recorded constant is the same, as 4 in is 102 mm."""


@dataclass(frozen=True)
class PlannedRows(HasFindings):
    """The rows of a file that a model is to answer or to check."""

    table: pd.DataFrame
    """The user's rows as text, to be echoed. A line with several results may give several rows."""
    X: pd.DataFrame
    """The same rows as the model's inputs, in its units; NaN where a value is absent."""
    lines: Ints
    """Each row's line in the file, from 1."""
    problems: dict[int, str]
    """Row position → why it cannot be answered."""
    untested: Bools
    """Whether each row changes a condition which never varied in the records."""
    findings: list[Finding]
    sheet: Sheet
    """The table with its gaps filled, for reading the columns that are not inputs."""
    as_written: Table
    """The table before it was reshaped or filled, but with the units that the user has settled."""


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
        long_form = _long_form(table, schema, layout, decisions)
        return table, long_form, *_identify_columns(long_form, schema, layout)

    as_written, long_form, filled, matched = read_matching_sheet(
        source, sheet, identify, CHOOSE_SHEET_BY_OPTION
    )
    filled = _with_second_columns(filled, matched, schema, layout)
    table = filled.table
    X, problems, input_findings = _read_inputs(table, matched, schema, layout)
    is_untested, constant_findings = _changed_constants(table, matched, schema)
    user_rows = pd.DataFrame({name: each.text for name, each in long_form.table.columns.items()})
    roles = {role: matched[name] for role, name in schema.roles.items() if name in matched}
    group_columns = (schema.group, *candidates(table, layout.group))
    group = next((name for name in group_columns if name in table.columns), None)
    undated = Sheet(table, roles, [], decisions, schema.day_first, group=group)
    dated = with_dates_and_names(undated, layout)
    findings = filled.findings + input_findings + constant_findings + dated.findings
    lines = table.lines
    return PlannedRows(user_rows, X, lines, problems, is_untested, findings, dated, as_written)


def with_derived(rows: pd.DataFrame, schema: Schema) -> pd.DataFrame:
    """The rows, with any column of a derived input, such as scaled distance, worked out again."""
    derived = {}
    for name, law in schema.derived.items():
        if name in rows:
            terms = [
                rows[base].where(rows[base] > 0) ** power for base, power in law.powers.items()
            ]
            derived[name] = law.factor * np.prod(terms, axis=0)
    return rows.assign(**derived)


def unit_in_model(schema: Schema, name: str, role: Role | None) -> str | None:
    """The unit of the model's input: as in the records, or else the one that its role assumes."""
    return schema.units.get(name, role.assumed_unit if role else None)


def describe_constant(name: str, schema: Schema) -> str:
    """A sentence that gives the only value which the column had in the records."""
    constant = schema.constants[name]
    text = constant if isinstance(constant, str) else f"{constant:g}"
    return f"In the records, '{name}' is always {text}."


def _long_form(table: Table, schema: Schema, layout: Layout, decisions: Decisions) -> Sheet:
    """The table with a row for each result, or unchanged if the model cannot tell them apart.

    The findings include those from reading the file, such as the lines that were passed over.
    """
    findings = [
        detail(f"Line {line} is passed over: {why}.", [line])
        for line, why in sorted(table.skipped.items())
    ]
    findings += map(caution, table.notes)
    if lines := list(table.suspect):
        text = f"What may be a comment or a total is read as a row, on {name_lines(lines)}."
        findings.append(caution(text, lines))
    layout.rules().check(table)
    refuse_side_by_side_tables(table, layout)
    unchanged_sheet = Sheet(table, {}, findings, decisions)
    if layout.stages:
        columns_by_role = _find_roles(table, schema, layout)
    elif any(role in schema.roles for role in layout.places):
        columns_by_role = {
            role: name for role, name in schema.roles.items() if name in table.columns
        }
    else:
        return unchanged_sheet  # The model has no monitors to tell a line's results apart.
    long_form = layout.rules().unfold(table, None, columns_by_role)
    long_table = long_form.table
    # A model without ages cannot tell `UCS 7d` from `UCS 28d`, so such a line stays one row.
    for role in layout.roles:
        if role.is_stage and role.name not in schema.roles:
            stages = factorize_by(long_table, candidates(long_table, role))
            if changes_within(stages, long_table.lines):
                return unchanged_sheet
    return Sheet(long_table, {}, findings + long_form.findings, decisions)


def _identify_columns(sheet: Sheet, schema: Schema, layout: Layout) -> tuple[Sheet, dict[str, str]]:
    """The sheet with its gaps filled, and the model's input → the sheet's column."""
    table = with_unit_columns(sheet.table)
    sheet = replace(sheet, table=table, roles=_find_roles(table, schema, layout))
    # An empty result is one that is still to come, so it is not filled.
    result_columns = [
        name
        for name, column in table.columns.items()
        if heading_of(column).names(layout.target, *layout.outcomes)
        or (unit_of(column) in layout.target.units and name not in schema.inputs)
    ]
    group = next(iter(candidates(table, layout.group)), None)
    sheet = fill_down(sheet, layout, group, [schema.target, *result_columns])
    before_completion = with_settled_names(sheet, layout)
    units = {
        role: schema.units[name] for role, name in schema.roles.items() if name in schema.units
    }
    sheet = layout.rules().complete(before_completion, units)
    matched = _match_inputs(sheet.table, schema, layout)
    # `complete` may remove a column's role, as it does for coordinates that prove to be degrees.
    # Such a column is then matched to no input.
    columns_that_lost_role = [
        name for role, name in before_completion.roles.items() if role not in sheet.roles
    ]
    table = sheet.table
    for name, heading in matched.items():
        # An input that has no role in the model stays as it was written.
        if name not in schema.roles.values() and heading in before_completion.table.columns:
            table = table.with_column(before_completion.table.columns[heading])
    for name, role in layout.by_column(schema.roles).items():
        if matched.get(name) in columns_that_lost_role:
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
            columns = candidates(table, role, roles.values())
            if len(columns) == 1:
                roles[role.name] = columns[0]
    return with_partners(roles, layout)


def _match_inputs(table: Table, schema: Schema, layout: Layout) -> dict[str, str]:
    """The model's input → the table's column."""
    matched = {name: name for name in schema.inputs if name in table.columns}
    for name in schema.inputs:
        unmatched = [each for each in table.columns if each not in matched.values()]
        if name not in matched and (heading := match_name(name, unmatched)):
            matched[name] = heading
    for input_name, role in layout.by_column(schema.roles).items():
        if input_name in matched:
            continue
        headings = candidates(table, role, [*matched.values(), *candidates(table, layout.group)])
        if len(headings) > 1:
            raise InputError(
                f"{quoted(headings)} could each be the {role.label}. "
                f"Rename the right one '{input_name}'."
            )
        if not headings:
            continue
        # Under another heading a ratio may be inverted, as tailings:cement is to cement:tailings.
        both_have_units = unit_of(table.columns[headings[0]]) and input_name in schema.units
        if role.ratios and not both_have_units:
            raise InputError(
                f"'{headings[0]}' may not be on the scale of the model's '{input_name}'. "
                "If it is, give it that name."
            )
        matched[input_name] = headings[0]
    return matched


def _with_second_columns(
    sheet: Sheet, matched: dict[str, str], schema: Schema, layout: Layout
) -> Sheet:
    """Merge into each amount, such as the charge, any second column that gives it too."""
    # The roles are cleared so that a column whose role the model lacks may be a second column.
    sheet = replace(sheet, roles={})
    taken = [*matched.values(), schema.target, *schema.constants]
    for name, role in layout.by_column(schema.roles).items():
        if name in matched and not (role.text or role.signed):
            main = sheet.table.columns[matched[name]]
            merged = with_second_columns(main, role, sheet, layout, taken, is_planned=True)
            sheet = replace(sheet, table=sheet.table.with_column(merged.column))
            sheet = sheet.noting(*merged.findings)
    return sheet


def _read_inputs(
    table: Table, matched: dict[str, str], schema: Schema, layout: Layout
) -> tuple[pd.DataFrame, dict[int, str], list[Finding]]:
    """The inputs in the model's units; row → why it cannot be answered; and findings."""
    role_of = layout.by_column(schema.roles)
    columns = {name: table.columns[heading] for name, heading in matched.items()}
    numeric = {name: column for name, column in columns.items() if name not in schema.text_inputs}
    findings = _unit_findings(numeric, schema, role_of)
    X = pd.DataFrame(np.nan, pd.RangeIndex(len(table)), schema.inputs)
    for name in schema.text_inputs:
        X[name] = X[name].astype(object)
        if name in columns:
            labels = respell(columns[name].labels, schema.levels.get(name, ()))
            X[name] = pd.Series(labels, dtype=object)
    problems: dict[int, str] = {}
    for name, column in numeric.items():
        role = role_of.get(name)
        X[name] = numbers = _numbers_in_unit(column, role, unit_in_model(schema, name, role))
        if role:
            reasons = faults(column, numbers, role).items()
            problems |= {row: why for row, why in reasons if role.required or column.has_entry[row]}
            continue
        problems |= impossible_values(column, numbers, None)
        if unread_rows := np.flatnonzero(np.isnan(numbers) & column.has_entry).tolist():
            row = unread_rows[0]
            first_cell = f"line {table.lines[row]}, {column.why_no_number(row)}"
            text = f"Cells taken as empty: {len(unread_rows)}, the first on {first_cell}."
            findings.append(caution(text, table.lines[unread_rows]))
    for row in np.flatnonzero(np.isin(table.lines, list(table.broken))).tolist():
        problems[row] = table.broken[table.lines[row]]
    supplied_inputs = {*matched, *schema.derived}
    if absent_inputs := [name for name in schema.inputs if name not in supplied_inputs]:
        findings.append(detail(f"{table.name} has no column for {quoted(absent_inputs)}."))
    return with_derived(X, schema), dict(sorted(problems.items())), findings


def _changed_constants(
    table: Table, matched: dict[str, str], schema: Schema
) -> tuple[Bools, list[Finding]]:
    """The rows that change a condition which never varied in the records, and cautions."""
    other_columns = [name for name in table.columns if name not in matched.values()]
    is_untested, findings = np.zeros(len(table), dtype=bool), []
    for name, constant in schema.constants.items():
        if (heading := match_name(name, other_columns)) is None:
            continue
        column, unit = table.columns[heading], schema.units.get(name)
        is_changed = ~column.is_empty
        if isinstance(constant, str):
            is_changed &= pd.Series(respell(column.labels, [constant])).ne(constant).to_numpy()
        elif not unit or kind_of(unit_of(column) or unit) == kind_of(unit):
            values = _numbers_in_unit(column, None, unit)
            is_changed &= ~np.isclose(values, constant, rtol=CONSTANT_TOLERANCE)
        if is_changed.any():
            is_untested |= is_changed
            text = f"{describe_constant(name, schema)} Rows with another are outside the data."
            findings.append(caution(text, table.lines[is_changed]))
    return is_untested, findings


def _unit_findings(
    columns: dict[str, Column], schema: Schema, role_of: dict[str, Role]
) -> list[Finding]:
    """Findings on converted or assumed units, and on matched names. An unclear unit is refused."""
    notes, without_unit, any_converted = [], [], False
    for name, column in columns.items():
        column_unit, model_unit = unit_of(column), unit_in_model(schema, name, role_of.get(name))
        if column_unit and not model_unit and column_unit != read_heading(name).unit:
            raise InputError(
                f"'{column.name}' is in {column_unit}, but the records state no unit for '{name}'. "
                f"If they are in {column_unit} too, call the column '{name}' and give bare numbers."
            )
        unconvertible_unit = heading_of(column).unconvertible_unit
        is_other_kind = column_unit and model_unit and kind_of(column_unit) != kind_of(model_unit)
        if is_other_kind or (model_unit and unconvertible_unit):
            raise InputError(
                f"'{column.name}' is in {column_unit or unconvertible_unit}, "
                f"but the model's '{name}' is in {model_unit}."
            )
        if column_unit and model_unit and column_unit != model_unit:
            any_converted = True
            notes.append(f"'{column.name}' is converted from {column_unit} to {model_unit}.")
        elif name in schema.units and not column_unit:
            if (bracketed := heading_of(column).bracketed_text) and column.name != name:
                raise InputError(
                    f"'{bracketed}' is not a known unit. Give '{column.name}' in {model_unit}."
                )
            notes.append(f"'{column.name}' states no unit, so it is taken to be in {model_unit}.")
            without_unit.append(column.name)
        elif column.name != name and name in role_of:
            notes.append(f"'{column.name}' is taken as '{name}'.")
    if without_unit and any_converted:
        raise InputError(
            f"'{without_unit[0]}' states no unit, and other columns are not in the model's units. "
            "Add the unit to its heading, in brackets."
        )
    return list(map(detail, notes))


def _numbers_in_unit(column: Column, role: Role | None, unit: str | None) -> Floats:
    column.check()
    numbers, column_unit = quantities(column, role, unit), unit_of(column)
    return convert(numbers, column_unit, unit) if column_unit and unit else numbers
