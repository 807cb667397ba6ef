"""The charge that every receptor allows: for one shot, or for a grid of shots over the pit.

A quantity is vibration or airblast, and the primary one is that of the study that was asked. A case
is one receptor on one assumed ground, for one shot. An open point stops the plan until the user has
settled it.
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
from studies.blasting.receptors import blank_limit
from studies.blasting.upper_bound import SiteBound
from studies.findings import Finding, HasFindings, caution, detail, require_settled
from wrf.errors import InputError
from wrf.typing import Bools, Floats

_GRID_SIZE = 24
"""The number of points along each side of the pit's map."""
_GROUNDS_PER_CELL = 12
"""How many grounds each point of the map tries. A ground is a location assumed for a receptor."""
_GRID_MARGIN = 1.25 * policy.FAR_FROM_RECORDED_SHOTS
"""In metres around the shots, so that the map shows where a shot becomes outside the records."""
_GRID_OFFSET = 0.00314  # metres, so that no point of the grid lies on a receptor


@dataclass(frozen=True)
class Allowance:
    """What one receptor allows."""

    name: str
    distance: float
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
    """`yes`, `nearby` or `no`. Unless `yes`, it is allowed no more than the worst location."""
    outside: bool
    """Whether a shot of `max_charge` at this distance is unlike the shots on record."""
    unmonitored_charge: float | None
    """Under the limit `osmre`, the largest charge per delay if no seismograph records the blast."""
    verdict: str | None
    chance_of_exceeding: float | None


@dataclass(frozen=True)
class ShotPlan(HasFindings):
    """The largest charge per delay that every receptor allows."""

    max_charge: float
    governed_by: str
    """The name of the receptor that allows the least."""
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
    """The charge that was asked about. Without one, the verdict and the chance are None."""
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
class Pit:
    """Allowed charges on a grid of northings × eastings, which are in metres."""

    eastings: Floats
    northings: Floats
    charges: Floats
    outside: Bools


class _Result(NamedTuple):
    """What the limit on one quantity allows at one receptor."""

    charge: float
    """In the primary quantity's unit, and rounded down."""
    limit: float
    outside: bool
    is_found: bool
    """False if the search reached one of its ends."""
    receptor: int
    case: int
    """The index in `cases` of the one that governs."""
    matched: MatchedReceptors
    cases: Cases


def plan_shot(
    question: PlanQuestion, at: Sequence[float] | None, charge: Amount | None = None
) -> ShotPlan:
    """See `BlastPredictor.plan`."""
    fitted, confidence = question.primary.fitted, question.confidence
    asked = None if charge is None else fitted.read_amount(charge, fitted.scale.charge)
    question = place_shot(question, at)
    shot = question.shot
    (distances,) = question.primary.distances_from(shot)
    results: list[_Result] = []
    # The chances of exceeding vibration's and airblast's limits are taken as independent.
    chances_under, chance_all_under = np.ones(len(distances)), 1.0
    for matched in question.quantities:
        grounds = possible_grounds(matched, shot, matched.distances_from(shot), confidence)
        cases = Cases.of(matched, grounds, shot, confidence)
        results += _results(matched, cases)
        if asked:
            chances, chance_any = cases.chances_of_exceeding(np.log(asked / matched.charge_factor))
            chances_under[chances.index] *= 1 - chances.to_numpy()
            chance_all_under *= 1 - chance_any

    allowances = []
    for receptor, distance in enumerate(distances.tolist()):
        own_results = [each for each in results if each.receptor == receptor]
        chance = 1 - chances_under[receptor].item()
        allowances.append(_allowance(question.primary, own_results, distance, asked, chance))
    governing = min(results, key=lambda each: (each.charge, each.receptor))
    strictest = allowances[governing.receptor]
    if not governing.is_found:
        raise InputError(f"At {strictest.name}, the limit is too far from the records.")
    unmonitored_charges = [each.unmonitored_charge for each in allowances]
    least_unmonitored = min(filter(None, unmonitored_charges), default=None)
    findings = question.findings + _governing_findings(governing)
    findings += unmonitored_charge_findings([least_unmonitored], fitted.scale)
    for matched in question.quantities:
        findings += _blank_limit_findings(matched, distances)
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
        charge=asked,
        verdict=strictest.verdict,
        chance_of_exceeding=1 - chance_all_under if asked else None,
    )


def survey_pit(question: PlanQuestion) -> Pit:
    """Charges on a grid that covers the recorded shots and any planned one, at its level."""
    primary = question.primary
    if names := primary.receptors.names_where(np.isnan(primary.points[:, 0])):
        missing = site_findings.listed(names)
        raise InputError(f"A map needs each receptor's easting and northing. Missing: {missing}.")
    covered_points = primary.fitted.recorded_shots
    if question.at:
        covered_points = np.vstack([covered_points, question.shot])
    if not len(covered_points):
        raise InputError("The records do not say where the pit is. Give a place in it with --at.")
    low, high = covered_points.min(axis=0) - _GRID_MARGIN, covered_points.max(axis=0) + _GRID_MARGIN
    eastings, northings = np.linspace(low, high, _GRID_SIZE).T
    cells = np.stack(np.meshgrid(eastings, northings), axis=-1).reshape(-1, 2) + _GRID_OFFSET
    by_quantity = [_plan_cells(each, cells, question.confidence) for each in question.quantities]
    charges, outside = map(np.array, zip(*by_quantity, strict=True))
    outside = np.choose(charges.argmin(axis=0), outside)
    shape = (_GRID_SIZE, _GRID_SIZE)
    return Pit(eastings, northings, charges.min(axis=0).reshape(shape), outside.reshape(shape))


