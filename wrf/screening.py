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

_MOST_EMPTY = 0.7
_MOST_IN_ONE_CATEGORY = 0.9
_MOST_CATEGORIES = 0.95
_LEAST_VARIATION = 0.1
_LEAST_IMPORTANCE = 0.95


def screen(X: ArrayLike, y: ArrayLike) -> dict[Hashable, str]:
    """The inputs that the published screening drops.

    Parameters
    ----------
    X, y
        The inputs, which may hold text and empty cells, and the target.

    Returns
    -------
    Each input to drop → the first rule that it fails.

    Examples
    --------
    >>> screen(pd.DataFrame({"a": [1, 2, 3, 4], "b": 7}), [2, 4, 6, 8])
    {'b': 'it is constant'}
    """
    y = np.asarray(y, dtype=float)
    return {name: why for name, column in pd.DataFrame(X).items() if (why := _reason(column, y))}


def importances(X: ArrayLike, y: ArrayLike) -> pd.Series:
    """Each input's importance for screening, whether or not another rule drops it.

    Parameters
    ----------
    X, y
        The inputs, which may hold text and empty cells, and the target.

    Returns
    -------
    For each column, 1 − p of its F-test against the target; 0 where no test is possible.

    Examples
    --------
    >>> importances(pd.DataFrame({"a": [1, 2, 3, 4], "b": 7}), [2, 4, 6, 8]).tolist()
    [1.0, 0.0]
    """
    y = np.asarray(y, dtype=float)
    return pd.Series({name: _importance(column, y) for name, column in pd.DataFrame(X).items()})


class Screened(RegressorMixin, BaseEstimator):
    """Fits a model to the inputs that pass screening on the training rows.

    Parameters
    ----------
    estimator
        An unfitted scikit-learn regressor.

    Attributes
    ----------
    dropped_
        Each other input → why it was dropped. If no input passes, none is dropped.

    Examples
    --------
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
        """Screen the inputs, and fit a copy of the estimator to those that pass.

        Parameters
        ----------
        X, y
            The inputs and the target.
        groups
            A label for each row, which is passed on if the estimator takes it.
        """
        table = pd.DataFrame(X)
        dropped = screen(table, y)
        self.dropped_ = dropped if len(dropped) < table.shape[1] else {}
        grouping = {"groups": groups} if has_fit_parameter(self.estimator, "groups") else {}
        self.estimator_ = clone(self.estimator).fit(self._kept(table), y, **grouping)
        return self

    def predict(self, X: ArrayLike) -> Floats:
        """Predict from the inputs that passed.

        Parameters
        ----------
        X
            Rows with the training columns. The dropped ones may be left out.

        Returns
        -------
        The expected target of each row.
        """
        check_is_fitted(self)
        return self.estimator_.predict(self._kept(X))

    def _kept(self, X: ArrayLike) -> pd.DataFrame:
        return pd.DataFrame(X).drop(columns=list(self.dropped_), errors="ignore")


def _reason(column: pd.Series, y: Floats) -> str | None:
    if (empty := column.isna().mean()) > _MOST_EMPTY:
        return f"{empty:.0%} of its cells are empty, more than {_MOST_EMPTY:.0%}"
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
    elif len(counts) > _MOST_CATEGORIES * len(filled):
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
    unexplained, spare = y @ y - explained, len(y) - terms - 1
    if spare < 1:
        return 0.0
    if unexplained <= 0:
        return 1.0
    return float(1 - fdtrc(terms, spare, explained / terms / (unexplained / spare)))


def _rounded_down(value: float) -> str:
    """So that a value just under a limit is not printed as the limit."""
    return f"{np.floor(1000 * value) / 1000:.3f}"
