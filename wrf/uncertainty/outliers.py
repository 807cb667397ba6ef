"""Outliers: rows that lie so far below a robust line that they are probably mistyped."""

from typing import NamedTuple

import numpy as np

from wrf.typing import Bools, Floats, Ints

UNUSUAL = 3.0
"""The standard score beyond which a row is pointed out. By chance, one row in 400 has it."""

_BIWEIGHT_SDS = 4.0
_SD_PER_MAD = 1.4826
_PRIOR_ROWS = 4
_ROUNDS, _REWEIGHTINGS = 4, 5


class Gap(NamedTuple):
    """How far below the line an outlier lies: by both `sds` and `least`."""

    sds: float = 3.2
    least: float = np.log(3)
    """In logarithms."""
    suspect_share: float = 0.65
    """The share of that gap which is enough for a row whose inputs look mistyped too."""


def far_below(
    X: Floats,
    slope_sds: Floats,
    y: Floats,
    groups: Ints,
    labels: Ints,
    suspect: Bools,
    prior_sd: float,
    gap: Gap = Gap(),  # noqa: B008
) -> Bools:
    """Which rows, alone or as a whole group, lie far below a line fitted to the other rows.

    Parameters
    ----------
    X, slope_sds
        Rows × inputs of the line, and the prior sd of each slope about 0.
    y
        The target, in logarithms.
    groups, labels
        Rows of a group may share a mistake. Rows of a label (−1 for none) may share a level.
    suspect
        The rows whose inputs already look mistyped.
    prior_sd
        The sd that the residuals are expected to have.
    """
    # Among few rows, an outlier would pull even a robust line, so all candidates start outside it.
    low = (y < np.quantile(y, 0.5, method="higher") - gap.least) | (suspect & ~suspect.all())
    low &= ~low.all()
    shares, sizes = np.where(suspect, gap.suspect_share, 1), np.bincount(groups)[groups]
    for _ in range(_ROUNDS):
        residuals = _robust_residuals(X, slope_sds, y, labels, ~low, prior_sd)
        group_medians = _medians_by_label(residuals, groups, groups)[0]
        one_of_each = np.unique(groups[~low], return_index=True)[1]
        row_sd = _robust_sd(residuals[~low], prior_sd)
        group_sd = _robust_sd(group_medians[~low][one_of_each], prior_sd)
        low_row = residuals < -max(gap.sds * row_sd, gap.least) * shares
        low_group = group_medians < -max(gap.sds * group_sd, gap.least) * shares
        low_group &= sizes >= np.median(sizes[~low][one_of_each]) / 2
        found = low_row | (low_group & (residuals < -row_sd))
        if np.array_equal(found, low):
            break
        low = found
    return low


def _robust_residuals(
    X: Floats, slope_sds: Floats, y: Floats, labels: Ints, kept: Bools, prior_sd: float
) -> Floats:
    """Residuals from a line through the `kept` rows, with Tukey's biweight and shrunken levels."""
    design = np.column_stack([np.ones(len(y)), X])
    line, levels = np.full(len(y), np.median(y[kept])), np.zeros(len(y))
    labelled = kept & (labels >= 0)
    for _ in range(_REWEIGHTINGS):
        residuals = y - line - levels
        sd = _robust_sd(residuals[kept], prior_sd)
        weights = kept * np.maximum(1 - (residuals / (_BIWEIGHT_SDS * sd)) ** 2, 1e-3) ** 2
        ridge = np.diag(np.append(0, sd / slope_sds) ** 2)
        weighted = design.T * weights
        line = design @ np.linalg.solve(weighted @ design + ridge, weighted @ (y - levels))
        medians, counts = _medians_by_label((y - line)[labelled], labels[labelled], labels)
        levels = np.where(counts > 2, medians * counts / (counts + 1), 0)
    return y - line - levels


def _medians_by_label(values: Floats, labels: Ints, asked: Ints) -> tuple[Floats, Ints]:
    """The median and the count of the values that have each of the `asked` labels."""
    order = np.lexsort([values, labels])
    starts, ends = (np.searchsorted(labels[order], asked, side) for side in ("left", "right"))
    ordered = np.append(values[order], 0.0)
    return (ordered[(starts + ends - 1) // 2] + ordered[(starts + ends) // 2]) / 2, ends - starts


def _robust_sd(residuals: Floats, prior_sd: float) -> float:
    """The sd from the median absolute residual, with `prior_sd` counting as a few more rows."""
    variance, count = (_SD_PER_MAD * np.median(np.abs(residuals))) ** 2, len(residuals)
    return float(np.sqrt((count * variance + _PRIOR_ROWS * prior_sd**2) / (count + _PRIOR_ROWS)))
