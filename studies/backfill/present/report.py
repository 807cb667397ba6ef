"""Which mix to use: the leanest for the user's strength, or for some examples."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from decimal import ROUND_FLOOR, Context
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri

from studies.answers.amounts import heading, read_amount, with_unit
from studies.backfill.mix.mixes import Mixes
from studies.backfill.mix.question import Amounts, Requirement, listed, read_requirements
from studies.backfill.mix.schedule import Schedule
from studies.backfill.predictor import BackfillPredictor
from studies.backfill.present import charts as plots
from studies.backfill.present import tables as present
from studies.backfill.programme import Programme, read_age
from studies.backfill.recipes import Settings
from studies.findings import OpenPointError, texts
from studies.records.records import Records, Schema
from studies.records.units import convert
from studies.report.evidence import history_figure, rows_table
from studies.spec.study import ANSWER_IN_DETAIL, Advice, Section
from wrf.errors import InputError
from wrf.text import as_text, plain
from wrf.uncertainty.outliers import UNUSUAL

# JOINED advice: Which mix to use: the leanest for the user's strength, or for some examples.

_TITLE = "Which mix to use"
_USUAL_DAYS = 28
_EXAMPLE_QUANTILES = (0.25, 0.5, 0.75)
_DETAILS = ["prediction", "measured"]  # left out where each row answers a question of its own
_ROLES = {"binder": "the dose of binder", "solids": "the solids content", "age": "the age"}
_LONGEST_ABBREVIATION = 5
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


@dataclass(frozen=True)
class _Question:
    predictor: BackfillPredictor
    search: Callable[..., Mixes]
    """`mixes`, with all but the strength and the settings filled in."""
    requirements: Callable[[Amounts], tuple[Requirement, ...]]
    days: float | None
    """Of the examples. None if the records have no ages."""

    def ask(self, strength: Amounts, settings: Settings) -> Mixes | str:
        """The mixes, or why there are none."""
        try:
            return self.search(strength, settings=settings)
        except OpenPointError:
            raise
        except InputError as refusal:
            return str(refusal)

    def goal(self, strength: Amounts) -> str:
        each = (one.in_words(self.predictor.schema) for one in self.requirements(strength))
        return f"a strength of {' and '.join(each)}"


def advice(
    predictor: BackfillPredictor,
    strength: Amounts | None = None,
    age: Amounts | None = None,
    stopes: Path | None = None,
    **asked: Any,
) -> Advice:
    """`asked` holds the other arguments of `mixes`, or with `stopes` those of `schedule`."""
    predictor.provenance.require_settled()
    asked.setdefault("confidence", 0.95)
    if stopes is None:
        found = _for_mixes(predictor, strength, age, **asked)
    else:
        found = _for_stopes(predictor, predictor.schedule(stopes, **asked))
    if len(found.table):
        first, *rest = found.answer
        found = replace(found, answer=[first, _promise(asked), *rest])
    binder = [str(predictor.binder)] if predictor.binder else []
    pumps = asked.keys() & {"max_yield_stress", "min_slump"} or stopes
    return replace(
        found,
        key=found.key + _conditions(asked),
        basis=[_extent(predictor), *_on_unset(predictor), *binder, predictor.margin],
        findings=list(dict.fromkeys([*predictor.findings, *found.findings])),
        not_for=[
            "other tailings, binders or curing conditions than those tested",
            "ages beyond those tested",
            "the strength of fill in the stope, which differs from a laboratory specimen's",
            "the design of the pipeline" if pumps else "whether a mix will pump",
        ],
        terms=_TERMS,
        next_steps=found.next_steps
        or {"to predict some mixes": ["predict", "--data", "mixes.csv"]},
    )


def _promise(asked: dict[str, Any]) -> str:
    best, share = "leanest" if asked.get("costs") is None else "cheapest", asked["confidence"]
    return (
        f"It is the {best} whose {100 * share:g}% lower bound is enough: {100 * share:g} in 100 "
        f"laboratory specimens should reach the strength, and about 1 in {1 / (1 - share):.0f} may "
        "not."
    )


def _for_stopes(predictor: BackfillPredictor, found: Schedule) -> Advice:
    table, sentences = present.schedule_table(found, predictor.schema)
    count = f"{found.table['problem'].isna().sum():,} of {len(table):,}"
    answer = [f"Use the mix in each stope's row. Stopes that have one: {count}."]
    caption = "The leanest mix for each stope"
    return Advice(_TITLE, answer, caption, table, key=sentences, findings=found.findings)


def _for_mixes(
    predictor: BackfillPredictor,
    strength: Amounts | None,
    age: Amounts | None,
    settings: Settings | None = None,
    safety_factor: float = 1.0,
    **limits: Any,
) -> Advice:
    schema, programme = predictor.schema, predictor.programme
    materials = _materials(programme, settings or {})
    if strength is None and age is None and predictor.age:
        age = _usual_days(programme, predictor.age)
    own_age = read_age(next(iter(listed(age)), None), schema)
    question = _Question(
        predictor,
        partial(predictor.mixes, age=age, safety_factor=safety_factor, **limits),
        partial(read_requirements, age=age, programme=programme, safety_factor=safety_factor),
        None if own_age is None else _in_days(own_age, programme),
    )
    strengths: list[Amounts] = [] if strength is None else [strength]
    if strength is None:
        examples = _example_strengths(predictor, own_age, materials)
        strengths = [with_unit(each, schema.target, schema) for each in examples]
    question.requirements(strengths[0])  # it refuses a strength that is in doubt

    if len(materials) > 1:
        found = _for_each_tailings(question, strengths[(len(strengths) - 1) // 2], materials)
    elif strength is None:
        found = _for_each_strength(question, strengths, materials[0])
    else:
        found = _for_one(question, question.ask(strength, materials[0]))
    if strength is None and len(found.table):
        first, *rest = found.answer
        own = "Give your own strength to the report command, with --strength and --age."
        example = f"This is only an example, and not a mix to pour. {first}"
        found = replace(found, title=f"{_TITLE}: an example", answer=[example, *rest, own])
    return found


def _for_one(question: _Question, found: Mixes | str) -> Advice:
    schema = question.predictor.schema
    if isinstance(found, str):
        return Advice(_TITLE, [found])
    table, shared = present.mix_table(found.table, schema, [found.question])
    # The sentence is read on its own, so it names what the user has fixed too.
    recipe = present.recipe_in_words(found.table, schema, question.predictor.programme.tailings)
    if not found.table.at[0, "batched"]:
        recipe += ", once a trial batch has confirmed it"
    return Advice(
        _TITLE,
        [
            f"For a strength of {present.goal(found.question, schema)}, use {recipe}.",
            *present.on_governing(found, schema),
        ],
        "The leanest mixes that are strong enough",
        table,
        key=[
            " ".join(
                [*shared, *present.on_batching(found, schema), *_on_columns(schema), _STRENGTHS]
            )
        ],
        findings=found.findings,
    )


def _for_each_strength(question: _Question, strengths: list[Amounts], settings: Settings) -> Advice:
    schema = question.predictor.schema
    answers = {each: question.ask(each, settings) for each in strengths}
    reached = {each: found for each, found in answers.items() if isinstance(found, Mixes)}
    if not reached:
        return Advice(_TITLE, [str(answers[strengths[0]])])
    leanest = pd.concat([found.table.head(1) for found in reached.values()], ignore_index=True)
    table, shared = present.mix_table(
        leanest.drop(columns=_DETAILS), schema, [each.question for each in reached.values()]
    )
    table.insert(
        0, heading("to reach", schema.target, schema), [m.required for m in reached.values()]
    )
    example = list(reached)[len(reached) // 2]
    when = reached[example].question.requirements[0].when(schema)
    return replace(
        _for_one(question, reached[example]),
        caption=f"The leanest mix for each strength{when}",
        table=table,
        key=[" ".join([*shared, *present.on_between(leanest), *_on_columns(schema)])],
        next_steps=_next_steps(question, example, {}),
    )


def _for_each_tailings(question: _Question, strength: Amounts, materials: list[Settings]) -> Advice:
    schema, programme = question.predictor.schema, question.predictor.programme
    answers = [question.ask(strength, each) for each in materials]
    reached = [found for found in answers if isinstance(found, Mixes)]
    if not reached:
        none = f"No tailings on record has a mix for {question.goal(strength)}."
        return Advice(_TITLE, [none], detail=_why_not(programme, materials, answers))
    leanest = pd.concat([found.table.head(1) for found in reached], ignore_index=True)
    names = _telling_columns(programme)
    table, shared = present.mix_table(
        leanest.drop(columns=[*programme.tailings, *_DETAILS]),
        schema,
        [each.question for each in reached],
    )
    table = leanest[names].rename(columns=lambda name: f"tailings: {name}").join(table)
    key = [f"Each row is one tailings, known by its {' and '.join(names)}.", *shared]
    if lacking := len(materials) - len(reached):
        key.append(f"For the other {lacking} there is no such mix, and the next page says why.")
    return Advice(
        _TITLE,
        [
            f"For {question.goal(strength)}, use the mix in the row of your own tailings.",
            f"The records pool {len(materials)} tailings, and a mix holds only for its own.",
        ],
        f"The leanest mix of each tailings for {question.goal(strength)}",
        table,
        key=[" ".join([*key, *present.on_between(leanest), *_on_columns(schema)])],
        findings=[each for found in reached for each in found.findings],
        detail=_why_not(programme, materials, answers),
        next_steps=_next_steps(question, strength, {n: leanest[n].iloc[0] for n in names}),
    )


def _why_not(
    programme: Programme, materials: list[Settings], answers: list[Mixes | str]
) -> Section:
    names = _telling_columns(programme)
    rows = [
        {**{f"tailings: {name}": material.get(name) for name in names}, "why": found}
        for material, found in zip(materials, answers, strict=True)
        if isinstance(found, str)
    ]
    tables = {"Tailings with no such mix": pd.DataFrame(rows)} if rows else {}
    return Section(ANSWER_IN_DETAIL, tables=tables)


def _next_steps(question: _Question, strength: Amounts, settings: Settings) -> dict[str, list[str]]:
    schema = question.predictor.schema
    words = ["--strength", plain(read_amount(listed(strength)[0], schema.target, schema))]
    if question.days is not None:
        words += ["--age", plain(question.days, 9)]
    for name, value in settings.items():
        words += ["--set", f"{name}={as_text(value)}"]
    return {
        "with your own strength": ["mix", *words],
        "for a report to hand in, with your own strength": ["report", *words],
    }


def _on_columns(schema: Schema) -> list[str]:
    """A sheet's own headings, such as CTR, may mean nothing to the reader."""
    meanings = [
        f"{schema.roles[role]} is {words}"
        for role, words in _ROLES.items()
        if role in schema.roles and len(schema.roles[role]) <= _LONGEST_ABBREVIATION
    ]
    return [f"{', '.join(meanings)}."] if meanings else []


