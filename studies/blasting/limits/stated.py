"""What a file of shots states beside their inputs: limits, frequencies and measured readings."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from studies.blasting.limits.columns import (
    limit_columns,
    limit_texts,
    on_larger_charges,
    on_other_units,
    on_unused_limits,
    require_clear_units,
)
from studies.blasting.limits.limit import Limit, PlannedLimits, on_frequencies
from studies.blasting.limits.reading import read_limit
from studies.blasting.model.scale import LogScale
from studies.blasting.reading.headings import LAYOUT, OVERPRESSURE, PPV
from studies.blasting.reading.monitors import read_frequencies, trigger_levels
from studies.findings import Finding, caution, detail, quoted, require_settled
from studies.records.columns import has_fitting_unit, unit_of
from studies.records.layout import Role
from studies.records.records import Schema
from studies.records.results import largest_component, read_target, with_censoring_limits
from studies.records.roles import candidates, match_name
from studies.records.second_columns import with_second_columns
from studies.records.sheet import Results, Sheet
from wrf.errors import InputError
from wrf.tables.reading import FIRST_LINE, read_matching_sheet
from wrf.tables.table import Column, Table
from wrf.typing import Bools, Floats, Ints

# JOINED stated: What a file of shots states beside their inputs: limits, frequencies and measured readings.

LIMIT, FREQUENCY = "stated: limit", "stated: frequency"
READING, SIDE, WRITTEN = "stated: reading", "stated: side", "stated: reading as written"
"""The reading in the records' unit, its censoring, and its cell."""
OTHER_LIMIT = "stated: limit on the other reading"
STATED = (LIMIT, OTHER_LIMIT, FREQUENCY, READING, SIDE, WRITTEN)
_ROUNDING = 1.02  # a peak may be written with fewer digits than its components


def read_stated(
    sheet: Sheet, schema: Schema, asked_first: bool = True
) -> tuple[pd.DataFrame, list[Finding]]:
    """Those of the `STATED` columns that the sheet has, and findings."""
    table, scale = sheet.table, LogScale(schema)
    stated = pd.DataFrame(index=range(len(table)))
    limits = limit_columns(table, scale.is_airblast, asked_first)
    others = limit_columns(table, not scale.is_airblast, not asked_first)
    findings = on_unused_limits(table, [*limits, *others])
    if others:
        stated[OTHER_LIMIT] = limit_texts(others, len(table))
    if limits:
        stated[LIMIT] = limit_texts(limits, len(table))
        names = quoted(column.name for column in limits)
        findings.append(detail(f"Each row's own limit applies, from {names}."))
    frequencies, on_frequencies = read_frequencies(table)
    if frequencies is not None and not scale.is_airblast:
        stated[FREQUENCY] = frequencies
        findings += map(detail, on_frequencies)
    role = OVERPRESSURE if scale.is_airblast else PPV
    column = measured_column(table, schema, role)
    with_units = [(each, schema.target) for each in (*limits, column) if each]
    for name in ("distance", "charge"):
        if name in sheet.roles and name in schema.roles:
            with_units.append((table.columns[sheet.roles[name]], schema.roles[name]))
    require_clear_units(with_units, schema)
    if column:
        taken = [*schema.inputs, *(each.name for each in limits)]
        joined = with_second_columns(column, role, sheet, replace(LAYOUT, target=role), taken)
        results, on_cells = _results(sheet, joined.column, role)
        on_results = []
        unit = unit_of(column)
        if unit and unit != schema.units.get(schema.target):
            results = replace(results, y=scale.converted(results.y, unit))
            on_results.append(f"'{column.name}' is converted to {schema.units[schema.target]}.")
        if column.name != schema.target:
            on_results.append(f"'{column.name}' is taken as what was measured.")
        stated[READING], stated[SIDE] = results.y, results.censoring
        components, lacks_one = _largest_components(table, scale, role)
        if column.name not in table.columns:  # the missing component may have been the largest
            stated.loc[lacks_one & np.isfinite(results.y) & (results.censoring == 0), SIDE] = 1
        if len(under := np.flatnonzero(components > results.y * _ROUNDING)):
            stated.loc[under, READING] = components[under]
            stated.loc[under, SIDE] = results.censoring[under].clip(min=0)
            text = f"A component is larger than '{column.name}' on {table.name_lines(under)}"
            findings.append(caution(f"{text}, and is taken as the reading.", table.lines[under]))
        stated[WRITTEN] = np.where(results.column.given, results.column.text, "")
        findings += [*joined.findings, *on_cells, *map(detail, on_results)]
        findings += on_other_units(table, column)
    elif "charge" in sheet.roles:
        findings += on_larger_charges(table, sheet.column("charge"))
    return stated, findings


