"""The leanest mix that is enough, among those that were batched and between them.

The corners of the search are the batched mixes, and where settings and limits cut the lines between
them. From corners that are enough, it then walks towards cheaper ones that are not.

Asking the model costs much the same for one row as for a thousand. So each question is a generator
that yields what it needs to know, and `Search.leanest` asks for all its questions at once.
"""

from collections import defaultdict
from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import NamedTuple, Self, TypeAlias, TypeVar

import numpy as np
import pandas as pd

from studies.answers.amounts import with_unit
from studies.backfill import policy
from studies.backfill.binder import Binder
from studies.backfill.mix.question import Costs, Question, cost_of
from studies.backfill.programme import listing
from studies.backfill.recipes import Recipes, Settings, metering_of
from studies.findings import Finding, caution
from studies.records.columns import factorize_rows
from wrf.errors import InputError
from wrf.typing import Bools, Floats, Ints

# JOINED points: Mixes as points. Each is batched, or a weighted mean of batched ones, so inside their hull.

_MOST_ON_A_SIDE, _MOST_PAIRS = 500, 60
_DIGITS = 3


@dataclass(frozen=True)
class Points:
    """Plain arrays, since a schedule makes thousands of these."""

    family: Ints
    """A recipe that has the same held inputs."""
    recipe: Ints
    """−1 for a point between recipes."""
    doses: Floats
    """Points × the recipes' `moving` inputs."""
    chords: Floats
    """Points × requirements: the log of the bound, drawn straight between batched mixes."""

    @classmethod
    def batched(cls, recipes: Recipes) -> Self:
        table = recipes.table
        doses, none = table[recipes.moving].to_numpy(dtype=float), np.empty((len(table), 0))
        return cls(recipes.families(table)[0], np.arange(len(table)), doses, none)

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        return cls(*(np.concatenate([getattr(p, f.name) for p in parts]) for f in fields(cls)))

    def __len__(self) -> int:
        return len(self.family)

    def __getitem__(self, chosen: Ints | Bools | slice) -> Self:
        return type(self)(*(each[chosen] for each in vars(self).values()))

    def mixes(self, recipes: Recipes) -> pd.DataFrame:
        """Every input but the age."""
        held = recipes.table.iloc[self.family].reset_index(drop=True)
        return held.assign(**dict(zip(recipes.moving, self.doses.T, strict=True)))

    def distinct(self) -> Self:
        keys = np.column_stack([self.family, np.nan_to_num(self.doses, nan=-1).round(9)])
        return self[np.sort(np.unique(keys, axis=0, return_index=True)[1])]

    def with_dose(self, column: int, value: float) -> Self:
        doses = self.doses.copy()
        doses[:, column] = value
        return replace(self, doses=doses)

    def blend(self, pairs: Ints, shares: Floats) -> Self:
        """For each pair of positions, the first point, moved that share of the way to the other."""
        one, other = self[pairs[:, 0]], self[pairs[:, 1]]
        doses = one.doses + shares[:, None] * (other.doses - one.doses)
        chords = one.chords + shares[:, None] * (other.chords - one.chords)
        return type(self)(one.family, np.full(len(pairs), -1), doses.round(9), chords)

    def pairs_across(self, gaps: Floats, most: int = _MOST_PAIRS) -> Ints:
        """Of a point with a gap below zero and one of its family above. The shortest, of many."""
        found = [np.empty((0, 2), dtype=int)]
        for family in np.unique(self.family):
            own = np.where(self.family == family, gaps, np.nan)
            below, above = _nearest_above_zero(-own), _nearest_above_zero(own)
            pairs = np.column_stack([np.repeat(below, len(above)), np.tile(above, len(below))])
            ranges = np.ptp(self.doses[self.family == family], axis=0)
            scaled = np.nan_to_num(self.doses / np.where(ranges > 0, ranges, np.inf))
            lengths = np.linalg.norm(scaled[pairs[:, 0]] - scaled[pairs[:, 1]], axis=1)
            found.append(pairs[np.argsort(lengths, kind="stable")[:most]])
        return np.concatenate(found)

    def cut_at(self, column: int, value: float) -> Self:
        """Where the lines between the points have this dose."""
        pairs = self.pairs_across(self.doses[:, column] - value)
        low, high = self.doses[pairs.T, column]
        return self.blend(pairs, (value - low) / (high - low)).with_dose(column, value)


