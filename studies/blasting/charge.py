"""The largest charge per delay that meets a limit, and the nearest safe distance for a charge.

The search at the end of this module also serves `plan`, and works in logarithms. A shot is
"outside" if it is unlike the shots on record. The bound's "breaks" are the distances and charges
between which it has no local maximum.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from decimal import ROUND_CEILING, ROUND_FLOOR, Context, Decimal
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
from wrf.typing import Bools, Floats, Ints

_MAX_DISTANCES = 1000
_ANSWER_DIGITS = 4
"""The significant digits of an answer in Python and JSON."""
_LOADED_DIGITS = 2
"""The significant digits of a charge that is printed for people to load."""
_OSMRE_SCALED_DISTANCES = ((300, 50), (5000, 55), (np.inf, 65))
"""From 30 CFR 816.67(d)(3): up to each distance in feet, the least scaled distance in ft/√lb."""


@dataclass(frozen=True)
class Charge(HasFindings):
    """The largest charge per delay whose bound, and that of every smaller one, meets the limit."""

    distance: float
    limit: float
    confidence: float
    max_charge: float
    site_law_charge: float
    """The charge that the quoted `line` alone would allow. NaN if the records give no law."""
    outside: bool
    """Whether this shot is unlike the shots on record."""
    findings: list[Finding]
    line: QuotedLine
    """The quoted 95% line."""
    factors: dict[str, float]
    """The line's reading for this shot, times all of these, is the bound."""
    distance_findings: list[Finding]
    """The findings that concern this distance alone, and not the whole question."""
    unmonitored_charge: float | None = None
    """Under the limit `osmre`, the largest charge per delay if no seismograph records the blast."""


