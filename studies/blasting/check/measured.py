"""Reads a sheet of measured readings to check. Unlike in a study's records, no row is dropped.

A quantity is vibration or airblast. A schema says what each column means, and its `target` is the
column of readings. A role is such a meaning, as `distance` is. A shot is a distance and a charge.
The primary quantity is the one that the user asked about. A decision is an entry in site.toml.
"""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd

from studies.blasting.limits.columns import (
    CENSORING,
    FREQUENCY,
    LIMIT,
    OTHER_LIMIT,
    READING,
    WRITTEN,
    measured_column,
    read_stated,
)
from studies.blasting.model.scale import LogScale
from studies.blasting.reading.headings import OVERPRESSURE, PPV
from studies.blasting.reading.layout import LAYOUT
from studies.blasting.reading.rules import BlastRules
from studies.blasting.receptors import Receptors, Source
from studies.findings import Decisions, Finding, detail, quoted
from studies.records.columns import factorize_rows, heading_of, labels, number_runs, unit_of
from studies.records.groups import recorded_groups
from studies.records.layout import Layout, Role
from studies.records.other_results import other_sheet_findings
from studies.records.planned import read_planned
from studies.records.records import Schema
from studies.records.results import read_target
from studies.records.roles import candidates, with_partners
from studies.records.sheet import Sheet
from studies.records.tidying import with_settled_units, with_unit_columns
from wrf.errors import InputError
from wrf.tables.reading import CHOOSE_SHEET_BY_OPTION, read_matching_sheet
from wrf.tables.table import Column, Table
from wrf.typing import Bools, Floats, Ints


class NoReadingsError(InputError):
    """The sheet has no column of the quantity that is asked about."""


@dataclass(frozen=True)
class Measured:
    """The readings of one quantity."""

    source: str
    """The name of the file."""
    heading: str
    """The heading of the column of readings."""
    measure: str | None
    """What the readings are, such as `vector sum`."""
    X: pd.DataFrame
    """Each row's distance, charge and other inputs of the site model."""
    rows: pd.DataFrame
    """A row for each reading. The columns whose names do not explain them are:

    written, censoring, group
        The cell's text; −1 below the trigger, +1 if the true value may be higher, or else 0; and
        the blast's index.
    day, swapped_day
        Days from 1970. The second has the day and the month swapped, if their order is unsettled.
    monitor, blast_name
        The location as it is written, and the name by which a decision refers to the blast.
    row_limit, vector_sum
        The row's limit as text, and its vector sum, if the sheet has such columns.
    has_shot, untriggered
        Whether the distance and charge can be read, and whether vibration was below the trigger.
    """
    times: Floats
    """Each row's date as written, in days from 1970. The fraction is the time of day."""
    date_order_question: Finding | None
    """The question for the user of whether the day or the month comes first, if that is unclear."""
    has_other_limits: bool
    """Whether the sheet has limits on the other quantity: airblast, or vibration."""
    findings: list[Finding]


def read_schema(
    source: Source,
    sheet: str | None,
    is_airblast: bool,
    known_schema: Schema | None,
    decisions: Decisions,
) -> Schema:
    """What the sheet's columns mean. Columns in a study's `known_schema` keep their units."""

    def schema_of(table: Table) -> Schema:
        return _schema(with_settled_units(table, decisions), is_airblast, known_schema)

    return read_matching_sheet(source, sheet, schema_of, CHOOSE_SHEET_BY_OPTION)


