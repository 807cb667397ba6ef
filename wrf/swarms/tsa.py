"""The tunicate swarm algorithm (Kaur, Awasthi, Sangal and Dhiman 2020)."""

from functools import cached_property

import numpy as np

from wrf.swarms.swarm import NeverWorse, Noise, Swarm
from wrf.typing import Floats

_P_MIN, _P_MAX = 1, 4


class TSA(Swarm):
    """Each agent moves to `best ± A·|best − r·X|`, then halfway to where its predecessor ended.

    `A = (c₂ + c₃ − 2c₁)/M` is symmetric about zero, so the paper's random sign needs no draw.
    `M` is drawn once a generation.

    Parameters
    ----------
    dimensions, size, iterations, seed
        As for `Swarm`.

    Examples
    --------
    >>> swarm = TSA(dimensions=2, size=10, iterations=50, seed=0)
    >>> swarm.run(lambda points: abs(points - 0.7).sum(axis=1), generations=50)
    >>> swarm.best_value < 0.05
    True
    """

    def move(self) -> Floats:
        r, half_force, per_M = self._noise
        halves = r.draw() * self.positions
        halves -= self.best
        np.abs(halves, out=halves)
        halves *= half_force.draw()
        halves *= per_M.draw()  # now half of each agent's step from the best point
        return self._averaged(halves)

    @cached_property
    def _noise(self) -> tuple[Noise, Noise, Noise]:
        rng, shape = self.rng, self.positions.shape
        return (
            Noise(rng, shape, lambda r: r),
            Noise(rng, shape, lambda c1, c2, c3: (c2 + c3 - 2 * c1) / 2, uniforms=3),
            Noise(rng, self._shape_of_M(), lambda r: 1 / np.floor(_P_MIN + r * (_P_MAX - _P_MIN))),
        )

    def _shape_of_M(self) -> tuple[int, ...]:
        return (1,)

    def _averaged(self, halves: Floats) -> Floats:
        # The agent k places earlier has a share of 2⁻ᵏ. Each pass doubles the reach, and past 32
        # places the share is lost in rounding.
        halves[0] *= 2
        for reach in (1, 2, 4, 8, 16):
            halves[reach:] += 0.5**reach * halves[:-reach]
        return halves + self.best


class ImprovedTSA(NeverWorse, TSA):
    """As `TSA`, but no agent moves to a worse place, and each has its own `M`.

    It goes halfway to its predecessor's move, before that was averaged.

    Parameters
    ----------
    dimensions, size, iterations, seed
        As for `Swarm`.

    Examples
    --------
    >>> swarm = ImprovedTSA(dimensions=2, size=10, iterations=50, seed=0)
    >>> swarm.run(lambda points: abs(points - 0.7).sum(axis=1), generations=50)
    >>> swarm.best_value < 0.05
    True
    """

    def _shape_of_M(self) -> tuple[int, ...]:
        return (len(self.values), 1)

    def _averaged(self, halves: Floats) -> Floats:
        moved = halves + self.best
        moved[1:] += halves[:-1]
        moved[0] += halves[0]
        return moved
