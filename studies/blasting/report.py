"""Blasting's part of a report: the advice on the first page, and the evidence on the site law.

`_GLOSSARY` explains the blasting terms. A charge is `outside` if its shot is unlike any on record.
A `design` fixes inputs other than the distance and the charge, such as the location. The `basis`
of a first page is its sentences on what the advice rests on.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from studies.answers.amounts import heading, with_unit
from studies.answers.coverage import coverage_from_json, describe_coverage
from studies.blasting import site_findings
from studies.blasting.charge import Charge, as_loaded, charge_text, distance_text, reading_text
from studies.blasting.check.judging import sequential_z_scores
from studies.blasting.companion import companion_study
from studies.blasting.fitted import Settings
from studies.blasting.law_equations import (
    Form,
    fit_forms,
    formatted_law_table,
    law_estimates,
    median_and_95_sentence,
)
from studies.blasting.limits.limit import MAX_INCHES_WITHOUT_UNIT, Limits
from studies.blasting.model.laws import Law, regression_columns
from studies.blasting.model.scale import LogScale
from studies.blasting.plan.question import PlanQuestion
from studies.blasting.plan.shot import plan_shot
from studies.blasting.predictor import BlastPredictor
from studies.blasting.present.printouts import round_numbers
from studies.blasting.present.tables import receptor_table, shot_place
from studies.blasting.receptors import Source
from studies.blasting.site import Site
from studies.blasting.site_findings import listed
from studies.records.records import Records
from studies.report.evidence import history_figure, rows_table
from studies.spec.study import ANSWER_IN_DETAIL, Advice, Section
from wrf.errors import InputError
from wrf.plots.style import PALETTE, new_figure
from wrf.text import as_printed, as_text, number_text
from wrf.uncertainty.outliers import UNUSUAL_SCORE

_FIRST_PAGE_TITLE = "How much may be loaded"
_MAX_TABLE_DISTANCES = 9
_MAX_TABLE_LOCATIONS = 12
"""With more monitored locations than this, the table of charges at each is left out."""
_EXAMPLE_QUANTILES = (0.5, 0.8, 0.97)
"""With no limit from the user, these quantiles of the readings, rounded, are example limits."""
_MIN_PRACTICAL_CHARGE_RATIO = 0.001
"""A charge under this share of the smallest on record is shown as "none"."""

_GLOSSARY = {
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
_GLOSSARY_BY_QUANTITY = {
    "vibration": {"PPV": "Peak particle velocity: the greatest speed at which the ground moves."},
    "airblast": {"airblast": "The peak pressure of the wave that a blast sends through the air."},
}
_QUANTITY_DESCRIPTIONS = {
    "vibration": "ground vibration (peak particle velocity, PPV)",
    "airblast": "airblast (peak air overpressure)",
}

_MIN_READINGS_FOR_A_LAW = 5
_MAX_PLOTTED_POINTS = 3000


# The first page: a table of charges, or a plan for the user's receptors


def advice(
    predictor: BlastPredictor,
    limit: Limits | None = None,
    frequency: float | None = None,
    design: Settings = None,
    receptors: Source | None = None,
    at: Sequence[float] | None = None,
) -> Advice:
    """The first page: a plan for the `receptors` with the shot `at` these coordinates, or else a
    table of charges under the `limit`, or else one under example limits.
    """
    predictor.provenance.require_settled()
    site, scale = predictor.require_site(), predictor.scale
    try:
        predictor.require_charges(0.95)
    except InputError as refusal:
        next_steps = {"to check the columns": ["inspect", "--data", predictor.provenance.source]}
        first_page = Advice(_FIRST_PAGE_TITLE, [str(refusal)], next_steps=next_steps)
    else:
        if receptors is not None:
            question = PlanQuestion.of(predictor, receptors, 0.95, limit, frequency, design)
            first_page = _advice_for_receptors(question, at)
        elif limit is not None:
            first_page = _advice_for_limit(predictor, limit, frequency, design)
        else:
            first_page = _advice_for_example_limits(predictor, design)

    basis = [_extent_of_records(site), *site_findings.law_sentences(site)]
    if site.laws.attenuates and not first_page.table.empty:
        basis.append(
            "The charges given differ from the 95% line's, since they also allow for the location, "
            "the latest blasts and the number of records."
        )
    other_quantity = "ground vibration" if scale.is_airblast else "airblast"
    unless_limited = "" if receptors is None else " where the table has no limit on it"
    return replace(
        first_page,
        basis=basis + first_page.basis,
        not_for=[
            "another site, or this one after a change in the ground, the explosive or the timing",
            "a shot outside the records, unless it is a monitored trial",
            f"flyrock, or {other_quantity}{unless_limited}",
            "proving that a fired blast met its limit, which takes a measurement",
        ],
        amounts=[scale.distance, scale.charge],
        terms=_GLOSSARY | _GLOSSARY_BY_QUANTITY[scale.quantity],
    )


def _advice_for_example_limits(predictor: BlastPredictor, design: Settings) -> Advice:
    if predictor.records is None:
        raise InputError("An earlier release made this study. Give --limit or --receptors.")
    site, scale = predictor.require_site(), predictor.scale
    readings = np.quantile(predictor.records.y, _EXAMPLE_QUANTILES)
    if scale.schema.units.get(scale.schema.target) == "in/s":
        readings = np.minimum(readings, MAX_INCHES_WITHOUT_UNIT)  # no standard allows more
    significant_digits = 3 if scale.in_decibels else 1
    limits = sorted({float(f"{each:.{significant_digits}g}") for each in readings})
    charges_under = partial(predictor.max_charges, _table_distances(site), design=design)
    columns = {f"limit {reading_text(limit, scale)}": charges_under(limit) for limit in limits}
    example = _middle_charge(list(columns.values())[len(columns) // 2])
    first_page = _advice_for_charges(site, columns, example, design)
    if not first_page.table.empty:
        first_page.answer[0] += " These limits are only examples."
        first_page.answer.append("Give your permit's limit to the report command, with --limit.")
        limit_option = ["--limit", number_text(example.limit)]
        distance_option = ["--distance", number_text(example.distance)]
        steps = first_page.next_steps
        steps["with your own distance and limit"] = ["charge", *distance_option, *limit_option]
        steps["for a report to hand in, with your own limit"] = ["report", *limit_option]
    return first_page


def _advice_for_limit(
    predictor: BlastPredictor, limit: Limits, frequency: float | None, design: Settings
) -> Advice:
    site, location = predictor.require_site(), predictor.scale.location
    charges_for = partial(predictor.max_charges, _table_distances(site), limit, frequency=frequency)
    charges = charges_for(design=design)
    limit_name = predictor.read_limit(limit, frequency).name
    columns = {f"limit {limit_name}": charges}
    first_page = _advice_for_charges(site, columns, _middle_charge(charges), design)
    if (table := first_page.table).empty:
        return first_page
    limit_texts = [reading_text(each.limit, site.scale) for each in charges]
    table["limit" if set(limit_texts) == {limit_name} else f"limit ({limit_name})"] = limit_texts
    table["largest charge per delay"] = table.pop(f"limit {limit_name}")
    if location and not design and 1 < len(site.locations) <= _MAX_TABLE_LOCATIONS:
        by_location = {each: charges_for(design={location: each}) for each in site.locations}
        caption = "Largest charge per delay at each monitored location"
        first_page.detail.tables[caption] = _charge_table(site, by_location)
        first_page.table_notes.append("The next page has the charges for each monitored location.")
    return first_page


def _advice_for_charges(
    site: Site, columns: dict[str, list[Charge]], example: Charge, design: Settings
) -> Advice:
    """`columns` maps each limit's heading to its charges. The headline quotes the `example`."""
    if np.isnan(example.max_charge):
        return Advice(_FIRST_PAGE_TITLE, example.notes[-1:])  # it says why there is no charge
    scale, table = site.scale, _charge_table(site, columns)
    numeric_table = table.iloc[:, :1].copy()
    for name, charges in columns.items():
        numeric_table[name] = [each.max_charge for each in charges]
        numeric_table[f"{name}: outside the data"] = [each.outside for each in charges]
    all_charges = [each for charges in columns.values() for each in charges]
    notes = ["Each charge is the most to be fired on one delay. Between two rows, use the smaller."]
    if any(each.outside for each in all_charges):
        notes.append("A star marks a shot unlike any on record: confirm it with a monitored trial.")
    if (table == "none").any(axis=None):
        notes.append("“None” means that no practical charge meets the limit.")
    if design:
        settings = (f"{name} = {as_text(value)}" for name, value in design.items())
        notes.insert(0, f"The table holds only for {', '.join(settings)}.")
    # Findings on a single distance are left out, since the table's stars say as much.
    findings = dict.fromkeys(finding for each in all_charges for finding in each.findings)
    on_one_distance = {finding for each in all_charges for finding in each.distance_findings}
    headline = (
        f"At a distance of {distance_text(example.distance, scale)}, under a limit of "
        f"{reading_text(example.limit, scale)}, load at most "
        f"{charge_text(example.max_charge, scale)} per delay."
    )
    chart = partial(_charge_figure, scale, columns)
    return Advice(
        _FIRST_PAGE_TITLE,
        [headline, _meaning_of_bound("Each charge in the table", [scale])],
        "Charge table",
        table,
        numeric_table,
        [" ".join(notes)],
        findings=[each for each in findings if each not in on_one_distance],
        detail=Section(ANSWER_IN_DETAIL, figures={"Charge against distance": chart}),
    )


