"""Tests on values for target leakage: a column that was worked out from the result, or with it."""

from collections.abc import Mapping, Sequence
from itertools import combinations
from typing import Literal

import numpy as np
import pandas as pd

from wrf.typing import Bools, Floats, Ints

TOO_CLOSE = "follows the target too closely to have been known beforehand"

_FEWEST_TO_COMPARE = 4
_FEWEST_TO_CORRELATE = 12
"""Fewer rows may follow the target closely by chance."""
_FEWEST_FOR_CLASSES = 20
_MOST_ROWS = 500
_MOST_PARTS = 12
_MOST_DIRECTIONS = 6


def find_leaks(
    y: Floats, columns: Mapping[str, np.ndarray], causes: Sequence[Floats], has_law: bool
) -> dict[str, str]:
    """Column → how it gives `y` away.

    `causes` are the inputs that have a role. If the field `has_law` of those inputs, they set the
    target's range, and no other true input could explain nearly all of it.
    """
    if len(y) < _FEWEST_TO_COMPARE or not np.ptp(y):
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
    """The columns that compare `y` with a reference, as a share of a limit or an error does."""
    varied = {name: _ranks(values) for name, values in columns.items() if _is_varied(values, y)}
    found = {}
    for other, reference in references.items() if varied else ():
        with np.errstate(all="ignore"):
            gap = y - reference
            forms = [gap, y / reference, np.abs(gap), np.abs(gap / y), np.abs(gap / reference)]
        ranked = [_ranks(form) for form in forms]
        for name, ranks in varied.items():
            if np.isfinite(ranks + gap).sum() < _FEWEST_TO_CORRELATE:
                continue
            shortfall = min(1 - abs(correlation(ranks, form)) for form in ranked)
            if shortfall < min(0.01, 0.2 * (1 - abs(correlation(ranks, _ranks(y))))):
                found[name] = f"compares the target with '{other}'"
    return found


def rises_with(values: Floats, y: Floats) -> bool:
    """Whether the values rise with the target and vary as finely, as another result would."""
    return _is_varied(values, y) and correlation(values, y) > 0.8


def responds_within_groups(
    values: Floats, y: Floats, causes: Sequence[Floats], groups: Ints
) -> bool:
    """Whether, between the rows of one group, the values rise with the target and follow a cause.

    A true setting is the same in all the rows of a group, whatever their distances or ages.
    """
    given = np.isfinite([values, *causes]).all(axis=0)
    codes = pd.factorize(groups[given])[0]
    counts = np.bincount(codes)
    if len(codes) - len(counts) < _FEWEST_TO_CORRELATE or 2 * len(np.unique(values)) < len(counts):
        return False

    def centred(numbers: Floats) -> Floats:
        numbers = _log_if_positive(numbers[given])
        return (numbers - (np.bincount(codes, numbers) / counts)[codes]).round(9)

    own = centred(values)
    follows_a_cause = any(abs(correlation(own, centred(cause))) > 0.5 for cause in causes)
    return follows_a_cause and correlation(own, centred(y)) > 0.6


def parts_of_mean(mean: Floats, columns: Mapping[str, Floats]) -> list[str]:
    """The neighbouring columns of which `mean` is the mean, if there are any."""
    rows = np.flatnonzero(np.isfinite(mean))[:_MOST_ROWS]
    mean = mean[rows]
    if len(rows) < _FEWEST_TO_COMPARE or not np.ptp(mean):
        return []
    near = {name: values[rows] for name, values in columns.items() if is_near(values[rows], mean)}
    names = [name for name in near if not _agree(near[name], mean)]
    for count in range(min(len(names), _MOST_PARTS), 1, -1):
        for start in range(len(names) - count + 1):
            parts = names[start : start + count]
            values = np.ma.masked_invalid([near[name] for name in parts])
            if _agree(values.mean(axis=0).filled(np.nan), mean):
                return parts
    return []


def find_directions(whole: Floats, columns: Mapping[str, Floats]) -> list[str]:
    """The three columns of which `whole` is the largest or the vector sum, if there are any."""
    whole, correlations = whole[:_MOST_ROWS], {}
    for name, values in columns.items():
        sizes = np.abs(values[:_MOST_ROWS])
        given = np.isfinite(sizes) & np.isfinite(whole)
        if _mostly(sizes[given] <= whole[given] + _tolerance(whole[given])):
            correlations[name] = correlation(sizes, whole)
    ranked = sorted(correlations, key=correlations.__getitem__)[::-1]
    likely = [name for name in ranked if correlations[name] > 0.7]
    for names in combinations(likely[:_MOST_DIRECTIONS], 3):
        if combination(whole, [columns[name][:_MOST_ROWS] for name in names]):
            return [name for name in columns if name in names]
    return []


def combination(
    whole: Floats, directions: Sequence[Floats]
) -> Literal["largest", "vector sum"] | None:
    """How the directions make up the whole, if they do."""
    sizes = np.abs(directions)
    given = np.isfinite(sizes).all(axis=0) & np.isfinite(whole)
    whole, sizes = whole[given], sizes[:, given]
    largest, tolerance = sizes.max(axis=0), _tolerance(whole)
    if _agree(largest, whole):
        return "largest"
    # The directions peak at different instants, so the peak vector sum may be under their norm.
    norm = np.linalg.norm(sizes, axis=0)
    is_between = (whole >= largest - tolerance) & (whole <= norm + 2 * tolerance)
    return "vector sum" if _mostly(is_between) else None


