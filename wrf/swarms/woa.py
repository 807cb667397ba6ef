"""The whale optimisation algorithm (Mirjalili and Lewis 2016)."""

import numpy as np

from wrf.arrays import Floats
from wrf.swarms.swarm import UNIT, Swarm

_TURNS = np.linspace(-1, 1, 2**10, dtype=np.float32)
_SPIRAL = np.exp(_TURNS) * np.cos(2 * np.pi * _TURNS)


class WOA(Swarm):
    """An agent spirals to `best + e^l·cos(2πl)·|best − X|`, or goes to `T − A·|C·T − X|`.

    `T` is the best point where `|A| < 1`, and a random agent elsewhere. `A`, `C` and `l` are drawn
    for each dimension: with one number an agent, every move runs along the box's diagonal.
    """

    def _move(self) -> Floats:
        size, dimensions = self.positions.shape
        a = 2 * (1 - self._progress(len(self.history)))
        p, others = self._draws(2, size)
        order = (p >> 15).argsort(kind="stable")
        count = np.count_nonzero(p < 2**15)
        moved = self.positions.take(order, axis=0)
        circling, spiralling = moved[:count], moved[count:]
        draws = self._draws(size + count, dimensions)

        A = draws[:count].view(np.int16).astype(np.float32)
        A *= 2 * a * UNIT
        targets = self.best
        if a >= 1:
            targets = self.positions.take(others[:count] % size, axis=0) - self.best
            targets *= np.abs(A) >= 1
            targets += self.best
        circling -= draws[size:].astype(np.float32) * (2 * UNIT * targets)
        A *= np.abs(circling)
        np.subtract(targets, A, out=circling)

        spiralling -= self.best
        np.abs(spiralling, out=spiralling)
        spiralling *= _SPIRAL.take(draws[count:size] >> 6)
        spiralling += self.best
        return moved.take(order.argsort(), axis=0)
