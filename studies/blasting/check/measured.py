"""Reads a sheet of measured readings. Unlike the records, it loses no row for being odd."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd

from studies.blasting.limits.columns import (
    FREQUENCY,
    LIMIT,
    OTHER_LIMIT,
    READING,
    SIDE,
    STATED,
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
    heading: str
    meaning: str | None
    """What the readings are, such as `vector sum`."""
    X: pd.DataFrame
    """The inputs of the schema that the sheet was read with."""
    rows: pd.DataFrame
    """The first columns of `Compliance.readings`, and these that only the check itself uses:

    day, swapped_day
        Days from 1970. The second has the day and the month swapped, if their order is unsettled.
    monitor, blast_name
        The location as it is written, and the blast as a decision would name it.
    own_limit, vector_sum
        From the sheet's columns of those, if it has any.
    has_shot, untriggered
        Whether the distance and charge can be read, and whether vibration was below the trigger.
    """
    times: Floats
    """Each row's own date, with its time of day."""
    on_date_order: Finding | None
    """The open point on whether the day or the month comes first."""
    has_other_limits: bool
    """Whether the sheet has limits on the other quantity: airblast, or vibration."""
    findings: list[Finding]


def read_schema(
    source: Source, sheet: str | None, airblast: bool, known: Schema | None, decisions: Decisions
) -> Schema:
    """What the sheet's columns mean. Those that are `known` from a study keep its units."""

    def schema_of(table: Table) -> Schema:
        return _schema(with_settled_units(table, decisions), airblast, known)

    return read_matching_sheet(source, sheet, schema_of, CHOOSE_SHEET_BY_OPTION)


def read_measured(
    source: Source,
    scale: LogScale,
    sheet: str | None,
    receptors: Receptors | None,
    decisions: Decisions,
    asked_first: bool,
) -> Measured:
    """`scale` has the schema from `read_schema`. For `asked_first`, see `limit_columns`."""
    schema, layout = scale.schema, _layout(scale, receptors)
    planned = read_planned(source, schema, layout, sheet=sheet, decisions=decisions)
    table, dates, X = planned.sheet.table, planned.sheet.dates, planned.X
    stated, findings = read_stated(planned.sheet, schema, asked_first)
    stated = stated.reindex(columns=list(STATED))
    strict_layout = replace(LAYOUT, target=layout.target)
    findings += other_sheet_findings(planned.as_written, strict_layout, decisions)
    column = measured_column(table, schema, layout.target)
    assert column is not None  # `read_schema` found it

    has_shot = (X[[scale.distance, scale.charge]] > 0).all(axis=1).to_numpy(copy=True)
    if planned.problems:
        unread, why = np.array(list(planned.problems)), next(iter(planned.problems.values()))
        has_shot[unread] = False
        text = (
            f"The shot cannot be read on {table.name_lines(unread)} ({why}). Such a reading is "
            "compared with its limit, but not with the earlier blasts."
        )
        findings.append(detail(text, table.lines[unread]))
    times = dates.days if dates else np.full(len(table), np.nan)
    groups, blasts = _blasts(planned.sheet, layout, scale, X, np.floor(times))
    days = _filled_within(np.floor(times), groups)
    swapped, on_date_order = days, None
    if dates and dates.other_days is not None:
        swapped = np.where(np.isnan(dates.other_days), days, np.floor(dates.other_days))
        on_date_order = dates.ask_order(table)
    # The cells of a broken line may be in the wrong columns.
    readings = stated[READING].mask(np.isin(table.lines, list(table.broken)))
    meaning = _meaning(column, schema, layout.target)
    rows = {
        "line": table.lines,
        "date": as_dates(days),
        "blast": blasts,
        "distance": X[scale.distance],
        "charge": X[scale.charge],
        "reading": readings,
        "written": stated[WRITTEN],
        "side": stated[SIDE],
        "frequency": stated[FREQUENCY],
        "group": groups,
        "day": days,
        "swapped_day": swapped,
        "monitor": scale.locations(X).astype(object),
        "blast_name": np.array(planned.sheet.names_of(range(len(table))), dtype=object),
        "own_limit": stated[LIMIT].astype(object).fillna(""),
        "vector_sum": readings if meaning == "vector sum" else _vector_sums(table, scale),
        "has_shot": has_shot,
        "untriggered": scale.is_airblast and _is_untriggered(planned.sheet, schema),
    }
    return Measured(
        table.name,
        column.name,
        meaning,
        X,
        pd.DataFrame(rows),
        times,
        on_date_order,
        any(stated[OTHER_LIMIT].dropna()),
        planned.findings + findings,
    )


def as_dates(days: Floats) -> pd.Series:
    """Days from 1970 as text, such as 2026-03-31; NaN where there is none."""
    known = np.isfinite(days)
    dates = np.where(known, days, 0).astype("datetime64[D]").astype(str)
    return pd.Series(dates, dtype=object).where(known)


