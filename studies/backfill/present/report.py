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
    governing_note,
    leanest_or_cheapest,
    mix_table,
    nearest_batched_note,
    recipe_in_words,
    schedule_table,
    trial_batch_note,
)
from studies.backfill.question import Amounts, as_list, read_requirements
from studies.backfill.reading.ages import in_days, read_age
from studies.backfill.recipes import Programme, Settings
from studies.backfill.search import Mixes
from studies.findings import OpenPointError, at_level, texts
from studies.records.records import Records, Schema
from studies.report.check_page import CheckPage
from studies.report.evidence import history_figure, rows_table
from studies.spec.study import ANSWER_IN_DETAIL, Advice, Section
from wrf.errors import InputError
from wrf.text import as_text, number_text
from wrf.typing import Floats
from wrf.uncertainty.outliers import UNUSUAL_SCORE

_ADVICE_TITLE = "Which mix to use"
_CURVES_TITLE = "Strength, age and binder"
_USUAL_DAYS = 28
"""If no age is asked for, the examples use the tested age nearest to this."""
_MAX_CURVES = 5
_EXAMPLE_QUANTILES = (0.25, 0.5, 0.75)
"""The quantiles of the tested mixes' lower bounds that serve as example strengths."""
_LONGEST_ABBREVIATION = 5
"""A heading of up to this many characters is taken for an abbreviation, and is explained."""
_ROLE_WORDS = {"binder": "the dose of binder", "solids": "the solids content", "age": "the age"}
_PUMPING_LIMIT_WORDS = {
    "max_solids": "solids of at most",
    "max_yield_stress": "a yield stress of at most",
    "min_slump": "a slump of at least",
}
_COLUMNS_NOTE = "“Expected” is the mix's average strength, and “measured” that of its specimens."
_PREDICT_STEP = {"to predict some mixes": ["predict", "--data", "mixes.csv"]}
_GLOSSARY = {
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
    **options: Any,
) -> Advice:
    """`options` go to `predictor.mixes` or, if `stopes` is given, to `predictor.schedule`."""
    predictor.provenance.require_settled()
    confidence = options.setdefault("confidence", 0.95)
    superlative = leanest_or_cheapest(options.get("costs"))
    if stopes is None:
        draft = _MixAdvice(predictor, age, options).for_strength(strength)
        is_flow_limited = any(options.get(name) for name in ("max_yield_stress", "min_slump"))
    else:
        schedule = predictor.schedule(stopes, **options)
        table, notes = schedule_table(schedule, predictor.schema)
        tally = f"{schedule.table['problem'].isna().sum():,} of {len(table):,}"
        answer = [f"Use the mix in each stope's row. Stopes that have one: {tally}."]
        caption = f"The {superlative} mix for each stope"
        draft = Advice(
            _ADVICE_TITLE, answer, caption, table, table_notes=notes, findings=schedule.findings
        )
        is_flow_limited = all(each.flow_limits for each in schedule.questions if each.requirements)
    if len(draft.table):
        percent = 100 * confidence
        bound_sentence = (
            f"It is the {superlative} whose {percent:g}% lower bound is enough: {percent:g} in 100 "
            f"laboratory specimens should reach the strength, and about 1 in "
            f"{1 / (1 - confidence):.0f} may not."
        )
        draft.answer.insert(1, bound_sentence)
    return replace(
        draft,
        table_notes=draft.table_notes + _options_note(options),
        basis=_basis(predictor),
        findings=list(dict.fromkeys([*predictor.findings, *draft.findings])),
        not_for=[
            "other tailings, binders or curing conditions than those tested",
            "ages beyond those tested",
            "the strength of fill in the stope, which differs from a laboratory specimen's",
            "the design of the pipeline" if is_flow_limited else "whether a mix will pump",
        ],
        terms=_GLOSSARY,
        next_steps=draft.next_steps or _PREDICT_STEP,
    )


