"""All that we use of MLflow beyond its documented interface, and why."""

import sqlite3
import uuid
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import sqlalchemy as sql
from mlflow.entities import Experiment
from mlflow.store.artifact.artifact_repo import ArtifactRepository
from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository
from mlflow.store.db.utils import _get_latest_schema_revision, _initialize_tables
from mlflow.store.tracking.dbmodels import models

# `mlflow.autolog(disable=True)` would forget the user's own settings.
from mlflow.utils.autologging_utils import disable_autologging
from mlflow.utils.time import get_current_time_millis
from mlflow.utils.uri import append_to_uri_path

from wrf.databases.sqlite import sqlite_url

__all__ = [
    "ArtifactRepository",
    "PlainRun",
    "artifact_folder",
    "create_database",
    "disable_autologging",
    "expected_schema",
    "insert_runs",
    "move_paths",
    "reword_descriptions",
    "stored_schema",
    "tagged_experiment_locations",
]

BUSY_SECONDS = 60

_OF_EVERY_RUN = {
    "status": "FINISHED",
    "user_id": "unknown",
    "source_type": "UNKNOWN",
    "source_name": "",
    "source_version": "",
    "entry_point_name": "",
}
_PATH_COLUMNS = (
    ("experiments", "artifact_location"),
    ("runs", "artifact_uri"),
    ("logged_models", "artifact_location"),
    ("model_versions", "source"),
    ("model_versions", "storage_location"),
)
_DESCRIPTION_COLUMNS = (
    ("tags", "value", "key = 'mlflow.note.content'"),
    ("registered_models", "description", "1"),
)


def artifact_folder(artifact_uri: str, tracking_uri: str) -> ArtifactRepository:
    """The client remembers each run's folder, and would write to a copied home's original."""
    return get_artifact_repository(artifact_uri, tracking_uri)


def create_database(database: Path, artifacts: Path) -> None:
    """The client never closes a database, and Windows cannot rename one that is open."""
    from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore

    database.write_bytes(_empty_database())
    SqlAlchemyStore(sqlite_url(database), artifacts.as_uri()).engine.dispose()


@cache
def _empty_database() -> bytes:
    """MLflow makes its tables by replaying every migration. In memory, none waits for the disk."""
    with closing(sqlite3.connect(":memory:")) as connection:
        engine = sql.create_engine("sqlite://", creator=lambda: connection)
        _initialize_tables(engine)
        content = connection.serialize()
        engine.dispose()
    return content


@dataclass(frozen=True)
class PlainRun:
    """A finished run without files. Its metrics are finite."""

    name: str
    params: Mapping[str, str]
    metrics: Mapping[str, float]
    tags: Mapping[str, str]


def insert_runs(uri: str, experiment: Experiment, runs: Sequence[PlainRun]) -> list[str]:
    """Write `runs` to a SQLite database in one transaction, and return their ids.

    The client takes several transactions for each run, and some fifty times as long.
    """
    now, ids = get_current_time_millis(), [uuid.uuid4().hex for _ in runs]
    heads, params, metrics, tags = [], [], [], []
    # The pages list runs by their start, so each starts a millisecond after the one before.
    for start, (run_id, run) in enumerate(zip(ids, runs, strict=True), now - len(runs)):
        folder = append_to_uri_path(experiment.artifact_location, run_id, "artifacts")
        head = {"run_uuid": run_id, "name": run.name, "artifact_uri": folder}
        head |= {"experiment_id": experiment.experiment_id, "start_time": start, "end_time": start}
        heads.append(head | _OF_EVERY_RUN)
        params += _key_values(run_id, run.params)
        metrics += [row | {"timestamp": start} for row in _key_values(run_id, run.metrics)]
        tags += _key_values(run_id, {**run.tags, "mlflow.runName": run.name})
    tables = {
        models.SqlRun: heads,
        models.SqlParam: params,
        models.SqlMetric: metrics,
        models.SqlLatestMetric: metrics,
        models.SqlTag: tags,
    }
    engine = sql.create_engine(uri, poolclass=sql.NullPool, connect_args={"timeout": BUSY_SECONDS})
    with engine.begin() as connection:
        for table, rows in tables.items():
            if rows:
                connection.execute(sql.insert(table), rows)
    return ids


def _key_values(run_id: str, values: Mapping[str, object]) -> list[dict[str, object]]:
    return [{"run_uuid": run_id, "key": key, "value": value} for key, value in values.items()]


@cache
def expected_schema() -> str:
    """The client upgrades a database as it opens it, so it cannot be asked whether it would."""
    return _get_latest_schema_revision()


def stored_schema(connection: sqlite3.Connection) -> str | None:
    """The version of a database's tables, or None if they are not MLflow's."""
    tables = {name for (name,) in connection.execute("SELECT name FROM sqlite_master")}
    if not {"experiments", "runs", "alembic_version"} <= tables:
        return None
    (version,) = connection.execute("SELECT max(version_num) FROM alembic_version").fetchone()
    return version


def tagged_experiment_locations(connection: sqlite3.Connection, tag: str) -> list[str]:
    """The folders, as URIs, of the experiments that have `tag` and keep their files locally."""
    found = connection.execute(
        "SELECT artifact_location FROM experiments JOIN experiment_tags USING (experiment_id) "
        "WHERE key = ? AND artifact_location LIKE 'file:%'",
        [tag],
    )
    return [location for (location,) in found]


def move_paths(connection: sqlite3.Connection, old: str, new: str) -> None:
    """MLflow stores absolute paths, and offers no way to change them."""
    for table, column in _PATH_COLUMNS:
        connection.execute(
            f"UPDATE {table} SET {column} = :new || substr({column}, length(:old) + 1) "
            f"WHERE substr({column}, 1, length(:old)) = :old",
            {"old": old, "new": new},
        )


def reword_descriptions(connection: sqlite3.Connection, old: str, new: str) -> None:
    """Replace text in the descriptions of runs and registered models, along with `move_paths`."""
    for table, column, condition in _DESCRIPTION_COLUMNS:
        connection.execute(
            f"UPDATE {table} SET {column} = replace({column}, :old, :new) "
            f"WHERE {condition} AND instr({column}, :old)",
            {"old": old, "new": new},
        )
