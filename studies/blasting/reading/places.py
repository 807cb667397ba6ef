"""Where a sheet's shots and monitors are, and the distances that follow.

A distance is the straight line through the rock. It combines the horizontal distance with the
*rise*: how far the monitor is above the shot. A *level* is an elevation, as in surveying. A
*written* distance is one in the sheet, and a *computed* one follows from the coordinates. A *role*
is a column's meaning, and `sheet.roles` maps each role to its column's name.
"""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from studies.blasting.reading.headings import BARE_LEVEL_OR_DEPTH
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
"""The words by which the user says, in site.toml, that a distance is horizontal."""

_COORDINATE_ROLES = ("shot_easting", "shot_northing", "monitor_easting", "monitor_northing")
_LEVEL_ROLE_BY_MEANING = {
    "depth of the shot": "shot_depth",
    "level of the shot": "shot_level",
    "level of the monitor": "monitor_level",
}
"""What the user may say in site.toml that a column means → the column's role."""
_IGNORE_COLUMN = "not for distances"
_USE_COORDINATES = "from the coordinates"
_CONTRADICTED_DISTANCES = Ambiguity(
    "rows", "distances that the coordinates contradict", (_USE_COORDINATES, "as written")
)
_HORIZONTAL_WORDS = r"horizontal\w*|horiz|plan|2d|lateral|水平"
_DEGREE_WORDS = r"lat|latitude?|lon|lng|long|longitude?"
_EARTH_RADIUS = 6_371_000  # metres

# As fractions of a distance
_STEEP_RISE = 0.3  # such a rise adds 4% to the distance, and 9% to the allowed charge
_NEGLIGIBLE_RISE = 0.1  # a smaller rise is not added to a written distance
_HORIZONTAL_TOLERANCE = 0.03  # a written distance this near the horizontal one is horizontal
_MIN_TOLERANCE = 0.1  # a written distance may always differ this much from the computed one
_MAX_TOLERANCE = 0.25  # and no more than this, unless rounding or an unknown depth explains it

# In metres
_NEAR_DISTANCE = 100.0  # within this horizontal distance, an unknown rise could be steep
_ROUNDING_ERROR = 2  # the error of a written distance that was rounded
_DRILL_PATTERN_SIZE = 30  # the error of measuring from the nearest hole, and not from the centre
_MAX_DEPTH = 100  # the greatest plausible depth of a shot


def could_matter(rises: Floats, horizontal: Floats) -> bool:
    """Whether any rise is over 30% of its horizontal distance, or is unknown (NaN) at a horizontal
    distance under 100 m. Both arguments are in metres.
    """
    is_steep = np.abs(rises) > _STEEP_RISE * horizontal
    return bool(np.where(np.isnan(rises), horizontal < _NEAR_DISTANCE, is_steep).any())


def is_horizontal(heading: str) -> bool:
    """Whether a distance's heading says that the distance is horizontal."""
    return mentions(read_heading(heading).words, _HORIZONTAL_WORDS)


def with_monitor_coordinates(
    sheet: Sheet, point_by_name: Mapping[str, Floats], unit: str | None
) -> Sheet:
    """Add the monitors' coordinates from `point_by_name`: easting, northing and level in `unit`.

    This is done only for a sheet that has the shots' coordinates and the monitors' names, but
    neither distances nor the monitors' coordinates.
    """
    lacks_distances = not sheet.roles.keys() & {"distance", "monitor_easting"}
    has_shots_and_names = sheet.roles.keys() >= {"location", "shot_easting"}
    if not (point_by_name and lacks_distances and has_shots_and_names):
        return sheet
    names = respell(sheet.column("location").labels, point_by_name)
    unknown_point = next(iter(point_by_name.values())) * np.nan
    points = np.array([point_by_name.get(name, unknown_point) for name in names])
    table, roles = sheet.table, dict(sheet.roles)
    for axis, values in zip(("easting", "northing", "level"), points.T, strict=False):
        if axis == "level" and ("monitor_level" in roles or np.isnan(values).all()):
            continue
        heading = f"Monitor {axis} ({unit})" if unit else f"Monitor {axis}"
        roles[f"monitor_{axis}"] = heading
        table = table.with_column(Column.of_numbers(heading, values))
    note = "Each monitor is taken to stand at the receptor of its name."
    return replace(sheet, table=table, roles=roles).noting(detail(note))


