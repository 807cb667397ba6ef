"""Outliers: rows that lie so far below a robust line that they are probably mistyped."""

from typing import NamedTuple

import numpy as np

from wrf.typing import Bools, Floats, Ints
from wrf.uncertainty.least_squares import with_intercept

UNUSUAL_SCORE = 3.0
"""A row this many sds from its forecast, either way, is unusual: by chance, about one in 400."""

_BIWEIGHT_SDS = 4.0  # Tukey's biweight falls to nearly zero at this many sds.
_SD_PER_MAD = 1.4826  # A normal distribution's sd over its median absolute deviation.
_PRIOR_ROWS = 4  # The prior sd counts as this many rows.
_MAX_FITS = (
    4  # The most times that the line is fitted, each time without the outliers found so far.
)
_REWEIGHTINGS = 5  # The steps of iteratively reweighted least squares in each fit.


class Gap(NamedTuple):
    """How far below the line a row must lie to be an outlier: by both `sds` and `log_ratio`."""

    sds: float = 3.2
    """In robust standard deviations of the residuals."""
    log_ratio: float = np.log(3)
    """In the target's logarithm: by default, a factor of three."""
    suspect_fraction: float = 0.65
    """The fraction of that gap which is enough for a row whose inputs look mistyped too."""


def far_below(
    X: Floats,
    slope_sds: Floats,
    y: Floats,
    groups: Ints,
    labels: Ints,
    is_suspect: Bools,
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
        Rows of a group, such as a blast, may share a mistake. Rows with one label, such as a
        monitor, may share an offset from the line. −1 marks a row without a label.
    is_suspect
        Whether each row's inputs already look mistyped.
    prior_sd
        The sd that the residuals are expected to have.
    """
    # Among few rows, an outlier would pull even a robust line, so the first fit leaves out every
    # row that might be one: those far under the median, and the suspects. It never leaves out all.
    is_outlier = y < np.quantile(y, 0.5, method="higher") - gap.log_ratio
    is_outlier |= is_suspect & ~is_suspect.all()
    is_outlier &= ~is_outlier.all()
    gap_factors = np.where(is_suspect, gap.suspect_fraction, 1)
    for _ in range(_MAX_FITS):
        residuals = _robust_residuals(X, slope_sds, y, labels, ~is_outlier, prior_sd)
        group_medians = _medians_by_label(residuals, groups, groups)[0]
        first_of_each_group = np.unique(groups[~is_outlier], return_index=True)[1]
        row_sd = _robust_sd(residuals[~is_outlier], prior_sd)
        group_sd = _robust_sd(group_medians[~is_outlier][first_of_each_group], prior_sd)
        is_low_row = residuals < -max(gap.sds * row_sd, gap.log_ratio) * gap_factors
        is_in_low_group = group_medians < -max(gap.sds * group_sd, gap.log_ratio) * gap_factors
        # A row of a low group must also be one sd low itself.
        is_outlier_now = is_low_row | (is_in_low_group & (residuals < -row_sd))
        if np.array_equal(is_outlier_now, is_outlier):
            break
        is_outlier = is_outlier_now
    return is_outlier


def _robust_residuals(
    X: Floats, slope_sds: Floats, y: Floats, labels: Ints, is_included: Bools, prior_sd: float
) -> Floats:
    """Residuals from a line through the rows in `is_included`, with Tukey's biweight.

    Each label with over two rows also has an offset: its median residual, shrunk towards zero.
    """
    design = with_intercept(X)
    fitted, offsets = np.full(len(y), np.median(y[is_included])), np.zeros(len(y))
    is_labelled = is_included & (labels >= 0)
    for _ in range(_REWEIGHTINGS):
        residuals = y - fitted - offsets
        sd = _robust_sd(residuals[is_included], prior_sd)
        weights = is_included * np.maximum(1 - (residuals / (_BIWEIGHT_SDS * sd)) ** 2, 1e-3) ** 2
        ridge = np.diag(np.append(0, sd / slope_sds) ** 2)
        weighted_design = design.T * weights
        moments = weighted_design @ (y - offsets)
        fitted = design @ np.linalg.solve(weighted_design @ design + ridge, moments)
        medians, counts = _medians_by_label((y - fitted)[is_labelled], labels[is_labelled], labels)
        offsets = np.where(counts > 2, medians * counts / (counts + 1), 0)
    return y - fitted - offsets


def _medians_by_label(values: Floats, labels: Ints, query_labels: Ints) -> tuple[Floats, Ints]:
    """The median and the count of the values that have each of `query_labels`.

    Where the count is 0, the median is arbitrary.
    """
    order = np.lexsort([values, labels])
    starts = np.searchsorted(labels[order], query_labels, "left")
    ends = np.searchsorted(labels[order], query_labels, "right")
    sorted_values = np.append(values[order], 0.0)  # The 0 keeps an absent label's index in range.
    lower_middles, upper_middles = (starts + ends - 1) // 2, (starts + ends) // 2
    return (sorted_values[lower_middles] + sorted_values[upper_middles]) / 2, ends - starts


def _robust_sd(residuals: Floats, prior_sd: float) -> float:
    """The sd from the median absolute residual, with `prior_sd` counting as a few more rows."""
    variance, count = (_SD_PER_MAD * np.median(np.abs(residuals))) ** 2, len(residuals)
    return float(np.sqrt((count * variance + _PRIOR_ROWS * prior_sd**2) / (count + _PRIOR_ROWS)))
