import os
import re
import subprocess
import sys
from pathlib import Path

import requests
from driving import QUICK

from studies.samples import SHEETS

ROOT = Path(__file__).parents[1]


def test_the_wheel_is_complete_and_runs_in_an_empty_folder(tmp_path):
    site, work = tmp_path / "site", tmp_path / "work"
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--no-build-isolation"]
    subprocess.run([*pip, "--target", site, ROOT], check=True)
    assert (site / "wrf/py.typed").exists() and (site / "studies/py.typed").exists()
    assert list(site.glob("*.dist-info/licenses/LICENSE"))
    assert {path.name for path in site.glob("studies/samples/*.csv")} == set(SHEETS)
    work.mkdir()
    command = [sys.executable, "-X", "utf8", "-m", "studies.backfill", *QUICK, "--folds", "3"]
    shown = subprocess.check_output(command, cwd=work, env={**os.environ, "PYTHONPATH": str(site)})
    assert b"The model that answers" in shown
    assert sorted(path.name for path in work.iterdir()) == ["mlflow.db", "mlruns"]

    command = [site / "bin" / "wrf-studies", "--no-browser"]
    installed = {**os.environ, "PYTHONPATH": str(site)}
    with subprocess.Popen(command, cwd=work, env=installed, stdout=subprocess.PIPE) as server:
        try:
            address = server.stdout.readline().decode().strip()
            page = requests.post(address, {"sample": "quarry"}).text
            assert "Load at most" in page
            files = set(re.findall(r'/(static/[^"]*)"', page))
            assert len(files) == 3 and all(requests.get(address + each).ok for each in files)
        finally:
            server.terminate()
