"""The search for the leanest mix that is enough, among the batched mixes and between them.

The *corners* of the search are the batched mixes, and the points at which settings and limits cut
the segments between them. From corners that are enough, the search walks towards cheaper corners
that are not, and stops at the last step that is still enough.

One call of the model costs much the same for one row as for a thousand. So each question runs as a
generator that yields what it needs to know, and `Search.solve` serves all its questions at once.
"""

from __future__ import annotations

from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Literal, NamedTuple, Self, TypeAlias, TypeVar

import numpy as np
import pandas as pd

from studies.backfill import policy
from studies.backfill.policy import CautiousModel
from studies.backfill.pumping import FlowModel
from studies.backfill.question import Costs, Question, Requirement, cost_of
from studies.backfill.recipes import (
    Recipes,
    Settings,
    list_values,
    metering_of,
    strength_in_words,
    to_three_figures,
)
from studies.findings import Finding, HasFindings, caution, detail
from studies.records.columns import factorize_rows
from studies.records.records import Schema
from wrf.errors import InputError
from wrf.text import plain
from wrf.typing import Bools, Floats, Ints

_SHOWN = 5
_SEGMENTS_PER_DOSE, _SEGMENTS_TO_STIFF_MIXES, _MOST_FAMILIES = 5, 20, 12
_MOST_ON_A_SIDE, _MOST_PAIRS, _PROBES = 500, 60, 7
_NEARLY_AS_LEAN = 1.005
_LEAST_RANGE = 5
"""In measuring how near two mixes are, a dose's range is at least this many times its metering."""
_LEAST_RATIO = 1e-3
"""The ratio of assured to required strength that stands for a mix which cannot be offered."""


@dataclass(frozen=True)
class Mixes(HasFindings):
    """The answer of `BackfillPredictor.mixes`.

    Attributes
    ----------
    required, age
        The requirement that governs the first mix, with the safety factor, in the records' units.
        The age is None if the records have no column of ages.
    table
        The mixes, best first. Beside the inputs are `prediction`, `lower` and `measured` for that
        requirement, and `batched`, which is false for a mix between batched ones. A mix that
        `weakens` is assured of only `later_lower` at `later_age`. Several requirements add the one
        that `governs` each mix, and a bound for each, such as `lower_at_7`. A limit on flow adds
        `yield_stress` and `yield_stress_upper`, or `slump` and `slump_lower`.
    findings
        What to know before acting on the answer. `notes` has their texts.
    nearest_batched
        In the same columns, the batched mix that is enough and is most like the first, if any is.
    question
        What was asked, with all its `requirements`.
    """

    required: float
    age: float | None
    table: pd.DataFrame
    findings: list[Finding]
    nearest_batched: pd.DataFrame
    question: Question


