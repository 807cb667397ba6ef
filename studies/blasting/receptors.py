"""Reads the user's file of receptors: the places to protect, each with its own limit."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self, TypeAlias

import numpy as np
import pandas as pd

from studies.answers.amounts import in_unit_of
from studies.blasting.fitted import FittedSite
from studies.blasting.limits.columns import (
    limit_columns,
    limit_texts,
    looks_like_unapplied_limit,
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
"""In metres. At this distance apart, two places' ground effects have a correlation of about 0.5."""


def _length_role(name: str, words: str, unless: str) -> Role:
    """A column of lengths, whose heading matches the pattern `words` but not `unless`."""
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
    coordinate_unit: str | None
    """The unit in which the user writes coordinates."""
    length_unit: str | None
    """The unit of the file's distances or coordinates, if all those columns state one."""
    by_depth: bool
    """Whether the file gives depths and not levels."""
    has_other_limits: bool
    """Whether the file also limits the other quantity: airblast, or vibration."""
    has_bare_limits: bool
    """Whether any limit is a number with no unit."""
    findings: list[Finding]

    @property
    def metres_per_unit(self) -> float:
        return convert(1.0, self.coordinate_unit or "m", "m")

    @property
    def is_limited(self) -> Bools:
        return np.array([bool(limit.clauses) for limit in self.limits])

    def names_where(self, chosen: Bools) -> list[str]:
        return [self.names[position] for position in np.flatnonzero(chosen)]

    def with_limit(self, limit: Limit) -> Self:
        """Add a limit to every receptor. Its frequency serves the receptors that give none."""
        limits = [
            replace(
                receptor_limit.joined(limit), frequency=receptor_limit.frequency or limit.frequency
            )
            for receptor_limit in self.limits
        ]
        return replace(self, limits=limits)


def read_receptors(source: Source, scale: LogScale, is_primary_quantity: bool = True) -> Receptors:
    """If `is_primary_quantity`, a column headed just `Limit` is for the quantity of `scale`."""
    folder = None if isinstance(source, pd.DataFrame) else Path(source).parent
    return read_matching_sheet(
        source, None, lambda table: _read(table, scale, is_primary_quantity, folder)
    )


def limits_of_named_receptors(fitted: FittedSite, rows: pd.DataFrame) -> list[tuple[Limit, Bools]]:
    """For each of site.toml's receptors that is a location in `rows`: its limit, and a row mask."""
    home, scale = fitted.provenance.home, fitted.scale
    names, study = scale.locations(rows), "airblast" if scale.is_airblast else "ppv"
    if not home or names.isna().all():
        return []
    path = read_site_file(Home(home), study).options.get("receptors")
    if not path or not Path(path).exists():
        return []
    receptors = read_receptors(path, scale, is_primary_quantity=not scale.is_airblast)
    pairs = zip(receptors.names, receptors.limits, strict=True)
    return [(limit, (names == name).to_numpy()) for name, limit in pairs if name in set(names)]


def blank_limit(quantity: str, receptor: str) -> Ambiguity:
    """The question for the user of whether a receptor's empty cell means that it has no limit."""
    return Ambiguity("rows", f"{quantity} at {receptor}", ("not limited",))


def nearest_to(points: Floats, others: Floats) -> tuple[Ints, Floats]:
    """For each point, the index of the nearest of `others` and its distance; or −1 and ∞."""
    nearest, distances = np.full(len(points), -1), np.full(len(points), np.inf)
    finite_points, finite_others = (
        np.flatnonzero(np.isfinite(each).all(axis=1)) for each in (points, others)
    )
    if len(finite_points) and len(finite_others):
        origin = others[finite_others[0]]  # so that a national grid's large numbers lose no digits
        pair_distances = distances_between(
            points[finite_points] - origin, others[finite_others] - origin
        )
        nearest[finite_points], distances[finite_points] = (
            finite_others[pair_distances.argmin(axis=1)],
            pair_distances.min(axis=1),
        )
    return nearest, distances


