"""Reading a mine's list of stopes, which has a row for each requirement.

A cell, column or note that may hold a requirement is refused if it is not understood, since a
requirement that is lost would go unmet.
"""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from studies.answers.amounts import Amount, parse_settings
from studies.backfill.reading.ages import periods_in_days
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
from studies.records.columns import SIGNS, factorize_names, heading_of, holds_numbers, unit_of
from studies.records.dates import is_date, read_dates
from studies.records.records import Schema
from studies.records.roles import match_name
from studies.records.units import convert, find_unit, kind_of
from studies.records.vocabulary import without
from wrf.errors import InputError
from wrf.tables.reading import CHOOSE_SHEET_BY_OPTION, read_matching_sheet
from wrf.tables.table import Column, Table

# Words in headings.
_MINIMUM = r"min|minimum|least|lower"
_MAXIMUM = r"max|maximum|most|upper"
_STOPE = r"stopes?|tajeo|caseron|realce|chantier|采场"
_IDENTIFIER = r"name|id|no|nr|number|ref|code"
_NAMES_A_STOPE = rf"^({_STOPE})( ({_IDENTIFIER}))?$|^({_IDENTIFIER}|location|pour|panel|level)$"
_STRENGTH = "|".join([*STRENGTH.names, r"require\w*|target"])
_NOT_A_STRENGTH = r"tensile|shear|age|date|by|days?$|tonnes|volume"
_TONNES = r"tonnes?|tons?|tonnage|toneladas|mass|^t$"
_NOT_TONNES_OF_FILL = r"ore|mined|binder|cement"
_WET = r"wet|slurry|paste|pulp"

_Columns = dict[str, list[Column]]
"""A meaning, as `_meaning_of` gives it → the columns that have it."""


@dataclass(frozen=True)
class Stope:
    name: str
    lines: list[int]
    requirements: list[tuple[int, Amount, Amount | None]]
    """Each requirement's line, strength and age."""
    limits: dict[str, list[Amount]]
    """The limits on `solids`, `slump` and `yield stress`."""
    safety_factor: float
    settings: dict[str, float | str]
    """The model's inputs that the list fixes for this stope, such as the type of binder."""
    tonnes: float
    volume: float
    """In m³. The tonnes and the volume are NaN if they are not given."""


@dataclass(frozen=True)
class Stopes:
    source: str
    stopes: list[Stope]
    are_tonnes_wet: bool
    """Whether the tonnes are of paste, with its water, rather than of dry solids."""
    findings: list[Finding]


def read_stopes(
    source: Path | str | pd.DataFrame, schema: Schema, sheet: str | None, decisions: Decisions
) -> Stopes:
    """`schema.units` must also have the records' units of slump and yield stress, if any."""

    def with_meanings(table: Table) -> tuple[Table, _Columns]:
        return table, _columns_by_meaning(table, schema)

    table, columns = read_matching_sheet(source, sheet, with_meanings, CHOOSE_SHEET_BY_OPTION)
    require_settled(
        open_point(f"In {table.name}, line {line} cannot be read: {why}. Correct it.", [line])
        for line, why in (table.broken | table.suspect).items()
    )
    require_settled(ask_about_notes(table, decisions, with_numbers=True))
    findings = [*map(detail, table.notes), *_check_unused(table, columns, decisions)]
    # A skipped line gets a caution, unless its reason quotes a cell such as 'Total'.
    if lines := [line for line, why in table.skipped.items() if "'total" not in why.lower()]:
        text = f"In {table.name}, no stope is read on {name_lines(lines)}."
        findings.append(caution(text, lines))
    is_filled = np.any([each.has_entry for each in table.columns.values()], axis=0)
    names = pd.Series(columns["stope"][0].labels)[is_filled]
    if pd.isna(names.iloc[0]):
        raise InputError(f"In {table.name}, line {table.lines[is_filled][0]} names no stope.")
    if lines := table.lines[is_filled][names.isna()].tolist():
        text = f"With no name, {name_lines(lines)} of {table.name} count for the stope above."
        findings.append(caution(text, lines))
    names = names.ffill()
    row_sets = names.groupby(factorize_names(names.to_numpy()), sort=False).groups.values()
    stopes = [_read_stope(table, columns, schema, names[rows[0]], list(rows)) for rows in row_sets]
    for quantity in stopes[0].limits:
        lines = [each.lines[0] for each in stopes if not each.limits[quantity]]
        if 0 < len(lines) < len(stopes):
            text = f"limits the {quantity} for other stopes, but not on {name_lines(lines)}."
            findings.append(caution(f"{table.name} {text}", lines))
    headings = map(heading_of, columns["tonnes"])
    are_wet = any(each.mentions(_WET) and not each.mentions("dry") for each in headings)
    return Stopes(table.name, stopes, are_wet, findings)


