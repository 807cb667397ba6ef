"""The cases that a plan tries, and the charge that each allows. Charges here are logarithms.

A case is one shot and one receptor, on one ground that the receptor may stand on. A monitored
receptor stands on its own ground. Any other is also tried on the ground of the worst locations.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from scipy.special import log_ndtr, ndtr, ndtri

from studies.answers.rows import as_inputs
from studies.blasting import policy
from studies.blasting.charge import SEARCH_REACH, largest_charges, last_passing
from studies.blasting.fitted import FittedSite
from studies.blasting.limits.limit import PlannedLimits
from studies.blasting.model.site_model import SiteModel
from studies.blasting.plan.question import MatchedReceptors, monitored_places
from studies.blasting.receptors import nearest_to
from wrf.typing import Bools, Floats, Ints

_PROBED_DISTANCES, _TIE = 4, 1e-6
_SCORES = np.linspace(-4.2, 4.2, 15)
"""The normal scores at which the bound is worked out, to interpolate a chance."""
_QUADRATURE_NODES, _HIGHEST_SHARED_VARIANCE = 60, 0.9


class Grounds(NamedTuple):
    """Each ground that some receptor may stand on."""

    rows: pd.DataFrame
    """The model's inputs, with nothing in them but a location."""
    receptors: Ints
    uses_shot_place: Bools
    """Whether the model is told where the shot is, and so allows for the path from there."""


def possible_grounds(
    matched: MatchedReceptors, shots: Floats, distances: Floats, confidence: float
) -> Grounds:
    """For shots at about these places and distances. A receptor with no limit has no ground."""
    fitted, is_limited = matched.fitted, matched.receptors.is_limited
    names, spots = monitored_places(fitted)
    own = np.flatnonzero(is_limited)
    near = own[matched.monitored[own] == "nearby"]
    neighbours = nearest_to(matched.points[near], spots)[0]
    rows = _rows_at(
        fitted,
        np.append(matched.locations.to_numpy()[own], np.array(names, dtype=object)[neighbours]),
        np.vstack([matched.spots[own], spots[neighbours]]),
    )
    receptors, is_placed = np.append(own, near), rows.notna().any(axis=1).to_numpy() | (not names)
    unmonitored = own[matched.monitored[own] != "yes"]
    if not (len(unmonitored) and names):
        return Grounds(rows, receptors, is_placed)
    worst, uses_shot_place = _worst_locations(fitted, shots, distances[:, unmonitored], confidence)
    each = np.tile(np.arange(len(worst)), len(unmonitored))
    # A row with no place would be tried at every location, which `worst` has done already.
    return Grounds(
        pd.concat([rows[is_placed], worst.iloc[each]], ignore_index=True),
        np.append(receptors[is_placed], unmonitored.repeat(len(worst))),
        np.append(is_placed[is_placed], uses_shot_place[each]),
    )


