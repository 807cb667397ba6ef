"""Opening Optuna's database, and leaving any other database as it is."""

from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

import sqlalchemy as sql
from optuna.storages import RDBStorage

from wrf.databases.urls import masked
from wrf.errors import InputError

_STAMP = "alembic_version"


def open_database(url: str, creating: AbstractContextManager[None]) -> RDBStorage:
    """Optuna's storage at `url`. Missing tables are made while the lock `creating` is held.

    Optuna itself makes its tables first, and only then checks whose database it is.
    """
    try:
        if _is_set_up(sql.make_url(url)):
            return RDBStorage(url, engine_kwargs=engine_options(url), skip_table_creation=True)
        with creating:
            return RDBStorage(url, engine_kwargs=engine_options(url))
    except RuntimeError:
        raise InputError(
            f"{masked(url)} belongs to another version of Optuna, and is left as it is. Give "
            "another storage, or see `optuna storage upgrade`."
        ) from None


def engine_options(url: str | sql.URL) -> dict[str, Any]:
    """Wait long for a busy file, and briefly for a server that is down."""
    if sql.make_url(url).get_backend_name() == "postgresql":
        return {"connect_args": {"connect_timeout": 5}}
    return {"connect_args": {"timeout": 60}}


def _is_set_up(url: sql.URL) -> bool:
    """Whether Optuna has finished making its tables. Another program's database is refused."""
    if url.get_backend_name() == "sqlite" and not Path(url.database or "").is_file():
        return False
    engine = sql.create_engine(url, poolclass=sql.NullPool, **engine_options(url))
    with engine.connect() as connection:
        columns = _columns(connection)
        if not columns:
            return False
        stamped = _STAMP in columns and _has_rows(connection, _STAMP)
        versioned = {"schema_version", "library_version"} <= columns.get("version_info", set())
        if stamped and versioned and _has_rows(connection, "version_info"):
            return True
    # A worker may be making the tables now, or may have been killed while it did.
    if not stamped and columns.items() <= _columns_of_optuna().items():
        return False
    raise InputError(
        f"{masked(url.render_as_string())} belongs to another program, and is left as it is. "
        "Give a new file or an empty database as the storage."
    )


def _columns(connection: sql.Connection) -> dict[str, set[str]]:
    tables = sql.inspect(connection).get_multi_columns()
    return {name: {each["name"] for each in columns} for (_, name), columns in tables.items()}


def _columns_of_optuna() -> dict[str, set[str]]:
    with RDBStorage("sqlite:///:memory:").engine.connect() as connection:
        return _columns(connection)


def _has_rows(connection: sql.Connection, table: str) -> bool:
    return bool(connection.scalar(sql.select(sql.func.count()).select_from(sql.table(table))))
