"""Why one specimen is weaker than another: the terms, and how large each is expected to be.

Variances are in natural logarithms, and lengths in standard units.
"""

from dataclasses import dataclass
from itertools import combinations_with_replacement
from typing import Self

import numpy as np
import pandas as pd

from studies.backfill import policy
from studies.backfill.binder import Binder
from studies.backfill.programme import Programme, in_days, is_ingredient
from studies.records.records import Schema
from wrf.typing import Floats, Ints
from wrf.uncertainty.gaussian import MixturePrior
from wrf.uncertainty.gaussian_terms import (
    Basis,
    Columns,
    Labels,
    Linear,
    Noise,
    Product,
    Surface,
    Term,
)

# JOINED scales: A mix's inputs on the scales on which strength follows them in nearly straight lines.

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


# JOINED causes: Why one specimen is weaker than another: the terms, and how large each is expected to be.
#
# Variances are in natural logarithms, and lengths in standard units.

LAW, DRIFT, JUMP, UNSET = "law", "drift", "jump", "unset"
BATCH, CURING, SPECIMEN = "batch", "curing", "specimen"
USUAL_BATCH_VARIANCE = 0.004

_STEPS_AGO = np.array([1, 2, 3, 4, 6, 8, 11, 15, 20, 27, 35, 45, 60, 80])
_SLIDES_AGO = np.array([12, 25, 50, 100, 200])
FALL = Term(JUMP, Linear("since"), 1e-5, log_variance_sd=0)
"""For the `falls` that need not be clear yet. It is nothing unless one of them has happened."""
STEP = Term(DRIFT, Linear("fallen"), 0.3**2, log_variance_sd=0)
"""For the batches since each change that the records clearly show, or that the user states."""
NEW_GAIN = Term(DRIFT, Product(Linear("new gain"), Linear("uncured")), 0.5, log_variance_sd=0)
"""For the batches since a clear change in how they gain strength with age."""

_MOST_PAIRED = 12


def terms_of(scales: Scales, rows: Columns, has_base: bool) -> list[Term]:
    """With a base, another model has already found the law, and only its errors are left."""
    terms = [Term(LAW, Linear("one"), 1.0, log_variance_sd=0), *_scatter(scales, rows)]
    if not has_base:
        terms += [*_law(scales, rows), *_materials(scales, rows)]
    if rows["unset"].any():
        # A mix may fail to set, however strong the law says that it should be.
        terms.append(Term(UNSET, Noise("unset"), 0.1, log_variance_sd=3))
    return terms


def falls(times: Ints, has_fallen: bool) -> tuple[Floats, MixturePrior]:
    """Rows × the ways in which strength may lately have fallen, and how likely each is.

    It falls at one step, or slides ever further. A row has had some share of each fall, and the
    next batch has all of it. What the log shows as a step may be part of a slide.
    """
    count = times.max() + 1
    ago = count - times[:, None]
    steps = ago <= _STEPS_AGO[count > 2 * _STEPS_AGO + 1]
    slides = np.maximum(1 - ago / np.unique(np.minimum(_SLIDES_AGO, count)), 0)
    of_slide = policy.CHANCE_OF_A_FURTHER_SLIDE if has_fallen else policy.CHANCE_OF_A_FALL
    chances = np.repeat([policy.CHANCE_OF_A_FALL, of_slide], [steps.shape[1], slides.shape[1]])
    return np.hstack([steps, slides]), MixturePrior(chances, mean=0.3, sd=0.2, exclusive=True)


def _curve(rows: Columns, name: str) -> Basis:
    return Surface.over(rows, {f"number {name}": 1.5}, most=10, smooth=True)


def _surface(rows: Columns, key: str, length: float, most: int) -> Basis:
    return Surface.over(rows, {key: length * rows[key].shape[1] ** 0.5}, most, smooth=True)


def _law(scales: Scales, rows: Columns) -> list[Term]:
    """A power of binder, solids and age, which may bend wherever the results ask for that."""
    count, roles = len(scales.numbers), len(scales.roles)
    straight = [Term(LAW, Linear("law"), 0.25, log_variance_sd=0)]
    if AGE in scales.numbers:
        straight.append(Term(LAW, Linear("uncured"), 0.5, log_variance_sd=0))
    bases = [
        (_curve(rows, name), 0.005 if name in scales.roles else 0.01) for name in scales.numbers
    ]
    if roles:
        bases += [(Linear("role squares"), 0.001), (Linear("role cubes"), 0.00005)]
    if roles > 1:
        bases.append((_surface(rows, "roles", 1.2, 60), 0.001))
    if count > roles:
        bases.append((Linear("others"), 0.02))
    if count > max(roles, 1):
        bases.append((_surface(rows, "numbers", 1.2, 150), 0.02))
        bases.append((_surface(rows, "recipe", 0.6, 100), 0.005))
        if count <= _MOST_PAIRED:
            bases.append((Linear("squares"), 0.0005))
    return straight + [Term(LAW, basis, variance, log_variance_sd=2) for basis, variance in bases]


def _materials(scales: Scales, rows: Columns) -> list[Term]:
    """Each binder, and each tailings, has a law of its own, which is much like the others'."""
    bases: list[tuple[Basis, float]] = []
    for index, levels in enumerate(scales.levels):
        labels = Labels(f"material {index}", len(levels))
        bases.append((labels, 0.1))
        if scales.roles:
            bases.append((Product(labels, Linear("roles")), 0.002))
            bases.append((Product(labels, Linear("role squares")), 0.0002))
        for name, variance in ((AGE, 0.01), (BINDER, 0.002)):
            if name in scales.numbers:
                bases.append((Product(labels, _curve(rows, name)), variance))
    return [Term(LAW, basis, variance, log_variance_sd=2) for basis, variance in bases]


def _scatter(scales: Scales, rows: Columns) -> list[Term]:
    """What is new in each batch, at each of its ages, and in each specimen, for each binder."""
    terms = []
    for kind in range(scales.kinds):
        key = f"kind {kind}"
        parts: list[tuple[str, Basis, float]] = [
            (BATCH, Linear(key), USUAL_BATCH_VARIANCE),
            (SPECIMEN, Noise(key), 0.005),
        ]
        if AGE in scales.numbers:
            by_age = Surface.over(rows, {f"number {AGE}": 1.5}, most=14)
            parts.append((CURING, Product(Linear(key), by_age), 0.0005))
            parts.append((f"early {CURING}", Linear(f"uncured {kind}"), 0.0005))
        terms += [
            Term(name, basis, variance, log_variance_sd=0.7, memory=0, families=(name, key))
            for name, basis, variance in parts
        ]
        if AGE in scales.numbers:
            # Young specimens are soft, and in many laboratories scatter far more than cured ones.
            name, young = f"early {SPECIMEN}", Noise(f"uncured {kind}")
            terms.append(
                Term(name, young, 0.001, log_variance_sd=1.5, memory=0, families=(name, key))
            )
    return terms
