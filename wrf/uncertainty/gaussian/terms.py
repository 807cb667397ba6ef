"""A term: one cause of variation, such as the ground at a location or a drift in time."""

import math
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from wrf.data.arrays import Floats, Ints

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
