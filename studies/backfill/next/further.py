"""A further round of mixes, chosen from what the records show and what has been cast since.

The candidates lie on *lines*. A line is one base recipe at a series of doses of binder, which are
its *steps*. A *family* is the mixes that differ only in their doses.
"""

from dataclasses import replace

import numpy as np
import pandas as pd

from studies.backfill import policy
from studies.backfill.model import uncured
from studies.backfill.next.first import spread_mixes
from studies.backfill.next.knowledge_gradient import (
    SimulatedPosterior,
    choose_mixes,
    least_log_cost,
)
from studies.backfill.next.proposal import (
    Proposal,
    Ranges,
    blank_sheet,
    name_mixes,
    round_doses,
    under_headings,
)
from studies.backfill.policy import CautiousModel
from studies.backfill.question import Question, cost_of, require_binder
from studies.backfill.reading.ages import ON_TIME, in_days
from studies.backfill.recipes import Recipes, Settings, meter_sd_of, positions_among
from studies.findings import Finding, caution, detail, quoted
from studies.records.records import AWAITED_GROUP, Records
from wrf.errors import InputError
from wrf.parallel import one_blas_thread
from wrf.typing import Floats, Ints

_MIN_WORTHWHILE_SAVING = 0.01
"""A round that should save less than this share of the binder's cost is unlikely to pay."""
_BEYOND_TESTED = 1.35
"""With no range given, the binder may go this many times beyond what was tested."""
_RELATIVE_SD_OF_GAIN = 0.35
"""Records of one age are assumed to gain strength by a usual curing curve. This is the sd of that
gain, as a fraction of the gain."""
_COARSE_STEPS = 9
"""How many doses of binder are tried on every line, to rank the lines."""
_LOG_STEP = 0.025
"""The spacing of the doses on the best lines, in the log of the dose."""
_MAX_STEPS = 80
"""The most doses on one of those lines."""
_SOLIDS_COUNT = 17
"""How many solids contents are tried for each recipe."""
_MAX_LINES = 4
"""How many of the cheapest lines supply candidates."""
_MANY_RECIPES = 150
"""With this many recipes or more, only three solids contents are tried."""
_MAX_AWAITED_MIXES = 60
"""Only this many of the latest mixes that await their results are allowed for."""
_SAMPLE_SIZE = 200
"""The least gap from a median to its bound is sought among this many of the first tested rows."""
_NEARLY_AS_CHEAP = 0.03
"""Log costs within this of the least count as equal."""


def further_mixes(
    model: CautiousModel, records: Records, question: Question, ranges: Ranges, count: int
) -> Proposal:
    recipes, schema = model.recipes, records.schema
    ranges = ranges.capped(recipes.solids, question.max_solids)
    saving: float | None = None
    if untested_inputs := _inputs_with_untested_values(recipes, ranges):
        full_ranges = _with_tested_ranges(ranges, recipes, question.max_solids)
        mixes = spread_mixes(full_ranges, count, schema, bool(question.flow_limits))
        names = quoted(untested_inputs)
        text = f"The records cannot tell which {names} is best, so the mixes are spread."
        findings = [caution(text)]
    else:
        with one_blas_thread():
            mixes, saving, findings = _Round(model, records, question, ranges).choose(count)
    if len(mixes) < count:
        findings.append(caution(f"The ranges leave room for only {len(mixes)} different mixes."))
    # The new mixes are tested at the required ages, and wherever at least half the others were.
    recipe_counts = recipes.results["age"].value_counts()
    ages = list(recipe_counts.index[recipe_counts >= len(recipes.table) / 2])
    ages += [each.age for each in question.requirements if each.age]
    names_in_use = [*records.group_names, *records.awaited.get(AWAITED_GROUP, [])]
    mixes = name_mixes(mixes, schema, names_in_use)
    sheet = blank_sheet(mixes, schema, ages)
    if records.headings:
        sheet = under_headings(sheet, schema, records.headings)
    return Proposal(mixes, sheet, saving, findings, schema)


