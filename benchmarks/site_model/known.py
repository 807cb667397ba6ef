"""Simulated sites that obey a law, more or less: does the bound hold, and is the charge safe?"""

import numpy as np
import pandas as pd

from benchmarks.site_model.known_site import KnownSite
from studies.blasting.field import BlastField

SITES = {
    "200 blasts of 1 reading": KnownSite(200, 1),
    "50 of 4": KnownSite(50, 4),
    "20 of 3": KnownSite(20, 3),
    "20 of 1": KnownSite(20, 1),
    "8 of 25": KnownSite(8, 25),
    "8 of 25, errors mostly the blast's": KnownSite(8, 25, blast_scatter=0.35, own_scatter=0.15),
    "50 of 4, noisier when near": KnownSite(50, 4, nearer_is_noisier=0.35),
    "50 of 4, cube-root scaling": KnownSite(50, 4, charge_exponent=0.5),
}
# Shots as (distance, charge). The limit asked about is each one's true 95% point.
INSIDE = np.array([(130, 60), (300, 40), (300, 120), (650, 80)], dtype=float)
OUTSIDE = np.array([(50, 10), (50, 60), (1600, 100), (1600, 400)], dtype=float)


def simulated_figures(site: KnownSite, seeds: range) -> dict[str, float]:
    """Coverage of new readings, and of new blasts that are loaded to the allowed charge."""
    figures = []
    for seed in seeds:
        predictor = BlastField().predictor(site.records(seed))
        new = KnownSite(300, 1).records(10**6 + seed).X
        upper = predictor.predict(new)["upper"].to_numpy()
        held = site.chance_under(upper, *new.to_numpy().T)
        row = {"covers": held.mean(), "covers, near third": held[new["distance"] < 200].mean()}
        X = site.records(seed).X
        distance, charge = X["distance"].min() / 2, X["charge"].max() * 2
        far = predictor.predict(pd.DataFrame({"distance": [distance], "charge": [charge]}))
        ratio = far["prediction"][0] / site.median(distance, charge)
        row["far out, within 25%"] = float(abs(ratio - 1) <= 0.25)
        for name, (distances, charges) in (("inside", INSIDE.T), ("outside", OUTSIDE.T)):
            limits = site.upper(distances, charges)
            allowed = np.array(
                [
                    predictor.max_charges([distance], limit)[0].max_charge
                    for distance, limit in zip(distances, limits, strict=True)
                ]
            )
            row[f"under the limit, {name}"] = np.nanmean(
                site.chance_under(limits, distances, allowed)
            )
            row[f"of the true charge, {name}"] = np.nan_to_num(allowed / charges).mean()
        figures.append(row)
    return pd.DataFrame(figures).mean().to_dict()
