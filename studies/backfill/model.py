"""The Gaussian model of strength: an expected value, and a lower bound at any confidence.

The log of strength is a sum of terms: a power law that may bend, each material's departure from
the law, the scatter of batches and of specimens, and changes over time. `wrf.uncertainty` bounds
the high side, so the model is of *weakness*, the negative of the log. Variances are in natural
logarithms, and lengths in standardised inputs. The names of terms and of their columns are stored.
"""

from __future__ import annotations

from dataclasses import dataclass
from itertools import combinations_with_replacement
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from studies.backfill.binder import Binder, is_ingredient
from studies.backfill.changes import Change
from studies.backfill.reading.ages import in_days
from studies.backfill.recipes import Programme
from studies.records.records import Schema
from wrf.parallel import one_blas_thread
from wrf.typing import Floats, Ints, Regressor
from wrf.uncertainty.gaussian import GaussianModel, MixturePrior, margins
from wrf.uncertainty.gaussian_fitting import Observations
from wrf.uncertainty.gaussian_terms import (
    Basis,
    Columns,
    Labels,
    Linear,
    Noise,
    Product,
    Surface,
    Term,
    take,
)

AGE, BINDER, SOLIDS = "age", "binder", "solids"
LAW, DRIFT, JUMP, UNSET = "law", "drift", "jump", "unset"
BATCH, CURING, SPECIMEN = "batch", "curing", "specimen"

USUAL_BATCH_VARIANCE = 0.004
STEP = Term(DRIFT, Linear("fallen"), 0.3**2, log_variance_sd=0)
"""The shift of the batches since each change that the records show clearly, or the user states."""
NEW_GAIN = Term(DRIFT, Product(Linear("new gain"), Linear("uncured")), 0.5, log_variance_sd=0)
"""The shift of young specimens since a clear change in how batches gain strength with age."""
FALL = Term(JUMP, Linear("since"), 1e-5, log_variance_sd=0)
"""A recent fall that is not yet clear. The term stays near zero until it has `fall_prior`."""
_STEP_STARTS = np.array([1, 2, 3, 4, 6, 8, 11, 15, 20, 27, 35, 45, 60, 80])
_SLIDE_STARTS = np.array([12, 25, 50, 100, 200])
"""How many batches ago a sudden fall, or a gradual one, may have begun."""
_CHANCE_OF_A_FALL, _CHANCE_OF_A_FURTHER_SLIDE = 0.004, 0.1
"""The prior chance of each such start; and that of each slide once a fall has been detected."""

_LEAST_SD, _LEAST_OTHER_SD = {AGE: 0.7, BINDER: 0.3, SOLIDS: 0.035}, 0.1
"""Log inputs are divided by at least this, so that the scatter of a plant's meters stays small."""
_EXTRAPOLATION = 1.0
"""How many standard deviations beyond its tested range an input is followed."""
_HALF_CURED_DAYS = 10.0
_MOST_LEVELS, _MOST_SCATTERS, _MOST_PAIRED_INPUTS = 40, 5, 12
_ROWS_AT_ONCE = 4000
_WEAKEST_BASE = 0.02
"""A base's prediction is at least this share of the typical strength, so that it has a log."""


class Measured(NamedTuple):
    """The results that some of the rows to be predicted already have."""

    batches: Ints
    strengths: Floats
    """NaN for a row that is to be predicted from the others of its batch."""
    censoring: Ints


