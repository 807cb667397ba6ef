"""The largest charge per delay that meets a limit, and the nearest safe distance for a charge.

The search at the end of this module also serves `plan`. It works in logarithms.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from decimal import ROUND_CEILING, ROUND_FLOOR, Context, Decimal
from typing import Self

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from studies.answers.amounts import Amount, with_unit
from studies.blasting.companion import on_unapplied_limit
from studies.blasting.fitted import FittedSite, Settings
from studies.blasting.law_equations import QuotedLine
from studies.blasting.limits.limit import Limit, Limits, PlannedLimits, require_use_of_frequency
from studies.blasting.model.scale import LogScale
from studies.blasting.receptors import limits_of_named_receptors
from studies.findings import Finding, HasFindings, caution
from studies.records.units import convert
from wrf.errors import InputError
from wrf.typing import Bools, Floats, Ints

_MOST_DISTANCES = 1000
_ANSWER_DIGITS, _LOADED_DIGITS = 4, 2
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
    """By the quoted `line` alone. NaN if the records give no law."""
    outside: bool
    findings: list[Finding]
    line: QuotedLine
    """The quoted 95% line."""
    factors: dict[str, float]
    """The line's reading for this shot, times all of these, is the bound."""
    own_findings: list[Finding]
    """The findings that concern this distance alone, and not the whole question."""
    unmonitored_charge: float | None = None
    """Under `osmre`, all that a blast may use if no seismograph records it."""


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
    """The design as the model's inputs."""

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
        read = fitted.read_limit(limit, frequency)
        if not read.clauses:
            raise InputError("Give a limit.")
        fitted.require_charges(confidence)
        row = fitted.read_design(design)
        for own, _ in limits_of_named_receptors(fitted.provenance.home, fitted.scale, row):
            read = read.joined(own)
        require_use_of_frequency([read], frequency)
        return cls(fitted, read, confidence, design, row)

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
        if len(distances) > _MOST_DISTANCES:
            raise InputError(f"Give at most {_MOST_DISTANCES:,} distances, not {len(distances):,}.")
        column = self.fitted.scale.distance
        return np.array([self.fitted.read_amount(each, column) for each in distances])

    def charges_at(self, distances: Floats) -> list[Charge]:
        """`max_charges` for distances that are in the records' unit."""
        fitted, scale, line = self.fitted, self.fitted.scale, self.fitted.line
        logs, planned = np.log(distances), self.limit.planned(distances, self.bands(len(distances)))
        allowed = np.exp(
            largest_charges(
                lambda cases, limits: self._largest_under(logs[cases], limits),
                lambda cases, charges: fitted.is_outside(self._rows_at(logs[cases], charges)),
                planned,
            )
        )
        possible = fitted.largest_possible(self.row)
        charges = [rounded(each) for each in np.minimum(allowed, possible)]
        rows = self._rows_at(logs, np.log(np.nan_to_num(charges, nan=1)))
        outside, factors = fitted.is_outside(rows), self._factors(rows)
        limits = planned.where(outside)
        by_law = np.exp((self._room_under_line(limits) + line.b * logs) / line.a)
        by_rule = [unmonitored_charge(self.limit, each, scale) for each in distances.tolist()]
        on_question = self._on_limit(outside) + on_unmonitored_charge(by_rule, scale)
        shared = fitted.answer_findings(rows, on_question)

        answers = []
        for case, (distance, charge) in enumerate(zip(distances.tolist(), charges, strict=True)):
            if np.isnan(charge):
                place = with_unit(distance, scale.distance, scale.schema)
                own = [caution(f"At {place}, this limit is too far from the records for a charge.")]
            else:
                own = fitted.charge_findings(charge, outside[case])
            if allowed[case] > possible:
                text = "The limit would allow more, but the design holds no more explosive."
                own.append(caution(text))
            answer = Charge(
                distance,
                float(limits[case]),
                self.confidence,
                max_charge=charge,
                site_law_charge=rounded(by_law[case]),
                outside=bool(outside[case]),
                findings=shared + own,
                line=line,
                factors={} if np.isnan(charge) else factors[case],
                own_findings=own,
                unmonitored_charge=by_rule[case],
            )
            answers.append(answer)
        return answers

    def safe_distance(self, amount: Amount) -> SafeDistance:
        fitted, scale, line = self.fitted, self.fitted.scale, self.fitted.line
        charge = fitted.read_amount(amount, scale.charge)
        written = with_unit(charge, scale.charge, scale.schema)
        if charge > fitted.largest_possible(self.row):
            totals = " or ".join(fitted.require_site().totals)
            raise InputError(f"{written} per delay is more than this design's {totals}.")
        # Every farther point must pass, and some are outside the records, so those limits apply.
        starts = self.limit.steps
        ends = np.append(starts[1:], np.inf)
        limits = self.limit.planned(ends, self.bands(len(ends))).outside

        def beyond_every_failure(nearest_logs: Floats) -> float:
            """A limit that steps down with distance can fail again farther out."""
            nearest = np.exp(nearest_logs)
            failing_to = np.minimum(nearest, ends)[nearest > starts]
            return rounded(failing_to.max(initial=0.0), ROUND_CEILING)

        distance = beyond_every_failure(self._nearest_under(np.log(charge), limits))
        if np.isnan(distance):
            raise InputError(f"{written} at this limit is too far from the records to place.")
        by_law = (line.a * np.log(charge) - self._room_under_line(limits)) / line.b
        row = self._rows_at(np.log([distance]), np.log([charge]))
        outside = bool(fitted.is_outside(row).item())
        on_question = self._on_limit(np.ones(1, dtype=bool)) + self.limit.conditions
        return SafeDistance(
            charge,
            self.limit.planned(np.array([distance]), self.bands(1)).outside.item(),
            self.confidence,
            safe_distance=distance,
            site_law_distance=beyond_every_failure(by_law),
            outside=outside,
            findings=fitted.answer_findings(
                row, on_question + fitted.charge_findings(charge, outside)
            ),
            line=line,
            factors=self._factors(row)[0],
        )

    def bands(self, count: int) -> Floats:
        """The band of frequencies recorded at the design's location, in `count` equal rows."""
        locations = self.fitted.scale.locations(self.row)
        return self.fitted.frequency_bands(locations).repeat(count, axis=0)

    def _largest_under(self, distances: Floats, limits: Floats) -> Floats:
        """The log charge that meets each limit at its log distance, and at every greater one."""
        distance_breaks, charge_breaks = self.fitted.bound.breaks(self.row)
        bound, charges = self._bound(), np.empty(len(distances))

        def under_one_limit(asked: Floats, limit: Floats) -> Floats:
            tried = np.union1d(asked, distance_breaks[distance_breaks > asked.min()])
            levels = np.full(len(tried), self.fitted.scale.level(limit))
            found = last_passing(lambda at, loads: bound(tried[at], loads), levels, charge_breaks)
            at_breaks = np.where(np.isin(tried, distance_breaks), found, np.inf)
            least_beyond = np.minimum.accumulate(at_breaks[::-1])[::-1]
            return np.minimum(found, least_beyond)[tried.searchsorted(asked)]

        for limit in np.unique(limits):
            charges[limits == limit] = under_one_limit(distances[limits == limit], limit)
        return charges

    def _nearest_under(self, charge: float, limits: Floats) -> Floats:
        """For each limit, the log distance beyond which this log charge and any smaller passes."""
        distance_breaks, charge_breaks = self.fitted.bound.breaks(self.row)
        bound, loads = self._bound(), np.append(charge_breaks[charge_breaks < charge], charge)
        # The search runs inwards from afar, so its variable is the negative log distance.
        inwards = last_passing(
            lambda cases, closeness: bound(-closeness, loads[cases % len(loads)]),
            self.fitted.scale.level(limits).repeat(len(loads)),
            -distance_breaks[::-1],
        )
        return -inwards.reshape(len(limits), -1).min(axis=1)

    def _bound(self) -> Callable[[Floats, Floats], Floats]:
        """The design's bound, as a function of log distances and log charges."""
        of_shots = self.fitted.bound.bound_for(self.row, self.confidence)
        return lambda distances, charges: of_shots(np.column_stack([distances, charges]))

    def _room_under_line(self, limits: Floats) -> Floats:
        """In logs, each limit over the quoted line's K at this confidence. NaN with no law."""
        site, scale = self.fitted.site, self.fitted.scale
        if site is None or not site.laws.attenuates:
            return np.full(len(limits), np.nan)
        law = site.laws.chosen
        usual, asked = stdtrit(law.line.textbook.freedom, [0.95, self.confidence])
        constant = scale.level(np.array(self.fitted.line.K)) + law.margin * (asked / usual - 1)
        return scale.level(limits) - constant

    def _rows_at(self, distances: Floats, charges: Floats) -> pd.DataFrame:
        rows = self.row.iloc[[0] * len(distances)].reset_index(drop=True)
        return self.fitted.scale.moved(rows, np.column_stack([distances, charges]))

    def _factors(self, rows: pd.DataFrame) -> list[dict[str, float]]:
        """For each row, the factors that lead from the quoted 95% line to the bound."""
        scale, parts = self.fitted.scale, self.fitted.bound.parts(rows, self.confidence)
        quoted = self.fitted.line.level(scale, scale.shots(rows))
        parts.insert(0, "law and scatter", parts.pop("law") + parts.pop("scatter") - quoted)
        return np.exp(parts).round(3).to_dict("records")

    def _on_limit(self, outside: Bools) -> list[Finding]:
        found = self.limit.frequency_findings(self.bands(len(outside)), outside)
        found += self.limit.findings(self.fitted.schema.meaning)
        return found + on_unapplied_limit(self.fitted)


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
    """What `osmre` allows with no seismograph. None under another limit, or without units."""
    has_units = {scale.distance, scale.charge} <= scale.schema.units.keys()
    if not (has_units and any(clause.name == "osmre" for clause in limit.clauses)):
        return None
    feet = round(convert(distance * scale.metres_per_distance, "m", "ft"), 6)
    scaled = next(each for farthest, each in _OSMRE_SCALED_DISTANCES if feet <= farthest)
    pounds = (feet / scaled) ** 2
    return rounded(convert(pounds, "lb", "kg") / scale.kilograms_per_charge + 1e-9)


