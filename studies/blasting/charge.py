"""The largest charge per delay that meets a limit, and the nearest safe distance for a charge.

The "bound" is the upper confidence bound on a reading. Its "breaks" are the log distances and log
charges between which it has no local maximum. A shot is "outside" if it is unlike the shots on
record. The "line" is the 95% law quoted to the user: reading = K × charge^a / distance^b.
A "finding" is a note for the user. The search at the end of this module also serves `plan`.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from decimal import ROUND_CEILING, ROUND_FLOOR, Context, Decimal
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from studies.answers.amounts import Amount, with_unit
from studies.blasting.companion import unapplied_limit_findings
from studies.blasting.fitted import FittedSite, Settings
from studies.blasting.law_equations import QuotedLine
from studies.blasting.limits.limit import Limit, Limits, PlannedLimits, require_use_of_frequency
from studies.blasting.model.scale import LogScale
from studies.blasting.receptors import limits_of_named_receptors
from studies.findings import Finding, HasFindings, caution
from studies.records.units import convert
from wrf.errors import InputError
from wrf.text import number_text
from wrf.typing import Bools, Floats, Ints

_MAX_DISTANCES = 1000
_ANSWER_DIGITS = 4
"""The significant digits of an answer in Python and JSON."""
_LOADED_DIGITS = 2
"""The significant digits of a charge that is printed for the crew who load the holes."""
_OSMRE_SCALED_DISTANCES = ((300, 50), (5000, 55), (np.inf, 65))
"""From 30 CFR 816.67(d)(3): up to each distance in feet, the least scaled distance in ft/√lb."""


@dataclass(frozen=True)
class Charge(HasFindings):
    """The largest charge per delay whose bound, and that of every smaller one, meets the limit."""

    distance: float
    limit: float
    """The limit's value for this shot. Like the distance and charge, it is in the records' unit."""
    confidence: float
    max_charge: float
    site_law_charge: float
    """What `line` alone would allow, once moved to this confidence. NaN without a site law."""
    outside: bool
    """Whether this shot is unlike the shots on record."""
    findings: list[Finding]
    line: QuotedLine
    factors: dict[str, float]
    """By cause, the factors that multiply the line's reading for this shot to give the bound."""
    distance_findings: list[Finding]
    """The findings that concern this distance alone, and not the whole question."""
    unmonitored_charge: float | None
    """Under the limit `osmre`, the largest charge per delay if no seismograph records the blast."""


@dataclass(frozen=True)
class SafeDistance(HasFindings):
    """The distance beyond which the bound always meets the limit. Fields are as in `Charge`."""

    charge: float
    limit: float
    confidence: float
    safe_distance: float
    site_law_distance: float
    outside: bool
    findings: list[Finding]
    line: QuotedLine
    factors: dict[str, float]


