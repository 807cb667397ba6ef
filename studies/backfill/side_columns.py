"""Columns of a log or of a list of stopes that are not understood, yet may ask more of the fill.

To pass one over could approve fill that is too weak, so each is open until the user settles it.
"""

import re

import numpy as np

from studies.findings import Ambiguity, Decisions, Finding
from studies.records.columns import heading_of, quantities, unit_of
from studies.records.results import amounts_in
from studies.records.units import convert
from studies.records.vocabulary import mentions, plain_words
from wrf.tables.table import Column, Table

A_REQUIREMENT, NO_REQUIREMENT = "the required strength", "no requirement"
_THOUSANDS = re.compile(r"(?<=\d)(?<!\b0),(?=\d{3}\b)")
_A_FACTOR = r"factor|safety|f ?o ?s|margin|^(s ?f|f ?s)$"
_MOST_FACTOR, _FACTOR_STEP = 3, 0.05


def doubt_of(column: Column, *meanings: str) -> Ambiguity:
    return Ambiguity("column", column.name, (*meanings, NO_REQUIREMENT))


def mentioned(column: Column, unit: str) -> list[list[float]]:
    """What each cell names in this kind of unit, as `sill pour, 1.3 MPa` does."""
    return [
        [convert(*each, unit) for each in amounts_in(_THOUSANDS.sub("", text), unit)]
        for text in column.text
    ]


def may_be_a_factor(column: Column) -> bool:
    """Bare numbers, some over 1, that are called a factor or are as small and round as one."""
    values = quantities(column)
    values = values[np.isfinite(values)]
    if unit_of(column) or not (values > 1).any():
        return False
    is_round = np.allclose(values / _FACTOR_STEP, np.round(values / _FACTOR_STEP))
    is_like_one = (
        is_round and 1 <= values.min() <= values.max() <= _MOST_FACTOR and (values % 1).any()
    )
    return bool(is_like_one or mentions(heading_of(column).words, _A_FACTOR))


def on_notes(table: Table, decisions: Decisions, *, any_number: bool) -> list[Finding]:
    """An open point for each title, note or comment that speaks of a factor.

    With `any_number`, also for a title that names a stress, and for any other with a number.
    """
    asides = {*table.free_text.values(), *table.comments.values()} - {*table.titles}
    points = []
    for text in [*table.titles, *sorted(asides)]:
        has_number = bool(re.search(r"\d", text) if text in asides else amounts_in(text, "kPa"))
        doubt = Ambiguity("word", text, (NO_REQUIREMENT,))
        may_ask = mentions(plain_words(text), _A_FACTOR) or (any_number and has_number)
        if may_ask and doubt.meaning(decisions) is None:
            says = f"In {table.name}, the note '{text}' may ask for more than the columns do."
            points.append(doubt.ask(f"{says} If so, put that in a column, and remove the note."))
    return points
