"""Reads the user's file of receptors: the places to protect, each with its own limit.

A role is what a column means, with the patterns that recognise its heading. A level is an
elevation. A finding is a note for the user, and an open point is one that must be settled first.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self, TypeAlias

import numpy as np
import pandas as pd
from scipy.spatial.distance import cdist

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
    split_limits,
)
from studies.blasting.limits.standards import names_of_standards, path_or_text
from studies.blasting.model.scale import LogScale
from studies.blasting.reading.headings import COVER, DEPTH, DISTANCE, LEVEL, LOCATION
from studies.blasting.reading.monitors import NUMBER, is_headed_as_frequency, read_frequencies
from studies.findings import Ambiguity, Finding, caution, detail, open_point, quoted
from studies.home.folder import Home
from studies.home.site_file import read_site_file
from studies.records.columns import holds_numbers, quantities, respell, unit_of
from studies.records.layout import Role
from studies.records.roles import candidates
from studies.records.units import convert, find_unit
from wrf.errors import InputError
from wrf.tables.reading import read_matching_sheet
from wrf.tables.table import Column, Table
from wrf.typing import Bools, Floats, Ints

Source: TypeAlias = str | Path | pd.DataFrame

NEARBY = 150.0
"""In metres: the farthest that a monitor counts as near a receptor. This far apart, the ground's
effects on readings at two places have a correlation of about 0.5."""


def _length_role(name: str, pattern: str, excluded_pattern: str) -> Role:
    """A column of lengths, whose heading matches `pattern` but not `excluded_pattern`."""
    return Role(name, name, (pattern,), excluded_pattern, DISTANCE.units, signed=True)


_NAME = Role("name", "name", (r"name|nombre|nom|receptor|名称", *LOCATION.names), text=True)
_EASTING = _length_role("easting", r"eastings?|east|e|x|este|leste|rechtswert", "shot|blast")
_NORTHING = _length_role("northing", r"northings?|north|n|y|norte|nord|hochwert", "shot|blast")
_NOT_A_HEIGHT = "shot|blast|alert|alarm|trigger"
_COVER = _length_role("cover", f"{COVER}|overburden", _NOT_A_HEIGHT)
_LEVEL = _length_role("level", LEVEL, _NOT_A_HEIGHT)
_DEPTH = _length_role("depth", DEPTH, _NOT_A_HEIGHT)

_NUMBER_WITH_UNIT = re.compile(rf"{NUMBER} ?([^\W\d]+(?:/[^\W\d]+)?)")
# A number soon after the word "limit", unless it is part of a date or has a unit.
_NUMBER_AFTER_LIMIT = re.compile(
    rf"(?i)\blimit\D{{0,24}}?{NUMBER}(?![\d/-]|[.,]\d| ?[^\W\d]+/| ?db)"
)
_COMPARED_FREQUENCIES = np.geomspace(1, 100, 20)
"""In Hz: where a standard that a remark names is compared with the limit that is applied."""


@dataclass(frozen=True)
class Receptors:
    """`names`, `limits` and the arrays have an entry for each receptor. A blank number is NaN."""

    names: list[str]
    """In the records' spelling, where the records have the name."""
    limits: list[Limit]
    """On one quantity, vibration or airblast. A blank cell gives a limit with no clauses."""
    distances: Floats
    """In the records' unit."""
    points: Floats
    """Rows of (east, north), in metres."""
    levels: Floats
    """In metres. A depth is a level below zero."""
    covers: Floats
    """The thickness of rock between the receptor and the workings, in metres."""
    coordinate_unit: str | None
    """The unit of the file's coordinates or, if it states none, the records' unit of length."""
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
        """The metres in one `coordinate_unit`."""
        return convert(1.0, self.coordinate_unit or "m", "m")

    @property
    def is_limited(self) -> Bools:
        """Whether each receptor has a limit."""
        return np.array([bool(limit.clauses) for limit in self.limits])

    def names_where(self, mask: Bools) -> list[str]:
        return [self.names[index] for index in np.flatnonzero(mask)]

    def with_limit(self, extra: Limit) -> Self:
        """Add the `extra` limit to every receptor, and its frequency to those that give none."""
        limits = [
            replace(existing.joined(extra), frequency=existing.frequency or extra.frequency)
            for existing in self.limits
        ]
        return replace(self, limits=limits)


