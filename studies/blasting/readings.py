"""A site's readings in logarithms, where the laws are straight lines."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from studies.records.model import Schema
from wrf.data.arrays import Floats

_LOG_PER_DECIBEL = np.log(10) / 20


@dataclass(frozen=True)
class Logs:
    """Takes a table's columns to logarithms and back. A reading in decibels is one already."""

    schema: Schema

    @property
    def distance(self) -> str:
        return self.schema.roles["distance"]

    @property
    def charge(self) -> str:
        return self.schema.roles["charge"]

    @property
    def location(self) -> str | None:
        column = self.schema.roles.get("location")
        return column if column in self.schema.inputs else None

    @property
    def in_decibels(self) -> bool:
        return self.schema.units.get(self.schema.target, "").lower().startswith("db")

    def shots(self, X: pd.DataFrame) -> Floats:
        """Rows × (log distance, log charge)."""
        return np.log(np.column_stack([X[self.distance], X[self.charge]]).astype(float))

    def moved(self, X: pd.DataFrame, shots: Floats) -> pd.DataFrame:
        """The same rows at other distances and charges."""
        distances, charges = np.exp(shots).T
        return X.assign(**{self.distance: distances, self.charge: charges})

    def level(self, readings: Floats) -> Floats:
        if self.in_decibels:
            return readings * _LOG_PER_DECIBEL
        return np.log(np.maximum(readings, 1e-12))

    def reading(self, levels: Floats) -> Floats:
        return levels / _LOG_PER_DECIBEL if self.in_decibels else np.exp(levels)
