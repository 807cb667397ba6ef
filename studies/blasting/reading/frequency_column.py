"""The frequency that a seismograph gives with each reading."""

import re

import numpy as np

from studies.blasting.priors import ASSUMED_FREQUENCY
from studies.records.layout import Role
from studies.records.roles import heading_of, quoted
from studies.records.values import unit_of
from wrf.data.arrays import Floats
from wrf.tables.table import Column, Table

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
