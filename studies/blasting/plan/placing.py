"""Places a shot among the receptors, and questions a coordinate or a level that may be mistyped.

A mistyped figure puts a receptor too far from the shot, and so would allow too much.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from studies.answers.amounts import in_unit_of, with_unit
from studies.blasting import policy
from studies.blasting.fitted import FittedSite
from studies.blasting.plan.question import MatchedReceptors, PlanQuestion
from studies.blasting.reading.places import ALONG_THE_GROUND, could_matter, is_horizontal
from studies.blasting.receptors import nearest_to
from studies.blasting.site_findings import listed
from studies.findings import Ambiguity, Finding, caution, detail, require_settled
from studies.records.units import LARGEST_MEASURE
from wrf.errors import InputError
from wrf.text import plain
from wrf.typing import Floats

_FARTHEST_RECEPTOR = 100_000.0  # metres
_SLANT_RATIO = 1.04
"""Recorded distances that are usually this many times those along the ground include a height."""


def place_shot(question: PlanQuestion, at: Sequence[float] | None) -> tuple[PlanQuestion, Floats]:
    """The question with each receptor's height above the shot, and the shot's place.

    `at` is on the receptors' grid. The place is one row of (east, north) in metres, or of NaN.
    """
    if at is None:
        _require_distances(question.asked, shot := np.full((1, 2), np.nan))
        require_settled(_on_fixed_distances(question.asked) or _on_strays(question.asked, shot))
        return question, shot
    if np.shape(at) not in ((2,), (3,)) or not np.isfinite(at).all():
        raise InputError(f"A shot is at an easting, a northing and perhaps a level, not at {at}.")
    if (largest := np.abs(at).max()) >= LARGEST_MEASURE:
        raise InputError(f"A coordinate of {largest:g} is too large to be a measurement.")
    metres = np.array([*at, np.nan], dtype=float) * question.asked.receptors.metres_per_unit
    shot = metres[None, :2]
    rises, findings = _rises(question.asked, shot, metres[2])
    require_settled(findings)
    quantities = [replace(each, rises=rises) for each in question.quantities]
    for matched in quantities:
        _require_distances(matched, shot)
    asked = quantities[0]
    require_settled(_on_far_shot(asked, at, shot) or _on_strays(asked, shot))
    findings = question.findings + findings + _on_distances_in_file(asked)
    return replace(question, quantities=quantities, findings=findings), shot


def _unless_planned(fitted: FittedSite, subject: str, text: str) -> list[Finding]:
    """An open point on the shot, unless the user has said that it is as planned."""
    ambiguity = Ambiguity("shot", subject, ("as planned",))
    return [] if ambiguity.meaning(fitted.decisions) else [ambiguity.ask(text)]


def _length_text(metres: float, fitted: FittedSite) -> str:
    length = metres / fitted.scale.metres_per_distance
    return with_unit(float(f"{length:.3g}"), fitted.scale.distance, fitted.schema)


# Coordinates


def _require_distances(matched: MatchedReceptors, shot: Floats) -> None:
    (distances,), names = matched.distances_from(shot), matched.receptors.names
    scale = matched.fitted.scale
    is_worked_out = np.isfinite(shot).all() and np.isfinite(matched.points).any()
    if is_worked_out and (unit := matched.receptors.grid_unit):
        in_unit_of(scale.distance, scale.schema, 1.0, unit)  # refuses records that state no unit
    if np.isnan(distances).any():
        receptor = np.isnan(distances).argmax()
        if np.isfinite(matched.points[receptor]).all():
            raise InputError("Say where the shot is, with --at EAST,NORTH.")
        raise InputError(f"{names[receptor]} needs a distance, or an easting and a northing.")
    if (distances <= 0).any():
        raise InputError(f"The shot is at {names[distances.argmin()]} itself. Check --at.")
    if (metres := distances.max() * scale.metres_per_distance) > _FARTHEST_RECEPTOR:
        raise InputError(
            f"{names[distances.argmax()]} is {metres / 1000:,.0f} km from the shot. Check that "
            "both are on one grid, and that the easting comes first."
        )


def _on_fixed_distances(matched: MatchedReceptors) -> list[Finding]:
    if np.isnan(matched.receptors.points).all():
        return []
    text = (
        "The receptors have coordinates, so their distances may be from an earlier shot. Say "
        "where this one is, with --at EAST,NORTH."
    )
    return _unless_planned(matched.fitted, "at the receptors' distances", text)


def _on_far_shot(matched: MatchedReceptors, at: Sequence[float], shot: Floats) -> list[Finding]:
    fitted, (distances,) = matched.fitted, matched.distances_from(shot)
    (gap,) = nearest_to(shot, fitted.recorded_shots)[1]
    placed = distances[np.isfinite(matched.points[:, 0])] * fitted.scale.metres_per_distance
    nearest = placed.min() if len(placed) else 0.0
    if not policy.is_nowhere_near(gap, nearest, fitted.reach):
        return []
    place = ",".join(plain(each, 12) for each in at[:2])
    metres, what = (gap, "shot on record") if np.isfinite(gap) else (nearest, "receptor")
    text = (
        f"The shot at {place} is nowhere near the site: the nearest {what} is "
        f"{_length_text(metres, fitted)} away. Check --at, and that the easting comes first."
    )
    return _unless_planned(fitted, place, text)


def _on_strays(matched: MatchedReceptors, shot: Floats) -> list[Finding]:
    """An open point for each receptor whose coordinates put it implausibly far away."""
    fitted, found = matched.fitted, []
    metres = matched.distances_from(shot)[0] * fitted.scale.metres_per_distance
    swapped = np.linalg.norm(matched.points[:, ::-1] - shot, axis=1)
    (gap,), reach = nearest_to(shot, fitted.recorded_shots)[1], fitted.reach
    is_stray = policy.are_stray(metres, swapped, reach)
    is_stray |= (matched.monitored == "yes") & policy.are_past_their_monitors(metres, gap, reach)
    for receptor in np.flatnonzero(np.isfinite(matched.receptors.points[:, 0]) & is_stray):
        name = matched.receptors.names[receptor]
        text = (
            f"{name} is {_length_text(metres[receptor], fitted)} from the shot, far beyond the "
            "records. If its coordinates are mistyped or swapped, the plan does not protect it."
        )
        found += _unless_planned(fitted, f"far from {name}", text)
    return found


def _on_distances_in_file(matched: MatchedReceptors) -> list[Finding]:
    is_placed, found = np.isfinite(matched.points[:, 0]), []
    if (is_placed & np.isfinite(matched.receptors.distances)).any():
        text = "Where a receptor has coordinates, they give its distance, and not the file."
        found.append(detail(text))
    if names := matched.receptors.names_where(~is_placed):
        text = "With no coordinates, the file's distance holds wherever the shot is"
        found.append(caution(f"{text}: {listed(names)}."))
    return found


# Levels


def _rises(matched: MatchedReceptors, shot: Floats, level: float) -> tuple[Floats, list[Finding]]:
    """Each receptor's height above a shot at `level`, in metres; 0 where no height is used."""
    fitted, receptors, found = matched.fitted, matched.receptors, []
    along = np.linalg.norm(shot - matched.points, axis=1)
    recorded, levels = np.abs(_recorded_rises(fitted)), _receptor_levels(matched)
    by_depth = receptors.by_depth or "shot_depth" in fitted.schema.roles
    if by_depth and not (levels > 0).any():  # everything is measured down from the surface
        level, levels = -abs(level), np.nan_to_num(levels)
    elif by_depth and abs(level) < np.nanmin(np.abs(levels - level)):
        level, levels = -abs(level), np.zeros_like(levels)
        text = (
            "The records give depths and the receptors levels, so the shot's third number may be "
            "either. It is taken as a depth, which puts the shot nearer."
        )
        found.append(caution(text))
    rises = np.where(np.isfinite(along), levels - level, 0.0)
    if (is_shallower := receptors.covers < np.abs(rises)).any():
        rises = np.where(is_shallower, receptors.covers, rises)
        names = listed(receptors.names_where(is_shallower))
        found.append(detail(f"The cover at {names} is less than the shot's depth, so it is used."))
    has_some_level = np.isfinite([level, *levels]).any() or len(recorded)
    if (is_unknown := np.isnan(rises)).any() and has_some_level:
        usual = np.full(is_unknown.sum(), recorded.max() if len(recorded) else np.nan)
        lacking = receptors.names_where(is_unknown) if np.isfinite(level) else []
        found.append(_on_missing_level(fitted, lacking, could_matter(usual, along[is_unknown])))
    rises = np.nan_to_num(rises)
    if not could_matter(rises, along):
        return rises, found
    if fitted.records is not None and not len(recorded):
        are_used, on_records = _use_of_levels(fitted)
        return rises * are_used, found + on_records
    steepest = recorded.max() if len(recorded) else np.inf
    return rises, found + _on_odd_levels(matched, np.abs(rises), along, steepest)


