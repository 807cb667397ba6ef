"""The cases that a plan tries, and the charge that each allows.

A ground is a location whose fitted effect on the readings is assumed for a receptor. A monitored
receptor has its own ground. An unmonitored one is also tried with the grounds of the locations that
read loudest, and of any monitor nearby. A case is one shot, one receptor and one ground. A case is
"inside" if it is like the shots on record, and may then have a higher limit than one "outside".
The bound is the upper confidence bound on a reading, and its logarithm is what is compared.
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

_PROBE_COUNT = 4
"""The number of distances at which the locations are compared, to find the loudest."""
_TIE_TOLERANCE = 1e-6
"""Log bounds that are this close count as equal."""
_Z_SCORES = np.linspace(-4.2, 4.2, 15)
"""The z-scores at which the bound is computed, to interpolate the chance of exceeding a limit."""
_QUADRATURE_NODES = 60
_MAX_COMMON_VARIANCE_FRACTION = 0.9
"""At most this fraction of a receptor's error variance is taken to be common to all receptors."""


class Grounds(NamedTuple):
    """Each ground that some receptor may stand on."""

    rows: pd.DataFrame
    """The model's inputs, blank except for a location's name and coordinates."""
    receptor_indices: Ints
    """The index of the receptor that each ground is tried for."""
    uses_shot_point: Bools
    """Whether the model is given the shot's coordinates, and so allows for the path from there."""


def possible_grounds(
    matched: MatchedReceptors, shots: Floats, distances: Floats, confidence: float
) -> Grounds:
    """The grounds of the receptors that have a limit.

    `shots` are (east, north) rows, and `distances` has a column for each receptor. Together they
    span the range over which the loudest locations are sought.
    """
    fitted, monitors = matched.fitted, monitor_points(matched.fitted)
    # `limited`, `unmonitored` and `near_a_monitor` hold indices of receptors.
    limited = np.flatnonzero(matched.receptors.is_limited)
    unmonitored = limited[matched.monitored[limited] != "yes"]
    rows = _rows_at(fitted, matched.locations.to_numpy()[limited], matched.model_points[limited])
    if not len(unmonitored) or not len(monitors):
        return Grounds(rows, limited, np.ones(len(rows), dtype=bool))
    # A row with no name or coordinates would be tried at every location, which is slow. The
    # loudest locations replace it.
    has_name_or_point = rows.notna().any(axis=1).to_numpy()
    # A nearby monitor's ground is tried too, since the search for the loudest locations uses only
    # a few distances and one charge, and so may miss it.
    near_a_monitor = limited[matched.monitored[limited] == "nearby"]
    neighbours = monitors.iloc[nearest_to(matched.points[near_a_monitor], monitors.to_numpy())[0]]
    neighbour_rows = _rows_at(fitted, neighbours.index.to_numpy(), neighbours.to_numpy())
    receptor_of_row = np.append(limited[has_name_or_point], near_a_monitor)
    loudest, uses_shot_point = _loudest_grounds(
        fitted, shots, distances[:, unmonitored], confidence
    )
    loudest_indices = np.tile(np.arange(len(loudest)), len(unmonitored))
    tables = [rows[has_name_or_point], neighbour_rows, loudest.iloc[loudest_indices]]
    return Grounds(
        pd.concat([each for each in tables if len(each)], ignore_index=True),
        np.append(receptor_of_row, unmonitored.repeat(len(loudest))),
        np.append(np.ones(len(receptor_of_row), dtype=bool), uses_shot_point[loudest_indices]),
    )


