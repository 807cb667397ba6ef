"""Optuna samplers over the swarms, for any single objective."""

import threading
import zlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, ClassVar

import numpy as np
from optuna import Study
from optuna.distributions import (
    BaseDistribution,
    CategoricalChoiceType,
    CategoricalDistribution,
    FloatDistribution,
)
from optuna.logging import get_logger
from optuna.samplers import BaseSampler
from optuna.search_space import intersection_search_space
from optuna.study import StudyDirection
from optuna.trial import FrozenTrial, TrialState

from wrf.choices import SWARM_RULES, check_choice
from wrf.errors import InputError
from wrf.swarms import BY_RULES, Fitness, Swarm
from wrf.typing import Floats

# JOINED unit_box: An Optuna search space as the unit box that swarms search.


class UnitBox:
    """One dimension per parameter. Each step of a grid, and each choice, gets an equal slice."""

    def __init__(self, space: Mapping[str, BaseDistribution]) -> None:
        self.space = dict(space)
        limits = np.array([_limits(each) for each in space.values()], dtype=float)
        self._low, self._high, self._step = limits[:, :3].T
        self._log = limits[:, 3] > 0
        self._start = self._warp(self._low - self._step / 2)
        self._width = self._warp(self._high + self._step / 2) - self._start
        self._is_unit = all(each == FloatDistribution(0, 1) for each in space.values())
        self.is_grid = bool(np.all((self._step > 0) | (self._low == self._high)))
        """Whether it has only so many points."""

    def values(self, points: Floats) -> Floats:
        """Points as parameter values; a categorical parameter as the index of its choice."""
        if self._is_unit:
            return points
        values = self._start + points * self._width
        np.exp(values, out=values, where=self._log)
        steps = np.round((values - self._low) / np.where(self._step, self._step, 1))
        values = np.where(self._step, self._low + steps * self._step, values)
        return values.clip(self._low, self._high)

    def steps(self, points: Floats) -> Floats:
        """For a grid: how many steps each value lies above its lowest."""
        return np.round((self.values(points) - self._low) / np.where(self._step, self._step, 1))

    def params(self, point: Floats) -> dict[str, Any]:
        pairs = zip(self.space.items(), self.values(point).tolist(), strict=True)
        return {name: each.to_external_repr(value) for (name, each), value in pairs}

    def point(self, params: Mapping[str, Any]) -> Floats:
        values = np.array([each.to_internal_repr(params[k]) for k, each in self.space.items()])
        shifted = self._warp(values.clip(self._low, self._high)) - self._start
        return shifted / np.where(self._width, self._width, 1)

    def _warp(self, values: Floats) -> Floats:
        return np.log(values, out=values.copy(), where=self._log)


def _limits(distribution: Any) -> tuple[float, float, float, bool]:
    if isinstance(distribution, CategoricalDistribution):
        return 0, len(distribution.choices) - 1, 1, False
    return distribution.low, distribution.high, distribution.step or 0, distribution.log


# JOINED repeats: Steering a swarm off the points of a grid that have been tried, where it would learn nothing.

_REACHES = np.geomspace(1e-3, 1, 300)[:, None]


class TriedPoints:
    """The grid point of each trial: as it was run, or as it was proposed if it still runs."""

    def __init__(self) -> None:
        self._known: set[tuple[float, ...]] = set()
        self._read = 0
        self._running: dict[int, tuple[float, ...] | None] = {}

    def untried_near(
        self, point: Floats, box: UnitBox, trials: list[FrozenTrial], number: int, seed: int
    ) -> Floats:
        """`point`, or if it has been tried, the nearest of some random others that has not."""
        self._catch_up(box, trials)
        running = {place for other, place in self._running.items() if other != number}

        def is_new(place: tuple[float, ...]) -> bool:
            return place not in self._known and place not in running

        if not is_new(tuple(box.steps(point))):
            rng = np.random.default_rng([seed, number])
            around = (point + _REACHES * rng.uniform(-1, 1, (len(_REACHES), len(point)))).clip(0, 1)
            around = around[np.linalg.norm(around - point, axis=1).argsort()]
            places = map(tuple, box.steps(around).tolist())
            point = next((p for p, at in zip(around, places, strict=True) if is_new(at)), point)
        self._running[number] = tuple(box.steps(point))
        return point

    def _catch_up(self, box: UnitBox, trials: list[FrozenTrial]) -> None:
        for number in [*self._running, *range(self._read, len(trials))]:
            trial = trials[number]
            place = self._running.pop(number, None)
            if all(trial.distributions.get(name) == each for name, each in box.space.items()):
                self._known.add(tuple(box.steps(box.point(trial.params))))
            elif not trial.state.is_finished():
                self._running[number] = place
        self._read = len(trials)


