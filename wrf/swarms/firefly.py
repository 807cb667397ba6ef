"""The firefly algorithm (Yang 2008)."""

import numpy as np

from wrf.data.arrays import Floats
from wrf.swarms.swarm import NeverWorse, Swarm

_BETA, _KAPPA, _ALPHA = 1.0, 1.0, 0.2


class Firefly(Swarm):
    """Each agent moves toward every brighter one, the brightest last, with a shrinking jitter."""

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
    """As `Firefly`, but no agent moves to a worse place."""
