"""The frequency at which a limit is read for a shot that has not been fired yet."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from studies.blasting.limits.limit import Limit
from studies.blasting.priors import ASSUMED_FREQUENCY
from studies.blasting.readings import Logs
from studies.findings import Finding, detail
from studies.records.model import Records
from wrf.data.arrays import Bools, Floats
from wrf.digits import plain

FEWEST_FREQUENCIES = 20
_PERCENTILES = (0.05, 0.95)
_STEPS, _PASSES = 12, 3


def recorded_bands(records: Records | None, locations: pd.Series) -> Floats:
    """Rows × the 5th and 95th percentiles of each location's frequencies; NaN with too few."""
    column = Logs(records.schema).location if records else None
    if records is None or column is None or "frequency" not in records.beside:
        return np.full((len(locations), 2), np.nan)
    by_location = pd.Series(records.beside["frequency"]).groupby(records.X[column])
    bands = pd.concat([by_location.quantile(share) for share in _PERCENTILES], axis=1)
    return bands[by_location.count() >= FEWEST_FREQUENCIES].reindex(locations).to_numpy()


@dataclass(frozen=True)
class PlannedLimits:
    """Each row's limit for a shot inside the records, and for one outside, which is no higher."""

    inside: Floats
    outside: Floats

    @classmethod
    def of(cls, limit: Limit, distances: Floats, bands: Floats) -> Self:
        assumed = limit.at(distances)
        inside = assumed if limit.frequency else limit.at(distances, *bands.T)
        return cls(inside, np.minimum(assumed, inside))

    def where(self, outside: Bools) -> Floats:
        return np.where(outside, self.outside, self.inside)


def largest_inside(
    cautious: Floats, generous: Floats, is_outside: Callable[[np.ndarray, Floats], Bools]
) -> Floats:
    """How far each log charge may rise from `cautious` to `generous` without leaving the records.

    `is_outside` is given positions among the charges, and a log charge for each.
    """
    charges, ends = cautious.copy(), generous.copy()
    rising = np.flatnonzero(np.isfinite(cautious) & np.isfinite(generous) & (generous > cautious))
    for _ in range(_PASSES):
        if not len(rising):
            break
        steps = np.linspace(charges[rising], ends[rising], _STEPS + 1, axis=1)
        outside = is_outside(np.repeat(rising, _STEPS + 1), steps.ravel()).reshape(steps.shape)
        first = np.where(outside.any(axis=1), outside.argmax(axis=1), _STEPS + 1)
        rows = np.arange(len(rising))
        charges[rising] = steps[rows, np.maximum(first - 1, 0)]
        ends[rising] = steps[rows, np.minimum(first, _STEPS)]
        rising = rising[(first > 0) & (first <= _STEPS)]
    return charges


def frequency_used(limit: Limit, band: Floats, outside: bool) -> str | None:
    """In words, such as `4 Hz (assumed)`. None if the limit does not depend on it."""
    if not limit.depends_on_frequency:
        return None
    if limit.frequency:
        return f"{limit.frequency:g} Hz"
    if np.isnan(band).any():
        return f"{ASSUMED_FREQUENCY:g} Hz (assumed)"
    limits = PlannedLimits.of(limit, np.ones(1), band[None])
    if outside and limits.outside < limits.inside:
        return f"{ASSUMED_FREQUENCY:g} Hz (assumed outside the records)"
    return f"{plain(band[0], 3)} to {plain(band[1], 3)} Hz (recorded there)"


def on_frequencies(limit: Limit, bands: Floats, outside: Bools) -> list[Finding]:
    """Each frequency at which the limit is read for these rows."""
    cases = pd.DataFrame(bands).assign(outside=outside).drop_duplicates().to_numpy(dtype=float)
    used = dict.fromkeys(frequency_used(limit, case[:2], bool(case[2])) for case in cases)
    return [detail(f"The limit {limit.name} is taken at {words}.") for words in used if words]
