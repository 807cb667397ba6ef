"""The true coverage of the airblast bound, on sites with readings below the trigger."""

import numpy as np
from scipy.special import ndtr

from studies.airblast import STUDY, simulation
from studies.records.reading import read_records


def coverage(seed: int) -> dict[str, float]:
    records = read_records(simulation.simulate(seed), STUDY.layout)
    shots = simulation.simulate(seed + 10**6).drop(columns=["Blast", "Airblast (dB)"])
    upper = STUDY.field().predictor(records).predict(shots)["upper"].to_numpy()
    scatter = np.hypot(simulation.BLAST_SD, simulation.READING_SD)
    return {
        "coverage": ndtr((upper - simulation.median_level(shots)) / scatter).mean(),
        "below the trigger": (records.censoring < 0).mean(),
    }
