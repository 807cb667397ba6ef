"""The plan for one shot."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from decimal import ROUND_FLOOR
from functools import reduce

import numpy as np
import pandas as pd

from studies.answers.amounts import with_unit
from studies.blasting import policy
from studies.blasting import site_findings as cautions
from studies.blasting.answers import rounded
from studies.blasting.limits.limit import Limit, frequency_used
from studies.blasting.plan.cases import Cases, chances_of_exceeding, recorded_shots
from studies.blasting.plan.locating import Located
from studies.blasting.plan.placing import (
    at_level_of,
    distances_to,
    on_place,
    require_near_site,
    shot_in_metres,
)
from studies.blasting.plan.question import Question
from studies.blasting.receptors import unlimited
from studies.blasting.scaled_distance_rule import on_unmonitored_charge, unmonitored_charge
from studies.blasting.upper_bound import SiteBound
from studies.findings import Finding, HasFindings, caution, detail, require_settled
from studies.spec.provenance import Provenance
from wrf.errors import InputError
from wrf.typing import Bools, Floats, Ints

# JOINED answers: A plan, in the units of the records.


@dataclass(frozen=True)
class Allowance:
    """What one receptor allows."""

    name: str
    distance: float
    limit: float | None
    """On this study's reading, at the frequency used. None if it limits only the other reading."""
    max_charge: float
    """Under all its limits."""
    limited_by: str
    """`vibration` or `airblast`."""
    limits: dict[str, str]
    """Each of those two that is limited → its limit, with its unit."""
    charges: dict[str, float]
    """The same → the charge that it allows."""
    frequency: str | None
    """At which the limit on vibration is read, in words, if that matters."""
    monitored: str
    """`yes`, `nearby` or `no`. Unless `yes`, it is allowed no more than the worst location."""
    outside: bool
    readings: int
    """How many the records have at it."""
    unmonitored_charge: float | None
    """Under `osmre`, all that a blast may use if no seismograph records it."""
    verdict: str | None = None
    chance_of_exceeding: float | None = None


@dataclass(frozen=True)
class ShotPlan(HasFindings):
    """The largest charge per delay that every receptor allows."""

    max_charge: float
    governed_by: str
    """A receptor's name."""
    limited_by: str
    outside: bool
    confidence: float
    receptors: list[Allowance]
    """In the order of their file."""
    findings: list[Finding]
    provenance: Provenance = field(repr=False)
    kind: str | None = None
    """The kind of blast that it is for, if the records have several."""
    unmonitored_charge: float | None = None
    """The least of the receptors'."""
    charge: float | None = None
    """The one that was asked about. The rest is None without it."""
    verdict: str | None = None
    chance_of_exceeding: float | None = None
    """That the limit of any receptor is exceeded."""


# JOINED shot: The plan for one shot.


@dataclass(frozen=True)
class _Side:
    """One model's answers."""

    located: Located
    cases: Cases
    table: pd.DataFrame
    """By receptor: `charge` in the unit asked in, `limit`, `outside`, and the governing `case`."""

    @property
    def quantity(self) -> str:
        return self.located.fitted.scale.quantity


def plan_shot(question: Question, at: Sequence[float] | None, charge: float | None) -> ShotPlan:
    """`at` is in the unit of the receptors' coordinates, and `charge` in the records'."""
    question = question if at is None else at_level_of(question, at)
    first = question.sides[0]
    shot = shot_in_metres(first, at)
    distances = distances_to(first, shot)
    require_near_site(first, at, distances)
    sides = [_answer(question, located, shot) for located in question.sides]
    allowances = [_allowance(sides, place, float(far)) for place, far in enumerate(distances)]
    place = int(np.argmin([each.max_charge for each in allowances]))
    least = allowances[place]
    (side,) = (each for each in sides if each.quantity == least.limited_by)
    if side.table.at[place, "unanswered"]:
        raise InputError(f"At {least.name}, the limit is too far from the records for a charge.")
    findings = question.findings + on_place(first, shot) + _on_answer(question, side, place)
    by_rule = min(filter(None, (each.unmonitored_charge for each in allowances)), default=None)
    findings += on_unmonitored_charge([by_rule], first.fitted.scale)
    findings += [
        each for located in question.sides for each in _on_blank_limits(located, distances)
    ]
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


def _answer(question: Question, located: Located, shot: Floats) -> _Side:
    grounds = located.grounds(shot, distances_to(located, shot)[None], question.confidence)
    every = np.arange(len(grounds.receptors))
    pairs = np.column_stack([np.zeros_like(every), every])
    cases = Cases.of(located, grounds, shot, pairs, question.confidence)
    charges, governing = cases.largest_charges(cases.receptors)
    to_own_unit = question.to_own_unit(located)
    allowed = np.array([rounded(each, ROUND_FLOOR) for each in np.exp(charges) * to_own_unit])
    table = pd.DataFrame(
        {
            "charge": allowed,
            "limit": cases.limits_at(governing, np.log(allowed / to_own_unit)),
            "outside": cases.outside(governing, np.log(allowed / to_own_unit)),
            "case": governing,
            "unanswered": cases.is_beyond_search(charges),
        },
        cases.receptors[governing],
    )
    return _Side(located, cases, table)


