"""Which planned rows are unlike anything that was tested."""

import numpy as np
import pandas as pd

from studies.backfill.programme import Programme
from wrf.data.arrays import Bools
from wrf.uncertainty.domain import Domain


def outside(rows: pd.DataFrame, programme: Programme, domain: Domain) -> Bools:
    if rows.empty:
        return np.zeros(0, dtype=bool)
    tested, tailings = programme.table, programme.tailings
    numbers = [column for column in tested if column not in programme.schema.text_inputs]
    values, known = rows[numbers], tested[numbers]
    slack = 1e-6 * known.abs().max()
    found = ((values < known.min() - slack) | (values > known.max() + slack)).any(axis=1)
    found |= (rows.isna() & tested.notna().all()).any(axis=1)
    if tailings:
        materials = pd.MultiIndex.from_frame(tested[tailings])
        found |= ~pd.MultiIndex.from_frame(rows[tailings]).isin(materials)
    if age := programme.age:
        # An age between tested ones is interpolated, so judge the row at its neighbour.
        ages = np.unique(tested[age].dropna())
        before = np.maximum(np.searchsorted(ages, rows[age], side="right") - 1, 0)
        rows = rows.assign(**{age: ages[before]})
    return found.to_numpy() | (domain.novelty(rows) > 1)


def at_the_edge(rows: pd.DataFrame, programme: Programme) -> pd.DataFrame:
    """The rows, with each number brought inside the range that was tested."""
    numbers = programme.table.select_dtypes("number").items()
    return rows.assign(**{name: rows[name].clip(own.min(), own.max()) for name, own in numbers})
