"""The search for the leanest mix that is enough, among the batched mixes and between them.

A mix is *assured* of its lower confidence bound, or of its measured strength if that is less. It is
*enough* if it is assured of every required strength, and meets every limit on flow (slump or yield
stress). A *recipe* is a mix that was batched, and a *family* is the recipes that differ only in
their doses. *Settings* are the inputs that the user fixes.

The *corners* of the search are the recipes, and the points at which settings and limits cut the
segments between recipes of one family. From corners that are enough, the search walks towards
cheaper corners that are not, and stops at the last step that is still enough. A *blend* is any
point between recipes.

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
from studies.backfill.points import Points, Segments, all_pairs
from studies.backfill.policy import CautiousModel
from studies.backfill.pumping import FlowModel
from studies.backfill.question import Question, Requirement, cost_of, require_binder
from studies.backfill.recipes import list_values, meter_sd_of, strength_in_words
from studies.findings import Finding, HasFindings, caution, detail
from studies.records.columns import factorize_rows
from studies.records.records import Schema
from wrf.errors import InputError
from wrf.typing import Bools, Floats, Ints

_MIXES_SHOWN = 5
_SEGMENTS_PER_DOSE = 5
"""How many segments of a family are walked, at least, and for each continuous input beyond one."""
_SEGMENTS_TO_STIFF_MIXES = 20
"""How many segments of a family are walked from mixes that pump towards mixes that do not."""
_NEARLY_AS_LEAN = 1.005
"""Costs within this ratio of the least count as equal."""
_MIN_RANGE_IN_METER_SDS = 5
"""In measuring how near two mixes are, a dose's range is at least this many sds of its meter."""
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
        `yield_stress` and `yield_stress_upper`, or `slump` and `slump_lower`. Where they can be
        worked out, there are also `binder_percent`, and `cost_per_tonne` or `cost_per_m3`.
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
    ranked = search.rank_mixes()
    if search.refusals:
        raise InputError(search.refusals[0])
    shown = ranked[:_MIXES_SHOWN]
    table = search.tabulate(shown + search.nearest_batched(ranked))
    mixes, nearest_batched = table[: len(shown)], table[len(shown) :].reset_index(drop=True)
    best_mix, findings = mixes.iloc[0], search.findings()
    if mixes["weakens"].any():
        text = "The marked mixes weaken later."
        if best_mix["weakens"]:
            words = later_strength_in_words(best_mix["later_lower"], best_mix["later_age"], schema)
            text = f"The first mix weakens later, and is assured of only {words}."
        advice = "If the fill must last, add a --strength and --age for that too."
        findings.append(caution(f"{text} {advice}"))
    by_age = {each.age: each for each in question.requirements}
    required, age = by_age[best_mix.get(model.recipes.age)]
    return Mixes(required, age, mixes, findings, nearest_batched, question)


def later_strength_in_words(lower: float, age: float, schema: Schema) -> str:
    """What a mix that weakens is assured of, such as `612 kPa at 180 days`."""
    return strength_in_words(lower, schema) + Requirement(lower, age).at_age_in_words(schema)


class _Strengths(NamedTuple):
    """Each array is points × requirements."""

    expected: Floats
    lower: Floats
    ratios: Floats
    """The assured strength over the required one, or 0 for a mix that must not be offered."""


