"""The backfill study's part of the report."""

from functools import partial

import numpy as np
import pandas as pd
from scipy.special import ndtri

from studies.backfill import plots
from studies.backfill.predictor import BackfillPredictor
from studies.findings import texts
from studies.records.model import Records
from studies.report.listing import history_figure, listing
from studies.spec.section import Section
from wrf.errors import InputError
from wrf.uncertainty.outliers import UNUSUAL

_TITLE = "Strength, age and binder"
_MOST_CURVES = 5


def sections(predictor: BackfillPredictor, records: Records) -> list[Section]:
    rows = Section(
        "The results, row by row",
        ["The model rests on these, each with its line in the sheet."],
        {"Rows behind the model": listing(records, records.schema.inputs)},
    )
    return [_curves(predictor, records), rows, _residuals(predictor)]


def _residuals(predictor: BackfillPredictor) -> Section:
    records, deviations = predictor.records, predictor.deviations
    assert records is not None
    unusual, label = np.abs(deviations) > UNUSUAL, "σ stronger than expected"
    table = listing(records, records.schema.inputs).assign(**{label: deviations.round(1)})[unusual]
    paragraphs = [
        f"Unusual results: {unusual.sum() or 'none'} of {len(records):,}. A result is unusual if "
        f"it lies over {UNUSUAL:g} σ from what other batches predict. Check such a result against "
        "the laboratory's sheet.",
        *texts(predictor.slips),
        "The chart shows each result's residual. Where the rows are in the order of casting, a run "
        "of low ones means that strength is slipping.",
    ]
    guides = {"as expected": 0.0, "5% lie below": float(ndtri(0.05))}
    return Section(
        "Residuals in time, and unusual results",
        paragraphs,
        {"Unusual results": table.sort_values("line")} if unusual.any() else {},
        {"Residuals in time": history_figure(records, deviations, unusual, label, guides)},
    )


def _curves(predictor: BackfillPredictor, records: Records) -> Section:
    schema, paragraphs = records.schema, predictor.summary()
    if predictor.age is None or predictor.binder is None:
        lack = "With no binder column, no mix can be chosen."
        if predictor.binder:
            lack = (
                "With no age column, the answers are only for the age at which these were tested."
            )
        return Section(_TITLE, [*paragraphs, lack])
    tables = {}
    if tailings := predictor.programme.tailings:
        counts = records.X.groupby(tailings, dropna=False).size()
        tables["Tailings tested"] = counts.reset_index(name="rows")
        paragraphs.append(f"The table pools {len(counts)} tailings. A mix holds only for its own.")
    mixes = _binder_series(predictor, predictor.age, predictor.binder.column)
    try:
        curves = plots.curing_curves(predictor, mixes, 0.95)
    except InputError:
        return Section(_TITLE, paragraphs, tables)  # The summary says why there is no bound.
    paragraphs.append("The chart follows the mixes in the table, which differ only in binder.")
    tables["Mixes in the chart"] = mixes
    chart = partial(plots.strength_against_age, schema, curves)
    return Section(_TITLE, paragraphs, tables, {"Strength against age": chart})


def _binder_series(predictor: BackfillPredictor, age: str, binder: str) -> pd.DataFrame:
    """The most tested set of mixes that differ in nothing but binder."""
    tested = predictor.programme.table.drop(columns=age)
    if others := [column for column in tested if column != binder]:
        series = tested.groupby(others, dropna=False, sort=False).ngroup()
        tested = tested[series == series.mode()[0]]
    mixes = tested.drop_duplicates().sort_values(binder)
    return mixes.iloc[np.unique(np.linspace(0, len(mixes) - 1, _MOST_CURVES).round().astype(int))]
