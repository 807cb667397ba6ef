"""The grey wolf optimiser (Mirjalili, Mirjalili and Lewis 2014)."""

import numpy as np

from wrf.arrays import Floats
from wrf.swarms.swarm import UNIT, Swarm


class GWO(Swarm):
    """Each agent goes to the mean of `L − A·|C·L − X|` over the three best agents `L`."""

    def _move(self) -> Floats:
        a = 2 * (1 - self._progress(len(self.history)))
        leaders = self.positions[self.values.argsort(kind="stable")[:3]]
        draws = self._draws(2, 3, *self.positions.shape)
        step = draws[0].astype(np.float32)
        step *= (leaders * (2 * UNIT))[:, None]  # C·L
        step -= self.positions
        np.abs(step, out=step)
        step *= draws[1].view(np.int16).astype(np.float32)  # A, but for its scale
        moved = step[0] + step[1]
        moved += step[2]
        moved *= -2 * a * UNIT / 3
        moved += (leaders[0] + leaders[1] + leaders[2]) / 3
        return moved
