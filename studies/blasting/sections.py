"""The blast study's part of the report."""

from functools import partial

import numpy as np

from studies.blasting import plots
from studies.blasting.predictor import BlastPredictor
from studies.blasting.quoting import both_lines, fit_forms, law_numbers, law_table
from studies.blasting.site import Site
from studies.records.model import Records
from studies.spec.section import Section


def sections(predictor: BlastPredictor, records: Records) -> list[Section]:
    site = predictor.site
    assert site is not None
    used = records.take(np.flatnonzero(~np.isin(records.lines, site.too_low)))
    located = [_locations(predictor, used)] if site.locations else []
    return [_laws(site, used), *located]


def _laws(site: Site, records: Records) -> Section:
    if not any(site.laws.varied) or len(records) < 5:
        return Section("The site law", ["The readings are too few, or too alike, to fit a law."])
    which = (
        "The general law predicts unseen blasts clearly better, so it is the site law"
        if site.laws.chosen is site.laws.general
        else "The site law is the first in the table"
    )
    paragraphs = [
        f"{which}. {both_lines(site.logs, site.laws.chosen)}",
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
