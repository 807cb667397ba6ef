"""The geometry of the search for a mix: mixes as points, and the segments between them.

A *blend* is a point between batched mixes. A `column` is an index into `Recipes.continuous`.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from studies.backfill.recipes import Recipes, three_figure_scale
from studies.records.columns import factorize_rows
from wrf.typing import Bools, Floats, Ints

_MAX_ON_A_SIDE = 500
"""`shortest_across` pairs at most this many points of each sign, those with the least offsets."""
_SEGMENTS_TO_CUT = 60
"""How many of a family's shortest segments are cut at a dose."""


@dataclass(frozen=True)
class Points:
    """Mixes that were batched, or are blends of batched ones. Arrays are quicker than a table."""

    question_ids: Ints
    """The position, in the search's list, of the question for which each point is considered."""
    family_ids: Ints
    """A family is the mixes that have the same materials, and so can be blended. Its id is the row
    of its first recipe in `Recipes.table`."""
    recipe_ids: Ints
    """The row of `Recipes.table`, or −1 for a blend."""
    doses: Floats
    """Points × the inputs in `Recipes.continuous`."""
    log_bounds: Floats
    """Points × requirements: the log of the lower bound, interpolated between batched mixes."""

    @classmethod
    def of_recipes(cls, recipes: Recipes, question_count: int) -> Self:
        """Every recipe for every question, as yet without bounds."""
        pairs = all_pairs(np.arange(question_count), np.arange(len(recipes.table)))
        question_ids, recipe_ids = pairs.T
        doses = recipes.table[recipes.continuous].to_numpy(dtype=float)[recipe_ids]
        no_bounds = np.empty((len(pairs), 0))
        return cls(question_ids, recipes.families[recipe_ids], recipe_ids, doses, no_bounds)

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        arrays = zip(*(vars(part).values() for part in parts), strict=True)
        return cls(*map(np.concatenate, arrays))

    def __add__(self, others: Self) -> Self:
        return self.joined([self, others])

    def __len__(self) -> int:
        return len(self.family_ids)

    def __getitem__(self, selection: Ints | Bools | slice) -> Self:
        return type(self)(*(each[selection] for each in vars(self).values()))

    @property
    def is_batched(self) -> Bools:
        return self.recipe_ids >= 0

    def by_question(self) -> list[tuple[int, Ints]]:
        """Each question's id, with the indices of its points."""
        return [(int(self.question_ids[each[0]]), each) for each in _indices_by(self.question_ids)]

    def by_family(self) -> list[Ints]:
        """The indices of the points of each combination of question and family."""
        return _indices_by(self.question_ids, self.family_ids)

    def table(self, recipes: Recipes) -> pd.DataFrame:
        """The points as a table, with every input but the age."""
        materials = recipes.table.iloc[self.family_ids].reset_index(drop=True)
        return materials.assign(**dict(zip(recipes.continuous, self.doses.T, strict=True)))

    def distinct(self) -> Self:
        codes = factorize_rows([self.question_ids, self.family_ids, *self.doses.round(9).T])
        return self[np.unique(codes, return_index=True)[1]]

    def with_dose(self, column: int, value: float) -> Self:
        doses = self.doses.copy()
        doses[:, column] = value
        return replace(self, doses=doses)

    def segments(self, pairs: Sequence[Ints]) -> "Segments":
        """Each array in `pairs` has a row for each segment: the indices of its start and end."""
        starts, ends = np.concatenate([np.empty((0, 2), dtype=int), *pairs]).T
        return Segments(self[starts], self[ends])

    def shortest_across(self, offsets: Floats, count: int) -> "Segments":
        """Each family's `count` shortest segments from a negative offset to a positive one.

        `offsets` gives each point's signed distance from some boundary.
        """
        shortest = []
        for indices in self.by_family():
            start_indices = _smallest_positive(-offsets, indices)
            pairs = all_pairs(start_indices, _smallest_positive(offsets, indices))
            ranges = np.ptp(self.doses[indices], axis=0)
            gaps = self.doses[pairs[:, 0]] - self.doses[pairs[:, 1]]
            squared_lengths = np.nansum((gaps / np.where(ranges > 0, ranges, np.inf)) ** 2, axis=1)
            shortest.append(pairs[np.argsort(squared_lengths.round(9), kind="stable")[:count]])
        return self.segments(shortest)

    def cut_at(self, column: int, value: float) -> "Points":
        """The blends whose dose in `column` is `value`, on the shortest segments that cross it."""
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

    def blend(self, fractions: Floats) -> Points:
        """On each segment, the point that lies its fraction of the way from start to end."""
        starts, ends = self.starts, self.ends
        doses = starts.doses + fractions[:, None] * (ends.doses - starts.doses)
        log_bounds = starts.log_bounds + fractions[:, None] * (ends.log_bounds - starts.log_bounds)
        recipe_ids = np.full(len(starts), -1)
        return replace(starts, recipe_ids=recipe_ids, doses=doses.round(9), log_bounds=log_bounds)

    def last_passing(
        self, columns: Ints, is_rounded_down: Bools, passes: Callable[[Points], Bools]
    ) -> Points:
        """Walk each segment from its start, and give a step that `passes` while the next does not.

        Not every step is tried, so this is the last to pass only if failures never give way to
        passes. If no tried step fails, it is the last before the segment's end.

        `columns` gives, for each segment, the dose that is stepped, to three significant figures:
        from 7 to 5, the steps are 6.99 to 5.01. The other doses are rounded to three figures too,
        downwards where `is_rounded_down`. A segment whose first step fails gives no point.
        """
        stepped_cells = np.arange(len(columns)), columns
        first, last = self.starts.doses[stepped_cells], self.ends.doses[stepped_cells]
        # A scale is the number of steps per unit of dose, negative if the dose falls. A wide
        # segment takes longer steps, so that none has 3,000 or more.
        scales = three_figure_scale(np.fmax(np.fmin(first, last), np.fmax(first, last) / 3))
        scales *= np.where(last < first, -1, 1)
        scaled_starts = np.floor((first * scales).round(6))
        step_counts = np.ceil((last * scales).round(6)) - scaled_starts - 1

        def points_at(indices: Ints, steps: Ints) -> Points:
            doses = (scaled_starts[indices] + steps) / scales[indices]
            segments = Segments(self.starts[indices], self.ends[indices])
            points = segments.blend((doses - first[indices]) / (last - first)[indices])
            rounded = segments._rounded(points.doses, is_rounded_down)
            rounded[np.arange(len(indices)), columns[indices]] = doses
            return replace(points, doses=rounded.round(9))

        # The number of steps that pass is found digit by digit, with one test for each digit.
        pass_counts = np.zeros(len(columns), dtype=int)
        for stride in (1000, 100, 10, 1):
            steps = pass_counts[:, None] + stride * np.arange(1, 10)
            is_tried = steps <= step_counts[:, None]
            is_passing = np.zeros_like(is_tried)
            if is_tried.any():
                is_passing[is_tried] = passes(points_at(is_tried.nonzero()[0], steps[is_tried]))
            pass_counts += stride * np.logical_and.accumulate(is_passing, axis=1).sum(axis=1)
        return points_at(np.flatnonzero(pass_counts), pass_counts[pass_counts > 0])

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


def _indices_by(*keys: Ints) -> list[Ints]:
    """The indices that share each combination of the keys, sorted by the keys."""
    order = np.lexsort(keys[::-1])
    starts = np.flatnonzero(np.diff(np.array(keys)[:, order], prepend=-1).any(axis=0))
    return list(np.split(order, starts)[1:])


def _smallest_positive(values: Floats, indices: Ints) -> Ints:
    """Those of the `indices` at which the values are positive, and nearest to zero."""
    indices = indices[values[indices] > 0]
    return np.sort(indices[np.argsort(values[indices], kind="stable")[:_MAX_ON_A_SIDE]])
