"""Coverage: how often the 95% bound holds on rows that the model has not seen."""

import json
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import bdtrc

from studies.records.records import Records
from studies.spec.study import Predictor
from wrf.errors import InputError
from wrf.text import number_text
from wrf.typing import Floats, Ints

_MAX_LEVELS = 12
"""`by_level` takes up to this many of the commonest values, and as many that failed most."""
_FEW_VALUES = 4
"""`by_band` gives each value a band of its own if there are no more than this many."""
_REPLAY_FOLDS = 5
_MIN_ROWS = 20
"""Fewer rows cannot show that a bound holds 95 times in 100."""
_POOR_COVERAGE = 0.87
"""Coverage below this gets a warning as soon as two rows fail."""
_LOW_COVERAGE = 0.93
"""Coverage below this gets a warning if a binomial test also rejects 95%."""
_SIGNIFICANCE = 0.05
"""The level of that one-sided test."""


def within_bound(predictor: Predictor, records: Records) -> Floats:
    """Per row, 1 if the 95% bound holds, 0 if not, and NaN if there is none.

    A censored row's true value lies above its recorded one (censoring +1) or below it (−1). Such a
    row is NaN if the true value could lie on either side of the bound.
    """
    try:
        answer = predictor.predict(records.X)
    except InputError:
        return np.full(len(records), np.nan)
    upper, lower = answer.get("upper", np.inf), answer.get("lower", -np.inf)
    is_above, is_below = np.asarray(records.y > upper), np.asarray(records.y < lower)
    may_be_above = (records.censoring > 0) & ~is_above & ("upper" in answer)
    may_be_below = (records.censoring < 0) & ~is_below & ("lower" in answer)
    may_be_inside = ((records.censoring > 0) & is_below) | ((records.censoring < 0) & is_above)
    is_undecided = may_be_above | may_be_below | may_be_inside
    return np.where(np.isnan(upper - lower) | is_undecided, np.nan, ~(is_above | is_below))


def by_band(values: pd.Series, label: str, outcomes: Floats) -> dict[str, Floats]:
    """Split `outcomes`, the result of `within_bound`, by the tertiles of `values`."""
    has_few_values = values.nunique() <= _FEW_VALUES
    bands = values if has_few_values else pd.qcut(values, 3, duplicates="drop")
    subsets = {}
    for _, band in values.groupby(bands, observed=True):
        ends = dict.fromkeys(number_text(end, 5) for end in (band.min(), band.max()))
        subsets[f"{label} {' to '.join(ends)}"] = outcomes[band.index]
    return subsets


def by_level(values: pd.Series, label: str, outcomes: Floats) -> dict[str, Floats]:
    """Split `outcomes` by the commonest values, and by those at which the bound failed most."""
    miss_counts = values[outcomes == 0].value_counts()
    failing_levels = miss_counts[miss_counts > 1].index[:_MAX_LEVELS]
    levels = sorted({*values.value_counts().index[:_MAX_LEVELS], *failing_levels})
    return {f"{label} {level}": outcomes[(values == level).to_numpy()] for level in levels}


def replay_coverage(
    records: Records, fit: Callable[[Records], Predictor], withheld_inputs: Sequence[str] = ()
) -> tuple[Floats, Ints]:
    """Forward-chaining validation: predict each fifth of the groups from the earlier fifths.

    The result is `within_bound` for every row, and the positions of the last fifth's rows. The
    `withheld_inputs` are used in fitting, but not in predicting.
    """
    times = records.times
    to_predict = replace(records, X=records.X.drop(columns=list(withheld_inputs)))
    outcomes, fold_indices = np.full(len(records), np.nan), np.empty(0, dtype=int)
    for fold_times in np.array_split(np.arange(times.max() + 1), _REPLAY_FOLDS)[1:]:
        if len(fold_times):
            earlier_model = fit(records.take(np.flatnonzero(times < fold_times[0])))
            fold_indices = np.flatnonzero(np.isin(times, fold_times))
            outcomes[fold_indices] = within_bound(earlier_model, to_predict.take(fold_indices))
    return outcomes, fold_indices


def coverage_table(subsets: dict[str, Floats]) -> pd.DataFrame:
    """A row for each named subset of the results of `within_bound`. The first is all rows."""
    rows = [(name, *pd.Series(each).agg(["count", "mean"])) for name, each in subsets.items()]
    return pd.DataFrame(rows, columns=["where", "rows", "coverage"]).astype({"rows": int})


def coverage_to_json(coverage: pd.DataFrame) -> list[dict[str, Any]]:
    """A `coverage_table` as plain values for JSON."""
    return json.loads(coverage.to_json(orient="records"))


def coverage_from_json(rows: list[dict[str, Any]]) -> pd.DataFrame:
    return pd.DataFrame(rows).astype({"coverage": float})


def describe_coverage(coverage: pd.DataFrame) -> list[str]:
    """A `coverage_table` in plain words: how often the 95% bound held, and where it did not."""
    subset, row_count, share = coverage.iloc[0]
    subsets = coverage.iloc[1:].dropna()
    if pd.isna(share):
        return ["There are too few records to check the 95% bound."]
    miss_count = round(row_count * (1 - share))
    sentences = [
        f"The 95% bound was checked on {subset}. It held for {row_count - miss_count:,} of "
        f"{row_count:,} ({_percent(share)}), and failed for {miss_count or 'none'}."
    ]
    if row_count < _MIN_ROWS:
        sentences.append("That is too few to show that it holds 95 times in 100.")
    warnings = coverage_warnings(coverage, "It")
    if warnings or not miss_count or subsets.empty:
        return sentences + warnings
    subset, row_count, share = subsets.loc[subsets["coverage"].idxmin()]
    if share >= 0.95:
        text = "It held at least 95% of the time in each subset of them that was checked."
        return [*sentences, text]
    weakest = f"{subset} ({_percent(share)} of {row_count:,} rows)"
    return [*sentences, f"It held least often for {weakest}, which chance can explain."]


def _percent(share: float) -> str:
    """The share as a percentage, rounded down so that no failure is hidden."""
    return f"{np.floor(100 * share + 1e-6):.0f}%"


def coverage_warnings(
    coverage: pd.DataFrame, subject: str = "When it was checked, the 95% bound"
) -> list[str]:
    """A sentence on the parts of a `coverage_table` where the 95% bound held too seldom, if any."""
    phrases = []
    checked_subsets = coverage[["where", "rows", "coverage"]].dropna()
    for index, subset, row_count, share in checked_subsets.itertuples():
        miss_count = round(row_count * (1 - share))
        p_value = bdtrc(miss_count - 1, int(row_count), 0.05)
        is_poor = share < _POOR_COVERAGE and miss_count > 1
        if is_poor or (share < _LOW_COVERAGE and p_value < _SIGNIFICANCE):
            where = f"for {subset} ({_percent(share)} of {row_count:,} rows)"
            phrases.append("overall" if index == 0 else where)
    if not phrases:
        return []
    there = "" if "overall" in phrases else " there"
    return [f"{subject} held too seldom {', and '.join(phrases)}. Allow a further margin{there}."]
