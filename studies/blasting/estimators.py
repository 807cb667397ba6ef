"""The site model and the plain site law, as rivals in the comparison of models."""

from typing import Self

import numpy as np
import pandas as pd

from studies.blasting.laws import SiteLaws
from studies.blasting.priors import Prior
from studies.blasting.readings import Logs
from studies.blasting.site_model.fitting import fit_site_model
from studies.blasting.site_model.screening import too_low
from studies.records.model import Records, Schema
from studies.spec.from_records import FromRecords
from wrf.data.arrays import Floats


class SiteModelRegressor(FromRecords):
    """The model that answers. It predicts the mean reading of a blast that is still to come."""

    def __init__(self, schema: Schema, prior: Prior) -> None:
        self.schema = schema
        self.prior = prior

    def fit_records(self, records: Records) -> Self:
        self.used_ = ~too_low(records, self.prior)
        self.model_ = fit_site_model(records.take(np.flatnonzero(self.used_)), self.prior)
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
