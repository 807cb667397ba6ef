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
    from studies.ppv.simulation import simulate  # imported here, as it loads pandas

    return simulate(seed)


_BASE_STUDY = blast_study("ppv", "Blast vibration", PPV, VIBRATION)
STUDY = replace(
    _BASE_STUDY,
    # A user whose sheet has only airblast is pointed to the airblast study.
    layout=replace(_BASE_STUDY.layout, elsewhere=((OVERPRESSURE, "python -m studies.airblast"),)),
    simulate=_simulate,
    program="python -m studies.ppv",
)