def measured_column(table: Table, schema: Schema, role: Role) -> Column | None:
    """The column of readings, or one made of the largest of their components."""
    named = schema.target if schema.target in table.columns else None
    found = [named] if named else candidates(table, role, schema.inputs)
    if len(found) > 1 and (alike := match_name(schema.target, found)):
        found = [alike]
    if len(found) > 1:
        remedy = "Keep one, and copy into it the readings that only the other has"
        remedy = f"Call the right one '{schema.target}'" if schema.target else remedy
        raise InputError(f"{quoted(found)} could each be what was measured. {remedy}.")
    directions = [names[0] for part in role.components if (names := candidates(table, part))]
    if len(set(directions)) == 3 and not set(found) - set(directions) and not named:
        return largest_component(table, directions, role)
    if found and has_fitting_unit(table.columns[found[0]], role):
        return table.columns[found[0]]
    return None


def vector_sums(table: Table, scale: LogScale) -> Floats:
    """In the records' unit; NaN where the table has none."""
    sums = replace(PPV, names=PPV.meanings[0].names)
    if scale.is_airblast or not (names := candidates(table, sums)):
        return np.full(len(table), np.nan)
    column = table.columns[names[0]]
    unit = unit_of(column)
    return scale.converted(column.numbers, unit) if unit else column.numbers


def _largest_components(table: Table, scale: LogScale, role: Role) -> tuple[Floats, Bools]:
    """In the records' unit, or NaN if the records are of one direction; and the rows with a gap."""
    largest, schema = np.full(len(table), np.nan), scale.schema
    columns = [
        table.columns[names[0]] for part in role.components if (names := candidates(table, part))
    ]
    lacks_one = np.any(
        [np.zeros(len(table), bool), *(np.isnan(c.amounts) for c in columns)], axis=0
    )
    if schema.meaning not in (None, "largest", "vector sum") or schema.target not in schema.units:
        return largest, lacks_one
    for column in columns:
        if (unit := unit_of(column)) and has_fitting_unit(column, role):
            largest = np.fmax(largest, scale.converted(np.abs(column.numbers), unit))
    return largest, lacks_one


def _results(sheet: Sheet, column: Column, role: Role) -> tuple[Results, list[Finding]]:
    """Unlike the records, these may all be bounds, or be missing."""
    table = sheet.table
    target = read_target(column, sheet, replace(LAYOUT, target=role))
    results = target.results
    floors = trigger_levels(sheet, results)
    y = np.where((results.censoring < 0) & np.isnan(results.y), floors, results.y)
    read = np.flatnonzero(np.isfinite(y) | (results.censoring != 0))
    results = replace(results, y=y)
    findings: list[Finding] = []
    if (results.censoring[read] == 0).any():
        levelled, findings = with_censoring_limits(results.take(read), None, role, table.take(read))
        y[read] = levelled.y
    return results, target.findings + findings


# JOINED verdicts: Rows that each have a limit of their own, and measured readings against their limits.

COMPLIES, EXCEEDS, UNDECIDED = "complies", "exceeds", "undecided"
_ROUNDING__verdicts = 1e-9  # so that 0.5 in/s meets 12.7 mm/s


def judged(readings: Floats, sides: Floats, limits: Floats) -> np.ndarray:
    """A reading that is only a bound complies or exceeds only where that is certain."""
    over = readings > limits * (1 + _ROUNDING__verdicts)
    at_least = readings >= limits * (1 - _ROUNDING__verdicts)
    complies = (sides <= 0) & np.isfinite(readings) & ~over
    exceeds = np.where(sides > 0, at_least, over & (sides == 0))
    return np.select([complies, exceeds], [COMPLIES, EXCEEDS], UNDECIDED).astype(object)


