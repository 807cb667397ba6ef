"""Inputs and targets as smooth models take them: transformed, standardised, with no empty cell."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.special import boxcox, inv_boxcox

from wrf.data.splits import positions_by_label
from wrf.typing import Bools, Floats, Ints

_ROUNDING_STEPS = 2.0**20  # Standardised values are rounded to this many steps in one sd.
_MIN_SKEW_REDUCTION = 0.15
"""An input is taken in logs if that lowers its absolute skewness by more than this."""
_INPUT_MARGIN = 0.25
"""How far past its range an input is extrapolated, as a share of that range."""
_INDICATOR_STEP = 1.4
"""The distance, in standardised units, between having a level of a text and not having it."""
_IMPUTATION_RIDGE = 0.05
"""Added to the diagonal of the inputs' covariance, so that it has an inverse even if singular."""
_POWERS = (1.0, 0.75, 0.5, 0.25, 0.0)
"""The Box–Cox powers that are tried for the target."""
_NOISE_RATIOS = np.logspace(-4, 1, 11)
"""The ratios of noise variance to signal variance that are tried with each power."""
_LOG_FLOOR_SHARE = 0.01
"""Before its log is taken, an input is raised to at least this share of its training minimum."""
_MAX_EXTRAPOLATION_FACTOR = 10.0
"""A prediction of a positive target stays within this factor of the extreme training targets."""


@dataclass(frozen=True)
class Standardiser:
    """Centres and scales columns, then rounds them.

    Rounding error can decide a tie between two splits of a tree. After rounding, the same records
    in other units are identical numbers, and so give the same model.
    """

    centre: Floats
    sd: Floats
    """It is 0 for a constant column, which `apply` turns into zeros."""

    @classmethod
    def fit(cls, values: Floats) -> Self:
        sd = values.std(axis=0)
        is_varying = sd > 1e-12 * np.abs(values).max(axis=0)  # By more than rounding error.
        return cls(np.asarray(values.mean(axis=0)), np.where(is_varying, sd, 0.0))

    def apply(self, values: Floats) -> Floats:
        scaled = (values - self.centre) / np.where(self.sd > 0, self.sd, np.inf)
        return np.round(scaled * _ROUNDING_STEPS) / _ROUNDING_STEPS

    def undo(self, scaled: Floats) -> Floats:
        return self.centre + self.sd * scaled


def _log_shift(values: Floats) -> float:
    """What to add to values that are not negative, so that each has a log.

    It is 0 if none is zero, 1 if all are, and otherwise the positive ones' lower quartile.
    """
    positive = values[values > 0]
    if len(positive) == len(values):
        return 0.0
    return float(np.quantile(positive, 0.25)) if len(positive) else 1.0


@dataclass(frozen=True)
class LoggedColumns:
    """The columns taken in logs, each as `log(max(value + shift, floor))`."""

    columns: Ints
    shift: Floats
    floor: Floats

    @classmethod
    def fit(cls, matrix: Floats, must_log: Bools) -> Self:
        """Choose the columns in `must_log`, and any that a log makes clearly less skewed.

        A column with a negative value is never chosen.
        """
        columns, shifts, floors = [], [], []
        for index, values in enumerate(matrix.T):
            if values.min() < 0:
                continue
            shift = _log_shift(values)
            shifted = values + shift
            skew_reduction = _absolute_skewness(values) - _absolute_skewness(np.log(shifted))
            if must_log[index] or skew_reduction > _MIN_SKEW_REDUCTION:
                columns.append(index)
                shifts.append(shift)
                floors.append(shifted.min() * _LOG_FLOOR_SHARE)
        return cls(np.array(columns, dtype=int), np.array(shifts), np.array(floors))

    def apply(self, matrix: Floats) -> Floats:
        logged = matrix.copy()
        shifted = matrix[:, self.columns] + self.shift
        logged[:, self.columns] = np.log(np.maximum(shifted, self.floor))
        return logged


