"""A term: one cause of variation, such as the ground at a location or a drift in time."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol, Self

import numpy as np
from scipy.linalg import solve_triangular

from wrf.typing import Floats, Ints
from wrf.uncertainty.matrices import distances

# JOINED terms: A term: one cause of variation, such as the ground at a location or a drift in time.

Columns = dict[str, np.ndarray]
"""Rows as the terms see them: arrays of equal length, by name. NaN or −1 is unknown."""


@dataclass(frozen=True)
class Loading:
    """How rows depend on a term of unit variance."""

    features: Floats
    """Rows × weights. The weights are standard normal, and are learned from the rows."""
    rest: Floats
    """The variance that is each row's own, which no other row can tell us about."""


class Basis(Protocol):
    def load(self, rows: Columns) -> Loading: ...


@dataclass(frozen=True)
class Term:
    name: str
    """The cause that it stands for. Several terms may share one."""
    basis: Basis
    variance: float
    doubt: float = 1.0
    """The standard deviation of the variance's logarithm, before any rows. 0 fixes it."""
    memory: float = math.inf
    """The time over which its weights change. With 0, only rows of one time share them."""
    kin: tuple[str, ...] = ()
    """Terms that share one of these names are likely to be large or small together."""

    def likeness(self, gaps: np.ndarray) -> Floats:
        """The correlation of its weights across these gaps in time."""
        return np.exp(-np.abs(gaps) / self.memory) if self.memory else (gaps == 0).astype(float)

    def covariance(self, one: Floats, other: Floats, gaps: np.ndarray) -> Floats:
        """Between two sets of rows, given their features and the gaps between their times."""
        products = one @ other.T
        if self.memory < math.inf:
            products *= self.likeness(gaps)
        return products


def take(rows: Columns, positions: Ints | slice) -> Columns:
    return {name: values[positions] for name, values in rows.items()}


# JOINED bases: The shapes that a term can have: a line, a level for each label, a bend or a surface.

_JITTER = 1e-6
_FAINT = 0.002  # of a surface's variance: not worth a weight
_MOST_ROWS_AVERAGED = 1500


@dataclass(frozen=True)
class Own:
    """Noise: each row's own error, whose standard deviation is in the column `key`."""

    key: str

    def load(self, rows: Columns) -> Loading:
        sizes = rows[self.key]
        return Loading(np.empty((len(sizes), 0)), sizes**2)


@dataclass(frozen=True)
class Linear:
    """A straight line in each column of `key`. Unknown values count as of unit variance."""

    key: str

    def load(self, rows: Columns) -> Loading:
        values = rows[self.key]
        values = values[:, None] if values.ndim == 1 else values
        unknown = np.isnan(values)
        return Loading(np.where(unknown, 0.0, values), unknown.sum(axis=1).astype(float))


@dataclass(frozen=True)
class Labels:
    """A level for each of `count` labels, numbered from 0. Any other label is a new one."""

    key: str
    count: int

    def load(self, rows: Columns) -> Loading:
        features = (rows[self.key][:, None] == np.arange(self.count)).astype(float)
        return Loading(features, 1 - features.sum(axis=1))


@dataclass(frozen=True)
class Bend:
    """A smooth surface over the columns of `key`, drawn straight between the nodes of a grid.

    Beyond the grid it is level.
    """

    key: str
    axes: list[Floats]
    shapes: Floats
    """Nodes × weights, with the last axis running fastest."""

    @classmethod
    def over(cls, key: str, axes: list[Floats], rates: Floats) -> Self:
        """It varies along each column of `rates`, which holds one over a length for each axis."""
        nodes = np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1).reshape(-1, len(axes))
        points = (nodes - nodes.mean(axis=0)) @ rates
        variances, shapes = np.linalg.eigh(_likeness(points, points, smooth=True))
        kept = variances > _FAINT * variances.sum()
        return cls(key, axes, shapes[:, kept] * np.sqrt(variances[kept]))

    def load(self, rows: Columns) -> Loading:
        shares: Floats = np.ones((len(rows[self.key]), 1))
        for values, axis in zip(rows[self.key].T, self.axes, strict=True):
            steps = np.arange(len(axis))
            nearness = np.maximum(1 - np.abs(np.interp(values, axis, steps)[:, None] - steps), 0)
            shares = _products(shares, nearness)
        return Loading(shares @ self.shapes, np.zeros(len(shares)))


@dataclass(frozen=True)
class Product:
    """One basis with other weights for each part of another, such as a bend for each label."""

    one: Basis
    other: Basis

    def load(self, rows: Columns) -> Loading:
        one, other = self.one.load(rows), self.other.load(rows)
        rest = one.rest * (np.vecdot(other.features, other.features) + other.rest)
        rest += other.rest * np.vecdot(one.features, one.features)
        return Loading(_products(one.features, other.features), rest)


