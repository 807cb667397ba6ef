"""The places to protect, each with its own limit, from the user's file."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeAlias

import numpy as np
import pandas as pd

from studies.answers.amounts import in_unit_of
from studies.blasting.limits.columns import (
    limit_columns,
    limit_texts,
    may_hold_limits,
    on_remarks,
    require_clear_units,
)
from studies.blasting.limits.limit import Limit
from studies.blasting.limits.options import as_limit
from studies.blasting.limits.reading import is_bare_number, read_limit
from studies.blasting.model.scale import LogScale
from studies.blasting.reading.headings import COVER, DEPTH, DISTANCE, LEVEL, LOCATION
from studies.blasting.reading.monitors import FREQUENCY, read_frequencies
from studies.findings import Ambiguity, Finding, detail, quoted
from studies.home.folder import Home
from studies.home.site_file import read_site_file
from studies.records.columns import heading_of, holds_numbers, quantities, respell, unit_of
from studies.records.layout import Role
from studies.records.roles import candidates
from studies.records.units import convert
from wrf.errors import InputError
from wrf.tables.reading import read_matching_sheet
from wrf.tables.table import Column, Table
from wrf.typing import Floats, Ints
from wrf.uncertainty.matrices import distances as distances_between

Source: TypeAlias = str | Path | pd.DataFrame

SAME_SPOT = 30.0
"""In metres. A monitor that near a receptor stands at it."""
NEARBY = 150.0
"""In metres. The ground is about half as alike at that distance as on the spot."""

_NAME = Role("name", "name", (r"name|nombre|nom|receptor|名称", *LOCATION.names), text=True)
_AXES = [
    Role(axis, axis, (words,), "shot|blast", DISTANCE.units, signed=True)
    for axis, words in (
        ("easting", r"eastings?|east|e|x|este|leste|rechtswert"),
        ("northing", r"northings?|north|n|y|norte|nord|hochwert"),
    )
]
_HEIGHTS = [
    Role(name, name, (words,), "shot|blast|alert|alarm|trigger", DISTANCE.units, signed=True)
    for name, words in (("cover", f"{COVER}|overburden"), ("level", LEVEL), ("depth", DEPTH))
]


@dataclass(frozen=True)
class Receptors:
    names: list[str]
    """In the records' spelling, where they have the name."""
    distances: Floats
    """In the records' unit; NaN where none is given."""
    points: Floats
    """Rows × (east, north) in metres; NaN where none is given."""
    limits: list[Limit]
    """On the study's own reading. One may have no clauses."""
    grid_unit: str | None
    """Of the coordinates as the user writes them."""
    has_other_limits: bool
    """Whether the file also limits the other reading: airblast, or vibration."""
    findings: list[Finding]
    levels: Floats
    """In metres; NaN where none is given. A depth is a level below zero."""
    covers: Floats
    """Of rock between each and the workings, in metres; NaN where none is given."""
    by_depth: bool
    length_unit: str | None
    """That of the file's distances or coordinates, if each of them states one."""
    has_bare_limits: bool

    @property
    def metres_per_unit(self) -> float:
        return convert(1.0, self.grid_unit or "m", "m")

    def with_limit(self, limit: Limit) -> "Receptors":
        """With a limit that applies to each of them, beside its own."""
        return replace(self, limits=[own.joined(limit) for own in self.limits])


def read_receptors(source: Source, scale: LogScale, asked_first: bool = True) -> Receptors:
    """`asked_first` says whether a plain `Limit` column is for this model's reading."""
    folder = None if isinstance(source, pd.DataFrame) else Path(source).parent
    return read_matching_sheet(
        source, None, lambda table: _understand(table, scale, asked_first, folder)
    )


def unlimited(quantity: str, receptor: str) -> Ambiguity:
    """Whether a receptor's empty cell means that it has no limit on that reading."""
    return Ambiguity("rows", f"{quantity} at {receptor}", ("not limited",))


