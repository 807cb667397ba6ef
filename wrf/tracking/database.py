"""Making a tracking URI ready for use: checked, created safely, and following its folder."""

import shutil
import sqlite3
import uuid
import warnings
from collections.abc import Callable
from contextlib import closing
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import urlsplit
from urllib.request import url2pathname

import mlflow
import oslex
import requests
from filelock import FileLock
from mlflow import MlflowClient
from mlflow.entities import RunInfo, ViewType

from wrf.errors import InputError
from wrf.paths import files_folder, masked
from wrf.sqlite import file_of, is_new, naming_damage, sqlite_url
from wrf.tracking import mlflow_internals
from wrf.tracking.descriptions import uri_line
from wrf.tracking.mlflow_internals import UnavailableError

# JOINED artifacts: Replacing the files of a run that outlives its revisions, and no file of the user's.

_CONTENTS = "contents.txt"


def local_folder(artifact_uri: str) -> Path | None:
    """The folder that a `file:` address names, or None for any other."""
    parts = urlsplit(artifact_uri)
    if parts.scheme != "file":
        return None
    return Path(url2pathname(f"//{parts.netloc}{parts.path}" if parts.netloc else parts.path))


def replace_files(client: MlflowClient, run: RunInfo, write: Callable[[Path], None]) -> None:
    """Log what `write` puts in a folder, and delete what it put there last time and not now."""
    with TemporaryDirectory() as aside:
        write(new := Path(aside))
        written = {p.relative_to(new).as_posix() for p in new.rglob("*") if p.is_file()}
        (new / _CONTENTS).write_text("\n".join(sorted(written)), encoding="utf-8")
        # The client remembers a run's folder, and would write to a copied home's original.
        if folder := local_folder(run.artifact_uri):
            for stale in _listed_in(folder / _CONTENTS) - written:
                (folder / stale).unlink(missing_ok=True)
            shutil.copytree(new, folder, copy_function=shutil.copyfile, dirs_exist_ok=True)
        else:
            _delete_from_server(client, run, _listed_on_server(client, run) - written)
            client.log_artifacts(run.run_id, aside)


def _listed_in(contents: Path) -> set[str]:
    lines = contents.read_text("utf-8").splitlines() if contents.exists() else []
    return {line for line in lines if line and not Path(line).anchor and ".." not in line}


def _listed_on_server(client: MlflowClient, run: RunInfo) -> set[str]:
    if all(file.path != _CONTENTS for file in client.list_artifacts(run.run_id)):
        return set()
    with TemporaryDirectory() as aside:
        return _listed_in(Path(client.download_artifacts(run.run_id, _CONTENTS, aside)))


def _delete_from_server(client: MlflowClient, run: RunInfo, stale: set[str]) -> None:
    try:
        for path in stale:
            mlflow_internals.delete_artifact(run.artifact_uri, client.tracking_uri, path)
    except mlflow_internals.UnavailableError as reason:
        warnings.warn(
            f"{reason}, so these files of the study's earlier report stay in its run: "
            f"{', '.join(sorted(stale))}. {_CONTENTS} there lists the current ones.",
            stacklevel=2,
        )


# JOINED database: Making a tracking URI ready for use: checked, created safely, and following its folder.

FORMAT_TAG = "wrf.format"
_PATIENCE_SECONDS, _BUSY_SECONDS = 5, 60
_PAGE_BYTES = 1024  # each of some 250 tables and indexes takes a page, and most stay empty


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
        _follow_move(uri, database, artifacts)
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
    with naming_damage(database), closing(sqlite3.connect(database, _BUSY_SECONDS)) as connection:
        tables = {name for (name,) in connection.execute("SELECT name FROM sqlite_master")}
        schema = _schema_of(connection) if "alembic_version" in tables else None
    # The client upgrades a database as it opens it, so it cannot be asked whether it would.
    if schema == _expected_schema():
        return
    if schema is None or not {"experiments", "runs"} <= tables:
        raise InputError(f"{database} is not an MLflow database. Track to another file.")
    upgrade = oslex.join(["mlflow", "db", "upgrade", sqlite_url(database)])
    raise InputError(
        f"{database} was written by another version of MLflow than this one "
        f"({mlflow.__version__}), and is left as it is. To keep it so, give another --home or "
        "--tracking-uri. If that version is newer, install it. If it is older, back the file "
        f"up and run `{upgrade}`, after which the older MLflow cannot open it."
    )


def _schema_of(connection: sqlite3.Connection) -> str:
    """The version of its tables, where Alembic notes it."""
    return connection.execute("SELECT max(version_num) FROM alembic_version").fetchone()[0]


@cache
def _expected_schema() -> str:
    try:
        return mlflow_internals.expected_schema()
    except UnavailableError:
        with closing(sqlite3.connect(":memory:")) as connection:
            connection.deserialize(_empty_database())
            return _schema_of(connection)


@cache
def _empty_database() -> bytes:
    """MLflow makes its tables by replaying every migration. In memory, none waits for the disk."""
    shared = f"file:{uuid.uuid4().hex}?mode=memory&cache=shared"
    with closing(sqlite3.connect(shared, uri=True)) as connection, warnings.catch_warnings():
        connection.executescript(f"PRAGMA page_size = {_PAGE_BYTES}; VACUUM")
        warnings.simplefilter("ignore", DeprecationWarning)  # of which pool SQLAlchemy will take
        url = f"sqlite:///{shared}&uri=true"
        mlflow.MlflowClient(url, registry_uri=url).search_experiments(max_results=1)
        return connection.serialize()


def _create(database: Path, artifacts: Path) -> None:
    # A database whose creation was cut short never opens again, so it is made aside.
    draft = artifacts / f"{database.name}.draft"
    for stale in (draft, Path(f"{draft}-journal"), Path(f"{database}-journal")):
        stale.unlink(missing_ok=True)
    draft.write_bytes(_empty_database())
    draft.replace(database)


def _follow_move(uri: str, database: Path, artifacts: Path) -> None:
    # Otherwise a moved or copied folder would use the old one's files.
    client, new = mlflow.MlflowClient(uri, registry_uri=uri), f"{artifacts.as_uri()}/"
    ours = client.search_experiments(ViewType.ALL, filter_string=f"tags.`{FORMAT_TAG}` LIKE '%'")
    for old in {f"{each.artifact_location.rpartition('/')[0]}/" for each in ours} - {new}:
        if (folder := local_folder(old)) is None:
            continue
        lines = (uri_line(sqlite_url(path)) for path in (folder.parent / database.name, database))
        try:
            with closing(sqlite3.connect(database, _BUSY_SECONDS)) as connection, connection:
                mlflow_internals.move_paths(connection, old, new)
                mlflow_internals.reword_descriptions(connection, *lines)
        except UnavailableError as reason:
            raise InputError(
                f"{database} has moved from {folder.parent}, and its paths cannot be repaired: "
                f"{reason}. Nothing was changed, and questions are still answered. Move the "
                f"folder back, or move {database.name} away so that the study is logged anew."
            ) from None
