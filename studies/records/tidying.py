"""Tidying a table so that each row can be read without its neighbours.

Units are attached to their numbers, values that are written once are copied down, and the names
that the user has settled, by a decision in site.toml, are replaced.
"""

from collections.abc import Collection
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pandas as pd

from studies.findings import Ambiguity, Decisions, detail, quoted
from studies.records import vocabulary
from studies.records.columns import SIGNS, heading_in_unit, label_key, read_heading, unit_of
from studies.records.dates import date_columns
from studies.records.layout import Layout
from studies.records.sheet import Sheet
from studies.records.units import find_unit, kind_of
from studies.records.vocabulary import mentions, without
from wrf.errors import InputError
from wrf.tables.table import Table

ANOTHER_PLACE = "another place"
"""What a decision says of a monitor's name that is not a misspelling of another name."""
_MIN_LATER_ROWS = 3
"""Values are copied down only if at least this many rows are not the first of their group."""
_MAX_BLANK_FRACTION = 0.2
"""A column that is written once for each group is blank for less than this fraction of groups."""


def with_settled_units(table: Table, decisions: Decisions) -> Table:
    """Write into each heading the unit that the user has settled for its column."""
    columns, notes = {}, []
    for name, column in table.columns.items():
        spellings = {find_unit(each.means): each.means for each in decisions.on("column", name)}
        meanings = tuple(spelling for unit, spelling in spellings.items() if unit)
        unit = find_unit(Ambiguity("column", name, meanings).meaning(decisions) or "")
        if unit and unit != (stated_unit := unit_of(column)):
            column = replace(column, name=heading_in_unit(name, unit))
            if column.name in table.columns:
                raise InputError(f"'{name}' cannot be in {unit}, beside '{column.name}'.")
            if stated_unit:
                notes.append(f"As settled, '{name}' is read in {unit}, and not in {stated_unit}.")
        columns[column.name] = column
    return replace(table, columns=columns, notes=(*table.notes, *notes))


def with_unit_columns(table: Table) -> Table:
    """Attach the units in a column such as `PPV unit` to the numbers that they belong to.

    A column is refused if its heading gives one unit, and its caption (a second header row, or the
    cells' format) gives another of the same kind.
    """
    columns = dict(table.columns)
    for name, column in columns.items():
        heading_unit, caption_unit = read_heading(name).unit, find_unit(column.caption)
        if not heading_unit or not caption_unit or heading_unit == caption_unit:
            continue
        if kind_of(heading_unit) == kind_of(caption_unit):
            raise InputError(
                f"'{name}' of {table.name} is headed as {heading_unit}, but its numbers are "
                f"shown in {caption_unit}. Correct the heading, or the format of its cells."
            )
    for left, column in pairwise(table.columns.values()):
        words = read_heading(column.name).words
        if not mentions(words, vocabulary.UNIT):
            continue
        units = np.where(column.is_empty, "", column.text)
        if all(find_unit(text) for text in set(units) - {""}):
            subject = without(words, vocabulary.UNIT)
            namesakes = (
                each for each in columns.values() if read_heading(each.name).words == subject
            )
            number_column = next(namesakes, left)  # `PPV` for `PPV unit`, or else the one before
            affixes = number_column.affixes
            is_bare_or_signed = [not affix.strip(SIGNS) for affix in affixes]  # `5` or `<5`
            affixes = np.where(is_bare_or_signed, affixes + units, affixes)
            columns[number_column.name] = replace(number_column, affixes=affixes)
            del columns[column.name]
    return replace(table, columns=columns)


def with_settled_names(sheet: Sheet, layout: Layout) -> Sheet:
    """Replace each monitor's name that a decision declares to be a spelling of another name."""
    decisions, table = sheet.decisions, sheet.table
    subjects = {label_key(each.subject): each.subject for each in decisions.on("name")}

    def settled_name(text: str) -> str:
        if (subject := subjects.get(label_key(text))) is None:
            return text
        meanings = tuple(each.means for each in decisions.on("name", subject))
        meaning = Ambiguity("name", subject, meanings).meaning(decisions) or text
        return text if label_key(meaning) == ANOTHER_PLACE else meaning

    for name in sheet.headings(layout.places) if subjects else ():
        codes, texts = pd.factorize(table.columns[name].text)
        cells = np.array([settled_name(text) for text in texts], dtype=object)[codes]
        table = table.with_column(replace(table.columns[name], cells=cells))
    return replace(sheet, table=table)


def fill_down(
    sheet: Sheet, layout: Layout, group: str | None, result_columns: Collection[str | None]
) -> Sheet:
    """Copy down the values that are written only on each group's first row, as in merged cells.

    A group, such as a blast, starts wherever the `group` column, or else the date, has a new value.
    An age may also be written once for several rows within a group. The `result_columns` are
    never filled.
    """
    key_column = group or next((column.name for column in date_columns(sheet.table)), None)
    if key_column is None:
        return sheet
    lines = sheet.table.lines
    _, first_rows, line_indices = np.unique(lines, return_index=True, return_inverse=True)
    table = sheet.table.take(first_rows)  # one row for each line of the file
    keyed_rows = np.flatnonzero(table.columns[key_column].cells != "")
    keys = table.columns[key_column].cells[keyed_rows]
    starts_group = np.zeros(len(table), dtype=bool)
    starts_group[keyed_rows] = np.r_[True, keys[1:] != keys[:-1]][: len(keyed_rows)]
    later_rows_needed = min(_MIN_LATER_ROWS, len(table) / 4)  # In a tiny sheet, a quarter will do.
    if not starts_group[0] or (~starts_group).sum() < later_rows_needed:
        return sheet
    # A column is filled if it is empty on every later row of a group, and on few first rows.
    is_blank = {name: column.cells == "" for name, column in table.columns.items()}
    # `source_masks` maps each such column to the rows whose cells are copied down.
    source_masks = {
        name: starts_group
        for name in table.columns
        if name not in result_columns
        and is_blank[name][~starts_group].all()
        and is_blank[name][starts_group].mean() < _MAX_BLANK_FRACTION
    }
    # An age is filled if every group starts with one, and half or more of its cells are empty.
    for name in sheet.headings(layout.stages):
        if not is_blank[name][starts_group].any() and is_blank[name].mean() >= 0.5:
            source_masks[name] = ~is_blank[name]
    if not source_masks:
        return sheet
    columns = dict(sheet.table.columns)
    for name, is_source in source_masks.items():
        source_rows = np.maximum.accumulate(np.where(is_source, np.arange(len(table)), 0))
        columns[name] = table.columns[name].take(source_rows[line_indices])
    note = f"Written once for several rows, and so copied down: {quoted(source_masks)}."
    return replace(sheet, table=replace(sheet.table, columns=columns)).noting(detail(note))
