"""A mix's inputs on the scales on which strength follows them in nearly straight lines."""

from dataclasses import dataclass
from itertools import combinations_with_replacement
from typing import Self

import numpy as np
import pandas as pd

from studies.backfill.ages import in_days
from studies.backfill.binder import Binder
from studies.backfill.programme import Programme, is_ingredient
from studies.records.model import Schema
from wrf.data.arrays import Floats
from wrf.uncertainty.gaussian.terms import Columns

AGE, BINDER, SOLIDS = "age", "binder", "solids"

_LEAST_SPREAD = {AGE: 0.7, BINDER: 0.3, SOLIDS: 0.035}
"""In logarithms. A plant's metering is then a small step, however little the recipe varies."""
_LEAST_OTHER_SPREAD = 0.1
_HALF_CURED_DAYS = 10.0
_MOST_LEVELS, _MOST_SCATTERS = 40, 5
_REACH = 1.0
"""How far past its range an input is followed, in standard units."""


@dataclass(frozen=True)
class Scales:
    schema: Schema
    binder: Binder | None
    numbers: list[str]
    """Those with a role go by its name, and come first."""
    materials: list[list[str]]
    """Each text input, the binder's type first; then the columns that identify the tailings."""
    levels: list[list[str]]
    shifts: Floats
    """What is added to each number before its logarithm is taken, or NaN if none is."""
    centre: Floats
    spread: Floats
    limits: Floats

    @classmethod
    def fit(cls, X: pd.DataFrame, programme: Programme, binder: Binder | None) -> Self:
        schema = programme.schema
        varied = [name for name in schema.inputs if X[name].nunique() > 1]
        numeric = [name for name in varied if name not in schema.text_inputs]
        roles = [role for role in _LEAST_SPREAD if schema.roles.get(role) in numeric]
        numbers = roles + [name for name in numeric if name not in schema.roles.values()]
        materials = [[name] for name in varied if name not in [*numeric, *programme.tailings]]
        materials.sort(key=lambda names: not is_ingredient(names[0], schema))
        if programme.tailings:
            materials.append(programme.tailings)
        levels = [list(_names(X, each).value_counts().index[:_MOST_LEVELS]) for each in materials]

        raw = _raw(X, numbers, schema, binder)
        shifts = np.array([_shift(*pair) for pair in zip(numbers, raw.T, strict=True)])
        values = _in_logs(raw, shifts)
        centre = np.nanmean(values, axis=0)
        least = [_LEAST_SPREAD.get(name, _LEAST_OTHER_SPREAD) for name in numbers]
        sizes = np.where(np.isnan(shifts), np.abs(centre), 1.0)
        spread = np.maximum(np.nanstd(values, axis=0), sizes * least)
        values = (values - centre) / spread
        limits = np.array([np.nanmin(values, axis=0) - _REACH, np.nanmax(values, axis=0) + _REACH])
        return cls(schema, binder, numbers, materials, levels, shifts, centre, spread, limits)

    @property
    def roles(self) -> list[str]:
        return [name for name in self.numbers if name in _LEAST_SPREAD]

    @property
    def kinds(self) -> int:
        """How many binders have a scatter of their own. They are the first material's levels."""
        count = len(self.levels[0]) if self.levels else 1
        return count if count <= _MOST_SCATTERS else 1

    def columns(self, X: pd.DataFrame) -> Columns:
        raw = _raw(X, self.numbers, self.schema, self.binder)
        values = ((_in_logs(raw, self.shifts) - self.centre) / self.spread).clip(*self.limits)
        known, count = np.nan_to_num(values), len(self.roles)
        of_recipe = [name != AGE for name in self.numbers]
        columns = {
            "one": np.ones(len(X)),
            "law": values[:, :count],
            "others": values[:, count:],
            "roles": known[:, :count],
            "numbers": known,
            "recipe": known[:, of_recipe],
            "role squares": _products(known[:, :count], 2),
            "role cubes": _products(known[:, :count], 3),
            "squares": _products(known, 2),
        }
        columns |= {f"number {name}": known[:, [at]] for at, name in enumerate(self.numbers)}
        if AGE in self.numbers:
            days = np.nan_to_num(raw[:, 0].clip(0), nan=np.exp(self.centre[0]))
            columns["uncured"] = uncured(days)
        for index, (names, levels) in enumerate(zip(self.materials, self.levels, strict=True)):
            columns[f"material {index}"] = pd.Index(levels).get_indexer(_names(X, names))
        # A binder that was never tested has the scatter of all the others together.
        labels = columns["material 0"] if self.kinds > 1 else np.zeros(len(X))
        for kind in range(self.kinds):
            columns[f"kind {kind}"] = is_kind = ((labels == kind) | (labels < 0)).astype(float)
            if AGE in self.numbers:
                columns[f"uncured {kind}"] = is_kind * columns["uncured"]
        return columns


def uncured(days: Floats) -> Floats:
    """It falls to 0 with age, much as the log of the strength that is still to be gained does."""
    return np.log((days + _HALF_CURED_DAYS) / (days + 1))


def _raw(X: pd.DataFrame, numbers: list[str], schema: Schema, binder: Binder | None) -> Floats:
    raw = X[[schema.roles.get(name, name) for name in numbers]].to_numpy(dtype=float, copy=True)
    if AGE in numbers:
        raw[:, 0] = in_days(raw[:, 0], schema)
    if binder and BINDER in numbers:
        raw[:, numbers.index(BINDER)] = binder.amounts(X)
    return raw


def _shift(name: str, values: Floats) -> float:
    least = np.nanmin(values)
    if name == AGE:
        return 1.0
    if least > 0:
        return 0.0
    # A mix with no binder still has a little strength.
    return values[values > 0].min() / 2 if name == BINDER and least == 0 else np.nan


def _in_logs(raw: Floats, shifts: Floats) -> Floats:
    return np.where(np.isnan(shifts), raw, np.log(np.maximum(raw + shifts, 1e-300)))


def _names(X: pd.DataFrame, columns: list[str]) -> pd.Series:
    cells = zip(*(X[column].tolist() for column in columns), strict=True)
    return pd.Series(["|".join(map(str, row)) for row in cells], dtype=object)


def _products(values: Floats, degree: int) -> Floats:
    """Every product of so many of the columns."""
    chosen = list(combinations_with_replacement(range(values.shape[1]), degree))
    return values[:, np.array(chosen, dtype=int).reshape(-1, degree)].prod(axis=2)