def _read(
    table: Table, scale: LogScale, is_primary_quantity: bool, folder: Path | None
) -> Receptors:
    _require_every_line(table)
    schema = scale.schema
    this_quantity_columns, other_quantity_columns = limit_columns(
        table, scale.is_airblast, is_primary_quantity
    )
    used_headings = [column.name for column in (*this_quantity_columns, *other_quantity_columns)]
    distance, east, north = (
        _find_column(table, role, used_headings) for role in (DISTANCE, _EASTING, _NORTHING)
    )
    length_columns = [column for column in (east, north, distance) if column]
    used_headings += [column.name for column in length_columns]
    text_headings = [
        name_column for name_column, column in table.columns.items() if not holds_numbers(column)
    ]
    cover = _find_column(table, _COVER, used_headings + text_headings)
    used_headings += [cover.name] if cover else []
    level, depth = (
        _find_column(table, role, used_headings + text_headings) for role in (_LEVEL, _DEPTH)
    )
    height = level or depth
    used_headings += [height.name] if height else []
    name_column = _find_column(table, _NAME, used_headings) or next(iter(table.columns.values()))
    if name_column.name in used_headings:
        raise InputError(f"{table.name} needs a column 'Name'. It has {quoted(table.columns)}.")

    columns_needing_units = [(column, schema.target) for column in this_quantity_columns]
    require_clear_units(
        columns_needing_units + ([(distance, scale.distance)] if distance else []), schema
    )
    distances = np.full(len(table), np.nan)
    if distance:
        distances, unit = _numbers(table, distance, positive=True), unit_of(distance)
        distances *= in_unit_of(scale.distance, schema, 1.0, unit) if unit else 1.0
    coordinate_unit = _grid_unit(scale, east, north)
    axes = (east, north) if east and north else (None, None)
    points = np.column_stack([_metres(table, axis, coordinate_unit) for axis in axes])
    if len(incomplete_rows := np.flatnonzero(np.isnan(points).sum(axis=1) == 1)):
        raise InputError(
            f"{table.name} gives only one coordinate on {table.name_lines(incomplete_rows)}."
        )
    heights, covers = (
        _metres(table, height, coordinate_unit),
        _metres(table, cover, coordinate_unit),
    )

    frequencies, frequency_columns, notes = _frequencies(table)
    limits_by_row = [
        _split_at_semicolons(text) for text in limit_texts(this_quantity_columns, len(table))
    ]
    limits = _limits(table, limits_by_row, frequencies, scale, folder)
    unused = [
        each
        for each in table.columns
        if each not in (*used_headings, *frequency_columns, name_column.name)
    ]
    notes += _unused_column_notes(table, unused)
    length_units = [unit_of(column) for column in length_columns]
    return Receptors(
        _names(table, name_column, scale),
        limits,
        distances,
        points,
        levels=heights if level else -np.abs(heights),
        covers=np.abs(covers),
        coordinate_unit=coordinate_unit,
        length_unit=length_units[0] if length_columns and all(length_units) else None,
        by_depth=bool(depth and not level),
        has_other_limits=any(limit_texts(other_quantity_columns, len(table))),
        has_bare_limits=any(is_bare_number(part) for parts in limits_by_row for part in parts),
        findings=[
            *map(detail, (*table.notes, *notes)),
            *_remark_findings(table, unused, limits, scale),
        ],
    )


def _require_every_line(table: Table) -> None:
    """Refuse a file with a line that was not read, since that line may be a receptor."""
    if table.broken:
        line, why = next(iter(table.broken.items()))
        raise InputError(f"Line {line} of {table.name} cannot be read: {why}.")
    if table.skipped:
        line, why = min(table.skipped.items())
        raise InputError(
            f"Line {line} of {table.name} looks like {why}. If it is a receptor, reword its name. "
            "If not, remove the line."
        )


def _find_column(table: Table, role: Role, used_headings: list[str]) -> Column | None:
    headings = candidates(table, role, used_headings)
    if len(headings) > 1 and not role.text:
        raise InputError(f"{quoted(headings)} could each be the {role.label}. Keep one.")
    return table.columns[headings[0]] if headings else None


def _require_read(table: Table, column: Column, is_read: Bools, remedy: str = "") -> None:
    if len(unread_rows := np.flatnonzero(column.given & ~is_read)):
        raise InputError(
            f"'{column.name}' cannot be {column.quote(unread_rows[0])}, on line "
            f"{table.lines[unread_rows[0]]} of {table.name}.{remedy}"
        )


def _numbers(table: Table, column: Column, positive: bool = False) -> Floats:
    column.check()
    numbers = quantities(column)
    _require_read(table, column, numbers > 0 if positive else np.isfinite(numbers))
    return numbers


def _metres(table: Table, column: Column | None, default_unit: str | None) -> Floats:
    if column is None:
        return np.full(len(table), np.nan)
    return convert(_numbers(table, column), unit_of(column) or default_unit or "m", "m")


def _grid_unit(scale: LogScale, *axes: Column | None) -> str | None:
    """The unit of the file's coordinates, or else of the records' coordinates or distances."""
    recorded_columns = [*scale.coordinates("shot"), *scale.coordinates("monitor"), scale.distance]
    units = [
        *(unit_of(axis) for axis in axes if axis),
        *map(scale.schema.units.get, recorded_columns),
    ]
    return next(filter(None, units), None)


