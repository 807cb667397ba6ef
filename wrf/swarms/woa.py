"""The whale optimisation algorithm (Mirjalili and Lewis 2016)."""

from functools import cached_property

import numpy as np

from wrf.data.arrays import Floats
from wrf.swarms.noise import Noise
from wrf.swarms.swarm import Swarm


def _spiral(r: Floats) -> Floats:
    turn = 2 * r - 1
    return np.exp(turn) * np.cos(2 * np.pi * turn)


class WOA(Swarm):
    """An agent spirals to `best + e^l·cos(2πl)·|best − X|`, or goes to `T − A·|C·T − X|`.

    `T` is the best point where `|A| < 1`, and a random agent elsewhere. `A`, `C` and `l` are drawn
    for each dimension: with one number an agent, every move runs along the box's diagonal.
    """

    @cached_property
    def _noise(self) -> list[Noise]:
        formulas = (lambda r: 2 * r - 1, lambda r: 2 * r, _spiral)
        return [Noise(self._rng, self.positions.shape, formula) for formula in formulas]

    def _move(self) -> Floats:
        a, (A, C, spiral) = 2 * self._remaining, self._noise
        # Shuffled, the first `count` are a random choice, and the last are random partners.
        order = self._rng.permutation(len(self.values))
        count = self._rng.binomial(len(order), 0.5)
        self.positions, self.values = self.positions.take(order, axis=0), self.values.take(order)

        targets = np.empty_like(self.positions)
        targets[:] = self.best
        factors = spiral.draw().copy()
        circling = np.multiply(A.draw()[:count], -a, out=factors[:count])
        if a >= 1:
            away = self.positions[len(order) - count :] - targets[:count]
            away *= np.abs(circling) >= 1
            targets[:count] += away
        moved = targets.copy()
        moved[:count] *= C.draw()[:count]
        moved -= self.positions
        np.abs(moved, out=moved)
        moved *= factors
        moved += targets
        return moved
