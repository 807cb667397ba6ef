"""Shots tried against receptors, and the largest charges that they allow. Charges are in logs."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from studies.blasting import policy
from studies.blasting.fitted import Fitted
from studies.blasting.limits.frequencies import PlannedLimits, largest_inside
from studies.blasting.planning.locating import Guises, Located
from studies.blasting.receptors import nearest_to
from studies.blasting.search import SAFETY, last_passing
from wrf.data.arrays import Bools, Floats, Ints

_WIDEST = 12.0  # in logs: how far the search looks past the recorded charges


@dataclass(frozen=True)
class Trials:
    """Each pairs a shot with one of the cases of a receptor."""

    fitted: Fitted
    confidence: float
    rows: pd.DataFrame
    receptors: Ints
    distances: Floats
    limits: PlannedLimits
    astray: Bools

    @classmethod
    def of(
        cls, located: Located, guises: Guises, shots: Floats, pairs: Ints, confidence: float
    ) -> Self:
        """`pairs` is rows of (position among `shots`, position among `guises`)."""
        fitted, (shot, guise) = located.fitted, pairs.T
        receptors = guises.receptors[guise]
        distances = located.distances_from(shots)[shot, receptors]
        told = np.where(guises.with_shot[guise, None], shots[shot], np.nan)
        rows = fitted.logs.placed(guises.rows.iloc[guise].reset_index(drop=True), "shot", told)
        rows = rows.assign(**located.settings)
        inside, outside = np.empty((2, len(pairs)))
        for receptor in np.unique(receptors):
            own = receptors == receptor
            bands = located.bands[receptors[own]]
            limits = PlannedLimits.of(located.receptors.limits[receptor], distances[own], bands)
            inside[own], outside[own] = limits.inside, limits.outside
        gaps = nearest_to(shots, recorded_shots(fitted))[1]
        astray = (np.isfinite(gaps) & (gaps > policy.ASTRAY))[shot]
        limits = PlannedLimits(inside, outside)
        return cls(fitted, confidence, rows, receptors, distances, limits, astray)

    def at(self, trials: Ints, charges: Floats) -> pd.DataFrame:
        shots = np.column_stack([np.log(self.distances[trials]), charges])
        return self.fitted.logs.moved(self.rows.iloc[trials], shots).reset_index(drop=True)

    def outside(self, trials: Ints, charges: Floats) -> Bools:
        if self.fitted.site is None:
            return np.ones(len(trials), dtype=bool)
        return self.fitted.site.outside(self.at(trials, charges)) | self.astray[trials]

    def limits_at(self, trials: Ints, charges: Floats) -> Floats:
        limits = self.limits.outside[trials]
        if len(open_ := np.flatnonzero(self.limits.inside[trials] > limits)):
            inside = open_[~self.outside(trials[open_], charges[open_])]
            limits[inside] = self.limits.inside[trials[inside]]
        return limits

    def excess(self, trials: Ints, charges: Floats) -> Floats:
        """By how much each bound is over its limit, in logs."""
        limits = self.fitted.logs.level(self.limits_at(trials, charges))
        return self._bounds(trials, charges) - limits

    def largest_charges(self, owners: Ints) -> tuple[Floats, Ints]:
        """For each owner, in order, the charge that all its trials allow and the one that governs.

        Only the trial that looks worst is searched. The rest are then tested at its answer.
        """
        owners = np.unique(owners, return_inverse=True)[1]
        charges, governing = np.full(owners.max() + 1, np.inf), np.zeros(owners.max() + 1, int)
        left = np.arange(len(owners))
        excess = self.excess(left, np.full(len(left), self.usual_charge))
        while len(left):
            worst = pd.Series(excess, left).groupby(owners[left]).idxmax().to_numpy()
            found = self._search(worst)
            lower = found < charges[owners[worst]]
            charges[owners[worst[lower]]] = found[lower]
            governing[owners[worst[lower]]] = worst[lower]
            left = np.setdiff1d(left, worst)
            if len(left):
                excess = self.excess(left, charges[owners[left]])
                left, excess = left[excess > 0], excess[excess > 0]
        if self.fitted.site:
            charges = np.minimum(charges, np.log(self.fitted.site.largest_possible(self.rows[:1])))
        return charges, governing

    def is_beyond_search(self, charges: Floats) -> Bools:
        """Whether each of `largest_charges` is only where the search gave up."""
        return (charges <= self._breaks[0] - _WIDEST) | (charges >= self._breaks[-1] + _WIDEST)

    @property
    def usual_charge(self) -> float:
        return float(np.median(self._breaks))

    @cached_property
    def _breaks(self) -> Floats:
        return self.fitted.bound.breaks(self.at(np.zeros(1, int), np.zeros(1)))[1]

    def _search(self, trials: Ints) -> Floats:
        charges = self._last_under(trials, self.limits.outside[trials])
        open_ = np.flatnonzero(self.limits.inside[trials] > self.limits.outside[trials])
        if len(open_):
            generous = self._last_under(trials[open_], self.limits.inside[trials[open_]])
            charges[open_] = largest_inside(
                charges[open_], generous, lambda at, loads: self.outside(trials[open_[at]], loads)
            )
        return charges

    def _last_under(self, trials: Ints, limits: Floats) -> Floats:
        levels = self.fitted.logs.level(limits) - SAFETY

        def excess(curves: np.ndarray, charges: Floats) -> Floats:
            curves, charges = np.broadcast_arrays(curves, charges)
            bounds = self._bounds(trials[curves.ravel()], charges.ravel())
            return bounds.reshape(curves.shape) - levels[curves]

        breaks = self._breaks
        charges = last_passing(excess, len(trials), breaks, 0.0)
        return charges.clip(breaks[0] - _WIDEST, breaks[-1] + _WIDEST)

    def _bounds(self, trials: Ints, charges: Floats) -> Floats:
        rows = self.at(trials, charges)
        return self.fitted.bound.levels(rows, np.array([self.confidence]))[1][:, 0]


def recorded_shots(fitted: Fitted) -> Floats:
    """The distinct places of the shots on record, in metres."""
    if fitted.records is None:
        return np.empty((0, 2))
    points = fitted.logs.points(fitted.records.X, "shot")
    return np.unique(points[np.isfinite(points[:, 0])], axis=0)
