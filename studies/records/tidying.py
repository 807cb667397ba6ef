"""Tidying a table so that every row is complete in itself, before any value is read from it.

Units are attached to their numbers, values that are written once are copied down, and the names
that the user has settled are replaced.
"""

from collections.abc import Collection
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pandas as pd

from studies.findings import Ambiguity, Decisions, detail, quoted
from studies.records import vocabulary
from studies.records.columns import heading_in_unit, label_key, read_heading, unit_of
from studies.records.layout import Layout
from studies.records.sheet import Sheet
from studies.records.units import find_unit, kind_of
from studies.records.vocabulary import mentions, without
from wrf.errors import InputError
from wrf.tables.table import Column, Table

ANOTHER_PLACE = "another place"
"""The meaning of a name that is not another spelling of any other name."""


def with_settled_units(table: Table, decisions: Decisions) -> Table:
    """Write into each heading the unit that the user has settled for its column."""
    columns, notes = {}, []
    for name, column in table.columns.items():
        said = {find_unit(each.means): each.means for each in decisions.on("column", name)}
        meanings = tuple(means for unit, means in said.items() if unit)
        unit = find_unit(Ambiguity("column", name, meanings).meaning(decisions) or "")
        if unit and unit != (stated := unit_of(column)):
            column = replace(column, name=heading_in_unit(name, unit))
            if column.name in table.columns:
                raise InputError(f"'{name}' cannot be in {unit}, beside '{column.name}'.")
            if stated:
                notes.append(f"As settled, '{name}' is read in {unit}, and not in {stated}.")
        columns[column.name] = column
    return replace(table, columns=columns, notes=(*table.notes, *notes))


def with_unit_columns(table: Table) -> Table:
    """Attach the units in a column such as `PPV unit` to the numbers that they belong to."""
    columns = dict(table.columns)
    for name, column in columns.items():
        headed, shown = read_heading(name).unit, find_unit(column.caption)
        if headed and shown and headed != shown and kind_of(headed) == kind_of(shown):
            raise InputError(
                f"'{name}' of {table.name} is headed as {headed}, but its numbers are shown in "
                f"{shown}. Correct the heading, or the format of its cells."
            )
    for left, column in pairwise(table.columns.values()):
        words = read_heading(column.name).words
        if mentions(words, vocabulary.UNIT) and _holds_units(column):
            subject = without(words, vocabulary.UNIT)
            named = (each for each in columns.values() if read_heading(each.name).words == subject)
            owner = next(named, left)
            units = np.where(column.empty, "", column.text)
            affixes = np.where(owner.affixes == "", units, owner.affixes)
            columns[owner.name] = replace(owner, affixes=affixes)
            del columns[column.name]
    return replace(table, columns=columns)


def with_settled_names(sheet: Sheet, layout: Layout) -> Sheet:
    """Replace each place's name that the user has settled to be another spelling of a name."""
    decisions, table = sheet.decisions, sheet.table
    subjects = {label_key(each.subject): each.subject for each in decisions.on("name")}

    def settled(text: str) -> str:
        if (subject := subjects.get(label_key(text))) is None:
            return text
        meanings = tuple(each.means for each in decisions.on("name", subject))
        meaning = Ambiguity("name", subject, meanings).meaning(decisions) or text
        return text if label_key(meaning) == ANOTHER_PLACE else meaning

    for name in sheet.headings(layout.places) if subjects else ():
        codes, texts = pd.factorize(table.columns[name].text)
        cells = np.array([settled(text) for text in texts], dtype=object)[codes]
        table = table.with_column(replace(table.columns[name], cells=cells))
    return replace(sheet, table=table)


def fill_down(sheet: Sheet, layout: Layout, anchor: str, results: Collection[str | None]) -> Sheet:
    """Copy down the values that are written only on each group's first row, as in merged cells.

    A group starts wherever the `anchor` column has a new value. A stage, such as an age, may also
    start again within a group. The columns of `results` are never filled.
    """
    _, first_rows, line_of = np.unique(sheet.table.lines, return_index=True, return_inverse=True)
    table = sheet.table if len(first_rows) == len(sheet.table) else sheet.table.take(first_rows)
    written = np.flatnonzero(table.columns[anchor].cells != "")
    values = table.columns[anchor].cells[written]
    starts = np.zeros(len(table), dtype=bool)
    starts[written] = np.r_[True, values[1:] != values[:-1]][: len(written)]
    # One or two rows with gaps do not show that the sheet is written in this way.
    if not starts[0] or (~starts).sum() < min(3, len(table) / 4):
        return sheet
    blank = {name: column.cells == "" for name, column in table.columns.items()}
    sources = {
        name: starts
        for name in table.columns
        if name not in results and blank[name][~starts].all() and blank[name][starts].mean() < 0.2
    }
    for name in sheet.headings(layout.stages):
        if not blank[name][starts].any() and blank[name].mean() >= 0.5:
            sources[name] = ~blank[name]
    if not sources:
        return sheet
    columns = dict(sheet.table.columns)
    for name, is_source in sources.items():
        rows = np.maximum.accumulate(np.where(is_source, np.arange(len(table)), 0))
        columns[name] = table.columns[name].take(rows[line_of])
    note = f"Written once for several rows, and so copied down: {quoted(sources)}."
    return replace(sheet, table=replace(sheet.table, columns=columns)).noting(detail(note))


def _holds_units(column: Column) -> bool:
    return all(find_unit(text) for text in set(column.text[~column.empty]))
