"""A sheet with a set of columns for each monitor, as the long sheet that it stands for."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from studies.blasting.policy import ASSUMED_FREQUENCY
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
from wrf.typing import Floats

# JOINED monitor_columns: A sheet with a set of columns for each monitor, as the long sheet that it stands for.

_WORD = re.compile(r"[^\W_]+")
_WORD_OR_NUMBER = re.compile(r"[^\W\d_]+|\d+")
_MONITOR = "Monitor"


def unfold_monitors(
    table: Table, distance: Role, location: Role, readings: Sequence[Role]
) -> LongForm:
    """One row for each reading, if several distances each have a reading under the same name."""
    distances = candidates(table, distance)
    # The name is `2` in `Dist2`, but the whole of a code such as `G3R`.
    monitors = _own_words(distances, _WORD)
    if any(read_heading(monitor).rank(distance) is not None for monitor in monitors):
        monitors = _own_words(distances, _WORD_OR_NUMBER)
    # A vertical and a radial distance are of one monitor.
    directions = [part for role in readings for part in role.components]
    if len(monitors) < 2 or any(
        part.rank(plain_words(monitor)) == 0 for part in directions for monitor in monitors
    ):
        return LongForm(table)
    sets = _sets_of_columns(table, monitors)

    def has_set(role: Role) -> bool:
        return any(read_heading(name).rank(role) is not None for name in sets)

    if not has_set(distance) or not any(map(has_set, readings)):
        return LongForm(table)
    read = np.any([[column.given for column in each] for each in sets.values()], axis=0).T
    read[:, 0] |= ~read.any(axis=1)  # so that a line with no reading is still reported
    rows, places = np.nonzero(read)
    long = table.take(rows)
    for name, columns in sets.items():
        long = long.with_column(_stacked(name, columns, rows, places), after=columns[0].name)
    if not has_set(location):
        names = [name if name[0].isalpha() else f"{_MONITOR} {name}" for name in monitors]
        cells = np.array(names, dtype=object)[places]
        blank = Column.of_numbers(_MONITOR, np.full(len(rows), np.nan))
        long = long.with_column(replace(blank, cells=cells))
    used = {column.name for columns in sets.values() for column in columns}
    kept = {name: column for name, column in long.columns.items() if name not in used}
    note = f"The columns of {quoted(monitors)} are read as a row for each monitor."
    return LongForm(replace(long, columns=kept), findings=[detail(note)])


def _own_words(names: list[str], pattern: re.Pattern[str]) -> list[str]:
    """What tells each heading from the others, if each has something: `Farm`, or `2`."""
    words = [list(pattern.finditer(name)) for name in names]
    folded = [{word[0].casefold() for word in each} for each in words]
    own = [[w for w in each if any(w[0].casefold() not in f for f in folded)] for each in words]
    if not all(own):
        return []
    return [name[each[0].start() : each[-1].end()] for name, each in zip(names, own, strict=True)]


def _sets_of_columns(table: Table, monitors: list[str]) -> dict[str, list[Column]]:
    """A heading without the monitor's name → its column for each monitor, if each has one."""
    sets: dict[str, dict[str, Column]] = {}
    for monitor in monitors:
        # A number may touch its word, as in `PPV2`.
        before = r"\d" if monitor[0].isdigit() else r"[^\W\d_]"
        named = rf"(?i)(?:\b(?:to|at) )?(?<!{before}){re.escape(monitor)}(?![^\W_])"
        for name, column in table.columns.items():
            rest, count = re.subn(named, "", name, count=1)
            if count:
                sets.setdefault(" ".join(rest.split()).strip(" _-:"), {})[monitor] = column
    return {
        name: list(columns.values())
        for name, columns in sets.items()
        if name not in table.columns
        and len(columns) == len(monitors)
        and len({column.caption for column in columns.values()}) == 1
    }


