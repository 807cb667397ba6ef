"""Tests on values for target leakage: a column that was worked out from the result, or with it.

`y` is the target. `causes` are the values of the recognised inputs, such as distance and charge. A
*direction* is one of the three components that a seismograph records. A *group* is the rows of one
blast or mix.
"""

from collections.abc import Mapping, Sequence
from itertools import combinations
from typing import Literal

import numpy as np
import pandas as pd

from wrf.typing import Bools, Floats, Ints

TOO_CLOSE = "follows the target too closely to have been known beforehand"
"""One reason, as the user sees it, why a column is not an input."""

_MIN_ROWS_TO_COMPARE = 4  # Fewer rows, or fewer different values, may agree by chance.
_MIN_ROWS_TO_CORRELATE = 12  # Fewer rows may follow the target closely by chance.
_MAX_ROWS_EXAMINED = 500  # Searches through combinations of columns use only so many rows.
_MAX_CLASSES = 6  # A column that grades the target, as low, medium or high, has at most so many.
_MIN_ROWS_FOR_CLASSES = 20
_MAX_PARTS_OF_MEAN = 12  # The most columns of specimens that one column may be the mean of.
_MAX_DIRECTION_CANDIDATES = 6  # The most columns among which the three directions are sought.
_MIN_AGREEING_FRACTION = 0.9  # Of the rows. The others may be typos.
_MAX_LEVELS_PER_ROW = 0.75  # A column of group means repeats, so has fewer values than rows.
_REPLICATE_TOLERANCE = 0.3  # Repeated measurements usually lie within this fraction of their mean.

# A column is suspected of leaking if it explains these fractions of the target's variance (R²):
_R2_ALONE = 0.99  # by itself;
_R2_ALONE_WITH_LAW = 0.95  # by itself, where the target follows a law of the causes;
_R2_OF_RESIDUALS = 0.98  # of what the causes leave unexplained.

# The correlations (Pearson's r) above which a column may be:
_R_OF_RESULT = 0.8  # another result;
_R_OF_DIRECTION = 0.7  # one direction of the target;
_R_WITHIN_GROUPS = 0.6  # measured with the target, if its r with it within groups is over this
_R_WITH_CAUSE = 0.5  # and its |r| with some cause within groups is over this.

# A *shortfall* is 1 − |rank correlation|. A column compares the target with a reference, such as a
# limit, if its shortfall with their difference or ratio is under both of these:
_MAX_SHORTFALL = 0.01
_MAX_SHORTFALL_RATIO = 0.2  # times its shortfall with the target itself


def find_leaks(
    y: Floats, columns: Mapping[str, np.ndarray], causes: Sequence[Floats], has_law: bool
) -> dict[str, str]:
    """Column → how it gives `y` away.

    `has_law` means that the target follows a known law of the `causes`, as vibration does. They
    then explain most of its variance, and no other true input could explain nearly all of it.
    """
    if len(np.unique(y)) < 2:
        return {}
    numeric = {name: values for name, values in columns.items() if values.dtype == float}
    leaks = {}
    for name, values in columns.items():
        if name in numeric and _is_multiple(values, y):
            leaks[name] = "the target again"
        elif name in numeric and _is_mean_or_maximum(values, y):
            leaks[name] = "the target's mean or maximum over several rows"
        elif name in numeric and _predicts_too_well(values, y, causes, has_law):
            leaks[name] = TOO_CLOSE
        elif has_law and _is_binned_target(values, y, causes):
            leaks[name] = "the target again, in classes"
    return leaks | dict.fromkeys(find_directions(y, numeric), "a part of the target")


def find_comparisons(
    y: Floats, columns: Mapping[str, Floats], references: Mapping[str, Floats]
) -> dict[str, str]:
    """Column → reason, for those that compare `y` with a reference, such as `% of limit`."""
    column_ranks = {name: _ranks(each) for name, each in columns.items() if is_varied_like(each, y)}
    if not column_ranks:
        return {}
    reasons, y_ranks = {}, _ranks(y)
    for reference_name, reference in references.items():
        with np.errstate(all="ignore"):
            gap = np.abs(y - reference)
            comparisons = [y - reference, y / reference, gap, gap / abs(y), gap / abs(reference)]
        comparison_ranks = [_ranks(each) for each in comparisons]
        for name, ranks in column_ranks.items():
            is_complete = np.isfinite(ranks) & np.isfinite(gap)
            if is_complete.sum() < _MIN_ROWS_TO_CORRELATE:
                continue
            shortfall = min(1 - abs(correlation(ranks, each)) for each in comparison_ranks)
            shortfall_with_y = 1 - abs(correlation(ranks, y_ranks))
            if shortfall < min(_MAX_SHORTFALL, _MAX_SHORTFALL_RATIO * shortfall_with_y):
                reasons[name] = f"compares the target with '{reference_name}'"
    return reasons


def rises_with(values: Floats, y: Floats) -> bool:
    """Whether the values rise with the target and are not much less varied, like another result."""
    return is_varied_like(values, y) and correlation(values, y) > _R_OF_RESULT