@dataclass(frozen=True)
class SafeDistance(HasFindings):
    """The distance beyond which the bound meets the limit everywhere. See `Charge` for the rest."""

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
        for receptor_limit, _ in limits_of_named_receptors(
            fitted.provenance.home, fitted.scale, row
        ):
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
        """Where there is no answer, its `max_charge` is NaN and its last note says why."""
        return self.charges_at(self.read_distances(distances))

    def read_distances(self, distances: Sequence[Amount]) -> Floats:
        if len(distances) > _MAX_DISTANCES:
            raise InputError(f"Give at most {_MAX_DISTANCES:,} distances, not {len(distances):,}.")
        column = self.fitted.scale.distance
        return np.array([self.fitted.read_amount(each, column) for each in distances])

    def charges_at(self, distances: Floats) -> list[Charge]:
        """`max_charges` for distances that are in the records' unit."""
        fitted, scale, line = self.fitted, self.fitted.scale, self.fitted.line
        log_distances = np.log(distances)
        planned_limits = self.limit.planned(distances, self.bands(len(distances)))
        allowed = np.exp(
            largest_charges(
                lambda cases, limits: self._largest_log_charges(log_distances[cases], limits),
                lambda cases, charges: fitted.is_outside(
                    self._rows_at(log_distances[cases], charges)
                ),
                planned_limits,
            )
        )
        total_explosive = fitted.largest_possible(self.row)
        charges = [rounded(each) for each in np.minimum(allowed, total_explosive)]
        rows = self._rows_at(log_distances, np.log(np.nan_to_num(charges, nan=1)))
        outside, factors = fitted.is_outside(rows), self._factors(rows)
        limits = planned_limits.where(outside)
        law_charges = np.exp(
            (self._log_limit_over_constant(limits) + line.b * log_distances) / line.a
        )
        unmonitored_charges = [
            unmonitored_charge(self.limit, each, scale) for each in distances.tolist()
        ]
        question_findings = self._limit_findings(outside) + unmonitored_charge_findings(
            unmonitored_charges, scale
        )
        shared_findings = fitted.answer_findings(rows, question_findings)

        answers = []
        for case, (distance, charge) in enumerate(zip(distances.tolist(), charges, strict=True)):
            if np.isnan(charge):
                distance_text = with_unit(distance, scale.distance, scale.schema)
                distance_findings = [
                    caution(
                        f"At {distance_text}, this limit is too far from the records for a charge."
                    )
                ]
            else:
                distance_findings = fitted.charge_findings(charge, outside[case])
            if allowed[case] > total_explosive:
                text = "The limit would allow more, but the design holds no more explosive."
                distance_findings.append(caution(text))
            answer = Charge(
                distance,
                float(limits[case]),
                self.confidence,
                max_charge=charge,
                site_law_charge=rounded(law_charges[case]),
                outside=bool(outside[case]),
                findings=shared_findings + distance_findings,
                line=line,
                factors={} if np.isnan(charge) else factors[case],
                distance_findings=distance_findings,
                unmonitored_charge=unmonitored_charges[case],
            )
            answers.append(answer)
        return answers

    def safe_distance(self, amount: Amount) -> SafeDistance:
        fitted, scale, line = self.fitted, self.fitted.scale, self.fitted.line
        charge = fitted.read_amount(amount, scale.charge)
        charge_with_unit = with_unit(charge, scale.charge, scale.schema)
        if charge > fitted.largest_possible(self.row):
            totals = " or ".join(fitted.require_site().totals)
            raise InputError(f"{charge_with_unit} per delay is more than this design's {totals}.")
        # Every farther point must pass, and some are outside the records. So the stricter limits,
        # for shots outside the records, apply.
        step_starts = self.limit.steps
        step_ends = np.append(step_starts[1:], np.inf)
        limits = self.limit.planned(step_ends, self.bands(len(step_ends))).outside

        def beyond_every_failure(nearest_logs: Floats) -> float:
            """The farthest failing distance, given the nearest passing one under each step.

            A limit that steps down with distance can fail again farther out.
            """
            nearest = np.exp(nearest_logs)
            failing_to = np.minimum(nearest, step_ends)[nearest > step_starts]
            return rounded(failing_to.max(initial=0.0), ROUND_CEILING)

        distance = beyond_every_failure(self._nearest_log_distances(np.log(charge), limits))
        if np.isnan(distance):
            raise InputError(
                f"{charge_with_unit} at this limit is too far from the records to place."
            )
        law_log_distances = (
            line.a * np.log(charge) - self._log_limit_over_constant(limits)
        ) / line.b
        row = self._rows_at(np.log([distance]), np.log([charge]))
        outside = bool(fitted.is_outside(row).item())
        question_findings = self._limit_findings(np.ones(1, dtype=bool)) + self.limit.conditions
        return SafeDistance(
            charge,
            self.limit.planned(np.array([distance]), self.bands(1)).outside.item(),
            self.confidence,
            safe_distance=distance,
            site_law_distance=beyond_every_failure(law_log_distances),
            outside=outside,
            findings=fitted.answer_findings(
                row, question_findings + fitted.charge_findings(charge, outside)
            ),
            line=line,
            factors=self._factors(row)[0],
        )

    def bands(self, count: int) -> Floats:
        """The band of frequencies recorded at the design's location, in `count` equal rows."""
        locations = self.fitted.scale.locations(self.row)
        return self.fitted.frequency_bands(locations).repeat(count, axis=0)

    def _largest_log_charges(self, distances: Floats, limits: Floats) -> Floats:
        """The largest log charge that meets each limit at its log distance and beyond."""
        distance_breaks, charge_breaks = self.fitted.bound.breaks(self.row)
        bound, charges = self._bound(), np.empty(len(distances))

        def under_one_limit(asked_distances: Floats, limit: Floats) -> Floats:
            # The bound may peak farther out, but only at a break, so those are tried too.
            tried_distances = np.union1d(
                asked_distances, distance_breaks[distance_breaks > asked_distances.min()]
            )
            levels = np.full(len(tried_distances), self.fitted.scale.level(limit))
            passing_charges = last_passing(
                lambda cases, log_charges: bound(tried_distances[cases], log_charges),
                levels,
                charge_breaks,
            )
            at_breaks = np.where(np.isin(tried_distances, distance_breaks), passing_charges, np.inf)
            least_beyond = np.minimum.accumulate(at_breaks[::-1])[::-1]
            return np.minimum(passing_charges, least_beyond)[
                tried_distances.searchsorted(asked_distances)
            ]

        for limit in np.unique(limits):
            charges[limits == limit] = under_one_limit(distances[limits == limit], limit)
        return charges

    def _nearest_log_distances(self, charge: float, limits: Floats) -> Floats:
        """For each limit, the log distance beyond which this log charge and any smaller passes."""
        distance_breaks, charge_breaks = self.fitted.bound.breaks(self.row)
        bound = self._bound()
        tried_charges = np.append(charge_breaks[charge_breaks < charge], charge)
        # The search runs inwards from afar, so its variable is the negative log distance.
        closeness_limits = last_passing(
            lambda cases, closeness: bound(-closeness, tried_charges[cases % len(tried_charges)]),
            self.fitted.scale.level(limits).repeat(len(tried_charges)),
            -distance_breaks[::-1],
        )
        return -closeness_limits.reshape(len(limits), -1).min(axis=1)

    def _bound(self) -> Callable[[Floats, Floats], Floats]:
        """The design's bound, as a function of log distances and log charges."""
        bound_of_shots = self.fitted.bound.bound_for(self.row, self.confidence)
        return lambda distances, charges: bound_of_shots(np.column_stack([distances, charges]))

    def _log_limit_over_constant(self, limits: Floats) -> Floats:
        """log(limit / K), with the quoted line's K moved to this confidence. NaN with no law."""
        site, scale = self.fitted.site, self.fitted.scale
        if site is None or not site.laws.attenuates:
            return np.full(len(limits), np.nan)
        law = site.laws.chosen
        t_at_95, t_at_confidence = stdtrit(law.line.textbook.freedom, [0.95, self.confidence])
        log_constant = scale.level(np.array(self.fitted.line.K)) + law.margin * (
            t_at_confidence / t_at_95 - 1
        )
        return scale.level(limits) - log_constant

    def _rows_at(self, distances: Floats, charges: Floats) -> pd.DataFrame:
        rows = self.row.iloc[[0] * len(distances)].reset_index(drop=True)
        return self.fitted.scale.moved(rows, np.column_stack([distances, charges]))

    def _factors(self, rows: pd.DataFrame) -> list[dict[str, float]]:
        """For each row, the factors that lead from the quoted 95% line to the bound."""
        scale, parts = self.fitted.scale, self.fitted.bound.parts(rows, self.confidence)
        line_levels = self.fitted.line.level(scale, scale.shots(rows))
        parts.insert(0, "law and scatter", parts.pop("law") + parts.pop("scatter") - line_levels)
        return np.exp(parts).round(3).to_dict("records")

    def _limit_findings(self, outside: Bools) -> list[Finding]:
        findings = self.limit.frequency_findings(self.bands(len(outside)), outside)
        findings += self.limit.findings(self.fitted.schema.meaning)
        return findings + unapplied_limit_findings(self.fitted)


