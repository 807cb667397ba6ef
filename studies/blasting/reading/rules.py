"""The steps that blasting adds to the reading of a sheet, with checks of charge and reading.

`results.y` holds the readings. `results.censoring` is 0 for a measured reading, −1 for one below
the trigger, and +1 for one over the instrument's range.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from studies.blasting import policy
from studies.blasting.reading import monitors
from studies.blasting.reading.headings import CHARGE, DISTANCE, HOLES_PER_DELAY, OVERPRESSURE
from studies.blasting.reading.places import with_distance, with_monitor_coordinates
from studies.findings import Ambiguity, Finding, caution, detail, quoted
from studies.records.columns import heading_of, quantities, unit_of
from studies.records.roles import candidates
from studies.records.sheet import Fault, LongForm, ReadingRules, Results, Sheet
from studies.records.units import convert, kind_of
from studies.records.vocabulary import mentions
from wrf.errors import InputError
from wrf.tables.table import Column, Table
from wrf.typing import Bools, Floats

_PER_HOLE = "charge per hole"
_PER_DELAY = "charge per delay"
# A heading has these ranks if it matches one of the first two patterns of `CHARGE`.
_RANKS_THAT_SAY_PER_DELAY = (0, 1)
_INSTRUMENT_SETTING = r"alert|alarm|warning|action|target|goal|range|background|ambient"
_USUAL_DECIBELS = (60, 170)  # the range of airblast readings
_MAX_ORDINARY_RATIO = 3  # a reading under this many times the sheet's median is an ordinary one
_MAX_CRATER_FRACTION = 0.05  # of the sheet's median scaled distance
_MIN_RUNNING_NUMBER_STEPS = 7  # it goes up by one at least this often, and otherwise stays the same


@dataclass(frozen=True)
class BlastRules(ReadingRules):
    """Blasting's overrides of the steps of reading. `ReadingRules` documents each step."""

    monitor_coordinates: Mapping[str, Floats] = field(default_factory=dict)
    """A monitor's name → its coordinates in `coordinate_unit`, for a sheet that gives none."""
    coordinate_unit: str | None = None

    def check(self, table: Table) -> None:
        monitors.refuse_a_waveform(table)

    def unfold(self, table: Table, target: str | None, user_columns: Mapping[str, str]) -> LongForm:
        if DISTANCE.name in user_columns or target in table.columns:
            return LongForm(table)
        return monitors.unfold_monitors(table)

    def complete(self, sheet: Sheet, model_units: Mapping[str, str]) -> Sheet:
        sheet = _with_charge_per_delay(sheet)
        sheet = with_monitor_coordinates(sheet, self.monitor_coordinates, self.coordinate_unit)
        return with_distance(sheet, model_units)

    def tells_apart(self, main: Column, other: Column) -> bool:
        """Whether `other` holds a setting such as an alarm level, and so differs from `main`."""
        return mentions(heading_of(other).words, _INSTRUMENT_SETTING)

    def screen(self, sheet: Sheet, results: Results) -> tuple[dict[int, Fault], list[Finding]]:
        _require_unit_of_airblast(results)
        return _impossible_readings(sheet, results)

    def detection_limits(self, sheet: Sheet, results: Results) -> Floats:
        return monitors.trigger_levels(sheet, results)

    def beside(self, table: Table) -> dict[str, Floats]:
        """The measurements to store beside the readings: their frequencies, if any."""
        frequencies, _ = monitors.read_frequencies(table)
        return {} if frequencies is None else {"frequency": frequencies}

    def why_not_an_input(self, column: Column, table: Table) -> str | None:
        if monitors.holds_serial_numbers(column):
            return "an instrument's number"
        steps = np.diff(column.numbers)
        counts_up = np.isin(steps, (0, 1)).all() and steps.sum() >= _MIN_RUNNING_NUMBER_STEPS
        return "a running number" if counts_up and not unit_of(column) else None


def _with_charge_per_delay(sheet: Sheet) -> Sheet:
    """Multiply a charge per hole by the holes per delay, if the user has said that it is per hole.

    If holes share a delay, and neither the heading nor the user says which charge is meant, add an
    open point: a question that stops the answer until the user settles it.
    """
    hole_headings = candidates(sheet.table, HOLES_PER_DELAY, list(sheet.roles.values()))
    if not hole_headings or "charge" not in sheet.roles:
        return sheet
    column = sheet.column("charge")
    hole_counts = quantities(sheet.table.columns[hole_headings[0]])
    ambiguity = Ambiguity("column", column.name, (_PER_HOLE, _PER_DELAY))
    decision = ambiguity.meaning(sheet.decisions)
    if decision == _PER_HOLE:
        # A row that gives no number of holes is taken to have the sheet's largest number.
        largest_count = np.nanmax([1, *hole_counts])
        charges = column.amounts * np.where(hole_counts > 0, hole_counts, largest_count)
        column_per_delay = column.with_amounts(np.isfinite(charges), charges, column.affixes)
        text = f"The charge per delay is '{column.name}' times '{hole_headings[0]}'."
        return replace(sheet, table=sheet.table.with_column(column_per_delay)).noting(detail(text))
    rows = np.flatnonzero(hole_counts > 1)
    if decision or not len(rows) or heading_of(column).rank(CHARGE) in _RANKS_THAT_SAY_PER_DELAY:
        return sheet
    text = (
        f"'{column.name}' may be the charge of one hole, and '{hole_headings[0]}' says that "
        f"several share a delay on {sheet.table.name_lines(rows)}."
    )
    return sheet.noting(ambiguity.ask(text, sheet.table.lines[rows]))


