"""Places a shot among the receptors, and checks for a coordinate or a level that may be mistyped.

A mistyped figure puts a receptor too far from the shot, and so would allow too much. A level is an
elevation, a rise is a receptor's height above the shot, and cover is the rock between a receptor
and the workings. A map distance is horizontal, and a slant distance includes the rise. An open
point is a finding that stops the plan until the user has settled it.

A question's `primary` is its receptors as matched to the model of the study that the user ran. A
model's `reach` is its farthest recorded distance, and a `shot` is one row of (east, north), both in
metres.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from studies.answers.amounts import in_unit_of
from studies.blasting import policy
from studies.blasting.charge import distance_text
from studies.blasting.fitted import FittedSite
from studies.blasting.plan.question import MatchedReceptors, PlanQuestion
from studies.blasting.reading.places import ALONG_THE_GROUND, could_matter
from studies.blasting.receptors import nearest_to
from studies.blasting.site_findings import listed
from studies.findings import Ambiguity, Finding, caution, detail, require_settled
from studies.records.units import LARGEST_MEASURE
from wrf.errors import InputError
from wrf.text import number_text
from wrf.typing import Floats

_MAX_RECEPTOR_DISTANCE = 100_000.0
"""In metres. A receptor that is farther from the shot must be on another grid."""
_SLANT_RATIO = 1.04
"""Recorded distances include a height if their median ratio to the horizontal is over this."""


def place_shot(question: PlanQuestion, at: Sequence[float] | None) -> PlanQuestion:
    """Check the distances, and return the question with the shot `at` a place, if one is given."""
    if at is None:
        primary, shot = question.primary, question.shot_metres
        _require_distances(primary, shot)
        require_settled(_unplaced_shot_findings(primary) or _stray_receptor_findings(primary, shot))
        return question
    if np.shape(at) not in ((2,), (3,)) or not np.isfinite(at).all():
        raise InputError(f"A shot is at an easting, a northing and perhaps a level, not at {at}.")
    if (coordinate := np.abs(at).max()) >= LARGEST_MEASURE:
        raise InputError(f"A coordinate of {coordinate:g} is too large to be a measurement.")
    question = replace(question, shot_as_given=tuple(at))
    shot_level = at[2] * question.primary.receptors.metres_per_unit if len(at) == 3 else np.nan
    rises, findings = _rises(question.primary, question.shot_metres, shot_level)
    require_settled(findings)
    by_quantity = [
        replace(each, heights_above_shot=rises) for each in question.receptors_by_quantity
    ]
    primary, shot = by_quantity[0], question.shot_metres
    for matched in by_quantity:
        _require_distances(matched, shot)
    require_settled(
        _odd_shot_findings(primary, at, shot) or _stray_receptor_findings(primary, shot)
    )
    findings = question.findings + findings + _distance_source_findings(primary)
    return replace(question, receptors_by_quantity=by_quantity, findings=findings)


def _ask_unless_confirmed(fitted: FittedSite, subject: str, text: str) -> list[Finding]:
    """An open point on the shot, unless the user has said that it is as planned."""
    ambiguity = Ambiguity("shot", subject, ("as planned",))
    return [] if ambiguity.meaning(fitted.decisions) else [ambiguity.ask(text)]


def _length_text(metres: float, fitted: FittedSite) -> str:
    return distance_text(float(f"{metres / fitted.scale.metres_per_distance:.3g}"), fitted.scale)


# Coordinates


def _require_distances(matched: MatchedReceptors, shot: Floats) -> None:
    """Refuse if a receptor's distance from the shot is unknown, zero or impossibly large."""
    (distances,) = matched.distances_from(shot)
    scale, names = matched.fitted.scale, matched.receptors.names
    uses_coordinates = np.isfinite(shot).all() and np.isfinite(matched.points).any()
    if uses_coordinates and (unit := matched.receptors.coordinate_unit):
        in_unit_of(scale.distance, scale.schema, 1.0, unit)  # refuses records that state no unit
    if np.isnan(distances).any():
        index = np.isnan(distances).argmax()
        if np.isfinite(matched.points[index]).all():
            raise InputError("Say where the shot is, with --at EAST,NORTH.")
        raise InputError(f"{names[index]} needs a distance, or an easting and a northing.")
    if (distances <= 0).any():
        raise InputError(f"The shot is at {names[distances.argmin()]} itself. Check --at.")
    if (metres := distances.max() * scale.metres_per_distance) > _MAX_RECEPTOR_DISTANCE:
        raise InputError(
            f"{names[distances.argmax()]} is {metres / 1000:,.0f} km from the shot. Check that "
            "both are on one grid, and that the easting comes first."
        )


