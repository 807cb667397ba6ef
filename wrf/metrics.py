"""Scores of predictions, and the ranking of models by those scores."""

import math
import re
import unicodedata

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from wrf.errors import InputError
from wrf.typing import Floats

HIGHER_IS_BETTER = {"r2": True, "rmse": False, "mae": False, "vaf": True, "a20": True, "r": True}


def rmse(y: ArrayLike, predicted: ArrayLike) -> float:
    """The root mean squared error of the `predicted` values, in the unit of the measured `y`.

    >>> rmse([10, 20], [13, 17])
    3.0
    """
    y, predicted = _paired(y, predicted)
    return math.sqrt(np.mean((y - predicted) ** 2))


def score(y: ArrayLike, predicted: ArrayLike) -> dict[str, float]:
    """Six scores of the `predicted` values against the measured `y`.

    They are `r2`, `rmse`, `mae`, `vaf` (variance accounted for, %), `a20` (the share of
    measurements within 20% of their prediction) and `r` (Pearson's). A score that is undefined,
    such as R² of a constant target, is NaN.

    >>> score([1, 2, 3], [1, 2, 4])["r2"]
    0.5
    """
    y, predicted = _paired(y, predicted)
    errors = y - predicted
    variance = _variance(y)
    covariance = np.mean((y - y.mean()) * (predicted - predicted.mean()))
    # y/ŷ in [0.8, 1.2], without dividing by zero, and with room for rounding at the ends.
    is_within_20_percent = np.abs(errors) <= (0.2 + 1e-12) * np.abs(predicted)
    return {
        "r2": float(1 - np.mean(errors**2) / variance),
        "rmse": rmse(y, predicted),
        "mae": float(np.abs(errors).mean()),
        "vaf": float(100 * (1 - errors.var() / variance)),
        "a20": float(is_within_20_percent.mean()),
        "r": float(np.clip(covariance / math.sqrt(variance * _variance(predicted)), -1, 1)),
    }


def rank_scores(table: pd.DataFrame) -> pd.DataFrame:
    """The ranking of Zorlu et al. (2008): on each metric, the best of n models scores n.

    The next best value scores n - 1, and so on. Equal values score the same.

    `table` is models × metrics. A column's name must hold its metric, as `rmse`, `test_RMSE` and
    `("train", "R²")` do. Values are ranked as given, so round them as they will be printed. An
    undefined value ranks last.

    >>> rank_scores(pd.DataFrame({"rmse": [0.3, 0.1, 0.1]}))["rmse"].tolist()
    [2, 3, 3]
    """
    signs = [-1 if HIGHER_IS_BETTER[_metric_in(name)] else 1 for name in table.columns]
    ranks = (table.astype(float) * signs).rank(method="dense", na_option="bottom")
    return (len(table) + 1 - ranks).astype(int)


def _metric_in(column_name: object) -> str:
    """The first metric that the name holds as a word. `R²` and `R^2` are read as `r2`."""
    text = unicodedata.normalize("NFKC", str(column_name)).lower()
    text = text.replace("r^", "r").replace("a-20", "a20")
    for word in re.findall(r"[a-z0-9]+", text):
        if word in HIGHER_IS_BETTER:
            return word
    metrics = ", ".join(HIGHER_IS_BETTER)
    raise InputError(f"Cannot rank {column_name!r}: it names none of {metrics}.")


def _paired(y: ArrayLike, predicted: ArrayLike) -> tuple[Floats, Floats]:
    y, predicted = np.asarray(y, dtype=float).ravel(), np.asarray(predicted, dtype=float).ravel()
    if len(y) != len(predicted) or not len(y):
        raise InputError(f"Cannot score {len(predicted)} predictions of {len(y)} measurements.")
    return y, predicted


def _variance(values: Floats) -> float:
    """The variance, or NaN for constant values, so that a score that divides by it is NaN."""
    return float(values.var()) if np.ptp(values) > 0 else math.nan
