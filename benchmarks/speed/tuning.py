"""`wrf.tune` against the script that people write today."""

import time
from functools import partial

import numpy as np
import optuna

import wrf
from benchmarks.speed.measuring import arrays, seconds
from benchmarks.speed.usual import usual_error, usual_search, usual_tuning
from wrf.data.splits import k_folds
from wrf.tuning.search import ForestSearch

_LARGEST, _LARGEST_IN_FULL = 10_000, 100
_SAMPLED_TRIALS = 6


def tuning(bench):
    """`wrf.tune` against the usual script. Targets: 10, 28 and 40 times as fast."""
    wrf.tune(*arrays(40), trials=2, storage=f"sqlite:///{bench.folder}/warm.db")
    for rows in (size for size in bench.sizes if size <= _LARGEST):
        X, y = arrays(rows)
        folds = k_folds(np.arange(rows), 4, 0)
        start = time.perf_counter()
        best = wrf.tune(X, y, storage=f"sqlite:///{bench.folder}/ours{rows}.db").best_value
        ours = time.perf_counter() - start
        # On a small table it is done both ways, which checks the estimate.
        ways = {"estimated": _from_a_sample}
        if bench.in_full or rows <= _LARGEST_IN_FULL:
            ways = {"timed": _in_full, **ways}
        for way, measure in ways.items():
            usual, usual_best = measure(X, y, f"sqlite:///{bench.folder}/{way}{rows}.db", folds)
            yield {
                "rows": rows,
                "ours (s)": ours,
                "script (s)": usual,
                "the script is": way,
                "times as fast": usual / ours,
                "CV error ÷ script's": best / usual_best,
            }


def _in_full(X, y, storage, folds):
    start = time.perf_counter()
    best = usual_tuning(X, y, storage, folds).best_value
    return time.perf_counter() - start, best


def _from_a_sample(X, y, storage, folds):
    """The script's search is run on our quick errors, and a few of its trials are then timed."""
    quick = ForestSearch(X, y, space=wrf.SearchSpace(max_depth=10), weighting="uniform")

    def error(trees, depth):
        return quick.fold_errors({"n_estimators": trees, "max_depth": depth, "gamma": 0}).mean()

    error(1, 1)  # grows the forests
    start = time.perf_counter()
    study = usual_search(error, storage)
    searching = time.perf_counter() - start
    tried = sorted(map(_setting, study.trials), key=np.prod)
    # The middle one of each equal share, by size.
    sample = [share[len(share) // 2] for share in np.array_split(tried, _SAMPLED_TRIALS)]
    usual_error(X, y, folds, 1, 1)  # starts its processes
    timed = sum(seconds(partial(usual_error, X, y, folds, *setting)) for setting in sample)
    return searching + timed * len(tried) / len(sample), study.best_value


def _setting(trial: optuna.trial.FrozenTrial):
    return trial.params["n_estimators"], trial.params["max_depth"]
