"""The columns that a sheet of shots has beside their inputs: limits, frequencies and readings.

`predict` and `check` both read such sheets. A file of receptors has the same columns of limits.
A role is what a column means, and `schema` describes the columns of the study's records. A finding
is a note for the user, and an open point is one that the user must settle first.
"""

import re
from collections.abc import Callable, Sequence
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

LIMIT = "stated: limit"
"""The row's limits on this study's quantity, as text."""
OTHER_LIMIT = "stated: limit on the other reading"
"""The row's limits on airblast in a study of vibration, and the reverse."""
FREQUENCY = "stated: frequency"
"""The dominant frequency, in Hz."""
READING = "stated: reading"
"""The measured reading, in the records' unit."""
CENSORING = "stated: censoring"
"""−1 if the true value is lower (below the trigger), 0 if it is exact, and +1 if it may be higher
(over the instrument's range, or a component is missing)."""
WRITTEN = "stated: reading as written"
"""The text of the reading's cell."""
STATED = (LIMIT, OTHER_LIMIT, FREQUENCY, READING, CENSORING, WRITTEN)
"""The columns of `read_stated`: what a sheet states beside the model's inputs.

Where it states nothing, a limit is empty text, and a frequency or a reading is NaN."""

COMPLIES, EXCEEDS, UNDECIDED = "complies", "exceeds", "undecided"

_LIMIT_WORDS = r"limite?s?|allow\w*|permi(tted|ssible|tido)|grenzwert|criteri\w*|standard|限值"
_PERMIT_WORDS = r"permit|consent|licen[cs]e"  # with no unit, this may be the permit's number
# The words, other than those for a limit, that a limit's heading may have if it has no unit.
_QUALIFYING_WORDS = (
    r"ppv|vpp|pvs|vector|sum|component|largest|vibrations?|ground|peak|particle|velocity|max\w*"
    r"|permit|site|own|level|air|blast|airblast|over ?pressure|aop|noise|sound|of|de|\d"
)
_VIBRATION_WORDS = r"ppv|vpp|pvs|vector|component|vibrations?|ground|velocity"
# The unit in a remark such as "air in Pa".
_UNIT_AFTER_IN = re.compile(r"(?i)\bin (?=([^\W\d]+(?:/[^\W\d]+)?))")
_MASS = re.compile(r"(?i)(?<![\d.,])(\d+(?:\.\d+)?) ?(kg|lb)")
_FIRED_TOGETHER = re.compile(r"(?i)(per|one|same) delay|together|simultan")
_PEAK_ROUNDING_RATIO = 1.02
"""The ratio by which two figures for the same peak may differ through rounding."""
_CHARGE_ROUNDING_RATIO = 1.05
"""The ratio by which two figures for the same charge may differ through rounding."""


def read_stated(
    sheet: Sheet, schema: Schema, is_primary_quantity: bool = True
) -> tuple[pd.DataFrame, list[Finding]]:
    """The `STATED` columns of the sheet. For `is_primary_quantity`, see `limit_columns`."""
    table, scale = sheet.table, LogScale(schema)
    stated = pd.DataFrame(np.nan, range(len(table)), STATED)
    # The columns of limits on this study's quantity, and those on the other quantity.
    applied_columns, other_columns = limit_columns(table, scale.is_airblast, is_primary_quantity)
    limit_headings = {column.name for column in (*applied_columns, *other_columns)}
    findings = [
        caution(f"'{column.name}' is not applied, since it is no limit on vibration or airblast.")
        for column in _columns_written_by_user(table)
        if column.name not in limit_headings and mentions(heading_of(column).words, _LIMIT_WORDS)
    ]
    stated[LIMIT] = limit_texts(applied_columns, len(table))
    stated[OTHER_LIMIT] = limit_texts(other_columns, len(table))
    if applied_columns:
        headings = quoted(column.name for column in applied_columns)
        findings.append(detail(f"Each row's own limit applies, from {headings}."))
    frequencies, notes = read_frequencies(table)
    if frequencies is not None and not scale.is_airblast:
        stated[FREQUENCY] = frequencies
        findings += map(detail, notes)

    role = OVERPRESSURE if scale.is_airblast else PPV
    reading_column = measured_column(table, schema, role)
    # Each column, with the heading in the records whose unit it takes if it states none.
    unit_checks = [(each, schema.target) for each in (*applied_columns, reading_column)]
    for role_name in ("distance", "charge"):
        if role_name in sheet.roles:
            unit_checks.append((sheet.column(role_name), schema.roles[role_name]))
    require_clear_units(unit_checks, schema)
    if reading_column:
        values, cell_findings = _read_readings(sheet, reading_column, role, scale, applied_columns)
        stated = stated.assign(**values)
        findings += cell_findings
    elif "charge" in sheet.roles:
        findings += larger_charge_findings(table, sheet.column("charge"))
    return stated, findings


