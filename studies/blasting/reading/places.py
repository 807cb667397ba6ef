"""Where a sheet's shots and monitors are, and the distances that follow.

A distance is the straight line through the rock. It combines the horizontal distance with the
*rise*: how far the monitor is above the shot. A *level* is an elevation, as in surveying.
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
"""The words by which the user says, in site.toml, that a distance is horizontal."""

_COORDINATE_ROLES = ("shot_easting", "shot_northing", "monitor_easting", "monitor_northing")
_LEVEL_ROLES = {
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
_HORIZONTAL = r"horizontal\w*|horiz|plan|2d|lateral|水平"
_DEGREES = r"lat|latitude?|lon|lng|long|longitude?"
_EARTH_RADIUS = 6_371_000  # metres

# As shares of a distance
_STEEP_RISE = 0.3  # such a rise adds 4% to the distance, and 9% to the allowed charge
_NEGLIGIBLE_RISE = 0.1  # a smaller rise is not added to a written distance
_HORIZONTAL_GAP = 0.03  # written distances count as horizontal if their median gap is under this
_MIN_TOLERANCE = 0.1  # a written distance may always differ this much from the computed one
_MAX_TOLERANCE = 0.25  # and may differ no more than this, apart from rounding

# In metres
_NEAR_DISTANCE = 100.0  # within this horizontal distance, an unknown rise could be steep
_ROUNDING = 2  # the error of a written distance that was rounded
_PATTERN_SIZE = 30  # the error of a distance measured from the nearest hole, not from the centre
_MAX_DEPTH = 100  # the greatest plausible depth of a shot


def could_matter(rises: Floats, horizontal: Floats) -> bool:
    """Whether any rise is over 30% of its horizontal distance, or is unknown (NaN) at a horizontal
    distance under 100 m. Both arguments are in metres.
    """
    is_steep = np.abs(rises) > _STEEP_RISE * horizontal
    return bool(np.where(np.isnan(rises), horizontal < _NEAR_DISTANCE, is_steep).any())


def is_horizontal(heading: str) -> bool:
    """Whether a distance's heading says that the distance is horizontal."""
    return mentions(read_heading(heading).words, _HORIZONTAL)


def with_monitors(sheet: Sheet, places: Mapping[str, Floats], unit: str | None) -> Sheet:
    """Add the monitors' coordinates from `places`, which maps names to coordinates in `unit`.

    This is done only for a sheet that has the shots' coordinates and the monitors' names, but
    neither distances nor the monitors' coordinates.
    """
    lacks_distances = not sheet.roles.keys() & {"distance", "monitor_easting"}
    if not (places and lacks_distances and sheet.roles.keys() >= {"location", "shot_easting"}):
        return sheet
    names = respell(sheet.column("location").labels, places)
    unknown_point = next(iter(places.values())) * np.nan
    points = np.array([places.get(name, unknown_point) for name in names])
    table, roles = sheet.table, dict(sheet.roles)
    for axis, values in zip(("easting", "northing", "level"), points.T, strict=False):
        if axis == "level" and ("monitor_level" in roles or np.isnan(values).all()):
            continue
        roles[f"monitor_{axis}"] = name = f"Monitor {axis} ({unit})" if unit else f"Monitor {axis}"
        table = table.with_column(Column.of_numbers(name, values))
    note = "Each monitor is taken to stand at the receptor of its name."
    return replace(sheet, table=table, roles=roles).noting(detail(note))


def with_distance(sheet: Sheet, model_units: Mapping[str, str]) -> Sheet:
    """Give the coordinates a unit, and compute or check the distances from coordinates and levels.

    For planned rows, `model_units` has each role's unit in the fitted model.
    """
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
    in_degrees = list(map(_in_degrees, columns[::2], columns[1::2]))
    if any(in_degrees):
        note = (
            f"{quoted(column.name for column in columns)} are not a grid in metres or feet but "
            "degrees, so they do not place shots and monitors for the model."
        )
        other_roles = {role: name for role, name in sheet.roles.items() if role not in roles}
        sheet = replace(sheet, roles=other_roles).noting(detail(note))
        if has_both_ends and all(in_degrees):
            return _with_computed_distances(sheet, _great_circle_distances(columns), "m", columns)
        return sheet
    unit = next(filter(None, map(unit_of, columns)), model_units.get(roles[0]))
    unit = unit or _implied_unit(sheet, columns)
    columns_without_unit = [column for column in columns if not unit_of(column)]
    if unit and columns_without_unit:
        for column in columns_without_unit:
            sheet = replace(sheet, table=sheet.table.with_column(replace(column, caption=unit)))
        sheet = sheet.noting(detail(f"Coordinates that state no unit are taken to be in {unit}."))
    if not has_both_ends:
        return sheet
    return _with_computed_distances(sheet, _grid_distances(columns, unit), unit, columns)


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
    # A range under 1 with more than two decimals is implausible in metres, so these are degrees.
    return bool(np.ptp(values, axis=1).max() < 1 and (values != values.round(2)).any())


