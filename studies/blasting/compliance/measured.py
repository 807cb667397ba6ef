"""A file of measured readings. Unlike the records, it loses no row for being odd or incomplete."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd

from studies.blasting.layout import (
    CHARGE,
    DISTANCE,
    HOLES_PER_DELAY,
    LAYOUT,
    LOCATION,
    OVERPRESSURE,
    PPV,
)
from studies.blasting.limits.stated import (
    OTHER_LIMIT,
    READING,
    SIDE,
    STATED,
    measured_column,
    read_stated,
    vector_sums,
)
from studies.blasting.reading.rules import BlastRules
from studies.blasting.readings import Logs
from studies.blasting.receptors import Receptors, Source
from studies.findings import Decisions, Finding, detail
from studies.records.dates import Dates
from studies.records.groups import find_groups, find_runs, same_rows
from studies.records.layout import Layout, Role
from studies.records.model import Schema
from studies.records.other_sheets import on_other_sheets
from studies.records.planned import read_planned
from studies.records.results import read_target
from studies.records.roles import Cast, candidates, heading_of, quoted, with_partners
from studies.records.rules import Results, Sheet
from studies.records.values import labels, unit_of, with_settled_units, with_unit_columns
from wrf.data.arrays import Bools, Floats, Ints
from wrf.errors import InputError
from wrf.tables.reading import BY_OPTION, understand_table
from wrf.tables.table import Column, Table


class NoReadingsError(InputError):
    """The file has no column of the reading that is asked about."""


@dataclass(frozen=True)
class Measured:
    source: str
    column: str
    """The heading of the readings."""
    meaning: str | None
    """What they are, such as `vector sum`."""
    X: pd.DataFrame
    """The inputs of the schema that it was read with."""
    stated: pd.DataFrame
    """See `studies.blasting.limits.stated`."""
    sums: Floats
    """Each row's vector sum, where the file has a column of them."""
    lines: Ints
    days: Floats
    other_days: Floats
    """With the day and the month the other way round, while it is open which comes first."""
    on_order: Finding | None
    """The open point on that."""
    blasts: Ints
    blast_labels: np.ndarray
    """As written; NaN where there is none."""
    blast_names: np.ndarray
    """As a decision names them."""
    locations: np.ndarray
    complete: Bools
    """The rows whose shot can be read, so that a model can say what it expected."""
    untriggered: Bools
    """The rows whose vibration was below the trigger."""
    has_other_limits: bool
    """Whether the file has limits on the other reading: airblast, or vibration."""
    findings: list[Finding]


def read_schema(
    source: Source, sheet: str | None, airblast: bool, known: Schema | None, decisions: Decisions
) -> Schema:
    """What the file's columns mean. Those that are `known`, from a study, keep its units."""
    return understand_table(
        source,
        sheet,
        lambda table: _schema(with_settled_units(table, decisions), airblast, known),
        BY_OPTION,
    )


def _schema(table: Table, airblast: bool, known: Schema | None) -> Schema:
    role, rules = OVERPRESSURE if airblast else PPV, LAYOUT.rules()
    schema = known or Schema("", [], [], None, {}, {})
    named = {each: name for each, name in schema.roles.items() if name in table.columns}
    table = with_unit_columns(rules.unfold(table, None, named).table)
    is_studied = known is not None and Logs(known).is_airblast == airblast
    if not is_studied:
        schema = replace(schema, target="", meaning=None)
    if (column := measured_column(table, schema, role)) is None:
        name = schema.target or ("Airblast (dB)" if airblast else "PPV (mm/s)")
        raise NoReadingsError(
            f"{table.name} has no column of {role.label}. Call it '{name}'; it has "
            f"{quoted(table.columns)}."
        )
    roles = dict(named)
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
    if "distance" not in schema.roles | added:  # the receptors may yet give it
        in_feet = units.get(added.get("shot_easting", "")) == "ft" or unit_of(column) == "in/s"
        units["Distance"] = "ft" if in_feet else "m"
    # A table of planned rows must have some input, and this one may have only dates and readings.
    texts = [added["location"]] if "location" in added else [] if sheet.roles else [*table.columns]
    texts = [name for name in texts[:1] if name not in schema.inputs]
    return replace(
        schema,
        inputs=list(dict.fromkeys([*schema.inputs, *roles.values(), *texts])),
        text_inputs=[*schema.text_inputs, *texts],
        roles=roles,
        units={name: unit for name, unit in units.items() if unit} | schema.units,
    )