@dataclass(frozen=True)
class InputScale:
    """Standardises an encoded table, and appends a column for each compound term.

    A compound term is the log of a product of powers of inputs, such as the scaled distance.
    """

    logs: LoggedColumns
    standard: Standardiser
    """Standardises the columns, after `logs`."""
    precision: Floats
    """The inverse covariance of the standardised columns, from which empty cells are filled."""
    low: Floats
    high: Floats
    """The standardised columns are clipped to `low` and `high`."""
    compounds: Floats
    """Columns × compound terms: the weight of each standardised column in each scaled term."""

    @classmethod
    def fit(
        cls, matrix: Floats, is_indicator: Bools, in_trend: Bools, compound_terms: Floats
    ) -> Self:
        """`compound_terms` is columns × terms, and holds the power of each column in each term.

        `in_trend` marks the columns that a power law uses. They are not clipped, and are taken in
        logs unless they are indicators or have a negative value.
        """
        logged_columns = LoggedColumns.fit(matrix, in_trend & ~is_indicator)
        logged = logged_columns.apply(matrix)
        standardiser = Standardiser.fit(logged)
        # An indicator gets a fixed scale: its small sd would make a rare level an outlier.
        sd = np.where(is_indicator, np.ptp(logged, axis=0) / _INDICATOR_STEP, standardiser.sd)
        standardiser = Standardiser(standardiser.centre, sd)
        scaled = standardiser.apply(logged)
        covariance = scaled.T @ scaled / len(scaled)
        precision = np.linalg.inv(covariance + _IMPUTATION_RIDGE * np.eye(len(covariance)))
        margin = np.where(in_trend, np.inf, _INPUT_MARGIN * np.ptp(scaled, axis=0))
        compounds = compound_terms * standardiser.sd[:, None]
        # Each term is scaled by its sd. The lower limit on that scale keeps a nearly constant term
        # small, such as the scaled distance of blasts designed to one value of it.
        min_term_scale = np.abs(compounds).max(axis=0) / 10
        term_scale = np.maximum((scaled @ compounds).std(axis=0), min_term_scale)
        compounds = (compounds / np.where(term_scale > 0, term_scale, 1)).round(6)
        low, high = scaled.min(axis=0) - margin, scaled.max(axis=0) + margin
        return cls(logged_columns, standardiser, precision, low, high, compounds)

    def apply(self, matrix: Floats, is_empty: Bools | None = None) -> Floats:
        scaled = self.standard.apply(self.logs.apply(matrix)).clip(self.low, self.high)
        if is_empty is not None:
            self._impute(scaled, is_empty)
        return self.with_compounds(scaled)

    def with_compounds(self, scaled: Floats) -> Floats:
        """The standardised columns, followed by the compound terms."""
        return np.hstack([scaled, scaled @ self.compounds])

    def _impute(self, scaled: Floats, is_empty: Bools) -> None:
        """Give empty cells their expected value, given the rest of the row.

        A median would ignore correlations: a row with a large charge per delay would get an
        ordinary total charge.
        """
        incomplete_rows = np.flatnonzero(is_empty.any(axis=1))
        if not len(incomplete_rows):
            return
        scaled[is_empty] = 0
        # Rows that have the same pattern of empty cells are solved together.
        packed_patterns = np.packbits(is_empty[incomplete_rows], axis=1)
        _, pattern_numbers = np.unique(packed_patterns, axis=0, return_inverse=True)
        for same_pattern in positions_by_label(pattern_numbers):
            rows = incomplete_rows[same_pattern]
            empty_columns = np.flatnonzero(is_empty[rows[0]])
            precision_rows = self.precision[empty_columns]
            empty_block = precision_rows[:, empty_columns]
            expected = -np.linalg.solve(empty_block, precision_rows @ scaled[rows].T).T
            low, high = self.low[empty_columns], self.high[empty_columns]
            scaled[np.ix_(rows, empty_columns)] = expected.clip(low, high)


def _absolute_skewness(values: Floats) -> float:
    return abs(float(np.mean(Standardiser.fit(values).apply(values) ** 3)))


@dataclass(frozen=True)
class TargetScale:
    """A Box–Cox power of the target, standardised. Power 0 is the log."""

    power: float | None
    """None if the target has negative values or is all zero. It is then only standardised."""
    unit: float
    """The target is divided by this: the training targets' mean, or 1 if there is no power."""
    shift: float
    """Added after that division if any target is zero."""
    standard: Standardiser
    """Standardises the target, after the power."""
    limits: Floats
    """The lowest and the highest prediction, on the Box–Cox scale."""
    correction: float = 1.0
    """A factor on back-transformed predictions, which `bias_corrected` sets."""

    @classmethod
    def fit(cls, y: Floats, power: float) -> Self:
        if y.min() < 0 or y.max() == 0:
            return cls(None, 1.0, 0.0, Standardiser.fit(y), np.array([-np.inf, np.inf]))
        unit = float(y.mean())
        shift = _log_shift(y / unit)
        lowest, highest = y.min() / _MAX_EXTRAPOLATION_FACTOR, y.max() * _MAX_EXTRAPOLATION_FACTOR
        limits = boxcox(np.array([lowest, highest]) / unit + shift, power)
        return cls(power, unit, shift, Standardiser.fit(boxcox(y / unit + shift, power)), limits)

    def apply(self, y: Floats) -> Floats:
        if self.power is None:
            return self.standard.apply(y)
        return self.standard.apply(boxcox(y / self.unit + self.shift, self.power))

    def undo(self, scaled: Floats) -> Floats:
        values = self.standard.undo(scaled).clip(*self.limits)
        if self.power is None:
            return values
        shifted = self.correction * inv_boxcox(values, self.power)
        return self.unit * np.maximum(shifted - self.shift, 0)

    def bias_corrected(self, y: Floats, scaled: Floats, weights: Floats) -> Self:
        """This scale, corrected so that the predictions `scaled` have the same mean as `y`.

        Without the correction, undoing a log would give a median.
        """
        if self.power in (None, 1):
            return self
        shift = self.unit * self.shift
        measured_mean = np.average(y, weights=weights)
        predicted_mean = np.average(self.undo(scaled), weights=weights)
        return replace(self, correction=float((measured_mean + shift) / (predicted_mean + shift)))


def likeliest_power(y: Floats, covariance: Floats) -> float:
    """The Box–Cox power of maximum likelihood.

    The transformed `y` is modelled as normal, with a multiple of `covariance` plus white noise.
    """
    if y.min() < 0 or np.ptp(y) == 0:
        return 1.0
    shifted = y / y.mean() + _log_shift(y / y.mean())
    # Dividing by the geometric mean gives every power the same Jacobian, so it can be left out.
    transformed = boxcox(shifted[:, None] / np.exp(np.log(shifted).mean()), _POWERS)
    eigenvalues, eigenvectors = np.linalg.eigh(covariance)
    variances = eigenvalues + _NOISE_RATIOS[:, None]
    projections = eigenvectors.T @ (transformed - transformed.mean(axis=0))
    squared_errors = (1 / variances) @ projections**2
    # Noise ratios × powers: the negative log likelihood, up to a constant and a factor.
    costs = np.log(squared_errors) + np.log(variances).mean(axis=1, keepdims=True)
    # A target with two values is as likely under any power; the first is then taken.
    return _POWERS[int(costs.min(axis=0).round(9).argmin())]
