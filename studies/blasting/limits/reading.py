"""From what a user gives as a limit to a `Limit`."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TypeAlias

import numpy as np
import pandas as pd

from studies.answers.amounts import Amount, in_unit_of, read_amount, with_unit
from studies.blasting.limits.limit import Clause, Limit, is_weighted
from studies.blasting.limits.standards import (
    MOST_BLASTS,
    STANDARDS,
    Points,
    Standard,
    along,
    names_of_standards,
)
from studies.blasting.model.scale import LogScale
from studies.blasting.reading.headings import is_of_airblast, measure_named
from studies.blasting.reading.monitors import FREQUENCY
from studies.findings import quoted
from studies.records.columns import heading_of, quantities, unit_of
from studies.records.records import Schema
from studies.records.units import kind_of, parse_quantity
from wrf.errors import InputError
from wrf.tables.reading import read_matching_sheet
from wrf.tables.table import Table

# JOINED tables: A user's own table of frequency and limit.


@dataclass(frozen=True)
class LimitTable:
    name: str
    points: Points
    """In the order of frequency. A frequency that is given twice makes a step."""
    unit: str | None
    measure: str | None


def read_limit_table(source: Path | pd.DataFrame) -> LimitTable:
    return read_matching_sheet(source, None, _understand)


def _understand(table: Table) -> LimitTable:
    columns = [column for column in table.columns.values() if not column.empty.all()]
    in_hertz = [c for c in columns if unit_of(c) == "Hz" or heading_of(c).rank(FREQUENCY) == 0]
    if len(columns) != 2 or len(in_hertz) != 1:
        raise InputError(
            "A table of limits needs two columns, such as 'Frequency (Hz)' and 'Limit (mm/s)'. "
            f"{table.name} has {quoted(table.columns)}."
        )
    (frequency,), (limit,) = in_hertz, [c for c in columns if c is not in_hertz[0]]
    for column in columns:
        column.check()
    if (heading := heading_of(limit)).other_unit or (heading.aside and not unit_of(limit)):
        raise InputError(f"'{limit.name}' of {table.name} is in no known unit. Use mm/s or in/s.")
    hertz, values = quantities(frequency), quantities(limit)
    if len(wrong := np.flatnonzero(~((hertz >= 0) & (values > 0)))):
        raise InputError(
            f"{table.name} needs a frequency and a limit above zero on {table.name_lines(wrong)}."
        )
    if len(falling := np.flatnonzero(np.diff(hertz) < 0)):
        raise InputError(
            f"The frequencies of {table.name} fall on {table.name_lines(falling + 1)}. List them "
            "from the lowest to the highest."
        )
    points = tuple(zip(hertz.tolist(), values.tolist(), strict=True))
    return LimitTable(table.name, points, unit_of(limit), measure_named(heading.words))


# JOINED reading: From what a user gives as a limit to a `Limit`.

OneLimit: TypeAlias = Amount | Path | pd.DataFrame
"""A number, text such as "0.5 in/s", a standard's name, or a table of frequency and limit.