def on_unmonitored_charge(charges: list[float | None], scale: LogScale) -> list[Finding]:
    """One caution for the `unmonitored_charge` of one shot, or of all those in a table."""
    if not (given := [charge_text(each, scale) for each in charges if each is not None]):
        return []
    amounts = given[0] if len(given) == 1 else "the one given beside each answer"
    text = (
        "The limit osmre applies only with a seismograph record of the blast. Without one, the "
        f"scaled-distance rule also caps the charge, at {amounts}."
    )
    return [caution(text)]


# The search. A case is one shot at one place, and functions are given the positions of the cases.

SEARCH_REACH = 12.0
"""In logs: how far past the first and the last break the search looks."""
_STEPS_PAST_BREAKS = np.array([0.5, 1.5, 3, 6, SEARCH_REACH])
_ROUNDING_MARGIN, _PRECISION, _MOST_ITERATIONS = 1e-9, 1e-6, 20
_EDGE_STEPS, _EDGE_REFINEMENTS = 12, 3


def largest_charges(
    largest_under: Callable[[Ints, Floats], Floats],
    is_outside: Callable[[Ints, Floats], Bools],
    limits: PlannedLimits,
) -> Floats:
    """The largest log charge of each case.

    `largest_under` gives the log charges at which some cases reach given limits. Where the limit
    is higher inside the records, the charge rises until it reaches that limit or leaves the
    records. `is_outside` tells that for some cases and log charges.
    """
    charges = largest_under(np.arange(len(limits.outside)), limits.outside)
    rising, ends = np.flatnonzero(limits.inside > limits.outside), charges.copy()
    if len(rising):
        ends[rising] = largest_under(rising, limits.inside[rising])
    rising = np.flatnonzero(np.isfinite(charges) & np.isfinite(ends) & (ends > charges))
    for _ in range(_EDGE_REFINEMENTS):
        if not len(rising):
            break
        steps = np.linspace(charges[rising], ends[rising], _EDGE_STEPS + 1, axis=1)
        outside = is_outside(rising.repeat(_EDGE_STEPS + 1), steps.ravel()).reshape(steps.shape)
        first_outside = np.where(outside.any(axis=1), outside.argmax(axis=1), _EDGE_STEPS + 1)
        rows = np.arange(len(rising))
        charges[rising] = steps[rows, np.maximum(first_outside - 1, 0)]
        ends[rising] = steps[rows, np.minimum(first_outside, _EDGE_STEPS)]
        rising = rising[(first_outside > 0) & (first_outside <= _EDGE_STEPS)]
    return charges


def last_passing(bound: Callable[[Ints, Floats], Floats], levels: Floats, breaks: Floats) -> Floats:
    """For each case, the point up to which its bound stays under its level; or −∞, or +∞.

    A bound has no peak between its `breaks`, so trying those misses no failure. The crossing is
    then found by false position (regula falsi). The answer is a point that was seen to pass.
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
    under, over = excess[cases, first_over - 1], excess[cases, first_over]
    for _ in range(_MOST_ITERATIONS if len(cases) else 0):
        # The guess aims just under the level, so that a guess that is close enough also passes.
        guess = low - (under + _PRECISION / 2) * (high - low) / (over - under)
        found = bound(cases, guess) - levels[cases]
        passes = found <= 0
        low, under = np.where(passes, guess, low), np.where(passes, found, under)
        high, over = np.where(passes, high, guess), np.where(passes, over, found)
        if under.min() > -_PRECISION:
            break
    answers[cases] = low
    return answers
