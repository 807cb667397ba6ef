"""Results that lie far from the laboratory's law, as one with a mistyped strength does."""

import numpy as np

from studies.backfill.strength_model.scales import Scales
from studies.records.groups import same_rows
from studies.records.model import Records
from wrf.data.arrays import Bools
from wrf.uncertainty.outliers import far_below

_FEWEST_SCREENED = 8
_SCATTER = 0.2


def far_from_the_law(records: Records, scales: Scales) -> tuple[Bools, Bools]:
    """The results that are far too strong to be believed, and those that are far too weak."""
    strong, weak = np.zeros((2, len(records)), dtype=bool)
    measured = np.flatnonzero(records.censoring == 0)
    if len(measured) < _FEWEST_SCREENED:
        return strong, weak
    records = records.take(measured)
    rows, logs = scales.columns(records.X), np.log(records.y)
    slopes = rows["numbers"]
    materials = [rows[f"material {index}"] for index in range(len(scales.levels))]
    if "uncured" in rows:
        # Each binder cures at its own pace.
        slopes = np.column_stack([slopes, *(rows[f"uncured {n}"] for n in range(scales.kinds))])
    labels = same_rows(materials) if materials else np.full(len(records), -1)
    doubts, odd = np.ones(slopes.shape[1]), np.zeros(len(records), dtype=bool)
    strong[measured], weak[measured] = (
        far_below(slopes, doubts, values, records.times, labels, odd, _SCATTER)
        for values in (-logs, logs)
    )
    return strong, weak