@dataclass(frozen=True)
class ChargeQuestion:
    """A limit, a confidence and a design, to be answered at any distance or for any charge."""

    fitted: FittedSite
    limit: Limit
    confidence: float
    design: Settings
    row: pd.DataFrame
    """The design as one row of the model's inputs."""

    @classmethod
    def of(
        cls,
        fitted: FittedSite,
        limit: Limits | None,
        confidence: float = 0.95,
        design: Settings = None,
        frequency: float | None = None,
    ) -> Self:
        fitted.provenance.require_settled()
        combined_limit = fitted.read_limit(limit, frequency)
        if not combined_limit.clauses:
            raise InputError("Give a limit.")
        fitted.require_charges(confidence)
        row = fitted.read_design(design)
        for receptor_limit in limits_of_named_receptors(fitted, row).values():
            combined_limit = combined_limit.joined(receptor_limit)
        require_use_of_frequency([combined_limit], frequency)
        return cls(fitted, combined_limit, confidence, design, row)

    def max_charge(self, distance: Amount) -> Charge:
        """Like `max_charges`, but refuses a distance that has no answer."""
        (answer,) = self.max_charges([distance])
        if np.isnan(answer.max_charge):
            raise InputError(answer.notes[-1])
        return answer

    def max_charges(self, distances: Sequence[Amount]) -> list[Charge]:
        """Where there is no answer, its `max_charge` is NaN and its last finding says why."""
        return self.charges_at(self.read_distances(distances))

    def read_distances(self, distances: Sequence[Amount]) -> Floats:
        if len(distances) > _MAX_DISTANCES:
            raise InputError(f"Give at most {_MAX_DISTANCES:,} distances, not {len(distances):,}.")
        column = self.fitted.scale.distance
        return np.array([self.fitted.read_amount(each, column) for each in distances])

    def charges_at(self, distances: Floats) -> list[Charge]:
        """`max_charges` for distances that are already numbers in the records' unit."""
        fitted, scale, line = self.fitted, self.fitted.scale, self.fitted.line
        log_distances = np.log(distances)
        planned_limits = self.limit.planned(distances, self.band)

        def is_outside_at(cases: Ints, log_charges: Floats) -> Bools:
            return fitted.is_outside(self._rows_at(log_distances[cases], log_charges))

        log_uncapped_charges = largest_log_charges(
            lambda cases, limits: self._largest_log_charges(log_distances[cases], limits),
            is_outside_at,
            planned_limits,
        )
        total_explosive = fitted.total_explosive(self.row)
        uncapped_charges = np.exp(log_uncapped_charges)
        charges = [rounded(each) for each in np.minimum(uncapped_charges, total_explosive)]
        # Where there is no charge, 1 stands in for it, so that every row can be evaluated.
        rows = self._rows_at(log_distances, np.log(np.nan_to_num(charges, nan=1)))
        is_outside, factors = fitted.is_outside(rows), self._factors(rows)
        limits = planned_limits.where(is_outside)
        log_law_charges = (self._log_limit_over_constant(limits) + line.b * log_distances) / line.a
        osmre_charges = [unmonitored_charge(self.limit, each, scale) for each in distances.tolist()]
        limit_findings = self._limit_findings(is_outside)
        limit_findings += unmonitored_charge_findings(osmre_charges, scale)
        common_findings = fitted.answer_findings(rows, limit_findings)

        answers = []
        for case, (distance, charge) in enumerate(zip(distances.tolist(), charges, strict=True)):
            if np.isnan(charge):
                shown_distance = distance_text(distance, scale)
                text = f"At {shown_distance}, this limit is too far from the records for a charge."
                distance_findings = [caution(text)]
            else:
                distance_findings = fitted.charge_findings(charge, is_outside[case])
            if uncapped_charges[case] > total_explosive:
                text = "The limit would allow more, but the design holds no more explosive."
                distance_findings.append(caution(text))
            answer = Charge(
                distance,
                float(limits[case]),
                self.confidence,
                max_charge=charge,
                site_law_charge=rounded(np.exp(log_law_charges[case])),
                outside=bool(is_outside[case]),
                findings=common_findings + distance_findings,
                line=line,
                factors={} if np.isnan(charge) else factors[case],
                distance_findings=distance_findings,
                unmonitored_charge=osmre_charges[case],
            )
            answers.append(answer)
        return answers

    def safe_distance(self, amount: Amount) -> SafeDistance:
        fitted, scale, line = self.fitted, self.fitted.scale, self.fitted.line
        charge = fitted.read_amount(amount, scale.charge)
        shown_charge, log_charge = with_unit(charge, scale.charge, scale.schema), np.log(charge)
        if charge > fitted.total_explosive(self.row):
            headings = " or ".join(fitted.require_site().totals)
            raise InputError(f"{shown_charge} per delay is more than this design's {headings}.")
        # Every farther point must pass, and some are outside the records. So the stricter limits,
        # for shots outside the records, apply.
        step_starts = self.limit.steps  # the distances at which the limit changes its value
        step_ends = np.append(step_starts[1:], np.inf)
        limits = self.limit.planned(step_ends, self.band).outside

        def farthest_failure(log_nearest_passing: Floats) -> float:
            """The farthest failing distance, from the nearest passing one for each step's limit.

            If the limit steps down with distance, a shot that passes can fail again farther out.
            """
            nearest_passing = np.exp(log_nearest_passing)
            failure_ends = np.minimum(nearest_passing, step_ends)[nearest_passing > step_starts]
            return rounded(failure_ends.max(initial=0.0), ROUND_CEILING)

        distance = farthest_failure(self._nearest_log_distances(log_charge, limits))
        if np.isnan(distance):
            raise InputError(f"{shown_charge} at this limit is too far from the records to place.")
        log_law_distances = (line.a * log_charge - self._log_limit_over_constant(limits)) / line.b
        row = self._rows_at(np.log([distance]), np.log([charge]))
        is_outside = bool(fitted.is_outside(row).item())
        findings = self._limit_findings(is_outside=np.array([True])) + self.limit.conditions
        findings += fitted.charge_findings(charge, is_outside)
        return SafeDistance(
            charge,
            self.limit.planned(np.array([distance]), self.band).outside.item(),
            self.confidence,
            safe_distance=distance,
            site_law_distance=farthest_failure(log_law_distances),
            outside=is_outside,
            findings=fitted.answer_findings(row, findings),
            line=line,
            factors=self._factors(row)[0],
        )

    @cached_property
    def band(self) -> Floats:
        """The lowest and the highest usual frequency, in Hz, at the design's location; or NaN."""
        return self.fitted.frequency_bands(self.fitted.scale.locations(self.row))[0]

    def _largest_log_charges(self, log_distances: Floats, limits: Floats) -> Floats:
        """The largest log charge that meets each limit at its distance and beyond."""
        distance_breaks, charge_breaks = self.fitted.bound.breaks(self.row)
        bound = self.fitted.bound.bound_for(self.row, self.confidence)
        # The bound may peak farther out, but only at a break, so each limit is tried there too.
        breaks = distance_breaks[distance_breaks > log_distances.min()]
        distinct_limits, limit_indices = np.unique(limits, return_inverse=True)
        case_log_distances = np.append(log_distances, np.tile(breaks, len(distinct_limits)))
        case_limits = np.append(limits, distinct_limits.repeat(len(breaks)))

        def log_bounds(cases: Ints, log_charges: Floats) -> Floats:
            return bound(np.column_stack([case_log_distances[cases], log_charges]))

        log_charges = last_passing(log_bounds, self.fitted.scale.to_log(case_limits), charge_breaks)
        at_distances, at_breaks = np.split(log_charges, [len(limits)])
        at_breaks = at_breaks.reshape(len(distinct_limits), len(breaks))[limit_indices]
        is_beyond = breaks > log_distances[:, None]
        return np.minimum(at_distances, at_breaks.min(axis=1, where=is_beyond, initial=np.inf))

    def _nearest_log_distances(self, log_charge: float, limits: Floats) -> Floats:
        """For each limit, the log distance beyond which this charge and any smaller one passes."""
        distance_breaks, charge_breaks = self.fitted.bound.breaks(self.row)
        bound = self.fitted.bound.bound_for(self.row, self.confidence)
        log_charges = np.append(charge_breaks[charge_breaks < log_charge], log_charge)
        case_log_charges = np.tile(log_charges, len(limits))
        case_log_limits = self.fitted.scale.to_log(limits).repeat(len(log_charges))

        # The search runs inwards from afar, so its variable is closeness: minus the log distance.
        def log_bounds(cases: Ints, closeness: Floats) -> Floats:
            return bound(np.column_stack([-closeness, case_log_charges[cases]]))

        greatest_closeness = last_passing(log_bounds, case_log_limits, -distance_breaks[::-1])
        return -greatest_closeness.reshape(len(limits), -1).min(axis=1)

    def _log_limit_over_constant(self, limits: Floats) -> Floats:
        """log(limit / K), with the line's K moved to this confidence. NaN if there is no law."""
        site, scale = self.fitted.site, self.fitted.scale
        if site is None or not site.laws.attenuates:
            return np.full(len(limits), np.nan)
        law = site.laws.chosen
        t_at_95, t_at_confidence = stdtrit(law.line.textbook.freedom, [0.95, self.confidence])
        margin_over_95 = law.margin * (t_at_confidence / t_at_95 - 1)
        return scale.to_log(limits) - scale.to_log(np.array(self.fitted.line.K)) - margin_over_95

    def _rows_at(self, log_distances: Floats, log_charges: Floats) -> pd.DataFrame:
        rows = self.row.iloc[[0] * len(log_distances)].reset_index(drop=True)
        return self.fitted.scale.moved(rows, np.column_stack([log_distances, log_charges]))

    def _factors(self, rows: pd.DataFrame) -> list[dict[str, float]]:
        """For each row, the factors that lead from the line to the bound."""
        scale, log_factors = self.fitted.scale, self.fitted.bound.parts(rows, self.confidence)
        log_line_readings = self.fitted.line.log_readings(
            scale, scale.log_distance_and_charge(rows)
        )
        law_and_scatter = log_factors.pop("law") + log_factors.pop("scatter")
        log_factors.insert(0, "law and scatter", law_and_scatter - log_line_readings)
        return np.exp(log_factors).round(3).to_dict("records")

    def _limit_findings(self, is_outside: Bools) -> list[Finding]:
        bands = np.tile(self.band, (len(is_outside), 1))
        findings = self.limit.frequency_findings(bands, is_outside)
        findings += self.limit.findings(self.fitted.schema.meaning, self.confidence)
        return findings + unapplied_limit_findings(self.fitted)


