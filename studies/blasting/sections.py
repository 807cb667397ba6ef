"""The blast study's part of the report."""

from functools import partial

import numpy as np
import pandas as pd
from matplotlib.ticker import MaxNLocator

from studies.blasting import plots
from studies.blasting.predictor import BlastPredictor
from studies.blasting.quoting import fit_forms, formula, law_table
from studies.records.model import Records
from studies.spec.section import Section
from wrf.errors import InputError


def sections(predictor: BlastPredictor, records: Records) -> list[Section]:
    located = [_locations(predictor, records)] if predictor.site.locations.column else []
    return [_charges(predictor, records), _laws(predictor, records), *located]


def _charges(predictor: BlastPredictor, records: Records) -> Section:
    title, logs, schema = "How much may be loaded", predictor.site.logs, records.schema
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
    for name, charges in answers.items():
        wall[name] = [
            "none" if np.isnan(each.max_charge) else f"{each.max_charge:.10g}{' *' * each.outside}"
            for each in charges
        ]
    paragraphs = [
        f"The largest {schema.label(logs.charge)} whose 95% upper bound stays under each limit. "
        "These limits are examples from the range of the readings: give your permit's to the "
        "`charge` command. A star marks a shot outside the data, which rests on the site law.",
        *predictor.cautions(records.X[[logs.distance, logs.charge]].head(1)),
    ]
    chart = partial(plots.charge_chart, logs, answers)
    return Section(title, paragraphs, {"Charge table": wall}, {"Charge against distance": chart})


def _laws(predictor: BlastPredictor, records: Records) -> Section:
    site = predictor.site
    if not any(site.laws.varied) or len(records) < 4:
        return Section("The site law", ["Distance and charge vary too little to fit a law."])
    which = (
        "The general law predicts unseen blasts clearly better, so it is the site law"
        if site.laws.chosen is site.laws.general
        else "The site law is the first in the table"
    )
    paragraphs = [
        f"{which}: {formula(site)}.",
        "K, b and the 95% line are the least-squares figures that a spreadsheet gives. They treat "
        "every reading as independent. Readings of one blast share its errors, so design on the "
        "line with a blast effect. Langefors–Kihlström and the Indian standard are one fit, quoted "
        "two ways.",
    ]
    drawn = [pair for pair in fit_forms(site, records) if pair[0].name != "Indian standard"]
    chart = partial(plots.site_laws, site.logs, drawn, site.logs.shots(records.X), records.y)
    tables = {"Site laws": law_table(site, records)}
    return Section("The site law", paragraphs, tables, {"Site laws on scaled distance": chart})


def _locations(predictor: BlastPredictor, records: Records) -> Section:
    site = predictor.site
    column, offsets = site.locations.column, site.locations.offsets
    distances = records.X.groupby(column)[site.logs.distance]
    table = distances.agg(readings="size", nearest="min", farthest="max").loc[list(offsets)]
    table["reads × the site law"] = np.exp(list(offsets.values()))
    paragraph = (
        "Ground and buildings differ. A factor that rests on few readings is drawn toward 1. "
        "Answers are for the worst location unless one is named."
    )
    return Section(
        "Locations", [paragraph], {"Locations against the site law": table.reset_index()}
    )