def _advice_for_receptors(question: PlanQuestion, at: Sequence[float] | None) -> Advice:
    fitted, scales = (
        question.primary.fitted,
        [each.fitted.scale for each in question.receptors_by_quantity],
    )
    latest_shot = _latest_shot(question) if at is None else None
    plan = plan_shot(question, latest_shot or at)
    where = f"at {shot_place(plan.question)}"
    if latest_shot:
        where += ", where the latest on record was fired"
    allowed_charge = charge_text(plan.max_charge, fitted.scale)
    answer = [f"Load at most {allowed_charge} per delay, for a shot {where}."]
    if plan.outside:
        answer.append("That is unlike any shot on record, so fire it only as a monitored trial.")
    answer.append(f"The limit on {plan.limited_by} at {plan.governed_by} governs.")
    answer.append(_meaning_of_bound("Each receptor's charge", scales))
    loaded_plan = plan_shot(question, latest_shot or at, as_loaded(plan.max_charge))
    chance = loaded_plan.chance_of_exceeding
    if chance and round(100 * chance) > 5:  # more than the 5% that one 95% bound allows
        answer.append(
            "That is for each limit on its own. At this charge, the chance that at least one limit "
            f"is exceeded is {chance:.0%}."
        )

    basis, findings = [], plan.findings
    if len(question.receptors_by_quantity) > 1:
        basis.append(
            f"All that is about {fitted.scale.quantity}. The charges for "
            f"{fitted.scale.other_quantity} rest on a study of their own."
        )
        if (companion := companion_study(fitted)) and companion.coverage:
            basis += describe_coverage(coverage_from_json(companion.coverage))
        # `weak_spots` are the sentences on where the other quantity's bound held too seldom.
        already_in_basis = question.receptors_by_quantity[1].fitted.provenance.weak_spots
        findings = [each for each in findings if each.text not in already_in_basis]
    note = (
        "A shot anywhere else needs an answer of its own. A charge that is outside the data is "
        "unlike any on record at that distance: confirm it with a monitored trial."
    )
    caption, table = "What each receptor allows, the strictest first", receptor_table(plan)
    first_page = Advice(_FIRST_PAGE_TITLE, answer, caption, table, table_notes=[note])
    return replace(first_page, basis=basis, findings=findings)


