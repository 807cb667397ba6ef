"""Opening MLflow's user interface."""

import os
import sys
from pathlib import Path
from typing import NoReturn

from wrf.databases.sqlite import sqlite_url
from wrf.tracking.database import prepare


def serve(database: Path, port: int) -> NoReturn:
    """Become an MLflow server for this machine alone."""
    uri = sqlite_url(database)
    artifacts = prepare(uri)
    os.environ["MLFLOW_SERVER_ENABLE_JOB_EXECUTION"] = "false"
    os.environ["MLFLOW_LOGGING_LEVEL"] = "WARNING"
    options = ["--host", "127.0.0.1", "--port", str(port), "--workers", "1"]
    options += ["--uvicorn-opts", "--no-access-log"]  # or the link scrolls away
    stores = ["--backend-store-uri", uri, "--default-artifact-root", str(artifacts)]
    os.execv(sys.executable, [sys.executable, "-m", "mlflow", "ui", *options, *stores])
