"""The firefly algorithm (Yang 2008)."""

import numpy as np

from wrf.swarms.swarm import NeverWorse, Swarm
from wrf.typing import Floats

_BETA, _KAPPA, _ALPHA = 1.0, 1.0, 0.2


class Firefly(Swarm):
    """Each agent moves toward every brighter one, the brightest last, with a shrinking jitter.

    Parameters
    ----------
    dimensions, size, iterations, seed
        As for `Swarm`.

    Examples
    --------
    >>> swarm = Firefly(dimensions=2, size=10, iterations=50, seed=0)
    >>> swarm.run(lambda points: abs(points - 0.7).sum(axis=1), generations=50)
    >>> swarm.best_value < 0.05
    True
    """

    def move(self) -> Floats:
        alpha = _ALPHA * self.remaining
        moved = self.positions.copy()
        for bright in self.values.argsort(kind="stable")[::-1]:
            dimmer = self.values > self.values[bright]
            gaps = self.positions[bright] - moved[dimmer]
            attraction = _BETA * np.exp(-_KAPPA * np.vecdot(gaps, gaps))
            moved[dimmer] += attraction[:, None] * gaps
        return moved + alpha * (self.rng.random(moved.shape, dtype=np.float32) - 0.5)


class ImprovedFirefly(NeverWorse, Firefly):
    """As `Firefly`, but no agent moves to a worse place.

    Parameters
    ----------
    dimensions, size, iterations, seed
        As for `Swarm`.

    Examples
    --------
    >>> swarm = ImprovedFirefly(dimensions=2, size=10, iterations=50, seed=0)
    >>> swarm.run(lambda points: abs(points - 0.7).sum(axis=1), generations=50)
    >>> swarm.best_value < 0.05
    True
    """
