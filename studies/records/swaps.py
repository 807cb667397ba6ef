"""Rows in which the distance and the reading were typed in each other's column."""

import numpy as np

from wrf.arrays import Bools, Floats

CRATER = 0.3
"""The scaled distance, in m/√kg, within which no instrument survives."""


def find_swaps(
    distance: Floats, reading: Floats, charge: Floats, to_metric: float
) -> tuple[Bools, Bools]:
    """The rows that are swapped, and those that only look it.

    A true reading close to a blast also has a small distance and a large value. So a row counts as
    swapped only if, as written, it lies in the crater or far *below* the site's law, or if many
    rows like it do. `to_metric` turns the file's scaled distance into m/√kg.
    """
    d, v, q = np.log(distance), np.log(reading), np.log(charge)
    gap = np.median(d) - np.median(v)
    crossed = (v - d) * np.sign(gap) > 0
    if abs(gap) < np.log(5) or not crossed.any() or (~crossed).sum() < 5:
        return np.zeros_like(crossed), np.zeros_like(crossed)

    def usual(values: Floats, like: Floats, margin: float) -> Bools:
        low, high = np.quantile(like[~crossed], [0.01, 0.99])
        return (values > low - np.log(margin)) & (values < high + np.log(margin))

    suspect = crossed & usual(v, d, 3) & usual(d, v, 3) & ~usual(d, d, 1.5)
    design = np.column_stack([np.ones_like(d), d - q / 2])
    residual = v - design @ np.linalg.lstsq(design[~crossed], v[~crossed])[0]
    far_below = residual < -max(4 * residual[~crossed].std(), np.log(3))
    certain = suspect & (far_below | (distance / np.sqrt(charge) * to_metric < CRATER))
    habit = certain.sum() >= max(3, suspect.sum() / 3)
    swapped = suspect if habit else certain
    return swapped, suspect & ~swapped
