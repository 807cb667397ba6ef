"""The frequency that a seismograph gives with each reading."""

import numpy as np

from studies.records.layout import Role
from studies.records.roles import heading_of, quoted
from studies.records.values import unit_of
from wrf.data.arrays import Floats
from wrf.tables.table import Table

FREQUENCY = Role(
    "frequency",
    "the reading's frequency",
    (r"freq\w*|frec\w*|zc|fft|hz|频率|主频|частота", r"\w+"),
    r"mic\w*|air\w*|sound|noise|sampl\w*|rate|natural|joints?|fractures?|filter",
    ("Hz",),
    sure=1,
)


def read_frequencies(table: Table) -> tuple[Floats | None, list[str]]:
    """Each row's frequency in Hz, NaN where it has none, if the table has such a column; and notes.

    A cell such as `>100` counts as its number.
    """
    found = {
        name: np.where(column.amounts > 0, column.amounts, np.nan)
        for name, column in table.columns.items()
        if (rank := heading_of(column).rank(FREQUENCY)) is not None
        and (unit_of(column) == "Hz" or not FREQUENCY.is_guess(rank))
        and (column.amounts > 0).any()
    }
    if not found:
        return None, []
    notes = [f"Of {quoted(found)}, each row's lowest is its frequency."] if len(found) > 1 else []
    return np.fmin.reduce(list(found.values())), notes
