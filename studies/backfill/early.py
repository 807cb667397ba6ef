"""Results that planned rows already have, as evidence about the empty rows of their batch."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from studies.backfill.bounded import Bounded, Early
from studies.backfill.programme import Programme
from studies.backfill.stated import DAY, LINE, NAME, RESULT, SIDE
from studies.records.groups import same_rows
from wrf.data.arrays import Bools, Floats, Ints

_BARELY_POSSIBLE, _FAR_STRONGER = 1e-5, 2.0


@dataclass(frozen=True)
class Informed:
    early: Early
    results: Ints
    """For each row, how many results of its batch it leans on."""
    unbelieved: Bools
    unset: Bools
    """The empty rows of a batch that had not set at its latest test."""


def number_batches(rows: pd.DataFrame, stated: pd.DataFrame, programme: Programme) -> Ints:
    """Rows of one recipe are one batch, unless their names or days of casting differ."""
    recipe = rows.drop(columns=programme.age or [])
    # A name may stand for a batch whose rows were metered apart.
    recipe = recipe.where(stated[NAME].isna(), axis=0)
    keys = [stated[NAME], np.floor(stated[DAY]), *(recipe[name] for name in recipe)]
    return same_rows([key.to_numpy() for key in keys])


def with_words_as_bounds(stated: pd.DataFrame, programme: Programme) -> Floats:
    """The strengths. Words, and zero, mean weaker than any specimen that was measured."""
    strengths = stated[RESULT].to_numpy(dtype=float)
    known = np.concatenate([strengths, programme.strengths])
    unmeasured = (strengths == 0) | (np.isnan(strengths) & (stated[SIDE] < 0))
    return np.where(unmeasured, known[known > 0].min(), strengths)


def informed(
    model: Bounded, programme: Programme, rows: pd.DataFrame, stated: pd.DataFrame
) -> Informed | None:
    """None unless some empty row shares its batch with a result."""
    strengths = with_words_as_bounds(stated, programme)
    sides = np.where(stated[RESULT] == 0, -1, stated[SIDE].to_numpy(dtype=int))
    given, batches = np.isfinite(strengths), number_batches(rows, stated, programme)
    asked = ~given & (sides == 0)
    used = given & np.isin(batches, batches[asked])
    if not used.any():
        return None
    # Believing a mistyped result, such as 4380 for 438, would promise far too much.
    expected, highest = model.strengths(rows[used], np.array([_BARELY_POSSIBLE]))
    unbelieved = np.zeros(len(rows), dtype=bool)
    unbelieved[used] = strengths[used] > np.maximum(highest[:, 0], _FAR_STRONGER * expected)
    unbelieved &= sides >= 0
    used &= ~unbelieved
    results = np.bincount(batches, used)[batches].astype(int) * asked
    ages = rows[programme.age].fillna(0) if programme.age else pd.Series(0, rows.index)
    is_latest = ages == ages.where(used).groupby(batches).transform("max")
    unset = asked & np.isin(batches, batches[used & (sides < 0) & is_latest])
    known = Early(batches, np.where(used, strengths, np.nan), sides)
    return Informed(known, results, unbelieved, unset)


def on_early_results(found: Informed, stated: pd.DataFrame) -> list[str]:
    notes = []
    if count := int((found.results > 0).sum()):
        notes.append(
            f"Empty rows that lean on the results of their own mix or batch: {count:,}. A row that "
            "has a result is itself predicted from its recipe alone."
        )
    if found.unset.any():
        notes.append("Where a batch had not set at its latest test, its lower bound is 0.")
    if found.unbelieved.any():
        lines = ", ".join(str(int(line)) for line in stated[LINE][found.unbelieved].unique()[:10])
        notes.append(
            f"The result on line {lines} is far above what its recipe gives, so it is not used. "
            "Check it, and its unit."
        )
    return notes
