"""Which rows can be used. A result is never left out for being high."""

from dataclasses import dataclass

import numpy as np

from studies.records.layout import Layout
from studies.records.model import LeftOut
from studies.records.results import largest_component, read_results, with_levels, with_remarks
from studies.records.roles import Cast
from studies.records.rules import Results, Sheet
from studies.records.values import faults, quantities
from wrf.errors import InputError
from wrf.tables.table import Table


@dataclass(frozen=True)
class Usable:
    """The rows that can be used, with their results."""

    table: Table
    results: Results
    left_out: list[LeftOut]
    notes: list[str]


def usable_rows(table: Table, cast: Cast, layout: Layout) -> Usable:
    """The rows that have a result and every required role, and that the field finds possible."""
    if cast.target is None:
        target = largest_component(table, cast.components, layout.target)
    else:
        target = table.columns[cast.target]
    results, reasons = read_results(with_remarks(target, table, layout.target), layout.target)
    for role in layout.roles:
        if role.required:
            column = table.columns[cast.roles[role.name]]
            column.check()
            reasons = faults(column, quantities(column, role), role) | reasons
    for row in np.flatnonzero(np.isin(table.lines, list(table.broken))).tolist():
        reasons[row] = table.broken[table.lines[row]]
    skipped = [LeftOut(*entry) for entry in sorted(table.skipped.items())]
    usable = _without(Usable(table, results, skipped, []), reasons)
    rules = layout.rules()
    impossible, doubts = rules.screen(Sheet(usable.table, cast.roles), usable.results)
    usable = _without(usable, impossible)
    table, results = usable.table, usable.results
    if not results.censoring.any():
        return Usable(table, results, usable.left_out, doubts)
    if results.censoring.all():
        raise InputError(
            f"No result of {table.name} was measured: '{target.name}' holds only bounds, such as "
            f"'{results.column.text[0]}'. At least one must be a number."
        )
    floors = rules.floors(Sheet(table, cast.roles), results)
    results, bounded = with_levels(results, floors, layout.target, table)
    return Usable(table, results, usable.left_out, bounded + doubts)


def _without(usable: Usable, reasons: dict[int, str]) -> Usable:
    if not reasons:
        return usable
    table = usable.table
    rows = np.delete(np.arange(len(table)), list(reasons))
    if not len(rows):
        first = f"Line {table.lines[0]}: {reasons[0]}"
        raise InputError(f"No row of {table.name} can be used. {first}.")
    added = dict.fromkeys(LeftOut(int(table.lines[row]), why) for row, why in reasons.items())
    left_out = sorted([*usable.left_out, *added], key=lambda entry: entry.line)
    return Usable(table.take(rows), usable.results.take(rows), left_out, usable.notes)
