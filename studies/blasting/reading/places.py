"""Where shots and monitors are, and the distances that follow."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from studies.blasting.reading.headings import LEVEL_ALONE
from studies.findings import Ambiguity, caution, detail, quoted
from studies.records.columns import heading_of, quantities, read_heading, respell, unit_of
from studies.records.sheet import Sheet
from studies.records.units import convert, kind_of
from studies.records.vocabulary import mentions
from wrf.errors import InputError
from wrf.tables.table import Column
from wrf.typing import Bools, Floats

# JOINED levels: The levels of shots and monitors, which make a distance the straight line through the rock.

ROLES = ("shot_level", "monitor_level", "shot_depth")
ALONG_THE_GROUND = "along the ground"

_MEANINGS = {
    "depth of the shot": "shot_depth",
    "level of the shot": "shot_level",
    "level of the monitor": "monitor_level",
}
_NO_LEVEL = "not for distances"
_STEEP = 0.3
"""A rise of this share of the distance adds 4% to it, and 9% to the charge."""
_NEAR = 100.0
"""In metres. Nearer than this, a difference in level of unknown size could be that steep."""


def could_matter(rises: Floats, along: Floats) -> bool:
    """Whether leaving these rises out changes any distance along the ground. Both are in metres.

    A rise that is not known is NaN.
    """
    return bool(np.where(np.isnan(rises), along < _NEAR, np.abs(rises) > _STEEP * along).any())


def is_horizontal(distance: str) -> bool:
    """Whether its heading says that a distance is along the ground."""
    return mentions(read_heading(distance).words, r"horizontal\w*|horiz|plan|2d|lateral|水平")


def with_level_roles(sheet: Sheet) -> Sheet:
    """The sheet with the levels that the user has placed, and without any that hold no numbers."""
    roles = {
        role: name
        for role, name in sheet.roles.items()
        if role not in ROLES or np.isfinite(quantities(sheet.column(role))).any()
    }
    for name in sheet.table.columns:
        if meaning := _ambiguity(name).meaning(sheet.decisions):
            roles = {role: own for role, own in roles.items() if role not in ROLES or own != name}
            roles |= {_MEANINGS[meaning]: name} if meaning in _MEANINGS else {}
    if "monitor_level" in roles or "shot_level" in roles:
        roles |= _other_side(sheet, roles)
    return replace(sheet, roles=roles)


def rises(sheet: Sheet, unit: str | None) -> Floats:
    """How far each monitor is above its shot, in `unit`; NaN where that is not known."""
    shot, monitor, depth = (_lengths(sheet, sheet.roles.get(role), unit) for role in ROLES)
    return np.where(np.isnan(monitor - shot), np.abs(depth), monitor - shot)


def on_unused_levels(sheet: Sheet, along: Floats, unit: str | None) -> Sheet:
    """With an open point if some distances stay `along` the ground though a level could matter."""
    flat = np.isnan(rises(sheet, unit)) & np.isfinite(along)
    placed = [sheet.roles[role] for role in ROLES if role in sheet.roles]
    metres = convert(along, unit or "m", "m")[flat]
    for name in [*placed, *_unplaced(sheet, sheet.roles)] if flat.any() else ():
        if _ambiguity(name).meaning(sheet.decisions) == _NO_LEVEL:
            continue
        values = _lengths(sheet, name, "m")[flat]
        is_depth = name not in placed and np.abs(np.nan_to_num(values)).max() < _NEAR
        if not could_matter(values if is_depth else values * np.nan, metres):
            sheet = sheet.noting(detail(f"'{name}' is not in the distances, as it hardly matters."))
            continue
        lines = sheet.table.lines[flat]
        text = (
            f"'{name}' may be a level or a depth, but the sheet does not say how far each monitor "
            f"is above its shot, on {sheet.table.name_lines(np.flatnonzero(flat))}. Along the "
            "ground, the distances may be far too short. Give both levels, under headings such as "
            "'Shot level' and 'Monitor level'."
        )
        point = _ambiguity(name).ask(text, lines)
        settling = (_NO_LEVEL,) if name in placed else ("depth of the shot", _NO_LEVEL)
        ways = tuple(way for way in point.ways if way.means in settling)
        return sheet.noting(replace(point, ways=ways))
    return sheet


def _ambiguity(column: str) -> Ambiguity:
    return Ambiguity("column", column, (*_MEANINGS, _NO_LEVEL))


def _other_side(sheet: Sheet, roles: dict[str, str]) -> dict[str, str]:
    """Beside one side's level, a plain `Elevation` is the other's."""
    absent = [role for role in ROLES[:2] if role not in roles]
    plain = [
        name
        for name in _unplaced(sheet, roles)
        if heading_of(sheet.table.columns[name]).rank(LEVEL_ALONE) == 0
        and not _ambiguity(name).meaning(sheet.decisions)
    ]
    return dict(zip(absent, plain, strict=True)) if len(absent) == len(plain) == 1 else {}


def _unplaced(sheet: Sheet, roles: dict[str, str]) -> list[str]:
    """The columns of numbers whose heading says level or depth, and not of what."""
    return [
        name
        for name, column in sheet.table.columns.items()
        if name not in roles.values()
        and heading_of(column).rank(LEVEL_ALONE) is not None
        and column.is_numeric
    ]


def _lengths(sheet: Sheet, name: str | None, unit: str | None) -> Floats:
    if name is None:
        return np.full(len(sheet.table), np.nan)
    column = sheet.table.columns[name]
    own = unit_of(column)
    return convert(quantities(column), own, unit) if own and unit else quantities(column)


# JOINED coordinates: Where shots and monitors are, and the distances that follow.

_ROLES = ("shot_easting", "shot_northing", "monitor_easting", "monitor_northing")
_DEGREES = r"lat|latitude?|lon|lng|long|longitude?"
_AGREEING, _LEVEL_ENOUGH = 0.03, 0.1  # as shares of a distance
_EARTH_RADIUS = 6_371_000
_SLACK_SHARE = 0.25
# In metres. A written distance may be rounded, be from the nearest hole, or be a slant.
_ROUNDING, _PATTERN, _DEEP = 2, 30, 100
_BY_COORDINATES = "from the coordinates"
_CONTRADICTED = Ambiguity(
    "rows", "distances that the coordinates contradict", (_BY_COORDINATES, "as written")
)


def with_monitors(sheet: Sheet, places: Mapping[str, Floats], unit: str | None) -> Sheet:
    """A sheet of shots and no distances, with the coordinates of the `places` that it names."""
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
    """The sheet with a unit for its coordinates, and with the distances that it left to them."""
    roles = [role for role in _ROLES if role in sheet.roles]
    sheet = with_level_roles(sheet)
    if len(roles) < len(_ROLES):
        sheet = _with_stated_slant(sheet)
    if not roles:
        return sheet
    columns = [sheet.column(role) for role in roles]
    for column in columns:
        column.check()
    in_degrees = [_in_degrees(*pair) for pair in zip(columns[::2], columns[1::2], strict=True)]
    if any(in_degrees):
        note = (
            f"{quoted(column.name for column in columns)} are not a grid in metres or feet but "
            "degrees, so they do not place shots and monitors for the model."
        )
        others = {role: name for role, name in sheet.roles.items() if role not in _ROLES}
        sheet = replace(sheet, roles=others).noting(detail(note))
        if in_degrees == [True, True]:
            return _with_spans(sheet, _great_circle(columns), "m", columns)
        return sheet
    unit = _unit(sheet, columns, model_units.get(roles[0]))
    if unit and (unstated := [column for column in columns if not unit_of(column)]):
        table = sheet.table
        for column in unstated:
            table = table.with_column(replace(column, caption=unit))
        note = f"Coordinates that state no unit are taken to be in {unit}."
        sheet = replace(sheet, table=table).noting(detail(note))
    if len(columns) < len(_ROLES):
        return sheet
    places = [_converted(quantities(column), unit_of(column), unit) for column in columns]
    return _with_spans(sheet, _straight_line(places), unit, columns)


def _converted(lengths: Floats, unit: str | None, to_unit: str | None) -> Floats:
    return convert(lengths, unit, to_unit) if unit and to_unit else lengths


def _in_degrees(east: Column, north: Column) -> bool:
    units = {unit_of(east), unit_of(north)} - {None}
    if units:
        return "°" in units
    if any(mentions(heading_of(column).words, _DEGREES) for column in (east, north)):
        return True
    values = np.array([quantities(east), quantities(north)])
    values = values[:, np.isfinite(values).all(axis=0)]
    if not values.size or np.abs(values).max() > 180:
        return False
    # On a grid, these would be places less than a metre apart, given to the millimetre.
    return bool(np.ptp(values, axis=1).max() < 1 and (values != values.round(2)).any())


def _unit(sheet: Sheet, columns: list[Column], model_unit: str | None) -> str | None:
    """The coordinates' unit: as stated, as the distances show, or metres on a metric sheet."""
    if stated := next(filter(None, map(unit_of, columns)), model_unit):
        return stated
    distance_unit = unit_of(sheet.column("distance")) if "distance" in sheet.roles else None
    if distance_unit and kind_of(distance_unit) == "length" and len(columns) == len(_ROLES):
        written = quantities(sheet.column("distance"))
        spans = _straight_line([quantities(column) for column in columns])

        def agreeing(unit: str) -> int:
            return int(np.isclose(convert(spans, unit, distance_unit), written, _SLACK_SHARE).sum())

        return max((distance_unit, "m", "ft", "km"), key=agreeing)
    units = {unit_of(sheet.column(role)) for role in ("distance", "charge") if role in sheet.roles}
    if units & {"m", "km", "kg"}:
        return "m"
    # A site that loads in pounds may have its grid in feet or in metres.
    if "lb" in units and len(columns) == len(_ROLES) and "distance" not in sheet.roles:
        raise InputError(
            f"{quoted(column.name for column in columns)} state no unit, so the distances are "
            f"unknown. Add it to their headings, as in '{columns[0].name} (ft)'."
        )
    return None