def _materials(programme: Programme, settings: Settings) -> list[Settings]:
    """The settings, completed for each tailings that they leave open."""
    if not programme.tailings:
        return [settings]
    tested = programme.table[programme.tailings].drop_duplicates()
    named = _of_tailings(programme, settings)
    found: dict[bytes, Settings] = {}
    for material in tested.sort_values(_telling_columns(programme)).to_dict("records"):
        whole = {str(name): value for name, value in material.items() if pd.notna(value)}
        with suppress(InputError):  # this is not the tailings that the settings name
            found.setdefault(programme.matching(whole | named).tobytes(), {**whole, **settings})
    if not found:
        programme.matching(named)  # it refuses, and lists the values that were tested
    return list(found.values()) or [settings]


def _of_tailings(programme: Programme, settings: Settings) -> dict[str, float | str]:
    return {name: value for name, value in settings.items() if name in programme.tailings}


def _telling_columns(programme: Programme) -> list[str]:
    """Few of the tailings' columns, but enough to tell each from the rest."""
    materials = programme.table[programme.tailings].drop_duplicates()
    names: list[str] = []
    while not names or materials.duplicated(names).any():
        names.append(min(materials, key=lambda name: materials.duplicated([*names, name]).sum()))
    return names


def _usual_days(programme: Programme, age: str) -> str:
    """Or the tested age that is nearest to them."""
    days = [_in_days(each, programme) for each in programme.table[age].dropna().unique()]
    return plain(min(days, key=lambda each: abs(each - _USUAL_DAYS)), 9)


