"""Swarm optimisers that minimise a function on the unit box, with an ask-and-tell interface.

A swarm's rules are its update equations. Each swarm comes with the `published` rules of its
authors, and with this project's `improved` ones. Variables such as `a`, `A` and `C` are the symbols
of the swarm's paper. Most moves are computed in place on whole float32 arrays, for speed: a search
for tree weights tries 100,000 candidates.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property

import numpy as np

from wrf.errors import InputError
from wrf.typing import Bools, Floats

__all__ = ["GWO", "TSA", "WOA", "Firefly", "Swarm"]

Fitness = Callable[[Floats], Floats]
"""From a whole generation, agents × dimensions, to each agent's value. Lower is better."""

_BOX_MIN = np.float32(0)
_BOX_MAX = np.float32(1)


class Swarm(ABC):
    """`size` agents in `[0, 1]^dimensions`, on a schedule of `iterations` generations.

    The search narrows over the schedule, which starts again after its last generation. `seed`
    fixes every random number.

    A swarm of your own is a subclass with a `move`. It may read `positions` (agents × dimensions),
    their `values`, the `best` point so far, and `remaining`, and draws its numbers from `rng`.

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
        self._last_improving_generation = 0

    @property
    def remaining(self) -> float:
        """The fraction of the schedule that is still to come."""
        return 1 - len(self.history) % self.iterations / self.iterations

    @abstractmethod
    def move(self) -> Floats:
        """The update equation: the next positions, agents × dimensions, which are then clipped."""

    def select(self, candidates: Floats, values: Floats) -> None:
        """Move the agents to `candidates`, which scored `values`. A subclass may refuse some."""
        self.positions, self.values = candidates, values

    def ask(self) -> Floats:
        """The next generation's candidates, agents × dimensions. Call it once for each `tell`."""
        if not self.history:
            return self.positions.copy()
        moved = self.move()
        if np.shape(moved) != self.positions.shape:
            raise InputError(
                f"{type(self).__name__}.move returned the shape {np.shape(moved)}. It must return "
                f"agents × dimensions, {self.positions.shape}."
            )
        return moved.clip(_BOX_MIN, _BOX_MAX)

    def tell(self, candidates: Floats, values: Floats) -> None:
        """Take the `values` of the `candidates` that were tried. NaN counts as the worst."""
        values = np.fmin(values, np.inf)  # NaN becomes infinity
        best_agent = values.argmin()
        if values[best_agent] < self.best_value:
            self.best, self.best_value = candidates[best_agent].copy(), float(values[best_agent])
            self._last_improving_generation = len(self.history)
        self.history.append(self.best_value)
        self.select(candidates, values)

    def run(self, fitness: Fitness, generations: int, patience: int | None = None) -> None:
        """Minimise `fitness` for `generations`, or until `patience` in a row bring no gain."""
        for _ in range(generations):
            generations_without_gain = len(self.history) - 1 - self._last_improving_generation
            if patience is not None and generations_without_gain >= patience:
                return
            candidates = self.ask()
            self.tell(candidates, fitness(candidates))


class _GreedySwarm(Swarm):
    """Greedy selection, which all the improved swarms use: no agent moves to a worse point."""

    def select(self, candidates: Floats, values: Floats) -> None:
        accepted_agents = (values <= self.values).nonzero()[0]
        if len(accepted_agents):
            self.positions[accepted_agents] = candidates.take(accepted_agents, axis=0)
            np.minimum(self.values, values, out=self.values)


