"""Where Optuna studies live, and the locks that let several workers share them."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import optuna
import sqlalchemy as sql
from filelock import FileLock
from optuna.storages import BaseStorage, InMemoryStorage, RDBStorage

from wrf.databases.sqlite import naming_damage
from wrf.databases.urls import masked
from wrf.errors import InputError
from wrf.identity import FORMAT, check_format, fingerprint

_IDENTITY = "wrf.identity"


@contextmanager
def quiet_optuna() -> Iterator[None]:
    before = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(max(before, optuna.logging.WARNING))
    try:
        yield
    finally:
        optuna.logging.set_verbosity(before)


class Store:
    """An Optuna storage: a SQLite or PostgreSQL URL, a storage object, or None for memory."""

    def __init__(self, storage: str | BaseStorage | None = None) -> None:
        self.url = _parse(storage.url if isinstance(storage, RDBStorage) else storage)
        self._server: sql.Engine | None = None
        options: dict[str, Any] = {"connect_args": {"timeout": 60}}
        if self.url is not None and self.url.get_backend_name() == "postgresql":
            options = {"connect_args": {"connect_timeout": 5}}
            try:
                self._server = sql.create_engine(self.url, isolation_level="AUTOCOMMIT", **options)
            except ImportError as missing:
                raise InputError(
                    f"PostgreSQL needs a driver ({missing}): install with the [postgres] extra."
                ) from None
        if isinstance(storage, str):
            with self.lock("tables"), naming_damage(self.url and self.url.database):
                try:
                    storage = RDBStorage(storage, engine_kwargs=options)
                except RuntimeError:
                    raise InputError(
                        f"{masked(str(storage))} belongs to another program, or another version "
                        "of Optuna. Give another storage, or see `optuna storage upgrade`."
                    ) from None
        self.storage = storage or InMemoryStorage()

    @contextmanager
    def lock(self, name: str) -> Iterator[None]:
        """Held by one worker at a time, and freed by the system when its holder dies."""
        key = fingerprint(name)[:15]
        if self._server is not None:
            with self._server.connect() as connection:
                connection.execute(sql.text("SELECT pg_advisory_lock(:k)"), {"k": int(key, 16)})
                try:
                    yield
                finally:
                    connection.execute(sql.text("SELECT pg_advisory_unlock_all()"))
        elif self.url is not None and self.url.database not in (None, "", ":memory:"):
            with FileLock(Path(f"{self.url.database}.locks", key), poll_interval=0.01):
                yield
        else:
            yield

    def study(self, name: str, identity: dict[str, Any]) -> optuna.Study:
        """Open or create the study, refusing one that holds other data or settings."""
        with self.lock("studies"), quiet_optuna():
            study = optuna.create_study(storage=self.storage, study_name=name, load_if_exists=True)
            stored = study.user_attrs.get(_IDENTITY)
            if stored is None and not study.get_trials(deepcopy=False):
                study.set_user_attr(_IDENTITY, {"format": FORMAT, **identity})
            else:
                check_identity(name, stored or {}, identity)
        return study


def check_identity(name: str, stored: dict[str, Any], identity: dict[str, Any]) -> None:
    check_format(stored.get("format", FORMAT), f"The study {name!r}")
    if differing := [key for key, value in identity.items() if stored.get(key) != value]:
        raise InputError(
            f"The study {name!r} already exists, and differs in: {', '.join(differing)}. "
            "Give another name, or none to get a study of its own."
        )


def _parse(storage: object) -> sql.URL | None:
    if storage is None or isinstance(storage, BaseStorage):
        return None
    try:
        url = sql.make_url(str(storage))
    except (sql.exc.ArgumentError, ValueError):
        url = None
    if url is None or url.get_backend_name() not in ("sqlite", "postgresql"):
        raise InputError("The storage must be a URL: sqlite:///FILE or postgresql://HOST/DATABASE.")
    return url