def group_by_limit(
    common_limit: Limit,
    row_limits: pd.Series,
    row_receptors: pd.Series,
    receptor_limits: dict[str, Limit],
    schema: Schema,
) -> list[tuple[Limit, Ints]]:
    """The rows grouped by their own limit and their receptor: each group's limit and row indices.

    A row must meet the `common_limit`, the one in its own cell of `row_limits`, and its receptor's.
    """
    names = row_receptors.where(row_receptors.isin(list(receptor_limits)), "").to_numpy()
    rows_by_key = row_limits.groupby([row_limits.to_numpy(), names], sort=False).indices
    groups = []
    for (text, name), rows in rows_by_key.items():
        try:
            limit = common_limit.joined(read_limit(text or None, schema))
        except InputError as mistake:
            raise InputError(f"The limit of row {rows[0] + 1} is wrong. {mistake}") from None
        groups.append((receptor_limits[name].joined(limit) if name else limit, rows))
    return groups


def compliance_status(readings: Floats, censoring: Floats, limits: Floats) -> np.ndarray:
    """Each reading's status. A censored one is undecided unless the outcome is certain."""
    is_over = readings > limits * (1 + TOLERANCE)
    reaches_limit = readings >= limits * (1 - TOLERANCE)
    complies = (censoring <= 0) & np.isfinite(readings) & ~is_over
    exceeds = np.where(censoring > 0, reaches_limit, is_over & (censoring == 0))
    return np.select([complies, exceeds], [COMPLIES, EXCEEDS], UNDECIDED).astype(object)


# Columns of limits


def limit_columns(
    table: Table, is_airblast_study: bool, is_primary_quantity: bool
) -> tuple[list[Column], list[Column]]:
    """The columns of limits on this quantity (airblast or vibration), and those on the other.

    `is_primary_quantity` is true if the command is about this quantity, and false if this quantity
    is only checked beside it. A heading that names no quantity, such as `Limit`, is for the primary
    quantity. But if another column is explicitly for airblast, that heading is for vibration.
    """
    columns = list(filter(_is_limit_column, _columns_written_by_user(table)))
    airblast_flags = [_is_for_airblast(column) for column in columns]
    is_primary_airblast = is_airblast_study if is_primary_quantity else not is_airblast_study
    defaults_to_airblast = is_primary_airblast and not any(airblast_flags)
    for_airblast: list[Column] = []
    for_vibration: list[Column] = []
    for column, is_airblast in zip(columns, airblast_flags, strict=True):
        if is_airblast or (is_airblast is None and defaults_to_airblast):
            for_airblast.append(column)
        else:
            for_vibration.append(column)
    return (for_airblast, for_vibration) if is_airblast_study else (for_vibration, for_airblast)


def limit_texts(columns: list[Column], row_count: int) -> list[str]:
    """Each row's limits as `read_limit` takes them; empty where the row has none."""
    texts_by_column = [_cell_texts(column) for column in columns]
    rows = ([texts[row] for texts in texts_by_column] for row in range(row_count))
    return ["; ".join(filter(None, row_texts)) for row_texts in rows]


def looks_like_unapplied_limit(column: Column) -> bool:
    """Whether a column that is not applied looks like limits, as `New limit` or `Peak (mm/s)`."""
    if unit := unit_of(column):
        return bool(quantity_of_unit(unit))
    has_standards = any(text.lower() in STANDARDS for text in column.text)
    has_values = has_standards or np.isfinite(column.amounts).any()
    return bool(has_values) and mentions(heading_of(column).words, _LIMIT_WORDS)


def require_clear_units(columns: Sequence[tuple[Column | None, str]], schema: Schema) -> None:
    """Refuse a column with no unit if another column is in a unit other than the records'.

    Each column comes with the name of the records' column whose unit it would take.
    """
    without_unit, in_other_unit = [], []
    for column, records_heading in columns:
        records_unit = schema.units.get(records_heading)
        if column is None or not records_unit or is_of_airblast(records_unit):
            continue
        column_unit = unit_of(column)
        if not column_unit and np.isfinite(column.numbers).any():
            without_unit.append(column.name)
        elif column_unit and column_unit != records_unit:
            in_other_unit.append(column.name)
    if without_unit and in_other_unit:
        raise InputError(
            f"'{without_unit[0]}' states no unit, and '{in_other_unit[0]}' is not in the records' "
            "units. Add the unit to its heading, in brackets."
        )


