"""Whether a sheet is sorted by one of its columns, so that its order says nothing of time."""

import numpy as np
import pandas as pd

from studies.records.dates import is_time
from wrf.tables.table import Column, Table

_FEWEST_ROWS = 4
_FEWEST_COUNTED = 7
_IN_STEP = 0.95
"""The share of a column's steps that go one way. A few rows may have been added or corrected."""


def sorted_by(table: Table) -> str | None:
    """The first column whose values only rise or only fall, unless it counts or dates the rows."""
    found = (name for name, c in table.columns.items() if _is_sorted(c) and not is_time(c))
    return next(found, None)


def _is_sorted(column: Column) -> bool:
    if 2 * np.isfinite(column.amounts).sum() > column.given.sum():
        # A spreadsheet puts cells such as `<0.5` apart from the numbers.
        values = column.numbers if column.is_numeric else column.amounts
        steps = np.diff(values[np.isfinite(values)])
        if np.isin(steps, (0, 1)).all() and steps.sum() >= _FEWEST_COUNTED:
            return False
    else:
        texts = pd.Series(column.text[column.given], dtype=object).str.casefold()
        codes, names = pd.factorize(texts, sort=True)
        if len(names) > max(_FEWEST_COUNTED, len(texts) / 10) and names.str.contains(r"\d").all():
            return False
        steps = np.diff(codes)
    rises, falls = int((steps > 0).sum()), int((steps < 0).sum())
    return len(steps) + 1 >= _FEWEST_ROWS and max(rises, falls) >= _IN_STEP * (rises + falls) > 0
