"""The tunicate swarm algorithm (Kaur, Awasthi, Sangal and Dhiman 2020)."""

from functools import cached_property

import numpy as np

from wrf.data.arrays import Floats
from wrf.swarms.noise import Noise
from wrf.swarms.swarm import Swarm

_P_MIN, _P_MAX = 1, 4


class TSA(Swarm):
    """Each agent moves to `best ± A·|best − r·X|`, then to the mean of that and its predecessor's.

    `A = (c₂ + c₃ − 2c₁)/M` is symmetric about zero, so the paper's random sign needs no draw.
    """

    @cached_property
    def _noise(self) -> tuple[Noise, Noise, Noise]:
        rng, shape = self._rng, self.positions.shape
        return (
            Noise(rng, shape, lambda r: r),
            Noise(rng, shape, lambda c1, c2, c3: (c2 + c3 - 2 * c1) / 2, uniforms=3),
            Noise(rng, (shape[0], 1), lambda r: 1 / np.floor(_P_MIN + r * (_P_MAX - _P_MIN))),
        )

    def _move(self) -> Floats:
        r, half_force, per_M = self._noise
        step = r.draw() * self.positions
        step -= self.best
        np.abs(step, out=step)
        step *= half_force.draw()
        step *= per_M.draw()  # now half of each agent's move from the best point
        moved = step + self.best
        moved[1:] += step[:-1]
        moved[0] += step[0]
        return moved
