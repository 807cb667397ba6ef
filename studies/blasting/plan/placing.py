"""Where the shot is among the receptors, and whether that can be true."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from studies.answers.amounts import in_unit_of, with_unit
from studies.blasting import policy
from studies.blasting import site_findings as cautions
from studies.blasting.fitted import Fitted
from studies.blasting.plan.cases import recorded_shots
from studies.blasting.plan.locating import Located
from studies.blasting.plan.question import Question
from studies.blasting.reading.places import ALONG_THE_GROUND, could_matter, is_horizontal
from studies.blasting.receptors import nearest_to
from studies.findings import Ambiguity, Finding, caution, detail, require_settled
from wrf.errors import InputError
from wrf.text import plain
from wrf.typing import Floats

# JOINED heights: How far each receptor is above the shot, and whether the question says enough of that.

_ONE_SIDED = Ambiguity("shot", "levels", (ALONG_THE_GROUND,))
_STRAIGHT = "straight line"
_SAME_LENGTH = 0.02


def rises_to(located: Located, shot: Floats, level: float) -> tuple[Floats, list[Finding]]:
    """In metres, as are `shot` and `level`. It is 0 where a distance stays along the ground."""
    fitted, names = located.fitted, np.array(located.receptors.names)
    along = np.linalg.norm(shot - located.points, axis=1)
    recorded, levels = _recorded_rises(fitted), _levels(located)
    by_depth = located.receptors.by_depth or "shot_depth" in fitted.scale.schema.roles
    found = []
    if by_depth and not (levels > 0).any():  # all is measured down from the surface
        level, levels = -abs(level), np.nan_to_num(levels)
    elif by_depth and abs(level) < np.nanmin(np.abs(levels - level)):
        level, levels = -abs(level), np.zeros_like(levels)
        text = (
            "The records give depths and the receptors levels, so the shot's third number may be "
            "either. It is taken as a depth, which puts the shot nearer."
        )
        found.append(caution(text))
    rises = np.where(np.isfinite(along), levels - level, 0.0)
    if (shallower := located.receptors.covers < np.abs(rises)).any():
        rises = np.where(shallower, located.receptors.covers, rises)
        places = cautions.listed(names[shallower].tolist())
        found.append(detail(f"The cover at {places} is less than the shot's depth, so it is used."))
    if (unknown := np.isnan(rises)).any() and (
        np.isfinite([level, *levels]).any() or len(recorded)
    ):
        usual = np.full(unknown.sum(), np.abs(recorded).max() if len(recorded) else np.nan)
        matters = could_matter(usual, along[unknown])
        found.append(_on_one_side(fitted, np.isfinite(level), names[unknown].tolist(), matters))
    rises = np.nan_to_num(rises)
    if not could_matter(rises, along):
        return rises, found
    if fitted.records is not None and not len(recorded):
        return _without_recorded_levels(fitted, rises, found)
    steepest = np.abs(recorded).max() if len(recorded) else np.inf
    least = np.abs(rises[np.isfinite(along)]).min()
    found += _on_odd_level(fitted, least, steepest)
    for name, rise, far in zip(names.tolist(), np.abs(rises), along, strict=True):
        if policy.has_stray_level(rise, least, steepest) and could_matter(rise, far):
            found += _on_stray_level(fitted, name, rise)
    return rises, found


def _levels(located: Located) -> Floats:
    """Each receptor's own, or else its monitor's."""
    fitted, own = located.fitted, located.receptors.levels
    if fitted.records is None or not fitted.scale.location:
        return own
    X = fitted.records.X.iloc[np.argsort(fitted.records.order)]
    monitors = pd.Series(fitted.scale.heights(X, "monitor_level"), X[fitted.scale.location])
    latest = monitors.groupby(level=0).last().reindex(located.locations).to_numpy()
    return np.where(np.isnan(own), latest, own)


def _recorded_rises(fitted: Fitted) -> Floats:
    """Those that the records give, or that their distances show beside their coordinates."""
    if fitted.records is None:
        return np.empty(0)
    scale, X = fitted.scale, fitted.records.X
    rises = scale.heights(X, "monitor_level") - scale.heights(X, "shot_level")
    rises = np.where(np.isnan(rises), scale.heights(X, "shot_depth"), rises)
    if np.isnan(rises).all():
        written, along = _written_and_along(fitted)
        if len(written) and np.median(written / along) > 1 + 2 * _SAME_LENGTH:
            rises = np.sqrt(np.maximum(written**2 - along**2, 0))
    return rises[np.isfinite(rises)]


def _written_and_along(fitted: Fitted) -> tuple[Floats, Floats]:
    """The distances of the rows that have coordinates, and those along the ground, in metres."""
    assert fitted.records is not None
    scale, X = fitted.scale, fitted.records.X
    along = np.linalg.norm(scale.points(X, "shot") - scale.points(X, "monitor"), axis=1)
    return X[scale.distance].to_numpy()[along > 0] * scale.metres_per_distance, along[along > 0]


def _on_one_side(fitted: Fitted, has_shot: bool, names: list[str], matters: bool) -> Finding:
    lack = f"There is no level for {cautions.listed(names) if has_shot else 'the shot'}"
    if not matters or _ONE_SIDED.meaning(fitted.decisions):
        return detail(f"{lack}, so distances are along the ground, which errs on the safe side.")
    remedy = "each receptor one under 'Level'" if has_shot else "it as --at EAST,NORTH,LEVEL"
    return _ONE_SIDED.ask(
        f"{lack}, and here that could matter to the distance. Give {remedy}. "
        "Distances along the ground are shorter, and so allow less."
    )


def _without_recorded_levels(
    fitted: Fitted, rises: Floats, found: list[Finding]
) -> tuple[Floats, list[Finding]]:
    """A law of distances along the ground reads too low at the longer, straight one."""
    column = Ambiguity("column", fitted.scale.distance, (ALONG_THE_GROUND, _STRAIGHT))
    meaning = column.meaning(fitted.decisions)
    if meaning == ALONG_THE_GROUND:
        text = "The recorded distances are along the ground, so the levels are not used."
        return rises * 0, [*found, caution(text)]
    if meaning == _STRAIGHT:
        return rises, found
    if not (len(_written_and_along(fitted)[0]) or is_horizontal(fitted.scale.distance)):
        text = "The records have no levels, so their distances are taken to be straight lines."
        return rises, [*found, caution(text)]
    point = column.ask(
        "The plan has levels, but the records have none, so their distances may be along the "
        "ground. A law of those would allow too much at the longer, straight distance."
    )
    return rises, [*found, point]


def _on_odd_level(fitted: Fitted, least: float, steepest: float) -> list[Finding]:
    if not policy.is_odd_level(least, steepest):
        return []
    odd = Ambiguity(
        "shot", f"{length_text(least, fitted)} from the receptors' level", ("as planned",)
    )
    text = (
        f"The shot is at least {odd.subject}, which is far more than is usual. Check the level in "
        "--at, and that it has the receptors' datum."
    )
    return [] if odd.meaning(fitted.decisions) else [odd.ask(text)]


def _on_stray_level(fitted: Fitted, name: str, rise: float) -> list[Finding]:
    stray = Ambiguity("shot", f"far from the level of {name}", ("as planned",))
    text = (
        f"{name} is {length_text(rise, fitted)} above or below the shot, far more than other "
        "receptors are. If its level is mistyped, the plan does not protect it."
    )
    return [] if stray.meaning(fitted.decisions) else [stray.ask(text)]


def length_text(metres: float, fitted: Fitted) -> str:
    """In the records' unit."""
    scale = fitted.scale
    return with_unit(
        float(f"{metres / scale.metres_per_distance:.3g}"), scale.distance, scale.schema
    )


