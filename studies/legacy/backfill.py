"""Backfill models of format 1. They kept no records, so they answer as they did."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from studies.backfill.bounded import Early
from studies.backfill.model.strength import Base
from studies.backfill.predictor import BackfillPredictor
from studies.findings import Finding, caution
from wrf.saving.tags import State
from wrf.typing import Floats
from wrf.uncertainty.conformal import ConformalBound

# JOINED format1: Backfill models of format 1. They kept no records, so they answer as they did.


def predictor(state: State) -> BackfillPredictor:
    model = ConformalStrength(Base(state["model"], state["programme"]), state["shortfall"])
    return BackfillPredictor(model, state["domain"], state["programme"], state["binder"])


@dataclass(frozen=True)
class ConformalStrength:
    base: Base
    shortfall: ConformalBound
    """Of how far a specimen falls below its prediction."""

    @property
    def is_smooth(self) -> bool:
        return False

    def strengths(
        self, rows: pd.DataFrame, confidences: Floats, early: Early | None = None
    ) -> tuple[Floats, Floats]:
        expected = self.base.strengths(rows)
        sizes = np.log(expected + 0.05 * np.abs(self.base.programme.strengths).mean() + 1e-12)
        bounds = np.maximum(expected[:, None] - self.shortfall.margins(sizes, confidences), 0)
        return expected, np.where(confidences <= self.shortfall.highest_confidence, bounds, np.nan)

    def findings(self) -> list[Finding]:
        return []


# JOINED format2: Backfill models of format 2, which held sentences where there are now findings.


def predictor__format2(state: State) -> BackfillPredictor:
    slips = list(map(caution, state.pop("slips")))
    return BackfillPredictor(**state, slips=slips)
