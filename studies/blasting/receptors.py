"""Reads the user's file of receptors: the places to protect, each with its own limit."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self, TypeAlias

import numpy as np
import pandas as pd

from studies.answers.amounts import in_unit_of
from studies.blasting.limits.columns import (
    limit_columns,
    limit_texts,
    may_hold_limits,
    require_clear_units,
)
from studies.blasting.limits.limit import (
    TOLERANCE,
    Limit,
    is_bare_number,
    quantity_of_unit,
    read_limit,
)
from studies.blasting.limits.standards import as_limit, names_of_standards
from studies.blasting.model.scale import LogScale
from studies.blasting.reading.headings import COVER, DEPTH, DISTANCE, LEVEL, LOCATION
from studies.blasting.reading.monitors import FREQUENCY, read_frequencies
from studies.findings import Ambiguity, Finding, caution, detail, open_point, quoted
from studies.home.folder import Home
from studies.home.site_file import read_site_file
from studies.records.columns import heading_of, holds_numbers, quantities, respell, unit_of
from studies.records.layout import Role
from studies.records.roles import candidates
from studies.records.units import convert, find_unit
from wrf.errors import InputError
from wrf.tables.reading import read_matching_sheet
from wrf.tables.table import Column, Table
from wrf.typing import Bools, Floats, Ints
from wrf.uncertainty.matrices import distances as distances_between

Source: TypeAlias = str | Path | pd.DataFrame

NEARBY = 150.0
"""In metres. The correlation between the ground at two places falls to about half at this gap."""


def _length_role(name: str, words: str, unless: str) -> Role:
    return Role(name, name, (words,), unless, DISTANCE.units, signed=True)


_NAME = Role("name", "name", (r"name|nombre|nom|receptor|名称", *LOCATION.names), text=True)
_EASTING = _length_role("easting", r"eastings?|east|e|x|este|leste|rechtswert", "shot|blast")
_NORTHING = _length_role("northing", r"northings?|north|n|y|norte|nord|hochwert", "shot|blast")
_NOT_A_HEIGHT = "shot|blast|alert|alarm|trigger"
_COVER = _length_role("cover", f"{COVER}|overburden", _NOT_A_HEIGHT)
_LEVEL = _length_role("level", LEVEL, _NOT_A_HEIGHT)
_DEPTH = _length_role("depth", DEPTH, _NOT_A_HEIGHT)

_NUMBER = r"(\d+(?:[.,]\d+)?)"
_NUMBER_WITH_UNIT = re.compile(rf"{_NUMBER} ?([^\W\d]+(?:/[^\W\d]+)?)")
_NUMBER_AFTER_LIMIT = re.compile(
    rf"(?i)\blimit\D{{0,24}}?{_NUMBER}(?![\d/-]|[.,]\d| ?[^\W\d]+/| ?db)"
)
_COMPARED_FREQUENCIES = np.geomspace(1, 100, 20)


@dataclass(frozen=True)
class Receptors:
    """Each list and array has an entry for each receptor, which is NaN where the file has none."""

    names: list[str]
    """In the records' spelling, where the records have the name."""
    limits: list[Limit]
    """On the study's own quantity. A limit may have no clauses."""
    distances: Floats
    """In the records' unit."""
    points: Floats
    """Rows of (east, north), in metres."""
    levels: Floats
    """In metres. A depth is a level below zero."""
    covers: Floats
    """The thickness of rock between the receptor and the workings, in metres."""
    grid_unit: str | None
    """The unit in which the user writes coordinates."""
    length_unit: str | None
    """The unit of the file's distances or coordinates, if all those columns state one."""
    by_depth: bool
    has_other_limits: bool
    """Whether the file also limits the other quantity: airblast, or vibration."""
    has_bare_limits: bool
    findings: list[Finding]

    @property
    def metres_per_unit(self) -> float:
        return convert(1.0, self.grid_unit or "m", "m")

    @property
    def is_limited(self) -> Bools:
        return np.array([bool(limit.clauses) for limit in self.limits])

    def names_where(self, chosen: Bools) -> list[str]:
        return [self.names[position] for position in np.flatnonzero(chosen)]

    def with_limit(self, limit: Limit) -> Self:
        """Add a limit to each receptor's own, and its frequency to those that have none."""
        limits = [
            replace(own.joined(limit), frequency=own.frequency or limit.frequency)
            for own in self.limits
        ]
        return replace(self, limits=limits)