class Search:
    """The search on one model, at one confidence and one set of prices."""

    def __init__(self, model: CautiousModel, confidence: float, costs: Costs | None) -> None:
        if model.recipes.binder is None:
            raise InputError(
                "Choosing a mix needs the binder among the inputs. Run the study again with "
                "--binder-column."
            )
        self.model, self.confidence, self.costs = model, confidence, costs
        self.recipes, self.binder = model.recipes, model.recipes.binder
        self.schema = model.recipes.schema
        self._track_records: dict[float | None, dict[str, np.ndarray]] = {}
        self._matches: dict[object, tuple[Settings, Bools]] = {}

    def leanest(self, question: Question) -> Mixes:
        (found,) = self.solve([question], _SHOWN)
        if isinstance(found, InputError):
            raise found
        table = self.tabulate([found])
        best, nearest = table[: found.count], table[found.count :].reset_index(drop=True)
        findings = [detail(str(self.binder)), *flow_findings([question]), *found.findings]
        if best["weakens"].any():
            text = "The marked mixes weaken later."
            if (first := best.iloc[0])["weakens"]:
                left = Requirement(float(plain(first["later_lower"], 3)), first["later_age"])
                text = "The first mix weakens later, and is assured of only "
                text += f"{left.in_words(self.schema)}."
            advice = "If the fill must last, add a --strength and --age for that too."
            findings.append(caution(f"{text} {advice}"))
        return Mixes(*question.requirements[found.governing], best, findings, nearest, question)

    def solve(self, questions: Sequence[Question], count: int) -> list[Solution | InputError]:
        """For each question: up to `count` mixes, or the reason why there is none."""
        if self.binder.kind is None:
            raise InputError(str(self.binder))
        running = [_Solver(self, question).steps(count) for question in questions]
        for steps in running:
            next(steps)
        answers: dict[int, Solution | InputError] = {}
        replies: dict[int, list[Floats]] = {place: [] for place in range(len(running))}
        while replies:
            requests = {}
            for place, reply in replies.items():
                try:
                    requests[place] = running[place].send(reply)
                except StopIteration as end:
                    answers[place] = end.value
                except InputError as refusal:
                    answers[place] = refusal
            served = iter(self._serve([each for own in requests.values() for each in own]))
            replies = {place: [next(served) for _ in own] for place, own in requests.items()}
        return [answers[place] for place in range(len(running))]

    def tabulate(self, solutions: Sequence[Solution]) -> pd.DataFrame:
        """All the mixes of these solutions, in the columns of `Mixes.table`."""
        rows = [row for each in solutions for row in each.rows(self.schema)]
        points = Points.joined([each.mixes.points.without_bounds() for each in solutions])
        table = points.mixes(self.recipes).join(pd.DataFrame(rows))
        if (share := self.binder.share(table)) is not None:
            table["binder_percent"] = 100 * share
        if self.costs is not None:
            table = table.join(cost_of(table, self.costs, self.binder, self.schema))
        ages, lowers = np.concatenate([each.weakest_later for each in solutions]).T
        table = table.assign(weakens=np.isfinite(ages), later_age=ages, later_lower=lowers)
        return table[[*self.schema.inputs, *table.columns.drop(self.schema.inputs)]]

    def costs_of(self, rows: pd.DataFrame) -> Floats:
        """Each row's cost, or without prices its amount of binder."""
        if self.costs is None:
            return self.binder.amounts(rows)
        return cost_of(rows, self.costs, self.binder, self.schema).to_numpy()

    def track_record(self, age: float | None) -> dict[str, np.ndarray]:
        """The columns of `policy.track_record`, and whether each recipe is `too lean` to judge."""
        if age not in self._track_records:
            recipes = self.recipes
            rows = recipes.table.assign(**{recipes.age: age} if recipes.age else {})
            record = policy.track_record(recipes, age or 0.0)
            record["too lean"] = policy.too_lean_for_its_age(recipes, rows)
            self._track_records[age] = {str(name): each.to_numpy() for name, each in record.items()}
        return self._track_records[age]

    def matching(self, settings: Settings) -> tuple[Settings, Bools]:
        """The settings under their columns' names, and the recipes whose family has them."""
        if (key := tuple(settings.items())) not in self._matches:
            named = self.recipes.by_column(settings)
            has_binder = self.recipes.table[self.binder.column].notna().to_numpy()
            self._matches[key] = named, self.recipes.matching(named) & has_binder
        return self._matches[key]

    @cached_property
    def batched(self) -> Points:
        doses = self.recipes.table[self.recipes.continuous].to_numpy(dtype=float)
        return Points(
            self.recipes.families, np.arange(len(doses)), doses, np.empty((len(doses), 0))
        )

    @cached_property
    def tested_ages(self) -> dict[int, Floats]:
        """Family → the ages at which it was tested."""
        results = self.recipes.results
        by_family = results["age"].groupby(self.recipes.families[results["recipe"]])
        return {int(str(family)): np.unique(ages) for family, ages in by_family}

    @cached_property
    def tolerances(self) -> list[float]:
        return [self.recipes.tolerance(name) for name in self.recipes.continuous]

    @cached_property
    def ranges(self) -> Floats:
        doses = self.recipes.table[self.recipes.continuous]
        least = doses.max() * [_LEAST_RANGE * metering_of(name, self.schema) for name in doses]
        return (doses.max() - doses.min()).clip(lower=least).clip(lower=1e-12).to_numpy()

    def _serve(self, requests: list[_Request]) -> list[Floats]:
        """The replies, from one call for each subject, on its distinct rows."""
        replies: dict[int, Floats] = {}
        for subject in dict.fromkeys(each.subject for each in requests):
            own = {at: each for at, each in enumerate(requests) if each.subject == subject}
            counts = [len(each.points) for each in own.values()]
            points = Points.joined([each.points.without_bounds() for each in own.values()])
            ages = np.repeat(np.array([each.age for each in own.values()], dtype=float), counts)
            numbers = factorize_rows([points.family, ages, *points.doses.T])
            firsts = np.unique(numbers, return_index=True)[1]
            rows = points[firsts].mixes(self.recipes)
            if self.recipes.age:
                rows[self.recipes.age] = ages[firsts]
            rows = rows[self.schema.inputs]
            if isinstance(subject, FlowModel):
                values = subject.bounds(rows, self.confidence)
            elif subject == "cost":
                values = self.costs_of(rows)
            else:
                values = np.column_stack(self.model.bounded(rows, self.confidence))
            replies |= zip(own, np.split(values[numbers], np.cumsum(counts)[:-1]), strict=True)
        return [replies[place] for place in range(len(requests))]


