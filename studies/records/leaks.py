"""Columns that give the target away, found by their values."""

from collections.abc import Mapping, Sequence
from itertools import combinations
from typing import Literal

import numpy as np
import pandas as pd

from wrf.typing import Bools, Floats, Ints

# JOINED parts: Columns of which another is the mean, the largest or the vector sum, found by their values.

Combination = Literal["largest", "vector sum"]

_FEWEST_ROWS__parts = 4
_MOST_ROWS = 500
_MOST_PARTS = 12
_MOST_DIRECTIONS = 6


def parts_of_mean(mean: Floats, columns: Mapping[str, Floats]) -> list[str]:
    """The neighbouring columns of which `mean` is the mean, if there are any."""
    rows = np.flatnonzero(np.isfinite(mean))[:_MOST_ROWS]
    mean = mean[rows]
    if len(rows) < _FEWEST_ROWS__parts or not np.ptp(mean):
        return []
    near = {name: values[rows] for name, values in columns.items() if is_near(values[rows], mean)}
    names = [name for name in near if not agree(near[name], mean)]
    for count in range(min(len(names), _MOST_PARTS), 1, -1):
        for start in range(len(names) - count + 1):
            parts = names[start : start + count]
            values = np.ma.masked_invalid([near[name] for name in parts])
            if agree(values.mean(axis=0).filled(np.nan), mean):
                return parts
    return []


def find_directions(whole: Floats, columns: Mapping[str, Floats]) -> list[str]:
    """The three columns of which `whole` is the largest or the vector sum, if there are any."""
    whole = whole[:_MOST_ROWS]
    likeness = {}
    for name, values in columns.items():
        sizes = np.abs(values[:_MOST_ROWS])
        given = np.isfinite(sizes) & np.isfinite(whole)
        if _mostly(sizes[given] <= whole[given] + _slack(whole[given])):
            likeness[name] = correlation(sizes, whole)
    alike = sorted((name for name in likeness if likeness[name] > 0.7), key=likeness.__getitem__)
    for names in combinations(alike[::-1][:_MOST_DIRECTIONS], 3):
        if combination(whole, [columns[name][:_MOST_ROWS] for name in names]):
            return [name for name in columns if name in names]
    return []


def combination(whole: Floats, directions: Sequence[Floats]) -> Combination | None:
    """How the directions make up the whole, if they do."""
    sizes = np.abs(directions)
    given = np.isfinite(sizes).all(axis=0) & np.isfinite(whole)
    whole, sizes = whole[given], sizes[:, given]
    largest, slack = sizes.max(axis=0), _slack(whole)
    if agree(largest, whole):
        return "largest"
    # The directions peak at different instants, so their sum's peak may fall short of their peaks'.
    between = (whole >= largest - slack) & (whole <= np.linalg.norm(sizes, axis=0) + 2 * slack)
    return "vector sum" if _mostly(between) else None


def agree(values: Floats, others: Floats) -> bool:
    """Whether they are equal, allowing for the rounding of `others` and for a few slips."""
    given = np.isfinite(values) & np.isfinite(others)
    return _mostly(np.abs(values[given] - others[given]) <= _slack(others[given]))


def correlation(values: Floats, others: Floats) -> float:
    """Pearson's, over the rows that have both; 0 if either never varies."""
    given = np.isfinite(values) & np.isfinite(others)
    values, others = values[given], others[given]
    if len(values) < _FEWEST_ROWS__parts or not np.ptp(values) or not np.ptp(others):
        return 0.0
    return float(np.corrcoef(values / np.ptp(values), others / np.ptp(others))[0, 1])


def rounding(values: Floats) -> float:
    """The step to which the values are written, such as 0.01."""
    for places in range(6):
        if np.abs(values - values.round(places)).max(initial=0) <= 1e-9:
            return 10.0**-places
    return 0.0


def is_near(values: Floats, mean: Floats) -> bool:
    """Whether they usually differ by under 30%, as repeats of one measurement do."""
    given = np.isfinite(values) & np.isfinite(mean)
    excess = np.abs(values - mean)[given] - 0.3 * np.abs(mean[given])
    return bool(given.any() and np.median(excess) < 0)


def _slack(values: Floats) -> Floats:
    return np.minimum(rounding(values), 0.1 * np.abs(values)) + 0.001 * np.abs(values)


def _mostly(holds: Bools) -> bool:
    return bool(len(holds) >= _FEWEST_ROWS__parts and holds.mean() >= 0.9)


# JOINED leaks: Columns that give the target away, found by their values.

TOO_CLOSE = "follows the target too closely to have been known beforehand"

_FEWEST_ROWS = 12
"""Fewer may follow the target closely by chance."""
_FEWEST_FOR_CLASSES = 20
_PART = "a part of the target"


def find_leaks(
    y: Floats, columns: Mapping[str, np.ndarray], causes: Sequence[Floats], is_law: bool
) -> dict[str, str]:
    """Column → how it gives `y` away.

    `causes` are the inputs with a role. With `is_law` they set the target's range, so that no
    other input could explain nearly all of it.
    """
    if len(y) < 4 or not np.ptp(y) or not columns:
        return {}
    numeric = {name: values for name, values in columns.items() if values.dtype == float}
    leaks = {}
    for name, values in columns.items():
        if name in numeric and _is_copy(values, y):
            leaks[name] = "the target again"
        elif name in numeric and _summarises(values, y):
            leaks[name] = "the target's mean or maximum over several rows"
        elif name in numeric and _predicts_too_well(values, y, causes, is_law):
            leaks[name] = TOO_CLOSE
        elif is_law and _classes_the_target(values, y, causes):
            leaks[name] = "the target again, in classes"
    others = {name: values for name, values in numeric.items() if not _is_copy(values, y)}
    parts = parts_of_mean(y, others) or find_directions(y, numeric)
    return leaks | dict.fromkeys(parts, _PART)


