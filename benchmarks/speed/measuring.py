"""Simulated tables of any size, and the clocks."""

import compileall
import os
import shutil
import subprocess
import sys
import time
import tracemalloc
import venv
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

HERE = Path(__file__).parent


@dataclass(frozen=True)
class Bench:
    """What a part of the benchmark is given."""

    folder: Path
    sizes: tuple[int, ...]
    checkout: Path | None
    """Of the release to compare with."""
    real_tables: Path | None = None
    repeats: int = 3

    @cached_property
    def ours(self):
        return _installed(HERE.parents[1], self.folder / "ours")

    @cached_property
    def release(self):
        return _installed(self.checkout, self.folder / "release")

    def both(self):
        return self.ours, self.release


def _installed(checkout, folder):
    """The packages with their bytecode, as pip leaves them."""
    for package in ("wrf", "studies"):
        shutil.copytree(checkout / package, folder / package)
    compileall.compile_dir(folder, quiet=1)
    return folder


def blast_site(rows, seed=11):
    """A simulated site with four readings a blast. It is not the product's own simulation."""
    rng = np.random.default_rng(seed)
    blast = np.arange(rows) // 4
    charge, depth, stemming, powder, effect = rng.random((5, blast[-1] + 1))[:, blast]
    distance, charge = np.exp(rng.uniform(4.3, 6.8, rows)), 20 + 280 * charge
    design = 0.5 * np.tanh(6 * (powder - 0.5)) + 0.3 * depth * stemming + 0.4 * effect
    ppv = 500 * (distance / charge**0.5) ** -1.5 * np.exp(design + rng.normal(0, 0.25, rows))
    columns = {
        "Blast": blast + 1,
        "Distance (m)": distance,
        "Charge per delay (kg)": charge,
        "Hole depth (m)": 5 + 15 * depth,
        "Stemming (m)": 2 + 2 * stemming,
        "Powder factor": 0.3 + 0.6 * powder,
        "Elevation (m)": rng.normal(0, 20, rows),
        "PPV (mm/s)": ppv,
    }
    return pd.DataFrame(columns).round(4)


def without_blasts(rows, seed=11):
    """The same site with every row a blast of its own, and no column that says so."""
    return blast_site(4 * rows, seed).iloc[::4].drop(columns="Blast")


def receptors():
    houses = {"Name": ["farm", "school", "chapel"], "Distance (m)": [300, 450, 600]}
    return pd.DataFrame(houses | {"Limit (mm/s)": [10, 5, 3]})


def backfill_lab(rows, seed=11):
    """A simulated test programme with each mix at four ages."""
    rng = np.random.default_rng(seed)
    mix = np.arange(rows) // 4
    binder, solids = rng.random((2, mix[-1] + 1))[:, mix]
    binder, solids, age = 3 + 9 * binder, 68 + 10 * solids, np.resize([7, 14, 28, 56], rows)
    strength = 0.03 * binder**1.3 * np.log(age) * (solids / 72) ** 4 * rng.lognormal(0, 0.1, rows)
    columns = {"Binder (%)": binder, "Solids (%)": solids, "Age (days)": age, "UCS (MPa)": strength}
    return pd.DataFrame(columns).round(3)


def arrays(rows):
    table = blast_site(rows).to_numpy()
    return table[:, 1:-1], table[:, -1]


def seconds(work, repeats=1):
    """The median time of `work`."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return float(np.median(times))


def peak_mib(work):
    """The most that Python and NumPy allocate for `work`. Tracing is slow, so it is not timed."""
    tracemalloc.start()
    work()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 2**20


# A child's peak memory starts from its parent's size, so a small process must start it.
_STOPWATCH = """
import resource, subprocess, sys, time
start = time.perf_counter()
ended = subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)
if ended.returncode:
    sys.exit(ended.stderr.decode())
seconds, used = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN)
print(seconds, used.ru_utime + used.ru_stime, used.ru_maxrss / 1024)
"""


class Cost(NamedTuple):
    seconds: float
    cpu: float
    mib: float
    """The peak resident memory of its largest process."""


def python(*words, cwd=None, code=None, repeats=1):
    """The median cost of a Python command, which finds our packages in the folder `code`."""
    command = [sys.executable, "-c", _STOPWATCH, sys.executable, *map(str, words)]
    environment = os.environ | ({"PYTHONPATH": str(code)} if code else {})
    runs = [subprocess.check_output(command, cwd=cwd, env=environment) for _ in range(repeats)]
    return Cost(*np.median(np.array([run.split() for run in runs], dtype=float), axis=0))


def mealpy_command():
    """mealpy pins an old NumPy, so it gets an environment of its own."""
    folder = HERE.parents[1] / ".venv-mealpy"
    if not list(folder.glob("lib/*/site-packages/mealpy")):
        venv.create(folder, with_pip=True)
        subprocess.run([folder / "bin/pip", "install", "--quiet", "mealpy"], check=True)
    return [str(folder / "bin/python"), str(HERE / "mealpy_search.py")]