def read_receptors(source: Source, scale: LogScale, is_primary_quantity: bool = True) -> Receptors:
    """The receptors, with their limits on the quantity of `scale`: vibration or airblast.

    `is_primary_quantity` says whether the command is about that quantity. `limit_columns` uses it
    to decide what a column headed just `Limit` is for.
    """
    folder = None if isinstance(source, pd.DataFrame) else Path(source).parent
    return read_matching_sheet(
        source, None, lambda table: _read(table, scale, is_primary_quantity, folder)
    )


def limits_of_named_receptors(fitted: FittedSite, rows: pd.DataFrame) -> dict[str, Limit]:
    """By name, the limit of each of site.toml's receptors that is a location in `rows`."""
    home, scale = fitted.provenance.home, fitted.scale
    location_names = set(scale.locations(rows).dropna())
    if not (home and location_names):
        return {}
    study_name = "airblast" if scale.is_airblast else "ppv"
    path = read_site_file(Home(home), study_name).options.get("receptors")
    if not path or not Path(path).exists():
        return {}
    receptors = read_receptors(path, scale, is_primary_quantity=not scale.is_airblast)
    pairs = zip(receptors.names, receptors.limits, strict=True)
    return {name: limit for name, limit in pairs if name in location_names}


def blank_limit(quantity: str, receptor: str) -> Ambiguity:
    """The question for the user of whether a receptor's empty cell means that it has no limit."""
    return Ambiguity("rows", f"{quantity} at {receptor}", ("not limited",))


def nearest_to(points: Floats, targets: Floats) -> tuple[Ints, Floats]:
    """For each point, the index of the nearest of `targets` and its distance; or −1 and ∞."""
    # Column 0 is a dummy, which `argmin` picks if every distance is unknown. Its index becomes −1.
    distances = cdist(points, np.vstack([[np.nan, np.nan], targets]))
    distances[np.isnan(distances)] = np.inf
    return distances.argmin(axis=1) - 1, distances.min(axis=1)


def _read(
    table: Table, scale: LogScale, is_primary_quantity: bool, folder: Path | None
) -> Receptors:
    _require_every_line(table)
    schema = scale.schema
    # The columns of limits on the quantity of `scale`, and those on the other quantity.
    applied_columns, other_columns = limit_columns(table, scale.is_airblast, is_primary_quantity)
    used_headings = [column.name for column in (*applied_columns, *other_columns)]
    text_headings = [each.name for each in table.columns.values() if not holds_numbers(each)]

    def claim_column(role: Role, excluded: Sequence[str] = ()) -> Column | None:
        """The column of a role, if any. Its heading is added to `used_headings`."""
        headings = candidates(table, role, [*used_headings, *excluded])
        if len(headings) > 1 and not role.text:
            raise InputError(f"{quoted(headings)} could each be the {role.label}. Keep one.")
        used_headings.extend(headings[:1])
        return table.columns[headings[0]] if headings else None

    distance_column = claim_column(DISTANCE)
    east_column, north_column = claim_column(_EASTING), claim_column(_NORTHING)
    cover_column = claim_column(_COVER, text_headings)
    level_column = claim_column(_LEVEL, text_headings)
    depth_column = None if level_column else claim_column(_DEPTH, text_headings)
    first_column = next(iter(table.columns.values()))
    if (name_column := claim_column(_NAME)) is None and first_column.name in used_headings:
        raise InputError(f"{table.name} needs a column 'Name'. It has {quoted(table.columns)}.")
    name_column = name_column or first_column

    unit_checks = [(column, schema.target) for column in applied_columns]
    require_clear_units([*unit_checks, (distance_column, scale.distance)], schema)
    distances = np.full(len(table), np.nan)
    if distance_column:
        distances = _numbers(table, distance_column, must_be_positive=True)
        if unit := unit_of(distance_column):
            distances *= in_unit_of(scale.distance, schema, 1.0, unit)
    coordinate_unit = _coordinate_unit(scale, east_column, north_column)
    axis_columns = (east_column, north_column) if east_column and north_column else (None, None)
    points = np.column_stack([_metres(table, axis, coordinate_unit) for axis in axis_columns])
    if (has_one_coordinate := np.isnan(points).sum(axis=1) == 1).any():
        lines = table.name_lines(np.flatnonzero(has_one_coordinate))
        raise InputError(f"{table.name} gives only one coordinate on {lines}.")
    heights = _metres(table, level_column or depth_column, coordinate_unit)

    frequencies, frequency_headings, notes = _frequencies(table)
    used_headings += [*frequency_headings, name_column.name]
    limit_cells = limit_texts(applied_columns, len(table))
    limits = _limits(table, limit_cells, frequencies, scale, folder)
    unused_columns = [each for each in table.columns.values() if each.name not in used_headings]
    findings = [detail(note) for note in (*table.notes, *notes)]
    findings += _unused_findings(table, unused_columns, limits, scale)
    length_units = [unit_of(each) for each in (east_column, north_column, distance_column) if each]
    return Receptors(
        _names(table, name_column, scale),
        limits,
        distances,
        points,
        levels=heights if level_column else -np.abs(heights),
        covers=np.abs(_metres(table, cover_column, coordinate_unit)),
        coordinate_unit=coordinate_unit,
        length_unit=length_units[0] if length_units and all(length_units) else None,
        by_depth=bool(depth_column),
        has_other_limits=any(split_limits(limit_texts(other_columns, len(table)))),
        has_bare_limits=any(is_bare_number(each) for each in split_limits(limit_cells) if each),
        findings=findings,
    )


