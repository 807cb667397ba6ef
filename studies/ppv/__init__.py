"""Ground vibration from blasting: peak particle velocity, its bound, and the allowed charge."""

from __future__ import annotations

from typing import TYPE_CHECKING

from studies.blasting.commands import COMMANDS
from studies.blasting.layout import LAYOUT
from studies.spec.study import Study

if TYPE_CHECKING:
    import pandas as pd

    from studies.spec.field import Field


def _field() -> Field:
    from studies.blasting.field import BlastField

    return BlastField()


def _simulate(seed: int) -> pd.DataFrame:
    from studies.ppv.simulation import simulate

    return simulate(seed)


STUDY = Study(
    "ppv", "Blast vibration", LAYOUT, 4, _field, _simulate, COMMANDS, "python -m studies.ppv"
)
