"""Rows below the header that are not records: totals, notes and repeated headers."""

import re

import numpy as np
import pandas as pd

from wrf.data.arrays import Bools
from wrf.errors import InputError
from wrf.tables.header import is_comment
from wrf.tables.table import Column, Table

_TOTAL = r"(grand |sub-? ?)?(totals?|totale[sn]?)|sum|suma|soma|summe|gesamt|toplam|итого|合计"
_MEAN = r"averages?|avg|mean|promedio|m[eé]dia|moyenne|mittelwert|среднее|平均值?"
_OTHER = r"(min|max)(imum)?|m[ií]nimo|m[aá]ximo|median|count|sd|st(an)?d(ard)?\.? ?(dev\w*)?"
_SUMMARY = re.compile(
    rf"(\w+ )?((?P<total>{_TOTAL})|(?P<mean>{_MEAN})|{_OTHER})\b(?P<rest>.{{0,25}})", re.IGNORECASE
)


def find_asides(table: Table, header: list[np.ndarray]) -> dict[int, str]:
    """Row position → what the row is instead."""
    columns = list(table.columns.values())
    cells = np.column_stack([column.cells for column in columns])
    filled = cells != ""
    wordy = filled & np.isnan(np.column_stack([column.amounts for column in columns]))
    numeric = [column.is_numeric for column in columns]
    asides = _summaries(columns, numeric, filled, wordy)
    for row in np.flatnonzero(~(filled & ~wordy).any(axis=1)).tolist():
        place = filled[row].argmax()
        text = str(cells[row, place])
        # A short name alone, such as `Blast 7`, is a record that lacks its numbers.
        is_name = not numeric[place] and len(text.split()) <= 2 and text[0].isalnum()
        if any((cells[row] == heading).all() for heading in header):
            asides[row] = "repeats the header"
        elif row + 1 < len(table) and _heads_other_columns(cells[row], header[0]):
            raise InputError(
                f"Line {table.lines[row]} of {table.name} is a second header, with other columns "
                "or units than the first. Put all the rows under one header, in its units."
            )
        elif text.startswith("# ") or (filled[row].sum() == 1 < len(columns) and not is_name):
            asides[row] = f"a note, not a record: '{text[:40]}'"
    rows = np.flatnonzero(wordy[:, 0])
    codes, starts = pd.factorize(cells[rows, 0])
    comments = rows[np.array([is_comment(start) for start in starts], dtype=bool)[codes]].tolist()
    # Where many rows start so, `#7` is a name.
    if 4 * len(comments) < len(table):
        asides |= {row: f"a comment, not a record: {columns[0].quote(row)}" for row in comments}
    if _sums_the_rest(columns):
        asides.setdefault(len(table) - 1, "the total of the rows above")
    return asides


def _heads_other_columns(cells: np.ndarray, header: np.ndarray) -> bool:
    """Whether a row of words has half of the header's, but for their units, and yet differs."""
    ours, theirs = ([str(cell).casefold() for cell in row] for row in (header, cells))
    stems = [{re.split(r" ?[(\[]", name)[0] for name in row} - {""} for row in (ours, theirs)]
    differs = any(new not in (old, "") for old, new in zip(ours, theirs, strict=True))
    return differs and len(stems[0] & stems[1]) >= max(2, len(stems[0]) / 2)


def like_records(table: Table, asides: dict[int, str]) -> list[int]:
    """Those of the asides that have a record's cells, as the row of a shot named `#21` has."""
    records = np.delete(np.arange(len(table)), list(asides))
    if not asides or not len(records):
        return []
    usual = [c for c in table.columns.values() if (c.cells[records] != "").mean() >= 0.9]
    numeric = [c for c in usual if np.isfinite(c.amounts[records]).mean() > 0.5]
    worded = [c for c in usual if all(c is not other for other in numeric)]
    first, found = next(iter(table.columns.values())), []
    for row in asides:
        numbers = sum(np.isfinite(column.amounts[row]) for column in numeric)
        # A total has numbers too, but no date or name beside its label.
        names = sum(column.cells[row] != "" for column in worded)
        has_numbers = numbers >= 2 or numbers == len(numeric) == 1
        if has_numbers and (is_comment(first.cells[row]) or names == len(worded) > 1):
            found.append(row)
    return found


def _summaries(
    columns: list[Column], numeric: list[bool], filled: Bools, wordy: Bools
) -> dict[int, str]:
    leading = filled.argmax(axis=1)
    rows = np.flatnonzero(wordy[np.arange(len(filled)), leading])
    labels = {int(row): columns[leading[row]].cells[row] for row in rows}
    matches = {label: _SUMMARY.fullmatch(label) for label in set(labels.values())}
    found = {row: match for row, label in labels.items() if (match := matches[label])}
    # Among text, `Average` may be a hardness and `Max` a name, so there they must come last.
    end = len(filled)
    while end and (end - 1 in found or not (filled[end - 1] & ~wordy[end - 1]).any()):
        end -= 1
    above = {label for row, label in labels.items() if row < end}
    last = {row: match for row, match in found.items() if row >= end and labels[row] not in above}
    closing = any(match["mean"] or match["total"] for match in last.values())
    return {
        row: f"a summary, not a record: '{labels[row]}'"
        for row, match in found.items()
        if (match["total"] and not match["rest"].strip(" :"))
        or numeric[leading[row]]
        or (closing and row in last)
    }


def _sums_the_rest(columns: list[Column]) -> bool:
    """Whether the last row is a total without a label."""
    given = [column.numbers for column in columns if np.isfinite(column.numbers[-1])]
    sums = [n[-1] != 0 and np.isclose(n[-1], np.nansum(n[:-1]), rtol=1e-3) for n in given]
    return len(columns[0].cells) > 5 and 2 * sum(sums) > len(given)
