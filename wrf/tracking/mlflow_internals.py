"""Every use of MLflow's private functions and tables, each with its reason.

MLflow may rename any of them. The function here then raises `UnavailableError`, and its caller
either does without or tells the user. A study can be logged without them, unless its database has
moved.
"""

import sqlite3
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from importlib.metadata import version

# (table, column) of each place where MLflow stores an absolute path
_PATH_COLUMNS = (
    ("experiments", "artifact_location"),
    ("runs", "artifact_uri"),
    ("logged_models", "artifact_location"),
    ("model_versions", "source"),
    ("model_versions", "storage_location"),
)
# (table, column, the SQL condition that selects the rows)
_DESCRIPTION_COLUMNS = (
    ("tags", "value", "key = 'mlflow.note.content'"),
    ("registered_models", "description", "1"),  # "1" selects every row
)


class UnavailableError(Exception):
    """This release of MLflow lacks something that an earlier one had."""


@contextmanager
def _raising_unavailable() -> Iterator[None]:
    """Turn the errors that a renamed function or table would cause into `UnavailableError`."""
    try:
        yield
    except (ImportError, AttributeError, TypeError, sqlite3.OperationalError) as error:
        if isinstance(error, sqlite3.Error) and not str(error).startswith("no such"):
            raise  # another failure, such as a full disk
        reason = f"MLflow {version('mlflow')} is not as this release expects ({error})"
        raise UnavailableError(reason) from None


@_raising_unavailable()
def paused_autologging() -> AbstractContextManager[object]:
    """Pause autologging. The public `mlflow.autolog(disable=True)` forgets the user's settings."""
    from mlflow.utils.autologging_utils import disable_autologging

    return disable_autologging()


@_raising_unavailable()
def expected_schema_version() -> str:
    """The schema version that this MLflow writes. Creating a database to find it is far slower."""
    from mlflow.store.db.utils import _get_latest_schema_revision

    return _get_latest_schema_revision()


@_raising_unavailable()
def delete_artifact(artifact_uri: str, tracking_uri: str, path: str) -> None:
    """Delete a run's file. The public client can only add files."""
    from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository

    get_artifact_repository(artifact_uri, tracking_uri).delete_artifacts(path)


@_raising_unavailable()
def replace_path_prefix(connection: sqlite3.Connection, old: str, new: str) -> None:
    """Replace a prefix of the absolute paths that MLflow stores. Its client cannot do so."""
    for table, column in _PATH_COLUMNS:
        connection.execute(
            f"UPDATE {table} SET {column} = :new || substr({column}, length(:old) + 1) "
            f"WHERE substr({column}, 1, length(:old)) = :old",
            {"old": old, "new": new},
        )


@_raising_unavailable()
def reword_descriptions(connection: sqlite3.Connection, old: str, new: str) -> None:
    """Replace text in the descriptions of runs and registered models, without committing.

    The client could do so, but not in one transaction with `replace_path_prefix`.
    """
    for table, column, condition in _DESCRIPTION_COLUMNS:
        connection.execute(
            f"UPDATE {table} SET {column} = replace({column}, :old, :new) "
            f"WHERE {condition} AND instr({column}, :old)",
            {"old": old, "new": new},
        )
