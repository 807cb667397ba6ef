"""A least-squares line, with prediction bounds that allow for errors shared within a group."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import stdtrit

from wrf.data.splits import number_groups
from wrf.typing import Floats, Ints

_RANK_TOLERANCE = 1e-9  # A singular value under this share of the largest counts as zero.
_RIDGE = 1e-9  # Keeps the normal equations solvable when a group is left out.


@dataclass(frozen=True)
class ErrorModel:
    """The uncertainty of a line and of a new row, under one assumption about the errors."""

    variance: float
    """The variance of a new row about the true line."""
    covariance: Floats
    """The covariance of the coefficients."""
    freedom: float
    """The degrees of freedom of `variance`."""

    def margins(self, design: Floats, confidences: Floats) -> Floats:
        """Rows × confidences: how far above the line a new row may lie."""
        variance = self.variance + ((design @ self.covariance) * design).sum(axis=1)
        return np.outer(np.sqrt(variance), stdtrit(self.freedom, confidences))

    def half_widths(self, confidence: float) -> Floats:
        """Half the width of each coefficient's two-sided interval."""
        return stdtrit(self.freedom, (1 + confidence) / 2) * np.sqrt(np.diag(self.covariance))


@dataclass(frozen=True)
class Line:
    """`y = c₀ + X·c`, by ordinary least squares."""

    coefficients: Floats
    textbook: ErrorModel
    """Assumes that the rows' errors are independent."""
    grouped: ErrorModel
    """Assumes that the rows of a group share a random effect; `textbook` if that is inestimable."""

    @classmethod
    def fit(cls, X: Floats, y: Floats, groups: Ints | None = None) -> Self:
        design = with_intercept(X)
        pseudo_inverse = np.linalg.pinv(design, rcond=_RANK_TOLERANCE)
        coefficients = pseudo_inverse @ y
        residuals = y - design @ coefficients
        freedom = max(len(y) - design.shape[1], 1)
        variance = float(residuals @ residuals) / freedom
        textbook = ErrorModel(variance, variance * pseudo_inverse @ pseudo_inverse.T, freedom)
        grouped = _with_group_effect(design, residuals, number_groups(groups, len(y)), textbook)
        return cls(coefficients, textbook, grouped)

    def predict(self, X: Floats) -> Floats:
        return with_intercept(X) @ self.coefficients

    def textbook_upper(self, X: Floats, confidences: Floats) -> Floats:
        """One-sided prediction bounds for independent rows: rows × confidences."""
        return self.predict(X)[:, None] + self.textbook.margins(with_intercept(X), confidences)

    def upper(self, X: Floats, confidences: Floats) -> Floats:
        """One-sided prediction bounds for a row of a new group, at least `textbook_upper`."""
        grouped = self.predict(X)[:, None] + self.grouped.margins(with_intercept(X), confidences)
        return np.maximum(grouped, self.textbook_upper(X, confidences))


def is_clearly_better(candidate: Floats, incumbent: Floats, y: Floats, groups: Ints) -> bool:
    """Whether a line on the columns `candidate` beats a line on the columns `incumbent`.

    The candidate's squared error on left-out groups must be lower by two standard errors.
    """
    groups = number_groups(groups, len(y))
    incumbent_squares = _left_out_residuals(incumbent, y, groups) ** 2
    # For each group, how much lower the candidate's sum of squares is.
    gains = np.bincount(groups, incumbent_squares - _left_out_residuals(candidate, y, groups) ** 2)
    return len(gains) > 2 and bool(gains.mean() > 2 * gains.std(ddof=1) / np.sqrt(len(gains)))


def with_intercept(X: Floats) -> Floats:
    """A column of ones, followed by the columns of `X`."""
    return np.column_stack([np.ones(len(X)), X])


def _group_sums(values: Floats, groups: Ints) -> Floats:
    return np.column_stack([np.bincount(groups, column) for column in values.T])


def _left_out_residuals(X: Floats, y: Floats, groups: Ints) -> Floats:
    """Each row's residual from the line that is fitted without its group."""
    design = with_intercept(X - X.mean(axis=0))
    width = design.shape[1]
    outer_products = (design[:, :, None] * design[:, None, :]).reshape(len(y), -1)
    # Each group's part of the normal equations: its Gram matrix XᵀX, and its moments Xᵀy.
    grams = _group_sums(outer_products, groups).reshape(-1, width, width)
    moments = _group_sums(design * y[:, None], groups)
    grams_without_group = grams.sum(axis=0) - grams + _RIDGE * np.eye(width)
    moments_without_group = moments.sum(axis=0) - moments
    coefficients = np.linalg.solve(grams_without_group, moments_without_group[..., None])[..., 0]
    return y - (design * coefficients[groups]).sum(axis=1)


def _with_group_effect(
    design: Floats, residuals: Floats, groups: Ints, textbook: ErrorModel
) -> ErrorModel:
    """Variance components by Henderson's method III, and Satterthwaite's degrees of freedom."""
    row_count, sizes = len(residuals), np.bincount(groups)
    design_and_residuals = np.column_stack([design, residuals])
    group_sums = _group_sums(design_and_residuals, groups)
    demeaned = design_and_residuals - (group_sums / sizes[:, None])[groups]
    # An orthonormal basis of the ways in which the inputs vary within groups.
    basis, singular_values, _ = np.linalg.svd(demeaned[:, :-1], full_matrices=False)
    basis = basis[:, singular_values > _RANK_TOLERANCE * np.linalg.norm(design)]
    within_freedom = row_count - len(sizes) - basis.shape[1]
    between_freedom = textbook.freedom - within_freedom
    if within_freedom < 1 or between_freedom < 1 or textbook.variance == 0:
        return textbook

    within_squares = float(np.sum((demeaned[:, -1] - basis @ (basis.T @ demeaned[:, -1])) ** 2))
    within_variance = within_squares / within_freedom
    between_squares = float(residuals @ residuals) - within_squares
    inverse_gram = np.linalg.pinv(design.T @ design, hermitian=True)
    group_gram = group_sums[:, :-1].T @ group_sums[:, :-1]
    # The expected `between_squares` holds the between-group variance this many times.
    between_multiplier = row_count - float(np.trace(inverse_gram @ group_gram))
    squares_from_within = between_freedom * within_variance
    between_variance = max((between_squares - squares_from_within) / between_multiplier, 0.0)

    # Satterthwaite splits the variance into the parts that come from each mean square. The between
    # part also sets the line's uncertainty, so it is inflated for the number of coefficients.
    # Groups of unequal size give that part fewer degrees of freedom.
    inflation = 1 + design.shape[1] / len(sizes)
    between_part = (between_variance + squares_from_within / between_multiplier) * inflation
    within_part = within_variance * max(1 - between_freedom / between_multiplier, 0.0)
    size_balance = row_count**2 / float(sizes @ sizes) / len(sizes)
    effective_between_freedom = max(between_freedom * size_balance, 1)
    denominator = between_part**2 / effective_between_freedom + within_part**2 / within_freedom
    freedom = (between_part + within_part) ** 2 / denominator
    covariance = within_variance * inverse_gram
    covariance += between_variance * inverse_gram @ group_gram @ inverse_gram
    variance = within_variance + between_variance
    return ErrorModel(variance, covariance, min(freedom, textbook.freedom))
