"""Python work for the cores that a run leaves idle. Threads cannot do it, since it holds the GIL.

The pool is joblib's loky, which does not run the user's script again as `multiprocessing` would.
It only saves time: a task that it has not begun when the result is needed is done in this process.
"""

import gc
import io
import multiprocessing
import os
import pickle
import signal
import sys
import threading
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import BrokenExecutor, Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from functools import cache
from importlib import import_module
from multiprocessing.connection import Connection
from types import FunctionType
from typing import Any, Generic, Self, TypeVar

from joblib import effective_n_jobs
from joblib.externals.loky import ProcessPoolExecutor
from threadpoolctl import ThreadpoolController

# JOINED pool: A pool of loky's processes that end with their parent, and how a call is made in one.

_PACKAGES_SENT = sys.stdlib_module_names | {
    *("wrf", "studies"),
    *("matplotlib", "cycler", "numpy", "optuna", "pandas", "pyarrow", "scipy", "sklearn"),
}


class Pool:
    """`count` processes, which import `modules` as they start."""

    def __init__(self, count: int, modules: tuple[str, ...]) -> None:
        self._lifeline = multiprocessing.Pipe(duplex=False)
        with _starting_quietly():
            self._executor = ProcessPoolExecutor(
                count,
                initializer=_begin,
                initargs=(self._lifeline[0], modules),
                env={"PYTHONSAFEPATH": "1"},  # a file of the user's may be named like a library
            )
            self.ready = self._executor.submit(os.getpid)

    def call(self, pickled: bytes) -> tuple[Any, list[Warning | str]]:
        """The result of what `sendable` returned, and its warnings. Its error is raised here."""
        return self._executor.submit(_call, pickled).result()

    def close(self) -> None:
        """Stop at once, even in the middle of a call."""
        self._executor.shutdown(kill_workers=True)
        for end in self._lifeline:
            end.close()


def sendable(call: Callable[[], object]) -> bytes | None:
    """`call` pickled, or None if it holds a user's own code or cannot be pickled.

    To import their code again could run it, or find another version than the one they are using.
    """
    file = io.BytesIO()
    try:
        _OurCodeOnly(file).dump(call)
    except (pickle.PicklingError, TypeError, AttributeError):
        return None
    return file.getvalue()


class _OurCodeOnly(pickle.Pickler):
    def reducer_override(self, value: object) -> Any:
        is_code = isinstance(value, type | FunctionType)
        if is_code and str(value.__module__).partition(".")[0] not in _PACKAGES_SENT:
            raise pickle.PicklingError(f"{value!r} is the user's own.")
        return NotImplemented


@contextmanager
def _starting_quietly() -> Iterator[None]:
    """A run may be stopped at any moment, and its other processes must have nothing to say then."""
    with ExitStack() as undo:
        sys.warnoptions.append(option := "ignore:resource_tracker")  # loky would report a leak
        undo.callback(sys.warnoptions.remove, option)
        if threading.current_thread() is threading.main_thread() and signal.getsignal(
            signal.SIGINT
        ):
            # They inherit this, so Ctrl-C leaves them to this process even as they start.
            undo.callback(
                signal.signal, signal.SIGINT, signal.signal(signal.SIGINT, signal.SIG_IGN)
            )
        yield


def _begin(lifeline: Connection, modules: tuple[str, ...]) -> None:
    def end_with_the_parent() -> None:
        with suppress(EOFError, OSError):
            lifeline.recv()  # nothing is ever sent
        os._exit(0)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=end_with_the_parent, daemon=True).start()
    gc.set_threshold(100_000)  # the libraries make millions of lasting objects
    for module in modules:
        import_module(module)


def _call(pickled: bytes) -> tuple[Any, list[Warning | str]]:

    call = pickle.loads(pickled)
    with warnings.catch_warnings(record=True) as warned, one_blas_thread():
        return call(), [each.message for each in warned]


# JOINED spare_cores: The tasks, and which process gets each.

Result = TypeVar("Result")

_MOST_PROCESSES = 3  # each takes some 200 MiB


