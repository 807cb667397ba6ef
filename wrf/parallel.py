"""Work on several cores, with results that do not depend on how many there are.

Work on trees and matrices releases the GIL, so it runs in threads. Other work goes to a pool of
processes. The pool is joblib's loky, which does not run the user's script again as
`multiprocessing` would.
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

Item = TypeVar("Item")
Result = TypeVar("Result")

_MAX_PROCESSES = 3  # Each takes about 200 MiB.
_PROJECT_PACKAGES = {"wrf", "studies"}
_LIBRARIES = {"matplotlib", "cycler", "numpy", "optuna", "pandas", "pyarrow", "scipy", "sklearn"}
_PACKAGES_SAFE_TO_SEND = sys.stdlib_module_names | _PROJECT_PACKAGES | _LIBRARIES
"""Only code of these packages is sent to the pool, since importing a user's script could run it."""


def in_threads(
    work: Callable[[Item], Result], items: Iterable[Item], n_jobs: int | None
) -> list[Result]:
    """`[work(item) for item in items]`, with `n_jobs` as scikit-learn reads it."""
    workers = effective_n_jobs(n_jobs)
    if workers == 1:
        return [work(item) for item in items]
    # joblib.Parallel polls every 10 ms, which is longer than much of this work takes.
    with ThreadPoolExecutor(workers) as pool:
        return list(pool.map(work, items))


def one_blas_thread() -> AbstractContextManager[object]:
    """Limit BLAS to one thread. More are slower on small matrices, and change the rounding."""
    return _blas_controller().limit(limits=1, user_api="blas")


@cache
def _blas_controller() -> ThreadpoolController:
    import_module("scipy.linalg")  # The controller finds only the libraries that are loaded.
    return ThreadpoolController()


class Task(Generic[Result]):
    """A call that the pool may make. If the pool does not, this process does, in `result`."""

    def __init__(self, call: Callable[[], Result], queue: "deque[Task] | None" = None) -> None:
        self.call = call
        self._queue = queue  # The pool's queue, from which `result` takes other tasks.
        self.run_lock = threading.Lock()
        """Held while any process makes the call."""
        self.outcome: Future[tuple[Result, list[Warning | str]]] = Future()
        """The result with any warnings from the pool, or the error."""

    def result(self) -> Result:
        """The call's result, or its error. While the pool works on it, other tasks are run here."""
        while self.run_lock.locked() and self._queue:
            with suppress(IndexError):  # The pool may have taken the last task meanwhile.
                self._queue.popleft()._run_here(wait=False)
        self._run_here(wait=True)
        result, caught_warnings = self.outcome.result()
        while caught_warnings:
            # The pool's warnings are raised again here, where the user's filters apply.
            warnings.warn(caught_warnings.pop(0), stacklevel=2)
        return result

    def _run_here(self, wait: bool) -> None:
        """Make the call here unless it is done. If the pool has it, wait for it only if `wait`."""
        if not self.run_lock.acquire(blocking=wait):
            return
        try:
            if not self.outcome.done():
                self.outcome.set_result((self.call(), []))
        except Exception as error:
            self.outcome.set_exception(error)
        finally:
            self.run_lock.release()


