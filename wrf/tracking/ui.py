"""Serving MLflow's user interface, for this machine alone."""

import glob
import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from wrf.errors import InputError
from wrf.paths import files_folder
from wrf.sqlite import sqlite_url
from wrf.tracking.database import prepare
from wrf.tracking.settings import our_variables

_HOST = "127.0.0.1"
_POLL_SECONDS = 0.2


def check_port(port: int) -> None:
    """Refuse a port that is taken: a link to it would open someone else's pages."""
    try:
        socket.create_server((_HOST, port)).close()
    except OSError as error:
        raise InputError(
            f"Cannot serve on port {port}: {os.strerror(error.errno or 0)}. Stop the program "
            "that uses it, or choose another with --port."
        ) from None


def start_server(database: Path, port: int) -> subprocess.Popen[bytes]:
    """Start MLflow on `database`, once its paths have been repaired."""
    uri = sqlite_url(database)
    artifacts = prepare(uri)
    options = ["--host", _HOST, "--port", str(port), "--workers", "1"]
    options += ["--uvicorn-opts", "--log-level warning"]  # or the links scroll away
    stores = ["--backend-store-uri", uri, "--registry-store-uri", uri]
    stores += ["--default-artifact-root", str(artifacts)]
    quiet = {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false", "MLFLOW_LOGGING_LEVEL": "WARNING"}
    quiet["PYTHONWARNINGS"] = "ignore"  # about its own dependencies
    return subprocess.Popen(
        [sys.executable, "-m", "mlflow", "ui", *options, *stores],
        env={**os.environ, **our_variables(), **quiet},
    )


@contextmanager
def announced(database: Path, port: int) -> Iterator[None]:
    """Let runs know the port, for their links. The system frees a lock however its holder ends."""
    with FileLock(files_folder(database.parent) / f"{database.name}.port-{port}"):
        yield


def port_of(database: Path) -> int | None:
    """The port on which `database` is being served, if it is."""
    for lock in files_folder(database.parent).glob(f"{glob.escape(database.name)}.port-*"):
        try:
            with FileLock(lock, timeout=0):
                pass
        except Timeout:
            return int(lock.name.rpartition("-")[2])
    return None


def wait_for(server: subprocess.Popen[bytes], port: int, when_up: Callable[[], object]) -> None:
    """Call `when_up` once the server listens, and return when Ctrl-C has stopped it."""
    stopped = False

    def stop(*_: object) -> None:
        nonlocal stopped
        stopped = True
        server.terminate()

    for request in (signal.SIGINT, signal.SIGTERM):
        signal.signal(request, stop)
    while server.poll() is None and not _is_listening(port):
        time.sleep(_POLL_SECONDS)
    if server.poll() is None:
        when_up()
    if server.wait() != 0 and not stopped:
        raise InputError(f"MLflow stopped with code {server.returncode}. Its reason is above.")


def _is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((_HOST, port)) == 0
