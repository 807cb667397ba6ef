"""The limits that a file gives in its own columns."""

import re
from collections.abc import Callable, Iterator

import numpy as np

from studies.blasting.limits.limit import Limit
from studies.blasting.limits.reading import read_limit
from studies.blasting.limits.standards import STANDARDS, names_of_standards
from studies.blasting.model.scale import LogScale
from studies.blasting.reading.headings import OVERPRESSURE, is_of_airblast, measure_named
from studies.findings import Finding, caution, open_point
from studies.records.columns import heading_of, quantities, unit_of
from studies.records.records import Schema
from studies.records.units import convert, find_unit, kind_of
from studies.records.vocabulary import mentions
from wrf.errors import InputError
from wrf.tables.table import Column, Table

# JOINED columns: The limits that a file gives in its own columns.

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


# JOINED remarks: Remarks beside a receptor's limit that may give a stricter one.

_NUMBER = r"(\d+(?:[.,]\d+)?)"
_WITH_A_UNIT = re.compile(rf"{_NUMBER} ?([^\W\d]+(?:/[^\W\d]+)?)")
_AFTER_THE_WORD = re.compile(rf"(?i)\blimit\D{{0,24}}?{_NUMBER}(?![\d/-]|[.,]\d| ?[^\W\d]+/| ?db)")
_HIGH_FREQUENCY = 100.0  # Hz, where a limit that depends on it is at its highest
_FREQUENCIES = np.geomspace(1, _HIGH_FREQUENCY, 20)


def on_remarks(
    table: Table, unused: list[str], limits: list[Limit], scale: LogScale
) -> list[Finding]:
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
        is_lower = any(amount < highest * (1 - 1e-9) for amount in _amounts(remark, scale))
        if is_lower or _names_a_stricter_standard(remark, limits[row], scale):
            text = (
                f"{said}, which may be a stricter limit on {scale.quantity}. If it is, write it in "
                "the column of limits. If not, take it out of the remark."
            )
            found.append(open_point(text))
        elif (row, remark, where) in comments:
            found.append(caution(f"{said}, which is not applied."))
    return found


def _names_a_stricter_standard(text: str, own: Limit, scale: LogScale) -> bool:
    words, far = "-".join(re.findall(r"\w+", text.casefold())), np.full(len(_FREQUENCIES), np.nan)
    named = [name for name in names_of_standards(scale.is_airblast) if name in words]
    return scale.schema.target in scale.schema.units and any(
        (read_limit(name, scale.schema).at(far, _FREQUENCIES) < own.at(far, _FREQUENCIES)).any()
        for name in named
    )


def _amounts(text: str, scale: LogScale) -> Iterator[float]:
    """In the records' unit: those in a unit of its kind, and a bare one after the word `limit`."""
    for number, word in _WITH_A_UNIT.findall(text):
        unit = find_unit(word)
        fits = unit and (is_of_airblast(unit) if scale.is_airblast else kind_of(unit) == "velocity")
        if unit and fits and scale.schema.target in scale.schema.units:
            yield scale.converted(np.array([float(number.replace(",", "."))]), unit).item()
    if not scale.is_airblast:
        yield from (float(number.replace(",", ".")) for number in _AFTER_THE_WORD.findall(text))


# JOINED row_remarks: Remarks that contradict their row's reading or charge.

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
