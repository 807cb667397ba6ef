"""Adds trials to a stored Optuna study until it has the required number.

One worker at a time adds trials, so the trials are the same however many workers there are. The
sampler reads a copy of the study in memory, and finished trials are stored a few at a time. So a
killed worker loses at most a second of finished trials. Trials that the user enqueued run in the
stored study itself; if one is left running, the next worker finishes it.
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

_SAMPLER_STATE_KEY = "wrf.sampler_state"  # The user attribute in which a sampler's state is stored.
_SECONDS_BETWEEN_WRITES = 1


def complete_trials(study: optuna.Study) -> list[FrozenTrial]:
    return study.get_trials(deepcopy=False, states=[TrialState.COMPLETE])


def best_trial(trials: list[FrozenTrial]) -> FrozenTrial:
    return min(trials, key=lambda trial: trial.values)


def warn_of_kept_trials(study: optuna.Study, sampler: str | BaseSampler) -> None:
    """Warn if a study is resumed with a sampler object, which may have been edited unnoticed."""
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
    ranges: Ranges,
    objective: Objective,
    total: int,
    sampler_for: Callable[[int], BaseSampler],
    progress: Callable[[int], None] = lambda complete_count: None,
    callbacks: Sequence[Callback] = (),
) -> None:
    """Add trials until `total` are complete, or fewer if a new one fails or a callback stops them.

    `sampler_for` is given each new trial's number, and `progress` the count of complete trials.
    """
    with quiet_optuna(), store.lock(f"trials of {study.study_name}"):
        evaluate = partial(_evaluate, ranges, objective)
        _finish_running_trials(store, study, ranges, objective)
        if enqueued_trials := study.get_trials(deepcopy=False, states=[TrialState.WAITING]):
            study.optimize(evaluate, len(enqueued_trials), callbacks=callbacks)
        complete_count = len(complete_trials(study))
        if complete_count >= total:
            return
        in_memory = _StudyInMemory(study)

        def after_trial(_: optuna.Study, trial: FrozenTrial) -> None:
            nonlocal complete_count
            if trial.state == TrialState.COMPLETE:
                complete_count += 1
            # A callback may open the stored study, and must find the trial there.
            in_memory.add(trial, store_now=bool(callbacks))
            in_memory.study.sampler = sampler_for(trial.number + 1)
            progress(complete_count)

        in_memory.study.sampler = sampler_for(len(in_memory.study.get_trials(deepcopy=False)))
        try:
            in_memory.study.optimize(
                evaluate, total - complete_count, callbacks=[after_trial, *callbacks]
            )
        finally:
            in_memory.flush()
        # Trials that a callback enqueued, and that have not run, are kept for the next call.
        study.add_trials(in_memory.study.get_trials(deepcopy=False, states=[TrialState.WAITING]))


class _StudyInMemory:
    """A copy of a stored study, which writes its new trials and attributes back in batches."""

    def __init__(self, stored_study: optuna.Study) -> None:
        self._stored_study = stored_study
        self._memory_storage = InMemoryStorage()
        name = stored_study.study_name
        self.study = optuna.create_study(storage=self._memory_storage, study_name=name)
        self._study_id = self._memory_storage.get_study_id_from_name(name)
        self._stored_attrs = stored_study.user_attrs
        self._unstored_trials: list[FrozenTrial] = []
        self._last_write_time = time.monotonic()
        for key, value in stored_study.user_attrs.items():
            self.study.set_user_attr(key, value)
        for key, value in self._stored_attrs.get(_SAMPLER_STATE_KEY, {}).items():
            self._memory_storage.set_study_system_attr(self._study_id, key, value)
        for trial in stored_study.get_trials(deepcopy=False):
            try:
                self.study.add_trial(trial)
            except ValueError:  # Its parameters are out of range. A failed trial takes its number.
                self.study.add_trial(create_trial(state=TrialState.FAIL))

    def add(self, trial: FrozenTrial, store_now: bool) -> None:
        """Queue a finished trial. The queue is stored if `store_now`, or if a write is due."""
        # A sampler may keep state in the system attributes, as QMCSampler keeps its sequence index.
        if state := self._memory_storage.get_study_system_attrs(self._study_id):
            self.study.set_user_attr(_SAMPLER_STATE_KEY, dict(state))
        self._unstored_trials.append(trial)
        if store_now or time.monotonic() - self._last_write_time > _SECONDS_BETWEEN_WRITES:
            self.flush()

    def flush(self) -> None:
        """Write the queued trials and the changed attributes to the stored study."""
        trials, self._unstored_trials = self._unstored_trials, []
        attrs = self.study.user_attrs
        for key, value in attrs.items():
            if key not in self._stored_attrs or self._stored_attrs[key] != value:
                self._stored_study.set_user_attr(key, value)
        self._stored_study.add_trials(trials)
        self._stored_attrs = attrs
        self._last_write_time = time.monotonic()


def _evaluate(ranges: Ranges, objective: Objective, trial: optuna.Trial) -> float:
    """The trial's value; or NaN, which fails it, if it was enqueued outside the ranges."""
    with suppress(ValueError):  # An enqueued value that is not a number stays out of `params`.
        for name, distribution in ranges.items():
            if isinstance(distribution, IntDistribution):
                trial.suggest_int(name, distribution.low, distribution.high)
            else:
                trial.suggest_float(name, distribution.low, distribution.high, log=distribution.log)
    params = trial.params
    if not _is_within_ranges(trial.number, params, ranges):
        return math.nan
    value, attrs = objective(params)
    for key, attr in attrs.items():
        trial.set_user_attr(key, attr)
    return value


def _finish_running_trials(
    store: Store, study: optuna.Study, ranges: Ranges, objective: Objective
) -> None:
    """Finish the trials that another program, or a killed one, left running."""
    storage = store.storage
    for trial in study.get_trials(deepcopy=False, states=[TrialState.RUNNING]):
        if not _is_within_ranges(trial.number, trial.params, ranges):
            study.tell(trial.number, state=TrialState.FAIL)
            continue
        value, attrs = objective(trial.params)
        study_id = storage.get_study_id_from_name(study.study_name)
        trial_id = storage.get_trial_id_from_study_id_trial_number(study_id, trial.number)
        for key, attr in attrs.items():
            storage.set_trial_user_attr(trial_id, key, attr)
        study.tell(trial.number, value)


def _is_within_ranges(trial_number: int, params: dict[str, Any], ranges: Ranges) -> bool:
    """Whether `params` has every parameter, each within its range. Warns if not."""
    try:
        create_trial(params=params, distributions=dict(ranges), value=0)
    except ValueError:
        warnings.warn(
            f"Trial {trial_number} is marked as failed: {params} is not a whole setting within the "
            "ranges searched.",
            stacklevel=2,
        )
        return False
    return True
