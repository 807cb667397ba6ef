"""Remarks beside a receptor's limit that may give a stricter one."""

import re
from collections.abc import Iterator

import numpy as np

from studies.blasting.layout import is_of_airblast
from studies.blasting.limits.limit import Limit
from studies.blasting.limits.reading import read_limit
from studies.blasting.limits.standards import names_of_standards
from studies.blasting.readings import Logs
from studies.findings import Finding, caution, open_point
from studies.records.units import find_unit, kind_of
from wrf.tables.table import Table

_NUMBER = r"(\d+(?:[.,]\d+)?)"
_WITH_A_UNIT = re.compile(rf"{_NUMBER} ?([^\W\d]+(?:/[^\W\d]+)?)")
_AFTER_THE_WORD = re.compile(rf"(?i)\blimit\D{{0,24}}?{_NUMBER}(?![\d/-]|[.,]\d| ?[^\W\d]+/| ?db)")
_HIGH_FREQUENCY = 100.0  # Hz, where a limit that depends on it is at its highest
_FREQUENCIES = np.geomspace(1, _HIGH_FREQUENCY, 20)


def on_remarks(table: Table, unused: list[str], limits: list[Limit], logs: Logs) -> list[Finding]:
    """An open point for each unused cell or comment that names a stricter amount or standard.

    Any other comment is quoted, since it is out of sight in the workbook too.
    """
    remarks = [
        (row, column.text[row], f"{column.quote(row)} under '{column.name}'")
        for column in (table.columns[name] for name in unused)
        for row in np.flatnonzero(column.given & np.isnan(column.numbers)).tolist()
    ]
    comments = [
        (row, comment, f"'{comment}' in a comment")
        for row, line in enumerate(table.lines.tolist())
        if (comment := table.comments.get(line))
    ]
    found = []
    for row, remark, where in remarks + comments:
        said = f"Line {table.lines[row]} of {table.name} says {where}"
        highest = limits[row].at(np.ones(1), _HIGH_FREQUENCY).item()
        is_lower = any(amount < highest * (1 - 1e-9) for amount in _amounts(remark, logs))
        if is_lower or _names_a_stricter_standard(remark, limits[row], logs):
            text = (
                f"{said}, which may be a stricter limit on {logs.quantity}. If it is, write it in "
                "the column of limits. If not, take it out of the remark."
            )
            found.append(open_point(text))
        elif (row, remark, where) in comments:
            found.append(caution(f"{said}, which is not applied."))
    return found


def _names_a_stricter_standard(text: str, own: Limit, logs: Logs) -> bool:
    words, far = "-".join(re.findall(r"\w+", text.casefold())), np.full(len(_FREQUENCIES), np.nan)
    named = [name for name in names_of_standards(logs.is_airblast) if name in words]
    return logs.schema.target in logs.schema.units and any(
        (read_limit(name, logs.schema).at(far, _FREQUENCIES) < own.at(far, _FREQUENCIES)).any()
        for name in named
    )


def _amounts(text: str, logs: Logs) -> Iterator[float]:
    """In the records' unit: those in a unit of its kind, and a bare one after the word `limit`."""
    for number, word in _WITH_A_UNIT.findall(text):
        unit = find_unit(word)
        fits = unit and (is_of_airblast(unit) if logs.is_airblast else kind_of(unit) == "velocity")
        if unit and fits and logs.schema.target in logs.schema.units:
            yield logs.converted(np.array([float(number.replace(",", "."))]), unit).item()
    if not logs.is_airblast:
        yield from (float(number.replace(",", ".")) for number in _AFTER_THE_WORD.findall(text))
