"""The cases that a plan tries, and the charge that each allows. Charges here are logarithms.

A ground is a location whose fitted effect on the readings is assumed for a receptor. A monitored
receptor has its own ground. An unmonitored one is also tried with the loudest locations' grounds.
A case is one shot, one receptor and one ground. It is inside or outside the range of the records,
and a case inside may earn a higher limit. A level here is the logarithm of a reading.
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

_PROBED_DISTANCES = 4
"""The number of distances at which the locations are compared, to find the loudest."""
_TIE = 1e-6
"""Log bounds that are this close count as equal."""
_Z_SCORES = np.linspace(-4.2, 4.2, 15)
"""The z-scores at which the bound is computed, to interpolate the chance of exceeding a limit."""
_QUADRATURE_NODES = 60
_MAX_COMMON_VARIANCE_FRACTION = 0.9
"""At most this fraction of a receptor's error variance is taken to be common to all receptors."""


class Grounds(NamedTuple):
    """Each ground that some receptor may stand on."""

    rows: pd.DataFrame
    """The model's inputs, with nothing in them but a location."""
    receptors: Ints
    """The index of the receptor that each ground is tried for."""
    uses_shot_place: Bools
    """Whether the model is given the shot's coordinates, and so allows for the path from there."""


def possible_grounds(
    matched: MatchedReceptors, shots: Floats, distances: Floats, confidence: float
) -> Grounds:
    """The grounds to try for shots near these coordinates and distances, for limited receptors."""
    fitted, is_limited = matched.fitted, matched.receptors.is_limited
    names, monitor_points = monitored_places(fitted)
    limited = np.flatnonzero(is_limited)
    near_a_monitor = limited[matched.monitored[limited] == "nearby"]
    neighbours = nearest_to(matched.points[near_a_monitor], monitor_points)[0]
    rows = _rows_at(
        fitted,
        np.append(matched.locations.to_numpy()[limited], np.array(names, dtype=object)[neighbours]),
        np.vstack([matched.spots[limited], monitor_points[neighbours]]),
    )
    receptors = np.append(limited, near_a_monitor)
    is_placed = rows.notna().any(axis=1).to_numpy() | (not names)
    unmonitored = limited[matched.monitored[limited] != "yes"]
    if not (len(unmonitored) and names):
        return Grounds(rows, receptors, is_placed)
    worst_rows, uses_shot_place = _worst_locations(
        fitted, shots, distances[:, unmonitored], confidence
    )
    worst_indices = np.tile(np.arange(len(worst_rows)), len(unmonitored))
    # A row with no place would be tried at every location. The worst locations replace such rows.
    return Grounds(
        pd.concat([rows[is_placed], worst_rows.iloc[worst_indices]], ignore_index=True),
        np.append(receptors[is_placed], unmonitored.repeat(len(worst_rows))),
        np.append(is_placed[is_placed], uses_shot_place[worst_indices]),
    )