def with_own_limits(asked: Limit, texts: pd.Series, schema: Schema) -> list[tuple[Limit, Ints]]:
    """Each different limit, with the positions of the rows that have it."""
    found = []
    for text, rows in texts.groupby(texts.to_numpy(), sort=False).indices.items():
        try:
            found.append((asked.joined(read_limit(text or None, schema)), rows))
        except InputError as mistake:
            raise InputError(f"The limit of row {rows[0] + 1} is wrong. {mistake}") from None
    return found


@dataclass(frozen=True)
class StatedRows:
    """Planned rows, with the limit that was asked for and whatever each row states itself."""

    stated: pd.DataFrame
    limits: list[tuple[Limit, Ints]]

    @classmethod
    def of(cls, X: pd.DataFrame, schema: Schema, asked: Limit) -> Self:
        stated = _stated_in(X, schema).reindex(columns=list(STATED))
        return cls(stated, with_own_limits(asked, stated[LIMIT].astype(object).fillna(""), schema))

    def with_limit(self, limit: Limit, rows: Bools) -> Self:
        """With one more limit, on those rows alone."""
        parts = [
            part
            for own, at in self.limits
            for part in ((own.joined(limit), at[rows[at]]), (own, at[~rows[at]]))
        ]
        return replace(self, limits=[part for part in parts if len(part[1])])

    @property
    def any_limit(self) -> bool:
        return any(limit.clauses for limit, _ in self.limits)

    @property
    def other_limits(self) -> np.ndarray:
        """Each row's own on the other reading, airblast or vibration; empty where it has none."""
        return self.stated[OTHER_LIMIT].astype(object).fillna("").to_numpy()

    def values(self, distances: Floats, bands: Floats, outside: Bools) -> Floats:
        """Each row's limit; NaN where it has none."""
        values, own = np.empty(len(distances)), self.stated[FREQUENCY].to_numpy(dtype=float)
        for limit, rows in self.limits:
            planned = PlannedLimits.of(limit, distances[rows], bands[rows]).where(outside[rows])
            at_own = limit.at(distances[rows], own[rows])
            if limit.frequency:
                at_own = np.minimum(at_own, planned)
            values[rows] = np.where(np.isnan(own[rows]), planned, at_own)
        return np.where(np.isfinite(values), values, np.nan)

    def measured(self, limits: Floats) -> np.ndarray:
        """How each row's measured reading stands; empty where it has none, or no limit."""
        readings, sides = self.stated[[READING, SIDE]].to_numpy(dtype=float).T
        is_written = (self.stated[WRITTEN].astype(object).fillna("") != "").to_numpy()
        given = (is_written | np.isfinite(readings) | (np.abs(sides) > 0)) & np.isfinite(limits)
        return np.where(given, judged(readings, sides, limits), "")

    def findings(self, bands: Floats, outside: Bools, measure: str | None) -> list[Finding]:
        found, has_own = [], self.stated[FREQUENCY].notna().to_numpy()
        for limit, rows in self.limits:
            others = rows[~has_own[rows]]
            if limit.depends_on_frequency and len(others) < len(rows):
                found.append(detail("A row that gives a frequency is judged at that frequency."))
            found += on_frequencies(limit, bands[others], outside[others]) + limit.findings(measure)
            found += limit.conditions
        return list(dict.fromkeys(found))


def _stated_in(X: pd.DataFrame, schema: Schema) -> pd.DataFrame:
    """A file's rows come with these columns already read. A caller's table has them as written."""
    if any(name in X for name in STATED):
        return X.reset_index(drop=True)
    inputs = {*schema.inputs, *schema.roles}
    others = X.loc[:, [name not in inputs for name in X.columns] & ~X.columns.duplicated()]
    if not others.notna().any(axis=None):
        return pd.DataFrame(index=range(len(X)))
    table = read_matching_sheet(others, None, lambda table: table)
    stated, _ = read_stated(Sheet(table, {}), schema)
    if name := next((each for each in (schema.roles["charge"], "charge") if each in X), None):
        charges = pd.to_numeric(X.loc[:, ~X.columns.duplicated()][name], errors="coerce")
        written = charges.to_numpy(dtype=float)[table.lines - FIRST_LINE]
        column = Column.of_numbers(schema.roles["charge"], written)
        require_settled(on_larger_charges(table, column))
    return stated.set_axis(table.lines - FIRST_LINE).reindex(range(len(X)))