def bound_column(requirement: Requirement) -> str:
    return f"lower_at_{requirement.age:g}"


def flow_findings(questions: Sequence[Question]) -> list[Finding]:
    """The findings from fitting the slump or yield stress that these questions limit."""
    flows = dict.fromkeys(limit.flow for each in questions for limit in each.flow_limits)
    return [finding for flow in flows for finding in flow.findings]


@dataclass(frozen=True)
class Points:
    """Mixes that are batched, or are blends of batched ones. Arrays are quicker than a table."""

    family: Ints
    recipe: Ints
    """−1 for a point between recipes."""
    doses: Floats
    """Points × the recipes' continuous inputs."""
    log_bounds: Floats
    """Points × requirements: the log of the lower bound, interpolated between batched mixes."""

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        return cls(*(np.concatenate([getattr(p, f.name) for p in parts]) for f in fields(cls)))

    def __len__(self) -> int:
        return len(self.family)

    def __getitem__(self, chosen: Ints | Bools | slice) -> Self:
        return type(self)(*(each[chosen] for each in vars(self).values()))

    def mixes(self, recipes: Recipes) -> pd.DataFrame:
        """The points as a table, with every input but the age."""
        materials = recipes.table.iloc[self.family].reset_index(drop=True)
        return materials.assign(**dict(zip(recipes.continuous, self.doses.T, strict=True)))

    def without_bounds(self) -> Self:
        """A copy that can be joined to the points of a question with other requirements."""
        return replace(self, log_bounds=self.log_bounds[:, :0])

    def distinct(self) -> Self:
        keys = np.column_stack([self.family, np.nan_to_num(self.doses, nan=-1).round(9)])
        return self[np.sort(np.unique(keys, axis=0, return_index=True)[1])]

    def with_dose(self, column: int, value: float) -> Self:
        doses = self.doses.copy()
        doses[:, column] = value
        return replace(self, doses=doses)

    def blend(self, pairs: Ints, shares: Floats) -> Self:
        """For each pair of positions, the point that share of the way from one to the other."""
        one, other = self[pairs[:, 0]], self[pairs[:, 1]]
        doses = one.doses + shares[:, None] * (other.doses - one.doses)
        log_bounds = one.log_bounds + shares[:, None] * (other.log_bounds - one.log_bounds)
        return type(self)(one.family, np.full(len(pairs), -1), doses.round(9), log_bounds)

    def pairs_across_zero(self, values: Floats, most: int = _MOST_PAIRS) -> Ints:
        """Each family's closest pairs of a point with a negative value and one with a positive."""
        found = [np.empty((0, 2), dtype=int)]
        for family in np.unique(self.family):
            own = np.where(self.family == family, values, np.nan)
            below, above = _smallest_positive(-own), _smallest_positive(own)
            pairs = np.column_stack([np.repeat(below, len(above)), np.tile(above, len(below))])
            ranges = np.ptp(self.doses[self.family == family], axis=0)
            scaled = np.nan_to_num(self.doses / np.where(ranges > 0, ranges, np.inf))
            lengths = np.linalg.norm(scaled[pairs[:, 0]] - scaled[pairs[:, 1]], axis=1)
            found.append(pairs[np.argsort(lengths, kind="stable")[:most]])
        return np.concatenate(found)

    def cut_at(self, column: int, value: float) -> Self:
        """The points with this dose on the segments between these points."""
        pairs = self.pairs_across_zero(self.doses[:, column] - value)
        low, high = self.doses[pairs.T, column]
        return self.blend(pairs, (value - low) / (high - low)).with_dose(column, value)

    def segment(self, ends: Ints, column: int) -> _Segment:
        """The steps leave out both ends: from 7 to 5 they are 6.99, 6.98 and so on."""
        start, end = self.doses[ends, column].tolist()
        if not abs(end - start) > 0:
            return _Segment(ends, column, np.empty(0))
        scale = to_three_figures(max(min(start, end), max(start, end) / 3))
        low, high = sorted(round(each * scale, 6) for each in (start, end))
        steps = np.arange(np.floor(low) + 1, np.ceil(high)) / scale
        return _Segment(ends, column, steps if start < end else steps[::-1])

    def along(self, segments: Sequence[_Segment], solids: int | None) -> Self:
        """Every step of the segments, with doses of three figures. The solids are rounded down."""
        counts = [len(each.steps) for each in segments]
        pairs = np.repeat([each.ends for each in segments], counts, axis=0)
        columns = np.repeat([each.column for each in segments], counts)
        steps, ends = np.concatenate([each.steps for each in segments]), self.doses[pairs.T]
        start, end = self.doses[pairs.T, columns]
        found = self.blend(pairs, (steps - start) / (end - start))
        scales = to_three_figures(found.doses)
        scaled = (found.doses * scales).round(6)
        whole = np.where(np.arange(scaled.shape[1]) == solids, np.floor(scaled), scaled.round())
        doses = np.clip(whole / scales, ends.min(axis=0), ends.max(axis=0))
        doses[np.arange(len(steps)), columns] = steps
        return replace(found, doses=doses.round(9))