# JOINED swarm_samplers: Optuna samplers over the swarms, for any single objective.

Space = dict[str, BaseDistribution]

_logger = get_logger("optuna.samplers.wrf")  # so that Optuna's verbosity governs it

_INFEASIBLE = 1e100
"""Above any objective's value. Swarms only compare values, so its size does no harm."""


@dataclass
class _Search:
    """A swarm's progress through one study and space. It can always be rebuilt from the study."""

    box: UnitBox
    swarm: Swarm
    proposals: list[Floats] = field(default_factory=list)
    """The candidates of each generation, or the best point after each leg."""
    awaited: list[int] = field(default_factory=list)
    """Trials that were still running when their generation closed."""
    tried: TriedPoints = field(default_factory=TriedPoints)


class SwarmSampler(BaseSampler):
    """Proposes a swarm's candidates, one a trial; or, given `fitness`, its best point so far.

    Proposals follow from the seed and the trials in the study, so a resumed study goes on as an
    uninterrupted one would. A trial that breaks a constraint (`Trial.set_constraint`) counts as
    worse than any that keeps them all. In a space of whole numbers and choices, a point that has
    been tried gives way to the nearest one that has not.

    Parameters
    ----------
    swarm_size, iterations
        Agents, and the generations over which the search narrows. Their product should be about
        the number of evaluations you plan. Beyond it, the schedule starts again.
    seed
        Fixes every proposal. Workers that share a study should share it.
    search_space
        Without it, the swarm moves the parameters that all complete trials share. Other parameters
        are drawn at random, with a warning in Optuna's log.
    fitness, generations_per_trial
        The objective for a whole generation: it takes agents × parameters, in the order of
        `search_space`, and returns a value for each agent. Each trial then runs a leg of
        `generations_per_trial` generations, or what is left of the schedule.
    patience
        With `fitness`: stop after this many generations without gain.
    rules
        `improved` moves the swarm as we do, and `published` as its authors' program does.
    swarm
        A subclass of `wrf.swarms.Swarm`, to move in place of the sampler's own.
    warn_independent_sampling
        Whether to warn of a parameter that is drawn at random because the swarm does not move it.

    Examples
    --------
    >>> import optuna
    >>> study = optuna.create_study(sampler=GWOSampler(seed=0))
    >>> study.optimize(lambda trial: (trial.suggest_float("x", -5, 5) - 2) ** 2, n_trials=100)
    >>> round(study.best_params["x"])
    2
    """

    swarm_name: ClassVar[str | None] = None
    _study: tuple[str, datetime | None] | None
    _search: _Search | None
    _inferred: Space | None
    _inferred_from: int
    _warned_of: set[str]

    def __init__(
        self,
        swarm_size: int = 10,
        iterations: int = 10,
        seed: int | None = None,
        search_space: Mapping[str, BaseDistribution] | None = None,
        fitness: Fitness | None = None,
        generations_per_trial: int = 250,
        *,
        patience: int | None = None,
        rules: str = "improved",
        swarm: type[Swarm] | None = None,
        warn_independent_sampling: bool = True,
    ) -> None:
        check_choice("swarm rules", rules, SWARM_RULES)
        if swarm is None:
            if self.swarm_name is None:
                raise InputError("Give a `swarm`, or use a named sampler such as GWOSampler.")
            swarm = BY_RULES[rules][self.swarm_name]
        self._swarm = swarm
        if fitness is not None and not search_space:
            raise InputError("A fitness needs a search_space, which orders its columns.")
        if min(swarm_size - 2, iterations, generations_per_trial) < 1:
            raise InputError("A swarm needs at least 3 agents, and 1 generation for each trial.")
        self._size, self._iterations, self._patience = swarm_size, iterations, patience
        self._seed = int(np.random.default_rng().integers(2**32)) if seed is None else seed
        self._given_space = dict(search_space or {})
        self._fitness = fitness
        self._leg = min(generations_per_trial, iterations)
        self._lock = threading.Lock()
        self._warns = warn_independent_sampling
        self._forget()

    @property
    def history(self) -> list[float]:
        """The least value after each generation so far. It is negated in a study that maximises."""
        return list(self._search.swarm.history) if self._search else []

    def infer_relative_search_space(self, study: Study, trial: FrozenTrial) -> Space:
        if self._given_space:
            return self._given_space
        with self._lock:
            self._follow(study, trial)
            closed = trial.number // self._size * self._size
            if closed > self._inferred_from:
                fresh = _every_trial(study)[self._inferred_from : closed]
                self._inferred_from = closed
                if any(each.state == TrialState.COMPLETE for each in fresh):
                    shared = intersection_search_space(fresh)
                    known = shared if self._inferred is None else self._inferred
                    self._inferred = {k: d for k, d in known.items() if shared.get(k) == d}
            return {k: d for k, d in (self._inferred or {}).items() if not d.single()}

    def sample_relative(
        self, study: Study, trial: FrozenTrial, search_space: Space
    ) -> dict[str, CategoricalChoiceType]:
        _refuse_several_objectives(study)
        if not search_space:
            return {}
        with self._lock:
            self._follow(study, trial)
            if self._search is None or self._search.box.space != search_space:
                swarm = self._swarm(len(search_space), self._size, self._iterations, self._seed)
                self._search = _Search(UnitBox(search_space), swarm)
            if self._fitness is None:
                point = self._candidate(self._search, study, trial.number)
                if self._search.box.is_grid:
                    point = self._search.tried.untried_near(
                        point, self._search.box, _every_trial(study), trial.number, self._seed
                    )
            else:
                point = self._best_after_leg(self._search, self._fitness, study, trial)
            return self._search.box.params(point)

    def sample_independent(
        self,
        study: Study,
        trial: FrozenTrial,
        param_name: str,
        param_distribution: BaseDistribution,
    ) -> CategoricalChoiceType:
        _refuse_several_objectives(study)
        # A swarm starts at random in any case, and only then learns the space.
        if self._warns and (self._given_space or self._inferred is not None):
            self._warn_of(param_name, trial)
        rng = np.random.default_rng([self._seed, trial.number, zlib.crc32(param_name.encode())])
        return UnitBox({param_name: param_distribution}).params(rng.random(1))[param_name]

    def _warn_of(self, name: str, trial: FrozenTrial) -> None:
        if name in self._warned_of:
            return
        self._warned_of.add(name)
        _logger.warning(
            f"The parameter `{name}` in trial {trial.number} is sampled independently, at random, "
            f"and not by {type(self).__name__}. A swarm moves only the parameters of its "
            "`search_space`, or those that all complete trials share with the same range. For a "
            "conditional space use TPESampler, or set `warn_independent_sampling=False`."
        )

    def _candidate(self, search: _Search, study: Study, number: int) -> Floats:
        generation, agent = divmod(number, self._size)
        trials = _every_trial(study) if len(search.proposals) <= generation else []
        while len(search.proposals) <= generation:
            if search.proposals:
                self._close_generation(search, trials, _sign(study))
            search.proposals.append(search.swarm.ask())
        return search.proposals[generation][agent]

    def _close_generation(self, search: _Search, trials: list[FrozenTrial], sign: int) -> None:
        points, values = search.proposals[-1].copy(), np.full(self._size, np.inf)
        end = len(search.proposals) * self._size
        due = [trials[number] for number in [*search.awaited, *range(end - self._size, end)]]
        search.awaited = [trial.number for trial in due if not trial.state.is_finished()]
        for trial in due:
            generation, agent = divmod(trial.number, self._size)
            space = search.box.space
            fits = all(trial.distributions.get(name) == space[name] for name in space)
            value = _cost(trial, sign) if fits and trial.state == TrialState.COMPLETE else np.inf
            if value < values[agent]:
                proposed = search.proposals[generation][agent]
                # It went elsewhere if enqueued, a repeat, or drawn before the space was known.
                obeyed = search.box.params(proposed).items() <= trial.params.items()
                points[agent] = proposed if obeyed else search.box.point(trial.params)
                values[agent] = value
        search.swarm.tell(points, values)

    def _best_after_leg(
        self, search: _Search, fitness: Fitness, study: Study, trial: FrozenTrial
    ) -> Floats:
        sign = _sign(study)
        while len(search.proposals) <= trial.number:
            to_go = self._iterations - len(search.swarm.history) % self._iterations
            search.swarm.run(
                lambda points: sign * np.asarray(fitness(search.box.values(points))),
                min(self._leg, to_go),
                self._patience,
            )
            search.proposals.append(search.swarm.best)
        return search.proposals[trial.number]

    def _follow(self, study: Study, trial: FrozenTrial) -> None:
        """Start afresh in another study. Two in separate storages may share a name."""
        first = _every_trial(study)[0] if trial.number else trial
        mark = (study.study_name, first.datetime_start)
        if self._study != mark or not trial.number:
            self._forget()
            self._study = mark

    def _forget(self) -> None:
        self._study = self._search = self._inferred = None
        self._inferred_from, self._warned_of = 0, set()

    def __getstate__(self) -> dict[str, object]:
        return {**self.__dict__, "_lock": None, "_study": None, "_search": None}

    def __setstate__(self, state: dict[str, object]) -> None:
        self.__dict__.update(state, _lock=threading.Lock())


