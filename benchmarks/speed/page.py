"""The page against the commands that it calls, on the simulated samples."""

import os
import subprocess
import sys
import time
from contextlib import contextmanager
from functools import partial

import numpy as np
import requests

from benchmarks.speed.measuring import python, seconds
from studies.app.sites import SAMPLES

_NEED = "--strength 800 --age 28"
_COMMANDS = {
    ("quarry", "charge"): "ppv charge --distance 200,300,400,500,600 --limit 5",
    ("quarry", "plan"): "ppv plan --at 451000,5620000",
    ("quarry", "check"): "ppv check --from 2026-03-01 --to 2026-03-31",
    ("laboratory", "mix"): f"backfill mix {_NEED} --max-yield-stress 300",
    ("laboratory", "day"): "backfill days --strength 600 --set binder=6.5 --set solids=74",
    ("laboratory", "stopes"): "backfill mix --stopes stopes/simulated-stopes.csv",
    ("laboratory", "next"): f"backfill next {_NEED} --count 4",
    ("plant", "plant"): "backfill check --strength 330 --age 28",
}


@contextmanager
def _served(home, code):
    command = [sys.executable, "-m", "studies.app", "--no-browser"]
    environment, pipes = os.environ | {"PYTHONPATH": str(code)}, {"stdout": subprocess.PIPE}
    with subprocess.Popen(command, cwd=home, env=environment, text=True, **pipes) as server:
        try:
            yield server.stdout.readline().strip()
        finally:
            server.terminate()


def _first_page(home, code):
    start = time.perf_counter()
    with _served(home, code) as address:
        for path in ("", "static/page.css", "static/page.js"):
            requests.get(address + path).raise_for_status()
        return time.perf_counter() - start


def _ask(address, typed):
    assert "Print this answer" in requests.post(address, typed).text


def _row(what, ours, theirs):
    return {"what": what, "the page (s)": ours, "against (s)": theirs, "ratio": ours / theirs}


def page(bench):
    """The first page against `import mlflow`, and each question against its command."""
    (home := bench.folder / "sites").mkdir()
    code, repeats = bench.ours, bench.repeats
    first = np.median([_first_page(home, code) for _ in range(repeats)])
    yield _row("the first page", first, python("-c", "import mlflow", repeats=repeats).seconds)
    with _served(home, code) as address:
        for (name, question), command in _COMMANDS.items():
            sample, folder = SAMPLES[name], home / SAMPLES[name].name
            requests.post(address, {"sample": name})  # the first answer fits the model for both
            typed = sample.form_values.get(question, {"stopes": folder / command.split()[-1]})
            ask = partial(_ask, f"{address}{sample.field}/{sample.name}/ask/{question}", typed)
            words = f"studies.{command}".split()
            printed = python("-m", *words, cwd=folder, code=code, repeats=repeats)
            yield _row(f"{name}: {question}", seconds(ask, repeats), printed.seconds)