@dataclass(frozen=True)
class Surface:
    """Alike for rows that are near in each of `keys`, known through its values at some anchors.

    Where a key is unknown, a row gets the mean over the rows that the surface was laid on.
    """

    lengths: dict[str, float]
    """Key → the distance over which the surface changes."""
    smooth: bool
    """Matérn 3/2 rather than exponential."""
    anchors: dict[str, Floats]
    typical: dict[str, Floats]
    """Key → each anchor's mean likeness to the rows."""

    @classmethod
    def over(
        cls, rows: Columns, lengths: dict[str, float], most: int, smooth: bool = False
    ) -> Self:
        """With up to `most` anchors, spread over the rows that give every key."""
        points = {key: rows[key] / length for key, length in lengths.items()}
        known = np.flatnonzero(np.isfinite(np.hstack(list(points.values()))).all(axis=1))
        points = take(points, _thinned(known))
        anchors = take(points, _spread_out(np.hstack(list(points.values())), most))
        typical = {key: _likeness(points[key], anchors[key], smooth).mean(axis=0) for key in points}
        return cls(lengths, smooth, anchors, typical)

    @cached_property
    def whitening(self) -> Floats:
        """It is not stored: it follows from the anchors, and would be a quarter of a model."""
        among = np.prod([_likeness(each, each, self.smooth) for each in self.anchors.values()], 0)
        identity = np.eye(len(among))
        factor = np.linalg.cholesky(among + _JITTER * identity)
        return solve_triangular(factor, identity, lower=True)

    def load(self, rows: Columns) -> Loading:
        likeness: Floats = np.ones(1)
        for key, length in self.lengths.items():
            each = _likeness(rows[key] / length, self.anchors[key], self.smooth)
            likeness = likeness * np.where(np.isnan(each), self.typical[key], each)
        features = likeness @ self.whitening.T
        return Loading(features, np.maximum(1 - np.vecdot(features, features), 0))


@dataclass(frozen=True)
class Beside:
    """A basis, less the part of it that follows from the columns of `key` in a straight line.

    Inputs that move with those columns then leave their effect alone. A row that gives no such
    inputs gets what is usual for it, with their scatter added.
    """

    basis: Basis
    key: str
    given: str
    """The column that says which rows give the inputs."""
    slopes: Floats
    scatter: float

    @classmethod
    def over(cls, rows: Columns, basis: Basis, key: str, given: str) -> Self:
        rows = take(rows, _thinned(np.flatnonzero(rows[given])))
        loading = basis.load(rows)
        slopes = np.linalg.lstsq(rows[key], loading.features, rcond=1e-4)[0]
        left = loading.features - rows[key] @ slopes
        return cls(basis, key, given, slopes, float(np.mean(np.vecdot(left, left) + loading.rest)))

    def load(self, rows: Columns) -> Loading:
        loading, given = self.basis.load(rows), rows[self.given]
        features = (loading.features - rows[self.key] @ self.slopes) * given[:, None]
        return Loading(features, np.where(given, loading.rest, self.scatter))


def _products(one: Floats, other: Floats) -> Floats:
    """Row by row, each column of one times each of the other."""
    return (one[:, :, None] * other[:, None, :]).reshape(len(one), one.shape[1] * other.shape[1])


def _likeness(points: Floats, anchors: Floats, smooth: bool) -> Floats:
    gaps = distances(points, anchors)
    return np.exp(-gaps) * (1 + gaps) if smooth else np.exp(-gaps)


def _thinned(positions: np.ndarray) -> np.ndarray:
    """Evenly through the rows, ending on the last."""
    step = -(-len(positions) // _MOST_ROWS_AVERAGED)
    return positions[::-step][::-1]


def _spread_out(points: Floats, most: int) -> np.ndarray:
    """Positions of distinct points. Each is the farthest from those before it."""
    chosen, gaps = [len(points) - 1], np.full(len(points), np.inf)
    squares = np.vecdot(points, points)
    while len(chosen) < most:
        last = chosen[-1]
        np.minimum(gaps, squares - 2 * points @ points[last] + squares[last], out=gaps)
        if gaps.max() < 1e-4:
            break
        chosen.append(int(gaps.round(6).argmax()))
    return np.array(chosen)


# JOINED evidence: The rows that a Gaussian model is fitted on.


@dataclass(frozen=True)
class Evidence:
    """Rows in the order of their times."""

    rows: Columns
    times: Ints
    """Numbered from 0. Rows of one time, such as a blast's readings, arrive together."""
    values: Floats
    """Less whatever was expected before any rows."""
    sides: Ints
    """See `wrf.uncertainty.censoring`."""

    def __len__(self) -> int:
        return len(self.values)

    def take(self, positions: Ints | slice) -> Self:
        rows, times = take(self.rows, positions), self.times[positions]
        return type(self)(rows, times, self.values[positions], self.sides[positions])
