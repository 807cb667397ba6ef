"""The grey wolf optimiser (Mirjalili, Mirjalili and Lewis 2014)."""

from functools import cached_property

import numpy as np

from wrf.swarms.swarm import NeverWorse, Noise, Swarm
from wrf.typing import Floats


class GWO(Swarm):
    """Each agent goes to the mean of `L − A·|C·L − X|` over the three best points ever seen.

    Parameters
    ----------
    dimensions, size, iterations, seed
        As for `Swarm`.

    Examples
    --------
    >>> swarm = GWO(dimensions=2, size=10, iterations=50, seed=0)
    >>> swarm.run(lambda points: abs(points - 0.7).sum(axis=1), generations=50)
    >>> swarm.best_value < 0.05
    True
    """

    def __init__(
        self, dimensions: int, size: int, iterations: int, seed: int | None = None
    ) -> None:
        super().__init__(dimensions, size, iterations, seed)
        self._top, self._top_values = self.positions[:3].copy(), self.values[:3].copy()

    @cached_property
    def _noise(self) -> tuple[Noise, Noise]:
        shape = (3, *self.positions.shape)
        return Noise(self.rng, shape, lambda r: 2 * r - 1), Noise(self.rng, shape, lambda r: 2 * r)

    def move(self) -> Floats:
        a, (A, C) = 2 * self.remaining, self._noise
        leaders = self._leaders()
        step = C.draw() * leaders[:, None]
        step -= self.positions
        np.abs(step, out=step)
        step *= A.draw()
        moved = step[0] + step[1]
        moved += step[2]
        moved *= -a / 3
        moved += (leaders[0] + leaders[1] + leaders[2]) / 3
        return moved

    def select(self, candidates: Floats, values: Floats) -> None:
        super().select(candidates, values)
        if values.min() < self._top_values[2]:
            seen = np.concatenate([self._top_values, values])
            top = seen.argsort(kind="stable")[:3]
            self._top = np.concatenate([self._top, candidates]).take(top, axis=0)
            self._top_values = seen.take(top)

    def _leaders(self) -> Floats:
        return self._top


class ImprovedGWO(NeverWorse, GWO):
    """As `GWO`, but no agent moves to a worse place, and the three best agents lead.

    Parameters
    ----------
    dimensions, size, iterations, seed
        As for `Swarm`.

    Examples
    --------
    >>> swarm = ImprovedGWO(dimensions=2, size=10, iterations=50, seed=0)
    >>> swarm.run(lambda points: abs(points - 0.7).sum(axis=1), generations=50)
    >>> swarm.best_value < 0.05
    True
    """

    def _leaders(self) -> Floats:
        return self.positions.take(self.values.argsort(kind="stable")[:3], axis=0)