@dataclass(frozen=True)
class Cases:
    """Arrays have an entry for each case. Methods take the positions of some, and their charges."""

    fitted: FittedSite
    confidence: float
    rows: pd.DataFrame
    receptors: Ints
    distances: Floats
    limits: PlannedLimits
    is_far_from_shots: Bools
    """Whether the shot is far from every shot on record."""

    @classmethod
    def of(
        cls,
        matched: MatchedReceptors,
        grounds: Grounds,
        shots: Floats,
        confidence: float,
        chosen: Ints | None = None,
    ) -> Self:
        """`chosen` has a row for each shot, with the grounds to try. One shot is tried on all."""
        chosen = np.arange(len(grounds.rows))[None] if chosen is None else chosen
        shot, ground = np.arange(len(shots)).repeat(chosen.shape[1]), chosen.ravel()
        fitted, receptors = matched.fitted, grounds.receptors[ground]
        distances = matched.distances_from(shots)[shot, receptors]
        places = np.where(grounds.uses_shot_place[ground, None], shots[shot], np.nan)
        rows = fitted.scale.placed(grounds.rows.iloc[ground].reset_index(drop=True), "shot", places)
        limits = np.empty((2, len(ground)))
        for receptor in np.unique(receptors):
            own, limit = receptors == receptor, matched.receptors.limits[receptor]
            limits[:, own] = limit.planned(distances[own], matched.bands[receptors[own]])
        gaps = nearest_to(shots, fitted.recorded_shots)[1][shot]
        return cls(
            fitted,
            confidence,
            rows.assign(**matched.settings),
            receptors,
            distances,
            PlannedLimits(*limits),
            np.isfinite(gaps) & (gaps > policy.FAR_FROM_RECORDED_SHOTS),
        )

    @cached_property
    def breaks(self) -> Floats:
        """The charges between which the bound has no peak."""
        return self.fitted.bound.breaks(self.rows_at(np.zeros(1, int), np.zeros(1)))[1]

    def rows_at(self, cases: Ints, charges: Floats) -> pd.DataFrame:
        shots = np.column_stack([np.log(self.distances[cases]), charges])
        return self.fitted.scale.moved(self.rows.iloc[cases], shots).reset_index(drop=True)

    def is_outside(self, cases: Ints, charges: Floats) -> Bools:
        return self.fitted.is_outside(self.rows_at(cases, charges)) | self.is_far_from_shots[cases]

    def limits_at(self, cases: Ints, charges: Floats) -> Floats:
        limits = self.limits.outside[cases]
        if len(higher := np.flatnonzero(self.limits.inside[cases] > limits)):
            inside = higher[~self.is_outside(cases[higher], charges[higher])]
            limits[inside] = self.limits.inside[cases[inside]]
        return limits

    def excess_at_usual_charge(self) -> Floats:
        every = np.arange(len(self.rows))
        return self._excess(every, np.full(len(every), np.median(self.breaks)))

    def largest_charges(self, groups: Ints) -> tuple[Floats, Ints]:
        """For each group in order, the charge that all its cases allow and the case that governs.

        Only the case that looks worst is searched. The rest are then tested at its answer.
        """
        groups = np.unique(groups, return_inverse=True)[1]
        charges, governing = np.full(groups.max() + 1, np.inf), np.zeros(groups.max() + 1, int)
        left, excess = np.arange(len(groups)), self.excess_at_usual_charge()
        while len(left):
            worst = pd.Series(excess, left).groupby(groups[left]).idxmax().to_numpy()
            found = self._search(worst)
            is_lower = found < charges[groups[worst]]
            charges[groups[worst[is_lower]]] = found[is_lower]
            governing[groups[worst[is_lower]]] = worst[is_lower]
            if len(left := np.setdiff1d(left, worst)):
                excess = self._excess(left, charges[groups[left]])
                left, excess = left[excess > 0], excess[excess > 0]
        return np.minimum(charges, np.log(self.fitted.largest_possible(self.rows[:1]))), governing

    @property
    def search_ends(self) -> tuple[float, float]:
        """The smallest and the largest charge that is searched. Neither is a true answer."""
        return self.breaks[0] - SEARCH_REACH, self.breaks[-1] + SEARCH_REACH

    def chances_of_exceeding(self, charge: float) -> tuple[pd.Series, float]:
        """The chance at each receptor, and at any of them.

        A loud blast is loud at every receptor. All else that the receptors share is taken as
        independent, which can only overstate the chance.
        """
        every, model = np.arange(len(self.rows)), self.fitted.model
        charges, grid = np.full(len(every), charge), np.union1d(_SCORES, ndtri(self.confidence))
        bounds = self.fitted.bound.levels(self.rows_at(every, charges), ndtr(grid))[1]
        limits = self.fitted.scale.level(self.limits_at(every, charges))
        scores = np.array([np.interp(*pair, grid) for pair in zip(limits, bounds, strict=True)])
        sds = (bounds[:, -1] - bounds[:, 0]) / np.ptp(_SCORES)
        worst = pd.Series(scores).groupby(self.receptors).idxmin()
        blast_variance = model.blast_variance if isinstance(model, SiteModel) else 0.0
        shared = np.minimum(blast_variance / sds[worst] ** 2, _HIGHEST_SHARED_VARIANCE)
        return pd.Series(ndtr(-scores[worst]), worst.index), chance_of_any(scores[worst], shared)

    def _search(self, chosen: Ints) -> Floats:
        def largest_under(positions: Ints, limits: Floats) -> Floats:
            cases, levels = chosen[positions], self.fitted.scale.level(limits)
            found = last_passing(
                lambda at, logs: self._bounds(cases[at], logs), levels, self.breaks
            )
            return found.clip(*self.search_ends)

        def is_outside(positions: Ints, charges: Floats) -> Bools:
            return self.is_outside(chosen[positions], charges)

        limits = PlannedLimits(self.limits.inside[chosen], self.limits.outside[chosen])
        return largest_charges(largest_under, is_outside, limits)

    def _excess(self, cases: Ints, charges: Floats) -> Floats:
        """By how much each bound is over its limit, in logs."""
        limits = self.fitted.scale.level(self.limits_at(cases, charges))
        return self._bounds(cases, charges) - limits

    def _bounds(self, cases: Ints, charges: Floats) -> Floats:
        rows = self.rows_at(cases, charges)
        return self.fitted.bound.levels(rows, np.array([self.confidence]))[1][:, 0]


