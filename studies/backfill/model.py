"""The Gaussian model of strength: an expected value, and a lower bound at any confidence.

The log of strength is a sum of terms: a power law that may bend, each material's departure from the
law, the scatter of batches and of specimens, and changes over time. `wrf.uncertainty` gives upper
bounds, so the model is of *weakness*, the negative of the log of strength. Variances are of natural
logarithms, and length scales in standardised inputs. A *role* is the age, the binder or the solids.
A *margin* is the distance, in logs, from the median to a bound.

Saved models hold the names of the terms, and of the columns that the terms read, so those names
cannot change. `Scales.columns` and `StrengthModel.columns` say what each column holds.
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
from wrf.uncertainty import gaussian_terms
from wrf.uncertainty.gaussian import GaussianModel, margins
from wrf.uncertainty.gaussian_fitting import Observations
from wrf.uncertainty.gaussian_terms import Basis, Columns, Linear, Noise, Product, Surface, Term

AGE, BINDER, SOLIDS = "age", "binder", "solids"
# The names of the terms: the law, clear changes over time, a recent fall that is not yet clear,
# the failure of a mix to set, and the three sources of scatter.
LAW, DRIFT, JUMP, UNSET = "law", "drift", "jump", "unset"
BATCH, CURING, SPECIMEN = "batch", "curing", "specimen"

USUAL_BATCH_VARIANCE = 0.004
"""The prior variance of log strength between batches of one recipe: an sd of about 6%."""

_MIN_SD_BY_ROLE = {AGE: 0.7, BINDER: 0.3, SOLIDS: 0.035}
"""Role → the least sd by which its log is standardised, so that the scatter of a plant's meters is
not magnified."""
_MIN_OTHER_SD = 0.1
"""The same minimum, for an input that has no role."""
_EXTRAPOLATION_SDS = 1.0
"""Inputs are clipped at this many standard deviations beyond their tested range."""
_HALF_CURED_DAYS = 10.0
"""The time scale of `uncured`: fill has about half its final strength at this age."""
_MAX_LEVELS = 40
"""Only this many of a material's commonest values get their own departure from the law."""
_MAX_SCATTER_GROUPS = 5
"""If the first material, usually the binder's type, has more levels, they share one scatter."""
_MAX_PAIRED_INPUTS = 12
"""With more numeric inputs than this, the law omits their pairwise products."""
_ROWS_AT_ONCE = 4000
"""About this many rows are predicted together, to limit the memory that is used."""
_MIN_BASELINE_FRACTION = 0.02
"""A baseline's prediction is raised to this fraction of the typical strength, to have a log."""


class Measured(NamedTuple):
    """The results that some of the rows to be predicted already have. Arrays cover all the rows."""

    batches: Ints
    strengths: Floats
    """NaN for a row that is to be predicted from the others of its batch."""
    censoring: Ints
    """−1 where the true strength is below the result, +1 where it is above, and otherwise 0."""


