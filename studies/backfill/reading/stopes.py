"""Reading a mine's list of stopes, which has a row for each requirement.

Whatever cannot be read is refused, since a requirement that is lost would go unmet.
"""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import starmap
from pathlib import Path

import numpy as np
import pandas as pd

from studies.answers.amounts import Amount, parse_settings
from studies.backfill.reading.flow import FLOW_TESTS, SLUMP, YIELD_STRESS
from studies.backfill.reading.layout import LAYOUT
from studies.backfill.reading.requirements import (
    amounts_named,
    ask_about_notes,
    may_be_a_factor,
    requirement_ambiguity,
)
from studies.backfill.reading.vocabulary import AGE, SOLIDS, STRENGTH
from studies.backfill.reading.wide import days_in_heading
from studies.findings import (
    Decisions,
    Finding,
    OpenPointError,
    caution,
    detail,
    name_lines,
    open_point,
    quoted,
    require_settled,
)
from studies.records.columns import (
    SIGNS,
    factorize_names,
    heading_of,
    holds_numbers,
    quantities,
    unit_of,
)
from studies.records.dates import is_date, read_dates
from studies.records.records import Schema
from studies.records.roles import match_name
from studies.records.units import convert, find_unit, kind_of
from studies.records.vocabulary import mentions
from wrf.errors import InputError
from wrf.tables.reading import CHOOSE_SHEET_BY_OPTION, read_matching_sheet
from wrf.tables.table import Column, Table

_MINIMUM_WORDS = r"min|minimum|least|lower"
"""Words that mark a heading as a lower limit."""
_MAXIMUM_WORDS = r"max|maximum|most|upper"
"""Words that mark a heading as an upper limit."""
_STOPE = r"stopes?|tajeo|caseron|realce|chantier|采场"
"""Words for a stope."""
_NAME = r"name|id|no|nr|number|ref|code"
"""Words for an identifier."""
_NAMES_A_STOPE = rf"^({_STOPE})( ({_NAME}))?$|^({_NAME}|location|pour|panel|level)$"
_STRENGTH = "|".join([*STRENGTH.names, r"require\w*|target"])
_NOT_A_STRENGTH = r"tensile|shear|age|date|by|days?$|tonnes|volume"
_TONNES = r"tonnes?|tons?|tonnage|toneladas|mass|^t$"
"""Words for a mass."""
_NOT_OF_FILL = r"ore|mined|binder|cement"
"""Words that show a mass not to be the fill's."""
_WET_WORDS = r"wet|slurry|paste|pulp"
_LIMITED_QUANTITIES = ("solids", *(test.name for test in FLOW_TESTS))
_SINGLE_COLUMN_MEANINGS = ("safety factor", "age", "volume", "tonnes")

_Columns = dict[str, list[Column]]
"""A meaning, as `_meaning_of` gives it → the columns that have it."""


@dataclass(frozen=True)
class Stope:
    name: str
    lines: list[int]
    requirements: list[tuple[int, Amount, Amount | None]]
    """Each one's line, strength and age."""
    limits: dict[str, list[Amount]]
    """The limits on `solids`, `slump` and `yield stress`."""
    safety_factor: float
    settings: dict[str, float | str]
    tonnes: float
    volume: float
    """In m³. The tonnes and the volume are NaN if they are not given."""


@dataclass(frozen=True)
class Stopes:
    source: str
    stopes: list[Stope]
    are_tonnes_wet: bool
    findings: list[Finding]


def read_stopes(
    source: Path | str | pd.DataFrame, schema: Schema, sheet: str | None, decisions: Decisions
) -> Stopes:
    """The units of `schema` must include those of the slump and the yield stress."""
    table, columns = read_matching_sheet(
        source,
        sheet,
        lambda each: (each, _columns_by_meaning(each, schema)),
        CHOOSE_SHEET_BY_OPTION,
    )
    require_settled(
        open_point(f"In {table.name}, line {line} cannot be read: {why}. Correct it.", [line])
        for line, why in (table.broken | table.suspect).items()
    )
    require_settled(ask_about_notes(table, decisions, any_number=True))
    findings = [*map(detail, table.notes), *_check_unused(table, columns, decisions)]
    if skipped_lines := [
        line for line, why in table.skipped.items() if "'total" not in why.lower()
    ]:
        text = f"In {table.name}, no stope is read on {name_lines(skipped_lines)}."
        findings.append(caution(text, skipped_lines))
    is_used = np.any([each.given for each in table.columns.values()], axis=0)
    names = pd.Series(columns["stope"][0].labels)[is_used]
    if pd.isna(names.iloc[0]):
        raise InputError(f"In {table.name}, line {table.lines[is_used][0]} names no stope.")
    if len(unnamed_lines := table.lines[is_used][names.isna()]):
        text = (
            f"With no name, {name_lines(unnamed_lines)} of {table.name} count for the stope above."
        )
        findings.append(caution(text, unnamed_lines))
    names = names.ffill()
    groups = names.groupby(factorize_names(names.to_numpy()), sort=False).groups.values()
    stopes = [_read_stope(table, columns, schema, names[rows[0]], list(rows)) for rows in groups]
    for limit in _LIMITED_QUANTITIES:
        lines = [each.lines[0] for each in stopes if not each.limits[limit]]
        if 0 < len(lines) < len(stopes):
            text = (
                f"{table.name} limits the {limit} for other stopes, but not on {name_lines(lines)}."
            )
            findings.append(caution(text, lines))
    are_wet = any(
        _heading_mentions(each, _WET_WORDS) and not _heading_mentions(each, "dry")
        for each in columns["tonnes"]
    )
    return Stopes(table.name, stopes, are_wet, findings)


