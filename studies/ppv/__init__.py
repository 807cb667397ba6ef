"""Ground vibration from blasting: peak particle velocity, its bound, and the allowed charge."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

from studies.blasting.declaration import blast_study
from studies.blasting.model.priors import VIBRATION
from studies.blasting.reading.headings import OVERPRESSURE, PPV

if TYPE_CHECKING:
    import pandas as pd


def _simulate(seed: int) -> pd.DataFrame:
    from studies.ppv.simulation import simulate  # late, as it imports pandas

    return simulate(seed)


_DECLARED = blast_study("ppv", "Blast vibration", PPV, VIBRATION)
STUDY = replace(
    _DECLARED,
    layout=replace(_DECLARED.layout, elsewhere=((OVERPRESSURE, "python -m studies.airblast"),)),
    simulate=_simulate,
    program="python -m studies.ppv",
)
