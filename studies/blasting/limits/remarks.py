"""Remarks beside a receptor's limit that may give a stricter one."""

import re
from collections.abc import Iterator

import numpy as np

from studies.blasting.layout import is_of_airblast
from studies.blasting.limits.limit import Limit
from studies.blasting.readings import Logs
from studies.findings import Finding, open_point
from studies.records.units import find_unit, kind_of
from wrf.tables.table import Table

_NUMBER = r"(\d+(?:[.,]\d+)?)"
_WITH_A_UNIT = re.compile(rf"{_NUMBER} ?([^\W\d]+(?:/[^\W\d]+)?)")
_AFTER_THE_WORD = re.compile(rf"(?i)\blimit\D{{0,24}}?{_NUMBER}(?![\d/-]|[.,]\d| ?[^\W\d]+/| ?db)")
_HIGH_FREQUENCY = 100.0  # Hz, where a limit that depends on it is at its highest


def on_remarks(table: Table, unused: list[str], limits: list[Limit], logs: Logs) -> list[Finding]:
    """An open point for each unused cell that names an amount under its row's limit."""
    found = []
    for column in (table.columns[name] for name in unused):
        for row in np.flatnonzero(column.given & np.isnan(column.numbers)).tolist():
            highest = limits[row].at(np.ones(1), _HIGH_FREQUENCY).item()
            if any(amount < highest * (1 - 1e-9) for amount in _amounts(column.text[row], logs)):
                text = (
                    f"Line {table.lines[row]} of {table.name} says {column.quote(row)} under "
                    f"'{column.name}', which may be a stricter limit on {logs.quantity}. If it is, "
                    "write it in the column of limits. If not, take its number out."
                )
                found.append(open_point(text))
    return found


def _amounts(text: str, logs: Logs) -> Iterator[float]:
    """In the records' unit: those in a unit of its kind, and a bare one after the word `limit`."""
    for number, word in _WITH_A_UNIT.findall(text):
        unit = find_unit(word)
        fits = unit and (is_of_airblast(unit) if logs.is_airblast else kind_of(unit) == "velocity")
        if unit and fits and logs.schema.target in logs.schema.units:
            yield logs.converted(np.array([float(number.replace(",", "."))]), unit).item()
    if not logs.is_airblast:
        yield from (float(number.replace(",", ".")) for number in _AFTER_THE_WORD.findall(text))
