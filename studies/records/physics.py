"""Readings that no blast could have given: slips of the pen that would wreck any fit."""

import numpy as np

from wrf.data.arrays import Bools, Floats

CRATER = 0.3
"""The scaled distance, in m/√kg, within which the rock is broken and thrown."""


def too_quiet_for_crater(scaled: Floats, reading: Floats) -> Bools:
    """Rows that claim an everyday reading from within the crater, far nearer than is usual."""
    nearest = min(CRATER, float(np.median(scaled)) / 20)
    return (scaled < nearest) & (reading < 3 * np.median(reading))


def find_swaps(distance: Floats, reading: Floats, scaled: Floats) -> tuple[Bools, Bools]:
    """The rows whose distance and reading are swapped, and those that only look it.

    A true reading close to a blast also has a small distance and a large value. So a row counts as
    swapped only if, as written, it lies in the crater or far *below* the site's law, or if many
    rows like it do.
    """
    d, v = np.log(distance), np.log(reading)
    gap = np.median(d) - np.median(v)
    crossed = v > d
    if gap < np.log(5) or not crossed.any() or (~crossed).sum() < 5:
        return np.zeros_like(crossed), np.zeros_like(crossed)

    def usual(values: Floats, like: Floats, margin: float) -> Bools:
        low, high = np.quantile(like[~crossed], [0.01, 0.99])
        return (values > low - np.log(margin)) & (values < high + np.log(margin))

    suspect = crossed & usual(v, d, 3) & usual(d, v, 3) & ~usual(d, d, 1.5)
    design = np.column_stack([np.ones_like(d), np.log(scaled)])
    residual = v - design @ np.linalg.lstsq(design[~crossed], v[~crossed])[0]
    far_below = residual < -max(4 * residual[~crossed].std(), np.log(3))
    certain = suspect & (far_below | (scaled < CRATER))
    habit = certain.sum() >= max(3, suspect.sum() / 3)
    swapped = suspect if habit else certain
    return swapped, suspect & ~swapped
