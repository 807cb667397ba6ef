"""The search for the leanest mix that is enough, among the batched mixes and between them.

A mix is *enough* if it is assured of every required strength, and meets every limit on flow. The
*corners* of the search are the batched mixes, and the points at which settings and limits cut the
segments between them. From corners that are enough, the search walks towards cheaper corners that
are not, and stops at the last step that is still enough. `recipes` defines recipe and family.

The control flow uses generators. One call of the model costs much the same for one row as for a
thousand, and a schedule asks a question for every stope. So a `_Solver`, which answers one
question, never calls a model itself. Where it needs strengths, flows or costs, it yields a list of
`_Request`s, and is resumed with a list of arrays, one for each request. Read `replies = yield
requests` as a call of the model, and `x = yield from self._method()` as an ordinary call of a
method that may yield in turn. Such a method is annotated `Steps[T]`, and returns a T.

`Search.solve` drives all the solvers in rounds. In each round it resumes every unfinished solver
until its next yield, and then `Search._serve` answers all their requests with one call of each
model. A solver finishes by returning its `Solution`, or by raising the `InputError` that says why
there is no mix.
"""

from __future__ import annotations

from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Literal, NamedTuple, Self, TypeAlias, TypeVar

import numpy as np
import pandas as pd

from studies.backfill import policy
from studies.backfill.lower_bound import CautiousModel
from studies.backfill.pumping import FlowModel
from studies.backfill.question import Costs, Question, Requirement, cost_of
from studies.backfill.recipes import (
    Recipes,
    Settings,
    list_values,
    metering_of,
    strength_in_words,
    three_figure_scale,
)
from studies.findings import Finding, HasFindings, caution, detail
from studies.records.columns import factorize_rows
from studies.records.records import Schema
from wrf.errors import InputError
from wrf.text import plain
from wrf.typing import Bools, Floats, Ints