def rounded(value: float, rounding: str = ROUND_FLOOR) -> float:
    """To an answer's significant digits, in one direction. NaN where the search found nothing."""
    if not 0 < value < np.inf:
        return np.nan
    return float(Context(_ANSWER_DIGITS, rounding).create_decimal_from_float(value))


def as_loaded(charge: float) -> float:
    """An allowed charge as people read it: rounded down to two significant digits.

    >>> as_loaded(54.99), as_loaded(1290), as_loaded(0.29)
    (54.0, 1200.0, 0.29)
    """
    return float(Context(_LOADED_DIGITS, ROUND_FLOOR).create_decimal(Decimal(str(charge))))


def charge_text(charge: float, scale: LogScale) -> str:
    """`as_loaded`, with the unit."""
    return with_unit(as_loaded(charge), scale.charge, scale.schema)


def unmonitored_charge(limit: Limit, distance: float, scale: LogScale) -> float | None:
    """The charge that `osmre` allows with no seismograph; None under another limit or no units."""
    has_units = {scale.distance, scale.charge} <= scale.schema.units.keys()
    if not (has_units and any(clause.name == "osmre" for clause in limit.clauses)):
        return None
    feet = round(convert(distance * scale.metres_per_distance, "m", "ft"), 6)
    scaled_distance = next(each for farthest, each in _OSMRE_SCALED_DISTANCES if feet <= farthest)
    pounds = (feet / scaled_distance) ** 2
    return rounded(convert(pounds, "lb", "kg") / scale.kilograms_per_charge + 1e-9)


def unmonitored_charge_findings(charges: list[float | None], scale: LogScale) -> list[Finding]:
    """One caution on the `unmonitored_charge` of a single shot, or of a table of shots."""
    if not (charge_texts := [charge_text(each, scale) for each in charges if each is not None]):
        return []
    amounts = charge_texts[0] if len(charge_texts) == 1 else "the one given beside each answer"
    text = (
        "The limit osmre applies only with a seismograph record of the blast. Without one, the "
        f"scaled-distance rule also caps the charge, at {amounts}."
    )
    return [caution(text)]


