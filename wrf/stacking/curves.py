"""Features whose weighted sum is a line plus a curve in each input."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from wrf.data.arrays import Floats, Ints

_HARMONICS = np.arange(1, 13)
_KNOTS = np.linspace(0, 1, 17)


@dataclass(frozen=True)
class Curves:
    """Cosines of an input's position in its range. Together they make a random walk along it."""

    columns: Ints
    """The inputs with more than two values."""
    knots: Floats
    positions: Floats
    """From 0 to 1, halfway between rank and value: the curves are finer where rows are dense."""

    @classmethod
    def fit(cls, X: Floats) -> Self:
        columns = np.flatnonzero(((X.min(axis=0) < X) & (X.max(axis=0) > X)).any(axis=0))
        knots = np.quantile(X[:, columns], _KNOTS, axis=0).T.reshape(-1, len(_KNOTS))
        ranks = np.sign(knots[:, :, None] - knots[:, None, :]).sum(axis=2)
        return cls(columns, knots, (_from_0_to_1(ranks) + _from_0_to_1(knots)) / 2)

    @property
    def sources(self) -> Ints:
        """For each cosine, its input."""
        return np.repeat(self.columns, len(_HARMONICS))

    def features(self, X: Floats) -> Floats:
        """The inputs themselves, then the cosines."""
        positions = np.empty((len(X), len(self.columns)))
        for index, column in enumerate(self.columns):
            positions[:, index] = np.interp(X[:, column], self.knots[index], self.positions[index])
        cosines = np.cos(np.pi * positions[:, :, None] * _HARMONICS) / _HARMONICS
        return np.hstack([X, cosines.reshape(len(X), len(self.sources))])


def _from_0_to_1(rising: Floats) -> Floats:
    return (rising - rising[:, :1]) / (rising[:, -1:] - rising[:, :1])