def _unplaced_shot_findings(matched: MatchedReceptors) -> list[Finding]:
    """An open point if the receptors have coordinates, but the shot has none."""
    if np.isnan(matched.receptors.points).all():
        return []
    text = (
        "The receptors have coordinates, so their distances may be from an earlier shot. Say "
        "where this one is, with --at EAST,NORTH."
    )
    return _ask_unless_confirmed(matched.fitted, "at the receptors' distances", text)


def _odd_shot_findings(
    matched: MatchedReceptors, at: Sequence[float], shot: Floats
) -> list[Finding]:
    """An open point if the shot's coordinates may be mistyped or swapped."""
    fitted, at_text = matched.fitted, ",".join(number_text(each, 12) for each in at[:2])
    # The distance to the nearest recorded shot, as typed and with east and north exchanged.
    gap, swapped_gap = nearest_to(np.vstack([shot, shot[:, ::-1]]), fitted.recorded_shots)[1]
    receptor_metres = matched.distances_from(shot)[0] * fitted.scale.metres_per_distance
    to_receptor = min(receptor_metres[np.isfinite(matched.points[:, 0])], default=0.0)
    nearest_text = f"receptor is {_length_text(to_receptor, fitted)}"
    if np.isfinite(gap):
        nearest_text = f"shot on record is {_length_text(gap, fitted)}"
    if policy.is_nowhere_near(gap, to_receptor, fitted.reach):
        oddity = "is nowhere near the site"
    elif policy.may_be_swapped(gap, swapped_gap, fitted.reach):
        oddity = "would lie among the recorded shots with its two numbers swapped"
    else:
        return []
    text = (
        f"The shot at {at_text} {oddity}: the nearest {nearest_text} away. Check --at, and that "
        "the easting comes first."
    )
    return _ask_unless_confirmed(fitted, at_text, text)


def _stray_receptor_findings(matched: MatchedReceptors, shot: Floats) -> list[Finding]:
    """An open point for each receptor that is implausibly far away."""
    fitted, open_points = matched.fitted, []
    metres = matched.distances_from(shot)[0] * fitted.scale.metres_per_distance
    swapped_distances = np.linalg.norm(matched.points[:, ::-1] - shot, axis=1)
    is_stray = policy.are_stray(metres, swapped_distances, fitted.reach)
    is_stray &= np.isfinite(matched.receptors.points[:, 0])
    for index in np.flatnonzero(matched.monitored == "yes"):
        shot_gap, reach = _shot_gap_and_reach(fitted, matched.locations[index], shot)
        is_stray[index] |= policy.is_too_far_to_be_monitored(metres[index], shot_gap, reach)
    for index in np.flatnonzero(is_stray):
        name = matched.receptors.names[index]
        text = (
            f"{name} is {_length_text(metres[index], fitted)} from the shot, far beyond the "
            "records. If its coordinates or its distance are mistyped, swapped or in another unit, "
            "the plan does not protect it."
        )
        open_points += _ask_unless_confirmed(fitted, f"far from {name}", text)
    return open_points


