"""The columns that a sheet of shots has beside their inputs: limits, frequencies and readings.

`predict` and `check` both read such sheets. A file of receptors has the same columns of limits.
"""

import re
from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pandas as pd

from studies.blasting.limits.limit import TOLERANCE, Limit, quantity_of_unit, read_limit
from studies.blasting.limits.standards import STANDARDS
from studies.blasting.model.scale import LogScale
from studies.blasting.reading.headings import OVERPRESSURE, PPV, is_of_airblast, measure_named
from studies.blasting.reading.layout import LAYOUT
from studies.blasting.reading.monitors import read_frequencies, trigger_levels
from studies.findings import Finding, caution, detail, open_point, quoted
from studies.records.columns import has_fitting_unit, heading_of, quantities, unit_of
from studies.records.layout import Role
from studies.records.other_results import larger_components, with_second_columns
from studies.records.records import Schema
from studies.records.results import largest_component, read_target, with_censoring_limits
from studies.records.roles import candidates, match_name
from studies.records.sheet import Results, Sheet
from studies.records.units import convert, find_unit
from studies.records.vocabulary import mentions
from wrf.errors import InputError
from wrf.tables.table import Column, Table
from wrf.typing import Floats, Ints

LIMIT, OTHER_LIMIT = "stated: limit", "stated: limit on the other reading"
FREQUENCY, READING = "stated: frequency", "stated: reading"
SIDE, WRITTEN = "stated: side", "stated: reading as written"
STATED = (LIMIT, OTHER_LIMIT, FREQUENCY, READING, SIDE, WRITTEN)
"""The columns of `read_stated`. `SIDE` is −1 below the trigger, +1 over the range, and else 0."""

COMPLIES, EXCEEDS, UNDECIDED = "complies", "exceeds", "undecided"

_LIMIT_WORDS = r"limite?s?|allow\w*|permi(tted|ssible|tido)|grenzwert|criteri\w*|standard|限值"
_PERMIT_WORDS = r"permit|consent|licen[cs]e"  # with no unit, this may be the permit's number
_READING_WORDS = (
    r"ppv|vpp|pvs|vector|sum|component|largest|vibrations?|ground|peak|particle|velocity|max\w*"
    r"|permit|site|own|level|air|blast|airblast|over ?pressure|aop|noise|sound|of|de|\d"
)
_VIBRATION_WORDS = r"ppv|vpp|pvs|vector|component|vibrations?|ground|velocity"
_IN_A_UNIT = re.compile(r"(?i)\bin (?=([^\W\d]+(?:/[^\W\d]+)?))")
_MASS = re.compile(r"(?i)(?<![\d.,])(\d+(?:\.\d+)?) ?(kg|lb)")
_FIRED_TOGETHER = re.compile(r"(?i)(per|one|same) delay|together|simultan")
_PEAK_ROUNDING, _CHARGE_ROUNDING = 1.02, 1.05
"""The ratios by which two figures for the same peak, or charge, may differ through rounding."""


