"""All that we use of MLflow beyond its documented interface, and why."""

import sqlite3
from pathlib import Path

from mlflow.store.artifact.artifact_repo import ArtifactRepository
from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository
from mlflow.store.db.utils import _get_latest_schema_revision

# `mlflow.autolog(disable=True)` would forget the user's own settings.
from mlflow.utils.autologging_utils import disable_autologging

from wrf.databases.sqlite import sqlite_url

__all__ = [
    "ArtifactRepository",
    "artifact_folder",
    "create_database",
    "disable_autologging",
    "expected_schema",
    "move_paths",
    "reword_descriptions",
    "stored_schema",
    "tagged_experiment_locations",
]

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

    SqlAlchemyStore(sqlite_url(database), artifacts.as_uri()).engine.dispose()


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
