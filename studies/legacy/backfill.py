"""Backfill models of formats 1 and 2, converted as they are loaded.

A `state` is an object's stored attributes. A `programme` summarises the laboratory tests behind a
model, and a `domain` is the region that their inputs cover.
"""

from dataclasses import dataclass
from typing import cast

import numpy as np
import pandas as pd

from studies.backfill.model import FittedBaseline, Measured, StrengthModel
from studies.backfill.predictor import BackfillPredictor
from studies.findings import caution
from wrf.saving.tags import State
from wrf.typing import Floats
from wrf.uncertainty.conformal import ConformalBound


def predictor(state: State) -> BackfillPredictor:
    """A model of format 1 kept no records, so it keeps the conformal bound stored with it."""
    programme = state["programme"]
    model = ConformalStrength(FittedBaseline(state["model"], programme), state["shortfall"])
    strength_model = cast(StrengthModel, model)
    return BackfillPredictor(strength_model, state["domain"], programme, state["binder"])


@dataclass(frozen=True)
class ConformalStrength:
    """An estimator with a conformal lower bound, which answers in place of a `StrengthModel`."""

    base: FittedBaseline
    """The estimator of the expected strength."""
    shortfall: ConformalBound
    """The bound on how far a specimen falls below its prediction."""

    # Attributes that callers read from a `StrengthModel`. The estimator may be a step function, and
    # format 1 detected no change over time in the strength, or in its gain with age.
    is_smooth = False
    change = None
    change_of_gain = None

    def strengths(
        self, rows: pd.DataFrame, confidences: Floats, measured: Measured | None = None
    ) -> tuple[Floats, Floats]:
        """Each row's expected strength, and its lower bounds as rows × confidences.

        `measured`, the test results that some of the rows already have, is ignored.
        """
        expected = self.base.strengths(rows)
        # As in format 1, the margin varies with log strength. The offset avoids log(0).
        offset = 0.05 * np.abs(self.base.programme.strengths).mean() + 1e-12
        margins = self.shortfall.margins(np.log(expected + offset), confidences)
        bounds = np.maximum(expected[:, None] - margins, 0)
        return expected, np.where(confidences <= self.shortfall.highest_confidence, bounds, np.nan)


def predictor_of_format_2(state: State) -> BackfillPredictor:
    """Format 2 stored suspected typing errors, its `slips`, as sentences. They become findings."""
    slips = list(map(caution, state.pop("slips")))
    return BackfillPredictor(**state, slips=slips)
