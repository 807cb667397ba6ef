"""The blasting studies' own steps of reading."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from studies.blasting.reading.monitors import (
    names_an_instrument,
    read_frequencies,
    refuse_a_waveform,
    trigger_levels,
    unfold_monitors,
)
from studies.blasting.reading.places import with_distance, with_monitors
from studies.findings import Ambiguity, Finding, caution, detail, quoted
from studies.records.columns import heading_of, quantities, unit_of
from studies.records.layout import Role
from studies.records.roles import candidates
from studies.records.sheet import Fault, LongForm, ReadingRules, Results, Sheet
from studies.records.units import convert, kind_of
from studies.records.vocabulary import mentions
from wrf.errors import InputError
from wrf.tables.table import Column, Table
from wrf.typing import Bools, Floats

# JOINED holes: A charge that may be one hole's, where the sheet says that several holes share a delay.

_PER_HOLE, _PER_DELAY = "charge per hole", "charge per delay"
_SAYS_PER_DELAY = (0, 1)  # the ranks of those among the role's names


def with_charge_per_delay(sheet: Sheet, charge: Role, holes_per_delay: Role) -> Sheet:
    """With an open point, unless the heading or the user says which the charge is."""
    counts = candidates(sheet.table, holes_per_delay, list(sheet.roles.values()))
    if not counts or "charge" not in sheet.roles:
        return sheet
    column, holes = sheet.column("charge"), quantities(sheet.table.columns[counts[0]])
    which = Ambiguity("column", column.name, (_PER_HOLE, _PER_DELAY))
    meaning, rows = which.meaning(sheet.decisions), np.flatnonzero(holes > 1)
    if meaning == _PER_HOLE:
        # A row that does not say may have had the most.
        charges = column.amounts * np.where(holes > 0, holes, np.nanmax([1, *holes]))
        table = sheet.table.with_column(column.with_amounts(np.isfinite(charges), charges))
        text = f"The charge per delay is '{column.name}' times '{counts[0]}'."
        return replace(sheet, table=table).noting(detail(text))
    if meaning or not len(rows) or heading_of(column).rank(charge) in _SAYS_PER_DELAY:
        return sheet
    text = (
        f"'{column.name}' may be the charge of one hole, and '{counts[0]}' says that several share "
        f"a delay on {sheet.table.name_lines(rows)}."
    )
    return sheet.noting(which.ask(text, sheet.table.lines[rows]))


# JOINED physics: Readings that no blast could have given: slips of the pen that would wreck any fit.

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


# JOINED rules: The blasting studies' own steps of reading.

_A_SETTING = r"alert|alarm|warning|action|target|goal|range|background|ambient"


@dataclass(frozen=True)
class BlastRules(ReadingRules):
    """Distances follow from coordinates, readings obey physics, and instruments have triggers."""

    vibration: Role
    overpressure: Role
    distance: Role
    location: Role
    charge: Role
    holes_per_delay: Role
    places: Mapping[str, Floats] = field(default_factory=dict)
    """Where monitors of these names stand, in `grid_unit`, for a sheet that does not say."""
    grid_unit: str | None = None

    def check(self, table: Table) -> None:
        refuse_a_waveform(table)

    def unfold(self, table: Table, target: str | None, named: Mapping[str, str]) -> LongForm:
        if self.distance.name in named or target in table.columns:
            return LongForm(table)
        readings = (self.vibration, self.overpressure)
        return unfold_monitors(table, self.distance, self.location, readings)

    def complete(self, sheet: Sheet, model_units: Mapping[str, str]) -> Sheet:
        sheet = with_charge_per_delay(sheet, self.charge, self.holes_per_delay)
        sheet = with_monitors(sheet, self.places, self.grid_unit)
        return with_distance(sheet, model_units)

    def tells_apart(self, own: Column, other: Column) -> bool:
        return mentions(heading_of(other).words, _A_SETTING)

    def screen(self, sheet: Sheet, results: Results) -> tuple[dict[int, Fault], list[Finding]]:
        require_decibels_stated(results, self.overpressure)
        return impossible_readings(sheet, results)

    def floors(self, sheet: Sheet, results: Results) -> Floats:
        return trigger_levels(sheet, results)

    def beside(self, table: Table) -> dict[str, Floats]:
        frequencies, _ = read_frequencies(table)
        return {} if frequencies is None else {"frequency": frequencies}

    def why_not_an_input(self, column: Column, table: Table) -> str | None:
        if names_an_instrument(column):
            return "an instrument's number"
        return "a running number" if _numbers_the_blasts(column) else None


def _numbers_the_blasts(column: Column) -> bool:
    """Whether it counts up in ones, with each number on a few rows."""
    steps = np.diff(column.numbers)
    return bool(not unit_of(column) and np.isin(steps, (0, 1)).all() and steps.sum() >= 7)
