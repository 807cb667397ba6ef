"""A simulated quarry, with the ranges published for 102 blasts at Penang."""

import numpy as np
import pandas as pd

from wrf.typing import Floats

_BLAST_COUNT = 102
_PPV_SCALE = 0.92  # a factor on every simulated reading


def simulate(seed: int) -> pd.DataFrame:
    """A square-root law, times the published shape of the powder factor's effect, with noise."""
    rng = np.random.default_rng(seed)

    def draw(low: float, high: float, mean: float, variance: float) -> Floats:
        """One value for each blast, from a beta distribution with this range, mean and variance."""
        relative_mean = (mean - low) / (high - low)
        relative_variance = variance / (high - low) ** 2
        concentration = relative_mean * (1 - relative_mean) / relative_variance - 1
        alpha, beta = relative_mean * concentration, (1 - relative_mean) * concentration
        return low + (high - low) * rng.beta(alpha, beta, _BLAST_COUNT)

    burden_to_spacing = draw(0.70, 0.92, 0.819, 0.004).round(2)
    depth = draw(5.23, 23.17, 14.115, 15.973).round(2)
    stemming = draw(1.9, 3.6, 2.630, 0.157).round(1)
    powder_factor = draw(0.23, 0.94, 0.654, 0.034).round(2)
    charge = draw(45.8, 305.6, 179.6, 4246.6).round(1)
    distance = draw(285, 531, 379.5, 5100.3).round()

    # In mm/s, at three powder factors in kg/m³
    powder_effect = np.interp(powder_factor, (0.46, 0.63, 0.94), (3.0, 6.3, 6.9))
    distance_effect = (distance / np.sqrt(charge) / 28.5) ** -1.2  # 1 at the mean scaled distance
    stemming_effect = (stemming / 2.63) ** -0.3  # 1 at the mean stemming
    noise = rng.lognormal(0, 0.1, _BLAST_COUNT)
    ppv = _PPV_SCALE * powder_effect * distance_effect * stemming_effect * noise
    return pd.DataFrame(
        {
            "Blast": np.arange(1, _BLAST_COUNT + 1),
            "Burden to spacing": burden_to_spacing,
            "Hole depth (m)": depth,
            "Stemming (m)": stemming,
            "Powder factor (kg/m³)": powder_factor,
            "Max charge per delay (kg)": charge,
            "Distance (m)": distance,
            "PPV (mm/s)": ppv.round(2),
        }
    )
