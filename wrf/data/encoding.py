"""Tables with text and empty cells, as the matrices of numbers that learners need."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils import Tags
from sklearn.utils.validation import check_array, check_X_y, validate_data

from wrf.data.arrays import Floats, Ints

MOST_LEVELS = 64
"""A text column keeps its commonest levels; the rarer ones count as unknown."""

_NUMBERS = ("integer", "floating", "mixed-integer-float", "decimal")


@dataclass(frozen=True)
class Encoder:
    """Turns text into indicator columns and empty cells into medians, never seeing the target.

    Output column `i` stands for input column `i` for as long as all inputs are numbers. An empty
    or unknown text is zero in all of its indicators.
    """

    levels: list[list[str] | None]
    """Per input column: its levels, or None for a number."""
    medians: Floats

    @classmethod
    def fit(cls, table: pd.DataFrame | Floats) -> Self:
        levels: list[list[str] | None] = []
        medians = np.zeros(table.shape[1])
        for index, (_, column) in enumerate(pd.DataFrame(table).items()):
            if pd.api.types.is_numeric_dtype(column):
                levels.append(None)
                medians[index] = column.median() if column.notna().any() else 0.0
            else:
                counts = _labels(column).value_counts().sort_index()
                common = counts.sort_values(ascending=False, kind="stable").index[:MOST_LEVELS]
                levels.append(sorted(common) or [""])
        return cls(levels, medians)

    @property
    def has_text(self) -> bool:
        return any(levels is not None for levels in self.levels)

    @property
    def sources(self) -> Ints:
        """For each output column, the input column it came from."""
        widths = [1 if levels is None else len(levels) for levels in self.levels]
        return np.repeat(np.arange(len(widths)), widths)

    def encode(self, table: pd.DataFrame | Floats) -> Floats:
        if not self.has_text:
            numbers = np.asarray(table, dtype=float)
            return np.where(np.isnan(numbers), self.medians, numbers)
        blocks = []
        for (_, column), levels, median in zip(
            pd.DataFrame(table).items(), self.levels, self.medians, strict=True
        ):
            if levels is None:
                blocks.append(column.to_numpy(dtype=float, na_value=median)[:, None])
            else:
                codes = pd.Index(levels).get_indexer(_labels(column))
                blocks.append(codes[:, None] == np.arange(len(levels)))
        return check_array(np.hstack(blocks), dtype=float)


def _labels(column: pd.Series) -> pd.Series:
    # One empty cell turns a column of whole codes into floats, and 1.0 is still level 1.
    labels = column.astype(str).where(column.notna())
    if pd.api.types.is_string_dtype(column):
        return labels
    whole = [isinstance(cell, float) and cell.is_integer() for cell in column]
    return labels.mask(whole, labels.str.removesuffix(".0")) if any(whole) else labels


def _typed(X: Any) -> Any:
    """Dates, and numbers held as objects, become numbers: as text they would lose their order."""
    if isinstance(X, np.ndarray) and X.dtype == object and X.ndim == 2:
        has_text = any(isinstance(cell, str) for cell in X.flat)
        return _typed(pd.DataFrame(X)) if has_text else X
    if not isinstance(X, pd.DataFrame) or not any(dtype.kind in "OMm" for dtype in X.dtypes):
        return X
    typed = X.copy(deep=False)
    for index, (_, column) in enumerate(X.items()):
        kind = pd.api.types.infer_dtype(column)
        if kind in ("datetime64", "datetime", "date"):
            since = pd.to_datetime(column, utc=True) - pd.Timestamp(0, tz="UTC")
            typed.isetitem(index, since / pd.Timedelta(days=1))
        elif kind in ("timedelta64", "timedelta"):
            typed.isetitem(index, pd.to_timedelta(column) / pd.Timedelta(days=1))
        elif kind in _NUMBERS and column.dtype == object:
            typed.isetitem(index, pd.to_numeric(column).astype(float))
    return typed


def encode_training(
    X: ArrayLike, y: ArrayLike, owner: BaseEstimator | None = None
) -> tuple[Encoder, Floats, Floats]:
    """Check a training table, and return its encoder, its matrix and its target."""
    X = _typed(X)
    if isinstance(X, pd.DataFrame) and not all(map(pd.api.types.is_numeric_dtype, X.dtypes)):
        encoder = Encoder.fit(X)
        matrix, y = check_X_y(encoder.encode(X), y, y_numeric=True, estimator=owner)
    else:
        X, y = check_X_y(
            X, y, dtype=float, ensure_all_finite="allow-nan", y_numeric=True, estimator=owner
        )
        encoder = Encoder.fit(X)
        matrix = encoder.encode(X)
    return encoder, matrix, np.asarray(y, dtype=float)


class EncodingEstimator(BaseEstimator):
    """Base of our estimators: they take DataFrames with text columns and empty cells."""

    def _encode_training(self, X: ArrayLike, y: ArrayLike) -> tuple[Floats, Floats]:
        self.encoder_, matrix, target = encode_training(X, y, self)
        validate_data(self, X, y, skip_check_array=True)
        return matrix, target

    def _encode(self, X: ArrayLike) -> Floats:
        X = _typed(X)
        if self.encoder_.has_text:
            validate_data(self, X, reset=False, skip_check_array=True)
        else:
            X = validate_data(self, X, reset=False, dtype=float, ensure_all_finite="allow-nan")
        return self.encoder_.encode(X)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags
