"""Lets estimators take tables with text and empty cells, and checks their training data."""

from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, RegressorMixin, clone
from sklearn.compose import ColumnTransformer
from sklearn.pipeline import Pipeline
from sklearn.utils import Tags, check_array, check_consistent_length, check_X_y
from sklearn.utils.validation import check_is_fitted, has_fit_parameter, validate_data

from wrf.data.encoder import Encoder
from wrf.data.splits import TrainingRows, number_groups
from wrf.errors import InputError
from wrf.typing import Floats

_NUMBER_TYPES = ("integer", "floating", "mixed-integer-float", "decimal")
"""What pandas' `infer_dtype` calls a column of numbers."""


class EncodingEstimator(BaseEstimator):
    """An estimator that takes DataFrames with text columns and empty cells."""

    def _training_rows(
        self,
        X: ArrayLike,
        y: ArrayLike,
        groups: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> TrainingRows:
        """Check the arguments of `fit`, fit `encoder_`, and encode the rows.

        Rows of zero weight are left out first, so that they do not affect even an input's scale.
        """
        weights = row_weights(sample_weight, np.asarray(y).size)
        has_weight = weights > 0
        if not has_weight.all():
            check_consistent_length(X, y)
            X = X[has_weight] if isinstance(X, pd.DataFrame) else np.asarray(X)[has_weight]
            y = np.asarray(y)[has_weight]
        self.encoder_, matrix, target = encode_training(X, y, self)
        validate_data(self, X, y, skip_check_array=True)
        group_numbers = number_groups(groups, len(weights))
        if not has_weight.all():  # A group that is left out would leave a gap in the numbers.
            group_numbers = number_groups(group_numbers[has_weight], len(target))
        return TrainingRows(matrix, target, group_numbers, weights[has_weight])

    def _encode(self, X: ArrayLike) -> Floats:
        """Check that `X` has the columns of the training table, and encode it."""
        X = _with_numeric_types(X)
        if self.encoder_.has_text:
            validate_data(self, X, reset=False, skip_check_array=True)
            return check_array(self.encoder_.encode(X))
        X = validate_data(self, X, reset=False, dtype=float, ensure_all_finite="allow-nan")
        return self.encoder_.encode(X)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


class EncodingRegressor(RegressorMixin, EncodingEstimator):
    """Fits a user's `estimator` to the table, once encoded as numbers with medians for gaps.

    A text column becomes a column `name=level` for each level. A pipeline that begins with a
    `ColumnTransformer` encodes the columns itself, so it gets the table unchanged.
    """

    def __init__(self, estimator: BaseEstimator) -> None:
        self.estimator = estimator

    def fit(self, X: pd.DataFrame, y: ArrayLike, *, groups: ArrayLike | None = None) -> Self:
        """`groups` is passed on if the estimator takes it."""
        target = self._training_rows(X, y).y
        self.estimator_ = fit_clone(self.estimator, self._table_for_estimator(X), target, groups)
        return self

    def predict(self, X: pd.DataFrame) -> Floats:
        check_is_fitted(self)
        predicted = self.estimator_.predict(self._table_for_estimator(X))
        return np.asarray(predicted, dtype=float).ravel()

    def _table_for_estimator(self, X: pd.DataFrame) -> pd.DataFrame:
        model = self.estimator
        if isinstance(model, Pipeline) and isinstance(model[0], ColumnTransformer):
            return X
        matrix = self._encode(X)
        names = []
        for name, levels in zip(X.columns, self.encoder_.levels, strict=True):
            names += [name] if levels is None else [f"{name}={level}" for level in levels]
        return pd.DataFrame(matrix, columns=names)


def fit_clone(estimator: Any, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None) -> Any:
    """A fitted copy of `estimator`. It is given `groups` if its `fit` takes them."""
    model = clone(estimator)
    model.fit(X, y, **({"groups": groups} if has_fit_parameter(model, "groups") else {}))
    return model


def encode_training(
    X: ArrayLike, y: ArrayLike, estimator: BaseEstimator | None = None
) -> tuple[Encoder, Floats, Floats]:
    """Check a training table. Returns a fitted encoder, `X` as encoded, and `y` as floats."""
    if y is not None and pd.isna(np.asarray(y)).any():
        position = pd.isna(np.asarray(y)).argmax()
        raise InputError(f"y is NaN at position {position}. Leave out the rows without a target.")
    X = _with_numeric_types(X)
    if isinstance(X, pd.DataFrame) and not all(map(pd.api.types.is_numeric_dtype, X.dtypes)):
        encoder = Encoder.fit(X)
        matrix, y = check_X_y(encoder.encode(X), y, y_numeric=True, estimator=estimator)
    else:
        X, y = check_X_y(
            X, y, dtype=float, ensure_all_finite="allow-nan", y_numeric=True, estimator=estimator
        )
        encoder = Encoder.fit(X)
        matrix = encoder.encode(X)
    return encoder, matrix, np.asarray(y, dtype=float)


def row_weights(sample_weight: ArrayLike | None, row_count: int) -> Floats:
    """Checked weights, scaled so that those above zero have a mean of one. None gives all ones."""
    if sample_weight is None:
        return np.ones(row_count)
    weights = np.asarray(sample_weight, dtype=float)
    if weights.ndim == 0:
        weights = np.full(row_count, weights)
    if weights.shape != (row_count,):
        raise InputError(
            f"sample_weight has the shape {weights.shape}. Give one number for each of the "
            f"{row_count} rows."
        )
    if not np.isfinite(weights).all() or weights.min() < 0:
        raise InputError("sample_weight must hold finite numbers, and none below zero.")
    if not weights.any():
        raise InputError("Every weight in sample_weight is zero. Give some row a weight above it.")
    return weights / weights[weights > 0].mean()


def _with_numeric_types(X: Any) -> Any:
    """`X` with dates and durations as days, and with numbers held as objects as floats.

    They would otherwise be encoded as text, and lose their order.
    """
    if isinstance(X, np.ndarray) and X.dtype == object and X.ndim == 2:
        has_text = any(isinstance(cell, str) for cell in X.flat)
        return _with_numeric_types(pd.DataFrame(X)) if has_text else X
    # The dtype kinds O, M and m are objects, dates and durations.
    if not isinstance(X, pd.DataFrame) or not any(dtype.kind in "OMm" for dtype in X.dtypes):
        return X
    converted = X.copy(deep=False)
    for index, (_, column) in enumerate(X.items()):
        cell_type = pd.api.types.infer_dtype(column)
        if cell_type in ("datetime64", "datetime", "date"):
            since_1970 = pd.to_datetime(column, utc=True) - pd.Timestamp(0, tz="UTC")
            converted.isetitem(index, since_1970 / pd.Timedelta(days=1))
        elif cell_type in ("timedelta64", "timedelta"):
            converted.isetitem(index, pd.to_timedelta(column) / pd.Timedelta(days=1))
        elif cell_type in _NUMBER_TYPES and column.dtype == object:
            converted.isetitem(index, pd.to_numeric(column).astype(float))
    return converted