def _in_days(age: float, programme: Programme) -> float:
    schema = programme.schema
    return float(convert(age, schema.units.get(schema.roles["age"], "days"), "days"))


def _example_strengths(
    predictor: BackfillPredictor, age: float | None, materials: list[Settings]
) -> list[float]:
    programme = predictor.programme
    chosen = np.any(
        [programme.matching(_of_tailings(programme, each)) for each in materials], axis=0
    )
    if predictor.age and (of_age := chosen & (programme.table[predictor.age] == age)).any():
        chosen = of_age
    # They are rounded down from lower bounds, so that some mix is likely to reach each.
    bounds = predictor.predict(programme.table[chosen])["lower"].fillna(0)
    one_digit = Context(1, ROUND_FLOOR).create_decimal_from_float
    examples = {float(one_digit(each)) for each in bounds.quantile(_EXAMPLE_QUANTILES) if each > 0}
    return sorted(examples) or [float(plain(programme.strengths.max(), 1))]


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


def _extent(predictor: BackfillPredictor) -> str:
    programme, count = predictor.programme, len(predictor.recipes.table)
    mixes = "1 mix" if count == 1 else f"{count:,} mixes"
    if predictor.age is None:
        return f"The records hold {mixes}."
    ends = programme.table[predictor.age].agg(["min", "max"])
    first, last = (plain(_in_days(each, programme)) for each in ends)
    ages = first if first == last else f"{first} to {last}"
    return f"The records hold {mixes}, tested at {ages} days."


