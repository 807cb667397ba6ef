"""Making a tracking URI ready for use: checked, created safely, and following its folder."""

import shlex
import sqlite3
from contextlib import closing
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

import mlflow
import requests
from filelock import FileLock

from wrf.databases.folder import files_folder
from wrf.databases.sqlite import file_of, is_new, naming_damage, sqlite_url
from wrf.databases.urls import masked
from wrf.errors import InputError
from wrf.tracking import mlflow_internals
from wrf.tracking.descriptions import uri_line
from wrf.tracking.mlflow_internals import BUSY_SECONDS

FORMAT_TAG = "wrf.format"
_PATIENCE_SECONDS = 5


def check_uri(uri: str) -> None:
    """Refuse a server or a database that we cannot use as it is. Nothing is created or changed."""
    if uri.startswith(("http://", "https://")):
        _check_server(uri)
    elif database := file_of(uri):
        _check_database(database)
    else:
        raise InputError(
            f"Cannot track to {masked(uri)}. Give an MLflow server (http://HOST:PORT) or a "
            "database file (sqlite:///FILE), by --tracking-uri or MLFLOW_TRACKING_URI."
        )


def prepare(uri: str) -> Path | None:
    """Return the folder for artifacts, or None where a server decides that."""
    if (database := file_of(uri)) is None:
        return None
    _check_database(database)
    artifacts = files_folder(database.parent)
    with FileLock(artifacts / f"{database.name}.lock"), naming_damage(database):
        if is_new(database):
            _create(database, artifacts)
        _follow_move(database, artifacts)
    return artifacts


def _check_server(uri: str) -> None:
    try:
        requests.get(f"{uri.rstrip('/')}/health", timeout=_PATIENCE_SECONDS)
    except requests.exceptions.SSLError:
        pass  # it answered; MLflow has its own settings for certificates
    except requests.RequestException:
        raise InputError(
            f"The tracking server at {masked(uri)} does not answer. Nothing is lost: the same "
            "command will log the study once it is up."
        ) from None
    # This fails on a wrong password, and on a server that is not MLflow.
    mlflow.MlflowClient(uri, registry_uri=uri).search_experiments(max_results=1)


def _check_database(database: Path) -> None:
    if database.is_dir():
        raise InputError(f"{database} is a folder. Track to a file, such as mlflow.db inside it.")
    if is_new(database):
        return
    with naming_damage(database), closing(sqlite3.connect(database, BUSY_SECONDS)) as connection:
        schema = mlflow_internals.stored_schema(connection)
    if schema is None:
        raise InputError(f"{database} is not an MLflow database. Track to another file.")
    if schema != mlflow_internals.expected_schema():
        upgrade = shlex.join(["mlflow", "db", "upgrade", sqlite_url(database)])
        raise InputError(
            f"{database} was written by another version of MLflow than this one "
            f"({mlflow.__version__}), and is left as it is. To keep it so, give another --home or "
            "--tracking-uri. If that version is newer, install it. If it is older, back the file "
            f"up and run `{upgrade}`, after which the older MLflow cannot open it."
        )


def _create(database: Path, artifacts: Path) -> None:
    # A database whose creation was cut short never opens again, so it is made aside.
    draft = artifacts / f"{database.name}.draft"
    for stale in (draft, Path(f"{draft}-journal"), Path(f"{database}-journal")):
        stale.unlink(missing_ok=True)
    mlflow_internals.create_database(draft, artifacts)
    draft.replace(database)


def _follow_move(database: Path, artifacts: Path) -> None:
    # Otherwise a moved or copied folder would use the old one's files.
    new = f"{artifacts.as_uri()}/"
    with closing(sqlite3.connect(database, BUSY_SECONDS)) as connection, connection:
        ours = mlflow_internals.tagged_experiment_locations(connection, FORMAT_TAG)
        for old in {f"{location.rpartition('/')[0]}/" for location in ours} - {new}:
            mlflow_internals.move_paths(connection, old, new)
            was = Path(url2pathname(urlsplit(old).path)).parent / database.name
            lines = (uri_line(sqlite_url(path)) for path in (was, database))
            mlflow_internals.reword_descriptions(connection, *lines)
