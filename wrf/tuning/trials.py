"""Adds trials to a stored Optuna study until it has the required number.

One worker at a time adds trials, so a study is the same however many share it. The sampler reads a
copy of the study in memory, and trials are stored once they are complete, a few at a time. So a
killed worker leaves nothing half done, and loses at most a second of finished trials.
"""

import math
import time
import warnings
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import optuna
from optuna.distributions import FloatDistribution, IntDistribution
from optuna.samplers import BaseSampler
from optuna.storages import InMemoryStorage
from optuna.trial import FrozenTrial, TrialState, create_trial

from wrf.choices import name_of
from wrf.tuning.storage import Store, quiet_optuna

Objective = Callable[[dict[str, Any]], tuple[float, dict[str, object]]]
"""From a trial's parameters to its value and its user attributes."""
Callback = Callable[[optuna.Study, FrozenTrial], None]
Ranges = Mapping[str, IntDistribution | FloatDistribution]

_SAMPLER_STATE = "wrf.sampler_state"  # The user attribute in which a sampler's state is stored.
_SECONDS_BETWEEN_WRITES = 1


def complete_trials(study: optuna.Study) -> list[FrozenTrial]:
    return study.get_trials(deepcopy=False, states=[TrialState.COMPLETE])


def best_trial(trials: list[FrozenTrial]) -> FrozenTrial:
    return min(trials, key=lambda trial: trial.values)


def warn_of_kept_trials(study: optuna.Study, sampler: str | BaseSampler) -> None:
    """Warn that earlier trials of a user's sampler are kept, since we cannot see edits to it."""
    if not isinstance(sampler, str) and (trial_count := len(complete_trials(study))):
        warnings.warn(
            f"The study {study.study_name!r} keeps its earlier trials ({trial_count}), which came "
            f"from {name_of(sampler)} as it was set then. If you have changed the sampler's seed, "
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
    progress: Callable[[int], None] = lambda complete_count: None,
    callbacks: Sequence[Callback] = (),
) -> None:
    """Add trials until `total` are complete.

    `sampler_for` is given each new trial's number, and `progress` the count of complete trials.
    """
    with quiet_optuna(), store.lock(f"trials of {study.study_name}"):
        evaluate = partial(_evaluate, space, objective)
        _finish_running(store, study, space, objective)
        if enqueued := study.get_trials(deepcopy=False, states=[TrialState.WAITING]):
            study.optimize(evaluate, len(enqueued), callbacks=callbacks)
        complete_count = len(complete_trials(study))
        if complete_count >= total:
            return
        in_memory = _StudyInMemory(study)

        def after_trial(_: optuna.Study, trial: FrozenTrial) -> None:
            nonlocal complete_count
            complete_count += trial.state == TrialState.COMPLETE
            # A callback may open the stored study, and must find the trial there.
            in_memory.add(trial, at_once=bool(callbacks))
            in_memory.study.sampler = sampler_for(trial.number + 1)
            progress(complete_count)

        in_memory.study.sampler = sampler_for(len(in_memory.study.get_trials(deepcopy=False)))
        try:
            in_memory.study.optimize(
                evaluate, total - complete_count, callbacks=[after_trial, *callbacks]
            )
        finally:
            in_memory.store()
        study.add_trials(in_memory.study.get_trials(deepcopy=False, states=[TrialState.WAITING]))


class _StudyInMemory:
    """A copy of a stored study, which writes its new trials and attributes back in batches."""

    def __init__(self, stored: optuna.Study) -> None:
        self._stored, self._memory = stored, InMemoryStorage()
        self.study = optuna.create_study(storage=self._memory, study_name=stored.study_name)
        self._id = self._memory.get_study_id_from_name(stored.study_name)
        self._stored_attrs = stored.user_attrs
        self._unstored: list[FrozenTrial] = []
        self._stored_at = time.monotonic()
        for key, value in stored.user_attrs.items():
            self.study.set_user_attr(key, value)
        for key, value in self._stored_attrs.get(_SAMPLER_STATE, {}).items():
            self._memory.set_study_system_attr(self._id, key, value)
        for trial in stored.get_trials(deepcopy=False):
            try:
                self.study.add_trial(trial)
            except ValueError:  # The trial is out of range. A failed one keeps the numbering.
                self.study.add_trial(create_trial(state=TrialState.FAIL))

    def add(self, trial: FrozenTrial, at_once: bool) -> None:
        """Take a trial that has just finished, and store it now or soon."""
        # A sampler may keep state in the system attributes, as QMCSampler keeps its sequence index.
        if state := self._memory.get_study_system_attrs(self._id):
            self.study.set_user_attr(_SAMPLER_STATE, dict(state))
        self._unstored.append(trial)
        if at_once or time.monotonic() - self._stored_at > _SECONDS_BETWEEN_WRITES:
            self.store()

    def store(self) -> None:
        trials, self._unstored = self._unstored, []
        attrs = self.study.user_attrs
        for key, value in attrs.items():
            if key not in self._stored_attrs or self._stored_attrs[key] != value:
                self._stored.set_user_attr(key, value)
        self._stored.add_trials(trials)
        self._stored_attrs, self._stored_at = attrs, time.monotonic()


def _evaluate(space: Ranges, objective: Objective, trial: optuna.Trial) -> float:
    """The trial's value; or NaN, which fails it, if it was enqueued outside the ranges."""
    with suppress(ValueError):  # An enqueued value that is not a number stays out of `params`.
        for name, distribution in space.items():
            if isinstance(distribution, IntDistribution):
                trial.suggest_int(name, distribution.low, distribution.high)
            else:
                trial.suggest_float(name, distribution.low, distribution.high, log=distribution.log)
    params = trial.params
    if not _is_within_ranges(trial.number, params, space):
        return math.nan
    value, attrs = objective(params)
    for key, item in attrs.items():
        trial.set_user_attr(key, item)
    return value


def _finish_running(store: Store, study: optuna.Study, space: Ranges, objective: Objective) -> None:
    """Finish the trials that another program, or a killed one, left running."""
    storage = store.storage
    for trial in study.get_trials(deepcopy=False, states=[TrialState.RUNNING]):
        if not _is_within_ranges(trial.number, trial.params, space):
            study.tell(trial.number, state=TrialState.FAIL)
            continue
        value, attrs = objective(trial.params)
        study_id = storage.get_study_id_from_name(study.study_name)
        trial_id = storage.get_trial_id_from_study_id_trial_number(study_id, trial.number)
        for key, item in attrs.items():
            storage.set_trial_user_attr(trial_id, key, item)
        study.tell(trial.number, value)


def _is_within_ranges(trial_number: int, params: dict[str, Any], space: Ranges) -> bool:
    """Whether each setting is there and within its range. Warns if not."""
    try:
        create_trial(params=params, distributions=dict(space), value=0)
    except ValueError:
        warnings.warn(
            f"Trial {trial_number} is marked as failed: {params} is not a whole setting within the "
            "ranges searched.",
            stacklevel=2,
        )
        return False
    return True
