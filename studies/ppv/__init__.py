"""Ground vibration from blasting: peak particle velocity, its bound, and the allowed charge."""

from __future__ import annotations

from typing import TYPE_CHECKING

from studies.declaration import Study
from studies.ppv.commands import COMMANDS
from studies.ppv.layout import LAYOUT

if TYPE_CHECKING:
    import pandas as pd

    from studies.predictor import Field


def _field() -> Field:
    from studies.ppv.field import BlastField

    return BlastField()


def _simulate(seed: int) -> pd.DataFrame:
    from studies.ppv.simulation import simulate

    return simulate(seed)


STUDY = Study("ppv", "Blast vibration", LAYOUT, 4, _field, _simulate, COMMANDS)
