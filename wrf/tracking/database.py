"""Making a tracking URI ready for use: reached, created safely, and following its folder."""

import sqlite3
from contextlib import closing
from pathlib import Path

import requests
import sqlalchemy as sql
from filelock import FileLock

from wrf.databases.sqlite import naming_damage, sqlite_url
from wrf.databases.urls import masked
from wrf.errors import InputError

FORMAT_TAG = "wrf.format"
_PATIENCE_SECONDS = 5


def check_uri(uri: str) -> None:
    """Refuse a URI that we cannot use, or a server that is down. Nothing is created."""
    if uri.startswith(("http://", "https://")):
        try:
            requests.get(f"{uri.rstrip('/')}/health", timeout=_PATIENCE_SECONDS)
        except requests.exceptions.SSLError:
            pass  # it answered; MLflow has its own settings for certificates
        except requests.RequestException:
            raise InputError(
                f"The tracking server at {masked(uri)} does not answer. Nothing is lost: the same "
                "command will log the study once it is up."
            ) from None
    elif not uri.startswith("sqlite:///") or uri.endswith(("///", ":memory:")):
        raise InputError(
            f"Cannot track to {masked(uri)}. Give an MLflow server (http://HOST:PORT) or a "
            "database file (sqlite:///FILE), by --tracking-uri or MLFLOW_TRACKING_URI."
        )


def prepare(uri: str) -> Path | None:
    """Return the folder for artifacts, or None where a server decides that."""
    if not uri.startswith("sqlite"):
        return None
    database = Path(str(sql.make_url(uri).database)).resolve()
    artifacts = database.parent / "mlruns"
    with FileLock(artifacts / f"{database.name}.lock"), naming_damage(database):
        if not database.exists() or not database.stat().st_size:
            _create(database, artifacts)
        _follow_move(database, artifacts)
    return artifacts


def _create(database: Path, artifacts: Path) -> None:
    # A database whose creation was cut short never opens again, so it is made aside.
    from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore

    draft = artifacts / f"{database.name}.draft"
    for stale in (draft, Path(f"{draft}-journal"), Path(f"{database}-journal")):
        stale.unlink(missing_ok=True)
    SqlAlchemyStore(sqlite_url(draft), artifacts.as_uri()).engine.dispose()
    draft.replace(database)


def _follow_move(database: Path, artifacts: Path) -> None:
    # MLflow stores absolute paths, so a moved or copied folder would use the old one's files.
    new = f"{artifacts.as_uri()}/"
    with closing(sqlite3.connect(database, timeout=60)) as connection, connection:
        if not connection.execute("PRAGMA table_info(experiment_tags)").fetchall():
            raise InputError(f"{database} is not an MLflow database. Track to another file.")
        ours = connection.execute(
            "SELECT artifact_location FROM experiments JOIN experiment_tags USING (experiment_id) "
            "WHERE key = ? AND artifact_location LIKE 'file:%'",
            [FORMAT_TAG],
        )
        for old in {f"{location.rpartition('/')[0]}/" for (location,) in ours} - {new}:
            for table, column in (("experiments", "artifact_location"), ("runs", "artifact_uri")):
                connection.execute(
                    f"UPDATE {table} SET {column} = :new || substr({column}, length(:old) + 1) "
                    f"WHERE substr({column}, 1, length(:old)) = :old",
                    {"old": old, "new": new},
                )
