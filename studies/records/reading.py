"""From a site's file to records."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from studies.records import groups, values
from studies.records.dates import Dates, find_dates, is_date
from studies.records.derived import fit_derived, is_named_as_derived
from studies.records.inputs import CONSTANT, MEASURED, why_not_an_input
from studies.records.layout import Layout
from studies.records.model import Derived, LeftOut, Records, Schema
from studies.records.roles import (
    Cast,
    absence,
    candidates,
    cast_columns,
    find_column,
    heading_of,
    named_columns,
    quoted,
    with_partners,
)
from studies.records.rules import Results, Sheet
from studies.records.usable_rows import usable_rows
from wrf.data.arrays import Ints
from wrf.errors import InputError
from wrf.tables.reading import understand_table
from wrf.tables.table import Column, Table


def read_records(
    source: Path | str | pd.DataFrame,
    layout: Layout,
    *,
    sheet: str | None = None,
    target: str | None = None,
    inputs: Sequence[str] | None = None,
    group: str | None = None,
    roles: Mapping[str, str] | None = None,
) -> Records:
    """Read a table, find its columns, and account for every row and column that is not used."""

    def understand(table: Table) -> tuple[Table, Cast]:
        return _understand(table, layout, target, group, roles or {})

    table, cast = understand_table(source, sheet, understand)
    usable = usable_rows(table, cast, layout)
    table, results = usable.table, usable.results
    measured = results.column

    unused, derived = _set_aside(table, cast, layout)
    defaults = [name for name in table.columns if name not in unused and name != cast.target]
    names, warnings = defaults, []
    if inputs is not None:
        names = _named_inputs(table, cast, layout, inputs, roles or {})
        warnings = [f"'{n}' is an input as asked ({unused[n]})." for n in names if n in unused]
        unused = dict.fromkeys(defaults, "not among --inputs") | unused
    if not names:
        raise InputError(f"{table.name} has no column to predict from. Name some with --inputs.")
    X, text_inputs, cells = _read_inputs(table, names, cast, layout)
    dates = find_dates(table)
    grouping, grouped = _group(table, cast, layout, defaults or names, dates, results)
    constant = [name for name, why in unused.items() if why == CONSTANT and name not in names]
    fixed, fixed_text, _ = _read_inputs(table, constant, cast, layout)
    numeric = [
        measured,
        *(table.columns[n] for n in [*names, *constant] if n not in text_inputs + fixed_text),
    ]
    schema = Schema(
        target=measured.name,
        inputs=names,
        text_inputs=text_inputs,
        group=cast.group,
        roles=with_partners({r: name for r, name in cast.roles.items() if name in names}, layout),
        units={column.name: unit for column in numeric if (unit := values.unit_of(column))},
        derived={name: law for name, law in derived.items() if name in names},
        levels={name: sorted(X[name].dropna().unique()) for name in text_inputs},
        constants={name: fixed[name].dropna().tolist()[0] for name in constant},
    )
    notes = [*cast.notes, *_meaning(measured, cast, layout), *usable.notes, *warnings]
    # A line of several results is still used when one of them is not.
    lines = set(table.lines.tolist())
    cells += [entry for entry in usable.left_out if entry.line in lines]
    return Records(
        schema=schema,
        X=X,
        y=results.y,
        groups=grouping,
        lines=table.lines,
        order=dates.order if dates else np.arange(len(table)),
        source=table.name,
        left_out=[entry for entry in usable.left_out if entry.line not in lines],
        cells_left_out=sorted(cells, key=lambda cell: cell.line),
        unused={name: reason for name, reason in unused.items() if name not in names},
        notes=[*notes, *_gaps(X), *grouped, *([dates.note] if dates else [])],
        censoring=results.censoring,
        days=dates.days if dates else np.full(len(table), np.nan),
    )


def _understand(
    table: Table, layout: Layout, target: str | None, group: str | None, roles: Mapping[str, str]
) -> tuple[Table, Cast]:
    """The table with its gaps filled and a column for each required role, or an InputError."""
    rules, table = layout.rules(), values.with_unit_columns(table)
    asked = {**roles, "group": group}
    long = rules.unfold(table, target, named_columns(table, layout, asked))
    named = named_columns(long.table, layout, asked | {"target": target or long.target})
    cast = cast_columns(long.table, layout, named, long.aside)
    table, filled = _fill_down(long.table, cast, layout)
    sheet = rules.complete(Sheet(table, cast.roles, [*long.notes, *cast.notes, *filled]), {})
    for role in layout.roles:
        if role.required and role.name not in sheet.roles:
            raise InputError(absence(table, role))
    return sheet.table, replace(cast, roles=with_partners(sheet.roles, layout), notes=sheet.notes)


def _fill_down(table: Table, cast: Cast, layout: Layout) -> tuple[Table, list[str]]:
    anchor = cast.group or next((n for n, c in table.columns.items() if is_date(c)), None)
    if anchor is None:
        return table, []
    nested = [cast.roles[r.name] for r in layout.roles if r.within_group and r.name in cast.roles]
    return groups.fill_down(table, anchor, [cast.target, *cast.components], nested)


def _set_aside(
    table: Table, cast: Cast, layout: Layout
) -> tuple[dict[str, str], dict[str, Derived]]:
    """The columns that are not default inputs, with why, and the laws of the derived ones."""
    required = [cast.roles[role.name] for role in layout.roles if role.required]
    bases = {name: values.quantities(table.columns[name]) for name in required}
    unused, derived = {}, {}
    for name, column in table.columns.items():
        if name == cast.target or name in cast.roles.values():
            continue
        reason = MEASURED if name in cast.components else cast.aside.get(name)
        reason = reason or why_not_an_input(column, layout)
        if name == cast.group:
            reason = f"names the {layout.group.label}"
        elif bases and values.holds_numbers(column):
            if law := fit_derived(values.quantities(column), bases):
                derived[name] = law
            if law or is_named_as_derived(name):
                reason = reason or f"follows from {quoted(bases)}"
        if reason:
            unused[name] = reason
    return unused, derived


def _named_inputs(
    table: Table, cast: Cast, layout: Layout, inputs: Sequence[str], roles: Mapping[str, str]
) -> list[str]:
    names = [find_column(table, name) for name in inputs]
    if cast.target in names:
        raise InputError(f"'{cast.target}' is the target, so it cannot also be an input.")
    needed = [cast.roles[r.name] for r in layout.roles if r.required or roles.get(r.name)]
    return list(dict.fromkeys([*names, *needed]))


def _read_inputs(
    table: Table, names: list[str], cast: Cast, layout: Layout
) -> tuple[pd.DataFrame, list[str], list[LeftOut]]:
    role_of = {cast.roles[role.name]: role for role in layout.roles if role.name in cast.roles}
    data, text_inputs, cells = {}, [], []
    for name in names:
        column, role = table.columns[name], role_of.get(name)
        if role.text if role else not values.holds_numbers(column):
            data[name] = pd.Series(values.labels(column), dtype=object)
            text_inputs.append(name)
            continue
        column.check()
        numbers = values.quantities(column, role)
        unread = np.flatnonzero(np.isnan(numbers) & ~column.empty).tolist()
        reasons = {row: values.unreadable(column, row) for row in unread}
        if role:
            reasons |= values.impossible(column, numbers, role)
        numbers[list(reasons)] = np.nan
        data[name] = numbers
        cells += [LeftOut(int(table.lines[row]), reason) for row, reason in reasons.items()]
    return pd.DataFrame(data), text_inputs, list(dict.fromkeys(cells))


def _group(
    table: Table,
    cast: Cast,
    layout: Layout,
    inputs: list[str],
    dates: Dates | None,
    results: Results,
) -> tuple[Ints, list[str]]:
    def content(name: str) -> np.ndarray:
        column = table.columns[name]
        return values.quantities(column) if values.holds_numbers(column) else values.labels(column)

    present = [role for role in layout.roles if role.name in cast.roles]
    marks = [cast.roles[role.name] for role in present if role.per_group]
    varying = [cast.roles[role.name] for role in present if role.within_group]
    label = layout.group.label
    if cast.group:
        column = table.columns[cast.group]
        if heading_of(column).rank(layout.group) is None:
            marks = []  # The user's own grouping is taken as it is.
        found, notes = groups.recorded_groups(
            values.labels(column), label, dates, {name: content(name) for name in marks}
        )
    elif layout.design:
        shared = [name for role in layout.design for name in candidates(table, role)]
        design = {name: content(name) for name in [*shared, *marks]}
        if dates:
            design[dates.column] = dates.keys
        # One number alone recurs by chance, so then the rows must also be neighbours.
        found, notes = groups.inferred_groups(
            list(design.values()),
            len(table),
            label,
            quoted(design) if design else "inputs",
            consecutive=len(design) == 1,
        )
    else:
        recipe = [content(name) for name in inputs if name not in varying]
        alike = f"inputs, {quoted(varying)} apart," if varying else "inputs"
        found, notes = groups.inferred_groups(recipe, len(table), label, alike, consecutive=False)
    required = [cast.roles[role.name] for role in layout.roles if role.required]
    record = [*map(content, required or inputs), results.y]
    joined, repeats = groups.join_repeats(found, record, results.censoring)
    return joined, notes + repeats


def _meaning(target: Column, cast: Cast, layout: Layout) -> list[str]:
    if cast.target is None:
        return [f"The target is the largest of {quoted(cast.components)} in each row."]
    meanings = [
        role for role in layout.target.meanings if heading_of(target).rank(role) is not None
    ]
    return [f"'{target.name}' is taken as {role.label}." for role in meanings[:1]]


def _gaps(X: pd.DataFrame) -> list[str]:
    gaps = +Counter(X.isna().sum().to_dict())
    counts = ", ".join(f"{count} in '{name}'" for name, count in gaps.items())
    return [f"Cells without a value, in rows that are used: {counts}."] if gaps else []