def limits_in_home(home: str | None, scale: LogScale) -> dict[str, Limit]:
    """Those of the receptors that the home's site.toml names, by name."""
    kind = "airblast" if scale.is_airblast else "ppv"
    path = home and read_site_file(Home(home), kind).options.get("receptors")
    if not path or not Path(path).exists():
        return {}
    found = read_receptors(path, scale, asked_first=not scale.is_airblast)
    return dict(zip(found.names, found.limits, strict=True))


def nearest_to(points: Floats, others: Floats) -> tuple[Ints, Floats]:
    """For each point, the nearest of `others` and how far it is; −1 and ∞ where that is unknown."""
    nearest, gaps = np.full(len(points), -1), np.full(len(points), np.inf)
    given, known = (np.flatnonzero(np.isfinite(each).all(axis=1)) for each in (points, others))
    if len(given) and len(known):
        origin = others[known[0]]  # so that a national grid's large numbers lose no digits
        between = distances_between(points[given] - origin, others[known] - origin)
        nearest[given], gaps[given] = known[between.argmin(axis=1)], between.min(axis=1)
    return nearest, gaps


def _understand(table: Table, scale: LogScale, asked_first: bool, folder: Path | None) -> Receptors:
    if table.broken:
        line, why = next(iter(table.broken.items()))
        raise InputError(f"Line {line} of {table.name} cannot be read: {why}.")
    if table.skipped:
        line, why = min(table.skipped.items())
        raise InputError(
            f"Line {line} of {table.name} looks like {why}. If it is a receptor, reword its name. "
            "If not, remove the line."
        )
    own = limit_columns(table, scale.is_airblast, asked_first)
    other = limit_columns(table, not scale.is_airblast, not asked_first)
    used = [column.name for column in (*own, *other)]
    distance, east, north = (_column(table, role, used) for role in (DISTANCE, *_AXES))
    used += [column.name for column in (distance, east, north) if column]
    worded = [name for name, column in table.columns.items() if not holds_numbers(column)]
    cover = _column(table, _HEIGHTS[0], used + worded)
    used += [cover.name] if cover else []
    level, depth = (_column(table, role, used + worded) for role in _HEIGHTS[1:])
    used += [column.name for column in (level or depth,) if column]
    name = _column(table, _NAME, used) or next(iter(table.columns.values()))
    if name.name in used:
        raise InputError(f"{table.name} needs a column 'Name'. It has {quoted(table.columns)}.")

    with_units = [(column, scale.schema.target) for column in own]
    if distance:
        with_units.append((distance, scale.distance))
    require_clear_units(with_units, scale.schema)

    distances, points = np.full(len(table), np.nan), np.full((len(table), 2), np.nan)
    if distance:
        distances, unit = _numbers(table, distance, positive=True), unit_of(distance)
        distances *= in_unit_of(scale.distance, scale.schema, 1.0, unit) if unit else 1.0
    grid_unit = _grid_unit(scale, east, north)
    if east and north:
        points = np.column_stack(
            [
                convert(_numbers(table, axis), unit_of(axis) or grid_unit or "m", "m")
                for axis in (east, north)
            ]
        )
    if len(halves := np.flatnonzero(np.isnan(points).sum(axis=1) == 1)):
        raise InputError(f"{table.name} gives only one coordinate on {table.name_lines(halves)}.")

    levels, covers = (_metres(table, each, grid_unit) for each in (level or depth, cover))
    lengths = [unit_of(column) for column in (east, north, distance) if column]
    parts = (part for text in limit_texts(own, len(table)) for part in text.split(";"))

    frequencies, notes = read_frequencies(table)
    _require_frequencies(table, frequencies)
    limits = _limits(table, own, frequencies, scale, folder)
    if frequencies is not None:
        used += [
            n for n, column in table.columns.items() if heading_of(column).rank(FREQUENCY) == 0
        ]
    if unused := [each for each in table.columns if each not in (*used, name.name)]:
        if unclear := [each for each in unused if may_hold_limits(table.columns[each])]:
            raise InputError(
                f"'{unclear[0]}' in {table.name} may be a limit. If it is, head it with the word "
                "'limit' and its unit. If not, remove it."
            )
        notes.append(f"Columns of {table.name} that are not used: {quoted(unused)}.")
    return Receptors(
        _names(table, name, scale),
        distances,
        points,
        limits,
        grid_unit,
        any(limit_texts(other, len(table))),
        [*map(detail, (*table.notes, *notes)), *on_remarks(table, unused, limits, scale)],
        levels if level else -np.abs(levels),
        np.abs(covers),
        by_depth=bool(depth and not level),
        length_unit=lengths[0] if lengths and all(lengths) else None,
        has_bare_limits=any(is_bare_number(part.strip()) for part in parts if part.strip()),
    )


