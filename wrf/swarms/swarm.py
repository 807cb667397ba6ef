"""What all swarms share: the population and the best point so far."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable

import numpy as np

from wrf.errors import InputError
from wrf.typing import Floats

# JOINED swarm: What all swarms share: the population and the best point so far.

Fitness = Callable[[Floats], Floats]
"""Scores a whole generation, agents × dimensions."""

_ZERO, _ONE = np.float32(0), np.float32(1)


class Swarm(ABC):
    """`size` agents in `[0, 1]^dimensions`, on a schedule of `iterations` generations.

    Past its last iteration the schedule starts again, so a longer search keeps exploring.
    Positions are float32, which halves the time of a generation.

    A swarm of your own is a subclass with a `move`. It may read `positions` (agents × dimensions),
    their `values`, the `best` point so far, and `remaining`, and draws its numbers from `rng`.

    Parameters
    ----------
    dimensions, size
        The length of a position, and the number of agents, which is at least 3.
    iterations
        The generations over which the search narrows.
    seed
        Fixes every random number.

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
        """The next generation's candidates. Call it once for each `tell`.

        Returns
        -------
        Agents × dimensions, within the box.

        Examples
        --------
        >>> from wrf.swarms import GWO
        >>> GWO(dimensions=2, size=10, iterations=50).ask().shape
        (10, 2)
        """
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
        """Take the values of the candidates that were tried.

        Parameters
        ----------
        candidates
            Agents × dimensions, as `ask` gave them.
        values
            One for each agent. The lowest is best, and NaN counts as the worst.

        Examples
        --------
        >>> from wrf.swarms import GWO
        >>> swarm = GWO(dimensions=2, size=3, iterations=50)
        >>> swarm.tell(swarm.ask(), np.array([5.0, 2.0, 9.0]))
        >>> swarm.best_value
        2.0
        """
        values = np.fmin(values, np.inf)
        leader = values.argmin()
        if values[leader] < self.best_value:
            self.best, self.best_value = candidates[leader].copy(), float(values[leader])
            self._improved_at = len(self.history)
        self.history.append(self.best_value)
        self.select(candidates, values)

    def run(self, fitness: Fitness, generations: int, patience: int | None = None) -> None:
        """Ask and tell, for one generation after another.

        Parameters
        ----------
        fitness
            Takes agents × dimensions, and returns a value for each agent.
        generations
            The most that are run.
        patience
            Stop once this many have brought no gain. None never stops early.
        """
        for _ in range(generations):
            if self.stalled(patience):
                return
            candidates = self.ask()
            self.tell(candidates, fitness(candidates))

    def stalled(self, patience: int | None) -> bool:
        """Whether the search has stopped gaining.

        Parameters
        ----------
        patience
            The generations that may pass without gain. None allows any number.

        Returns
        -------
        True if more than that have passed.

        Examples
        --------
        >>> from wrf.swarms import GWO
        >>> swarm = GWO(dimensions=2, size=3, iterations=50)
        >>> swarm.run(lambda points: np.ones(len(points)), generations=10)
        >>> swarm.stalled(patience=5)
        True
        """
        return patience is not None and len(self.history) - self._improved_at > patience

    @abstractmethod
    def move(self) -> Floats:
        """The rule of the swarm, which a subclass gives.

        Returns
        -------
        The next positions, agents × dimensions. They are then clipped to the box.
        """

    @property
    def remaining(self) -> float:
        """The share of the schedule that is still to come."""
        return 1 - len(self.history) % self.iterations / self.iterations

    def select(self, candidates: Floats, values: Floats) -> None:
        """Decide which agents move. Here all do, even to a worse place; a subclass may differ.

        Parameters
        ----------
        candidates, values
            As for `tell`, which calls this.

        Examples
        --------
        >>> from wrf.swarms import ImprovedGWO
        >>> swarm = ImprovedGWO(dimensions=2, size=3, iterations=50)
        >>> swarm.select(swarm.ask(), np.array([5.0, 2.0, 9.0]))
        >>> swarm.select(swarm.ask(), np.array([1.0, 7.0, 7.0]))
        >>> swarm.values
        array([1., 2., 7.])
        """
        self.positions, self.values = candidates, values


class NeverWorse(Swarm):
    """What all the improved rules share: an agent moves only to a place no worse than its own."""

    def select(self, candidates: Floats, values: Floats) -> None:
        better = (values <= self.values).nonzero()[0]
        if len(better):
            self.positions[better] = candidates.take(better, axis=0)
            np.minimum(self.values, values, out=self.values)


# JOINED noise: Random numbers that cost nothing to draw.

_PLACES = 2**14
_OFFSETS_AT_ONCE = 256


class Noise:
    """Windows, at random places, on one long table of independent draws.

    Fresh draws for every agent and dimension would take most of a generation's time.
    """

    def __init__(
        self,
        rng: np.random.Generator,
        shape: tuple[int, ...],
        formula: Callable[..., Floats],
        uniforms: int = 1,
    ) -> None:
        """Each draw is `formula` of that many uniform numbers in [0, 1)."""
        self._rng, self._shape, self._count = rng, shape, math.prod(shape)
        self._table = formula(*rng.random((uniforms, self._count + _PLACES), dtype=np.float32))
        self._offsets: list[int] = []

    def draw(self) -> Floats:
        """A view, which must not be written to."""
        if not self._offsets:
            self._offsets = self._rng.integers(_PLACES, size=_OFFSETS_AT_ONCE).tolist()
        start = self._offsets.pop()
        return self._table[start : start + self._count].reshape(self._shape)