@contextmanager
def locating_errors(source: str, lines: list[int]) -> Iterator[None]:
    """Turn an InputError into an open point (a doubt for the user) that names the lines."""
    try:
        yield
    except InputError as error:
        cause = error.findings[0].text if isinstance(error, OpenPointError) else error
        point = open_point(f"In {source}, on {name_lines(lines)}: {cause}", lines)
        raise OpenPointError([point]) from error


def _meaning_of(column: Column) -> str:
    """The first meaning that the column's heading or unit fits, or else `unused`."""
    heading, unit = heading_of(column), unit_of(column)
    dimension = kind_of(unit) if unit else None
    mentions = heading.mentions
    names_strength = mentions(_STRENGTH) and not mentions(_NOT_A_STRENGTH)
    is_stress_at_an_age = dimension == "pressure" and days_in_heading(column.name) is not None
    limited_quantity = replace(heading, words=without(heading.words, f"{_MAXIMUM}|limit|cap"))
    fits = {
        YIELD_STRESS.name: YIELD_STRESS.is_named_by(column) and not mentions(_MINIMUM),
        SLUMP.name: SLUMP.is_named_by(column) and not mentions(_MAXIMUM),
        "solids": limited_quantity.names(SOLIDS) and not mentions(_MINIMUM),
        "safety factor": mentions(r"safety|f ?o ?s|^(s ?f|f ?s)$"),
        "strength": (names_strength and dimension in (None, "pressure")) or is_stress_at_an_age,
        "age": dimension == "time" or heading.names(AGE) or mentions("age"),
        "volume": dimension == "volume" or mentions(r"volumen?|vol"),
        "tonnes": (dimension == "mass" or mentions(_TONNES)) and not mentions(_NOT_TONNES_OF_FILL),
        "stope": mentions(_NAMES_A_STOPE),
    }
    return next((meaning for meaning in fits if fits[meaning]), "unused")


def _columns_by_meaning(table: Table, schema: Schema) -> _Columns:
    """A column that names one of the model's inputs is a `setting`, unless it is age or solids."""
    columns: _Columns = defaultdict(list)
    age_and_solids = [schema.roles.get(role) for role in ("age", "solids")]
    settable = [name for name in (*schema.inputs, *schema.constants) if name not in age_and_solids]
    for name, column in table.columns.items():
        if column.has_entry.any():
            columns["setting" if match_name(name, settable) else _meaning_of(column)].append(column)
    for meaning in ("stope", "strength"):
        if not columns[meaning]:
            raise InputError(
                f"{table.name} has no column for the {meaning}. It needs 'Stope', 'Strength (kPa)' "
                f"and 'Age (days)', and has {quoted(table.columns)}."
            )
    columns["stope"].sort(key=lambda column: not heading_of(column).mentions(_STOPE))
    columns["unused"] += columns["stope"][1:]
    for meaning in ("safety factor", "age", "volume", "tonnes"):
        if len(columns[meaning]) > 1:
            raise InputError(
                f"In {table.name}, {quoted(each.name for each in columns[meaning])} could each be "
                f"the {meaning}. Keep one such column, with a row for each requirement."
            )
    return columns


