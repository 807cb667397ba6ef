"""What may be loaded: a charge table, or a plan for the user's receptors."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from studies.blasting import cautions, plots
from studies.blasting.answers import Charge, as_loaded, charge_text
from studies.blasting.fitted import Fitted, site_of
from studies.blasting.limits.reading import Limits, read_limit
from studies.blasting.planning.companion import how_its_bound_held
from studies.blasting.planning.question import Question
from studies.blasting.planning.shot import plan_shot
from studies.blasting.planning.tables import receptor_table
from studies.blasting.predictor import BlastPredictor, Settings
from studies.blasting.printed_sheet import round_numbers
from studies.blasting.readings import Logs
from studies.blasting.receptors import Source, read_receptors
from studies.blasting.site import Site
from studies.blasting.terms import reading_in_words, terms_of
from studies.questions.amounts import heading, with_unit
from studies.records.cells import as_text
from studies.spec.advice import ANSWER_IN_DETAIL, Advice
from studies.spec.section import Section
from wrf.digits import plain
from wrf.errors import InputError

_TITLE = "How much may be loaded"
_MOST_DISTANCES, _MOST_LOCATIONS = 9, 12
_NONE, _LEAST_PRACTICAL = "none", 0.001  # of the smallest charge on record
_EXAMPLE_QUANTILES = (0.5, 0.8, 0.97)
_WHY_NOT_THE_LINE = (
    "The charges given differ from the 95% line's, since they also allow for the location, the "
    "latest blasts and the number of records."
)


def advice(
    predictor: BlastPredictor,
    limit: Limits | None = None,
    frequency: float | None = None,
    design: Settings = None,
    receptors: Source | None = None,
    at: Sequence[float] | None = None,
) -> Advice:
    predictor.provenance.require_settled()
    site, logs = site_of(predictor), predictor.logs
    try:
        cautions.require_bound(site, 0.95)
        cautions.require_charge_law(site)
    except InputError as refusal:
        steps = {"to check the columns": ["inspect", "--data", predictor.provenance.source]}
        found = Advice(_TITLE, [str(refusal)], next_steps=steps)
    else:
        if receptors is not None:
            found = _for_receptors(predictor, receptors, at, limit, frequency, design)
        elif limit is not None:
            found = _for_limit(predictor, limit, frequency, design)
        else:
            found = _for_examples(predictor, design)
    other = "ground vibration" if logs.is_airblast else "airblast"
    others = f"flyrock, or {other}"
    if receptors is not None:
        others += " where the table has no limit on it"
    quotes_line = site.laws.attenuates and not found.table.empty
    return replace(
        found,
        basis=[
            _extent(predictor),
            *cautions.on_law(site),
            *([_WHY_NOT_THE_LINE] if quotes_line else []),
            *found.basis,
        ],
        not_for=[
            "another site, or this one after a change in the ground, the explosive or the timing",
            "a shot outside the records, unless it is a monitored trial",
            others,
            "proving that a fired blast met its limit, which takes a measurement",
        ],
        amounts=[logs.distance, logs.charge],
        terms=terms_of(logs),
    )


def _for_examples(predictor: BlastPredictor, design: Settings) -> Advice:
    logs, schema = predictor.logs, predictor.schema
    if predictor.records is None:
        raise InputError("An earlier release made this study. Give --limit or --receptors.")
    digits = 3 if logs.in_decibels else 1
    readings = np.quantile(predictor.records.y, _EXAMPLE_QUANTILES)
    limits = sorted({float(f"{each:.{digits}g}") for each in readings})
    columns = {
        f"limit {with_unit(limit, schema.target, schema)}": predictor.max_charges(
            _distances(predictor), limit, design=design
        )
        for limit in limits
    }
    example = _example(list(columns.values())[len(columns) // 2])
    found = _charge_table(predictor, columns, example, design)
    if found.table.empty:
        return found
    own = ["--limit", plain(example.limit)]
    return replace(
        found,
        answer=[
            f"{found.answer[0]} These limits are only examples.",
            *found.answer[1:],
            "Give your permit's limit to the report command, with --limit.",
        ],
        next_steps={
            "with your own distance and limit": [
                "charge",
                "--distance",
                plain(example.distance),
                *own,
            ],
            "for a report to hand in, with your own limit": ["report", *own],
        },
    )


def _for_limit(
    predictor: BlastPredictor, limit: Limits, frequency: float | None, design: Settings
) -> Advice:
    logs, schema, distances = predictor.logs, predictor.schema, _distances(predictor)
    ask = partial(predictor.max_charges, distances, limit, frequency=frequency)
    charges, name = ask(design=design), read_limit(limit, schema, frequency).name
    found = _charge_table(predictor, {f"limit {name}": charges}, _example(charges), design)
    if found.table.empty:
        return found
    table = found.table.rename(columns={f"limit {name}": "largest charge per delay"})
    values = [with_unit(float(plain(each.limit)), schema.target, schema) for each in charges]
    table.insert(1, "limit" if set(values) == {name} else f"limit ({name})", values)
    found = replace(found, table=table)
    locations = site_of(predictor).locations
    if design or not logs.location or not 1 < len(locations) <= _MOST_LOCATIONS:
        return found
    table = pd.DataFrame({heading("distance", logs.distance, schema): distances})
    for place in locations:
        table[place] = [
            _as_cell(each, site_of(predictor)) for each in ask(design={logs.location: place})
        ]
    return replace(
        found,
        key=[*found.key, "The next page has the charges for each monitored location."],
        detail=replace(
            found.detail, tables={"Largest charge per delay at each monitored location": table}
        ),
    )


def _charge_table(
    predictor: BlastPredictor, columns: dict[str, list[Charge]], example: Charge, design: Settings
) -> Advice:
    """`columns` holds the charges under each named limit."""
    logs, schema = predictor.logs, predictor.schema
    table = pd.DataFrame({heading("distance", logs.distance, schema): _distances(predictor)})
    numbers = table.copy()
    for name, charges in columns.items():
        table[name] = [_as_cell(each, site_of(predictor)) for each in charges]
        numbers[name] = [each.max_charge for each in charges]
        numbers[f"{name}: outside the data"] = [each.outside for each in charges]
    every = [each for charges in columns.values() for each in charges]
    key = ["Each charge is the most to be fired on one delay. Between two rows, use the smaller."]
    if any(each.outside for each in every):
        key.append("A star marks a shot unlike any on record: confirm it with a monitored trial.")
    if (table == _NONE).any(axis=None):
        key.append("“None” means that no practical charge meets the limit.")
    if design:
        settings = (f"{name} = {as_text(value)}" for name, value in design.items())
        key.insert(0, f"The table holds only for {', '.join(settings)}.")
    if np.isnan(example.max_charge):
        return Advice(_TITLE, example.notes[-1:])
    # The stars and the extent of the records stand for each answer's own findings.
    shared = [found for each in every for found in each.findings if found not in each.on_shot]
    chart = partial(plots.charge_chart, logs, columns)
    return Advice(
        _TITLE,
        [
            f"At a distance of {with_unit(example.distance, logs.distance, schema)}, under a limit "
            f"of {with_unit(float(plain(example.limit)), schema.target, schema)}, load at most "
            f"{charge_text(example.max_charge, logs)} per delay.",
            _promise("Each charge in the table", logs),
        ],
        "Charge table",
        table,
        numbers,
        [" ".join(key)],
        findings=list(dict.fromkeys(shared)),
        detail=Section(ANSWER_IN_DETAIL, figures={"Charge against distance": chart}),
    )


def _for_receptors(
    predictor: BlastPredictor,
    receptors: Source,
    at: Sequence[float] | None,
    limit: Limits | None,
    frequency: float | None,
    design: Settings,
) -> Advice:
    logs, where = predictor.logs, "at the distances in the table"
    if at is not None:
        where = f"at easting {plain(at[0], 7)}, northing {plain(at[1], 7)}"
        where += f", level {plain(at[2], 7)}" if len(at) > 2 else ""
    elif at := _latest_shot(predictor, receptors):
        where = f"where the latest on record was fired (easting {at[0]:.0f}, northing {at[1]:.0f})"
    question = Question.of(predictor, receptors, 0.95, limit, frequency, None, design)
    plan = plan_shot(question, at, None)
    loaded = plan_shot(question, at, as_loaded(plan.max_charge)) if plan.max_charge > 0 else plan
    other = question.sides[1].fitted if len(question.sides) > 1 else None
    in_the_basis = other.provenance.weak_spots if other else ()
    trial = ["That is unlike any shot on record, so fire it only as a monitored trial."]
    return Advice(
        _TITLE,
        [
            f"Load at most {charge_text(plan.max_charge, logs)} per delay, for a shot {where}.",
            *(trial if plan.outside else []),
            f"The limit on {plan.limited_by} at {plan.governed_by} governs.",
            _promise("Each receptor's charge", logs, *([other.logs] if other else [])),
            *_on_all_limits(loaded.chance_of_exceeding),
        ],
        "What each receptor allows, the strictest first",
        receptor_table(plan, logs),
        key=[
            "A shot anywhere else needs an answer of its own. A charge that is outside the data is "
            "unlike any on record at that distance: confirm it with a monitored trial."
        ],
        basis=_on_other_reading(predictor, other) if other else [],
        findings=[each for each in plan.findings if each.text not in in_the_basis],
    )


def _on_all_limits(chance_of_any: float | None) -> list[str]:
    """Nothing, unless the other limits add to the 5% of the one that governs."""
    if chance_of_any is None or round(100 * chance_of_any) <= 5:
        return []
    return [
        "That is for each limit on its own. At this charge, the chance that at least one limit is "
        f"exceeded is {chance_of_any:.0%}."
    ]


def _on_other_reading(fitted: Fitted, companion: Fitted) -> list[str]:
    return [
        f"All that is about {fitted.logs.quantity}. The charges for {companion.logs.quantity} rest "
        "on a study of their own.",
        *how_its_bound_held(fitted),
    ]


def _latest_shot(predictor: BlastPredictor, source: Source) -> list[float] | None:
    """On the receptors' grid, unless they have only distances or the records place no shot."""
    records, receptors = predictor.records, read_receptors(source, predictor.logs)
    if records is None or (
        np.isfinite(receptors.distances).all() and np.isnan(receptors.points).all()
    ):
        return None
    logs, X = predictor.logs, records.X.iloc[np.argsort(records.order)]
    levels, depths = (logs.heights(X, role) for role in ("shot_level", "shot_depth"))
    shots = np.column_stack([logs.points(X, "shot"), np.where(np.isnan(levels), depths, levels)])
    placed = shots[np.isfinite(shots[:, 0])] / receptors.metres_per_unit
    return placed[-1][np.isfinite(placed[-1])].tolist() if len(placed) else None


