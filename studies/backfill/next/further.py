"""A further round of mixes, chosen from what the records show and what has been cast since."""

from dataclasses import replace

import numpy as np
import pandas as pd

from studies.backfill import policy
from studies.backfill.model import uncured
from studies.backfill.next.first import spread_mixes
from studies.backfill.next.knowledge_gradient import Outlook, choose_mixes, least_cost
from studies.backfill.next.proposal import (
    Proposal,
    Ranges,
    blank_sheet,
    name_mixes,
    under_headings,
    weighable,
)
from studies.backfill.question import Question
from studies.backfill.reading.ages import ON_TIME, in_days
from studies.backfill.recipes import Recipes, metering_of, positions_among
from studies.backfill.search import Search
from studies.findings import Finding, caution, detail, quoted
from studies.records.records import AWAITED_GROUP, Records
from wrf.errors import InputError
from wrf.parallel import one_blas_thread
from wrf.typing import Floats, Ints

_WORTH_A_ROUND = 0.01
"""A round that should save less than this share of the binder's cost is unlikely to pay."""
_BEYOND_TESTED = 1.35
"""With no range given, the binder may go this many times beyond what was tested."""
_SD_OF_GAIN = 0.35
"""Records of one age are assumed to gain as `uncured` does, with this relative uncertainty."""
_COARSE_STEPS, _LOG_STEP, _MOST_STEPS = 9, 0.025, 80
_LEVELS_OF_SOLIDS, _MOST_LINES, _MOST_RECIPES, _MOST_CAST = 17, 4, 150, 60
_NEARLY_AS_CHEAP = 0.03


def further_mixes(
    search: Search, records: Records, question: Question, ranges: Ranges, count: int
) -> Proposal:
    recipes, schema = search.recipes, records.schema
    ranges = ranges.capped(recipes.solids, question.max_solids)
    saving: float | None = None
    if unknown := _never_varied(search, ranges):
        whole = _with_tested_ranges(ranges, recipes, question.max_solids)
        mixes = spread_mixes(whole, count, schema, bool(question.flow_limits))
        text = f"The records cannot tell which {quoted(unknown)} is best, so the mixes are spread."
        findings = [caution(text)]
    else:
        with one_blas_thread():
            mixes, saving, findings = _Round(search, records, question, ranges).choose(count)
    if len(mixes) < count:
        findings.append(caution(f"The ranges leave room for only {len(mixes)} different mixes."))
    is_usual = 2 * recipes.results["age"].value_counts() >= len(recipes.table)
    ages = [*is_usual.index[is_usual], *(each.age for each in question.requirements if each.age)]
    mixes = name_mixes(
        mixes, schema, [*records.group_names, *records.awaited.get(AWAITED_GROUP, [])]
    )
    sheet = blank_sheet(mixes, schema, ages)
    if records.headings:
        sheet = under_headings(sheet, schema, records.headings)
    return Proposal(mixes, sheet, saving, findings, schema)


