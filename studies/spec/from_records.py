"""Estimators that are fitted on whole records, and not only on inputs and targets."""

from typing import Self, TypeVar

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, RegressorMixin, clone

from studies.records.records import Records, Schema
from wrf.data.splits import number_groups
from wrf.typing import Regressor


class FromRecords(RegressorMixin, BaseEstimator):
    """The base class of estimators whose `fit_records` also sees dates and censored rows."""

    schema: Schema

    def fit(self, X: pd.DataFrame, y: ArrayLike, *, groups: ArrayLike | None = None) -> Self:
        """Fit as scikit-learn does. The rows are taken to be uncensored, and in order of time."""
        records = Records(
            self.schema,
            X.reset_index(drop=True),
            np.asarray(y, dtype=float),
            number_groups(groups, len(X)),
            lines=np.arange(1, len(X) + 1),
            order=np.arange(len(X)),
            source="",
        )
        return self.fit_records(records)

    def fit_records(self, records: Records) -> Self:
        raise NotImplementedError


Model = TypeVar("Model", bound=Regressor)


def fitted_copy(model: Model, records: Records) -> Model:
    """A copy of `model`, fitted on `records`.

    A model with `fit_records` also gets the censored rows that belong with them. Those hold only a
    limit on the true value, such as a reading below a monitor's trigger level.
    """
    if hasattr(model, "fit_records"):
        return clone(model).fit_records(records.with_censored())
    return clone(model).fit(records.X, records.y, groups=records.groups)
