"""Which rows can be used. A row that has a result is left out only on the user's word."""

from dataclasses import dataclass, field

import numpy as np

from studies.findings import detail, name_lines
from studies.records.columns import faults, quantities, unit_of
from studies.records.layout import Layout, Role
from studies.records.records import LeftOut
from studies.records.results import (
    largest_component,
    read_target,
    settle_faults,
    with_censoring_limits,
)
from studies.records.roles import Cast
from studies.records.sheet import Fault, Results, Sheet
from wrf.errors import InputError
from wrf.tables.table import Column
from wrf.typing import Floats

_GAP = 20
"""A factor between neighbouring values that parts a column into two sets."""
_OTHER_UNIT, _FRACTION = 200, 50
"""The factor between those sets' medians that suggests kPa among MPa, or 0.05 among 5%."""


@dataclass(frozen=True)
class Usable:
    """The rows that can be used, with their results."""

    sheet: Sheet
    results: Results
    left_out: list[LeftOut]
    blank: list[int] = field(default_factory=list)
    """The rows of the whole sheet that simply have no result."""


def usable_rows(sheet: Sheet, cast: Cast, layout: Layout) -> Usable:
    """The rows that have a result and every required role, and that the field finds possible."""
    table, role, rules = sheet.table, layout.target, layout.rules()
    if cast.target is None:
        column = largest_component(table, cast.components, role)
    else:
        column = table.columns[cast.target]
    skipped = [LeftOut(*entry) for entry in sorted(table.skipped.items())]
    target = read_target(column, sheet, layout)
    usable = Usable(sheet.noting(*target.findings), target.results, skipped)
    if blank := [row for row in target.reasons if not target.doubtful[row]]:
        lines = table.lines[blank]
        text = f"Rows with no result are left out: {name_lines(lines)}."
        usable = Usable(usable.sheet.noting(detail(text, lines)), target.results, skipped)
    # The cells of a broken line may be in the wrong columns, so it may have a result elsewhere.
    incomplete = _incomplete(sheet, layout)
    unsound = {row: fault for row, fault in incomplete.items() if row not in target.reasons}
    unsound |= _on_lines(sheet, table.broken, "on a line whose cells are out of place")
    usable = _settled(usable, unsound, role, target.reasons)
    kind = "on what may be a comment or a total"
    usable = _settled(usable, _on_lines(usable.sheet, table.suspect, kind, True), role)
    impossible, doubts = rules.screen(usable.sheet, usable.results)
    usable = _settled(usable, impossible, role)
    usable = _settled(usable, _in_another_unit(usable, layout), role)
    usable = _settled(usable, _unplaced(usable.sheet, layout), role)
    used = set(usable.sheet.table.lines.tolist())
    doubts = [each for each in doubts if not each.lines or used.intersection(each.lines)]
    sheet, results = usable.sheet.noting(*doubts), usable.results
    if not results.censoring.any():
        return Usable(sheet, results, usable.left_out, blank)
    results, bounded = with_censoring_limits(
        results, rules.floors(sheet, results), role, sheet.table
    )
    if np.isnan(results.y).any():
        raise InputError(
            f"No result of {table.name} was measured: '{column.name}' holds only bounds, and gives "
            f"no level for {results.column.quote(int(np.isnan(results.y).argmax()))}. Write the "
            "level in the cell, as in <0.5."
        )
    return Usable(sheet.noting(*bounded), results, usable.left_out, blank)


def _incomplete(sheet: Sheet, layout: Layout) -> dict[int, Fault]:
    found: dict[int, Fault] = {}
    # A result says nothing without its stage, such as its age, if the others have one.
    needed = [r for r in layout.roles if r.required or (r.within_group and r.name in sheet.roles)]
    for role in (role for role in needed if not role.text):
        column = sheet.column(role.name)
        column.check()
        reasons = faults(column, quantities(column, role), role)
        found = {row: Fault(f"with no {role.label}", why) for row, why in reasons.items()} | found
    return found