def _every_trial(study: Study) -> list[FrozenTrial]:
    # Under a Hyperband pruner a sampler gets a subclass, whose own method shows only one bracket.
    return Study.get_trials(study, deepcopy=False)


def _refuse_several_objectives(study: Study) -> None:
    if len(study.directions) > 1:
        raise InputError("A swarm follows one objective, and this study has several.")


def _cost(trial: FrozenTrial, sign: int) -> float:
    """Feasible trials rank by their value, and after them the others by how far they miss."""
    violation = sum(max(value, 0) for value in trial.constraints.values())
    if violation:
        return _INFEASIBLE * (1 + _INFEASIBLE * violation)
    return sign * trial.values[0]


def _sign(study: Study) -> int:
    return -1 if study.direction == StudyDirection.MAXIMIZE else 1


class GWOSampler(SwarmSampler):
    """The grey wolf optimiser, as an Optuna sampler.

    Parameters
    ----------
    swarm_size, iterations, seed
        The agents, the generations over which the search narrows, and what fixes every proposal.
    search_space, fitness, generations_per_trial, patience, rules, swarm, warn_independent_sampling
        See `SwarmSampler`.

    Examples
    --------
    >>> import optuna
    >>> study = optuna.create_study(sampler=GWOSampler(swarm_size=5, iterations=6, seed=0))
    >>> study.optimize(lambda trial: (trial.suggest_float("x", 0, 5) - 2) ** 2, n_trials=30)
    >>> round(study.best_params["x"])
    2
    """

    swarm_name = "gwo"