class _RandomTable:
    """Random arrays, each a window at a random offset into one long table of random numbers.

    Fresh draws for every agent and dimension would take most of a generation's time.
    """

    _POSSIBLE_OFFSETS = 2**14
    _OFFSETS_AT_ONCE = 256

    def __init__(
        self,
        rng: np.random.Generator,
        shape: tuple[int, ...],
        formula: Callable[..., Floats],
        uniform_count: int = 1,
    ) -> None:
        """Each entry of the table is `formula` of `uniform_count` uniform numbers in [0, 1)."""
        self._rng, self._shape = rng, shape
        self._window_length = math.prod(shape)
        length = self._window_length + self._POSSIBLE_OFFSETS
        self._table = formula(*rng.random((uniform_count, length), dtype=np.float32))
        self._offsets: list[int] = []

    def draw(self) -> Floats:
        """The next array. It is a view of the table, and must not be written to."""
        if not self._offsets:
            offsets = self._rng.integers(self._POSSIBLE_OFFSETS, size=self._OFFSETS_AT_ONCE)
            self._offsets = offsets.tolist()
        start = self._offsets.pop()
        return self._table[start : start + self._window_length].reshape(self._shape)


class GWO(Swarm):
    """The grey wolf optimiser (Mirjalili, Mirjalili and Lewis 2014). For parameters see `Swarm`.

    Each agent `X` goes to the mean of `L − A·|C·L − X|` over the three best points `L` ever seen.
    """

    def __init__(
        self, dimensions: int, size: int, iterations: int, seed: int | None = None
    ) -> None:
        super().__init__(dimensions, size, iterations, seed)
        self._best_three = self.positions[:3].copy()
        self._best_three_values = self.values[:3].copy()

    def move(self) -> Floats:
        a = 2 * self.remaining
        A_over_a, C = self._tables
        leaders = self._leaders()
        steps = C.draw() * leaders[:, None]  # leaders × agents × dimensions
        steps -= self.positions
        np.abs(steps, out=steps)
        steps *= A_over_a.draw()
        moved = steps[0] + steps[1]
        moved += steps[2]
        moved *= -a / 3
        moved += (leaders[0] + leaders[1] + leaders[2]) / 3
        return moved

    def select(self, candidates: Floats, values: Floats) -> None:
        super().select(candidates, values)
        if values.min() < self._best_three_values[2]:
            all_values = np.concatenate([self._best_three_values, values])
            best_indices = all_values.argsort(kind="stable")[:3]
            all_points = np.concatenate([self._best_three, candidates])
            self._best_three = all_points.take(best_indices, axis=0)
            self._best_three_values = all_values.take(best_indices)

    def _leaders(self) -> Floats:
        return self._best_three

    @cached_property
    def _tables(self) -> list[_RandomTable]:
        """The tables of `A/a` and of `C`."""
        formulas = (lambda r: 2 * r - 1, lambda r: 2 * r)
        return [_RandomTable(self.rng, (3, *self.positions.shape), each) for each in formulas]


class ImprovedGWO(_GreedySwarm, GWO):
    """As for `GWO`, but no agent moves to a worse point, and the three best agents lead."""

    def _leaders(self) -> Floats:
        return self.positions.take(self.values.argsort(kind="stable")[:3], axis=0)