def _columns_written_by_user(table: Table) -> list[Column]:
    """All the columns, except `limit` in a table that `predict` itself wrote."""
    is_predicted = table.columns.keys() >= {"limit", "outside", "verdict"}
    return [each for name, each in table.columns.items() if not (is_predicted and name == "limit")]


def _is_limit_column(column: Column) -> bool:
    words, unit = heading_of(column).words, unit_of(column)
    if unit:
        return bool(quantity_of_unit(unit)) and mentions(words, f"{_LIMIT_WORDS}|{_PERMIT_WORDS}")
    other_words = re.sub(rf"\b({_LIMIT_WORDS}|{_QUALIFYING_WORDS})\b", "", words).strip()
    return mentions(words, _LIMIT_WORDS) and not other_words


def _is_for_airblast(column: Column) -> bool | None:
    """None if neither the column's unit nor its heading shows which quantity it limits."""
    heading, unit = heading_of(column), unit_of(column)
    if unit:
        return is_of_airblast(unit)
    if heading.rank(OVERPRESSURE) is not None:
        return True
    return False if mentions(heading.words, _VIBRATION_WORDS) else None


def _cell_texts(column: Column) -> list[str]:
    """Each cell as text. A number gains the heading's unit, and `component` or `vector sum`."""
    column.check()
    heading = heading_of(column)
    if not unit_of(column) and heading.unconvertible_unit:
        raise InputError(
            f"'{column.name}' is in {heading.unconvertible_unit}, which no limit can be in."
        )
    measure_words = {"largest": "component", "vector sum": "vector sum", None: ""}
    suffix = " ".join(filter(None, [unit_of(column), measure_words[measure_named(heading.words)]]))
    texts = np.where(column.has_entry, column.text, "").tolist()
    return [
        f"{number!r} {suffix}".strip() if np.isfinite(number) else text
        for number, text in zip(column.numbers.tolist(), texts, strict=True)
    ]


# Columns of measured readings


def measured_column(table: Table, schema: Schema, role: Role) -> Column | None:
    """The column of readings, or a column made of the largest of their three components."""
    has_target_heading = schema.target in table.columns
    headings = [schema.target] if has_target_heading else candidates(table, role, schema.inputs)
    if len(headings) > 1 and (similar_heading := match_name(schema.target, headings)):
        headings = [similar_heading]
    if len(headings) > 1:
        remedy = "Keep one, and copy into it the readings that only the other has"
        if schema.target:
            remedy = f"Call the right one '{schema.target}'"
        raise InputError(f"{quoted(headings)} could each be what was measured. {remedy}.")
    component_headings = _component_headings(table, role)
    has_only_components = not has_target_heading and set(headings) <= set(component_headings)
    if has_only_components and len(set(component_headings)) == 3:
        return largest_component(table, component_headings, role)
    if headings and has_fitting_unit(table.columns[headings[0]], role):
        return table.columns[headings[0]]
    return None


def _component_headings(table: Table, role: Role) -> list[str]:
    headings_by_component = [candidates(table, component) for component in role.components]
    return [headings[0] for headings in headings_by_component if headings]


