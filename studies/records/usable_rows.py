"""Finding the rows that can be used.

A faulty row whose result may be dangerous is left out for good only by the user's decision in
site.toml. Until then its fault is an *open point*, which stops the answer. A *role* is a recognised
meaning of a column, such as the charge. `target.adverse` is +1 if high results are dangerous, −1 if
low ones are, and 0 if neither are. A *censored* result is only a limit, such as `<0.5`.
"""

from collections.abc import Collection
from dataclasses import dataclass, replace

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
from studies.records.sheet import Fault, Results, Sheet
from wrf.errors import InputError
from wrf.tables.table import Column
from wrf.typing import Floats

_MIN_VALUES = 5
"""Fewer values cannot show that some of them are in another unit."""
_MIN_GAP_RATIO = 20
"""The least ratio of neighbouring sorted values that divides a column into two sets."""
_OTHER_UNIT_RATIO = 200
"""The ratio of the two sets' medians that suggests two units, such as kPa among MPa."""
_OTHER_UNIT_RATIO_FOR_PERCENT = 50
"""The same ratio for a column in %, where 0.05 may have been written for 5%."""


@dataclass(frozen=True)
class UsableRows:
    """The rows that can be used, with their results."""

    sheet: Sheet
    results: Results
    left_out: list[LeftOut]
    """The line and the reason of each row that was left out, or skipped when the file was read."""
    blank_rows: list[int]
    """The rows that clearly have no result, by their positions in the whole sheet."""


def usable_rows(sheet: Sheet, layout: Layout) -> UsableRows:
    """The rows that have a result and every required role, and pass the study's screening."""
    table, target, rules = sheet.table, layout.target, layout.rules()
    if sheet.target is None:
        column = largest_component(table, sheet.components, target)
    else:
        column = table.columns[sheet.target]
    target_cells = read_target(column, sheet, layout)
    sheet = sheet.noting(*target_cells.findings)
    if len(lines := table.lines[target_cells.blank]):
        text = f"Rows with no result are left out: {name_lines(lines)}."
        sheet = sheet.noting(detail(text, lines))
    skipped_lines = [LeftOut(line, why) for line, why in sorted(table.skipped.items())]
    usable = UsableRows(sheet, target_cells.results, skipped_lines, target_cells.blank)

    row_faults = _incomplete_rows(sheet, layout, target_cells.reasons)
    # A broken line is one whose cells are out of place. If it seems to have no result, it may have
    # one in the wrong column.
    for row, why in _reasons_by_row(sheet, table.broken).items():
        row_faults[row] = Fault("on a line whose cells are out of place", why)
    usable = _leave_out(usable, row_faults, target, target_cells.reasons)
    row_faults = {
        row: Fault("on what may be a comment or a total", why, may_be_true=True)
        for row, why in _reasons_by_row(usable.sheet, table.suspect).items()
    }
    usable = _leave_out(usable, row_faults, target)
    row_faults, screen_findings = rules.screen(usable.sheet, usable.results)
    usable = _leave_out(usable, row_faults, target)
    if target.adverse:
        usable = _leave_out(usable, _in_another_unit(usable, layout), target)

    used_lines = set(usable.sheet.table.lines.tolist())
    findings = [each for each in screen_findings if not each.lines or used_lines & set(each.lines)]
    sheet, results = usable.sheet.noting(*findings), usable.results
    if results.censoring.any():
        detection_limits = rules.detection_limits(sheet, results)
        results, findings = with_censoring_limits(results, detection_limits, target, sheet.table)
        sheet = sheet.noting(*findings)
    if np.isnan(results.y).any():
        raise InputError(
            f"No result of {table.name} was measured: '{column.name}' holds only bounds, and gives "
            f"no level for {results.column.quote(int(np.isnan(results.y).argmax()))}. Write the "
            "level in the cell, as in <0.5."
        )
    return replace(usable, sheet=sheet, results=results)


def _leave_out(
    usable: UsableRows,
    row_faults: dict[int, Fault],
    target: Role,
    no_result: dict[int, str] | None = None,
) -> UsableRows:
    """Leave out the faulty rows that the user has not confirmed, and the rows with no result.

    `no_result` maps each of the latter to its reason.
    """
    table = usable.sheet.table
    # Dropping a result that is censored at the safe end, such as one under the trigger, errs on the
    # cautious side, so it needs no decision. On a broken line, the cell may not be the result.
    is_safe = usable.results.censoring * target.adverse < 0
    is_safe &= ~np.isin(table.lines, list(table.broken))
    needing_decision = {row: fault for row, fault in row_faults.items() if not is_safe[row]}
    unconfirmed, findings = settle_faults(needing_decision, usable.sheet, target)
    dropped_safely = {row: fault.reason for row, fault in row_faults.items() if is_safe[row]}
    reasons = (no_result or {}) | dropped_safely | unconfirmed
    sheet = usable.sheet.noting(*findings)
    if not reasons:
        return replace(usable, sheet=sheet)
    used_rows = np.delete(np.arange(len(table)), list(reasons))
    if not len(used_rows):
        first_reason = f"Line {table.lines[0]}: {reasons[0]}"
        raise InputError(f"No row of {table.name} can be used. {first_reason}.")
    new_entries = dict.fromkeys(LeftOut(int(table.lines[row]), why) for row, why in reasons.items())
    left_out = sorted([*usable.left_out, *new_entries], key=lambda entry: entry.line)
    results = usable.results.take(used_rows)
    return UsableRows(sheet.take(used_rows), results, left_out, usable.blank_rows)


