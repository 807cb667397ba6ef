"""The levels of shots and monitors, which make a distance the straight line through the rock."""

from dataclasses import replace

import numpy as np

from studies.blasting.reading.level_headings import LEVEL_ALONE
from studies.findings import Ambiguity, detail
from studies.records.headings import read_heading
from studies.records.layout import mentions
from studies.records.roles import heading_of
from studies.records.rules import Sheet
from studies.records.units import convert
from studies.records.values import quantities, unit_of
from wrf.data.arrays import Floats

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
