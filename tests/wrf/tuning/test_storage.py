import sqlite3
from contextlib import closing

import pytest

from wrf import InputError
from wrf.databases.sqlite import absolute_url, sqlite_url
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