def _frequencies(table: Table) -> tuple[Floats, list[str], list[str]]:
    """Each receptor's frequency, the headings of the columns that give it, and notes."""
    given_frequencies, notes = read_frequencies(table)
    frequencies = np.full(len(table), np.nan) if given_frequencies is None else given_frequencies
    columns = [each for each in table.columns.values() if heading_of(each).rank(FREQUENCY) == 0]
    remedy = " Give a number of Hz, or leave it empty."
    for column in columns:
        _require_read(table, column, ~np.isnan(frequencies), remedy)
    return (
        frequencies,
        [] if given_frequencies is None else [column.name for column in columns],
        notes,
    )


def _names(table: Table, column: Column, scale: LogScale) -> list[str]:
    names = pd.Series(respell(column.labels, scale.schema.levels.get(scale.location or "", ())))
    if len(invalid_rows := np.flatnonzero(names.isna() | names.duplicated())):
        raise InputError(
            f"Each receptor needs a name of its own, unlike on {table.name_lines(invalid_rows)} of "
            f"{table.name}. To give one several limits, part them with semicolons."
        )
    return names.tolist()


def _split_at_semicolons(text: str) -> tuple[str, ...]:
    return tuple(part.strip() for part in text.split(";") if part.strip())


def _limits(
    table: Table,
    limits_by_row: list[tuple[str, ...]],
    frequencies: Floats,
    scale: LogScale,
    folder: Path | None,
) -> list[Limit]:
    """A cell may name a table of limits, which is looked for in the receptors' own `folder`."""
    limit_by_texts = {}
    for texts in dict.fromkeys(limits_by_row):
        try:
            resolved = [as_limit(text, folder) if folder else text for text in texts]
            limit_by_texts[texts] = read_limit(resolved, scale.schema)
        except InputError as mistake:
            line = table.lines[limits_by_row.index(texts)]
            raise InputError(f"Line {line} of {table.name}: {mistake}") from None
    pairs = zip(limits_by_row, np.nan_to_num(frequencies).tolist(), strict=True)
    return [replace(limit_by_texts[texts], frequency=hertz or None) for texts, hertz in pairs]


def _unused_column_notes(table: Table, unused: list[str]) -> list[str]:
    """A note that lists the unused columns. Raises if one of them may hold limits."""
    possible_limits = [name for name in unused if looks_like_unapplied_limit(table.columns[name])]
    if possible_limits:
        raise InputError(
            f"'{possible_limits[0]}' in {table.name} may be a limit. If it is, head it with the "
            "word 'limit' and its unit. If not, remove it."
        )
    return [f"Columns of {table.name} that are not used: {quoted(unused)}."] if unused else []


def _remark_findings(
    table: Table, unused: list[str], limits: list[Limit], scale: LogScale
) -> list[Finding]:
    """A question for the user on each unused cell or comment that names a stricter limit.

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
    findings = []
    for row, remark, quotation in remarks + comments:
        opening = f"Line {table.lines[row]} of {table.name} says {quotation}"
        if _is_stricter(remark, limits[row], scale):
            text = (
                f"{opening}, which may be a stricter limit on {scale.quantity}. If it is, write it "
                "in the column of limits. If not, take it out of the remark."
            )
            findings.append(open_point(text))
        elif (row, remark, quotation) in comments:
            findings.append(caution(f"{opening}, which is not applied."))
    return findings


def _is_stricter(remark: str, applied_limit: Limit, scale: LogScale) -> bool:
    """Whether a remark names an amount or a standard under `applied_limit` at some frequency."""
    highest = applied_limit.at(np.ones(1), _COMPARED_FREQUENCIES[-1]).item()
    if any(amount < highest * (1 - TOLERANCE) for amount in _amounts_in(remark, scale)):
        return True
    words = "-".join(re.findall(r"\w+", remark.casefold()))
    standards_named = [name for name in names_of_standards(scale.is_airblast) if name in words]
    if not standards_named or scale.schema.target not in scale.schema.units:
        return False
    distances_and_frequencies = np.full(len(_COMPARED_FREQUENCIES), np.nan), _COMPARED_FREQUENCIES
    return bool(
        (
            read_limit(standards_named, scale.schema).at(*distances_and_frequencies)
            < applied_limit.at(*distances_and_frequencies)
        ).any()
    )


def _amounts_in(remark: str, scale: LogScale) -> Iterator[float]:
    """In the records' unit: each number with a unit of this quantity, or after the word `limit`."""
    has_unit = scale.schema.target in scale.schema.units
    for number, word in _NUMBER_WITH_UNIT.findall(remark) if has_unit else ():
        if (unit := find_unit(word)) and quantity_of_unit(unit) == scale.quantity:
            yield scale.converted(np.array([float(number.replace(",", "."))]), unit).item()
    if not scale.is_airblast:
        yield from (float(each.replace(",", ".")) for each in _NUMBER_AFTER_LIMIT.findall(remark))
