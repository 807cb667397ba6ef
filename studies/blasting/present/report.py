"""What may be loaded: a charge table, or a plan for the user's receptors."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from studies.answers.amounts import heading, with_unit
from studies.blasting import site_findings as cautions
from studies.blasting.answers import Charge, as_loaded, charge_text
from studies.blasting.check.judging import own_deviations
from studies.blasting.fitted import Fitted, site_of
from studies.blasting.law_equations import both_lines, fit_forms, law_numbers, law_table
from studies.blasting.limits.reading import Limits, read_limit
from studies.blasting.model.laws import regression_columns
from studies.blasting.model.scale import LogScale
from studies.blasting.plan.question import Question, how_its_bound_held
from studies.blasting.plan.shot import plan_shot
from studies.blasting.predictor import BlastPredictor, Settings
from studies.blasting.present import charts as plots
from studies.blasting.present.charts import round_numbers
from studies.blasting.present.tables import receptor_table
from studies.blasting.receptors import Source, read_receptors
from studies.blasting.site_findings import listed
from studies.blasting.site_summary import Site
from studies.records.records import Records
from studies.report.evidence import history_figure, listing
from studies.spec.study import ANSWER_IN_DETAIL, Advice, Section
from wrf.errors import InputError
from wrf.text import as_text, plain
from wrf.uncertainty.outliers import UNUSUAL

# JOINED terms: The blaster's words, spelled out for the reader of a report.

_TERMS = {
    "95% line": "A law raised so far that 95 in 100 readings should lie under it.",
    "blast effect": "The part of the scatter that all the readings of one blast share.",
    "charge per delay": "The most explosive that is fired at one instant of a blast.",
    "K, b and a": "A law's level, its fall with distance, and its rise with charge.",
    "receptor": "A house or another place that has a limit.",
    "scaled distance": "The distance, D, divided by a root of the charge per delay, Q.",
    "site law": "The straight line, in logarithms, of the readings against distance and charge.",
    "site model": "The site law, with allowances for each location, the latest blasts, the design "
    "and the number of records. The charges come from it.",
    "USBM": "The United States Bureau of Mines, whose law takes the square root of the charge.",
}
_OF_VIBRATION = {"PPV": "Peak particle velocity: the greatest speed at which the ground moves."}
_OF_AIRBLAST = {"airblast": "The peak pressure of the wave that a blast sends through the air."}


def terms_of(scale: LogScale) -> dict[str, str]:
    return _TERMS | (_OF_AIRBLAST if scale.is_airblast else _OF_VIBRATION)


def reading_in_words(scale: LogScale) -> str:
    if scale.is_airblast:
        return "airblast (peak air overpressure)"
    return "ground vibration (peak particle velocity, PPV)"


# JOINED advice: What may be loaded: a charge table, or a plan for the user's receptors.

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
    site, scale = site_of(predictor), predictor.scale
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
    other = "ground vibration" if scale.is_airblast else "airblast"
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
        amounts=[scale.distance, scale.charge],
        terms=terms_of(scale),
    )


def _for_examples(predictor: BlastPredictor, design: Settings) -> Advice:
    scale, schema = predictor.scale, predictor.schema
    if predictor.records is None:
        raise InputError("An earlier release made this study. Give --limit or --receptors.")
    digits = 3 if scale.in_decibels else 1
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
    scale, schema, distances = predictor.scale, predictor.schema, _distances(predictor)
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
    if design or not scale.location or not 1 < len(locations) <= _MOST_LOCATIONS:
        return found
    table = pd.DataFrame({heading("distance", scale.distance, schema): distances})
    for place in locations:
        table[place] = [
            _as_cell(each, site_of(predictor)) for each in ask(design={scale.location: place})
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
    scale, schema = predictor.scale, predictor.schema
    table = pd.DataFrame({heading("distance", scale.distance, schema): _distances(predictor)})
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
    chart = partial(plots.charge_chart, scale, columns)
    return Advice(
        _TITLE,
        [
            f"At a distance of {with_unit(example.distance, scale.distance, schema)}, under a limit "
            f"of {with_unit(float(plain(example.limit)), schema.target, schema)}, load at most "
            f"{charge_text(example.max_charge, scale)} per delay.",
            _promise("Each charge in the table", scale),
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
    scale, where = predictor.scale, "at the distances in the table"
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
            f"Load at most {charge_text(plan.max_charge, scale)} per delay, for a shot {where}.",
            *(trial if plan.outside else []),
            f"The limit on {plan.limited_by} at {plan.governed_by} governs.",
            _promise("Each receptor's charge", scale, *([other.scale] if other else [])),
            *_on_all_limits(loaded.chance_of_exceeding),
        ],
        "What each receptor allows, the strictest first",
        receptor_table(plan, scale),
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
        f"All that is about {fitted.scale.quantity}. The charges for {companion.scale.quantity} rest "
        "on a study of their own.",
        *how_its_bound_held(fitted),
    ]


def _latest_shot(predictor: BlastPredictor, source: Source) -> list[float] | None:
    """On the receptors' grid, unless they have only distances or the records place no shot."""
    records, receptors = predictor.records, read_receptors(source, predictor.scale)
    if records is None or (
        np.isfinite(receptors.distances).all() and np.isnan(receptors.points).all()
    ):
        return None
    scale, X = predictor.scale, records.X.iloc[np.argsort(records.order)]
    levels, depths = (scale.heights(X, role) for role in ("shot_level", "shot_depth"))
    shots = np.column_stack([scale.points(X, "shot"), np.where(np.isnan(levels), depths, levels)])
    placed = shots[np.isfinite(shots[:, 0])] / receptors.metres_per_unit
    return placed[-1][np.isfinite(placed[-1])].tolist() if len(placed) else None


