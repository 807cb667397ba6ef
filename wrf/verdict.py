"""Whether a model's error really differs from a baseline's, from repeated cross-validation."""

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from wrf.errors import InputError

CONFIDENCE = 0.95
"""For all the intervals of one comparison together."""
MEAN = "mean"
"""The column of the predictor that ignores the inputs and gives the training mean."""

_ROUNDING = 1e-9


def verdicts(errors: pd.DataFrame, baseline: str, folds: int) -> pd.DataFrame:
    """Compare the columns of `errors` (a row per fold of repeated CV) with `baseline`.

    Each column gets a row: its mean `difference` from the baseline, the interval `low` to `high`,
    whether it detectably `beats_mean`, and the `verdict`. On noise, any cautious model has less
    error than a forest, though it has learned nothing. So "better" needs `beats_mean` too.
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
    # Nadeau and Bengio (2003): folds share training rows, so repeats never remove the second term.
    spread = differences.std() * np.sqrt(1 / count + 1 / (folds - 1))
    tail = (1 - CONFIDENCE) / 2 / max(errors.shape[1] - 1, 1)  # Bonferroni
    margin = spread * stdtrit(count - 1, 1 - tail)
    return pd.DataFrame({"difference": mean, "low": mean - margin, "high": mean + margin})
