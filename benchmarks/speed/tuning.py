"""`wrf.tune` against the script that people write today."""

import time

import numpy as np

import wrf
from benchmarks.speed.measuring import arrays
from benchmarks.speed.usual import usual_tuning
from wrf.data.splits import k_folds

_LARGEST = 10_000


def tuning(bench):
    """`wrf.tune` against the usual script. Targets: 10, 28 and 40 times as fast."""
    wrf.tune(*arrays(40), trials=2, storage=f"sqlite:///{bench.folder}/warm.db")
    for rows in (size for size in bench.sizes if size <= _LARGEST):
        X, y = arrays(rows)
        folds = k_folds(np.arange(rows), 4, 0)
        ours, best = _timed(wrf.tune, X, y, storage=f"sqlite:///{bench.folder}/ours{rows}.db")
        usual, theirs = _timed(usual_tuning, X, y, f"sqlite:///{bench.folder}/its{rows}.db", folds)
        yield {
            "rows": rows,
            "ours (s)": ours,
            "script (s)": usual,
            "times as fast": usual / ours,
            "CV error ÷ script's": best / theirs,
        }


def _timed(search, *arguments, **options):
    start = time.perf_counter()
    best = search(*arguments, **options).best_value
    return time.perf_counter() - start, best
