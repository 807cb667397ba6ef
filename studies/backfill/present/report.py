"""The printed pages: the report's advice and its sections on the model, and the page of a check."""

from contextlib import suppress
from dataclasses import replace
from decimal import ROUND_FLOOR, Context
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri

from studies.answers.amounts import heading, read_amount, with_unit
from studies.backfill.check import Checked
from studies.backfill.predictor import BackfillPredictor
from studies.backfill.present.charts import strength_against_age, strength_against_date
from studies.backfill.present.tables import (
    check_tables,
    goal,
    governing_note,
    leanest_or_cheapest,
    mix_table,
    nearest_batched_note,
    recipe_in_words,
    schedule_table,
    trial_batch_note,
)
from studies.backfill.question import Amounts, listed, read_requirements
from studies.backfill.reading.ages import in_days, read_age
from studies.backfill.recipes import Programme, Settings
from studies.backfill.schedule import Schedule
from studies.backfill.search import Mixes
from studies.findings import OpenPointError, at_level, texts
from studies.records.records import Records, Schema
from studies.report.check_page import CheckPage
from studies.report.evidence import history_figure, rows_table
from studies.spec.study import ANSWER_IN_DETAIL, Advice, Section
from wrf.errors import InputError
from wrf.text import as_text, plain
from wrf.typing import Floats
from wrf.uncertainty.outliers import UNUSUAL

_TITLE, _CURVES_TITLE = "Which mix to use", "Strength, age and binder"
_USUAL_DAYS, _MOST_CURVES, _LONGEST_ABBREVIATION = 28, 5, 5
_EXAMPLE_QUANTILES = (0.25, 0.5, 0.75)
_ROLES = {"binder": "the dose of binder", "solids": "the solids content", "age": "the age"}
_LIMITS = {
    "max_solids": "solids of at most",
    "max_yield_stress": "a yield stress of at most",
    "min_slump": "a slump of at least",
}
_STRENGTHS = "“Expected” is the mix's average strength, and “measured” that of its specimens."
_TERMS = {
    "binder": "The cement, with any slag or fly ash, that makes the fill set.",
    "leanest": "With the least binder for each tonne of solids.",
    "lower bound": "The strength that a stated share of a mix's laboratory specimens should reach.",
    "UCS": "Unconfined compressive strength: the stress at which a specimen crushes.",
}


def advice(
    predictor: BackfillPredictor,
    strength: Amounts | None = None,
    age: Amounts | None = None,
    stopes: Path | None = None,
    **asked: Any,
) -> Advice:
    """`asked` holds the other arguments of `mixes`, or with `stopes` those of `schedule`."""
    predictor.provenance.require_settled()
    confidence = asked.setdefault("confidence", 0.95)
    superlative = leanest_or_cheapest(asked.get("costs"))
    if stopes is None:
        if strength is None and age is None and predictor.age:
            age = plain(min(_tested_days(predictor), key=lambda days: abs(days - _USUAL_DAYS)), 9)
        found = _MixAdvice(predictor, age, asked).for_strength(strength)
        is_flow_limited = any(listed(asked.get(name)) for name in ("max_yield_stress", "min_slump"))
    else:
        schedule = predictor.schedule(stopes, **asked)
        found = _for_stopes(schedule, predictor.schema, superlative)
        is_flow_limited = all(each.flow_limits for each in schedule.questions if each.requirements)
    if len(found.table):
        percent = 100 * confidence
        promise = (
            f"It is the {superlative} whose {percent:g}% lower bound is enough: {percent:g} in 100 "
            f"laboratory specimens should reach the strength, and about 1 in "
            f"{1 / (1 - confidence):.0f} may not."
        )
        found.answer.insert(1, promise)
    return replace(
        found,
        table_notes=found.table_notes + _conditions(asked),
        basis=_basis(predictor),
        findings=list(dict.fromkeys([*predictor.findings, *found.findings])),
        not_for=[
            "other tailings, binders or curing conditions than those tested",
            "ages beyond those tested",
            "the strength of fill in the stope, which differs from a laboratory specimen's",
            "the design of the pipeline" if is_flow_limited else "whether a mix will pump",
        ],
        terms=_TERMS,
        next_steps=found.next_steps
        or {"to predict some mixes": ["predict", "--data", "mixes.csv"]},
    )


def sections(predictor: BackfillPredictor, records: Records) -> list[Section]:
    rows = Section(
        "The results, row by row",
        ["The model rests on these, each with its line in the sheet."],
        {"Rows behind the model": rows_table(records, records.schema.inputs)},
    )
    return [_curves_section(predictor, records), rows, _residuals_section(predictor)]


