"""The Optuna study of a weighted forest's trees, depth and γ, under k-fold cross-validation."""

from collections.abc import Callable
from dataclasses import asdict
from functools import cached_property
from numbers import Integral
from typing import Any

import numpy as np
import optuna
from optuna.distributions import FloatDistribution, IntDistribution
from optuna.samplers import BaseSampler, RandomSampler, TPESampler
from optuna.storages import BaseStorage
from optuna.trial import FrozenTrial

from wrf.choices import SAMPLER_NAMES, WEIGHTINGS, check_choice
from wrf.data.arrays import Floats
from wrf.data.encoding import encode_training
from wrf.data.splits import k_folds, number_groups
from wrf.errors import InputError
from wrf.identity import fingerprint
from wrf.samplers import SAMPLERS
from wrf.threads import one_blas_thread
from wrf.tuning.fold_forests import FoldForest, grow_fold
from wrf.tuning.space import SearchSpace
from wrf.tuning.storage import Store
from wrf.tuning.trials import Ranges, run_trials
from wrf.weights import SWARM_SIZE

Params = dict[str, Any]

# These are seeded afresh for each trial, so a resumed study does not repeat its opening.
_PER_TRIAL_SAMPLERS: dict[str, Callable[[int], BaseSampler]] = {
    "tpe": lambda seed: TPESampler(seed=seed, constant_liar=False),
    "random": RandomSampler,
}


def _sampler_for(
    sampler: str | BaseSampler, seed: int, space: Ranges
) -> Callable[[int], BaseSampler]:
    """A function from a trial's number to the sampler that proposes it."""
    if isinstance(sampler, BaseSampler):
        begun = False

        def own(number: int) -> BaseSampler:
            nonlocal begun
            if number and not begun:
                sampler.reseed_rng()  # or a seeded one would propose its first trials again
            begun = True
            return sampler

        return own
    if sampler in SAMPLERS:
        swarm = SAMPLERS[sampler](seed=seed, search_space=space)
        return lambda number: swarm

    def seeded(number: int) -> BaseSampler:
        trial_seed = np.random.SeedSequence([seed, number]).generate_state(1)
        return _PER_TRIAL_SAMPLERS[sampler](int(trial_seed[0]))

    return seeded


