"""The blast's design: every input but distance, charge and place, in standard form."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from studies.blasting.readings import Logs
from wrf.data.arrays import Floats, Ints
from wrf.uncertainty.gaussian.terms import Columns

_REACH = 0.25
"""How far past its range an input is followed, as a share of that range."""
_PLAUSIBLE = 3.0  # standard deviations of the charge, given the design
_MOST_LEVELS = 40


@dataclass(frozen=True)
class Design:
    """A design goes with a range of charges. Beyond it, the charge acts by the site's law alone."""

    numbers: list[str]
    levels: dict[str, list[str]]
    logged: np.ndarray
    centre: Floats
    spread: Floats
    limits: Floats
    """The lowest and the highest standard value of each number."""
    usual_charge: Floats
    """The line that gives the log charge from the standard values."""
    charge_scatter: float
    by_reading: np.ndarray
    """Which numbers differ between the readings of most blasts."""

    @classmethod
    def fit(cls, logs: Logs, X: pd.DataFrame, blasts: Ints) -> Self:
        varied = [name for name in logs.design if X[name].nunique() > 1]
        numbers = [name for name in varied if name not in logs.schema.text_inputs]
        levels = {
            name: list(X[name].value_counts().index[:_MOST_LEVELS])
            for name in varied
            if name not in numbers
        }
        values = X[numbers].to_numpy(dtype=float)
        logged = ~(values <= 0).any(axis=0)
        values = _in_logs(values, logged)
        centre, spread = np.nanmean(values, axis=0), np.nanstd(values, axis=0)
        values = (values - centre) / spread
        low, high = np.nanmin(values, axis=0), np.nanmax(values, axis=0)
        limits = np.array([low - _REACH * (high - low), high + _REACH * (high - low)])
        inputs, charges = _with_ones(values), logs.shots(X)[:, 1]
        ridge = np.diag(np.append(0, np.ones(len(numbers))))
        line = np.linalg.solve(inputs.T @ inputs + ridge, inputs.T @ charges)
        scatter = float(np.std(charges - inputs @ line))
        by_reading = (X[numbers].groupby(blasts).nunique() > 1).mean().to_numpy() > 0.5
        return cls(numbers, levels, logged, centre, spread, limits, line, scatter, by_reading)

    @property
    def inputs(self) -> list[str]:
        return [*self.numbers, *self.levels]

    def columns(self, X: pd.DataFrame) -> Columns:
        """`design` holds all the numbers, and `design N` the Nth input alone."""
        values = _in_logs(X[self.numbers].to_numpy(dtype=float), self.logged)
        values = ((values - self.centre) / self.spread).clip(*self.limits)
        labels = [pd.Index(known).get_indexer(X[name]) for name, known in self.levels.items()]
        each = [*np.nan_to_num(values.T[:, :, None]), *labels]
        usual = _with_ones(values) @ self.usual_charge
        return {
            **{f"design {index}": column for index, column in enumerate(each)},
            "design": np.nan_to_num(values),
            "designed": X[self.inputs].notna().to_numpy(dtype=bool).any(axis=1),
            "usual charges": np.add.outer(
                usual, _PLAUSIBLE * self.charge_scatter * np.array([-1, 1])
            ),
        }


def _in_logs(values: Floats, logged: np.ndarray) -> Floats:
    return np.where(logged, np.log(np.maximum(values, 1e-300)), values)


def _with_ones(values: Floats) -> Floats:
    return np.column_stack([np.ones(len(values)), np.nan_to_num(values)])
