"""Mixes as people read them, in the terminal and in the report."""

from collections.abc import Collection

import pandas as pd

from studies.questions.amounts import heading
from studies.records.cells import as_text
from studies.records.model import Schema
from wrf.digits import plain

_STRENGTHS = {"prediction": "expected", "lower": "lower bound", "measured": "measured"}
_OTHERS = {"binder_percent": "binder (% of solids)", "cost_per_tonne": "cost per tonne"}


def mix_table(mixes: pd.DataFrame, schema: Schema) -> tuple[pd.DataFrame, list[str]]:
    """The table of `Mixes`; and a sentence on what they all share, so that the table is narrow."""
    table = mixes.drop(columns=schema.roles.get("age", []), errors="ignore")
    inputs = [name for name in schema.inputs if name in table]
    common = [n for n in inputs if n not in schema.roles.values() and table[n].nunique() < 2]
    shared = ", ".join(f"{schema.label(name)} = {as_text(table[name].iloc[0])}" for name in common)
    headings = {name: schema.label(name) for name in inputs} | _OTHERS
    headings |= {name: heading(words, schema.target, schema) for name, words in _STRENGTHS.items()}
    return table.drop(columns=common).rename(columns=headings), [
        f"All with {shared}."
    ] if common else []


def recipe_in_words(mixes: pd.DataFrame, schema: Schema, given: Collection[str]) -> str:
    """Of the first mix, without its age and the inputs that the user has `given`."""
    mix = mixes.iloc[0]
    names = [name for name in schema.inputs if name not in (*given, schema.roles.get("age"))]
    parts = ", ".join(f"{schema.label(name)} = {as_text(mix[name])}" for name in names)
    recipe = f"the mix with {parts}" if parts else "the mix asked for"
    if "binder_percent" in mix:
        return f"{recipe}, in which binder is {plain(mix['binder_percent'], 3)}% of the solids"
    return recipe