def _shot_gap_and_reach(fitted: FittedSite, location: str, shot: Floats) -> tuple[float, float]:
    """In metres, how near the shot is to one recorded at `location`, and its longest distance.

    For a location with few readings, both are those of the whole site.
    """
    scale, X = fitted.scale, fitted.inputs_in_firing_order
    its_rows = X[scale.locations(X) == location]
    shots, reach = fitted.recorded_shots, fitted.reach
    if len(its_rows) >= policy.FEW_READINGS:
        shots = scale.points(its_rows, "shot")
        reach = its_rows[scale.distance].max() * scale.metres_per_distance
    return nearest_to(shot, shots)[1].item(), reach


def _distance_source_findings(matched: MatchedReceptors) -> list[Finding]:
    is_placed, findings = np.isfinite(matched.points[:, 0]), []
    if (is_placed & np.isfinite(matched.receptors.distances)).any():
        text = "Where a receptor has coordinates, they give its distance, and not the file."
        findings.append(detail(text))
    if names := matched.receptors.names_where(~is_placed):
        text = "With no coordinates, the file's distance holds wherever the shot is"
        findings.append(caution(f"{text}: {listed(names)}."))
    return findings


# Levels


def _rises(
    matched: MatchedReceptors, shot: Floats, shot_level: float
) -> tuple[Floats, list[Finding]]:
    """Each receptor's height above a shot at `shot_level`, in metres, and findings.

    A receptor's cover takes the place of a larger height. The height is 0 where none is used.
    """
    fitted, receptors, findings = matched.fitted, matched.receptors, []
    map_distances = np.linalg.norm(shot - matched.points, axis=1)
    recorded_rises, receptor_levels = np.abs(_recorded_rises(fitted)), _receptor_levels(matched)
    uses_depths = receptors.by_depth or "shot_depth" in fitted.schema.roles
    if uses_depths and not (receptor_levels > 0).any():
        # No receptor is above zero, so zero is the surface, and the shot's number is its depth.
        shot_level, receptor_levels = -abs(shot_level), np.nan_to_num(receptor_levels)
    elif uses_depths and abs(shot_level) < np.fmin.reduce(np.abs(receptor_levels - shot_level)):
        # The shot's number puts it nearer to the receptors as a depth than as a level.
        shot_level, receptor_levels = -abs(shot_level), np.zeros_like(receptor_levels)
        text = (
            "The records give depths and the receptors levels, so the shot's third number may be "
            "either. It is taken as a depth, which puts the shot nearer."
        )
        findings.append(caution(text))
    rises = np.where(np.isfinite(map_distances), receptor_levels - shot_level, 0.0)
    if (has_less_cover := receptors.covers < np.abs(rises)).any():
        rises = np.where(has_less_cover, receptors.covers, rises)
        names = listed(receptors.names_where(has_less_cover))
        text = f"The cover at {names} is less than the shot's depth, so it is used."
        findings.append(detail(text))
    has_some_level = np.isfinite([shot_level, *receptor_levels]).any() or len(recorded_rises)
    if (is_unknown := np.isnan(rises)).any() and has_some_level:
        assumed_rises = np.full(is_unknown.sum(), max(recorded_rises, default=np.nan))
        could_change_distance = could_matter(assumed_rises, map_distances[is_unknown])
        names_without_level = receptors.names_where(is_unknown) if np.isfinite(shot_level) else []
        findings.append(_missing_level_finding(fitted, names_without_level, could_change_distance))
    rises = np.nan_to_num(rises)
    if not could_matter(rises, map_distances):  # no rise is steep enough to change a distance much
        return rises, findings
    if fitted.records is not None and not len(recorded_rises):
        uses_levels, level_findings = _may_use_levels(fitted)
        return (rises if uses_levels else np.zeros_like(rises)), findings + level_findings
    largest_recorded_rise = max(recorded_rises, default=np.inf)
    findings += _odd_level_findings(matched, np.abs(rises), map_distances, largest_recorded_rise)
    return rises, findings