def read_receptors(source: Source, scale: LogScale, asked_first: bool = True) -> Receptors:
    """`asked_first` says whether a plain `Limit` column is for the quantity of `scale`."""
    folder = None if isinstance(source, pd.DataFrame) else Path(source).parent
    return read_matching_sheet(source, None, lambda table: _read(table, scale, asked_first, folder))


def limits_of_named_receptors(
    home: str | None, scale: LogScale, rows: pd.DataFrame
) -> list[tuple[Limit, Bools]]:
    """For each receptor of the home's site.toml that some rows name, its limit and those rows."""
    names, study = scale.locations(rows), "airblast" if scale.is_airblast else "ppv"
    if not home or names.isna().all():
        return []
    path = read_site_file(Home(home), study).options.get("receptors")
    if not path or not Path(path).exists():
        return []
    receptors = read_receptors(path, scale, asked_first=not scale.is_airblast)
    pairs = zip(receptors.names, receptors.limits, strict=True)
    return [(limit, (names == name).to_numpy()) for name, limit in pairs if name in set(names)]


def blank_limit(quantity: str, receptor: str) -> Ambiguity:
    """Whether a receptor's empty cell means that it has no limit on that quantity."""
    return Ambiguity("rows", f"{quantity} at {receptor}", ("not limited",))


def nearest_to(points: Floats, others: Floats) -> tuple[Ints, Floats]:
    """For each point, the nearest of `others` and how far it is; −1 and ∞ where that is unknown."""
    nearest, gaps = np.full(len(points), -1), np.full(len(points), np.inf)
    given, known = (np.flatnonzero(np.isfinite(each).all(axis=1)) for each in (points, others))
    if len(given) and len(known):
        origin = others[known[0]]  # so that a national grid's large numbers lose no digits
        between = distances_between(points[given] - origin, others[known] - origin)
        nearest[given], gaps[given] = known[between.argmin(axis=1)], between.min(axis=1)
    return nearest, gaps


def _read(table: Table, scale: LogScale, asked_first: bool, folder: Path | None) -> Receptors:
    _require_every_line(table)
    schema = scale.schema
    own, other = limit_columns(table, scale.is_airblast, asked_first)
    used = [column.name for column in (*own, *other)]
    distance, east, north = (_find(table, role, used) for role in (DISTANCE, _EASTING, _NORTHING))
    lengths = [column for column in (east, north, distance) if column]
    used += [column.name for column in lengths]
    worded = [name for name, column in table.columns.items() if not holds_numbers(column)]
    cover = _find(table, _COVER, used + worded)
    used += [cover.name] if cover else []
    level, depth = (_find(table, role, used + worded) for role in (_LEVEL, _DEPTH))
    height = level or depth
    used += [height.name] if height else []
    name = _find(table, _NAME, used) or next(iter(table.columns.values()))
    if name.name in used:
        raise InputError(f"{table.name} needs a column 'Name'. It has {quoted(table.columns)}.")

    amounts = [(column, schema.target) for column in own]
    require_clear_units(amounts + ([(distance, scale.distance)] if distance else []), schema)
    distances = np.full(len(table), np.nan)
    if distance:
        distances, unit = _numbers(table, distance, positive=True), unit_of(distance)
        distances *= in_unit_of(scale.distance, schema, 1.0, unit) if unit else 1.0
    grid_unit = _grid_unit(scale, east, north)
    axes = (east, north) if east and north else (None, None)
    points = np.column_stack([_metres(table, axis, grid_unit) for axis in axes])
    if len(halves := np.flatnonzero(np.isnan(points).sum(axis=1) == 1)):
        raise InputError(f"{table.name} gives only one coordinate on {table.name_lines(halves)}.")
    heights, covers = _metres(table, height, grid_unit), _metres(table, cover, grid_unit)

    frequencies, frequency_columns, notes = _frequencies(table)
    cells = [_parts(text) for text in limit_texts(own, len(table))]
    limits = _limits(table, cells, frequencies, scale, folder)
    unused = [each for each in table.columns if each not in (*used, *frequency_columns, name.name)]
    notes += _on_unused(table, unused)
    length_units = [unit_of(column) for column in lengths]
    return Receptors(
        _names(table, name, scale),
        limits,
        distances,
        points,
        levels=heights if level else -np.abs(heights),
        covers=np.abs(covers),
        grid_unit=grid_unit,
        length_unit=length_units[0] if lengths and all(length_units) else None,
        by_depth=bool(depth and not level),
        has_other_limits=any(limit_texts(other, len(table))),
        has_bare_limits=any(is_bare_number(part) for parts in cells for part in parts),
        findings=[*map(detail, (*table.notes, *notes)), *_on_remarks(table, unused, limits, scale)],
    )