def _allowance(sides: list[_Side], place: int, distance: float) -> Allowance:
    limits, charges, outside, frequency = {}, {}, {}, None
    for side in (each for each in sides if place in each.table.index):
        schema, table = side.located.fitted.scale.schema, side.table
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
    return unmonitored_charge(reduce(Limit.joined, limits), distance, sides[0].located.fitted.scale)


def _on_blank_limits(located: Located, distances: Floats) -> list[Finding]:
    """A receptor with no limit, which would govern if it had the others'."""
    receptors, quantity = located.receptors, located.fitted.scale.quantity
    is_limited = np.array([bool(limit.clauses) for limit in receptors.limits])
    found = []
    for place in np.flatnonzero(distances < distances[is_limited].min(initial=np.inf)):
        blank = unlimited(quantity, name := receptors.names[place])
        if is_limited.any() and not blank.meaning(located.fitted.decisions):
            text = f"{name} has no limit on {quantity}, but is nearer than any receptor that has."
            found.append(blank.ask(text))
    return found


def _kind(side: _Side, place: int) -> str | None:
    bound, case = side.located.fitted.bound, side.table.at[place, "case"]
    if not (isinstance(bound, SiteBound) and bound.site.scale.kinds):
        return None
    row = side.cases.at(np.array([case]), np.array([side.cases.usual_charge]))
    return bound.kind_of(row)


def _on_answer(question: Question, side: _Side, place: int) -> list[Finding]:
    fitted, case = side.located.fitted, side.table.at[place, "case"]
    charge = side.table.at[place, "charge"] / question.to_own_unit(side.located)
    row = side.cases.at(np.array([case]), np.log([charge]))
    found, name = fitted.findings, side.located.receptors.names[place]
    if side.located.monitored[place] != "yes" and fitted.scale.location:
        row[fitted.scale.location] = name
    elif side.located.monitored[place] != "yes" and fitted.scale.has_places:
        found.append(caution(cautions.on_unmonitored([name])))
    found += fitted.bound.findings(row)
    if side.cases.astray[case]:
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
        by_receptor, of_any = chances_of_exceeding(side.cases, own)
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


# JOINED pit: The allowed charge at every point of a grid over the pit.

_CELLS = 24
_MARGIN = 1.25 * policy.ASTRAY
_GROUNDS_TRIED = 12
_NUDGE = 0.00314  # metres, so that no point of the grid lies on a receptor


@dataclass(frozen=True)
class Pit:
    """Its grids are northings × eastings, and its places are in metres."""

    eastings: Floats
    northings: Floats
    charges: Floats
    outside: Bools
    shots: Floats
    """Those on record."""


def survey_pit(question: Question, shot: Floats) -> Pit:
    """Around the recorded shots and `shot`, which is rows of one place or of none."""
    first = question.sides[0]
    if len(unplaced := np.flatnonzero(np.isnan(first.points).any(axis=1))):
        names = cautions.listed([first.receptors.names[place] for place in unplaced])
        raise InputError(f"A map needs each receptor's easting and northing. Missing: {names}.")
    recorded = recorded_shots(first.fitted)
    if not len(around := np.vstack([recorded, shot])):
        raise InputError("The records do not say where the pit is. Give a place in it with --at.")
    low, high = around.min(axis=0) - _MARGIN, around.max(axis=0) + _MARGIN
    eastings, northings = np.linspace(low, high, _CELLS).T
    cells = np.stack(np.meshgrid(eastings, northings), axis=-1).reshape(-1, 2)
    cells += _NUDGE
    found = [_over(question, side, cells) for side in question.sides]
    charges, outside = map(np.array, zip(*found, strict=True))
    governing = charges.argmin(axis=0), np.arange(len(cells))
    shape = (_CELLS, _CELLS)
    return Pit(
        eastings,
        northings,
        charges[governing].reshape(shape),
        outside[governing].reshape(shape),
        recorded,
    )


def _over(question: Question, located: Located, cells: Floats) -> tuple[Floats, Bools]:
    """Each cell's charge, in the unit asked in, and whether that shot is outside the records."""
    centre, confidence = cells.mean(axis=0, keepdims=True), question.confidence
    distances = located.distances_from(cells)
    probes = np.vstack([centre, (centre + cells[[0, _CELLS - 1, -_CELLS, -1]]) / 2])
    grounds = located.grounds(probes, distances, confidence)
    every = np.arange(len(grounds.receptors))
    from_centre = Cases.of(
        located, grounds, centre, np.column_stack([np.zeros_like(every), every]), confidence
    )
    pairs = _likeliest(from_centre, distances)
    cases = Cases.of(located, grounds, cells, pairs, confidence)
    charges, governing = cases.largest_charges(pairs[:, 0])
    return np.exp(charges) * question.to_own_unit(located), cases.outside(governing, charges)


def _likeliest(from_centre: Cases, distances: Floats) -> Ints:
    """Rows of (cell, ground): those that would be worst if only the distance changed."""
    fitted, every = from_centre.fitted, np.arange(len(from_centre.rows))
    excess = from_centre.excess(every, np.full(len(every), from_centre.usual_charge))
    nearer = np.log(from_centre.distances / distances[:, from_centre.receptors])
    worst = np.argsort(-(excess + fitted.line.b * nearer), axis=1)[:, :_GROUNDS_TRIED]
    return np.column_stack([np.repeat(np.arange(len(worst)), worst.shape[1]), worst.ravel()])
