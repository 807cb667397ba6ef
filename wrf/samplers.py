"""Optuna samplers over the swarms of `wrf.swarms`, for any single objective.

A swarm's agents move in the unit box, which has an axis from 0 to 1 for each parameter.
"""

import threading
import zlib
from collections.abc import Mapping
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

__all__ = ["SAMPLERS", "FireflySampler", "GWOSampler", "SwarmSampler", "TSASampler", "WOASampler"]

Space = dict[str, BaseDistribution]

_logger = get_logger("optuna.samplers.wrf")  # Under this name, Optuna's verbosity governs it.
_INFEASIBLE_COST = 1e100
"""A cost above any objective's value. Swarms only compare values, so its size does no harm."""
_JITTER_SIZES = np.geomspace(1e-3, 1, 300)[:, None]
"""For each random alternative to a tried point: how far it may lie along any axis of the box."""


class SwarmSampler(BaseSampler):
    """Proposes one agent's point in each trial; or, given `fitness`, the best point so far.

    Proposals follow from the seed and the trials in the study, so a resumed study goes on as an
    uninterrupted one would. Two more rules apply without `fitness`. A trial that breaks a
    constraint (`Trial.set_constraint`) counts as worse than any feasible trial. If all parameters
    are discrete, a point that has been tried is replaced by an untried one, if one is found.

    Parameters
    ----------
    swarm_size, iterations
        Agents, and the generations over which the search narrows. Their product should be about
        the number of evaluations you plan. After `iterations` generations, the search widens again.
    seed
        Fixes every proposal. Workers that share a study should share it.
    search_space
        Without it, the swarm moves the parameters that all complete trials share.
    fitness, generations_per_trial
        The objective for a whole generation: it takes agents × parameters, in the order of
        `search_space`, and returns a value for each agent. A categorical parameter is given as the
        index of its choice. Each trial then runs `generations_per_trial` generations, or what is
        left of `iterations`.
    patience
        With `fitness`: the swarm stops after this many generations without gain. Trials go on.
    rules
        The swarm's update equations: `published` (its authors') or `improved` (see `wrf.swarms`).
    swarm
        A subclass of `wrf.swarms.Swarm`, to use instead of the one that the sampler is named for.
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
    """The key in `wrf.swarms.BY_RULES` of the swarm that a subclass is named for."""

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
        if fitness is not None and not search_space:
            raise InputError("A fitness needs a search_space, which orders its columns.")
        if swarm_size < 3 or iterations < 1 or generations_per_trial < 1:
            raise InputError("A swarm needs at least 3 agents, and 1 generation for each trial.")
        self._swarm_class, self._swarm_size, self._iterations = swarm, swarm_size, iterations
        self._seed = int(np.random.default_rng().integers(2**32)) if seed is None else seed
        self._declared_space = dict(search_space or {})
        self._fitness, self._patience = fitness, patience
        self._generations_per_trial = generations_per_trial
        self._should_warn = warn_independent_sampling
        self._lock = threading.Lock()
        self._reset(None)

    def _reset(self, study_key: tuple[str, datetime | None] | None) -> None:
        self._study_key = study_key
        self._state: _SwarmState | None = None
        self._inferred_space: Space | None = None
        self._inspected_trial_count = 0  # The trials that `_inferred_space` takes account of.
        self._warned_parameters: set[str] = set()

    @property
    def history(self) -> list[float]:
        """The best value so far after each generation, negated if the study maximises."""
        return list(self._state.swarm.history) if self._state else []

    def infer_relative_search_space(self, study: Study, trial: FrozenTrial) -> Space:
        if self._declared_space:
            return self._declared_space
        with self._lock:
            self._reset_if_new_study(study, trial)
            generation_start = trial.number - trial.number % self._swarm_size
            if generation_start > self._inspected_trial_count:
                new_trials = _all_trials(study)[self._inspected_trial_count : generation_start]
                self._narrow_space(new_trials)
                self._inspected_trial_count = generation_start
            space = self._inferred_space or {}
            return {name: each for name, each in space.items() if not each.single()}

    def _narrow_space(self, new_trials: list[FrozenTrial]) -> None:
        """Narrow the inferred space to the parameters that all complete `new_trials` have."""
        if any(trial.state == TrialState.COMPLETE for trial in new_trials):
            common_space = intersection_search_space(new_trials)
            old_space = common_space if self._inferred_space is None else self._inferred_space
            self._inferred_space = {
                name: each for name, each in old_space.items() if common_space.get(name) == each
            }

    def sample_relative(
        self, study: Study, trial: FrozenTrial, search_space: Space
    ) -> dict[str, CategoricalChoiceType]:
        sign = _cost_sign(study)
        if not search_space:
            return {}
        with self._lock:
            self._reset_if_new_study(study, trial)
            if self._state is None or self._state.box.space != search_space:
                size, iterations = self._swarm_size, self._iterations
                swarm = self._swarm_class(len(search_space), size, iterations, self._seed)
                self._state = _SwarmState(_UnitBox(search_space), swarm)
            state, fitness = self._state, self._fitness
            if fitness is None:
                point = state.candidate(study, trial.number)
                if state.box.is_grid:
                    point = state.untried_near(point, study, trial.number, self._seed)
            else:
                point = state.best_after_trial(
                    lambda points: sign * np.asarray(fitness(state.box.values(points))),
                    trial.number,
                    self._generations_per_trial,
                    self._patience,
                )
            return state.box.params(point)

    def sample_independent(
        self,
        study: Study,
        trial: FrozenTrial,
        param_name: str,
        param_distribution: BaseDistribution,
    ) -> CategoricalChoiceType:
        _require_one_objective(study)
        # Before the space is known there is nothing to warn of, since a swarm starts at random.
        knows_space = bool(self._declared_space) or self._inferred_space is not None
        if self._should_warn and knows_space and param_name not in self._warned_parameters:
            self._warned_parameters.add(param_name)
            _logger.warning(
                f"The parameter `{param_name}` in trial {trial.number} is sampled independently, "
                f"at random, and not by {type(self).__name__}. A swarm moves only the parameters "
                "of its `search_space`, or those that all complete trials share with the same "
                "range. For a conditional space use TPESampler, or set "
                "`warn_independent_sampling=False`."
            )
        rng = np.random.default_rng([self._seed, trial.number, zlib.crc32(param_name.encode())])
        return _UnitBox({param_name: param_distribution}).params(rng.random(1))[param_name]

    def _reset_if_new_study(self, study: Study, trial: FrozenTrial) -> None:
        # Studies in separate storages may share a name, but not the time of their first trial.
        first_trial = _all_trials(study)[0] if trial.number else trial
        key = (study.study_name, first_trial.datetime_start)
        if self._study_key != key or trial.number == 0:
            self._reset(key)

    def __getstate__(self) -> dict[str, object]:
        # A lock cannot be pickled, and the swarm's state is rebuilt from the study.
        return {**self.__dict__, "_lock": None, "_study_key": None, "_state": None}

    def __setstate__(self, state: dict[str, object]) -> None:
        self.__dict__.update(state, _lock=threading.Lock())


class GWOSampler(SwarmSampler):
    """The grey wolf optimiser as an Optuna sampler. For parameters see `SwarmSampler`."""

    swarm_name = "gwo"


class WOASampler(SwarmSampler):
    """The whale optimisation algorithm as an Optuna sampler. For parameters see `SwarmSampler`."""

    swarm_name = "woa"


class TSASampler(SwarmSampler):
    """The tunicate swarm algorithm as an Optuna sampler. For parameters see `SwarmSampler`."""

    swarm_name = "tsa"


class FireflySampler(SwarmSampler):
    """The firefly algorithm as an Optuna sampler. For parameters see `SwarmSampler`."""

    swarm_name = "firefly"


SAMPLERS: dict[str, type[SwarmSampler]] = {
    "gwo": GWOSampler,
    "woa": WOASampler,
    "tsa": TSASampler,
    "firefly": FireflySampler,
}


class _UnitBox:
    """Maps an Optuna search space to the unit box, with an equal slice for each step or choice."""

    def __init__(self, space: Mapping[str, BaseDistribution]) -> None:
        self.space = dict(space)
        limits = np.array([_low_high_step_log(each) for each in space.values()], dtype=float)
        self._low, self._high, self._step = limits[:, :3].T
        self._is_log = limits[:, 3] > 0
        # The box's ends lie half a step beyond the range, on the scale that is searched.
        self._start = self._to_search_scale(self._low - self._step / 2)
        self._width = self._to_search_scale(self._high + self._step / 2) - self._start
        self._space_is_box = all(each == FloatDistribution(0, 1) for each in space.values())
        self.is_grid = bool(np.all((self._step > 0) | (self._low == self._high)))
        """Whether every parameter is discrete or fixed."""

    def values(self, points: Floats) -> Floats:
        """Points as parameter values. A categorical parameter is the index of its choice."""
        if self._space_is_box:
            return points
        values = self._start + points * self._width
        np.exp(values, out=values, where=self._is_log)
        values = np.where(self._step, self._low + self._step_counts(values) * self._step, values)
        return values.clip(self._low, self._high)

    def cells(self, points: Floats) -> list[tuple[float, ...]]:
        """Each point's grid cell: how many steps each value lies above its lowest."""
        return list(map(tuple, self._step_counts(self.values(np.atleast_2d(points))).tolist()))

    def params(self, point: Floats) -> dict[str, Any]:
        """A point of the box as a trial's parameters. The method `point` is the inverse."""
        pairs = zip(self.space.items(), self.values(point).tolist(), strict=True)
        return {name: each.to_external_repr(value) for (name, each), value in pairs}

    def point(self, params: Mapping[str, Any]) -> Floats:
        values = np.array([each.to_internal_repr(params[key]) for key, each in self.space.items()])
        shifted = self._to_search_scale(values.clip(self._low, self._high)) - self._start
        return shifted / np.where(self._width, self._width, 1)

    def matches(self, trial: FrozenTrial) -> bool:
        """Whether the trial has every parameter of this space, with the same range."""
        return all(trial.distributions.get(name) == each for name, each in self.space.items())

    def _step_counts(self, values: Floats) -> Floats:
        return np.round((values - self._low) / np.where(self._step, self._step, 1))

    def _to_search_scale(self, values: Floats) -> Floats:
        """The logarithm of each log-scaled parameter's value. Other values are unchanged."""
        return np.log(values, out=values.copy(), where=self._is_log)