@dataclass(frozen=True)
class StrengthModel:
    scales: Scales
    gaussian: GaussianModel
    typical: float
    """The geometric mean of the records' strengths."""
    base: Base | None
    calibration: float
    """The factor by which the errors on unseen batches ask for the margins to be widened."""
    fall_count: int
    """How many weights `FALL` has."""
    mean_drift: float
    """The weakness that changes over time have added, on average over the records."""
    change: Change | None = None
    change_of_gain: Change | None = None
    step_count: int = 1
    """How many weights `STEP` has, if it is among the terms."""
    pooled: StrengthModel | None = None
    """For a plant's log, the same model fitted without regard to the order of the batches."""

    @property
    def is_smooth(self) -> bool:
        """Whether it can be trusted between the tested doses, where a forest has steps."""
        return self.base is None

    def strengths(
        self, rows: pd.DataFrame, confidences: Floats, measured: Measured | None = None
    ) -> tuple[Floats, Floats]:
        """For the next batch: each row's mean strength, and lower bounds as rows × confidences."""
        prior, columns = self._prior_strengths(rows), self.columns(rows)
        means, bounds = np.empty(len(rows)), np.empty((len(rows), len(confidences)))
        for part in _chunks(measured.batches if measured else np.arange(len(rows))):
            with one_blas_thread():
                if measured is None:
                    forecast = self.gaussian.forecast(take(columns, part), ahead=1)
                else:
                    batches, strengths, censoring = (each[part] for each in measured)
                    weakness = np.log(prior[part] / strengths)
                    new = Observations(take(columns, part), batches, weakness, -censoring)
                    forecast = self.gaussian.conditional_forecast(new, ahead=1)
            medians = prior[part] * np.exp(-forecast.mean)
            below = self.calibration * margins(forecast, self.gaussian.freedom, confidences)
            means[part] = medians * np.exp(forecast.noise_variance / 2)
            bounds[part] = medians[:, None] * np.exp(-below)
        if self.pooled is None:
            return means, bounds
        # A strong spell may end, so recent batches may lower the answer but never raise it.
        pooled_means, pooled_bounds = self.pooled.strengths(rows, confidences, measured)
        return np.minimum(means, pooled_means), np.minimum(bounds, pooled_bounds)

    def at_any_time(self, rows: pd.DataFrame) -> Floats:
        """The mean strength over the whole period of the records, rather than as things are now."""
        if self.pooled:
            return self.pooled.at_any_time(rows)
        columns, factors = self.columns(rows), np.empty(len(rows))
        for part in _chunks(np.arange(len(rows))):
            with one_blas_thread():
                forecast = self.gaussian.forecast(take(columns, part), ahead=1)
            medians = np.exp(-forecast.effects[LAW] - self.mean_drift)
            factors[part] = medians * np.exp(forecast.noise_variance / 2)
        return self._prior_strengths(rows) * factors

    def columns(self, rows: pd.DataFrame) -> Columns:
        """The columns that the terms read, for rows of the next batch."""
        return self.scales.columns(rows) | {
            "since": np.ones((len(rows), self.fall_count)),
            "fallen": np.ones((len(rows), self.step_count)),
            "new gain": np.ones(len(rows)),
            "unset": np.zeros(len(rows)),
        }

    def _prior_strengths(self, rows: pd.DataFrame) -> Floats:
        if self.base is None or rows.empty:
            return np.full(len(rows), self.typical)
        return above_zero(self.base.strengths(rows), self.typical)


@dataclass(frozen=True)
class Base:
    """A forest or another model that replaces the law, where it predicts a programme better."""

    model: Regressor
    programme: Programme

    def strengths(self, rows: pd.DataFrame) -> Floats:
        """Between tested ages, where a forest would jump, this interpolates in the log of age."""
        strengths, age = np.maximum(self.model.predict(rows), 0), self.programme.age
        if age is None:
            return strengths
        ages = np.unique(self.programme.table[age].dropna())
        position = np.interp(np.log1p(rows[age].clip(0)), np.log1p(ages), np.arange(len(ages)))
        share = np.nan_to_num(position % 1)
        if (between := share > 0).any():
            before = position[between].astype(int)
            younger = self.model.predict(rows[between].assign(**{age: ages[before]}))
            older = self.model.predict(rows[between].assign(**{age: ages[before + 1]}))
            strengths[between] = np.maximum(younger + share[between] * (older - younger), 0)
        return strengths


