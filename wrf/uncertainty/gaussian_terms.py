"""The terms of a Gaussian model: causes of variation, each with a basis and a prior variance.

A basis turns rows into features. A term's effect on a row is the sum of those features, each times
a weight that `wrf.uncertainty.gaussian` learns. A basis's `key` names its entry in `Columns`. A
time is a step in the order of the rows, such as one blast or one batch.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Protocol, Self

import numpy as np
from scipy.linalg import solve_triangular

from wrf.typing import Floats, Ints
from wrf.uncertainty.matrices import distances

Columns = dict[str, np.ndarray]
"""Rows as arrays of equal length, by name. NaN is an unknown number, and −1 an unknown label."""

_JITTER = 1e-6  # Added to a kernel matrix's diagonal, to keep it positive definite.
_NEGLIGIBLE_SHARE = 0.002  # An eigenvector with less than this share of the variance is dropped.
_MAX_SAMPLE_ROWS = 1500  # A basis is set up on a sample of at most this many rows.


def take(rows: Columns, positions: Ints | slice) -> Columns:
    return {name: values[positions] for name, values in rows.items()}


class Loading(NamedTuple):
    """How rows depend on a term of unit variance."""

    features: Floats
    """Rows × weights. The weights have a standard normal prior."""
    unshared_variance: Floats
    """For each row, the variance that the features leave out and no other row shares."""


class Basis(Protocol):
    """The form of a term, such as a line or a surface. `load` gives the rows' features in it."""

    def load(self, rows: Columns) -> Loading: ...


@dataclass(frozen=True)
class Term:
    name: str
    """The cause that the term stands for. Several terms may have the same name."""
    basis: Basis
    variance: float
    log_variance_sd: float = 1.0
    """The prior sd of the logarithm of `variance`. With 0, the variance is not learned."""
    memory: float = math.inf
    """The correlation time of the weights. With 0, only rows of the same time share them."""
    families: tuple[str, ...] = ()
    """The variances of terms that share a family have correlated priors."""

    def correlation(self, lags: np.ndarray) -> Floats:
        """The correlation between a weight at one time and the same weight `lags` later."""
        return np.exp(-np.abs(lags) / self.memory) if self.memory else (lags == 0).astype(float)

    def covariance(self, features: Floats, other_features: Floats, lags: np.ndarray) -> Floats:
        """The covariance of two sets of rows, given their features and the lags between them.

        It is not scaled by `variance`, and leaves out each row's `unshared_variance`.
        """
        products = features @ other_features.T
        if self.memory < math.inf:
            products *= self.correlation(lags)
        return products


@dataclass(frozen=True)
class Noise:
    """An independent error in each row, whose relative sd is in the column `key`."""

    key: str

    def load(self, rows: Columns) -> Loading:
        sds = rows[self.key]
        return Loading(np.empty((len(sds), 0)), sds**2)


@dataclass(frozen=True)
class Linear:
    """A straight line in each column of `key`. An unknown value has mean 0 and variance 1."""

    key: str

    def load(self, rows: Columns) -> Loading:
        values = rows[self.key]
        values = values[:, None] if values.ndim == 1 else values
        is_unknown = np.isnan(values)
        return Loading(np.where(is_unknown, 0.0, values), is_unknown.sum(axis=1).astype(float))


@dataclass(frozen=True)
class Labels:
    """A random effect for each of `count` labels, numbered from 0.

    A row with any other label gets an effect that no other row shares.
    """

    key: str
    count: int

    def load(self, rows: Columns) -> Loading:
        features = (rows[self.key][:, None] == np.arange(self.count)).astype(float)
        return Loading(features, 1 - features.sum(axis=1))


@dataclass(frozen=True)
class Product:
    """The interaction of two bases, such as a curve for each label."""

    one: Basis
    other: Basis

    def load(self, rows: Columns) -> Loading:
        first, second = self.one.load(rows), self.other.load(rows)
        second_variance = np.vecdot(second.features, second.features) + second.unshared_variance
        unshared_variance = first.unshared_variance * second_variance
        unshared_variance += second.unshared_variance * np.vecdot(first.features, first.features)
        return Loading(_row_products(first.features, second.features), unshared_variance)


@dataclass(frozen=True)
class Gridded:
    """A Matérn process over the columns of `key`, interpolated linearly between a grid's nodes.

    Beyond the grid it is constant.
    """

    key: str
    axes: list[Floats]
    """For each column, the grid's values."""
    shapes: Floats
    """Nodes × weights: the scaled eigenvectors of the kernel. The last of `axes` varies fastest."""

    @classmethod
    def over(cls, key: str, axes: list[Floats], direction: list[float]) -> Self:
        """The process varies only along `direction`: an inverse length scale for each axis."""
        nodes = np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1).reshape(-1, len(axes))
        points = (nodes - nodes.mean(axis=0)) @ np.array(direction)[:, None]
        eigenvalues, eigenvectors = np.linalg.eigh(_kernel(points, points, smooth=True))
        is_kept = eigenvalues > _NEGLIGIBLE_SHARE * eigenvalues.sum()
        return cls(key, axes, eigenvectors[:, is_kept] * np.sqrt(eigenvalues[is_kept]))

    def load(self, rows: Columns) -> Loading:
        node_shares: Floats = np.ones((len(rows[self.key]), 1))
        for values, axis in zip(rows[self.key].T, self.axes, strict=True):
            node_indices = np.arange(len(axis))
            fractional_indices = np.interp(values, axis, node_indices)
            axis_shares = np.maximum(1 - np.abs(fractional_indices[:, None] - node_indices), 0)
            node_shares = _row_products(node_shares, axis_shares)
        return Loading(node_shares @ self.shapes, np.zeros(len(node_shares)))