@dataclass(frozen=True)
class Line:
    """From one point towards another, in round steps of one dose."""

    ends: Ints
    column: int
    values: Floats

    @classmethod
    def between(cls, points: Points, ends: Ints, column: int) -> Self:
        """The steps leave out both ends: from 7 to 5 they are 6.99, 6.98 and so on."""
        start, end = points.doses[ends, column].tolist()
        if not abs(end - start) > 0:
            return cls(ends, column, np.empty(0))
        scale = _scale(max(min(start, end), max(start, end) / 3))
        low, high = sorted(round(each * scale, 6) for each in (start, end))
        values = np.arange(np.floor(low) + 1, np.ceil(high)) / scale
        return cls(ends, column, values if start < end else values[::-1])


def along(points: Points, lines: Sequence[Line], solids: int | None) -> Points:
    """Every step of the lines, with doses that can be weighed out. The solids are rounded down."""
    counts = [len(line.values) for line in lines]
    pairs = np.repeat([line.ends for line in lines], counts, axis=0)
    columns = np.repeat([line.column for line in lines], counts)
    values, (start, end) = np.concatenate([e.values for e in lines]), points.doses[pairs.T, columns]
    found, ends = points.blend(pairs, (values - start) / (end - start)), points.doses[pairs.T]
    scales = _scale(found.doses)
    steps = (found.doses * scales).round(6)
    steps = np.where(np.arange(steps.shape[1]) == solids, np.floor(steps), steps.round())
    doses = np.clip(steps / scales, ends.min(axis=0), ends.max(axis=0))
    doses[np.arange(len(values)), columns] = values
    return replace(found, doses=doses.round(9))


def _scale(doses: Floats | float) -> Floats:
    """The power of ten that makes a round dose a whole number."""
    return 10.0 ** (_DIGITS - 1 - np.floor(np.log10(np.fmax(np.abs(doses), 1e-9))))


def _nearest_above_zero(gaps: Floats) -> Ints:
    """The positions of the smallest, in order. A large programme has too many to pair them all."""
    side = np.flatnonzero(gaps > 0)
    nearest = np.argsort(gaps[side], kind="stable")[:_MOST_ON_A_SIDE]
    return np.sort(side[nearest])


# JOINED search: The leanest mix that is enough, among those that were batched and between them.
#
# The corners of the search are the batched mixes, and where settings and limits cut the lines between
# them. From corners that are enough, it then walks towards cheaper ones that are not.
#
# Asking the model costs much the same for one row as for a thousand. So each question is a generator
# that yields what it needs to know, and `Search.leanest` asks for all its questions at once.

_LINES_FOR_A_DOSE, _MOST_FAMILIES, _PROBES = 5, 12, 7
_LINES_TO_STIFF_MIXES = 20
_AS_LEAN = 1.005
_METERINGS_IN_A_RANGE = 5
_NO_MARGIN = np.log(1e-3)

Measure: TypeAlias = Callable[[pd.DataFrame], Floats]
"""Gives some numbers for each row of inputs."""


class _Request(NamedTuple):
    measure: Measure
    points: Points
    age: float | None = None


Result = TypeVar("Result")
Steps: TypeAlias = Generator[list[_Request], list[Floats], Result]


@dataclass(frozen=True)
class Judged:
    """Points under a question. The strengths are points × requirements."""

    points: Points
    expected: Floats
    lower: Floats
    measured: Floats
    margins: Floats
    """The log of the strength that a point can be offered for, over the required one."""
    flows: Floats
    """Points × limits on flow × (expected, bound)."""
    pumps: Bools

    @property
    def is_enough(self) -> Bools:
        return (self.margins >= 0).all(axis=1) & self.pumps

    def __getitem__(self, chosen: Ints | Bools | slice) -> "Judged":
        return Judged(*(each[chosen] for each in vars(self).values()))