class Task(Generic[Result]):
    """A call that is made once: by another process, or else here when its result is needed."""

    def __init__(self, cores: "SpareCores", call: Callable[[], Result]) -> None:
        self._cores, self.call = cores, call
        self.sent = False
        """Whether another process is at it."""
        self.outcome: Future[tuple[Result, list[Warning | str]]] = Future()
        """The result with the warnings of another process, or the error."""

    def result(self) -> Result:
        """The call's result, or its error. Meanwhile this process does other tasks."""
        while other := self._cores.other_task_before(self):
            other.do_here()
        self.do_here()
        result, warned = self.outcome.result()
        while warned:
            warnings.warn(warned.pop(0), stacklevel=2)  # here, where the user's filters are
        return result

    def do_here(self) -> None:
        """Unless it has been done. An error is kept for whoever needs the result."""
        if not self.outcome.done():
            try:
                self.outcome.set_result((self.call(), []))
            except Exception as error:
                self.outcome.set_exception(error)


class SpareCores:
    """Up to `n_jobs - 1` other processes, from the first task until the `with` block ends.

    One thread may use it. A task's arguments must not change once it has started.
    """

    def __init__(self, n_jobs: int | None = 1) -> None:
        self._count = min(effective_n_jobs(n_jobs) - 1, _MOST_PROCESSES)
        # A pool does not give back what it has queued, so it is handed one task for each process.
        self._waiting: deque[Task] = deque()
        self._changed = threading.Condition()
        self._pool: Pool | None = None
        self._feeders: list[threading.Thread] = []
        self._breakdown: Exception | None = None
        self._closed = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Stop the other processes. Any later task is done in this one."""
        if self._closed:
            return
        with self._changed:
            self._closed, breakdown = True, self._breakdown
            self._changed.notify_all()
        if self._pool:
            self._pool.close()
        for feeder in self._feeders:
            feeder.join()
        if breakdown:
            cause = " ".join(str(breakdown).split())
            warnings.warn(
                f"The other processes failed, so this one did their work. The results are the "
                f"same, and --jobs 1 does without them. The cause: {cause}",
                RuntimeWarning,
                stacklevel=2,
            )

    def prepare(self, *modules: str) -> None:
        """Start the processes now, which import `modules` while this one does something else."""
        if self._pool or self._breakdown or self._closed or self._count < 1:
            return
        try:
            self._pool = Pool(self._count, modules)
        except (OSError, NotImplementedError) as refusal:  # a system without semaphores, say
            self._breakdown = refusal
            return
        for _ in range(self._count):
            feeder = threading.Thread(target=self._feed, args=[self._pool], daemon=True)
            feeder.start()
            self._feeders.append(feeder)

    def start(self, call: Callable[[], Result], first: bool = False) -> Task[Result]:
        """Queue `call`: last, or `first`. Only a `partial` of a named function can be sent."""
        task = Task(self, call)
        self.prepare()
        with self._changed:
            if self._pool and not self._closed:
                self._waiting.insert(0 if first else len(self._waiting), task)
            self._changed.notify_all()
        return task

    def other_task_before(self, task: Task) -> Task | None:
        """One to do while `task` is in another process. None, once `task` is in our hands."""
        with self._changed:
            self._changed.wait_for(lambda: not task.sent or self._waiting)
            if task.sent:
                return self._waiting.popleft()
            with suppress(ValueError):
                self._waiting.remove(task)
            return None

    def _feed(self, pool: Pool) -> None:
        try:
            pool.ready.result()
            while task := self._next_task():
                self._send(task, pool)
        except RuntimeError as breakdown:  # the pool is broken, or we have closed it
            self._breakdown = breakdown

    def _send(self, task: Task, pool: Pool) -> None:
        try:
            if pickled := sendable(task.call):
                task.outcome.set_result(pool.call(pickled))
        except BrokenExecutor:
            raise  # no fault of the task, which is left for this process
        except Exception as error:
            task.outcome.set_exception(error)
        finally:
            with self._changed:
                task.sent = False
                self._changed.notify_all()

    def _next_task(self) -> Task | None:
        with self._changed:
            self._changed.wait_for(lambda: self._closed or self._waiting)
            if self._closed:
                return None
            task = self._waiting.popleft()
            task.sent = True
            return task


# JOINED processes: Python work for the cores that a run leaves idle. Threads cannot do it, since it holds the GIL.
#
# The pool is joblib's loky, which does not run the user's script again as `multiprocessing` would.
# It only saves time: a task that it has not begun when the result is needed is done in this process.

__all__ = ["SpareCores", "Task"]


Item = TypeVar("Item")


_controller = cache(ThreadpoolController)


def one_blas_thread() -> AbstractContextManager[object]:
    """Our matrices are small: more BLAS threads are slower, and change the rounding."""
    import scipy.linalg  # noqa: F401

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
