"""A pool of loky's processes that end with their parent, and how a call is made in one."""

import gc
import io
import multiprocessing
import os
import pickle
import signal
import sys
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from importlib import import_module
from multiprocessing.connection import Connection
from types import FunctionType
from typing import Any

from joblib.externals.loky import ProcessPoolExecutor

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
    from wrf.threads import one_blas_thread  # with SciPy, which would hold up the pool's start

    call = pickle.loads(pickled)
    with warnings.catch_warnings(record=True) as warned, one_blas_thread():
        return call(), [each.message for each in warned]