# JOINED placing: Where the shot is among the receptors, and whether that can be true.

_FARTHEST = 100_000.0  # metres


def at_level_of(question: Question, at: Sequence[float]) -> Question:
    """The question with each receptor's height above this shot."""
    first = question.sides[0]
    level = at[2] * first.receptors.metres_per_unit if len(at) > 2 else np.nan
    rises, findings = rises_to(first, shot_in_metres(first, at), level)
    require_settled(findings)
    sides = [replace(side, rises=rises) for side in question.sides]
    return replace(question, sides=sides, findings=question.findings + findings)


def shot_in_metres(located: Located, at: Sequence[float] | None) -> Floats:
    """As one row, in metres; NaN if its place is not given."""
    if at is None:
        return np.full((1, 2), np.nan)
    if np.shape(at) not in ((2,), (3,)) or not np.isfinite(at).all():
        raise InputError(f"A shot is at an easting, a northing and perhaps a level, not at {at}.")
    return np.array([at[:2]], dtype=float) * located.receptors.metres_per_unit


def distances_to(located: Located, shot: Floats) -> Floats:
    (distances,), names = located.distances_from(shot), located.receptors.names
    scale = located.fitted.scale
    is_worked_out = np.isfinite(shot).all() and np.isfinite(located.points).any()
    if is_worked_out and (unit := located.receptors.grid_unit):
        in_unit_of(scale.distance, scale.schema, 1.0, unit)  # refuses records that state no unit
    if np.isnan(distances).any():
        place = np.isnan(distances).argmax()
        if np.isfinite(located.points[place]).all():
            raise InputError("Say where the shot is, with --at EAST,NORTH.")
        raise InputError(f"{names[place]} needs a distance, or an easting and a northing.")
    if (distances <= 0).any():
        raise InputError(f"The shot is at {names[distances.argmin()]} itself. Check --at.")
    if (metres := distances.max() * scale.metres_per_distance) > _FARTHEST:
        raise InputError(
            f"{names[distances.argmax()]} is {metres / 1000:,.0f} km from the shot. Check that "
            "both are on one grid, and that the easting comes first."
        )
    return distances