class WOA(Swarm):
    """The whale optimisation algorithm (Mirjalili and Lewis 2016). For parameters see `Swarm`.

    An agent `X` spirals to `best + e^l·cos(2πl)·|best − X|`, or circles to `T − A·|C·T − X|`. The
    target `T` is the best point where `|A| < 1`, and otherwise a random partner, picked anew for
    each dimension. An agent has one `A`, `C` and `l` for all dimensions. Over the schedule, the
    range of `l` widens from [−1, 1] to [−2, 1].
    """

    _GENERATIONS_AT_ONCE = 100

    def move(self) -> Floats:
        targets = np.empty_like(self.positions)
        targets[:] = self.best
        C, factors = self._choose_moves(targets)
        moved = C * targets
        moved -= self.positions
        np.abs(moved, out=moved)
        moved *= factors
        moved += targets
        return moved

    def _choose_moves(self, targets: Floats) -> tuple[Floats, Floats]:
        """Put partners' positions into `targets`. Return each agent's `C` and its step's factor.

        These are `C` and `−A` for an agent that circles, and 1 and `e^l·cos(2πl)` for a spiral.
        """
        if not self._drawn_ahead:
            self._drawn_ahead.extend(reversed(self._draw_generations()))
        C, factors, is_exploring = self._drawn_ahead.pop()
        (explorers,) = is_exploring.nonzero()
        if len(explorers):
            starts = self._partner_row_starts.draw()[: len(explorers)].astype(int, copy=False)
            targets[explorers] = self.positions.take(starts + np.arange(targets.shape[1]))
        return C, factors

    @cached_property
    def _drawn_ahead(self) -> list[tuple[Floats, Floats, Bools]]:
        """The coefficients of the generations to come, the next one last."""
        return []

    def _draw_generations(self) -> list[tuple[Floats, Floats, Bools]]:
        """For each coming generation: the agents' `C`, their step factors, and which explore.

        To explore is to circle a partner, and not the best point. Drawing one generation at a
        time would be slow.
        """
        generations = len(self.history) + np.arange(self._GENERATIONS_AT_ONCE, dtype=np.float32)
        progress = (generations % self.iterations / self.iterations)[:, None, None]
        shape = (4, len(generations), len(self.values), 1)
        # Uniform numbers: `p` chooses the move, and the others give `A`, `C` and `l`.
        p, r_A, r_C, r_l = self.rng.random(shape, dtype=np.float32)
        is_circling = p < 0.5
        A = 2 * (1 - progress) * (2 * r_A - 1)
        C = np.where(is_circling, 2 * r_C, 1)
        factors = np.where(is_circling, -A, _spiral(1 - (2 + progress) * r_l))
        is_exploring = (is_circling & (np.abs(A) >= 1))[..., 0]
        return list(zip(C, factors, is_exploring, strict=True))

    @cached_property
    def _partner_row_starts(self) -> _RandomTable:
        """Where a random agent's row starts in the flattened positions."""
        size, dimensions = self.positions.shape

        def row_start(r: Floats) -> Floats:
            return (r * np.float64(size)).astype(int) * dimensions

        return _RandomTable(self.rng, (size, dimensions), row_start)


class ImprovedWOA(_GreedySwarm, WOA):
    """As for `WOA`, but no agent moves to a worse point, and one partner serves all dimensions.

    `A`, `C` and `l` are drawn for each dimension, with `l` in [−1, 1]. With one number for each
    agent, every move would run along the box's diagonal.
    """

    def _choose_moves(self, targets: Floats) -> tuple[Floats, Floats]:
        a = 2 * self.remaining
        A_over_a, C, spiral = self._tables
        # After a shuffle, the first agents circle, and as many of the last are their partners.
        order = self.rng.permutation(len(self.values))
        circler_count = self.rng.binomial(len(order), 0.5)
        self.positions, self.values = self.positions.take(order, axis=0), self.values.take(order)

        factors = spiral.draw().copy()
        circling_factors = np.multiply(
            A_over_a.draw()[:circler_count], -a, out=factors[:circler_count]
        )
        if a >= 1:  # Otherwise every |A| is under 1, and the best point stays the target.
            to_partners = self.positions[len(order) - circler_count :] - targets[:circler_count]
            to_partners *= np.abs(circling_factors) >= 1
            targets[:circler_count] += to_partners
        drawn_C = C.draw().copy()
        drawn_C[circler_count:] = 1
        return drawn_C, factors

    @cached_property
    def _tables(self) -> list[_RandomTable]:
        """The tables of `A/a`, of `C` and of `e^l·cos(2πl)`."""
        formulas = (lambda r: 2 * r - 1, lambda r: 2 * r, lambda r: _spiral(2 * r - 1))
        return [_RandomTable(self.rng, self.positions.shape, each) for each in formulas]


def _spiral(turn: Floats) -> Floats:
    """`e^l·cos(2πl)`, where `l` is `turn`."""
    return np.exp(turn) * np.cos(2 * np.pi * turn)


