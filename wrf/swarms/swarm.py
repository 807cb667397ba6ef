"""What all swarms share: the population and the best point so far."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable

import numpy as np

from wrf.data.arrays import Floats
from wrf.errors import InputError

Fitness = Callable[[Floats], Floats]
"""Scores a whole generation, agents × dimensions."""

_ZERO, _ONE = np.float32(0), np.float32(1)


class Swarm(ABC):
    """`size` agents in `[0, 1]^dimensions`, on a schedule of `iterations` generations.

    Past its last iteration the schedule starts again, so a longer search keeps exploring.
    Positions are float32, which halves the time of a generation.

    A swarm of your own is a subclass with a `move`. It may read `positions` (agents × dimensions),
    their `values`, the `best` point so far, and `remaining`, and draws its numbers from `rng`.

    Examples
    --------
    >>> class Jitter(Swarm):
    ...     def move(self):
    ...         return self.best + self.remaining * self.rng.normal(0, 0.2, self.positions.shape)
    >>> swarm = Jitter(dimensions=2, size=10, iterations=50, seed=0)
    >>> swarm.run(lambda points: abs(points - 0.7).sum(axis=1), generations=50)
    >>> swarm.best.round(1)
    array([0.7, 0.7])
    """

    def __init__(
        self, dimensions: int, size: int, iterations: int, seed: int | None = None
    ) -> None:
        if size < 3 or iterations < 1:
            raise InputError("A swarm needs at least 3 agents and 1 iteration.")
        self.iterations = iterations
        self.rng = np.random.default_rng(seed)
        self.positions: Floats = self.rng.random((size, dimensions), dtype=np.float32)
        self.values: Floats = np.full(size, np.inf)
        self.best: Floats = self.positions[0].copy()
        self.best_value = math.inf
        self.history: list[float] = []
        """The best value so far, after each generation."""
        self._improved_at = 0

    def ask(self) -> Floats:
        """The next generation's candidates. Call it once for each `tell`."""
        if not self.history:
            return self.positions.copy()
        moved = self.move()
        if np.shape(moved) != self.positions.shape:
            raise InputError(
                f"{type(self).__name__}.move returned the shape {np.shape(moved)}. It must return "
                f"agents × dimensions, {self.positions.shape}."
            )
        return moved.clip(_ZERO, _ONE)

    def tell(self, candidates: Floats, values: Floats) -> None:
        """Take the values of the candidates that were tried. NaN counts as the worst."""
        values = np.fmin(values, np.inf)
        leader = values.argmin()
        if values[leader] < self.best_value:
            self.best, self.best_value = candidates[leader].copy(), float(values[leader])
            self._improved_at = len(self.history)
        self.history.append(self.best_value)
        self.select(candidates, values)

    def run(self, fitness: Fitness, generations: int, patience: int | None = None) -> None:
        """Advance by `generations`, or until the best value has stalled."""
        for _ in range(generations):
            if self.stalled(patience):
                return
            candidates = self.ask()
            self.tell(candidates, fitness(candidates))

    def stalled(self, patience: int | None) -> bool:
        return patience is not None and len(self.history) - self._improved_at > patience

    @abstractmethod
    def move(self) -> Floats:
        """The next positions, agents × dimensions. They are then clipped to the box."""

    @property
    def remaining(self) -> float:
        """The share of the schedule that is still to come."""
        return 1 - len(self.history) % self.iterations / self.iterations

    def select(self, candidates: Floats, values: Floats) -> None:
        """Every agent moves, even to a worse place."""
        self.positions, self.values = candidates, values


class NeverWorse(Swarm):
    """What all the improved rules share: an agent moves only to a place no worse than its own."""

    def select(self, candidates: Floats, values: Floats) -> None:
        better = (values <= self.values).nonzero()[0]
        if len(better):
            self.positions[better] = candidates.take(better, axis=0)
            np.minimum(self.values, values, out=self.values)
