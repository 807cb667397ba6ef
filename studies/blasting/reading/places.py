"""Where a sheet's shots and monitors are, and the distances that follow.

A distance is the straight line through the rock, so it includes the *rise*: how far the monitor is
above the shot.
"""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from studies.blasting.reading.headings import LEVEL_ALONE
from studies.findings import Ambiguity, caution, detail, quoted
from studies.records.columns import (
    heading_of,
    quantities,
    read_heading,
    respell,
    unit_of,
    with_quantities,
)
from studies.records.sheet import Sheet
from studies.records.units import convert, kind_of
from studies.records.vocabulary import mentions
from wrf.errors import InputError
from wrf.tables.table import Column
from wrf.typing import Bools, Floats

ALONG_THE_GROUND = "along the ground"

_COORDINATE_ROLES = ("shot_easting", "shot_northing", "monitor_easting", "monitor_northing")
_LEVEL_ROLES = {
    "depth of the shot": "shot_depth",
    "level of the shot": "shot_level",
    "level of the monitor": "monitor_level",
}
"""What the user may say that a column is → its role."""
_NO_LEVEL, _BY_COORDINATES = "not for distances", "from the coordinates"
_CONTRADICTED = Ambiguity(
    "rows", "distances that the coordinates contradict", (_BY_COORDINATES, "as written")
)
_HORIZONTAL = r"horizontal\w*|horiz|plan|2d|lateral|水平"
_DEGREES = r"lat|latitude?|lon|lng|long|longitude?"
_EARTH_RADIUS = 6_371_000

# As shares of a distance
_STEEP_RISE = 0.3  # it adds 4% to the distance, and 9% to the charge
_NEGLIGIBLE_RISE = 0.1
_AGREEING, _LEAST_SLACK, _MOST_SLACK = 0.03, 0.1, 0.25  # between written and computed distances

# In metres
_NEAR = 100.0  # nearer than this, a rise of unknown size could be steep
# In metres: a written distance may be rounded, be from the nearest hole, or include a depth.
_ROUNDING, _PATTERN_SIZE, _DEEPEST = 2, 30, 100


def could_matter(rises: Floats, along: Floats) -> bool:
    """Whether any rise, NaN if unknown, lengthens its distance `along` the ground. In metres."""
    matters = np.where(np.isnan(rises), along < _NEAR, np.abs(rises) > _STEEP_RISE * along)
    return bool(matters.any())


def is_horizontal(heading: str) -> bool:
    """Whether a distance's heading says that it is along the ground."""
    return mentions(read_heading(heading).words, _HORIZONTAL)


def with_monitors(sheet: Sheet, places: Mapping[str, Floats], unit: str | None) -> Sheet:
    """Give a sheet that has shots but no distances the coordinates of the `places` it names."""
    lacks_them = not sheet.roles.keys() & {"distance", "monitor_easting"}
    if not (places and lacks_them and sheet.roles.keys() >= {"location", "shot_easting"}):
        return sheet
    names = respell(sheet.column("location").labels, places)
    nowhere = next(iter(places.values())) * np.nan
    points = np.array([places.get(name, nowhere) for name in names])
    table, roles = sheet.table, dict(sheet.roles)
    for axis, values in zip(("easting", "northing", "level"), points.T, strict=False):
        if axis == "level" and ("monitor_level" in roles or np.isnan(values).all()):
            continue
        roles[f"monitor_{axis}"] = name = f"Monitor {axis} ({unit})" if unit else f"Monitor {axis}"
        table = table.with_column(Column.of_numbers(name, values))
    note = "Each monitor is taken to stand at the receptor of its name."
    return replace(sheet, table=table, roles=roles).noting(detail(note))