class _Segment(NamedTuple):
    """The way between two points, in round steps of the dose in one column."""

    ends: Ints
    column: int
    steps: Floats


class _Request(NamedTuple):
    subject: Literal["strength", "cost"] | FlowModel
    points: Points
    age: float | None = None


Result = TypeVar("Result")
Steps: TypeAlias = Generator[list[_Request], list[Floats], Result]


@dataclass(frozen=True)
class Assessed:
    """Points with their numbers under one question. Strengths are points × requirements."""

    points: Points
    expected: Floats
    lower: Floats
    measured: Floats
    margins: Floats
    """The log of the strength that a point can be offered for, over the required strength."""
    flows: Floats
    """Points × limits on flow × (median, bound)."""
    pumps: Bools

    @property
    def is_enough(self) -> Bools:
        return (self.margins >= 0).all(axis=1) & self.pumps

    def __getitem__(self, chosen: Ints | Bools | slice) -> Self:
        return type(self)(*(each[chosen] for each in vars(self).values()))


@dataclass(frozen=True)
class Solution:
    question: Question
    mixes: Assessed
    """The best `count` mixes, and then the nearest batched mix if there is one."""
    count: int
    weakest_later: Floats
    """Mixes × (age, lower bound) where each has weakened most, or NaN if it does not weaken."""
    findings: list[Finding]

    @property
    def governing(self) -> int:
        """The position of the requirement on which the first mix has least to spare."""
        return int(self.mixes.margins[0].argmin())

    def rows(self, schema: Schema) -> Iterator[dict[str, object]]:
        mixes, requirements, place = self.mixes, self.question.requirements, self.governing
        age = requirements[place].age
        for at in range(len(mixes.points)):
            row: dict[str, object] = {} if age is None else {schema.roles["age"]: age}
            row |= {
                "prediction": mixes.expected[at, place],
                "lower": mixes.lower[at, place],
                "measured": mixes.measured[at, place],
                "batched": mixes.points.recipe[at] >= 0,
            }
            if len(requirements) > 1:
                row |= zip(map(bound_column, requirements), mixes.lower[at], strict=True)
                row["governs"] = requirements[mixes.margins[at].argmin()].in_words(schema)
            for limit, flow in zip(self.question.flow_limits, mixes.flows[at], strict=True):
                row |= zip(limit.flow.test.columns, flow, strict=True)
            yield row


