"""The steps that blasting adds to the reading of a sheet, with checks of charge and reading."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from studies.blasting import policy
from studies.blasting.reading import monitors
from studies.blasting.reading.headings import CHARGE, DISTANCE, HOLES_PER_DELAY, OVERPRESSURE
from studies.blasting.reading.places import with_distance, with_monitors
from studies.findings import Ambiguity, Finding, caution, detail, quoted
from studies.records.columns import heading_of, quantities, unit_of
from studies.records.roles import candidates
from studies.records.sheet import Fault, LongForm, ReadingRules, Results, Sheet
from studies.records.units import convert, kind_of
from studies.records.vocabulary import mentions
from wrf.errors import InputError
from wrf.tables.table import Column, Table
from wrf.typing import Bools, Floats

_PER_HOLE, _PER_DELAY = "charge per hole", "charge per delay"
_RANKS_THAT_SAY_PER_DELAY = (0, 1)  # among the names of `CHARGE`
_INSTRUMENT_SETTING = r"alert|alarm|warning|action|target|goal|range|background|ambient"
_USUAL_DECIBELS = (60, 170)
_FEWEST_RUNNING_STEPS = 7


@dataclass(frozen=True)
class BlastRules(ReadingRules):
    """Distances follow from coordinates, readings obey physics, and instruments have triggers."""

    places: Mapping[str, Floats] = field(default_factory=dict)
    """Where monitors of these names stand, in `grid_unit`, for a sheet that does not say."""
    grid_unit: str | None = None

    def check(self, table: Table) -> None:
        monitors.refuse_a_waveform(table)

    def unfold(self, table: Table, target: str | None, named: Mapping[str, str]) -> LongForm:
        if DISTANCE.name in named or target in table.columns:
            return LongForm(table)
        return monitors.unfold_monitors(table)

    def complete(self, sheet: Sheet, model_units: Mapping[str, str]) -> Sheet:
        sheet = with_monitors(_with_charge_per_delay(sheet), self.places, self.grid_unit)
        return with_distance(sheet, model_units)

    def tells_apart(self, own: Column, other: Column) -> bool:
        return mentions(heading_of(other).words, _INSTRUMENT_SETTING)

    def screen(self, sheet: Sheet, results: Results) -> tuple[dict[int, Fault], list[Finding]]:
        _require_unit_of_airblast(results)
        return _impossible_readings(sheet, results)

    def detection_limits(self, sheet: Sheet, results: Results) -> Floats:
        return monitors.trigger_levels(sheet, results)

    def beside(self, table: Table) -> dict[str, Floats]:
        frequencies, _ = monitors.read_frequencies(table)
        return {} if frequencies is None else {"frequency": frequencies}

    def why_not_an_input(self, column: Column, table: Table) -> str | None:
        if monitors.holds_serial_numbers(column):
            return "an instrument's number"
        steps = np.diff(column.numbers)
        counts_up = np.isin(steps, (0, 1)).all() and steps.sum() >= _FEWEST_RUNNING_STEPS
        return "a running number" if counts_up and not unit_of(column) else None


def _with_charge_per_delay(sheet: Sheet) -> Sheet:
    """If holes share a delay, the heading or the user must say whether the charge is one hole's."""
    counts = candidates(sheet.table, HOLES_PER_DELAY, list(sheet.roles.values()))
    if not counts or "charge" not in sheet.roles:
        return sheet
    column, holes = sheet.column("charge"), quantities(sheet.table.columns[counts[0]])
    which = Ambiguity("column", column.name, (_PER_HOLE, _PER_DELAY))
    meaning, rows = which.meaning(sheet.decisions), np.flatnonzero(holes > 1)
    if meaning == _PER_HOLE:
        # A row that gives no number of holes is taken to have the most.
        charges = column.amounts * np.where(holes > 0, holes, np.nanmax([1, *holes]))
        table = sheet.table.with_column(
            column.with_amounts(np.isfinite(charges), charges, column.affixes)
        )
        text = f"The charge per delay is '{column.name}' times '{counts[0]}'."
        return replace(sheet, table=table).noting(detail(text))
    if meaning or not len(rows) or heading_of(column).rank(CHARGE) in _RANKS_THAT_SAY_PER_DELAY:
        return sheet
    text = (
        f"'{column.name}' may be the charge of one hole, and '{counts[0]}' says that several share "
        f"a delay on {sheet.table.name_lines(rows)}."
    )
    return sheet.noting(which.ask(text, sheet.table.lines[rows]))