def _schema(table: Table, airblast: bool, known: Schema | None) -> Schema:
    role, rules = OVERPRESSURE if airblast else PPV, LAYOUT.rules()
    schema = known or Schema("", [], [], None, {}, {})
    roles = {each: name for each, name in schema.roles.items() if name in table.columns}
    table = with_unit_columns(rules.unfold(table, None, dict(roles)).table)
    is_studied = known is not None and LogScale(known).is_airblast == airblast
    if not is_studied:
        schema = replace(schema, target="", meaning=None)
    if (column := measured_column(table, schema, role)) is None:
        name = schema.target or ("Airblast (dB)" if airblast else "PPV (mm/s)")
        raise NoReadingsError(
            f"{table.name} has no column of {role.label}. Call it '{name}'; it has "
            f"{quoted(table.columns)}."
        )
    for each in LAYOUT.roles:
        taken = [*roles.values(), *candidates(table, LAYOUT.group)]
        if each.name not in roles and (found := candidates(table, each, taken)):
            roles[each.name] = found[0]
    sheet = rules.complete(Sheet(table, with_partners(roles, LAYOUT)), {})
    added = {each: name for each, name in sheet.roles.items() if each not in schema.roles}
    units = {name: unit_of(sheet.column(each)) for each, name in added.items()}
    if not is_studied:
        schema, units[column.name] = replace(schema, target=column.name), unit_of(column)
    roles = {"distance": "Distance", "charge": "Charge"} | schema.roles | added
    if "distance" not in schema.roles | added:  # the receptors' coordinates may yet give it
        in_feet = units.get(added.get("shot_easting", "")) == "ft" or unit_of(column) == "in/s"
        units["Distance"] = "ft" if in_feet else "m"
    texts = [added["location"]] if "location" in added else []
    if not sheet.roles:  # `read_planned` needs an input, even in a sheet of only dates and readings
        texts = [*table.columns][:1]
    texts = [name for name in texts if name not in schema.inputs]
    return replace(
        schema,
        inputs=list(dict.fromkeys([*schema.inputs, *roles.values(), *texts])),
        text_inputs=[*schema.text_inputs, *texts],
        roles=roles,
        units={name: unit for name, unit in units.items() if unit} | schema.units,
    )


def _layout(scale: LogScale, receptors: Receptors | None) -> Layout:
    """A reading needs no distance or charge, and the receptors may give its monitor's place."""
    roles = tuple(replace(role, required=False) for role in LAYOUT.roles)
    layout = replace(LAYOUT, target=OVERPRESSURE if scale.is_airblast else PPV, roles=roles)
    if not receptors:
        return layout
    points = np.column_stack([receptors.points, receptors.levels])
    places = zip(receptors.names, points / receptors.metres_per_unit, strict=True)
    return replace(layout, rules=partial(BlastRules, dict(places), receptors.grid_unit))


def _meaning(column: Column, schema: Schema, role: Role) -> str | None:
    if column.name == schema.target and schema.meaning:
        return schema.meaning
    heading = heading_of(column)
    return next((each.name for each in role.meanings if heading.rank(each) is not None), None)


def _vector_sums(table: Table, scale: LogScale) -> Floats:
    """In the records' unit; NaN if the sheet has no column of them."""
    names = candidates(table, replace(PPV, names=PPV.meanings[0].names))
    if scale.is_airblast or not names:
        return np.full(len(table), np.nan)
    column = table.columns[names[0]]
    return scale.converted(column.numbers, unit) if (unit := unit_of(column)) else column.numbers


def _is_untriggered(sheet: Sheet, schema: Schema) -> Bools:
    if not (names := candidates(sheet.table, PPV, schema.inputs)):
        return np.zeros(len(sheet.table), dtype=bool)
    return read_target(sheet.table.columns[names[0]], sheet, LAYOUT).results.censoring < 0


def _blasts(
    sheet: Sheet, layout: Layout, scale: LogScale, X: pd.DataFrame, days: Floats
) -> tuple[Ints, np.ndarray]:
    """Each row's blast as a number, and as it is written."""
    names = [scale.schema.group or "", *candidates(sheet.table, layout.group)]
    if name := next((each for each in names if each in sheet.table.columns), None):
        # A row that names no blast belongs to the only blast of its day, if there was just one.
        column = sheet.table.columns[name]
        filled = _filled_within(np.array(column.labels, dtype=object), days)
        cells = np.where(pd.isna(column.labels) & pd.notna(filled), filled, column.cells)
        table = sheet.table.with_column(replace(column, cells=cells))
        return recorded_groups(replace(sheet, table=table), layout)[0], labels(table.columns[name])
    # With no names, a blast is a day's readings or a run of one charge, until a monitor recurs.
    charges, locations, unnamed = X[scale.charge], scale.locations(X), np.full(len(X), np.nan)
    loads = pd.factorize(charges.ffill())[0]
    times = factorize_rows([sheet.dates.keys]) if sheet.dates else number_runs(loads)
    if locations.notna().any():
        recurrences = locations.groupby([times, locations.fillna("")]).cumcount()
        return factorize_rows([times, recurrences.to_numpy()]), unnamed
    return factorize_rows([times, loads]) if charges.notna().any() else np.arange(len(X)), unnamed


def _filled_within(values: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Fill each missing value from the other rows of its group, if those all agree."""
    series = pd.Series(values, dtype=values.dtype)
    by_group = series.groupby(groups)
    agreed = by_group.transform("first").where(by_group.transform("nunique") == 1)
    return series.where(series.notna(), agreed).to_numpy()
