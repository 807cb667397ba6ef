"""Where Optuna studies live, and the locks that let several workers share them."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from tempfile import gettempdir
from typing import Any

import optuna
import sqlalchemy as sql
from filelock import FileLock
from optuna.storages import BaseStorage, InMemoryStorage, JournalStorage, RDBStorage
from optuna.study import StudyDirection

from wrf.errors import InputError
from wrf.identity import FORMAT, check_format, fingerprint
from wrf.paths import masked
from wrf.sqlite import reporting_corrupt_database

_IDENTITY_ATTRIBUTE = "wrf.identity"  # The user attribute that holds a study's data and settings.
_SWARM_RULES_KEY = "weight_rules"  # The identity's entry for its swarms' update equations.
_ALEMBIC_TABLE = "alembic_version"  # Where Alembic, a migration tool, records a schema's version.


@contextmanager
def quiet_optuna() -> Iterator[None]:
    previous_verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(max(previous_verbosity, optuna.logging.WARNING))
    try:
        yield
    finally:
        optuna.logging.set_verbosity(previous_verbosity)


class Store:
    """An Optuna storage: a SQLite or PostgreSQL URL, a storage object, or None for memory.

    An `RDBStorage` on any other kind of database is refused.
    """

    def __init__(self, storage: str | BaseStorage | None = None) -> None:
        url = _url_of(storage.url if isinstance(storage, RDBStorage) else storage)
        database_file: Path | None = None
        self._lock_folder: Path | None = None
        self._postgres_lock_engine: sql.Engine | None = None
        if url is not None and url.get_backend_name() == "postgresql":
            self._postgres_lock_engine = _postgres_engine(url)
        elif url is not None and url.database and url.database != ":memory:":
            database_file = Path(url.database)
            self._lock_folder = Path(f"{database_file}.locks")
        elif isinstance(storage, JournalStorage):
            # Optuna's JournalStorage does not expose its path, so the lock files go in a temporary
            # folder, and cover only this machine.
            user_hash = fingerprint(str(Path.home()))[:8]
            self._lock_folder = Path(gettempdir(), f"wrf-journals-{user_hash}.locks")
        if isinstance(storage, str):
            with reporting_corrupt_database(database_file):
                storage = _open_database(storage, self.lock("tables"))
        self.storage = storage or InMemoryStorage()

    @contextmanager
    def lock(self, name: str) -> Iterator[None]:
        """A lock that one worker holds at a time, and that is freed when its holder dies.

        Nothing is locked unless the storage is PostgreSQL, a SQLite file or a journal.
        """
        key = fingerprint(name)[:15]  # 15 hex digits fit PostgreSQL's 64-bit integer.
        if self._postgres_lock_engine is not None:
            with self._postgres_lock_engine.connect() as connection:
                connection.execute(sql.text("SELECT pg_advisory_lock(:k)"), {"k": int(key, 16)})
                try:
                    yield
                finally:
                    connection.execute(sql.text("SELECT pg_advisory_unlock_all()"))
        elif self._lock_folder is not None:
            with FileLock(self._lock_folder / key, poll_interval=0.01):
                yield
        else:
            yield

    def open_study(
        self, name: str, identity: dict[str, Any], rules: str = "published"
    ) -> optuna.Study:
        """Open or create the study, refusing one that holds other data or settings.

        `identity` describes the data and settings. A new study also records `rules`: the update
        equations of the swarms that search for tree weights, `published` (their authors') or
        `improved` (this project's; see docs/methods.md).
        """
        with self.lock("studies"), quiet_optuna():
            study = optuna.create_study(storage=self.storage, study_name=name, load_if_exists=True)
            if study.directions != [StudyDirection.MINIMIZE]:
                raise InputError(
                    f"The study {name!r} already exists, and does not minimise one error. Give "
                    "another name, or none to get a study of its own."
                )
            stored_identity = study.user_attrs.get(_IDENTITY_ATTRIBUTE)
            if stored_identity is None and not study.get_trials(deepcopy=False):
                new_identity = {"format": FORMAT, _SWARM_RULES_KEY: rules, **identity}
                study.set_user_attr(_IDENTITY_ATTRIBUTE, new_identity)
            else:
                check_identity(name, stored_identity or {}, identity)
        return study


def swarm_rules_of(study: optuna.Study) -> str:
    """Which update equations the study's swarms began with: `published` or `improved`.

    Version 0.1 recorded none, and had only the improved ones.
    """
    return study.user_attrs[_IDENTITY_ATTRIBUTE].get(_SWARM_RULES_KEY, "improved")


def check_identity(name: str, stored: dict[str, Any], identity: dict[str, Any]) -> None:
    """Refuse a stored study whose data or settings differ from `identity`."""
    check_format(stored.get("format", FORMAT), f"The study {name!r}")
    keys = [key for key in identity | stored if key not in ("format", _SWARM_RULES_KEY)]
    if differing_keys := [key for key in keys if stored.get(key) != identity.get(key)]:
        raise InputError(
            f"The study {name!r} already exists, and differs in: {', '.join(differing_keys)}. "
            "Give another name, or none to get a study of its own."
        )


def _postgres_engine(url: sql.URL) -> sql.Engine:
    try:
        return sql.create_engine(url, isolation_level="AUTOCOMMIT", **_engine_options(url))
    except ImportError as error:
        raise InputError(
            f"PostgreSQL needs a driver ({error}): install with the [postgres] extra."
        ) from None


def _url_of(storage: object) -> sql.URL | None:
    """The storage's URL, or None for memory and for a storage object."""
    if storage is None or isinstance(storage, BaseStorage):
        return None
    try:
        url = sql.make_url(str(storage))
    except (sql.exc.ArgumentError, ValueError):
        url = None
    if url is None or url.get_backend_name() not in ("sqlite", "postgresql"):
        raise InputError("The storage must be a URL: sqlite:///FILE or postgresql://HOST/DATABASE.")
    return url


def _open_database(url: str, creation_lock: AbstractContextManager[None]) -> RDBStorage:
    """Optuna's storage at `url`. Missing tables are made while `creation_lock` is held.

    The database is inspected first, because Optuna would add its tables to another program's.
    """
    try:
        if _is_set_up(sql.make_url(url)):
            return RDBStorage(url, engine_kwargs=_engine_options(url), skip_table_creation=True)
        with creation_lock:
            return RDBStorage(url, engine_kwargs=_engine_options(url))
    except RuntimeError:
        raise InputError(
            f"{masked(url)} belongs to another version of Optuna, and is left as it is. Give "
            "another storage, or see `optuna storage upgrade`."
        ) from None


def _engine_options(url: str | sql.URL) -> dict[str, Any]:
    """Timeouts in seconds: a short one for a server that is down, a long one for a busy file."""
    if sql.make_url(url).get_backend_name() == "postgresql":
        return {"connect_args": {"connect_timeout": 5}}
    return {"connect_args": {"timeout": 60}}


def _is_set_up(url: sql.URL) -> bool:
    """Whether Optuna has finished making its tables. Another program's database is refused."""
    if url.get_backend_name() == "sqlite" and not Path(url.database or "").is_file():
        return False
    engine = sql.create_engine(url, poolclass=sql.NullPool, **_engine_options(url))
    with engine.connect() as connection:
        columns_by_table = _columns_by_table(connection)
        if not columns_by_table:
            return False
        is_versioned = _ALEMBIC_TABLE in columns_by_table and _has_rows(connection, _ALEMBIC_TABLE)
        version_columns = columns_by_table.get("version_info", set())
        has_optuna_columns = {"schema_version", "library_version"} <= version_columns
        if is_versioned and has_optuna_columns and _has_rows(connection, "version_info"):
            return True
    # A worker may be making the tables now, or may have been killed while it did.
    if not is_versioned and columns_by_table.items() <= _columns_of_optuna().items():
        return False
    raise InputError(
        f"{masked(url.render_as_string())} belongs to another program, and is left as it is. "
        "Give a new file or an empty database as the storage."
    )


def _columns_by_table(connection: sql.Connection) -> dict[str, set[str]]:
    """The names of the columns in each of the database's tables."""
    tables = sql.inspect(connection).get_multi_columns()
    return {name: {each["name"] for each in columns} for (_, name), columns in tables.items()}


def _columns_of_optuna() -> dict[str, set[str]]:
    with RDBStorage("sqlite:///:memory:").engine.connect() as connection:
        return _columns_by_table(connection)


def _has_rows(connection: sql.Connection, table: str) -> bool:
    return bool(connection.scalar(sql.select(sql.func.count()).select_from(sql.table(table))))
