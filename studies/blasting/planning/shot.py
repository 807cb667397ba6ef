"""The plan for one shot."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from decimal import ROUND_FLOOR
from functools import reduce

import numpy as np
import pandas as pd

from studies.blasting import cautions, policy
from studies.blasting.answers import rounded
from studies.blasting.limits.frequencies import frequency_used
from studies.blasting.limits.limit import Limit
from studies.blasting.planning.answers import Allowance, ShotPlan
from studies.blasting.planning.chances import chances_of_exceeding
from studies.blasting.planning.heights import rises_to
from studies.blasting.planning.locating import Located
from studies.blasting.planning.question import Question
from studies.blasting.planning.trials import Trials, recorded_shots
from studies.blasting.receptors import nearest_to
from studies.blasting.scaled_distance_rule import on_unmonitored_charge, unmonitored_charge
from studies.blasting.site_bound import SiteBound
from studies.findings import Ambiguity, Finding, caution, detail, require_settled
from studies.questions.amounts import in_unit_of, with_unit
from wrf.data.arrays import Floats
from wrf.digits import plain
from wrf.errors import InputError

_FARTHEST = 100_000.0  # metres


@dataclass(frozen=True)
class _Side:
    """One model's answers."""

    located: Located
    trials: Trials
    table: pd.DataFrame
    """By receptor: `charge` in the unit asked in, `limit`, `outside`, and the governing `trial`."""

    @property
    def quantity(self) -> str:
        return self.located.fitted.logs.quantity


def plan_shot(question: Question, at: Sequence[float] | None, charge: float | None) -> ShotPlan:
    """`at` is in the unit of the receptors' coordinates, and `charge` in the records'."""
    question = question if at is None else at_level_of(question, at)
    first = question.sides[0]
    shot = shot_in_metres(first, at)
    distances = _distances(first, shot)
    require_settled(_on_far_shot(first, at, distances))
    sides = [_answer(question, located, shot) for located in question.sides]
    allowances = [_allowance(sides, place, float(far)) for place, far in enumerate(distances)]
    place = int(np.argmin([each.max_charge for each in allowances]))
    least = allowances[place]
    (side,) = (each for each in sides if each.quantity == least.limited_by)
    if side.table.at[place, "unanswered"]:
        raise InputError(f"At {least.name}, the limit is too far from the records for a charge.")
    findings = question.findings + _on_place(first, shot) + _on_answer(question, side, place)
    by_rule = min(filter(None, (each.unmonitored_charge for each in allowances)), default=None)
    findings += on_unmonitored_charge([by_rule], first.fitted.logs)
    require_settled(findings)
    plan = ShotPlan(
        least.max_charge,
        least.name,
        least.limited_by,
        least.outside,
        question.confidence,
        allowances,
        list(dict.fromkeys(findings)),
        first.fitted.provenance,
        _kind(side, place),
        by_rule,
    )
    return plan if charge is None else _with_verdicts(question, sides, plan, charge)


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


def _distances(located: Located, shot: Floats) -> Floats:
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


def _on_far_shot(located: Located, at: Sequence[float] | None, distances: Floats) -> list[Finding]:
    if at is None:
        return []
    fitted, size = located.fitted, located.fitted.logs.metres_per_distance
    reach = np.exp(fitted.site.laws.most[0]) * size if fitted.site else None
    (gap,) = nearest_to(shot_in_metres(located, at), recorded_shots(fitted))[1]
    placed = distances[np.isfinite(located.points[:, 0])] * size
    nearest = placed.min() if len(placed) else 0.0
    place = Ambiguity("shot", ",".join(plain(each, 12) for each in at[:2]), ("as planned",))
    if not policy.is_nowhere_near(gap, nearest, reach or policy.FARTHEST_FIRST_RECEPTOR / 2):
        return []
    if place.meaning(fitted.decisions):
        return []
    metres, what = (gap, "shot on record") if np.isfinite(gap) else (nearest, "receptor")
    apart = with_unit(float(f"{metres / size:.3g}"), fitted.logs.distance, fitted.logs.schema)
    return [
        place.ask(
            f"The shot at {place.subject} is nowhere near the site: the nearest {what} is {apart} "
            "away. Check --at, and that the easting comes first."
        )
    ]