def _latest_shot(question: PlanQuestion) -> list[float] | None:
    """The latest recorded easting and northing of a shot, with its level or depth if known, in
    the unit of the receptors' coordinates.

    None if the receptors are given by distance alone, or if no shot on record has coordinates.
    """
    fitted, receptors = question.primary.fitted, question.primary.receptors
    if np.isfinite(receptors.distances).all() and np.isnan(receptors.points).all():
        return None
    scale, X = fitted.scale, fitted.inputs_in_firing_order
    elevations, depths = scale.heights(X, "shot_level"), scale.heights(X, "shot_depth")
    heights = np.where(np.isnan(elevations), depths, elevations)
    shots = np.column_stack([scale.points(X, "shot"), heights])
    placed_shots = shots[np.isfinite(shots[:, 0])] / receptors.metres_per_unit
    return placed_shots[-1][np.isfinite(placed_shots[-1])].tolist() if len(placed_shots) else None


def _meaning_of_bound(subject: str, scales: list[LogScale]) -> str:
    """A sentence that explains the 95% bound, and begins with `subject`."""
    quantities = " and of the ".join(_QUANTITY_DESCRIPTIONS[each.quantity] for each in scales)
    return (
        f"{subject} keeps the 95% bound of the {quantities} under the limit: 95 of 100 "
        "readings should stay under it, and about 1 in 20 may not."
    )