class _Solver:
    """The search for one question."""

    def __init__(self, search: Search, question: Question) -> None:
        self.search, self.question, self.recipes = search, question, search.recipes
        self.schema, self.requirements = search.schema, question.requirements
        self.required = np.array([each.strength for each in self.requirements])
        continuous, solids = self.recipes.continuous, self.recipes.solids
        self.solids = continuous.index(solids) if solids in continuous else None
        # Without knowing which specimens never set, no mix between the batched ones is safe.
        self.interpolates = self.recipes.programme.has_counts
        # Recipes × requirements: the mixes that measured too weak though the model passes them.
        self.failed, self.sound = np.zeros((2, len(self.recipes.table), len(self.required)), bool)
        self.findings: list[Finding] = []

    def steps(self, count: int) -> Steps[Solution]:
        yield []
        settings, chosen = self.search.matching(self.question.settings)
        batched = yield from self._assess(self._known_at_the_ages(self.search.batched[chosen]))
        points = replace(batched.points, log_bounds=np.log(batched.lower.clip(1e-12)))
        batched = replace(batched, points=points)
        failed = (self._on_record("next", points) < self.required) & (
            batched.lower >= self.required
        )
        self.failed[points.recipe], self.sound[points.recipe] = failed, ~failed

        corners = yield from self._assess(self._within_settings(points, settings))
        table = corners.points.mixes(self.recipes)
        free = [str(name) for name, each in table.items() if each.nunique() > 1]
        if not corners.pumps.all():
            corners = yield from self._that_pump(corners)
        if not corners.is_enough.any():
            raise InputError(self._why_none_is_enough(corners, free))
        families = corners.points.family
        corners = corners[np.isin(families, families[corners.is_enough])]
        candidates = [corners.points[corners.is_enough]]
        if self.interpolates:
            candidates.append((yield from self._leanest_between(corners)))
        enough = yield from self._best_first(Points.joined(candidates))

        nearest = self._nearest_batched(enough, batched)
        mixes = yield from self._assess(Points.joined([enough[:count], nearest]))
        weakest_later = yield from self._weakest_later(mixes)
        if others := [name for name in free if name not in self.schema.roles.values()]:
            text = f"This assumes that you are free to choose {' and '.join(others)}."
            self.findings.append(caution(f"{text} If you are not, give yours with --set."))
        return Solution(self.question, mixes, len(enough[:count]), weakest_later, self.findings)

    def _on_record(self, name: str, points: Points) -> Floats:
        """Points × requirements: a column of the track record, or NaN if a point is not batched."""
        known = [self.search.track_record(e.age)[name][points.recipe] for e in self.requirements]
        return np.where(points.recipe[:, None] < 0, np.nan, np.column_stack(known))

    def _assess(self, points: Points) -> Steps[Assessed]:
        limits, count = self.question.flow_limits, len(self.requirements)
        replies = yield [
            *(_Request("strength", points, each.age) for each in self.requirements),
            *(_Request(each.flow, points) for each in limits),
        ]
        expected, lower, is_outside = np.stack(replies[:count]).transpose(2, 1, 0)
        between, barred = points.recipe < 0, is_outside > 0
        if between.any() and not self.search.model.model.is_smooth:
            lower[between] = policy.capped_by_interpolation(lower, points.log_bounds)[between]
        for place in np.flatnonzero(self.failed.any(axis=0) & between.any()).tolist():
            rows, failed, sound = (
                points[between].mixes(self.recipes),
                self.failed[:, place],
                self.sound[:, place],
            )
            barred[between, place] |= policy.near_failures(self.recipes, rows, failed, sound)
        assured = np.where(barred, 0, policy.assured(lower, self._on_record("next", points)))
        margins = np.log(np.fmax(assured / self.required, _LEAST_RATIO))
        flows = np.array(replies[count:]).reshape(len(limits), len(points), 2).swapaxes(0, 1)
        measured, pumps = (
            self._on_record("measured", points),
            self._meet_limits(points, replies[count:]),
        )
        return Assessed(points, expected, lower, measured, margins, flows, pumps)

    def _meet_limits(self, points: Points, flows: list[Floats]) -> Bools:
        pumps = np.ones(len(points), dtype=bool)
        for limit, flow in zip(self.question.flow_limits, flows, strict=True):
            pumps &= limit.is_met(flow[:, 1], points.recipe)
        return pumps

    def _pumps(self, points: Points) -> Steps[Bools]:
        flows = yield [_Request(each.flow, points) for each in self.question.flow_limits]
        return self._meet_limits(points, flows)

    def _is_enough(self, points: Points) -> Steps[Bools]:
        return (yield from self._assess(points)).is_enough

    # The corners

    def _known_at_the_ages(self, points: Points) -> Points:
        """The batched mixes about which something is known at every required age."""
        for requirement in self.requirements:
            age, when = requirement.age, requirement.when(self.schema)
            if age is not None:
                tested = {each: self.search.tested_ages[each] for each in np.unique(points.family)}
                spanning = [name for name, ages in tested.items() if ages[0] <= age <= ages[-1]]
                if not spanning:
                    ages = list_values(pd.Series(np.concatenate([[], *tested.values()])))
                    raise InputError(
                        f"An age of {age:g} is beyond those tested for these mixes: {ages}."
                    )
                points = points[np.isin(points.family, spanning)]
            reasons = {
                "too lean": f"Mixes that are leaner than any whose strength is known{when}: {{}}. "
                "They are not offered. Test them at that age.",
                "unset": f"Mixes that are not known to be set and whole{when}: {{}}. Nothing "
                "between them and the next sound mix is offered.",
            }
            for name, reason in reasons.items():
                if (barred := self.search.track_record(age)[name][points.recipe]).any():
                    self.findings.append(caution(reason.format(barred.sum())))
                    points = points[~barred]
            if not len(points):
                raise InputError(f"None of these mixes is known to be set and whole{when}.")
        return points

    def _within_settings(self, points: Points, settings: Settings) -> Points:
        """The points that have the settings, and no more solids than the cap."""
        for column, name in enumerate(self.recipes.continuous):
            if name in settings:
                value, tested = float(settings[name]), pd.Series(points.doses[:, column])
                if not len(points := self._with_dose(points, column, value)):
                    raise InputError(
                        f"{name} = {value:g} was never tested, nor mixes that set on both sides of "
                        f"it, so the bound says nothing about it. Tested: {list_values(tested)}."
                    )
        cap = self.question.max_solids
        if cap is None or self.solids is None:
            return points
        solids, at_cap = points.doses[:, self.solids], self._with_dose(points, self.solids, cap)
        if not len(found := Points.joined([points[solids < cap - 1e-9], at_cap]).distinct()):
            raise InputError(
                f"No mix was tested with {self.recipes.solids} of {cap:g} or less. "
                f"Tested: {list_values(pd.Series(solids))}."
            )
        return found

    def _with_dose(self, points: Points, column: int, value: float) -> Points:
        # A recipe that was weighed out at 73.9 is the one that is asked for as 74.
        gaps = np.abs(points.doses[:, column] - value)
        same = gaps <= self.search.tolerances[column] * abs(value)
        parts = [points[same][np.argsort(gaps[same], kind="stable")].with_dose(column, value)]
        if self.interpolates:
            parts.append(points[~same].cut_at(column, value))
        return Points.joined(parts).distinct()

    def _that_pump(self, corners: Assessed) -> Steps[Assessed]:
        """The corners that pump, and the last points that pump on the way to the other corners."""
        points = corners.points
        if not corners.pumps.any():
            limits = enumerate(self.question.flow_limits)
            missed = [each.why_not_met(corners.flows[:, place, 1]) for place, each in limits]
            raise InputError(" ".join(["No tested mix is assured of pumping.", *missed]))
        segments, sides = [], np.where(corners.pumps, -1.0, 1.0)
        for ends in points.pairs_across_zero(sides, _SEGMENTS_TO_STIFF_MIXES):
            moves = np.nan_to_num(np.abs(np.subtract(*points.doses[ends])) / self.search.ranges)
            thickens = self.solids is not None and moves[self.solids] > 0
            column = self.solids if thickens else np.argmax(moves)
            segments.append(points.segment(ends, int(column or 0)))
        edge = yield from self._walk(points, segments, self._pumps)
        return (yield from self._assess(Points.joined([points[corners.pumps], edge]).distinct()))

    def _why_none_is_enough(self, corners: Assessed, free: list[str]) -> str:
        nearest = int(corners.margins.min(axis=1).argmax())
        margins = corners.margins[nearest]
        missed = self.requirements[int(margins.argmin())]
        when = missed.when(self.schema)
        if margins.min() > np.log(_LEAST_RATIO):
            assured = missed.strength * np.exp(margins.min())
        elif (assured := corners.lower[nearest, margins.argmin()]) > _LEAST_RATIO * missed.strength:
            return f"Nothing like these mixes was tested{when}."
        assured = float(f"{assured:.3g}")
        mix = corners.points[nearest : nearest + 1].mixes(self.recipes)
        recipe = ", ".join(f"{name} = {list_values(mix[name])}" for name in free)
        which = "mix that pumps" if self.question.flow_limits else "mix"
        return (
            f"No tested {which} reaches {self.question.in_words(self.schema)} with this "
            f"confidence. The nearest is assured of {strength_in_words(assured, self.schema)}"
            f"{when}: {recipe or 'the only one tested'}."
        )

    # Between the corners

    def _leanest_between(self, corners: Assessed) -> Steps[Points]:
        """Of each family's leanest points, the one that keeps the most doses at tested values."""
        (costs,) = yield [_Request("cost", corners.points)]
        segments = self._promising_segments(corners, costs)
        found = yield from self._walk(corners.points, segments, self._is_enough)
        if not len(found):
            return found
        (costs,) = yield [_Request("cost", found)]
        least = np.where(found.family[:, None] == found.family, costs, np.inf).min(axis=1)
        columns = zip(found.doses.T, corners.points.doses.T, strict=True)
        kept = np.sum([np.isin(own, tested.round(9)) for own, tested in columns], axis=0)
        found = found[np.lexsort([costs, -kept, costs > _NEARLY_AS_LEAN * least])]
        return found[np.unique(found.family, return_index=True)[1]]

    def _promising_segments(self, corners: Assessed, costs: Floats) -> list[_Segment]:
        """The segments on which, by linear interpolation, the requirements are cheapest to meet."""
        points, margins, promising = corners.points, corners.margins.min(axis=1), []
        count = _SEGMENTS_PER_DOSE * max(len(self.recipes.continuous) - 1, 1)
        for family in np.unique(points.family):
            own = points.family == family
            enough = _pareto_fronts(np.flatnonzero(own & (margins >= 0)), costs, margins, count)
            short = _pareto_fronts(np.flatnonzero(own & (margins < 0)), costs, margins, count)
            shares = margins[enough, None] / (margins[enough, None] - margins[short])
            savings = costs[enough, None] - costs[short]
            guesses = np.where(savings > 1e-12, costs[enough, None] - shares * savings, np.inf)
            best = np.argsort(guesses, axis=None, kind="stable")[:count]
            if len(best := best[np.isfinite(guesses.flat[best])]):
                one, other = np.unravel_index(best, guesses.shape)
                promising.append((guesses.min(), np.column_stack([enough[one], short[other]])))
        promising.sort(key=lambda each: each[0])
        # A segment steps along the part of the binder that changes most on it.
        binder = self.search.binder
        doses = np.nan_to_num(points.doses) * np.isin(
            self.recipes.continuous, [binder.column, *binder.parts]
        )
        doses /= np.maximum(doses.max(axis=0), 1e-12)
        return [
            points.segment(ends, int(np.abs(np.subtract(*doses[ends])).argmax()))
            for _, pairs in promising[:_MOST_FAMILIES]
            for ends in pairs
        ]

    def _walk(
        self, points: Points, segments: list[_Segment], passes: Callable[[Points], Steps[Bools]]
    ) -> Steps[Points]:
        """The last step of each segment before it first fails. Each round narrows it eightfold."""
        left = dict(enumerate(segments)) if self.interpolates else {}
        last: dict[int, Points] = {}
        while left := {place: each for place, each in left.items() if len(each.steps)}:
            probes = {place: _evenly_spaced(len(each.steps)) for place, each in left.items()}
            probed = [each._replace(steps=each.steps[probes[at]]) for at, each in left.items()]
            tried, start = points.along(probed, self.solids), 0
            passed = yield from passes(tried)
            for place, positions in probes.items():
                passing = [*passed[start : start + len(positions)], False].index(False)
                if passing:
                    last[place] = tried[start + passing - 1 : start + passing]
                steps = left[place].steps
                edges = [-1, *positions, len(steps)]
                left[place] = left[place]._replace(
                    steps=steps[edges[passing] + 1 : edges[passing + 1]]
                )
                start += len(positions)
        return Points.joined([points[:0], *last.values()])

    # The answer

    def _best_first(self, points: Points) -> Steps[Points]:
        """The points by cost. An unbatched mix is kept only if it is its family's best."""
        assessed = yield from self._assess(points)
        (costs,) = yield [_Request("cost", points)]
        points = points[np.lexsort([-(assessed.lower / self.required).min(axis=1), costs.round(9)])]
        is_shown = points.recipe >= 0
        is_shown[np.unique(points.family, return_index=True)[1]] = True
        return points[is_shown]

    def _nearest_batched(self, enough: Points, batched: Assessed) -> Points:
        """A mix of the best one's family is preferred, and then a mix that has the settings."""
        points, cap = batched.points[batched.is_enough], self.question.max_solids
        points = points[np.isin(points.family, enough.family)]
        if cap is not None:
            points = points[points.doses[:, self.solids] <= cap]
        gaps = np.nansum(((points.doses - enough.doses[0]) / self.search.ranges) ** 2, axis=1)
        keys = [gaps, ~np.isin(points.recipe, enough.recipe), points.family != enough.family[0]]
        return points[np.lexsort(keys)[:1]]

    def _weakest_later(self, mixes: Assessed) -> Steps[Floats]:
        points, found = mixes.points, np.full((len(mixes.points), 2), np.nan)
        if (youngest := self.requirements[0].age) is None:
            return found
        tested = [self.search.tested_ages[family] for family in points.family]
        ages = np.unique(np.concatenate(tested))
        if not len(ages := ages[ages > youngest]):
            return found
        replies = yield [_Request("strength", points, age) for age in ages]
        expected, lower, _ = np.stack(replies).transpose(2, 1, 0)
        measured = np.column_stack(
            [self.search.track_record(age)["measured"][points.recipe] for age in ages]
        )
        measured[points.recipe < 0] = np.nan
        weakens = np.zeros(lower.shape, dtype=bool)
        for place, (strength, age) in enumerate(self.requirements):
            later, when_due = ages > (age or 0), mixes.expected[:, place]
            weakens[:, later] |= policy.weakens(
                when_due, expected[:, later], lower[:, later], measured[:, later], strength
            )
        weakens &= ages <= np.array([each[-1] for each in tested])[:, None]
        assured = np.where(weakens, policy.assured(lower, measured), np.inf)
        weakest = np.column_stack([ages[assured.argmin(axis=1)], assured.min(axis=1)])
        return np.where(weakens.any(axis=1, keepdims=True), weakest, found)


def _smallest_positive(values: Floats) -> Ints:
    """The positions of the smallest positive values. A large programme has too many to pair."""
    positive = np.flatnonzero(values > 0)
    return np.sort(positive[np.argsort(values[positive], kind="stable")[:_MOST_ON_A_SIDE]])


def _evenly_spaced(count: int) -> list[int]:
    return sorted({count * step // (_PROBES + 1) for step in range(1, _PROBES + 1)})


def _pareto_fronts(positions: Ints, costs: Floats, margins: Floats, fronts: int) -> Ints:
    """The positions on the first few Pareto fronts of low cost and high margin."""
    left, kept = positions[np.argsort(costs[positions], kind="stable")], []
    for _ in range(fronts):
        unbeaten = margins[left] >= np.fmax.accumulate(margins[left])
        kept.append(left[unbeaten])
        left = left[~unbeaten]
    return np.sort(np.concatenate(kept))
