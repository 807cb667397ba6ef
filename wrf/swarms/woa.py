"""The whale optimisation algorithm (Mirjalili and Lewis 2016)."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from wrf.data.arrays import Floats
from wrf.swarms.noise import Noise
from wrf.swarms.swarm import NeverWorse, Swarm


def _spiral(turn: Floats) -> Floats:
    return np.exp(turn) * np.cos(2 * np.pi * turn)


class WOA(Swarm):
    """An agent spirals to `best + e^l·cos(2πl)·|best − X|`, or goes to `T − A·|C·T − X|`.

    `T` is the best point where `|A| < 1`, and elsewhere a random agent, picked anew for each
    dimension. An agent has one `A`, `C` and `l`, and the range of `l` widens from [−1, 1] to
    [−2, 1].
    """

    def move(self) -> Floats:
        a, (A, C, _) = 2 * self.remaining, self._noise
        # Shuffled, the first `count` are a random choice of agents: those that do not spiral.
        order = self.rng.permutation(len(self.values))
        count = self.rng.binomial(len(order), 0.5)
        self.positions, self.values = self.positions.take(order, axis=0), self.values.take(order)

        targets = np.empty_like(self.positions)
        targets[:] = self.best
        factors = self._spirals()
        circling = np.multiply(A.draw()[:count], -a, out=factors[:count])
        if a >= 1:
            away = self._partners(count) - targets[:count]
            away *= np.abs(circling) >= 1
            targets[:count] += away
        moved = targets.copy()
        moved[:count] *= C.draw()[:count]
        moved -= self.positions
        np.abs(moved, out=moved)
        moved *= factors
        moved += targets
        return moved

    @cached_property
    def _noise(self) -> list[Noise]:
        """For `A/a`, `C` and the spiral."""
        return self._coefficients((len(self.values), 1), lambda r: r)

    def _coefficients(self, shape: tuple[int, ...], third: Callable[..., Floats]) -> list[Noise]:
        formulas = (lambda r: 2 * r - 1, lambda r: 2 * r, third)
        return [Noise(self.rng, shape, formula) for formula in formulas]

    def _spirals(self) -> Floats:
        return _spiral(1 - (3 - self.remaining) * self._noise[2].draw())

    @cached_property
    def _row_starts(self) -> Noise:
        """Where a random agent's row starts in the flattened positions."""
        size, width = self.positions.shape
        return Noise(self.rng, (size, width), lambda r: (r * np.float64(size)).astype(int) * width)

    def _partners(self, count: int) -> Floats:
        starts = self._row_starts.draw()[:count].astype(int, copy=False)
        return self.positions.take(starts + np.arange(self.positions.shape[1]))


class ImprovedWOA(NeverWorse, WOA):
    """As `WOA`, but no agent moves to a worse place, and it has one partner for all dimensions.

    `A`, `C` and `l` are drawn for each dimension, with `l` in [−1, 1]: with one number an agent,
    every move runs along the box's diagonal.
    """

    @cached_property
    def _noise(self) -> list[Noise]:
        return self._coefficients(self.positions.shape, lambda r: _spiral(2 * r - 1))

    def _spirals(self) -> Floats:
        return self._noise[2].draw().copy()

    def _partners(self, count: int) -> Floats:
        return self.positions[len(self.positions) - count :]  # they have just been shuffled
