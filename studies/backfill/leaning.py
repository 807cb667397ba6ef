"""The search along the lines from mixes that are enough to leaner ones that are not."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from studies.backfill.between import blend, round_steps
from studies.backfill.candidates import CHORD, FAMILY, RECIPE
from studies.backfill.recipes import Recipes
from wrf.data.arrays import Floats, Ints

ASSURED, RANK = "search: assured", "search: rank"
"""The strength that a point can be offered for, and its cost or else its binder."""

Judge = Callable[[pd.DataFrame], pd.DataFrame]
"""Adds the answer, `ASSURED` and `RANK` to some points."""

_LINES_OF_A_FAMILY, _MOST_FAMILIES, _PROBES = 5, 12, 15
_AS_LEAN = 1.005


@dataclass
class _Line:
    ends: Ints
    column: str
    values: Floats
    """The round values of `column` that are still in doubt, from the richer end."""


def leanest_between(
    points: pd.DataFrame, recipes: Recipes, required: float, judge: Judge
) -> pd.DataFrame:
    """The leanest point of each family that is enough, where it is none of these judged points."""
    lines, found = _lines(points, recipes, required), []
    while lines := [line for line in lines if len(line.values)]:
        steps = [_probes(len(line.values)) for line in lines]
        judged = judge(_along(points, recipes, lines, steps))
        enough = (judged[ASSURED] >= required).to_numpy()
        start = 0
        for line, tried in zip(lines, steps, strict=True):
            passed = int(np.append(enough[start : start + len(tried)], False).argmin())
            if passed:
                found.append(judged.iloc[[start + passed - 1]])
            edges = [-1, *tried, len(line.values)]
            line.values = line.values[edges[passed] + 1 : edges[passed + 1]]
            start += len(tried)
    if not found:
        return points.iloc[:0]
    return _simplest(pd.concat(found, ignore_index=True), points[recipes.moving])


def _simplest(found: pd.DataFrame, corners: pd.DataFrame) -> pd.DataFrame:
    """Of each family's leanest points, the one that changes the fewest doses from tested values."""
    found = found[found[RANK] <= _AS_LEAN * found.groupby(FAMILY)[RANK].transform("min")]
    kept = found[corners.columns].isin(corners.round(9).to_dict("list")).sum(axis=1)
    return found.iloc[np.lexsort([-found[ASSURED], found[RANK], -kept])].drop_duplicates(FAMILY)


def _probes(count: int) -> Ints:
    return np.unique(np.linspace(-1, count, _PROBES + 2)[1:-1].round().clip(0, count - 1)).astype(
        int
    )


def _along(
    points: pd.DataFrame, recipes: Recipes, lines: list[_Line], steps: list[Ints]
) -> pd.DataFrame:
    pairs = np.repeat([line.ends for line in lines], list(map(len, steps)), axis=0)
    shares = []
    for line, tried in zip(lines, steps, strict=True):
        start, end = points[line.column].to_numpy()[line.ends]
        shares.append((line.values[tried] - start) / (end - start))
    tried = blend(points, [*recipes.moving, CHORD], pairs, np.concatenate(shares))
    tried[recipes.moving] = tried[recipes.moving].round(9)
    return tried.assign(**{RECIPE: -1})


def _best_value(points: Ints, ranks: Floats, gaps: Floats) -> Ints:
    """Those that few others beat in both cost and strength. Only they can end a promising line."""
    left, kept = points[np.argsort(ranks[points], kind="stable")], []
    for _ in range(_LINES_OF_A_FAMILY):
        unbeaten = gaps[left] >= np.fmax.accumulate(gaps[left])
        kept.append(left[unbeaten])
        left = left[~unbeaten]
    return np.sort(np.concatenate(kept))


def _lines(points: pd.DataFrame, recipes: Recipes, required: float) -> list[_Line]:
    """For each family, those on which the required strength looks cheapest."""
    ranks, families = points[RANK].to_numpy(), points[FAMILY].to_numpy()
    gaps = np.log(np.maximum(points[ASSURED].to_numpy() / required, 1e-3))
    promising = []
    for family in np.unique(families[gaps >= 0]):
        enough, short = (
            _best_value(np.flatnonzero((families == family) & side), ranks, gaps)
            for side in (gaps >= 0, gaps < 0)
        )
        shares = gaps[enough, None] / (gaps[enough, None] - gaps[short])
        savings = ranks[enough, None] - ranks[short]
        guesses = np.where(savings > 1e-12, ranks[enough, None] - shares * savings, np.inf)
        best = np.argsort(guesses, axis=None, kind="stable")[:_LINES_OF_A_FAMILY]
        if len(best := best[np.isfinite(guesses.flat[best])]):
            one, other = np.unravel_index(best, guesses.shape)
            promising.append((guesses.min(), np.column_stack([enough[one], short[other]])))
    promising.sort(key=lambda each: each[0])
    assert recipes.binder
    columns = [recipes.binder.column, *recipes.binder.parts]
    doses = np.nan_to_num(points[columns].to_numpy(dtype=float))
    lines = []
    for ends in (ends for _, pairs in promising[:_MOST_FAMILIES] for ends in pairs):
        start, end = doses[ends]
        lead = int(np.argmax(np.abs(end - start) / np.maximum(doses.max(axis=0), 1e-12)))
        if start[lead] != end[lead]:
            lines.append(_Line(ends, columns[lead], round_steps(start[lead], end[lead])))
    return lines