def _answer(question: Question, located: Located, shot: Floats) -> _Side:
    guises = located.guises(shot, _distances(located, shot)[None], question.confidence)
    every = np.arange(len(guises.receptors))
    pairs = np.column_stack([np.zeros_like(every), every])
    trials = Trials.of(located, guises, shot, pairs, question.confidence)
    charges, governing = trials.largest_charges(trials.receptors)
    scale = question.to_own_unit(located)
    allowed = np.array([rounded(each, ROUND_FLOOR) for each in np.exp(charges) * scale])
    table = pd.DataFrame(
        {
            "charge": allowed,
            "limit": trials.limits_at(governing, np.log(allowed / scale)),
            "outside": trials.outside(governing, np.log(allowed / scale)),
            "trial": governing,
            "unanswered": trials.is_beyond_search(charges),
        },
        trials.receptors[governing],
    )
    return _Side(located, trials, table)


def _allowance(sides: list[_Side], place: int, distance: float) -> Allowance:
    limits, charges, outside, frequency = {}, {}, {}, None
    for side in (each for each in sides if place in each.table.index):
        schema, table = side.located.fitted.logs.schema, side.table
        limit = float(f"{table.at[place, 'limit']:.4g}")
        limits[side.quantity] = with_unit(limit, schema.target, schema)
        charges[side.quantity] = float(table.at[place, "charge"])
        outside[side.quantity] = bool(table.at[place, "outside"])
        asked, band = side.located.receptors.limits[place], side.located.bands[place]
        frequency = frequency or frequency_used(asked, band, outside[side.quantity])
    limited_by, first = min(charges, key=charges.__getitem__), sides[0]
    return Allowance(
        first.located.receptors.names[place],
        distance,
        float(first.table.at[place, "limit"]) if first.quantity in limits else None,
        charges[limited_by],
        limited_by,
        limits,
        charges,
        frequency,
        str(first.located.monitored[place]),
        outside[limited_by],
        int(first.located.readings[place]),
        _by_rule(sides, place, distance),
    )


def _by_rule(sides: list[_Side], place: int, distance: float) -> float | None:
    limits = (side.located.receptors.limits[place] for side in sides)
    return unmonitored_charge(reduce(Limit.joined, limits), distance, sides[0].located.fitted.logs)


def _kind(side: _Side, place: int) -> str | None:
    bound, trial = side.located.fitted.bound, side.table.at[place, "trial"]
    if not (isinstance(bound, SiteBound) and bound.site.logs.kinds):
        return None
    row = side.trials.at(np.array([trial]), np.array([side.trials.usual_charge]))
    return bound.kind_of(row)


def _on_place(located: Located, shot: Floats) -> list[Finding]:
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


def _on_answer(question: Question, side: _Side, place: int) -> list[Finding]:
    fitted, trial = side.located.fitted, side.table.at[place, "trial"]
    charge = side.table.at[place, "charge"] / question.to_own_unit(side.located)
    row = side.trials.at(np.array([trial]), np.log([charge]))
    found, name = fitted.findings, side.located.receptors.names[place]
    if side.located.monitored[place] != "yes" and fitted.logs.location:
        row[fitted.logs.location] = name
    elif side.located.monitored[place] != "yes" and fitted.logs.has_places:
        found.append(caution(cautions.on_unmonitored([name])))
    found += fitted.bound.findings(row)
    if side.trials.astray[trial]:
        found.append(detail(f"The shot is over {policy.ASTRAY:g} m from any on record."))
    if fitted.site:
        found += cautions.on_answer(fitted.site, charge, side.table.at[place, "outside"])
    return found


def _with_verdicts(
    question: Question, sides: list[_Side], plan: ShotPlan, charge: float
) -> ShotPlan:
    """Vibration and airblast are taken to err independently."""
    each_under, all_under = np.ones(len(plan.receptors)), 1.0
    for side in sides:
        own = charge / question.to_own_unit(side.located)
        by_receptor, of_any = chances_of_exceeding(side.trials, own)
        each_under[by_receptor.index] *= 1 - by_receptor.to_numpy()
        all_under *= 1 - of_any

    def verdict(allowed: float) -> str:
        return "pass" if charge <= allowed else "fail"

    receptors = [
        replace(each, verdict=verdict(each.max_charge), chance_of_exceeding=1 - under)
        for each, under in zip(plan.receptors, each_under.tolist(), strict=True)
    ]
    return replace(
        plan,
        receptors=receptors,
        charge=charge,
        verdict=verdict(plan.max_charge),
        chance_of_exceeding=1 - all_under,
    )
