"""The whale optimisation algorithm (Mirjalili and Lewis 2016)."""

import numpy as np

from wrf.arrays import Bools, Floats, Ints
from wrf.swarms.swarm import Swarm

_GENERATIONS_AT_ONCE = 50
_Coefficients = tuple[Floats, Floats, Bools, Ints]


class WOA(Swarm):
    """Each agent goes to `T − A·|C·T − X|`, for a target `T` that is the best or a random agent.

    The spiral is the same move with `T` the best point, `C = 1` and `A = −e^l·cos(2πl)`.
    """

    _drawn: list[_Coefficients] | None = None

    def _move(self) -> Floats:
        self._drawn = self._drawn or self._draw_coefficients()
        A, C, explores, others = self._drawn.pop(0)
        targets = self.positions.take(np.where(explores, others, self.values.argmin()), axis=0)
        moved = C * targets
        moved -= self.positions
        np.abs(moved, out=moved)
        moved *= A
        return np.subtract(targets, moved, out=moved)

    def _draw_coefficients(self) -> list[_Coefficients]:
        # They are one number an agent, so drawing many generations together saves most calls.
        size = len(self.positions)
        generations = len(self.history) + np.arange(_GENERATIONS_AT_ONCE, dtype=np.float32)
        a = 2 * (1 - self._progress(generations[:, None]))
        r = self._rng.random((5, _GENERATIONS_AT_ONCE, size), dtype=np.float32)
        spirals, turn = r[0] >= 0.5, 2 * r[1] - 1
        A = np.where(spirals, -np.exp(turn) * np.cos(2 * np.pi * turn), 2 * a * r[2] - a)
        C = np.where(spirals, 1, 2 * r[3])
        explores = ~spirals & (np.abs(A) >= 1)
        others = (r[4] * size).astype(np.intp)
        return list(zip(A[..., None], C[..., None], explores, others, strict=True))
