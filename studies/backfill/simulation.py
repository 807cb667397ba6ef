"""A simulated laboratory programme, with the published design of 288 mixes and ages."""

import numpy as np
import pandas as pd

_DESIGN = {
    "Tailings to cement ratio": [4, 6, 8, 10],
    "Fine tailings share": [0, 0.1, 0.15, 0.2],
    "Cement type": ["Portland", "Slag blend"],
    "Solids content": [0.68, 0.70, 0.72],
    "Curing age (days)": [7, 28, 60],
}


def simulate(seed: int) -> pd.DataFrame:
    """Strength is a power of binder content and rises with the log of age; slag starts slower."""
    rng = np.random.default_rng(seed)
    table = pd.MultiIndex.from_product(_DESIGN.values(), names=_DESIGN).to_frame(index=False)
    ratio, fines, cement, solids, age = (table[column] for column in _DESIGN)
    slag = cement == "Slag blend"
    curing = np.where(slag, 1.15, 1.0) + np.where(slag, 0.50, 0.33) * np.log(age / 28)
    strength = 2.6 * (5 / (1 + ratio)) ** 1.6 * curing * (solids / 0.7) ** 4 * (1 - 0.6 * fines)
    # Specimens cast from one batch share its error, whatever their age.
    batch = np.repeat(rng.normal(0, 0.04, len(table) // 3), 3)
    noise = np.exp(batch + rng.normal(0, 0.05, len(table)))
    return table.assign(**{"UCS (MPa)": (strength * noise).round(3)})
