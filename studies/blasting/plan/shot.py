"""The charge that every receptor allows: for one shot, or for a grid of shots over the pit.

A quantity is vibration or airblast, and the primary one is that of the study that the user ran. A
ground is a location whose fitted effect on the readings is assumed for a receptor. A case is one
shot, one receptor and one ground. A shot is "outside" if it is unlike the shots on record. An open
point is a finding that stops the plan until the user has settled it.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from studies.answers.amounts import Amount
from studies.blasting import policy, site_findings
from studies.blasting.charge import (
    reading_text,
    rounded,
    unmonitored_charge,
    unmonitored_charge_findings,
)
from studies.blasting.limits.limit import Limit
from studies.blasting.model.scale import LogScale
from studies.blasting.plan.cases import Cases, possible_grounds
from studies.blasting.plan.placing import place_shot
from studies.blasting.plan.question import MatchedReceptors, PlanQuestion
from studies.blasting.plan.unlisted import unlisted_monitor_findings
from studies.blasting.receptors import blank_limit
from studies.blasting.upper_bound import SiteBound
from studies.findings import Finding, HasFindings, caution, detail, require_settled
from wrf.errors import InputError
from wrf.typing import Bools, Floats

_GRID_SIZE = 24
"""The number of points along each side of the pit's map."""
_GROUNDS_PER_POINT = 12
"""At each point of the map, only this many of the worst grounds are searched, for speed."""
_GRID_MARGIN = 1.25 * policy.FAR_FROM_RECORDED_SHOTS
"""In metres around the shots, so that the map shows where a shot becomes outside the records."""
_GRID_OFFSET = 0.00314  # metres, so that no point of the grid lies on a receptor


@dataclass(frozen=True)
class Allowance:
    """What one receptor allows."""

    name: str
    distance: float
    """In the records' unit, as are the limit and the charges."""
    limit: float | None
    """The limit on this study's quantity. None if only the other quantity is limited here."""
    max_charge: float
    """The largest charge per delay that meets all the receptor's limits."""
    limited_by: str
    """`vibration` or `airblast`."""
    limits: dict[str, str]
    """The limit on each limited quantity, with its unit."""
    frequency: str | None
    """The frequency at which the limit is read, in words, if that matters."""
    monitored: str
    """`yes`, `nearby` or `no`. Unless `yes`, its charge is no more than the loudest location's."""
    outside: bool
    """Whether a shot of `max_charge` is unlike the shots on record, or far from them all."""
    unmonitored_charge: float | None
    """Under the limit `osmre`, the largest charge per delay if no seismograph records the blast."""
    verdict: str | None
    """`pass` or `fail` for the user's proposed charge. Without one, it and the chance are None."""
    chance_of_exceeding: float | None


@dataclass(frozen=True)
class ShotPlan(HasFindings):
    """The largest charge per delay that every receptor allows."""

    max_charge: float
    governed_by: str
    """The receptor that allows the least. `limited_by` and `outside` are from its `Allowance`."""
    limited_by: str
    outside: bool
    confidence: float
    receptors: list[Allowance]
    """In the order of their file."""
    findings: list[Finding]
    question: PlanQuestion = field(repr=False, compare=False)
    kind: str | None
    """The kind of blast that the plan is for, if the records have several."""
    unmonitored_charge: float | None
    """The least `unmonitored_charge` of any receptor."""
    charge: float | None
    """The charge that the user proposed. Without one, the verdict and the chance are None."""
    verdict: str | None
    chance_of_exceeding: float | None
    """The chance that the limit of any receptor is exceeded."""

    @property
    def scale(self) -> LogScale:
        return self.question.primary.fitted.scale

    @property
    def strictest_first(self) -> list[Allowance]:
        return sorted(self.receptors, key=lambda each: each.max_charge)


@dataclass(frozen=True)
class PitCharges:
    """The allowed charge, and whether that shot is outside, at northings × eastings in metres."""

    eastings: Floats
    northings: Floats
    charges: Floats
    outside: Bools


class _QuantityAllowance(NamedTuple):
    """What the limit on one quantity allows at one receptor."""

    charge: float
    """In the primary quantity's unit, and rounded down."""
    limit: float
    is_outside: bool
    is_found: bool
    """False if the charge lies at either end of the range searched, and so is no answer."""
    receptor_index: int
    case_index: int
    """The index in `cases` of the receptor's strictest case."""
    matched: MatchedReceptors
    cases: Cases