def _on_unset(predictor: BackfillPredictor) -> list[str]:
    records = predictor.records
    count = 0 if records is None else int((records.censoring < 0).sum())
    return [f"Specimens too weak to test: {count:,}. They count as weak results."] if count else []


# JOINED sections: The backfill study's part of the report.

_TITLE__sections = "Strength, age and binder"
_MOST_CURVES = 5


def sections(predictor: BackfillPredictor, records: Records) -> list[Section]:
    rows = Section(
        "The results, row by row",
        ["The model rests on these, each with its line in the sheet."],
        {"Rows behind the model": rows_table(records, records.schema.inputs)},
    )
    return [_curves(predictor, records), rows, _residuals(predictor)]


def _residuals(predictor: BackfillPredictor) -> Section:
    records, deviations = predictor.records, predictor.deviations
    assert records is not None
    unusual, label = np.abs(deviations) > UNUSUAL, "σ stronger than expected"
    table = rows_table(records, records.schema.inputs)
    table = table.assign(**{label: deviations.round(1)})[unusual]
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
        {"Unusual results": table.sort_values("line")} if unusual.any() else {},
        {"Residuals in time": history_figure(records, deviations, unusual, label, guides)},
    )


def _curves(predictor: BackfillPredictor, records: Records) -> Section:
    schema, paragraphs = records.schema, predictor.summary()
    if predictor.age is None or predictor.binder is None:
        lack = "With no binder column, no mix can be chosen."
        if predictor.binder:
            lack = (
                "With no age column, the answers are only for the age at which these were tested."
            )
        return Section(_TITLE__sections, [*paragraphs, lack])
    tables = {}
    if tailings := predictor.programme.tailings:
        counts = records.X.groupby(tailings, dropna=False).size()
        tables["Tailings tested"] = counts.reset_index(name="rows")
        paragraphs.append(f"The table pools {len(counts)} tailings. A mix holds only for its own.")
    mixes = _binder_series(predictor, predictor.age, predictor.binder.column)
    try:
        curves = plots.curing_curves(predictor, mixes, 0.95)
    except InputError:
        return Section(
            _TITLE__sections, paragraphs, tables
        )  # The summary says why there is no bound.
    paragraphs.append("The chart follows the mixes in the table, which differ only in binder.")
    tables["Mixes in the chart"] = mixes
    chart = partial(plots.strength_against_age, schema, curves)
    return Section(_TITLE__sections, paragraphs, tables, {"Strength against age": chart})


def _binder_series(predictor: BackfillPredictor, age: str, binder: str) -> pd.DataFrame:
    """The most tested set of mixes that differ in nothing but binder."""
    tested = predictor.programme.table.drop(columns=age)
    if others := [column for column in tested if column != binder]:
        series = tested.groupby(others, dropna=False, sort=False).ngroup()
        tested = tested[series == series.mode()[0]]
    mixes = tested.drop_duplicates().sort_values(binder)
    return mixes.iloc[np.unique(np.linspace(0, len(mixes) - 1, _MOST_CURVES).round().astype(int))]
