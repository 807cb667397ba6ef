"""Mixes for two requirements or a limit on flow, against a known truth; and a schedule's time."""

import subprocess
import sys
import time
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri

from benchmarks.strength_model.laboratory import (
    AGE,
    BINDER,
    LAWS,
    SOLIDS,
    TYPE,
    Laboratory,
    model_of,
)
from benchmarks.strength_model.simulated import DESIGNS, chance_of_reaching, strength_needing
from wrf import InputError

YIELD, SLUMP = "Yield stress (Pa)", "Slump (mm)"
YIELD_SCATTER, _SLUMP_SCATTER = 0.1, 8
_STOPES, _REPEATS = 200, 3


def exponential(rows):
    return 280 * np.exp(0.22 * (rows[SOLIDS] - 74)) * (rows[BINDER] / 5) ** 0.15


def jamming(rows):
    """It grows without limit towards the densest packing, and slag thins it."""
    thinned = np.where(rows[TYPE] == "Slag", 0.85, 1)
    return 280 * thinned * (10 / (84 - rows[SOLIDS])) ** 2 * (1 + 0.02 * (rows[BINDER] - 5))


def _slump(yield_stress):
    return 300 - 100 * np.sqrt(yield_stress / 280)


def with_flow(sheet, flow, rng):
    """One reading of each mix."""
    mixes = sheet.drop_duplicates("Mix ID")
    readings = {
        YIELD: (flow(mixes) * rng.lognormal(0, YIELD_SCATTER, len(mixes))).round(),
        SLUMP: (_slump(flow(mixes)) + rng.normal(0, _SLUMP_SCATTER, len(mixes))).round(),
    }
    return sheet.merge(mixes[["Mix ID"]].assign(**readings))


def two_requirements(law, seed):
    """The one that governs needs 3.5% to 8% of binder, and the other up to a fifth less."""
    rng, lab = np.random.default_rng(seed), Laboratory(law)
    model = model_of(lab.sheet(DESIGNS["24 mixes"], rng))
    settings = {TYPE: rng.choice(["GU", "Slag"]), SOLIDS: rng.choice([72, 74, 76, 78])}
    need, ages = rng.uniform(3.5, 8), [7, rng.choice([28, 56])]
    needs = rng.permutation([need, need * rng.uniform(0.8, 1)])
    asked = [pd.DataFrame([settings | {AGE: age}]) for age in ages]
    strengths = [strength_needing(lab, *each) for each in zip(asked, needs, strict=True)]
    try:
        binder = model.mixes(strengths, ages, settings=settings).table.at[0, BINDER]
    except InputError:
        return {"refused": 1.0}
    reach = [
        chance_of_reaching(lab, rows.assign(**{BINDER: binder}), strength).item()
        for rows, strength in zip(asked, strengths, strict=True)
    ]
    return {
        "cylinders, governing": reach[needs.argmax()],
        "cylinders, the other": reach[needs.argmin()],
        "binder ÷ true need": binder / need,
        "refused": 0.0,
    }


def pumped(law, seed, limit=YIELD):
    """The limit truly allows 71.5% to 77.5% of solids, and the search is free to choose them."""
    rng, lab = np.random.default_rng(seed), Laboratory(law)
    flow = (exponential, jamming)[seed % 2]
    model = model_of(with_flow(lab.sheet(DESIGNS["24 mixes"], rng), flow, rng))
    kind, need = rng.choice(["GU", "Slag"]), rng.uniform(3.5, 8)
    best = pd.DataFrame([{TYPE: kind, BINDER: need, SOLIDS: rng.uniform(71.5, 77.5), AGE: 28}])
    strength, stress = strength_needing(lab, best, need), flow(best).item()
    most = stress * np.exp(ndtri(0.95) * YIELD_SCATTER)
    least = _slump(stress) - ndtri(0.95) * _SLUMP_SCATTER
    asked = {"max_yield_stress": most} if limit == YIELD else {"min_slump": least}
    try:
        mix = model.mixes(strength, 28, settings={TYPE: kind}, **asked).table.head(1)
    except InputError:
        return {"refused": 1.0}
    scores = {
        YIELD: np.log(most / flow(mix).item()) / YIELD_SCATTER,
        SLUMP: (_slump(flow(mix).item()) - least) / _SLUMP_SCATTER,
    }
    return {
        "cylinders, governing": chance_of_reaching(lab, mix, strength).item(),
        "batches that pump": ndtr(scores[limit]),
        "binder ÷ true need": mix.at[0, BINDER] / need,
        "refused": 0.0,
    }


CASES = {
    "two requirements": two_requirements,
    "yield stress": pumped,
    "slump": lambda law, seed: pumped(law, seed, SLUMP),
}


def requirements(seeds):
    """The laws take turns."""
    laws = list(LAWS.values())
    rows = {
        case: pd.DataFrame([ask(laws[seed % len(laws)], seed) for seed in seeds]).mean()
        for case, ask in CASES.items()
    }
    return pd.DataFrame(rows).T


def stopes(count, rng):
    """No two ask the same: each has its own two strengths and its own limit on yield stress."""
    names = pd.DataFrame({"Stope": [f"S{number}" for number in range(count)]})
    names["Tonnes"] = rng.integers(20, 300, count) * 100
    names["Max yield stress (Pa)"] = rng.uniform(220, 600, count).round(1)
    early = {"Strength (kPa)": rng.uniform(150, 400, count), AGE: rng.choice([7, 10, 14], count)}
    late = {"Strength (kPa)": rng.uniform(400, 1100, count), AGE: rng.choice([21, 28, 56], count)}
    return pd.concat([names.assign(**early), names.assign(**late)]).sort_index().round(1)


def schedule(seeds):
    """The median time of each command, from start to end."""
    rng, program = np.random.default_rng(seeds[0]), [sys.executable, "-m", "studies.backfill"]
    one = "--strength 800 --age 28"
    commands = {"one mix": one, f"{_STOPES} stopes": "--stopes stopes.csv --output schedule.csv"}
    with TemporaryDirectory() as folder:

        def seconds(words):
            start = time.perf_counter()
            subprocess.run([*program, *words.split()], cwd=folder, check=True, capture_output=True)
            return time.perf_counter() - start

        sheet = with_flow(Laboratory().sheet(DESIGNS["24 mixes"], rng), exponential, rng)
        sheet.to_csv(f"{folder}/lab.csv", index=False)
        stopes(_STOPES, rng).to_csv(f"{folder}/stopes.csv", index=False)
        seconds("--data lab.csv --trials 2 --max-trees 5")
        times = [{n: seconds(f"mix {w}") for n, w in commands.items()} for _ in range(_REPEATS)]
    table = pd.DataFrame(times).median().to_frame("seconds")
    return table.assign(**{"÷ one mix": table["seconds"] / table.at["one mix", "seconds"]})