def responds_within_groups(
    values: Floats, y: Floats, causes: Sequence[Floats], groups: Ints
) -> bool:
    """Whether, between the rows of one group, the values rise with the target and follow a cause.

    A true setting is the same in all the rows of a group, whatever their distances or ages.
    """
    is_complete = np.isfinite([values, *causes]).all(axis=0)
    codes = pd.factorize(groups[is_complete])[0]
    group_sizes = np.bincount(codes)
    degrees_of_freedom = len(codes) - len(group_sizes)
    has_few_levels = 2 * len(np.unique(values)) < len(group_sizes)
    if degrees_of_freedom < _MIN_ROWS_TO_CORRELATE or has_few_levels:
        return False

    def centred(numbers: Floats) -> Floats:
        scaled = _log_if_positive(numbers[is_complete])
        group_means = np.bincount(codes, scaled) / group_sizes
        return (scaled - group_means[codes]).round(9)  # Rounding makes a constant exactly 0.

    deviations = centred(values)
    cause_correlations = [abs(correlation(deviations, centred(cause))) for cause in causes]
    follows_a_cause = max(cause_correlations, default=0) > _R_WITH_CAUSE
    return follows_a_cause and correlation(deviations, centred(y)) > _R_WITHIN_GROUPS


def parts_of_mean(mean: Floats, columns: Mapping[str, Floats]) -> list[str]:
    """The columns of which `mean` is the mean, if there are any.

    They must be consecutive among the columns whose values are near `mean`.
    """
    rows = np.flatnonzero(np.isfinite(mean))[:_MAX_ROWS_EXAMINED]
    mean = mean[rows]
    near_columns = {name: each[rows] for name, each in columns.items() if is_near(each[rows], mean)}
    names = [name for name in near_columns if not _agree(near_columns[name], mean)]
    for count in range(min(len(names), _MAX_PARTS_OF_MEAN), 1, -1):
        for start in range(len(names) - count + 1):
            parts = names[start : start + count]
            values = np.ma.masked_invalid([near_columns[name] for name in parts])
            if _agree(values.mean(axis=0).filled(np.nan), mean):
                return parts
    return []


def find_directions(resultant: Floats, columns: Mapping[str, Floats]) -> list[str]:
    """The three columns of which `resultant` is the largest or the vector sum, if there are any."""
    resultant = resultant[:_MAX_ROWS_EXAMINED]
    magnitudes = {name: np.abs(values[:_MAX_ROWS_EXAMINED]) for name, values in columns.items()}
    # A direction rises with the resultant, and seldom exceeds it by more than rounding does.
    candidates = [
        name
        for name, values in magnitudes.items()
        if correlation(values, resultant) > _R_OF_DIRECTION
        if _agree(np.maximum(values, resultant), resultant)
    ]
    candidates.sort(key=lambda name: -correlation(magnitudes[name], resultant))
    for names in combinations(candidates[:_MAX_DIRECTION_CANDIDATES], 3):
        if how_combined(resultant, [magnitudes[name] for name in names]):
            return [name for name in columns if name in names]
    return []


def how_combined(
    resultant: Floats, directions: Sequence[Floats]
) -> Literal["largest", "vector sum"] | None:
    """Whether the `resultant` is the largest direction, may be their vector sum, or is neither."""
    magnitudes = np.abs(directions)
    is_complete = np.isfinite(magnitudes).all(axis=0) & np.isfinite(resultant)
    resultant, magnitudes = resultant[is_complete], magnitudes[:, is_complete]
    largest, tolerance = magnitudes.max(axis=0), _tolerance(resultant)
    if _agree(largest, resultant):
        return "largest"
    # The directions peak at different instants, so the peak vector sum may be under their norm.
    norm = np.linalg.norm(magnitudes, axis=0)
    is_between = (resultant >= largest - tolerance) & (resultant <= norm + 2 * tolerance)
    return "vector sum" if _nearly_all(is_between) else None


def correlation(first: Floats, second: Floats) -> float:
    """Pearson's correlation over the rows that have both; 0 if they are few, or never vary."""
    is_complete = np.isfinite(first) & np.isfinite(second)
    first, second = first[is_complete], second[is_complete]
    if len(first) < _MIN_ROWS_TO_COMPARE or not np.ptp(first) or not np.ptp(second):
        return 0.0
    # Dividing by the range keeps the squares of huge values from overflowing.
    return float(np.corrcoef(first / np.ptp(first), second / np.ptp(second))[0, 1])


def rounding_step(values: Floats) -> float:
    """The step to which the values are written, such as 0.01; 0 if they have over 5 decimals."""
    for decimals in range(6):
        if np.abs(values - values.round(decimals)).max(initial=0) <= 1e-9:
            return 10.0**-decimals
    return 0.0


