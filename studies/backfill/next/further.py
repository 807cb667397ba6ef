"""A further round of mixes, chosen from what the records show and what has been cast since."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from studies.backfill import policy
from studies.backfill.mix.question import Question
from studies.backfill.mix.search import Search
from studies.backfill.model.strength import StrengthModel
from studies.backfill.model.terms import uncured
from studies.backfill.next.proposal import Proposal
from studies.backfill.next.ranges import Ranges, spread_mixes
from studies.backfill.next.worth import Lines, Posterior, choose_mixes, promising_lines
from studies.backfill.programme import ON_TIME, in_days, positions_among
from studies.backfill.recipes import Recipes, metering_of
from studies.findings import Finding, caution, detail, quoted
from studies.records.records import AWAITED_GROUP, Records
from wrf.parallel import one_blas_thread
from wrf.typing import Floats, Ints

WORTH_A_ROUND = 0.01
"""A round that should save less than this share of the binder's cost is unlikely to pay."""
_USUAL_GAIN, _DOUBT_OF_GAIN = 1.0, 0.35
"""In the `uncured` term, for records of one age. From 7 days to 28 it makes a gain of 1.6 times."""
_MOST_CAST = 60


def further_mixes(
    search: Search,
    model: StrengthModel,
    records: Records,
    question: Question,
    ranges: Ranges,
    count: int,
    confidence: float,
) -> Proposal:
    recipes, schema = search.recipes, records.schema
    ranges = ranges.capped(schema.roles.get("solids"), question.max_solids)
    saving: float | None = None
    if unknown := _never_varied(recipes, ranges, search):
        mixes = spread_mixes(
            _whole(ranges, recipes, question), count, schema, bool(question.flow_limits)
        )
        text = f"The records cannot tell which {quoted(unknown)} is best, so the mixes are spread."
        findings = [caution(text)]
    else:
        with one_blas_thread():
            mixes, saving, findings = _Round(search, model, records, question).best(
                ranges, count, confidence
            )
    if len(mixes) < count:
        findings.append(caution(f"The ranges leave room for only {len(mixes)} different mixes."))
    results = recipes.results
    is_usual = 2 * results["age"].value_counts() >= len(recipes.table)
    ages = [*is_usual.index[is_usual], *(each.age for each in question.requirements if each.age)]
    taken = [*records.group_names, *records.awaited.get(AWAITED_GROUP, [])]
    found = Proposal.of(mixes, schema, ages, taken=taken, saving=saving, findings=findings)
    return found.under(records.headings) if records.headings else found


def _never_varied(recipes: Recipes, ranges: Ranges, search: Search) -> list[str]:
    """The inputs that are to take values on which the records have nothing to say."""
    table = recipes.table.assign(**recipes.schema.constants)
    found = [name for name, levels in ranges.levels.items() if not set(levels) <= set(table[name])]
    for name, (_, high) in ranges.spans.items():
        only = table[name].max()
        if table[name].nunique() == 1 and not np.isclose(high, only, rtol=0.005):
            found.append(name)
    if search.binder.kind is None and search.binder.column not in found:
        found.append(search.binder.column)
    return found


def _whole(ranges: Ranges, recipes: Recipes, question: Question) -> Ranges:
    """With what was tested standing for each range that is not given."""
    table, roles = recipes.table, recipes.schema.roles
    spans = {
        name: (table[name].min(), table[name].max())
        for name in table
        if name not in recipes.schema.text_inputs
    }
    for name in spans.keys() - roles.values():
        spans[name] = (table[name].quantile(0.5, interpolation="nearest"),) * 2
    if (cap := question.max_solids) is not None:
        spans[roles["solids"]] = tuple(np.minimum(spans[roles["solids"]], cap))
    levels = {name: list(table[name].dropna().unique()) for name in recipes.schema.text_inputs}
    return Ranges(spans | ranges.spans, levels | ranges.levels)