def read_measured(
    source: Source,
    logs: Logs,
    sheet: str | None,
    receptors: Receptors | None,
    decisions: Decisions,
    asked_first: bool,
) -> Measured:
    """`logs` has the schema from `read_schema`. For `asked_first`, see `limit_columns`."""
    schema, layout = logs.schema, _layout(logs, receptors)
    planned = read_planned(source, schema, layout, sheet=sheet, decisions=decisions)
    table, X = planned.sheet.table, planned.X
    stated, findings = read_stated(planned.sheet, schema, asked_first)
    findings += on_other_sheets(
        planned.as_written, replace(LAYOUT, target=layout.target), decisions
    )
    stated = stated.reindex(columns=list(STATED))
    broken = np.isin(table.lines, list(table.broken))
    stated.loc[broken, READING] = np.nan  # its cells may be in the wrong columns
    column = measured_column(table, schema, layout.target)
    assert column is not None  # `read_schema` found it

    complete = (X[[logs.distance, logs.charge]] > 0).all(axis=1).to_numpy(copy=True)
    complete[list(planned.problems)] = False
    if planned.problems:
        rows, why = np.array(list(planned.problems)), next(iter(planned.problems.values()))
        text = (
            f"The shot cannot be read on {table.name_lines(rows)} ({why}). Such a reading is "
            "compared with its limit, but not with the earlier blasts."
        )
        findings.append(detail(text, table.lines[rows]))
    named = [schema.group or "", *candidates(table, layout.group)]
    group = next((name for name in named if name in table.columns), None)
    cast, dates = Cast(None, [], planned.sheet.roles, group, []), planned.sheet.dates
    blank = np.full(len(table), np.nan)
    days, locations = dates.days if dates else blank, logs.locations(X)
    other_days, on_order = days, None
    if dates and dates.other_days is not None:
        other_days, on_order = dates.other_days, dates.ask_order(table)
    if group:
        table = _with_blasts_of_the_day(table, group, days)
        blasts = _named_blasts(table, cast, layout, dates)
    else:
        blasts = _unnamed_blasts(dates, X[logs.charge], locations)
    return Measured(
        table.name,
        column.name,
        _meaning(column, schema, layout.target),
        X,
        stated,
        vector_sums(table, logs),
        table.lines,
        days,
        other_days,
        on_order,
        blasts,
        labels(table.columns[group]) if group else blank,
        np.array(planned.sheet.names_of(range(len(table))), dtype=object),
        locations.to_numpy(),
        complete,
        _untriggered(planned.sheet, schema) if logs.is_airblast else stated[SIDE].to_numpy() < 0,
        any(stated[OTHER_LIMIT].dropna()),
        planned.findings + findings,
    )


def _layout(logs: Logs, receptors: Receptors | None) -> Layout:
    """A reading can be judged without its distance or its charge."""
    roles = tuple(replace(role, required=False) for role in LAYOUT.roles)
    layout = replace(LAYOUT, target=OVERPRESSURE if logs.is_airblast else PPV, roles=roles)
    if not receptors:
        return layout
    points = np.column_stack([receptors.points, receptors.levels])
    places = zip(receptors.names, points / receptors.metres_per_unit, strict=True)
    known = (PPV, OVERPRESSURE, DISTANCE, LOCATION, CHARGE, HOLES_PER_DELAY)
    return replace(layout, rules=partial(BlastRules, *known, dict(places), receptors.grid_unit))


def _meaning(column: Column, schema: Schema, role: Role) -> str | None:
    if column.name == schema.target and schema.meaning:
        return schema.meaning
    heading = heading_of(column)
    return next((each.name for each in role.meanings if heading.rank(each) is not None), None)


def _untriggered(sheet: Sheet, schema: Schema) -> Bools:
    names = candidates(sheet.table, PPV, schema.inputs)
    if not names:
        return np.zeros(len(sheet.table), dtype=bool)
    return read_target(sheet.table.columns[names[0]], sheet, LAYOUT).results.censoring < 0


def _with_blasts_of_the_day(table: Table, group: str, days: Floats) -> Table:
    """A row that names no blast is of the only one that was fired on its day."""
    column = table.columns[group]
    by_day = pd.Series(column.labels, dtype=object).groupby(np.floor(days))
    only = by_day.transform("first").where(by_day.transform("nunique") == 1)
    cells = np.where(pd.isna(column.labels) & only.notna(), only, column.cells)
    return table.with_column(replace(column, cells=cells))


def _named_blasts(table: Table, cast: Cast, layout: Layout, dates: Dates | None) -> Ints:
    # With results that all differ, two blasts that read alike are not taken for one.
    distinct = np.arange(len(table), dtype=float)
    results = Results(Column.of_numbers("row", distinct), distinct, np.zeros(len(table), int))
    return find_groups(table, cast, layout, list(cast.roles.values()), dates, results)[0]


def _unnamed_blasts(dates: Dates | None, charges: pd.Series, locations: pd.Series) -> Ints:
    """A day's readings, or a run of one charge, until a monitor is read again."""
    loads = pd.factorize(charges.ffill())[0]
    times = same_rows([dates.keys]) if dates else find_runs(loads)
    if locations.isna().all():
        return same_rows([times, loads]) if charges.notna().any() else np.arange(len(times))
    again = locations.groupby([times, locations.fillna("")]).cumcount()
    return same_rows([times, again.to_numpy()])
