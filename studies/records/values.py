"""A column's cells as quantities in one unit, or as labels."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from itertools import pairwise
from typing import TypeVar

import numpy as np
import pandas as pd

from studies.findings import Ambiguity, Decisions
from studies.records.headings import in_unit, plain_words, read_heading
from studies.records.layout import Role, mentions
from studies.records.units import LARGEST_MEASURE, convert, find_unit, kind_of
from wrf.data.arrays import Floats
from wrf.errors import InputError
from wrf.tables.table import Column, Table

Label = TypeVar("Label")

SIGNS = "<>≤≥="
ANOTHER_PLACE = "another place"
"""What a name means that is nobody else's, and so stays as it is."""
_LARGEST = 1e30  # a forest works in 32 bits
_UNIT_WORDS = {"unit", "units", "uom", "unidad", "unidades", "unite", "einheit"}
# A spreadsheet turns a typed 1:4 into the time 01:04:00.
_RATIO = re.compile(r"(\d+(?:[.,]\d+)?) ?[:/：] ?(\d+(?:[.,]\d+)?)(?::00)?")


def unit_of(column: Column) -> str | None:
    """The unit in the heading, or else the one that most cells carry."""
    if unit := read_heading(column.name, column.caption).unit:
        return unit
    if not column.distinct_affixes:
        return None
    counts = Counter(column.affixes[np.isfinite(column.amounts)])
    return find_unit(max(counts, key=counts.__getitem__, default="").lstrip(SIGNS))


def quantities(column: Column, role: Role | None = None, unit: str | None = None) -> Floats:
    """The numbers in the column's unit, with `12 ft` converted; NaN where there is none.

    `unit` is the one to assume if the column states none.
    """
    values, unit = column.numbers.copy(), unit_of(column) or unit
    for affix in column.distinct_affixes:
        written = find_unit(affix)
        if unit and written and kind_of(written) == kind_of(unit):
            rows = column.affixes == affix
            values[rows] = convert(column.amounts[rows], written, unit)
    if role and role.ratios:
        unread = np.isnan(values)
        values[unread] = [ratio(text) for text in column.text[unread]]
    return values


def ratio(text: str) -> float:
    """`1:4` is 0.25; anything else is NaN."""
    match = _RATIO.fullmatch(text)
    top, bottom = (float(part.replace(",", ".")) for part in match.groups()) if match else (0, 0)
    return top / bottom if bottom else np.nan


def holds_numbers(column: Column, role: Role | None = None, share: float = 0.5) -> bool:
    """Whether more than `share` of the cells that say anything are numbers."""
    return bool(np.isfinite(quantities(column, role)).sum() > share * (~column.empty).sum())


def holds_results(column: Column, role: Role) -> bool:
    """Whether any cell is a number or, for a target, a bound such as `<0.5` or `No trigger`."""
    if holds_numbers(column, role, share=0):
        return True
    if not role.floor.words:
        return False
    texts = set(column.text[column.given])
    return any(
        re.match(r"[<>≤≥]=? ?[\d.]", text) or mentions(plain_words(text), role.floor.words)
        for text in texts
    )


def with_settled_names(table: Table, name: str, decisions: Decisions) -> Table:
    """The table with each of the column's names that the user says is another's made that one."""
    meant = {_spelling(each.subject): each for each in decisions.on("name")}
    if not meant:
        return table
    column = table.columns[name]
    codes, texts = pd.factorize(column.text)
    names = list(texts)
    for place, text in enumerate(texts):
        if decision := meant.get(_spelling(text)):
            rivals = tuple(each.means for each in decisions.on("name", decision.subject))
            meaning = Ambiguity("name", decision.subject, rivals).meaning(decisions) or text
            names[place] = text if _spelling(meaning) == ANOTHER_PLACE else meaning
    return table.with_column(replace(column, cells=np.array(names, dtype=object)[codes]))


def content(column: Column) -> np.ndarray:
    """The column's quantities, or its labels if it is text."""
    return quantities(column) if holds_numbers(column) else labels(column)