def correlation(values: Floats, others: Floats) -> float:
    """Pearson's correlation over the rows that have both; 0 if they are few, or never vary."""
    given = np.isfinite(values) & np.isfinite(others)
    values, others = values[given], others[given]
    if len(values) < _FEWEST_TO_COMPARE or not np.ptp(values) or not np.ptp(others):
        return 0.0
    return float(np.corrcoef(values / np.ptp(values), others / np.ptp(others))[0, 1])


def rounding_step(values: Floats) -> float:
    """The step to which the values are written, such as 0.01."""
    for places in range(6):
        if np.abs(values - values.round(places)).max(initial=0) <= 1e-9:
            return 10.0**-places
    return 0.0


def is_near(values: Floats, mean: Floats) -> bool:
    """Whether the values are usually within 30% of the mean, as repeated measurements are."""
    given = np.isfinite(values) & np.isfinite(mean)
    excess = np.abs(values - mean)[given] - 0.3 * np.abs(mean[given])
    return bool(given.any() and np.median(excess) < 0)


def _is_multiple(values: Floats, y: Floats) -> bool:
    """Whether the values are the target times a factor, as in another unit."""
    given = np.isfinite(values) & (y != 0)
    if len(np.unique(values[given])) < _FEWEST_TO_COMPARE:
        return False
    factor = np.median(values[given] / y[given])
    return bool(factor) and _agree(factor * y, values)


def _is_mean_or_maximum(values: Floats, y: Floats) -> bool:
    """Whether each value is the target's mean, or its maximum, over the rows with that value."""
    given = np.isfinite(values)
    levels, level_of = np.unique(values[given], return_inverse=True)
    if not _FEWEST_TO_COMPARE <= len(levels) <= 0.75 * given.sum():
        return False
    means = np.bincount(level_of, y[given]) / np.bincount(level_of)
    maxima = np.full(len(levels), -np.inf)
    np.maximum.at(maxima, level_of, y[given])
    return _agree(means, levels) or _agree(maxima, levels)


def _predicts_too_well(values: Floats, y: Floats, causes: Sequence[Floats], has_law: bool) -> bool:
    """Whether the values leave almost no variance unexplained, alone or beside the causes."""
    given = np.isfinite([values, *causes]).all(axis=0)
    values, y, causes = values[given], y[given], [cause[given] for cause in causes]
    if len(y) < _FEWEST_TO_CORRELATE + len(causes) or not _is_varied(values, y):
        return False
    forms, target = (values, _log_if_positive(values)), _log_if_positive(y)
    alone = min(1 - correlation(form, each) ** 2 for form in forms for each in (y, target))
    if alone <= 0.01 or not causes:
        return alone <= 0.01
    # The partial correlation finds a site constant that was worked out for each row.
    rest = _residuals(target, causes)
    if rest.var() < 1e-4 * target.var():
        return False
    partial = min(1 - correlation(_residuals(form, causes), rest) ** 2 for form in forms)
    return partial <= 0.02 or (has_law and alone <= 0.05 and partial <= 0.2)


def _is_binned_target(values: np.ndarray, y: Floats, causes: Sequence[Floats]) -> bool:
    """Whether each of a few values stands for one range of the target, and not of the causes."""
    codes = pd.factorize(values)[0]
    given = (codes >= 0) & np.isfinite(causes).all(axis=0)
    codes, y = codes[given], y[given]
    counts = np.unique(codes, return_counts=True)[1]
    if len(y) < _FEWEST_FOR_CLASSES or not 2 <= len(counts) <= 6 or len(y) - counts.max() < 4:
        return False
    target = _log_if_positive(y)
    expected = target - _residuals(target, [cause[given] for cause in causes])

    def is_sorted_by(sizes: Floats) -> bool:
        return bool(np.count_nonzero(np.diff(codes[sizes.argsort()])) < len(counts))

    return is_sorted_by(y) and not is_sorted_by(expected)


def _is_varied(values: Floats, y: Floats) -> bool:
    """Whether there are about as many different values as results. A setting has only a few."""
    return 2 * len(np.unique(values)) >= len(np.unique(y))


def _agree(values: Floats, others: Floats) -> bool:
    """Whether the two are equal, allowing for the rounding of `others` and for a few slips."""
    given = np.isfinite(values) & np.isfinite(others)
    return _mostly(np.abs(values[given] - others[given]) <= _tolerance(others[given]))


def _tolerance(values: Floats) -> Floats:
    return np.minimum(rounding_step(values), 0.1 * np.abs(values)) + 0.001 * np.abs(values)


def _mostly(holds: Bools) -> bool:
    return bool(len(holds) >= _FEWEST_TO_COMPARE and holds.mean() >= 0.9)


def _ranks(values: Floats) -> Floats:
    return pd.Series(values).rank().to_numpy()


def _log_if_positive(values: Floats) -> Floats:
    return np.log(values) if (values > 0).all() else values


def _residuals(values: Floats, causes: Sequence[Floats]) -> Floats:
    """The residuals of a least-squares fit on the causes, which are in logs where positive."""
    design = np.column_stack([np.ones(len(values)), *map(_log_if_positive, causes)])
    return values - design @ np.linalg.lstsq(design, values)[0]
