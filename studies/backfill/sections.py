"""The backfill study's part of the report."""

from functools import partial

import numpy as np
import pandas as pd

from studies.backfill import plots
from studies.backfill.predictor import BackfillPredictor
from studies.records.model import Records
from studies.spec.section import Section
from wrf.errors import InputError

_TITLE = "Strength, age and binder"
_MOST_CURVES = 5


def sections(predictor: BackfillPredictor, records: Records) -> list[Section]:
    schema, paragraphs = records.schema, predictor.summary()
    if predictor.age is None or predictor.binder is None:
        lack = "With no binder column, no mix can be chosen."
        if predictor.binder:
            lack = "With no age column, `mix` answers only for the age at which these were tested."
        return [Section(_TITLE, [*paragraphs, lack])]
    tables = {}
    if tailings := predictor.programme.tailings:
        counts = records.X.groupby(tailings, dropna=False).size()
        tables["Tailings tested"] = counts.reset_index(name="rows")
        paragraphs.append(f"The table pools {len(counts)} tailings. Name yours to `mix`.")
    mixes = _binder_series(predictor, predictor.age, predictor.binder.column)
    try:
        curves = plots.curing_curves(predictor, mixes, 0.95)
    except InputError:
        return [Section(_TITLE, paragraphs, tables)]  # The summary says why there is no bound.
    paragraphs.append("The chart follows the mixes in the table, which differ only in binder.")
    tables["Mixes in the chart"] = mixes
    chart = partial(plots.strength_against_age, schema, curves)
    return [Section(_TITLE, paragraphs, tables, {"Strength against age": chart})]


def _binder_series(predictor: BackfillPredictor, age: str, binder: str) -> pd.DataFrame:
    """The most tested set of mixes that differ in nothing but binder."""
    tested = predictor.programme.table.drop(columns=age)
    if others := [column for column in tested if column != binder]:
        series = tested.groupby(others, dropna=False, sort=False).ngroup()
        tested = tested[series == series.mode()[0]]
    mixes = tested.drop_duplicates().sort_values(binder)
    return mixes.iloc[np.unique(np.linspace(0, len(mixes) - 1, _MOST_CURVES).round().astype(int))]