def _require_every_line(table: Table) -> None:
    if table.broken:
        line, why = next(iter(table.broken.items()))
        raise InputError(f"Line {line} of {table.name} cannot be read: {why}.")
    if table.skipped:
        line, why = min(table.skipped.items())
        raise InputError(
            f"Line {line} of {table.name} looks like {why}. If it is a receptor, reword its name. "
            "If not, remove the line."
        )


def _find(table: Table, role: Role, used: list[str]) -> Column | None:
    found = candidates(table, role, used)
    if len(found) > 1 and not role.text:
        raise InputError(f"{quoted(found)} could each be the {role.label}. Keep one.")
    return table.columns[found[0]] if found else None


def _require_read(table: Table, column: Column, is_read: Bools, remedy: str = "") -> None:
    if len(wrong := np.flatnonzero(column.given & ~is_read)):
        raise InputError(
            f"'{column.name}' cannot be {column.quote(wrong[0])}, on line "
            f"{table.lines[wrong[0]]} of {table.name}.{remedy}"
        )


def _numbers(table: Table, column: Column, positive: bool = False) -> Floats:
    column.check()
    numbers = quantities(column)
    _require_read(table, column, numbers > 0 if positive else np.isfinite(numbers))
    return numbers


def _metres(table: Table, column: Column | None, usual_unit: str | None) -> Floats:
    if column is None:
        return np.full(len(table), np.nan)
    return convert(_numbers(table, column), unit_of(column) or usual_unit or "m", "m")


def _grid_unit(scale: LogScale, *axes: Column | None) -> str | None:
    """The unit that the file states, or else that of the records' coordinates or distances."""
    recorded = [*scale.coordinates("shot"), *scale.coordinates("monitor"), scale.distance]
    units = [*(unit_of(axis) for axis in axes if axis), *map(scale.schema.units.get, recorded)]
    return next(filter(None, units), None)


def _frequencies(table: Table) -> tuple[Floats, list[str], list[str]]:
    """Each receptor's frequency, the headings of the columns that give it, and notes."""
    read, notes = read_frequencies(table)
    frequencies = np.full(len(table), np.nan) if read is None else read
    columns = [each for each in table.columns.values() if heading_of(each).rank(FREQUENCY) == 0]
    remedy = " Give a number of Hz, or leave it empty."
    for column in columns:
        _require_read(table, column, ~np.isnan(frequencies), remedy)
    return frequencies, [] if read is None else [column.name for column in columns], notes


def _names(table: Table, column: Column, scale: LogScale) -> list[str]:
    names = pd.Series(respell(column.labels, scale.schema.levels.get(scale.location or "", ())))
    if len(wrong := np.flatnonzero(names.isna() | names.duplicated())):
        raise InputError(
            f"Each receptor needs a name of its own, unlike on {table.name_lines(wrong)} of "
            f"{table.name}. To give one several limits, part them with semicolons."
        )
    return names.tolist()