@dataclass(frozen=True)
class Cases:
    """Arrays have an entry for each case. Methods take indices of cases, and a charge for each."""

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
        ground_indices: Ints | None = None,
    ) -> Self:
        """`ground_indices` has a row for each shot. By default, one shot tries every ground."""
        ground_indices = (
            np.arange(len(grounds.rows))[None] if ground_indices is None else ground_indices
        )
        shot, ground = np.arange(len(shots)).repeat(ground_indices.shape[1]), ground_indices.ravel()
        fitted, receptors = matched.fitted, grounds.receptors[ground]
        distances = matched.distances_from(shots)[shot, receptors]
        shot_points = np.where(grounds.uses_shot_place[ground, None], shots[shot], np.nan)
        rows = fitted.scale.placed(
            grounds.rows.iloc[ground].reset_index(drop=True), "shot", shot_points
        )
        limits = np.empty((2, len(ground)))
        for receptor in np.unique(receptors):
            of_receptor, limit = receptors == receptor, matched.receptors.limits[receptor]
            limits[:, of_receptor] = limit.planned(
                distances[of_receptor], matched.bands[receptors[of_receptor]]
            )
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
        """Sorted charges. The bound has no local maximum between two neighbours."""
        return self.fitted.bound.breaks(self.rows_at(np.zeros(1, int), np.zeros(1)))[1]

    def rows_at(self, cases: Ints, charges: Floats) -> pd.DataFrame:
        log_inputs = np.column_stack([np.log(self.distances[cases]), charges])
        return self.fitted.scale.moved(self.rows.iloc[cases], log_inputs).reset_index(drop=True)

    def is_outside(self, cases: Ints, charges: Floats) -> Bools:
        return self.fitted.is_outside(self.rows_at(cases, charges)) | self.is_far_from_shots[cases]

    def limits_at(self, cases: Ints, charges: Floats) -> Floats:
        limits = self.limits.outside[cases]
        if len(higher_inside := np.flatnonzero(self.limits.inside[cases] > limits)):
            inside = higher_inside[~self.is_outside(cases[higher_inside], charges[higher_inside])]
            limits[inside] = self.limits.inside[cases[inside]]
        return limits

    def excess_at_middle_charge(self) -> Floats:
        all_cases = np.arange(len(self.rows))
        return self._excess(all_cases, np.full(len(all_cases), np.median(self.breaks)))

    def largest_charges(self, groups: Ints) -> tuple[Floats, Ints]:
        """For each group in order, the charge that all its cases allow and the case that governs.

        The search is run for the case that is most over its limit. The other cases are tested at
        the resulting charge, and any that fail there are searched in the same way.
        """
        groups = np.unique(groups, return_inverse=True)[1]
        charges, governing = np.full(groups.max() + 1, np.inf), np.zeros(groups.max() + 1, int)
        remaining, excess = np.arange(len(groups)), self.excess_at_middle_charge()
        while len(remaining):
            worst_cases = (
                pd.Series(excess, remaining).groupby(groups[remaining]).idxmax().to_numpy()
            )
            searched_charges = self._search(worst_cases)
            is_lower = searched_charges < charges[groups[worst_cases]]
            charges[groups[worst_cases[is_lower]]] = searched_charges[is_lower]
            governing[groups[worst_cases[is_lower]]] = worst_cases[is_lower]
            if len(remaining := np.setdiff1d(remaining, worst_cases)):
                excess = self._excess(remaining, charges[groups[remaining]])
                remaining, excess = remaining[excess > 0], excess[excess > 0]
        return np.minimum(charges, np.log(self.fitted.largest_possible(self.rows[:1]))), governing

    @property
    def search_ends(self) -> tuple[float, float]:
        """The smallest and the largest charge that is searched. Reaching either means failure."""
        return self.breaks[0] - SEARCH_REACH, self.breaks[-1] + SEARCH_REACH

    def chances_of_exceeding(self, charge: float) -> tuple[pd.Series, float]:
        """The chance at each receptor, and at any of them.

        The blast effect is common to all receptors. Their other errors are taken as independent,
        which can only overstate the chance.
        """
        all_cases, model = np.arange(len(self.rows)), self.fitted.model
        charges = np.full(len(all_cases), charge)
        score_grid = np.union1d(_Z_SCORES, ndtri(self.confidence))
        bounds = self.fitted.bound.levels(self.rows_at(all_cases, charges), ndtr(score_grid))[1]
        limits = self.fitted.scale.level(self.limits_at(all_cases, charges))
        scores = np.array(
            [np.interp(*pair, score_grid) for pair in zip(limits, bounds, strict=True)]
        )
        sds = (bounds[:, -1] - bounds[:, 0]) / np.ptp(_Z_SCORES)
        worst_cases = pd.Series(scores).groupby(self.receptors).idxmin()
        blast_variance = model.blast_variance if isinstance(model, SiteModel) else 0.0
        common_fractions = np.minimum(
            blast_variance / sds[worst_cases] ** 2, _MAX_COMMON_VARIANCE_FRACTION
        )
        return pd.Series(ndtr(-scores[worst_cases]), worst_cases.index), chance_of_any(
            scores[worst_cases], common_fractions
        )

    def _search(self, case_indices: Ints) -> Floats:
        def largest_under(subset: Ints, limits: Floats) -> Floats:
            cases, levels = case_indices[subset], self.fitted.scale.level(limits)
            log_charges = last_passing(
                lambda at, logs: self._bounds(cases[at], logs), levels, self.breaks
            )
            return log_charges.clip(*self.search_ends)

        def is_outside(subset: Ints, charges: Floats) -> Bools:
            return self.is_outside(case_indices[subset], charges)

        limits = PlannedLimits(self.limits.inside[case_indices], self.limits.outside[case_indices])
        return largest_charges(largest_under, is_outside, limits)

    def _excess(self, cases: Ints, charges: Floats) -> Floats:
        """By how much each bound is over its limit, in logs."""
        limits = self.fitted.scale.level(self.limits_at(cases, charges))
        return self._bounds(cases, charges) - limits

    def _bounds(self, cases: Ints, charges: Floats) -> Floats:
        rows = self.rows_at(cases, charges)
        return self.fitted.bound.levels(rows, np.array([self.confidence]))[1][:, 0]


