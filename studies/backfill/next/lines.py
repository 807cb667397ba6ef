"""Where the cheapest assured mix may lie: on a few lines, along which only the binder changes."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from studies.backfill.mix.question import Question
from studies.backfill.next.ranges import Ranges, weighable
from studies.backfill.recipes import Recipes
from wrf.data.arrays import Bools, Floats
from wrf.errors import InputError

_BEYOND = 1.35
"""With no range given, the binder may go this many times beyond what was tested."""
_COARSE_STEPS, _STEP, _MOST_STEPS = 9, 0.025, 80
_LEVELS_OF_SOLIDS, _MOST_LINES, _MOST_RECIPES = 17, 4, 150
_AS_CHEAP = 0.03


@dataclass(frozen=True)
class Lines:
    mixes: pd.DataFrame
    """Every input but the age. Each line's mixes are together, the cheapest first."""
    costs: Floats
    """Lines × steps, in logarithms."""
    saved_by_flow: float = 0.0
    """The same for what thicker paste should save, once more readings narrow the bound on flow."""


def promising_lines(
    recipes: Recipes,
    question: Question,
    ranges: Ranges,
    costs_of: Callable[[pd.DataFrame], Floats],
    margins_of: Callable[[pd.DataFrame], Floats],
    unmeasured: int,
    count: int,
) -> Lines:
    """`margins_of` gives the log of each mix's expected strength over the most that it needs.

    Readings of flow are yet to come from the `unmeasured` mixes, and from `count` new ones.
    """
    binder = recipes.binder
    assert binder
    tested = recipes.table[binder.column][recipes.table[binder.column] > 0]
    usual = tuple(weighable(np.array([tested.min() / _BEYOND, tested.max() * _BEYOND])))
    span = ranges.spans.get(binder.column, usual)
    if span[0] == span[1]:
        raise InputError(f"'{binder.column}' is what is sought, so give it a --range or nothing.")

    def along(starts: pd.DataFrame, steps: int) -> Lines:
        mixes = starts.loc[starts.index.repeat(steps)].reset_index(drop=True)
        doses = weighable(np.geomspace(span[0], span[1], steps)).clip(*span)
        doses = np.tile(doses[:: -1 if binder.is_inverse else 1], len(starts))
        for part in (*binder.blend.added, *binder.blend.included):  # The blend stays as it is.
            scaled = weighable((mixes[part] * doses / mixes[binder.column]).to_numpy())
            mixes[part] = scaled.clip(*ranges.spans.get(part, (0, np.inf)))
        mixes[binder.column] = doses
        return Lines(mixes, np.log(costs_of(mixes)).reshape(-1, steps))

    starts = _starts(recipes, question, ranges)
    coarse = along(starts, _COARSE_STEPS)
    needs = least_cost(margins_of(coarse.mixes).reshape(coarse.costs.shape), coarse.costs)
    nearest = np.abs(coarse.costs - needs[:, None]).argmin(axis=1)
    enough = coarse.mixes.iloc[_COARSE_STEPS * np.arange(len(starts)) + nearest]
    now, later = (_room_to_pump(enough, question, n) for n in (unmeasured, unmeasured + count))
    if not (pumps := later >= 0).any():
        limits = " and ".join(map(str, question.flow_limits))
        raise InputError(
            f"No mix within these ranges is expected to have {limits}. Allow a wetter paste, as "
            "with --range solids=66:72."
        )
    best = _thickest_of_the_cheapest(starts[pumps], pd.Series(needs)[pumps], recipes)
    steps = min(int(np.log(span[1] / span[0]) / _STEP) + 2, _MOST_STEPS)
    own = np.flatnonzero(_but_for_solids(starts, recipes).pipe(lambda each: each == each[best[0]]))
    own = own[np.argsort(needs[own])]
    saved = least_cost(now[own], needs[own]) - least_cost(later[own], needs[own])
    return replace(along(starts.loc[best[:_MOST_LINES]], steps), saved_by_flow=float(saved))


