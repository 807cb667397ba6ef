"""Simulated laboratories, whose true strength is known. Only the first law is the model's own."""

from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import product

import numpy as np
import pandas as pd

from studies.backfill import STUDY
from studies.backfill.predictor import BackfillPredictor
from studies.records.reading import read_records

TYPE, BINDER, SOLIDS, AGE, UCS = (
    "Binder type",
    "Binder (%)",
    "Solids (%)",
    "Age (days)",
    "UCS (kPa)",
)
AGES = (7, 14, 28, 56)


def _cured(age, slag):
    half = np.where(slag, 22, 6)
    return age / (half + age) * (half + 28) / 28


def power(binder, solids, age, slag):
    return 640 * 1.25**slag * (binder / 5) ** 1.5 * np.exp(0.09 * (solids - 74)) * _cured(age, slag)


def threshold(binder, solids, age, slag):
    gain = 1 + np.where(slag, 0.45, 0.3) * np.log(age / 28)
    return 190 * (binder - np.where(slag, 2.0, 1.5)) * (1 + 0.08 * (solids - 74)) * gain


def saturating(binder, solids, age, slag):
    cured = 1 - np.exp(-((age / np.where(slag, 20, 8)) ** 0.8))
    return 1700 * binder**3 / (binder**3 + (6 - 0.15 * (solids - 74)) ** 3) * cured


def abrams(binder, solids, age, slag):
    water_to_binder = (100 / solids - 1) / (binder / 100)
    return 3500 * np.exp(-0.23 * water_to_binder * (28 / age) ** np.where(slag, 0.25, 0.15))


def sulphate(binder, solids, age, slag):
    """Lean Portland mixes weaken after four weeks, and the thickest paste compacts badly."""
    attack = np.where(slag, 0, 1.2 / binder) * np.maximum(np.log(age / 28), 0)
    return power(binder, solids, age, slag) * np.exp(-attack - 0.008 * (solids - 74) ** 2)


LAWS = {law.__name__: law for law in (power, threshold, saturating, abrams, sulphate)}


@dataclass(frozen=True)
class Laboratory:
    law: Callable = power
    scatter: dict = field(default_factory=lambda: {"GU": 1.0, "Slag": 1.0})
    """For each binder, the multiple of a log scatter of 0.04 by mix and 0.06 by cylinder."""

    def median(self, rows):
        return self.law(rows[BINDER], rows[SOLIDS], rows[AGE], rows[TYPE] == "Slag")

    def spread(self, rows):
        return rows[TYPE].map(self.scatter) * np.hypot(0.04, 0.06)

    def sheet(self, mixes: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame:
        """Three cylinders of each mix at each age."""
        mixes = mixes.assign(**{"Mix ID": [f"M{n:03}" for n in range(len(mixes))]})
        rows = mixes.merge(pd.DataFrame({AGE: np.repeat(AGES, 3)}), how="cross")
        errors = np.repeat(rng.normal(0, 0.04, len(mixes)), 12) + rng.normal(0, 0.06, len(rows))
        strengths = self.median(rows) * np.exp(errors * rows[TYPE].map(self.scatter))
        return rows.assign(**{UCS: strengths.round()})


def grid(types, binders, solids) -> pd.DataFrame:
    return pd.DataFrame(product(types, binders, solids), columns=[TYPE, BINDER, SOLIDS])


def model_of(sheet: pd.DataFrame) -> BackfillPredictor:
    return STUDY.field().predictor(read_records(sheet, STUDY.layout))