def _never_varied(search: Search, ranges: Ranges) -> list[str]:
    """The inputs that are to take values about which the records say nothing."""
    table = search.recipes.table.assign(**search.schema.constants)
    found = [name for name, levels in ranges.levels.items() if not set(levels) <= set(table[name])]
    for name, (_, high) in ranges.spans.items():
        is_same = np.isclose(high, table[name].max(), rtol=policy.DOSE_TOLERANCE)
        if table[name].nunique() == 1 and not is_same:
            found.append(name)
    if search.binder.kind is None and search.binder.column not in found:
        found.append(search.binder.column)
    return found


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
    """Lays out the lines of candidates for `knowledge_gradient`, and explains its choice."""

    def __init__(
        self, search: Search, records: Records, question: Question, ranges: Ranges
    ) -> None:
        self.search, self.records, self.question, self.ranges = search, records, question, ranges
        self.recipes = search.recipes
        self.model = search.model.model
        self.solids = search.recipes.solids
        self.ages = np.array([each.age or 0.0 for each in question.requirements])
        self.tested_ages = tested = self.recipes.results["age"].unique()
        # For each requirement, the log gain that is assumed since the records' only age.
        self.gains = np.zeros(len(self.ages))
        if len(tested) == 1 and self.recipes.age:
            schema = records.schema
            self.gains = uncured(in_days(tested, schema)) - uncured(in_days(self.ages, schema))

    def choose(self, count: int) -> tuple[pd.DataFrame, float | None, list[Finding]]:
        cast, tested, confidence = self._cast(), self.recipes.table, self.search.confidence
        unmeasured = int((positions_among(cast, tested, list(tested)) < 0).sum())
        lines, costs, saved_by_flow = self._promising_lines(unmeasured, count)
        outlook = self._outlook(pd.concat([lines, cast], ignore_index=True))
        # At an age beyond the tested ones, a mix is judged by the nearest tested age.
        ages = self.ages.clip(self.tested_ages.min(), self.tested_ages.max())
        is_outside = self.search.model.bounded(self._at_ages(lines, ages), confidence)[2]
        inside = is_outside.reshape(*costs.shape, -1).sum(axis=2) == 0
        steps = self._positions_on(lines, cast)
        best, share, is_in_reach = choose_mixes(outlook, costs, inside, steps, count, confidence)

        chosen, untested = lines.iloc[best], self._untested_age_findings()
        findings, saving = [*untested, *self._thicker_paste_findings(chosen)], None
        has_other_gains = bool(findings)
        if inside.any() and is_in_reach and not untested:
            saving = 1 - (1 - share) * float(np.exp(-saved_by_flow))
        if len(cast):
            text = f"Mixes that are taken to be cast, and to await their results: {len(cast)}."
            findings.append(detail(text))
        if not is_in_reach:
            text = (
                f"No mix within these ranges is likely to be assured of "
                f"{self.question.in_words(self.records.schema)}. These come nearest. Allow "
                "more binder with --range."
            )
            findings.append(caution(text))
        elif not has_other_gains and saving is not None and saving < _WORTH_A_ROUND:
            beside = " beside the mixes that await their results" if len(cast) else ""
            text = (
                f"More testing{beside} is unlikely to pay: these mixes should lower the cost "
                f"of binder by only {saving:.1%}."
            )
            findings.append(caution(text))
        return chosen, saving, findings

    def _outlook(self, mixes: pd.DataFrame) -> Outlook:
        rows, batches = self._at_ages(mixes, self.ages), len(np.unique(self.records.groups))
        outlook = Outlook.of(self.model, rows, self._margins(mixes), batches)
        # Each family cures at its own pace, so an assumed gain is uncertain for each separately.
        sds = np.tile(self.gains * _SD_OF_GAIN, len(mixes))
        families = np.repeat(self.recipes.families_of(mixes), len(self.ages))
        of_gain = np.outer(sds, sds) * (families[:, None] == families)
        return replace(outlook, covariance=outlook.covariance + of_gain)

    def _at_ages(self, mixes: pd.DataFrame, ages: Floats) -> pd.DataFrame:
        rows = mixes.loc[mixes.index.repeat(len(ages))].reset_index(drop=True)
        if self.recipes.age:
            rows[self.recipes.age] = np.tile(ages, len(mixes))
        return rows[self.recipes.schema.inputs]

    def _margins(self, mixes: pd.DataFrame) -> Floats:
        """Mixes × requirements: the log of the median strength over the required one."""
        rows = self._at_ages(mixes, self.ages)
        medians = self.model.strengths(rows, np.array([0.5]))[1][:, 0]
        medians = np.minimum(medians, policy.may_not_set(self.recipes, rows)[1])
        required = np.array([each.strength for each in self.question.requirements])
        return np.log(medians.reshape(len(mixes), -1) / required) + self.gains

    def _cast(self) -> pd.DataFrame:
        """The mixes that have an empty result of a required age, or only younger results."""
        recipes, awaited, due = self.recipes, self.records.awaited, self.ages.max() * (1 - ON_TIME)
        oldest = recipes.results.groupby("recipe")["age"].max()
        cast = recipes.table.loc[oldest.index[oldest < due]]
        if len(awaited):
            if recipes.age:
                awaited = awaited[awaited[recipes.age].between(due, due * (1 + 4 * ON_TIME))]
            # An empty cell beside other results of its mix and age is a spoilt specimen.
            tested = positions_among(awaited, recipes.programme.table, recipes.schema.inputs)
            cast = pd.concat([cast, awaited[tested < 0][recipes.table.columns]])
        cast = cast.dropna(subset=recipes.continuous).drop_duplicates()
        return cast.tail(_MOST_CAST).reset_index(drop=True)

    def _positions_on(self, lines: pd.DataFrame, cast: pd.DataFrame) -> Ints:
        """For each cast mix, the candidate that equals it to within metering, or −1."""
        recipes = self.recipes
        meters = [metering_of(name, recipes.schema) for name in recipes.continuous]
        ours, theirs = (each[recipes.continuous].to_numpy(dtype=float) for each in (cast, lines))
        gaps = (np.abs(ours[:, None] - theirs) / np.maximum(theirs * meters, 1e-9)).max(axis=2)
        gaps[recipes.families_of(cast)[:, None] != recipes.families_of(lines)] = np.inf
        return np.where(gaps.min(axis=1) <= 1, gaps.argmin(axis=1), -1)

    # The lines of candidates

    def _promising_lines(self, unmeasured: int, count: int) -> tuple[pd.DataFrame, Floats, float]:
        """The candidates, their log costs as lines × steps, and the saving from flow readings.

        Readings of flow are still to come from the `unmeasured` mixes, and from `count` new ones.
        """
        column = self.search.binder.column
        tested = self.recipes.table[column][self.recipes.table[column] > 0]
        usual = weighable(np.array([tested.min() / _BEYOND_TESTED, tested.max() * _BEYOND_TESTED]))
        low, high = self.ranges.spans.get(column, usual)
        if low == high:
            raise InputError(f"'{column}' is what is sought, so give it a --range or nothing.")
        starts = self._starts()
        coarse, costs = self._along(starts, low, high, _COARSE_STEPS)
        # A bound lies at least as far below its median as it does where the model is surest.
        sample = self.recipes.programme.table.head(200)
        medians, bounds = self.model.strengths(sample, np.array([0.5, 0.95]))[1].T
        margins = self._margins(coarse).min(axis=1) - np.log(medians / bounds).min()
        least = least_cost(margins.reshape(costs.shape), costs)
        nearest = np.abs(costs - least[:, None]).argmin(axis=1)
        enough = coarse.iloc[_COARSE_STEPS * np.arange(len(starts)) + nearest]
        now, later = (self._room_to_pump(enough, more) for more in (unmeasured, unmeasured + count))
        if not (pumps := later >= 0).any():
            limits = " and ".join(map(str, self.question.flow_limits))
            raise InputError(
                f"No mix within these ranges is expected to have {limits}. Allow a wetter paste, "
                "as with --range solids=66:72."
            )
        others = list(starts.columns.drop(self.solids, errors="ignore"))
        recipe, cheapest = starts.groupby(others, dropna=False).ngroup(), pd.Series(least)[pumps]
        if self.solids in starts:
            # Each recipe keeps the thickest of the solids contents that are nearly its cheapest.
            is_cheap = cheapest <= cheapest.groupby(recipe).transform("min") + _NEARLY_AS_CHEAP
            cheapest = cheapest[starts[self.solids][pumps][is_cheap].groupby(recipe).idxmax()]
        best = cheapest.sort_values(kind="stable").index[:_MOST_LINES]
        own = np.flatnonzero(recipe == recipe[best[0]])
        own = own[np.argsort(least[own])]
        saved = least_cost(now[own], least[own]) - least_cost(later[own], least[own])
        steps = min(int(np.log(high / low) / _LOG_STEP) + 2, _MOST_STEPS)
        return *self._along(starts.loc[best], low, high, steps), float(saved)

    def _along(
        self, starts: pd.DataFrame, low: float, high: float, steps: int
    ) -> tuple[pd.DataFrame, Floats]:
        """Each start at every dose of binder, leanest first and in one blend; and log costs."""
        binder = self.search.binder
        mixes = starts.loc[starts.index.repeat(steps)].reset_index(drop=True)
        doses = weighable(np.geomspace(low, high, steps)).clip(low, high)
        doses = np.tile(doses[::-1] if binder.is_inverse else doses, len(starts))
        for part in (*binder.blend.added, *binder.blend.included):
            scaled = weighable((mixes[part] * doses / mixes[binder.column]).to_numpy())
            mixes[part] = scaled.clip(*self.ranges.spans.get(part, (0, np.inf)))
        mixes[binder.column] = doses
        return mixes, np.log(self.search.costs_of(mixes)).reshape(-1, steps)

    def _starts(self) -> pd.DataFrame:
        """The recipes that fit the ranges, each at every solids content that is allowed."""
        recipes, binder, solids = self.recipes, self.search.binder, self.solids
        spans, levels = self.ranges.spans, self.ranges.levels
        fixed: dict[str, float | str] = {n: low for n, (low, high) in spans.items() if low == high}
        fixed |= {name: each[0] for name, each in levels.items() if len(each) == 1}
        starts = recipes.table[recipes.matching({n: fixed[n] for n in fixed if n in recipes.table})]
        starts = starts[starts[binder.column] > 0].dropna(subset=recipes.continuous)
        for name in starts.columns.intersection(list(levels)):
            starts = starts[starts[name].isin(levels[name])]
        if starts.empty:
            raise InputError("No mix on record is of these types. Ask for one type at a time.")
        for name in starts.columns.intersection(list(spans)).drop(binder.column, "ignore"):
            at_ends = [starts.assign(**{name: end}) for end in spans[name]]
            starts = pd.concat([starts[starts[name].between(*spans[name])], *at_ends])
        if not binder.blend.added and not binder.blend.included:
            starts = starts.assign(**{binder.column: starts[binder.column].iloc[0]})
        if solids not in starts:
            return starts.drop_duplicates(ignore_index=True)
        low, high = spans.get(solids, (starts[solids].min(), starts[solids].max()))
        if (cap := self.question.max_solids) is not None and solids not in spans:
            low, high = min(low, cap), min(high, cap)
        starts = starts.drop(columns=solids).drop_duplicates()
        count = _LEVELS_OF_SOLIDS if len(starts) < _MOST_RECIPES else 3
        contents = np.unique(weighable(np.linspace(low, high, count)).clip(low, high))
        return starts.merge(pd.DataFrame({solids: contents}), how="cross")[recipes.table.columns]

    def _room_to_pump(self, mixes: pd.DataFrame, more_batches: int) -> Floats:
        """The least share of a limit on flow that each bound leaves. Under 0, a limit is broken."""
        room, fresh = np.ones(len(mixes)), self._at_ages(mixes, np.zeros(1))
        for limit in self.question.flow_limits:
            bounds = limit.flow.bounds(fresh, self.search.confidence, more_batches)[:, 1]
            left = limit.flow.test.sign * (1 - bounds / limit.value)
            room = np.minimum(room, np.nan_to_num(left, nan=-1))
        return room

    # Reasons to go on testing, whatever the saving

    def _untested_age_findings(self) -> list[Finding]:
        low, high = self.tested_ages.min() * (1 - ON_TIME), self.tested_ages.max() * (1 + ON_TIME)
        ages = [
            each.when(self.records.schema)
            for each in self.question.requirements
            if each.age is not None and not low <= each.age <= high
        ]
        text = f"There are no results{' or'.join(ages)} yet, and no mix is assured without them."
        if self.gains.any():
            text += " The records are of one age only, so a usual gain with age is assumed."
        return [caution(text)] if ages else []

    def _thicker_paste_findings(self, chosen: pd.DataFrame) -> list[Finding]:
        """A caution if the tested range, rather than any limit, keeps the paste from thickening."""
        solids, cap = self.solids, self.question.max_solids
        if solids not in chosen or solids in self.ranges.spans:
            return []
        thickest = self.recipes.table[solids].max()
        has_room = (
            self.question.flow_limits
            if cap is None
            else cap > thickest * (1 + policy.DOSE_TOLERANCE)
        )
        if not has_room or chosen[solids].max() < thickest:
            return []
        most = f"{cap:g}" if cap else "MOST"
        text = (
            f"Nothing thicker than {solids} = {thickest:g} was tested, though your limits may "
            f"allow it. It should need less binder: try it with --range solids={thickest:g}:{most}."
        )
        return [caution(text)]
