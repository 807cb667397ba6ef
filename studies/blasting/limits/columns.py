"""The limits that a file gives in its own columns."""

import re

import numpy as np

from studies.blasting.layout import OVERPRESSURE, is_of_airblast, measure_named
from studies.blasting.limits.standards import STANDARDS
from studies.findings import Finding, caution
from studies.records.layout import mentions
from studies.records.model import Schema
from studies.records.roles import heading_of
from studies.records.units import kind_of
from studies.records.values import unit_of
from wrf.errors import InputError
from wrf.tables.table import Column, Table

_LIMIT = r"limite?s?|allow\w*|permi(tted|ssible|tido)|grenzwert|criteri\w*|standard|限值"
_PERMIT = r"permit|consent|licen[cs]e"  # with no unit, such a column may hold its number
_OF_A_READING = (
    r"ppv|vpp|pvs|vector|sum|component|largest|vibrations?|ground|peak|particle|velocity|max\w*"
    r"|permit|site|own|level|air|blast|airblast|over ?pressure|aop|noise|sound|of|de|\d"
)
_OF_VIBRATION = r"ppv|vpp|pvs|vector|component|vibrations?|ground|velocity"
_COLUMNS_OF_AN_ANSWER = {"limit", "outside", "verdict"}


def limit_columns(table: Table, airblast: bool, asked_first: bool = True) -> list[Column]:
    """The columns of limits on airblast, or on vibration.

    One that does not say which it is for goes to the quantity that is `asked_first`, unless that is
    airblast and has a column of its own.
    """
    columns = [column for column in table.columns.values() if _holds_limits(column)]
    if table.columns.keys() >= _COLUMNS_OF_AN_ANSWER:
        columns = [column for column in columns if column.name != "limit"]
    kinds = [_is_for_airblast(column) for column in columns]
    plain_is_airblast = airblast == asked_first and True not in kinds
    return [
        column
        for column, kind in zip(columns, kinds, strict=True)
        if (plain_is_airblast if kind is None else kind) == airblast
    ]


def limit_texts(columns: list[Column], rows: int) -> list[str]:
    """Each row's limits as `read_limit` takes them; empty where it has none."""
    cells = [_texts(column) for column in columns]
    return ["; ".join(each[row] for each in cells if each[row]) for row in range(rows)]


def on_unused_limits(table: Table, used: list[Column]) -> list[Finding]:
    """Each other column that speaks of a limit."""
    names = {column.name for column in used}
    if table.columns.keys() >= _COLUMNS_OF_AN_ANSWER:
        names.add("limit")
    return [
        caution(f"'{name}' is not applied, since it is no limit on vibration or airblast.")
        for name, column in table.columns.items()
        if name not in names and mentions(heading_of(column).words, _LIMIT)
    ]


def require_clear_units(columns: list[tuple[Column, str]], schema: Schema) -> None:
    """Refuse bare numbers beside a column that is not in the records' unit.

    Each column comes with the name of the model's column whose unit it would take.
    """
    bare, foreign = [], []
    for column, name in columns:
        theirs, ours = unit_of(column), schema.units.get(name)
        if not ours or is_of_airblast(ours):
            continue
        if not theirs and np.isfinite(column.numbers).any():
            bare.append(column.name)
        elif theirs and theirs != ours:
            foreign.append(column.name)
    if bare and foreign:
        raise InputError(
            f"'{bare[0]}' states no unit, and '{foreign[0]}' is not in the records' units. Add "
            "the unit to its heading, in brackets."
        )


def _is_in_unit_of_a_reading(column: Column) -> bool:
    unit = unit_of(column)
    return unit is not None and (kind_of(unit) == "velocity" or is_of_airblast(unit))


def may_hold_limits(column: Column) -> bool:
    """Of one that is not applied, such as `New limit` or `Peak (mm/s)`."""
    if unit_of(column):
        return _is_in_unit_of_a_reading(column)
    has_values = np.isfinite(column.amounts).any() or any(
        text.lower() in STANDARDS for text in column.text
    )
    return bool(has_values) and mentions(heading_of(column).words, _LIMIT)


def _holds_limits(column: Column) -> bool:
    words, unit = heading_of(column).words, unit_of(column)
    if unit:
        return _is_in_unit_of_a_reading(column) and mentions(words, f"{_LIMIT}|{_PERMIT}")
    if not mentions(words, _LIMIT):
        return False
    return not re.sub(rf"\b({_LIMIT}|{_OF_A_READING})\b", "", words).strip()


def _is_for_airblast(column: Column) -> bool | None:
    heading, unit = heading_of(column), unit_of(column)
    if unit:
        return is_of_airblast(unit)
    if heading.rank(OVERPRESSURE) is not None:
        return True
    return False if mentions(heading.words, _OF_VIBRATION) else None


def _texts(column: Column) -> list[str]:
    column.check()
    heading = heading_of(column)
    if not unit_of(column) and heading.other_unit:
        raise InputError(f"'{column.name}' is in {heading.other_unit}, which no limit can be in.")
    measure = {"largest": "component", "vector sum": "vector sum", None: ""}
    after = " ".join(filter(None, [unit_of(column), measure[measure_named(heading.words)]]))
    return [
        f"{number!r} {after}".strip() if np.isfinite(number) else text if given else ""
        for number, text, given in zip(
            column.numbers.tolist(), column.text, column.given, strict=True
        )
    ]
