"""The target's cells: numbers, and bounds such as `<2` for what could not be measured."""

import re
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pandas as pd

from studies.records.headings import plain_words
from studies.records.layout import RangeEnd, Role, mentions
from studies.records.roles import REMARKS, heading_of, quoted
from studies.records.rules import Results
from studies.records.values import SIGNS, faults, holds_signs, quantities, unit_of
from wrf.data.arrays import Bools, Floats, Ints
from wrf.errors import InputError
from wrf.tables.table import Column, Table

_PLACEHOLDERS = (9999, 99999, 999999)
_BELOW, _ABOVE = ("<", "≤"), (">", "≥")
_BOUND_AMONG_WORDS = re.compile(r"[<>≤≥]=? ?(\d+(?:[.,]\d+)?)")


def read_results(column: Column, role: Role) -> tuple[Results, dict[int, str]]:
    """The column's results, and row → why it has none."""
    column.check()
    censoring = _signs(column, role)
    codes, affixes = pd.factorize(column.affixes)
    bare = np.array([affix.lstrip(SIGNS) for affix in affixes], dtype=object)[codes]
    y = quantities(replace(column, affixes=bare))
    for row in np.flatnonzero(np.isnan(y) & (censoring != 0)).tolist():
        if bound := _BOUND_AMONG_WORDS.search(column.text[row]):
            y[row] = float(bound[1].replace(",", "."))
    if role.floor.zero:
        censoring[y == 0], y[y == 0] = -1, np.nan
    # A column that the user chose may be some other quantity, which may well be negative.
    is_other = not role.positive and heading_of(column).rank(role) is None
    reasons = faults(column, y, replace(role, signed=True, units=()) if is_other else role)
    reasons = {
        row: why for row, why in reasons.items() if not (censoring[row] and np.isnan(y[row]))
    }
    if role.positive:
        for row in np.flatnonzero(np.isin(y, _PLACEHOLDERS)).tolist():
            reasons[row] = f"{column.name} is {y[row]:g}, a placeholder for no reading"
    return Results(column, y, censoring), reasons


def with_remarks(column: Column, table: Table, role: Role) -> Column:
    """The column with the bounds that others give it: a sign beside it, or a remark on a gap."""
    for left, right in pairwise(table.columns.values()):
        other = left if right is column else right
        if (left is column or right is column) and holds_signs(other):
            signs = np.where(other.empty | (other.text == "="), "", other.text)
            return replace(column, affixes=signs + column.affixes)
    gaps = np.flatnonzero(column.empty)
    if not len(gaps):
        return column
    cells = column.cells.copy()
    for other in table.columns.values():
        for row, remark in zip(gaps, _remarks(other.take(gaps)), strict=True):
            ends = (role.floor, role.ceiling)
            if remark and any(mentions(plain_words(remark), end.words) for end in ends):
                cells[row] = remark
    return replace(column, cells=cells)


def _remarks(column: Column) -> np.ndarray:
    """What each cell remarks, where `No` under a heading denies that heading."""
    if mentions(heading_of(column).words, REMARKS):
        return np.where(column.empty, "", column.text)
    return np.where(np.isin(column.text, ["No", "no", "NO", "N"]), f"Not {column.name}", "")


def with_levels(
    results: Results, floors: Floats | None, role: Role, table: Table
) -> tuple[Results, list[str]]:
    """Give a level to each bound that is only a word, and say which. Some row must be measured."""
    y, notes = results.y.copy(), []
    measured = y[results.censoring == 0]
    tops = y[(results.censoring > 0) & np.isfinite(y)]
    stated = {-1: floors, 1: np.full(len(y), tops.min()) if len(tops) else None}
    implied = {-1: ("smallest", measured.min()), 1: ("largest", measured.max())}
    unit = unit_of(results.column)
    for sign, end in ((-1, role.floor), (1, role.ceiling)):
        rows = results.censoring == sign
        if not rows.any():
            continue
        if (levels := stated[sign]) is not None:
            y = np.where(rows & np.isnan(y), levels, y)
        unknown = rows & np.isnan(y)
        extreme, level = implied[sign]
        y[unknown] = level
        side = "below" if sign < 0 else "above"
        note = (
            f"Results {end.label}: {rows.sum():,}, on {table.name_lines(np.flatnonzero(rows))}. "
            f"Each counts as lying {side} {_span(y[rows], unit)}."
        )
        if unknown.any():
            word = results.column.text[unknown][0]
            note += f" The sheet gives no level for '{word}', so the {extreme} measured is used."
        notes.append(note)
    return replace(results, y=y), notes


def largest_component(table: Table, names: list[str], role: Role) -> Column:
    """A target column made of the largest component in each row."""
    columns = [table.columns[name] for name in names]
    for column in columns:
        column.check()
    units = {unit_of(column) for column in columns}
    if len(units) > 1:
        raise InputError(f"{quoted(names)} differ in unit. Choose one with --target.")
    sizes = np.abs([column.amounts for column in columns])
    signs = np.array([_signs(column, role) for column in columns])
    # A word for "over" outranks any number, and one for "under" only an empty cell.
    wordy = np.select([signs > 0, signs < 0], [np.inf, -1], -2)
    largest = np.lexsort((-signs, -np.where(np.isnan(sizes), wordy, sizes)), axis=0)[0]
    affixes = np.choose(largest, [column.affixes for column in columns])
    # If any component went over the range, the largest may have been larger still.
    over = (signs > 0).any(axis=0)
    affixes[over] = [">" + affix.lstrip(SIGNS) for affix in affixes[over]]
    unit = units.pop()
    return Column(
        f"Largest component ({unit})" if unit else "Largest component",
        "",
        np.choose(largest, [column.cells for column in columns]),
        np.choose(largest, list(sizes)),
        affixes,
    )


def _signs(column: Column, role: Role) -> Ints:
    """−1 for each cell that says the result lay below something, and +1 for above."""
    signs = np.zeros(len(column.cells), dtype=int)
    rows = np.flatnonzero(np.isnan(column.numbers) & (column.cells != ""))
    if len(rows):
        worded = column.take(rows)
        below, above = _says(worded, _BELOW, role.floor), _says(worded, _ABOVE, role.ceiling)
        signs[rows] = np.select([above, below], [1, -1], 0)
    return signs


def _says(column: Column, marks: tuple[str, str], end: RangeEnd) -> Bools:
    codes, texts = pd.factorize(column.text)
    in_words = [
        any(mark in text for mark in marks) or mentions(plain_words(text), end.words)
        for text in texts
    ]
    marked = np.array([affix.startswith(marks) for affix in column.affixes])
    # Beside a number, a word such as `soft` is a remark on it.
    return marked | (np.array(in_words)[codes] & np.isnan(column.amounts))


def _span(levels: Floats, unit: str | None) -> str:
    low, high = levels.min(), levels.max()
    span = f"{low:g}" if low == high else f"its own level, from {low:g} to {high:g}"
    return f"{span} {unit}" if unit else span