# The search. A case is one shot and one place to protect. Callbacks are given indices of cases.

SEARCH_REACH = 12.0
"""In logs: how far past the first and the last break the search looks."""
_STEPS_PAST_BREAKS = np.array([0.5, 1.5, 3, 6, SEARCH_REACH])
_ROUNDING_MARGIN = 1e-9
"""Subtracted from each log limit, so that a rounding error cannot put an answer over it."""
_PRECISION = 1e-6
"""The search stops when every bound is this close under its limit, in logs."""
_MAX_ITERATIONS = 20
_EDGE_STEPS = 12
"""The number of intervals in the grid on which the edge of the records is sought."""
_EDGE_REFINEMENTS = 3
"""How many such grids are used, each within one interval of the grid before."""


def largest_charges(
    largest_under: Callable[[Ints, Floats], Floats],
    is_outside: Callable[[Ints, Floats], Bools],
    limits: PlannedLimits,
) -> Floats:
    """The largest log charge of each case.

    `largest_under` gives the log charges at which some cases reach given limits. Where the limit
    is higher inside the records, the charge rises until it reaches that limit or leaves the
    records. `is_outside` says whether cases are outside the records at given log charges.
    """
    charges = largest_under(np.arange(len(limits.outside)), limits.outside)
    rising_cases, upper_ends = np.flatnonzero(limits.inside > limits.outside), charges.copy()
    if len(rising_cases):
        upper_ends[rising_cases] = largest_under(rising_cases, limits.inside[rising_cases])
    rising_cases = np.flatnonzero(
        np.isfinite(charges) & np.isfinite(upper_ends) & (upper_ends > charges)
    )
    for _ in range(_EDGE_REFINEMENTS):
        if not len(rising_cases):
            break
        steps = np.linspace(
            charges[rising_cases], upper_ends[rising_cases], _EDGE_STEPS + 1, axis=1
        )
        outside = is_outside(rising_cases.repeat(_EDGE_STEPS + 1), steps.ravel()).reshape(
            steps.shape
        )
        first_outside = np.where(outside.any(axis=1), outside.argmax(axis=1), _EDGE_STEPS + 1)
        rows = np.arange(len(rising_cases))
        charges[rising_cases] = steps[rows, np.maximum(first_outside - 1, 0)]
        upper_ends[rising_cases] = steps[rows, np.minimum(first_outside, _EDGE_STEPS)]
        rising_cases = rising_cases[(first_outside > 0) & (first_outside <= _EDGE_STEPS)]
    return charges


def last_passing(bound: Callable[[Ints, Floats], Floats], levels: Floats, breaks: Floats) -> Floats:
    """For each case, the point up to which its bound stays under its level, which is a log limit.

    The result is −∞ if the bound is over the level from the start, and +∞ if it never gets there.
    A bound has no peak between its `breaks`, so trying the breaks misses no failure. The crossing
    is then found by false position (regula falsi). The answer is a point that was seen to pass.
    """
    steps = np.concatenate(
        [breaks[0] - _STEPS_PAST_BREAKS[::-1], breaks, breaks[-1] + _STEPS_PAST_BREAKS]
    )
    cases, levels = np.arange(len(levels)), levels - _ROUNDING_MARGIN
    bounds = bound(cases.repeat(len(steps)), np.tile(steps, len(cases)))
    excess = bounds.reshape(len(cases), -1) - levels[:, None]
    first_over = (excess > 0).argmax(axis=1)
    answers = np.where(excess[:, 0] > 0, -np.inf, np.inf)
    cases, first_over = cases[first_over > 0], first_over[first_over > 0]
    low, high = steps[first_over - 1], steps[first_over]
    low_excess, high_excess = excess[cases, first_over - 1], excess[cases, first_over]
    for _ in range(_MAX_ITERATIONS if len(cases) else 0):
        # The guess aims just under the level, so that a guess that is close enough also passes.
        guess = low - (low_excess + _PRECISION / 2) * (high - low) / (high_excess - low_excess)
        guess_excess = bound(cases, guess) - levels[cases]
        passes = guess_excess <= 0
        low, low_excess = np.where(passes, guess, low), np.where(passes, guess_excess, low_excess)
        high = np.where(passes, high, guess)
        high_excess = np.where(passes, high_excess, guess_excess)
        if low_excess.min() > -_PRECISION:
            break
    answers[cases] = low
    return answers