@dataclass(frozen=True)
class StrengthModel:
    """A fitted model of strength, without the safety rules of `policy`."""

    scales: Scales
    gaussian: GaussianModel
    typical: float
    """The geometric mean of the records' strengths."""
    base: FittedBaseline | None
    """The model that replaces the power law, if any. `gaussian` then describes its errors."""
    calibration: float
    """The factor by which the margins are widened, to match the errors on unseen batches."""
    fall_count: int
    """How many possible recent falls the `JUMP` term weighs."""
    mean_drift: float
    """The mean, over the records, of the weakness that the `DRIFT` terms add."""
    change: Change | None = None
    """The latest clear change of strength over time."""
    change_of_gain: Change | None = None
    """The latest clear change in how much strength batches gain with age."""
    step_count: int = 1
    """How many clear steps in time the model has."""
    pooled: StrengthModel | None = None
    """For a plant's log, the model fitted to the batches in random order. It has steps only at the
    changes that the user declared, and at the clear ones before the last of those."""

    @property
    def is_smooth(self) -> bool:
        """Whether the model can be trusted between the tested doses, where a forest has steps."""
        return self.base is None

    def strengths(
        self, rows: pd.DataFrame, confidences: Floats, measured: Measured | None = None
    ) -> tuple[Floats, Floats]:
        """For the next batch: each row's mean strength, and lower bounds as rows × confidences."""
        prior_strengths, columns = self._prior_strengths(rows), self.columns(rows)
        means, bounds = np.empty(len(rows)), np.empty((len(rows), len(confidences)))
        for chunk in _chunks(measured.batches if measured else np.arange(len(rows))):
            chunk_columns = gaussian_terms.take(columns, chunk)
            with one_blas_thread():
                if measured is None:
                    forecast = self.gaussian.forecast(chunk_columns, ahead=1)
                else:
                    batches, strengths, censoring = (each[chunk] for each in measured)
                    weakness = np.log(prior_strengths[chunk] / strengths)
                    observations = Observations(chunk_columns, batches, weakness, -censoring)
                    forecast = self.gaussian.conditional_forecast(observations, ahead=1)
            medians = prior_strengths[chunk] * np.exp(-forecast.mean)
            log_margins = self.calibration * margins(forecast, self.gaussian.freedom, confidences)
            means[chunk] = medians * np.exp(forecast.noise_variance / 2)
            bounds[chunk] = medians[:, None] * np.exp(-log_margins)
        if self.pooled is None:
            return means, bounds
        # A run of strong batches may end, so recent ones may lower the answer but never raise it.
        pooled_means, pooled_bounds = self.pooled.strengths(rows, confidences, measured)
        return np.minimum(means, pooled_means), np.minimum(bounds, pooled_bounds)

    def means_over_time(self, rows: pd.DataFrame) -> Floats:
        """The mean strength over the whole period of the records, rather than as things are now."""
        if self.pooled:
            return self.pooled.means_over_time(rows)
        columns, factors = self.columns(rows), np.empty(len(rows))
        for chunk in _chunks(np.arange(len(rows))):
            with one_blas_thread():
                forecast = self.gaussian.forecast(gaussian_terms.take(columns, chunk), ahead=1)
            median_factors = np.exp(-forecast.effects[LAW] - self.mean_drift)
            factors[chunk] = median_factors * np.exp(forecast.noise_variance / 2)
        return self._prior_strengths(rows) * factors

    def columns(self, rows: pd.DataFrame) -> Columns:
        """The columns that the terms read, for rows of the next batch.

        `since` is the fraction of each possible recent fall that has happened. `fallen` marks the
        rows after each clear step, whether a fall or a rise, and `new gain` those after a change of
        gain. The next batch comes after all of these. `unset` marks a specimen too weak to test.
        """
        return self.scales.columns(rows) | {
            "since": np.ones((len(rows), self.fall_count)),
            "fallen": np.ones((len(rows), self.step_count)),
            "new gain": np.ones(len(rows)),
            "unset": np.zeros(len(rows)),
        }

    def _prior_strengths(self, rows: pd.DataFrame) -> Floats:
        """Each row's strength at a weakness of 0: the typical one, or the baseline's prediction."""
        if self.base is None or rows.empty:
            return np.full(len(rows), self.typical)
        return clip_baseline(self.base.strengths(rows), self.typical)


@dataclass(frozen=True)
class FittedBaseline:
    """Another fitted model, such as a forest, whose predictions replace the power law.

    A run uses one if it predicts the records better than the law does.
    """

    model: Regressor
    programme: Programme
    """The mixes and ages that were tested."""

    def strengths(self, rows: pd.DataFrame) -> Floats:
        """Between tested ages, where a forest would jump, this interpolates in the log of age."""
        strengths, age_column = np.maximum(self.model.predict(rows), 0), self.programme.age
        if age_column is None:
            return strengths
        ages = np.unique(self.programme.table[age_column].dropna())
        # A position of 1.5 is halfway from `ages[1]` to `ages[2]`.
        log_ages = np.log1p(rows[age_column].clip(0))
        positions = np.interp(log_ages, np.log1p(ages), np.arange(len(ages)))
        fractions = np.nan_to_num(positions % 1)
        is_between = fractions > 0
        if is_between.any():
            lower = positions[is_between].astype(int)
            younger = self.model.predict(rows[is_between].assign(**{age_column: ages[lower]}))
            older = self.model.predict(rows[is_between].assign(**{age_column: ages[lower + 1]}))
            interpolated = younger + fractions[is_between] * (older - younger)
            strengths[is_between] = np.maximum(interpolated, 0)
        return strengths


