"""The cases that a plan tries, and the charge that each allows.

A ground is a location whose fitted effect on the readings is assumed for a receptor. A monitored
receptor has its own ground. An unmonitored one is also tried with the loudest locations' grounds.
A case is one shot, one receptor and one ground. A case that is inside the records, which means like
the shots on record, may earn a higher limit.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri

from studies.answers.rows import as_inputs
from studies.blasting import policy
from studies.blasting.charge import (
    SEARCH_REACH,
    largest_log_charges,
    last_passing,
    scores_of_limits,
)
from studies.blasting.fitted import FittedSite
from studies.blasting.limits.limit import PlannedLimits
from studies.blasting.model.site_model import SiteModel
from studies.blasting.plan.question import MatchedReceptors, monitor_points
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
    uses_shot_point: Bools
    """Whether the model is given the shot's coordinates, and so allows for the path from there."""


def possible_grounds(
    matched: MatchedReceptors, shots: Floats, distances: Floats, confidence: float
) -> Grounds:
    """The grounds of the receptors that have a limit, for shots near these points and distances."""
    fitted, limited = matched.fitted, np.flatnonzero(matched.receptors.is_limited)
    rows = _rows_at(fitted, matched.locations.to_numpy()[limited], matched.model_points[limited])
    unmonitored = limited[matched.monitored[limited] != "yes"]
    if not len(unmonitored) or not len(monitor_points(fitted)):
        return Grounds(rows, limited, np.ones(len(rows), dtype=bool))
    loudest, uses_shot_point = _loudest_grounds(
        fitted, shots, distances[:, unmonitored], confidence
    )
    copies = np.tile(np.arange(len(loudest)), len(unmonitored))
    # A row with no place would be tried at every location. The loudest ones replace it, for speed.
    is_placed = rows.notna().any(axis=1).to_numpy()
    return Grounds(
        pd.concat([rows[is_placed], loudest.iloc[copies]], ignore_index=True),
        np.append(limited[is_placed], unmonitored.repeat(len(loudest))),
        np.append(np.ones(is_placed.sum(), dtype=bool), uses_shot_point[copies]),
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
        if ground_indices is None:
            ground_indices = np.arange(len(grounds.rows))[None]
        shot, ground = np.arange(len(shots)).repeat(ground_indices.shape[1]), ground_indices.ravel()
        fitted, receptors = matched.fitted, grounds.receptors[ground]
        distances = matched.distances_from(shots)[shot, receptors]
        shot_points = np.where(grounds.uses_shot_point[ground, None], shots[shot], np.nan)
        rows = grounds.rows.iloc[ground].assign(**matched.design)
        rows = fitted.scale.placed(rows, "shot", shot_points)
        limits, bands = np.empty((2, len(rows))), matched.bands[receptors]
        for receptor in np.unique(receptors):
            is_its_case, limit = receptors == receptor, matched.receptors.limits[receptor]
            limits[:, is_its_case] = limit.planned(distances[is_its_case], bands[is_its_case])
        gaps = nearest_to(shots, fitted.recorded_shots)[1][shot]
        is_far = np.isfinite(gaps) & (gaps > policy.FAR_FROM_RECORDED_SHOTS)
        return cls(fitted, confidence, rows, receptors, distances, PlannedLimits(*limits), is_far)

    @cached_property
    def breaks(self) -> Floats:
        """Sorted log charges. The bound has no local maximum between two neighbours."""
        return self.fitted.bound.breaks(self.rows_at(np.zeros(1, int), np.zeros(1)))[1]

    @property
    def search_ends(self) -> tuple[float, float]:
        """The least and the greatest log charge that is searched. Reaching either is a failure."""
        return self.breaks[0] - SEARCH_REACH, self.breaks[-1] + SEARCH_REACH

    def rows_at(self, cases: Ints, log_charges: Floats) -> pd.DataFrame:
        log_shots = np.column_stack([np.log(self.distances[cases]), log_charges])
        return self.fitted.scale.moved(self.rows.iloc[cases], log_shots).reset_index(drop=True)

    def is_outside(self, cases: Ints, log_charges: Floats) -> Bools:
        is_unlike_records = self.fitted.is_outside(self.rows_at(cases, log_charges))
        return is_unlike_records | self.is_far_from_shots[cases]

    def limits_at(self, cases: Ints, log_charges: Floats) -> Floats:
        outside = self.limits.inside[cases] > self.limits.outside[cases]
        if outside.any():  # the slow test is made only for the cases in which it matters
            outside[outside] = self.is_outside(cases[outside], log_charges[outside])
        return self.limits.take(cases).where(outside)

    def excess_at_middle_charge(self) -> Floats:
        all_cases = np.arange(len(self.rows))
        return self._excess(all_cases, np.full(len(all_cases), np.median(self.breaks)))

    def largest_log_charges(self, groups: Ints) -> tuple[Floats, Ints]:
        """For each group in order, what all its cases allow, and the case that governs.

        The search is run for the case that is most over its limit. The other cases are tested at
        the resulting charge, and any that fail there are searched in the same way.
        """
        allowed = pd.Series(np.inf, range(len(groups)))
        remaining, excess = np.arange(len(groups)), self.excess_at_middle_charge()
        while len(remaining):
            worst = pd.Series(excess, remaining).groupby(groups[remaining]).idxmax().to_numpy()
            allowed[worst] = self._search(worst)
            if len(remaining := np.setdiff1d(remaining, worst)):
                least_in_group = allowed.groupby(groups).transform("min").to_numpy()
                excess = self._excess(remaining, least_in_group[remaining])
                remaining, excess = remaining[excess > 0], excess[excess > 0]
        governing = allowed.groupby(groups).idxmin().to_numpy()
        total_explosive = self.fitted.total_explosive(self.rows[:1])
        return np.minimum(allowed.to_numpy()[governing], np.log(total_explosive)), governing

    def chances_of_exceeding(self, log_charge: float) -> tuple[pd.Series, float]:
        """The chance at each receptor, and at any of them.

        The blast effect is common to all receptors. Their other errors are taken as independent,
        which can only overstate the chance.
        """
        all_cases, log_charges = np.arange(len(self.rows)), np.full(len(self.rows), log_charge)
        score_grid = np.union1d(_Z_SCORES, ndtri(self.confidence))
        bounds = self.fitted.bound.levels(self.rows_at(all_cases, log_charges), ndtr(score_grid))[1]
        log_limits = self.fitted.scale.level(self.limits_at(all_cases, log_charges))
        scores = scores_of_limits(log_limits, bounds, score_grid)
        worst = pd.Series(scores).groupby(self.receptors).idxmin()
        sds = (bounds[worst, -1] - bounds[worst, 0]) / np.ptp(_Z_SCORES)
        model = self.fitted.model
        blast_variance = model.blast_variance if isinstance(model, SiteModel) else 0.0
        common_fractions = np.minimum(blast_variance / sds**2, _MAX_COMMON_VARIANCE_FRACTION)
        by_receptor = pd.Series(ndtr(-scores[worst]), worst.index)
        return by_receptor, chance_of_any(scores[worst], common_fractions)

    def _search(self, searched: Ints) -> Floats:
        def largest_under(subset: Ints, limits: Floats) -> Floats:
            cases, log_limits = searched[subset], self.fitted.scale.level(limits)
            log_charges = last_passing(
                lambda indices, tried: self._bounds(cases[indices], tried), log_limits, self.breaks
            )
            return log_charges.clip(*self.search_ends)

        def is_outside(subset: Ints, log_charges: Floats) -> Bools:
            return self.is_outside(searched[subset], log_charges)

        return largest_log_charges(largest_under, is_outside, self.limits.take(searched))

    def _excess(self, cases: Ints, log_charges: Floats) -> Floats:
        """By how much each bound is over its limit, in logs."""
        log_limits = self.fitted.scale.level(self.limits_at(cases, log_charges))
        return self._bounds(cases, log_charges) - log_limits

    def _bounds(self, cases: Ints, log_charges: Floats) -> Floats:
        rows = self.rows_at(cases, log_charges)
        return self.fitted.bound.levels(rows, np.array([self.confidence]))[1][:, 0]


def chance_of_any(scores: Floats, common_fractions: Floats) -> float:
    """The chance that any of some standard normal errors exceeds its score.

    `common_fractions` is the fraction of each error's variance that comes from one common factor.
    The factor is integrated out by Gauss–Hermite quadrature.
    """
    factor_values, weights = np.polynomial.hermite_e.hermegauss(_QUADRATURE_NODES)
    common_errors = np.outer(factor_values, np.sqrt(common_fractions))
    conditional_scores = (scores - common_errors) / np.sqrt(1 - common_fractions)
    return float(np.average(1 - ndtr(conditional_scores).prod(axis=1), weights=weights))


def _rows_at(fitted: FittedSite, names: np.ndarray, points: Floats) -> pd.DataFrame:
    """The model's inputs for monitors with these names and coordinates, and nothing else."""
    scale = fitted.scale
    rows = pd.DataFrame({scale.location: names} if scale.location else {}, range(len(points)))
    return as_inputs(scale.placed(rows, "monitor", points), scale.schema, [])


def _loudest_grounds(
    fitted: FittedSite, shots: Floats, distances: Floats, confidence: float
) -> tuple[pd.DataFrame, Bools]:
    """The locations that read highest somewhere in the range of `distances`.

    They are found for a shot with no coordinates, and for each of `shots`. The second result is
    true for the locations that were found with the coordinates of one of `shots`.
    """
    scale, laws, monitors = fitted.scale, fitted.require_site().laws, monitor_points(fitted)
    # The last row is new ground, which may be louder than any that was monitored.
    names = np.array([*monitors.index, np.nan], dtype=object)
    grounds = _rows_at(fitted, names, np.vstack([monitors, [np.nan, np.nan]]))
    probed_distances = np.unique(np.geomspace(distances.min(), distances.max(), _PROBED_DISTANCES))
    probes = grounds.iloc[np.tile(np.arange(len(grounds)), len(probed_distances))].copy()
    probes[scale.distance] = probed_distances.repeat(len(grounds))
    probes[scale.charge] = np.exp((laws.least[1] + laws.most[1]) / 2)
    placed_shots = shots[np.isfinite(shots[:, 0])] if scale.coordinates("shot") else shots[:0]
    loudest, is_new_ground = set(), probes.index.to_numpy() == len(monitors)
    for shot in [np.full(2, np.nan), *placed_shots]:
        has_point = np.isfinite(shot[0])
        rows = scale.placed(probes, "shot", np.where(is_new_ground[:, None], np.nan, shot))
        bounds = fitted.bound.levels(rows, np.array([confidence]))[1].reshape(-1, len(grounds))
        # New ground has no known path, so it competes only if the shot is unplaced. It loses a tie,
        # since its bound is the slowest to compute.
        bounds[:, -1] -= np.inf if has_point else _TIE
        loudest |= {(ground, has_point) for ground in bounds.argmax(axis=1).tolist()}
    indices, uses_shot_point = map(np.array, zip(*sorted(loudest), strict=True))
    return grounds.iloc[indices], uses_shot_point