def require_near_site(located: Located, at: Sequence[float] | None, distances: Floats) -> None:
    """A mistyped coordinate puts a receptor far from the shot, and so allows too much."""
    require_settled(
        _on_far_shot(located, at, distances) or _on_far_receptors(located, at, distances)
    )


def _on_far_shot(located: Located, at: Sequence[float] | None, distances: Floats) -> list[Finding]:
    if at is None:
        return _on_fixed_distances(located)
    fitted, size = located.fitted, located.fitted.scale.metres_per_distance
    (gap,) = nearest_to(shot_in_metres(located, at), recorded_shots(fitted))[1]
    placed = distances[np.isfinite(located.points[:, 0])] * size
    nearest = placed.min() if len(placed) else 0.0
    place = Ambiguity("shot", ",".join(plain(each, 12) for each in at[:2]), ("as planned",))
    if not policy.is_nowhere_near(gap, nearest, _reach(fitted)) or place.meaning(fitted.decisions):
        return []
    metres, what = (gap, "shot on record") if np.isfinite(gap) else (nearest, "receptor")
    apart = length_text(metres, fitted)
    return [
        place.ask(
            f"The shot at {place.subject} is nowhere near the site: the nearest {what} is {apart} "
            "away. Check --at, and that the easting comes first."
        )
    ]


def _on_fixed_distances(located: Located) -> list[Finding]:
    """Beside coordinates, a distance may be that of some earlier shot."""
    fixed = Ambiguity("shot", "at the receptors' distances", ("as planned",))
    if np.isnan(located.receptors.points).all() or fixed.meaning(located.fitted.decisions):
        return []
    text = (
        "The receptors have coordinates, so their distances may be from an earlier shot. Say "
        "where this one is, with --at EAST,NORTH."
    )
    return [fixed.ask(text)]


def _on_far_receptors(
    located: Located, at: Sequence[float] | None, distances: Floats
) -> list[Finding]:
    fitted, found = located.fitted, []
    is_worked_out = np.isfinite(located.receptors.points[:, 0])
    metres = distances * fitted.scale.metres_per_distance
    shot = shot_in_metres(located, at)
    swapped = np.linalg.norm(located.points[:, ::-1] - shot, axis=1)
    (gap,), reach = nearest_to(shot, recorded_shots(fitted))[1], _reach(fitted)
    is_stray = policy.are_stray(metres, swapped, reach)
    is_stray |= (located.monitored == "yes") & policy.are_past_their_monitors(metres, gap, reach)
    for place in np.flatnonzero(is_worked_out & is_stray):
        name = located.receptors.names[place]
        stray = Ambiguity("shot", f"far from {name}", ("as planned",))
        if not stray.meaning(fitted.decisions):
            text = (
                f"{name} is {length_text(metres[place], fitted)} from the shot, far beyond the "
                "records. If its coordinates are mistyped or swapped, the plan does not "
                "protect it."
            )
            found.append(stray.ask(text))
    return found


def _reach(fitted: Fitted) -> float:
    """The farthest distance on record, in metres."""
    if fitted.site is None:
        return policy.REACH_OF_A_NEW_SITE
    return float(np.exp(fitted.site.laws.most[0]) * fitted.scale.metres_per_distance)


def on_place(located: Located, shot: Floats) -> list[Finding]:
    if np.isnan(shot).all():
        return []
    receptors, found = located.receptors, []
    placed = np.isfinite(located.points).all(axis=1)
    if (placed & np.isfinite(receptors.distances)).any():
        text = "Where a receptor has coordinates, they give its distance, and not the file."
        found.append(detail(text))
    if not placed.all():
        names = cautions.listed([receptors.names[place] for place in np.flatnonzero(~placed)])
        text = f"With no coordinates, the file's distance holds wherever the shot is: {names}."
        found.append(caution(text))
    return found
