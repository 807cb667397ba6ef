"""Whether a model's error really differs from a baseline's, from repeated cross-validation."""

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from wrf.errors import InputError

CONFIDENCE = 0.95
"""The confidence level of each interval.

It is not corrected for multiple comparisons, so adding a model changes no other model's verdict.
"""
MEAN = "mean"
"""The column name of the model that ignores the inputs and predicts the training mean."""

_RELATIVE_TOLERANCE = 1e-9  # A smaller share of the baseline's error is only rounding error.


def verdicts(errors: pd.DataFrame, baseline: str, folds: int) -> pd.DataFrame:
    """Compare each model with a baseline, from their errors in repeated cross-validation.

    `errors` has a row for each of the `folds` folds of each repeat, and a column for each model.
    Two of the columns are the `baseline` and `mean`.

    The result has each model's mean `difference` from the baseline, the interval `low` to `high`,
    whether it detectably `beats_mean`, and the `verdict`. If the target is pure noise, any heavily
    regularised model beats a forest without learning anything. So "better" needs `beats_mean` too.

    >>> errors = pd.DataFrame({"rf": [2.0, 2.2, 1.9, 2.1], "new": [1.5, 1.6, 1.5, 1.7], "mean": 4})
    >>> verdicts(errors, "rf", folds=4).loc["new", "verdict"]
    'better'
    """
    if missing_columns := [name for name in (baseline, MEAN) if name not in errors]:
        raise InputError(f"The errors have no column named {missing_columns[0]!r}.")
    if not 2 <= folds <= len(errors):
        raise InputError(f"Cannot judge {len(errors)} errors per model from {folds} folds.")
    table = _intervals(errors, baseline, folds)
    tolerance = _RELATIVE_TOLERANCE * errors[baseline].mean()
    table["beats_mean"] = _intervals(errors, MEAN, folds)["high"] < -tolerance
    table["verdict"] = np.select(
        [(table["high"] < -tolerance) & table["beats_mean"], table["low"] > tolerance],
        ["better", "worse"],
        "no detectable difference",
    )
    return table


def _intervals(errors: pd.DataFrame, reference: str, fold_count: int) -> pd.DataFrame:
    """Each model's mean error less that of the model `reference`, with its confidence interval."""
    differences = errors.sub(errors[reference], axis=0)
    mean, count = differences.mean(), differences.count()
    # The corrected resampled t-test. Repeats reuse the same rows, so the term 1/fold_count does not
    # shrink with more repeats. Nadeau and Bengio (2003) have 1/(fold_count − 1) there, which gives
    # slightly wider intervals: see docs/benchmarks.md.
    standard_error = differences.std() * np.sqrt(1 / count + 1 / fold_count)
    margin = standard_error * stdtrit(count - 1, (1 + CONFIDENCE) / 2)
    return pd.DataFrame({"difference": mean, "low": mean - margin, "high": mean + margin})