def _promise(charge: str, *limited: Logs) -> str:
    readings = " and of the ".join(map(reading_in_words, limited))
    return (
        f"{charge} keeps the 95% bound of the {readings} under the limit: 95 of 100 "
        "readings should stay under it, and about 1 in 20 may not."
    )


def _extent(predictor: BlastPredictor) -> str:
    site, logs = site_of(predictor), predictor.logs
    ends = zip((logs.distance, logs.charge), site.laws.least, site.laws.most, strict=True)
    distances, charges = (
        f"{plain(np.exp(least))} to {with_unit(float(plain(np.exp(most))), column, logs.schema)}"
        for column, least, most in ends
    )
    return (
        f"The records hold {cautions.count_of_blasts(site)}, at distances of {distances} and with "
        f"charges of {charges} per delay."
    )


def _distances(predictor: BlastPredictor) -> list[float]:
    laws = site_of(predictor).laws
    near, far = np.exp([laws.least[0], laws.most[0]]).round(6)
    ticks = round_numbers(near, max(far, 1.5 * near), _MOST_DISTANCES)
    return [float(plain(tick)) for tick in ticks]


def _example(charges: list[Charge]) -> Charge:
    """The middle one, of those inside the records if there are any."""
    answered = [each for each in charges if not np.isnan(each.max_charge)] or charges
    inside = [each for each in answered if not each.outside] or answered
    return inside[len(inside) // 2]


def _as_cell(charge: Charge, site: Site) -> str:
    if not charge.max_charge >= _LEAST_PRACTICAL * np.exp(site.laws.least[1]):
        return _NONE
    amount = charge_text(charge.max_charge, site.logs)
    return f"{amount} *" if charge.outside else amount
