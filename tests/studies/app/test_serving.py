"""The real command, and the programs that it starts."""

import re
import socket
import subprocess
import sys
import time
from importlib.util import find_spec
from urllib.parse import urlsplit

import psutil
import pytest
import requests
from driving import answer, assert_whole, free_port
from visiting import Visitor, served

from studies.app.runs import PROGRESS, run_lock
from studies.app.server import MODULES_TO_IMPORT_AHEAD
from studies.app.sites import find_site


def until(condition):
    deadline = time.monotonic() + 300
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.1)
    return found


def test_it_listens_on_loopback_alone_has_a_new_key_each_time_and_can_be_quit(tmp_path):
    with served(tmp_path / "new") as (server, address), served(tmp_path / "new") as (_, second):
        assert re.fullmatch(r"http://127\.0\.0\.1:\d+/[\w-]{32}/", address)
        sockets = psutil.Process(server.pid).net_connections()
        assert {each.laddr.ip for each in sockets if each.status == "LISTEN"} == {"127.0.0.1"}
        assert "Simulated quarry" in requests.get(address).text
        with_other_key = address.replace(urlsplit(address).path, urlsplit(second).path)
        assert requests.get(with_other_key).status_code == 403
        assert requests.get(address, headers={"Host": "site.example"}).status_code == 403
        assert "has stopped" in requests.post(f"{address}stop").text
        assert server.wait(120) == 0


def test_the_first_page_needs_nothing_heavy(pit):
    program = f"""
import pathlib, sys
from studies.app.server import create_app
app = create_app(pathlib.Path({str(pit.home)!r}), "key", None, None)
assert "Pit" in app.test_client().get("/key/", base_url="http://127.0.0.1:1").text
print(*sys.modules)"""
    imported = set(subprocess.check_output([sys.executable, "-c", program], text=True).split())
    assert not imported & {"numpy", "pandas", "sklearn", "matplotlib", "mlflow", "optuna"}


def test_the_modules_that_are_imported_ahead_exist():
    assert all(map(find_spec, MODULES_TO_IMPORT_AHEAD))


def test_a_run_that_another_page_started_shows_here_and_is_offered_again_once_cut_off(pit):
    site = find_site(pit.home, "blasting", "Pit")
    site.remember(PROGRESS, {"step": "Tuning: 3 of 8", "share": 0.3, "trials": "8"})
    with run_lock(site, 0):
        page = pit.post("study", {"trials": "8"})
        assert "Tuning: 3 of 8" in page.text and 'value="0.3"' in page.html
        assert not pit.subprocesses.runs
    page = pit.get("study")
    assert "Resume the run" in page.text and page.values("trials") == ["8"]
    assert "from 1 to" in pit.post("study", {"trials": "0"}).mistakes["trials"]


@pytest.mark.slow
def test_a_run_outlasts_a_reload_and_resumes_after_a_stopped_server(pit):
    settings = pit.folder / "site.toml"
    settings.write_text(f"max-trees = 12\n{settings.read_text()}")
    asked = {"ask": "", "distance": "400", "limit": "5"}
    with served(pit.home) as (server, address):
        site = f"{address}blasting/Pit"
        requests.post(f"{site}/study", {"trials": 40})
        until(lambda: "Tuning" in requests.get(f"{site}/study/progress").json()["step"])
        programs = psutil.Process(server.pid).children(recursive=True)
        for each in programs:
            each.suspend()  # so that the run cannot end before it is stopped
        assert "<progress" in requests.get(f"{site}/study").text
        assert "max charge" in requests.get(f"{site}/ask/charge", asked).text
        server.terminate()
        server.wait(60)
        for each in programs:
            each.resume()
        assert not psutil.wait_procs(programs, 60)[1] or programs[0].status() == "zombie"
    with served(pit.home) as (server, address):
        site = f"{address}blasting/Pit"
        assert "Resume the run" in requests.get(f"{site}/study").text
        requests.post(f"{site}/study", {"trials": 40})
        until(lambda: requests.get(f"{site}/study/progress").json()["is_finished"])
        shown = requests.get(f"{site}/study").text
        assert "up to date" in shown and "site_model" in shown
        result = answer("--trials", 40, "--home", pit.folder)
        assert_whole(result, 40)
        assert result["study"] in shown


@pytest.mark.slow
def test_mlflow_opens_on_the_studys_models_and_stops_with_the_page(home):
    visitor = Visitor(home, "/blasting/~")
    try:
        assert "Starting MLflow" in visitor.post("study/mlflow", {}).text
        link = until(
            lambda: visitor.get("study/mlflow").response.headers["Refresh"].partition("url=")[2]
        )
        assert "/#/experiments/" in link and requests.get(link).ok
        program = visitor.subprocesses.mlflow_servers[home][0]
        programs = psutil.Process(program.pid).children(recursive=True)
    finally:
        visitor.subprocesses.stop_all()
    program.wait(60)
    assert not psutil.wait_procs(programs, 60)[1]


@pytest.mark.slow
def test_a_port_that_is_taken_is_refused_plainly(tmp_path):
    with socket.create_server(("127.0.0.1", port := free_port())):
        command = [sys.executable, "-m", "studies.app", "--no-browser", "--port", str(port)]
        ended = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert ended.returncode and "in use" in ended.stderr and "Traceback" not in ended.stderr
