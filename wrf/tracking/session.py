"""The time during which a study uses MLflow, after which the process is as the user had it."""

import threading
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from wrf.tracking import mlflow_internals
from wrf.tracking.settings import our_environment, silenced_log

_lock = threading.Lock()
_changes = ExitStack()
_open_sessions = 0


@contextmanager
def mlflow_session(may_be_autologging: bool = False) -> Iterator[None]:
    """No telemetry, no autologging and no chatter, until the block ends.

    These belong to the whole process, so of sessions in several threads the last restores them.
    """
    global _open_sessions
    with _lock:
        if _open_sessions == 0:
            _pause_autologging(may_be_autologging)
            _changes.enter_context(our_environment())
            _changes.enter_context(silenced_log())
        _open_sessions += 1
    try:
        yield
    finally:
        with _lock:
            _open_sessions -= 1
            if _open_sessions == 0:
                _changes.close()


def _pause_autologging(may_be_on: bool) -> None:
    try:
        _changes.enter_context(mlflow_internals.paused_autologging())
    except mlflow_internals.UnavailableError as reason:
        if may_be_on:
            warnings.warn(
                f"{reason}, so autologging cannot be paused. If it is on, it will log some of the "
                "study's fits as runs: call mlflow.autolog(disable=True) first.",
                stacklevel=2,
            )