@dataclass(frozen=True)
class Cases:
    """Arrays have an entry for each case. A parameter named `cases` holds indices of cases."""

    fitted: FittedSite
    confidence: float
    rows: pd.DataFrame
    """The model's inputs, except the distance and the charge, which `rows_at` fills in."""
    receptor_indices: Ints
    distances: Floats
    limits: PlannedLimits
    is_far_from_shots: Bools
    """Whether the shot is far from every recorded one. False if either lacks coordinates."""

    @classmethod
    def of(
        cls,
        matched: MatchedReceptors,
        grounds: Grounds,
        shots: Floats,
        confidence: float,
        ground_indices: Ints | None = None,
    ) -> Self:
        """`ground_indices` has a row for each shot, of the grounds to try for it.

        Without it, there must be just one shot, and every ground is tried.
        """
        if ground_indices is None:
            ground_indices = np.arange(len(grounds.rows))[None]
        shot_of_case = np.arange(len(shots)).repeat(ground_indices.shape[1])
        ground_of_case = ground_indices.ravel()
        receptor_of_case = grounds.receptor_indices[ground_of_case]
        distances = matched.distances_from(shots)[shot_of_case, receptor_of_case]
        uses_shot_point = grounds.uses_shot_point[ground_of_case, None]
        shot_points = np.where(uses_shot_point, shots[shot_of_case], np.nan)
        fitted, rows = matched.fitted, grounds.rows.iloc[ground_of_case].assign(**matched.design)
        rows = fitted.scale.placed(rows, "shot", shot_points)
        limits = PlannedLimits(np.empty(len(rows)), np.empty(len(rows)))
        for index in np.unique(receptor_of_case):
            cases = np.flatnonzero(receptor_of_case == index)
            limit, band = matched.receptors.limits[index], matched.frequency_bands[index]
            limits.inside[cases], limits.outside[cases] = limit.planned(distances[cases], band)
        to_recorded_shot = nearest_to(shots, fitted.recorded_shots)[1][shot_of_case]
        is_far = np.isfinite(to_recorded_shot) & (to_recorded_shot > policy.FAR_FROM_RECORDED_SHOTS)
        return cls(fitted, confidence, rows, receptor_of_case, distances, limits, is_far)

    @cached_property
    def breaks(self) -> Floats:
        """Sorted log charges, common to all cases. Between neighbours, a bound peaks at an end."""
        return self.fitted.bound.breaks(self.rows_at(np.zeros(1, int), np.zeros(1)))[1]

    @property
    def search_ends(self) -> tuple[float, float]:
        """The least and the greatest log charge searched. A result at either is no answer."""
        return self.breaks[0] - SEARCH_REACH, self.breaks[-1] + SEARCH_REACH

    def rows_at(self, cases: Ints, log_charges: Floats) -> pd.DataFrame:
        log_shots = np.column_stack([np.log(self.distances[cases]), log_charges])
        return self.fitted.scale.moved(self.rows.iloc[cases], log_shots).reset_index(drop=True)

    def is_outside(self, cases: Ints, log_charges: Floats) -> Bools:
        is_unlike_records = self.fitted.is_outside(self.rows_at(cases, log_charges))
        return is_unlike_records | self.is_far_from_shots[cases]

    def limits_at(self, cases: Ints, log_charges: Floats) -> Floats:
        limits, is_outside = self.limits.take(cases), np.zeros(len(cases), dtype=bool)
        # The test is slow, so it is made only where the two limits differ.
        if (differs := limits.inside > limits.outside).any():
            is_outside[differs] = self.is_outside(cases[differs], log_charges[differs])
        return limits.where(is_outside)

    def log_excess_at_middle_charge(self) -> Floats:
        """Each case's `_log_excess` at the median of `breaks`, by which cases can be ranked."""
        all_cases = np.arange(len(self.rows))
        return self._log_excess(all_cases, np.full(len(all_cases), np.median(self.breaks)))

    def largest_log_charges(self, groups: Ints) -> tuple[Floats, Ints]:
        """For each group in order, the log charge that all its cases allow, and its worst case.

        `groups` labels each case. In each group, the search is run for the case that is most over
        its limit. The others are tested at the resulting charge, and any that fail are searched.
        The charge is capped at the design's total explosive.
        """
        log_charges = pd.Series(np.inf, range(len(groups)))  # ∞ for a case that is not searched
        unsearched, excess = np.arange(len(groups)), self.log_excess_at_middle_charge()
        while len(unsearched):
            excess_by_group = pd.Series(excess, unsearched).groupby(groups[unsearched])
            worst_cases = excess_by_group.idxmax().to_numpy()
            log_charges[worst_cases] = self._search(worst_cases)
            if len(unsearched := np.setdiff1d(unsearched, worst_cases)):
                least_in_group = log_charges.groupby(groups).transform("min").to_numpy()
                excess = self._log_excess(unsearched, least_in_group[unsearched])
                unsearched, excess = unsearched[excess > 0], excess[excess > 0]
        strictest_cases = log_charges.groupby(groups).idxmin().to_numpy()
        log_total_explosive = np.log(self.fitted.total_explosive(self.rows[:1]))
        capped_log_charges = np.minimum(log_charges.to_numpy(), log_total_explosive)
        return capped_log_charges[strictest_cases], strictest_cases

    def chances_of_exceeding(self, log_charge: float) -> tuple[pd.Series, float]:
        """The chance at each limited receptor, by its index, and the chance at any of them.

        A loud blast is loud at all receptors, so that part of the error is common to them. Their
        other errors are taken as independent, which can only overstate the chance.
        """
        all_cases, log_charges = np.arange(len(self.rows)), np.full(len(self.rows), log_charge)
        z_grid = np.union1d(_Z_SCORES, ndtri(self.confidence))
        rows = self.rows_at(all_cases, log_charges)
        _, log_bounds = self.fitted.bound.expected_and_bounds(rows, ndtr(z_grid))
        log_limits = self.fitted.scale.to_log(self.limits_at(all_cases, log_charges))
        z_scores = scores_of_limits(log_limits, log_bounds, z_grid)
        worst_cases = pd.Series(z_scores).groupby(self.receptor_indices).idxmin()
        # A log bound rises by about one sd for each unit of z-score.
        sds = (log_bounds[worst_cases, -1] - log_bounds[worst_cases, 0]) / np.ptp(_Z_SCORES)
        model = self.fitted.model
        blast_variance = model.blast_variance if isinstance(model, SiteModel) else 0.0
        common_fractions = np.minimum(blast_variance / sds**2, _MAX_COMMON_VARIANCE_FRACTION)
        by_receptor = pd.Series(ndtr(-z_scores[worst_cases]), worst_cases.index)
        return by_receptor, chance_of_any(z_scores[worst_cases], common_fractions)

    def _search(self, case_indices: Ints) -> Floats:
        """The largest log charge of each case. A `subset` holds positions in `case_indices`."""

        def largest_under(subset: Ints, limits: Floats) -> Floats:
            cases, log_limits = case_indices[subset], self.fitted.scale.to_log(limits)

            def log_bounds(indices: Ints, log_charges: Floats) -> Floats:
                return self._log_bounds(cases[indices], log_charges)

            return last_passing(log_bounds, log_limits, self.breaks).clip(*self.search_ends)

        def is_outside(subset: Ints, log_charges: Floats) -> Bools:
            return self.is_outside(case_indices[subset], log_charges)

        return largest_log_charges(largest_under, is_outside, self.limits.take(case_indices))

    def _log_excess(self, cases: Ints, log_charges: Floats) -> Floats:
        """By how much each bound is over its limit, in logs."""
        log_limits = self.fitted.scale.to_log(self.limits_at(cases, log_charges))
        return self._log_bounds(cases, log_charges) - log_limits

    def _log_bounds(self, cases: Ints, log_charges: Floats) -> Floats:
        rows = self.rows_at(cases, log_charges)
        return self.fitted.bound.expected_and_bounds(rows, np.array([self.confidence]))[1][:, 0]


