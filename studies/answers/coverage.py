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
from wrf.text import plain
from wrf.typing import Floats, Ints

_MAX_LEVELS = 12
"""The most values of a category, such as monitors, that `by_level` takes by each criterion."""
_FEW_VALUES = 4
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

    A censored row is judged by its censoring limit, and is NaN if its true value could lie on
    either side of the bound.
    """
    try:
        answer = predictor.predict(records.X)
    except InputError:
        return np.full(len(records), np.nan)
    upper, lower = answer.get("upper", np.inf), answer.get("lower", -np.inf)
    is_above, is_below = np.asarray(records.y > upper), np.asarray(records.y < lower)
    # The true value lies beyond the limit, so it may yet cross a bound that lies on that side.
    may_be_above = (records.censoring > 0) & ~is_above & ("upper" in answer)
    may_be_below = (records.censoring < 0) & ~is_below & ("lower" in answer)
    may_be_inside = ((records.censoring > 0) & is_below) | ((records.censoring < 0) & is_above)
    is_undecided = may_be_above | may_be_below | may_be_inside
    return np.where(np.isnan(upper - lower) | is_undecided, np.nan, ~(is_above | is_below))


def by_band(values: pd.Series, label: str, held: Floats) -> dict[str, Floats]:
    """Split `held`, the result of `within_bound`, by the tertiles of `values`.

    If there are only a few different values, each is a band of its own.
    """
    has_few_values = values.nunique() <= _FEW_VALUES
    bands = values if has_few_values else pd.qcut(values, 3, duplicates="drop")
    subsets = {}
    for _, band in values.groupby(bands, observed=True):
        ends = dict.fromkeys(plain(end, 5) for end in (band.min(), band.max()))
        subsets[f"{label} {' to '.join(ends)}"] = held[band.index]
    return subsets


def by_level(values: pd.Series, label: str, held: Floats) -> dict[str, Floats]:
    """Split `held` by the commonest values, and by the values at which the bound failed most."""
    misses = values[held == 0].value_counts()
    failing_levels = misses[misses > 1].index[:_MAX_LEVELS]
    levels = sorted({*values.value_counts().index[:_MAX_LEVELS], *failing_levels})
    return {f"{label} {level}": held[(values == level).to_numpy()] for level in levels}


def replay_coverage(
    records: Records, fit: Callable[[Records], Predictor], unknown: Sequence[str] = ()
) -> tuple[Floats, Ints]:
    """Forward-chaining validation: predict each fifth of the groups from the earlier fifths.

    The result is `within_bound` for every row, and the positions of the last fifth's rows. The
    `unknown` inputs are withheld from each prediction.
    """
    times = records.times
    without_unknown = replace(records, X=records.X.drop(columns=list(unknown)))
    held, latest_rows = np.full(len(records), np.nan), np.empty(0, dtype=int)
    for fold in np.array_split(np.arange(times.max() + 1), _REPLAY_FOLDS)[1:]:
        if len(fold):
            earlier_model = fit(records.take(np.flatnonzero(times < fold[0])))
            latest_rows = np.flatnonzero(np.isin(times, fold))
            held[latest_rows] = within_bound(earlier_model, without_unknown.take(latest_rows))
    return held, latest_rows


def coverage_table(subsets: dict[str, Floats]) -> pd.DataFrame:
    """A row for each named subset of the results of `within_bound`. The first is all rows."""
    rows = [(name, *pd.Series(held).agg(["count", "mean"])) for name, held in subsets.items()]
    return pd.DataFrame(rows, columns=["where", "rows", "coverage"]).astype({"rows": int})


def coverage_to_json(coverage: pd.DataFrame) -> list[dict[str, Any]]:
    """A `coverage_table` as plain values for JSON."""
    return json.loads(coverage.to_json(orient="records"))


def coverage_from_json(rows: list[dict[str, Any]]) -> pd.DataFrame:
    return pd.DataFrame(rows).astype({"coverage": float})


def describe_coverage(coverage: pd.DataFrame) -> list[str]:
    """A `coverage_table` in plain words: how often the 95% bound held, and where it did not."""
    (subset, rows, share), subsets = coverage.iloc[0], coverage.iloc[1:].dropna()
    if pd.isna(share):
        return ["There are too few records to check the 95% bound."]
    misses = round(rows * (1 - share))
    sentences = [
        f"The 95% bound was checked on {subset}. It held for {rows - misses:,} of {rows:,} "
        f"({_percent(share)}), and failed for {misses or 'none'}."
    ]
    if rows < _MIN_ROWS:
        sentences.append("That is too few to show that it holds 95 times in 100.")
    warnings = coverage_warnings(coverage, "It")
    if warnings or not misses or subsets.empty:
        return sentences + warnings
    subset, rows, share = subsets.loc[subsets["coverage"].idxmin()]
    if share >= 0.95:
        text = "It held at least 95% of the time in each subset of them that was checked."
        return [*sentences, text]
    weakest = f"{subset} ({_percent(share)} of {rows:,} rows)"
    return [*sentences, f"It held least often for {weakest}, which chance can explain."]


def _percent(share: float) -> str:
    """The share as a percentage, rounded down so that no failure is hidden."""
    return f"{np.floor(100 * share + 1e-6):.0f}%"


def coverage_warnings(
    coverage: pd.DataFrame, subject: str = "When it was checked, the 95% bound"
) -> list[str]:
    """A sentence on the parts of a `coverage_table` where the 95% bound held too seldom, if any."""
    warnings = []
    for index, subset, rows, share in coverage[["where", "rows", "coverage"]].dropna().itertuples():
        misses = round(rows * (1 - share))
        p_value = bdtrc(misses - 1, int(rows), 0.05)
        is_poor = share < _POOR_COVERAGE and misses > 1
        if is_poor or (share < _LOW_COVERAGE and p_value < _SIGNIFICANCE):
            where = f"for {subset} ({_percent(share)} of {rows:,} rows)"
            warnings.append(where if index else "overall")
    if not warnings:
        return []
    there = "" if "overall" in warnings else " there"
    return [f"{subject} held too seldom {', and '.join(warnings)}. Allow a further margin{there}."]
