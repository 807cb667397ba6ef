"""Results that planned rows already have, as evidence about the empty rows of their batch."""

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd

from studies.backfill.ages import in_days
from studies.backfill.bounded import Bounded, Early
from studies.backfill.programme import Programme
from studies.backfill.stated import DAY, LINE, NAME, RESULT, SIDE
from studies.findings import Finding, caution, detail, name_lines
from studies.records.groups import same_rows
from wrf.data.arrays import Bools, Floats, Ints

_BARELY_POSSIBLE, _FAR_STRONGER = 1e-5, 1.5
_USUAL = 0.998
_SLACK_DAYS, _MOST_PAIRS = 3, 2_000_000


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
    unsure: Bools
    """The empty rows that only may be of the batch that they lean on. It can only lower them."""


def number_batches(rows: pd.DataFrame, stated: pd.DataFrame, programme: Programme) -> Ints:
    """Rows of one recipe are one batch, unless their names or days of casting differ."""
    recipe = rows.drop(columns=programme.age or [])
    # A name may stand for a batch whose rows were metered apart.
    recipe = recipe.where(stated[NAME].isna(), axis=0)
    others = [recipe[name].to_numpy() for name in recipe]
    names, days = stated[NAME], np.floor(stated[DAY].to_numpy())
    if not programme.age:
        return same_rows([names.to_numpy(), days, *others])
    ages = in_days(rows[programme.age].to_numpy(dtype=float), programme.schema)
    stems = [_without_age(name, age) for name, age in zip(names, ages, strict=True)]
    if names.notna().any() and (names != stems)[names.notna()].all():
        names = pd.Series(stems, dtype=object)
    found = same_rows([names.to_numpy(), days, *others])
    # Dates that part every batch's ages by just their difference are those of its tests.
    if_tested = same_rows([names.to_numpy(), days - ages.round(), *others])
    is_better = names.notna().all() and 3 * (if_tested.max() + 1) <= 2 * (found.max() + 1)
    return if_tested if is_better else found


def _without_age(name: object, age: float) -> object:
    """`B101` for `B101-28` at 28 days."""
    found = (
        re.fullmatch(rf"(?i)(.*\d.*?)[-_/ .]+d?0*{age:g} ?d?", name)
        if isinstance(name, str)
        else None
    )
    return found[1] if found else name


def _possible_results(
    rows: pd.DataFrame, stated: pd.DataFrame, batches: Ints, programme: Programme
) -> pd.DataFrame:
    """Pairs of an `empty` row whose batch has no result, and a `result` that may yet be its own.

    That result's batch has no row of the empty one's age, and a like name, or its recipe and day.
    """
    age, has_result = programme.age, stated[RESULT].notna() | (stated[SIDE] != 0)
    table = pd.DataFrame({"batch": batches, "name": stated[NAME], "day": np.floor(stated[DAY])})
    table["age"] = in_days(rows[age].to_numpy(dtype=float), programme.schema) if age else 0.0
    table["recipe"] = same_rows([0 * batches, *(rows[n].to_numpy() for n in rows if n != age)])
    table["stem"] = table["name"].astype(object).map(_stem)
    table["namesakes"] = table.groupby("stem")["batch"].transform("nunique")
    table["oldest"] = table.groupby("batch")["age"].transform("max")
    empty = table[~has_result.groupby(batches).transform("any")].rename_axis("empty").reset_index()
    results = table[has_result & (table["oldest"] < empty["age"].max())]
    results = results.rename_axis("result").reset_index()
    if len(empty) * len(results) > _MOST_PAIRS:
        results = results.tail(_MOST_PAIRS // len(empty) + 1)
    pairs = empty.merge(results, how="cross", suffixes=("", " of result"))
    gap = pairs["day"] - pairs["day of result"]
    is_near = ~(
        np.fmin(gap.abs(), (gap - pairs["age"] + pairs["age of result"]).abs()) > _SLACK_DAYS
    )
    is_nameless = pairs["name"].isna() | pairs["name of result"].isna()
    by_name = (pairs["stem"] == pairs["stem of result"]) & (is_near | (pairs["namesakes"] <= 2))
    by_recipe = (pairs["recipe"] == pairs["recipe of result"]) & (
        (gap == 0) | (is_nameless & is_near)
    )
    return pairs[(by_name | by_recipe) & (pairs["oldest of result"] < pairs["age"])]


def _stem(name: object) -> object:
    """`B101` for `B101-2` and `B101a`."""
    if not isinstance(name, str):
        return name
    return re.sub(r"(?<=\d)([-_/ .]+\w{1,3}|[a-z])$", "", name.casefold())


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
    pairs = _possible_results(rows, stated, batches, programme)
    used = given & np.isin(batches, np.append(batches[asked], pairs["batch of result"]))
    if not used.any():
        return None
    # Believing a mistyped result, such as 4380 for 438, would promise far too much.
    expected, highest, lowest = np.full((3, len(rows)), np.nan)
    expected[used], bounds = model.strengths(rows[used], np.array([_BARELY_POSSIBLE, _USUAL]))
    highest[used], lowest[used] = bounds.T
    unbelieved = (strengths > np.maximum(highest, _FAR_STRONGER * expected)) & (sides >= 0)
    used &= ~unbelieved
    weakest_first = np.argsort((strengths / expected)[pairs["result"]])
    pairs = pairs.iloc[weakest_first].drop_duplicates("empty")
    unsure = np.isin(np.arange(len(rows)), pairs["empty"])
    batches[pairs["empty"]] = pairs["batch of result"]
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
    return Informed(known, results, unbelieved, unset, shortfalls, unsure)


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
        "The row on {} may be of the same batch as a result with another name or date. It gets the "
        "weaker answer, with that result or without.": found.unsure,
        "The batch on {} had not set at its latest test, so its lower bound is 0.": found.unset,
        "The batch on {} is unusually weak so far, and is not expected to catch up. To see whether "
        "the whole plant has slipped, use check.": np.isfinite(found.shortfalls),
        "The result on {} is far above what its recipe gives, so it is not used. Check it, and its "
        "unit.": found.unbelieved,
    }
    return findings + [_on(stated, rows, text) for text, rows in cases.items() if rows.any()]


def _on(stated: pd.DataFrame, chosen: Bools, text: str) -> Finding:
    lines = stated[LINE][chosen]
    return caution(text.format(name_lines(lines)), lines)