class TSA(Swarm):
    """The tunicate swarm (Kaur, Awasthi, Sangal and Dhiman 2020). For parameters see `Swarm`.

    Each agent `X` moves to `best ± A·|best − r·X|`, and is averaged with the previous agent's
    result. `A = G/M`, where the force `G = c₂ + c₃ − 2c₁` is symmetric about zero, so the paper's
    random sign needs no draw. `r` and each `c` are uniform in [0, 1). `M` is 1, 2 or 3, and is
    drawn once a generation.
    """

    _EACH_AGENT_HAS_AN_M = False

    def move(self) -> Floats:
        r, half_G, inverse_M = self._tables
        half_steps = r.draw() * self.positions
        half_steps -= self.best
        np.abs(half_steps, out=half_steps)
        half_steps *= half_G.draw()
        half_steps *= inverse_M.draw()
        return self._averaged_positions(half_steps)

    def _averaged_positions(self, half_steps: Floats) -> Floats:
        """The new positions, from half of each agent's step away from the best point."""
        # Averaging each agent with the one before weights the half step k rows earlier by 2⁻ᵏ.
        # Each pass doubles the number of rows summed; beyond 32, the weight is lost in rounding.
        half_steps[0] *= 2
        for lag in (1, 2, 4, 8, 16):
            half_steps[lag:] += 0.5**lag * half_steps[:-lag]
        return half_steps + self.best

    @cached_property
    def _tables(self) -> list[_RandomTable]:
        """The tables of `r`, of `G/2` and of `1/M`."""
        rng, shape = self.rng, self.positions.shape
        shape_of_M = (shape[0], 1) if self._EACH_AGENT_HAS_AN_M else (1,)
        return [
            _RandomTable(rng, shape, lambda r: r),
            _RandomTable(rng, shape, lambda c1, c2, c3: (c2 + c3 - 2 * c1) / 2, uniform_count=3),
            _RandomTable(rng, shape_of_M, lambda r: 1 / np.floor(1 + r * 3)),
        ]


class ImprovedTSA(_GreedySwarm, TSA):
    """As for `TSA`, but no agent moves to a worse point, and each has its own `M`.

    An agent's move is averaged with the previous agent's move, and not with its averaged result.
    """

    _EACH_AGENT_HAS_AN_M = True

    def _averaged_positions(self, half_steps: Floats) -> Floats:
        moved = half_steps + self.best
        moved[1:] += half_steps[:-1]
        moved[0] += half_steps[0]
        return moved


class Firefly(Swarm):
    """The firefly algorithm (Yang 2008), with `β₀ = 1` and `κ = 1`. For parameters see `Swarm`.

    Each agent moves towards every brighter (better) one, the brightest last, by the fraction
    `β₀·exp(−κ·distance²)` of the way. Then a jitter is added, whose width `α` shrinks.
    """

    def move(self) -> Floats:
        alpha = 0.2 * self.remaining
        moved = self.positions.copy()
        for bright_agent in self.values.argsort(kind="stable")[::-1]:
            is_dimmer = self.values > self.values[bright_agent]
            offsets = self.positions[bright_agent] - moved[is_dimmer]
            attraction = np.exp(-np.vecdot(offsets, offsets))
            moved[is_dimmer] += attraction[:, None] * offsets
        return moved + alpha * (self.rng.random(moved.shape, dtype=np.float32) - 0.5)


class ImprovedFirefly(_GreedySwarm, Firefly):
    """As for `Firefly`, but no agent moves to a worse point."""


# The swarm classes, by their rules (update equations) and then by name.
BY_RULES: dict[str, dict[str, type[Swarm]]] = {
    "published": {"gwo": GWO, "woa": WOA, "tsa": TSA, "firefly": Firefly},
    "improved": {
        "gwo": ImprovedGWO,
        "woa": ImprovedWOA,
        "tsa": ImprovedTSA,
        "firefly": ImprovedFirefly,
    },
}