def plan_shot(
    question: PlanQuestion, at: Sequence[float] | None, charge: Amount | None = None
) -> ShotPlan:
    """The plan for a shot `at` (east, north and perhaps level), and the verdict on any `charge`."""
    fitted, confidence = question.primary.fitted, question.confidence
    proposed_charge = None if charge is None else fitted.read_amount(charge, fitted.scale.charge)
    question = place_shot(question, at)
    shot = question.shot_metres
    (distances,) = question.primary.distances_from(shot)
    quantity_allowances: list[_QuantityAllowance] = []
    # The chances of staying under the limits. Vibration and airblast are taken as independent.
    chances_under, chance_all_under = np.ones(len(distances)), 1.0
    for matched in question.receptors_by_quantity:
        grounds = possible_grounds(matched, shot, matched.distances_from(shot), confidence)
        cases = Cases.of(matched, grounds, shot, confidence)
        quantity_allowances += _quantity_allowances(matched, cases)
        if proposed_charge:
            log_charge = np.log(proposed_charge / matched.charge_unit_ratio)
            chances_over, chance_any_over = cases.chances_of_exceeding(log_charge)
            chances_under[chances_over.index] *= 1 - chances_over.to_numpy()
            chance_all_under *= 1 - chance_any_over

    allowances = []
    for index, distance in enumerate(distances.tolist()):
        parts = [each for each in quantity_allowances if each.receptor_index == index]
        chance_over = 1 - chances_under[index].item()
        allowance = _allowance(question.primary, parts, distance, proposed_charge, chance_over)
        allowances.append(allowance)
    governing = min(quantity_allowances, key=lambda each: (each.charge, each.receptor_index))
    strictest = allowances[governing.receptor_index]
    if not governing.is_found:
        raise InputError(f"At {strictest.name}, the limit is too far from the records.")
    unmonitored_charges = [each.unmonitored_charge for each in allowances]
    least_unmonitored = min(filter(None, unmonitored_charges), default=None)
    findings = question.findings + _governing_findings(governing)
    findings += unmonitored_charge_findings([least_unmonitored], fitted.scale)
    for matched in question.receptors_by_quantity:
        findings += _blank_limit_findings(matched, distances)
    limits = [each.limit for each in allowances if each.limit]
    findings += unlisted_monitor_findings(question, strictest.max_charge, min(limits))
    require_settled(findings)
    return ShotPlan(
        strictest.max_charge,
        strictest.name,
        strictest.limited_by,
        strictest.outside,
        confidence,
        allowances,
        list(dict.fromkeys(findings)),
        question,
        kind=_kind_of_blast(governing),
        unmonitored_charge=least_unmonitored,
        charge=proposed_charge,
        verdict=strictest.verdict,
        chance_of_exceeding=1 - chance_all_under if proposed_charge else None,
    )


def charges_over_pit(question: PlanQuestion) -> PitCharges:
    """Charges on a grid over the recorded shots and any planned shot, at that shot's elevation."""
    primary = question.primary
    if names := primary.receptors.names_where(np.isnan(primary.points[:, 0])):
        name_list = site_findings.listed(names)
        raise InputError(f"A map needs each receptor's easting and northing. Missing: {name_list}.")
    covered_points = primary.fitted.recorded_shots
    if question.shot_as_given:
        covered_points = np.vstack([covered_points, question.shot_metres])
    if not len(covered_points):
        raise InputError("The records do not say where the pit is. Give a place in it with --at.")
    south_west = covered_points.min(axis=0) - _GRID_MARGIN
    north_east = covered_points.max(axis=0) + _GRID_MARGIN
    eastings, northings = np.linspace(south_west, north_east, _GRID_SIZE).T
    points = np.stack(np.meshgrid(eastings, northings), axis=-1).reshape(-1, 2) + _GRID_OFFSET
    by_quantity = [
        _plan_grid(each, points, question.confidence) for each in question.receptors_by_quantity
    ]
    charges, is_outside = map(np.array, zip(*by_quantity, strict=True))
    is_outside = np.choose(charges.argmin(axis=0), is_outside)  # as for the stricter quantity
    shape = (_GRID_SIZE, _GRID_SIZE)
    return PitCharges(
        eastings, northings, charges.min(axis=0).reshape(shape), is_outside.reshape(shape)
    )


def _plan_grid(
    matched: MatchedReceptors, points: Floats, confidence: float
) -> tuple[Floats, Bools]:
    """The charge at each point of the grid, and whether that shot is outside the records.

    Only the worst grounds are searched at each point. To rank them, log(bound / limit) is computed
    for a shot at the centre, and scaled to the point by the site law's distance exponent, b.
    """
    centre, distances = points.mean(axis=0, keepdims=True), matched.distances_from(points)
    corners = points[[0, _GRID_SIZE - 1, -_GRID_SIZE, -1]]
    probe_shots = np.vstack([centre, (centre + corners) / 2])
    grounds = possible_grounds(matched, probe_shots, distances, confidence)
    central_cases = Cases.of(matched, grounds, centre, confidence)
    log_distance_ratios = np.log(central_cases.distances / distances[:, grounds.receptor_indices])
    excess = (
        central_cases.log_excess_at_middle_charge() + matched.fitted.line.b * log_distance_ratios
    )
    ground_indices = np.argsort(-excess, axis=1)[:, :_GROUNDS_PER_POINT]
    cases = Cases.of(matched, grounds, points, confidence, ground_indices)
    point_of_case = np.arange(len(points)).repeat(ground_indices.shape[1])
    log_charges, strictest_cases = cases.largest_log_charges(point_of_case)
    is_outside = cases.is_outside(strictest_cases, log_charges)
    return np.exp(log_charges) * matched.charge_unit_ratio, is_outside