class WOASampler(SwarmSampler):
    """The whale optimisation algorithm, as an Optuna sampler.

    Parameters
    ----------
    swarm_size, iterations, seed
        The agents, the generations over which the search narrows, and what fixes every proposal.
    search_space, fitness, generations_per_trial, patience, rules, swarm, warn_independent_sampling
        See `SwarmSampler`.

    Examples
    --------
    >>> import optuna
    >>> study = optuna.create_study(sampler=WOASampler(swarm_size=5, iterations=6, seed=0))
    >>> study.optimize(lambda trial: (trial.suggest_float("x", 0, 5) - 2) ** 2, n_trials=30)
    >>> round(study.best_params["x"])
    2
    """

    swarm_name = "woa"


class TSASampler(SwarmSampler):
    """The tunicate swarm algorithm, as an Optuna sampler.

    Parameters
    ----------
    swarm_size, iterations, seed
        The agents, the generations over which the search narrows, and what fixes every proposal.
    search_space, fitness, generations_per_trial, patience, rules, swarm, warn_independent_sampling
        See `SwarmSampler`.

    Examples
    --------
    >>> import optuna
    >>> study = optuna.create_study(sampler=TSASampler(swarm_size=5, iterations=6, seed=0))
    >>> study.optimize(lambda trial: (trial.suggest_float("x", 0, 5) - 2) ** 2, n_trials=30)
    >>> round(study.best_params["x"])
    2
    """

    swarm_name = "tsa"


class FireflySampler(SwarmSampler):
    """The firefly algorithm, as an Optuna sampler.

    Parameters
    ----------
    swarm_size, iterations, seed
        The agents, the generations over which the search narrows, and what fixes every proposal.
    search_space, fitness, generations_per_trial, patience, rules, swarm, warn_independent_sampling
        See `SwarmSampler`.

    Examples
    --------
    >>> import optuna
    >>> study = optuna.create_study(sampler=FireflySampler(swarm_size=5, iterations=6, seed=0))
    >>> study.optimize(lambda trial: (trial.suggest_float("x", 0, 5) - 2) ** 2, n_trials=30)
    >>> round(study.best_params["x"])
    2
    """

    swarm_name = "firefly"


SAMPLERS: dict[str, type[SwarmSampler]] = {
    "gwo": GWOSampler,
    "woa": WOASampler,
    "tsa": TSASampler,
    "firefly": FireflySampler,
}


# JOINED samplers: Optuna samplers over the swarms, for any single objective.

__all__ = [
    "SAMPLERS",
    "FireflySampler",
    "GWOSampler",
    "SwarmSampler",
    "TSASampler",
    "WOASampler",
]