@dataclass(frozen=True)
class Found:
    """The search's answer to one question."""

    question: Question
    mixes: Judged
    """The best first. With them, if there is one, comes last the nearest batched mix."""
    count: int
    """How many are not that last one."""
    later: Floats
    """Mixes × (age, lower bound) where each has weakened most. NaN if it does not weaken."""
    findings: list[Finding]


@dataclass(frozen=True, eq=False)
class Search:
    """One model, at one confidence and one set of prices."""

    recipes: Recipes
    strengths: Measure
    """Rows × (expected, lower bound, whether outside what was tested)."""
    is_smooth: bool
    costs: Costs | None = None
    _at_ages: dict[float | None, dict[str, np.ndarray]] = field(default_factory=dict)
    _matches: dict[object, tuple[Settings, Bools]] = field(default_factory=dict)

    def leanest(self, questions: Sequence[Question], count: int) -> list[Found | InputError]:
        """For each question: up to `count` mixes, or why it has none."""
        if self.binder.kind is None:
            raise InputError(str(self.binder))
        running = [_Inquiry(self, question).steps(count) for question in questions]
        answers: dict[int, Found | InputError] = {}
        replies: dict[int, list[Floats]] = {place: [] for place in range(len(running))}
        for steps in running:
            next(steps)
        while replies:
            requests = {}
            for place, reply in replies.items():
                try:
                    requests[place] = running[place].send(reply)
                except StopIteration as end:
                    answers[place] = end.value
                except InputError as refusal:
                    answers[place] = refusal
            measured = iter(self._measured([each for own in requests.values() for each in own]))
            replies = {place: [next(measured) for _ in own] for place, own in requests.items()}
        return [answers[place] for place in range(len(running))]

    def _measured(self, requests: list[_Request]) -> list[Floats]:
        """Each measure is taken once, and of each distinct row once."""
        places: dict[Measure, list[int]] = defaultdict(list)
        for place, request in enumerate(requests):
            places[request.measure].append(place)
        replies: dict[int, Floats] = {}
        for measure, own in places.items():
            parts = [requests[place].points for place in own]
            points = Points.joined([replace(each, chords=each.chords[:, :0]) for each in parts])
            counts = list(map(len, parts))
            ages = np.repeat(np.array([requests[place].age for place in own], dtype=float), counts)
            numbers = factorize_rows([points.family, ages, *points.doses.T])
            firsts = np.unique(numbers, return_index=True)[1]
            rows = points[firsts].mixes(self.recipes)
            if age := self.recipes.programme.age:
                rows[age] = ages[firsts]
            values = measure(rows[self.recipes.schema.inputs])[numbers]
            replies |= zip(own, np.split(values, np.cumsum(counts)[:-1]), strict=True)
        return [replies[place] for place in range(len(requests))]

    @property
    def binder(self) -> Binder:
        assert self.recipes.binder
        return self.recipes.binder

    def ranks(self, rows: pd.DataFrame) -> Floats:
        """Each row's cost, or else its binder."""
        if self.costs is None:
            return self.binder.amounts(rows)
        return cost_of(rows, self.costs, self.binder, self.recipes.schema).to_numpy()

    @cached_property
    def batched(self) -> Points:
        return Points.batched(self.recipes)

    @cached_property
    def ages(self) -> dict[int, Floats]:
        """Family → the ages at which it was tested."""
        results = self.recipes.results
        by_family = results["age"].groupby(self.batched.family[results["recipe"]])
        return {int(str(family)): np.unique(ages) for family, ages in by_family}

    def at(self, age: float | None) -> dict[str, np.ndarray]:
        """For each recipe: its `policy.track_record`, and whether it is `untried` at this age."""
        if age not in self._at_ages:
            recipes, rows = self.recipes, self.recipes.table
            if column := recipes.programme.age:
                rows = rows.assign(**{column: age})
            record = policy.track_record(recipes, age or 0.0)
            record["untried"] = policy.too_lean_for_its_age(recipes, rows)
            self._at_ages[age] = {str(name): each.to_numpy() for name, each in record.items()}
        return self._at_ages[age]

    def matching(self, settings: Settings) -> tuple[Settings, Bools]:
        """The settings by their columns, and the recipes that have those which are held."""
        if (key := tuple(settings.items())) not in self._matches:
            recipes, named = self.recipes, self.recipes.by_column(settings)
            has_binder = recipes.table[self.binder.column].notna().to_numpy()
            self._matches[key] = named, recipes.matching(named) & has_binder
        return self._matches[key]

    @cached_property
    def nearness(self) -> list[float]:
        return [self.recipes.nearness(name) for name in self.recipes.moving]

    @cached_property
    def ranges(self) -> Floats:
        """Of each dose. One that varies only by metering must not decide which mix is nearest."""
        doses, schema = self.recipes.table[self.recipes.moving], self.recipes.schema
        least = doses.max() * [_METERINGS_IN_A_RANGE * metering_of(name, schema) for name in doses]
        return (doses.max() - doses.min()).clip(lower=least).clip(lower=1e-12).to_numpy()