def chance_of_any(scores: Floats, common_fractions: Floats) -> float:
    """The chance that any of some standard normal errors exceeds its score.

    `common_fractions` is the fraction of each error's variance that comes from one common factor.
    The factor is integrated out by Gauss–Hermite quadrature.
    """
    factor_values, weights = np.polynomial.hermite_e.hermegauss(_QUADRATURE_NODES)
    conditional_scores = (scores - np.outer(factor_values, np.sqrt(common_fractions))) / np.sqrt(
        1 - common_fractions
    )
    return float(-np.expm1(log_ndtr(conditional_scores).sum(axis=1)) @ weights / weights.sum())


def _rows_at(fitted: FittedSite, names: np.ndarray, monitor_points: Floats) -> pd.DataFrame:
    scale = fitted.scale
    location_column = {scale.location: names} if scale.location else {}
    rows = scale.placed(
        pd.DataFrame(location_column, range(len(monitor_points))), "monitor", monitor_points
    )
    return as_inputs(rows, scale.schema, [])


def _worst_locations(
    fitted: FittedSite, shots: Floats, distances: Floats, confidence: float
) -> tuple[pd.DataFrame, Bools]:
    """The locations that read highest somewhere in the range of `distances`.

    They are found for a shot with no coordinates, and for each of `shots`. The second result is
    true for the locations that were found with the coordinates of one of `shots`.
    """
    scale, laws = fitted.scale, fitted.require_site().laws
    names, monitor_points = monitored_places(fitted)
    # The last row is new ground, which may be louder than any that was monitored.
    names_or_nan = np.array([*names, np.nan], dtype=object)
    places = _rows_at(fitted, names_or_nan, np.vstack([monitor_points, [np.nan, np.nan]]))
    probed_distances = np.unique(
        np.log(np.geomspace(distances.min(), distances.max(), _PROBED_DISTANCES))
    )
    probes = places.iloc[np.tile(np.arange(len(places)), len(probed_distances))]
    charges = np.full(len(probes), (laws.least[1] + laws.most[1]) / 2)
    probes = scale.moved(probes, np.column_stack([probed_distances.repeat(len(places)), charges]))
    placed_shots = shots[np.isfinite(shots).all(axis=1) & bool(scale.coordinates("shot"))]
    worst_pairs, is_new_ground = set(), probes.index.to_numpy() == len(names)
    for shot in [np.full(2, np.nan), *placed_shots]:
        rows = scale.placed(probes, "shot", np.where(is_new_ground[:, None], np.nan, shot))
        bounds = fitted.bound.levels(rows, np.array([confidence]))[1].reshape(
            len(probed_distances), -1
        )
        # New ground loses a tie. It has no known path, so it competes only if the shot is unplaced.
        bounds[:, -1] -= _TIE if np.isnan(shot[0]) else np.inf
        worst_pairs |= {(place, np.isfinite(shot[0])) for place in bounds.argmax(axis=1).tolist()}
    location_indices, uses_shot_place = map(np.array, zip(*sorted(worst_pairs), strict=True))
    return places.iloc[location_indices], uses_shot_place
