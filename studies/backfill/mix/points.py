"""Mixes as points. Each is batched, or a weighted mean of batched ones, so inside their hull."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Self

import numpy as np
import pandas as pd

from studies.backfill.recipes import Recipes
from wrf.data.arrays import Bools, Floats, Ints

_MOST_ON_A_SIDE, _MOST_PAIRS = 500, 60
_DIGITS = 3


@dataclass(frozen=True)
class Points:
    """Plain arrays, since a schedule makes thousands of these."""

    family: Ints
    """A recipe that has the same held inputs."""
    recipe: Ints
    """−1 for a point between recipes."""
    doses: Floats
    """Points × the recipes' `moving` inputs."""
    chords: Floats
    """Points × requirements: the log of the bound, drawn straight between batched mixes."""

    @classmethod
    def batched(cls, recipes: Recipes) -> Self:
        table = recipes.table
        doses, none = table[recipes.moving].to_numpy(dtype=float), np.empty((len(table), 0))
        return cls(recipes.families(table)[0], np.arange(len(table)), doses, none)

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        return cls(*(np.concatenate([getattr(p, f.name) for p in parts]) for f in fields(cls)))

    def __len__(self) -> int:
        return len(self.family)

    def __getitem__(self, chosen: Ints | Bools | slice) -> Self:
        return type(self)(*(each[chosen] for each in vars(self).values()))

    def mixes(self, recipes: Recipes) -> pd.DataFrame:
        """Every input but the age."""
        held = recipes.table.iloc[self.family].reset_index(drop=True)
        return held.assign(**dict(zip(recipes.moving, self.doses.T, strict=True)))

    def distinct(self) -> Self:
        keys = np.column_stack([self.family, np.nan_to_num(self.doses, nan=-1).round(9)])
        return self[np.sort(np.unique(keys, axis=0, return_index=True)[1])]

    def with_dose(self, column: int, value: float) -> Self:
        doses = self.doses.copy()
        doses[:, column] = value
        return replace(self, doses=doses)

    def blend(self, pairs: Ints, shares: Floats) -> Self:
        """For each pair of positions, the first point, moved that share of the way to the other."""
        one, other = self[pairs[:, 0]], self[pairs[:, 1]]
        doses = one.doses + shares[:, None] * (other.doses - one.doses)
        chords = one.chords + shares[:, None] * (other.chords - one.chords)
        return type(self)(one.family, np.full(len(pairs), -1), doses.round(9), chords)

    def pairs_across(self, gaps: Floats, most: int = _MOST_PAIRS) -> Ints:
        """Of a point with a gap below zero and one of its family above. The shortest, of many."""
        found = [np.empty((0, 2), dtype=int)]
        for family in np.unique(self.family):
            own = np.where(self.family == family, gaps, np.nan)
            below, above = _nearest_above_zero(-own), _nearest_above_zero(own)
            pairs = np.column_stack([np.repeat(below, len(above)), np.tile(above, len(below))])
            ranges = np.ptp(self.doses[self.family == family], axis=0)
            scaled = np.nan_to_num(self.doses / np.where(ranges > 0, ranges, np.inf))
            lengths = np.linalg.norm(scaled[pairs[:, 0]] - scaled[pairs[:, 1]], axis=1)
            found.append(pairs[np.argsort(lengths, kind="stable")[:most]])
        return np.concatenate(found)

    def cut_at(self, column: int, value: float) -> Self:
        """Where the lines between the points have this dose."""
        pairs = self.pairs_across(self.doses[:, column] - value)
        low, high = self.doses[pairs.T, column]
        return self.blend(pairs, (value - low) / (high - low)).with_dose(column, value)


@dataclass(frozen=True)
class Line:
    """From one point towards another, in round steps of one dose."""

    ends: Ints
    column: int
    values: Floats

    @classmethod
    def between(cls, points: Points, ends: Ints, column: int) -> Self:
        """The steps leave out both ends: from 7 to 5 they are 6.99, 6.98 and so on."""
        start, end = points.doses[ends, column].tolist()
        if not abs(end - start) > 0:
            return cls(ends, column, np.empty(0))
        scale = _scale(max(min(start, end), max(start, end) / 3))
        low, high = sorted(round(each * scale, 6) for each in (start, end))
        values = np.arange(np.floor(low) + 1, np.ceil(high)) / scale
        return cls(ends, column, values if start < end else values[::-1])


def along(points: Points, lines: Sequence[Line], solids: int | None) -> Points:
    """Every step of the lines, with doses that can be weighed out. The solids are rounded down."""
    counts = [len(line.values) for line in lines]
    pairs = np.repeat([line.ends for line in lines], counts, axis=0)
    columns = np.repeat([line.column for line in lines], counts)
    values, (start, end) = np.concatenate([e.values for e in lines]), points.doses[pairs.T, columns]
    found, ends = points.blend(pairs, (values - start) / (end - start)), points.doses[pairs.T]
    scales = _scale(found.doses)
    steps = (found.doses * scales).round(6)
    steps = np.where(np.arange(steps.shape[1]) == solids, np.floor(steps), steps.round())
    doses = np.clip(steps / scales, ends.min(axis=0), ends.max(axis=0))
    doses[np.arange(len(values)), columns] = values
    return replace(found, doses=doses.round(9))


def _scale(doses: Floats | float) -> Floats:
    """The power of ten that makes a round dose a whole number."""
    return 10.0 ** (_DIGITS - 1 - np.floor(np.log10(np.fmax(np.abs(doses), 1e-9))))


def _nearest_above_zero(gaps: Floats) -> Ints:
    """The positions of the smallest, in order. A large programme has too many to pair them all."""
    side = np.flatnonzero(gaps > 0)
    nearest = np.argsort(gaps[side], kind="stable")[:_MOST_ON_A_SIDE]
    return np.sort(side[nearest])