@dataclass(frozen=True)
class Scales:
    """Puts a mix's inputs on standardised log scales, on which log strength is nearly linear."""

    schema: Schema
    binder: Binder | None
    numbers: list[str]
    """The names of the numeric inputs that vary. Those with a role come first, under the role's
    name, and the age is the first of all."""
    materials: list[list[str]]
    """The columns of each material: the binder's type, other text inputs, then the tailings."""
    levels: list[list[str]]
    """The commonest values of each material, with its columns' cells joined by `|`."""
    shifts: Floats
    """What is added to each numeric input before its log is taken, or NaN if no log is taken."""
    means: Floats
    sds: Floats
    """`means` and `sds` standardise each numeric input, after any log is taken."""
    limits: Floats
    """Two rows: the lowest and the highest standardised value, to which inputs are clipped."""

    @classmethod
    def fit(cls, X: pd.DataFrame, programme: Programme, binder: Binder | None) -> Self:
        schema = programme.schema
        varied = [name for name in schema.inputs if X[name].nunique() > 1]
        numeric = [name for name in varied if name not in schema.text_inputs]
        roles = [role for role in _MIN_SD_BY_ROLE if schema.roles.get(role) in numeric]
        numbers = roles + [name for name in numeric if name not in schema.roles.values()]
        materials = [[name] for name in varied if name not in [*numeric, *programme.tailings]]
        materials.sort(key=lambda names: not is_ingredient(names[0], schema))
        if programme.tailings:
            materials.append(programme.tailings)
        label_counts = [_joined_labels(X, names).value_counts() for names in materials]
        levels = [list(counts.index[:_MAX_LEVELS]) for counts in label_counts]

        raw = _raw_numbers(X, numbers, schema, binder)
        shifts = np.array([_log_shift(*pair) for pair in zip(numbers, raw.T, strict=True)])
        values = _in_logs(raw, shifts)
        means = np.nanmean(values, axis=0)
        min_sds = [_MIN_SD_BY_ROLE.get(name, _MIN_OTHER_SD) for name in numbers]
        # Where no log is taken, the least sd is a fraction of the mean.
        magnitudes = np.where(np.isnan(shifts), np.abs(means), 1.0)
        sds = np.maximum(np.nanstd(values, axis=0), magnitudes * min_sds)
        values = (values - means) / sds
        low, high = np.nanmin(values, axis=0), np.nanmax(values, axis=0)
        limits = np.array([low - _EXTRAPOLATION_SDS, high + _EXTRAPOLATION_SDS])
        return cls(schema, binder, numbers, materials, levels, shifts, means, sds, limits)

    @property
    def roles(self) -> list[str]:
        return [name for name in self.numbers if name in _MIN_SD_BY_ROLE]

    @property
    def scatter_group_count(self) -> int:
        """How many groups of rows have a separate scatter: the first material's levels, if few."""
        count = len(self.levels[0]) if self.levels else 1
        return count if count <= _MAX_SCATTER_GROUPS else 1

    def columns(self, X: pd.DataFrame) -> Columns:
        """The columns that the terms read.

        `law` holds the standardised inputs that have a role, and `others` the rest, with NaN where
        a value is missing. `roles` (the inputs with a role), `numbers` (all numeric inputs) and
        `recipe` (all but the age) have 0 there instead. `number NAME` holds one input. `squares`,
        `role squares` and `role cubes` hold all products of two or three. `one` is the constant.

        `material N` holds the index of each row's level, or −1, and `kind N` marks the rows of one
        scatter group. `uncured` is that function of the age, and `uncured N` is 0 outside a group.
        """
        raw = _raw_numbers(X, self.numbers, self.schema, self.binder)
        values = ((_in_logs(raw, self.shifts) - self.means) / self.sds).clip(*self.limits)
        filled, role_count = np.nan_to_num(values), len(self.roles)
        columns = {
            "one": np.ones(len(X)),
            "law": values[:, :role_count],
            "others": values[:, role_count:],
            "roles": filled[:, :role_count],
            "numbers": filled,
            "recipe": filled[:, [name != AGE for name in self.numbers]],
            "role squares": _products(filled[:, :role_count], 2),
            "role cubes": _products(filled[:, :role_count], 3),
            "squares": _products(filled, 2),
        }
        for position, name in enumerate(self.numbers):
            columns[f"number {name}"] = filled[:, [position]]
        if AGE in self.numbers:
            days = np.nan_to_num(raw[:, 0].clip(0), nan=np.exp(self.means[0]))
            columns["uncured"] = uncured(days)
        for index, (names, levels) in enumerate(zip(self.materials, self.levels, strict=True)):
            columns[f"material {index}"] = pd.Index(levels).get_indexer(_joined_labels(X, names))
        # A level that was never tested is in every group, and so gets the sum of their variances.
        kinds = columns["material 0"] if self.scatter_group_count > 1 else np.zeros(len(X))
        for kind in range(self.scatter_group_count):
            is_kind = (kinds == kind) | (kinds < 0)
            columns[f"kind {kind}"] = is_kind.astype(float)
            if AGE in self.numbers:
                columns[f"uncured {kind}"] = np.where(is_kind, columns["uncured"], 0.0)
        return columns