class Search:
    """The search for some questions, which must have the same confidence and prices.

    A question's id is its position. A question that has no mix gets its reason in `refusals`.
    """

    def __init__(self, model: CautiousModel, questions: Sequence[Question]) -> None:
        self.model, self.questions = model, questions
        self.recipes = recipes = model.recipes
        self.schema = recipes.schema
        self.binder = require_binder(recipes)
        if self.binder.kind is None:
            raise InputError(str(self.binder))
        self.confidence, self.prices = questions[0].confidence, questions[0].costs
        # `required` and `ages` are questions × requirements. Short rows are padded by repetition.
        requirements = [np.array(each.requirements, dtype=float) for each in questions]
        count = max(1, *map(len, requirements))
        padded = np.array([np.resize(each, (count, 2)) for each in requirements])
        self.required, self.ages = padded[..., 0], np.nan_to_num(padded[..., 1])
        limits = [limit for question in questions for limit in question.flow_limits]
        self.flow_models = list(dict.fromkeys(limit.flow for limit in limits))
        self.is_solids = np.array(recipes.continuous) == recipes.solids  # Marks a column of doses.
        # A model saved in format 1 does not know which specimens never set, so it offers no blends.
        self.offers_blends = recipes.programme.has_counts

        # These look-ups in the records are cached, because many questions repeat them.
        self._track_record = cache(self._track_record_at)
        self._matching_recipes = cache(lambda settings: recipes.matching(dict(settings)))
        self._dose_tolerance = cache(recipes.tolerance)
        by_family = recipes.results["age"].groupby(recipes.families[recipes.results["recipe"]])
        self._tested_ages = {family: np.unique(ages) for family, ages in by_family}
        doses = recipes.table[recipes.continuous]
        meter_sds = doses.max() * [meter_sd_of(name, self.schema) for name in doses]
        ranges = np.maximum(doses.max() - doses.min(), _MIN_RANGE_IN_METER_SDS * meter_sds)
        self._dose_ranges = np.maximum(np.array(ranges), 1e-12)

        self.refusals: dict[int, str] = {}
        self._cautions: list[list[Finding]] = [[] for _ in questions]
        self._failures: list[tuple[int, int, Bools, Bools]] = []
        """A question's id, the index of one of its requirements, a mask of the recipes that failed
        that requirement, and a mask of the question's other recipes."""
        self._enough_batched: Points
        """The batched mixes that are enough, whether or not their doses match the settings."""

    def rank_mixes(self) -> Points:
        """Run the search. Return mixes that are enough, sorted by question and then by cost.

        They are the batched ones that match the settings, and each family's cheapest.
        """
        all_recipes = Points.of_recipes(self.recipes, len(self.questions))
        batched = self._assess_batched(self._for_each_question(self._keep_eligible, all_recipes))
        corners = self._for_each_question(self._within_settings, batched)
        varied_inputs = self._varied_inputs(corners)
        if self.flow_models:
            corners = self._corners_that_pump(corners)
        ratios = self._strengths(corners).ratios
        least_ratios = ratios.min(axis=1)
        for question_id, indices in corners.by_question():
            best_index, names = indices[least_ratios[indices].argmax()], varied_inputs[question_id]
            if least_ratios[best_index] < 1:
                nearest = corners[np.array([best_index])]
                self.refusals[question_id] = self._why_too_weak(nearest, ratios[best_index], names)
            elif free_inputs := [name for name in names if name not in self.schema.roles.values()]:
                text = f"This assumes that you are free to choose {' and '.join(free_inputs)}."
                advice = "If you are not, give yours with --set."
                self._cautions[question_id].append(caution(f"{text} {advice}"))
        enough = corners[least_ratios >= 1]
        if not len(enough):
            return enough
        if self.offers_blends:
            log_ratios = np.log(np.fmax(least_ratios, _MIN_STRENGTH_RATIO))
            # A family none of whose corners is enough has no blend to offer, and needs no price.
            groups = [each for each in corners.by_family() if least_ratios[each].max() >= 1]
            indices = np.concatenate(groups)
            enough += self._leanest_between(corners[indices], log_ratios[indices])
        # Of two mixes that cost the same, the stronger comes first.
        costs, lower = self._costs(enough).round(9), self._strengths(enough).lower
        lower_ratios = (lower / self.required[enough.question_ids]).min(axis=1)
        ranked = enough[np.lexsort([-lower_ratios, costs, enough.question_ids])]
        # A mix that was not batched is shown only if it is its family's best.
        is_shown = ranked.is_batched
        is_shown[[indices[0] for indices in ranked.by_family()]] = True
        return ranked[is_shown]

    def findings(self) -> list[Finding]:
        """On the binder, on the models of flow, and on each question that has a mix."""
        findings = [detail(str(self.binder))]
        findings += [finding for flow in self.flow_models for finding in flow.findings]
        for question_id, cautions in enumerate(self._cautions):
            if question_id not in self.refusals:
                findings += cautions
        return findings

    def nearest_batched(self, ranked: Points) -> Points:
        """For a search with one question: the batched mix that is enough and most like the best.

        A mix of the best one's family is preferred, and then a mix that has the settings.
        """
        points, cap = self._enough_batched, self.questions[0].max_solids
        points = points[np.isin(points.family_ids, ranked.family_ids)]
        if cap is not None:
            points = points[points.doses[:, self.is_solids.argmax()] <= cap]
        scaled_gaps = (points.doses - ranked.doses[0]) / self._dose_ranges
        squared_distances = np.nansum(scaled_gaps**2, axis=1)
        misses_settings = ~np.isin(points.recipe_ids, ranked.recipe_ids)
        is_other_family = points.family_ids != ranked.family_ids[0]
        return points[np.lexsort([squared_distances, misses_settings, is_other_family])[:1]]

    def tabulate(self, points: Points) -> pd.DataFrame:
        """The points in the columns of `Mixes.table`. Each question's best mix must come first."""
        expected, lower, ratios = self._strengths(points)
        measured = self._measured("measured", points, self.ages[points.question_ids])
        flows, answer_rows = self._flows(points), []
        for index, question_id in enumerate(points.question_ids):
            requirements = self.questions[question_id].requirements
            best_mix_index = np.argmax(points.question_ids == question_id)
            governing_index = ratios[best_mix_index].argmin()
            # Every row is given for the requirement that governs its question's best mix.
            row: dict[str, object] = {
                "prediction": expected[index, governing_index],
                "lower": lower[index, governing_index],
                "measured": measured[index, governing_index],
                "batched": points.is_batched[index],
            }
            if self.recipes.age:
                row[self.recipes.age] = requirements[governing_index].age
            if len(requirements) > 1:
                row |= zip((each.bound_column for each in requirements), lower[index], strict=False)
                row["governs"] = requirements[ratios[index].argmin()].in_words(self.schema)
            for limit in self.questions[question_id].flow_limits:
                row |= zip(limit.flow.test.columns, flows[limit.flow][index], strict=True)
            answer_rows.append(row)
        table = points.table(self.recipes).join(pd.DataFrame(answer_rows))
        if (binder_fraction := self.binder.share(table)) is not None:
            table["binder_percent"] = 100 * binder_fraction
        if self.prices is not None:
            table = table.join(cost_of(table, self.prices, self.recipes))
        table = table.join(self._weakening(points, expected))
        return table[[*self.schema.inputs, *table.columns.drop(self.schema.inputs)]]

    # The corners

    def _for_each_question(self, step: Callable[[int, Points], Points], points: Points) -> Points:
        """Apply a step to each question's points. If it raises, only that question is refused."""
        parts = [points[:0]]
        for question_id, indices in points.by_question():
            try:
                parts.append(step(question_id, points[indices]))
            except InputError as refusal:
                self.refusals[question_id] = str(refusal)
        return Points.joined(parts)

    def _keep_eligible(self, question_id: int, points: Points) -> Points:
        """The recipes whose materials match the settings, and that are sound at every required age.

        Sound means that the age is among or between those tested for such a mix, and that the
        recipe had set and stayed whole. Cautions count the recipes that are too lean or unset.
        """
        question = self.questions[question_id]
        if not question.requirements:
            raise InputError("It has no strength to reach.")
        has_binder = self.recipes.table[self.binder.column].notna().to_numpy()
        points = points[self._matching_recipes(tuple(question.settings.items())) & has_binder]
        for requirement in question.requirements:
            age, when = requirement.age or 0.0, requirement.at_age_in_words(self.schema)
            tested_ages = {each: self._tested_ages[each] for each in np.unique(points.family_ids)}
            family_ids = [each for each, ages in tested_ages.items() if ages[0] <= age <= ages[-1]]
            if not family_ids:
                listing = list_values(pd.Series(np.concatenate([[], *tested_ages.values()])))
                raise InputError(
                    f"An age of {age:g} is beyond those tested for these mixes: {listing}."
                )
            points = points[np.isin(points.family_ids, family_ids)]
            reasons = {
                "too lean": f"Mixes that are leaner than any whose strength is known{when}: {{}}. "
                "They are not offered. Test them at that age.",
                "unset": f"Mixes that are not known to be set and whole{when}: {{}}. Nothing "
                "between them and the next sound mix is offered.",
            }
            for column, reason in reasons.items():
                is_barred = self._track_record(age)[column].to_numpy()[points.recipe_ids]
                if is_barred.any():
                    self._cautions[question_id].append(caution(reason.format(is_barred.sum())))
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
        self._enough_batched = batched[(ratios >= 1).all(axis=1) & self._is_pumpable(batched)]
        measured = self._measured("next", batched, self.ages[batched.question_ids])
        required = self.required[batched.question_ids]
        has_failed = (measured < required) & (lower >= required)
        for question_id, indices in batched.by_question():
            for requirement_index in np.flatnonzero(has_failed[indices].any(axis=0)).tolist():
                is_failed, is_unfailed = np.zeros((2, len(self.recipes.table)), dtype=bool)
                is_failed[batched.recipe_ids[indices]] = has_failed[indices, requirement_index]
                is_unfailed[batched.recipe_ids[indices]] = ~has_failed[indices, requirement_index]
                self._failures.append((question_id, requirement_index, is_failed, is_unfailed))
        return batched

    def _within_settings(self, question_id: int, points: Points) -> Points:
        """The points that have the doses in the settings, and no more solids than the cap."""
        settings, cap = self.questions[question_id].settings, self.questions[question_id].max_solids
        for column, name in enumerate(self.recipes.continuous):
            if name in settings:
                value, tested_doses = float(settings[name]), points.doses[:, column]
                points = self._with_dose(points, column, value).distinct()
                if not len(points):
                    raise InputError(
                        f"{name} = {value:g} was never tested, nor mixes that set on both sides of "
                        "it, so the bound says nothing about it. "
                        f"Tested: {list_values(pd.Series(tested_doses))}."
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
        """The points and blends that have this dose. A recipe weighed out at 73.9 counts as 74."""
        gaps = np.abs(points.doses[:, column] - value)
        is_same = gaps <= self._dose_tolerance(self.recipes.continuous[column]) * abs(value)
        matches = points[is_same][np.argsort(gaps[is_same], kind="stable")].with_dose(column, value)
        if not self.offers_blends:
            return matches
        return matches + points[~is_same].cut_at(column, value)

    def _corners_that_pump(self, corners: Points) -> Points:
        """The corners that pump, and the last points that pump on the way to the other corners.

        A question none of whose corners pump is refused.
        """
        is_pumpable, flows = self._is_pumpable(corners), self._flows(corners)
        for question_id, indices in corners.by_question():
            if not is_pumpable[indices].any():
                limits = self.questions[question_id].flow_limits
                why = " ".join(each.why_not_met(flows[each.flow][indices, 1]) for each in limits)
                self.refusals[question_id] = f"No tested mix is assured of pumping. {why}"
        offsets = np.where(is_pumpable, -1.0, 1.0)
        segments = corners.shortest_across(offsets, _SEGMENTS_TO_STIFF_MIXES)
        # A segment steps along the solids if they change, or else along the dose that changes most.
        changes = segments.changes / self._dose_ranges
        columns = np.where(self.is_solids & (changes > 0), np.inf, changes).argmax(axis=1)
        last_to_pump = segments.last_passing(columns, self.is_solids, self._is_pumpable)
        return (corners[is_pumpable] + last_to_pump).distinct()

    def _varied_inputs(self, corners: Points) -> dict[int, list[str]]:
        """For each question, the inputs in which its corners differ."""
        counts = corners.table(self.recipes).groupby(corners.question_ids).nunique()
        names = [list(counts.columns[row > 1]) for row in counts.to_numpy()]
        return dict(zip(counts.index, names, strict=True))

    def _why_too_weak(self, nearest: Points, ratios: Floats, varied_inputs: list[str]) -> str:
        """`nearest` is the best corner, and `ratios` its assured over its required strengths."""
        question = self.questions[nearest.question_ids[0]]
        requirement = question.requirements[ratios.argmin()]
        when = requirement.at_age_in_words(self.schema)
        if ratios.min() == 0:
            return f"Nothing like these mixes is known to be sound{when}. Test one first."
        assured = requirement.strength * ratios.min()
        strength = strength_in_words(float(f"{assured:.3g}"), self.schema)
        mix = nearest.table(self.recipes)
        parts = [f"{name} = {list_values(mix[name])}" for name in varied_inputs]
        return (
            f"No tested {'mix that pumps' if question.flow_limits else 'mix'} reaches "
            f"{question.in_words(self.schema)} with this confidence. The nearest is assured of "
            f"{strength}{when}: {', '.join(parts) or 'the only one tested'}."
        )

    # Between the corners

    def _leanest_between(self, corners: Points, log_ratios: Floats) -> Points:
        """Of each family's leanest points, the one that keeps the most doses at tested values.

        `log_ratios` has the log of each corner's least ratio of assured to required strength.
        """

        def is_enough(points: Points) -> Bools:
            return (self._strengths(points).ratios >= 1).all(axis=1) & self._is_pumpable(points)

        is_binder = np.isin(self.recipes.continuous, [self.binder.column, *self.binder.parts])
        segments = self._promising_segments(corners, log_ratios)
        # A segment steps along the part of the binder that changes most on it.
        max_doses = self.recipes.table[self.recipes.continuous].max().clip(1e-12).to_numpy()
        columns = np.where(is_binder, segments.changes / max_doses, 0).argmax(axis=1)
        points = segments.last_passing(columns, self.is_solids, is_enough)
        costs, best_indices = self._costs(points), []
        for indices in points.by_family():
            question_id = points.question_ids[indices[0]]
            tested_doses = corners.doses[corners.question_ids == question_id].round(9)
            match_counts = (points.doses[indices, None] == tested_doses).any(axis=1).sum(axis=1)
            is_dearer = costs[indices] > _NEARLY_AS_LEAN * costs[indices].min()
            best_indices.append(indices[np.lexsort([costs[indices], -match_counts, is_dearer])[0]])
        return points[np.array(best_indices, dtype=int)]

    def _promising_segments(self, corners: Points, log_ratios: Floats) -> Segments:
        """The segments on which, by linear interpolation, the requirements are cheapest to meet."""
        count = _SEGMENTS_PER_DOSE * max(len(self.recipes.continuous) - 1, 1)
        costs, chosen_pairs = self._costs(corners), []
        for indices in corners.by_family():
            starts = _pareto_fronts(indices[log_ratios[indices] >= 0], costs, log_ratios, count)
            ends = _pareto_fronts(indices[log_ratios[indices] < 0], costs, log_ratios, count)
            pairs = all_pairs(starts, ends)
            pairs = pairs[costs[pairs[:, 0]] > costs[pairs[:, 1]] + 1e-12]
            starts, ends = pairs.T
            fractions = log_ratios[starts] / (log_ratios[starts] - log_ratios[ends])
            costs_if_linear = costs[starts] - fractions * (costs[starts] - costs[ends])
            chosen_pairs.append(pairs[np.argsort(costs_if_linear, kind="stable")[:count]])
        return corners.segments(chosen_pairs)

    # What the models and the records say about points

    def _strengths(self, points: Points) -> _Strengths:
        ages = self.ages[points.question_ids]
        expected, lower, is_barred = self._predict(points, ages)
        is_blend = ~points.is_batched
        if is_blend.any() and not self.model.model.is_smooth:
            lower[is_blend] = policy.capped_by_interpolation(lower, points.log_bounds)[is_blend]
        for question_id, requirement_index, is_failed, is_unfailed in self._failures:
            is_affected = is_blend & (points.question_ids == question_id)
            if is_affected.any():
                mixes = points[is_affected].table(self.recipes)
                is_near = policy.near_failures(self.recipes, mixes, is_failed, is_unfailed)
                is_barred[is_affected, requirement_index] |= is_near
        assured = policy.assured(lower, self._measured("next", points, ages))
        ratios = np.where(is_barred, 0, assured / self.required[points.question_ids])
        return _Strengths(expected, lower, ratios)

    def _weakening(self, points: Points, expected_when_due: Floats) -> pd.DataFrame:
        """Whether each mix loses strength after a required age, and the age and the assured
        strength at which it is then weakest."""
        tested_ages = self.recipes.results["age"].unique()
        earliest_due = self.ages[points.question_ids].min()
        ages = np.tile(tested_ages[tested_ages >= earliest_due], (len(points), 1))
        expected, lower, _ = self._predict(points, ages)
        measured = self._measured("measured", points, ages)
        oldest_ages = np.array([self._tested_ages[family][-1:] for family in points.family_ids])
        weakens = np.zeros(ages.shape, dtype=bool)
        for index, when_due in enumerate(expected_when_due.T):
            due_ages = self.ages[points.question_ids, index, None]
            is_later = (ages > due_ages) & (ages <= oldest_ages)
            expected_later = np.where(is_later, expected, when_due[:, None])
            required = self.required[points.question_ids, index, None]
            has_weakened = policy.weakens(when_due, expected_later, lower, measured, required)
            weakens |= is_later & has_weakened
        assured = np.where(weakens, policy.assured(lower, measured), np.inf)
        weakest = {"later_age": ages[0, assured.argmin(axis=1)], "later_lower": assured.min(axis=1)}
        table = pd.DataFrame({"weakens": weakens.any(axis=1)})
        return table.join(pd.DataFrame(weakest)[table["weakens"]])

    def _predict(self, points: Points, ages: Floats) -> list[np.ndarray]:
        """The expected strengths, the lower bounds, and whether each must not be offered.

        `ages` has a row for each point, and each result has its shape.
        """
        if not len(points):  # A forest refuses an empty table.
            return [np.empty(ages.shape, dtype) for dtype in (float, float, bool)]
        repeated = points[np.repeat(np.arange(len(points)), ages.shape[1])]
        inputs, positions = self._distinct_inputs(repeated, ages.ravel())
        answers = self.model.bounded(inputs, self.confidence)
        return [each[positions].reshape(ages.shape) for each in answers]

    def _flows(self, points: Points) -> dict[FlowModel, Floats]:
        """For each limited test of flow: points × (median, bound)."""
        if not self.flow_models:
            return {}
        inputs, positions = self._distinct_inputs(points, np.full(len(points), np.nan))
        return {flow: flow.bounds(inputs, self.confidence)[positions] for flow in self.flow_models}

    def _is_pumpable(self, points: Points) -> Bools:
        flows, is_pumpable = self._flows(points), np.ones(len(points), dtype=bool)
        for question_id, indices in points.by_question():
            for limit in self.questions[question_id].flow_limits:
                bounds = flows[limit.flow][indices, 1]
                is_pumpable[indices] &= limit.is_met(bounds, points.recipe_ids[indices])
        return is_pumpable

    def _costs(self, points: Points) -> Floats:
        return cost_of(points.table(self.recipes), self.prices, self.recipes).to_numpy()

    def _distinct_inputs(self, points: Points, ages: Floats) -> tuple[pd.DataFrame, Ints]:
        """The model's inputs without repeats, and each point's position among them."""
        positions = factorize_rows([points.family_ids, ages, *points.doses.T])
        first_indices = np.unique(positions, return_index=True)[1]
        inputs = points[first_indices].table(self.recipes)
        if self.recipes.age:
            inputs[self.recipes.age] = ages[first_indices]
        return inputs[self.schema.inputs], positions

    def _measured(self, column: str, points: Points, ages: Floats) -> Floats:
        """Each point's measured strength, in the shape of `ages`. NaN for a blend.

        `column` is `measured` for the test at that age, or `next` for the first from that age on.
        """
        values = np.full(ages.shape, np.nan)
        for age in np.unique(ages):
            by_recipe = self._track_record(age)[column].to_numpy()
            values = np.where(ages == age, by_recipe[points.recipe_ids, None], values)
        values[~points.is_batched] = np.nan
        return values

    def _track_record_at(self, age: float) -> pd.DataFrame:
        """`policy.track_record`, plus `too lean`: whether only richer mixes were tested then."""
        recipes = self.recipes
        inputs = recipes.table.assign(**{recipes.age: age}) if recipes.age else recipes.table
        record = policy.track_record(recipes, age)
        record["too lean"] = policy.too_lean_for_its_age(recipes, inputs)
        return record


def _pareto_fronts(indices: Ints, costs: Floats, log_ratios: Floats, front_count: int) -> Ints:
    """The indices on the first `front_count` Pareto fronts of low cost and high ratio."""
    remaining = indices[np.argsort(costs[indices], kind="stable")]
    for _ in range(front_count):
        remaining = remaining[log_ratios[remaining] < np.fmax.accumulate(log_ratios[remaining])]
    return np.setdiff1d(indices, remaining)