class ForestSearch:
    """Cross-validated errors of any forest in `space`, and the study that searches them."""

    def __init__(
        self,
        X: Any,
        y: Any,
        groups: Any = None,
        *,
        folds: int = 4,
        seed: int = 0,
        space: SearchSpace | None = None,
        weighting: str = "exact",
        n_jobs: int | None = -1,
    ) -> None:
        check_choice("weighting", weighting, WEIGHTINGS)
        _, self.X, self.y = encode_training(X, y)
        self.groups = number_groups(groups, len(self.y))
        self.splits = k_folds(self.groups, folds, seed)
        self.space = space or SearchSpace()
        self.seed, self.weighting, self.n_jobs = seed, weighting, n_jobs
        self._errors: dict[tuple[Any, ...], float] = {}

    @cached_property
    def forests(self) -> list[FoldForest]:
        trees, depth = self.space.max_trees, self.space.depth_for(len(self.y))
        seeds = np.random.default_rng([self.seed, 2]).integers(2**31, size=len(self.splits))
        with one_blas_thread():
            return [
                grow_fold(self.X, self.y, split, trees, depth, int(seed), self.n_jobs)
                for split, seed in zip(self.splits, seeds, strict=True)
            ]

    def fold_errors(
        self,
        params: Params | list[Params],
        weighting: str | None = None,
        swarm_size: int = SWARM_SIZE,
    ) -> Floats:
        """Each fold's RMSE, for one setting or for a setting per fold."""
        per_fold = [params] * len(self.splits) if isinstance(params, dict) else params
        errors = []
        with one_blas_thread():
            for fold, setting in enumerate(per_fold):
                trees, depth, gamma = (setting[k] for k in ("n_estimators", "max_depth", "gamma"))
                key = (fold, trees, depth, gamma, weighting or self.weighting, swarm_size)
                if key not in self._errors:
                    self._errors[key] = self.forests[fold].error(*key[1:], self.seed)
                errors.append(self._errors[key])
        return np.array(errors)

    def unbiased_params(self, trials: list[FrozenTrial]) -> list[Params]:
        """For each fold, the trial that is best on the other folds.

        The best trial's own error is optimistic, because it was picked for that error.
        """
        tried = [trial.params for trial in trials]
        errors = np.array([self.fold_errors(params) for params in tried])
        others = errors.sum(axis=1, keepdims=True) - errors
        return [tried[index] for index in others.argmin(axis=0)]

    def run(
        self,
        store: Store,
        study: optuna.Study,
        trials: int,
        sampler: str | BaseSampler = "tpe",
        sampler_seed: int | None = None,
        progress: Callable[[int], None] = lambda done: None,
    ) -> None:
        """Bring `study` up to `trials` complete trials."""
        space: Ranges = {
            "n_estimators": IntDistribution(1, self.space.max_trees),
            "max_depth": IntDistribution(1, self.space.depth_for(len(self.y))),
            "gamma": FloatDistribution(self.space.min_gamma, self.space.max_gamma, log=True),
        }
        seed = self.seed if sampler_seed is None else sampler_seed
        sampler_for = _sampler_for(sampler, seed, space)

        def objective(params: Params) -> float:
            return float(self.fold_errors(params).mean())

        run_trials(store, study, space, objective, trials, sampler_for, progress)
        study.sampler = sampler_for(trials)  # for a caller who goes on with `study.optimize`

    def run_in_memory(self, trials: int, sampler: str, sampler_seed: int) -> list[FrozenTrial]:
        store = Store()
        study = store.study("in memory", {})
        self.run(store, study, trials, sampler, sampler_seed)
        return study.get_trials(deepcopy=False)


def tune(
    X: Any,
    y: Any,
    folds: int = 4,
    trials: int = 100,
    groups: Any = None,
    storage: str | BaseStorage | None = None,
    seed: int = 0,
    sampler: str | BaseSampler | None = None,
    *,
    space: SearchSpace | None = None,
    weighting: str = "exact",
    study_name: str | None = None,
    n_jobs: int | None = -1,
) -> optuna.Study:
    """Tune `n_estimators`, `max_depth` and `gamma` for the least mean RMSE over the folds.

    `trials` is the study's total: with a `storage` URL, the same call again resumes. Rows that
    share a label in `groups` stay in one fold. `sampler` is an Optuna sampler, or one of `tpe`
    (the default), `random`, `firefly`, `gwo`, `woa` and `tsa`.

    >>> from sklearn.datasets import load_diabetes
    >>> study = tune(*load_diabetes(return_X_y=True), trials=10)
    >>> sorted(study.best_params)
    ['gamma', 'max_depth', 'n_estimators']
    """
    sampler = sampler or "tpe"
    if not isinstance(sampler, BaseSampler):
        check_choice("sampler", sampler, SAMPLER_NAMES)
    if trials < 1:
        raise InputError("A study needs at least 1 trial.")
    if not isinstance(seed, Integral) or seed < 0:
        raise InputError(f"The seed must be a whole number, zero or more, not {seed!r}.")
    search = ForestSearch(
        X, y, groups, folds=folds, seed=seed, space=space, weighting=weighting, n_jobs=n_jobs
    )
    identity = {
        "data": fingerprint(search.X, search.y, search.groups),
        "folds": int(folds),
        "seed": int(seed),
        "sampler": sampler if isinstance(sampler, str) else type(sampler).__name__,
        "weighting": weighting,
        **asdict(search.space),
    }
    store = Store(storage)
    study = store.study(study_name or f"wrf-{fingerprint(identity)[:10]}", identity)
    search.run(store, study, trials, sampler)
    return study