def _receptor_levels(matched: MatchedReceptors) -> Floats:
    """Each receptor's own level, or else its monitor's latest."""
    scale, X, own = matched.fitted.scale, matched.fitted.inputs_as_fired, matched.receptors.levels
    if not scale.location:
        return own
    monitors = pd.Series(scale.heights(X, "monitor_level"), X[scale.location])
    return np.where(np.isnan(own), monitors.groupby(level=0).last().reindex(matched.locations), own)


def _recorded_rises(fitted: FittedSite) -> Floats:
    """The heights that the records give, or that their distances imply beside their coordinates."""
    scale, X = fitted.scale, fitted.inputs_as_fired
    rises = scale.heights(X, "monitor_level") - scale.heights(X, "shot_level")
    rises = np.where(np.isnan(rises), scale.heights(X, "shot_depth"), rises)
    if np.isnan(rises).all():
        written, along = _recorded_distances(fitted)
        if len(written) and np.median(written / along) > _SLANT_RATIO:
            rises = np.sqrt(np.maximum(written**2 - along**2, 0))
    return rises[np.isfinite(rises)]


def _recorded_distances(fitted: FittedSite) -> tuple[Floats, Floats]:
    """For the rows that have coordinates: the distance as written, and along the ground."""
    scale, X = fitted.scale, fitted.inputs_as_fired
    along = np.linalg.norm(scale.points(X, "shot") - scale.points(X, "monitor"), axis=1)
    return X[scale.distance].to_numpy()[along > 0] * scale.metres_per_distance, along[along > 0]


