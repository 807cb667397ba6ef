"""Bringing a stored study up to a total of trials, alone or beside other workers.

The sampler reads a copy of the study in memory, so a quick trial costs one write to the database.
A slow one is first claimed, with its parameters, so that other workers go on meanwhile. Objectives
here are deterministic, so anyone may finish a claimed trial. That is how a killed worker's trial is
recovered, with no heartbeats.
"""

import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

import optuna
from optuna.distributions import BaseDistribution
from optuna.exceptions import UpdateFinishedTrialError
from optuna.samplers import BaseSampler
from optuna.trial import FrozenTrial, TrialState

from wrf.tuning.storage import Store, quiet_optuna

Objective = Callable[[dict[str, Any]], float]

_WORTH_A_CLAIM = 0.03
"""Seconds. Other workers gain less from not waiting for a quicker trial than its claim costs."""


def complete_trials(study: optuna.Study) -> list[FrozenTrial]:
    return study.get_trials(deepcopy=False, states=[TrialState.COMPLETE])


def best_trial(trials: list[FrozenTrial]) -> FrozenTrial:
    return min(trials, key=lambda trial: trial.values)


def run_trials(
    store: Store,
    study: optuna.Study,
    space: Mapping[str, BaseDistribution],
    objective: Objective,
    total: int,
    sampler_for: Callable[[int], BaseSampler],
    progress: Callable[[int], None] = lambda done: None,
) -> None:
    """Stop when `total` trials are complete. `sampler_for` is given each new trial's number."""
    quick = False

    def timed(params: dict[str, Any]) -> float:
        nonlocal quick
        start = time.perf_counter()
        value = objective(params)
        quick = time.perf_counter() - start < _WORTH_A_CLAIM
        return value

    with quiet_optuna():
        shared = _SharedStudy(store, study, dict(space))
        waiting = shared.unfinished()
        while True:
            for trial in waiting:
                if not trial.state.is_finished():
                    shared.finish(trial, timed(trial.params))
                progress(shared.count(TrialState.COMPLETE))
            waiting = (
                shared.add(total, sampler_for, timed if quick else None) or shared.unfinished()
            )
            if not waiting:
                return


class _SharedStudy:
    def __init__(self, store: Store, study: optuna.Study, space: dict[str, BaseDistribution]):
        self._storage, self._id, self._space = store.storage, study._study_id, space
        self._lock = lambda: store.lock(f"trials of {study.study_name}")
        self._copy = optuna.create_study()
        # A sampler that has run out, such as a grid, may stop a study only inside its loop.
        self._copy._thread_local.in_optimize_loop = True
        self._stored_ids: list[int] = []
        with self._lock():
            for _ in study.get_trials(deepcopy=False, states=[TrialState.WAITING]):
                study.ask(space)
            for trial in study.get_trials(deepcopy=False, states=[TrialState.RUNNING]):
                if trial.params.keys() != space.keys():
                    study.tell(trial.number, state=TrialState.FAIL)
            for trial in study.get_trials(deepcopy=False):
                self._adopt(trial)

    def count(self, *states: TrialState) -> int:
        return len(self._copy.get_trials(deepcopy=False, states=states))

    def unfinished(self) -> list[FrozenTrial]:
        return self._copy.get_trials(deepcopy=False, states=[TrialState.RUNNING])

    def add(
        self, total: int, sampler_for: Callable[[int], BaseSampler], objective: Objective | None
    ) -> list[FrozenTrial]:
        """A new trial: finished by `objective`, or else claimed. None once the total is met."""
        with self._lock():
            self._catch_up()
            if (
                self._copy._stop_flag
                or self.count(TrialState.COMPLETE, TrialState.RUNNING) >= total
            ):
                return []
            self._copy.sampler = sampler_for(len(self._stored_ids))
            asked = self._copy.ask(self._space)
            if objective:
                self._copy.tell(asked, objective(asked.params))
            trial = self._copy.get_trials(deepcopy=False)[-1]
            self._stored_ids.append(self._storage.create_new_trial(self._id, trial))
            return [trial]

    def finish(self, trial: FrozenTrial, value: float) -> None:
        self._copy.tell(trial.number, value)
        with self._lock(), suppress(UpdateFinishedTrialError):
            stored_id = self._stored_ids[trial.number]
            self._storage.set_trial_state_values(stored_id, TrialState.COMPLETE, [value])

    def _catch_up(self) -> None:
        for trial in self.unfinished():
            stored = self._storage.get_trial(self._stored_ids[trial.number])
            if stored.state.is_finished():
                self._copy.tell(trial.number, stored.value, stored.state)
        with suppress(KeyError):  # raised at the first number that no trial has yet
            while True:
                stored_id = self._storage.get_trial_id_from_study_id_trial_number(
                    self._id, len(self._stored_ids)
                )
                self._adopt(self._storage.get_trial(stored_id))

    def _adopt(self, trial: FrozenTrial) -> None:
        self._copy.add_trial(trial)
        self._stored_ids.append(trial._trial_id)