Text is never taken for a path, so that no request to a served model can name a file.
"""
Limits: TypeAlias = OneLimit | Sequence[OneLimit]

_MOST_INCHES = 2.0
_QUALIFIED = re.compile(
    r"(?is)(?P<amount>.*?)(?: (?P<measure>vector sum|pvs|(?:largest )?component))?"
    r"(?: for (?P<share>\d\d?(?:\.\d+)?) ?%(?: of blasts)?)?"
)


def read_limit(limit: Limits | None, schema: Schema, frequency: float | None = None) -> Limit:
    """Several limits may be listed, or parted by semicolons. They all apply."""
    if frequency is not None and not 0 < frequency < np.inf:
        raise InputError(f"The frequency must be above zero, not {frequency:g}.")
    clauses = [clause for each in listed(limit) for clause in _clauses(each, schema)]
    return Limit(tuple(clauses), frequency, bool(is_weighted(schema.target)))


def listed(limit: Limits | None) -> list[OneLimit]:
    if limit is None:
        return []
    if isinstance(limit, str):
        return [part.strip() for part in limit.split(";")]
    if isinstance(limit, Sequence):
        return [part for each in limit for part in listed(each)]
    return [limit]


def by_quantity(limit: Limits | None, airblast: bool) -> tuple[list[OneLimit], list[OneLimit]]:
    """Those on airblast, or on vibration, and those that are plainly on the other."""
    own: list[OneLimit] = []
    other: list[OneLimit] = []
    for each in listed(limit):
        standard = STANDARDS.get(each.lower()) if isinstance(each, str) else None
        unit = standard.unit if standard else unit_of_limit(each)
        is_of_a_reading = unit and (is_of_airblast(unit) or kind_of(unit) == "velocity")
        (other if unit and is_of_a_reading and is_of_airblast(unit) != airblast else own).append(
            each
        )
    return own, other


def require_use_of_frequency(limits: Sequence[Limit], frequency: float | None) -> None:
    if frequency is None or any(limit.depends_on_frequency for limit in limits):
        return
    if name := next((limit.name for limit in limits if limit.clauses), None):
        raise InputError(f"The limit {name} does not depend on frequency, so leave that out.")
    raise InputError("A frequency needs a named limit to apply to.")


def unit_of_limit(limit: OneLimit) -> str | None:
    """The unit that a number is written with."""
    if isinstance(limit, str) and _is_number(limit):
        return parse_quantity(_parts(limit)["amount"])[1]
    return None


def is_bare_number(limit: OneLimit) -> bool:
    if isinstance(limit, str):
        return _is_number(limit) and unit_of_limit(limit) is None
    return not isinstance(limit, Path | pd.DataFrame)


def _is_number(text: str) -> bool:
    return text[:1] in "0123456789+-."


def _parts(text: str) -> re.Match[str]:
    match = _QUALIFIED.fullmatch(text)
    assert match is not None  # every part is optional
    return match


def _clauses(limit: OneLimit, schema: Schema) -> list[Clause]:
    if isinstance(limit, Path | pd.DataFrame):
        return [_from_table(limit, schema)]
    text = str(limit)
    if standard := STANDARDS.get(text.lower()):
        return _from_standard(text.lower(), standard, schema)
    if isinstance(limit, str) and not _is_number(text):
        names = ", ".join(names_of_standards(LogScale(schema).is_airblast))
        raise InputError(f"There is no limit named {limit!r}. Give a number, or one of: {names}.")
    if not isinstance(limit, str):
        return [_flat(read_amount(limit, schema.target, schema), schema)]
    return [_from_text(limit, schema)]


def _flat(value: float, schema: Schema) -> Clause:
    """Of a number with no unit."""
    if schema.units.get(schema.target) == "in/s" and value > _MOST_INCHES:
        raise InputError(
            f"A limit of {value:g} in/s is over any standard's, so it may be in mm/s. Write its "
            "unit after it."
        )
    return Clause(with_unit(value, schema.target, schema), ((0, value),))


def _from_text(text: str, schema: Schema) -> Clause:
    parts = _parts(text)
    number, unit = parse_quantity(parts["amount"])
    value = read_amount(number, schema.target, schema)
    if unit:
        clause = Clause(f"{value:g} {unit}", ((0, _converter(unit, schema)(value)),))
    else:
        clause = _flat(value, schema)
    if parts["measure"]:
        is_component = "component" in parts["measure"].lower()
        clause = replace(clause, measure="largest" if is_component else "vector sum")
    return replace(clause, share=float(parts["share"] or 100) / 100)


def _from_standard(name: str, standard: Standard, schema: Schema) -> list[Clause]:
    converted, curve = _converter(standard.unit, schema), standard.by_frequency
    steps = tuple(
        (feet and in_unit_of(schema.roles["distance"], schema, feet, "ft"), converted(value))
        for feet, value in standard.by_distance
    )
    clause = Clause(
        name,
        steps,
        (lambda hertz: converted(curve(hertz))) if curve else None,
        measure=None if is_of_airblast(standard.unit) else "largest",
        source=standard.source,
        when_weighted=standard.when_weighted and converted(standard.when_weighted),
        condition=standard.condition,
    )
    if standard.for_most_blasts is None:
        return [clause]
    lower = ((0, converted(standard.for_most_blasts)),)
    return [replace(clause, by_distance=lower, share=MOST_BLASTS), clause]


def _from_table(source: Path | pd.DataFrame, schema: Schema) -> Clause:
    table = read_limit_table(source)
    converted = _converter(table.unit, schema) if table.unit else float
    points = tuple((hertz, converted(value)) for hertz, value in table.points)
    return Clause(
        table.name,
        by_frequency=partial(along, points),
        dips=tuple(hertz for hertz, _ in points),
        measure=table.measure,
    )


def _converter(unit: str, schema: Schema) -> Callable[[float], float]:
    """It refuses at once a unit that the records' readings cannot be in."""
    scale = LogScale(schema)
    if schema.target not in schema.units:
        raise InputError(
            f"The readings state no unit for '{schema.target}', so a limit in {unit} cannot be "
            f"applied. Add their unit to the heading, as in '{schema.target} ({unit})'."
        )
    scale.converted(np.ones(1), unit)
    return lambda value: scale.converted(np.array([value]), unit).item()
