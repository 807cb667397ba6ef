"""A simulated quarry with three microphones, which record nothing under their trigger."""

import numpy as np
import pandas as pd

from wrf.typing import Floats

BLAST_SD = 3.0  # the sd, in dB, of the error that all readings of one blast share
READING_SD = 3.0  # the sd, in dB, of each reading's further error
TRIGGER = 110.0  # in dB
_BLAST_COUNT = 40
# Each monitor's usual distance in metres, and the dB added by its direction from the face.
_MONITORS = pd.DataFrame(
    {"distance": [250.0, 450.0, 700.0], "gain": [0.0, 3.0, -2.0]}, ["Gate", "Farm", "Village"]
)


def median_level(shots: pd.DataFrame) -> Floats:
    """The true median in dB, for rows with the simulated table's headings."""
    scaled_distances = shots["Distance (m)"] / np.cbrt(shots["Max charge per delay (kg)"])
    levels = 165 - 24 * np.log10(scaled_distances)  # 165 dB at 1 m/∛kg, and 24 dB less per decade
    return (levels + shots["Monitor"].map(_MONITORS["gain"])).to_numpy()


def simulate(seed: int) -> pd.DataFrame:
    rng = np.random.default_rng(seed)
    blast_indices = np.repeat(np.arange(_BLAST_COUNT), len(_MONITORS))
    monitors = np.tile(_MONITORS.index, _BLAST_COUNT)
    usual_distances = _MONITORS["distance"][monitors].to_numpy()
    distances = usual_distances * rng.uniform(0.7, 1.4, len(monitors))
    shots = pd.DataFrame(
        {
            "Blast": blast_indices + 1,
            "Monitor": monitors,
            "Distance (m)": distances.round(),
            "Max charge per delay (kg)": rng.uniform(30, 180, _BLAST_COUNT).round()[blast_indices],
        }
    )
    blast_errors = rng.normal(0, BLAST_SD, _BLAST_COUNT)[blast_indices]
    levels = median_level(shots) + blast_errors + rng.normal(0, READING_SD, len(shots))
    shots["Airblast (dB)"] = [f"{dB:.1f}" if dB >= TRIGGER else f"<{TRIGGER:g}" for dB in levels]
    return shots
