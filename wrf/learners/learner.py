"""What the comparison learners share: their estimator, bagging, boosting and binned inputs.

A `Method` is a function from training rows to a function that predicts. `Learner` wraps one as a
scikit-learn estimator.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import RegressorMixin
from sklearn.utils.validation import check_is_fitted

from wrf.data.estimators import EncodingEstimator
from wrf.data.splits import TrainingRows, hold_out
from wrf.parallel import one_blas_thread
from wrf.typing import Bools, Floats, Ints

_MEMBER_COUNT = 10  # The default size of a bagged ensemble, and the rounds of boosting.
_HELD_OUT_SHARE = 0.3  # The share of rows held out for pruning or early stopping.
_DECIMALS = 9  # Scaled values are rounded to this many decimals.


@dataclass(frozen=True)
class Rows(TrainingRows):
    """Training rows of equal weight. `y` and the numeric inputs are scaled, but not centred."""

    sources: Ints
    """For each column of `X`, the input it came from."""
    is_text: Bools
    """For each input, whether its columns are indicators of levels."""

    def hold_out(self, rng: np.random.Generator) -> tuple[Self, Self]:
        """Rows to fit on and rows to check on. A single group has to serve as both."""
        if self.group_count == 1:
            return self, self
        training, held_out = hold_out(self.groups, _HELD_OUT_SHARE, int(rng.integers(2**31)))
        return self.take(training), self.take(held_out)


Predict = Callable[[Floats], Floats]
Method = Callable[[Rows, np.random.Generator], Predict]


class Learner(RegressorMixin, EncodingEstimator):
    """A scikit-learn estimator that fits `method` to a table, which may hold text and empty cells.

    `wrf.learners.LEARNERS` makes each by its name. `random_state` fixes every random choice.
    """

    def __init__(self, method: Method, random_state: int | None = None) -> None:
        self.method = method
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """Fit to `X` and `y`. Rows with one label in `groups` are drawn or held out together."""
        unscaled = self._training_rows(X, y, groups)
        self.input_scales_ = np.where(self.encoder_.is_indicator, 1.0, _scale(unscaled.X))
        self.target_scale_ = _scale(unscaled.y)
        X = _unitless(unscaled.X, self.input_scales_)
        y = _unitless(unscaled.y, self.target_scale_)
        is_text = np.array([levels is not None for levels in self.encoder_.levels])
        rows = Rows(X, y, unscaled.groups, unscaled.weights, self.encoder_.sources, is_text)
        with one_blas_thread():
            self.predictor_ = self.method(rows, np.random.default_rng(self.random_state))
        return self

    def predict(self, X: ArrayLike) -> Floats:
        """The expected target of each row of `X`."""
        check_is_fitted(self)
        matrix = _unitless(self._encode(X), self.input_scales_)
        with one_blas_thread():
            return self.target_scale_ * self.predictor_(matrix)

    @property
    def input_names_(self) -> list[str]:
        """The training table's column names; for an array, `x0`, `x1` and so on."""
        default_names = [f"x{index}" for index in range(self.n_features_in_)]
        return list(getattr(self, "feature_names_in_", default_names))


def _scale(values: Floats) -> Floats:
    """Each column's sd. A constant column gets its absolute value, or 1 if that is zero."""
    scale = np.where(np.ptp(values, axis=0) > 0, values.std(axis=0), np.abs(values[0]))
    return np.where(scale > 0, scale, 1.0)


def _unitless(values: Floats, scale: Floats) -> Floats:
    # Without rounding, the last bits left by a change of unit would break ties between splits.
    return np.round(values / scale, _DECIMALS)