def labels(column: Column) -> np.ndarray:
    """The text, with spellings that differ in case, spacing or a last stop made the commonest."""
    codes, distinct = pd.factorize(column.labels)
    keys = [_spelling(label) for label in distinct]
    commonest: dict[str, str] = {}
    for code in np.lexsort([distinct.astype(str), -np.bincount(codes[codes >= 0])]):
        commonest.setdefault(keys[code], distinct[code])
    return np.array([*(commonest[key] for key in keys), np.nan], dtype=object)[codes]


def respell(given: Iterable[Label], known: Iterable[str]) -> list[Label | str]:
    """Each label in its known spelling, if it has one."""
    spellings = {_spelling(label): label for label in known}
    return [spellings.get(_spelling(str(label)), label) for label in given]


def _spelling(label: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", label).casefold().rstrip(".").split())


def holds_signs(column: Column) -> bool:
    """Whether it holds nothing but signs such as `<`, which belong to a neighbour's numbers."""
    if column.is_numeric:
        return False
    cells = set(column.text[~column.empty])
    return bool(cells) and not any(cell.strip(SIGNS) for cell in cells)


def with_settled_units(table: Table, decisions: Decisions) -> Table:
    """A column whose unit the user has given gets it in its heading, where every reader sees it."""
    columns, notes = {}, []
    for name, column in table.columns.items():
        said = {find_unit(each.means): each.means for each in decisions.on("column", name)}
        meanings = tuple(means for unit, means in said.items() if unit)
        unit = find_unit(Ambiguity("column", name, meanings).meaning(decisions) or "")
        if unit and unit != (stated := unit_of(column)):
            column = replace(column, name=in_unit(name, unit))
            if column.name in table.columns:
                raise InputError(f"'{name}' cannot be in {unit}, beside '{column.name}'.")
            if stated:
                notes.append(f"As settled, '{name}' is read in {unit}, and not in {stated}.")
        columns[column.name] = column
    return replace(table, columns=columns, notes=(*table.notes, *notes))


def with_unit_columns(table: Table) -> Table:
    """Give the units in a column such as `PPV unit` to the numbers that they belong to."""
    columns = dict(table.columns)
    for name, column in columns.items():
        headed, shown = read_heading(name).unit, find_unit(column.caption)
        if headed and shown and headed != shown and kind_of(headed) == kind_of(shown):
            raise InputError(
                f"'{name}' of {table.name} is headed as {headed}, but its numbers are shown in "
                f"{shown}. Correct the heading, or the format of its cells."
            )
    for left, column in pairwise(table.columns.values()):
        words = read_heading(column.name).words.split()
        if not _UNIT_WORDS & set(words) or not all(map(find_unit, set(column.text[~column.empty]))):
            continue
        units = np.where(column.empty, "", column.text)
        subject = [word for word in words if word not in _UNIT_WORDS]
        named = (c for c in columns.values() if read_heading(c.name).words.split() == subject)
        owner = next(named, left)
        columns[owner.name] = replace(
            owner, affixes=np.where(owner.affixes == "", units, owner.affixes)
        )
        del columns[column.name]
    return replace(table, columns=columns)


def faults(column: Column, values: Floats, role: Role) -> dict[int, str]:
    """Row → why its value cannot serve in the role."""
    found = {
        row: column.why_no_number(row) if column.given[row] else f"no {column.name}"
        for row in np.flatnonzero(np.isnan(values)).tolist()
    }
    return found | impossible(column, values, role)


def impossible(column: Column, values: Floats, role: Role | None) -> dict[int, str]:
    """Row → why its number cannot be true."""
    largest = LARGEST_MEASURE if role and role.units else _LARGEST
    found = {
        row: f"{column.name}: {values[row]:.3g} is too large to be a measurement"
        for row in np.flatnonzero(np.abs(values) > largest).tolist()
    }
    if role and not role.signed:
        rows = np.flatnonzero(values <= 0 if role.positive else values < 0)
        found |= {row: f"{column.name} cannot be {column.text[row]}" for row in rows.tolist()}
    return found
