"""Which rows can be used. A reading is never left out for being high."""

from dataclasses import replace

import numpy as np

from studies.records.headings import plain_words
from studies.records.layout import Layout, Role, mentions
from studies.records.physics import CRATER, find_swaps, too_quiet_for_crater
from studies.records.roles import Cast, heading_of, quoted
from studies.records.units import convert, kind_of
from studies.records.values import faults, quantities, unit_of
from wrf.data.arrays import Floats
from wrf.errors import InputError
from wrf.tables.table import Column, Table

_NOT_TRIGGERED = r"^(nt|n t|nd|bdl|btl|nil)$|trig\w*|below|not detected|no (event|registr\w*)"
_PLACEHOLDERS = (9999, 99999, 999999)


def largest_component(table: Table, names: list[str]) -> Column:
    """A target column made of the largest component in each row."""
    columns = [table.columns[name] for name in names]
    for column in columns:
        column.check()
    units = {unit_of(column) for column in columns}
    if len(units) > 1:
        raise InputError(f"{quoted(names)} differ in unit. Choose one with --target.")
    sizes = np.abs([column.amounts for column in columns])
    largest = np.nan_to_num(sizes, nan=-1).argmax(axis=0)
    unit = units.pop()
    return Column(
        f"Largest component ({unit})" if unit else "Largest component",
        "",
        np.choose(largest, [column.cells for column in columns]),
        np.choose(largest, list(sizes)),
        np.choose(largest, [column.affixes for column in columns]),
    )


def screen_rows(
    table: Table, target: Column, cast: Cast, layout: Layout
) -> tuple[Floats, dict[int, str], list[str]]:
    """The target's values, the reason for each row that cannot be used, and notes."""
    y, reasons, notes = _read_target(target, layout.target, table)
    for role in layout.roles:
        if role.required:
            column = table.columns[cast.roles[role.name]]
            column.check()
            reasons = faults(column, quantities(column, role), role) | reasons
    for row in np.flatnonzero(np.isin(table.lines, list(table.broken))):
        reasons[int(row)] = table.broken[table.lines[row]]
    rows = np.delete(np.arange(len(table)), list(reasons))
    if {"distance", "charge"} <= set(cast.roles) and len(rows):
        impossible, doubts = _check_physics(table.take(rows), y[rows], target.name, cast)
        reasons |= {int(rows[row]): reason for row, reason in impossible.items()}
        notes += doubts
    return y, reasons, notes


def _check_physics(
    table: Table, y: Floats, target: str, cast: Cast
) -> tuple[dict[int, str], list[str]]:
    distance, charge = (table.columns[cast.roles[role]] for role in ("distance", "charge"))
    d, q = quantities(distance), quantities(charge)
    scaled = d * _size(distance, "m") / np.sqrt(q * _size(charge, "kg"))
    swapped, suspect = find_swaps(d, y, scaled)
    quiet = too_quiet_for_crater(scaled, y)
    pair = quoted([distance.name, target])
    reasons = {
        row: f"{pair} look swapped: {d[row]:g} and {y[row]:g}"
        if swapped[row]
        else f"impossible: {distance.name} {d[row]:g} is within the crater, yet reads {y[row]:g}"
        for row in np.flatnonzero(swapped | quiet).tolist()
    }
    doubtful = np.flatnonzero((suspect | (scaled < CRATER)) & ~swapped & ~quiet)
    note = (
        f"The reading is very close to the blast on {_lines(table, doubtful)}. It is used; check "
        f"the units, and that {pair} are not swapped."
    )
    return reasons, [note] if len(doubtful) else []


def _read_target(
    column: Column, role: Role, table: Table
) -> tuple[Floats, dict[int, str], list[str]]:
    over = np.flatnonzero([affix.startswith((">", "≥")) for affix in column.affixes])
    affixes = column.affixes.copy()
    affixes[over] = [affix.lstrip(">≥=") for affix in affixes[over]]
    y = quantities(replace(column, affixes=affixes))
    notes = [f"The reading is over the range on {_lines(table, over)}; the range's top is used."]
    reasons = faults(column, y, role)
    if role.positive:
        for row in reasons:
            cell = column.text[row]
            below = cell.startswith(("<", "≤")) or mentions(plain_words(cell), _NOT_TRIGGERED)
            if below or y[row] == 0:
                reasons[row] = f"below the instrument's trigger: {column.name} is '{cell}'"
        for row in np.flatnonzero(np.isin(y, _PLACEHOLDERS)).tolist():
            reasons[row] = f"{column.name} is {y[row]:g}, a placeholder for no reading"
    elif heading_of(column).rank(role) is None:
        # Some other quantity, which may well be negative.
        reasons = {row: reason for row, reason in reasons.items() if np.isnan(y[row])}
    return y, reasons, notes if len(over) else []


def _size(column: Column, metric: str) -> float:
    unit = unit_of(column)
    return convert(1.0, unit, metric) if unit and kind_of(unit) == kind_of(metric) else 1.0


def _lines(table: Table, rows: np.ndarray) -> str:
    shown = ", ".join(map(str, table.lines[rows[:10]]))
    more = f" and {len(rows) - 10} more" if len(rows) > 10 else ""
    return f"line{'s' * (len(rows) > 1)} {shown}{more}"