def chance_of_any(z_scores: Floats, common_fractions: Floats) -> float:
    """The chance that any of some standard normal errors exceeds its z-score.

    `common_fractions` is the fraction of each error's variance that comes from one common factor.
    The factor is integrated out by Gauss–Hermite quadrature.
    """
    factor_values, weights = np.polynomial.hermite_e.hermegauss(_QUADRATURE_NODES)
    common_errors = np.outer(factor_values, np.sqrt(common_fractions))
    conditional_scores = (z_scores - common_errors) / np.sqrt(1 - common_fractions)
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

    They are found for a shot with no coordinates, and for each of `shots` that has some. Returns
    the `rows` and the `uses_shot_point` of `Grounds`, so a location found both ways has two rows.
    """
    scale, laws, monitors = fitted.scale, fitted.require_site().laws, monitor_points(fitted)
    # The last row is new ground: a place never monitored, which may be louder than any that was.
    names = np.array([*monitors.index, np.nan], dtype=object)
    grounds = _rows_at(fitted, names, np.vstack([monitors, [np.nan, np.nan]]))
    probed_distances = np.unique(np.geomspace(distances.min(), distances.max(), _PROBE_COUNT))
    probes = grounds.iloc[np.tile(np.arange(len(grounds)), len(probed_distances))].copy()
    probes[scale.distance] = probed_distances.repeat(len(grounds))
    # The charge is the geometric mean of the least and the greatest on record.
    probes[scale.charge] = np.exp((laws.least[1] + laws.most[1]) / 2)
    placed_shots = shots[np.isfinite(shots[:, 0])] if scale.coordinates("shot") else shots[:0]
    is_new_ground = probes.index.to_numpy() == len(monitors)
    loudest = set()  # of (index in `grounds`, whether the shot had coordinates)
    for shot in [np.full(2, np.nan), *placed_shots]:
        has_point = np.isfinite(shot[0])
        rows = scale.placed(probes, "shot", np.where(is_new_ground[:, None], np.nan, shot))
        _, log_bounds = fitted.bound.expected_and_bounds(rows, np.array([confidence]))
        log_bounds = log_bounds.reshape(-1, len(grounds))
        # New ground has no coordinates, so it competes only for the shot that has none. It is made
        # to lose a tie, since its bound is the slowest to compute.
        log_bounds[:, -1] -= np.inf if has_point else _TIE_TOLERANCE
        loudest |= {(index, has_point) for index in log_bounds.argmax(axis=1).tolist()}
    indices, uses_shot_point = map(np.array, zip(*sorted(loudest), strict=True))
    return grounds.iloc[indices], uses_shot_point
