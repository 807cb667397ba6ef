"""Tuning a weighted forest in one call."""

import warnings
from collections.abc import Iterable
from numbers import Integral

import numpy as np
import optuna
from numpy.typing import ArrayLike
from optuna.samplers import BaseSampler
from optuna.storages import BaseStorage

from wrf.choices import SAMPLER_NAMES, check_choice, name_of
from wrf.data.splits import Folds, folds_sharing
from wrf.errors import InputError
from wrf.identity import fingerprint
from wrf.tuning.search import ForestSearch
from wrf.tuning.space import SearchSpace, identity_of
from wrf.tuning.storage import Store, rules_of
from wrf.tuning.trials import Callback, warn_of_kept_trials
from wrf.weights import Method, swarm_trace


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

    Parameters
    ----------
    X, y
        The inputs, which may hold text and empty cells, and the target.
    folds
        A number of folds, a scikit-learn splitter, or pairs of training and test positions.
    trials
        The study's total: with a `storage`, the same call again resumes.
    groups
        Rows that share a label stay in one fold. A splitter is given the labels, and there is a
        warning if it parts them. Without labels, there is one if the folds part identical rows.
    storage
        A SQLite or PostgreSQL URL, an Optuna storage, or None for memory.
    seed
        Fixes the folds, the trees and a named sampler.
    sampler
        An Optuna sampler, or `tpe` (the default), `random`, `firefly`, `gwo`, `woa` or `tsa`.
    forest
        `published` or `mixed`, as for `WeightedForestRegressor`. Give that the same one.
    callbacks
        As for `optuna.Study.optimize`: each is called with the study and each new trial, and may
        call `study.stop()`.
    space
        The ranges searched, and any settings that are fixed.
    weighting
        How each trial's trees are weighted, as for `WeightedForestRegressor`.
    rules
        `published` or `improved`, for a swarm that is the weighting or the named sampler. By
        default a weighting has the published rules, and a sampler the improved ones.
    study_name
        By default it is made from the data and the settings.
    n_jobs
        Threads, as in scikit-learn. Results do not depend on it.

    Returns
    -------
    The Optuna study. Its `best_params` are keywords of `WeightedForestRegressor`.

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
    callbacks = list(callbacks) if isinstance(callbacks, Iterable) else callbacks or []
    if not isinstance(callbacks, list) or not all(map(callable, callbacks)):
        raise InputError("callbacks must be a list of functions, each of a study and a trial.")
    search = ForestSearch(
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
    _warn_of_leaks(search, has_groups=groups is not None)
    parts = [part for split in search.splits for part in split]
    identity = {
        "data": fingerprint(search.X, search.y, search.groups),
        "folds": int(folds) if isinstance(folds, Integral) else fingerprint(*parts),
        "seed": int(seed),
        "sampler": name_of(sampler),
        "weighting": name_of(weighting),
        **identity_of(search.space, forest),
    }
    if rules:
        identity["swarm_rules"] = rules
    if not isinstance(weighting, str):
        identity["own_weighting"] = fingerprint(swarm_trace(weighting))[:8]
    store = Store(storage)
    study = store.study(study_name or f"wrf-{fingerprint(identity)[:10]}", identity, search.rules)
    search.rules = rules_of(study)
    warn_of_kept_trials(study, sampler)
    search.run(store, study, trials, sampler, callbacks=callbacks)
    return study


def _warn_of_leaks(search: ForestSearch, has_groups: bool) -> None:
    if has_groups:
        labels, parted = search.groups, "Rows of one group"
        remedy = "Give a number of folds, or a splitter that keeps groups whole."
    else:
        labels = np.unique(np.column_stack([search.X, search.y]), axis=0, return_inverse=True)[1]
        parted, remedy = "Identical rows", "If they are copies, give them one label in `groups`."
    if folds_sharing(labels, search.splits):
        warnings.warn(
            f"{parted} lie on both sides of a fold, so the errors may be too low. {remedy}",
            stacklevel=3,
        )
