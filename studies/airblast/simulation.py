"""A simulated quarry with three microphones, whose readings under the trigger are censored."""

import numpy as np
import pandas as pd

from wrf.typing import Floats

BLAST_SD = 3.0  # the sd, in dB, of the error that all readings of one blast share
READING_SD = 3.0  # the sd, in dB, of each reading's further error
TRIGGER = 110.0  # in dB
_BLAST_COUNT = 40
# Each monitor's usual distance in metres, and the dB added by its direction from the face.
_MONITORS = pd.DataFrame(
    {"distance": [250.0, 450.0, 700.0], "directional_dB": [0.0, 3.0, -2.0]},
    ["Gate", "Farm", "Village"],
)


def median_level(readings: pd.DataFrame) -> Floats:
    """The true median in dB, for rows with the simulated table's headings."""
    scaled_distances = readings["Distance (m)"] / np.cbrt(readings["Max charge per delay (kg)"])
    decibels = 165 - 24 * np.log10(scaled_distances)  # 165 dB at 1 m/∛kg, and 24 dB less per decade
    return (decibels + readings["Monitor"].map(_MONITORS["directional_dB"])).to_numpy()


def simulate(seed: int) -> pd.DataFrame:
    rng = np.random.default_rng(seed)
    blast_indices = np.repeat(np.arange(_BLAST_COUNT), len(_MONITORS))
    monitors = np.tile(_MONITORS.index, _BLAST_COUNT)
    usual_distances = _MONITORS["distance"][monitors].to_numpy()
    distances = usual_distances * rng.uniform(0.7, 1.4, len(monitors))
    readings = pd.DataFrame(
        {
            "Blast": blast_indices + 1,
            "Monitor": monitors,
            "Distance (m)": distances.round(),
            "Max charge per delay (kg)": rng.uniform(30, 180, _BLAST_COUNT).round()[blast_indices],
        }
    )
    blast_errors = rng.normal(0, BLAST_SD, _BLAST_COUNT)[blast_indices]
    decibels = median_level(readings) + blast_errors + rng.normal(0, READING_SD, len(readings))
    readings["Airblast (dB)"] = [
        f"{dB:.1f}" if dB >= TRIGGER else f"<{TRIGGER:g}" for dB in decibels
    ]
    return readings