def with_distance(sheet: Sheet, model_units: Mapping[str, str]) -> Sheet:
    """Give the coordinates a unit, and compute or check the distances from coordinates and levels.

    For planned rows, `model_units` has each role's unit in the fitted model.
    """
    sheet = _with_level_roles(sheet)
    roles = [role for role in _COORDINATE_ROLES if role in sheet.roles]
    has_all_coordinates = len(roles) == len(_COORDINATE_ROLES)
    if not has_all_coordinates and is_horizontal(sheet.roles.get("distance", "")):
        sheet = _with_rises_added(sheet, unit_of(sheet.column("distance")))
    if not roles:
        return sheet
    columns = [sheet.column(role) for role in roles]
    for column in columns:
        column.check()
    eastings, northings = columns[::2], columns[1::2]
    in_degrees = list(map(_are_in_degrees, eastings, northings))
    if any(in_degrees):
        note = (
            f"{quoted(column.name for column in columns)} are not a grid in metres or feet but "
            "degrees, so they do not place shots and monitors for the model."
        )
        other_roles = {role: name for role, name in sheet.roles.items() if role not in roles}
        sheet = replace(sheet, roles=other_roles).noting(detail(note))
        if has_all_coordinates and all(in_degrees):
            return _with_computed_distances(sheet, _great_circle_distances(columns), "m", columns)
        return sheet
    unit = next(filter(None, map(unit_of, columns)), model_units.get(roles[0]))
    unit = unit or _implied_unit(sheet, columns)
    columns_without_unit = [column for column in columns if not unit_of(column)]
    if unit and columns_without_unit:
        for column in columns_without_unit:
            sheet = replace(sheet, table=sheet.table.with_column(replace(column, caption=unit)))
        sheet = sheet.noting(detail(f"Coordinates that state no unit are taken to be in {unit}."))
    if not has_all_coordinates:
        return sheet
    return _with_computed_distances(sheet, _grid_distances(columns, unit), unit, columns)


# Coordinates


def _are_in_degrees(east: Column, north: Column) -> bool:
    """Judged by the units, or else the headings, or else the values."""
    if units := {unit_of(east), unit_of(north)} - {None}:
        return "°" in units
    if any(mentions(heading_of(column).words, _DEGREE_WORDS) for column in (east, north)):
        return True
    values = np.array([quantities(east), quantities(north)])
    values = values[:, np.isfinite(values).all(axis=0)]
    if not values.size or np.abs(values).max() > 180:
        return False
    # A range under 1 with more than two decimals is implausible in metres, so these are degrees.
    return bool(np.ptp(values, axis=1).max() < 1 and (values != values.round(2)).any())


def _implied_unit(sheet: Sheet, columns: list[Column]) -> str | None:
    """The unit of coordinates that state none: the unit in which they best match the written
    distances, or else metres if the sheet is metric.
    """
    roles = sheet.roles.keys() & {"distance", "charge"}
    units = {role: unit_of(sheet.column(role)) for role in roles}
    distance_unit = units.get("distance")
    has_all_coordinates = len(columns) == len(_COORDINATE_ROLES)
    if distance_unit and kind_of(distance_unit) == "length" and has_all_coordinates:
        written, horizontal = quantities(sheet.column("distance")), _grid_distances(columns, None)

        def agreeing_row_count(unit: str) -> int:
            computed = convert(horizontal, unit, distance_unit)
            return int(np.isclose(computed, written, rtol=_MAX_TOLERANCE).sum())

        return max((distance_unit, "m", "ft", "km"), key=agreeing_row_count)
    if {"m", "km", "kg"} & {*units.values()}:
        return "m"
    # A site that loads in pounds may have its grid in feet or in metres.
    if units == {"charge": "lb"} and has_all_coordinates:
        raise InputError(
            f"{quoted(column.name for column in columns)} state no unit, so the distances are "
            f"unknown. Add it to their headings, as in '{columns[0].name} (ft)'."
        )
    return None


def _grid_distances(columns: list[Column], unit: str | None) -> Floats:
    shot_east, shot_north, east, north = (_lengths(column, unit) for column in columns)
    return np.hypot(east - shot_east, north - shot_north)


def _great_circle_distances(columns: list[Column]) -> Floats:
    """In metres, by the haversine formula. `columns` are in the order of `_COORDINATE_ROLES`."""
    lon1, lat1, lon2, lat2 = (np.radians(quantities(column)) for column in columns)
    longitude_term = np.cos(lat1) * np.cos(lat2) * np.sin((lon2 - lon1) / 2) ** 2
    haversine = np.sin((lat2 - lat1) / 2) ** 2 + longitude_term
    return 2 * _EARTH_RADIUS * np.arcsin(np.sqrt(haversine.clip(0, 1)))


def _lengths(column: Column, unit: str | None) -> Floats:
    """The column's numbers, converted to `unit` if both units are known."""
    values, column_unit = quantities(column), unit_of(column)
    return convert(values, column_unit, unit) if column_unit and unit else values


# Distances