@dataclass(frozen=True)
class Scales:
    """Puts a mix's inputs on standardised log scales, on which log strength is nearly linear."""

    schema: Schema
    binder: Binder | None
    numbers: list[str]
    """The numeric inputs that vary. Those with a role come first, under the role's name."""
    materials: list[list[str]]
    """The columns of each material: the binder's type, other text inputs, then the tailings."""
    levels: list[list[str]]
    """The commonest values of each material."""
    shifts: Floats
    """What is added to each number before its log is taken, or NaN if no log is taken."""
    centre: Floats
    spread: Floats
    limits: Floats

    @classmethod
    def fit(cls, X: pd.DataFrame, programme: Programme, binder: Binder | None) -> Self:
        schema = programme.schema
        varied = [name for name in schema.inputs if X[name].nunique() > 1]
        numeric = [name for name in varied if name not in schema.text_inputs]
        roles = [role for role in _LEAST_SD if schema.roles.get(role) in numeric]
        numbers = roles + [name for name in numeric if name not in schema.roles.values()]
        materials = [[name] for name in varied if name not in [*numeric, *programme.tailings]]
        materials.sort(key=lambda names: not is_ingredient(names[0], schema))
        if programme.tailings:
            materials.append(programme.tailings)
        levels = [list(_labels(X, each).value_counts().index[:_MOST_LEVELS]) for each in materials]

        raw = _raw_numbers(X, numbers, schema, binder)
        shifts = np.array([_shift(*pair) for pair in zip(numbers, raw.T, strict=True)])
        values = _in_logs(raw, shifts)
        centre = np.nanmean(values, axis=0)
        least = [_LEAST_SD.get(name, _LEAST_OTHER_SD) for name in numbers]
        sizes = np.where(np.isnan(shifts), np.abs(centre), 1.0)
        spread = np.maximum(np.nanstd(values, axis=0), sizes * least)
        values = (values - centre) / spread
        low, high = np.nanmin(values, axis=0), np.nanmax(values, axis=0)
        limits = np.array([low - _EXTRAPOLATION, high + _EXTRAPOLATION])
        return cls(schema, binder, numbers, materials, levels, shifts, centre, spread, limits)

    @property
    def roles(self) -> list[str]:
        return [name for name in self.numbers if name in _LEAST_SD]

    @property
    def kinds(self) -> int:
        """How many kinds of binder have their own scatter. They are the first material's levels."""
        count = len(self.levels[0]) if self.levels else 1
        return count if count <= _MOST_SCATTERS else 1

    def columns(self, X: pd.DataFrame) -> Columns:
        raw = _raw_numbers(X, self.numbers, self.schema, self.binder)
        values = ((_in_logs(raw, self.shifts) - self.centre) / self.spread).clip(*self.limits)
        filled, count = np.nan_to_num(values), len(self.roles)
        columns = {
            "one": np.ones(len(X)),
            "law": values[:, :count],
            "others": values[:, count:],
            "roles": filled[:, :count],
            "numbers": filled,
            "recipe": filled[:, [name != AGE for name in self.numbers]],
            "role squares": _products(filled[:, :count], 2),
            "role cubes": _products(filled[:, :count], 3),
            "squares": _products(filled, 2),
        }
        columns |= {f"number {name}": filled[:, [at]] for at, name in enumerate(self.numbers)}
        if AGE in self.numbers:
            columns["uncured"] = uncured(
                np.nan_to_num(raw[:, 0].clip(0), nan=np.exp(self.centre[0]))
            )
        for index, (names, levels) in enumerate(zip(self.materials, self.levels, strict=True)):
            columns[f"material {index}"] = pd.Index(levels).get_indexer(_labels(X, names))
        # A binder that was never tested gets the scatter of all the others together.
        kinds = columns["material 0"] if self.kinds > 1 else np.zeros(len(X))
        for kind in range(self.kinds):
            columns[f"kind {kind}"] = is_kind = ((kinds == kind) | (kinds < 0)).astype(float)
            if AGE in self.numbers:
                columns[f"uncured {kind}"] = is_kind * columns["uncured"]
        return columns


def uncured(days: Floats) -> Floats:
    """Roughly the log of the strength that is still to be gained at an age. It falls to 0."""
    return np.log((days + _HALF_CURED_DAYS) / (days + 1))


def above_zero(predictions: Floats, typical: float) -> Floats:
    return np.maximum(predictions, _WEAKEST_BASE * typical)


def terms_of(scales: Scales, rows: Columns, has_base: bool) -> list[Term]:
    """The terms that do not depend on time. A base stands in place of the law's terms."""
    terms = [Term(LAW, Linear("one"), 1.0, log_variance_sd=0), *_scatter_terms(scales, rows)]
    if not has_base:
        terms += [*_law_terms(scales, rows), *_material_terms(scales, rows)]
    if rows["unset"].any():
        # A mix may fail to set, however strong the law says that it should be.
        terms.append(Term(UNSET, Noise("unset"), 0.1, log_variance_sd=3))
    return terms