def _implied_unit(sheet: Sheet, columns: list[Column]) -> str | None:
    """The unit of coordinates that state none: the unit in which they best match the written
    distances, or else metres if the sheet is metric.
    """
    units = {r: unit_of(sheet.column(r)) for r in ("distance", "charge") if r in sheet.roles}
    distance_unit, has_both_ends = units.get("distance"), len(columns) == len(_COORDINATE_ROLES)
    if distance_unit and kind_of(distance_unit) == "length" and has_both_ends:
        written, horizontal = quantities(sheet.column("distance")), _grid_distances(columns, None)

        def agreeing_rows(unit: str) -> int:
            computed = convert(horizontal, unit, distance_unit)
            return int(np.isclose(computed, written, rtol=_MAX_TOLERANCE).sum())

        return max((distance_unit, "m", "ft", "km"), key=agreeing_rows)
    if {"m", "km", "kg"} & {*units.values()}:
        return "m"
    # A site that loads in pounds may have its grid in feet or in metres.
    if units == {"charge": "lb"} and has_both_ends:
        raise InputError(
            f"{quoted(column.name for column in columns)} state no unit, so the distances are "
            f"unknown. Add it to their headings, as in '{columns[0].name} (ft)'."
        )
    return None


def _grid_distances(columns: list[Column], unit: str | None) -> Floats:
    shot_east, shot_north, east, north = (_lengths(column, unit) for column in columns)
    return np.hypot(east - shot_east, north - shot_north)


def _great_circle_distances(columns: list[Column]) -> Floats:
    """In metres, by the haversine formula."""
    lon1, lat1, lon2, lat2 = (np.radians(quantities(column)) for column in columns)
    across = np.cos(lat1) * np.cos(lat2) * np.sin((lon2 - lon1) / 2) ** 2
    haversine = np.sin((lat2 - lat1) / 2) ** 2 + across
    return 2 * _EARTH_RADIUS * np.arcsin(np.sqrt(haversine.clip(0, 1)))


def _lengths(column: Column, unit: str | None) -> Floats:
    """The column's numbers, converted to `unit` if both units are known."""
    values, column_unit = quantities(column), unit_of(column)
    return convert(values, column_unit, unit) if column_unit and unit else values


# Distances


def _with_computed_distances(
    sheet: Sheet, horizontal: Floats, unit: str | None, columns: list[Column]
) -> Sheet:
    """Give the sheet the distances that it lacks, and check those that it has."""
    computed = np.hypot(horizontal, np.nan_to_num(_rises(sheet, unit)))
    if "distance" not in sheet.roles:
        sheet = _noting_unused_levels(sheet, horizontal, unit)
        column = Column.of_numbers(f"Distance ({unit})" if unit else "Distance", computed)
        last_coordinate = max((each.name for each in columns), key=list(sheet.table.columns).index)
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
    if unit and column.empty.all() and not unit_of(column):
        column = replace(column, caption=unit)  # Every distance will come from the coordinates.
    is_replaced = column.empty & np.isfinite(computed)
    is_disputed = _disagreeing_rows(sheet, computed, distance_unit)
    decision = _CONTRADICTED_DISTANCES.meaning(sheet.decisions)
    if decision == _USE_COORDINATES:
        is_replaced |= is_disputed
    elif len(rows := np.flatnonzero(is_disputed)):
        # `plan` computes distances from coordinates, so a law that was fitted to different
        # distances would mispredict.
        text = (
            f"'{column.name}' and the coordinates disagree on {table.name_lines(rows)}: the first "
            f"has {quantities(column)[rows[0]]:g}, where they give {computed[rows[0]]:.0f}."
        )
        if decision:
            sheet = sheet.noting(
                caution(f"{text} The written distance is used.", table.lines[rows])
            )
        else:
            sheet = sheet.noting(_CONTRADICTED_DISTANCES.ask(text, table.lines[rows]))
    if not is_replaced.any():
        return sheet
    line_names = table.name_lines(np.flatnonzero(is_replaced))
    note = f"'{column.name}' is worked out from the coordinates on {line_names}."
    table = table.with_column(with_quantities(column, is_replaced, computed))
    return replace(sheet, table=table).noting(detail(note, table.lines[is_replaced]))