def rounded(value: float, rounding: str = ROUND_FLOOR) -> float:
    """Rounded to `_ANSWER_DIGITS`, by default down. A failed search's 0 or ∞ becomes NaN."""
    if not 0 < value < np.inf:
        return np.nan
    return float(Context(_ANSWER_DIGITS, rounding).create_decimal_from_float(value))


def as_loaded(charge: float) -> float:
    """An allowed charge as it is printed for loading: rounded down to two significant digits.

    >>> as_loaded(54.99), as_loaded(1290), as_loaded(0.29)
    (54.0, 1200.0, 0.29)
    """
    return float(Context(_LOADED_DIGITS, ROUND_FLOOR).create_decimal(Decimal(str(charge))))


def charge_text(charge: float, scale: LogScale) -> str:
    """`as_loaded`, with the unit."""
    return with_unit(as_loaded(charge), scale.charge, scale.schema)


def distance_text(distance: float, scale: LogScale, digits: int = 6) -> str:
    return with_unit(float(number_text(distance, digits)), scale.distance, scale.schema)


def reading_text(reading: float, scale: LogScale) -> str:
    return with_unit(float(number_text(reading)), scale.schema.target, scale.schema)


def unmonitored_charge(limit: Limit, distance: float, scale: LogScale) -> float | None:
    """The charge that `osmre` allows with no seismograph; None under another limit or no units."""
    has_units = {scale.distance, scale.charge} <= scale.schema.units.keys()
    if not (has_units and any(clause.name == "osmre" for clause in limit.clauses)):
        return None
    # The rounding and the 1e-9 below absorb the floating-point error of the changes of unit.
    feet = round(convert(distance * scale.metres_per_distance, "m", "ft"), 6)
    scaled_distance = next(least for up_to, least in _OSMRE_SCALED_DISTANCES if feet <= up_to)
    pounds = (feet / scaled_distance) ** 2
    return rounded(convert(pounds, "lb", "kg") / scale.kilograms_per_charge + 1e-9)


