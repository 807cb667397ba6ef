"""Simulated sites whose law and scatter are known, so that any bound's true coverage is too."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri

from studies.records.records import Records, Schema
from wrf.typing import Floats

DISTANCES, CHARGES = (100.0, 800.0), (20.0, 200.0)
SCHEMA = Schema(
    "PPV",
    ["distance", "charge"],
    [],
    "blast",
    {"distance": "distance", "charge": "charge"},
    {"PPV": "mm/s", "distance": "m", "charge": "kg"},
)


@dataclass(frozen=True)
class KnownSite:
    """`PPV = 800 · D^−1.5 · Q^a`, with lognormal errors of the blast and of the reading."""

    blasts: int
    monitors: int
    blast_scatter: float = 0.2
    own_scatter: float = 0.25
    charge_exponent: float = 0.75
    nearer_is_noisier: float = 0.0
    """Scatter goes as distance to minus this power, within the recorded distances."""

    def median(self, distance: Floats, charge: Floats) -> Floats:
        return 800 * distance**-1.5 * charge**self.charge_exponent

    def records(self, seed: int) -> Records:
        rng = np.random.default_rng(seed)
        groups = np.repeat(np.arange(self.blasts), self.monitors)
        distance = np.exp(rng.uniform(*np.log(DISTANCES), len(groups)))
        charge = np.exp(rng.uniform(*np.log(CHARGES), self.blasts))[groups]
        errors = rng.normal(0, self.blast_scatter, self.blasts)[groups]
        errors += rng.normal(0, self.own_scatter, len(groups))
        y = self.median(distance, charge) * np.exp(errors * self._stretch(distance))
        X, rows = pd.DataFrame({"distance": distance, "charge": charge}), np.arange(len(y))
        return Records(SCHEMA, X, y, groups, rows + 2, rows, "a known site", simulated=True)

    def chance_under(self, limit: Floats, distance: Floats, charge: Floats) -> Floats:
        """That a new blast's reading stays under the limit."""
        return ndtr(np.log(limit / self.median(distance, charge)) / self._scatter(distance))

    def upper(self, distance: Floats, charge: Floats) -> Floats:
        """The true 95% point of a reading."""
        return self.median(distance, charge) * np.exp(ndtri(0.95) * self._scatter(distance))

    def _stretch(self, distance: Floats) -> Floats:
        middle = np.sqrt(np.prod(DISTANCES))
        return (np.clip(distance, *DISTANCES) / middle) ** -self.nearer_is_noisier

    def _scatter(self, distance: Floats) -> Floats:
        return np.hypot(self.blast_scatter, self.own_scatter) * self._stretch(distance)
