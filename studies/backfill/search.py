"""The search for the leanest mix that is enough, among the batched mixes and between them.

A mix is *enough* if it is assured of every required strength, and meets every limit on flow. The
*corners* of the search are the batched mixes, and the points at which settings and limits cut the
segments between them. From corners that are enough, the search walks towards cheaper corners that
are not, and stops at the last step that is still enough. A segment stays within one *family*: the
recipes that share their materials, and differ only in their doses.

One call of the model costs much the same for one row as for a thousand, and a schedule asks a
question for every stope. So each step of the search treats the points of all questions together.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import NamedTuple

import numpy as np
import pandas as pd

from studies.backfill import policy
from studies.backfill.lower_bound import CautiousModel
from studies.backfill.points import Points, Segments, all_pairs
from studies.backfill.pumping import FlowModel
from studies.backfill.question import Question, Requirement, binder_of, cost_of
from studies.backfill.recipes import list_values, metering_of, strength_in_words
from studies.findings import Finding, HasFindings, caution, detail
from studies.records.columns import factorize_rows
from studies.records.records import Schema
from wrf.errors import InputError
from wrf.typing import Bools, Floats, Ints

_MIXES_SHOWN = 5
_SEGMENTS_PER_DOSE = 5
"""How many segments of a family are walked, for each dose after the first."""
_SEGMENTS_TO_STIFF_MIXES = 20
"""How many segments of a family are walked from mixes that pump towards mixes that do not."""
_NEARLY_AS_LEAN = 1.005
"""Costs within this ratio of the least count as equal."""
_MIN_RANGE_IN_METER_ERRORS = 5
"""In measuring how near two mixes are, a dose's range is at least this many meter errors."""
_MIN_STRENGTH_RATIO = 1e-3
"""A smaller ratio of assured to required strength is raised to this, so that it has a log."""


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


def leanest_mixes(model: CautiousModel, question: Question) -> Mixes:
    search, schema = Search(model, [question]), model.recipes.schema
    ranked = search.ranked_mixes()
    if search.refusals:
        raise InputError(search.refusals[0])
    shown = ranked[:_MIXES_SHOWN]
    table = search.tabulate(shown + search.nearest_batched(ranked))
    best, nearest = table[: len(shown)], table[len(shown) :].reset_index(drop=True)
    first, findings = best.iloc[0], search.findings()
    if best["weakens"].any():
        text = "The marked mixes weaken later."
        if first["weakens"]:
            later = later_strength(first["later_lower"], first["later_age"], schema)
            text = f"The first mix weakens later, and is assured of only {later}."
        advice = "If the fill must last, add a --strength and --age for that too."
        findings.append(caution(f"{text} {advice}"))
    by_age = {each.age: each for each in question.requirements}
    governing = by_age[first.get(model.recipes.age)]
    return Mixes(governing.strength, governing.age, best, findings, nearest, question)


def later_strength(lower: float, age: float, schema: Schema) -> str:
    """What a mix that weakens is assured of, such as `612 kPa at 180 days`."""
    return strength_in_words(lower, schema) + Requirement(lower, age).when(schema)


class _Strengths(NamedTuple):
    """Each array is points × requirements."""

    expected: Floats
    lower: Floats
    ratios: Floats
    """The assured strength over the required one, or 0 for a mix that must not be offered."""