def unmonitored_charge_findings(charges: list[float | None], scale: LogScale) -> list[Finding]:
    """One caution on the `unmonitored_charge` of a single shot, or of a table of shots."""
    if not (charge_texts := [charge_text(each, scale) for each in charges if each is not None]):
        return []
    cap_text = charge_texts[0] if len(charge_texts) == 1 else "the one given beside each answer"
    text = (
        "The limit osmre applies only with a seismograph record of the blast. Without one, the "
        f"scaled-distance rule also caps the charge, at {cap_text}."
    )
    return [caution(text)]


# The search. A case is one shot and one place to protect. `cases` holds indices of cases.

SEARCH_REACH = 12.0
"""How far past the first and the last break the search looks, as a natural logarithm."""
_OFFSETS_PAST_BREAKS = np.array([0.5, 1.5, 3, 6, SEARCH_REACH])
_ROUNDING_MARGIN = 1e-9
"""Subtracted from each log limit, so that a rounding error cannot put an answer over it."""
_PRECISION = 1e-6
"""The search stops early once every bound is this close under its limit, in logs."""
_MAX_ITERATIONS = 20
_EDGE_STEPS = 12
"""The number of intervals in a grid that seeks the charge at which a shot becomes outside."""
_EDGE_REFINEMENTS = 3
"""How many such grids are used, each within one interval of the grid before."""


