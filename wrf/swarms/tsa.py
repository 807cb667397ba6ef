"""The tunicate swarm algorithm (Kaur, Awasthi, Sangal and Dhiman 2020)."""

import numpy as np

from wrf.arrays import Floats
from wrf.swarms.swarm import UNIT, Swarm

_P_MIN, _P_MAX = 1, 4


class TSA(Swarm):
    """Each agent moves to `best ± A·|best − r·X|`, then to the mean of that and its predecessor's.

    `A = (c₂ + c₃ − 2c₁)/M` is symmetric about zero, so the paper's random sign needs no draw.
    """

    def _move(self) -> Floats:
        size = len(self.positions)
        r, c1, c2, c3 = self._draws(4, *self.positions.shape).astype(np.float32)
        M = np.floor(_P_MIN + self._rng.random((size, 1), dtype=np.float32) * (_P_MAX - _P_MIN))
        r *= self.positions
        r -= self.best / UNIT
        step = np.abs(r, out=r)
        c2 += c3
        c2 -= c1
        c2 -= c1
        step *= c2
        step *= (UNIT * UNIT / 2) / M  # half of each agent's move from the best point
        moved = step + self.best
        moved[1:] += step[:-1]
        moved[0] += step[0]
        return moved