@dataclass(frozen=True)
class Categories:
    """How one input becomes categories: a numeric one by bins, a text one by its levels."""

    columns: Ints
    """The input's encoded columns: one for a number, or an indicator for each level of a text."""
    edges: Floats | None
    """The edges between a number's bins, or None for a text."""

    @property
    def count(self) -> int:
        return 1 + len(self.columns if self.edges is None else self.edges)

    def of(self, X: Floats) -> Ints:
        """Each row's category. An empty or unknown text is category 0."""
        if self.edges is None:
            return (X[:, self.columns] @ np.arange(1, self.count)).astype(int)
        return np.searchsorted(self.edges, X[:, self.columns[0]])


def categorise(rows: Rows, max_bins: int) -> list[Categories]:
    """The categories of each input, with at most `max_bins` bins for a numeric input."""
    inputs = []
    for index, is_text in enumerate(rows.is_text):
        columns = np.flatnonzero(rows.sources == index)
        edges = None if is_text else bin_edges(rows.X[:, columns[0]], max_bins)
        inputs.append(Categories(columns, edges))
    return inputs


def bin_edges(numbers: Floats, max_bins: int) -> Floats:
    """The edges of bins with about equal counts. Equal numbers stay in one bin."""
    distinct_values, counts = np.unique(numbers, return_counts=True)
    # The index of the last distinct value in each bin but the top one.
    last_indices = np.arange(len(distinct_values) - 1)
    if len(distinct_values) > max_bins:
        quantile_ranks = len(numbers) * np.arange(1, max_bins) / max_bins
        quantile_indices = np.searchsorted(counts.cumsum(), quantile_ranks)
        last_indices = np.unique(np.minimum(quantile_indices, last_indices[-1]))
    return (distinct_values[last_indices] + distinct_values[last_indices + 1]) / 2


def bag(
    method: Method, rows: Rows, rng: np.random.Generator, member_count: int = _MEMBER_COUNT
) -> Predict:
    """The mean of members fitted to bootstrap samples. Unlike scikit-learn, it draws groups."""
    equal_weights = np.ones(rows.group_count)
    members = [method(_bootstrap(rows, equal_weights, rng), rng) for _ in range(member_count)]
    return partial(_mean, members)


def boost(method: Method, rows: Rows, rng: np.random.Generator) -> Predict:
    """AdaBoost.R2 (Drucker 1997): each member's sample favours groups predicted badly so far."""
    group_sizes = np.bincount(rows.groups)
    group_weights = np.ones(len(group_sizes))
    members: list[Predict] = []
    votes = []
    for _ in range(_MEMBER_COUNT):
        member = method(_bootstrap(rows, group_weights, rng), rng)
        errors = np.bincount(rows.groups, np.abs(member(rows.X) - rows.y)) / group_sizes
        if errors.max() == 0:
            return member
        losses = errors / errors.max()
        mean_loss = np.average(losses, weights=group_weights)
        if mean_loss >= 0.5:  # Such a member would get no positive vote.
            continue
        beta = mean_loss / (1 - mean_loss)
        members.append(member)
        votes.append(-np.log(beta))
        group_weights *= beta ** (1 - losses)
    # If no member earned a vote, the last one fitted is used alone.
    return partial(_weighted_median, members, np.array(votes)) if members else member


def _bootstrap(rows: Rows, group_weights: Floats, rng: np.random.Generator) -> Rows:
    """Whole groups, drawn with replacement. Copies stay one group, and so are held out together."""
    counts = rng.multinomial(len(group_weights), group_weights / group_weights.sum())
    return rows.take(np.repeat(np.arange(len(rows)), counts[rows.groups]))


def _mean(members: list[Predict], X: Floats) -> Floats:
    return sum((member(X) for member in members), np.zeros(len(X))) / len(members)


def _weighted_median(members: list[Predict], votes: Floats, X: Floats) -> Floats:
    by_member = np.array([member(X) for member in members])
    order = by_member.argsort(axis=0)
    median_rank = (votes[order].cumsum(axis=0) >= votes.sum() / 2).argmax(axis=0)
    row_positions = np.arange(len(X))
    return by_member[order[median_rank, row_positions], row_positions]