class _Inquiry:
    """One question on its way to an answer."""

    def __init__(self, search: Search, question: Question) -> None:
        self.search, self.question, self.recipes = search, question, search.recipes
        self.schema, self.requirements = self.recipes.schema, question.requirements
        self.required = np.array([each.strength for each in self.requirements])
        moving, solids = self.recipes.moving, self.schema.roles.get("solids")
        self.solids = moving.index(solids) if solids in moving else None
        # Format 1 dropped the specimens that never set, so it cannot tell where it is safe.
        self.interpolates = len(self.recipes.programme.unset) > 0
        self.failed, self.sound = np.zeros((2, len(self.recipes.table), len(self.required)), bool)
        self.findings: list[Finding] = []

    def steps(self, count: int) -> Steps[Found]:
        yield []
        settings, chosen = self.search.matching(self.question.settings)
        made = yield from self._judged(self._fit_for_the_ages(self.search.batched[chosen]))
        made = replace(made, points=replace(made.points, chords=np.log(made.lower.clip(1e-12))))
        low = self._record("next", made.points) < self.required
        self.failed[made.points.recipe] = low & (made.lower >= self.required)
        self.sound[made.points.recipe] = ~self.failed[made.points.recipe]

        corners = yield from self._judged(self._narrowed(made.points, settings))
        free = [n for n, each in corners.points.mixes(self.recipes).items() if each.nunique() > 1]
        if not corners.pumps.all():
            corners = yield from self._that_pump(corners)
        corners = self._where_some_are_enough(corners, list(map(str, free)))
        (ranks,) = yield [_Request(self.search.ranks, corners.points)]
        points = [corners.points[corners.is_enough]]
        if self.interpolates:
            points.append((yield from self._leanest_between(corners, ranks)))
        enough = yield from self._best_first(Points.joined(points))

        nearest = self._nearest_batched(enough, made)
        mixes = yield from self._judged(Points.joined([enough[:count], nearest]))
        later = yield from self._weakened(mixes)
        if others := [str(name) for name in free if name not in self.schema.roles.values()]:
            text = f"This assumes that you are free to choose {' and '.join(others)}."
            self.findings.append(caution(f"{text} If you are not, give yours with --set."))
        return Found(self.question, mixes, len(enough[:count]), later, self.findings)

    # Judging points

    def _record(self, name: str, points: Points) -> Floats:
        """Points × requirements: a column of the batched ones' track record, and else NaN."""
        known = [self.search.at(each.age)[name][points.recipe] for each in self.requirements]
        return np.where(points.recipe[:, None] < 0, np.nan, np.column_stack(known))

    def _judged(self, points: Points) -> Steps[Judged]:
        limits, count = self.question.flow_limits, len(self.requirements)
        replies = yield [
            *(_Request(self.search.strengths, points, each.age) for each in self.requirements),
            *(_Request(each.bounds, points) for each in limits),
        ]
        expected, lower, is_outside = np.stack(replies[:count]).transpose(2, 1, 0)
        between, barred = points.recipe < 0, is_outside > 0
        if between.any() and not self.search.is_smooth:
            lower[between] = policy.no_higher_than_the_chord(lower, points.chords)[between]
        for place in np.flatnonzero(self.failed.any(axis=0) & between.any()).tolist():
            rows, failed = points[between].mixes(self.recipes), self.failed[:, place]
            doubted = policy.towards_failures(self.recipes, rows, failed, self.sound[:, place])
            barred[between, place] |= doubted
        assured = np.where(barred, 0, policy.assured(lower, self._record("next", points)))
        margins = np.log(np.fmax(assured / self.required, np.exp(_NO_MARGIN)))
        flows = np.array(replies[count:]).reshape(len(limits), len(points), 2).swapaxes(0, 1)
        pumps = np.ones(len(points), dtype=bool)
        for place, limit in enumerate(limits):
            pumps &= limit.is_met(flows[:, place, 1], points.recipe)
        measured = self._record("measured", points)
        return Judged(points, expected, lower, measured, margins, flows, pumps)

    def _weakened(self, mixes: Judged) -> Steps[Floats]:
        """See `Found.later`."""
        points, found = mixes.points, np.full((len(mixes.points), 2), np.nan)
        if (youngest := self.requirements[0].age) is None:
            return found
        tested = [self.search.ages[family] for family in points.family]
        ages = np.unique(np.concatenate(tested))
        if not len(ages := ages[ages > youngest]):
            return found
        replies = yield [_Request(self.search.strengths, points, age) for age in ages]
        expected, lower, _ = np.stack(replies).transpose(2, 1, 0)
        own = np.column_stack([self.search.at(age)["measured"][points.recipe] for age in ages])
        own[points.recipe < 0] = np.nan
        weakens = np.zeros(lower.shape, dtype=bool)
        for place, (strength, age) in enumerate(self.requirements):
            later, then = ages > (age or 0), mixes.expected[:, place]
            weakens[:, later] |= policy.weakens(
                then, expected[:, later], lower[:, later], own[:, later], strength
            )
        weakens &= ages <= np.array([each[-1] for each in tested])[:, None]
        assured = np.where(weakens, policy.assured(lower, own), np.inf)
        weakest = np.column_stack([ages[assured.argmin(axis=1)], assured.min(axis=1)])
        return np.where(weakens.any(axis=1, keepdims=True), weakest, found)

    # The corners

    def _fit_for_the_ages(self, points: Points) -> Points:
        """The batched mixes of which something is known at every required age."""
        for requirement in self.requirements:
            age, when = requirement.age, requirement.when(self.schema)
            if age is not None:
                tested = {family: self.search.ages[family] for family in np.unique(points.family)}
                spanned = [name for name, ages in tested.items() if ages[0] <= age <= ages[-1]]
                if not spanned:
                    ages = listing(pd.Series(np.concatenate([[], *tested.values()])))
                    raise InputError(
                        f"An age of {age:g} is beyond those tested for these mixes: {ages}."
                    )
                points = points[np.isin(points.family, spanned)]
            reasons = {
                "untried": f"Mixes that are leaner than any whose strength is known{when}: {{}}. "
                "They are not offered. Test them at that age.",
                "unset": f"Mixes that are not known to be set and whole{when}: {{}}. Nothing "
                "between them and the next sound mix is offered.",
            }
            for name, reason in reasons.items():
                if (barred := self.search.at(age)[name][points.recipe]).any():
                    self.findings.append(caution(reason.format(barred.sum())))
                    points = points[~barred]
            if not len(points):
                raise InputError(f"None of these mixes is known to be set and whole{when}.")
        return points

    def _narrowed(self, points: Points, settings: Settings) -> Points:
        """The points that have the settings, and no more solids than the cap."""
        for column, name in enumerate(self.recipes.moving):
            if name in settings:
                value, before = float(settings[name]), points
                if not len(points := self._with_dose(points, column, value)):
                    tested = listing(pd.Series(before.doses[:, column]))
                    raise InputError(
                        f"{name} = {value:g} was never tested, nor mixes that set on both sides "
                        f"of it, so the bound says nothing about it. Tested: {tested}."
                    )
        cap = self.question.max_solids
        if cap is None or self.solids is None:
            return points
        solids = points.doses[:, self.solids]
        edge = self._with_dose(points, self.solids, cap)
        if not len(found := Points.joined([points[solids < cap - 1e-9], edge]).distinct()):
            raise InputError(
                f"No mix was tested with {self.schema.roles['solids']} of {cap:g} or less. "
                f"Tested: {listing(pd.Series(solids))}."
            )
        return found

    def _with_dose(self, points: Points, column: int, value: float) -> Points:
        # A recipe that was weighed out at 73.9 is the one that is asked for as 74.
        gaps = np.abs(points.doses[:, column] - value)
        same = gaps <= self.search.nearness[column] * abs(value)
        parts = [points[same][np.argsort(gaps[same], kind="stable")].with_dose(column, value)]
        if self.interpolates:
            parts.append(points[~same].cut_at(column, value))
        return Points.joined(parts).distinct()

    def _that_pump(self, corners: Judged) -> Steps[Judged]:
        """The corners that pump, and the last points that do on the lines to the others."""
        points = corners.points
        if not corners.pumps.any():
            limits = enumerate(self.question.flow_limits)
            missed = [each.why_not_met(corners.flows[:, place, 1]) for place, each in limits]
            raise InputError(" ".join(["No tested mix is assured of pumping.", *missed]))
        lines = []
        for ends in points.pairs_across(np.where(corners.pumps, -1.0, 1.0), _LINES_TO_STIFF_MIXES):
            moves = np.nan_to_num(np.abs(np.subtract(*points.doses[ends])) / self.search.ranges)
            thickens = self.solids is not None and moves[self.solids] > 0
            column = self.solids if thickens else np.argmax(moves)
            lines.append(Line.between(points, ends, int(column or 0)))
        edge = yield from self._walk(points, lines, self._pumps)
        return (yield from self._judged(Points.joined([points[corners.pumps], edge]).distinct()))

    def _pumps(self, points: Points) -> Steps[Bools]:
        limits = self.question.flow_limits
        replies = yield [_Request(each.bounds, points) for each in limits]
        pairs = zip(limits, replies, strict=True)
        return np.all([each.is_met(flow[:, 1], points.recipe) for each, flow in pairs], axis=0)

    def _where_some_are_enough(self, corners: Judged, free: list[str]) -> Judged:
        families = corners.points.family
        if corners.is_enough.any():
            return corners[np.isin(families, families[corners.is_enough])]
        nearest = int(corners.margins.min(axis=1).argmax())
        margins = corners.margins[nearest]
        missed = self.requirements[int(margins.argmin())]
        when, target = missed.when(self.schema), self.schema.target
        if margins.min() > _NO_MARGIN:
            assured = missed.strength * np.exp(margins.min())
        elif (assured := corners.lower[nearest, margins.argmin()]) > 1e-3 * missed.strength:
            raise InputError(f"Nothing like these mixes was tested{when}.")
        mix = corners.points[nearest : nearest + 1].mixes(self.recipes)
        recipe = ", ".join(f"{name} = {listing(mix[name])}" for name in free)
        which = "mix that pumps" if self.question.flow_limits else "mix"
        raise InputError(
            f"No tested {which} reaches {self.question.in_words(self.schema)} with this "
            f"confidence. The nearest is assured of "
            f"{with_unit(float(f'{assured:.3g}'), target, self.schema)}{when}: "
            f"{recipe or 'the only one tested'}."
        )

    # Between the corners

    def _leanest_between(self, corners: Judged, ranks: Floats) -> Steps[Points]:
        """Of each family's leanest points, the one that changes the fewest doses from corners'."""
        found = yield from self._walk(corners.points, self._lines(corners, ranks), self._is_enough)
        if not len(found):
            return found
        (ranks,) = yield [_Request(self.search.ranks, found)]
        least = np.where(found.family[:, None] == found.family, ranks, np.inf).min(axis=1)
        pairs = zip(found.doses.T, corners.points.doses.T, strict=True)
        kept = np.sum([np.isin(own, tested.round(9)) for own, tested in pairs], axis=0)
        found = found[np.lexsort([ranks, -kept, ranks > _AS_LEAN * least])]
        return found[np.unique(found.family, return_index=True)[1]]

    def _is_enough(self, points: Points) -> Steps[Bools]:
        return (yield from self._judged(points)).is_enough

    def _lines(self, corners: Judged, ranks: Floats) -> list[Line]:
        """For each family, those on which the requirements look cheapest to meet."""
        points, gaps, promising = corners.points, corners.margins.min(axis=1), []
        count = _LINES_FOR_A_DOSE * max(len(self.recipes.moving) - 1, 1)
        for family in np.unique(points.family):
            enough, short = (
                _best_value(np.flatnonzero((points.family == family) & side), ranks, gaps, count)
                for side in (gaps >= 0, gaps < 0)
            )
            shares = gaps[enough, None] / (gaps[enough, None] - gaps[short])
            savings = ranks[enough, None] - ranks[short]
            guesses = np.where(savings > 1e-12, ranks[enough, None] - shares * savings, np.inf)
            best = np.argsort(guesses, axis=None, kind="stable")[:count]
            if len(best := best[np.isfinite(guesses.flat[best])]):
                one, other = np.unravel_index(best, guesses.shape)
                promising.append((guesses.min(), np.column_stack([enough[one], short[other]])))
        promising.sort(key=lambda each: each[0])
        binder = self.search.binder
        is_binder = np.isin(self.recipes.moving, [binder.column, *binder.parts])
        doses = np.nan_to_num(points.doses) * is_binder
        doses /= np.maximum(doses.max(axis=0), 1e-12)
        return [
            Line.between(points, ends, int(np.abs(np.subtract(*doses[ends])).argmax()))
            for _, pairs in promising[:_MOST_FAMILIES]
            for ends in pairs
        ]

    def _walk(
        self, points: Points, lines: list[Line], passes: Callable[[Points], Steps[Bools]]
    ) -> Steps[Points]:
        """The last step of each line before it first fails. A few steps are probed at a time."""
        left = {place: line for place, line in enumerate(lines) if self.interpolates}
        last: dict[int, Points] = {}
        while left := {place: line for place, line in left.items() if len(line.values)}:
            probes = [_probes(len(line.values)) for line in left.values()]
            probed = [
                replace(e, values=e.values[p]) for e, p in zip(left.values(), probes, strict=True)
            ]
            tried, start = along(points, probed, self.solids), 0
            passed = yield from passes(tried)
            for (place, line), steps in zip(list(left.items()), probes, strict=True):
                run = [*passed[start : start + len(steps)], False].index(False)
                if run:
                    last[place] = tried[start + run - 1 : start + run]
                edges = [-1, *steps, len(line.values)]
                left[place] = replace(line, values=line.values[edges[run] + 1 : edges[run + 1]])
                start += len(steps)
        return Points.joined([points[:0], *last.values()])

    # The answer

    def _best_first(self, points: Points) -> Steps[Points]:
        """Of a family's mixes between the batched ones, only the best is worth showing."""
        judged = yield from self._judged(points)
        (ranks,) = yield [_Request(self.search.ranks, points)]
        points = points[np.lexsort([-(judged.lower / self.required).min(axis=1), ranks.round(9)])]
        is_shown = points.recipe >= 0
        is_shown[np.unique(points.family, return_index=True)[1]] = True
        return points[is_shown]

    def _nearest_batched(self, enough: Points, made: Judged) -> Points:
        """Of the best mix's family if it can be, and then with the settings if it can be."""
        points, cap = made.points[made.is_enough], self.question.max_solids
        points = points[np.isin(points.family, enough.family)]
        if cap is not None:
            points = points[points.doses[:, self.solids] <= cap]
        gaps = np.nansum(((points.doses - enough.doses[0]) / self.search.ranges) ** 2, axis=1)
        keys = [gaps, ~np.isin(points.recipe, enough.recipe), points.family != enough.family[0]]
        return points[np.lexsort(keys)[:1]]


def _probes(count: int) -> list[int]:
    """Evenly spaced positions among so many."""
    return sorted({count * step // (_PROBES + 1) for step in range(1, _PROBES + 1)})


def _best_value(points: Ints, ranks: Floats, gaps: Floats, layers: int) -> Ints:
    """Those that few others beat in both cost and strength. Only they can end a promising line."""
    left, kept = points[np.argsort(ranks[points], kind="stable")], []
    for _ in range(layers):
        unbeaten = gaps[left] >= np.fmax.accumulate(gaps[left])
        kept.append(left[unbeaten])
        left = left[~unbeaten]
    return np.sort(np.concatenate(kept))