def uncured(days: Floats) -> Floats:
    """Roughly the log of the strength that is still to be gained at an age. It falls to 0."""
    return np.log((days + _HALF_CURED_DAYS) / (days + 1))


def clip_baseline(predictions: Floats, typical: float) -> Floats:
    return np.maximum(predictions, _MIN_BASELINE_FRACTION * typical)


def terms_of(scales: Scales, columns: Columns, has_baseline: bool) -> list[Term]:
    """The terms that do not depend on time. A `FittedBaseline` replaces the law's terms."""
    terms = [Term(LAW, Linear("one"), 1.0, log_variance_sd=0), *_scatter_terms(scales, columns)]
    if not has_baseline:
        terms += [*_law_terms(scales, columns), *_material_terms(scales, columns)]
    if columns["unset"].any():
        # A mix may fail to set, however strong the law says that it should be.
        terms.append(Term(UNSET, Noise("unset"), 0.1, log_variance_sd=3))
    return terms


def _law_terms(scales: Scales, columns: Columns) -> list[Term]:
    """A power law in binder, solids and age. Its smooth bends, and the effects of other numeric
    inputs, are shrunk towards zero."""

    def surface(key: str, length_per_input: float, max_anchors: int) -> Basis:
        """The basis of a smooth function of all the inputs in `columns[key]`."""
        length_scale = length_per_input * columns[key].shape[1] ** 0.5
        return Surface.over(columns, {key: length_scale}, max_anchors, smooth=True)

    input_count, role_count = len(scales.numbers), len(scales.roles)
    terms = [Term(LAW, Linear("law"), 0.25, log_variance_sd=0)]
    if AGE in scales.numbers:
        terms.append(Term(LAW, Linear("uncured"), 0.5, log_variance_sd=0))
    # Each bend is a basis with its prior variance.
    bends = [(_curve(columns, n), 0.005 if n in scales.roles else 0.01) for n in scales.numbers]
    if role_count:
        bends += [(Linear("role squares"), 0.001), (Linear("role cubes"), 0.00005)]
    if role_count > 1:
        bends.append((surface("roles", 1.2, 60), 0.001))
    if input_count > role_count:
        bends.append((Linear("others"), 0.02))
    if input_count > max(role_count, 1):
        bends += [(surface("numbers", 1.2, 150), 0.02), (surface("recipe", 0.6, 100), 0.005)]
        if input_count <= _MAX_PAIRED_INPUTS:
            bends.append((Linear("squares"), 0.0005))
    return terms + [Term(LAW, basis, variance, log_variance_sd=2) for basis, variance in bends]


