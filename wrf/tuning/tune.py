"""The Optuna study of a weighted forest's trees, depth and γ, under k-fold cross-validation.

γ (`gamma`) is the strength of the penalty on unequal tree weights.
"""

import warnings
from collections.abc import Callable, Iterable, Sequence
from copy import deepcopy
from functools import cached_property, partial
from numbers import Integral
from typing import Any

import numpy as np
import optuna
from numpy.typing import ArrayLike
from optuna.distributions import BaseDistribution, FloatDistribution, IntDistribution
from optuna.samplers import BaseSampler, RandomSampler, TPESampler
from optuna.storages import BaseStorage
from optuna.trial import FrozenTrial

from wrf.choices import FORESTS, ITERATIONS, SAMPLER_NAMES, SWARM_SIZE, check_choice, name_of
from wrf.data.estimators import encode_training
from wrf.data.splits import Folds, TrainingRows, folds_sharing, number_groups, splits_of
from wrf.errors import InputError
from wrf.forest.weighted import GROWERS, Grower
from wrf.identity import fingerprint
from wrf.parallel import SpareCores, Task, one_blas_thread
from wrf.samplers import SAMPLERS
from wrf.tuning.fold_forests import FoldGrams, cut_predictions, grow_fold
from wrf.tuning.space import SearchSpace, identity_of
from wrf.tuning.storage import Store, swarm_rules_of
from wrf.tuning.trials import Callback, Ranges, run_trials, warn_of_kept_trials
from wrf.typing import Floats
from wrf.weights import Method, solve_gram, swarm_of, swarm_trace

Params = dict[str, Any]
"""A forest's `n_estimators`, `max_depth` and `gamma`."""


