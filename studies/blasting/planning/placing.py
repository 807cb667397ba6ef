"""Where the shot is among the receptors, and whether that can be true."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from studies.blasting import cautions, policy
from studies.blasting.fitted import Fitted
from studies.blasting.planning.cases import recorded_shots
from studies.blasting.planning.heights import length_text, rises_to
from studies.blasting.planning.locating import Located
from studies.blasting.planning.question import Question
from studies.blasting.receptors import nearest_to
from studies.findings import Ambiguity, Finding, caution, detail, require_settled
from studies.questions.amounts import in_unit_of
from wrf.data.arrays import Floats
from wrf.digits import plain
from wrf.errors import InputError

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
    logs = located.fitted.logs
    is_worked_out = np.isfinite(shot).all() and np.isfinite(located.points).any()
    if is_worked_out and (unit := located.receptors.grid_unit):
        in_unit_of(logs.distance, logs.schema, 1.0, unit)  # refuses records that state no unit
    if np.isnan(distances).any():
        place = np.isnan(distances).argmax()
        if np.isfinite(located.points[place]).all():
            raise InputError("Say where the shot is, with --at EAST,NORTH.")
        raise InputError(f"{names[place]} needs a distance, or an easting and a northing.")
    if (distances <= 0).any():
        raise InputError(f"The shot is at {names[distances.argmin()]} itself. Check --at.")
    if (metres := distances.max() * logs.metres_per_distance) > _FARTHEST:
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
    fitted, size = located.fitted, located.fitted.logs.metres_per_distance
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
    metres = distances * fitted.logs.metres_per_distance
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
    return float(np.exp(fitted.site.laws.most[0]) * fitted.logs.metres_per_distance)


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