def _stacked(name: str, columns: list[Column], rows: np.ndarray, places: np.ndarray) -> Column:
    return Column(
        name,
        columns[0].caption,
        np.array([column.cells for column in columns])[places, rows],
        np.array([column.amounts for column in columns])[places, rows],
        np.array([column.affixes for column in columns])[places, rows],
        next((column.ambiguity for column in columns if column.ambiguity), ""),
    )


# JOINED instruments: What seismographs put in a sheet beside their readings: serial numbers, and whole waveforms.

_INSTRUMENT = (
    r"^((vibro|seismo|sismo|velocimetro|accelero)(meter|metro|metre|graph|graphe)?|device|logger"
    r"|unit|\w*gerat|equipo|equipamento|appareil|прибор|仪器)( (no?|nr|num|number))?$"
)
_AXIS = r"x|y|e|n|east\w*|north\w*|este|norte|rechtswert|hochwert"
_FEWEST_SAMPLES = 100


def names_an_instrument(column: Column) -> bool:
    """Whether it holds serial numbers: by its heading, or as a few long numbers that take turns."""
    numbers, words = column.numbers[np.isfinite(column.numbers)], heading_of(column).words
    if not column.is_numeric or (numbers % 1).any() or unit_of(column) or mentions(words, _AXIS):
        return False
    distinct = np.unique(numbers)
    take_turns = np.count_nonzero(np.diff(numbers)) >= 4 * len(distinct)
    are_serials = distinct.min() >= 10_000 and np.mean(distinct % 10 == 0) < 0.5
    return mentions(words, _INSTRUMENT) or bool(take_turns and are_serials)


def refuse_a_waveform(table: Table) -> None:
    """Raise an InputError if the table holds the samples of one event."""
    if len(table) < _FEWEST_SAMPLES:
        return
    series = {
        name: quantities(column) for name, column in table.columns.items() if column.is_numeric
    }
    series = {name: values[np.isfinite(values)] for name, values in series.items()}
    waves = [name for name, values in series.items() if _oscillates(values)]
    if not waves:
        return
    others = [name for name in series if name not in waves and not _never_falls(series[name])]
    # Records need a charge and a reading; a waveform may have the sum of its directions.
    if len(others) < 2:
        raise InputError(
            f"{table.name} is the waveform of one event: '{waves[0]}' swings about zero through "
            f"{len(table):,} samples. Export the seismograph's event list instead, with one row "
            "for each reading, and add each one's distance and charge per delay."
        )


def _oscillates(values: Floats) -> bool:
    signs = np.sign(values[values != 0])
    if np.count_nonzero(np.diff(signs)) < 4:
        return False
    return abs(values.mean()) < 0.3 * values.std() and correlation(values[1:], values[:-1]) > 0.3


def _never_falls(values: Floats) -> bool:
    """As a clock does, or a setting that never changes."""
    return bool((np.diff(values) >= 0).all())


# JOINED frequency_column: The frequency that a seismograph gives with each reading.

FREQUENCY = Role(
    "frequency",
    "the reading's frequency",
    (r"freq\w*|frec\w*|zc|fft|hz|频率|主频|частота", r"\w+"),
    r"mic\w*|air\w*|sound|noise|sampl\w*|rate|natural|joints?|fractures?|filter",
    ("Hz",),
    sure=1,
)
_RANGE = re.compile(
    r"(?i)(\d+(?:[.,]\d+)?) ?(?:hz)? ?(?:[-\N{EN DASH}~]|to) ?(\d+(?:[.,]\d+)?) ?(?:hz)?"
)
_PLACEHOLDER = 999.0  # Hz, beyond any geophone