def _are_horizontal(written: Floats, horizontal: Floats, computed: Floats) -> bool:
    """Whether the written distances mostly leave out the rise, which `computed` includes."""
    is_known = np.isfinite(written + horizontal)
    horizontal_gaps = np.abs(written - horizontal)[is_known]
    slant_gaps = np.abs(written - computed)[is_known]
    if np.array_equal(horizontal_gaps, slant_gaps):  # no rise is known
        excess_gaps = horizontal_gaps - _HORIZONTAL_GAP * horizontal[is_known]
        return bool(is_known.any() and np.median(excess_gaps) <= 0)
    return bool(np.median((horizontal_gaps - slant_gaps)[horizontal_gaps != slant_gaps]) < 0)


def _disagreeing_rows(sheet: Sheet, computed: Floats, unit: str | None) -> Bools:
    """Whether each written distance differs from the computed one by more than rounding, the size
    of the drill pattern or an unrecorded depth can explain.
    """
    written, metre = quantities(sheet.column("distance")), convert(1.0, "m", unit or "m")
    tolerance = np.clip(_PATTERN_SIZE * metre, _MIN_TOLERANCE * computed, _MAX_TOLERANCE * computed)
    differs = np.abs(computed - written) > np.maximum(tolerance, _ROUNDING * metre)
    may_have_rise = (written > computed) & (written < np.hypot(computed, _MAX_DEPTH * metre))
    return differs & ~(may_have_rise & np.isnan(_rises(sheet, unit)))


# Levels


def _with_level_roles(sheet: Sheet) -> Sheet:
    """Take the role from a column of levels that has no numbers, and apply the user's decisions on
    which columns are levels or depths.
    """
    meanings = {n: _level_ambiguity(n).meaning(sheet.decisions) for n in sheet.table.columns}
    roles = dict(sheet.roles)
    for role in roles.keys() & _LEVEL_ROLES.values():
        if meanings[roles[role]] or not np.isfinite(quantities(sheet.column(role))).any():
            del roles[role]
    roles |= {_LEVEL_ROLES[each]: name for name, each in meanings.items() if each in _LEVEL_ROLES}
    # If only the shot or only the monitor has a level, a bare `Elevation` is the other's level.
    missing_roles = [role for role in ("shot_level", "monitor_level") if role not in roles]
    if len(missing_roles) == 1:
        ranks = _levels_without_role(replace(sheet, roles=roles))
        elevations = [name for name, rank in ranks.items() if rank == 0 and not meanings[name]]
        if len(elevations) == 1:
            roles[missing_roles[0]] = elevations[0]
    return replace(sheet, roles=roles)


def _levels_without_role(sheet: Sheet) -> dict[str, int]:
    """The numeric columns headed as a level or a depth, without naming the shot or the monitor.

    Each name maps to 0 for a heading such as `Elevation`, and to 1 for one such as `Depth`.
    """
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
    """Turn written horizontal distances into slant distances, where the rise is known."""
    column = sheet.column("distance")
    horizontal, rises = quantities(column), _rises(sheet, unit)
    sheet = _noting_unused_levels(sheet, horizontal, unit)
    slant = np.hypot(horizontal, rises)
    is_notable = np.isfinite(slant) & (np.abs(rises) > _NEGLIGIBLE_RISE * horizontal)
    if not is_notable.any():
        return sheet
    table = sheet.table.with_column(with_quantities(column, is_notable, slant))
    note = f"'{column.name}' is along the ground, so the levels are added to it."
    return replace(sheet, table=table).noting(detail(note))


def _noting_unused_levels(sheet: Sheet, horizontal: Floats, unit: str | None) -> Sheet:
    """If some rises are unknown although the sheet has a column of levels that could matter, add an
    open point: a question that stops the answer until the user settles it.
    """
    is_rise_unknown = np.isnan(_rises(sheet, unit)) & np.isfinite(horizontal)
    if not is_rise_unknown.any():
        return sheet
    columns_with_role = sheet.headings(["shot_level", "monitor_level", "shot_depth"])
    for name in [*columns_with_role, *_levels_without_role(sheet)]:
        if _level_ambiguity(name).meaning(sheet.decisions) == _IGNORE_COLUMN:
            continue
        values = _lengths(sheet.table.columns[name], "m")[is_rise_unknown]
        has_role = name in columns_with_role
        may_be_depth = not has_role and np.abs(np.nan_to_num(values)).max() < _MAX_DEPTH
        rises = values if may_be_depth else values * np.nan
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
        point = Ambiguity("column", name, meanings).ask(text, sheet.table.lines[is_rise_unknown])
        return sheet.noting(point)
    return sheet


def _level_ambiguity(column: str) -> Ambiguity:
    return Ambiguity("column", column, (*_LEVEL_ROLES, _IGNORE_COLUMN))
