"""The whale optimisation algorithm (Mirjalili and Lewis 2016)."""

from functools import cached_property

import numpy as np

from wrf.swarms.swarm import NeverWorse, Noise, Swarm
from wrf.typing import Bools, Floats

_GENERATIONS_AT_ONCE = 100


def _spiral(turn: Floats) -> Floats:
    return np.exp(turn) * np.cos(2 * np.pi * turn)


class WOA(Swarm):
    """An agent spirals to `best + e^l·cos(2πl)·|best − X|`, or goes to `T − A·|C·T − X|`.

    `T` is the best point where `|A| < 1`, and elsewhere a random agent, picked anew for each
    dimension. An agent has one `A`, `C` and `l`, and the range of `l` widens from [−1, 1] to
    [−2, 1].

    Parameters
    ----------
    dimensions, size, iterations, seed
        As for `Swarm`.

    Examples
    --------
    >>> swarm = WOA(dimensions=2, size=10, iterations=50, seed=0)
    >>> swarm.run(lambda points: abs(points - 0.7).sum(axis=1), generations=50)
    >>> swarm.best_value < 0.05
    True
    """

    def move(self) -> Floats:
        targets = np.empty_like(self.positions)
        targets[:] = self.best
        C, factors = self._aim(targets)
        moved = C * targets
        moved -= self.positions
        np.abs(moved, out=moved)
        moved *= factors
        moved += targets
        return moved

    def _aim(self, targets: Floats) -> tuple[Floats, Floats]:
        """Put partners among the `targets`, and return `C` and `−A`, or 1 and a spiral's factor."""
        if not self._coming:
            self._coming.extend(reversed(self._draw_generations()))
        C, factors, exploring = self._coming.pop()
        (rows,) = exploring.nonzero()
        if len(rows):
            starts = self._row_starts.draw()[: len(rows)].astype(int, copy=False)
            targets[rows] = self.positions.take(starts + np.arange(targets.shape[1]))
        return C, factors

    @cached_property
    def _coming(self) -> list[tuple[Floats, Floats, Bools]]:
        """The coefficients of the generations to come, the next one last."""
        return []

    def _draw_generations(self) -> list[tuple[Floats, Floats, Bools]]:
        """Drawn one generation at a time, these few numbers would take most of a move's time."""
        generations = len(self.history) + np.arange(_GENERATIONS_AT_ONCE, dtype=np.float32)
        done = (generations % self.iterations / self.iterations)[:, None, None]
        shape = (4, _GENERATIONS_AT_ONCE, len(self.values), 1)
        p, r_A, r_C, r_l = self.rng.random(shape, dtype=np.float32)
        circling, A = p < 0.5, 2 * (1 - done) * (2 * r_A - 1)
        C = np.where(circling, 2 * r_C, 1)
        factors = np.where(circling, -A, _spiral(1 - (2 + done) * r_l))
        exploring = (circling & (np.abs(A) >= 1))[..., 0]
        return list(zip(C, factors, exploring, strict=True))

    @cached_property
    def _row_starts(self) -> Noise:
        """Where a random agent's row starts in the flattened positions."""
        size, width = self.positions.shape
        return Noise(self.rng, (size, width), lambda r: (r * np.float64(size)).astype(int) * width)


class ImprovedWOA(NeverWorse, WOA):
    """As `WOA`, but no agent moves to a worse place, and it has one partner for all dimensions.

    `A`, `C` and `l` are drawn for each dimension, with `l` in [−1, 1]: with one number an agent,
    every move runs along the box's diagonal.

    Parameters
    ----------
    dimensions, size, iterations, seed
        As for `Swarm`.

    Examples
    --------
    >>> swarm = ImprovedWOA(dimensions=2, size=10, iterations=50, seed=0)
    >>> swarm.run(lambda points: abs(points - 0.7).sum(axis=1), generations=50)
    >>> swarm.best_value < 0.05
    True
    """

    def _aim(self, targets: Floats) -> tuple[Floats, Floats]:
        a, (A, C, spiral) = 2 * self.remaining, self._noise
        # Shuffled, the first `count` are a random choice, and the last are random partners.
        order = self.rng.permutation(len(self.values))
        count = self.rng.binomial(len(order), 0.5)
        self.positions, self.values = self.positions.take(order, axis=0), self.values.take(order)

        factors = spiral.draw().copy()
        circling = np.multiply(A.draw()[:count], -a, out=factors[:count])
        if a >= 1:
            away = self.positions[len(order) - count :] - targets[:count]
            away *= np.abs(circling) >= 1
            targets[:count] += away
        pulls = C.draw().copy()
        pulls[count:] = 1
        return pulls, factors

    @cached_property
    def _noise(self) -> list[Noise]:
        formulas = (lambda r: 2 * r - 1, lambda r: 2 * r, lambda r: _spiral(2 * r - 1))
        return [Noise(self.rng, self.positions.shape, formula) for formula in formulas]