def _with_computed_distances(
    sheet: Sheet, horizontal: Floats, unit: str | None, coordinate_columns: list[Column]
) -> Sheet:
    """Give the sheet the distances that it lacks, and check those that it has.

    `horizontal` has the horizontal distances that the coordinates give, in `unit`.
    """
    computed = np.hypot(horizontal, np.nan_to_num(_rises(sheet, unit)))
    if "distance" not in sheet.roles:
        sheet = _noting_unused_heights(sheet, horizontal, unit)
        column = Column.of_numbers(f"Distance ({unit})" if unit else "Distance", computed)
        coordinate_names = [each.name for each in coordinate_columns]
        last_coordinate = max(coordinate_names, key=list(sheet.table.columns).index)
        table = sheet.table.with_column(column, last_coordinate)
        roles = sheet.roles | {"distance": column.name}
        note = f"'{column.name}' is worked out from the coordinates."
        return replace(sheet, table=table, roles=roles).noting(detail(note))
    distance_unit = unit_of(sheet.column("distance")) or unit
    if distance_unit and kind_of(distance_unit) != "length":
        return sheet
    if distance_unit and unit:
        horizontal = convert(horizontal, unit, distance_unit)
        computed = convert(computed, unit, distance_unit)
    if _are_horizontal(quantities(sheet.column("distance")), horizontal, computed):
        sheet = _with_rises_added(sheet, distance_unit)
    column, table = sheet.column("distance"), sheet.table
    if unit and column.is_empty.all() and not unit_of(column):
        column = replace(column, caption=unit)  # Every distance will come from the coordinates.
    is_replaced = column.is_empty & np.isfinite(computed)
    is_contradicted = _is_contradicted(sheet, computed, distance_unit)
    decision = _CONTRADICTED_DISTANCES.meaning(sheet.decisions)
    if decision == _USE_COORDINATES:
        is_replaced |= is_contradicted
    elif is_contradicted.any():
        # A planned shot's distances are computed from coordinates, so a law that was fitted to
        # different distances would mispredict.
        rows, lines = np.flatnonzero(is_contradicted), table.lines[is_contradicted]
        text = (
            f"'{column.name}' and the coordinates disagree on {table.name_lines(rows)}: the first "
            f"has {quantities(column)[rows[0]]:g}, where they give {computed[rows[0]]:.0f}."
        )
        if decision:
            sheet = sheet.noting(caution(f"{text} The written distance is used.", lines))
        else:
            sheet = sheet.noting(_CONTRADICTED_DISTANCES.ask(text, lines))
    if not is_replaced.any():
        return sheet
    line_names = table.name_lines(np.flatnonzero(is_replaced))
    note = f"'{column.name}' is worked out from the coordinates on {line_names}."
    table = table.with_column(with_quantities(column, is_replaced, computed))
    return replace(sheet, table=table).noting(detail(note, table.lines[is_replaced]))


def _are_horizontal(written: Floats, horizontal: Floats, computed: Floats) -> bool:
    """Whether the written distances mostly leave out the rise, which `computed` includes."""
    has_both = np.isfinite(written + horizontal)
    horizontal_errors = np.abs(written - horizontal)[has_both]
    slant_errors = np.abs(written - computed)[has_both]
    if np.array_equal(horizontal_errors, slant_errors):  # no rise is known
        excess_errors = horizontal_errors - _HORIZONTAL_TOLERANCE * horizontal[has_both]
        return bool(has_both.any() and np.median(excess_errors) <= 0)
    differences = horizontal_errors - slant_errors
    return bool(np.median(differences[differences != 0]) < 0)


def _is_contradicted(sheet: Sheet, computed: Floats, unit: str | None) -> Bools:
    """Whether each written distance differs from the computed one by more than rounding, the size
    of the drill pattern or an unrecorded depth can explain.
    """
    written = quantities(sheet.column("distance"))
    metre = convert(1.0, "m", unit or "m")  # one metre, in `unit`
    pattern_size = _DRILL_PATTERN_SIZE * metre
    tolerance = np.clip(pattern_size, _MIN_TOLERANCE * computed, _MAX_TOLERANCE * computed)
    differs = np.abs(computed - written) > np.maximum(tolerance, _ROUNDING_ERROR * metre)
    may_have_rise = (written > computed) & (written < np.hypot(computed, _MAX_DEPTH * metre))
    return differs & ~(may_have_rise & np.isnan(_rises(sheet, unit)))


# Levels