def _inputs_with_untested_values(recipes: Recipes, ranges: Ranges) -> list[str]:
    """The inputs that are to take values about which the records say nothing."""
    table = recipes.table.assign(**recipes.schema.constants)
    binder = require_binder(recipes)
    names = [name for name, levels in ranges.levels.items() if not set(levels) <= set(table[name])]
    for name, (_, high) in ranges.spans.items():
        is_same = np.isclose(high, table[name].max(), rtol=policy.DOSE_TOLERANCE)
        if table[name].nunique() == 1 and not is_same:
            names.append(name)
    # The kind is None if the records cannot tell whether more binder is a higher or lower number.
    if binder.kind is None and binder.column not in names:
        names.append(binder.column)
    return names


def _with_tested_ranges(ranges: Ranges, recipes: Recipes, max_solids: float | None) -> Ranges:
    """Where no range is given, binder and solids span what was tested, and others stay typical."""
    table, schema, spans = recipes.table, recipes.schema, {}
    for name in table.columns.drop(schema.text_inputs):
        if name in schema.roles.values():
            spans[name] = (table[name].min(), table[name].max())
        else:
            spans[name] = (table[name].quantile(0.5, interpolation="nearest"),) * 2
    if max_solids is not None:
        spans[recipes.solids] = tuple(np.minimum(spans[recipes.solids], max_solids))
    levels = {name: list(table[name].dropna().unique()) for name in schema.text_inputs}
    return Ranges(spans | ranges.spans, levels | ranges.levels)