def find_comparisons(
    y: Floats, columns: Mapping[str, np.ndarray], references: Mapping[str, Floats]
) -> dict[str, str]:
    """The columns that compare `y` with a reference, as a share of a limit or an error does."""
    varied = {
        name: _ranks(values)
        for name, values in columns.items()
        if values.dtype == float and 2 * len(np.unique(values)) >= len(np.unique(y))
    }
    found = {}
    for other, reference in references.items() if varied else ():
        with np.errstate(all="ignore"):
            gap = y - reference
            forms = [gap, y / reference, np.abs(gap), np.abs(gap / y), np.abs(gap / reference)]
        ranked = [_ranks(form) for form in forms]
        for name, ranks in varied.items():
            if np.isfinite(ranks + gap).sum() < _FEWEST_ROWS:
                continue
            misfit = min(1 - abs(correlation(ranks, form)) for form in ranked)
            if misfit < min(0.01, 0.2 * (1 - abs(correlation(ranks, _ranks(y))))):
                found[name] = f"compares the target with '{other}'"
    return found


def _ranks(values: Floats) -> Floats:
    return pd.Series(values).rank().to_numpy()


def moves_with(values: Floats, y: Floats) -> bool:
    """Whether it rises with the target and varies as finely, as another result would."""
    return 2 * len(np.unique(values)) >= len(np.unique(y)) and correlation(values, y) > 0.8


def responds_within_groups(
    values: Floats, y: Floats, causes: Sequence[Floats], groups: Ints
) -> bool:
    """Whether, between the rows of one group, it rises with the target and follows a cause.

    What was set for a group is the same in all its rows, whatever their distances or ages.
    """
    given = np.isfinite([values, *causes]).all(axis=0)
    codes = pd.factorize(groups[given])[0]
    counts = np.bincount(codes)
    if len(codes) - len(counts) < _FEWEST_ROWS or 2 * len(np.unique(values)) < len(counts):
        return False

    def within(numbers: Floats) -> Floats:
        numbers = _scales(numbers[given])[-1]
        return (numbers - (np.bincount(codes, numbers) / counts)[codes]).round(9)

    own = within(values)
    follows_a_cause = any(abs(correlation(own, within(cause))) > 0.5 for cause in causes)
    return follows_a_cause and correlation(own, within(y)) > 0.6


def _is_copy(values: Floats, y: Floats) -> bool:
    """Whether it is the target times a factor, as in another unit."""
    given = np.isfinite(values) & (y != 0)
    if len(np.unique(values[given])) < 4:
        return False
    factor = np.median(values[given] / y[given])
    return bool(factor) and agree(factor * y, values)


def _summarises(values: Floats, y: Floats) -> bool:
    given = np.isfinite(values)
    levels, level_of = np.unique(values[given], return_inverse=True)
    if not 4 <= len(levels) <= 0.75 * given.sum():
        return False
    means = np.bincount(level_of, y[given]) / np.bincount(level_of)
    maxima = np.full(len(levels), -np.inf)
    np.maximum.at(maxima, level_of, y[given])
    return agree(means, levels) or agree(maxima, levels)


def _predicts_too_well(values: Floats, y: Floats, causes: Sequence[Floats], is_law: bool) -> bool:
    given = np.isfinite([values, *causes]).all(axis=0)
    values, y = values[given], y[given]
    # What is set beforehand takes a few levels; what is measured varies as the target does.
    if len(y) < _FEWEST_ROWS + len(causes) or 2 * len(np.unique(values)) < len(np.unique(y)):
        return False
    alone = min(1 - correlation(x, t) ** 2 for x in _scales(values) for t in _scales(y))
    if alone <= 0.01 or not causes:
        return alone <= 0.01
    # It may be the target together with its causes, as a constant worked out for each row is.
    known, target = [_scales(cause[given])[-1] for cause in causes], _scales(y)[-1]
    rest = _residuals(target, known)
    if rest.var() < 1e-4 * target.var():
        return False
    beside = min(1 - correlation(_residuals(x, known), rest) ** 2 for x in _scales(values))
    return beside <= 0.02 or (is_law and alone <= 0.05 and beside <= 0.2)


def _classes_the_target(values: np.ndarray, y: Floats, causes: Sequence[Floats]) -> bool:
    """Whether its few values each hold one range of the target, which the causes do not."""
    codes = pd.factorize(values)[0]
    given = (codes >= 0) & np.isfinite(causes).all(axis=0)
    codes, y = codes[given], y[given]
    counts = np.unique(codes, return_counts=True)[1]
    if len(y) < _FEWEST_FOR_CLASSES or not 2 <= len(counts) <= 6 or len(y) - counts.max() < 4:
        return False
    target = _scales(y)[-1]
    expected = target - _residuals(target, [_scales(cause[given])[-1] for cause in causes])

    def is_sorted_by(sizes: Floats) -> bool:
        return bool(np.count_nonzero(np.diff(codes[sizes.argsort()])) < len(counts))

    return is_sorted_by(y) and not is_sorted_by(expected)


def _scales(values: Floats) -> list[Floats]:
    """The values, and last their logarithms if they have any."""
    return [values, np.log(values)] if (values > 0).all() else [values]


def _residuals(values: Floats, known: list[Floats]) -> Floats:
    design = np.column_stack([np.ones(len(values)), *known])
    return values - design @ np.linalg.lstsq(design, values)[0]