def _straight_line(places: list[Floats]) -> Floats:
    shot_east, shot_north, monitor_east, monitor_north = places
    return np.hypot(monitor_east - shot_east, monitor_north - shot_north)


def _great_circle(columns: list[Column]) -> Floats:
    """In metres, by the haversine formula."""
    lon1, lat1, lon2, lat2 = (np.radians(quantities(column)) for column in columns)
    across = np.cos(lat1) * np.cos(lat2) * np.sin((lon2 - lon1) / 2) ** 2
    haversine = np.sin((lat2 - lat1) / 2) ** 2 + across
    return 2 * _EARTH_RADIUS * np.arcsin(np.sqrt(haversine.clip(0, 1)))


def _with_stated_slant(sheet: Sheet) -> Sheet:
    """Without coordinates, only its heading can say that a distance is along the ground."""
    if "distance" not in sheet.roles or not is_horizontal(sheet.roles["distance"]):
        return sheet
    return _with_slant(sheet, unit_of(sheet.column("distance")))


def _with_slant(sheet: Sheet, unit: str | None) -> Sheet:
    """The sheet with its written distances, which are along the ground, made straight lines."""
    column = sheet.column("distance")
    along = quantities(column)
    sheet, heights = on_unused_levels(sheet, along, unit), rises(sheet, unit)
    if not (
        steep := np.isfinite(along + heights) & (np.abs(heights) > _LEVEL_ENOUGH * along)
    ).any():
        return sheet
    table = sheet.table.with_column(column.with_amounts(steep, np.hypot(along, heights)))
    text = f"'{column.name}' is along the ground, so the levels are added to it."
    return replace(sheet, table=table).noting(detail(text))