def read_measured(
    source: Source,
    scale: LogScale,
    sheet: str | None,
    receptors: Receptors | None,
    decisions: Decisions,
    is_primary_quantity: bool,
) -> Measured:
    """`scale` has the schema from `read_schema`.

    A column of limits whose heading names no quantity is taken to be for the primary quantity.
    """
    schema, layout = scale.schema, _layout(scale, receptors)
    parsed = read_planned(source, schema, layout, sheet=sheet, decisions=decisions)
    table, dates, X = parsed.sheet.table, parsed.sheet.dates, parsed.X
    # `stated` has each row's reading, frequency and limits.
    stated, findings = read_stated(parsed.sheet, schema, is_primary_quantity)
    study_layout = replace(LAYOUT, target=layout.target)
    findings += other_sheet_findings(parsed.as_written, study_layout, decisions)
    column = measured_column(table, schema, layout.target)
    assert column is not None  # `read_schema` found it

    has_shot = (X[[scale.distance, scale.charge]] > 0).all(axis=1).to_numpy(copy=True)
    if parsed.problems:
        unread_rows, why = np.array(list(parsed.problems)), next(iter(parsed.problems.values()))
        has_shot[unread_rows] = False
        text = (
            f"The shot cannot be read on {table.name_lines(unread_rows)} ({why}). Such a reading "
            "is compared with its limit, but not with the earlier blasts."
        )
        findings.append(detail(text, table.lines[unread_rows]))
    times = dates.days if dates else np.full(len(table), np.nan)
    groups, blast_labels = _blasts(parsed.sheet, layout, scale, X, np.floor(times))
    days = _filled_within(np.floor(times), groups)
    swapped_days, date_order_question = days, None
    if dates and dates.other_days is not None:
        swapped_days = np.where(np.isnan(dates.other_days), days, np.floor(dates.other_days))
        date_order_question = dates.ask_order(table)
    # A line is broken if its cells cannot be matched to the columns. Its reading is not trusted.
    readings = stated[READING].mask(np.isin(table.lines, list(table.broken)))
    measure = _measure_of(column, schema, layout.target)
    rows = {
        "line": table.lines,
        "date": as_dates(days),
        "blast": blast_labels,
        "distance": X[scale.distance],
        "charge": X[scale.charge],
        "reading": readings,
        "written": stated[WRITTEN],
        "censoring": stated[CENSORING],
        "frequency": stated[FREQUENCY],
        "group": groups,
        "day": days,
        "swapped_day": swapped_days,
        "monitor": scale.locations(X).astype(object),
        "blast_name": np.array(parsed.sheet.names_of(range(len(table))), dtype=object),
        "row_limit": stated[LIMIT],
        "vector_sum": readings if measure == "vector sum" else _vector_sums(table, column, scale),
        "has_shot": has_shot,
        "untriggered": scale.is_airblast and _is_untriggered(parsed.sheet, schema),
    }
    return Measured(
        table.name,
        column.name,
        measure,
        X,
        pd.DataFrame(rows),
        times,
        date_order_question,
        any(stated[OTHER_LIMIT]),
        parsed.findings + findings,
    )


def as_dates(days: Floats) -> pd.Series:
    """Days from 1970 as text, such as 2026-03-31; NaN where there is none."""
    is_dated = np.isfinite(days)
    dates = np.where(is_dated, days, 0).astype("datetime64[D]").astype(str)
    return pd.Series(dates, dtype=object).where(is_dated)


def _schema(table: Table, is_airblast: bool, known_schema: Schema | None) -> Schema:
    """The study's `known_schema`, if any, with this quantity's target and the roles that only the
    sheet has."""
    target_role = OVERPRESSURE if is_airblast else PPV
    reading_rules = LAYOUT.rules()
    schema = known_schema or Schema("", [], [], None, {}, {})
    roles = {role: name for role, name in schema.roles.items() if name in table.columns}
    # A sheet with a column for each monitor is unfolded to a row for each reading.
    table = with_unit_columns(reading_rules.unfold(table, None, dict(roles)).table)
    if not known_schema or LogScale(known_schema).is_airblast != is_airblast:
        schema = replace(schema, target="", meaning=None)
    if (column := measured_column(table, schema, target_role)) is None:
        name = schema.target or ("Airblast (dB)" if is_airblast else "PPV (mm/s)")
        raise NoReadingsError(
            f"{table.name} has no column of {target_role.label}. Call it '{name}'; it has "
            f"{quoted(table.columns)}."
        )
    for each in LAYOUT.roles:
        used_headings = [*roles.values(), *candidates(table, LAYOUT.group)]
        if each.name not in roles and (headings := candidates(table, each, used_headings)):
            roles[each.name] = headings[0]
    # This adds the columns that follow from others, as the distance does from coordinates.
    sheet = reading_rules.complete(Sheet(table, with_partners(roles, LAYOUT)), {})
    added_roles = {role: name for role, name in sheet.roles.items() if role not in schema.roles}
    units = {name: unit_of(sheet.column(role)) for role, name in added_roles.items()}
    if not schema.target:
        units[column.name] = unit_of(column)
    if "distance" not in schema.roles | added_roles:  # the receptors' coordinates may yet give it
        grid_unit = units.get(added_roles.get("shot_easting", ""))
        units["Distance"] = "ft" if grid_unit == "ft" or unit_of(column) == "in/s" else "m"
    # Every schema has a distance and a charge, even if the sheet has no such columns.
    roles = {"distance": "Distance", "charge": "Charge"} | schema.roles | added_roles
    text_inputs = [added_roles["location"]] if "location" in added_roles else []
    if not sheet.roles:  # `read_planned` needs an input, even in a sheet of only dates and readings
        text_inputs = [*table.columns][:1]
    text_inputs = [name for name in text_inputs if name not in schema.inputs]
    return replace(
        schema,
        target=schema.target or column.name,
        inputs=list(dict.fromkeys([*schema.inputs, *roles.values(), *text_inputs])),
        text_inputs=[*schema.text_inputs, *text_inputs],
        roles=roles,
        units={name: unit for name, unit in units.items() if unit} | schema.units,
    )


