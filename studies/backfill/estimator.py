"""The strength model, as a rival in the comparison of models."""

from typing import Self

import pandas as pd

from studies.backfill.strength_model.fitting import fit_strength_model
from studies.records.model import Records, Schema
from studies.spec.from_records import FromRecords
from wrf.data.arrays import Floats


class StrengthRegressor(FromRecords):
    """It predicts the mean strength of a new batch, cast at no particular time."""

    def __init__(self, schema: Schema) -> None:
        self.schema = schema

    def fit_records(self, records: Records) -> Self:
        self.fit_ = fit_strength_model(records)
        return self

    def predict(self, X: pd.DataFrame) -> Floats:
        return self.fit_.model.at_any_time(X)