def fall_prior(times: Ints, has_fallen: bool) -> tuple[Floats, MixturePrior]:
    """The column of `FALL` and its prior, which has a weight for each way of having lately fallen.

    The column gives the share of each fall that each row has had. The next batch has all of it.
    """
    count = times.max() + 1
    ago = count - times[:, None]
    steps = ago <= _STEP_STARTS[count > 2 * _STEP_STARTS + 1]
    slides = np.maximum(1 - ago / np.unique(np.minimum(_SLIDE_STARTS, count)), 0)
    of_slide = _CHANCE_OF_A_FURTHER_SLIDE if has_fallen else _CHANCE_OF_A_FALL
    chances = np.repeat([_CHANCE_OF_A_FALL, of_slide], [steps.shape[1], slides.shape[1]])
    return np.hstack([steps, slides]), MixturePrior(chances, mean=0.3, sd=0.2, exclusive=True)


def _law_terms(scales: Scales, rows: Columns) -> list[Term]:
    """A power of binder, solids and age, which bends wherever the results ask for that."""

    def surface(key: str, length: float, most: int) -> Basis:
        return Surface.over(rows, {key: length * rows[key].shape[1] ** 0.5}, most, smooth=True)

    count, roles = len(scales.numbers), len(scales.roles)
    straight = [Term(LAW, Linear("law"), 0.25, log_variance_sd=0)]
    if AGE in scales.numbers:
        straight.append(Term(LAW, Linear("uncured"), 0.5, log_variance_sd=0))
    bends = [(_curve(rows, n), 0.005 if n in scales.roles else 0.01) for n in scales.numbers]
    if roles:
        bends += [(Linear("role squares"), 0.001), (Linear("role cubes"), 0.00005)]
    if roles > 1:
        bends.append((surface("roles", 1.2, 60), 0.001))
    if count > roles:
        bends.append((Linear("others"), 0.02))
    if count > max(roles, 1):
        bends += [(surface("numbers", 1.2, 150), 0.02), (surface("recipe", 0.6, 100), 0.005)]
        if count <= _MOST_PAIRED_INPUTS:
            bends.append((Linear("squares"), 0.0005))
    return straight + [Term(LAW, basis, variance, log_variance_sd=2) for basis, variance in bends]


def _material_terms(scales: Scales, rows: Columns) -> list[Term]:
    """Each binder and each tailings has its own law, which is shrunk towards the common one."""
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


def _scatter_terms(scales: Scales, rows: Columns) -> list[Term]:
    """For each kind of binder: what is new in each batch, at each age, and in each specimen."""
    terms = []
    for kind in range(scales.kinds):
        key, young = f"kind {kind}", f"uncured {kind}"
        parts: list[tuple[str, Basis, float, float]] = [
            (BATCH, Linear(key), USUAL_BATCH_VARIANCE, 0.7),
            (SPECIMEN, Noise(key), 0.005, 0.7),
        ]
        if AGE in scales.numbers:
            by_age = Surface.over(rows, {f"number {AGE}": 1.5}, most=14)
            parts += [
                (CURING, Product(Linear(key), by_age), 0.0005, 0.7),
                (f"early {CURING}", Linear(young), 0.0005, 0.7),
                # Young specimens are soft, and in many laboratories scatter far more.
                (f"early {SPECIMEN}", Noise(young), 0.001, 1.5),
            ]
        terms += [
            Term(name, basis, variance, log_variance_sd=sd, memory=0, families=(name, key))
            for name, basis, variance, sd in parts
        ]
    return terms


def _curve(rows: Columns, name: str) -> Basis:
    return Surface.over(rows, {f"number {name}": 1.5}, most=10, smooth=True)


def _raw_numbers(
    X: pd.DataFrame, numbers: list[str], schema: Schema, binder: Binder | None
) -> Floats:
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


def _labels(X: pd.DataFrame, columns: list[str]) -> pd.Series:
    cells = zip(*(X[column].tolist() for column in columns), strict=True)
    return pd.Series(["|".join(map(str, row)) for row in cells], dtype=object)


def _products(values: Floats, degree: int) -> Floats:
    """Every product of `degree` columns, which may repeat."""
    chosen = list(combinations_with_replacement(range(values.shape[1]), degree))
    return values[:, np.array(chosen, dtype=int).reshape(-1, degree)].prod(axis=2)


def _chunks(batches: np.ndarray) -> list[np.ndarray]:
    """The rows' positions, a few thousand at a time, without splitting a batch."""
    order = np.argsort(batches, kind="stable")
    starts = np.searchsorted(batches[order], batches[order][::_ROWS_AT_ONCE])
    return [part for part in np.split(order, np.unique(starts)) if len(part)]