def _on_missing_level(fitted: FittedSite, receptors: list[str], matters: bool) -> Finding:
    """The level is missing for these `receptors` or, if there are none, for the shot."""
    ambiguity = Ambiguity("shot", "levels", (ALONG_THE_GROUND,))
    lack = f"There is no level for {listed(receptors) or 'the shot'}"
    if not matters or ambiguity.meaning(fitted.decisions):
        return detail(f"{lack}, so distances are along the ground, which errs on the safe side.")
    remedy = "each receptor one under 'Level'" if receptors else "it as --at EAST,NORTH,LEVEL"
    return ambiguity.ask(
        f"{lack}, and here that could matter to the distance. Give {remedy}. "
        "Distances along the ground are shorter, and so allow less."
    )


def _use_of_levels(fitted: FittedSite) -> tuple[bool, list[Finding]]:
    """Whether a plan may use its levels when the records have none."""
    column = Ambiguity("column", fitted.scale.distance, (ALONG_THE_GROUND, "straight line"))
    meaning = column.meaning(fitted.decisions)
    if meaning == ALONG_THE_GROUND:
        text = "The recorded distances are along the ground, so the levels are not used."
        return False, [caution(text)]
    if meaning:
        return True, []
    if not (len(_recorded_distances(fitted)[0]) or is_horizontal(fitted.scale.distance)):
        text = "The records have no levels, so their distances are taken to be straight lines."
        return True, [caution(text)]
    text = (
        "The plan has levels, but the records have none, so their distances may be along the "
        "ground. A law of those would allow too much at the longer, straight distance."
    )
    return True, [column.ask(text)]


def _on_odd_levels(
    matched: MatchedReceptors, rises: Floats, along: Floats, steepest: float
) -> list[Finding]:
    """Open points on the shot's level, and on each receptor's. `steepest` is the most on record."""
    fitted, least, found = matched.fitted, rises[np.isfinite(along)].min(), []
    if policy.is_odd_level(least, steepest):
        subject = f"{_length_text(least, fitted)} from the receptors' level"
        text = (
            f"The shot is at least {subject}, which is far more than is usual. Check the level in "
            "--at, and that it has the receptors' datum."
        )
        found += _unless_planned(fitted, subject, text)
    for name, rise, distance in zip(matched.receptors.names, rises, along, strict=True):
        if policy.has_stray_level(rise, least, steepest) and could_matter(rise, distance):
            text = (
                f"{name} is {_length_text(rise, fitted)} above or below the shot, far more than "
                "other receptors are. If its level is mistyped, the plan does not protect it."
            )
            found += _unless_planned(fitted, f"far from the level of {name}", text)
    return found