def read_stated(
    sheet: Sheet, schema: Schema, asked_first: bool = True
) -> tuple[pd.DataFrame, list[Finding]]:
    """Those of the `STATED` columns that the sheet has. For `asked_first`, see `limit_columns`."""
    table, scale = sheet.table, LogScale(schema)
    stated = pd.DataFrame(index=range(len(table)))
    limits, others = limit_columns(table, scale.is_airblast, asked_first)
    applied = {column.name for column in (*limits, *others)}
    findings = [
        caution(f"'{column.name}' is not applied, since it is no limit on vibration or airblast.")
        for column in _users_columns(table)
        if column.name not in applied and mentions(heading_of(column).words, _LIMIT_WORDS)
    ]
    if others:
        stated[OTHER_LIMIT] = limit_texts(others, len(table))
    if limits:
        stated[LIMIT] = limit_texts(limits, len(table))
        names = quoted(column.name for column in limits)
        findings.append(detail(f"Each row's own limit applies, from {names}."))
    frequencies, notes = read_frequencies(table)
    if frequencies is not None and not scale.is_airblast:
        stated[FREQUENCY] = frequencies
        findings += map(detail, notes)

    role = OVERPRESSURE if scale.is_airblast else PPV
    measured = measured_column(table, schema, role)
    amounts = [(column, schema.target) for column in (*limits, measured) if column]
    for name in ("distance", "charge"):
        if name in sheet.roles and name in schema.roles:
            amounts.append((sheet.column(name), schema.roles[name]))
    require_clear_units(amounts, schema)
    if measured:
        readings, on_readings = _read_readings(sheet, measured, role, scale, limits)
        return stated.join(readings), findings + on_readings
    if "charge" in sheet.roles:
        findings += on_larger_charges(table, sheet.column("charge"))
    return stated, findings


def with_own_limits(asked: Limit, texts: pd.Series, schema: Schema) -> list[tuple[Limit, Ints]]:
    """Each different `LIMIT` joined to the limit that was asked for, with its rows' positions."""
    found, texts = [], texts.astype(object).fillna("")
    for text, rows in texts.groupby(texts.to_numpy(), sort=False).indices.items():
        try:
            found.append((asked.joined(read_limit(text or None, schema)), rows))
        except InputError as mistake:
            raise InputError(f"The limit of row {rows[0] + 1} is wrong. {mistake}") from None
    return found


def compare(readings: Floats, sides: Floats, limits: Floats) -> np.ndarray:
    """Each reading's status. A censored one is undecided unless the outcome is certain."""
    over = readings > limits * (1 + TOLERANCE)
    at_least = readings >= limits * (1 - TOLERANCE)
    complies = (sides <= 0) & np.isfinite(readings) & ~over
    exceeds = np.where(sides > 0, at_least, over & (sides == 0))
    return np.select([complies, exceeds], [COMPLIES, EXCEEDS], UNDECIDED).astype(object)


# Columns of limits


def limit_columns(
    table: Table, airblast: bool, asked_first: bool
) -> tuple[list[Column], list[Column]]:
    """The columns of limits on this quantity (`airblast`, or else vibration), and on the other.

    A heading that names neither is for the quantity that the user asked about, which is this one
    if `asked_first`. But if airblast has a column of its own, such a heading is for vibration.
    """
    columns = list(filter(_holds_limits, _users_columns(table)))
    named = [_is_for_airblast(column) for column in columns]
    plain_is_airblast = airblast == asked_first and True not in named
    own: list[Column] = []
    others: list[Column] = []
    for column, kind in zip(columns, named, strict=True):
        is_airblast = plain_is_airblast if kind is None else kind
        (own if is_airblast == airblast else others).append(column)
    return own, others


def limit_texts(columns: list[Column], rows: int) -> list[str]:
    """Each row's limits as `read_limit` takes them; empty where the row has none."""
    cells = [_cell_texts(column) for column in columns]
    return ["; ".join(each[row] for each in cells if each[row]) for row in range(rows)]


def may_hold_limits(column: Column) -> bool:
    """Whether a column that is not applied looks like limits, as `New limit` or `Peak (mm/s)`."""
    if unit := unit_of(column):
        return bool(quantity_of_unit(unit))
    has_standards = any(text.lower() in STANDARDS for text in column.text)
    has_values = has_standards or np.isfinite(column.amounts).any()
    return bool(has_values) and mentions(heading_of(column).words, _LIMIT_WORDS)


