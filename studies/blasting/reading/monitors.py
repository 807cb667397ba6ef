"""Reads what seismographs put in a sheet: a set of columns for each monitor, frequencies, trigger
levels and serial numbers. A sheet that holds a waveform in place of readings is refused.

A `Role` is a meaning that a column can have. A heading's *rank* for a role says how surely it
names the role: 0 is surest, and None is not at all.
"""

import re
from dataclasses import replace

import numpy as np
import pandas as pd

from studies.blasting.policy import ASSUMED_FREQUENCY
from studies.blasting.reading.headings import (
    DIRECTIONS,
    DISTANCE,
    FREQUENCY,
    LOCATION,
    OVERPRESSURE,
    PPV,
)
from studies.findings import detail, quoted
from studies.records.columns import heading_of, labels, quantities, read_heading, unit_of
from studies.records.layout import Role
from studies.records.leaks import correlation
from studies.records.roles import candidates
from studies.records.sheet import LongForm, Results, Sheet
from studies.records.units import convert, find_unit, kind_of
from studies.records.vocabulary import mentions, plain_words
from wrf.errors import InputError
from wrf.tables.table import Column, Table
from wrf.typing import Floats, Ints

_WORD = re.compile(r"[^\W_]+")  # `Dist2` is one match
_WORD_OR_NUMBER = re.compile(r"[^\W\d_]+|\d+")  # `Dist2` is two matches
NUMBER = r"(\d+(?:[.,]\d+)?|(?<![\w.])\.\d+)"
"""A pattern that captures a number in running text, such as `5`, `0,5` or `.5`."""
_RANGE_OF_HERTZ = re.compile(rf"(?i){NUMBER} ?(?:hz)? ?(?:[-\N{{EN DASH}}~]|to) ?{NUMBER} ?(?:hz)?")
_PLACEHOLDER_HERTZ = 999.0  # beyond any geophone, so this or more stands for "no frequency"
_TRIGGER = r"trig\w*|umbral|seuil|auslose\w*|触发\w*"
_TRIGGER_IN_TITLE = re.compile(rf"(?i)(?:{_TRIGGER})\D{{0,20}}?{NUMBER} ?([^\s,;)]+)")
_NOT_A_TRIGGER_LEVEL = r"time|date|source|channel|mode|type|count|no|number|id"
_MICROPHONE = r"mic|microphone|air\w*|sound|noise"
_INSTRUMENT_HEADING = (
    r"^((vibro|seismo|sismo|velocimetro|accelero)(meter|metro|metre|graph|graphe)?|device|logger"
    r"|unit|\w*gerat|equipo|equipamento|appareil|прибор|仪器)( (no?|nr|num|number))?$"
)
_COORDINATE_AXIS = r"x|y|e|n|east\w*|north\w*|este|norte|rechtswert|hochwert"
_MIN_WAVEFORM_SAMPLES = 100


def unfold_monitors(table: Table) -> LongForm:
    """One row for each reading, if each monitor has its own columns of distance and reading."""
    distance_headings = candidates(table, DISTANCE)
    # The monitor's name is `2` in `Dist2`, but the whole of a code such as `G3R`.
    monitor_names = _distinctive_parts(distance_headings, _WORD)
    if any(read_heading(monitor).rank(DISTANCE) is not None for monitor in monitor_names):
        monitor_names = _distinctive_parts(distance_headings, _WORD_OR_NUMBER)
    # `Vertical distance` and `Radial distance` are two axes of one monitor, not two monitors.
    are_axes = any(
        role.rank(plain_words(name)) == 0 for role in DIRECTIONS for name in monitor_names
    )
    if are_axes or len(monitor_names) < 2:
        return LongForm(table)
    columns_by_quantity = _columns_by_quantity(table, monitor_names)

    def each_monitor_has(role: Role) -> bool:
        return any(read_heading(name).rank(role) is not None for name in columns_by_quantity)

    has_readings = each_monitor_has(PPV) or each_monitor_has(OVERPRESSURE)
    if not (has_readings and each_monitor_has(DISTANCE)):
        return LongForm(table)
    is_filled = [
        [column.has_entry for column in columns] for columns in columns_by_quantity.values()
    ]
    has_cells = np.any(is_filled, axis=0).T  # rows × monitors
    has_cells[:, 0] |= ~has_cells.any(axis=1)  # so that a line with no reading is still reported
    rows, monitor_indices = np.nonzero(has_cells)
    long_table = table.take(rows)
    for name, columns in columns_by_quantity.items():
        stacked = _stacked(name, columns, rows, monitor_indices)
        long_table = long_table.with_column(stacked, after=columns[0].name)
    if not each_monitor_has(LOCATION):
        display_names = [name if name[0].isalpha() else f"Monitor {name}" for name in monitor_names]
        empty_column = Column.of_numbers("Monitor", np.full(len(rows), np.nan))
        cells = np.array(display_names, dtype=object)[monitor_indices]
        long_table = long_table.with_column(replace(empty_column, cells=cells))
    stacked_names = {column.name for columns in columns_by_quantity.values() for column in columns}
    remaining_columns = {
        name: each for name, each in long_table.columns.items() if name not in stacked_names
    }
    note = f"The columns of {quoted(monitor_names)} are read as a row for each monitor."
    return LongForm(replace(long_table, columns=remaining_columns), findings=[detail(note)])


