"""Coverage: how often the 95% bound holds on rows that the model has not seen."""

import json
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import bdtr

from studies.records.records import Records
from studies.spec.study import Predictor
from wrf.errors import InputError
from wrf.text import number_text
from wrf.typing import Floats, Ints

_MAX_LEVELS_CHECKED = 12
"""`by_level` takes up to this many of the commonest values, and as many that failed most."""
_FEW_VALUES = 4
"""`by_band` gives each value a band of its own if there are no more than this many."""
_REPLAY_FOLDS = 5
_MIN_ROWS = 20
"""Fewer rows cannot show that a bound holds 95 times in 100."""
_WARN_BELOW = 0.87
"""Coverage below this gets a warning as soon as two rows fail."""
_TEST_BELOW = 0.93
"""Coverage below this gets a warning if a binomial test also rejects 95%."""
_SIGNIFICANCE = 0.05
"""The level of that one-sided test."""


def within_bound(predictor: Predictor, records: Records) -> Floats:
    """Per row, 1 if the 95% bound holds, 0 if not, and NaN if the predictor gives no bound.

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


def by_band(values: pd.Series, column_name: str, held: Floats) -> dict[str, Floats]:
    """Split `held`, the result of `within_bound`, by the tertiles of `values` (indexed from 0)."""
    has_few_values = values.nunique() <= _FEW_VALUES
    bands = values if has_few_values else pd.qcut(values, 3, duplicates="drop")
    subsets = {}
    for _, band in values.groupby(bands, observed=True):
        ends = dict.fromkeys(number_text(end, 5) for end in (band.min(), band.max()))
        subsets[f"{column_name} {' to '.join(ends)}"] = held[band.index]
    return subsets


def by_level(values: pd.Series, column_name: str, held: Floats) -> dict[str, Floats]:
    """Split `held` by the commonest values, and by those at which the bound failed most."""
    miss_counts = values[held == 0].value_counts()
    failing_levels = miss_counts[miss_counts > 1].index[:_MAX_LEVELS_CHECKED]
    levels = sorted({*values.value_counts().index[:_MAX_LEVELS_CHECKED], *failing_levels})
    return {f"{column_name} {level}": held[(values == level).to_numpy()] for level in levels}


def replay_coverage(
    records: Records, fit: Callable[[Records], Predictor], withheld_inputs: Sequence[str] = ()
) -> tuple[Floats, Ints]:
    """Forward-chaining validation: predict each fifth of the groups from the earlier fifths.

    The result is `within_bound` for every row, and the positions of the last fifth's rows. The
    `withheld_inputs` are used in fitting, but not in predicting.
    """
    group_ranks = records.times  # each row's group, numbered in order of time
    to_predict = replace(records, X=records.X.drop(columns=list(withheld_inputs)))
    held, fold_rows = np.full(len(records), np.nan), np.empty(0, dtype=int)
    for fold_ranks in np.array_split(np.arange(group_ranks.max() + 1), _REPLAY_FOLDS)[1:]:
        if len(fold_ranks):
            earlier_model = fit(records.take(np.flatnonzero(group_ranks < fold_ranks[0])))
            fold_rows = np.flatnonzero(np.isin(group_ranks, fold_ranks))
            held[fold_rows] = within_bound(earlier_model, to_predict.take(fold_rows))
    return held, fold_rows


def coverage_table(subsets: dict[str, Floats]) -> pd.DataFrame:
    """A row for each named subset of the results of `within_bound`. Give the whole set first."""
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
    may_be_chance = _p_value(row_count, share) >= _SIGNIFICANCE
    remark = ", which chance can explain" if may_be_chance else ""
    return [*sentences, f"It held least often for {weakest}{remark}."]


def _p_value(row_count: int, share: float) -> float:
    """The probability that a true 95% bound holds for this share of the rows, or less."""
    return float(bdtr(round(row_count * share), int(row_count), 0.95))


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
        is_poor = share < _WARN_BELOW and miss_count > 1
        if is_poor or (share < _TEST_BELOW and _p_value(row_count, share) < _SIGNIFICANCE):
            where = f"for {subset} ({_percent(share)} of {row_count:,} rows)"
            phrases.append("overall" if index == 0 else where)
    if not phrases:
        return []
    there = "" if "overall" in phrases else " there"
    return [f"{subject} held too seldom {', and '.join(phrases)}. Allow a further margin{there}."]