@contextmanager
def locating_errors(source: str, lines: list[int]) -> Iterator[None]:
    """Turn a refusal into an open point that says where in the list its cause is."""
    try:
        yield
    except InputError as error:
        cause = error.findings[0].text if isinstance(error, OpenPointError) else error
        point = open_point(f"In {source}, on {name_lines(lines)}: {cause}", lines)
        raise OpenPointError([point]) from error


def _heading_mentions(column: Column, words: str) -> bool:
    return mentions(heading_of(column).words, words)


def _dimension_of(column: Column) -> str | None:
    return kind_of(unit) if (unit := unit_of(column)) else None


def _meaning_of(column: Column) -> str:
    heading, kind = heading_of(column), _dimension_of(column)
    is_named_strength = _heading_mentions(column, _STRENGTH) and not _heading_mentions(
        column, _NOT_A_STRENGTH
    )
    is_aged_stress = kind == "pressure" and days_in_heading(column.name) is not None
    fits = {
        YIELD_STRESS.name: YIELD_STRESS.is_named_by(column)
        and not _heading_mentions(column, _MINIMUM_WORDS),
        SLUMP.name: SLUMP.is_named_by(column) and not _heading_mentions(column, _MAXIMUM_WORDS),
        "solids": heading.rank(SOLIDS) is not None
        and not _heading_mentions(column, _MINIMUM_WORDS),
        "safety factor": _heading_mentions(column, r"safety|f ?o ?s|^(s ?f|f ?s)$"),
        "strength": (is_named_strength and kind in (None, "pressure")) or is_aged_stress,
        "age": kind == "time" or heading.rank(AGE) is not None or _heading_mentions(column, "age"),
        "volume": kind == "volume" or _heading_mentions(column, r"volumen?|vol"),
        "tonnes": (kind == "mass" or _heading_mentions(column, _TONNES))
        and not _heading_mentions(column, _NOT_OF_FILL),
        "stope": _heading_mentions(column, _NAMES_A_STOPE),
    }
    return next((meaning for meaning in fits if fits[meaning]), "unused")


def _columns_by_meaning(table: Table, schema: Schema) -> _Columns:
    """A column that names one of the model's inputs is a `setting`, unless it is age or solids."""
    columns: _Columns = defaultdict(list)
    roles = [schema.roles.get(role) for role in ("age", "solids")]
    settable = [name for name in (*schema.inputs, *schema.constants) if name not in roles]
    for name, column in table.columns.items():
        if column.given.any():
            columns["setting" if match_name(name, settable) else _meaning_of(column)].append(column)
    for meaning in ("stope", "strength"):
        if not columns[meaning]:
            raise InputError(
                f"{table.name} has no column for the {meaning}. It needs 'Stope', 'Strength (kPa)' "
                f"and 'Age (days)', and has {quoted(table.columns)}."
            )
    columns["stope"].sort(key=lambda column: not _heading_mentions(column, _STOPE))
    columns["unused"] += columns["stope"][1:]
    for meaning in _SINGLE_COLUMN_MEANINGS:
        if len(columns[meaning]) > 1:
            raise InputError(
                f"In {table.name}, {quoted(each.name for each in columns[meaning])} could each be "
                f"the {meaning}. Keep one such column, with a row for each requirement."
            )
    return columns


def _check_unused(table: Table, columns: _Columns, decisions: Decisions) -> list[Finding]:
    """Refuse unused columns that may hold a requirement, and name the others."""
    unused = [c for c in columns["unused"] if requirement_ambiguity(c).meaning(decisions) is None]
    require_settled(
        requirement_ambiguity(each).ask(
            f"In {table.name}, '{each.name}' may hold a requirement, but is not understood. Put "
            f"each under {headings}, and take it out of that column."
        )
        for each in unused
        if (headings := _may_belong_under(each, columns, decisions))
    )
    names = [each.name for each in unused]
    return [caution(f"Not used in {table.name}: {quoted(names)}.")] if names else []


