"""The charge that every receptor allows: for one shot, or for a grid of shots over the pit."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
from typing import NamedTuple

import numpy as np
import pandas as pd

from studies.answers.amounts import Amount, with_unit
from studies.blasting import policy, site_findings
from studies.blasting.charge import rounded, unmonitored_charge, unmonitored_charge_findings
from studies.blasting.limits.limit import Limit
from studies.blasting.plan.cases import Cases, possible_grounds
from studies.blasting.plan.placing import place_shot
from studies.blasting.plan.question import MatchedReceptors, PlanQuestion
from studies.blasting.receptors import blank_limit
from studies.blasting.upper_bound import SiteBound
from studies.findings import Finding, HasFindings, caution, detail, require_settled
from studies.spec.provenance import Provenance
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
    charges: dict[str, float]
    """The charge that each limited quantity allows."""
    frequency: str | None
    """The frequency at which the limit is read, in words, if that matters."""
    monitored: str
    """`yes`, `nearby` or `no`. Unless `yes`, it is allowed no more than the worst location."""
    outside: bool
    """Whether a shot of `max_charge` at this distance is unlike the shots on record."""
    readings: int
    """How many readings the records have at the receptor."""
    unmonitored_charge: float | None
    """Under the limit `osmre`, the largest charge per delay if no seismograph records the blast."""
    verdict: str | None = None
    chance_of_exceeding: float | None = None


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
    provenance: Provenance = field(repr=False)
    kind: str | None = None
    """The kind of blast that the plan is for, if the records have several."""
    unmonitored_charge: float | None = None
    """The least `unmonitored_charge` of any receptor."""
    charge: float | None = None
    """The charge that was asked about. Without one, the verdict and the chance are None."""
    verdict: str | None = None
    chance_of_exceeding: float | None = None
    """The chance that the limit of any receptor is exceeded."""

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


class _QuantityPlan(NamedTuple):
    """What the limits on one quantity allow."""

    matched: MatchedReceptors
    cases: Cases
    table: pd.DataFrame
    """By receptor: `charge`, `limit`, `outside`, the governing `case`, and `is_unanswered`."""


def plan_shot(
    question: PlanQuestion, at: Sequence[float] | None, charge: Amount | None = None
) -> ShotPlan:
    """See `BlastPredictor.plan`."""
    fitted = question.primary.fitted
    given_charge = None if charge is None else fitted.read_amount(charge, fitted.scale.charge)
    question, shot = place_shot(question, at)
    plans = {
        each.fitted.scale.quantity: _plan_quantity(each, shot, question.confidence)
        for each in question.quantities
    }
    (distances,) = question.primary.distances_from(shot)
    allowances = [_allowance(question, plans, *each) for each in enumerate(distances.tolist())]
    receptor = int(np.argmin([each.max_charge for each in allowances]))
    strictest = allowances[receptor]
    governing = plans[strictest.limited_by]
    if governing.table.at[receptor, "is_unanswered"]:
        raise InputError(
            f"At {strictest.name}, the limit is too far from the records for a charge."
        )

    least_unmonitored = min(
        filter(None, (each.unmonitored_charge for each in allowances)), default=None
    )
    findings = question.findings + _governing_findings(governing, receptor)
    findings += unmonitored_charge_findings([least_unmonitored], fitted.scale)
    for matched in question.quantities:
        findings += _blank_limit_findings(matched, distances)
    require_settled(findings)
    plan = ShotPlan(
        strictest.max_charge,
        strictest.name,
        strictest.limited_by,
        strictest.outside,
        question.confidence,
        allowances,
        list(dict.fromkeys(findings)),
        fitted.provenance,
        _kind_of_blast(governing, receptor),
        least_unmonitored,
    )
    return (
        plan if given_charge is None else _with_verdicts(plan, list(plans.values()), given_charge)
    )


def survey_pit(question: PlanQuestion, at: Sequence[float] | None = None) -> Pit:
    """Charges on a grid that covers the recorded shots and any shot `at`, at that shot's level."""
    primary = question.primary
    if names := primary.receptors.names_where(np.isnan(primary.points[:, 0])):
        missing = site_findings.listed(names)
        raise InputError(f"A map needs each receptor's easting and northing. Missing: {missing}.")
    covered_points = primary.fitted.recorded_shots
    if at is not None:
        question, shot = place_shot(question, at)
        covered_points = np.vstack([covered_points, shot])
    if not len(covered_points):
        raise InputError("The records do not say where the pit is. Give a place in it with --at.")
    low, high = covered_points.min(axis=0) - _GRID_MARGIN, covered_points.max(axis=0) + _GRID_MARGIN
    eastings, northings = np.linspace(low, high, _GRID_SIZE).T
    cells = np.stack(np.meshgrid(eastings, northings), axis=-1).reshape(-1, 2) + _GRID_OFFSET
    by_quantity = [_plan_cells(each, cells, question.confidence) for each in question.quantities]
    charges, outside = map(np.array, zip(*by_quantity, strict=True))
    strictest, shape = (charges.argmin(axis=0), np.arange(len(cells))), (_GRID_SIZE, _GRID_SIZE)
    return Pit(
        eastings, northings, charges[strictest].reshape(shape), outside[strictest].reshape(shape)
    )


