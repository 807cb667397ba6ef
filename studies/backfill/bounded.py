"""What the predictor asks of a model of strength."""

from dataclasses import dataclass
from typing import Protocol

import pandas as pd

from studies.findings import Finding
from wrf.typing import Floats, Ints


@dataclass(frozen=True)
class Early:
    """What has been measured among some planned rows."""

    batches: Ints
    strengths: Floats
    """NaN for a row that is still to be tested, or whose result is not to be used."""
    sides: Ints
    """−1 where the strength lies below its value, and +1 where above."""


class Bounded(Protocol):
    @property
    def is_smooth(self) -> bool:
        """Whether it can be trusted between the tested levels, as a forest's steps cannot."""

    def strengths(
        self, rows: pd.DataFrame, confidences: Floats, early: Early | None = None
    ) -> tuple[Floats, Floats]:
        """Each row's expected strength, and its lower bounds: rows × confidences, or NaN."""

    def findings(self) -> list[Finding]:
        """What to know before acting on any of its answers."""