def require_clear_units(columns: list[tuple[Column, str]], schema: Schema) -> None:
    """Refuse bare numbers beside a column that is not in the records' unit.

    Each column comes with the name of the records' column whose unit it would take.
    """
    bare, foreign = [], []
    for column, name in columns:
        written, recorded = unit_of(column), schema.units.get(name)
        if not recorded or is_of_airblast(recorded):
            continue
        if not written and np.isfinite(column.numbers).any():
            bare.append(column.name)
        elif written and written != recorded:
            foreign.append(column.name)
    if bare and foreign:
        raise InputError(
            f"'{bare[0]}' states no unit, and '{foreign[0]}' is not in the records' units. Add "
            "the unit to its heading, in brackets."
        )


def _users_columns(table: Table) -> list[Column]:
    """All the columns, except `limit` in a table that `predict` itself wrote."""
    is_an_answer = table.columns.keys() >= {"limit", "outside", "verdict"}
    return [each for name, each in table.columns.items() if not (is_an_answer and name == "limit")]


def _holds_limits(column: Column) -> bool:
    words, unit = heading_of(column).words, unit_of(column)
    if unit:
        return bool(quantity_of_unit(unit)) and mentions(words, f"{_LIMIT_WORDS}|{_PERMIT_WORDS}")
    other_words = re.sub(rf"\b({_LIMIT_WORDS}|{_READING_WORDS})\b", "", words).strip()
    return mentions(words, _LIMIT_WORDS) and not other_words


def _is_for_airblast(column: Column) -> bool | None:
    heading, unit = heading_of(column), unit_of(column)
    if unit:
        return is_of_airblast(unit)
    if heading.rank(OVERPRESSURE) is not None:
        return True
    return False if mentions(heading.words, _VIBRATION_WORDS) else None


def _cell_texts(column: Column) -> list[str]:
    column.check()
    heading = heading_of(column)
    if not unit_of(column) and heading.other_unit:
        raise InputError(f"'{column.name}' is in {heading.other_unit}, which no limit can be in.")
    measure = {"largest": "component", "vector sum": "vector sum", None: ""}
    after = " ".join(filter(None, [unit_of(column), measure[measure_named(heading.words)]]))
    texts = np.where(column.given, column.text, "").tolist()
    return [
        f"{number!r} {after}".strip() if np.isfinite(number) else text
        for number, text in zip(column.numbers.tolist(), texts, strict=True)
    ]


# Columns of measured readings


def measured_column(table: Table, schema: Schema, role: Role) -> Column | None:
    """The column of readings, or a column made of the largest of their three components."""
    is_named = schema.target in table.columns
    found = [schema.target] if is_named else candidates(table, role, schema.inputs)
    if len(found) > 1 and (alike := match_name(schema.target, found)):
        found = [alike]
    if len(found) > 1:
        remedy = "Keep one, and copy into it the readings that only the other has"
        remedy = f"Call the right one '{schema.target}'" if schema.target else remedy
        raise InputError(f"{quoted(found)} could each be what was measured. {remedy}.")
    components = _component_names(table, role)
    if len(set(components)) == 3 and set(found) <= set(components) and not is_named:
        return largest_component(table, components, role)
    if found and has_fitting_unit(table.columns[found[0]], role):
        return table.columns[found[0]]
    return None


def _component_names(table: Table, role: Role) -> list[str]:
    return [names[0] for part in role.components if (names := candidates(table, part))]