def _require_every_line(table: Table) -> None:
    """Refuse a file with a line that was not read, since that line may be a receptor."""
    if table.broken:
        line, reason = next(iter(table.broken.items()))
        raise InputError(f"Line {line} of {table.name} cannot be read: {reason}.")
    if table.skipped:
        line, reason = min(table.skipped.items())
        raise InputError(
            f"Line {line} of {table.name} looks like {reason}. If it is a receptor, reword its "
            "name. If not, remove the line."
        )


def _require_read(table: Table, column: Column, is_read: Bools, remedy: str = "") -> None:
    """Refuse a cell that is not empty, but whose value could not be read."""
    if len(unread_rows := np.flatnonzero(column.has_entry & ~is_read)):
        raise InputError(
            f"'{column.name}' cannot be {column.quote(unread_rows[0])}, on line "
            f"{table.lines[unread_rows[0]]} of {table.name}.{remedy}"
        )


def _numbers(table: Table, column: Column, must_be_positive: bool = False) -> Floats:
    column.check()
    numbers = quantities(column)
    _require_read(table, column, numbers > 0 if must_be_positive else np.isfinite(numbers))
    return numbers


def _metres(table: Table, column: Column | None, default_unit: str | None) -> Floats:
    if column is None:
        return np.full(len(table), np.nan)
    return convert(_numbers(table, column), unit_of(column) or default_unit or "m", "m")


def _coordinate_unit(scale: LogScale, *axes: Column | None) -> str | None:
    """The unit of the file's coordinates, or else of the records' coordinates or distances."""
    record_headings = [*scale.coordinates("shot"), *scale.coordinates("monitor"), scale.distance]
    units = [unit_of(axis) for axis in axes if axis]
    units += [scale.schema.units.get(heading) for heading in record_headings]
    return next(filter(None, units), None)


def _frequencies(table: Table) -> tuple[Floats, list[str], list[str]]:
    """Each receptor's frequency, the headings of the columns that give it, and notes."""
    given_frequencies, notes = read_frequencies(table)
    frequencies = np.full(len(table), np.nan) if given_frequencies is None else given_frequencies
    columns = list(filter(is_headed_as_frequency, table.columns.values()))
    for column in columns:
        _require_read(table, column, ~np.isnan(frequencies), " Give a number of Hz, or nothing.")
    return frequencies, [column.name for column in columns], notes


def _names(table: Table, column: Column, scale: LogScale) -> list[str]:
    recorded_names = scale.schema.levels.get(scale.location or "", ())
    names = pd.Series(respell(column.labels, recorded_names))
    if len(invalid_rows := np.flatnonzero(names.isna() | names.duplicated())):
        raise InputError(
            f"Each receptor needs a name of its own, unlike on {table.name_lines(invalid_rows)} of "
            f"{table.name}. To give one several limits, part them with semicolons."
        )
    return names.tolist()