def read_frequencies(table: Table) -> tuple[Floats | None, list[str]]:
    """Each row's frequency in Hz, NaN where it has none, if the table has such a column; and notes.

    A cell such as `>100` counts as its number, and one such as `<20` as no more than the
    frequency that is assumed where none is known.
    """
    found = {
        name: _hertz(column)
        for name, column in table.columns.items()
        if (rank := heading_of(column).rank(FREQUENCY)) is not None
        and (unit_of(column) == "Hz" or not FREQUENCY.is_guess(rank))
        and (_numbers(column) > 0).any()
    }
    if not found:
        return None, []
    notes = [f"Of {quoted(found)}, each row's lowest is its frequency."] if len(found) > 1 else []
    return np.fmin.reduce(list(found.values())), notes


def _numbers(column: Column) -> Floats:
    """A range counts as its lower end, where limits are strictest."""
    numbers = column.amounts.copy()
    for row in np.flatnonzero(np.isnan(column.numbers) & column.given):
        if ends := _RANGE.fullmatch(column.text[row]):
            numbers[row] = min(float(end.replace(",", ".")) for end in ends.groups())
    return numbers


def _hertz(column: Column) -> Floats:
    numbers = _numbers(column)
    hertz = np.where((numbers > 0) & (numbers < _PLACEHOLDER), numbers, np.nan)
    is_below = [affix.startswith(("<", "≤")) for affix in column.affixes]
    return np.where(is_below, np.minimum(hertz, ASSUMED_FREQUENCY), hertz)


# JOINED triggers: The level below which a seismograph records nothing.

_TRIGGER = r"trig\w*|umbral|seuil|auslose\w*|触发\w*"
_STATED = re.compile(rf"(?i)(?:{_TRIGGER})\D{{0,20}}(\d+(?:[.,]\d+)?) ?([^\s,;)]+)")
_NO_LEVEL = r"time|date|source|channel|mode|type|count|no|number|id"
_MICROPHONE = r"mic|microphone|air\w*|sound|noise"


def trigger_levels(sheet: Sheet, results: Results) -> Floats:
    """Each row's trigger: its own, or else its monitor's, or else the sheet's; NaN without any.

    A trigger column states levels, and so do a cell such as `<0.5` and a title. Of several the
    highest is taken, since it claims least.
    """
    stated = np.where(results.censoring < 0, results.y, np.nan)
    levels = pd.Series(np.fmax(stated, _trigger_column(sheet, results)))
    highest = levels.max() if levels.notna().any() else _level_in_title(sheet, results)
    if "location" in sheet.roles:
        levels = levels.fillna(levels.groupby(labels(sheet.column("location"))).transform("max"))
    return levels.fillna(highest).to_numpy()


def _level_in_title(sheet: Sheet, results: Results) -> float:
    """That of a title such as `Trigger level: 0.5 mm/s`, if it has a unit of the target's kind."""
    unit = unit_of(results.column) or ""
    for number, word in _STATED.findall(" ".join(sheet.table.titles)):
        own = find_unit(word)
        if own and unit and kind_of(own) == kind_of(unit):
            return convert(float(number.replace(",", ".")), own, unit)
    return np.nan


def _trigger_column(sheet: Sheet, results: Results) -> Floats:
    """The levels of the column that gives the trigger of the target's own channel."""
    unit = unit_of(results.column)
    is_airblast = unit is not None and kind_of(unit) != "velocity"
    for column in sheet.table.columns.values():
        words, own = heading_of(column).words, unit_of(column)
        if not mentions(words, _TRIGGER) or mentions(words, _NO_LEVEL):
            continue
        levels = quantities(column)
        if own and unit:
            if kind_of(own) != kind_of(unit):
                continue
            levels = convert(levels, own, unit)
        elif mentions(words, _MICROPHONE) != is_airblast or own == "dB":
            continue
        # A column of 0 and 1 says whether it triggered, and not at what.
        is_flag = set(levels[np.isfinite(levels)]) == {0, 1}
        if (levels > 0).any() and not is_flag:
            return np.where(levels > 0, levels, np.nan)
    return np.full(len(sheet.table), np.nan)
