"""A user's own table of frequency and limit."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from studies.blasting.layout import measure_named
from studies.blasting.limits.standards import Points
from studies.blasting.reading.frequency_column import FREQUENCY
from studies.records.roles import heading_of, quoted
from studies.records.values import quantities, unit_of
from wrf.errors import InputError
from wrf.tables.reading import understand_table
from wrf.tables.table import Table


@dataclass(frozen=True)
class LimitTable:
    name: str
    points: Points
    """In the order of frequency. A frequency that is given twice makes a step."""
    unit: str | None
    measure: str | None


def read_limit_table(source: Path | pd.DataFrame) -> LimitTable:
    return understand_table(source, None, _understand)


def _understand(table: Table) -> LimitTable:
    columns = [column for column in table.columns.values() if not column.empty.all()]
    in_hertz = [c for c in columns if unit_of(c) == "Hz" or heading_of(c).rank(FREQUENCY) == 0]
    if len(columns) != 2 or len(in_hertz) != 1:
        raise InputError(
            "A table of limits needs two columns, such as 'Frequency (Hz)' and 'Limit (mm/s)'. "
            f"{table.name} has {quoted(table.columns)}."
        )
    (frequency,), (limit,) = in_hertz, [c for c in columns if c is not in_hertz[0]]
    for column in columns:
        column.check()
    if (heading := heading_of(limit)).other_unit or (heading.aside and not unit_of(limit)):
        raise InputError(f"'{limit.name}' of {table.name} is in no known unit. Use mm/s or in/s.")
    hertz, values = quantities(frequency), quantities(limit)
    if len(wrong := np.flatnonzero(~((hertz >= 0) & (values > 0)))):
        raise InputError(
            f"{table.name} needs a frequency and a limit above zero on {table.name_lines(wrong)}."
        )
    if len(falling := np.flatnonzero(np.diff(hertz) < 0)):
        raise InputError(
            f"The frequencies of {table.name} fall on {table.name_lines(falling + 1)}. List them "
            "from the lowest to the highest."
        )
    points = tuple(zip(hertz.tolist(), values.tolist(), strict=True))
    return LimitTable(table.name, points, unit_of(limit), measure_named(heading.words))