def with_distance(sheet: Sheet, model_units: Mapping[str, str]) -> Sheet:
    """Give the coordinates a unit, and work out or check the distances by them and the levels."""
    sheet = _with_level_roles(sheet)
    roles = [role for role in _COORDINATE_ROLES if role in sheet.roles]
    has_both_ends = len(roles) == len(_COORDINATE_ROLES)
    if not has_both_ends and is_horizontal(sheet.roles.get("distance", "")):
        sheet = _with_rises_added(sheet, unit_of(sheet.column("distance")))
    if not roles:
        return sheet
    columns = [sheet.column(role) for role in roles]
    for column in columns:
        column.check()
    if any(in_degrees := list(map(_in_degrees, columns[::2], columns[1::2]))):
        note = (
            f"{quoted(column.name for column in columns)} are not a grid in metres or feet but "
            "degrees, so they do not place shots and monitors for the model."
        )
        others = {role: name for role, name in sheet.roles.items() if role not in roles}
        sheet = replace(sheet, roles=others).noting(detail(note))
        if has_both_ends and all(in_degrees):
            return _with_computed_distances(sheet, _great_circle(columns), "m", columns)
        return sheet
    unit = next(filter(None, map(unit_of, columns)), model_units.get(roles[0]))
    unit = unit or _implied_unit(sheet, columns)
    if unit and (unstated := [column for column in columns if not unit_of(column)]):
        for column in unstated:
            sheet = replace(sheet, table=sheet.table.with_column(replace(column, caption=unit)))
        sheet = sheet.noting(detail(f"Coordinates that state no unit are taken to be in {unit}."))
    if not has_both_ends:
        return sheet
    return _with_computed_distances(sheet, _along_the_grid(columns, unit), unit, columns)


# Coordinates


def _in_degrees(east: Column, north: Column) -> bool:
    if units := {unit_of(east), unit_of(north)} - {None}:
        return "°" in units
    if any(mentions(heading_of(column).words, _DEGREES) for column in (east, north)):
        return True
    values = np.array([quantities(east), quantities(north)])
    values = values[:, np.isfinite(values).all(axis=0)]
    if not values.size or np.abs(values).max() > 180:
        return False
    # On a grid, these would be places less than a metre apart, given to the millimetre.
    return bool(np.ptp(values, axis=1).max() < 1 and (values != values.round(2)).any())


def _implied_unit(sheet: Sheet, columns: list[Column]) -> str | None:
    """The unit of coordinates that state none: as the distances show, or m on a metric sheet."""
    units = {r: unit_of(sheet.column(r)) for r in ("distance", "charge") if r in sheet.roles}
    own, has_both_ends = units.get("distance"), len(columns) == len(_COORDINATE_ROLES)
    if own and kind_of(own) == "length" and has_both_ends:
        written, along = quantities(sheet.column("distance")), _along_the_grid(columns, None)

        def agreeing_rows(unit: str) -> int:
            return int(np.isclose(convert(along, unit, own), written, _MOST_SLACK).sum())

        return max((own, "m", "ft", "km"), key=agreeing_rows)
    if {"m", "km", "kg"} & {*units.values()}:
        return "m"
    # A site that loads in pounds may have its grid in feet or in metres.
    if units == {"charge": "lb"} and has_both_ends:
        raise InputError(
            f"{quoted(column.name for column in columns)} state no unit, so the distances are "
            f"unknown. Add it to their headings, as in '{columns[0].name} (ft)'."
        )
    return None


def _along_the_grid(columns: list[Column], unit: str | None) -> Floats:
    shot_east, shot_north, east, north = (_lengths(column, unit) for column in columns)
    return np.hypot(east - shot_east, north - shot_north)


def _great_circle(columns: list[Column]) -> Floats:
    """In metres, by the haversine formula."""
    lon1, lat1, lon2, lat2 = (np.radians(quantities(column)) for column in columns)
    across = np.cos(lat1) * np.cos(lat2) * np.sin((lon2 - lon1) / 2) ** 2
    haversine = np.sin((lat2 - lat1) / 2) ** 2 + across
    return 2 * _EARTH_RADIUS * np.arcsin(np.sqrt(haversine.clip(0, 1)))


def _lengths(column: Column, unit: str | None) -> Floats:
    """The column's numbers, converted to `unit` if both units are known."""
    own = unit_of(column)
    return convert(quantities(column), own, unit) if own and unit else quantities(column)


