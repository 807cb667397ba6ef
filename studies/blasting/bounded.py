"""What the predictor asks of a model. Readings, distances and charges are all in logarithms."""

from collections.abc import Callable
from typing import Protocol

import pandas as pd

from studies.findings import Finding
from wrf.typing import Floats

Bound = Callable[[Floats], Floats]
"""The upper bound of each shot, given as rows of (distance, charge)."""


class Bounded(Protocol):
    def levels(self, rows: pd.DataFrame, confidences: Floats) -> tuple[Floats, Floats]:
        """Each row's expected reading, and its upper bounds: rows × confidences."""

    def bound_for(self, row: pd.DataFrame, confidence: float) -> Bound:
        """The bound for one row, moved to any distance and charge."""

    def breaks(self, row: pd.DataFrame) -> tuple[Floats, Floats]:
        """Distances and charges between which that bound has no peak.

        Farther off than the last, and at smaller charges than the first, it only falls.
        """

    def parts(self, rows: pd.DataFrame, confidence: float) -> pd.DataFrame:
        """Each row's bound as a sum of named parts. The first is `law`, and the last `scatter`."""

    def findings(self, rows: pd.DataFrame) -> list[Finding]:
        """What to know before acting on its answers for these rows."""
