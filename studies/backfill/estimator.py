"""The two models that backfill adds to the comparison: its own, and a stacked forest."""

from typing import Self

import pandas as pd

from studies.backfill.strength_model.fitting import fit_strength_model
from studies.records.model import Records, Schema
from studies.spec.from_records import FromRecords
from wrf.data.arrays import Floats
from wrf.stacking import StackedForestRegressor


class StrengthRegressor(FromRecords):
    """It predicts the mean strength of a new batch, cast at no particular time."""

    def __init__(self, schema: Schema) -> None:
        self.schema = schema

    def fit_records(self, records: Records) -> Self:
        self.fit_ = fit_strength_model(records)
        return self

    def predict(self, X: pd.DataFrame) -> Floats:
        return self.fit_.model.at_any_time(X)


def stacked(schema: Schema, seed: int, n_jobs: int | None) -> StackedForestRegressor:
    """Strength starts as fitted powers of age and binder, so a ratio may be either way up."""
    columns = [schema.roles[role] for role in ("age", "binder", "solids") if role in schema.roles]
    terms = [{column: 1.0} for column in columns if column not in schema.text_inputs]
    return StackedForestRegressor(seed, n_jobs, trends={"strength law": terms})
