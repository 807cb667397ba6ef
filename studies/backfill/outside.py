"""Which planned rows are unlike anything that was tested."""

import numpy as np
import pandas as pd

from studies.backfill.programme import Programme, positions_among
from wrf.data.arrays import Bools
from wrf.uncertainty.domain import Domain


def outside(rows: pd.DataFrame, programme: Programme, domain: Domain) -> Bools:
    if rows.empty:
        return np.zeros(0, dtype=bool)
    tested, tailings, (low, high) = programme.table, programme.tailings, programme.ranges
    values, slack = rows[programme.numbers].to_numpy(dtype=float), 1e-6 * np.fmax(-low, high)
    found = ((values < low - slack) | (values > high + slack)).any(axis=1)
    found |= rows[programme.always_given].isna().to_numpy().any(axis=1)
    if tailings:
        found |= positions_among(rows, tested, tailings) < 0
    if age := programme.age:
        # An age between tested ones is interpolated, so judge the row at its neighbour.
        ages = np.unique(tested[age].dropna())
        before = np.maximum(np.searchsorted(ages, rows[age], side="right") - 1, 0)
        rows = rows.assign(**{age: ages[before]})
    return found | (domain.novelty(rows) > 1)


def at_the_edge(rows: pd.DataFrame, programme: Programme) -> pd.DataFrame | None:
    """The rows with each number brought inside the tested range, or None if all are inside."""
    values = rows[programme.numbers].to_numpy(dtype=float)
    inside = values.clip(*programme.ranges)
    if np.array_equal(values, inside, equal_nan=True):
        return None
    return rows.assign(**dict(zip(programme.numbers, inside.T, strict=True)))
