"""Dropping inputs that are mostly empty, barely vary, or show no relation to the target."""

from collections.abc import Hashable
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import fdtrc
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils.validation import check_is_fitted

from wrf.data.estimators import fit_clone
from wrf.errors import InputError
from wrf.typing import Floats, Regressor

# An input is dropped if it is beyond any of these limits.
_MAX_MISSING_SHARE = 0.7
_MAX_SHARE_IN_ONE_CATEGORY = 0.9
_MAX_CATEGORIES_PER_ROW = 0.95  # Categories ÷ filled rows. Near 1, the column is an identifier.
_MIN_COEFFICIENT_OF_VARIATION = 0.1
_MIN_IMPORTANCE = 0.95  # Importance is 1 − p of an F-test against the target.


def screen(X: ArrayLike, y: ArrayLike) -> dict[Hashable, str]:
    """The inputs of `X` that screening drops, each with the first test that it fails.

    `X` may hold text and empty cells, and `y` is the target. An input fails if it is mostly empty,
    barely varies, has a category for nearly every row, or shows no relation to `y` in an F-test.

    >>> screen(pd.DataFrame({"a": [1, 2, 3, 4], "b": 7}), [2, 4, 6, 8])
    {'b': 'it is constant'}
    """
    y = np.asarray(y, dtype=float)
    reasons = {name: _reason_to_drop(column, y) for name, column in pd.DataFrame(X).items()}
    return {name: reason for name, reason in reasons.items() if reason}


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
        self._columns = table.columns
        dropped = screen(table, y)
        self.dropped_ = dropped if len(dropped) < table.shape[1] else {}
        self.estimator_ = fit_clone(self.estimator, self._without_dropped(table), y, groups)
        return self

    def predict(self, X: ArrayLike) -> Floats:
        """Predict the rows of `X`, which has all the training columns or only those that passed."""
        check_is_fitted(self)
        table = pd.DataFrame(X)
        if not isinstance(X, pd.DataFrame):
            # An array has no names, so its width tells whether it has the dropped columns.
            passed_columns = self._columns.drop(list(self.dropped_))
            if table.shape[1] not in (len(self._columns), len(passed_columns)):
                raise InputError(
                    f"X has {table.shape[1]} columns. Give the {len(self._columns)} that the model "
                    f"was fitted on, or the {len(passed_columns)} that passed screening."
                )
            has_all_columns = table.shape[1] == len(self._columns)
            table.columns = self._columns if has_all_columns else passed_columns
        return self.estimator_.predict(self._without_dropped(table))

    def _without_dropped(self, table: pd.DataFrame) -> pd.DataFrame:
        return table.drop(columns=list(self.dropped_), errors="ignore")


def _reason_to_drop(column: pd.Series, y: Floats) -> str | None:
    if (missing_share := column.isna().mean()) > _MAX_MISSING_SHARE:
        return f"{missing_share:.0%} of its cells are empty, more than {_MAX_MISSING_SHARE:.0%}"
    values = column.dropna()
    counts = np.bincount(pd.factorize(values)[0])  # of the rows with each distinct value
    if len(counts) == 1:
        return "it is constant"
    if pd.api.types.is_any_real_numeric_dtype(values):
        x = values.to_numpy(dtype=float)
        if x.std(ddof=1) < _MIN_COEFFICIENT_OF_VARIATION * abs(x.mean()):
            variation = _rounded_down_text(x.std(ddof=1) / abs(x.mean()))
            limit = _MIN_COEFFICIENT_OF_VARIATION
            return f"its coefficient of variation is {variation}, under {limit}"
    elif (share := counts.max() / len(values)) > _MAX_SHARE_IN_ONE_CATEGORY:
        return f"one category holds {share:.1%} of rows, more than {_MAX_SHARE_IN_ONE_CATEGORY:.0%}"
    elif len(counts) > _MAX_CATEGORIES_PER_ROW * len(values):
        return f"it has {len(counts)} categories in {len(values)} rows"
    if (importance := _importance(column, y)) < _MIN_IMPORTANCE:
        importance_text = _rounded_down_text(importance)
        return f"its importance (1 − p) is {importance_text}, under {_MIN_IMPORTANCE}"
    return None


def _importance(column: pd.Series, y: Floats) -> float:
    """1 − p of an F-test: simple regression for a numeric column, one-way ANOVA for any other."""
    is_filled = column.notna().to_numpy()
    column, y = column[is_filled], y[is_filled]
    codes, categories = pd.factorize(column)
    if len(categories) < 2 or np.ptp(y) == 0:
        return 0.0
    y = y - y.mean()
    if pd.api.types.is_any_real_numeric_dtype(column):
        x = column.to_numpy(dtype=float)
        x = x - x.mean()
        explained, model_df = (x @ y) ** 2 / (x @ x), 1
    else:
        explained = (np.bincount(codes, y) ** 2 / np.bincount(codes)).sum()
        model_df = len(categories) - 1
    unexplained, residual_df = y @ y - explained, len(y) - model_df - 1
    if residual_df < 1:
        return 0.0
    if unexplained <= 0:
        return 1.0
    f_statistic = explained / model_df / (unexplained / residual_df)
    return float(1 - fdtrc(model_df, residual_df, f_statistic))


def _rounded_down_text(value: float) -> str:
    """Three decimals, rounded down so that a value just under a limit prints as under it."""
    return f"{np.floor(1000 * value) / 1000:.3f}"