def _require_unit_of_airblast(results: Results) -> None:
    """A reading of 120 could be in decibels or in pascals, which follow different laws."""
    column, (lowest, highest) = results.column, _USUAL_DECIBELS
    if unit_of(column) or heading_of(column).rank(OVERPRESSURE) is None:
        return
    if ((results.y > lowest) & (results.y < highest)).sum() > np.isfinite(results.y).sum() / 2:
        raise InputError(
            f"'{column.name}' could be in decibels or in pascals. Put its unit in the heading, "
            f"such as '{column.name} (dB)'."
        )


def _impossible_readings(sheet: Sheet, results: Results) -> tuple[dict[int, Fault], list[Finding]]:
    """Row → why no blast could have given it, and a caution on rows that are only suspect."""
    measured = results.censoring == 0
    if not measured.any():
        return {}, []
    distance, charge, y = sheet.column("distance"), sheet.column("charge"), results.y
    d, scaled = quantities(distance), _in_metric(distance, "m") / np.sqrt(_in_metric(charge, "kg"))
    swapped, suspect = np.zeros((2, len(y)), dtype=bool)
    swapped[measured], suspect[measured] = _find_swaps(d[measured], y[measured], scaled[measured])
    ordinary = (measured & (y < 3 * np.median(y[measured]))) | (results.censoring < 0)
    in_crater = scaled < min(policy.CRATER, float(np.median(scaled[measured])) / 20)
    pair, faults = quoted([distance.name, results.column.name]), {}
    for row in np.flatnonzero(in_crater & ordinary).tolist():
        reading = results.column.text[row]
        reason = f"impossible: {distance.name} {d[row]:g} is within the crater, yet reads {reading}"
        faults[row] = Fault("from within the crater", reason, may_be_true=True)
    for row in np.flatnonzero(swapped).tolist():
        reason = f"{pair} look swapped: {d[row]:g} and {y[row]:g}"
        faults[row] = Fault("that looks swapped with its distance", reason, may_be_true=True)
    close = np.setdiff1d(np.flatnonzero(suspect | (scaled < policy.CRATER)), list(faults))
    if not len(close):
        return faults, []
    text = (
        f"The reading is very close to the blast on {sheet.table.name_lines(close)}. It is used; "
        f"check the units, and that {pair} are not swapped."
    )
    return faults, [caution(text, sheet.table.lines[close])]


def _in_metric(column: Column, metric: str) -> Floats:
    unit, values = unit_of(column), quantities(column)
    return convert(values, unit, metric) if unit and kind_of(unit) == kind_of(metric) else values


def _find_swaps(distances: Floats, readings: Floats, scaled: Floats) -> tuple[Bools, Bools]:
    """The rows whose distance and reading are swapped, and the rows where they may be.

    A true reading close to a blast also has a small distance and a large value. So a row counts as
    swapped only if, as written, it lies in the crater or far *below* the site's law, or if many
    rows like it do.
    """
    d, v = np.log(distances), np.log(readings)
    crossed = v > d
    if np.median(d) - np.median(v) < np.log(5) or not crossed.any() or (~crossed).sum() < 5:
        return np.zeros_like(crossed), np.zeros_like(crossed)

    def in_range(values: Floats, of: Floats, factor: float) -> Bools:
        low, high = np.quantile(of[~crossed], [0.01, 0.99])
        return (values > low - np.log(factor)) & (values < high + np.log(factor))

    suspect = crossed & in_range(v, d, 3) & in_range(d, v, 3) & ~in_range(d, d, 1.5)
    design = np.column_stack([np.ones_like(d), np.log(scaled)])
    residuals = v - design @ np.linalg.lstsq(design[~crossed], v[~crossed])[0]
    far_below = residuals < -max(4 * residuals[~crossed].std(), np.log(3))
    certain = suspect & (far_below | (scaled < policy.CRATER))
    return (suspect if certain.sum() >= max(3, suspect.sum() / 3) else certain), suspect
