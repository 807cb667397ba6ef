"""Mixes as people read them, in the terminal and in the report."""

from collections.abc import Collection

import pandas as pd

from studies.backfill.mixes import Mixes
from studies.questions.amounts import heading, with_unit
from studies.records.cells import as_text
from studies.records.model import Schema
from wrf.digits import plain

_STRENGTHS = {"prediction": "expected", "lower": "lower bound", "measured": "measured"}
_OTHERS = {
    "binder_percent": "binder (% of solids)",
    "cost_per_tonne": "cost per tonne",
    "cost_per_m3": "cost per m³",
}


def mix_table(mixes: pd.DataFrame, schema: Schema) -> tuple[pd.DataFrame, list[str]]:
    """The table of `Mixes`; and a sentence on what they all share, so that the table is narrow."""
    table = mixes.drop(columns=schema.roles.get("age", []), errors="ignore")
    table = table.assign(batched=table["batched"].map({True: "yes", False: "between"}))
    if not _adds_a_percentage(mixes, schema):
        table = table.drop(columns="binder_percent", errors="ignore")
    inputs = [name for name in schema.inputs if name in table]
    common = [n for n in inputs if n not in schema.roles.values() and table[n].nunique() < 2]
    shared = ", ".join(f"{schema.label(name)} = {as_text(table[name].iloc[0])}" for name in common)
    headings = {name: schema.label(name) for name in inputs} | _OTHERS
    headings |= {name: heading(words, schema.target, schema) for name, words in _STRENGTHS.items()}
    sentences = [f"All with {shared}."] if common else []
    return table.drop(columns=common).rename(columns=headings), sentences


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