def _parts(text: str) -> tuple[str, ...]:
    return tuple(part.strip() for part in text.split(";") if part.strip())


def _limits(
    table: Table,
    cells: list[tuple[str, ...]],
    frequencies: Floats,
    scale: LogScale,
    folder: Path | None,
) -> list[Limit]:
    """A cell may name a table of limits, which is looked for in the receptors' own `folder`."""
    read = {}
    for parts in dict.fromkeys(cells):
        try:
            given = [as_limit(part, folder) if folder else part for part in parts]
            read[parts] = read_limit(given, scale.schema)
        except InputError as mistake:
            line = table.lines[cells.index(parts)]
            raise InputError(f"Line {line} of {table.name}: {mistake}") from None
    pairs = zip(cells, np.nan_to_num(frequencies).tolist(), strict=True)
    return [replace(read[parts], frequency=hertz or None) for parts, hertz in pairs]


def _on_unused(table: Table, unused: list[str]) -> list[str]:
    if unclear := [name for name in unused if may_hold_limits(table.columns[name])]:
        raise InputError(
            f"'{unclear[0]}' in {table.name} may be a limit. If it is, head it with the word "
            "'limit' and its unit. If not, remove it."
        )
    return [f"Columns of {table.name} that are not used: {quoted(unused)}."] if unused else []


def _on_remarks(
    table: Table, unused: list[str], limits: list[Limit], scale: LogScale
) -> list[Finding]:
    """An open point for each unused cell or comment that names a stricter amount or standard.

    Any other comment is quoted in a caution, since a workbook keeps comments out of sight.
    """
    remarks = [
        (row, column.text[row], f"{column.quote(row)} under '{column.name}'")
        for column in (table.columns[name] for name in unused)
        for row in np.flatnonzero(column.given & np.isnan(column.numbers)).tolist()
    ]
    comments = [
        (row, comment, f"'{comment}' in a comment")
        for row, line in enumerate(table.lines.tolist())
        if (comment := table.comments.get(line))
    ]
    found = []
    for row, remark, where in remarks + comments:
        said = f"Line {table.lines[row]} of {table.name} says {where}"
        if _is_stricter(remark, limits[row], scale):
            text = (
                f"{said}, which may be a stricter limit on {scale.quantity}. If it is, write it in "
                "the column of limits. If not, take it out of the remark."
            )
            found.append(open_point(text))
        elif (row, remark, where) in comments:
            found.append(caution(f"{said}, which is not applied."))
    return found


def _is_stricter(remark: str, own: Limit, scale: LogScale) -> bool:
    """Whether a remark names an amount or a standard that is under `own` at some frequency."""
    highest = own.at(np.ones(1), _COMPARED_FREQUENCIES[-1]).item()
    if any(amount < highest * (1 - TOLERANCE) for amount in _amounts_in(remark, scale)):
        return True
    words = "-".join(re.findall(r"\w+", remark.casefold()))
    named = [name for name in names_of_standards(scale.is_airblast) if name in words]
    if not named or scale.schema.target not in scale.schema.units:
        return False
    compared = np.full(len(_COMPARED_FREQUENCIES), np.nan), _COMPARED_FREQUENCIES
    return bool((read_limit(named, scale.schema).at(*compared) < own.at(*compared)).any())


def _amounts_in(remark: str, scale: LogScale) -> Iterator[float]:
    """In the records' unit: each number with a unit of this quantity, or after the word `limit`."""
    has_unit = scale.schema.target in scale.schema.units
    for number, word in _NUMBER_WITH_UNIT.findall(remark) if has_unit else ():
        if (unit := find_unit(word)) and quantity_of_unit(unit) == scale.quantity:
            yield scale.converted(np.array([float(number.replace(",", "."))]), unit).item()
    if not scale.is_airblast:
        yield from (float(each.replace(",", ".")) for each in _NUMBER_AFTER_LIMIT.findall(remark))