def _read_readings(
    sheet: Sheet, column: Column, role: Role, scale: LogScale, columns_of_limits: list[Column]
) -> tuple[dict[str, np.ndarray], list[Finding]]:
    """The columns `READING`, `CENSORING` and `WRITTEN`, and findings."""
    table, schema, unit = sheet.table, scale.schema, unit_of(column)
    used_headings = [*schema.inputs, *(each.name for each in columns_of_limits)]
    # A second column of the same quantity fills this one's gaps, or gives a more cautious value.
    merged = with_second_columns(column, role, sheet, replace(LAYOUT, target=role), used_headings)
    results, cell_findings = _read_cells(sheet, merged.column, role)
    readings, censoring, findings = results.y, results.censoring, [*merged.findings, *cell_findings]
    # Each row's largest component where it is over the reading, and NaN elsewhere.
    peak_components = larger_components(merged.column, table, role)
    if unit and unit != schema.units.get(schema.target):
        readings = scale.converted(readings, unit)
        peak_components = scale.converted(peak_components, unit)
        findings.append(detail(f"'{column.name}' is converted to {schema.units[schema.target]}."))
    if column.name != schema.target:
        findings.append(detail(f"'{column.name}' is taken as what was measured."))

    components = [table.columns[name] for name in _component_headings(table, role)]
    if column.name not in table.columns:
        # The column was made from the components, and a missing component may be the largest.
        lacks_component = np.isnan([each.amounts for each in components]).any(axis=0)
        is_exact = np.isfinite(readings) & (censoring == 0)
        censoring = np.where(lacks_component & is_exact, 1, censoring)
    # A reading of the largest component, or of the vector sum, cannot be under any one component.
    if schema.meaning in (None, "largest", "vector sum") and schema.target in schema.units:
        for each in components:
            if (component_unit := unit_of(each)) and has_fitting_unit(each, role):
                magnitudes = scale.converted(np.abs(each.numbers), component_unit)
                peak_components = np.fmax(peak_components, magnitudes)
    if (is_too_low := peak_components > readings * _PEAK_ROUNDING_RATIO).any():
        readings = np.where(is_too_low, peak_components, readings)
        censoring = np.where(is_too_low, results.censoring.clip(min=0), censoring)
        rows = np.flatnonzero(is_too_low)
        text = f"A component is larger than '{column.name}' on {table.name_lines(rows)}"
        findings.insert(0, caution(f"{text}, and is taken as the reading.", table.lines[rows]))
    cell_texts = np.where(results.column.has_entry, results.column.text, "")
    findings += _other_unit_findings(table, column)
    return {READING: readings, CENSORING: censoring, WRITTEN: cell_texts}, findings


def _read_cells(sheet: Sheet, column: Column, role: Role) -> tuple[Results, list[Finding]]:
    """The readings and their censoring. All of them may be censored, and some may be missing."""
    target = read_target(column, sheet, replace(LAYOUT, target=role))
    readings, censoring = target.results.y, target.results.censoring
    lacks_trigger = (censoring < 0) & np.isnan(readings)
    readings = np.where(lacks_trigger, trigger_levels(sheet, target.results), readings)
    results = replace(target.results, y=readings)
    rows = np.flatnonzero(np.isfinite(readings) | (censoring != 0))
    if censoring[rows].all():  # there is no exact reading from which to infer a censoring limit
        return results, target.findings
    filled, findings = with_censoring_limits(results.take(rows), None, role, sheet.table.take(rows))
    results.y[rows] = filled.y
    return results, target.findings + findings


# Remarks that contradict their row


def larger_charge_findings(table: Table, charges: Column) -> list[Finding]:
    """An open point for a remark such as `70 kg firing together` beside a charge of 35."""
    column_unit = unit_of(charges)
    tolerated_charges = _CHARGE_ROUNDING_RATIO * quantities(charges)

    def names_larger_charge(text: str, row: int) -> bool:
        masses = _MASS.findall(text.lower()) if _FIRED_TOGETHER.search(text) else []
        return any(
            convert(float(mass), unit, column_unit or unit) > tolerated_charges[row]
            for mass, unit in masses
        )

    risk = f"the charge per delay may be over '{charges.name}'"
    return _remark_findings(table, names_larger_charge, risk)


def _other_unit_findings(table: Table, reading_column: Column) -> list[Finding]:
    """An open point for a remark such as `air in Pa` beside a column in dB."""
    if not (column_unit := unit_of(reading_column)):
        return []

    def names_another_unit(text: str, _row: int) -> bool:
        units = filter(None, map(find_unit, _UNIT_AFTER_IN.findall(text)))
        return any(
            unit != column_unit and quantity_of_unit(unit) == quantity_of_unit(column_unit)
            for unit in units
        )

    risk = f"'{reading_column.name}' may be in another unit"
    return _remark_findings(table, names_another_unit, risk)


def _remark_findings(
    table: Table, contradicts: Callable[[str, int], bool], risk: str
) -> list[Finding]:
    """An open point for each cell of a text column for which `contradicts(text, row)` is true."""
    return [
        open_point(
            f"Line {table.lines[row]} says {column.quote(row)}, so {risk}. Correct the number if "
            "it is wrong, and reword the remark.",
            [table.lines[row]],
        )
        for column in table.columns.values()
        if not column.is_numeric
        for row in np.flatnonzero(column.has_entry).tolist()
        if contradicts(column.text[row], row)
    ]
