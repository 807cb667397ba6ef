"""A column's cells as quantities in one unit, or as labels."""

import re
from collections import Counter
from collections.abc import Iterable

import numpy as np
import pandas as pd

from studies.layout import Role
from studies.records.headings import read_heading
from studies.units import convert, find_unit, kind_of
from wrf.arrays import Floats
from wrf.tables.table import Column

_RATIO = re.compile(r"(\d+(?:[.,]\d+)?) ?[:/：] ?(\d+(?:[.,]\d+)?)")


def unit_of(column: Column) -> str | None:
    """The unit in the heading, or else the one that most cells carry."""
    if unit := read_heading(column.name, column.caption).unit:
        return unit
    ((affix, _),) = Counter(column.affixes[np.isfinite(column.amounts)]).most_common(1) or [("", 0)]
    return find_unit(affix)


def quantities(column: Column, role: Role | None = None, unit: str | None = None) -> Floats:
    """The numbers in the column's unit, with `12 ft` converted; NaN where there is none.

    `unit` is the one to assume if the column states none.
    """
    values, unit = column.numbers.copy(), unit_of(column) or unit
    for affix in set(column.affixes) - {""}:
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


def labels(column: Column) -> np.ndarray:
    """The text, with spellings that differ only in case or spacing made one."""
    codes, distinct = pd.factorize(column.labels)
    spellings = by_spelling(distinct[np.argsort(-np.bincount(codes[codes >= 0]), kind="stable")])
    unified = [spellings[_spelling(label)] for label in distinct]
    return np.array([*unified, np.nan], dtype=object)[codes]


def by_spelling(names: Iterable[str]) -> dict[str, str]:
    spellings: dict[str, str] = {}
    for name in names:
        spellings.setdefault(_spelling(name), name)
    return spellings


def _spelling(label: str) -> str:
    return " ".join(label.casefold().split())


def faults(column: Column, values: Floats, role: Role) -> dict[int, str]:
    """Row → why its value cannot serve in the role."""
    found = {
        int(row): f"no {column.name}" if column.empty[row] else unreadable(column, row)
        for row in np.flatnonzero(np.isnan(values))
    }
    return found | impossible(column, values, role)


def impossible(column: Column, values: Floats, role: Role) -> dict[int, str]:
    rows = np.flatnonzero(values <= 0 if role.positive else values < 0)
    return {int(row): f"{column.name} cannot be {values[row]:g}" for row in rows}


def unreadable(column: Column, row: int) -> str:
    return f"{column.name}: '{column.cells[row]}' is not a number"
