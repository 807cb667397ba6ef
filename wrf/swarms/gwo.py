"""The grey wolf optimiser (Mirjalili, Mirjalili and Lewis 2014)."""

from functools import cached_property

import numpy as np

from wrf.data.arrays import Floats
from wrf.swarms.noise import Noise
from wrf.swarms.swarm import Swarm


class GWO(Swarm):
    """Each agent goes to the mean of `L − A·|C·L − X|` over the three best agents `L`."""

    @cached_property
    def _noise(self) -> tuple[Noise, Noise]:
        shape = (3, *self.positions.shape)
        return Noise(self._rng, shape, lambda r: 2 * r - 1), Noise(
            self._rng, shape, lambda r: 2 * r
        )

    def _move(self) -> Floats:
        a, (A, C) = 2 * self._remaining, self._noise
        leaders = self.positions.take(self.values.argsort(kind="stable")[:3], axis=0)
        step = C.draw() * leaders[:, None]
        step -= self.positions
        np.abs(step, out=step)
        step *= A.draw()
        moved = step[0] + step[1]
        moved += step[2]
        moved *= -a / 3
        moved += (leaders[0] + leaders[1] + leaders[2]) / 3
        return moved
