"""Remarks that contradict their row's reading or charge."""

import re
from collections.abc import Callable

import numpy as np

from studies.blasting.layout import is_of_airblast
from studies.findings import Finding, open_point
from studies.records.units import convert, find_unit, kind_of
from studies.records.values import quantities, unit_of
from wrf.tables.table import Column, Table

_IN_A_UNIT = re.compile(r"(?i)\bin (?=([^\W\d]+(?:/[^\W\d]+)?))")
_A_MASS = re.compile(r"(?i)(?<![\d.,])(\d+(?:\.\d+)?) ?(kg|lb)")
_AT_ONCE = re.compile(r"(?i)(per|one|same) delay|together|simultan")


def on_other_units(table: Table, readings: Column) -> list[Finding]:
    """An open point for a remark such as `air in Pa` beside a column in dB."""
    if not (own := unit_of(readings)):
        return []

    def names_another(text: str, _row: int) -> bool:
        units = filter(None, map(find_unit, _IN_A_UNIT.findall(text)))
        return any(
            unit != own
            and (is_of_airblast(unit) if is_of_airblast(own) else kind_of(unit) == kind_of(own))
            for unit in units
        )

    return _open_points(table, names_another, f"'{readings.name}' may be in another unit")


def on_larger_charges(table: Table, charges: Column) -> list[Finding]:
    """An open point for a remark such as `70 kg firing together` beside a charge of 35."""
    own, written = unit_of(charges), quantities(charges)

    def names_more(text: str, row: int) -> bool:
        masses = _A_MASS.findall(text) if _AT_ONCE.search(text) else []
        return any(
            convert(float(number), unit.lower(), own or unit.lower()) > 1.05 * written[row]
            for number, unit in masses
        )

    return _open_points(table, names_more, f"the charge per delay may be over '{charges.name}'")


def _open_points(
    table: Table, contradicts: Callable[[str, int], bool], doubt: str
) -> list[Finding]:
    return [
        open_point(
            f"Line {table.lines[row]} says {column.quote(row)}, so {doubt}. Correct the number if "
            "it is wrong, and reword the remark.",
            [table.lines[row]],
        )
        for column in table.columns.values()
        if not column.is_numeric
        for row in np.flatnonzero(column.given).tolist()
        if contradicts(column.text[row], row)
    ]