def check_page(found: Checked) -> str:
    method = (
        f"A batch is at risk if, given its early results, under {found.confidence:.0%} of its "
        f"specimens should reach the strength. A result is unusual if it lies over {UNUSUAL:g} "
        f"standard deviations (σ) from what the earlier batches predict. “Line” is its line in "
        f"{found.source}."
    )
    return CheckPage(
        title=f"Backfill strength check: {found.source}",
        status=found.status,
        verdict=found.summary[0],
        counts=found.summary[1:],
        cautions=texts(at_level(found.findings, "open", "caution")),
        tables=check_tables(found),
        charts_title="The results",
        charts={"Strength against date": strength_against_date(found)},
        method=[method, *texts(at_level(found.findings, "detail"))],
    ).html()


def _for_stopes(found: Schedule, schema: Schema, superlative: str) -> Advice:
    table, sentences = schedule_table(found, schema)
    count = f"{found.table['problem'].isna().sum():,} of {len(table):,}"
    answer = [f"Use the mix in each stope's row. Stopes that have one: {count}."]
    caption = f"The {superlative} mix for each stope"
    return Advice(_TITLE, answer, caption, table, table_notes=sentences, findings=found.findings)


class _MixAdvice:
    """Advice on one strength, on several example strengths, or on each of several tailings."""

    def __init__(
        self, predictor: BackfillPredictor, age: Amounts | None, asked: dict[str, Any]
    ) -> None:
        self.predictor, self.age, self.asked = predictor, age, asked
        self.schema, self.programme = predictor.schema, predictor.programme
        self.materials = _settings_by_tailings(self.programme, asked.get("settings") or {})
        self.superlative = leanest_or_cheapest(asked.get("costs"))
        self.first_age = read_age(next(iter(listed(age)), None), self.schema)

    def for_strength(self, strength: Amounts | None) -> Advice:
        strengths = self._example_strengths() if strength is None else [strength]
        if len(self.materials) > 1:
            found = self._for_each_tailings(strengths[(len(strengths) - 1) // 2])
        elif strength is None:
            found = self._for_each_strength(strengths)
        else:
            found = self._for_one(self._mixes(strength, self.materials[0]))
        if strength is not None or not len(found.table):
            return found
        first, *rest = found.answer
        example = f"This is only an example, and not a mix to pour. {first}"
        own = "Give your own strength to the report command, with --strength and --age."
        return replace(found, title=f"{_TITLE}: an example", answer=[example, *rest, own])

    def _goal(self, strength: Amounts) -> str:
        factor = self.asked.get("safety_factor", 1.0)
        requirements = read_requirements(strength, self.age, self.programme, factor)
        return f"a strength of {' and '.join(each.in_words(self.schema) for each in requirements)}"

    def _mixes(self, strength: Amounts, settings: Settings) -> Mixes | str:
        """The mixes, or the reason why there are none."""
        self._goal(strength)  # A strength that cannot be read is refused rather than reported.
        asked: dict[str, Any] = self.asked | {"settings": settings}
        try:
            return self.predictor.mixes(strength, self.age, **asked)
        except OpenPointError:
            raise
        except InputError as refusal:
            return str(refusal)

    def _for_one(self, found: Mixes | str) -> Advice:
        if isinstance(found, str):
            return Advice(_TITLE, [found])
        schema = self.schema
        table, shared = mix_table(found.table, schema, [found.question])
        recipe = recipe_in_words(found.table, schema, self.programme.tailings)
        if not found.table.at[0, "batched"]:
            recipe += ", once a trial batch has confirmed it"
        answer = [f"For a strength of {goal(found.question, schema)}, use {recipe}."]
        answer += governing_note(found, schema)
        key = " ".join(
            [*shared, *nearest_batched_note(found, schema), *self._abbreviations(), _STRENGTHS]
        )
        caption = f"The {self.superlative} mixes that are strong enough"
        return Advice(_TITLE, answer, caption, table, table_notes=[key], findings=found.findings)

    def _for_each_strength(self, strengths: list[Amounts]) -> Advice:
        answers = {each: self._mixes(each, self.materials[0]) for each in strengths}
        reached = {each: found for each, found in answers.items() if isinstance(found, Mixes)}
        if not reached:
            return self._for_one(answers[strengths[0]])
        table, key = self._leanest_of_each(list(reached.values()), [])
        required = [found.required for found in reached.values()]
        table.insert(0, heading("to reach", self.schema.target, self.schema), required)
        example = list(reached)[len(reached) // 2]
        when = reached[example].question.requirements[0].when(self.schema)
        return replace(
            self._for_one(reached[example]),
            caption=f"The {self.superlative} mix for each strength{when}",
            table=table,
            table_notes=[" ".join(key)],
            next_steps=self._next_steps(example, {}),
        )

    def _for_each_tailings(self, strength: Amounts) -> Advice:
        names, aim = _identifying_columns(self.programme), self._goal(strength)
        reached, refused = [], []
        for settings in self.materials:
            if isinstance(found := self._mixes(strength, settings), Mixes):
                reached.append(found)
            else:
                refused.append({f"tailings: {n}": settings.get(n) for n in names} | {"why": found})
        tables = {"Tailings with no such mix": pd.DataFrame(refused)} if refused else {}
        why_not = Section(ANSWER_IN_DETAIL, tables=tables)
        if not reached:
            return Advice(_TITLE, [f"No tailings on record has a mix for {aim}."], detail=why_not)
        table, notes = self._leanest_of_each(reached, self.programme.tailings)
        tailings = pd.concat([each.table[names].head(1) for each in reached], ignore_index=True)
        key = [f"Each row is one tailings, known by its {' and '.join(names)}."]
        if refused:
            key.append(
                f"For the other {len(refused)} there is no such mix, and the next page says why."
            )
        count = len(self.materials)
        return Advice(
            _TITLE,
            [
                f"For {aim}, use the mix in the row of your own tailings.",
                f"The records pool {count} tailings, and a mix holds only for its own.",
            ],
            f"The {self.superlative} mix of each tailings for {aim}",
            tailings.add_prefix("tailings: ").join(table),
            table_notes=[" ".join(key + notes)],
            findings=[finding for each in reached for finding in each.findings],
            detail=why_not,
            next_steps=self._next_steps(strength, {name: tailings[name].iloc[0] for name in names}),
        )

    def _leanest_of_each(
        self, answers: list[Mixes], hidden: list[str]
    ) -> tuple[pd.DataFrame, list[str]]:
        leanest = pd.concat([each.table.head(1) for each in answers], ignore_index=True)
        leanest = leanest.drop(columns=[*hidden, "prediction", "measured"])
        table, shared = mix_table(leanest, self.schema, [each.question for each in answers])
        return table, [*shared, *trial_batch_note(leanest), *self._abbreviations()]

    def _next_steps(self, strength: Amounts, settings: Settings) -> dict[str, list[str]]:
        words = [
            "--strength",
            plain(read_amount(listed(strength)[0], self.schema.target, self.schema)),
        ]
        if self.first_age is not None:
            words += ["--age", plain(in_days(np.array(self.first_age), self.schema).item(), 9)]
        for name, value in settings.items():
            words += ["--set", f"{name}={as_text(value)}"]
        return {
            "with your own strength": ["mix", *words],
            "for a report to hand in, with your own strength": ["report", *words],
        }

    def _abbreviations(self) -> list[str]:
        """A sentence that explains the sheet's short headings, such as CTR."""
        roles = self.schema.roles
        meanings = [
            f"{roles[role]} is {words}"
            for role, words in _ROLES.items()
            if role in roles and len(roles[role]) <= _LONGEST_ABBREVIATION
        ]
        return [f"{', '.join(meanings)}."] if meanings else []

    def _example_strengths(self) -> list[Amounts]:
        """Round strengths just under some tested mixes' bounds, so that a mix should reach each."""
        programme, age = self.programme, self.programme.age
        chosen = np.any(
            [programme.matching(_of_tailings(programme, m)) for m in self.materials], axis=0
        )
        if age and (of_age := chosen & (programme.table[age] == self.first_age)).any():
            chosen = of_age
        bounds = self.predictor.predict(programme.table[chosen])["lower"].fillna(0)
        one_digit = Context(1, ROUND_FLOOR).create_decimal_from_float
        rounded = {
            float(one_digit(each)) for each in bounds.quantile(_EXAMPLE_QUANTILES) if each > 0
        }
        examples = sorted(rounded) or [float(plain(programme.strengths.max(), 1))]
        return [with_unit(each, self.schema.target, self.schema) for each in examples]


def _settings_by_tailings(programme: Programme, settings: Settings) -> list[Settings]:
    """The settings, completed for each tailings that they leave open."""
    if not programme.tailings:
        return [settings]
    tested = programme.table[programme.tailings].drop_duplicates()
    named = _of_tailings(programme, settings)
    found: dict[bytes, Settings] = {}
    for material in tested.sort_values(_identifying_columns(programme)).to_dict("records"):
        whole = {str(name): value for name, value in material.items() if pd.notna(value)}
        with suppress(InputError):  # The settings name another tailings.
            found.setdefault(programme.matching(whole | named).tobytes(), {**whole, **settings})
    if not found:
        programme.matching(named)  # This refuses the settings, and lists the tested values.
    return list(found.values()) or [settings]


def _of_tailings(programme: Programme, settings: Settings) -> dict[str, float | str]:
    return {name: value for name, value in settings.items() if name in programme.tailings}


def _identifying_columns(programme: Programme) -> list[str]:
    """As few of the tailings' columns as tell each tailings from the rest, chosen greedily."""
    materials = programme.table[programme.tailings].drop_duplicates()
    names: list[str] = []
    while not names or materials.duplicated(names).any():
        names.append(min(materials, key=lambda name: materials.duplicated([*names, name]).sum()))
    return names


def _tested_days(predictor: BackfillPredictor) -> Floats:
    return in_days(predictor.programme.table[predictor.age].dropna().unique(), predictor.schema)


def _conditions(asked: dict[str, Any]) -> list[str]:
    said = [f"{name} = {as_text(value)}" for name, value in (asked.get("settings") or {}).items()]
    if (factor := asked.get("safety_factor", 1)) != 1:
        said.append(f"a safety factor of {plain(factor)}, which the strengths include")
    for name, words in _LIMITS.items():
        if asked.get(name) is not None:
            said.append(f"{words} {as_text(asked[name])}")
    if asked.get("costs") is not None:
        said.append("the cheapest mix at the prices given")
    return [f"As asked: {'; '.join(said)}."] if said else []


def _basis(predictor: BackfillPredictor) -> list[str]:
    count = len(predictor.recipes.table)
    extent = "The records hold 1 mix" if count == 1 else f"The records hold {count:,} mixes"
    if predictor.age:
        first, last = plain(_tested_days(predictor).min()), plain(_tested_days(predictor).max())
        extent += f", tested at {first if first == last else f'{first} to {last}'} days"
    sentences = [f"{extent}."]
    if predictor.records and (unset := int((predictor.records.censoring < 0).sum())):
        sentences.append(f"Specimens too weak to test: {unset:,}. They count as weak results.")
    return [
        *sentences,
        *([str(predictor.binder)] if predictor.binder else []),
        predictor.margin_sentence,
    ]


def _residuals_section(predictor: BackfillPredictor) -> Section:
    records, deviations = predictor.records, predictor.deviations
    assert records is not None
    unusual, label = np.abs(deviations) > UNUSUAL, "σ stronger than expected"
    table = rows_table(records, records.schema.inputs).assign(**{label: deviations.round(1)})
    paragraphs = [
        f"Unusual results: {unusual.sum() or 'none'} of {len(records):,}. A result is unusual if "
        f"it lies over {UNUSUAL:g} σ from what other batches predict. Check such a result against "
        "the laboratory's sheet.",
        *texts(predictor.slips),
        "The chart shows each result's residual. Where the rows are in the order of casting, a run "
        "of low ones means that strength is slipping.",
    ]
    guides = {"as expected": 0.0, "5% lie below": float(ndtri(0.05))}
    return Section(
        "Residuals in time, and unusual results",
        paragraphs,
        {"Unusual results": table[unusual].sort_values("line")} if unusual.any() else {},
        {"Residuals in time": history_figure(records, deviations, unusual, label, guides)},
    )


def _curves_section(predictor: BackfillPredictor, records: Records) -> Section:
    paragraphs, tables = predictor.summary(), {}
    if predictor.binder is None:
        return Section(_CURVES_TITLE, [*paragraphs, "With no binder column, no mix can be chosen."])
    if predictor.age is None:
        text = "With no age column, the answers are only for the age at which these were tested."
        return Section(_CURVES_TITLE, [*paragraphs, text])
    if tailings := predictor.programme.tailings:
        counts = records.X.groupby(tailings, dropna=False).size()
        tables["Tailings tested"] = counts.reset_index(name="rows")
        paragraphs.append(f"The table pools {len(counts)} tailings. A mix holds only for its own.")
    # The chart shows the most tested set of mixes that differ in nothing but binder.
    tested, binder = predictor.programme.table.drop(columns=predictor.age), predictor.binder.column
    if others := [column for column in tested if column != binder]:
        series = tested.groupby(others, dropna=False, sort=False).ngroup()
        tested = tested[series == series.mode()[0]]
    mixes = tested.drop_duplicates().sort_values(binder)
    mixes = mixes.iloc[np.unique(np.linspace(0, len(mixes) - 1, _MOST_CURVES).round().astype(int))]
    paragraphs.append("The chart follows the mixes in the table, which differ only in binder.")
    tables["Mixes in the chart"] = mixes
    chart = partial(strength_against_age, predictor.cautious_model, mixes, 0.95)
    return Section(_CURVES_TITLE, paragraphs, tables, {"Strength against age": chart})