def _quantity_allowances(matched: MatchedReceptors, cases: Cases) -> Iterator[_QuantityAllowance]:
    log_charges, strictest_cases = cases.largest_log_charges(cases.receptor_indices)
    search_start, search_end = cases.search_ends
    charges = [rounded(each) for each in np.exp(log_charges) * matched.charge_unit_ratio]
    rounded_log_charges = np.log(np.array(charges) / matched.charge_unit_ratio)
    limits = cases.limits_at(strictest_cases, rounded_log_charges).tolist()
    is_outside = cases.is_outside(strictest_cases, rounded_log_charges).tolist()
    for index, case_index in enumerate(strictest_cases):
        yield _QuantityAllowance(
            charges[index],
            limits[index],
            is_outside[index],
            is_found=search_start < log_charges[index] < search_end,
            receptor_index=cases.receptor_indices[case_index],
            case_index=case_index,
            matched=matched,
            cases=cases,
        )


def _allowance(
    primary: MatchedReceptors,
    parts: list[_QuantityAllowance],
    distance: float,
    proposed_charge: float | None,
    chance_of_exceeding: float,
) -> Allowance:
    """What one receptor allows. `parts` has each quantity that it limits, the primary first."""
    strictest = min(parts, key=lambda each: each.charge)
    index = strictest.receptor_index
    limit_texts, frequency_text, joined_limit = {}, None, Limit()
    for part in parts:
        scale, limit = part.matched.fitted.scale, part.matched.receptors.limits[index]
        limit_texts[scale.quantity] = reading_text(part.limit, scale)
        band = part.matched.frequency_bands[index]
        frequency_text = frequency_text or limit.frequency_text(band, part.is_outside)
        joined_limit = joined_limit.joined(limit)
    verdict = None
    if proposed_charge:
        verdict = "pass" if proposed_charge <= strictest.charge else "fail"
    return Allowance(
        name=primary.receptors.names[index],
        distance=distance,
        limit=parts[0].limit if parts[0].matched is primary else None,
        max_charge=strictest.charge,
        limited_by=strictest.matched.fitted.scale.quantity,
        limits=limit_texts,
        frequency=frequency_text,
        monitored=str(primary.monitored[index]),
        outside=strictest.is_outside,
        unmonitored_charge=unmonitored_charge(joined_limit, distance, primary.fitted.scale),
        verdict=verdict,
        chance_of_exceeding=chance_of_exceeding if proposed_charge else None,
    )


def _governing_findings(governing: _QuantityAllowance) -> list[Finding]:
    """What to know about the receptor that governs, at the charge that it allows."""
    matched, fitted = governing.matched, governing.matched.fitted
    name = matched.receptors.names[governing.receptor_index]
    charge = governing.charge / matched.charge_unit_ratio
    row = governing.cases.rows_at(np.array([governing.case_index]), np.log([charge]))
    findings = fitted.findings
    if matched.monitored[governing.receptor_index] != "yes":
        if fitted.scale.location:  # the bound's findings then say that the name has no readings
            row[fitted.scale.location] = name
        elif fitted.scale.has_places:
            findings.append(caution(site_findings.unmonitored_sentence([name])))
    findings += fitted.bound.findings(row)
    if governing.cases.is_far_from_shots[governing.case_index]:
        text = f"The shot is over {policy.FAR_FROM_RECORDED_SHOTS:g} m from any on record."
        findings.append(detail(text))
    return findings + fitted.charge_findings(charge, governing.is_outside)


def _blank_limit_findings(matched: MatchedReceptors, distances: Floats) -> list[Finding]:
    """An open point for each receptor with no limit that is nearer than any with one."""
    quantity, open_points = matched.fitted.scale.quantity, []
    nearest_with_limit = distances[matched.receptors.is_limited].min()
    for name in matched.receptors.names_where(distances < nearest_with_limit):
        ambiguity = blank_limit(quantity, name)
        if not ambiguity.meaning(matched.fitted.decisions):  # the user has not settled it
            text = f"{name} has no limit on {quantity}, but is nearer than any receptor that has."
            open_points.append(ambiguity.ask(text))
    return open_points


def _kind_of_blast(governing: _QuantityAllowance) -> str | None:
    fitted, cases = governing.matched.fitted, governing.cases
    bound = fitted.bound
    if not (isinstance(bound, SiteBound) and fitted.scale.kinds):
        return None
    middle_log_charge = np.median(cases.breaks, keepdims=True)
    return bound.kind_of(cases.rows_at(np.array([governing.case_index]), middle_log_charge))