class Search:
    """The search for some questions, which must have the same confidence and prices.

    A question is known by its position. One that has no mix gets its reason in `refusals`.
    """

    def __init__(self, model: CautiousModel, questions: Sequence[Question]) -> None:
        self.model, self.questions = model, questions
        self.recipes = recipes = model.recipes
        self.schema = recipes.schema
        self.binder = binder_of(recipes)
        if self.binder.kind is None:
            raise InputError(str(self.binder))
        self.confidence, self.costs = questions[0].confidence, questions[0].costs
        # Questions × requirements. A question that has fewer than another repeats its own.
        requirements = [np.array(each.requirements, dtype=float) for each in questions]
        count = max(1, *map(len, requirements))
        padded = np.array([np.resize(each, (count, 2)) for each in requirements])
        self.required, self.ages = padded[..., 0], np.nan_to_num(padded[..., 1])
        limits = [limit for question in questions for limit in question.flow_limits]
        self.flow_models = list(dict.fromkeys(limit.flow for limit in limits))
        self.is_solids = np.array(recipes.continuous) == recipes.solids  # For each dose.
        # Stored format 1 dropped the specimens that never set, so it offers only batched mixes.
        self.interpolates = recipes.programme.has_counts

        # What the records say is worked out only once, however many questions need it.
        self._track_record = cache(self._track_record_at)
        self._matching = cache(lambda settings: recipes.matching(dict(settings)))
        self._tolerance = cache(recipes.tolerance)
        by_family = recipes.results["age"].groupby(recipes.families[recipes.results["recipe"]])
        self._tested_ages = {family: np.unique(ages) for family, ages in by_family}
        doses = recipes.table[recipes.continuous]
        meter_errors = doses.max() * [metering_of(name, self.schema) for name in doses]
        ranges = np.maximum(doses.max() - doses.min(), _MIN_RANGE_IN_METER_ERRORS * meter_errors)
        self._dose_ranges = np.maximum(np.array(ranges), 1e-12)

        self.refusals: dict[int, str] = {}
        self._cautions: list[list[Finding]] = [[] for _ in questions]
        self._failures: list[tuple[int, int, Bools, Bools]] = []
        """A question, one of its requirements, the recipes that failed it, and the sound ones."""
        self._enough_batched: Points
        """The batched mixes that are enough, whether or not they have the asked doses."""

    def ranked_mixes(self) -> Points:
        """The mixes that are enough, by question, and within each the cheapest first."""
        all_recipes = Points.of_recipes(self.recipes, len(self.questions))
        batched = self._assess_batched(self._for_each_question(self._eligible, all_recipes))
        corners = self._for_each_question(self._within_settings, batched)
        varied_inputs = self._varied_inputs(corners)
        if self.flow_models:
            corners = self._corners_that_pump(corners)
        ratios = self._strengths(corners).ratios
        least_ratios = ratios.min(axis=1)
        for number, rows in corners.by_question():
            best, varied = rows[[least_ratios[rows].argmax()]], varied_inputs[number]
            if least_ratios[best] < 1:
                self.refusals[number] = self._why_too_weak(corners[best], ratios[best][0], varied)
            elif free := [name for name in varied if name not in self.schema.roles.values()]:
                text = f"This assumes that you are free to choose {' and '.join(free)}."
                advice = "If you are not, give yours with --set."
                self._cautions[number].append(caution(f"{text} {advice}"))
        enough = corners[least_ratios >= 1]
        if not len(enough):
            return enough
        if self.interpolates:
            margins = np.log(np.fmax(least_ratios, _MIN_STRENGTH_RATIO))
            enough += self._leanest_between(corners, margins)
        # Of two mixes that cost the same, the stronger comes first.
        costs, lower = self._costs(enough).round(9), self._strengths(enough).lower
        lower_ratios = (lower / self.required[enough.question]).min(axis=1)
        ranked = enough[np.lexsort([-lower_ratios, costs, enough.question])]
        # A mix that was not batched is shown only if it is its family's best.
        is_shown = ranked.recipe >= 0
        is_shown[[rows[0] for rows in ranked.by_family()]] = True
        return ranked[is_shown]

    def findings(self) -> list[Finding]:
        """On the binder, on the models of flow, and on each question that has a mix."""
        findings = [detail(str(self.binder))]
        findings += [finding for flow in self.flow_models for finding in flow.findings]
        for number, cautions in enumerate(self._cautions):
            if number not in self.refusals:
                findings += cautions
        return findings

    def nearest_batched(self, ranked: Points) -> Points:
        """For a search with one question: the batched mix that is enough and most like the best.

        A mix of the best one's family is preferred, and then a mix that has the settings.
        """
        points, cap = self._enough_batched, self.questions[0].max_solids
        points = points[np.isin(points.family, ranked.family)]
        if cap is not None:
            points = points[points.doses[:, self.is_solids.argmax()] <= cap]
        gaps = np.nansum(((points.doses - ranked.doses[0]) / self._dose_ranges) ** 2, axis=1)
        keys = [gaps, ~np.isin(points.recipe, ranked.recipe), points.family != ranked.family[0]]
        return points[np.lexsort(keys)[:1]]

    def tabulate(self, points: Points) -> pd.DataFrame:
        """The points in the columns of `Mixes.table`. Each question's best mix must come first."""
        expected, lower, ratios = self._strengths(points)
        measured = self._on_record("measured", points, self.ages[points.question])
        flows, rows = self._flows(points), []
        for index, number in enumerate(points.question):
            requirements = self.questions[number].requirements
            governing = ratios[np.argmax(points.question == number)].argmin()
            row: dict[str, object] = {
                "prediction": expected[index, governing],
                "lower": lower[index, governing],
                "measured": measured[index, governing],
                "batched": points.recipe[index] >= 0,
            }
            if self.recipes.age:
                row[self.recipes.age] = requirements[governing].age
            if len(requirements) > 1:
                row |= zip((each.bound_column for each in requirements), lower[index], strict=False)
                row["governs"] = requirements[ratios[index].argmin()].in_words(self.schema)
            for limit in self.questions[number].flow_limits:
                row |= zip(limit.flow.test.columns, flows[limit.flow][index], strict=True)
            rows.append(row)
        table = points.table(self.recipes).join(pd.DataFrame(rows))
        if (share := self.binder.share(table)) is not None:
            table["binder_percent"] = 100 * share
        if self.costs is not None:
            table = table.join(cost_of(table, self.costs, self.recipes))
        table = table.join(self._weakening(points, expected))
        return table[[*self.schema.inputs, *table.columns.drop(self.schema.inputs)]]

    # The corners

    def _for_each_question(self, step: Callable[[int, Points], Points], points: Points) -> Points:
        """Apply a step to each question's points. If it raises, only that question is refused."""
        parts = [points[:0]]
        for number, rows in points.by_question():
            try:
                parts.append(step(number, points[rows]))
            except InputError as refusal:
                self.refusals[number] = str(refusal)
        return Points.joined(parts)

    def _eligible(self, number: int, points: Points) -> Points:
        """The recipes of the asked materials that are known to be sound at every required age."""
        question = self.questions[number]
        if not question.requirements:
            raise InputError("It has no strength to reach.")
        has_binder = self.recipes.table[self.binder.column].notna().to_numpy()
        points = points[self._matching(tuple(question.settings.items())) & has_binder]
        for requirement in question.requirements:
            age, when = requirement.age or 0.0, requirement.when(self.schema)
            tested = {family: self._tested_ages[family] for family in np.unique(points.family)}
            spanning = [family for family, ages in tested.items() if ages[0] <= age <= ages[-1]]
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
            for column, reason in reasons.items():
                is_barred = self._track_record(age)[column].to_numpy()[points.recipe]
                if is_barred.any():
                    self._cautions[number].append(caution(reason.format(is_barred.sum())))
                    points = points[~is_barred]
            if not len(points):
                raise InputError(f"None of these mixes is known to be set and whole{when}.")
        return points

    def _assess_batched(self, batched: Points) -> Points:
        """The points with their `log_bounds`. This also notes which are enough, and which failed.

        A recipe has failed if it measured too weak, although its bound is enough.
        """
        _, lower, ratios = self._strengths(batched)
        batched = replace(batched, log_bounds=np.log(lower.clip(1e-12)))
        self._enough_batched = batched[(ratios >= 1).all(axis=1) & self._pumps(batched)]
        measured = self._on_record("next", batched, self.ages[batched.question])
        required = self.required[batched.question]
        has_failed = (measured < required) & (lower >= required)
        for number, rows in batched.by_question():
            for index in np.flatnonzero(has_failed[rows].any(axis=0)).tolist():
                is_failed, is_sound = np.zeros((2, len(self.recipes.table)), dtype=bool)
                is_failed[batched.recipe[rows]] = has_failed[rows, index]
                is_sound[batched.recipe[rows]] = ~has_failed[rows, index]
                self._failures.append((number, index, is_failed, is_sound))
        return batched

    def _within_settings(self, number: int, points: Points) -> Points:
        """The points that have the asked doses, and no more solids than the cap."""
        settings, cap = self.questions[number].settings, self.questions[number].max_solids
        for column, name in enumerate(self.recipes.continuous):
            if name in settings:
                value, tested = float(settings[name]), points.doses[:, column]
                points = self._with_dose(points, column, value).distinct()
                if not len(points):
                    raise InputError(
                        f"{name} = {value:g} was never tested, nor mixes that set on both sides of "
                        "it, so the bound says nothing about it. "
                        f"Tested: {list_values(pd.Series(tested))}."
                    )
        if cap is None:
            return points
        column = int(self.is_solids.argmax())
        solids = points.doses[:, column]
        points = points[solids < cap - 1e-9] + self._with_dose(points, column, cap)
        if not len(points):
            raise InputError(
                f"No mix was tested with {self.recipes.solids} of {cap:g} or less. "
                f"Tested: {list_values(pd.Series(solids))}."
            )
        return points.distinct()

    def _with_dose(self, points: Points, column: int, value: float) -> Points:
        # A recipe that was weighed out at 73.9 is the one that is asked for as 74.
        gaps = np.abs(points.doses[:, column] - value)
        is_same = gaps <= self._tolerance(self.recipes.continuous[column]) * abs(value)
        same = points[is_same][np.argsort(gaps[is_same], kind="stable")].with_dose(column, value)
        return same + points[~is_same].cut_at(column, value) if self.interpolates else same

    def _corners_that_pump(self, corners: Points) -> Points:
        """The corners that pump, and the last points that pump on the way to the other corners."""
        pumps, flows = self._pumps(corners), self._flows(corners)
        for number, rows in corners.by_question():
            if not pumps[rows].any():
                limits = self.questions[number].flow_limits
                reasons = [each.why_not_met(flows[each.flow][rows, 1]) for each in limits]
                self.refusals[number] = f"No tested mix is assured of pumping. {' '.join(reasons)}"
        segments = corners.shortest_across(np.where(pumps, -1.0, 1.0), _SEGMENTS_TO_STIFF_MIXES)
        # A segment steps along the solids if they change, or else along the dose that changes most.
        changes = segments.changes / self._dose_ranges
        columns = np.where(self.is_solids & (changes > 0), np.inf, changes).argmax(axis=1)
        last_to_pump = segments.last_passing(columns, self.is_solids, self._pumps)
        return (corners[pumps] + last_to_pump).distinct()

    def _varied_inputs(self, corners: Points) -> dict[int, list[str]]:
        """For each question, the inputs in which its corners differ."""
        counts = corners.table(self.recipes).groupby(corners.question).nunique()
        names = [list(counts.columns[row > 1]) for row in counts.to_numpy()]
        return dict(zip(counts.index, names, strict=True))

    def _why_too_weak(self, nearest: Points, ratios: Floats, varied_inputs: list[str]) -> str:
        """`nearest` is the one corner that comes nearest to its question, with these `ratios`."""
        question = self.questions[nearest.question[0]]
        missed = question.requirements[ratios.argmin()]
        when = missed.when(self.schema)
        if ratios.min() == 0:
            return f"Nothing like these mixes is known to be sound{when}. Test one first."
        strength = strength_in_words(float(f"{missed.strength * ratios.min():.3g}"), self.schema)
        mix = nearest.table(self.recipes)
        parts = [f"{name} = {list_values(mix[name])}" for name in varied_inputs]
        return (
            f"No tested {'mix that pumps' if question.flow_limits else 'mix'} reaches "
            f"{question.in_words(self.schema)} with this confidence. The nearest is assured of "
            f"{strength}{when}: {', '.join(parts) or 'the only one tested'}."
        )

    # Between the corners

    def _leanest_between(self, corners: Points, margins: Floats) -> Points:
        """Of each family's leanest points, the one that keeps the most doses at tested values.

        A corner's margin is the log of its least ratio of assured to required strength.
        """

        def is_enough(points: Points) -> Bools:
            return (self._strengths(points).ratios >= 1).all(axis=1) & self._pumps(points)

        is_binder = np.isin(self.recipes.continuous, [self.binder.column, *self.binder.parts])
        segments = self._promising_segments(corners, margins)
        # A segment steps along the part of the binder that changes most on it.
        largest = self.recipes.table[self.recipes.continuous].max().clip(1e-12).to_numpy()
        columns = np.where(is_binder, segments.changes / largest, 0).argmax(axis=1)
        points = segments.last_passing(columns, self.is_solids, is_enough)
        costs, best = self._costs(points), []
        for rows in points.by_family():
            tested = corners.doses[corners.question == points.question[rows[0]]].round(9)
            tested_counts = (points.doses[rows, None] == tested).any(axis=1).sum(axis=1)
            is_dearer = costs[rows] > _NEARLY_AS_LEAN * costs[rows].min()
            best.append(rows[np.lexsort([costs[rows], -tested_counts, is_dearer])[0]])
        return points[np.array(best, dtype=int)]

    def _promising_segments(self, corners: Points, margins: Floats) -> Segments:
        """The segments on which, by linear interpolation, the requirements are cheapest to meet."""
        count = _SEGMENTS_PER_DOSE * max(len(self.recipes.continuous) - 1, 1)
        costs, chosen = self._costs(corners), []
        for rows in corners.by_family():
            enough = _pareto_fronts(rows[margins[rows] >= 0], costs, margins, count)
            too_weak = _pareto_fronts(rows[margins[rows] < 0], costs, margins, count)
            pairs = all_pairs(enough, too_weak)
            pairs = pairs[costs[pairs[:, 0]] > costs[pairs[:, 1]] + 1e-12]
            rich, lean = pairs.T
            shares = margins[rich] / (margins[rich] - margins[lean])
            costs_if_linear = costs[rich] - shares * (costs[rich] - costs[lean])
            chosen.append(pairs[np.argsort(costs_if_linear, kind="stable")[:count]])
        return corners.segments(chosen)

    # What the models and the records say about points

    def _strengths(self, points: Points) -> _Strengths:
        ages = self.ages[points.question]
        expected, lower, is_barred = self._bounded(points, ages)
        is_between = points.recipe < 0
        if is_between.any() and not self.model.model.is_smooth:
            lower[is_between] = policy.capped_by_interpolation(lower, points.log_bounds)[is_between]
        for number, index, is_failed, is_sound in self._failures:
            rows = is_between & (points.question == number)
            if rows.any():
                mixes = points[rows].table(self.recipes)
                is_near = policy.near_failures(self.recipes, mixes, is_failed, is_sound)
                is_barred[rows, index] |= is_near
        assured = policy.assured(lower, self._on_record("next", points, ages))
        ratios = np.where(is_barred, 0, assured / self.required[points.question])
        return _Strengths(expected, lower, ratios)

    def _weakening(self, points: Points, expected_when_due: Floats) -> pd.DataFrame:
        """Whether each mix loses strength after a required age, and where it is then weakest."""
        tested = self.recipes.results["age"].unique()
        ages = np.tile(tested[tested >= self.ages[points.question].min()], (len(points), 1))
        expected, lower, _ = self._bounded(points, ages)
        measured = self._on_record("measured", points, ages)
        oldest = np.array([self._tested_ages[family][-1:] for family in points.family])
        weakens = np.zeros(ages.shape, dtype=bool)
        for index, when_due in enumerate(expected_when_due.T):
            is_later = (ages > self.ages[points.question, index, None]) & (ages <= oldest)
            later = np.where(is_later, expected, when_due[:, None])
            required = self.required[points.question, index, None]
            weakens |= is_later & policy.weakens(when_due, later, lower, measured, required)
        assured = np.where(weakens, policy.assured(lower, measured), np.inf)
        weakest = {"later_age": ages[0, assured.argmin(axis=1)], "later_lower": assured.min(axis=1)}
        table = pd.DataFrame({"weakens": weakens.any(axis=1)})
        return table.join(pd.DataFrame(weakest)[table["weakens"]])

    def _bounded(self, points: Points, ages: Floats) -> list[np.ndarray]:
        """`CautiousModel.bounded` at `ages`, which has a row for each point, and in that shape."""
        if not len(points):  # A forest refuses an empty table.
            return [np.empty(ages.shape, dtype) for dtype in (float, float, bool)]
        repeated = points[np.repeat(np.arange(len(points)), ages.shape[1])]
        rows, positions = self._distinct_rows(repeated, ages.ravel())
        answers = self.model.bounded(rows, self.confidence)
        return [each[positions].reshape(ages.shape) for each in answers]

    def _flows(self, points: Points) -> dict[FlowModel, Floats]:
        """For each limited test of flow: points × (median, bound)."""
        if not self.flow_models:
            return {}
        rows, positions = self._distinct_rows(points, np.full(len(points), np.nan))
        return {flow: flow.bounds(rows, self.confidence)[positions] for flow in self.flow_models}

    def _pumps(self, points: Points) -> Bools:
        flows, pumps = self._flows(points), np.ones(len(points), dtype=bool)
        for number, rows in points.by_question():
            for limit in self.questions[number].flow_limits:
                pumps[rows] &= limit.is_met(flows[limit.flow][rows, 1], points.recipe[rows])
        return pumps

    def _costs(self, points: Points) -> Floats:
        return cost_of(points.table(self.recipes), self.costs, self.recipes).to_numpy()

    def _distinct_rows(self, points: Points, ages: Floats) -> tuple[pd.DataFrame, Ints]:
        """The model's inputs without repeats, and each point's position among them."""
        positions = factorize_rows([points.family, ages, *points.doses.T])
        firsts = np.unique(positions, return_index=True)[1]
        rows = points[firsts].table(self.recipes)
        if self.recipes.age:
            rows[self.recipes.age] = ages[firsts]
        return rows[self.schema.inputs], positions

    def _on_record(self, column: str, points: Points, ages: Floats) -> Floats:
        """A column of `policy.track_record`, in the shape of `ages`. NaN for a blend."""
        values = np.full(ages.shape, np.nan)
        for age in np.unique(ages):
            by_recipe = self._track_record(age)[column].to_numpy()
            values = np.where(ages == age, by_recipe[points.recipe, None], values)
        values[points.recipe < 0] = np.nan
        return values

    def _track_record_at(self, age: float) -> pd.DataFrame:
        """The columns of `policy.track_record`, and whether each recipe is `too lean` to judge."""
        recipes = self.recipes
        rows = recipes.table.assign(**{recipes.age: age}) if recipes.age else recipes.table
        record = policy.track_record(recipes, age)
        record["too lean"] = policy.too_lean_for_its_age(recipes, rows)
        return record


def _pareto_fronts(positions: Ints, costs: Floats, margins: Floats, fronts: int) -> Ints:
    """The positions on the first few Pareto fronts of low cost and high margin."""
    remaining = positions[np.argsort(costs[positions], kind="stable")]
    for _ in range(fronts):
        remaining = remaining[margins[remaining] < np.fmax.accumulate(margins[remaining])]
    return np.setdiff1d(positions, remaining)
