"""Bringing a stored study up to a total of trials.

One worker at a time adds trials, so a study is the same however many share it. The sampler reads a
copy of the study in memory, and trials are stored once they are complete, a few at a time. So a
killed worker leaves nothing half done, and loses at most a second of finished trials.
"""

import time
import warnings
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

import optuna
from optuna.distributions import FloatDistribution, IntDistribution
from optuna.samplers import BaseSampler
from optuna.storages import InMemoryStorage
from optuna.trial import FrozenTrial, TrialState, create_trial

from wrf.choices import name_of
from wrf.internals.of_optuna import add_trials
from wrf.tuning.storage import Store, quiet_optuna

Objective = Callable[[dict[str, Any]], float]
Ranges = Mapping[str, IntDistribution | FloatDistribution]

_SAMPLER_STATE = "wrf.sampler_state"
_SECONDS_BETWEEN_WRITES = 1


def complete_trials(study: optuna.Study) -> list[FrozenTrial]:
    return study.get_trials(deepcopy=False, states=[TrialState.COMPLETE])


def best_trial(trials: list[FrozenTrial]) -> FrozenTrial:
    return min(trials, key=lambda trial: trial.values)


def warn_of_kept_trials(study: optuna.Study, sampler: str | BaseSampler) -> None:
    """A sampler does not show its settings, and changes as it runs, so an edit cannot be seen."""
    if not isinstance(sampler, str) and (kept := len(complete_trials(study))):
        warnings.warn(
            f"The study {study.study_name!r} keeps its earlier trials ({kept}), which came from "
            f"{name_of(sampler)} as it was set then. If you have changed the sampler's seed, "
            "settings or code, give the study a new name.",
            stacklevel=3,
        )


def run_trials(
    store: Store,
    study: optuna.Study,
    space: Ranges,
    objective: Objective,
    total: int,
    sampler_for: Callable[[int], BaseSampler],
    progress: Callable[[int], None] = lambda done: None,
) -> None:
    """Stop when `total` trials are complete. `sampler_for` is given each new trial's number."""
    with quiet_optuna(), store.lock(f"trials of {study.study_name}"):
        _finish_unfinished(study, space, objective)
        done = len(complete_trials(study))
        if done >= total:
            return
        copy = _CopyInMemory(study)

        def after_trial(_: optuna.Study, trial: FrozenTrial) -> None:
            nonlocal done
            done += trial.state == TrialState.COMPLETE
            copy.note(trial)
            copy.study.sampler = sampler_for(trial.number + 1)
            progress(done)

        copy.study.sampler = sampler_for(len(copy.study.get_trials(deepcopy=False)))
        try:
            copy.study.optimize(
                lambda trial: objective(_suggest(trial, space)),
                total - done,
                callbacks=[after_trial],
            )
        finally:
            copy.store()


class _CopyInMemory:
    """A study's trials, and what its sampler has noted on it, such as its place in a sequence."""

    def __init__(self, stored: optuna.Study) -> None:
        self._stored, self._memory = stored, InMemoryStorage()
        self.study = optuna.create_study(storage=self._memory, study_name=stored.study_name)
        self._id = self._memory.get_study_id_from_name(stored.study_name)
        self._state = dict(stored.user_attrs.get(_SAMPLER_STATE, {}))
        self._stored_state = self._state
        self._unstored: list[FrozenTrial] = []
        self._stored_at = time.monotonic()
        for key, value in self._state.items():
            self._memory.set_study_system_attr(self._id, key, value)
        for trial in stored.get_trials(deepcopy=False):
            try:
                self.study.add_trial(trial)
            except ValueError:  # it lies outside its ranges; a blank keeps the numbers in step
                self.study.add_trial(create_trial(state=TrialState.FAIL))

    def note(self, trial: FrozenTrial) -> None:
        """Take a trial that has just finished, and store it soon."""
        self._state = dict(self._memory.get_study_system_attrs(self._id))
        self._unstored.append(trial)
        if time.monotonic() - self._stored_at > _SECONDS_BETWEEN_WRITES:
            self.store()

    def store(self) -> None:
        trials, self._unstored = self._unstored, []
        if not trials:
            return
        if self._state != self._stored_state:
            self._stored.set_user_attr(_SAMPLER_STATE, self._state)
            self._stored_state = self._state
        add_trials(self._stored, trials)
        self._stored_at = time.monotonic()


def _suggest(trial: optuna.Trial, space: Ranges) -> dict[str, Any]:
    for name, each in space.items():
        if isinstance(each, IntDistribution):
            trial.suggest_int(name, each.low, each.high)
        else:
            trial.suggest_float(name, each.low, each.high, log=each.log)
    return trial.params


def _finish_unfinished(study: optuna.Study, space: Ranges, objective: Objective) -> None:
    """Run the trials that were enqueued, or that another program left running."""
    for _ in study.get_trials(deepcopy=False, states=[TrialState.WAITING]):
        with suppress(ValueError):  # a value that is no number; the trial fails below
            study.ask(dict(space))
    for trial in study.get_trials(deepcopy=False, states=[TrialState.RUNNING]):
        try:
            create_trial(params=trial.params, distributions=dict(space), value=0)
        except ValueError:
            study.tell(trial.number, state=TrialState.FAIL)
            warnings.warn(
                f"Trial {trial.number} is marked as failed: {trial.params} is not a whole setting "
                "within the ranges searched.",
                stacklevel=2,
            )
        else:
            study.tell(trial.number, objective(trial.params))
