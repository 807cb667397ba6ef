"""Where shots and monitors are: the monitored locations, and coordinates in metres."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from scipy.spatial.distance import cdist

from studies.blasting.readings import Logs
from wrf.data.arrays import Floats, Ints
from wrf.uncertainty.gaussian.terms import Columns

_MOST_LOCATIONS = 500
_SAME_SPOT, _SAME_GROUND, _LOUD_GROUND = 3.0, 10.0, 50.0  # metres


@dataclass(frozen=True)
class Places:
    """A location is a name or, where the sheet gives none, the spot that a monitor stood on."""

    logs: Logs
    origin: Floats
    names: list[str]
    """Those with a level of their own, the most read first."""
    spots: Floats
    """Where each was last monitored; NaN without coordinates."""
    reaches: Floats
    """How near to each an unnamed monitor shares its ground: farther, if that ground is loud."""
    readings: Ints | None = None
    """How many each has. A model of format 2 did not count them."""

    @classmethod
    def fit(cls, logs: Logs, X: pd.DataFrame, residuals: Floats) -> Self:
        """`X` is in the order of firing. Of too many locations, the loudest are kept apart."""
        points = np.vstack([logs.points(X, place) for place in ("shot", "monitor")])
        points = points[np.isfinite(points[:, 0])]
        origin = np.median(points, axis=0).round() if len(points) else np.zeros(2)
        if not (logs.location or logs.coordinates("monitor")):
            return cls(logs, origin, [], np.empty((0, 2)), np.empty(0))
        monitors = logs.points(X, "monitor") - origin
        table = pd.DataFrame(
            {"residual": residuals, "east": monitors[:, 0], "north": monitors[:, 1]}
        )
        by_name = table.groupby(_names(logs, X, monitors), sort=False)
        counts = by_name.size()
        loudest = (by_name["residual"].sum() / (counts + 2)).nlargest(_MOST_LOCATIONS).index
        names = counts[counts.index.isin(loudest)].sort_values(ascending=False, kind="stable").index
        spots = by_name[["east", "north"]].last().loc[names].to_numpy()
        reaches = np.where(by_name["residual"].mean()[names] > 0, _LOUD_GROUND, _SAME_GROUND)
        return cls(logs, origin, list(names), spots, reaches, counts[names].to_numpy())

    def columns(self, X: pd.DataFrame) -> Columns:
        """`location`, `shot` and `monitor`. A known location needs no coordinates."""
        monitors = self.logs.points(X, "monitor") - self.origin
        numbers = {name: label for label, name in enumerate(self.names)}
        labels = np.array([numbers.get(name, -1) for name in _names(self.logs, X, monitors)], int)
        given = np.isfinite(monitors[:, 0])
        if self.names and (unnamed := (labels < 0) & given).any():
            labels[unnamed] = self._neighbours(monitors[unnamed])
        placed = self.at(labels)
        placed["monitor"] = np.where(given[:, None], monitors, placed["monitor"])
        return placed | {"shot": self.logs.points(X, "shot") - self.origin}

    def _neighbours(self, monitors: Floats) -> Ints:
        """The location whose ground each monitor shares, or −1."""
        shares = np.nan_to_num(cdist(monitors, self.spots) / self.reaches, nan=np.inf)
        return np.where(shares.min(axis=1) <= 1, shares.argmin(axis=1), -1)

    def at(self, labels: Ints) -> Columns:
        """The columns of these locations. Label −1 is one that was never monitored."""
        return {"location": labels, "monitor": np.vstack([self.spots, [np.nan, np.nan]])[labels]}

    def readings_at(self, labels: Ints) -> Floats:
        """How many there are at each of these locations; NaN if that is not known."""
        if self.readings is None:
            return np.full(len(labels), np.nan)
        return np.append(self.readings, 0.0)[labels]


def _names(logs: Logs, X: pd.DataFrame, monitors: Floats) -> np.ndarray:
    if logs.location:
        return X[logs.location].to_numpy(dtype=object)
    names = np.full(len(X), np.nan, dtype=object)
    given = np.isfinite(monitors).all(axis=1)
    cells = (monitors[given] / _SAME_SPOT).round().astype(int)
    names[given] = [f"{east} {north}" for east, north in cells.tolist()]
    return names
