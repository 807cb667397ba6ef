"""From the user's file to `Records`. `read_records` calls each step, and other modules hold them.

A *role* is a recognised meaning of a column, such as the charge. A *group* is the rows of one blast
or mix. A *finding* is a doubt or a remark for the user. The *layout* says how the study's columns
are recognised, and the *schema* what this sheet's columns turned out to be.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from studies.findings import NONE_SETTLED, Decisions, Finding, caution, detail, quoted
from studies.records.columns import (
    count_codes,
    factorize_rows,
    heading_of,
    holds_numbers,
    impossible_values,
    labels,
    quantities,
    respell,
    unit_of,
)
from studies.records.groups import (
    refuse_side_by_side_tables,
    with_dates_and_names,
    with_group_column_checked,
)
from studies.records.held_out import (
    FEWEST_ROWS,
    MARKS_THE_SPLIT,
    HeldOut,
    divided_group_findings,
    marked_for_testing,
)
from studies.records.inputs import CONSTANT, Selection, select_inputs
from studies.records.layout import Layout
from studies.records.leaks import find_directions, how_combined
from studies.records.other_results import other_sheet_findings, with_all_second_columns
from studies.records.records import AS_A_GUESS, AWAITED_GROUP, LeftOut, Records, Schema
from studies.records.roles import (
    find_column,
    find_user_columns,
    missing_role_error,
    with_guessed_roles,
    with_partners,
    with_roles,
)
from studies.records.sheet import ChosenInputs, Results, Sheet
from studies.records.tidying import (
    fill_down,
    with_settled_names,
    with_settled_units,
    with_unit_columns,
)
from studies.records.time_order import find_order
from studies.records.usable_rows import usable_rows
from wrf.choices import TEST_SIZE
from wrf.errors import InputError
from wrf.tables.reading import read_matching_sheet
from wrf.tables.table import Table
from wrf.typing import Ints

_MIN_COPIES = 5
"""A few rows that each occur this often, on average, are taken to have been pasted."""
_HOW_TO_CHOOSE_SHEET = (
    "If they are one site's records, put all their rows on one sheet. If not, write "
    'sheet = "NAME" in site.toml, or run the study with --sheet.'
)


def read_records(
    source: Path | str | pd.DataFrame,
    layout: Layout,
    *,
    sheet: str | None = None,
    target: str | None = None,
    inputs: Sequence[str] | None = None,
    group: str | None = None,
    roles: Mapping[str, str] | None = None,
    split: str | None = None,
    test_size: float = TEST_SIZE,
    seed: int = 0,
    decisions: Decisions = NONE_SETTLED,
) -> Records:
    """Read a table, find its columns, and account for every row and column that is not used.

    `sheet` names a worksheet. `target`, `inputs`, `group`, `split` and the values of `roles` name
    columns, as the user typed them. The test rows are those that `split` marks, or else the
    fraction `test_size`, drawn with `seed`. They are kept out of the search for leaking columns.
    """
    typed_names = {**(roles or {}), "group": group}

    def identify(table: Table) -> tuple[Table, Sheet]:
        table = with_settled_units(table, decisions)
        return table, _identify_columns(table, layout, target, typed_names, split, decisions)

    # 1. Find the sheet, and the columns of the target, the roles and the groups.
    before_reshaping, whole_sheet = read_matching_sheet(
        source, sheet, identify, _HOW_TO_CHOOSE_SHEET
    )
    findings = _with_guesses_joined(whole_sheet.findings)
    whole_sheet = with_dates_and_names(replace(whole_sheet, findings=[]), layout)

    # 2. Read the results, and leave out the rows that cannot be used.
    usable = usable_rows(whole_sheet, layout)
    used_sheet, table, results = usable.sheet, usable.sheet.table, usable.results
    measure, measure_findings = _target_measure(used_sheet, layout, results)
    findings += [
        *map(caution, table.notes),
        *other_sheet_findings(before_reshaping, layout, decisions),
    ]
    findings += measure_findings + used_sheet.findings

    # 3. Choose the inputs, and find the groups.
    if inputs is not None:
        inputs = _requested_inputs(used_sheet, layout, inputs, typed_names)
    split = find_column(table, split) if split else None
    is_test = marked_for_testing(used_sheet, split, inputs or []) if split else None
    held_out = HeldOut(test_size, seed, is_test)
    selection = select_inputs(used_sheet, layout, results, held_out, inputs)
    groups = selection.groups
    findings += selection.findings
    if split and is_test is not None:
        findings += divided_group_findings(table, split, is_test, groups, layout.group.label)

    # 4. Read the inputs' values.
    X, unused_cells = _read_inputs(used_sheet, layout, selection.inputs)
    _refuse_copies(table, groups)
    schema = _schema(used_sheet, layout, results, selection, X, measure)
    findings += _input_value_findings(table, X, schema)

    # 5. Put the rows in order of time, and add the findings of the study's field.
    order = find_order(used_sheet, before_reshaping, groups, layout)
    findings += order.findings
    chosen_inputs = ChosenInputs(used_sheet, results, X, groups, selection.unused)
    findings += layout.rules().review(chosen_inputs)

    # If one of a line's several results is left out, that counts as a cell and not as a row.
    used_lines = set(table.lines.tolist())
    unused_cells += [entry for entry in usable.left_out if entry.line in used_lines]
    return Records(
        schema=schema,
        X=X,
        y=results.y,
        groups=groups,
        lines=table.lines,
        order=order.ranks,
        source=table.name,
        left_out=[entry for entry in usable.left_out if entry.line not in used_lines],
        cells_left_out=sorted(unused_cells, key=lambda cell: cell.line),
        unused=selection.unused,
        findings=findings,
        censoring=results.censoring,
        test_lines=None if is_test is None else np.unique(table.lines[is_test]),
        days=order.days,
        beside=layout.rules().beside(table),
        timing=order.timing,
        group_names=np.array(used_sheet.names_of(range(len(table))), dtype=object),
        decisions=decisions,
        awaited=_awaited_rows(whole_sheet, layout, usable.blank_rows, schema),
        headings=list(before_reshaping.columns),
    )


def _identify_columns(
    table: Table,
    layout: Layout,
    target: str | None,
    typed_names: Mapping[str, str | None],
    split: str | None,
    decisions: Decisions,
) -> Sheet:
    """The sheet with one result in each row, its gaps filled, and a column for each required role.

    `typed_names` maps a role to the name that the user typed. An InputError means that the table
    cannot be read as this study's records.
    """
    rules, table = layout.rules(), with_unit_columns(table)
    rules.check(table)
    refuse_side_by_side_tables(table, layout)
    long_form = rules.unfold(table, target, find_user_columns(table, layout, typed_names))
    table, not_inputs = long_form.table, dict(long_form.not_inputs)
    target_name = target or long_form.target
    user_columns = find_user_columns(table, layout, {**typed_names, "target": target_name})
    if split:
        not_inputs[find_column(table, split)] = MARKS_THE_SPLIT
    sheet = Sheet(table, {}, long_form.findings, decisions, not_inputs=not_inputs)
    sheet = with_roles(sheet, layout, user_columns)
    sheet = fill_down(sheet, layout, sheet.group, [sheet.target, *sheet.components])
    before_completion = sheet.table
    sheet = rules.complete(sheet, model_units={})
    sheet = with_guessed_roles(sheet, layout)
    sheet = with_settled_names(sheet, layout)
    for role in layout.roles:
        if role.required and role.name not in sheet.roles:
            raise missing_role_error(before_completion, role)
    sheet = with_all_second_columns(sheet, layout, is_target_chosen=target is not None)
    sheet = replace(sheet, roles=with_partners(sheet.roles, layout))
    return with_group_column_checked(sheet, layout)


def _with_guesses_joined(findings: list[Finding]) -> list[Finding]:
    """The findings, with all the guessed roles in one caution at the start."""
    guesses = [each.text for each in findings if AS_A_GUESS in each.text]
    not_guesses = [each for each in findings if each.text not in guesses]
    return [caution(" ".join(guesses)), *not_guesses] if guesses else not_guesses


def _target_measure(
    sheet: Sheet, layout: Layout, results: Results
) -> tuple[str | None, list[Finding]]:
    """Which measure the target is, such as the vector sum, by its components or its heading."""
    target, table = sheet.target, sheet.table
    if target is None:
        text = f"The target is the largest of {quoted(sheet.components)} in each row."
        return "largest", [detail(text)]
    meanings = {role.name: role for role in layout.target.meanings}
    if not meanings:
        return None, []
    y = np.where(results.censoring == 0, results.y, np.nan)
    other_columns = [name for name in table.columns if name not in (target, *sheet.roles.values())]
    columns = {name: quantities(table.columns[name]) for name in other_columns}
    directions = [name for name in sheet.components if name in columns]
    if len(directions) < 3:  # The headings do not name all three axes, so try the values.
        directions = find_directions(y, columns)
    measure = how_combined(y, [columns[name] for name in directions]) if directions else None
    if measure in meanings and target not in sheet.components:
        label = meanings[measure].label
        return measure, [detail(f"{quoted(directions)} show that '{target}' is {label}.")]
    for role in meanings.values():
        if heading_of(results.column).names(role):
            return role.name, [detail(f"'{target}' is taken as {role.label}.")]
    return None, []


def _requested_inputs(
    sheet: Sheet, layout: Layout, inputs: Sequence[str], typed_names: Mapping[str, str | None]
) -> list[str]:
    """The columns that the user lists as inputs, and those of required or user-assigned roles."""
    names = [find_column(sheet.table, name) for name in inputs]
    if sheet.target in names:
        raise InputError(f"'{sheet.target}' is the target, so it cannot also be an input.")
    needed_roles = [
        role.name for role in layout.roles if role.required or typed_names.get(role.name)
    ]
    return list(dict.fromkeys(names + sheet.headings(needed_roles)))


def _read_inputs(
    sheet: Sheet, layout: Layout, names: list[str]
) -> tuple[pd.DataFrame, list[LeftOut]]:
    """The columns as floats or as labels, and the cells that are unreadable or impossible."""
    table, role_of = sheet.table, layout.by_column(sheet.roles)
    values_by_name, unused_cells = {}, []
    for name in names:
        column, role = table.columns[name], role_of.get(name)
        is_text = role.text if role else not holds_numbers(column)
        if is_text:
            values_by_name[name] = pd.Series(labels(column), dtype=object)
            continue
        column.check()
        values_by_name[name] = numbers = quantities(column, role)
        unread_rows = np.flatnonzero(np.isnan(numbers) & column.has_entry).tolist()
        reasons = {row: column.why_no_number(row) for row in unread_rows}
        reasons |= impossible_values(column, numbers, role)
        numbers[list(reasons)] = np.nan
        unused_cells += [LeftOut(int(table.lines[row]), why) for row, why in reasons.items()]
    return pd.DataFrame(values_by_name), list(dict.fromkeys(unused_cells))


def _schema(
    sheet: Sheet,
    layout: Layout,
    results: Results,
    selection: Selection,
    X: pd.DataFrame,
    measure: str | None,
) -> Schema:
    constant_names = [name for name, why in selection.unused.items() if why == CONSTANT]
    constants, _ = _read_inputs(sheet, layout, constant_names)
    constants = constants.dropna(axis=1, how="all")  # Drop those whose one value is impossible.
    text_inputs = [name for name, cells in X.items() if cells.dtype != float]
    numeric_names = [name for name, each in (*X.items(), *constants.items()) if each.dtype == float]
    numeric_columns = [results.column, *(sheet.table.columns[name] for name in numeric_names)]
    roles = {role: name for role, name in sheet.roles.items() if name in selection.inputs}
    return Schema(
        target=results.column.name,
        inputs=selection.inputs,
        text_inputs=text_inputs,
        group=sheet.group,
        roles=with_partners(roles, layout),
        units={column.name: unit for column in numeric_columns if (unit := unit_of(column))},
        derived=selection.derived,
        levels={name: sorted(X[name].dropna().unique()) for name in text_inputs},
        constants={name: cells.dropna().tolist()[0] for name, cells in constants.items()},
        meaning=measure,
        day_first=sheet.dates.day_first if sheet.dates else None,
    )


def _input_value_findings(table: Table, X: pd.DataFrame, schema: Schema) -> list[Finding]:
    """Findings on percentages that look like fractions, and on cells without a value."""
    findings = [
        caution(f"'{name}' is in % but never over 1. If 0.05 there means 5%, multiply it by 100.")
        for name in schema.roles.values()
        if schema.units.get(name) == "%" and X[name].max() < 1
    ]
    if missing_counts := {name: count for name, count in X.isna().sum().items() if count}:
        counts = ", ".join(f"{count} in '{name}'" for name, count in missing_counts.items())
        make_finding = caution if missing_counts.keys() & set(schema.roles.values()) else detail
        text = f"Cells without a value, in rows that are used: {counts}."
        findings.append(make_finding(text, table.lines[X.isna().any(axis=1)]))
    return findings


def _refuse_copies(table: Table, groups: Ints) -> None:
    """Raise an InputError if the table is a handful of rows, pasted again and again."""
    if count_codes(groups) >= FEWEST_ROWS or len(table) < FEWEST_ROWS:
        return
    distinct_count = count_codes(factorize_rows([column.text for column in table.columns.values()]))
    if distinct_count < FEWEST_ROWS and _MIN_COPIES * distinct_count <= len(table):
        raise InputError(
            f"Of the {len(table):,} rows of {table.name}, {len(table) - distinct_count:,} are "
            "exact copies of others, and copies add no evidence. Remove them, or check the export."
        )


def _awaited_rows(sheet: Sheet, layout: Layout, rows: list[int], schema: Schema) -> pd.DataFrame:
    """The inputs and the groups' names of the `rows`, which have no result yet."""
    if not rows:
        return pd.DataFrame()
    role_of = layout.by_column(schema.roles)
    awaited = pd.DataFrame({AWAITED_GROUP: sheet.names_of(rows)}, dtype=object)
    for name in schema.inputs:
        column = sheet.table.columns[name]
        if name in schema.text_inputs:
            texts = respell(column.labels[rows], schema.levels[name])
            awaited[name] = pd.Series(texts, dtype=object)
        else:
            awaited[name] = quantities(column, role_of.get(name))[rows]
    return awaited