def _with_spans(sheet: Sheet, along: Floats, unit: str | None, columns: list[Column]) -> Sheet:
    """Give the sheet the distances that it lacks, and compare those that it has."""
    table, spans = sheet.table, np.hypot(along, np.nan_to_num(rises(sheet, unit)))
    if "distance" not in sheet.roles:
        sheet = on_unused_levels(sheet, along, unit)
        column = Column.of_numbers(f"Distance ({unit})" if unit else "Distance", spans)
        last = max((each.name for each in columns), key=list(table.columns).index)
        table, roles = table.with_column(column, last), sheet.roles | {"distance": column.name}
        worked_out = detail(f"'{column.name}' is worked out from the coordinates.")
        return replace(sheet, table=table, roles=roles).noting(worked_out)
    column = sheet.column("distance")
    own = unit_of(column) or unit
    if own and kind_of(own) != "length":
        return sheet
    along, spans = _converted(along, unit, own), _converted(spans, unit, own)
    if _is_along_the_ground(quantities(column), along, spans):
        sheet = _with_slant(sheet, own)
    sheet, replaced = _on_disagreement(sheet, spans, own)
    table, column = sheet.table, sheet.column("distance")
    if (gaps := replaced | (column.empty & np.isfinite(spans))).any():
        table = table.with_column(column.with_amounts(gaps, spans))
        where = table.name_lines(np.flatnonzero(gaps))
        text = f"'{column.name}' is worked out from the coordinates on {where}."
        sheet = sheet.noting(detail(text, table.lines[gaps]))
    return replace(sheet, table=table)


def _on_disagreement(sheet: Sheet, spans: Floats, unit: str | None) -> tuple[Sheet, Bools]:
    """The sheet with its finding, and the rows whose distance the user says is the coordinates'.

    A plan goes by coordinates, so a law of other distances does not hold for it.
    """
    column, table = sheet.column("distance"), sheet.table
    written, metre = quantities(column), convert(1.0, "m", unit or "m")
    slack = np.clip(_PATTERN * metre, _LEVEL_ENOUGH * spans, _SLACK_SHARE * spans)
    apart = np.abs(spans - written) > np.maximum(slack, _ROUNDING * metre)
    has_no_levels = np.isnan(rises(sheet, unit))
    apart &= ~(has_no_levels & (written > spans) & (written < np.hypot(spans, _DEEP * metre)))
    meaning = _CONTRADICTED.meaning(sheet.decisions)
    if not apart.any() or meaning == _BY_COORDINATES:
        return sheet, apart
    rows = np.flatnonzero(apart)
    text = (
        f"'{column.name}' and the coordinates disagree on {table.name_lines(rows)}: the first has "
        f"{written[rows[0]]:g}, where they give {spans[rows[0]]:.0f}."
    )
    if meaning:
        found = caution(f"{text} The written distance is used.", table.lines[rows])
    else:
        found = _CONTRADICTED.ask(text, table.lines[rows])
    return sheet.noting(found), np.zeros_like(apart)


def _is_along_the_ground(written: Floats, along: Floats, slant: Floats) -> bool:
    known = np.isfinite(written + along)
    flat, steep = (np.abs(written - each)[known] for each in (along, slant))
    if np.array_equal(flat, steep):  # there are no levels to tell by
        return bool(known.any() and np.median(flat - _AGREEING * along[known]) <= 0)
    return bool(np.median((flat - steep)[flat != steep]) < 0)
