"""A simulated quarry with three microphones, which record nothing under their trigger."""

import numpy as np
import pandas as pd

from wrf.typing import Floats

BLAST_SCATTER = 3.0  # the sd, in dB, of the error that all readings of one blast share
READING_SCATTER = 3.0  # the sd, in dB, of each reading's further error
TRIGGER = 110.0  # in dB
_BLASTS = 40
# Each monitor's usual distance in metres, and the dB added by its direction from the face.
_MONITORS = pd.DataFrame(
    {"distance": [250.0, 450.0, 700.0], "gain": [0.0, 3.0, -2.0]}, ["Gate", "Farm", "Village"]
)


def median_level(shots: pd.DataFrame) -> Floats:
    """The true median in dB, for rows with the simulated table's headings."""
    scaled = shots["Distance (m)"] / np.cbrt(shots["Max charge per delay (kg)"])
    return (165 - 24 * np.log10(scaled) + shots["Monitor"].map(_MONITORS["gain"])).to_numpy()


def simulate(seed: int) -> pd.DataFrame:
    rng = np.random.default_rng(seed)
    blasts = np.repeat(np.arange(_BLASTS), len(_MONITORS))
    monitors = np.tile(_MONITORS.index, _BLASTS)
    distances = _MONITORS["distance"][monitors].to_numpy() * rng.uniform(0.7, 1.4, len(blasts))
    shots = pd.DataFrame(
        {
            "Blast": blasts + 1,
            "Monitor": monitors,
            "Distance (m)": distances.round(),
            "Max charge per delay (kg)": rng.uniform(30, 180, _BLASTS).round()[blasts],
        }
    )
    blast_errors = rng.normal(0, BLAST_SCATTER, _BLASTS)[blasts]
    levels = median_level(shots) + blast_errors + rng.normal(0, READING_SCATTER, len(blasts))
    shots["Airblast (dB)"] = [f"{dB:.1f}" if dB >= TRIGGER else f"<{TRIGGER:g}" for dB in levels]
    return shots