def largest_log_charges(
    largest_under: Callable[[Ints, Floats], Floats],
    is_outside: Callable[[Ints, Floats], Bools],
    limits: PlannedLimits,
) -> Floats:
    """The largest log charge of each case.

    `largest_under(cases, limits)` gives the largest log charges whose bounds meet those limits.
    `is_outside(cases, log_charges)` says whether those shots are outside the records. Where the
    limit is higher inside, the charge rises until its bound reaches that limit or it is outside.
    """
    log_charges = largest_under(np.arange(len(limits.outside)), limits.outside)
    rising_cases = np.flatnonzero((limits.inside > limits.outside) & np.isfinite(log_charges))
    if not len(rising_cases):
        return log_charges
    grid_ends = largest_under(rising_cases, limits.inside[rising_cases])
    for _ in range(_EDGE_REFINEMENTS):
        may_rise = np.isfinite(grid_ends) & (grid_ends > log_charges[rising_cases])
        if not may_rise.any():
            break
        rising_cases = rising_cases[may_rise]
        grid = np.linspace(log_charges[rising_cases], grid_ends[may_rise], _EDGE_STEPS + 1, axis=1)
        is_point_outside = is_outside(rising_cases.repeat(_EDGE_STEPS + 1), grid.ravel())
        is_past_edge = np.logical_or.accumulate(is_point_outside.reshape(grid.shape), axis=1)
        # The next grid spans from the last point that is inside to the first that is outside.
        log_charges[rising_cases] = np.where(is_past_edge, grid[:, :1], grid).max(axis=1)
        grid_ends = np.where(is_past_edge, grid, grid[:, -1:]).min(axis=1)
    return log_charges


def last_passing(
    log_bound: Callable[[Ints, Floats], Floats], log_limits: Floats, breaks: Floats
) -> Floats:
    """For each case, the largest x up to which `log_bound(cases, x)` stays under its log limit.

    The result is −∞ if the bound is over the limit at the least x tried, and +∞ if it never is.
    A bound has no peak between its `breaks`, so trying the breaks misses no failure. The crossing
    is then found by false position (regula falsi). The result is an x that was seen to pass.
    """
    grid = np.r_[breaks[0] - _OFFSETS_PAST_BREAKS[::-1], breaks, breaks[-1] + _OFFSETS_PAST_BREAKS]
    cases, log_limits = np.arange(len(log_limits)), log_limits - _ROUNDING_MARGIN
    log_bounds = log_bound(cases.repeat(len(grid)), np.tile(grid, len(cases)))
    excess = log_bounds.reshape(len(cases), -1) - log_limits[:, None]
    first_failing = (excess > 0).argmax(axis=1)  # an index into `grid`; 0 if no point fails
    last_passing_x = np.where(excess[:, 0] > 0, -np.inf, np.inf)
    cases, first_failing = cases[first_failing > 0], first_failing[first_failing > 0]
    low, high = grid[first_failing - 1], grid[first_failing]
    low_excess, high_excess = excess[cases, first_failing - 1], excess[cases, first_failing]
    for _ in range(_MAX_ITERATIONS if len(cases) else 0):
        # The guess aims just under the limit, so that a guess that is close enough also passes.
        guess = low - (low_excess + _PRECISION / 2) * (high - low) / (high_excess - low_excess)
        guess_excess = log_bound(cases, guess) - log_limits[cases]
        passes = guess_excess <= 0
        low, low_excess = np.where(passes, guess, low), np.where(passes, guess_excess, low_excess)
        high = np.where(passes, high, guess)
        high_excess = np.where(passes, high_excess, guess_excess)
        if low_excess.min() > -_PRECISION:
            break
    last_passing_x[cases] = low
    return last_passing_x


def scores_of_limits(log_limits: Floats, log_bounds: Floats, score_grid: Floats) -> Floats:
    """The z-score of the confidence at which each case's bound equals its limit.

    `log_bounds` has a row for each case, and a column for each z-score in `score_grid`. A limit
    beyond all of a case's bounds gets the z-score at that end of the grid.
    """
    pairs = zip(log_limits, log_bounds, strict=True)
    return np.array([np.interp(log_limit, row, score_grid) for log_limit, row in pairs])
