"""What the papers' learners share: their estimator, bagging and boosting, and binned inputs.

A learner itself is a `Method`: a function from training rows to a function that predicts.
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

_MEMBERS = 10
"""The size of a bagged or boosted ensemble."""

_HELD_OUT_SHARE = 0.3  # The share of rows held out for pruning or early stopping.
_DECIMALS = 9  # Standardised values are rounded to this many decimals.


@dataclass(frozen=True)
class Rows(TrainingRows):
    """Training rows of equal weight, in units of each column's standard deviation, not centred."""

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
        given = self._training_rows(X, y, groups)
        self.input_scales_ = np.where(self.encoder_.is_indicator, 1.0, _scale(given.X))
        self.target_scale_ = _scale(given.y)
        X, y = _unitless(given.X, self.input_scales_), _unitless(given.y, self.target_scale_)
        is_text = np.array([levels is not None for levels in self.encoder_.levels])
        rows = Rows(X, y, given.groups, given.weights, self.encoder_.sources, is_text)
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
        numbered = [f"x{index}" for index in range(self.n_features_in_)]
        return list(getattr(self, "feature_names_in_", numbered))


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


def categorise(rows: Rows, bins: int) -> list[Categories]:
    """The categories of each input, with at most `bins` bins for a numeric input."""
    inputs = []
    for index, is_text in enumerate(rows.is_text):
        columns = np.flatnonzero(rows.sources == index)
        edges = None if is_text else bin_edges(rows.X[:, columns[0]], bins)
        inputs.append(Categories(columns, edges))
    return inputs


def bin_edges(numbers: Floats, bins: int) -> Floats:
    """The edges of bins with about equal counts. Equal numbers stay in one bin."""
    values, counts = np.unique(numbers, return_counts=True)
    last = np.arange(len(values) - 1)  # The last value of each bin but the top one.
    if len(values) > bins:
        quantiles = np.searchsorted(counts.cumsum(), len(numbers) * np.arange(1, bins) / bins)
        last = np.unique(np.minimum(quantiles, last[-1]))
    return (values[last] + values[last + 1]) / 2


def bag(method: Method, rows: Rows, rng: np.random.Generator, members: int = _MEMBERS) -> Predict:
    """The mean of members fitted to bootstrap samples. Unlike scikit-learn, it draws groups."""
    equal_chances = np.ones(rows.group_count)
    fitted = [method(_bootstrap(rows, equal_chances, rng), rng) for _ in range(members)]
    return partial(_mean, fitted)


def boost(method: Method, rows: Rows, rng: np.random.Generator) -> Predict:
    """AdaBoost.R2 (Drucker 1997): each member draws more of the groups that the last got wrong."""
    sizes = np.bincount(rows.groups)
    chances = np.ones(len(sizes))
    members: list[Predict] = []
    votes = []
    for _ in range(_MEMBERS):
        member = method(_bootstrap(rows, chances, rng), rng)
        errors = np.bincount(rows.groups, np.abs(member(rows.X) - rows.y)) / sizes
        if errors.max() == 0:
            return member
        losses = errors / errors.max()
        loss = np.average(losses, weights=chances)
        if loss >= 0.5:
            continue
        beta = loss / (1 - loss)
        members.append(member)
        votes.append(-np.log(beta))
        chances *= beta ** (1 - losses)
    return partial(_weighted_median, members, np.array(votes)) if members else member


def _bootstrap(rows: Rows, chances: Floats, rng: np.random.Generator) -> Rows:
    """Whole groups, drawn with replacement. Copies stay one group, and so are held out together."""
    counts = rng.multinomial(len(chances), chances / chances.sum())
    return rows.take(np.repeat(np.arange(len(rows)), counts[rows.groups]))


def _mean(members: list[Predict], X: Floats) -> Floats:
    return sum((member(X) for member in members), np.zeros(len(X))) / len(members)


def _weighted_median(members: list[Predict], votes: Floats, X: Floats) -> Floats:
    by_member = np.array([member(X) for member in members])
    order = by_member.argsort(axis=0)
    middle = (votes[order].cumsum(axis=0) >= votes.sum() / 2).argmax(axis=0)
    rows = np.arange(len(X))
    return by_member[order[middle, rows], rows]