def _extent_of_records(site: Site) -> str:
    scale = site.scale
    (nearest, smallest), (farthest, largest) = np.exp([site.laws.least, site.laws.most])
    return (
        f"The records hold {site_findings.count_of_blasts(site)}, at distances of "
        f"{number_text(nearest)} to {distance_text(farthest, scale, 4)} and with charges of "
        f"{number_text(smallest)} to "
        f"{with_unit(as_printed(largest), scale.charge, scale.schema)} per delay."
    )


def _table_distances(site: Site) -> list[float]:
    """Round distances that cover those on record, and span a ratio of at least 1.5."""
    (near, _), (far, _) = np.exp([site.laws.least, site.laws.most]).round(6)
    return list(map(as_printed, round_numbers(near, max(far, 1.5 * near), _MAX_TABLE_DISTANCES)))


def _middle_charge(charges: list[Charge]) -> Charge:
    """The middle one of the list, preferring those that are not NaN and not `outside`."""
    answered = [each for each in charges if not np.isnan(each.max_charge)] or charges
    inside = [each for each in answered if not each.outside] or answered
    return inside[len(inside) // 2]


def _charge_table(site: Site, columns: dict[str, list[Charge]]) -> pd.DataFrame:
    """The charges as text, with a star on those that are outside the records."""
    _, smallest_on_record = np.exp(site.laws.least)

    def cell(charge: Charge) -> str:
        is_practical = charge.max_charge >= _MIN_PRACTICAL_CHARGE_RATIO * smallest_on_record
        if not is_practical:  # this includes NaN
            return "none"
        return charge_text(charge.max_charge, site.scale) + (" *" if charge.outside else "")

    distance_heading = heading("distance", site.scale.distance, site.scale.schema)
    cells = {name: list(map(cell, charges)) for name, charges in columns.items()}
    return pd.DataFrame({distance_heading: _table_distances(site), **cells})


def _charge_figure(scale: LogScale, columns: dict[str, list[Charge]]) -> Figure:
    figure, axes = new_figure(size=(6.4, 4.4))
    for (name, charges), colour in zip(columns.items(), PALETTE, strict=False):
        table = pd.DataFrame(map(vars, charges))
        axes.plot(table["distance"], table["max_charge"], "o-", color=colour, label=name)
        outside_points = table.loc[table["outside"], ["distance", "max_charge"]].to_numpy()
        axes.plot(*outside_points.T, "o", color=colour, mfc="white")
    axes.plot([], [], "o", color="grey", mfc="white", label="outside the data")
    label = scale.schema.label
    axes.set(xscale="log", yscale="log", xlabel=label(scale.distance), ylabel=label(scale.charge))
    axes.set_title(f"Largest charge per delay, at {charges[0].confidence * 100:g}% confidence")
    axes.legend(frameon=False, fontsize=9)
    return figure


# The evidence: the forms of the law, its regression, its residuals, and the locations


def law_sections(predictor: BlastPredictor, records: Records) -> list[Section]:
    site = predictor.require_site()
    # `too_low` has the lines of the readings that lie so far below the law that the fit omits them.
    used_records = records.take(np.flatnonzero(~np.isin(records.lines, site.too_low)))
    location_sections = [_locations_section(predictor, used_records)] if site.locations else []
    distance_or_charge_varies = any(site.laws.varied)
    if not distance_or_charge_varies or len(used_records) < _MIN_READINGS_FOR_A_LAW:
        why = "The readings are too few, or too alike, to fit a law."
        tables = {"The readings": _rows_table(records)}
        return [Section("The site law", [why], tables), *location_sections]
    return [
        _laws_section(site, used_records),
        _regression_section(site, used_records),
        _residuals_section(predictor, records),
        *location_sections,
    ]


def _rows_table(records: Records) -> pd.DataFrame:
    scale = LogScale(records.schema)
    return rows_table(records, list(filter(None, [scale.location, scale.distance, scale.charge])))


def _laws_section(site: Site, records: Records) -> Section:
    opening = "The site law is the first in the table"
    if site.laws.chosen is site.laws.general:
        opening = "The general law predicts unseen blasts clearly better, so it is the site law"
    paragraphs = [
        f"{opening}. {median_and_95_sentence(site.scale, site.laws.chosen)}",
        "Half of all readings exceed the median, so never load to it. The charges on the first "
        "page come from the site model, and may be above or below those of the 95% line.",
        "K, b and the 95% line are the least-squares figures that a spreadsheet gives. They treat "
        "every reading as independent. Readings of one blast share its errors, and the line with "
        "a blast effect allows for that. Langefors–Kihlström and the Indian standard are one fit, "
        "quoted two ways.",
    ]
    if censored_count := int(np.count_nonzero(records.censoring)):
        paragraphs.append(
            f"The {censored_count:,} readings below the trigger or over the range count as bounds "
            "on the reading. So these laws are the likeliest ones, and differ from a fit to the "
            "readings as written, which would be too flat. The chart draws each such reading at "
            "its bound."
        )
    forms_and_laws = fit_forms(site, records)
    # The Indian standard is the same fit as Langefors–Kihlström, so it is not drawn again.
    drawn_laws = [(form, law) for form, law in forms_and_laws if form.name != "Indian standard"]
    chart: Callable[[], Figure] = partial(_laws_figure, site.scale, drawn_laws, records)
    numbers = law_estimates(site, records)
    tables, figures = (
        {"Site laws": formatted_law_table(numbers)},
        {"Site laws on scaled distance": chart},
    )
    return Section("The site law", paragraphs, tables, figures, {"Site laws": numbers})


def _regression_section(site: Site, records: Records) -> Section:
    scale, law = site.scale, site.laws.chosen
    # 8.686 is 20 ÷ ln 10, the decibels in one unit of natural logarithm.
    response_heading = "reading ÷ 8.686" if scale.in_decibels else "ln reading"
    if records.censoring.any():
        response_heading += ", filled in"
    if law is site.laws.general:
        term_headings, slopes_text = ["ln D", "ln Q"], "The slopes are −b and a"
    else:
        term_headings, slopes_text = [f"ln (D/Q^{site.laws.scaling:.3g})"], "The slope is −b"
    table = _rows_table(records)
    table[term_headings], table[response_heading] = regression_columns(law.terms, records)
    intercept, *exponents = law.line.coefficients
    ordinary_fit = law.line.textbook  # it treats every reading as independent
    k_from_intercept = "8.686 times it" if scale.in_decibels else "EXP of it"
    paragraphs = [
        f"To redo the site law in a spreadsheet, regress “{response_heading}” on "
        f"“{'” and “'.join(term_headings)}” over these {len(records):,} rows, with LINEST. "
        f"{slopes_text}: {' and '.join(map(number_text, exponents))}. The intercept is "
        f"{number_text(intercept)}, and the median's K is {k_from_intercept}. The standard "
        f"error is {number_text(np.sqrt(ordinary_fit.variance))}. For the 95% line, add that times "
        f"T.INV(0.95, {ordinary_fit.freedom:.0f}) to the intercept, which gives "
        f"{number_text(intercept + law.margin)}."
    ]
    if records.censoring.any():
        paragraphs.append(
            "Some readings are known only to lie below the trigger or over the range. In "
            f"“{response_heading}”, each has a likely value beyond its limit, which Tobit "
            "regression estimates from all the rows. The measured ones are moved a little, to "
            "keep that line."
        )
    if site.too_low:
        paragraphs.append(f"Left out, as far below the law: lines {listed(site.too_low)}.")
    return Section("The regression, row by row", paragraphs, {"Rows behind the site law": table})


def _residuals_section(predictor: BlastPredictor, records: Records) -> Section:
    site, scale = predictor.require_site(), predictor.scale
    law, firing_order = site.laws.chosen, np.argsort(records.order, kind="stable")
    z_scores = sequential_z_scores(predictor, records.take(firing_order))
    z_scores = z_scores[np.argsort(firing_order)]  # back in the order of `records`
    log_residuals = scale.to_log(records.y) - law.median(scale.log_distance_and_charge(records.X))
    is_far_from_law = np.isin(records.lines, site.too_low + site.too_high)
    is_unusual = is_far_from_law | (np.abs(z_scores) > UNUSUAL_SCORE)
    table = _rows_table(records)
    if scale.in_decibels:
        label, plotted_residuals = "dB over the median", scale.from_log(log_residuals)
        height_of_95_line = float(scale.from_log(np.array(law.margin)))
        table[label] = plotted_residuals
    else:
        label, plotted_residuals = "ln (reading ÷ median)", log_residuals
        height_of_95_line = law.margin
        table["× the median"] = np.exp(log_residuals)
    table["σ from expected"] = z_scores.round(1)
    opening = "No reading is unusual."
    if is_unusual.any():
        lines = listed(records.lines[is_unusual].tolist())
        opening = f"Unusual readings: {is_unusual.sum():,} of {len(records):,}, on lines {lines}."
    paragraphs = [
        f"{opening} A reading is unusual if it lies far from the site law, or over "
        f"{UNUSUAL_SCORE:g} σ from what the blasts before it predict. Check such a reading against "
        "the seismograph.",
        "The chart shows each reading's residual from the site law's median. A run of high "
        "readings would mean that the site has changed.",
    ]
    if records.censoring.any():
        paragraphs.append("A reading below the trigger or over the range is drawn at that limit.")
    horizontal_lines = {"median": 0.0, "95% line": height_of_95_line}
    tables = {"Unusual readings": table[is_unusual]} if is_unusual.any() else {}
    chart = history_figure(records, plotted_residuals, is_unusual, label, horizontal_lines)
    title = "Residuals in time, and unusual readings"
    return Section(title, paragraphs, tables, {"Residuals in time": chart})


def _locations_section(predictor: BlastPredictor, records: Records) -> Section:
    scale = predictor.scale
    by_location = records.X.groupby(scale.location)
    table = by_location[scale.distance].agg(readings="size", nearest="min", farthest="max")
    headings = {end: heading(end, scale.distance, scale.schema) for end in ("nearest", "farthest")}
    table = table.rename(columns=headings)
    median_shots = by_location[[scale.distance, scale.charge]].median().reset_index()
    bound_parts = predictor.bound.parts(median_shots.reindex(columns=scale.schema.inputs), 0.95)
    table["reads × the site law"] = np.exp(bound_parts["location"].to_numpy())
    table = table.sort_values("reads × the site law", ascending=False).reset_index()
    paragraph = (
        "Ground and buildings differ. A factor that rests on few readings is drawn toward 1, "
        "unless they are clearly loud. Answers are for the worst location unless one is named."
    )
    return Section("Locations", [paragraph], {"Locations against the site law": table})


def _laws_figure(scale: LogScale, laws: list[tuple[Form, Law]], records: Records) -> Figure:
    """A panel for each law: the readings against its scaled distance, with its 95% lines."""
    log_shots = scale.log_distance_and_charge(records.X)  # rows × (log distance, log charge)
    n_columns = min(len(laws), 2)
    n_rows = math.ceil(len(laws) / n_columns)
    size = (6.4, 4.4) if len(laws) == 1 else (7.6, 3.2 * n_rows)
    figure, grid = new_figure(n_rows, n_columns, size=size, squeeze=False, sharey=True)
    thinned = slice(None, None, 1 + len(log_shots) // _MAX_PLOTTED_POINTS)
    for axes, (form, law) in zip(grid.flat, laws, strict=True):
        distance_exponent, charge_exponent = law.terms @ law.line.coefficients[1:]
        charge_power = -charge_exponent / distance_exponent if distance_exponent else 0.0
        log_scaled_distances = log_shots @ [1.0, -charge_power]
        # The lines are for the mean charge. That affects only the width of a general law's band.
        log_charge = log_shots[:, 1].mean()
        log_x = np.linspace(log_scaled_distances.min(), log_scaled_distances.max())
        log_distances = log_x + charge_power * log_charge
        terms = np.column_stack([log_distances, np.full_like(log_x, log_charge)]) @ law.terms
        confidence = np.array([0.95])
        # The two 95% lines often coincide, so the dashed one is drawn on top of the solid one.
        lines = {
            "95%, with a blast effect": (law.line.upper(terms, confidence), "-", PALETTE[1]),
            "95%, least squares": (law.line.textbook_upper(terms, confidence), "--", PALETTE[6]),
            "median": (law.line.predict(terms), "-", PALETTE[2]),
        }
        scaled_distances = np.exp(log_scaled_distances[thinned])
        axes.plot(scaled_distances, records.y[thinned], ".", alpha=0.45, label="readings")
        for label, (log_y, style, colour) in lines.items():
            axes.plot(np.exp(log_x), scale.from_log(log_y), style, color=colour, label=label)
        units = [scale.schema.units.get(column) for column in (scale.distance, scale.charge)]
        unit = f" ({units[0]}/{units[1]}^{charge_power:.2g})" if all(units) else ""
        axes.set_title(form.name, fontsize=10)
        axes.set(xlabel=f"Scaled distance D/Q^{charge_power:.2g}{unit}", xscale="log")
        axes.set_yscale("linear" if scale.in_decibels else "log")
    for axes in grid[:, 0]:
        axes.set_ylabel(scale.schema.label(scale.schema.target))
    grid[0, 0].legend(frameon=False, fontsize=8, loc="upper right")
    return figure
