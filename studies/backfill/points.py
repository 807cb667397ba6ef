"""The geometry of the search for a mix: mixes as points, and the segments between them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from studies.backfill.recipes import Recipes, three_figure_scale
from studies.records.columns import factorize_rows
from wrf.typing import Bools, Floats, Ints

_MAX_ON_A_SIDE = 500
"""How many points on each side of a cut are paired. A large programme has too many for all."""
_SEGMENTS_TO_CUT = 60
"""How many of a family's shortest segments are cut at a dose."""


@dataclass(frozen=True)
class Points:
    """Mixes that were batched, or are blends of batched ones. Arrays are quicker than a table."""

    question: Ints
    """The position of the question for which each point is considered."""
    family: Ints
    """Points of one family have the same materials, so they can be blended."""
    recipe: Ints
    """The row of `Recipes.table`, or −1 for a blend."""
    doses: Floats
    """Points × the inputs in `Recipes.continuous`."""
    log_bounds: Floats
    """Points × requirements: the log of the lower bound, interpolated between batched mixes."""

    @classmethod
    def of_recipes(cls, recipes: Recipes, question_count: int) -> Self:
        """Every recipe for every question, as yet without bounds."""
        question, recipe = all_pairs(np.arange(question_count), np.arange(len(recipes.table))).T
        doses = recipes.table[recipes.continuous].to_numpy(dtype=float)[recipe]
        return cls(question, recipes.families[recipe], recipe, doses, np.empty((len(recipe), 0)))

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        arrays = zip(*(vars(part).values() for part in parts), strict=True)
        return cls(*map(np.concatenate, arrays))

    def __add__(self, others: Self) -> Self:
        return self.joined([self, others])

    def __len__(self) -> int:
        return len(self.family)

    def __getitem__(self, selection: Ints | Bools | slice) -> Self:
        return type(self)(*(each[selection] for each in vars(self).values()))

    def by_question(self) -> list[tuple[int, Ints]]:
        """Each question, with the positions of its points."""
        return [(int(self.question[rows[0]]), rows) for rows in _positions_by(self.question)]

    def by_family(self) -> list[Ints]:
        """The positions of each family's points, apart for each question."""
        return _positions_by(self.question, self.family)

    def table(self, recipes: Recipes) -> pd.DataFrame:
        """The points as a table, with every input but the age."""
        materials = recipes.table.iloc[self.family].reset_index(drop=True)
        return materials.assign(**dict(zip(recipes.continuous, self.doses.T, strict=True)))

    def distinct(self) -> Self:
        codes = factorize_rows([self.question, self.family, *self.doses.round(9).T])
        return self[np.unique(codes, return_index=True)[1]]

    def with_dose(self, column: int, value: float) -> Self:
        doses = self.doses.copy()
        doses[:, column] = value
        return replace(self, doses=doses)

    def segments(self, pairs: Sequence[Ints]) -> "Segments":
        """Each array in `pairs` has a row for each segment: the positions of its start and end."""
        starts, ends = np.concatenate([np.empty((0, 2), dtype=int), *pairs]).T
        return Segments(self[starts], self[ends])

    def shortest_across(self, values: Floats, count: int) -> "Segments":
        """Each family's shortest segments from a negative one of `values` to a positive one."""
        shortest = []
        for rows in self.by_family():
            pairs = all_pairs(_smallest_positive(-values, rows), _smallest_positive(values, rows))
            ranges = np.ptp(self.doses[rows], axis=0)
            gaps = self.doses[pairs[:, 0]] - self.doses[pairs[:, 1]]
            lengths = np.nansum((gaps / np.where(ranges > 0, ranges, np.inf)) ** 2, axis=1)
            shortest.append(pairs[np.argsort(lengths.round(9), kind="stable")[:count]])
        return self.segments(shortest)

    def cut_at(self, column: int, value: float) -> "Points":
        """The points with this dose on the segments between these points."""
        segments = self.shortest_across(self.doses[:, column] - value, _SEGMENTS_TO_CUT)
        low, high = segments.starts.doses[:, column], segments.ends.doses[:, column]
        return segments.blend((value - low) / (high - low)).with_dose(column, value)