def _require_unit_of_airblast(results: Results) -> None:
    """A reading of 120 could be in decibels or in pascals, which follow different laws."""
    column = results.column
    if unit_of(column) or heading_of(column).rank(OVERPRESSURE) is None:
        return
    lowest, highest = _USUAL_DECIBELS
    if ((results.y > lowest) & (results.y < highest)).sum() > np.isfinite(results.y).sum() / 2:
        raise InputError(
            f"'{column.name}' could be in decibels or in pascals. Put its unit in the heading, "
            f"such as '{column.name} (dB)'."
        )


def _impossible_readings(sheet: Sheet, results: Results) -> tuple[dict[int, Fault], list[Finding]]:
    """Row → why no blast could have given it, and a caution on rows that are only suspect."""
    is_measured = results.censoring == 0
    if not is_measured.any():
        return {}, []
    distance_column, charge_column = sheet.column("distance"), sheet.column("charge")
    distances, readings = quantities(distance_column), results.y
    scaled_distances = _in_metric(distance_column, "m") / np.sqrt(_in_metric(charge_column, "kg"))
    is_swapped, may_be_swapped = np.zeros((2, len(readings)), dtype=bool)
    is_swapped[is_measured], may_be_swapped[is_measured] = _find_swaps(
        distances[is_measured], readings[is_measured], scaled_distances[is_measured]
    )
    is_ordinary = is_measured & (readings < _MAX_ORDINARY_RATIO * np.median(readings[is_measured]))
    is_ordinary |= results.censoring < 0
    # An ordinary reading cannot come from the crater, where the rock is broken. Its edge, a scaled
    # distance, is capped by the median, so that a sheet in an unexpected unit keeps its rows.
    median_scaled_distance = float(np.median(scaled_distances[is_measured]))
    crater_edge = min(policy.CRATER, _MAX_CRATER_FRACTION * median_scaled_distance)
    both_headings = quoted([distance_column.name, results.column.name])
    faults = {}
    for row in np.flatnonzero(is_ordinary & (scaled_distances < crater_edge)).tolist():
        reason = (
            f"impossible: {distance_column.name} {distances[row]:g} is within the crater, "
            f"yet reads {results.column.text[row]}"
        )
        faults[row] = Fault("from within the crater", reason, may_be_true=True)
    for row in np.flatnonzero(is_swapped).tolist():
        reason = f"{both_headings} look swapped: {distances[row]:g} and {readings[row]:g}"
        faults[row] = Fault("that looks swapped with its distance", reason, may_be_true=True)
    is_close = may_be_swapped | (scaled_distances < policy.CRATER)
    close_rows = np.setdiff1d(np.flatnonzero(is_close), list(faults))
    if not len(close_rows):
        return faults, []
    text = (
        f"The reading is very close to the blast on {sheet.table.name_lines(close_rows)}. "
        f"It is used; check the units, and that {both_headings} are not swapped."
    )
    return faults, [caution(text, sheet.table.lines[close_rows])]


def _in_metric(column: Column, metric_unit: str) -> Floats:
    """The column's numbers in `metric_unit`, or as written if they cannot be converted."""
    unit, values = unit_of(column), quantities(column)
    if unit and kind_of(unit) == kind_of(metric_unit):
        return convert(values, unit, metric_unit)
    return values


def _find_swaps(
    distances: Floats, readings: Floats, scaled_distances: Floats
) -> tuple[Bools, Bools]:
    """Masks of the rows whose distance and reading are swapped, and of those where they may be.

    A true reading close to a blast also has a small distance and a large value. So a suspect row is
    certainly swapped only if it lies in the crater, or far *below* the law of the other rows.
    If at least three suspect rows, and a third of them, are certain, all count as swapped.
    """
    log_distance, log_reading = np.log(distances), np.log(readings)
    is_inverted = log_reading > log_distance  # the reading's number exceeds the distance's
    # A swap can be seen only if the median distance is at least five times the median reading, and
    # at least five rows are not inverted.
    are_far_apart = np.median(log_distance) - np.median(log_reading) >= np.log(5)
    if not (are_far_apart and is_inverted.any() and (~is_inverted).sum() >= 5):
        return np.zeros_like(is_inverted), np.zeros_like(is_inverted)

    def in_range(log_values: Floats, log_reference: Floats, factor: float) -> Bools:
        """Whether each value is within `factor` of the range that holds the middle 98% of the
        reference's non-inverted rows."""
        low, high = np.quantile(log_reference[~is_inverted], [0.01, 0.99])
        return (log_values > low - np.log(factor)) & (log_values < high + np.log(factor))

    reading_fits_distances = in_range(log_reading, log_distance, factor=3)
    distance_fits_readings = in_range(log_distance, log_reading, factor=3)
    is_odd_distance = ~in_range(log_distance, log_distance, factor=1.5)
    is_suspect = is_inverted & reading_fits_distances & distance_fits_readings & is_odd_distance
    regressors = np.vander(np.log(scaled_distances), 2)  # for a slope and an intercept
    law_coefficients = np.linalg.lstsq(regressors[~is_inverted], log_reading[~is_inverted])[0]
    residuals = log_reading - regressors @ law_coefficients
    is_far_below = residuals < -max(4 * residuals[~is_inverted].std(), policy.LOG_OUTLIER_RATIO)
    is_certain = is_suspect & (is_far_below | (scaled_distances < policy.CRATER))
    are_many_certain = is_certain.sum() >= max(3, is_suspect.sum() / 3)
    return is_suspect if are_many_certain else is_certain, is_suspect
