"""The strength model in a few sentences."""

import numpy as np

from studies.backfill.strength_model.fitting import Fit
from studies.questions.amounts import with_unit
from studies.records.model import Schema
from wrf.data.arrays import Ints

_MOST_LINES = 8


def on_the_margin(expected: float, lower: float, schema: Schema) -> str:
    if np.isnan(lower):
        return "There are too few mixes for this earlier model's 95% bound. Run the study again."
    mean, bound = (
        with_unit(float(f"{each:.3g}"), schema.target, schema) for each in (expected, lower)
    )
    return f"Of a typical mix that averages {mean}, 95% of specimens should reach {bound}."


def on_slips(fit: Fit) -> list[str]:
    def lines(rows: Ints) -> str:
        distinct = np.unique(fit.records.lines[rows])
        shown = ", ".join(map(str, distinct[:_MOST_LINES]))
        if len(distinct) > _MOST_LINES:
            return f"lines {shown} and {len(distinct) - _MOST_LINES} more"
        return f"line {shown}" if len(distinct) == 1 else f"lines {shown}"

    notes = []
    if len(fit.too_strong):
        notes.append(
            f"A result on {lines(fit.too_strong)} is several times as strong as its mix should be. "
            "It may be mistyped, so the model leaves it out."
        )
    if len(fit.too_weak):
        notes.append(
            f"A result on {lines(fit.too_weak)} is several times as weak as its mix should be. It "
            "counts, and lowers the bounds: correct it if it is mistyped."
        )
    return notes