def tune(
    X: ArrayLike,
    y: ArrayLike,
    folds: Folds = 4,
    trials: int = 100,
    groups: ArrayLike | None = None,
    storage: str | BaseStorage | None = None,
    seed: int = 0,
    sampler: str | BaseSampler | None = None,
    *,
    forest: str = "published",
    callbacks: Iterable[Callback] | None = None,
    space: SearchSpace | None = None,
    weighting: Method = "exact",
    rules: str | None = None,
    study_name: str | None = None,
    n_jobs: int | None = -1,
) -> optuna.Study:
    """Tune `n_estimators`, `max_depth` and `gamma` for the least mean RMSE over the folds.

    It returns the Optuna study, whose `best_params` are keywords of `WeightedForestRegressor`.

    Parameters
    ----------
    X, y
        The inputs, which may hold text and empty cells, and the target.
    folds
        A number of folds, a scikit-learn splitter, or pairs of training and test positions.
    trials
        The total number of trials, though one is enough if `space` fixes every setting. With a
        `storage`, repeating the call resumes the study.
    groups
        With a number of folds, rows that share a label stay in one fold. A splitter is given the
        labels. There is a warning if a group is split or, without labels, if identical rows are.
    storage
        A SQLite or PostgreSQL URL, an Optuna storage, or None for memory.
    seed
        Fixes the folds, the trees and a named sampler.
    sampler
        An Optuna sampler, or `tpe` (the default), `random`, `firefly`, `gwo`, `woa` or `tsa`.
    forest
        `published` or `mixed`, as for `WeightedForestRegressor`. Give the regressor the same value.
    callbacks
        As for `optuna.Study.optimize`: each is called with the study and each new trial, and may
        call `study.stop()`.
    space
        The ranges searched, and any settings that are fixed.
    weighting
        How each trial's trees are weighted, as for `WeightedForestRegressor`.
    rules
        The update equations, `published` or `improved`, of a swarm that is the weighting or the
        named sampler. By default a weighting has the published rules, and a sampler the improved
        ones.
    study_name
        By default it is made from the data and the settings.
    n_jobs
        Threads, as in scikit-learn. Results do not depend on it.

    Examples
    --------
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
    if isinstance(callbacks, Iterable):
        callbacks = list(callbacks)
    callbacks = callbacks or []
    if not isinstance(callbacks, list) or not all(map(callable, callbacks)):
        raise InputError("callbacks must be a list of functions, each of a study and a trial.")
    tuner = ForestTuner(
        X,
        y,
        groups,
        folds=folds,
        seed=seed,
        space=space,
        forest=forest,
        weighting=weighting,
        rules=rules or "published",
        sampler_rules=rules or "improved",
        n_jobs=n_jobs,
    )
    _warn_of_leaks(tuner, has_groups=groups is not None)
    split_positions = [positions for split in tuner.splits for positions in split]
    identity = {  # A stored study is resumed only if all of these are the same.
        "data": fingerprint(tuner.rows.X, tuner.rows.y, tuner.rows.groups),
        "folds": int(folds) if isinstance(folds, Integral) else fingerprint(*split_positions),
        "seed": int(seed),
        "sampler": name_of(sampler),
        "weighting": name_of(weighting),
        **identity_of(tuner.space, forest),
    }
    if rules:
        identity["swarm_rules"] = rules
    if not isinstance(weighting, str):  # A user's swarm class is known by a hash of a short run.
        identity["own_weighting"] = fingerprint(swarm_trace(weighting))[:8]
    store = Store(storage)
    study = store.open_study(
        study_name or f"wrf-{fingerprint(identity)[:10]}", identity, tuner.rules
    )
    tuner.rules = swarm_rules_of(study)  # A resumed study keeps the rules that it began with.
    warn_of_kept_trials(study, sampler)
    tuner.run(store, study, trials, sampler, callbacks=callbacks)
    return study


class ForestTuner:
    """Gives the cross-validated error of any forest in `space`, and runs the study of them.

    Its parameters are as for `tune` and `WeightedForestRegressor`. `rules` chooses the update
    equations (`published` or `improved`) of a swarm that weights the trees, and `sampler_rules`
    chooses them for a swarm that proposes the trials.
    """

    def __init__(
        self,
        X: ArrayLike,
        y: ArrayLike,
        groups: ArrayLike | None = None,
        *,
        folds: Folds = 4,
        seed: int = 0,
        space: SearchSpace | None = None,
        forest: str = "published",
        weighting: Method = "exact",
        swarm_size: int = SWARM_SIZE,
        iterations: int = ITERATIONS,
        rules: str = "published",
        sampler_rules: str = "improved",
        max_samples: int | None = None,
        n_jobs: int | None = -1,
    ) -> None:
        swarm_of(weighting, rules)  # This refuses an unknown name before anything is stored.
        check_choice("forest", forest, FORESTS)
        _, matrix, target = encode_training(X, y)
        group_numbers = number_groups(groups, len(target))
        self.rows = TrainingRows(matrix, target, group_numbers, np.ones(len(target)))
        self.splits = splits_of(folds, matrix, target, groups, seed)
        self.space = space or SearchSpace()
        self.greatest_depth = self.space.depth_for(len(target))
        self.seed, self.weighting, self.n_jobs = seed, weighting, n_jobs
        self.swarm_size, self.iterations = swarm_size, iterations
        self.rules, self.sampler_rules = rules, sampler_rules
        self.forest, self.max_samples = forest, max_samples
        # The 2 makes these draws differ from others that start from the same seed.
        self._fold_seeds = np.random.default_rng([seed, 2]).integers(2**31, size=len(self.splits))
        self._tasks_by_arguments: dict[tuple[object, ...], Task[Floats]] = {}
        self._tree_predictions: dict[tuple[int, int, int], Floats] = {}
        """By fold, number of trees and depth: each tree's predictions of the held-out rows."""

    def run(
        self,
        store: Store,
        study: optuna.Study,
        trials: int,
        sampler: str | BaseSampler = "tpe",
        sampler_seed: int | None = None,
        progress: Callable[[int], None] = lambda complete_count: None,
        callbacks: Sequence[Callback] = (),
    ) -> None:
        """Bring `study` up to `trials` complete trials."""
        ranges = self._ranges()
        trials = self.space.trials_worth_running(trials)
        seed = self.seed if sampler_seed is None else sampler_seed
        sampler_for = _samplers_by_trial(sampler, seed, ranges, self.sampler_rules)

        def objective(params: Params) -> tuple[float, dict[str, object]]:
            errors = self.fold_errors(params)
            return float(errors.mean()), {"fold_rmse": errors.tolist()}

        run_trials(store, study, ranges, objective, trials, sampler_for, progress, callbacks)
        study.sampler = sampler_for(trials)  # The caller may go on with `study.optimize`.

    def run_in_memory(
        self, trials: int, sampler: str | BaseSampler, sampler_seed: int
    ) -> list[FrozenTrial]:
        """The trials of a study that is not stored."""
        store = Store()
        study = store.open_study("in memory", {})
        self.run(store, study, trials, deepcopy(sampler), sampler_seed)
        return study.get_trials(deepcopy=False)

    def fold_errors(
        self,
        params: Params | list[Params],
        weighting: Method | None = None,
        swarm_size: int | None = None,
        rules: str | None = None,
    ) -> Floats:
        """Each fold's RMSE, for one set of params or a set per fold.

        An argument left as None takes the value of the tuner's attribute of that name.
        """
        params_by_fold = [params] * len(self.splits) if isinstance(params, dict) else params
        errors = []
        with one_blas_thread():
            tasks = self._weight_tasks(params_by_fold, weighting, swarm_size, rules)
            for fold, task in enumerate(tasks):
                depth = params_by_fold[fold]["max_depth"]
                errors.append(self._fold_grams[fold].held_out_rmse(depth, task.result()))
        return np.array(errors)

    def fold_predictions(
        self,
        params: list[Params],
        weighting: Method | None = None,
        swarm_size: int | None = None,
        rules: str | None = None,
    ) -> list[Floats]:
        """Each fold's predictions of its held-out rows. This is far slower than `fold_errors`."""
        predictions: list[Floats] = []
        with one_blas_thread():
            for fold, task in enumerate(self._weight_tasks(params, weighting, swarm_size, rules)):
                trees, depth = params[fold]["n_estimators"], params[fold]["max_depth"]
                if (fold, trees, depth) not in self._tree_predictions:
                    _, held_out = self.splits[fold]
                    self._tree_predictions[fold, trees, depth] = cut_predictions(
                        self._grower(fold), self.rows.X[held_out], trees, self.greatest_depth, depth
                    )
                predictions.append(self._tree_predictions[fold, trees, depth] @ task.result())
        return predictions

    def start_weighting(self, cores: SpareCores, params: list[Params], weighting: Method) -> None:
        """Start finding each fold's tree weights on `cores`, ahead of a call of `fold_errors`."""
        self._weight_tasks(params, weighting, None, None, cores)

    def params_best_on_other_folds(self, trials: list[FrozenTrial]) -> list[Params]:
        """For each fold, the params of the trial that is best on the other folds.

        The best trial's cross-validated error is optimistic, because it was picked for that error.
        This leave-one-fold-out choice removes most of the optimism. It is not nested
        cross-validation: the sampler saw all folds.
        """
        tried_params = [trial.params for trial in trials]
        errors = np.array([self.fold_errors(params) for params in tried_params])
        errors_on_other_folds = errors.sum(axis=1, keepdims=True) - errors
        return [tried_params[index] for index in errors_on_other_folds.argmin(axis=0)]

    @cached_property
    def _fold_grams(self) -> list[FoldGrams]:
        trees, depth = self.space.most_trees, self.greatest_depth
        with one_blas_thread():
            return [
                grow_fold(self._grower(fold), self.rows.take(held_out), trees, depth, self.n_jobs)
                for fold, (_, held_out) in enumerate(self.splits)
            ]

    def _grower(self, fold: int) -> Grower:
        training, _ = self.splits[fold]
        seed = int(self._fold_seeds[fold])
        return GROWERS[self.forest](self.rows.take(training), seed, self.max_samples)

    def _weight_tasks(
        self,
        params: list[Params],
        weighting: Method | None,
        swarm_size: int | None,
        rules: str | None,
        cores: SpareCores | None = None,
    ) -> list[Task[Floats]]:
        """For each fold, the task that finds its tree weights. No such task is made twice."""
        weighting = weighting or self.weighting
        swarm_size = swarm_size or self.swarm_size
        rules = rules or self.rules
        solve = partial(solve_gram, iterations=self.iterations, seed=self.seed, rules=rules)
        tasks = []
        for fold, fold_params in enumerate(params):
            trees, depth = fold_params["n_estimators"], fold_params["max_depth"]
            gamma = fold_params["gamma"]
            key = (fold, trees, depth, gamma, weighting, swarm_size, rules)
            if key not in self._tasks_by_arguments:
                gram = self._fold_grams[fold].gram(trees, depth)
                call = partial(solve, gram, weighting, gamma, swarm_size)
                self._tasks_by_arguments[key] = cores.start(call) if cores else Task(call)
            tasks.append(self._tasks_by_arguments[key])
        return tasks

    def _ranges(self) -> Ranges:
        space = self.space
        gamma = FloatDistribution(space.least_gamma(self.forest), space.max_gamma, log=True)
        if space.gamma is not None:
            gamma = FloatDistribution(space.gamma, space.gamma)
        return {
            "n_estimators": IntDistribution(space.fewest_trees(self.forest), space.most_trees),
            "max_depth": IntDistribution(space.depth or 1, self.greatest_depth),
            "gamma": gamma,
        }