def is_headed_as_frequency(column: Column) -> bool:
    rank = heading_of(column).rank(FREQUENCY)
    return rank is not None and (not FREQUENCY.is_guess(rank) or unit_of(column) == "Hz")


def read_frequencies(table: Table) -> tuple[Floats | None, list[str]]:
    """Each row's frequency in Hz or NaN, if the table has such a column; and any notes."""
    hertz_by_column = {}
    for column in filter(is_headed_as_frequency, table.columns.values()):
        if (hertz := _hertz(column)) is not None:
            hertz_by_column[column.name] = hertz
    if not hertz_by_column:
        return None, []
    note = f"Of {quoted(hertz_by_column)}, each row's lowest is its frequency."
    lowest = np.fmin.reduce(list(hertz_by_column.values()))
    return lowest, [note] if len(hertz_by_column) > 1 else []


def trigger_levels(sheet: Sheet, results: Results) -> Floats:
    """Each row's trigger level: from the row, or else its monitor, or else the sheet; or NaN.

    A trigger level may come from a trigger column or a cell such as `<0.5`, or failing both from
    the sheet's title. Where rows differ, a monitor or the sheet takes their highest level, since
    that claims the least about an untriggered reading.
    """
    is_below_trigger = results.censoring < 0
    levels_in_cells = np.where(is_below_trigger, results.y, np.nan)
    unit = unit_of(results.column)
    levels = pd.Series(np.fmax(levels_in_cells, _trigger_column(sheet.table, unit)))
    sheet_level = levels.max() if levels.notna().any() else _trigger_in_title(sheet.table, unit)
    if "location" in sheet.roles:
        levels = levels.fillna(levels.groupby(labels(sheet.column("location"))).transform("max"))
    return levels.fillna(sheet_level).to_numpy()


def holds_serial_numbers(column: Column) -> bool:
    """Whether a column of whole numbers identifies instruments: its heading names an instrument, or
    a few long numbers recur in it, mostly not round ones.
    """
    numbers = column.numbers[np.isfinite(column.numbers)]
    words = heading_of(column).words
    are_integers = column.is_numeric and not (numbers % 1).any()
    if not are_integers or unit_of(column) or mentions(words, _COORDINATE_AXIS):
        return False
    distinct = np.unique(numbers)
    change_count = np.count_nonzero(np.diff(numbers))
    values_recur = change_count >= 4 * len(distinct)  # on average, each has four spells or more
    are_long_and_not_round = distinct.min() >= 10_000 and np.mean(distinct % 10 == 0) < 0.5
    return mentions(words, _INSTRUMENT_HEADING) or bool(values_recur and are_long_and_not_round)


def refuse_a_waveform(table: Table) -> None:
    """Raise an InputError if the table holds the samples of one event."""
    if len(table) < _MIN_WAVEFORM_SAMPLES:
        return
    oscillating_columns, other_varying_columns = [], []
    for name, column in table.columns.items():
        values = quantities(column) if column.is_numeric else np.empty(0)
        values = values[np.isfinite(values)]
        if _oscillates(values):
            oscillating_columns.append(name)
        elif (np.diff(values) < 0).any():  # so it is neither a clock nor a constant setting
            other_varying_columns.append(name)
    # Blast records have at least two other varying columns, the charge and the reading. A waveform
    # has at most one, the vector sum.
    if oscillating_columns and len(other_varying_columns) < 2:
        raise InputError(
            f"{table.name} is the waveform of one event: '{oscillating_columns[0]}' swings about "
            f"zero through {len(table):,} samples. Export the seismograph's event list instead, "
            "with one row for each reading, and add each one's distance and charge per delay."
        )


def _distinctive_parts(headings: list[str], word_pattern: re.Pattern[str]) -> list[str]:
    """The part of each heading that is not common to all, such as `Farm` or `2`. The list is empty
    if some heading has no such part.
    """
    word_sets = [
        {word.casefold() for word in word_pattern.findall(heading)} for heading in headings
    ]
    parts = []
    for heading in headings:
        common_words = set.intersection(*word_sets)
        words = word_pattern.finditer(heading)
        distinctive = [word for word in words if word[0].casefold() not in common_words]
        if not distinctive:
            return []
        parts.append(heading[distinctive[0].start() : distinctive[-1].end()])
    return parts


