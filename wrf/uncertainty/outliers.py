"""Rows that lie so far on the harmless side of a law that they are probably mistyped."""

from typing import NamedTuple

import numpy as np

from wrf.typing import Bools, Floats, Ints

UNUSUAL = 3.0
"""In standard deviations. By chance, about one row in 400 is that far out."""

_TUKEY = 4.0
_PRIOR_ROWS = 4
_ROUNDS, _STEPS = 4, 5


class Gap(NamedTuple):
    """How far below is far. A row must pass both of the first two."""

    deviations: float
    least: float
    """In logarithms."""
    odd_share: float
    """Of those two, for a row whose inputs are odd as well."""


_FAR = Gap(3.2, np.log(3), 0.65)


def far_below(
    slopes: Floats,
    doubts: Floats,
    values: Floats,
    groups: Ints,
    labels: Ints,
    odd: Bools,
    scatter: float,
    gap: Gap = _FAR,
) -> Bools:
    """Which rows, alone or as a whole group, lie far below a line that they cannot pull.

    Parameters
    ----------
    slopes, doubts
        Rows × terms of the line, and the standard deviation of each term's coefficient about 0.
    values
        In logarithms.
    groups, labels
        Rows of a group may share a slip. Rows of a label (−1 for none) may share a level.
    odd
        Rows whose inputs already look like a slip, so that a smaller gap is evidence enough.
    scatter
        What is expected of it before any rows.
    gap
        How far below is far.
    """
    # Among few rows, a slip would pull even a robust line to itself, so all suspects start out.
    low = (values < np.quantile(values, 0.5, method="higher") - gap.least) | (odd & ~odd.all())
    low &= ~low.all()
    shares = np.where(odd, gap.odd_share, 1)
    for _ in range(_ROUNDS):
        # Judged by the other rows alone, the verdicts are as if the low ones were never there.
        residuals = _residuals(slopes, doubts, values, labels, ~low, scatter)
        by_group = _by_label(residuals, groups, groups)[0]
        one_of_each = np.unique(groups[~low], return_index=True)[1]
        spreads = (_spread(residuals[~low], scatter), _spread(by_group[~low][one_of_each], scatter))
        gaps = np.maximum(gap.deviations * np.array(spreads), gap.least)
        for_row, for_group = np.outer(gaps, shares)
        sizes = np.bincount(groups)[groups]
        shared_slip = (by_group < -for_group) & (sizes >= np.median(sizes[~low][one_of_each]) / 2)
        found = (residuals < -for_row) | (shared_slip & (residuals < -spreads[0]))
        if np.array_equal(found, low):
            break
        low = found
    return low


def _residuals(
    slopes: Floats, doubts: Floats, values: Floats, labels: Ints, kept: Bools, scatter: float
) -> Floats:
    """About a line fitted with Tukey's biweight, and a shrunken level for each label."""
    design = np.column_stack([np.ones(len(values)), slopes])
    line, levels = np.full(len(values), np.median(values[kept])), np.zeros(len(values))
    for _ in range(_STEPS):
        residuals = values - line - levels
        spread = _spread(residuals[kept], scatter)
        weights = kept * np.maximum(1 - (residuals / (_TUKEY * spread)) ** 2, 1e-3) ** 2
        ridge = np.diag(np.append(0, spread / doubts) ** 2)
        weighted = design.T * weights
        line = design @ np.linalg.solve(weighted @ design + ridge, weighted @ (values - levels))
        counted = kept & (labels >= 0)
        medians, counts = _by_label((values - line)[counted], labels[counted], labels)
        levels = np.where(counts > 2, medians * counts / (counts + 1), 0)
    return values - line - levels


def _by_label(values: Floats, labels: Ints, asked: Ints) -> tuple[Floats, Ints]:
    """The median and the count of the values that have each of the `asked` labels."""
    order = np.lexsort([values, labels])
    starts, ends = (np.searchsorted(labels[order], asked, side) for side in ("left", "right"))
    ordered = np.append(values[order], 0.0)
    return (ordered[(starts + ends - 1) // 2] + ordered[(starts + ends) // 2]) / 2, ends - starts


def _spread(residuals: Floats, scatter: float) -> float:
    """From the median size, with the expected scatter counting as a few more rows."""
    variance, count = (1.4826 * np.median(np.abs(residuals))) ** 2, len(residuals)
    return float(np.sqrt((count * variance + _PRIOR_ROWS * scatter**2) / (count + _PRIOR_ROWS)))
