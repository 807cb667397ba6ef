"""Readings that no blast could have given: slips of the pen that would wreck any fit."""

import numpy as np

from studies.findings import Finding, caution
from studies.records.layout import Role
from studies.records.roles import heading_of, quoted
from studies.records.rules import Fault, Results, Sheet
from studies.records.units import convert, kind_of
from studies.records.values import quantities, unit_of
from wrf.data.arrays import Bools, Floats
from wrf.errors import InputError
from wrf.tables.table import Column

CRATER = 0.3
"""The scaled distance, in m/√kg, within which the rock is broken and thrown."""
_USUAL_DECIBELS = (60, 170)


def impossible_readings(sheet: Sheet, results: Results) -> tuple[dict[int, Fault], list[Finding]]:
    """Row → why it cannot be true, and a caution on the rows that are only doubtful."""
    measured = results.censoring == 0
    if not measured.any():
        return {}, []
    distance, charge = sheet.column("distance"), sheet.column("charge")
    d, y = quantities(distance), results.y
    scaled = d * _size(distance, "m") / np.sqrt(quantities(charge) * _size(charge, "kg"))
    swapped, suspect = np.zeros((2, len(y)), dtype=bool)
    swapped[measured], suspect[measured] = _find_swaps(d[measured], y[measured], scaled[measured])
    everyday = (measured & (y < 3 * np.median(y[measured]))) | (results.censoring < 0)
    in_crater = scaled < min(CRATER, float(np.median(scaled[measured])) / 20)
    pair = quoted([distance.name, results.column.name])
    reasons = {
        row: Fault(
            "from within the crater",
            f"impossible: {distance.name} {d[row]:g} is within the crater, yet reads "
            f"{results.column.text[row]}",
            may_be_true=True,
        )
        for row in np.flatnonzero(in_crater & everyday).tolist()
    }
    for row in np.flatnonzero(swapped).tolist():
        reason = f"{pair} look swapped: {d[row]:g} and {y[row]:g}"
        reasons[row] = Fault("that looks swapped with its distance", reason, may_be_true=True)
    doubtful = np.setdiff1d(np.flatnonzero(suspect | (scaled < CRATER)), list(reasons))
    if not len(doubtful):
        return reasons, []
    text = (
        f"The reading is very close to the blast on {sheet.table.name_lines(doubtful)}. It is "
        f"used; check the units, and that {pair} are not swapped."
    )
    return reasons, [caution(text, sheet.table.lines[doubtful])]


def require_decibels_stated(results: Results, overpressure: Role) -> None:
    """Decibels taken for a pressure would follow another law, and 120 could be either."""
    column, lowest, highest = results.column, *_USUAL_DECIBELS
    if unit_of(column) or heading_of(column).rank(overpressure) is None:
        return
    if ((results.y > lowest) & (results.y < highest)).sum() > np.isfinite(results.y).sum() / 2:
        raise InputError(
            f"'{column.name}' could be in decibels or in pascals. Put its unit in the heading, "
            f"such as '{column.name} (dB)'."
        )


def _size(column: Column, metric: str) -> float:
    unit = unit_of(column)
    return convert(1.0, unit, metric) if unit and kind_of(unit) == kind_of(metric) else 1.0


def _find_swaps(distance: Floats, reading: Floats, scaled: Floats) -> tuple[Bools, Bools]:
    """The rows whose distance and reading are swapped, and those that only look it.

    A true reading close to a blast also has a small distance and a large value. So a row counts as
    swapped only if, as written, it lies in the crater or far *below* the site's law, or if many
    rows like it do.
    """
    d, v = np.log(distance), np.log(reading)
    gap = np.median(d) - np.median(v)
    crossed = v > d
    if gap < np.log(5) or not crossed.any() or (~crossed).sum() < 5:
        return np.zeros_like(crossed), np.zeros_like(crossed)

    def usual(values: Floats, like: Floats, margin: float) -> Bools:
        low, high = np.quantile(like[~crossed], [0.01, 0.99])
        return (values > low - np.log(margin)) & (values < high + np.log(margin))

    suspect = crossed & usual(v, d, 3) & usual(d, v, 3) & ~usual(d, d, 1.5)
    design = np.column_stack([np.ones_like(d), np.log(scaled)])
    residual = v - design @ np.linalg.lstsq(design[~crossed], v[~crossed])[0]
    far_below = residual < -max(4 * residual[~crossed].std(), np.log(3))
    certain = suspect & (far_below | (scaled < CRATER))
    habit = certain.sum() >= max(3, suspect.sum() / 3)
    swapped = suspect if habit else certain
    return swapped, suspect & ~swapped