def _limits(
    table: Table, cells: list[str], frequencies: Floats, scale: LogScale, folder: Path | None
) -> list[Limit]:
    """Each receptor's limit. A cell may name a file of limits, which is looked for in `folder`."""
    limit_by_cell = {}
    for cell in dict.fromkeys(cells):
        texts = [text.strip() for text in cell.split(";") if text.strip()]
        limits = [path_or_text(text, folder) if folder else text for text in texts]
        try:
            limit_by_cell[cell] = read_limit(limits, scale.schema)
        except InputError as mistake:
            line = table.lines[cells.index(cell)]
            raise InputError(f"Line {line} of {table.name}: {mistake}") from None
    pairs = zip(cells, np.nan_to_num(frequencies).tolist(), strict=True)
    return [replace(limit_by_cell[cell], frequency=hertz or None) for cell, hertz in pairs]


def _unused_findings(
    table: Table, unused_columns: list[Column], limits: list[Limit], scale: LogScale
) -> Iterator[Finding]:
    """Report the unused columns and the cells' comments. A column that looks like a limit is
    refused, and a remark or comment that may be a stricter limit is an open point.
    """
    if column := next(filter(looks_like_unapplied_limit, unused_columns), None):
        raise InputError(
            f"'{column.name}' in {table.name} may be a limit. If it is, head it with the word "
            "'limit' and its unit. If not, remove it."
        )
    if unused_columns:
        headings = quoted(column.name for column in unused_columns)
        yield detail(f"Columns of {table.name} that are not used: {headings}.")
    ending = (
        f"may be a stricter limit on {scale.quantity}. If it is, write it in the column of limits. "
        "If not, take it out of the remark."
    )
    for row, line in enumerate(table.lines.tolist()):
        opening = f"Line {line} of {table.name} says"
        for column in unused_columns:
            is_remark = column.has_entry[row] and np.isnan(column.numbers[row])
            if is_remark and _is_stricter(column.text[row], limits[row], scale):
                quotation = f"{column.quote(row)} under '{column.name}'"
                yield open_point(f"{opening} {quotation}, which {ending}")
        if (comment := table.comments.get(line)) and _is_stricter(comment, limits[row], scale):
            yield open_point(f"{opening} '{comment}' in a comment, which {ending}")
        elif comment:  # a workbook keeps its comments out of sight
            yield caution(f"{opening} '{comment}' in a comment, which is not applied.")


def _is_stricter(remark: str, applied_limit: Limit, scale: LogScale) -> bool:
    """Whether a remark names an amount or a standard that is below the limit at some frequency."""
    # An amount is compared with the limit near the blast and at 100 Hz, where limits are highest.
    highest_value = applied_limit.at(np.ones(1), 100.0).item()
    if any(amount < highest_value * (1 - TOLERANCE) for amount in _amounts_in(remark, scale)):
        return True
    hyphenated = "-".join(re.findall(r"\w+", remark.casefold()))
    standard_names = [name for name in names_of_standards(scale.is_airblast) if name in hyphenated]
    if not standard_names or scale.schema.target not in scale.schema.units:
        return False
    nan_distances = np.full(len(_COMPARED_FREQUENCIES), np.nan)
    remarked_limit = read_limit(standard_names, scale.schema)
    remarked_values = remarked_limit.at(nan_distances, _COMPARED_FREQUENCIES)
    return bool((remarked_values < applied_limit.at(nan_distances, _COMPARED_FREQUENCIES)).any())


def _amounts_in(remark: str, scale: LogScale) -> Iterator[float]:
    """In the records' unit: each number with a unit of this quantity and, for vibration, each
    bare number after the word `limit`.
    """
    has_unit = scale.schema.target in scale.schema.units
    for number, unit_text in _NUMBER_WITH_UNIT.findall(remark) if has_unit else ():
        if (unit := find_unit(unit_text)) and quantity_of_unit(unit) == scale.quantity:
            yield scale.converted(np.array([float(number.replace(",", "."))]), unit).item()
    if not scale.is_airblast:
        yield from (float(each.replace(",", ".")) for each in _NUMBER_AFTER_LIMIT.findall(remark))
