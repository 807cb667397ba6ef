"""The site model and the plain site law, as rivals in the comparison of models."""

from typing import Self

import pandas as pd

from studies.blasting.fits import Screened
from studies.blasting.laws import SiteLaws
from studies.blasting.priors import Prior
from studies.blasting.readings import Logs
from studies.records.model import Records, Schema
from studies.spec.from_records import FromRecords
from wrf.data.arrays import Floats


class SiteModelRegressor(FromRecords):
    """The model that answers. It predicts the mean reading of a blast at no particular time."""

    def __init__(self, schema: Schema, prior: Prior) -> None:
        self.schema = schema
        self.prior = prior

    def fit_records(self, records: Records) -> Self:
        self.model_ = Screened.of(records, self.prior).model()
        return self

    def predict(self, X: pd.DataFrame) -> Floats:
        return Logs(self.schema).reading(self.model_.expected(X))


class SiteLaw(FromRecords):
    """The scaled-distance law, or the general law where that is clearly better.

    It predicts the mean reading, which lies above the law's median.
    """

    def __init__(self, schema: Schema, scaling: float = 0.5) -> None:
        self.schema = schema
        self.scaling = scaling

    def fit_records(self, records: Records) -> Self:
        logs, law = Logs(self.schema), SiteLaws.fit(records, self.scaling).chosen
        self.terms_, self.line_ = law.terms, law.line
        self.mean_shift_ = 0.0 if logs.in_decibels else law.line.textbook.variance / 2
        return self

    def predict(self, X: pd.DataFrame) -> Floats:
        logs = Logs(self.schema)
        return logs.reading(self.line_.predict(logs.shots(X) @ self.terms_) + self.mean_shift_)
