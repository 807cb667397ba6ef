"""Airblast: peak overpressure against cube-root scaled distance, and the allowed charge."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

from studies.blasting.declaration import blast_study
from studies.blasting.model.priors import AIRBLAST
from studies.blasting.reading.headings import OVERPRESSURE

if TYPE_CHECKING:
    import pandas as pd


def _simulate(seed: int) -> pd.DataFrame:
    from studies.airblast.simulation import simulate  # imported here, as it loads pandas

    return simulate(seed)


STUDY = replace(
    blast_study("airblast", "Airblast", OVERPRESSURE, AIRBLAST),
    simulate=_simulate,
    program="python -m studies.airblast",
)