def _layout(scale: LogScale, receptors: Receptors | None) -> Layout:
    """The layout for a check: no input is required, and receptors supply monitors' coordinates."""
    roles = tuple(replace(role, required=False) for role in LAYOUT.roles)
    layout = replace(LAYOUT, target=OVERPRESSURE if scale.is_airblast else PPV, roles=roles)
    if not receptors:
        return layout
    points = np.column_stack([receptors.points, receptors.levels])
    points_by_name = dict(zip(receptors.names, points / receptors.metres_per_unit, strict=True))
    return replace(layout, rules=partial(BlastRules, points_by_name, receptors.coordinate_unit))


def _measure_of(column: Column, schema: Schema, role: Role) -> str | None:
    """Which measure the column holds, such as `largest` or `vector sum`, if that is known."""
    if column.name == schema.target and schema.meaning:
        return schema.meaning
    heading = heading_of(column)
    return next((each.name for each in role.meanings if heading.rank(each) is not None), None)


def _vector_sums(table: Table, reading_column: Column, scale: LogScale) -> Floats:
    """In the records' unit; NaN if the sheet has none. With no unit, they take the readings'."""
    vector_sum = next(each for each in PPV.meanings if each.name == "vector sum")
    headings = candidates(table, replace(PPV, names=vector_sum.names))
    if scale.is_airblast or not headings:
        return np.full(len(table), np.nan)
    column = table.columns[headings[0]]
    unit = unit_of(column) or unit_of(reading_column)
    return scale.converted(column.numbers, unit) if unit else column.numbers


def _is_untriggered(sheet: Sheet, schema: Schema) -> Bools:
    """Whether each row's vibration was below the trigger."""
    if not (headings := candidates(sheet.table, PPV, schema.inputs)):
        return np.zeros(len(sheet.table), dtype=bool)
    return read_target(sheet.table.columns[headings[0]], sheet, LAYOUT).results.censoring < 0


def _blasts(
    sheet: Sheet, layout: Layout, scale: LogScale, X: pd.DataFrame, days: Floats
) -> tuple[Ints, np.ndarray]:
    """The index of each row's blast, and the blast's name as written, or NaN."""
    headings = [scale.schema.group or "", *candidates(sheet.table, layout.group)]
    if heading := next((each for each in headings if each in sheet.table.columns), None):
        # A row that names no blast belongs to the only blast of its day, if there was just one.
        column = sheet.table.columns[heading]
        filled_names = _filled_within(np.array(column.labels, dtype=object), days)
        is_filled = pd.isna(column.labels) & pd.notna(filled_names)
        cells = np.where(is_filled, filled_names, column.cells)
        table = sheet.table.with_column(replace(column, cells=cells))
        groups = recorded_groups(replace(sheet, table=table), layout)[0]
        return groups, labels(table.columns[heading])
    # With no names, a blast is the readings of one date or, with no dates, consecutive rows of one
    # charge. A second reading from the same monitor begins another blast, and with no monitors so
    # does another charge. With neither monitors nor charges, each row is a blast.
    charges, locations, no_names = X[scale.charge], scale.locations(X), np.full(len(X), np.nan)
    charge_codes = pd.factorize(charges.ffill())[0]
    time_codes = factorize_rows([sheet.dates.keys]) if sheet.dates else number_runs(charge_codes)
    if locations.notna().any():
        recurrences = locations.groupby([time_codes, locations.fillna("")]).cumcount()
        return factorize_rows([time_codes, recurrences.to_numpy()]), no_names
    if charges.notna().any():
        return factorize_rows([time_codes, charge_codes]), no_names
    return np.arange(len(X)), no_names


def _filled_within(values: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Fill each missing value from the other rows of its group, if those all agree."""
    series = pd.Series(values, dtype=values.dtype)
    by_group = series.groupby(groups)
    agreed_values = by_group.transform("first").where(by_group.transform("nunique") == 1)
    return series.where(series.notna(), agreed_values).to_numpy()