def _plan_quantity(matched: MatchedReceptors, shot: Floats, confidence: float) -> _QuantityPlan:
    grounds = possible_grounds(matched, shot, matched.distances_from(shot), confidence)
    cases = Cases.of(matched, grounds, shot, confidence)
    searched_logs, governing = cases.largest_charges(cases.receptors)
    allowed = np.array([rounded(each) for each in np.exp(searched_logs) * matched.charge_factor])
    allowed_logs, (smallest, largest) = np.log(allowed / matched.charge_factor), cases.search_ends
    columns = {
        "charge": allowed,
        "limit": cases.limits_at(governing, allowed_logs),
        "outside": cases.is_outside(governing, allowed_logs),
        "case": governing,
        "is_unanswered": (searched_logs <= smallest) | (searched_logs >= largest),
    }
    return _QuantityPlan(matched, cases, pd.DataFrame(columns, cases.receptors[governing]))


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
    charges, governing = cases.largest_charges(
        np.arange(len(cells)).repeat(ground_indices.shape[1])
    )
    return np.exp(charges) * matched.charge_factor, cases.is_outside(governing, charges)


def _allowance(
    question: PlanQuestion, plans: dict[str, _QuantityPlan], receptor: int, distance: float
) -> Allowance:
    limit_values, limit_texts, charges, outside, frequency = {}, {}, {}, {}, None
    for quantity, (matched, _, table) in plans.items():
        if receptor not in table.index:
            continue
        schema, limit = matched.fitted.schema, matched.receptors.limits[receptor]
        limit_values[quantity] = float(table.at[receptor, "limit"])
        limit_texts[quantity] = with_unit(
            float(f"{limit_values[quantity]:.4g}"), schema.target, schema
        )
        charges[quantity] = float(table.at[receptor, "charge"])
        outside[quantity] = bool(table.at[receptor, "outside"])
        frequency = frequency or limit.frequency_text(matched.bands[receptor], outside[quantity])
    limited_by, primary = min(charges, key=charges.__getitem__), question.primary
    limits = reduce(Limit.joined, (each.receptors.limits[receptor] for each in question.quantities))
    return Allowance(
        primary.receptors.names[receptor],
        distance,
        limit_values.get(primary.fitted.scale.quantity),
        charges[limited_by],
        limited_by,
        limit_texts,
        charges,
        frequency,
        str(primary.monitored[receptor]),
        outside[limited_by],
        int(primary.readings[receptor]),
        unmonitored_charge(limits, distance, primary.fitted.scale),
    )


def _governing_findings(plan: _QuantityPlan, receptor: int) -> list[Finding]:
    """What to know about the receptor that governs, at the charge that it allows."""
    matched, cases, table = plan
    fitted, name = matched.fitted, matched.receptors.names[receptor]
    case, charge = table.at[receptor, "case"], table.at[receptor, "charge"] / matched.charge_factor
    row, findings = cases.rows_at(np.array([case]), np.log([charge])), fitted.findings
    if matched.monitored[receptor] != "yes" and fitted.scale.location:
        row[fitted.scale.location] = name
    elif matched.monitored[receptor] != "yes" and fitted.scale.has_places:
        findings.append(caution(site_findings.unmonitored_sentence([name])))
    findings += fitted.bound.findings(row)
    if cases.is_far_from_shots[case]:
        text = f"The shot is over {policy.FAR_FROM_RECORDED_SHOTS:g} m from any on record."
        findings.append(detail(text))
    return findings + fitted.charge_findings(charge, table.at[receptor, "outside"])


def _blank_limit_findings(matched: MatchedReceptors, distances: Floats) -> list[Finding]:
    """A question for the user on each receptor with no limit that is nearer than any with one."""
    is_limited = matched.receptors.is_limited
    quantity = matched.fitted.scale.quantity
    open_points = []
    nearest = distances[is_limited].min() if is_limited.any() else 0.0
    for name in matched.receptors.names_where(distances < nearest):
        if not (ambiguity := blank_limit(quantity, name)).meaning(matched.fitted.decisions):
            text = f"{name} has no limit on {quantity}, but is nearer than any receptor that has."
            open_points.append(ambiguity.ask(text))
    return open_points


def _kind_of_blast(plan: _QuantityPlan, receptor: int) -> str | None:
    bound, case = plan.matched.fitted.bound, plan.table.at[receptor, "case"]
    if not (isinstance(bound, SiteBound) and plan.matched.fitted.scale.kinds):
        return None
    usual_charge = np.median(plan.cases.breaks, keepdims=True)
    return bound.kind_of(plan.cases.rows_at(np.array([case]), usual_charge))


def _with_verdicts(plan: ShotPlan, quantities: list[_QuantityPlan], charge: float) -> ShotPlan:
    """The plan with a charge's verdicts and chances. Vibration and airblast are independent."""
    chances_under, chance_all_under = np.ones(len(plan.receptors)), 1.0
    for matched, cases, _ in quantities:
        by_receptor, chance_any_over = cases.chances_of_exceeding(
            np.log(charge / matched.charge_factor)
        )
        chances_under[by_receptor.index] *= 1 - by_receptor.to_numpy()
        chance_all_under *= 1 - chance_any_over

    def verdict(allowed: float) -> str:
        return "pass" if charge <= allowed else "fail"

    receptors = [
        replace(each, verdict=verdict(each.max_charge), chance_of_exceeding=1 - chance_under)
        for each, chance_under in zip(plan.receptors, chances_under.tolist(), strict=True)
    ]
    plan = replace(plan, receptors=receptors, charge=charge, verdict=verdict(plan.max_charge))
    return replace(plan, chance_of_exceeding=1 - chance_all_under)