# Distances


def _with_computed_distances(
    sheet: Sheet, along: Floats, unit: str | None, columns: list[Column]
) -> Sheet:
    """Give the sheet the distances that it lacks, and check those that it has."""
    computed = np.hypot(along, np.nan_to_num(_rises(sheet, unit)))
    if "distance" not in sheet.roles:
        sheet = _noting_unused_levels(sheet, along, unit)
        column = Column.of_numbers(f"Distance ({unit})" if unit else "Distance", computed)
        last = max((each.name for each in columns), key=list(sheet.table.columns).index)
        table, roles = (
            sheet.table.with_column(column, last),
            sheet.roles | {"distance": column.name},
        )
        note = f"'{column.name}' is worked out from the coordinates."
        return replace(sheet, table=table, roles=roles).noting(detail(note))
    own = unit_of(sheet.column("distance")) or unit
    if own and kind_of(own) != "length":
        return sheet
    if own and unit:
        along, computed = convert(along, unit, own), convert(computed, unit, own)
    if _is_along_the_ground(quantities(sheet.column("distance")), along, computed):
        sheet = _with_rises_added(sheet, own)
    column, table = sheet.column("distance"), sheet.table
    if unit and column.empty.all() and not unit_of(column):
        column = replace(column, caption=unit)  # Every distance will come from the coordinates.
    replaced, disputed = column.empty & np.isfinite(computed), _disagreeing(sheet, computed, own)
    meaning = _CONTRADICTED.meaning(sheet.decisions)
    if meaning == _BY_COORDINATES:
        replaced |= disputed
    elif len(rows := np.flatnonzero(disputed)):
        # A plan goes by coordinates, so a law of other distances would not hold for it.
        text = (
            f"'{column.name}' and the coordinates disagree on {table.name_lines(rows)}: the first "
            f"has {quantities(column)[rows[0]]:g}, where they give {computed[rows[0]]:.0f}."
        )
        settled = caution(f"{text} The written distance is used.", table.lines[rows])
        sheet = sheet.noting(settled if meaning else _CONTRADICTED.ask(text, table.lines[rows]))
    if not replaced.any():
        return sheet
    where = table.name_lines(np.flatnonzero(replaced))
    note = f"'{column.name}' is worked out from the coordinates on {where}."
    table = table.with_column(with_quantities(column, replaced, computed))
    return replace(sheet, table=table).noting(detail(note, table.lines[replaced]))


def _is_along_the_ground(written: Floats, along: Floats, computed: Floats) -> bool:
    """Whether the written distances mostly leave out the rise."""
    known = np.isfinite(written + along)
    flat_gaps, gaps = (np.abs(written - each)[known] for each in (along, computed))
    if np.array_equal(flat_gaps, gaps):  # no rise is known
        return bool(known.any() and np.median(flat_gaps - _AGREEING * along[known]) <= 0)
    return bool(np.median((flat_gaps - gaps)[flat_gaps != gaps]) < 0)


def _disagreeing(sheet: Sheet, computed: Floats, unit: str | None) -> Bools:
    """The written distances that neither rounding, the pattern's size nor a depth explains."""
    written, metre = quantities(sheet.column("distance")), convert(1.0, "m", unit or "m")
    slack = np.clip(_PATTERN_SIZE * metre, _LEAST_SLACK * computed, _MOST_SLACK * computed)
    apart = np.abs(computed - written) > np.maximum(slack, _ROUNDING * metre)
    may_have_rise = (written > computed) & (written < np.hypot(computed, _DEEPEST * metre))
    return apart & ~(may_have_rise & np.isnan(_rises(sheet, unit)))


# Levels


