"""The blast study's part of the report."""

from functools import partial

import numpy as np
import pandas as pd
from matplotlib.ticker import MaxNLocator

from studies.blasting import plots
from studies.blasting.predictor import BlastPredictor
from studies.blasting.quoting import fit_forms, formula, law_numbers, law_table
from studies.blasting.site import Site
from studies.records.model import Records
from studies.spec.section import Section
from wrf.errors import InputError


def sections(predictor: BlastPredictor, records: Records) -> list[Section]:
    site = predictor.site
    assert site is not None
    used = records.take(np.flatnonzero(~np.isin(records.lines, site.too_low)))
    located = [_locations(predictor, used)] if site.locations else []
    return [_charges(predictor, used), _laws(site, used), *located]


def _charges(predictor: BlastPredictor, records: Records) -> Section:
    title, logs, schema = "How much may be loaded", predictor.logs, records.schema
    near, far = records.X[logs.distance].quantile([0, 1])
    ticks = MaxNLocator(10, steps=[1, 2, 2.5, 5, 10]).tick_values(near, max(far, 1.2 * near))
    distances = [float(tick) for tick in ticks if tick > 0]
    digits = 3 if logs.in_decibels else 1
    limits = sorted({float(f"{at:.{digits}g}") for at in np.quantile(records.y, [0.5, 0.8, 0.97])})
    unit = schema.units.get(schema.target, "")
    try:
        answers = {
            f"limit {limit:g} {unit}".strip(): predictor.max_charges(distances, limit)
            for limit in limits
        }
    except InputError as refusal:
        return Section(title, [str(refusal)])
    wall = pd.DataFrame({schema.label(logs.distance): distances})
    numbers = wall.copy()
    for name, charges in answers.items():
        numbers[name] = [each.max_charge for each in charges]
        numbers[f"{name}: outside the data"] = [each.outside for each in charges]
        wall[name] = [
            "none" if np.isnan(each.max_charge) else f"{each.max_charge:.10g}{' *' * each.outside}"
            for each in charges
        ]
    paragraphs = [
        f"The largest {schema.label(logs.charge)} whose 95% upper bound stays under each limit. "
        "These limits are examples from the range of the readings: give your permit's to the "
        "`charge` command. A star marks a shot outside the data, which rests on the site law.",
        *predictor.cautions(records.X[[logs.distance, logs.charge]].head(1))[1:],
    ]
    chart = partial(plots.charge_chart, logs, answers)
    return Section(
        title,
        paragraphs,
        {"Charge table": wall},
        {"Charge against distance": chart},
        numbers={"Charge table": numbers},
    )


def _laws(site: Site, records: Records) -> Section:
    if not any(site.laws.varied) or len(records) < 5:
        return Section("The site law", ["The readings are too few, or too alike, to fit a law."])
    which = (
        "The general law predicts unseen blasts clearly better, so it is the site law"
        if site.laws.chosen is site.laws.general
        else "The site law is the first in the table"
    )
    paragraphs = [
        f"{which}. Its median is {formula(site.logs, site.laws.chosen)}.",
        "K, b and the 95% line are the least-squares figures that a spreadsheet gives. They treat "
        "every reading as independent. Readings of one blast share its errors, so design on the "
        "line with a blast effect. Langefors–Kihlström and the Indian standard are one fit, quoted "
        "two ways.",
    ]
    if censored := int(np.count_nonzero(records.censoring)):
        paragraphs.append(
            f"The {censored:,} readings below the trigger or over the range count as bounds on the "
            "reading. So these laws are the likeliest ones, and differ from a spreadsheet's, which "
            "would be too flat. The chart draws each such reading at its bound."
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


def _locations(predictor: BlastPredictor, records: Records) -> Section:
    logs = predictor.logs
    by_location = records.X.groupby(logs.location)
    table = by_location[logs.distance].agg(readings="size", nearest="min", farthest="max")
    usual = by_location[[logs.distance, logs.charge]].median().reset_index()
    parts = predictor.model.parts(usual.reindex(columns=logs.schema.inputs), 0.95)
    table["reads × the site law"] = np.exp(parts["location"].to_numpy())
    table = table.sort_values("reads × the site law", ascending=False).reset_index()
    paragraph = (
        "Ground and buildings differ. A factor that rests on few readings is drawn toward 1, "
        "unless they are clearly loud. Answers are for the worst location unless one is named."
    )
    return Section("Locations", [paragraph], {"Locations against the site law": table})
