"""A file of measured readings. Unlike the records, it loses no row for being odd or incomplete."""

from bisect import bisect_right
from dataclasses import dataclass, replace
from datetime import date
from functools import partial
from typing import Self, TypeAlias

import numpy as np
import pandas as pd

from studies.blasting.limits.stated import (
    OTHER_LIMIT,
    READING,
    SIDE,
    STATED,
    measured_column,
    read_stated,
    vector_sums,
)
from studies.blasting.model.scale import LogScale
from studies.blasting.reading.headings import (
    BLAST,
    CHARGE,
    DISTANCE,
    HOLES_PER_DELAY,
    LAYOUT,
    LOCATION,
    OVERPRESSURE,
    PPV,
)
from studies.blasting.reading.rules import BlastRules
from studies.blasting.receptors import Receptors, Source
from studies.findings import Decisions, Finding, detail, quoted
from studies.records.columns import (
    factorize_rows,
    heading_of,
    labels,
    number_runs,
    unit_of,
    with_settled_units,
    with_unit_columns,
)
from studies.records.groups import recorded_groups
from studies.records.layout import Layout, Role
from studies.records.planned import read_planned
from studies.records.reading import other_sheet_findings
from studies.records.records import Schema
from studies.records.results import read_target
from studies.records.roles import candidates, with_partners
from studies.records.sheet import Dates, Sheet
from studies.records.time_order import far_date_ambiguity
from wrf.errors import InputError
from wrf.tables.reading import CHOOSE_SHEET_BY_OPTION, read_matching_sheet
from wrf.tables.table import Column, Table
from wrf.typing import Bools, Floats, Ints

# JOINED measured: A file of measured readings. Unlike the records, it loses no row for being odd or incomplete.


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
    return read_matching_sheet(
        source,
        sheet,
        lambda table: _schema(with_settled_units(table, decisions), airblast, known),
        CHOOSE_SHEET_BY_OPTION,
    )


def _schema(table: Table, airblast: bool, known: Schema | None) -> Schema:
    role, rules = OVERPRESSURE if airblast else PPV, LAYOUT.rules()
    schema = known or Schema("", [], [], None, {}, {})
    named = {each: name for each, name in schema.roles.items() if name in table.columns}
    table = with_unit_columns(rules.unfold(table, None, named).table)
    is_studied = known is not None and LogScale(known).is_airblast == airblast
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
    scale: LogScale,
    sheet: str | None,
    receptors: Receptors | None,
    decisions: Decisions,
    asked_first: bool,
) -> Measured:
    """`scale` has the schema from `read_schema`. For `asked_first`, see `limit_columns`."""
    schema, layout = scale.schema, _layout(scale, receptors)
    planned = read_planned(source, schema, layout, sheet=sheet, decisions=decisions)
    table, X = planned.sheet.table, planned.X
    stated, findings = read_stated(planned.sheet, schema, asked_first)
    findings += other_sheet_findings(
        planned.as_written, replace(LAYOUT, target=layout.target), decisions
    )
    stated = stated.reindex(columns=list(STATED))
    broken = np.isin(table.lines, list(table.broken))
    stated.loc[broken, READING] = np.nan  # its cells may be in the wrong columns
    column = measured_column(table, schema, layout.target)
    assert column is not None  # `read_schema` found it

    complete = (X[[scale.distance, scale.charge]] > 0).all(axis=1).to_numpy(copy=True)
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
    dates = planned.sheet.dates
    blank = np.full(len(table), np.nan)
    days, locations = dates.days if dates else blank, scale.locations(X)
    other_days, on_order = days, None
    if dates and dates.other_days is not None:
        other_days, on_order = dates.other_days, dates.ask_order(table)
    if group:
        table = _with_blasts_of_the_day(table, group, days)
        blasts = recorded_groups(replace(planned.sheet, table=table), layout)[0]
    else:
        blasts = _unnamed_blasts(dates, X[scale.charge], locations)
    return Measured(
        table.name,
        column.name,
        _meaning(column, schema, layout.target),
        X,
        stated,
        vector_sums(table, scale),
        table.lines,
        days,
        other_days,
        on_order,
        blasts,
        labels(table.columns[group]) if group else blank,
        np.array(planned.sheet.names_of(range(len(table))), dtype=object),
        locations.to_numpy(),
        complete,
        _untriggered(planned.sheet, schema) if scale.is_airblast else stated[SIDE].to_numpy() < 0,
        any(stated[OTHER_LIMIT].dropna()),
        planned.findings + findings,
    )


def _layout(scale: LogScale, receptors: Receptors | None) -> Layout:
    """A reading can be judged without its distance or its charge."""
    roles = tuple(replace(role, required=False) for role in LAYOUT.roles)
    layout = replace(LAYOUT, target=OVERPRESSURE if scale.is_airblast else PPV, roles=roles)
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


def _unnamed_blasts(dates: Dates | None, charges: pd.Series, locations: pd.Series) -> Ints:
    """A day's readings, or a run of one charge, until a monitor is read again."""
    loads = pd.factorize(charges.ffill())[0]
    times = factorize_rows([dates.keys]) if dates else number_runs(loads)
    if locations.isna().all():
        return factorize_rows([times, loads]) if charges.notna().any() else np.arange(len(times))
    again = locations.groupby([times, locations.fillna("")]).cumcount()
    return factorize_rows([times, again.to_numpy()])


# JOINED period: Which rows are of the period that is checked, and which may be.

Day: TypeAlias = date | str | None