def _with_level_roles(sheet: Sheet) -> Sheet:
    """Drop the levels that hold no numbers, and apply what the user has said of any column."""
    levels = _LEVEL_ROLES.values()
    roles = {
        role: name
        for role, name in sheet.roles.items()
        if role not in levels or np.isfinite(quantities(sheet.column(role))).any()
    }
    said = {name: _level_ambiguity(name).meaning(sheet.decisions) for name in sheet.table.columns}
    for name, meaning in said.items():
        if meaning:
            roles = {role: own for role, own in roles.items() if role not in levels or own != name}
            roles |= {_LEVEL_ROLES[meaning]: name} if meaning in _LEVEL_ROLES else {}
    # Beside the level of one end, a plain `Elevation` is that of the other end.
    absent = [role for role in ("shot_level", "monitor_level") if role not in roles]
    if len(absent) == 1:
        loose = _levels_without_role(replace(sheet, roles=roles))
        plain = [name for name, rank in loose.items() if rank == 0 and not said[name]]
        roles |= {absent[0]: plain[0]} if len(plain) == 1 else {}
    return replace(sheet, roles=roles)


def _levels_without_role(sheet: Sheet) -> dict[str, int]:
    """The columns of numbers whose heading says level or depth but not of what → their rank."""
    return {
        name: rank
        for name, column in sheet.table.columns.items()
        if name not in sheet.roles.values()
        and (rank := heading_of(column).rank(LEVEL_ALONE)) is not None
        and column.is_numeric
    }


def _rises(sheet: Sheet, unit: str | None) -> Floats:
    """How far each monitor is above its shot, in `unit`; NaN where that is not known."""
    unknown = np.full(len(sheet.table), np.nan)
    depth, shot, monitor = (
        _lengths(sheet.column(role), unit) if role in sheet.roles else unknown
        for role in _LEVEL_ROLES.values()
    )
    return np.where(np.isnan(monitor - shot), np.abs(depth), monitor - shot)


def _with_rises_added(sheet: Sheet, unit: str | None) -> Sheet:
    """Turn written distances that are along the ground into straight lines."""
    column = sheet.column("distance")
    along, rises = quantities(column), _rises(sheet, unit)
    sheet = _noting_unused_levels(sheet, along, unit)
    steep = np.isfinite(along + rises) & (np.abs(rises) > _NEGLIGIBLE_RISE * along)
    if not steep.any():
        return sheet
    table = sheet.table.with_column(with_quantities(column, steep, np.hypot(along, rises)))
    note = f"'{column.name}' is along the ground, so the levels are added to it."
    return replace(sheet, table=table).noting(detail(note))


def _noting_unused_levels(sheet: Sheet, along: Floats, unit: str | None) -> Sheet:
    """Raise an open point if a row's rise is unknown although a column of levels could matter."""
    flat = np.isnan(_rises(sheet, unit)) & np.isfinite(along)
    if not flat.any():
        return sheet
    roles = ("shot_level", "monitor_level", "shot_depth")
    with_role = [sheet.roles[role] for role in roles if role in sheet.roles]
    for name in [*with_role, *_levels_without_role(sheet)]:
        if _level_ambiguity(name).meaning(sheet.decisions) == _NO_LEVEL:
            continue
        values = _lengths(sheet.table.columns[name], "m")[flat]
        may_be_depth = name not in with_role and np.abs(np.nan_to_num(values)).max() < _NEAR
        rises = values if may_be_depth else values * np.nan
        if not could_matter(rises, convert(along[flat], unit or "m", "m")):
            sheet = sheet.noting(detail(f"'{name}' is not in the distances, as it hardly matters."))
            continue
        text = (
            f"'{name}' may be a level or a depth, but the sheet does not say how far each monitor "
            f"is above its shot, on {sheet.table.name_lines(np.flatnonzero(flat))}. Along the "
            "ground, the distances may be far too short. Give both levels, under headings such as "
            "'Shot level' and 'Monitor level'."
        )
        settling = (_NO_LEVEL,) if name in with_role else ("depth of the shot", _NO_LEVEL)
        return sheet.noting(Ambiguity("column", name, settling).ask(text, sheet.table.lines[flat]))
    return sheet


def _level_ambiguity(column: str) -> Ambiguity:
    return Ambiguity("column", column, (*_LEVEL_ROLES, _NO_LEVEL))