def _columns_by_quantity(table: Table, monitors: list[str]) -> dict[str, list[Column]]:
    """A heading without the monitor's name → its column for each monitor.

    A heading is left out if a monitor lacks it, if its columns' second header rows differ, or if
    the table already has a column of that name.
    """
    columns_by_heading: dict[str, dict[str, Column]] = {}
    for monitor in monitors:
        # A number may touch its word, as in `PPV2`.
        forbidden_before = r"\d" if monitor[0].isdigit() else r"[^\W\d_]"
        pattern = rf"(?i)(?:\b(?:to|at) )?(?<!{forbidden_before}){re.escape(monitor)}(?![^\W_])"
        for name, column in table.columns.items():
            bare_heading, count = re.subn(pattern, "", name, count=1)
            if count:
                quantity = " ".join(bare_heading.split()).strip(" _-:")
                columns_by_heading.setdefault(quantity, {})[monitor] = column
    return {
        name: list(columns.values())
        for name, columns in columns_by_heading.items()
        if name not in table.columns
        and len(columns) == len(monitors)
        and len({column.caption for column in columns.values()}) == 1
    }


def _stacked(name: str, columns: list[Column], rows: Ints, monitor_indices: Ints) -> Column:
    """One column, whose cell `i` is row `rows[i]` of `columns[monitor_indices[i]]`."""
    return Column(
        name,
        columns[0].caption,
        np.array([column.cells for column in columns])[monitor_indices, rows],
        np.array([column.amounts for column in columns])[monitor_indices, rows],
        np.array([column.affixes for column in columns])[monitor_indices, rows],
        next((column.ambiguity for column in columns if column.ambiguity), ""),
    )


def _hertz(column: Column) -> Floats | None:
    """A column's frequencies, if it has any. Limits are strictest at low frequencies, so a range
    counts as its lower end, and `<20` as no more than `ASSUMED_FREQUENCY`."""
    numbers = column.amounts.copy()
    for row in np.flatnonzero(np.isnan(column.numbers) & column.has_entry):
        if ends := _RANGE_OF_HERTZ.fullmatch(column.text[row]):
            numbers[row] = min(float(end.replace(",", ".")) for end in ends.groups())
    if not (numbers > 0).any():
        return None
    hertz = np.where((numbers > 0) & (numbers < _PLACEHOLDER_HERTZ), numbers, np.nan)
    has_less_than_sign = [affix.startswith(("<", "≤")) for affix in column.affixes]
    return np.where(has_less_than_sign, np.minimum(hertz, ASSUMED_FREQUENCY), hertz)


def _trigger_in_title(table: Table, unit: str | None) -> float:
    """The level in a title such as `Trigger level: 0.5 mm/s`, in `unit`; NaN if there is none."""
    for number, word in _TRIGGER_IN_TITLE.findall(" ".join(table.titles)):
        title_unit = find_unit(word)
        if title_unit and unit and kind_of(title_unit) == kind_of(unit):
            return convert(float(number.replace(",", ".")), title_unit, unit)
    return np.nan


def _trigger_column(table: Table, unit: str | None) -> Floats:
    """The levels in the first trigger column of the channel that measures in `unit`, or NaN."""
    is_airblast = unit is not None and kind_of(unit) != "velocity"
    for column in table.columns.values():
        words, column_unit = heading_of(column).words, unit_of(column)
        if not mentions(words, _TRIGGER) or mentions(words, _NOT_A_TRIGGER_LEVEL):
            continue
        levels = quantities(column)
        if column_unit and unit:
            if kind_of(column_unit) != kind_of(unit):
                continue
            levels = convert(levels, column_unit, unit)
        elif mentions(words, _MICROPHONE) != is_airblast or column_unit == "dB":
            continue
        # A column of 0 and 1 says whether the monitor triggered, and not at what level.
        is_flag = set(levels[np.isfinite(levels)]) == {0, 1}
        if (levels > 0).any() and not is_flag:
            return np.where(levels > 0, levels, np.nan)
    return np.full(len(table), np.nan)


def _oscillates(values: Floats) -> bool:
    """Whether the values change sign at least four times, have a mean within 0.3 sd of zero, and
    have an autocorrelation above 0.3 from one to the next.
    """
    if np.count_nonzero(np.diff(np.sign(values[values != 0]))) < 4:
        return False
    return abs(values.mean()) < 0.3 * values.std() and correlation(values[1:], values[:-1]) > 0.3