def _low_high_step_log(distribution: Any) -> tuple[float, float, float, bool]:
    if isinstance(distribution, CategoricalDistribution):
        return 0, len(distribution.choices) - 1, 1, False
    return distribution.low, distribution.high, distribution.step or 0, distribution.log


class _SwarmState:
    """A swarm's progress through one study and space. It can always be rebuilt from the study."""

    def __init__(self, box: _UnitBox, swarm: Swarm) -> None:
        self.box, self.swarm = box, swarm
        self._proposals: list[Floats] = []
        """The candidates of each generation, or with a `fitness`, the best point of each trial."""
        self._late_trial_numbers: list[int] = []
        """The trials that were still running when the swarm was given their generation's values."""
        self._tried_cells: set[tuple[float, ...]] = set()
        self._running_cells: dict[int, tuple[float, ...] | None] = {}
        """By number, any cell proposed to each unfinished trial that does not yet match the box."""
        self._read_trial_count = 0  # The trials that `_read_cells` has seen.

    def best_after_trial(
        self, fitness: Fitness, trial_number: int, generations: int, patience: int | None
    ) -> Floats:
        """The best point after that trial, if each trial runs the swarm for `generations`."""
        swarm = self.swarm
        while len(self._proposals) <= trial_number:
            generations_left = swarm.iterations - len(swarm.history) % swarm.iterations
            swarm.run(fitness, min(generations, generations_left), patience)
            self._proposals.append(swarm.best)
        return self._proposals[trial_number]

    def candidate(self, study: Study, trial_number: int) -> Floats:
        """The point for that trial. Trials take the agents of each generation in turn."""
        generation, agent = divmod(trial_number, len(self.swarm.values))
        trials = _all_trials(study) if len(self._proposals) <= generation else []
        while len(self._proposals) <= generation:
            if self._proposals:
                self._tell_generation(trials, _cost_sign(study))
            self._proposals.append(self.swarm.ask())
        return self._proposals[generation][agent]

    def _tell_generation(self, trials: list[FrozenTrial], sign: int) -> None:
        """Give the swarm the values of its latest generation, and of any late trials."""
        size = len(self.swarm.values)
        points = self._proposals[-1].copy()
        costs = np.full(size, np.inf)
        first_number = (len(self._proposals) - 1) * size
        numbers = [*self._late_trial_numbers, *range(first_number, first_number + size)]
        self._late_trial_numbers = []
        for number in numbers:
            trial = trials[number]
            if not trial.state.is_finished():
                self._late_trial_numbers.append(number)
            generation, agent = divmod(trial.number, size)
            is_usable = trial.state == TrialState.COMPLETE and self.box.matches(trial)
            cost = _cost(trial, sign) if is_usable else np.inf
            if cost < costs[agent]:
                proposed_point = self._proposals[generation][agent]
                # A trial differs from its proposal if it was enqueued, moved to an untried cell, or
                # drawn at random.
                is_as_proposed = self.box.params(proposed_point).items() <= trial.params.items()
                points[agent] = proposed_point if is_as_proposed else self.box.point(trial.params)
                costs[agent] = cost
        self.swarm.tell(points, costs)

    def untried_near(self, point: Floats, study: Study, trial_number: int, seed: int) -> Floats:
        """`point`, or if its grid cell has been tried, the nearest of some random untried ones."""
        self._read_cells(_all_trials(study))
        running_cells = {
            cell for number, cell in self._running_cells.items() if number != trial_number
        }

        def is_new(cell: tuple[float, ...]) -> bool:
            return cell not in self._tried_cells and cell not in running_cells

        if not is_new(self.box.cells(point)[0]):
            rng = np.random.default_rng([seed, trial_number])
            jitter = _JITTER_SIZES * rng.uniform(-1, 1, (len(_JITTER_SIZES), len(point)))
            alternatives = (point + jitter).clip(0, 1)
            alternatives = alternatives[np.linalg.norm(alternatives - point, axis=1).argsort()]
            pairs = zip(alternatives, self.box.cells(alternatives), strict=True)
            point = next((alternative for alternative, cell in pairs if is_new(cell)), point)
        self._running_cells[trial_number] = self.box.cells(point)[0]
        return point

    def _read_cells(self, trials: list[FrozenTrial]) -> None:
        """Bring the tried cells and the running trials' cells up to date."""
        for number in [*self._running_cells, *range(self._read_trial_count, len(trials))]:
            trial = trials[number]
            proposed_cell = self._running_cells.pop(number, None)
            if self.box.matches(trial):
                self._tried_cells.update(self.box.cells(self.box.point(trial.params)))
            elif not trial.state.is_finished():
                self._running_cells[number] = proposed_cell
        self._read_trial_count = len(trials)


def _all_trials(study: Study) -> list[FrozenTrial]:
    # Under a Hyperband pruner, `study` is a subclass whose `get_trials` shows only one bracket.
    return Study.get_trials(study, deepcopy=False)


def _require_one_objective(study: Study) -> None:
    if len(study.directions) > 1:
        raise InputError("A swarm follows one objective, and this study has several.")


def _cost_sign(study: Study) -> int:
    """The factor that turns the study's objective into a cost to minimise."""
    _require_one_objective(study)
    return -1 if study.direction == StudyDirection.MAXIMIZE else 1


def _cost(trial: FrozenTrial, sign: int) -> float:
    """The cost to minimise. Infeasible trials rank last, by the size of their violations."""
    violation = sum(max(value, 0) for value in trial.constraints.values())
    if violation:  # It is scaled up, since adding a tiny violation to 1 would round it away.
        return _INFEASIBLE_COST * (1 + _INFEASIBLE_COST * violation)
    return sign * trial.values[0]