def _may_belong_under(column: Column, columns: _Columns, decisions: Decisions) -> str:
    """The headings under which the column would ask more of a stope, or an empty string."""
    if _dimension_of(column) == "pressure" or any(amounts_named(column, "kPa")):
        return "'Strength' or 'Max yield stress'"
    if may_be_a_factor(column):
        return "'Safety factor'"
    is_a_name = any(column is each for each in columns["stope"])
    is_explained = (
        unit_of(column) or is_date(column) or is_a_name or _heading_mentions(column, _TONNES)
    )
    if holds_numbers(column) and not is_explained:
        return "'Strength', 'Age (days)' or 'Safety factor'"
    ages = [convert(quantities(c), unit_of(c) or "days", "days") for c in columns["age"]]
    ages += [np.where(c.given, days_in_heading(c.name) or 0, 0) for c in columns["strength"]]
    periods = [np.array([min(each, default=np.nan) for each in amounts_named(column, "days")])]
    if is_date(column):
        days = read_dates(column, decisions).days
        periods += [days - read_dates(c, decisions).days for c in columns["unused"] if is_date(c)]
    is_sooner = (np.array(periods) > 0) & (np.array(periods) < np.fmax.reduce(ages))
    return "'Age (days)'" if is_sooner.any() else ""


def _read_stope(
    table: Table, columns: _Columns, schema: Schema, name: str, rows: list[int]
) -> Stope:
    lines, requirements = [int(table.lines[row]) for row in rows], []
    for row, line in zip(rows, lines, strict=True):
        with locating_errors(table.name, [line]):
            requirements += [(line, *each) for each in _requirements(columns, row, schema)]

    def cells(meaning: str) -> list[tuple[Column, int]]:
        return [(column, row) for column in columns[meaning] for row in rows if column.given[row]]

    def size(meaning: str, unit: str) -> float:
        sizes = {
            convert(value, cell_unit or unit, unit)
            for value, cell_unit in starmap(_cell, cells(meaning))
        }
        lines_with_size = {table.lines[row] for _, row in cells(meaning)}
        ages = [age for line, _, age in requirements if line in lines_with_size]
        if len(sizes) > 1 or (len(lines_with_size) > 1 and len(set(ages)) < len(ages)):
            raise InputError(
                f"Several rows of {name} give a size. If they are parts of it, or other stopes, "
                "name them apart. If not, give its total once."
            )
        return sizes.pop() if sizes else np.nan

    with locating_errors(table.name, lines):
        limits: dict[str, list[Amount]] = {"solids": [_cell(*each)[0] for each in cells("solids")]}
        for test in FLOW_TESTS:
            limits[test.name] = [_amount(*each, test.name, schema) for each in cells(test.name)]
        texts: dict[str, str] = {}
        for column, row in cells("setting"):
            if texts.setdefault(column.name, column.text[row]) != column.text[row]:
                raise InputError(f"The rows of {name} differ in '{column.name}'.")
        factor = max((_cell(*each)[0] for each in cells("safety factor")), default=1.0)
        tonnes, volume = size("tonnes", "t"), size("volume", "m³")
        settings = parse_settings(texts, schema, LAYOUT)
    return Stope(name, lines, requirements, limits, factor, settings, tonnes, volume)


def _requirements(
    columns: _Columns, row: int, schema: Schema
) -> list[tuple[Amount, Amount | None]]:
    """One row's strengths with their ages. A heading such as `UCS 7d` gives its own age."""
    ages = [_cell(each, row) for each in columns["age"] if each.given[row]]
    age = f"{ages[0][0]} {ages[0][1] or ''}" if ages else None
    requirements: list[tuple[Amount, Amount | None]] = []
    for column in (each for each in columns["strength"] if each.given[row]):
        strength, days = _amount(column, row, schema.target, schema), days_in_heading(column.name)
        if days is None and age is None and schema.roles.get("age") in schema.inputs:
            raise InputError("The strength has no age. Give it in a column 'Age (days)'.")
        requirements.append((strength, age if days is None else days))
    if age and not requirements:
        raise InputError("There is an age, but no strength.")
    days = convert(ages[0][0], ages[0][1] or "days", "days") if ages else None
    if age and not any(its_age in (age, days) for _, its_age in requirements):
        raise InputError(
            f"'{columns['age'][0].name}' gives an age for which there is no strength. Give each "
            "requirement a row, with its 'Strength' and its 'Age (days)'."
        )
    return requirements


def _amount(column: Column, row: int, name: str, schema: Schema) -> Amount:
    """A cell as an amount. A unit that only the heading states is converted away.

    The result is then a bare number, so that an implausible 0.8 under `kPa` is still questioned.
    """
    value, unit = _cell(column, row)
    if unit and name in schema.units and not find_unit(column.affixes[row].lstrip(SIGNS)):
        return convert(value, unit, schema.units[name])
    return f"{value} {unit or ''}"


def _cell(column: Column, row: int) -> tuple[float, str | None]:
    """The cell's number, with its own unit or else its column's."""
    column.check()
    value, affix = column.amounts[row], column.affixes[row].lstrip(SIGNS)
    if not value > 0 or (affix and not find_unit(affix)):
        raise InputError(f"{column.quote(row)} under '{column.name}' is not a number above zero.")
    unit, heading = find_unit(affix) or unit_of(column), heading_of(column)
    if unit is None and (unknown := heading.other_unit or heading.bracketed_text):
        raise InputError(f"'{unknown}' in the heading '{column.name}' is not a known unit.")
    return float(value), unit
