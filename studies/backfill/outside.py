"""Which planned rows are unlike anything that was tested."""

import numpy as np
import pandas as pd

from studies.backfill.metering import metering_of
from studies.backfill.programme import Programme, positions_among
from studies.backfill.recipes import Recipes
from wrf.data.arrays import Bools
from wrf.uncertainty.domain import Domain

_WEIGHT_OF_THE_SUM = 1e5


def outside(rows: pd.DataFrame, recipes: Recipes, domain: Domain, is_smooth: bool) -> Bools:
    """A smooth model spans any gap between recipes, and its bound allows for the gap's width."""
    if rows.empty:
        return np.zeros(0, dtype=bool)
    programme, judged = recipes.programme, rows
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
        judged = rows.assign(**{age: ages[before]})
    is_far = ~found & (domain.novelty(judged) > 1)
    if is_smooth and is_far.any():
        is_far[is_far] = ~_between_recipes(rows[is_far], recipes)
    return found | is_far


def _between_recipes(rows: pd.DataFrame, recipes: Recipes) -> Bools:
    """Whether each is, to within metering, a blend of its family's recipes that span its age."""
    from scipy.optimize import nnls

    moving, age = recipes.moving, recipes.programme.age
    largest = recipes.table[moving].abs().max()
    steps = largest.where(largest > 0, 1) * [metering_of(name, recipes.schema) for name in moving]
    # A last column holds the sum of the blend's shares at 1.
    corners, points = (
        np.column_stack([(each[moving] / steps).fillna(0), np.full(len(each), _WEIGHT_OF_THE_SUM)])
        for each in (recipes.table, rows)
    )
    first, last = recipes.results.groupby("recipe")["age"].agg(["min", "max"]).to_numpy().T
    ages = rows[age].to_numpy() if age else np.zeros(len(rows))
    families, theirs = recipes.families(rows)
    found = np.zeros(len(rows), dtype=bool)
    for row, point in enumerate(points):
        own = (families == theirs[row]) & (first <= ages[row]) & (ages[row] <= last)
        found[row] = own.any() and nnls(corners[own].T, point)[1] <= 1
    return found


def at_the_edge(rows: pd.DataFrame, programme: Programme) -> pd.DataFrame | None:
    """The rows with each number brought inside the tested range, or None if all are inside."""
    values = rows[programme.numbers].to_numpy(dtype=float)
    inside = values.clip(*programme.ranges)
    if np.array_equal(values, inside, equal_nan=True):
        return None
    return rows.assign(**dict(zip(programme.numbers, inside.T, strict=True)))