def _material_terms(scales: Scales, columns: Columns) -> list[Term]:
    """Each level of each material has its own law, which is shrunk towards the common one."""
    bases: list[tuple[Basis, float]] = []  # Each basis with its prior variance.
    for index, levels in enumerate(scales.levels):
        labels = gaussian_terms.Labels(f"material {index}", len(levels))
        bases.append((labels, 0.1))
        if scales.roles:
            bases.append((Product(labels, Linear("roles")), 0.002))
            bases.append((Product(labels, Linear("role squares")), 0.0002))
        for name, variance in ((AGE, 0.01), (BINDER, 0.002)):
            if name in scales.numbers:
                bases.append((Product(labels, _curve(columns, name)), variance))
    return [Term(LAW, basis, variance, log_variance_sd=2) for basis, variance in bases]


def _scatter_terms(scales: Scales, columns: Columns) -> list[Term]:
    """For each scatter group: the scatter of batches, of their gain with age, and of specimens."""
    terms = []
    for kind in range(scales.scatter_group_count):
        group_column, uncured_column = f"kind {kind}", f"uncured {kind}"
        # Each part has a name, a basis, a prior variance, and the sd of that variance's log.
        parts: list[tuple[str, Basis, float, float]] = [
            (BATCH, Linear(group_column), USUAL_BATCH_VARIANCE, 0.7),
            (SPECIMEN, Noise(group_column), 0.005, 0.7),
        ]
        if AGE in scales.numbers:
            by_age = Surface.over(columns, {f"number {AGE}": 1.5}, max_anchors=14)
            parts += [
                (CURING, Product(Linear(group_column), by_age), 0.0005, 0.7),
                (f"early {CURING}", Linear(uncured_column), 0.0005, 0.7),
                # Young specimens are soft, and in many laboratories scatter far more.
                (f"early {SPECIMEN}", Noise(uncured_column), 0.001, 1.5),
            ]
        # With a memory of 0, only the rows of one batch share a term's weights.
        terms += [
            Term(name, basis, variance, log_variance_sd=sd, memory=0, families=(name, group_column))
            for name, basis, variance, sd in parts
        ]
    return terms


def _curve(columns: Columns, name: str) -> Basis:
    """The basis of a smooth curve in one numeric input."""
    return Surface.over(columns, {f"number {name}": 1.5}, max_anchors=10, smooth=True)


def _raw_numbers(
    X: pd.DataFrame, numbers: list[str], schema: Schema, binder: Binder | None
) -> Floats:
    """Rows × `numbers`, with ages in days, and the binder on a scale on which more is richer."""
    raw = X[[schema.roles.get(name, name) for name in numbers]].to_numpy(dtype=float, copy=True)
    if AGE in numbers:
        raw[:, 0] = in_days(raw[:, 0], schema)
    if binder and BINDER in numbers:
        raw[:, numbers.index(BINDER)] = binder.amounts(X)
    return raw


def _log_shift(name: str, values: Floats) -> float:
    """What to add to an input before taking its log, or NaN if the input stays on its own scale."""
    least = np.nanmin(values)
    if name == AGE:
        return 1.0
    if least > 0:
        return 0.0
    # A mix with no binder still has a little strength.
    return values[values > 0].min() / 2 if name == BINDER and least == 0 else np.nan


def _in_logs(raw: Floats, shifts: Floats) -> Floats:
    return np.where(np.isnan(shifts), raw, np.log(np.maximum(raw + shifts, 1e-300)))


def _joined_labels(X: pd.DataFrame, columns: list[str]) -> pd.Series:
    cells = zip(*(X[column].tolist() for column in columns), strict=True)
    return pd.Series(["|".join(map(str, row)) for row in cells], dtype=object)


def _products(values: Floats, degree: int) -> Floats:
    """Every product of `degree` columns, which may repeat."""
    combinations = list(combinations_with_replacement(range(values.shape[1]), degree))
    return values[:, np.array(combinations, dtype=int).reshape(-1, degree)].prod(axis=2)


def _chunks(batches: np.ndarray) -> list[np.ndarray]:
    """The rows' positions, a few thousand at a time, without splitting a batch."""
    order = np.argsort(batches, kind="stable")
    starts = np.searchsorted(batches[order], batches[order][::_ROWS_AT_ONCE])
    return [part for part in np.split(order, np.unique(starts)) if len(part)]
