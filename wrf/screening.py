"""Dropping inputs that are mostly empty, barely vary, or show no relation to the target."""

from collections.abc import Hashable
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.special import fdtrc
from sklearn.base import BaseEstimator, RegressorMixin, clone
from sklearn.utils.validation import check_is_fitted, has_fit_parameter

from wrf.data.arrays import Floats

_MOST_EMPTY = 0.7
_MOST_IN_ONE_CATEGORY = 0.9
_MOST_CATEGORIES = 0.95
_LEAST_VARIATION = 0.1
_LEAST_IMPORTANCE = 0.95


def screen(X: Any, y: Any) -> dict[Hashable, str]:
    """The inputs to drop, each with the first rule that it fails.

    >>> screen(pd.DataFrame({"a": [1, 2, 3, 4], "b": 7}), [2, 4, 6, 8])
    {'b': 'it is constant'}
    """
    y = np.asarray(y, dtype=float)
    return {name: why for name, column in pd.DataFrame(X).items() if (why := _reason(column, y))}


class Screened(RegressorMixin, BaseEstimator):
    """Fits `estimator` to the inputs that pass screening on the training rows.

    `dropped_` holds the others, with reasons. If no input passes, none is dropped.
    """

    def __init__(self, estimator: Any) -> None:
        self.estimator = estimator

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        X = pd.DataFrame(X)
        dropped = screen(X, y)
        self.dropped_ = dropped if len(dropped) < X.shape[1] else {}
        grouping = {"groups": groups} if has_fit_parameter(self.estimator, "groups") else {}
        self.estimator_ = clone(self.estimator).fit(self._kept(X), y, **grouping)
        return self

    def predict(self, X: Any) -> Floats:
        check_is_fitted(self)
        return self.estimator_.predict(self._kept(X))

    def _kept(self, X: Any) -> pd.DataFrame:
        return pd.DataFrame(X).drop(columns=list(self.dropped_), errors="ignore")


def _reason(column: pd.Series, y: Floats) -> str | None:
    filled = column.notna().to_numpy()
    if (empty := np.mean(~filled)) > _MOST_EMPTY:
        return f"{empty:.0%} of its cells are empty, more than {_MOST_EMPTY:.0%}"
    column, y = column[filled], y[filled]
    codes, levels = pd.factorize(column)
    if len(levels) == 1:
        return "it is constant"
    if pd.api.types.is_any_real_numeric_dtype(column):
        x = column.to_numpy(dtype=float)
        if x.std(ddof=1) < _LEAST_VARIATION * abs(x.mean()):
            variation = _rounded_down(x.std(ddof=1) / abs(x.mean()))
            return f"its coefficient of variation is {variation}, under {_LEAST_VARIATION}"
        x = x - x.mean()
        explained, terms = (x @ (y - y.mean())) ** 2 / (x @ x), 1
    else:
        counts = np.bincount(codes)
        if (share := counts.max() / len(y)) > _MOST_IN_ONE_CATEGORY:
            return f"one category holds {share:.1%} of rows, more than {_MOST_IN_ONE_CATEGORY:.0%}"
        if len(levels) > _MOST_CATEGORIES * len(y):
            return f"it has {len(levels)} categories in {len(y)} rows"
        explained, terms = (np.bincount(codes, y - y.mean()) ** 2 / counts).sum(), len(levels) - 1
    if (importance := _importance(explained, terms, y)) < _LEAST_IMPORTANCE:
        return f"its importance (1 − p) is {_rounded_down(importance)}, under {_LEAST_IMPORTANCE}"
    return None


def _importance(explained: float, terms: int, y: Floats) -> float:
    """1 − p of the F-test of a fit with `terms` terms and this explained sum of squares."""
    total, spare = y.var() * len(y), len(y) - terms - 1
    if spare < 1 or np.ptp(y) == 0:
        return 0.0
    if explained >= total:
        return 1.0
    return float(1 - fdtrc(terms, spare, explained / terms / ((total - explained) / spare)))


def _rounded_down(value: float) -> str:
    """So that a value just under a limit is not printed as the limit."""
    return f"{np.floor(1000 * value) / 1000:.3f}"