def _check_unused(table: Table, columns: _Columns, decisions: Decisions) -> list[Finding]:
    """Of the unused columns that the user has not settled, refuse those that may hold a
    requirement, and name the others in a caution."""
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
    """If an unused column may hold a requirement, the headings to suggest for it. Else empty."""
    unit = unit_of(column)
    if unit in STRENGTH.units or any(amounts_named(column, "kPa")):
        return "'Strength' or 'Max yield stress'"
    if may_be_a_factor(column):
        return "'Safety factor'"
    is_a_name = any(column is each for each in columns["stope"])
    is_explained = unit or is_date(column) or is_a_name or heading_of(column).mentions(_TONNES)
    if holds_numbers(column) and not is_explained:
        return "'Strength', 'Age (days)', 'Max solids (%)' or 'Safety factor'"
    # A period that a cell names, or the days since another date, may be sooner than the row's age.
    ages = list(map(periods_in_days, columns["age"]))
    ages += [np.where(c.has_entry, days_in_heading(c.name) or 0, 0) for c in columns["strength"]]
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
        return [
            (column, row) for column in columns[meaning] for row in rows if column.has_entry[row]
        ]

    def size(meaning: str, unit: str) -> float:
        """The stope's tonnes or volume in `unit`, or NaN."""
        written = [_number_and_unit(column, row) for column, row in cells(meaning)]
        sizes = {convert(value, cell_unit or unit, unit) for value, cell_unit in written}
        lines_with_size = {table.lines[row] for _, row in cells(meaning)}
        ages = [age for line, _, age in requirements if line in lines_with_size]
        # Two rows that give a size for one age are probably two parts, even if the sizes agree.
        if len(sizes) > 1 or (len(lines_with_size) > 1 and len(set(ages)) < len(ages)):
            raise InputError(
                f"Several rows of {name} give a size. If they are parts of it, or other stopes, "
                "name them apart. If not, give its total once."
            )
        return sizes.pop() if sizes else np.nan

    with locating_errors(table.name, lines):
        limits: dict[str, list[Amount]] = {
            "solids": [_number_and_unit(*each)[0] for each in cells("solids")]
        }
        for test in FLOW_TESTS:
            limits[test.name] = [_amount(*each, test.name, schema) for each in cells(test.name)]
        setting_texts: dict[str, str] = {}
        for column, row in cells("setting"):
            if setting_texts.setdefault(column.name, column.text[row]) != column.text[row]:
                raise InputError(f"The rows of {name} differ in '{column.name}'.")
        factor = max((_number_and_unit(*each)[0] for each in cells("safety factor")), default=1.0)
        tonnes, volume = size("tonnes", "t"), size("volume", "m³")
        settings = parse_settings(setting_texts, schema, LAYOUT)
    return Stope(name, lines, requirements, limits, factor, settings, tonnes, volume)


def _requirements(
    columns: _Columns, row: int, schema: Schema
) -> list[tuple[Amount, Amount | None]]:
    """One row's strengths with their ages. A heading such as `UCS 7d` gives its own age."""
    age = age_in_days = None
    if columns["age"] and columns["age"][0].has_entry[row]:
        value, unit = _number_and_unit(columns["age"][0], row)
        age, age_in_days = f"{value} {unit or ''}", convert(value, unit or "days", "days")
    requirements: list[tuple[Amount, Amount | None]] = []
    for column in (each for each in columns["strength"] if each.has_entry[row]):
        strength, days = _amount(column, row, schema.target, schema), days_in_heading(column.name)
        if days is None and age is None and schema.roles.get("age") in schema.inputs:
            raise InputError("The strength has no age. Give it in a column 'Age (days)'.")
        requirements.append((strength, age if days is None else days))
    if age and not requirements:
        raise InputError("There is an age, but no strength.")
    if age and not any(due_age in (age, age_in_days) for _, due_age in requirements):
        raise InputError(
            f"'{columns['age'][0].name}' gives an age for which there is no strength. Give each "
            "requirement a row, with its 'Strength' and its 'Age (days)'."
        )
    return requirements


def _amount(column: Column, row: int, name: str, schema: Schema) -> Amount:
    """A cell as text with its unit, or as a bare number in the unit that `schema` has for `name`.

    It is a bare number if the cell itself states no unit, but its column and `schema` do. Later
    steps check only bare numbers for plausibility, and 0.8 under `kPa` needs that check.
    """
    value, unit = _number_and_unit(column, row)
    if unit and name in schema.units and not find_unit(column.affixes[row].lstrip(SIGNS)):
        return convert(value, unit, schema.units[name])
    return f"{value} {unit or ''}"


def _number_and_unit(column: Column, row: int) -> tuple[float, str | None]:
    """The cell's number, with the unit in the cell or else the column's."""
    column.check()
    value, affix = column.amounts[row], column.affixes[row].lstrip(SIGNS)
    if not value > 0 or (affix and not find_unit(affix)):
        raise InputError(f"{column.quote(row)} under '{column.name}' is not a number above zero.")
    unit, heading = find_unit(affix) or unit_of(column), heading_of(column)
    unknown_unit = heading.unconvertible_unit or heading.bracketed_text
    if unit is None and unknown_unit:
        raise InputError(f"'{unknown_unit}' in the heading '{column.name}' is not a known unit.")
    return float(value), unit
