"""Results that planned rows already have, as evidence about the empty rows of their batch."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from studies.backfill.bounded import Bounded, Early
from studies.backfill.programme import Programme
from studies.backfill.stated import DAY, LINE, NAME, RESULT, SIDE
from studies.findings import Finding, caution, detail, name_lines
from studies.records.groups import same_rows
from wrf.data.arrays import Bools, Floats, Ints

_BARELY_POSSIBLE, _FAR_STRONGER = 1e-5, 1.5
_USUAL = 0.998


@dataclass(frozen=True)
class Informed:
    early: Early
    results: Ints
    """For each row, how many results of its batch it leans on."""
    unbelieved: Bools
    unset: Bools
    """The empty rows of a batch that had not set at its latest test."""
    shortfalls: Floats
    """For the empty rows of a batch whose latest results are unusually weak, what share of the
    recipe's expected strength those reached. NaN for every other row."""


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
    expected, highest, lowest = np.full((3, len(rows)), np.nan)
    expected[used], bounds = model.strengths(rows[used], np.array([_BARELY_POSSIBLE, _USUAL]))
    highest[used], lowest[used] = bounds.T
    unbelieved = (strengths > np.maximum(highest, _FAR_STRONGER * expected)) & (sides >= 0)
    used &= ~unbelieved
    results = np.bincount(batches, used)[batches].astype(int) * asked
    ages = rows[programme.age].fillna(0) if programme.age else pd.Series(0, rows.index)
    is_latest = ages == ages.where(used).groupby(batches).transform("max")
    unset = asked & np.isin(batches, batches[used & (sides < 0) & is_latest])
    known = Early(batches, np.where(used, strengths, np.nan), sides)
    # So weak a batch is no draw from the usual ones, and will not come back towards them.
    ratios = pd.DataFrame({"share": strengths / expected, "over lowest": strengths / lowest})
    latest = (
        ratios.where(is_latest & used & (sides == 0), axis=0).groupby(batches).transform("mean")
    )
    shortfalls = latest["share"].where(asked & (latest["over lowest"] < 1)).to_numpy()
    return Informed(known, results, unbelieved, unset, shortfalls)


def kept_by_weak_batches(
    model: Bounded, rows: pd.DataFrame, found: Informed, expected: Floats
) -> Floats:
    """The share of `expected` that is left if each unusually weak batch stays as far behind."""
    kept, weak = np.ones(len(rows)), np.isfinite(found.shortfalls)
    if weak.any():
        of_recipe = model.strengths(rows[weak], np.array([_USUAL]))[0]
        kept[weak] = np.minimum(found.shortfalls[weak] * of_recipe / expected[weak], 1)
    return kept


def falls_short(stated: pd.DataFrame, required: float | Floats) -> Bools:
    """The rows whose own result is under the required strength."""
    strengths, sides = stated[RESULT].to_numpy(dtype=float), stated[SIDE].to_numpy()
    return np.where(sides < 0, ~(strengths > required), (strengths < required) & (sides == 0))


def on_early_results(found: Informed, stated: pd.DataFrame) -> list[Finding]:
    findings = []
    if count := int((found.results > 0).sum()):
        findings.append(
            detail(
                f"Empty rows that lean on the results of their own mix or batch: {count:,}. A row "
                "that has a result is itself predicted from its recipe alone."
            )
        )
    cases = {
        "The batch on {} had not set at its latest test, so its lower bound is 0.": found.unset,
        "The batch on {} is unusually weak so far, and is not expected to catch up. To see whether "
        "the whole plant has slipped, use check.": np.isfinite(found.shortfalls),
        "The result on {} is far above what its recipe gives, so it is not used. Check it, and its "
        "unit.": found.unbelieved,
    }
    return findings + [_on(stated, rows, text) for text, rows in cases.items() if rows.any()]


def on_parted_batches(stated: pd.DataFrame) -> list[Finding]:
    """Empty rows that get no help from a result of their name, because the dates differ."""
    given = stated[RESULT].notna() | (stated[SIDE] != 0)
    by_name = given.groupby(stated[NAME], dropna=False).transform("any") & stated[NAME].notna()
    by_day = given.groupby([stated[NAME], np.floor(stated[DAY])], dropna=False).transform("any")
    if not (parted := (by_name & ~by_day).to_numpy()).any():
        return []
    text = (
        "The row on {} has the name of a result, but not its day of casting, so it is taken for "
        "another batch. If it is the same, correct the date."
    )
    return [_on(stated, parted, text)]


def _on(stated: pd.DataFrame, chosen: Bools, text: str) -> Finding:
    lines = stated[LINE][chosen]
    return caution(text.format(name_lines(lines)), lines)