_MIXES_SHOWN = 5
_SEGMENTS_PER_DOSE = 5
"""How many segments of a family are walked, for each continuous input after the first."""
_SEGMENTS_TO_STIFF_MIXES = 20
"""How many segments of a family are walked from mixes that pump towards mixes that do not."""
_MOST_FAMILIES = 12
"""Only this many of the most promising families are searched between their corners."""
_MOST_ON_A_SIDE = 500
"""How many points on each side of a cut are considered for pairing."""
_MOST_PAIRS = 60
"""How many of a family's shortest segments are cut at a setting or a cap."""
_PROBES = 7
"""How many steps of a segment are tried in each round of a walk."""
_NEARLY_AS_LEAN = 1.005
"""Costs within this ratio of the least count as equal."""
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
        (solution,) = self.solve([question], _MIXES_SHOWN)
        if isinstance(solution, InputError):
            raise solution
        table = self.tabulate([solution])
        best, nearest = table[: solution.count], table[solution.count :].reset_index(drop=True)
        findings = [detail(str(self.binder)), *flow_findings([question]), *solution.findings]
        if best["weakens"].any():
            text = "The marked mixes weaken later."
            if (first := best.iloc[0])["weakens"]:
                later_strength = Requirement(
                    float(plain(first["later_lower"], 3)), first["later_age"]
                )
                text = "The first mix weakens later, and is assured of only "
                text += f"{later_strength.in_words(self.schema)}."
            advice = "If the fill must last, add a --strength and --age for that too."
            findings.append(caution(f"{text} {advice}"))
        return Mixes(*question.requirements[solution.governing], best, findings, nearest, question)

    def solve(self, questions: Sequence[Question], count: int) -> list[Solution | InputError]:
        """For each question: up to `count` mixes, or the reason why there is none."""
        if self.binder.kind is None:
            raise InputError(str(self.binder))
        solvers = [_Solver(self, question).steps(count) for question in questions]
        for solver in solvers:
            next(solver)  # Advance to the first, empty yield, so that a reply can be sent.
        answers: dict[int, Solution | InputError] = {}
        replies: dict[int, list[Floats]] = {index: [] for index in range(len(solvers))}
        while replies:
            requests = {}
            for index, reply in replies.items():
                try:
                    requests[index] = solvers[index].send(reply)
                except StopIteration as end:
                    answers[index] = end.value
                except InputError as refusal:
                    answers[index] = refusal
            served = iter(
                self._serve(
                    [each for solver_requests in requests.values() for each in solver_requests]
                )
            )
            replies = {
                index: [next(served) for _ in solver_requests]
                for index, solver_requests in requests.items()
            }
        return [answers[index] for index in range(len(solvers))]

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
            by_column = self.recipes.by_column(settings)
            has_binder = self.recipes.table[self.binder.column].notna().to_numpy()
            self._matches[key] = by_column, self.recipes.matching(by_column) & has_binder
        return self._matches[key]

    @cached_property
    def batched(self) -> Points:
        """A point for each recipe."""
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
        """The tested range of each continuous input, which scales the distance between two
        mixes."""
        doses = self.recipes.table[self.recipes.continuous]
        least = doses.max() * [_LEAST_RANGE * metering_of(name, self.schema) for name in doses]
        return (doses.max() - doses.min()).clip(lower=least).clip(lower=1e-12).to_numpy()

    def _serve(self, requests: list[_Request]) -> list[Floats]:
        """One reply for each request. Each model is called once, on the distinct rows asked of it.

        A reply has a row for each point: its cost; or its flow's median and bound; or its expected
        strength, its lower bound, and 1 if it must not be offered.
        """
        replies: dict[int, Floats] = {}
        for subject in dict.fromkeys(each.subject for each in requests):
            subject_requests = {
                index: each for index, each in enumerate(requests) if each.subject == subject
            }
            counts = [len(each.points) for each in subject_requests.values()]
            points = Points.joined(
                [each.points.without_bounds() for each in subject_requests.values()]
            )
            ages = np.repeat(
                np.array([each.age for each in subject_requests.values()], dtype=float), counts
            )
            row_codes = factorize_rows([points.family, ages, *points.doses.T])
            first_rows = np.unique(row_codes, return_index=True)[1]
            rows = points[first_rows].mixes(self.recipes)
            if self.recipes.age:
                rows[self.recipes.age] = ages[first_rows]
            rows = rows[self.schema.inputs]
            if isinstance(subject, FlowModel):
                values = subject.bounds(rows, self.confidence)
            elif subject == "cost":
                values = self.costs_of(rows)
            else:
                values = np.column_stack(self.model.bounded(rows, self.confidence))
            replies |= zip(
                subject_requests, np.split(values[row_codes], np.cumsum(counts)[:-1]), strict=True
            )
        return [replies[index] for index in range(len(requests))]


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

    def __getitem__(self, selection: Ints | Bools | slice) -> Self:
        return type(self)(*(each[selection] for each in vars(self).values()))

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

    def pairs_across_zero(self, values: Floats, max_pairs: int = _MOST_PAIRS) -> Ints:
        """Each family's closest pairs of a point with a negative value and one with a positive."""
        pairs_by_family = [np.empty((0, 2), dtype=int)]
        for family in np.unique(self.family):
            family_values = np.where(self.family == family, values, np.nan)
            below, above = _smallest_positive(-family_values), _smallest_positive(family_values)
            pairs = np.column_stack([np.repeat(below, len(above)), np.tile(above, len(below))])
            ranges = np.ptp(self.doses[self.family == family], axis=0)
            scaled = np.nan_to_num(self.doses / np.where(ranges > 0, ranges, np.inf))
            lengths = np.linalg.norm(scaled[pairs[:, 0]] - scaled[pairs[:, 1]], axis=1)
            pairs_by_family.append(pairs[np.argsort(lengths, kind="stable")[:max_pairs]])
        return np.concatenate(pairs_by_family)

    def cut_at(self, column: int, value: float) -> Self:
        """The points with this dose on the segments between these points."""
        pairs = self.pairs_across_zero(self.doses[:, column] - value)
        low, high = self.doses[pairs.T, column]
        return self.blend(pairs, (value - low) / (high - low)).with_dose(column, value)

    def segment(self, ends: Ints, column: int) -> _Segment:
        """The segment between two points, in round steps of one dose: from 7 to 5, 6.99 to 5.01."""
        start, end = self.doses[ends, column].tolist()
        if not abs(end - start) > 0:
            return _Segment(ends, column, np.empty(0))
        scale = three_figure_scale(max(min(start, end), max(start, end) / 3))
        low, high = sorted(round(each * scale, 6) for each in (start, end))
        steps = np.arange(np.floor(low) + 1, np.ceil(high)) / scale
        return _Segment(ends, column, steps if start < end else steps[::-1])

    def along(self, segments: Sequence[_Segment], solids_column: int | None) -> Self:
        """Every step of the segments, with doses of three figures. The solids are rounded down."""
        counts = [len(each.steps) for each in segments]
        pairs = np.repeat([each.ends for each in segments], counts, axis=0)
        columns = np.repeat([each.column for each in segments], counts)
        steps, ends = np.concatenate([each.steps for each in segments]), self.doses[pairs.T]
        start, end = self.doses[pairs.T, columns]
        points = self.blend(pairs, (steps - start) / (end - start))
        scales = three_figure_scale(points.doses)
        scaled = (points.doses * scales).round(6)
        rounded = np.where(
            np.arange(scaled.shape[1]) == solids_column, np.floor(scaled), scaled.round()
        )
        doses = np.clip(rounded / scales, ends.min(axis=0), ends.max(axis=0))
        doses[np.arange(len(steps)), columns] = steps
        return replace(points, doses=doses.round(9))


