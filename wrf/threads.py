"""Work spread over cores, with results that do not depend on how many there are."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from functools import cache
from typing import TypeVar

import scipy.linalg  # noqa: F401  (its BLAS must be loaded before the controller looks for it)
from joblib import effective_n_jobs
from threadpoolctl import ThreadpoolController

Item = TypeVar("Item")
Result = TypeVar("Result")

_controller = cache(ThreadpoolController)


def one_blas_thread() -> AbstractContextManager[object]:
    """Our matrices are small: more BLAS threads are slower, and change the rounding."""
    return _controller().limit(limits=1, user_api="blas")


def in_threads(
    work: Callable[[Item], Result], items: Iterable[Item], n_jobs: int | None
) -> list[Result]:
    """`[work(item) for item in items]`, with `n_jobs` as scikit-learn reads it."""
    workers = effective_n_jobs(n_jobs)
    if workers == 1:
        return [work(item) for item in items]
    # joblib.Parallel polls every 10 ms, which is longer than much of this work.
    with ThreadPoolExecutor(workers) as pool:
        return list(pool.map(work, items))
