"""From a laboratory's records to its model."""

from dataclasses import dataclass, field

import numpy as np

from studies.backfill.batches import by_batch, is_log, with_zeros_censored
from studies.backfill.binder import Binder
from studies.backfill.programme import Programme
from studies.backfill.strength_model.base import Base
from studies.backfill.strength_model.model import StrengthModel
from studies.backfill.strength_model.over_time import fit_over_time
from studies.backfill.strength_model.scales import Scales
from studies.backfill.strength_model.screening import screen
from studies.findings import Finding
from studies.records.model import Records
from wrf.data.arrays import Floats, Ints
from wrf.threads import one_blas_thread


@dataclass(frozen=True)
class Fit:
    model: StrengthModel
    programme: Programme
    binder: Binder | None
    records: Records
    """A group for each batch, in the order of casting."""
    deviations: Floats
    """How much stronger each of them was than the earlier batches led one to expect, in standard
    deviations. NaN for one that is left out, or is too old to be scored."""
    too_strong: Ints
    too_weak: Ints
    """Positions of results that look mistyped. The strong ones are left out."""
    slips: list[Finding] = field(default_factory=list)


def fit_strength_model(records: Records, base: Base | None = None) -> Fit:
    """With a `base`, the records hold its predictions under `over_time.BY_THE_BASE`."""
    every = by_batch(with_zeros_censored(records))
    binder = Binder.of(every)
    drifts = is_log(every, binder)
    with one_blas_thread():
        screened = screen(every, drifts)
    used = np.flatnonzero(~screened.left_out)
    believed = every.take(used)
    programme = Programme.fit(believed)
    if screened.left_out.any():
        binder = Binder.of(believed)
    scales = Scales.fit(believed.X, programme, binder)
    deviations = np.full(len(every), np.nan)
    with one_blas_thread():
        model, scores, on_time = fit_over_time(believed, scales, base, drifts)
    deviations[used] = -scores
    flagged = np.flatnonzero(screened.too_strong), np.flatnonzero(screened.too_weak)
    return Fit(model, programme, binder, every, deviations, *flagged, screened.findings + on_time)
