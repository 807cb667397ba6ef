"""What passes between the processes: a pickled call, and its result with its warnings."""

import io
import pickle
import sys
import warnings
from collections.abc import Callable
from contextlib import suppress
from types import FunctionType
from typing import IO, Any

BROKEN = (OSError, EOFError, pickle.UnpicklingError)
"""What sending or receiving raises when the other end has gone."""

_PACKAGES_SENT = sys.stdlib_module_names | {
    *("wrf", "studies"),
    *("matplotlib", "cycler", "numpy", "pandas", "pyarrow", "scipy", "sklearn"),
}
"""A user's own code stays here: importing it again could run it, or find an older version."""


class _OurCodeOnly(pickle.Pickler):
    def reducer_override(self, value: object) -> Any:
        is_code = isinstance(value, type | FunctionType)
        if is_code and value.__module__.partition(".")[0] not in _PACKAGES_SENT:
            raise pickle.PicklingError(f"{value!r} is the user's own.")
        return NotImplemented


def request_for(call: Callable[[], object]) -> bytes:
    """Empty, if it cannot be sent."""
    with io.BytesIO() as file, suppress(Exception):
        _OurCodeOnly(file).dump(call)
        return file.getvalue()
    return b""


def send(message: bytes, pipe: IO[bytes]) -> None:
    pickle.dump(message, pipe)
    pipe.flush()


def receive(pipe: IO[bytes]) -> bytes:
    return pickle.load(pipe)


def reply_to(request: bytes) -> bytes:
    """Empty, if the call fails."""
    with warnings.catch_warnings(record=True) as warned, suppress(Exception):
        result = pickle.loads(request)()
        return pickle.dumps((result, [each.message for each in warned]))
    return b""


def result_in(reply: bytes) -> Any:
    """Its warnings are given again here, where the user's filters are."""
    result, warned = pickle.loads(reply)
    for warning in warned:
        warnings.warn(warning, stacklevel=3)
    return result