def _incomplete_rows(sheet: Sheet, layout: Layout, no_result: Collection[int]) -> dict[int, Fault]:
    """The rows that have a result, but lack a needed role or an optional one that most rows have.

    If used without its binder or its monitor, say, a result would be credited to a typical binder,
    or not count for its monitor. An optional role is not checked if it is signed, or text other
    than a place, or if no result is dangerous. Rows in `no_result` are passed over.
    """
    lacking_needed: dict[int, Fault] = {}
    lacking_optional: dict[int, Fault] = {}
    for name, role in layout.by_column(sheet.roles).items():
        column, kind = sheet.table.columns[name], f"with no {role.label}"
        if not role.text:
            column.check()
            reasons = faults(column, quantities(column, role), role)
        elif role.is_place:
            reasons = dict.fromkeys(np.flatnonzero(column.is_empty).tolist(), f"no {name}")
        else:
            continue
        reasons = {row: why for row, why in reasons.items() if row not in no_result}
        are_few = 2 * len(reasons) < len(sheet.table) - len(no_result)
        for row, why in reasons.items():
            if role.required or role.is_stage:
                lacking_needed.setdefault(row, Fault(kind, why))
            elif are_few and layout.target.adverse and not role.signed:
                lacking_optional[row] = Fault(kind, why, may_be_true=True)
    return lacking_optional | lacking_needed


def _reasons_by_row(sheet: Sheet, reason_by_line: dict[int, str]) -> dict[int, str]:
    lines = enumerate(sheet.table.lines.tolist())
    return {row: reason_by_line[line] for row, line in lines if line in reason_by_line}


def _in_another_unit(usable: UsableRows, layout: Layout) -> dict[int, Fault]:
    """The rows whose result, or an input, is so far from the rest as to suggest another unit."""
    sheet, results = usable.sheet, usable.results
    measured_y = np.where(results.censoring == 0, results.y, np.nan)
    # A very high reading is kept without a question, if high is the adverse side.
    includes_high = layout.target.adverse < 0
    kind = "that may be in another unit"
    row_faults = _minority_faults(results.column, measured_y, kind, includes_high)
    for name, role in layout.by_column(sheet.roles).items():
        if not (role.text or role.signed or role.is_stage):
            column, kind = sheet.table.columns[name], f"whose {role.label} may be in another unit"
            values = quantities(column, role)
            row_faults |= _minority_faults(column, values, kind, includes_high=True)
    return row_faults


def _minority_faults(
    column: Column, values: Floats, kind: str, includes_high: bool
) -> dict[int, Fault]:
    """Faults for the minority, if the values form two sets as far apart as two units would be.

    `kind` is their `Fault.kind`. A minority of high values is reported only if `includes_high`.
    """
    sorted_values = np.sort(values[values > 0])
    neighbour_ratios = sorted_values[1:] / sorted_values[:-1]
    if len(sorted_values) < _MIN_VALUES or neighbour_ratios.max() < _MIN_GAP_RATIO:
        return {}
    lower, upper = np.split(sorted_values, [neighbour_ratios.argmax() + 1])
    median_ratio = np.median(upper) / np.median(lower)
    is_minority_high = len(upper) < len(lower)
    least_ratio = _OTHER_UNIT_RATIO_FOR_PERCENT if unit_of(column) == "%" else _OTHER_UNIT_RATIO
    if median_ratio < least_ratio or (is_minority_high and not includes_high):
        return {}
    minority, majority = (upper, lower) if is_minority_high else (lower, upper)
    rounded_ratio, side = float(f"{median_ratio:.1g}"), "above" if is_minority_high else "below"
    comparison = f"about {rounded_ratio:,.0f} times {side} the others' {np.median(majority):g}"
    return {
        row: Fault(kind, f"{column.name}: {values[row]:g} is {comparison}", may_be_true=True)
        for row in np.flatnonzero(np.isin(values, minority)).tolist()
    }
