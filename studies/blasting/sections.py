"""The blast study's part of the report."""

from functools import partial

import numpy as np

from studies.blasting import plots
from studies.blasting.cautions import listed
from studies.blasting.compliance.unusual import own_deviations
from studies.blasting.fitted import site_of
from studies.blasting.laws import regression_columns
from studies.blasting.predictor import BlastPredictor
from studies.blasting.quoting import both_lines, fit_forms, law_numbers, law_table
from studies.blasting.readings import Logs
from studies.blasting.site import Site
from studies.questions.amounts import heading
from studies.records.model import Records
from studies.report.listing import history_figure, listing
from studies.spec.section import Section
from wrf.digits import plain
from wrf.uncertainty.outliers import UNUSUAL

_FEWEST_FOR_A_LAW = 5
_ENDS = ("nearest", "farthest")


def sections(predictor: BlastPredictor, records: Records) -> list[Section]:
    site = predictor.site
    assert site is not None
    used = records.take(np.flatnonzero(~np.isin(records.lines, site.too_low)))
    located = [_locations(predictor, used)] if site.locations else []
    if not any(site.laws.varied) or len(used) < _FEWEST_FOR_A_LAW:
        why = "The readings are too few, or too alike, to fit a law."
        rows = {"The readings": listing(records, _shot_columns(site.logs))}
        return [Section("The site law", [why], rows), *located]
    return [_laws(site, used), _regression(site, used), _residuals(predictor, records), *located]


def _shot_columns(logs: Logs) -> list[str]:
    return [name for name in (logs.location, logs.distance, logs.charge) if name]


def _laws(site: Site, records: Records) -> Section:
    which = (
        "The general law predicts unseen blasts clearly better, so it is the site law"
        if site.laws.chosen is site.laws.general
        else "The site law is the first in the table"
    )
    paragraphs = [
        f"{which}. {both_lines(site.logs, site.laws.chosen)}",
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
    chart = partial(plots.site_laws, site.logs, drawn, site.logs.shots(records.X), records.y)
    numbers = law_numbers(site, records)
    return Section(
        "The site law",
        paragraphs,
        {"Site laws": law_table(numbers)},
        {"Site laws on scaled distance": chart},
        numbers={"Site laws": numbers},
    )


def _regression(site: Site, records: Records) -> Section:
    logs, law = site.logs, site.laws.chosen
    level = "reading ÷ 8.686" if logs.in_decibels else "ln reading"
    if records.censoring.any():
        level += ", filled in"
    if law is site.laws.general:
        terms, slopes = ["ln D", "ln Q"], "The slopes are −b and a"
    else:
        terms, slopes = [f"ln (D/Q^{site.laws.scaling:.3g})"], "The slope is −b"
    table = listing(records, _shot_columns(logs))
    table[terms], table[level] = regression_columns(law.terms, records)
    (constant, *exponents), fit = law.line.coefficients, law.line.textbook
    to_K = "8.686 times it" if logs.in_decibels else "EXP of it"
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
    site, logs = site_of(predictor), predictor.logs
    law, deviations = site.laws.chosen, own_deviations(predictor, records)
    residuals = logs.level(records.y) - law.median(logs.shots(records.X))
    unusual = (np.abs(deviations) > UNUSUAL) | np.isin(records.lines, site.too_low + site.too_high)
    table = listing(records, _shot_columns(logs))
    if logs.in_decibels:
        label, drawn = "dB over the median", logs.reading(residuals)
        margin = float(logs.reading(np.array(law.margin)))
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
    logs = predictor.logs
    by_location = records.X.groupby(logs.location)
    table = by_location[logs.distance].agg(readings="size", nearest="min", farthest="max")
    table = table.rename(columns={end: heading(end, logs.distance, logs.schema) for end in _ENDS})
    usual = by_location[[logs.distance, logs.charge]].median().reset_index()
    parts = predictor.bound.parts(usual.reindex(columns=logs.schema.inputs), 0.95)
    table["reads × the site law"] = np.exp(parts["location"].to_numpy())
    table = table.sort_values("reads × the site law", ascending=False).reset_index()
    paragraph = (
        "Ground and buildings differ. A factor that rests on few readings is drawn toward 1, "
        "unless they are clearly loud. Answers are for the worst location unless one is named."
    )
    return Section("Locations", [paragraph], {"Locations against the site law": table})