UNDATED, SWAPPED = "no date can be read", "day and month may be either way round"
UNLIKE_ITS_BLAST, OUT_OF_ORDER = "the date is not the blast's", "the date is out of order"
ODD_DATE = far_date_ambiguity(BLAST)

_IN_ORDER = 0.7
"""The share of its rows that must be in order of date, for a sheet to be kept in that order."""
_LONG_GAP = 60
"""In days. The first or the last date, if it lies that far from the rest, may be mistyped."""


@dataclass(frozen=True)
class Period:
    """The first and the last day, counted from 1970; infinite where none is given."""

    start: float = -np.inf
    end: float = np.inf

    @classmethod
    def of(cls, start: Day, end: Day) -> Self:
        return cls(_day_number(start, -np.inf), _day_number(end, np.inf))

    @property
    def is_chosen(self) -> bool:
        return bool(np.isfinite([self.start, self.end]).any())

    def has(self, days: Floats) -> Bools:
        return (days >= self.start) & (days <= self.end)

    def within(self, days: Floats) -> Self:
        """With each end that was not given taken from these days."""
        known = days[self.has(days)]
        if not len(known):
            return self
        start = self.start if np.isfinite(self.start) else known.min()
        return type(self)(start, self.end if np.isfinite(self.end) else known.max())


def as_dates(days: Floats) -> pd.Series:
    """Such as 2026-03-31; NaN where there is none."""
    known = np.isfinite(days)
    dates = np.where(known, days, 0).astype("datetime64[D]").astype(str)
    return pd.Series(dates, dtype=object).where(known)


def days_of(measured: Measured) -> Floats:
    """Each row's day. One that has none takes its blast's, if the other rows agree on that."""
    days = pd.Series(np.floor(measured.days))
    by_blast = days.groupby(measured.blasts)
    agreed = by_blast.transform("first").where(by_blast.transform("nunique") == 1)
    return days.fillna(agreed).to_numpy()


def place_rows(
    measured: Measured, period: Period, decisions: Decisions
) -> tuple[Bools, np.ndarray]:
    """The rows that are surely of the period; and for each row that may be, why that is unsure."""
    days, why = days_of(measured), np.full(len(measured.days), "", dtype=object)
    if not period.is_chosen:
        return np.ones(len(days), dtype=bool), why
    if np.isnan(days).all():
        raise InputError(f"{measured.source} has no dates, so leave out --from and --to.")
    inside, dated = period.has(days), np.isfinite(days)
    earliest, latest = _possible_days(days, measured.blast_labels)
    why[~inside & (latest >= period.start) & (earliest <= period.end)] = OUT_OF_ORDER
    share = pd.Series(np.where(dated, inside, np.nan)).groupby(measured.blasts).transform("mean")
    why[np.where(inside, share <= 0.5, share >= 0.5)] = UNLIKE_ITS_BLAST
    why[pd.notna(np.array(ODD_DATE.meanings_for(decisions, measured.blast_names)))] = ""
    other_days = np.where(np.isnan(measured.other_days), days, np.floor(measured.other_days))
    why[inside != period.has(other_days)] = SWAPPED
    why[~dated] = UNDATED
    return inside & (why == ""), why


def _day_number(day: Day, default: float) -> float:
    if day is None:
        return default
    try:
        given = date.fromisoformat(day) if isinstance(day, str) else day
    except ValueError:
        raise InputError(f"Write a date as 2026-03-31, and not as {day}.") from None
    return given.toordinal() - date(1970, 1, 1).toordinal()


def _possible_days(days: Floats, blast_labels: np.ndarray) -> tuple[Floats, Floats]:
    """A row whose date breaks the order of the blasts' numbers, or else of the file, may be of
    any day between its neighbours'. So may a first or last date that lies far from all others."""
    dated = np.flatnonzero(np.isfinite(days))
    digits = pd.Series(blast_labels[dated], dtype=object).astype(str).str.extract(r"(\d+)\D*$")[0]
    orders = [dated, dated[::-1]]
    if digits.notna().mean() > _IN_ORDER:
        orders.insert(0, dated[np.argsort(digits.astype(float).ffill().to_numpy(), kind="stable")])
    earliest, latest = days.copy(), days.copy()
    for rows in orders:
        in_order = _longest_rise(days[rows])
        if len(in_order) >= min(_IN_ORDER * len(rows), len(rows) - 1):
            trusted = pd.Series(days[rows][in_order], in_order).reindex(range(len(rows)))
            earliest[rows] = trusted.ffill().fillna(-np.inf)
            latest[rows] = trusted.bfill().fillna(np.inf)
            break
    distinct = np.unique(days[dated])
    if len(gaps := np.diff(distinct)):
        if gaps[0] > _LONG_GAP:
            latest[days == distinct[0]] = np.fmax(latest[days == distinct[0]], distinct[1])
        if gaps[-1] > _LONG_GAP:
            earliest[days == distinct[-1]] = np.fmin(earliest[days == distinct[-1]], distinct[-2])
    return earliest, latest


def _longest_rise(values: Floats) -> Ints:
    """The positions of the longest subsequence that never falls, by patience sorting."""
    ends: list[float] = []
    lengths = []
    for value in values.tolist():
        lengths.append(place := bisect_right(ends, value))
        ends[place : place + 1] = [value]
    positions: list[int] = []
    for position in reversed(range(len(values))):
        if lengths[position] == len(ends) - 1 - len(positions):
            positions.append(position)
    return np.array(positions[::-1], dtype=int)
