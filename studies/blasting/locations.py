"""How much more, or less, each monitored location reads than the site law."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from studies.blasting.readings import Logs
from wrf.data.arrays import Floats

_SUSPECTS = 8


@dataclass(frozen=True)
class Locations:
    column: str | None
    offsets: dict[Any, float]
    """Location → mean log residual, shrunk toward zero where readings are few. Worst first."""

    @classmethod
    def fit(cls, logs: Logs, X: pd.DataFrame, residuals: Floats) -> Self:
        if logs.location is None or X[logs.location].isna().all():
            return cls(None, {})
        by_location = pd.Series(residuals).groupby(X[logs.location].to_numpy())
        means, counts = by_location.mean(), by_location.size()
        noise = np.nan_to_num((by_location.var() * (counts - 1)).sum() / max(sum(counts - 1), 1))
        spread = max(float((means**2 - noise / counts).mean()), 1e-6)
        offsets = means * spread / (spread + noise / counts)
        return cls(logs.location, offsets.sort_values(ascending=False, kind="stable").to_dict())

    def of(self, X: pd.DataFrame) -> Floats:
        if self.column is None:
            return np.zeros(len(X))
        return X[self.column].map(self.offsets).to_numpy(dtype=float, na_value=0.0)

    def spread_over_worst(self, X: pd.DataFrame) -> pd.DataFrame:
        """The rows, each one without a known location repeated at those that read highest."""
        if self.column is None:
            return X
        known = X[self.column].isin(list(self.offsets))
        copies = [X[~known].assign(**{self.column: name}) for name in self.suspects]
        return X if known.all() else pd.concat([X[known], *copies])

    @property
    def suspects(self) -> list[Any]:
        return list(self.offsets)[:_SUSPECTS]
