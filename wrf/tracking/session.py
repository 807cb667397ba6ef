"""MLflow's settings while we use it. Afterwards the process is as the user had it."""

import logging
import os
import threading
import warnings
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager

from wrf.tracking import mlflow_internals

_FORCED_VARIABLES = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",  # the URL may hold a password
    "MLFLOW_UV_AUTO_DETECT": "false",  # or the user's own project files go into each model
}
_DEFAULT_VARIABLES = {
    "MLFLOW_DISABLE_AGENT_HINT": "1",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    # By default, a server that is down blocks for four minutes.
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "2",
    "MLFLOW_HTTP_REQUEST_BACKOFF_FACTOR": "1",
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "30",
}

_lock = threading.Lock()
_undo_stack = ExitStack()
_open_sessions = 0


@contextmanager
def mlflow_session(may_be_autologging: bool = False) -> Iterator[None]:
    """Turn off MLflow's telemetry, autologging and log until the block ends.

    These settings belong to the whole process. Sessions may overlap, also in several threads, and
    the last one to end restores the settings. If autologging cannot be paused, there is a warning
    only if `may_be_autologging`.
    """
    global _open_sessions
    with _lock:
        if _open_sessions == 0:
            _pause_autologging(may_be_autologging)
            _undo_stack.enter_context(our_environment())
            _undo_stack.enter_context(_silenced_log())
        _open_sessions += 1
    try:
        yield
    finally:
        with _lock:
            _open_sessions -= 1
            if _open_sessions == 0:
                _undo_stack.close()


def our_variables() -> Mapping[str, str]:
    """What to add to the environment of a process that uses MLflow for us."""
    defaults = {name: os.environ.get(name, value) for name, value in _DEFAULT_VARIABLES.items()}
    return defaults | _FORCED_VARIABLES


@contextmanager
def our_environment() -> Iterator[None]:
    """Set our variables, and put back what was there when the block ends."""
    variables = our_variables()
    before = {name: os.environ.get(name) for name in variables}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value


@contextmanager
def _silenced_log() -> Iterator[None]:
    """Silence MLflow's log, which quotes passwords in URLs, unless the user has set its level."""
    logger = logging.getLogger("mlflow")
    level = logger.level
    if "MLFLOW_LOGGING_LEVEL" not in os.environ:
        logger.setLevel(logging.CRITICAL)
    try:
        yield
    finally:
        logger.setLevel(level)


def _pause_autologging(may_be_on: bool) -> None:
    try:
        _undo_stack.enter_context(mlflow_internals.paused_autologging())
    except mlflow_internals.UnavailableError as reason:
        if may_be_on:
            warnings.warn(
                f"{reason}, so autologging cannot be paused. If it is on, it will log some of the "
                "study's fits as runs: call mlflow.autolog(disable=True) first.",
                stacklevel=2,
            )
