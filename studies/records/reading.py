"""From a site's file to records."""

from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from studies.records import groups, values
from studies.records.curing import with_age
from studies.records.dates import Dates, find_dates, is_date
from studies.records.derived import fit_derived, is_named_as_derived
from studies.records.inputs import CONSTANT, MEASURED, why_not_an_input
from studies.records.layout import Layout
from studies.records.model import Derived, LeftOut, Records, Schema
from studies.records.roles import Cast, candidates, cast_columns, find_column, heading_of, quoted
from studies.records.usable_rows import largest_component, screen_rows
from wrf.data.arrays import Floats, Ints
from wrf.errors import InputError
from wrf.tables.reading import open_table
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

    def cast_of(table: Table) -> Cast:
        return cast_columns(table, layout, target, group, roles or {})

    table = values.with_unit_columns(open_table(source, sheet, cast_of))
    cast = cast_of(table)
    table, filled = _fill_down(table, cast, layout)
    if "age" not in cast.roles:
        table, counted = with_age(table, layout)
        if counted:
            cast, filled = cast_of(table), filled + counted
    measured = table.columns.get(cast.target or "") or largest_component(table, cast.components)
    measured.check()
    y, reasons, screened = screen_rows(table, measured, cast, layout)
    left_out = table.skipped | {int(table.lines[row]): reason for row, reason in reasons.items()}
    rows = np.delete(np.arange(len(table)), list(reasons))
    if not len(rows):
        line = int(table.lines[0])
        raise InputError(f"No row of {table.name} can be used. Line {line}: {left_out[line]}.")
    table, y = table.take(rows), y[rows]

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
    grouping, grouped = _group(table, cast, layout, defaults or names, dates, y)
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
        roles={role: name for role, name in cast.roles.items() if name in names},
        units={column.name: unit for column in numeric if (unit := values.unit_of(column))},
        derived={name: law for name, law in derived.items() if name in names},
        levels={name: sorted(X[name].dropna().unique()) for name in text_inputs},
        constants={name: fixed[name].dropna().tolist()[0] for name in constant},
    )
    notes = [*cast.notes, *_meaning(measured, cast, layout), *filled, *screened, *warnings]
    return Records(
        schema=schema,
        X=X,
        y=y,
        groups=grouping,
        lines=table.lines,
        order=dates.order if dates else np.arange(len(table)),
        source=table.name,
        left_out=[LeftOut(*entry) for entry in sorted(left_out.items())],
        cells_left_out=cells,
        unused={name: reason for name, reason in unused.items() if name not in names},
        notes=[*notes, *_gaps(X), *grouped, *([dates.note] if dates else [])],
    )


def _fill_down(table: Table, cast: Cast, layout: Layout) -> tuple[Table, list[str]]:
    anchor = cast.group or next((n for n, c in table.columns.items() if is_date(c)), None)
    if anchor is None:
        return table, []
    return groups.fill_down(table, anchor, [cast.target, *cast.components], cast.roles.get("age"))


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
        reason = MEASURED if name in cast.components else why_not_an_input(column, layout)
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
    return pd.DataFrame(data), text_inputs, sorted(cells, key=lambda cell: cell.line)


def _group(
    table: Table, cast: Cast, layout: Layout, inputs: list[str], dates: Dates | None, y: Floats
) -> tuple[Ints, list[str]]:
    def content(name: str) -> np.ndarray:
        column = table.columns[name]
        return values.quantities(column) if values.holds_numbers(column) else values.labels(column)

    charge = cast.roles.get("charge")
    if cast.group:
        names = values.labels(table.columns[cast.group])
        is_blast = charge and heading_of(table.columns[cast.group]).rank(layout.group) is not None
        found, notes = groups.recorded_groups(
            names, dates, content(charge) if charge and is_blast else None
        )
    else:
        shared = [name for name in inputs if name != cast.roles.get("age")]
        if layout.design:
            shared = [name for role in layout.design for name in candidates(table, role)]
            shared += [charge] if charge else []
        design = {name: content(name) for name in shared}
        if layout.design and dates:
            design[dates.column] = dates.days
        alike = quoted(design) if layout.design and design else "inputs"
        alike += ", age apart," if "age" in cast.roles else ""
        # One number alone recurs by chance, so then the rows must also be neighbours.
        consecutive = bool(layout.design) and len(design) == 1
        found, notes = groups.inferred_groups(
            list(design.values()), len(table), layout.group.label, alike, consecutive
        )
    required = [cast.roles[role.name] for role in layout.roles if role.required]
    joined, repeats = groups.join_repeats(found, [*map(content, required or inputs), y])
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
