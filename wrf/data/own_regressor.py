"""Any scikit-learn regressor, made to take a table with text and empty cells."""

from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, RegressorMixin, clone
from sklearn.compose import ColumnTransformer
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted, has_fit_parameter

from wrf.data.arrays import Floats
from wrf.data.encoding import EncodingEstimator


class OwnRegressor(RegressorMixin, EncodingEstimator):
    """Fits `estimator` to a DataFrame of numbers, with empty cells as medians.

    A text column becomes a column `name=level` for each level. A pipeline that begins with a
    `ColumnTransformer` has its own plan for each column, so it gets the table as it is.
    """

    def __init__(self, estimator: BaseEstimator) -> None:
        self.estimator = estimator

    def fit(self, X: pd.DataFrame, y: ArrayLike, *, groups: ArrayLike | None = None) -> Self:
        """`groups` is passed on if the estimator takes it."""
        _, target = self._encode_training(X, y)
        grouping = {"groups": groups} if has_fit_parameter(self.estimator, "groups") else {}
        self.estimator_ = clone(self.estimator)
        self.estimator_.fit(self._table(X), target, **grouping)
        return self

    def predict(self, X: pd.DataFrame) -> Floats:
        check_is_fitted(self)
        return np.asarray(self.estimator_.predict(self._table(X)), dtype=float).ravel()

    def _table(self, X: pd.DataFrame) -> pd.DataFrame:
        model = self.estimator
        if isinstance(model, Pipeline) and isinstance(model[0], ColumnTransformer):
            return X
        names = []
        for name, levels in zip(X.columns, self.encoder_.levels, strict=True):
            names += [name] if levels is None else [f"{name}={level}" for level in levels]
        return pd.DataFrame(self._encode(X), columns=names)