class _TPEOnFixedSpace(TPESampler):
    """Proposes what a new `TPESampler` would, without working out the space from every trial."""

    def __init__(self, space: Ranges, seed: int) -> None:
        super().__init__(seed=seed, constant_liar=False)
        self.space = space

    def infer_relative_search_space(
        self, study: optuna.Study, trial: FrozenTrial
    ) -> dict[str, BaseDistribution]:
        return {name: each for name, each in sorted(self.space.items()) if not each.single()}


def _samplers_by_trial(
    sampler: str | BaseSampler, seed: int, ranges: Ranges, rules: str
) -> Callable[[int], BaseSampler]:
    """A function from a trial's number to the sampler that proposes it."""
    if isinstance(sampler, BaseSampler):
        was_called = False

        def users_sampler(number: int) -> BaseSampler:
            nonlocal was_called
            if number > 0 and not was_called:
                sampler.reseed_rng()  # Else a resumed study would repeat its first trials.
            was_called = True
            return sampler

        return users_sampler
    if sampler in SAMPLERS:
        swarm_sampler = SAMPLERS[sampler](seed=seed, search_space=ranges, rules=rules)
        return lambda number: swarm_sampler
    # Each trial has a newly seeded sampler, so a resumed study equals an uninterrupted one.
    new_sampler = partial(_TPEOnFixedSpace, ranges) if sampler == "tpe" else RandomSampler

    def seeded_sampler(number: int) -> BaseSampler:
        (trial_seed,) = np.random.SeedSequence([seed, number]).generate_state(1)
        return new_sampler(int(trial_seed))

    return seeded_sampler


def _warn_of_leaks(tuner: ForestTuner, has_groups: bool) -> None:
    """Warn if a fold trains on rows of the same group as its held-out rows, or on their copies."""
    if has_groups:
        labels, subject = tuner.rows.groups, "Rows of one group"
        remedy = "Give a number of folds, or a splitter that keeps groups whole."
    else:
        table = np.column_stack([tuner.rows.X, tuner.rows.y])
        _, labels = np.unique(table, axis=0, return_inverse=True)
        subject, remedy = "Identical rows", "If they are copies, give them one label in `groups`."
    if folds_sharing(labels, tuner.splits):
        warnings.warn(
            f"{subject} lie on both sides of a fold, so the errors may be too low. {remedy}",
            stacklevel=3,
        )
