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

_PER_HOLE = "charge per hole"
_PER_DELAY = "charge per delay"
# A heading's rank is the index of the first pattern of its role that it matches. The first two
# patterns of `CHARGE` say that the charge is per delay.
_RANKS_THAT_SAY_PER_DELAY = (0, 1)
_INSTRUMENT_SETTING = r"alert|alarm|warning|action|target|goal|range|background|ambient"
_USUAL_DECIBELS = (60, 170)
_ORDINARY_READING = 3  # a reading under this many times the sheet's median is an ordinary one
_CRATER_SHARE = 0.05  # the crater ends within this share of the sheet's median scaled distance
_MIN_SERIAL_STEPS = 7  # a column that counts up by one this often is a running number


@dataclass(frozen=True)
class BlastRules(ReadingRules):
    """Blasting's overrides of the steps of reading. `ReadingRules` documents each step."""

    places: Mapping[str, Floats] = field(default_factory=dict)
    """A monitor's name → its coordinates in `coordinate_unit`, for a sheet that gives none."""
    coordinate_unit: str | None = None

    def check(self, table: Table) -> None:
        monitors.refuse_a_waveform(table)

    def unfold(self, table: Table, target: str | None, user_columns: Mapping[str, str]) -> LongForm:
        if DISTANCE.name in user_columns or target in table.columns:
            return LongForm(table)
        return monitors.unfold_monitors(table)

    def complete(self, sheet: Sheet, model_units: Mapping[str, str]) -> Sheet:
        sheet = with_monitors(_with_charge_per_delay(sheet), self.places, self.coordinate_unit)
        return with_distance(sheet, model_units)

    def tells_apart(self, main: Column, other: Column) -> bool:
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
        counts_up = np.isin(steps, (0, 1)).all() and steps.sum() >= _MIN_SERIAL_STEPS
        return "a running number" if counts_up and not unit_of(column) else None


def _with_charge_per_delay(sheet: Sheet) -> Sheet:
    """Multiply a charge per hole by the holes per delay, if the user has said that it is per hole.

    If holes share a delay, and neither the heading nor the user says which charge is meant, add an
    open point: a question that stops the answer until the user settles it.
    """
    hole_count_columns = candidates(sheet.table, HOLES_PER_DELAY, list(sheet.roles.values()))
    if not hole_count_columns or "charge" not in sheet.roles:
        return sheet
    column, holes = sheet.column("charge"), quantities(sheet.table.columns[hole_count_columns[0]])
    ambiguity = Ambiguity("column", column.name, (_PER_HOLE, _PER_DELAY))
    meaning, rows = ambiguity.meaning(sheet.decisions), np.flatnonzero(holes > 1)
    if meaning == _PER_HOLE:
        # A row that gives no number of holes is taken to have the sheet's largest number.
        charges = column.amounts * np.where(holes > 0, holes, np.nanmax([1, *holes]))
        per_delay = column.with_amounts(np.isfinite(charges), charges, column.affixes)
        text = f"The charge per delay is '{column.name}' times '{hole_count_columns[0]}'."
        return replace(sheet, table=sheet.table.with_column(per_delay)).noting(detail(text))
    if meaning or not len(rows) or heading_of(column).rank(CHARGE) in _RANKS_THAT_SAY_PER_DELAY:
        return sheet
    text = (
        f"'{column.name}' may be the charge of one hole, and '{hole_count_columns[0]}' says that "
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
    distance, charge, readings = sheet.column("distance"), sheet.column("charge"), results.y
    distances = quantities(distance)
    scaled_distances = _in_metric(distance, "m") / np.sqrt(_in_metric(charge, "kg"))
    is_swapped, may_be_swapped = np.zeros((2, len(readings)), dtype=bool)
    is_swapped[is_measured], may_be_swapped[is_measured] = _find_swaps(
        distances[is_measured], readings[is_measured], scaled_distances[is_measured]
    )
    is_ordinary = is_measured & (readings < _ORDINARY_READING * np.median(readings[is_measured]))
    is_ordinary |= results.censoring < 0
    # An ordinary reading cannot come from inside the crater. The cut-off also follows the sheet's
    # median, so that a sheet in an unexpected unit does not lose all its rows.
    crater = min(policy.CRATER, _CRATER_SHARE * float(np.median(scaled_distances[is_measured])))
    both_headings, faults = quoted([distance.name, results.column.name]), {}
    for row in np.flatnonzero(is_ordinary & (scaled_distances < crater)).tolist():
        place, reading = f"{distance.name} {distances[row]:g}", results.column.text[row]
        reason = f"impossible: {place} is within the crater, yet reads {reading}"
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
    unit, values = unit_of(column), quantities(column)
    if unit and kind_of(unit) == kind_of(metric_unit):
        return convert(values, unit, metric_unit)
    return values


def _find_swaps(
    distances: Floats, readings: Floats, scaled_distances: Floats
) -> tuple[Bools, Bools]:
    """The rows whose distance and reading are swapped, and the rows where they may be.

    A true reading close to a blast also has a small distance and a large value. So a row counts as
    swapped only if, as written, it lies in the crater or far *below* the site's law (by four sds,
    and by the gap of an outlier), or if at least three rows and a third of those like it do.
    """
    log_distance, log_reading = np.log(distances), np.log(readings)
    is_crossed = log_reading > log_distance  # the reading's number exceeds the distance's
    # A swap shows only if distances are usually five times the readings, in at least five rows.
    are_far_apart = np.median(log_distance) - np.median(log_reading) >= np.log(5)
    if not (are_far_apart and is_crossed.any() and (~is_crossed).sum() >= 5):
        return np.zeros_like(is_crossed), np.zeros_like(is_crossed)

    def in_range(values: Floats, reference: Floats, factor: float) -> Bools:
        """Whether each value is within `factor` of the range of `reference` in uncrossed rows."""
        low, high = np.quantile(reference[~is_crossed], [0.01, 0.99])
        return (values > low - np.log(factor)) & (values < high + np.log(factor))

    # Each number would suit the other's column, and the distance does not suit its own.
    would_suit = in_range(log_reading, log_distance, 3) & in_range(log_distance, log_reading, 3)
    is_suspect = is_crossed & would_suit & ~in_range(log_distance, log_distance, 1.5)
    regressors = np.vander(np.log(scaled_distances), 2)
    law = np.linalg.lstsq(regressors[~is_crossed], log_reading[~is_crossed])[0]
    residuals = log_reading - regressors @ law
    is_far_below = residuals < -max(4 * residuals[~is_crossed].std(), policy.LOG_OUTLIER_RATIO)
    is_certain = is_suspect & (is_far_below | (scaled_distances < policy.CRATER))
    are_many = is_certain.sum() >= max(3, is_suspect.sum() / 3)
    return is_suspect if are_many else is_certain, is_suspect