@dataclass(frozen=True)
class _Round:
    search: Search
    model: StrengthModel
    records: Records
    question: Question

    def best(
        self, ranges: Ranges, count: int, confidence: float
    ) -> tuple[pd.DataFrame, float | None, list[Finding]]:
        cast, tested = self._cast(), self.search.recipes.table
        lines = promising_lines(
            self.search.recipes,
            self.question,
            ranges,
            self.search.ranks,
            lambda mixes: self._margins(mixes).min(axis=1) - self._usual_allowance,
            int((positions_among(cast, tested, list(tested)) < 0).sum()),
            count,
        )
        mixes = pd.concat([lines.mixes, cast], ignore_index=True)
        batches = len(np.unique(self.records.groups))
        posterior = Posterior.of(self.model, self._aged(mixes), self._margins(mixes), batches)
        gains = np.tile(self._gains * _DOUBT_OF_GAIN, len(mixes))
        kinds = np.repeat(self.search.recipes.families(mixes)[1], len(self._ages))
        of_gain = np.outer(gains, gains) * (kinds[:, None] == kinds)  # Each cures at its own pace.
        posterior = replace(posterior, covariance=posterior.covariance + of_gain)
        # A mix is judged to be like the tested ones at their own ages, if it is older than any.
        is_outside = self.search.strengths(self._aged(lines.mixes, as_tested=True))[:, 2] > 0
        inside = is_outside.reshape(*lines.costs.shape, -1).sum(axis=2) == 0
        steps = self._steps(cast, lines)
        choice = choose_mixes(posterior, lines.costs, inside, steps, count, confidence)

        chosen, unknown = lines.mixes.iloc[choice.mixes], self._on_untested_ages()
        findings, saving = [*unknown, *self._on_thickest(chosen, ranges)], None
        is_all_seen = not findings
        if inside.any() and choice.is_in_reach and not unknown:
            saving = 1 - (1 - choice.saving) * float(np.exp(-lines.saved_by_flow))
        if len(cast):
            text = f"Mixes that are taken to be cast, and to await their results: {len(cast)}."
            findings.append(detail(text))
        if not choice.is_in_reach:
            findings.append(
                caution(
                    f"No mix within these ranges is likely to be assured of "
                    f"{self.question.in_words(self.records.schema)}. These come nearest. Allow "
                    "more binder with --range."
                )
            )
        elif is_all_seen and saving is not None and saving < WORTH_A_ROUND:
            beside = " beside the mixes that await their results" if len(cast) else ""
            findings.append(
                caution(
                    f"More testing{beside} is unlikely to pay: these mixes should lower the cost "
                    f"of binder by only {saving:.1%}."
                )
            )
        return chosen, saving, findings

    def _on_untested_ages(self) -> list[Finding]:
        """No recipe can be offered for such an age, so testing must go on whatever it saves."""
        tested, schema = self.search.recipes.results["age"], self.records.schema
        low, high = tested.min() * (1 - ON_TIME), tested.max() * (1 + ON_TIME)
        asked = self.question.requirements
        ages = [e.when(schema) for e in asked if e.age is not None and not low <= e.age <= high]
        text = f"There are no results{' or'.join(ages)} yet, and no mix is assured without them."
        if self._gains.any():
            text += " The records are of one age only, so a usual gain with age is assumed."
        return [caution(text)] if ages else []

    def _on_thickest(self, chosen: pd.DataFrame, ranges: Ranges) -> list[Finding]:
        """Where the tested range, and no limit, keeps the paste from being thicker."""
        recipes, question = self.search.recipes, self.question
        solids = recipes.schema.roles.get("solids", "")
        if solids not in chosen or solids in ranges.spans:
            return []
        thickest, cap = recipes.table[solids].max(), question.max_solids
        has_room = (
            bool(question.flow_limits) if cap is None else cap > thickest * (1 + policy.AS_GOOD_AS)
        )
        if not has_room or chosen[solids].max() < thickest:
            return []
        most = f"{cap:g}" if cap else "MOST"
        text = (
            f"Nothing thicker than {solids} = {thickest:g} was tested, though your limits may "
            f"allow it. It should need less binder: try it with --range solids={thickest:g}:{most}."
        )
        return [caution(text)]

    @property
    def _ages(self) -> Floats:
        return np.array([each.age or 0.0 for each in self.question.requirements])

    @property
    def _gains(self) -> Floats:
        """For each requirement, the curing that is assumed since the records' only age."""
        schema, tested = self.records.schema, self.search.recipes.results["age"].unique()
        if len(tested) > 1 or not self.search.recipes.programme.age:
            return 0 * self._ages
        return uncured(in_days(tested, schema)) - uncured(in_days(self._ages, schema))

    @property
    def _usual_allowance(self) -> float:
        """From a median down to its bound, in logarithms, where the model is surest."""
        rows = self.search.recipes.programme.table
        medians, bounds = self.model.strengths(rows.head(200), np.array([0.5, 0.95]))[1].T
        return float(np.log(medians / bounds).min())

    def _aged(self, mixes: pd.DataFrame, as_tested: bool = False) -> pd.DataFrame:
        """Each mix at each required age."""
        recipes = self.search.recipes
        rows = mixes.loc[mixes.index.repeat(len(self._ages))].reset_index(drop=True)
        if age := recipes.programme.age:
            tested = recipes.results["age"]
            ages = self._ages.clip(tested.min(), tested.max()) if as_tested else self._ages
            rows[age] = np.tile(ages, len(mixes))
        return rows[recipes.schema.inputs]

    def _margins(self, mixes: pd.DataFrame) -> Floats:
        """Mixes × requirements: the log of the median strength over the required one."""
        recipes, rows = self.search.recipes, self._aged(mixes)
        medians = self.model.strengths(rows, np.array([0.5]))[1][:, 0]
        medians = np.minimum(medians, policy.may_not_set(recipes, rows)[1])
        required = np.array([each.strength for each in self.question.requirements])
        return np.log(medians.reshape(len(mixes), -1) / required) + _USUAL_GAIN * self._gains

    def _cast(self) -> pd.DataFrame:
        """The mixes that have an empty result of a required age, or only younger results."""
        recipes, awaited = self.search.recipes, self.records.awaited
        due, table = self._ages.max() * (1 - ON_TIME), recipes.table
        oldest = recipes.results.groupby("recipe")["age"].max()
        young = table.loc[oldest.index[oldest < due]]
        if len(awaited):
            if age := recipes.programme.age:
                awaited = awaited[awaited[age].between(due, due * (1 + 4 * ON_TIME))]
            # One spoilt specimen of a mix that has its results is awaited by no one.
            tested = positions_among(awaited, recipes.programme.table, recipes.schema.inputs) >= 0
            young = pd.concat([young, awaited[~tested][table.columns]])
        young = young.dropna(subset=recipes.moving).drop_duplicates()
        return young.tail(_MOST_CAST).reset_index(drop=True)

    def _steps(self, cast: pd.DataFrame, lines: Lines) -> Ints:
        """For each mix that was cast: the same one on the lines, to within metering, or −1."""
        recipes = self.search.recipes
        meters = [metering_of(name, recipes.schema) for name in recipes.moving]
        ours, theirs = (each[recipes.moving].to_numpy(dtype=float) for each in (cast, lines.mixes))
        gaps = (np.abs(ours[:, None] - theirs) / np.maximum(theirs * meters, 1e-9)).max(axis=2)
        gaps[recipes.families(cast)[1][:, None] != recipes.families(lines.mixes)[1]] = np.inf
        return np.where(gaps.min(axis=1) <= 1, gaps.argmin(axis=1), -1)