@dataclass(frozen=True)
class Surface:
    """A Gaussian process on inducing points, as in FITC (Snelson and Ghahramani 2006).

    Its kernel is a product, with a factor for each key of `lengths`.
    """

    lengths: dict[str, float]
    """Key → the kernel's length scale."""
    smooth: bool
    """Whether the kernel is Matérn 3/2 rather than exponential."""
    anchors: dict[str, Floats]
    """Key → the inducing points, in length scales."""
    typical: dict[str, Floats]
    """Key → each anchor's mean kernel with the training rows. It stands in for an unknown value."""

    @classmethod
    def over(
        cls, rows: Columns, lengths: dict[str, float], max_anchors: int, smooth: bool = False
    ) -> Self:
        """Spread the anchors (inducing points) over the rows that have a value for every key."""
        points = {key: rows[key] / length for key, length in lengths.items()}
        complete_rows = np.flatnonzero(np.isfinite(np.hstack(list(points.values()))).all(axis=1))
        points = take(points, _thinned(complete_rows))
        anchors = take(points, _farthest_points(np.hstack(list(points.values())), max_anchors))
        typical = {key: _kernel(points[key], anchors[key], smooth).mean(axis=0) for key in points}
        return cls(lengths, smooth, anchors, typical)

    @cached_property
    def whitening(self) -> Floats:
        """The inverse Cholesky factor of the kernel among the anchors; too big to be stored."""
        kernel_factors = [_kernel(points, points, self.smooth) for points in self.anchors.values()]
        anchor_kernel = np.prod(kernel_factors, axis=0)
        identity = np.eye(len(anchor_kernel))
        cholesky = np.linalg.cholesky(anchor_kernel + _JITTER * identity)
        return solve_triangular(cholesky, identity, lower=True)

    def load(self, rows: Columns) -> Loading:
        kernel: Floats = np.ones(1)
        for key, length in self.lengths.items():
            factor = _kernel(rows[key] / length, self.anchors[key], self.smooth)
            kernel = kernel * np.where(np.isnan(factor), self.typical[key], factor)
        features = kernel @ self.whitening.T
        return Loading(features, np.maximum(1 - np.vecdot(features, features), 0))


@dataclass(frozen=True)
class Residualised:
    """A basis less its linear regression on the columns of `key`.

    An input that is correlated with those columns then cannot take over their effect. A row that
    lacks the basis's inputs gets no effect from it, and the basis's mean variance as noise.
    """

    basis: Basis
    key: str
    given: str
    """The name of the boolean column that says which rows have the basis's inputs."""
    slopes: Floats
    """The coefficients of that regression."""
    mean_variance: float
    """The residualised basis's variance, averaged over the training rows."""

    @classmethod
    def over(cls, rows: Columns, basis: Basis, key: str, given: str) -> Self:
        """Fit the regression on the rows that have the basis's inputs."""
        rows = take(rows, _thinned(np.flatnonzero(rows[given])))
        features, unshared_variance = basis.load(rows)
        slopes = np.linalg.lstsq(rows[key], features, rcond=1e-4)[0]
        residuals = features - rows[key] @ slopes
        variances = np.vecdot(residuals, residuals) + unshared_variance
        return cls(basis, key, given, slopes, float(variances.mean()))

    def load(self, rows: Columns) -> Loading:
        features, unshared_variance = self.basis.load(rows)
        has_inputs = rows[self.given]
        residuals = (features - rows[self.key] @ self.slopes) * has_inputs[:, None]
        return Loading(residuals, np.where(has_inputs, unshared_variance, self.mean_variance))


def _row_products(left: Floats, right: Floats) -> Floats:
    """The Kronecker product of each row of `left` with the same row of `right`."""
    return (left[:, :, None] * right[:, None, :]).reshape(len(left), left.shape[1] * right.shape[1])


def _kernel(points: Floats, anchors: Floats, smooth: bool) -> Floats:
    """If `smooth`, Matérn 3/2 with its √3 absorbed in the length; otherwise exponential."""
    distance = distances(points, anchors)
    return np.exp(-distance) * (1 + distance) if smooth else np.exp(-distance)


def _thinned(positions: np.ndarray) -> np.ndarray:
    """At most `_MAX_SAMPLE_ROWS` of the positions, evenly spaced and including the last."""
    step = math.ceil(len(positions) / _MAX_SAMPLE_ROWS)
    return positions[::-step][::-1]


def _farthest_points(points: Floats, max_count: int) -> np.ndarray:
    """Farthest-point sampling: each position chosen is the farthest from those before it."""
    chosen_positions, squared_distances = [len(points) - 1], np.full(len(points), np.inf)
    squared_norms = np.vecdot(points, points)
    while len(chosen_positions) < max_count:
        latest = chosen_positions[-1]
        squares_to_latest = squared_norms - 2 * points @ points[latest] + squared_norms[latest]
        squared_distances = np.minimum(squared_distances, squares_to_latest)
        if squared_distances.max() < 1e-4:  # Every point is within 0.01 of a chosen one.
            break
        chosen_positions.append(int(squared_distances.round(6).argmax()))
    return np.array(chosen_positions)