class _Segment(NamedTuple):
    """The way between two points, in round steps of the dose in one column."""

    ends: Ints
    column: int
    steps: Floats


class _Request(NamedTuple):
    """A solver's request for the strengths at an age, the costs, or the flows of some points."""

    subject: Literal["strength", "cost"] | FlowModel
    points: Points
    age: float | None = None


Result = TypeVar("Result")
Steps: TypeAlias = Generator[list[_Request], list[Floats], Result]
"""A generator that yields requests, is sent their replies, and finally returns a `Result`."""


@dataclass(frozen=True)
class Assessed:
    """Points with their strengths and flows for one question. Strengths are points ×
    requirements."""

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

    def __getitem__(self, selection: Ints | Bools | slice) -> Self:
        return type(self)(*(each[selection] for each in vars(self).values()))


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
        mixes, requirements, governing = self.mixes, self.question.requirements, self.governing
        age = requirements[governing].age
        for index in range(len(mixes.points)):
            row: dict[str, object] = {} if age is None else {schema.roles["age"]: age}
            row |= {
                "prediction": mixes.expected[index, governing],
                "lower": mixes.lower[index, governing],
                "measured": mixes.measured[index, governing],
                "batched": mixes.points.recipe[index] >= 0,
            }
            if len(requirements) > 1:
                row |= zip(map(bound_column, requirements), mixes.lower[index], strict=True)
                row["governs"] = requirements[mixes.margins[index].argmin()].in_words(schema)
            for limit, flow in zip(self.question.flow_limits, mixes.flows[index], strict=True):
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
        # Recipes × requirements. `failed` marks a recipe that measured too weak though its bound
        # is enough, and `sound` marks the other recipes that were assessed.
        self.failed, self.sound = np.zeros((2, len(self.recipes.table), len(self.required)), bool)
        self.findings: list[Finding] = []

    def steps(self, count: int) -> Steps[Solution]:
        """The whole search, as a generator that `Search.solve` drives."""
        yield []
        settings, is_matching = self.search.matching(self.question.settings)
        batched = yield from self._assess(self._known_at_the_ages(self.search.batched[is_matching]))
        points = replace(batched.points, log_bounds=np.log(batched.lower.clip(1e-12)))
        batched = replace(batched, points=points)
        is_measured_low = self._from_track_record("next", points) < self.required
        failed = is_measured_low & (batched.lower >= self.required)
        self.failed[points.recipe], self.sound[points.recipe] = failed, ~failed

        corners = yield from self._assess(self._within_settings(points, settings))
        table = corners.points.mixes(self.recipes)
        varied_inputs = [str(name) for name, each in table.items() if each.nunique() > 1]
        if not corners.pumps.all():
            corners = yield from self._pumpable_corners(corners)
        if not corners.is_enough.any():
            raise InputError(self._why_none_is_enough(corners, varied_inputs))
        families = corners.points.family
        corners = corners[np.isin(families, families[corners.is_enough])]
        candidates = [corners.points[corners.is_enough]]
        if self.interpolates:
            candidates.append((yield from self._leanest_between(corners)))
        ranked_points = yield from self._best_first(Points.joined(candidates))

        nearest = self._nearest_batched(ranked_points, batched)
        mixes = yield from self._assess(Points.joined([ranked_points[:count], nearest]))
        weakest_later = yield from self._weakest_later(mixes)
        if inputs_without_role := [
            name for name in varied_inputs if name not in self.schema.roles.values()
        ]:
            text = f"This assumes that you are free to choose {' and '.join(inputs_without_role)}."
            self.findings.append(caution(f"{text} If you are not, give yours with --set."))
        return Solution(
            self.question, mixes, len(ranked_points[:count]), weakest_later, self.findings
        )

    def _from_track_record(self, name: str, points: Points) -> Floats:
        """Points × requirements: a column of the track record, or NaN if a point is not batched."""
        columns = [self.search.track_record(e.age)[name][points.recipe] for e in self.requirements]
        return np.where(points.recipe[:, None] < 0, np.nan, np.column_stack(columns))

    def _assess(self, points: Points) -> Steps[Assessed]:
        limits, count = self.question.flow_limits, len(self.requirements)
        replies = yield [
            *(_Request("strength", points, each.age) for each in self.requirements),
            *(_Request(each.flow, points) for each in limits),
        ]
        expected, lower, is_outside = np.stack(replies[:count]).transpose(2, 1, 0)
        is_between, is_barred = points.recipe < 0, is_outside > 0
        if is_between.any() and not self.search.model.model.is_smooth:
            lower[is_between] = policy.capped_by_interpolation(lower, points.log_bounds)[is_between]
        for index in np.flatnonzero(self.failed.any(axis=0) & is_between.any()).tolist():
            rows = points[is_between].mixes(self.recipes)
            failed = self.failed[:, index]
            sound = self.sound[:, index]
            is_barred[is_between, index] |= policy.near_failures(self.recipes, rows, failed, sound)
        assured = np.where(
            is_barred, 0, policy.assured(lower, self._from_track_record("next", points))
        )
        margins = np.log(np.fmax(assured / self.required, _LEAST_RATIO))
        flows = np.array(replies[count:]).reshape(len(limits), len(points), 2).swapaxes(0, 1)
        measured = self._from_track_record("measured", points)
        pumps = self._meet_limits(points, replies[count:])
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
                spanning_families = [
                    name for name, ages in tested.items() if ages[0] <= age <= ages[-1]
                ]
                if not spanning_families:
                    ages = list_values(pd.Series(np.concatenate([[], *tested.values()])))
                    raise InputError(
                        f"An age of {age:g} is beyond those tested for these mixes: {ages}."
                    )
                points = points[np.isin(points.family, spanning_families)]
            reasons = {
                "too lean": f"Mixes that are leaner than any whose strength is known{when}: {{}}. "
                "They are not offered. Test them at that age.",
                "unset": f"Mixes that are not known to be set and whole{when}: {{}}. Nothing "
                "between them and the next sound mix is offered.",
            }
            for name, reason in reasons.items():
                if (is_barred := self.search.track_record(age)[name][points.recipe]).any():
                    self.findings.append(caution(reason.format(is_barred.sum())))
                    points = points[~is_barred]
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
        if not len(
            capped_points := Points.joined([points[solids < cap - 1e-9], at_cap]).distinct()
        ):
            raise InputError(
                f"No mix was tested with {self.recipes.solids} of {cap:g} or less. "
                f"Tested: {list_values(pd.Series(solids))}."
            )
        return capped_points

    def _with_dose(self, points: Points, column: int, value: float) -> Points:
        # A recipe that was weighed out at 73.9 is the one that is asked for as 74.
        gaps = np.abs(points.doses[:, column] - value)
        is_same = gaps <= self.search.tolerances[column] * abs(value)
        parts = [points[is_same][np.argsort(gaps[is_same], kind="stable")].with_dose(column, value)]
        if self.interpolates:
            parts.append(points[~is_same].cut_at(column, value))
        return Points.joined(parts).distinct()

    def _pumpable_corners(self, corners: Assessed) -> Steps[Assessed]:
        """The corners that pump, and the last points that pump on the way to the other corners."""
        points = corners.points
        if not corners.pumps.any():
            limits = enumerate(self.question.flow_limits)
            reasons = [each.why_not_met(corners.flows[:, index, 1]) for index, each in limits]
            raise InputError(" ".join(["No tested mix is assured of pumping.", *reasons]))
        segments, signs = [], np.where(corners.pumps, -1.0, 1.0)
        for ends in points.pairs_across_zero(signs, _SEGMENTS_TO_STIFF_MIXES):
            relative_changes = np.nan_to_num(
                np.abs(np.subtract(*points.doses[ends])) / self.search.ranges
            )
            thickens = self.solids is not None and relative_changes[self.solids] > 0
            column = self.solids if thickens else np.argmax(relative_changes)
            segments.append(points.segment(ends, int(column or 0)))
        boundary_points = yield from self._walk(points, segments, self._pumps)
        return (
            yield from self._assess(
                Points.joined([points[corners.pumps], boundary_points]).distinct()
            )
        )

    def _why_none_is_enough(self, corners: Assessed, varied_inputs: list[str]) -> str:
        nearest = int(corners.margins.min(axis=1).argmax())
        margins = corners.margins[nearest]
        missed_requirement = self.requirements[int(margins.argmin())]
        when = missed_requirement.when(self.schema)
        if margins.min() > np.log(_LEAST_RATIO):
            assured = missed_requirement.strength * np.exp(margins.min())
        elif (
            assured := corners.lower[nearest, margins.argmin()]
        ) > _LEAST_RATIO * missed_requirement.strength:
            return f"Nothing like these mixes was tested{when}."
        assured = float(f"{assured:.3g}")
        mix = corners.points[nearest : nearest + 1].mixes(self.recipes)
        recipe = ", ".join(f"{name} = {list_values(mix[name])}" for name in varied_inputs)
        noun = "mix that pumps" if self.question.flow_limits else "mix"
        return (
            f"No tested {noun} reaches {self.question.in_words(self.schema)} with this "
            f"confidence. The nearest is assured of {strength_in_words(assured, self.schema)}"
            f"{when}: {recipe or 'the only one tested'}."
        )

    # Between the corners

    def _leanest_between(self, corners: Assessed) -> Steps[Points]:
        """Of each family's leanest points, the one that keeps the most doses at tested values."""
        (costs,) = yield [_Request("cost", corners.points)]
        segments = self._promising_segments(corners, costs)
        points = yield from self._walk(corners.points, segments, self._is_enough)
        if not len(points):
            return points
        (costs,) = yield [_Request("cost", points)]
        family_least_costs = np.where(points.family[:, None] == points.family, costs, np.inf).min(
            axis=1
        )
        columns = zip(points.doses.T, corners.points.doses.T, strict=True)
        tested_dose_counts = np.sum(
            [np.isin(doses, tested.round(9)) for doses, tested in columns], axis=0
        )
        points = points[
            np.lexsort([costs, -tested_dose_counts, costs > _NEARLY_AS_LEAN * family_least_costs])
        ]
        return points[np.unique(points.family, return_index=True)[1]]

    def _promising_segments(self, corners: Assessed, costs: Floats) -> list[_Segment]:
        """The segments on which, by linear interpolation, the requirements are cheapest to meet."""
        points, margins, promising = corners.points, corners.margins.min(axis=1), []
        count = _SEGMENTS_PER_DOSE * max(len(self.recipes.continuous) - 1, 1)
        for family in np.unique(points.family):
            in_family = points.family == family
            enough = _pareto_fronts(
                np.flatnonzero(in_family & (margins >= 0)), costs, margins, count
            )
            too_weak = _pareto_fronts(
                np.flatnonzero(in_family & (margins < 0)), costs, margins, count
            )
            shares = margins[enough, None] / (margins[enough, None] - margins[too_weak])
            savings = costs[enough, None] - costs[too_weak]
            interpolated_costs = np.where(
                savings > 1e-12, costs[enough, None] - shares * savings, np.inf
            )
            best = np.argsort(interpolated_costs, axis=None, kind="stable")[:count]
            if len(best := best[np.isfinite(interpolated_costs.flat[best])]):
                one, other = np.unravel_index(best, interpolated_costs.shape)
                promising.append(
                    (interpolated_costs.min(), np.column_stack([enough[one], too_weak[other]]))
                )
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
        """The last step of each segment before `passes` first fails, found by a multi-point
        bisection."""
        remaining = dict(enumerate(segments)) if self.interpolates else {}
        last_passing: dict[int, Points] = {}
        while remaining := {index: each for index, each in remaining.items() if len(each.steps)}:
            probes = {index: _evenly_spaced(len(each.steps)) for index, each in remaining.items()}
            probed = [
                each._replace(steps=each.steps[probes[index]]) for index, each in remaining.items()
            ]
            probe_points, start = points.along(probed, self.solids), 0
            passed = yield from passes(probe_points)
            for index, positions in probes.items():
                passing_count = [*passed[start : start + len(positions)], False].index(False)
                if passing_count:
                    last_passing[index] = probe_points[
                        start + passing_count - 1 : start + passing_count
                    ]
                steps = remaining[index].steps
                edges = [-1, *positions, len(steps)]
                remaining[index] = remaining[index]._replace(
                    steps=steps[edges[passing_count] + 1 : edges[passing_count + 1]]
                )
                start += len(positions)
        return Points.joined([points[:0], *last_passing.values()])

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
        """Mixes × (age, assured strength) at the later age where each is weakest, or NaN if none
        weakens."""
        points, no_weakening = mixes.points, np.full((len(mixes.points), 2), np.nan)
        if (youngest := self.requirements[0].age) is None:
            return no_weakening
        tested = [self.search.tested_ages[family] for family in points.family]
        ages = np.unique(np.concatenate(tested))
        if not len(ages := ages[ages > youngest]):
            return no_weakening
        replies = yield [_Request("strength", points, age) for age in ages]
        expected, lower, _ = np.stack(replies).transpose(2, 1, 0)
        measured = np.column_stack(
            [self.search.track_record(age)["measured"][points.recipe] for age in ages]
        )
        measured[points.recipe < 0] = np.nan
        weakens = np.zeros(lower.shape, dtype=bool)
        for index, (strength, age) in enumerate(self.requirements):
            is_later, when_due = ages > (age or 0), mixes.expected[:, index]
            weakens[:, is_later] |= policy.weakens(
                when_due, expected[:, is_later], lower[:, is_later], measured[:, is_later], strength
            )
        weakens &= ages <= np.array([each[-1] for each in tested])[:, None]
        assured = np.where(weakens, policy.assured(lower, measured), np.inf)
        weakest = np.column_stack([ages[assured.argmin(axis=1)], assured.min(axis=1)])
        return np.where(weakens.any(axis=1, keepdims=True), weakest, no_weakening)


def _smallest_positive(values: Floats) -> Ints:
    """The positions of the smallest positive values. A large programme has too many to pair."""
    positive = np.flatnonzero(values > 0)
    return np.sort(positive[np.argsort(values[positive], kind="stable")[:_MOST_ON_A_SIDE]])


def _evenly_spaced(count: int) -> list[int]:
    return sorted({count * step // (_PROBES + 1) for step in range(1, _PROBES + 1)})


def _pareto_fronts(positions: Ints, costs: Floats, margins: Floats, fronts: int) -> Ints:
    """The positions on the first few Pareto fronts of low cost and high margin."""
    remaining, front_members = positions[np.argsort(costs[positions], kind="stable")], []
    for _ in range(fronts):
        is_undominated = margins[remaining] >= np.fmax.accumulate(margins[remaining])
        front_members.append(remaining[is_undominated])
        remaining = remaining[~is_undominated]
    return np.sort(np.concatenate(front_members))
