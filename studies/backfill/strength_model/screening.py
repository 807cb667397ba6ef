"""Results that lie far from the laboratory's law, as one with a mistyped strength does."""

import numpy as np

from studies.backfill.strength_model.scales import Scales
from studies.findings import Finding, caution, name_lines
from studies.records.groups import same_rows
from studies.records.model import Records
from wrf.data.arrays import Bools, Ints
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


def on_slips(records: Records, too_strong: Ints, too_weak: Ints) -> list[Finding]:
    findings = []
    if len(lines := records.lines[too_strong]):
        text = (
            f"A result on {name_lines(lines)} is several times as strong as its mix should be. "
            "It may be mistyped, so the model leaves it out."
        )
        findings.append(caution(text, lines))
    if len(lines := records.lines[too_weak]):
        text = (
            f"A result on {name_lines(lines)} is several times as weak as its mix should be. It "
            "counts, and lowers the bounds: correct it if it is mistyped."
        )
        findings.append(caution(text, lines))
    return findings