def _read_readings(
    sheet: Sheet, column: Column, role: Role, scale: LogScale, limits: list[Column]
) -> tuple[pd.DataFrame, list[Finding]]:
    """The columns `READING`, `SIDE` and `WRITTEN`, and findings."""
    table, schema, unit = sheet.table, scale.schema, unit_of(column)
    taken = [*schema.inputs, *(each.name for each in limits)]
    joined = with_second_columns(column, role, sheet, replace(LAYOUT, target=role), taken)
    results, on_cells = _read_cells(sheet, joined.column, role)
    readings, sides, findings = results.y, results.censoring, [*joined.findings, *on_cells]
    if unit and unit != schema.units.get(schema.target):
        readings = scale.converted(readings, unit)
        findings.append(detail(f"'{column.name}' is converted to {schema.units[schema.target]}."))
    if column.name != schema.target:
        findings.append(detail(f"'{column.name}' is taken as what was measured."))

    components = [table.columns[name] for name in _component_names(table, role)]
    if column.name not in table.columns:  # a missing component may have been the largest
        lacks_one = np.isnan([each.amounts for each in components]).any(axis=0)
        sides = np.where(lacks_one & np.isfinite(readings) & (sides == 0), 1, sides)
    largest = larger_components(joined.column, table, role)  # These need not state a unit.
    if unit and unit != schema.units.get(schema.target):
        largest = scale.converted(largest, unit)
    if schema.meaning in (None, "largest", "vector sum") and schema.target in schema.units:
        for each in components:
            if (own_unit := unit_of(each)) and has_fitting_unit(each, role):
                largest = np.fmax(largest, scale.converted(np.abs(each.numbers), own_unit))
    if (is_under := largest > readings * _PEAK_ROUNDING).any():
        readings = np.where(is_under, largest, readings)
        sides = np.where(is_under, results.censoring.clip(min=0), sides)
        rows = np.flatnonzero(is_under)
        text = f"A component is larger than '{column.name}' on {table.name_lines(rows)}"
        findings.insert(0, caution(f"{text}, and is taken as the reading.", table.lines[rows]))

    written = np.where(results.column.given, results.column.text, "")
    stated = pd.DataFrame({READING: readings, SIDE: sides, WRITTEN: written})
    return stated, findings + _on_other_units(table, column)


def _read_cells(sheet: Sheet, column: Column, role: Role) -> tuple[Results, list[Finding]]:
    """Unlike a study's records, these readings may all be censored, or be missing."""
    target = read_target(column, sheet, replace(LAYOUT, target=role))
    results, triggers = target.results, trigger_levels(sheet, target.results)
    y = np.where((results.censoring < 0) & np.isnan(results.y), triggers, results.y)
    results, read = replace(results, y=y), np.flatnonzero(np.isfinite(y) | (results.censoring != 0))
    if not (results.censoring[read] == 0).any():
        return results, target.findings
    filled, findings = with_censoring_limits(results.take(read), None, role, sheet.table.take(read))
    y[read] = filled.y
    return results, target.findings + findings


# Remarks that contradict their row


def on_larger_charges(table: Table, charges: Column) -> list[Finding]:
    """An open point for a remark such as `70 kg firing together` beside a charge of 35."""
    own, most = unit_of(charges), _CHARGE_ROUNDING * quantities(charges)

    def names_more(text: str, row: int) -> bool:
        masses = _MASS.findall(text.lower()) if _FIRED_TOGETHER.search(text) else []
        return any(convert(float(mass), unit, own or unit) > most[row] for mass, unit in masses)

    return _on_remarks(table, names_more, f"the charge per delay may be over '{charges.name}'")


def _on_other_units(table: Table, readings: Column) -> list[Finding]:
    """An open point for a remark such as `air in Pa` beside a column in dB."""
    if not (own := unit_of(readings)):
        return []

    def names_another(text: str, _row: int) -> bool:
        units = filter(None, map(find_unit, _IN_A_UNIT.findall(text)))
        return any(
            unit != own and quantity_of_unit(unit) == quantity_of_unit(own) for unit in units
        )

    return _on_remarks(table, names_another, f"'{readings.name}' may be in another unit")


def _on_remarks(table: Table, contradicts: Callable[[str, int], bool], risk: str) -> list[Finding]:
    return [
        open_point(
            f"Line {table.lines[row]} says {column.quote(row)}, so {risk}. Correct the number if "
            "it is wrong, and reword the remark.",
            [table.lines[row]],
        )
        for column in table.columns.values()
        if not column.is_numeric
        for row in np.flatnonzero(column.given).tolist()
        if contradicts(column.text[row], row)
    ]
