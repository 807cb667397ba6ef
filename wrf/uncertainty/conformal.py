"""Conformal bounds and intervals, from a model's errors on groups that it had not seen."""

import warnings
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from wrf.data.splits import k_folds, number_groups
from wrf.errors import InputError
from wrf.typing import Floats, Ints, Regressor
from wrf.uncertainty.least_squares import Line

_MAX_FOLDS = 5
_FISHER_STEPS = 6  # The steps of Fisher scoring in the regression of the scatter.
_MAX_RELATIVE_ERROR = 5.0  # Caps error ÷ fitted scale, so one mistyped row cannot set the trend.
_MIN_TREND_T_VALUE = 2.0  # In standard errors. A weaker trend in the scatter is ignored.


@dataclass(frozen=True)
class ConformalBound:
    """How far above its prediction a new row may lie. For a lower bound, negate the errors.

    Errors are divided by a scale that follows one `covariate`, so that the bound is wider where
    the scatter is larger. Errors within a group are correlated, so the effective sample size is
    used.
    """

    scores: Floats
    """The scaled errors, sorted."""
    slope: float
    """The slope of the scale's logarithm against the covariate."""
    span: tuple[float, float]
    """The range of the middle 96% of the covariate. The scale is constant beyond it."""
    groups: int
    """The number of groups."""
    independent_rows: float
    """The effective sample size."""

    @classmethod
    def calibrate(cls, errors: Floats, covariate: Floats, groups: Ints) -> Self:
        """`errors` are measured minus predicted, each predicted without its group."""
        groups = number_groups(groups, len(errors))
        low, high = np.quantile(covariate, [0.02, 0.98]).tolist()
        covariate_offsets = np.clip(covariate, low, high) - low
        slope = _scatter_slope(errors, covariate_offsets, groups)
        scores = errors / np.exp(slope * covariate_offsets)
        effective_size = effective_sample_size(scores, groups)
        return cls(np.sort(scores), slope, (low, high), int(groups.max()) + 1, effective_size)

    @property
    def highest_confidence(self) -> float:
        """The most that the groups support: a new one errs most with chance 1/(groups + 1)."""
        return self.groups / (self.groups + 1)

    def margins(self, covariate: Floats, confidences: Floats) -> Floats:
        """Rows × confidences: the bound less the prediction.

        A confidence above `highest_confidence` is treated as equal to it.
        """
        confidences = np.minimum(confidences, self.highest_confidence)
        # For independent rows this is rank `confidence·(n + 1)`, as in split conformal prediction.
        probabilities = np.clip(confidences + (confidences - 0.5) / self.independent_rows, 0, 1)
        quantiles = np.quantile(self.scores, probabilities, method="hazen")
        scale = np.exp(self.slope * (np.clip(covariate, *self.span) - self.span[0]))
        return np.outer(scale, quantiles)


def check_confidence(confidence: float) -> None:
    if not 0.5 <= confidence < 1:
        raise InputError(
            f"The confidence must be at least 0.5 and under 1, such as 0.95, not {confidence:g}."
        )


def out_of_group_predictions(
    model: Regressor, X: pd.DataFrame, y: Floats, groups: Ints, seed: int
) -> Floats:
    """Each row's prediction by a fit that left out the row's group.

    `model` is already fitted on these rows. Its out-of-bag predictions are used if it has them.
    Otherwise it is refitted on folds, and its `fit` must accept `groups`.
    """
    from sklearn.base import clone  # It is slow to import, and only a fit needs it.

    if hasattr(model, "oob_prediction_"):
        return np.asarray(model.oob_prediction_)
    fold_count = min(_MAX_FOLDS, len(np.unique(groups)))
    if fold_count < 2:
        return model.predict(X)  # One group cannot be held out, and supports no bound anyway.
    predictions = np.empty(len(y))
    for training_rows, held_out_rows in k_folds(groups, fold_count, seed):
        fold_model = clone(model)
        fold_model.fit(X.iloc[training_rows], y[training_rows], groups=groups[training_rows])
        predictions[held_out_rows] = fold_model.predict(X.iloc[held_out_rows])
    return predictions


def effective_sample_size(values: Floats, groups: Ints) -> float:
    """The effective sample size (Kish 1965), from the correlation within the groups."""
    groups = number_groups(groups, len(values))
    sizes, centred = np.bincount(groups), values - values.mean()
    pair_count, variance = float(sizes @ (sizes - 1)), float(centred.var())
    if pair_count == 0 or variance == 0:
        return float(len(sizes))
    pair_product_sum = np.sum(np.bincount(groups, centred) ** 2) - centred @ centred
    correlation = float(np.clip(pair_product_sum / pair_count / variance, 0, 1))
    return len(values) / (1 + correlation * pair_count / len(values))


def _scatter_slope(errors: Floats, covariate: Floats, groups: Ints) -> float:
    """The slope of log scatter by gamma regression, shrunk towards 0; 0 if not significant."""
    absolute_errors, X = np.abs(errors - np.median(errors)), covariate[:, None]
    if absolute_errors.mean() == 0 or np.ptp(covariate) == 0:
        return 0.0
    log_scale = np.full(len(absolute_errors), np.log(absolute_errors.mean()))
    for _ in range(_FISHER_STEPS):
        relative_errors = np.minimum(absolute_errors / np.exp(log_scale), _MAX_RELATIVE_ERROR)
        line = Line.fit(X, log_scale + relative_errors - 1, groups)
        log_scale = line.predict(X)
    slope, variance = float(line.coefficients[1]), float(line.grouped.covariance[1, 1])
    return float(np.sign(slope) * np.sqrt(max(slope**2 - _MIN_TREND_T_VALUE**2 * variance, 0.0)))


@dataclass(frozen=True)
class HeldOutPredictions:
    """The training rows, each predicted without its group."""

    measured: Floats
    predicted: Floats
    groups: Ints

    @property
    def group_count(self) -> int:
        return len(np.unique(self.groups))

    @property
    def highest_confidence(self) -> float:
        """The highest confidence that the groups support for an interval.

        A new group's error is the highest or the lowest with chance 2/(groups + 1).
        """
        return (self.group_count - 1) / (self.group_count + 1)

    def interval(self, predictions: Floats, confidence: float) -> Floats:
        """Rows × (lower, upper). Each end has half of the chance of a miss.

        The interval includes the prediction, except that neither end is negative unless a measured
        value is.
        """
        check_confidence(confidence)
        errors = self.measured - self.predicted
        one_sided_confidence = np.array([(1 + confidence) / 2])
        covariate = self._covariate(self.predicted)
        ends = []
        for sign in (-1, 1):
            bound = ConformalBound.calibrate(sign * errors, covariate, self.groups)
            margins = bound.margins(self._covariate(predictions), one_sided_confidence)[:, 0]
            ends.append(predictions + sign * np.maximum(margins, 0))
        if confidence > self.highest_confidence:
            warnings.warn(
                f"{self.group_count} independent rows or groups support a confidence of at most "
                f"{self.highest_confidence:.1%}, not {confidence:.1%}. The interval is "
                "the widest that they support.",
                stacklevel=3,
            )
        floor = 0 if self.measured.min() >= 0 else -np.inf
        return np.maximum(np.column_stack(ends), floor)

    def _covariate(self, predictions: Floats) -> Floats:
        """The covariate of the scatter: the prediction, in logs if the target is positive."""
        if self.measured.min() <= 0:
            return predictions
        return np.log(np.maximum(predictions, self.measured.min()))
