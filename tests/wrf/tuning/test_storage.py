import sqlite3
from contextlib import closing

import optuna
import pytest

from wrf import InputError
from wrf.sqlite import absolute_url, sqlite_url
from wrf.tracking.database import prepare
from wrf.tuning.storage import Store


@pytest.mark.parametrize("open_it", [Store, prepare])
def test_a_damaged_database_is_named(tmp_path, open_it):
    (tmp_path / "a.db").write_bytes(b"junk" * 99)
    with pytest.raises(InputError, match=r"a\.db is damaged"):
        open_it(sqlite_url(tmp_path / "a.db"))


@pytest.mark.parametrize("open_it", [Store, prepare])
def test_another_programs_database_is_refused(tmp_path, open_it):
    with closing(sqlite3.connect(tmp_path / "a.db")) as connection:
        connection.executescript("CREATE TABLE alembic_version AS SELECT 'theirs' AS version_num")
    with pytest.raises(InputError, match="another"):
        open_it(sqlite_url(tmp_path / "a.db"))


def test_a_sqlite_url_is_made_to_hold_in_any_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    whole = sqlite_url(tmp_path / "a.db")
    assert {absolute_url(url) for url in ("sqlite:///a.db", "sqlite:///~/a.db", whole)} == {whole}
    assert absolute_url("sqlite:///:memory:") == "sqlite:///:memory:"


def run_sql(path, script):
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript(script)


@pytest.mark.parametrize(
    ("starts_as_optunas", "script", "whose"),
    [
        (False, "CREATE TABLE alembic_version AS SELECT 'theirs' AS version_num", "program"),
        (False, "CREATE TABLE blasts AS SELECT 1 AS number", "program"),
        (False, "CREATE TABLE trials AS SELECT 'a cube' AS sample", "program"),
        (True, "UPDATE alembic_version SET version_num = 'v9.0.0.a'", "version of Optuna"),
        (
            True,
            "UPDATE alembic_version SET version_num = 'v1.3.0.a'; DROP TABLE trial_heartbeats",
            "version of Optuna",
        ),
    ],
)
def test_a_refused_database_keeps_its_bytes(tmp_path, starts_as_optunas, script, whose):
    path = tmp_path / "a.db"
    if starts_as_optunas:
        optuna.storages.RDBStorage(sqlite_url(path))
    run_sql(path, script)
    before = path.read_bytes()
    with pytest.raises(InputError, match=f"another {whose}"):
        Store(sqlite_url(path))
    assert path.read_bytes() == before
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize(
    "script",
    [
        "DROP TABLE alembic_version; DROP TABLE trial_values; DELETE FROM version_info",
        "CREATE TABLE notes (text)",
    ],
    ids=["half made", "with a table of the user's"],
)
def test_optunas_own_database_is_opened(tmp_path, script):
    optuna.storages.RDBStorage(sqlite_url(tmp_path / "a.db"))
    run_sql(tmp_path / "a.db", script)
    study = Store(sqlite_url(tmp_path / "a.db")).open_study("ours", {})
    study.optimize(lambda trial: 2.0, 1)
    assert study.best_value == 2
