"""MLflow's settings while this package uses it. The user's settings are restored afterwards."""

import logging
import os
import threading
import warnings
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager

from wrf.tracking import mlflow_internals

# Environment variables. The user's values override the defaults, but not the forced ones.
_FORCED_VARIABLES = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",  # the URL may hold a password
    "MLFLOW_UV_AUTO_DETECT": "false",  # else MLflow copies the user's uv files into each model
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
_open_session_count = 0


@contextmanager
def mlflow_session(warn_if_not_paused: bool = False) -> Iterator[None]:
    """Turn off MLflow's telemetry, autologging and log messages until the block ends.

    These settings belong to the whole process. Sessions may overlap, also in several threads, and
    the last one to end restores the settings. The first one warns if it cannot pause autologging
    and has `warn_if_not_paused`.
    """
    global _open_session_count
    with _lock:
        if _open_session_count == 0:
            _pause_autologging(warn_if_not_paused)
            _undo_stack.enter_context(mlflow_environment())
            _undo_stack.enter_context(_silenced_log())
        _open_session_count += 1
    try:
        yield
    finally:
        with _lock:
            _open_session_count -= 1
            if _open_session_count == 0:
                _undo_stack.close()


def mlflow_variables() -> Mapping[str, str]:
    """The environment variables with which this package runs MLflow."""
    defaults = {name: os.environ.get(name, value) for name, value in _DEFAULT_VARIABLES.items()}
    return defaults | _FORCED_VARIABLES


@contextmanager
def mlflow_environment() -> Iterator[None]:
    """Set `mlflow_variables` in this process until the block ends."""
    variables = mlflow_variables()
    previous_values = {name: os.environ.get(name) for name in variables}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name, value in previous_values.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value


@contextmanager
def _silenced_log() -> Iterator[None]:
    """Silence MLflow's log, which quotes passwords in URLs, unless the user has set its level."""
    logger = logging.getLogger("mlflow")
    previous_level = logger.level
    if "MLFLOW_LOGGING_LEVEL" not in os.environ:
        logger.setLevel(logging.CRITICAL)
    try:
        yield
    finally:
        logger.setLevel(previous_level)


def _pause_autologging(warn_if_not_paused: bool) -> None:
    try:
        _undo_stack.enter_context(mlflow_internals.paused_autologging())
    except mlflow_internals.UnavailableError as reason:
        if warn_if_not_paused:
            warnings.warn(
                f"{reason}, so autologging cannot be paused. If it is on, it will log some of the "
                "study's fits as runs: call mlflow.autolog(disable=True) first.",
                stacklevel=2,
            )
