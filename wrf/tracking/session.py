"""The time during which a study uses MLflow, after which the process is as the user had it."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from wrf.tracking.mlflow_internals import disable_autologging
from wrf.tracking.settings import our_environment, silenced_log

_lock = threading.Lock()
_changes = ExitStack()
_open_sessions = 0


@contextmanager
def mlflow_session() -> Iterator[None]:
    """No telemetry, no autologging and no chatter, until the block ends.

    These belong to the whole process, so of sessions in several threads the last restores them.
    """
    global _open_sessions
    with _lock:
        if _open_sessions == 0:
            for change in (our_environment(), silenced_log(), disable_autologging()):
                _changes.enter_context(change)
        _open_sessions += 1
    try:
        yield
    finally:
        with _lock:
            _open_sessions -= 1
            if _open_sessions == 0:
                _changes.close()
