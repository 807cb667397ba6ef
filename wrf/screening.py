"""Dropping inputs that are mostly empty, barely vary, or show no relation to the target."""

from collections.abc import Hashable
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import fdtrc
from sklearn.base import BaseEstimator, RegressorMixin, clone
from sklearn.utils.validation import check_is_fitted, has_fit_parameter

from wrf.typing import Floats, Regressor

_MOST_EMPTY_SHARE = 0.7
_MOST_IN_ONE_CATEGORY = 0.9
_MOST_CATEGORIES_PER_ROW = 0.95
_LEAST_VARIATION = 0.1
_LEAST_IMPORTANCE = 0.95


def screen(X: ArrayLike, y: ArrayLike) -> dict[Hashable, str]:
    """The inputs of `X` that the published screening drops, each with the first rule it fails.

    `X` may hold text and empty cells, and `y` is the target.

    >>> screen(pd.DataFrame({"a": [1, 2, 3, 4], "b": 7}), [2, 4, 6, 8])
    {'b': 'it is constant'}
    """
    y = np.asarray(y, dtype=float)
    return {name: why for name, column in pd.DataFrame(X).items() if (why := _reason(column, y))}


def importances(X: ArrayLike, y: ArrayLike) -> pd.Series:
    """For each column of `X`, 1 − p of its F-test against `y`, or 0 if no test is possible.

    >>> importances(pd.DataFrame({"a": [1, 2, 3, 4], "b": 7}), [2, 4, 6, 8]).tolist()
    [1.0, 0.0]
    """
    y = np.asarray(y, dtype=float)
    return pd.Series({name: _importance(column, y) for name, column in pd.DataFrame(X).items()})


class Screened(RegressorMixin, BaseEstimator):
    """Fits the regressor `estimator` to the inputs that pass screening on the training rows.

    After `fit`, `dropped_` has each dropped input with the reason. If no input passes, none is
    dropped.

    >>> from sklearn.linear_model import LinearRegression
    >>> X = pd.DataFrame({"a": [1, 2, 3, 4], "b": 7})
    >>> model = Screened(LinearRegression()).fit(X, [2, 4, 6, 8])
    >>> model.dropped_
    {'b': 'it is constant'}
    >>> model.predict(X).round()
    array([2., 4., 6., 8.])
    """

    def __init__(self, estimator: Regressor) -> None:
        self.estimator = estimator

    def fit(self, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """Screen `X` against `y`, and fit. The estimator is given `groups` if it takes them."""
        table = pd.DataFrame(X)
        dropped = screen(table, y)
        self.dropped_ = dropped if len(dropped) < table.shape[1] else {}
        grouping = {"groups": groups} if has_fit_parameter(self.estimator, "groups") else {}
        self.estimator_ = clone(self.estimator).fit(self._kept(table), y, **grouping)
        return self

    def predict(self, X: ArrayLike) -> Floats:
        """Predict the rows of `X`, which need not have the dropped columns."""
        check_is_fitted(self)
        return self.estimator_.predict(self._kept(X))

    def _kept(self, X: ArrayLike) -> pd.DataFrame:
        return pd.DataFrame(X).drop(columns=list(self.dropped_), errors="ignore")


def _reason(column: pd.Series, y: Floats) -> str | None:
    if (empty := column.isna().mean()) > _MOST_EMPTY_SHARE:
        return f"{empty:.0%} of its cells are empty, more than {_MOST_EMPTY_SHARE:.0%}"
    filled = column.dropna()
    counts = np.bincount(pd.factorize(filled)[0])
    if len(counts) == 1:
        return "it is constant"
    if pd.api.types.is_any_real_numeric_dtype(filled):
        x = filled.to_numpy(dtype=float)
        if x.std(ddof=1) < _LEAST_VARIATION * abs(x.mean()):
            variation = _rounded_down(x.std(ddof=1) / abs(x.mean()))
            return f"its coefficient of variation is {variation}, under {_LEAST_VARIATION}"
    elif (share := counts.max() / len(filled)) > _MOST_IN_ONE_CATEGORY:
        return f"one category holds {share:.1%} of rows, more than {_MOST_IN_ONE_CATEGORY:.0%}"
    elif len(counts) > _MOST_CATEGORIES_PER_ROW * len(filled):
        return f"it has {len(counts)} categories in {len(filled)} rows"
    if (importance := _importance(column, y)) < _LEAST_IMPORTANCE:
        return f"its importance (1 − p) is {_rounded_down(importance)}, under {_LEAST_IMPORTANCE}"
    return None


def _importance(column: pd.Series, y: Floats) -> float:
    """1 − p of the F-test of a line through a number, or of a mean for each level of a text."""
    filled = column.notna().to_numpy()
    column, y = column[filled], y[filled]
    codes, levels = pd.factorize(column)
    if len(levels) < 2 or np.ptp(y) == 0:
        return 0.0
    y = y - y.mean()
    if pd.api.types.is_any_real_numeric_dtype(column):
        x = column.to_numpy(dtype=float)
        x = x - x.mean()
        explained, terms = (x @ y) ** 2 / (x @ x), 1
    else:
        explained, terms = (np.bincount(codes, y) ** 2 / np.bincount(codes)).sum(), len(levels) - 1
    unexplained, residual_df = y @ y - explained, len(y) - terms - 1
    if residual_df < 1:
        return 0.0
    if unexplained <= 0:
        return 1.0
    return float(1 - fdtrc(terms, residual_df, explained / terms / (unexplained / residual_df)))


def _rounded_down(value: float) -> str:
    """Three decimals, rounded down so that a value just under a limit never prints as it."""
    return f"{np.floor(1000 * value) / 1000:.3f}"
