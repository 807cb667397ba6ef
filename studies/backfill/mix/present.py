"""Mixes as people read them, in the terminal and in the report."""

from collections.abc import Collection, Hashable, Mapping, Sequence
from typing import Any

import pandas as pd

from studies.backfill.mix.mixes import Mixes, bound_at
from studies.backfill.mix.question import Question, Requirement
from studies.backfill.mix.schedule import Schedule
from studies.questions.amounts import heading, with_unit
from studies.records.cells import as_text
from studies.records.model import Schema
from wrf.digits import plain

_STRENGTHS = {"prediction": "expected", "lower": "lower bound", "measured": "measured"}
_OTHERS = {
    "binder_percent": "binder (% of solids)",
    "cost_per_tonne": "cost per tonne",
    "cost_per_m3": "cost per m³",
    "dry_tonnes": "dry solids (t)",
    "binder_tonnes": "binder (t)",
    "problem": "why there is no mix",
}


def mix_table(
    mixes: pd.DataFrame, schema: Schema, questions: Sequence[Question], is_narrow: bool = True
) -> tuple[pd.DataFrame, list[str]]:
    """The table of `Mixes`; and a sentence on what they all share, so that the table is narrow."""
    table = mixes.drop(columns=schema.roles.get("age", []), errors="ignore")
    table["batched"] = table["batched"].map({True: "yes", False: "between"})
    table["weakens"] = [_weakening(mix, schema) for mix in mixes.to_dict("records")]
    table = table.drop(columns=["later_age", "later_lower"])
    if not mixes["weakens"].eq(True).any():
        table = table.drop(columns="weakens")
    if any(name.startswith("lower_at_") for name in table):
        table = table.drop(columns=list(_STRENGTHS), errors="ignore")
    if not _adds_a_percentage(mixes, schema):
        table = table.drop(columns="binder_percent", errors="ignore")
    inputs = [name for name in schema.inputs if name in table]
    common = [n for n in inputs if n not in schema.roles.values() and table[n].nunique() < 2]
    common = common if is_narrow else []
    shared = ", ".join(f"{schema.label(name)} = {as_text(_first(table[name]))}" for name in common)
    headings = {name: schema.label(name) for name in inputs} | _OTHERS
    headings |= {name: heading(words, schema.target, schema) for name, words in _STRENGTHS.items()}
    for question in questions:
        for each in question.requirements if len(question.requirements) > 1 else ():
            headings[bound_at(each)] = heading(f"bound{each.when(schema)}", schema.target, schema)
        for limit in question.flow_limits:
            kind, unit = limit.flow.kind, f" ({limit.flow.unit})" if limit.flow.unit else ""
            table = table.drop(columns=kind.columns[0], errors="ignore")
            headings[kind.columns[1]] = f"{kind.name} bound{unit}"
    sentences = [f"All with {shared}."] if common else []
    return table.drop(columns=common).rename(columns=headings), sentences


def _first(cells: pd.Series) -> object:
    return next(iter(cells.dropna()), None)


def _weakening(mix: Mapping[Hashable, Any], schema: Schema) -> str:
    if pd.isna(mix["later_age"]):
        return ""
    left = Requirement(float(plain(mix["later_lower"], 3)), mix["later_age"])
    return f"to {left.in_words(schema)}"


def schedule_table(found: Schedule, schema: Schema) -> tuple[pd.DataFrame, list[str]]:
    """A row for each stope, and the sentences that go under it."""
    table = found.table
    sentences: list[str] = []
    if "batched" in table:
        left_out = "^(lower_at_.*|prediction|measured|cost_per_.*|dry_tonnes|problem)$"
        table = table.drop(columns=table.filter(regex=left_out).columns)
        if "governs" in table:
            governs = table.pop("governs").fillna(table["requirements"])
            table["requirements"] = governs.where(table["batched"].notna(), table["requirements"])
        for name in table.columns.intersection(["binder_tonnes", "cost"]):
            table[name] = [float(plain(each)) for each in table[name]]
        table, sentences = mix_table(table, schema, found.questions)
        sentences += on_between(found.table.dropna(subset="batched"))
    else:
        table = table.drop(columns="problem")
    lacking = found.table.dropna(subset="problem")
    for problem, stopes in lacking.groupby("problem", sort=False)["stope"]:
        sentences.append(f"{', '.join(stopes)}: {problem}")
    return table.rename(columns={"requirements": "governed by"}), [*on_totals(found), *sentences]


def schedule_sheet(found: Schedule, schema: Schema) -> pd.DataFrame:
    """To be kept: every column of each recipe, under the records' own headings."""
    table = found.table
    if "batched" in table:
        table = table.drop(columns=table.filter(regex="^lower_at_").columns)
        shown = mix_table(table, schema, found.questions, is_narrow=False)[0]
        for name in shown.select_dtypes("float"):
            shown[name] = [float(plain(each, 6)) for each in shown[name]]
        return shown
    return table.rename(columns=_OTHERS)


def on_totals(found: Schedule) -> list[str]:
    if not (totals := found.totals):
        return []
    cost = f", which costs {totals['cost']:,.0f}" if "cost" in totals else ""
    count, counted = len(found.table), found.table["binder_tonnes"].count()
    whole = "In all" if counted == count else f"For {counted:,} of the {count:,} stopes"
    return [f"{whole}, {totals['binder_tonnes']:,.1f} t of binder{cost}. Tonnes are of dry solids."]


def on_between(mixes: pd.DataFrame) -> list[str]:
    if mixes["batched"].all():
        return []
    return ["A mix that lies between batched ones must be confirmed with a trial batch."]


def goal(question: Question, schema: Schema) -> str:
    """Such as `800 kPa at 28 days, with a slump of at least 180 mm`."""
    limits = " and ".join(map(str, question.flow_limits))
    return f"{question.in_words(schema)}{f', with {limits}' if limits else ''}"


def on_governing(found: Mixes, schema: Schema) -> list[str]:
    if len(found.question.requirements) < 2:
        return []
    return [
        f"For the first mix, {Requirement(found.required, found.age).in_words(schema)} governs."
    ]


def recipe_in_words(mixes: pd.DataFrame, schema: Schema, given: Collection[str]) -> str:
    """Of the first mix, without its age and the inputs that the user has `given`."""
    mix = mixes.iloc[0]
    names = [name for name in schema.inputs if name not in (*given, schema.roles.get("age"))]
    parts = ", ".join(f"{schema.label(name)} = {as_text(mix[name])}" for name in names)
    recipe = f"the mix with {parts}" if parts else "the mix asked for"
    if _adds_a_percentage(mixes, schema):
        return f"{recipe}, in which binder is {plain(mix['binder_percent'], 3)}% of the solids"
    return recipe


def _adds_a_percentage(mixes: pd.DataFrame, schema: Schema) -> bool:
    """Where the binder's column is its percentage, a second one would only repeat it."""
    if "binder_percent" not in mixes:
        return False
    return not mixes["binder_percent"].round(6).equals(mixes[schema.roles["binder"]].round(6))


def on_batching(found: Mixes, schema: Schema) -> list[str]:
    """If the first mix was never batched: that, and the nearest one that was."""
    if found.table.at[0, "batched"]:
        return []
    first = "The first mix lies between batched ones, so confirm it with a trial batch."
    if found.nearest_batched.empty:
        return [f"{first} No batched mix is enough."]
    best, made = (table[schema.inputs].head(1) for table in (found.table, found.nearest_batched))
    # Where the table lists several types of binder, a dose alone would fit a row of each.
    types = [name for name in schema.text_inputs if found.table[name].nunique() > 1]
    nearest = recipe_in_words(made, schema, best.columns[(best == made).all()].difference(types))
    lower = with_unit(float(plain(found.nearest_batched.at[0, "lower"])), schema.target, schema)
    return [f"{first} The nearest batched one that is enough is {nearest}, assured of {lower}."]
