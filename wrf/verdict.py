"""Whether a model's error really differs from a baseline's, from repeated cross-validation."""

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from wrf.errors import InputError

CONFIDENCE = 0.95
"""The level of each interval on its own, so that no verdict depends on the other models."""
MEAN = "mean"
"""The column of the predictor that ignores the inputs and gives the training mean."""

_ROUNDING = 1e-9


def verdicts(errors: pd.DataFrame, baseline: str, folds: int) -> pd.DataFrame:
    """Compare each model with a baseline, from their errors in repeated cross-validation.

    `errors` has a row for each of the `folds` folds of each repeat, and a column for each model.
    Two of the columns are the `baseline` and `mean`.

    The result has each model's mean `difference` from the baseline, the interval `low` to `high`,
    whether it detectably `beats_mean`, and the `verdict`. On noise, any cautious model has less
    error than a forest, though it has learned nothing. So "better" needs `beats_mean` too.

    >>> errors = pd.DataFrame({"rf": [2.0, 2.2, 1.9, 2.1], "new": [1.5, 1.6, 1.5, 1.7], "mean": 4})
    >>> verdicts(errors, "rf", folds=4).loc["new", "verdict"]
    'better'
    """
    if absent := [name for name in (baseline, MEAN) if name not in errors]:
        raise InputError(f"The errors have no column named {absent[0]!r}.")
    if not 2 <= folds <= len(errors):
        raise InputError(f"Cannot judge {len(errors)} errors per model from {folds} folds.")
    table = _intervals(errors, baseline, folds)
    rounding = _ROUNDING * errors[baseline].mean()
    table["beats_mean"] = _intervals(errors, MEAN, folds)["high"] < -rounding
    table["verdict"] = np.select(
        [(table["high"] < -rounding) & table["beats_mean"], table["low"] > rounding],
        ["better", "worse"],
        "no detectable difference",
    )
    return table


def _intervals(errors: pd.DataFrame, reference: str, folds: int) -> pd.DataFrame:
    differences = errors.sub(errors[reference], axis=0)
    mean, count = differences.mean(), differences.count()
    # Repeats reuse the same rows, so they never remove the second term. Nadeau and Bengio (2003)
    # have 1/(folds − 1) there, which is a little more cautious: see docs/benchmarks.md.
    standard_error = differences.std() * np.sqrt(1 / count + 1 / folds)
    margin = standard_error * stdtrit(count - 1, (1 + CONFIDENCE) / 2)
    return pd.DataFrame({"difference": mean, "low": mean - margin, "high": mean + margin})