def sections(predictor: BackfillPredictor, records: Records) -> list[Section]:
    rows_section = Section(
        "The results, row by row",
        ["The model rests on these, each with its line in the sheet."],
        {"Rows behind the model": rows_table(records, records.schema.inputs)},
    )
    return [_curves_section(predictor, records), rows_section, _residuals_section(predictor)]


def check_page(checked: Checked) -> str:
    method = (
        f"A batch is at risk if, given its early results, under {100 * checked.confidence:g}% of "
        f"its specimens should reach the strength. A result is unusual if it lies over "
        f"{UNUSUAL_SCORE:g} standard deviations (σ) from what the earlier batches predict. “Line” "
        f"is its line in {checked.source}."
    )
    return CheckPage(
        title=f"Backfill strength check: {checked.source}",
        status=checked.status,
        verdict=checked.summary[0],
        count_sentences=checked.summary[1:],
        cautions=texts(at_level(checked.findings, "open", "caution")),
        tables=check_tables(checked),
        charts_title="The results",
        charts={"Strength against date": strength_against_date(checked)},
        method=[method, *texts(at_level(checked.findings, "detail"))],
    ).html()


class _MixAdvice:
    """Advice on the user's strength, or else on examples. Each of several tailings gets a row."""

    def __init__(
        self, predictor: BackfillPredictor, age: Amounts | None, options: dict[str, Any]
    ) -> None:
        self.predictor, self.age, self.options = predictor, age, options
        self.schema, self.programme = predictor.schema, predictor.programme
        settings = options.get("settings") or {}
        self.settings_by_tailings = _settings_by_tailings(self.programme, settings)
        self.superlative = leanest_or_cheapest(options.get("costs"))

    def for_strength(self, strength: Amounts | None) -> Advice:
        if strength is None:
            return self._example()
        if len(self.settings_by_tailings) > 1:
            return self._for_each_tailings(strength)
        return self._for_one_answer(self._mixes_or_refusal(strength, self.settings_by_tailings[0]))

    def _example(self) -> Advice:
        if self.age is None and self.predictor.age:
            tested_days = _tested_days(self.predictor)
            self.age = number_text(tested_days[np.abs(tested_days - _USUAL_DAYS).argmin()], 9)
        strengths = self._example_strengths()
        if len(self.settings_by_tailings) > 1:
            draft = self._for_each_tailings(strengths[(len(strengths) - 1) // 2])
        else:
            draft = self._for_each_strength(strengths)
        if not len(draft.table):
            return draft
        first_sentence, *later_sentences = draft.answer
        answer = [
            f"This is only an example, and not a mix to pour. {first_sentence}",
            *later_sentences,
            "Give your own strength to the report command, with --strength and --age.",
        ]
        return replace(draft, title=f"{_ADVICE_TITLE}: an example", answer=answer)

    def _requirement_in_words(self, strength: Amounts) -> str:
        factor = self.options.get("safety_factor", 1.0)
        requirements = read_requirements(strength, self.age, self.programme, factor)
        return f"a strength of {' and '.join(each.in_words(self.schema) for each in requirements)}"

    def _mixes_or_refusal(self, strength: Amounts, settings: Settings) -> Mixes | str:
        """The mixes, or the reason why there are none."""
        # This raises on an unreadable strength, so that it is not shown as "no mix".
        self._requirement_in_words(strength)
        options: dict[str, Any] = self.options | {"settings": settings}
        try:
            return self.predictor.mixes(strength, self.age, **options)
        except OpenPointError:
            raise
        except InputError as refusal:
            return str(refusal)

    def _for_one_answer(self, mixes: Mixes | str) -> Advice:
        if isinstance(mixes, str):
            return Advice(_ADVICE_TITLE, [mixes])
        schema = self.schema
        recipe = recipe_in_words(mixes.table, schema, self.programme.tailings)
        if not mixes.table.at[0, "batched"]:
            recipe += ", once a trial batch has confirmed it"
        answer = f"For a strength of {mixes.question.in_words_with_limits(schema)}, use {recipe}."
        table, notes = mix_table(mixes.table, schema, [mixes.question])
        notes += nearest_batched_note(mixes, schema) + _abbreviations_note(schema)
        return Advice(
            _ADVICE_TITLE,
            [answer, *governing_note(mixes, schema)],
            f"The {self.superlative} mixes that are strong enough",
            table,
            table_notes=[" ".join([*notes, _COLUMNS_NOTE])],
            findings=mixes.findings,
        )

    def _for_each_strength(self, strengths: list[str]) -> Advice:
        (settings,) = self.settings_by_tailings
        outcomes = {each: self._mixes_or_refusal(each, settings) for each in strengths}
        answers = {key: mixes for key, mixes in outcomes.items() if isinstance(mixes, Mixes)}
        if not answers:
            return self._for_one_answer(outcomes[strengths[0]])
        table, notes = self._best_of_each(list(answers.values()), also_hidden=[])
        required = [mixes.required for mixes in answers.values()]
        table.insert(0, heading("to reach", self.schema.target, self.schema), required)
        strength, example = list(answers.items())[len(answers) // 2]
        at_age = example.question.requirements[0].at_age_in_words(self.schema)
        return replace(
            self._for_one_answer(example),
            caption=f"The {self.superlative} mix for each strength{at_age}",
            table=table,
            table_notes=[" ".join(notes)],
            next_steps=self._next_steps(strength, {}),
        )

    def _for_each_tailings(self, strength: Amounts) -> Advice:
        id_columns = _identifying_columns(self.programme)
        requirement = self._requirement_in_words(strength)
        answers, refusals = [], []
        for settings in self.settings_by_tailings:
            mixes = self._mixes_or_refusal(strength, settings)
            if isinstance(mixes, Mixes):
                answers.append(mixes)
            else:
                identity = {f"tailings: {name}": settings.get(name) for name in id_columns}
                refusals.append(identity | {"why": mixes})
        notes = [f"Each row is one tailings, known by its {' and '.join(id_columns)}."]
        detail_section = Section(ANSWER_IN_DETAIL)
        if refusals:
            detail_section.tables["Tailings with no such mix"] = pd.DataFrame(refusals)
            notes.append(
                f"For the other {len(refusals)} there is no such mix, and the next page says why."
            )
        if not answers:
            answer = f"No tailings on record has a mix for {requirement}."
            return Advice(_ADVICE_TITLE, [answer], detail=detail_section)
        table, table_notes = self._best_of_each(answers, self.programme.tailings)
        count = len(self.settings_by_tailings)
        first_rows = [each.table[id_columns].head(1) for each in answers]
        identities = pd.concat(first_rows, ignore_index=True)
        return Advice(
            _ADVICE_TITLE,
            [
                f"For {requirement}, use the mix in the row of your own tailings.",
                f"The records pool {count} tailings, and a mix holds only for its own.",
            ],
            f"The {self.superlative} mix of each tailings for {requirement}",
            identities.add_prefix("tailings: ").join(table),
            table_notes=[" ".join(notes + table_notes)],
            findings=[finding for each in answers for finding in each.findings],
            detail=detail_section,
            next_steps=self._next_steps(strength, identities.iloc[0].to_dict()),
        )

    def _best_of_each(
        self, answers: list[Mixes], also_hidden: list[str]
    ) -> tuple[pd.DataFrame, list[str]]:
        best_mixes = pd.concat([each.table.head(1) for each in answers], ignore_index=True)
        best_mixes = best_mixes.drop(columns=[*also_hidden, "prediction", "measured"])
        table, notes = mix_table(best_mixes, self.schema, [each.question for each in answers])
        return table, notes + trial_batch_note(best_mixes) + _abbreviations_note(self.schema)

    def _next_steps(self, strength: Amounts, settings: dict[Any, Any]) -> dict[str, list[str]]:
        """The commands that ask the example's question again."""
        number = read_amount(as_list(strength)[0], self.schema.target, self.schema)
        arguments = ["--strength", number_text(number)]
        if self.predictor.age:
            arguments += ["--age", str(as_list(self.age)[0])]
        for name, value in settings.items():
            arguments += ["--set", f"{name}={as_text(value)}"]
        return {
            "with your own strength": ["mix", *arguments],
            "for a report to hand in, with your own strength": ["report", *arguments],
        }

    def _example_strengths(self) -> list[str]:
        """Quantiles of the tested mixes' lower bounds, rounded down to one digit, so that they are
        likely to have an answer. If no quantile is positive, the highest strength, rounded."""
        programme = self.programme
        masks = [
            programme.matching(_tailings_settings(programme, settings))
            for settings in self.settings_by_tailings
        ]
        tested_rows = programme.table[np.any(masks, axis=0)]
        age = read_age(next(iter(as_list(self.age)), None), self.schema)
        if programme.age and (tested_rows[programme.age] == age).any():
            tested_rows = tested_rows[tested_rows[programme.age] == age]
        bounds = self.predictor.predict(tested_rows)["lower"].fillna(0).quantile(_EXAMPLE_QUANTILES)
        down_to_one_digit = Context(1, ROUND_FLOOR).create_decimal_from_float
        rounded_bounds = {float(down_to_one_digit(each)) for each in bounds if each > 0}
        examples = sorted(rounded_bounds) or [float(number_text(programme.strengths.max(), 1))]
        return [with_unit(each, self.schema.target, self.schema) for each in examples]


def _settings_by_tailings(programme: Programme, settings: Settings) -> list[Settings]:
    """For each tested tailings that agrees with the settings: the settings, plus its properties."""
    if not programme.tailings:
        return [settings]
    tested_tailings = programme.table[programme.tailings].drop_duplicates()
    fixed_properties = _tailings_settings(programme, settings)
    # Tailings that match the same tested rows count once.
    by_matching_rows: dict[bytes, Settings] = {}
    for _, row in tested_tailings.sort_values(_identifying_columns(programme)).iterrows():
        properties = {str(name): value for name, value in row.dropna().items()}
        with suppress(InputError):  # The settings name another tailings.
            is_match = programme.matching(properties | fixed_properties)
            by_matching_rows.setdefault(is_match.tobytes(), {**properties, **settings})
    if not by_matching_rows:
        programme.matching(fixed_properties)  # This raises, and lists the tested values.
    return list(by_matching_rows.values()) or [settings]


def _tailings_settings(programme: Programme, settings: Settings) -> dict[str, float | str]:
    return {name: value for name, value in settings.items() if name in programme.tailings}


def _identifying_columns(programme: Programme) -> list[str]:
    """A few columns, chosen greedily, that together tell each tailings from the rest."""
    tailings = programme.table[programme.tailings].drop_duplicates()
    names: list[str] = []
    while not names or tailings.duplicated(names).any():
        names.append(min(tailings, key=lambda name: tailings.duplicated([*names, name]).sum()))
    return names


def _tested_days(predictor: BackfillPredictor) -> Floats:
    return in_days(predictor.programme.table[predictor.age].dropna().unique(), predictor.schema)


def _options_note(options: dict[str, Any]) -> list[str]:
    """A sentence that lists the options under which the mix was chosen, if there were any."""
    settings = options.get("settings") or {}
    phrases = [f"{name} = {as_text(value)}" for name, value in settings.items()]
    if (factor := options.get("safety_factor", 1)) != 1:
        phrases.append(f"a safety factor of {number_text(factor)}, which the strengths include")
    for name, words in _PUMPING_LIMIT_WORDS.items():
        if options.get(name) is not None:
            phrases.append(f"{words} {as_text(options[name])}")
    if options.get("costs") is not None:
        phrases.append("the cheapest mix at the prices given")
    return [f"As asked: {'; '.join(phrases)}."] if phrases else []


def _basis(predictor: BackfillPredictor) -> list[str]:
    """Sentences on what the advice rests on."""
    count = len(predictor.recipes.table)
    extent = "The records hold 1 mix" if count == 1 else f"The records hold {count:,} mixes"
    if predictor.age:
        tested_days = _tested_days(predictor)
        first, last = number_text(tested_days.min()), number_text(tested_days.max())
        extent += f", tested at {first if first == last else f'{first} to {last}'} days"
    sentences = [f"{extent}."]
    if predictor.records and (weak_count := int((predictor.records.censoring < 0).sum())):
        sentences.append(f"Specimens too weak to test: {weak_count:,}. They count as weak results.")
    if predictor.binder:
        sentences.append(str(predictor.binder))
    return [*sentences, predictor.margin_sentence]


def _residuals_section(predictor: BackfillPredictor) -> Section:
    records, deviations = predictor.records, predictor.deviations  # Residuals, in σ.
    assert records is not None
    is_unusual = np.abs(deviations) > UNUSUAL_SCORE
    label = "σ stronger than expected"
    table = rows_table(records, records.schema.inputs).assign(**{label: deviations.round(1)})
    paragraphs = [
        f"Unusual results: {is_unusual.sum() or 'none'} of {len(records):,}. A result is unusual "
        f"if it lies over {UNUSUAL_SCORE:g} σ from what other batches predict. Check such a result "
        "against the laboratory's sheet.",
        *texts(predictor.slips),
        "The chart shows each result's residual. Where the rows are in the order of casting, a run "
        "of low ones means that strength is slipping.",
    ]
    reference_lines = {"as expected": 0.0, "5% lie below": float(ndtri(0.05))}
    tables = {"Unusual results": table[is_unusual].sort_values("line")} if is_unusual.any() else {}
    figure = history_figure(records, deviations, is_unusual, label, reference_lines)
    title = "Residuals in time, and unusual results"
    return Section(title, paragraphs, tables, {"Residuals in time": figure})


def _curves_section(predictor: BackfillPredictor, records: Records) -> Section:
    paragraphs, tables = predictor.summary(), {}
    if predictor.binder is None:
        return Section(_CURVES_TITLE, [*paragraphs, "With no binder column, no mix can be chosen."])
    if predictor.age is None:
        text = "With no age column, the answers are only for the age at which these were tested."
        return Section(_CURVES_TITLE, [*paragraphs, text])
    if tailings_columns := predictor.programme.tailings:
        counts = records.X.groupby(tailings_columns, dropna=False).size()
        tables["Tailings tested"] = counts.reset_index(name="rows")
        paragraphs.append(f"The table pools {len(counts)} tailings. A mix holds only for its own.")
    # The chart shows the most tested set of mixes that differ in nothing but binder.
    tested_mixes = predictor.programme.table.drop(columns=predictor.age)
    binder_column = predictor.binder.column
    if other_inputs := [column for column in tested_mixes if column != binder_column]:
        series_ids = tested_mixes.groupby(other_inputs, dropna=False, sort=False).ngroup()
        tested_mixes = tested_mixes[series_ids == series_ids.mode()[0]]
    mixes = tested_mixes.drop_duplicates().sort_values(binder_column)
    mixes = mixes.iloc[np.unique(np.linspace(0, len(mixes) - 1, _MAX_CURVES).round().astype(int))]
    paragraphs.append("The chart follows the mixes in the table, which differ only in binder.")
    tables["Mixes in the chart"] = mixes
    chart = partial(strength_against_age, predictor.cautious_model, mixes, 0.95)
    return Section(_CURVES_TITLE, paragraphs, tables, {"Strength against age": chart})


def _abbreviations_note(schema: Schema) -> list[str]:
    """A sentence that explains the sheet's short headings, such as CTR, if it has any."""
    meanings = [
        f"{name} is {_ROLE_WORDS[role]}"
        for role, name in schema.roles.items()
        if role in _ROLE_WORDS and len(name) <= _LONGEST_ABBREVIATION
    ]
    return [f"{', '.join(meanings)}."] if meanings else []
