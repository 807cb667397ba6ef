"""A file of measured readings. Unlike the records, it loses no row for being odd or incomplete."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd

from studies.blasting.layout import DISTANCE, LAYOUT, LOCATION, OVERPRESSURE, PPV
from studies.blasting.limits.stated import READING, STATED, read_stated
from studies.blasting.reading.rules import BlastRules
from studies.blasting.readings import Logs
from studies.blasting.receptors import Receptors, Source
from studies.findings import texts
from studies.records.dates import find_dates
from studies.records.groups import find_groups
from studies.records.planned import read_planned
from studies.records.roles import Cast, candidates, quoted
from studies.records.rules import Results
from studies.records.values import labels
from wrf.data.arrays import Bools, Floats, Ints
from wrf.errors import InputError
from wrf.tables.table import Column


@dataclass(frozen=True)
class Measured:
    source: str
    X: pd.DataFrame
    """The model's inputs."""
    stated: pd.DataFrame
    """See `studies.blasting.limits.stated`."""
    lines: Ints
    days: Floats
    blasts: Ints
    blast_names: np.ndarray
    locations: np.ndarray
    complete: Bools
    """The rows whose shot can be read, so that the model can say what it expected."""
    notes: list[str]


def read_measured(
    source: Source, logs: Logs, sheet: str | None, receptors: Receptors | None
) -> Measured:
    schema, role = logs.schema, OVERPRESSURE if logs.is_airblast else PPV
    layout = replace(LAYOUT, target=role)
    if receptors:
        places = zip(receptors.names, receptors.points / receptors.metres_per_unit, strict=True)
        known = (PPV, OVERPRESSURE, DISTANCE, LOCATION)
        rules = partial(BlastRules, *known, dict(places), receptors.grid_unit)
        layout = replace(layout, rules=rules)
    planned = read_planned(source, schema, layout, sheet=sheet)
    table, roles = planned.sheet.table, planned.sheet.roles
    stated, findings = read_stated(planned.sheet, schema)
    notes = texts(findings)
    if READING not in stated:
        raise InputError(
            f"{table.name} has no column of {role.label}. Call it '{schema.target}'; it has "
            f"{quoted(table.columns)}."
        )
    broken = np.isin(table.lines, list(table.broken))
    stated.loc[broken, READING] = np.nan  # its cells may be in the wrong columns

    def column_of(names: list[str]) -> str | None:
        return next((name for name in names if name in table.columns), None)

    group = column_of([schema.group or "", *candidates(table, layout.group)])
    location = column_of([roles.get("location", ""), *candidates(table, LOCATION, roles.values())])
    dates, blank = find_dates(table), np.full(len(table), np.nan)
    # With results that all differ, two blasts that read alike are not taken for one.
    distinct = table.lines.astype(float)
    results = Results(Column.of_numbers("line", distinct), distinct, np.zeros(len(table), int))
    cast = Cast(None, [], roles, group, [])
    blasts, _ = find_groups(table, cast, layout, list(roles.values()), dates, results)
    complete = ~np.isin(np.arange(len(table)), list(planned.problems))
    if not complete.all():
        notes.append(
            f"The shot cannot be read on {table.name_lines(np.flatnonzero(~complete))} "
            f"({next(iter(planned.problems.values()))}). Such a reading is compared with its "
            "limit, but not with the earlier blasts."
        )
    if logs.location and "location" in roles:
        locations = planned.X[logs.location].to_numpy()
    else:
        locations = labels(table.columns[location]) if location else blank
    return Measured(
        table.name,
        planned.X,
        stated.reindex(columns=list(STATED)),
        table.lines,
        dates.days if dates else blank,
        blasts,
        labels(table.columns[group]) if group else blank,
        locations,
        complete,
        planned.notes + notes,
    )