@dataclass(frozen=True)
class Segments:
    """Straight lines, each between two points of one family."""

    starts: Points
    ends: Points

    @property
    def changes(self) -> Floats:
        """Segments × doses: how far each dose changes, or 0 if it is missing."""
        return np.nan_to_num(np.abs(self.ends.doses - self.starts.doses))

    def blend(self, shares: Floats) -> Points:
        """On each segment, the point that share of the way from its start to its end."""
        starts, ends = self.starts, self.ends
        doses = starts.doses + shares[:, None] * (ends.doses - starts.doses)
        log_bounds = starts.log_bounds + shares[:, None] * (ends.log_bounds - starts.log_bounds)
        recipe = np.full(len(starts), -1)
        return replace(starts, recipe=recipe, doses=doses.round(9), log_bounds=log_bounds)

    def last_passing(
        self, columns: Ints, is_rounded_down: Bools, passes: Callable[[Points], Bools]
    ) -> Points:
        """Walk each segment from its start, and give the last step before `passes` first fails.

        A segment is walked in three-figure steps of the dose in its one of `columns`: from 7 to 5,
        they are 6.99 to 5.01. A segment whose first step fails gives no point.
        """
        indices = np.arange(len(columns))
        first, last = self.starts.doses[indices, columns], self.ends.doses[indices, columns]
        # A wide segment takes longer steps, so that none has 3,000 or more.
        scales = three_figure_scale(np.fmax(np.fmin(first, last), np.fmax(first, last) / 3))
        scales *= np.where(last < first, -1, 1)
        origins = np.floor((first * scales).round(6))
        step_counts = np.ceil((last * scales).round(6)) - origins - 1

        def points_at(rows: Ints, steps: Ints) -> Points:
            doses = (origins[rows] + steps) / scales[rows]
            segments = Segments(self.starts[rows], self.ends[rows])
            points = segments.blend((doses - first[rows]) / (last - first)[rows])
            rounded = segments._rounded(points.doses, is_rounded_down)
            rounded[np.arange(len(rows)), columns[rows]] = doses
            return replace(points, doses=rounded.round(9))

        # The number of steps that pass is found digit by digit, with one test for each digit.
        passed = np.zeros(len(columns), dtype=int)
        for stride in (1000, 100, 10, 1):
            steps = passed[:, None] + stride * np.arange(1, 10)
            is_tried = steps <= step_counts[:, None]
            is_passing = np.zeros_like(is_tried)
            if is_tried.any():
                is_passing[is_tried] = passes(points_at(is_tried.nonzero()[0], steps[is_tried]))
            passed += stride * np.logical_and.accumulate(is_passing, axis=1).sum(axis=1)
        return points_at(np.flatnonzero(passed), passed[passed > 0])

    def _rounded(self, doses: Floats, is_rounded_down: Bools) -> Floats:
        """The doses of a point on each segment, to three figures but not beyond its ends."""
        scales = three_figure_scale(doses)
        scaled = (doses * scales).round(6)
        rounded = np.where(is_rounded_down, np.floor(scaled), scaled.round()) / scales
        ends = [self.starts.doses, self.ends.doses]
        return rounded.clip(np.min(ends, axis=0), np.max(ends, axis=0))


def all_pairs(firsts: Ints, seconds: Ints) -> Ints:
    """A row for each combination."""
    return np.column_stack([np.repeat(firsts, len(seconds)), np.tile(seconds, len(firsts))])


def _positions_by(*keys: Ints) -> list[Ints]:
    """The positions that share each combination of the keys, in the keys' order."""
    order = np.lexsort(keys[::-1])
    starts = np.flatnonzero(np.diff(np.array(keys)[:, order], prepend=-1).any(axis=0))
    return list(np.split(order, starts)[1:])


def _smallest_positive(values: Floats, positions: Ints) -> Ints:
    positive = positions[values[positions] > 0]
    return np.sort(positive[np.argsort(values[positive], kind="stable")[:_MAX_ON_A_SIDE]])