def least_cost(margins: Floats, costs: Floats, allowed: Bools | None = None) -> Floats:
    """For each line, on the last axis: the cost at which its margin first reaches 0.

    Where it never does, the richest mix's cost is raised by what it lacks.
    """
    costs = np.broadcast_to(costs, margins.shape)
    allowed = np.broadcast_to(True if allowed is None else allowed, margins.shape)
    enough = (margins >= 0) & allowed
    first = enough.argmax(axis=-1)[..., None]

    def at(values: np.ndarray, back: int) -> np.ndarray:
        return np.take_along_axis(values, (first - back).clip(0), axis=-1)[..., 0]

    is_crossing = at(allowed, 1) & (at(margins, 1) < 0)
    share = is_crossing * at(margins, 0) / np.maximum(at(margins, 0) - at(margins, 1), 1e-12)
    crossing = at(costs, 0) - share * (at(costs, 0) - at(costs, 1))
    lack = -np.where(allowed, margins, margins.min(axis=-1, keepdims=True)).max(axis=-1)
    return np.where(enough.any(axis=-1), crossing, costs[..., -1] + np.maximum(lack, 0))


def _starts(recipes: Recipes, question: Question, ranges: Ranges) -> pd.DataFrame:
    """The recipes that fit the question, each at every solids content that it allows."""
    assert recipes.binder
    binder, solids = recipes.binder, recipes.schema.roles.get("solids", "")
    fixed: dict[str, float | str] = {n: v[0] for n, v in ranges.spans.items() if v[0] == v[1]}
    fixed |= {name: levels[0] for name, levels in ranges.levels.items() if len(levels) == 1}
    starts = recipes.table[recipes.matching({n: fixed[n] for n in fixed if n in recipes.table})]
    starts = starts[starts[binder.column] > 0].dropna(subset=recipes.moving)
    for name in starts.columns.intersection(list(ranges.levels)):
        starts = starts[starts[name].isin(ranges.levels[name])]
    if starts.empty:
        raise InputError("No mix on record is of these types. Ask for one type at a time.")
    for name in starts.columns.intersection(list(ranges.spans)).drop(binder.column, "ignore"):
        ends = [starts.assign(**{name: end}) for end in ranges.spans[name]]
        starts = pd.concat([starts[starts[name].between(*ranges.spans[name])], *ends])
    if not binder.blend.added and not binder.blend.included:
        starts = starts.assign(**{binder.column: starts[binder.column].iloc[0]})
    if solids not in starts:
        return starts.drop_duplicates(ignore_index=True)
    low, high = ranges.spans.get(solids, (starts[solids].min(), starts[solids].max()))
    if question.max_solids is not None and solids not in ranges.spans:
        low, high = min(low, question.max_solids), min(high, question.max_solids)
    starts = starts.drop(columns=solids).drop_duplicates()
    count = _LEVELS_OF_SOLIDS if len(starts) < _MOST_RECIPES else 3
    levels = np.unique(weighable(np.linspace(low, high, count)).clip(low, high))
    return starts.merge(pd.DataFrame({solids: levels}), how="cross")[recipes.table.columns]


def _room_to_pump(mixes: pd.DataFrame, question: Question, more_batches: int) -> Floats:
    """The least share of a limit on flow that each bound leaves. Under 0, a limit is broken."""
    room = np.ones(len(mixes))
    for limit in question.flow_limits:
        age, sign = limit.flow.recipes.programme.age, limit.flow.kind.stiffer
        bounds = limit.bounds(mixes.assign(**{age: 0.0} if age else {}), more_batches)[:, 1]
        room = np.minimum(room, np.nan_to_num(sign * (1 - bounds / limit.value), nan=-1))
    return room


def _but_for_solids(starts: pd.DataFrame, recipes: Recipes) -> pd.Series:
    """A number for each recipe, whatever its solids content."""
    others = starts.columns.drop(recipes.schema.roles.get("solids", ""), errors="ignore")
    return starts.groupby(list(others), dropna=False).ngroup()


def _thickest_of_the_cheapest(starts: pd.DataFrame, needs: pd.Series, recipes: Recipes) -> pd.Index:
    """One solids content for each recipe, the cheapest recipe first."""
    solids = recipes.schema.roles.get("solids", "")
    if solids in starts:
        others = _but_for_solids(starts, recipes)
        is_cheap = needs <= needs.groupby(others).transform("min") + _AS_CHEAP
        needs = needs[starts[solids][is_cheap].groupby(others).idxmax()]
    return needs.sort_values(kind="stable").index
