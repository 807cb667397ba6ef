import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
import sqlalchemy as sql
from driving import CLEAN, answer_of, assert_whole, free_port, runs_of, serving, start

from wrf import InputError
from wrf.tuning.storage import Store

PASSWORD = "s3cr3t-word"


@pytest.fixture
def postgres():
    debian = Path("/usr/lib/postgresql").glob("*/bin/initdb")
    found = shutil.which("initdb") or max(debian, default=None)
    if not found:
        pytest.skip("PostgreSQL is not installed")
    user = "postgres" if os.geteuid() == 0 else None  # it refuses to run as root
    port = free_port()
    with tempfile.TemporaryDirectory() as folder:
        if user:
            shutil.chown(folder, user)

        def run(program, *words):
            command = [Path(found).with_name(program), "-D", "data", *words]
            subprocess.run(command, cwd=folder, user=user, check=True, stdout=subprocess.DEVNULL)

        Path(folder, "password").write_text(PASSWORD)
        run("initdb", "-U", "ana", "--pwfile=password", "--auth=scram-sha-256", "-E", "UTF8")
        run("pg_ctl", "-l", "log", "-o", f"-h 127.0.0.1 -p {port} -k {folder}", "-w", "start")
        yield f"postgresql://ana:{PASSWORD}@127.0.0.1:{port}/postgres"
        run("pg_ctl", "-m", "immediate", "stop")


@pytest.mark.slow
def test_four_workers_share_postgresql_and_a_tracking_server(postgres, tmp_path):
    port, server = free_port(), tmp_path / "server"
    server.mkdir()
    tracking = f"http://ana:{PASSWORD}@127.0.0.1:{port}"
    command = [sys.executable, "-m", "mlflow", "server", "--port", port, "--workers", 1]
    study = ("--data", CLEAN, "--trials", 80, "--max-trees", 12, "--json")
    places = ("--storage", postgres, "--tracking-uri", tracking)
    with serving(command, port, cwd=server), (tmp_path / "notes").open("w") as notes:
        homes = [tmp_path / f"machine {number}" for number in range(4)]
        workers = [start(*study, *places, "--home", home, stderr=notes) for home in homes]
        results = [answer_of(worker) for worker in workers]
        assert all(result["models"] == results[0]["models"] for result in results)
        assert_whole(results[0], 80, postgres, tracking)
        assert not [run for run in runs_of(results[0], tracking) if "superseded" in run.data.tags]
    assert PASSWORD not in str(results)
    for path in tmp_path.rglob("*"):
        assert path.is_dir() or PASSWORD.encode() not in path.read_bytes(), path


def test_another_programs_postgresql_database_gains_no_tables(postgres):
    engine = sql.create_engine(postgres, poolclass=sql.NullPool, isolation_level="AUTOCOMMIT")
    with engine.connect() as connection:
        connection.execute(sql.text("CREATE TABLE blasts (number integer)"))
    with pytest.raises(InputError, match="another program") as refusal:
        Store(postgres)
    assert sql.inspect(engine).get_table_names() == ["blasts"]
    assert PASSWORD not in str(refusal.value)