def _promise(charge: str, *limited: LogScale) -> str:
    readings = " and of the ".join(map(reading_in_words, limited))
    return (
        f"{charge} keeps the 95% bound of the {readings} under the limit: 95 of 100 "
        "readings should stay under it, and about 1 in 20 may not."
    )


def _extent(predictor: BlastPredictor) -> str:
    site, scale = site_of(predictor), predictor.scale
    ends = zip((scale.distance, scale.charge), site.laws.least, site.laws.most, strict=True)
    distances, charges = (
        f"{plain(np.exp(least))} to {with_unit(float(plain(np.exp(most))), column, scale.schema)}"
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
    amount = charge_text(charge.max_charge, site.scale)
    return f"{amount} *" if charge.outside else amount


# JOINED sections: The blast study's part of the report.

_FEWEST_FOR_A_LAW = 5
_ENDS = ("nearest", "farthest")


def sections(predictor: BlastPredictor, records: Records) -> list[Section]:
    site = predictor.site
    assert site is not None
    used = records.take(np.flatnonzero(~np.isin(records.lines, site.too_low)))
    located = [_locations(predictor, used)] if site.locations else []
    if not any(site.laws.varied) or len(used) < _FEWEST_FOR_A_LAW:
        why = "The readings are too few, or too alike, to fit a law."
        rows = {"The readings": listing(records, _shot_columns(site.scale))}
        return [Section("The site law", [why], rows), *located]
    return [_laws(site, used), _regression(site, used), _residuals(predictor, records), *located]


def _shot_columns(scale: LogScale) -> list[str]:
    return [name for name in (scale.location, scale.distance, scale.charge) if name]


def _laws(site: Site, records: Records) -> Section:
    which = (
        "The general law predicts unseen blasts clearly better, so it is the site law"
        if site.laws.chosen is site.laws.general
        else "The site law is the first in the table"
    )
    paragraphs = [
        f"{which}. {both_lines(site.scale, site.laws.chosen)}",
        "Half of all readings exceed the median, so never load to it. The charges on the first "
        "page come from the site model, which also allows for the location, the latest blasts and "
        "the number of records. So they may be above or below those of the 95% line.",
        "K, b and the 95% line are the least-squares figures that a spreadsheet gives. They treat "
        "every reading as independent. Readings of one blast share its errors, and the line with "
        "a blast effect allows for that. Langefors–Kihlström and the Indian standard are one fit, "
        "quoted two ways.",
    ]
    if censored := int(np.count_nonzero(records.censoring)):
        paragraphs.append(
            f"The {censored:,} readings below the trigger or over the range count as bounds on the "
            "reading. So these laws are the likeliest ones, and differ from a fit to the readings "
            "as written, which would be too flat. The chart draws each such reading at its bound."
        )
    drawn = [pair for pair in fit_forms(site, records) if pair[0].name != "Indian standard"]
    chart = partial(plots.site_laws, site.scale, drawn, site.scale.shots(records.X), records.y)
    numbers = law_numbers(site, records)
    return Section(
        "The site law",
        paragraphs,
        {"Site laws": law_table(numbers)},
        {"Site laws on scaled distance": chart},
        numbers={"Site laws": numbers},
    )


def _regression(site: Site, records: Records) -> Section:
    scale, law = site.scale, site.laws.chosen
    level = "reading ÷ 8.686" if scale.in_decibels else "ln reading"
    if records.censoring.any():
        level += ", filled in"
    if law is site.laws.general:
        terms, slopes = ["ln D", "ln Q"], "The slopes are −b and a"
    else:
        terms, slopes = [f"ln (D/Q^{site.laws.scaling:.3g})"], "The slope is −b"
    table = listing(records, _shot_columns(scale))
    table[terms], table[level] = regression_columns(law.terms, records)
    (constant, *exponents), fit = law.line.coefficients, law.line.textbook
    to_K = "8.686 times it" if scale.in_decibels else "EXP of it"
    paragraphs = [
        f"To redo the site law in a spreadsheet, regress “{level}” on “{'” and “'.join(terms)}” "
        f"over these {len(records):,} rows, with LINEST. {slopes}: "
        f"{' and '.join(map(plain, exponents))}. The intercept is {plain(constant)}, and the "
        f"median's K is {to_K}. The standard error is {plain(np.sqrt(fit.variance))}. For the 95% "
        f"line, add that times T.INV(0.95, {fit.freedom:.0f}) to the intercept, which gives "
        f"{plain(constant + law.margin)}."
    ]
    if records.censoring.any():
        paragraphs.append(
            "Some readings are known only to lie below the trigger or over the range. In "
            f"“{level}”, each has a likely value beyond its limit, which Tobit regression "
            "estimates from all the rows. The measured ones are moved a little, to keep that line. "
            "A regression on the readings as they were written gives other figures."
        )
    if site.too_low:
        paragraphs.append(f"Left out, as far below the law: lines {listed(site.too_low)}.")
    return Section("The regression, row by row", paragraphs, {"Rows behind the site law": table})


def _residuals(predictor: BlastPredictor, records: Records) -> Section:
    site, scale = site_of(predictor), predictor.scale
    law, deviations = site.laws.chosen, own_deviations(predictor, records)
    residuals = scale.level(records.y) - law.median(scale.shots(records.X))
    unusual = (np.abs(deviations) > UNUSUAL) | np.isin(records.lines, site.too_low + site.too_high)
    table = listing(records, _shot_columns(scale))
    if scale.in_decibels:
        label, drawn = "dB over the median", scale.reading(residuals)
        margin = float(scale.reading(np.array(law.margin)))
        table[label] = drawn
    else:
        label, drawn, margin = "ln (reading ÷ median)", residuals, law.margin
        table["× the median"] = np.exp(residuals)
    table["σ from expected"] = deviations.round(1)
    found = "No reading is unusual."
    if unusual.any():
        lines = listed(records.lines[unusual].tolist())
        found = f"Unusual readings: {unusual.sum():,} of {len(records):,}, on lines {lines}."
    paragraphs = [
        f"{found} A reading is unusual if it lies far from the site law, or over {UNUSUAL:g} σ "
        "from what the blasts before it predict. Check such a reading against the seismograph.",
        "The chart shows each reading's residual from the site law's median. A run of high "
        "readings would mean that the site has changed.",
    ]
    if records.censoring.any():
        paragraphs.append("A reading below the trigger or over the range is drawn at that limit.")
    guides = {"median": 0.0, "95% line": margin}
    return Section(
        "Residuals in time, and unusual readings",
        paragraphs,
        {"Unusual readings": table[unusual]} if unusual.any() else {},
        {"Residuals in time": history_figure(records, drawn, unusual, label, guides)},
    )


def _locations(predictor: BlastPredictor, records: Records) -> Section:
    scale = predictor.scale
    by_location = records.X.groupby(scale.location)
    table = by_location[scale.distance].agg(readings="size", nearest="min", farthest="max")
    table = table.rename(columns={end: heading(end, scale.distance, scale.schema) for end in _ENDS})
    usual = by_location[[scale.distance, scale.charge]].median().reset_index()
    parts = predictor.bound.parts(usual.reindex(columns=scale.schema.inputs), 0.95)
    table["reads × the site law"] = np.exp(parts["location"].to_numpy())
    table = table.sort_values("reads × the site law", ascending=False).reset_index()
    paragraph = (
        "Ground and buildings differ. A factor that rests on few readings is drawn toward 1, "
        "unless they are clearly loud. Answers are for the worst location unless one is named."
    )
    return Section("Locations", [paragraph], {"Locations against the site law": table})
