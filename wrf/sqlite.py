"""SQLite files: their URLs, and what to say when one is damaged."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import sqlalchemy as sql

from wrf.errors import InputError
from wrf.paths import full_path


def sqlite_url(path: Path) -> str:
    return sql.URL.create("sqlite", database=str(path)).render_as_string()


def file_of(url: str) -> Path | None:
    """The file that a SQLite URL names, or None for a database in memory or any other URL."""
    if not url.startswith("sqlite:///") or url.endswith(("///", ":memory:")):
        return None
    return full_path(str(sql.make_url(url).database))


def is_new(database: Path) -> bool:
    """Whether the database has yet to be made: its file is missing or has no bytes."""
    return not database.exists() or (database.is_file() and not database.stat().st_size)


def absolute_url(url: str) -> str:
    """A SQLite file's URL with an absolute path. Any other URL is returned unchanged."""
    file = file_of(url)
    return sql.make_url(url).set(database=str(file)).render_as_string() if file else url


@contextmanager
def reporting_corrupt_database(database: Path | None) -> Iterator[None]:
    """Turn SQLite's error on a damaged file into one that names the file and says what to do."""
    try:
        yield
    except (sqlite3.Error, sql.exc.DBAPIError) as failure:
        cause = getattr(failure, "orig", failure)
        # Subclasses of DatabaseError report other faults, such as a locked file.
        if type(cause) is not sqlite3.DatabaseError:
            raise
        raise InputError(
            f"{database} is damaged ({cause}). Move it away and run the study's command again, "
            "which rebuilds it."
        ) from None
