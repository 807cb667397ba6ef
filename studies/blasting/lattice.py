"""The lattice of distances and charges on which bounds are worked out.

A forest's bound is jagged. Between nodes ours is interpolated, so a search of the nodes misses no
spike, and an allowed charge agrees exactly with the bound that is predicted for it.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from wrf.data.arrays import Floats

NODES_INSIDE = 40
# The first step is tiny, so that the bound can jump to the site law's where the records end.
_STEPS_BEYOND = np.array([1e-6, *np.geomspace(0.05, 12, 12)])


@dataclass(frozen=True)
class Lattice:
    """Nodes in logarithms. They are set by the records, so a change of units moves them along."""

    distances: Floats
    charges: Floats

    @classmethod
    def around(cls, least: Floats, most: Floats) -> Self:
        def axis(low: float, high: float) -> Floats:
            inside = np.linspace(low, high, NODES_INSIDE if high - low > 1e-9 else 1)
            return np.concatenate([low - _STEPS_BEYOND[::-1], inside, high + _STEPS_BEYOND])

        return cls(axis(least[0], most[0]), axis(least[1], most[1]))

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.distances), len(self.charges)

    @property
    def nodes(self) -> Floats:
        """Every node as a shot, with the charge running fastest."""
        return np.dstack(np.meshgrid(self.distances, self.charges, indexing="ij")).reshape(-1, 2)

    def corners(self, shots: Floats) -> tuple[Floats, Floats]:
        """The four nodes around each shot (4 × rows × 2), and their weights (4 × rows)."""
        distances = _neighbours(self.distances, shots[:, 0])
        charges = _neighbours(self.charges, shots[:, 1])
        pairs = [(distance, charge) for distance in distances for charge in charges]
        nodes = [np.column_stack([distance[0], charge[0]]) for distance, charge in pairs]
        return np.array(nodes), np.array([distance[1] * charge[1] for distance, charge in pairs])


@dataclass(frozen=True)
class Envelope:
    """At each node, the highest bound of any shot that is as far or farther, and no larger."""

    lattice: Lattice
    levels: Floats

    @classmethod
    def over(cls, lattice: Lattice, bounds: Floats) -> Self:
        no_larger = np.maximum.accumulate(bounds.reshape(lattice.shape), axis=1)
        return cls(lattice, np.maximum.accumulate(no_larger[::-1], axis=0)[::-1])

    def largest_charge(self, distance: float, limit: float) -> float:
        """All in logarithms. −∞ if no charge passes, and +∞ if all do."""
        axis = self.lattice.distances
        levels = [np.interp(distance, axis, column, left=np.inf) for column in self.levels.T]
        return _last_passing(self.lattice.charges, np.array(levels), limit)

    def nearest_distance(self, charge: float, limit: float) -> float:
        """All in logarithms. +∞ if no distance passes, and −∞ if all do."""
        axis = self.lattice.charges
        levels = np.array([np.interp(charge, axis, row, right=np.inf) for row in self.levels])
        return -_last_passing(-self.lattice.distances[::-1], levels[::-1], limit)


def _neighbours(axis: Floats, values: Floats) -> list[tuple[Floats, Floats]]:
    above = np.clip(np.searchsorted(axis, values), 1, len(axis) - 1)
    share = (values - axis[above - 1]) / (axis[above] - axis[above - 1])
    return [(axis[above - 1], 1 - share), (axis[above], share)]


def _last_passing(axis: Floats, rising: Floats, limit: float) -> float:
    failing = rising > limit
    if failing[0] or not failing.any():
        return -np.inf if failing[0] else np.inf
    crossing = slice(failing.argmax() - 1, failing.argmax() + 1)
    return float(np.interp(limit, rising[crossing], axis[crossing]))