def _plan_cells(
    matched: MatchedReceptors, cells: Floats, confidence: float
) -> tuple[Floats, Bools]:
    """Each cell's charge, and whether that shot is outside the records.

    The grounds are ranked once, for a shot at the centre. Each cell tries only the grounds that
    would be the worst if nothing but the distance changed.
    """
    centre, distances = cells.mean(axis=0, keepdims=True), matched.distances_from(cells)
    corners = cells[[0, _GRID_SIZE - 1, -_GRID_SIZE, -1]]
    probes = np.vstack([centre, (centre + corners) / 2])
    grounds = possible_grounds(matched, probes, distances, confidence)
    central_cases = Cases.of(matched, grounds, centre, confidence)
    log_distance_ratios = np.log(central_cases.distances / distances[:, central_cases.receptors])
    excess = central_cases.excess_at_middle_charge() + matched.fitted.line.b * log_distance_ratios
    ground_indices = np.argsort(-excess, axis=1)[:, :_GROUNDS_PER_CELL]
    cases = Cases.of(matched, grounds, cells, confidence, ground_indices)
    cell_of_case = np.arange(len(cells)).repeat(ground_indices.shape[1])
    log_charges, governing = cases.largest_log_charges(cell_of_case)
    return np.exp(log_charges) * matched.charge_factor, cases.is_outside(governing, log_charges)


def _results(matched: MatchedReceptors, cases: Cases) -> Iterator[_Result]:
    log_charges, governing = cases.largest_log_charges(cases.receptors)
    least, greatest = cases.search_ends
    charges = [rounded(each) for each in np.exp(log_charges) * matched.charge_factor]
    rounded_log_charges = np.log(np.array(charges) / matched.charge_factor)
    limits = cases.limits_at(governing, rounded_log_charges).tolist()
    outside = cases.is_outside(governing, rounded_log_charges).tolist()
    for row, case in enumerate(governing):
        receptor, is_found = cases.receptors[case], least < log_charges[row] < greatest
        yield _Result(
            charges[row], limits[row], outside[row], is_found, receptor, case, matched, cases
        )


def _allowance(
    primary: MatchedReceptors,
    results: list[_Result],
    distance: float,
    asked: float | None,
    chance: float,
) -> Allowance:
    """One receptor's `results` joined, with its `chance` of exceeding at the `asked` charge."""
    strictest = min(results, key=lambda each: each.charge)
    receptor, limit_texts, frequency, joined_limit = strictest.receptor, {}, None, Limit()
    for result in results:
        scale, limit = result.matched.fitted.scale, result.matched.receptors.limits[receptor]
        limit_texts[scale.quantity] = reading_text(result.limit, scale)
        band = result.matched.bands[receptor]
        frequency = frequency or limit.frequency_text(band, result.outside)
        joined_limit = joined_limit.joined(limit)
    return Allowance(
        name=primary.receptors.names[receptor],
        distance=distance,
        limit=results[0].limit if results[0].matched is primary else None,
        max_charge=strictest.charge,
        limited_by=strictest.matched.fitted.scale.quantity,
        limits=limit_texts,
        frequency=frequency,
        monitored=str(primary.monitored[receptor]),
        outside=strictest.outside,
        unmonitored_charge=unmonitored_charge(joined_limit, distance, primary.fitted.scale),
        verdict=("pass" if asked <= strictest.charge else "fail") if asked else None,
        chance_of_exceeding=chance if asked else None,
    )


def _governing_findings(result: _Result) -> list[Finding]:
    """What to know about the receptor that governs, at the charge that it allows."""
    matched, fitted = result.matched, result.matched.fitted
    name, charge = matched.receptors.names[result.receptor], result.charge / matched.charge_factor
    row, findings = result.cases.rows_at(np.array([result.case]), np.log([charge])), fitted.findings
    if matched.monitored[result.receptor] != "yes":
        if fitted.scale.location:  # the bound's findings then say that the name has no readings
            row[fitted.scale.location] = name
        elif fitted.scale.has_places:
            findings.append(caution(site_findings.unmonitored_sentence([name])))
    findings += fitted.bound.findings(row)
    if result.cases.is_far_from_shots[result.case]:
        text = f"The shot is over {policy.FAR_FROM_RECORDED_SHOTS:g} m from any on record."
        findings.append(detail(text))
    return findings + fitted.charge_findings(charge, result.outside)


def _blank_limit_findings(matched: MatchedReceptors, distances: Floats) -> list[Finding]:
    """An open point for each receptor with no limit that is nearer than any with one."""
    quantity, open_points = matched.fitted.scale.quantity, []
    nearest_limited = distances[matched.receptors.is_limited].min()
    for name in matched.receptors.names_where(distances < nearest_limited):
        if not (ambiguity := blank_limit(quantity, name)).meaning(matched.fitted.decisions):
            text = f"{name} has no limit on {quantity}, but is nearer than any receptor that has."
            open_points.append(ambiguity.ask(text))
    return open_points


def _kind_of_blast(result: _Result) -> str | None:
    fitted, cases = result.matched.fitted, result.cases
    if not (isinstance(bound := fitted.bound, SiteBound) and fitted.scale.kinds):
        return None
    middle_log_charge = np.median(cases.breaks, keepdims=True)
    return bound.kind_of(cases.rows_at(np.array([result.case]), middle_log_charge))
