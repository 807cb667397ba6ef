"""Simulated plants whose strength changes over time, and the bound for their next batch."""

import numpy as np
import pandas as pd
from scipy.signal import lfilter
from scipy.special import ndtr, ndtri

from benchmarks.strength_model.laboratory import (
    AGE,
    BINDER,
    SOLIDS,
    TYPE,
    UCS,
    Laboratory,
    model_of,
)

USUAL = pd.DataFrame({BINDER: [5], SOLIDS: 74, AGE: 28})


def plant_log(batches, fall, rng):
    """One recipe, metered, at 7 and 28 days. The last 15% of the batches are weaker by `fall`."""
    return log_of(stepped(batches, round(0.15 * batches), 1 - fall)[:-1], rng)


def log_of(levels, rng):
    """A batch for each of the `levels`, which are shares of the recipe's usual strength."""
    batches = len(levels)
    cast = {
        "Batch": [f"B{n:04}" for n in range(batches)],
        "Cast date": pd.date_range("2025-01-01", periods=batches).strftime("%Y-%m-%d"),
        BINDER: rng.normal(5, 0.12, batches).round(2),
        SOLIDS: rng.normal(74, 0.7, batches).round(1),
    }
    effects = rng.normal(0, 0.15, batches) + np.log(levels)
    rows = pd.DataFrame(cast).merge(pd.DataFrame({AGE: [7, 28]}), how="cross")
    errors = np.repeat(effects, 2) + rng.normal(0, 0.06, len(rows))
    strengths = Laboratory().median(rows.assign(**{TYPE: "GU"})) * np.exp(errors)
    return rows.assign(**{UCS: strengths.round()})


def stepped(batches, last, level):
    """The level of each batch, and of the next."""
    return np.where(np.arange(batches + 1) >= batches - last, level, 1.0)


def sliding(batches, last, level):
    return np.interp(np.arange(batches + 1), [batches - last, batches], [1, level])


def wandering(batches, rng):
    """By 10% about its mean, with a memory of 50 batches."""
    kept = np.exp(-1 / 50)
    shocks = rng.normal(0, 0.1 * np.sqrt(1 - kept**2), batches + 301)
    return np.exp(lfilter([1], [1, -kept], shocks)[300:])


PLANTS = {
    "steady, 40 batches": lambda rng: stepped(40, 0, 1),
    "steady, 100": lambda rng: stepped(100, 0, 1),
    "steady, 300": lambda rng: stepped(300, 0, 1),
    "35% weaker for the last 6 of 40": lambda rng: stepped(40, 6, 0.65),
    "35% weaker for the last 15 of 100": lambda rng: stepped(100, 15, 0.65),
    "35% weaker for the last 45 of 300": lambda rng: stepped(300, 45, 0.65),
    "35% weaker for the last 3 of 100": lambda rng: stepped(100, 3, 0.65),
    "still falling: 25% over the last 100 of 300": lambda rng: sliding(300, 100, 0.75),
    "still falling: 25% over all 100": lambda rng: sliding(100, 100, 0.75),
    "wandering by 10%, 200": lambda rng: wandering(200, rng),
    "30% stronger for the last 15 of 100, but not the next": lambda rng: np.append(
        stepped(100, 15, 1.3)[:-1], 1
    ),
}


def followed(plant, seed):
    rng = np.random.default_rng(seed)
    *levels, now = plant(rng)
    model = model_of(log_of(levels, rng))
    lower = model.predict(USUAL)["lower"].item()
    median, spread = 640 * now, np.hypot(0.15, 0.06)
    return {
        "covers the next": ndtr(np.log(median / lower) / spread),
        "bound ÷ true bound": lower / median / np.exp(-ndtri(0.95) * spread),
        "announced": any("has fallen" in each or "has risen" in each for each in model.summary()),
    }


def plants(seeds):
    rows = {
        name: pd.DataFrame([followed(plant, seed) for seed in seeds]).mean()
        for name, plant in PLANTS.items()
    }
    return pd.DataFrame(rows).T