def _require_frequencies(table: Table, frequencies: Floats | None) -> None:
    unread = np.ones(len(table), dtype=bool) if frequencies is None else np.isnan(frequencies)
    for column in table.columns.values():
        is_of_frequency = heading_of(column).rank(FREQUENCY) == 0
        if is_of_frequency and len(wrong := np.flatnonzero(column.given & unread)):
            raise InputError(
                f"'{column.name}' cannot be {column.quote(wrong[0])}, on line "
                f"{table.lines[wrong[0]]} of {table.name}. Give a number of Hz, or leave it empty."
            )


def _column(table: Table, role: Role, used: list[str]) -> Column | None:
    found = candidates(table, role, used)
    if len(found) > 1 and not role.text:
        raise InputError(f"{quoted(found)} could each be the {role.label}. Keep one.")
    return table.columns[found[0]] if found else None


def _numbers(table: Table, column: Column, positive: bool = False) -> Floats:
    column.check()
    numbers = quantities(column)
    is_fit = numbers > 0 if positive else np.isfinite(numbers)
    if len(wrong := np.flatnonzero(column.given & ~is_fit)):
        raise InputError(
            f"'{column.name}' cannot be {column.quote(wrong[0])}, on line "
            f"{table.lines[wrong[0]]} of {table.name}."
        )
    return numbers


def _metres(table: Table, column: Column | None, usual: str | None) -> Floats:
    if column is None:
        return np.full(len(table), np.nan)
    return convert(_numbers(table, column), unit_of(column) or usual or "m", "m")


def _grid_unit(scale: LogScale, *axes: Column | None) -> str | None:
    """As stated, or else that of the records' coordinates, or of their distances."""
    recorded = [*scale.coordinates("shot"), *scale.coordinates("monitor"), scale.distance]
    units = [*(unit_of(axis) for axis in axes if axis), *map(scale.schema.units.get, recorded)]
    return next(filter(None, units), None)


def _names(table: Table, column: Column, scale: LogScale) -> list[str]:
    names = pd.Series(respell(column.labels, scale.schema.levels.get(scale.location or "", ())))
    if len(wrong := np.flatnonzero(names.isna() | names.duplicated())):
        raise InputError(
            f"Each receptor needs a name of its own, unlike on {table.name_lines(wrong)} of "
            f"{table.name}. To give one several limits, part them with semicolons."
        )
    return names.tolist()


def _limits(
    table: Table,
    columns: list[Column],
    frequencies: Floats | None,
    scale: LogScale,
    folder: Path | None,
) -> list[Limit]:
    texts, read = limit_texts(columns, len(table)), {}
    for text in dict.fromkeys(texts):
        parts = [part.strip() for part in text.split(";") if part.strip()]
        try:
            read[text] = read_limit(
                [as_limit(p, folder) if folder else p for p in parts], scale.schema
            )
        except InputError as mistake:
            line = table.lines[texts.index(text)]
            raise InputError(f"Line {line} of {table.name}: {mistake}") from None
    hertz = [None] * len(texts) if frequencies is None else np.nan_to_num(frequencies).tolist()
    return [replace(read[t], frequency=each or None) for t, each in zip(texts, hertz, strict=True)]