class _Round:
    """One round of testing: it lays out the candidates, and explains the choice among them."""

    def __init__(
        self, model: CautiousModel, records: Records, question: Question, ranges: Ranges
    ) -> None:
        self.model, self.records, self.question, self.ranges = model, records, question, ranges
        self.recipes = model.recipes
        self.binder = require_binder(model.recipes)
        self.solids_column = model.recipes.solids
        self.ages = np.array([each.age or 0.0 for each in question.requirements])
        self.tested_ages = self.recipes.results["age"].unique()
        # For each requirement, the log gain that is assumed since the records' only age.
        self.assumed_log_gains = np.zeros(len(self.ages))
        if len(self.tested_ages) == 1 and self.recipes.age:
            tested_days = in_days(self.tested_ages, records.schema)
            required_days = in_days(self.ages, records.schema)
            self.assumed_log_gains = uncured(tested_days) - uncured(required_days)

    def choose(self, count: int) -> tuple[pd.DataFrame, float | None, list[Finding]]:
        """The mixes, the share of cost that they should save if that is known, and findings."""
        awaited_mixes, confidence = self._awaited_mixes(), self.question.confidence
        is_new = positions_among(awaited_mixes, self.recipes.table, list(self.recipes.table)) < 0
        unmeasured_count = int(is_new.sum())
        candidates, log_costs, log_saving_by_flow = self._promising_lines(unmeasured_count, count)
        posterior = self._posterior(pd.concat([candidates, awaited_mixes], ignore_index=True))
        # At an age beyond the tested ones, a mix is judged by the nearest tested age.
        ages = self.ages.clip(self.tested_ages.min(), self.tested_ages.max())
        _, _, is_barred = self.model.bounded(self._at_ages(candidates, ages), confidence)
        is_inside = is_barred.reshape(*log_costs.shape, -1).sum(axis=2) == 0
        cast_positions = self._positions_on(candidates, awaited_mixes)
        best_indices, log_saving, is_in_reach = choose_mixes(
            posterior, log_costs, is_inside, cast_positions, count, confidence
        )

        chosen_mixes, saving = candidates.iloc[best_indices], None
        age_findings = self._untested_age_findings()
        findings = age_findings + self._thicker_paste_findings(chosen_mixes)
        if not is_in_reach:
            text = (
                f"No mix within these ranges is likely to be assured of "
                f"{self.question.in_words(self.records.schema)}. These come nearest. Allow "
                "more binder with --range."
            )
            findings.append(caution(text))
        elif is_inside.any() and not age_findings:
            saving = 1 - float(np.exp(-log_saving - log_saving_by_flow))
            if saving < _MIN_WORTHWHILE_SAVING and not findings:
                beside_awaited = " beside the mixes that await their results"
                qualifier = beside_awaited if len(awaited_mixes) else ""
                text = (
                    f"More testing{qualifier} is unlikely to pay: these mixes should lower the "
                    f"cost of binder by only {saving:.1%}."
                )
                findings.append(caution(text))
        if len(awaited_mixes):
            text = "Mixes that are taken to be cast, and to await their results"
            findings.append(detail(f"{text}: {len(awaited_mixes)}."))
        return chosen_mixes, saving, findings

    def _posterior(self, mixes: pd.DataFrame) -> SimulatedPosterior:
        rows, log_margins = self._at_ages(mixes, self.ages), self._log_margins(mixes)
        batch_count = len(np.unique(self.records.groups))
        posterior = SimulatedPosterior.of(self.model.model, rows, log_margins, batch_count)
        # Each family cures at its own pace, so an assumed gain is uncertain for each separately.
        sds = np.tile(self.assumed_log_gains * _RELATIVE_SD_OF_GAIN, len(mixes))
        family_ids = np.repeat(self.recipes.families_of(mixes), len(self.ages))
        gain_covariance = np.outer(sds, sds) * (family_ids[:, None] == family_ids)
        return replace(posterior, covariance=posterior.covariance + gain_covariance)

    def _at_ages(self, mixes: pd.DataFrame, ages: Floats) -> pd.DataFrame:
        rows = mixes.loc[mixes.index.repeat(len(ages))].reset_index(drop=True)
        if self.recipes.age:
            rows[self.recipes.age] = np.tile(ages, len(mixes))
        return rows[self.recipes.schema.inputs]

    def _log_margins(self, mixes: pd.DataFrame) -> Floats:
        """Mixes × requirements: the log of the median strength over the required one."""
        rows = self._at_ages(mixes, self.ages)
        medians = self.model.model.strengths(rows, np.array([0.5]))[1][:, 0]
        _, ceilings = policy.may_not_set(self.recipes, rows)
        medians = np.minimum(medians, ceilings)
        required = np.array([each.strength for each in self.question.requirements])
        return np.log(medians.reshape(len(mixes), -1) / required) + self.assumed_log_gains

    def _awaited_mixes(self) -> pd.DataFrame:
        """The mixes that are taken to be cast, and to await their results at the last required age.

        They have only younger results, or only empty cells at that age.
        """
        recipes, empty_rows = self.recipes, self.records.awaited
        due_age = self.ages.max() * (1 - ON_TIME)  # The youngest age that counts as on time.
        oldest_ages = recipes.results.groupby("recipe")["age"].max()
        mixes = recipes.table.loc[oldest_ages.index[oldest_ages < due_age]]
        if len(empty_rows):
            if recipes.age:
                latest_age = due_age * (1 + 4 * ON_TIME)  # A test may be planned somewhat late.
                empty_rows = empty_rows[empty_rows[recipes.age].between(due_age, latest_age)]
            # An empty cell beside other results of its mix and age is a spoilt specimen.
            positions = positions_among(empty_rows, recipes.programme.table, recipes.schema.inputs)
            mixes = pd.concat([mixes, empty_rows[positions < 0][recipes.table.columns]])
        mixes = mixes.dropna(subset=recipes.continuous).drop_duplicates()
        return mixes.tail(_MAX_AWAITED_MIXES).reset_index(drop=True)

    def _positions_on(self, candidates: pd.DataFrame, awaited_mixes: pd.DataFrame) -> Ints:
        """For each awaited mix, the index of the candidate within a meter's sd of it, or −1."""
        recipes = self.recipes
        awaited_doses = awaited_mixes[recipes.continuous].to_numpy(dtype=float)
        doses = candidates[recipes.continuous].to_numpy(dtype=float)
        meter_sds = doses * [meter_sd_of(name, recipes.schema) for name in recipes.continuous]
        gaps = (np.abs(awaited_doses[:, None] - doses) / meter_sds.clip(1e-9)).max(axis=2)
        awaited_families = recipes.families_of(awaited_mixes)
        gaps[awaited_families[:, None] != recipes.families_of(candidates)] = np.inf
        return np.where(gaps.min(axis=1) <= 1, gaps.argmin(axis=1), -1)

    # The lines of candidates

    def _promising_lines(
        self, unmeasured_count: int, count: int
    ) -> tuple[pd.DataFrame, Floats, float]:
        """The candidates, their log costs as lines × steps, and the log saving from flow readings.

        Flow is yet to be measured on `unmeasured_count` cast mixes, and on `count` new ones.
        """
        low, high = self._binder_range()
        bases = self._base_recipes()
        coarse_mixes, log_costs = self._at_each_dose(bases, low, high, _COARSE_STEPS)
        # A bound lies at least as far below its median as it does where the model is surest.
        sample = self.recipes.programme.table.head(_SAMPLE_SIZE)
        medians, bounds = self.model.model.strengths(sample, np.array([0.5, 0.95]))[1].T
        log_margins = self._log_margins(coarse_mixes).min(axis=1) - np.log(medians / bounds).min()
        least_log_costs = least_log_cost(log_margins.reshape(log_costs.shape), log_costs)
        nearest_steps = np.abs(log_costs - least_log_costs[:, None]).argmin(axis=1)
        # On each line, the mix that should be just strong enough.
        leanest_mixes = coarse_mixes.iloc[_COARSE_STEPS * np.arange(len(bases)) + nearest_steps]
        room_now = self._room_to_pump(leanest_mixes, unmeasured_count)
        room_later = self._room_to_pump(leanest_mixes, unmeasured_count + count)
        is_pumpable = room_later >= 0
        if not is_pumpable.any():
            limits = " and ".join(map(str, self.question.flow_limits))
            raise InputError(
                f"No mix within these ranges is expected to have {limits}. Allow a wetter paste, "
                "as with --range solids=66:72."
            )
        other_inputs = list(bases.columns.drop(self.solids_column, errors="ignore"))
        # Lines that differ only in solids count as one recipe.
        recipe_codes = bases.groupby(other_inputs, dropna=False).ngroup()
        line_log_costs = pd.Series(least_log_costs)[is_pumpable]
        if self.solids_column in bases:
            # Each recipe keeps the thickest of the solids contents that are nearly its cheapest.
            recipe_minima = line_log_costs.groupby(recipe_codes).transform("min")
            is_cheap = line_log_costs <= recipe_minima + _NEARLY_AS_CHEAP
            solids_contents = bases[self.solids_column][is_pumpable][is_cheap]
            line_log_costs = line_log_costs[solids_contents.groupby(recipe_codes).idxmax()]
        best_indices = line_log_costs.sort_values(kind="stable").index[:_MAX_LINES]
        # More readings narrow the bound on flow, and so let the best recipe be thicker.
        indices = np.flatnonzero(recipe_codes == recipe_codes[best_indices[0]])
        indices = indices[np.argsort(least_log_costs[indices])]
        # With the room to pump as the margin, these are the least log costs that will pump.
        log_cost_now = least_log_cost(room_now[indices], least_log_costs[indices])
        log_cost_later = least_log_cost(room_later[indices], least_log_costs[indices])
        step_count = min(int(np.log(high / low) / _LOG_STEP) + 2, _MAX_STEPS)
        candidates, log_costs = self._at_each_dose(bases.loc[best_indices], low, high, step_count)
        return candidates, log_costs, float(log_cost_now - log_cost_later)

    def _binder_range(self) -> tuple[float, float]:
        column = self.binder.column
        doses = self.recipes.table[column][self.recipes.table[column] > 0]
        widened_range = np.array([doses.min() / _BEYOND_TESTED, doses.max() * _BEYOND_TESTED])
        low, high = self.ranges.spans.get(column, round_doses(widened_range))
        if low == high:
            raise InputError(f"'{column}' is what is sought, so give it a --range or nothing.")
        return low, high

    def _at_each_dose(
        self, base_recipes: pd.DataFrame, low: float, high: float, dose_count: int
    ) -> tuple[pd.DataFrame, Floats]:
        """Each recipe at every dose of binder, leanest first; and log costs as recipes × doses.

        Slag and the like are scaled with the dose, as far as their own ranges allow.
        """
        binder = self.binder
        mixes = base_recipes.loc[base_recipes.index.repeat(dose_count)].reset_index(drop=True)
        doses = round_doses(np.geomspace(low, high, dose_count)).clip(low, high)
        doses = np.tile(doses[::-1] if binder.is_inverse else doses, len(base_recipes))
        for part in (*binder.blend.added, *binder.blend.included):
            part_doses = round_doses((mixes[part] * doses / mixes[binder.column]).to_numpy())
            mixes[part] = part_doses.clip(*self.ranges.spans.get(part, (0, np.inf)))
        mixes[binder.column] = doses
        costs = cost_of(mixes, self.question.costs, self.recipes).to_numpy()
        return mixes, np.log(costs).reshape(-1, dose_count)

    def _base_recipes(self) -> pd.DataFrame:
        """The recipes that fit the ranges, each at every solids content that is allowed."""
        recipes, binder, solids_column = self.recipes, self.binder, self.solids_column
        spans, levels = self.ranges.spans, self.ranges.levels
        settings: Settings = {
            **{name: low for name, (low, high) in spans.items() if low == high},
            **{name: each[0] for name, each in levels.items() if len(each) == 1},
        }
        settings = {name: value for name, value in settings.items() if name in recipes.table}
        bases = recipes.table[recipes.matching(settings)]
        bases = bases[bases[binder.column] > 0].dropna(subset=recipes.continuous)
        for name in bases.columns.intersection(list(levels)):
            bases = bases[bases[name].isin(levels[name])]
        if bases.empty:
            raise InputError("No mix on record is of these types. Ask for one type at a time.")
        # Each other range keeps the recipes within it, and adds every recipe at both its ends.
        for name in bases.columns.intersection(list(spans)).drop(binder.column, "ignore"):
            at_ends = [bases.assign(**{name: end}) for end in spans[name]]
            bases = pd.concat([bases[bases[name].between(*spans[name])], *at_ends])
        if not binder.blend.added and not binder.blend.included:
            # The dose is set later, so recipes that differ only in it become duplicates.
            bases = bases.assign(**{binder.column: bases[binder.column].iloc[0]})
        if solids_column not in bases:
            return bases.drop_duplicates(ignore_index=True)
        tested_span = bases[solids_column].min(), bases[solids_column].max()
        low, high = spans.get(solids_column, tested_span)
        if (cap := self.question.max_solids) is not None and solids_column not in spans:
            low, high = min(low, cap), min(high, cap)
        bases = bases.drop(columns=solids_column).drop_duplicates()
        count = _SOLIDS_COUNT if len(bases) < _MANY_RECIPES else 3
        solids_contents = np.unique(round_doses(np.linspace(low, high, count)).clip(low, high))
        bases = bases.merge(pd.DataFrame({solids_column: solids_contents}), how="cross")
        return bases[recipes.table.columns]

    def _room_to_pump(self, mixes: pd.DataFrame, more_batches: int) -> Floats:
        """For each mix, the least share of a limit on flow that its bound leaves unused.

        It is negative if a limit is broken. The bound assumes `more_batches` further readings.
        """
        room = np.ones(len(mixes))
        fresh_mixes = self._at_ages(mixes, np.zeros(1))
        for limit in self.question.flow_limits:
            bounds = limit.flow.bounds(fresh_mixes, self.question.confidence, more_batches)[:, 1]
            unused_share = limit.flow.test.sign * (1 - bounds / limit.value)
            room = np.minimum(room, np.nan_to_num(unused_share, nan=-1))
        return room

    # Reasons to go on testing, whatever the saving

    def _untested_age_findings(self) -> list[Finding]:
        low, high = self.tested_ages.min() * (1 - ON_TIME), self.tested_ages.max() * (1 + ON_TIME)
        age_phrases = [
            each.at_age_in_words(self.records.schema)
            for each in self.question.requirements
            if each.age is not None and not low <= each.age <= high
        ]
        at_ages = " or".join(age_phrases)
        text = f"There are no results{at_ages} yet, and no mix is assured without them."
        if self.assumed_log_gains.any():
            text += " The records are of one age only, so a usual gain with age is assumed."
        return [caution(text)] if age_phrases else []

    def _thicker_paste_findings(self, chosen_mixes: pd.DataFrame) -> list[Finding]:
        """A caution if the user limits the paste's thickness, yet the tested range stops it."""
        column, cap = self.solids_column, self.question.max_solids
        if column not in chosen_mixes or column in self.ranges.spans:
            return []
        thickest = self.recipes.table[column].max()
        is_cap_reached = cap is not None and cap <= thickest * (1 + policy.DOSE_TOLERANCE)
        has_limit = cap is not None or bool(self.question.flow_limits)
        if not has_limit or is_cap_reached or chosen_mixes[column].max() < thickest:
            return []
        upper_end = f"{cap:g}" if cap else "MOST"
        text = (
            f"Nothing thicker than {column} = {thickest:g} was tested, though your limits may "
            "allow it. It should need less binder: try it with "
            f"--range solids={thickest:g}:{upper_end}."
        )
        return [caution(text)]
