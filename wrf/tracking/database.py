"""Makes MLflow's store ready: checks it, creates a new database, and repairs one that has moved."""

import json
import sqlite3
import uuid
import warnings
from collections.abc import Callable
from contextlib import closing
from functools import cache
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit
from urllib.request import url2pathname

import mlflow
import oslex
import requests
from filelock import FileLock
from mlflow.entities import ViewType

from wrf.errors import InputError
from wrf.paths import files_folder, masked
from wrf.sqlite import file_of, is_new, reporting_corrupt_database, sqlite_url
from wrf.tracking import mlflow_internals
from wrf.tracking.mlflow_internals import UnavailableError
from wrf.tracking.session import mlflow_session

URI_LINE_START = "mlflow.set_tracking_uri("  # How the line that `uri_line` writes begins.
FORMAT_TAG = "wrf.format"
"""The MLflow tag that holds the storage format's version, and marks what this package logged."""
_SERVER_TIMEOUT_SECONDS = 5
_LOCK_TIMEOUT_SECONDS = 60
_PAGE_BYTES = 1024
"""The page size of a new database. It is small, since each of MLflow's 250 or so tables and indexes
takes a page even when empty."""


@mlflow_session()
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


@mlflow_session()
def prepare(uri: str) -> Path | None:
    """Create a database file if need be, and repair its paths if it has moved.

    Returns its folder for artifacts, or None for a server.
    """
    database = file_of(uri)
    if database is None:
        return None
    _check_database(database)
    artifacts = files_folder(database.parent)
    with FileLock(artifacts / f"{database.name}.lock"), reporting_corrupt_database(database):
        if is_new(database):
            _create(database, artifacts)
        _repair_paths_after_move(uri, database, artifacts)
    return artifacts


def local_folder(artifact_uri: str) -> Path | None:
    """The folder that a `file:` address names, or None for any other."""
    parts = urlsplit(artifact_uri)
    if parts.scheme != "file":
        return None
    return Path(url2pathname(f"//{parts.netloc}{parts.path}" if parts.netloc else parts.path))


def uri_line(tracking_uri: str) -> str:
    """The line of Python that points MLflow at a store. Descriptions of runs quote it."""
    return f"{URI_LINE_START}{json.dumps(tracking_uri, ensure_ascii=False)})"


def all_pages(search: Callable[..., Any], *arguments: object, **options: object) -> list[Any]:
    """Call one of the client's `search_` methods, and join all the pages of its results."""
    page = search(*arguments, **options)
    items = list(page)
    while page.token:
        page = search(*arguments, **options, page_token=page.token)
        items += page
    return items


def _check_server(uri: str) -> None:
    try:
        requests.get(f"{uri.rstrip('/')}/health", timeout=_SERVER_TIMEOUT_SECONDS)
    except requests.exceptions.SSLError:
        pass  # the server answered; MLflow checks certificates by its own settings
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
    with (
        reporting_corrupt_database(database),
        closing(sqlite3.connect(database, _LOCK_TIMEOUT_SECONDS)) as connection,
    ):
        tables = {name for (name,) in connection.execute("SELECT name FROM sqlite_master")}
        schema_version = _schema_version(connection) if "alembic_version" in tables else None
    # The version is read with sqlite3, since MLflow's client upgrades any database that it opens.
    if schema_version == _expected_schema_version():
        return
    if schema_version is None or not {"experiments", "runs"} <= tables:
        raise InputError(f"{database} is not an MLflow database. Track to another file.")
    upgrade_command = oslex.join(["mlflow", "db", "upgrade", sqlite_url(database)])
    raise InputError(
        f"{database} was written by another version of MLflow than this one "
        f"({mlflow.__version__}), and is left as it is. To keep it so, give another --home or "
        "--tracking-uri. If that version is newer, install it. If it is older, back the file "
        f"up and run `{upgrade_command}`, after which the older MLflow cannot open it."
    )


def _schema_version(connection: sqlite3.Connection) -> str:
    """The version of the database's schema, as recorded by Alembic, MLflow's migration tool."""
    return connection.execute("SELECT max(version_num) FROM alembic_version").fetchone()[0]


@cache
def _expected_schema_version() -> str:
    try:
        return mlflow_internals.expected_schema_version()
    except UnavailableError:
        with closing(sqlite3.connect(":memory:")) as connection:
            connection.deserialize(_empty_database())
            return _schema_version(connection)


@cache
def _empty_database() -> bytes:
    """A new database's bytes. It is built in memory, where MLflow's migrations run much faster."""
    memory_uri = f"file:{uuid.uuid4().hex}?mode=memory&cache=shared"
    with closing(sqlite3.connect(memory_uri, uri=True)) as connection, warnings.catch_warnings():
        connection.executescript(f"PRAGMA page_size = {_PAGE_BYTES}; VACUUM")
        # SQLAlchemy warns about the connection pool that it picks for a database in memory.
        warnings.simplefilter("ignore", DeprecationWarning)
        url = f"sqlite:///{memory_uri}&uri=true"
        mlflow.MlflowClient(url, registry_uri=url).search_experiments(max_results=1)
        return connection.serialize()


def _create(database: Path, artifacts: Path) -> None:
    # A database whose creation was cut short never opens, so it is written whole, then renamed.
    draft = artifacts / f"{database.name}.draft"
    for leftover_file in (draft, Path(f"{draft}-journal"), Path(f"{database}-journal")):
        leftover_file.unlink(missing_ok=True)
    draft.write_bytes(_empty_database())
    draft.replace(database)


def _repair_paths_after_move(uri: str, database: Path, artifacts: Path) -> None:
    """Point the stored paths at `artifacts`. Else a moved or copied database uses the old files."""
    client = mlflow.MlflowClient(uri, registry_uri=uri)
    tag_filter = f"tags.`{FORMAT_TAG}` LIKE '%'"  # the experiments that this package made
    experiments = client.search_experiments(ViewType.ALL, filter_string=tag_filter)
    # An experiment's artifacts are in a subfolder of what was `artifacts` when it was made.
    prefixes = {f"{each.artifact_location.rpartition('/')[0]}/" for each in experiments}
    new_prefix = f"{artifacts.as_uri()}/"
    for old_prefix in prefixes - {new_prefix}:
        old_artifacts = local_folder(old_prefix)
        if old_artifacts is None:
            continue
        old_folder = old_artifacts.parent
        old_line = uri_line(sqlite_url(old_folder / database.name))
        new_line = uri_line(sqlite_url(database))
        connection = sqlite3.connect(database, _LOCK_TIMEOUT_SECONDS)
        try:
            with closing(connection), connection:  # one transaction
                mlflow_internals.replace_path_prefix(connection, old_prefix, new_prefix)
                mlflow_internals.reword_descriptions(connection, old_line, new_line)
        except UnavailableError as reason:
            raise InputError(
                f"{database} has moved from {old_folder}, and its paths cannot be repaired: "
                f"{reason}. Nothing was changed, and questions are still answered. Move the "
                f"folder back, or move {database.name} away so that the study is logged anew."
            ) from None
