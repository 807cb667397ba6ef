"""MLflow's settings while we use it. It reads them from the environment, which is the user's."""

import logging
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

_ALWAYS = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",  # the URL may hold a password
    "MLFLOW_UV_AUTO_DETECT": "false",  # or the user's own project files go into each model
}
_UNLESS_SET = {
    "MLFLOW_DISABLE_AGENT_HINT": "1",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    # By default, a server that is down blocks for four minutes.
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "2",
    "MLFLOW_HTTP_REQUEST_BACKOFF_FACTOR": "1",
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "30",
}


def our_variables() -> Mapping[str, str]:
    """What to add to the environment of a process that uses MLflow for us."""
    return {name: os.environ.get(name, value) for name, value in _UNLESS_SET.items()} | _ALWAYS


@contextmanager
def our_environment() -> Iterator[None]:
    """Set our variables, and put back what was there when the block ends."""
    ours = our_variables()
    before = {name: os.environ.get(name) for name in ours}
    os.environ.update(ours)
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value


@contextmanager
def silenced_log() -> Iterator[None]:
    """Keep MLflow's log, which quotes URLs with their passwords, quiet unless it was asked for."""
    logger = logging.getLogger("mlflow")
    level = logger.level
    if "MLFLOW_LOGGING_LEVEL" not in os.environ:
        logger.setLevel(logging.CRITICAL)
    try:
        yield
    finally:
        logger.setLevel(level)