def is_near(values: Floats, mean: Floats) -> bool:
    """Whether, row by row, the values are usually as close to `mean` as replicates would be."""
    is_complete = np.isfinite(values) & np.isfinite(mean)
    excess = np.abs(values - mean)[is_complete] - _REPLICATE_TOLERANCE * np.abs(mean[is_complete])
    return bool(is_complete.any() and np.median(excess) < 0)


def _is_multiple(values: Floats, y: Floats) -> bool:
    """Whether the values are the target times a factor, as in another unit."""
    is_complete = np.isfinite(values) & (y != 0)
    if len(np.unique(values[is_complete])) < _MIN_ROWS_TO_COMPARE:
        return False
    factor = np.median(values[is_complete] / y[is_complete])
    return bool(factor) and _agree(factor * y, values)


def _is_mean_or_maximum(values: Floats, y: Floats) -> bool:
    """Whether each value is the target's mean, or its maximum, over the rows with that value."""
    is_complete = np.isfinite(values)
    level_count = len(np.unique(values[is_complete]))
    if not _MIN_ROWS_TO_COMPARE <= level_count <= _MAX_LEVELS_PER_ROW * is_complete.sum():
        return False
    by_level = pd.Series(y).groupby(values)
    summaries = by_level.mean(), by_level.max()
    return any(_agree(each.to_numpy(), each.index.to_numpy()) for each in summaries)


def _predicts_too_well(values: Floats, y: Floats, causes: Sequence[Floats], has_law: bool) -> bool:
    """Whether the values leave almost no variance unexplained, alone or beside the causes."""
    is_complete = np.isfinite([values, *causes]).all(axis=0)
    values, y = values[is_complete], y[is_complete]
    causes = [cause[is_complete] for cause in causes]
    if len(y) < _MIN_ROWS_TO_CORRELATE + len(causes) or not is_varied_like(values, y):
        return False
    raw_and_log, log_y = (values, _log_if_positive(values)), _log_if_positive(y)
    r2_alone = max(correlation(scaled, each) ** 2 for scaled in raw_and_log for each in (y, log_y))
    if r2_alone >= (_R2_ALONE_WITH_LAW if has_law else _R2_ALONE):
        return True
    # The partial correlation finds a site constant that was worked out for each row.
    residuals = _residuals(log_y, causes)
    partial_r2 = max(correlation(_residuals(each, causes), residuals) ** 2 for each in raw_and_log)
    return bool(causes) and partial_r2 >= _R2_OF_RESIDUALS


def _is_binned_target(values: np.ndarray, y: Floats, causes: Sequence[Floats]) -> bool:
    """Whether the values are a few classes, each of which is one interval of the target.

    Classes that the causes separate just as well, such as near and far, may be a true input.
    """
    is_complete = pd.notna(values) & np.isfinite(causes).all(axis=0)
    codes, log_y = pd.factorize(values[is_complete])[0], _log_if_positive(y[is_complete])
    sizes = np.bincount(codes)
    if len(codes) < _MIN_ROWS_FOR_CLASSES or not 2 <= len(sizes) <= _MAX_CLASSES:
        return False
    if len(codes) - sizes.max() < _MIN_ROWS_TO_COMPARE:
        return False

    def are_intervals_of(numbers: Floats) -> bool:
        change_count = np.count_nonzero(np.diff(codes[numbers.argsort()]))
        return bool(change_count < len(sizes))  # Sorted by the numbers, each class is one run.

    fitted = log_y - _residuals(log_y, [cause[is_complete] for cause in causes])
    return are_intervals_of(log_y) and not are_intervals_of(fitted)


def is_varied_like(values: Floats, y: Floats) -> bool:
    """Whether there are at least half as many different values as in `y`. A setting has fewer."""
    return 2 * len(np.unique(values)) >= len(np.unique(y))


def _agree(values: Floats, written: Floats) -> bool:
    """Whether the two are equal, allowing for the rounding of `written` and for a few typos."""
    is_complete = np.isfinite(values) & np.isfinite(written)
    values, written = values[is_complete], written[is_complete]
    return _nearly_all(np.abs(values - written) <= _tolerance(written))


def _tolerance(values: Floats) -> Floats:
    """The error that rounding explains: one step, but at most 10% of the value, plus 0.1%."""
    return np.minimum(rounding_step(values), 0.1 * np.abs(values)) + 0.001 * np.abs(values)


def _nearly_all(holds: Bools) -> bool:
    """Whether the condition holds in nearly every row, and there are enough rows."""
    return bool(len(holds) >= _MIN_ROWS_TO_COMPARE and holds.mean() >= _MIN_AGREEING_FRACTION)


def _ranks(values: Floats) -> Floats:
    return pd.Series(values).rank().to_numpy()


def _log_if_positive(values: Floats) -> Floats:
    return np.log(values) if (values > 0).all() else values


def _residuals(values: Floats, causes: Sequence[Floats]) -> Floats:
    """The residuals of a least-squares fit on the causes, which are in logs where positive."""
    design_matrix = np.column_stack([np.ones(len(values)), *map(_log_if_positive, causes)])
    return values - design_matrix @ np.linalg.lstsq(design_matrix, values)[0]
