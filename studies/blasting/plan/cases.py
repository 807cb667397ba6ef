"""Shots tried against receptors, and the largest charges that they allow. Charges are in logs."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
from scipy.special import log_ndtr, ndtr, ndtri

from studies.blasting import policy
from studies.blasting.fitted import Fitted
from studies.blasting.limits.limit import PlannedLimits, largest_inside
from studies.blasting.model.site_model import SiteModel
from studies.blasting.plan.locating import Grounds, Located
from studies.blasting.receptors import nearest_to
from studies.blasting.search import SAFETY, last_passing
from wrf.typing import Bools, Floats, Ints

# JOINED cases: Shots tried against receptors, and the largest charges that they allow. Charges are in logs.

_WIDEST = 12.0  # in logs: how far the search looks past the recorded charges


@dataclass(frozen=True)
class Cases:
    """Each pairs a shot with a receptor, on one of the grounds that it may stand on."""

    fitted: Fitted
    confidence: float
    rows: pd.DataFrame
    receptors: Ints
    distances: Floats
    limits: PlannedLimits
    astray: Bools

    @classmethod
    def of(
        cls, located: Located, grounds: Grounds, shots: Floats, pairs: Ints, confidence: float
    ) -> Self:
        """`pairs` is rows of (position among `shots`, position among `grounds`)."""
        fitted, (shot, ground) = located.fitted, pairs.T
        receptors = grounds.receptors[ground]
        distances = located.distances_from(shots)[shot, receptors]
        told = np.where(grounds.with_shot[ground, None], shots[shot], np.nan)
        rows = fitted.scale.placed(grounds.rows.iloc[ground].reset_index(drop=True), "shot", told)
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

    def at(self, cases: Ints, charges: Floats) -> pd.DataFrame:
        shots = np.column_stack([np.log(self.distances[cases]), charges])
        return self.fitted.scale.moved(self.rows.iloc[cases], shots).reset_index(drop=True)

    def outside(self, cases: Ints, charges: Floats) -> Bools:
        if self.fitted.site is None:
            return np.ones(len(cases), dtype=bool)
        return self.fitted.site.outside(self.at(cases, charges)) | self.astray[cases]

    def limits_at(self, cases: Ints, charges: Floats) -> Floats:
        limits = self.limits.outside[cases]
        if len(open_ := np.flatnonzero(self.limits.inside[cases] > limits)):
            inside = open_[~self.outside(cases[open_], charges[open_])]
            limits[inside] = self.limits.inside[cases[inside]]
        return limits

    def excess(self, cases: Ints, charges: Floats) -> Floats:
        """By how much each bound is over its limit, in logs."""
        limits = self.fitted.scale.level(self.limits_at(cases, charges))
        return self._bounds(cases, charges) - limits

    def largest_charges(self, owners: Ints) -> tuple[Floats, Ints]:
        """For each owner, in order, the charge that all its cases allow and the one that governs.

        Only the case that looks worst is searched. The rest are then tested at its answer.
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

    def _search(self, cases: Ints) -> Floats:
        charges = self._last_under(cases, self.limits.outside[cases])
        open_ = np.flatnonzero(self.limits.inside[cases] > self.limits.outside[cases])
        if len(open_):
            generous = self._last_under(cases[open_], self.limits.inside[cases[open_]])
            charges[open_] = largest_inside(
                charges[open_], generous, lambda at, loads: self.outside(cases[open_[at]], loads)
            )
        return charges

    def _last_under(self, cases: Ints, limits: Floats) -> Floats:
        levels = self.fitted.scale.level(limits) - SAFETY

        def excess(curves: np.ndarray, charges: Floats) -> Floats:
            curves, charges = np.broadcast_arrays(curves, charges)
            bounds = self._bounds(cases[curves.ravel()], charges.ravel())
            return bounds.reshape(curves.shape) - levels[curves]

        breaks = self._breaks
        charges = last_passing(excess, len(cases), breaks, 0.0)
        return charges.clip(breaks[0] - _WIDEST, breaks[-1] + _WIDEST)

    def _bounds(self, cases: Ints, charges: Floats) -> Floats:
        rows = self.at(cases, charges)
        return self.fitted.bound.levels(rows, np.array([self.confidence]))[1][:, 0]


def recorded_shots(fitted: Fitted) -> Floats:
    """The distinct places of the shots on record, in metres."""
    if fitted.records is None:
        return np.empty((0, 2))
    points = fitted.scale.points(fitted.records.X, "shot")
    return np.unique(points[np.isfinite(points[:, 0])], axis=0)


# JOINED chances: The chance that a shot exceeds a limit, at each receptor and at any of them.

_NODES, _FARTHEST = 60, 4.2  # the latter in standard deviations
_MOST_SHARED = 0.9


def chances_of_exceeding(cases: Cases, charge: float) -> tuple[pd.Series, float]:
    """By receptor, and of any.

    A loud blast is loud at every receptor. All else that they share is taken as independent, which
    can only overstate the chance.
    """
    every, model = np.arange(len(cases.rows)), cases.fitted.model
    charges = np.full(len(every), np.log(charge))
    grid = np.union1d(np.linspace(-_FARTHEST, _FARTHEST, 15), ndtri(cases.confidence))
    bounds = cases.fitted.bound.levels(cases.at(every, charges), ndtr(grid))[1]
    limits = cases.fitted.scale.level(cases.limits_at(every, charges))
    scores = np.array([np.interp(*pair, grid) for pair in zip(limits, bounds, strict=True)])
    spreads = (bounds[:, -1] - bounds[:, 0]) / (2 * _FARTHEST)
    worst = pd.Series(scores).groupby(cases.receptors).idxmin()
    of_blast = model.blast_variance if isinstance(model, SiteModel) else 0.0
    shared = np.minimum(of_blast / spreads[worst] ** 2, _MOST_SHARED)
    return pd.Series(ndtr(-scores[worst]), worst.index), chance_of_any(scores[worst], shared)


def chance_of_any(scores: Floats, shared: Floats) -> float:
    """That any standard normal error exceeds its score, when these shares of them are common."""
    common, weights = np.polynomial.hermite_e.hermegauss(_NODES)
    own = (scores - np.outer(common, np.sqrt(shared))) / np.sqrt(1 - shared)
    return float(-np.expm1(log_ndtr(own).sum(axis=1)) @ weights / weights.sum())