def _receptor_levels(matched: MatchedReceptors) -> Floats:
    """Each receptor's own level, or else its monitor's latest."""
    scale, X = matched.fitted.scale, matched.fitted.inputs_in_firing_order
    monitor_levels = pd.Series(scale.heights(X, "monitor_level"), scale.locations(X))
    latest_levels = monitor_levels.groupby(level=0).last().reindex(matched.locations)
    return np.where(np.isnan(matched.receptors.levels), latest_levels, matched.receptors.levels)


def _recorded_rises(fitted: FittedSite) -> Floats:
    """The records' rises: from their levels or depths, or else from their slant distances."""
    scale, X = fitted.scale, fitted.inputs_in_firing_order
    rises = scale.heights(X, "monitor_level") - scale.heights(X, "shot_level")
    rises = np.where(np.isnan(rises), scale.heights(X, "shot_depth"), rises)
    map_distances = np.linalg.norm(scale.points(X, "shot") - scale.points(X, "monitor"), axis=1)
    if np.isnan(rises).all() and (is_placed := map_distances > 0).any():
        slant_distances = X[scale.distance].to_numpy() * scale.metres_per_distance
        if np.median(slant_distances[is_placed] / map_distances[is_placed]) > _SLANT_RATIO:
            rises = np.sqrt(np.maximum(slant_distances**2 - map_distances**2, 0))
    return rises[np.isfinite(rises)]


def _missing_level_finding(
    fitted: FittedSite, receptor_names: list[str], could_change_distance: bool
) -> Finding:
    """A finding that there is no level for these `receptor_names` or, if none, for the shot."""
    ambiguity = Ambiguity("shot", "levels", (ALONG_THE_GROUND,))
    opening = f"There is no level for {listed(receptor_names) or 'the shot'}"
    if not could_change_distance or ambiguity.meaning(fitted.decisions):
        return detail(f"{opening}, so distances are along the ground, which errs on the safe side.")
    remedy = "each receptor one under 'Level'" if receptor_names else "it as --at EAST,NORTH,LEVEL"
    return ambiguity.ask(
        f"{opening}, and here that could matter to the distance. Give {remedy}. "
        "Distances along the ground are shorter, and so allow less."
    )


def _may_use_levels(fitted: FittedSite) -> tuple[bool, list[Finding]]:
    """Whether to use a plan's levels if the records have none. Asks the user if unsettled."""
    ambiguity = Ambiguity("column", fitted.scale.distance, (ALONG_THE_GROUND, "straight line"))
    meaning = ambiguity.meaning(fitted.decisions)
    if meaning == ALONG_THE_GROUND:
        text = "The recorded distances are along the ground, so the levels are not used."
        return False, [caution(text)]
    if meaning:
        return True, []
    text = (
        "The plan has levels, but the records have none, so their distances may be along the "
        "ground. A law of those would allow too much at the longer, straight distance."
    )
    return True, [ambiguity.ask(text)]


def _odd_level_findings(
    matched: MatchedReceptors,
    abs_rises: Floats,
    map_distances: Floats,
    largest_recorded_rise: float,
) -> list[Finding]:
    """Open points on the shot's level, and on each receptor's, where they may be mistyped."""
    fitted, open_points = matched.fitted, []
    least_rise = abs_rises[np.isfinite(map_distances)].min()
    if policy.is_odd_elevation(least_rise, largest_recorded_rise):
        subject = f"{_length_text(least_rise, fitted)} from the receptors' level"
        text = (
            f"The shot is at least {subject}, which is far more than is usual. Check the level in "
            "--at, and that it has the receptors' datum."
        )
        open_points += _ask_unless_confirmed(fitted, subject, text)
    for name, rise, distance in zip(matched.receptors.names, abs_rises, map_distances, strict=True):
        is_stray = policy.has_stray_elevation(rise, least_rise, largest_recorded_rise)
        if is_stray and could_matter(rise, distance):
            text = (
                f"{name} is {_length_text(rise, fitted)} above or below the shot, far more than "
                "other receptors are. If its level is mistyped, the plan does not protect it."
            )
            open_points += _ask_unless_confirmed(fitted, f"far from the level of {name}", text)
    return open_points