def chance_of_any(scores: Floats, shared: Floats) -> float:
    """The chance that any of some standard normal errors exceeds its score.

    `shared` is the share of each error's variance that comes from one common factor. The factor
    is integrated out by Gauss–Hermite quadrature.
    """
    common, weights = np.polynomial.hermite_e.hermegauss(_QUADRATURE_NODES)
    own = (scores - np.outer(common, np.sqrt(shared))) / np.sqrt(1 - shared)
    return float(-np.expm1(log_ndtr(own).sum(axis=1)) @ weights / weights.sum())


def _rows_at(fitted: FittedSite, names: np.ndarray, spots: Floats) -> pd.DataFrame:
    scale = fitted.scale
    named = {scale.location: names} if scale.location else {}
    rows = scale.placed(pd.DataFrame(named, range(len(spots))), "monitor", spots)
    return as_inputs(rows, scale.schema, [])


def _worst_locations(
    fitted: FittedSite, shots: Floats, distances: Floats, confidence: float
) -> tuple[pd.DataFrame, Bools]:
    """The locations that read highest somewhere in the range of `distances`.

    They are found for a shot at no particular place, and for each of `shots`. The second array
    says which were found for one of `shots`.
    """
    scale, laws = fitted.scale, fitted.require_site().laws
    names, spots = monitored_places(fitted)
    # The last row is new ground, which may be louder than any that was monitored.
    names_or_nan = np.array([*names, np.nan], dtype=object)
    places = _rows_at(fitted, names_or_nan, np.vstack([spots, [np.nan, np.nan]]))
    probed = np.unique(np.log(np.geomspace(distances.min(), distances.max(), _PROBED_DISTANCES)))
    probes = places.iloc[np.tile(np.arange(len(places)), len(probed))]
    charges = np.full(len(probes), (laws.least[1] + laws.most[1]) / 2)
    probes = scale.moved(probes, np.column_stack([probed.repeat(len(places)), charges]))
    placed_shots = shots[np.isfinite(shots).all(axis=1) & bool(scale.coordinates("shot"))]
    worst, is_new_ground = set(), probes.index.to_numpy() == len(names)
    for shot in [np.full(2, np.nan), *placed_shots]:
        rows = scale.placed(probes, "shot", np.where(is_new_ground[:, None], np.nan, shot))
        bounds = fitted.bound.levels(rows, np.array([confidence]))[1].reshape(len(probed), -1)
        # New ground loses a tie. It has no path from the shot, so it counts only for no place.
        bounds[:, -1] -= _TIE if np.isnan(shot[0]) else np.inf
        worst |= {(place, np.isfinite(shot[0])) for place in bounds.argmax(axis=1).tolist()}
    chosen, uses_shot_place = map(np.array, zip(*sorted(worst), strict=True))
    return places.iloc[chosen], uses_shot_place