def _unplaced(sheet: Sheet, layout: Layout) -> dict[int, Fault]:
    """The rows that lack an amount or a place which most rows have.

    Their results would be credited to the usual binder, or be lost to the house that they are of.
    """
    found: dict[int, Fault] = {}
    for role in layout.roles if layout.target.adverse else ():
        if role.name not in sheet.roles or role.signed or (role.text and not role.spread):
            continue
        column = sheet.column(role.name)
        if role.text:
            reasons = dict.fromkeys(np.flatnonzero(column.empty).tolist(), f"no {column.name}")
        else:
            reasons = faults(column, quantities(column, role), role)
        if 2 * len(reasons) < len(sheet.table):
            kind = f"with no {role.label}"
            found |= {row: Fault(kind, why, may_be_true=True) for row, why in reasons.items()}
    return found


def _on_lines(
    sheet: Sheet, reasons: dict[int, str], kind: str, may_be_true: bool = False
) -> dict[int, Fault]:
    lines = sheet.table.lines
    rows = np.flatnonzero(np.isin(lines, list(reasons))).tolist()
    return {row: Fault(kind, reasons[lines[row]], may_be_true) for row in rows}


def _in_another_unit(usable: Usable, layout: Layout) -> dict[int, Fault]:
    """The rows whose result, or whose value in a role, is hundreds of times off all the others."""
    sheet, results, target = usable.sheet, usable.results, layout.target
    if not target.adverse:
        return {}
    measured = np.where(results.censoring == 0, results.y, np.nan)
    # A reading is never doubted for being high, where high is the cautious side.
    kind = "that may be in another unit"
    found = _far_apart(results.column, measured, kind, high=target.adverse < 0)
    for role in layout.roles:
        if role.name in sheet.roles and not (role.text or role.signed or role.within_group):
            column = sheet.column(role.name)
            kind = f"whose {role.label} may be in another unit"
            found |= _far_apart(column, quantities(column, role), kind)
    return found


def _far_apart(column: Column, values: Floats, kind: str, high: bool = True) -> dict[int, Fault]:
    sizes = np.sort(values[values > 0])
    if len(sizes) < 5 or (steps := sizes[1:] / sizes[:-1]).max() < _GAP:
        return {}
    lower, upper = np.split(sizes, [steps.argmax() + 1])
    factor = np.median(upper) / np.median(lower)
    are_high = len(upper) < len(lower)
    if factor < (_FRACTION if unit_of(column) == "%" else _OTHER_UNIT) or (are_high and not high):
        return {}
    odd, usual = (upper, lower) if are_high else (lower, upper)
    size = f"about {float(f'{factor:.1g}'):,.0f} times {'above' if are_high else 'below'}"
    return {
        row: Fault(
            kind,
            f"{column.name}: {values[row]:g} is {size} the others' {np.median(usual):g}",
            may_be_true=True,
        )
        for row in np.flatnonzero(np.isin(values, odd)).tolist()
    }


def _settled(
    usable: Usable, unsound: dict[int, Fault], role: Role, without: dict[int, str] | None = None
) -> Usable:
    """Leave out the rows `without` a result, and the unsound ones that nobody has vouched for."""
    # Losing a result at the harmless end, such as a reading under the trigger, is cautious.
    is_harmless = (usable.results.censoring * role.adverse < 0) & ~np.isin(
        usable.sheet.table.lines, list(usable.sheet.table.broken)
    )
    asked = {row: fault for row, fault in unsound.items() if not is_harmless[row]}
    settled = settle_faults(asked, usable.sheet, role)
    reasons = {row: fault.reason for row, fault in unsound.items() if is_harmless[row]}
    reasons = (without or {}) | reasons | settled.left_out
    sheet, table = usable.sheet.noting(*settled.findings), usable.sheet.table
    if not reasons:
        return Usable(sheet, usable.results, usable.left_out)
    rows = np.delete(np.arange(len(table)), list(reasons))
    if not len(rows):
        first = f"Line {table.lines[0]}: {reasons[0]}"
        raise InputError(f"No row of {table.name} can be used. {first}.")
    added = dict.fromkeys(LeftOut(int(table.lines[row]), why) for row, why in reasons.items())
    left_out = sorted([*usable.left_out, *added], key=lambda entry: entry.line)
    return Usable(sheet.take(rows), usable.results.take(rows), left_out)
