"""The applicability domain: whether a row is like a model's training rows in all its columns."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from wrf.data.encoder import Encoder
from wrf.typing import Bools, Floats, Ints

_MAX_NOVELTY = 3.0  # In units of `Domain.reach`. The search for a neighbour goes no farther.
_MAX_POINTS = 4000  # A table with more distinct rows is sampled.
_REACH_QUANTILE = 0.99  # The quantile of nearest-neighbour distances that sets `Domain.reach`.
_MIN_REACH = 0.5  # In standard deviations, however densely the rows lie.
_MIN_SD = 0.01  # A column that varies less, or is constant, is given this sd.
_MIN_VARIANCE = 0.05  # Along any direction, so that collinear columns leave some room.


@dataclass(frozen=True)
class Domain:
    """Distances to the nearest training row, after logging the positive columns and whitening."""

    encoder: Encoder
    logged: Bools
    """For each encoded column, whether it is taken in logs."""
    transform: Floats
    """The whitening matrix."""
    points: Floats
    """The distinct training rows, whitened. Of very many, it is a sample."""
    reach: float
    """The distance within which nearly every training row has a neighbour from another group."""

    @classmethod
    def fit(cls, X: pd.DataFrame, groups: Ints) -> Self:
        encoder = Encoder.fit(X)
        matrix = encoder.encode(X)
        is_numeric = ~encoder.is_indicator
        is_logged = is_numeric & (matrix.min(axis=0) > 0)
        matrix = in_logs(matrix, is_logged)
        transform = np.eye(matrix.shape[1])
        transform[np.ix_(is_numeric, is_numeric)] = _whitening(matrix[:, is_numeric])
        points, first_rows = np.unique(matrix, axis=0, return_index=True)
        sampled_rows = np.random.default_rng(0).permutation(len(points))[:_MAX_POINTS]
        points = points[sampled_rows] @ transform
        reach = _reach(points, groups[first_rows][sampled_rows])
        return cls(encoder, is_logged, transform, points, reach)

    def novelty(self, X: pd.DataFrame) -> Floats:
        """Each row's distance to the nearest of `points`, in units of `reach`.

        It is 1 at the edge of the data, and at most 3. A row gets 3 if it has a category that the
        encoder does not know: a new one, or a rare one in a column of very many.
        """
        matrix = self.encoder.encode(X)
        points = in_logs(matrix, self.logged) @ self.transform
        max_distance = _MAX_NOVELTY * self.reach
        distances, _ = KDTree(self.points).query(points, distance_upper_bound=max_distance)
        for index, categories in enumerate(self.encoder.levels):
            if categories is not None:
                is_known = matrix[:, self.encoder.sources == index].any(axis=1)
                distances[X.iloc[:, index].notna().to_numpy() & ~is_known] = np.inf
        return np.minimum(distances / self.reach, _MAX_NOVELTY)


def in_logs(matrix: Floats, is_logged: Bools) -> Floats:
    """The matrix, with the logarithms of its `is_logged` columns."""
    return np.where(is_logged, np.log(np.maximum(matrix, 1e-300)), matrix)


def _whitening(matrix: Floats) -> Floats:
    sd = np.maximum(matrix.std(axis=0), _MIN_SD)
    standardised = (matrix - matrix.mean(axis=0)) / sd
    variances, directions = np.linalg.eigh(standardised.T @ standardised / len(matrix))
    return directions / np.sqrt(np.maximum(variances, _MIN_VARIANCE)) / sd[:, None]


def _reach(points: Floats, groups: Ints) -> float:
    largest_group_size = np.unique(groups, return_counts=True)[1].max()
    neighbour_count = min(largest_group_size + 1, len(points))
    distances, neighbour_rows = KDTree(points).query(points, k=range(1, neighbour_count + 1))
    is_same_group = groups[neighbour_rows] == groups[:, None]
    distances = np.where(is_same_group, np.inf, distances).min(axis=1)
    distances = distances[np.isfinite(distances)]
    if not len(distances):
        return _MIN_REACH
    # The cap at three times the 90th percentile keeps a few outliers from setting the reach.
    reach = min(np.quantile(distances, _REACH_QUANTILE), 3 * np.quantile(distances, 0.9))
    return max(float(reach), _MIN_REACH)
