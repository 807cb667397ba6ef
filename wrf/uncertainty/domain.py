"""The applicability domain: whether a row is like a model's training rows in all its columns."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from wrf.data.encoder import Encoder
from wrf.typing import Bools, Floats, Ints

_MOST_NOVELTY = 3.0
_MOST_POINTS = 4000
_ORDINARY_SHARE = 0.99
_LEAST_REACH = 0.5  # in standard deviations, however densely the rows lie
_LEAST_SD = 0.01
_LEAST_VARIANCE = 0.05  # along any direction, so that collinear columns leave some room


@dataclass(frozen=True)
class Domain:
    """Distances to the nearest known row, after taking logs of positive columns and whitening."""

    encoder: Encoder
    logged: Bools
    transform: Floats
    points: Floats
    reach: float
    """Nearly every known row lies this near to a row of another group."""

    @classmethod
    def fit(cls, X: pd.DataFrame, groups: Ints) -> Self:
        encoder = Encoder.fit(X)
        matrix = encoder.encode(X)
        numeric = np.array([levels is None for levels in encoder.levels])[encoder.sources]
        logged = numeric & (matrix.min(axis=0) > 0)
        matrix = in_logs(matrix, logged)
        transform = np.eye(matrix.shape[1])
        transform[np.ix_(numeric, numeric)] = _whitening(matrix[:, numeric])
        points, first = np.unique(matrix, axis=0, return_index=True)
        kept = np.random.default_rng(0).permutation(len(points))[:_MOST_POINTS]
        points = points[kept] @ transform
        return cls(encoder, logged, transform, points, _reach(points, groups[first][kept]))

    def novelty(self, X: pd.DataFrame) -> Floats:
        """0 on a known row, 1 at the edge of the data, and at most 3."""
        points = in_logs(self.encoder.encode(X), self.logged) @ self.transform
        gaps = KDTree(self.points).query(points, distance_upper_bound=_MOST_NOVELTY * self.reach)[0]
        for (_, column), levels in zip(X.items(), self.encoder.levels, strict=True):
            if levels is not None:
                gaps[(column.notna() & ~column.isin(levels)).to_numpy()] = np.inf
        return np.minimum(gaps / self.reach, _MOST_NOVELTY)


def in_logs(matrix: Floats, logged: Bools) -> Floats:
    """The matrix, with the logarithms of its `logged` columns."""
    return np.where(logged, np.log(np.maximum(matrix, 1e-300)), matrix)


def _whitening(matrix: Floats) -> Floats:
    sd = np.maximum(matrix.std(axis=0), _LEAST_SD)
    standard = (matrix - matrix.mean(axis=0)) / sd
    variances, directions = np.linalg.eigh(standard.T @ standard / len(matrix))
    return directions / np.sqrt(np.maximum(variances, _LEAST_VARIANCE)) / sd[:, None]


def _reach(points: Floats, groups: Ints) -> float:
    neighbours = min(np.unique(groups, return_counts=True)[1].max() + 1, len(points))
    gaps, nearest = KDTree(points).query(points, k=range(1, neighbours + 1))
    gaps = np.where(groups[nearest] == groups[:, None], np.inf, gaps).min(axis=1)
    gaps = gaps[np.isfinite(gaps)]
    if not len(gaps):
        return _LEAST_REACH
    # A few stray rows must not lengthen the reach for all the others.
    reach = min(np.quantile(gaps, _ORDINARY_SHARE), 3 * np.quantile(gaps, 0.9))
    return max(float(reach), _LEAST_REACH)
