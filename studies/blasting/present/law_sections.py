"""The report's evidence on the site law: its forms, its regression, residuals and locations."""

from functools import partial

import numpy as np
from matplotlib.figure import Figure

from studies.answers.amounts import heading
from studies.blasting.check.judging import sequential_errors
from studies.blasting.fitted import FittedSite
from studies.blasting.law_equations import Form, both_lines, fit_forms, law_numbers, law_table
from studies.blasting.model.laws import Law, regression_columns
from studies.blasting.model.scale import LogScale
from studies.blasting.site_findings import listed
from studies.blasting.site_summary import Site
from studies.records.records import Records
from studies.report.evidence import history_figure, listing
from studies.spec.study import Section
from wrf.plots.style import PALETTE, new_figure
from wrf.text import plain
from wrf.typing import Floats
from wrf.uncertainty.outliers import UNUSUAL

_FEWEST_FOR_A_LAW, _MOST_POINTS = 5, 3000


def law_sections(fitted: FittedSite, records: Records) -> list[Section]:
    site = fitted.require_site()
    used = records.take(np.flatnonzero(~np.isin(records.lines, site.too_low)))
    located = [_locations(fitted, used)] if site.locations else []
    if not any(site.laws.varied) or len(used) < _FEWEST_FOR_A_LAW:
        why = "The readings are too few, or too alike, to fit a law."
        rows = {"The readings": listing(records, _shot_columns(site.scale))}
        return [Section("The site law", [why], rows), *located]
    return [_laws(site, used), _regression(site, used), _residuals(fitted, records), *located]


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
    chart = partial(_laws_figure, site.scale, drawn, site.scale.shots(records.X), records.y)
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


def _residuals(fitted: FittedSite, records: Records) -> Section:
    site, scale = fitted.require_site(), fitted.scale
    law, as_fired = site.laws.chosen, np.argsort(records.order, kind="stable")
    deviations = sequential_errors(fitted, records.take(as_fired))[np.argsort(as_fired)]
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


def _locations(fitted: FittedSite, records: Records) -> Section:
    scale = fitted.scale
    by_location = records.X.groupby(scale.location)
    table = by_location[scale.distance].agg(readings="size", nearest="min", farthest="max")
    headings = {end: heading(end, scale.distance, scale.schema) for end in ("nearest", "farthest")}
    table = table.rename(columns=headings)
    usual = by_location[[scale.distance, scale.charge]].median().reset_index()
    parts = fitted.bound.parts(usual.reindex(columns=scale.schema.inputs), 0.95)
    table["reads × the site law"] = np.exp(parts["location"].to_numpy())
    table = table.sort_values("reads × the site law", ascending=False).reset_index()
    paragraph = (
        "Ground and buildings differ. A factor that rests on few readings is drawn toward 1, "
        "unless they are clearly loud. Answers are for the worst location unless one is named."
    )
    return Section("Locations", [paragraph], {"Locations against the site law": table})


def _laws_figure(
    scale: LogScale, laws: list[tuple[Form, Law]], shots: Floats, readings: Floats
) -> Figure:
    """A panel for each law: the readings against its scaled distance, with its 95% lines."""
    columns = min(len(laws), 2)
    rows = -(-len(laws) // columns)
    size = (6.4, 4.4) if len(laws) == 1 else (7.6, 3.2 * rows)
    figure, grid = new_figure(rows, columns, size=size, squeeze=False, sharey=True)
    shown = slice(None, None, 1 + len(shots) // _MOST_POINTS)
    for axes, (form, law) in zip(grid.flat, laws, strict=True):
        by_distance, by_charge = law.terms @ law.line.coefficients[1:]
        root = -by_charge / by_distance if by_distance else 0.0
        scaled = shots @ [1.0, -root]
        # The lines are for the mean charge. That affects only the width of a general law's band.
        along, charge = np.linspace(scaled.min(), scaled.max(), 60), shots[:, 1].mean()
        terms = np.column_stack([along + root * charge, np.full(60, charge)]) @ law.terms
        # The two 95% lines often coincide, so the dashed one is drawn on top of the solid one.
        confidence = np.array([0.95])
        lines = {
            "95%, with a blast effect": (law.line.upper(terms, confidence), "-", PALETTE[1]),
            "95%, least squares": (law.line.textbook_upper(terms, confidence), "--", PALETTE[6]),
            "median": (law.line.predict(terms), "-", PALETTE[2]),
        }
        axes.plot(np.exp(scaled[shown]), readings[shown], ".", alpha=0.45, label="readings")
        for label, (levels, style, colour) in lines.items():
            axes.plot(np.exp(along), scale.reading(levels), style, color=colour, label=label)
        units = [scale.schema.units.get(column) for column in (scale.distance, scale.charge)]
        unit = f" ({units[0]}/{units[1]}^{root:.2g})" if all(units) else ""
        axes.set_title(form.name, fontsize=10)
        axes.set(xlabel=f"Scaled distance D/Q^{root:.2g}{unit}", xscale="log")
        axes.set_yscale("linear" if scale.in_decibels else "log")
    for axes in grid[:, 0]:
        axes.set_ylabel(scale.schema.label(scale.schema.target))
    grid[0, 0].legend(frameon=False, fontsize=8, loc="upper right")
    return figure