class SpareCores:
    """A pool of up to `n_jobs - 1` child processes, started by `prepare` or the first task.

    Only one thread may use it. A task's arguments must not change once the task has been started.
    """

    def __init__(self, n_jobs: int | None = 1) -> None:
        self._process_count = min(effective_n_jobs(n_jobs) - 1, _MAX_PROCESSES)
        self._queue: deque[Task] = deque()
        self._pool: ProcessPoolExecutor | None = None
        self._pool_failure: BaseException | None = None
        self._is_closed = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def prepare(self, *modules: str) -> None:
        """Start the processes now, so that they import `modules` while this one does other work."""
        if self._pool or self._pool_failure or self._is_closed or self._process_count < 1:
            return
        try:
            self._pipe = multiprocessing.Pipe(duplex=False)  # The children exit when it closes.
            with _silencing_new_processes():
                pool = ProcessPoolExecutor(
                    self._process_count,
                    initializer=_set_up_child,
                    initargs=(self._pipe[0], modules),
                    env={"PYTHONSAFEPATH": "1"},  # A user's file may be named like a library.
                )
                self._startup = pool.submit(os.getpid)  # It finishes once a child has started.
        except (OSError, NotImplementedError) as failure:  # Some systems have no semaphores.
            self._pool_failure = failure
            return
        # A task given to loky cannot be taken back. So tasks wait in `_queue`, where this
        # process can still take them, and one thread for each process sends them one at a time.
        self._pool = pool
        self._senders = ThreadPoolExecutor(self._process_count)

    def start(self, call: Callable[[], Result], first: bool = False) -> Task[Result]:
        """Queue `call` for the pool, at the front if `first`.

        With no pool, or if `call` holds a lambda or a user's code, it is left for `Task.result`.
        """
        task = Task(call, self._queue)
        self.prepare()
        if self._pool and not self._is_closed:
            if first:
                self._queue.appendleft(task)
            else:
                self._queue.append(task)
            self._senders.submit(self._send_next, self._pool)
        return task

    def close(self) -> None:
        """Stop the other processes at once. Any unfinished or later task is run in this one."""
        if self._is_closed:
            return
        self._is_closed = True
        failure = self._pool_failure  # Read it now: killing the processes would set it.
        if self._pool:
            self._pool.shutdown(kill_workers=True)
            self._senders.shutdown(cancel_futures=True)
            self._queue.clear()
            for end in self._pipe:
                end.close()
        if failure:
            warnings.warn(
                "The other processes failed, so this one did their work. The results are the same, "
                f"and --jobs 1 does without them. The cause: {' '.join(str(failure).split())}",
                RuntimeWarning,
                stacklevel=2,
            )

    def _send_next(self, pool: ProcessPoolExecutor) -> None:
        """Take one task off the queue. Unless this process has begun it, run it in the pool."""
        if startup_failure := self._startup.exception():
            self._pool_failure = startup_failure
            return
        try:
            task = self._queue.popleft()
        except IndexError:
            return
        if not task.run_lock.acquire(blocking=False):
            return
        try:
            pickled_call = None if task.outcome.done() else _pickled(task.call)
            if pickled_call:
                task.outcome.set_result(pool.submit(_call_in_child, pickled_call).result())
        except BrokenExecutor as failure:  # The task is not at fault, and is left for this process.
            self._pool_failure = failure
        except Exception as error:
            if not self._is_closed:
                task.outcome.set_exception(error)
        finally:
            task.run_lock.release()


class _NoUserCodePickler(pickle.Pickler):
    """A pickler that refuses classes and functions from outside `_PACKAGES_SAFE_TO_SEND`."""

    def reducer_override(self, value: object) -> Any:
        is_code = isinstance(value, type | FunctionType)
        if is_code and str(value.__module__).partition(".")[0] not in _PACKAGES_SAFE_TO_SEND:
            raise pickle.PicklingError(f"{value!r} is the user's own.")
        return NotImplemented


def _pickled(call: Callable[[], object]) -> bytes | None:
    """The call as bytes, or None if it holds a user's own code or cannot be pickled."""
    file = io.BytesIO()
    try:
        _NoUserCodePickler(file).dump(call)
    except (pickle.PicklingError, TypeError, AttributeError):
        return None
    return file.getvalue()


@contextmanager
def _silencing_new_processes() -> Iterator[None]:
    """Keep the processes started in this block from printing if the run is stopped or killed."""
    with ExitStack() as undo:
        option = "ignore:resource_tracker"  # Else loky warns of leaked semaphores.
        sys.warnoptions.append(option)
        undo.callback(sys.warnoptions.remove, option)
        is_main_thread = threading.current_thread() is threading.main_thread()
        if is_main_thread and (handler := signal.getsignal(signal.SIGINT)):
            signal.signal(signal.SIGINT, signal.SIG_IGN)  # The children inherit this.
            undo.callback(signal.signal, signal.SIGINT, handler)
        yield


def _set_up_child(pipe_from_parent: Connection, modules: tuple[str, ...]) -> None:
    def exit_with_parent() -> None:
        with suppress(EOFError, OSError):
            pipe_from_parent.recv()  # Nothing is ever sent, so this ends when the parent does.
        os._exit(0)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=exit_with_parent, daemon=True).start()
    gc.set_threshold(100_000)  # Collect seldom: imports make millions of long-lived objects.
    for module in modules:
        import_module(module)


def _call_in_child(pickled_call: bytes) -> tuple[Any, list[Warning | str]]:
    """The result of a pickled call, with the warnings that it raised."""
    call = pickle.loads(pickled_call)
    with warnings.catch_warnings(record=True) as caught_warnings, one_blas_thread():
        return call(), [each.message for each in caught_warnings]