def _with_level_roles(sheet: Sheet) -> Sheet:
    """Remove the role of any column of levels that has no numbers, and apply the user's decisions
    on which columns are levels or depths.
    """
    # Column → what the user says that the column means, or None
    meanings = {
        name: _level_ambiguity(name).meaning(sheet.decisions) for name in sheet.table.columns
    }
    roles = dict(sheet.roles)
    for role in roles.keys() & _LEVEL_ROLE_BY_MEANING.values():
        if meanings[roles[role]] or not np.isfinite(quantities(sheet.column(role))).any():
            del roles[role]
    for name, meaning in meanings.items():
        if meaning in _LEVEL_ROLE_BY_MEANING:
            roles[_LEVEL_ROLE_BY_MEANING[meaning]] = name
    # If only the shot or only the monitor has a level, a bare `Elevation` is the other's level.
    missing_roles = [role for role in ("shot_level", "monitor_level") if role not in roles]
    if len(missing_roles) == 1:
        is_depth = _heights_without_role(replace(sheet, roles=roles))
        elevations = [name for name in is_depth if not (is_depth[name] or meanings[name])]
        if len(elevations) == 1:
            roles[missing_roles[0]] = elevations[0]
    return replace(sheet, roles=roles)


def _heights_without_role(sheet: Sheet) -> dict[str, bool]:
    """The numeric columns headed as a level or a depth, without naming the shot or the monitor.

    Each column's name maps to whether it is a depth.
    """
    # The second pattern is for depths. A poor match has the number of patterns added to its rank.
    return {
        name: rank % len(BARE_LEVEL_OR_DEPTH.names) == 1
        for name, column in sheet.table.columns.items()
        if name not in sheet.roles.values()
        and (rank := heading_of(column).rank(BARE_LEVEL_OR_DEPTH)) is not None
        and column.is_numeric
    }


def _rises(sheet: Sheet, unit: str | None) -> Floats:
    """How far each monitor is above its shot, in `unit`: by levels, or else by depth; or NaN."""
    all_nan = np.full(len(sheet.table), np.nan)
    depth, shot_level, monitor_level = (
        _lengths(sheet.column(role), unit) if role in sheet.roles else all_nan
        for role in _LEVEL_ROLE_BY_MEANING.values()
    )
    rises = monitor_level - shot_level
    return np.where(np.isnan(rises), np.abs(depth), rises)


def _with_rises_added(sheet: Sheet, unit: str | None) -> Sheet:
    """Turn written horizontal distances into slant ones, unless the rise is small or unknown."""
    column = sheet.column("distance")
    horizontal, rises = quantities(column), _rises(sheet, unit)
    sheet = _noting_unused_heights(sheet, horizontal, unit)
    slant = np.hypot(horizontal, rises)
    has_notable_rise = np.isfinite(slant) & (np.abs(rises) > _NEGLIGIBLE_RISE * horizontal)
    if not has_notable_rise.any():
        return sheet
    table = sheet.table.with_column(with_quantities(column, has_notable_rise, slant))
    note = f"'{column.name}' is along the ground, so the levels are added to it."
    return replace(sheet, table=table).noting(detail(note))


def _noting_unused_heights(sheet: Sheet, horizontal: Floats, unit: str | None) -> Sheet:
    """If some rises are unknown, report the sheet's columns of levels or depths. The first that
    could matter is an open point: a question that stops the answer until the user settles it.
    """
    is_rise_unknown = np.isnan(_rises(sheet, unit)) & np.isfinite(horizontal)
    if not is_rise_unknown.any():
        return sheet
    columns_with_role = sheet.headings(["shot_level", "monitor_level", "shot_depth"])
    for name in [*columns_with_role, *_heights_without_role(sheet)]:
        if _level_ambiguity(name).meaning(sheet.decisions) == _IGNORE_COLUMN:
            continue
        values = _lengths(sheet.table.columns[name], "m")[is_rise_unknown]
        has_role = name in columns_with_role
        may_be_depth = not has_role and np.abs(np.nan_to_num(values)).max() < _MAX_DEPTH
        rises = values if may_be_depth else values * np.nan  # one level alone gives no rise
        if not could_matter(rises, convert(horizontal[is_rise_unknown], unit or "m", "m")):
            sheet = sheet.noting(detail(f"'{name}' is not in the distances, as it hardly matters."))
            continue
        text = (
            f"'{name}' may be a level or a depth, but the sheet does not say how far each monitor "
            f"is above its shot, on {sheet.table.name_lines(np.flatnonzero(is_rise_unknown))}. "
            "Along the ground, the distances may be far too short. Give both levels, under "
            "headings such as 'Shot level' and 'Monitor level'."
        )
        meanings = (_IGNORE_COLUMN,) if has_role else ("depth of the shot", _IGNORE_COLUMN)
        ambiguity = Ambiguity("column", name, meanings)
        return sheet.noting(ambiguity.ask(text, sheet.table.lines[is_rise_unknown]))
    return sheet


def _level_ambiguity(heading: str) -> Ambiguity:
    """The question to the user of whether a column is a level, a depth, or neither."""
    return Ambiguity("column", heading, (*_LEVEL_ROLE_BY_MEANING, _IGNORE_COLUMN))
