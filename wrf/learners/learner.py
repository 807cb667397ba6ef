"""The estimator that every learner shares. A learner itself is a function of training rows."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import RegressorMixin
from sklearn.utils.validation import check_is_fitted

from wrf.data.arrays import Bools, Floats, Ints
from wrf.data.encoding import EncodingEstimator
from wrf.data.splits import hold_out, number_groups
from wrf.threads import one_blas_thread

_HELD_SHARE = 0.3
_DECIMALS = 9


@dataclass(frozen=True)
class Rows:
    """Encoded training rows. Numbers are in units of their standard deviation, but not centred."""

    X: Floats
    y: Floats
    groups: Ints
    """Numbered from 0, without gaps."""
    sources: Ints
    """For each column of `X`, the input it came from."""
    is_text: Bools
    """For each input, whether its columns are indicators of levels."""

    def take(self, positions: Ints) -> Self:
        """A row taken twice stays in one group, so it is never on both sides of a hold-out."""
        groups = number_groups(self.groups[positions], len(positions))
        return replace(self, X=self.X[positions], y=self.y[positions], groups=groups)

    def hold_out(self, rng: np.random.Generator) -> tuple[Self, Self]:
        """Rows to fit on and rows to check on. A single group has to serve as both."""
        if self.groups.max() == 0:
            return self, self
        kept, held = hold_out(self.groups, _HELD_SHARE, int(rng.integers(2**31)))
        return self.take(kept), self.take(held)


Predict = Callable[[Floats], Floats]
Method = Callable[[Rows, np.random.Generator], Predict]


class Learner(RegressorMixin, EncodingEstimator):
    """One of the papers' learners, for a table with text and empty cells, in whatever units.

    `wrf.learners.LEARNERS` makes each by its name.

    Parameters
    ----------
    method
        A function of the training `Rows` and a random generator, which returns one that predicts.
    random_state
        Fixes every random choice.

    Examples
    --------
    >>> from wrf.learners import LEARNERS
    >>> model = LEARNERS["nlmr"](0).fit([[1], [2], [3], [4]], [3, 12, 27, 48])
    >>> model.predict([[5]]).round()
    array([75.])
    """

    def __init__(self, method: Method, random_state: int | None = None) -> None:
        self.method = method
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """Learn from these rows.

        Parameters
        ----------
        X, y
            The inputs, which may hold text and empty cells, and the target.
        groups
            Rows with the same label stay together in bootstrap samples and inner hold-outs.
        """
        matrix, y = self._encode_training(X, y)
        sources = self.encoder_.sources
        is_text = np.array([levels is not None for levels in self.encoder_.levels])
        self.input_scales_ = np.where(is_text[sources], 1.0, _scale(matrix))
        self.target_scale_ = _scale(y)
        rows = Rows(
            _unitless(matrix, self.input_scales_),
            _unitless(y, self.target_scale_),
            number_groups(groups, len(y)),
            sources,
            is_text,
        )
        with one_blas_thread():
            self.predictor_ = self.method(rows, np.random.default_rng(self.random_state))
        return self

    def predict(self, X: ArrayLike) -> Floats:
        """Apply what was learned.

        Parameters
        ----------
        X
            Rows with the training columns.

        Returns
        -------
        The expected target of each row.
        """
        check_is_fitted(self)
        matrix = _unitless(self._encode(X), self.input_scales_)
        with one_blas_thread():
            return self.target_scale_ * self.predictor_(matrix)

    @property
    def input_names_(self) -> list[str]:
        """The table's own names; for an array, `x0`, `x1` and so on."""
        numbered = [f"x{index}" for index in range(self.n_features_in_)]
        return list(getattr(self, "feature_names_in_", numbered))


def _scale(values: Floats) -> Floats:
    scale = np.where(np.ptp(values, axis=0) > 0, values.std(axis=0), np.abs(values[0]))
    return np.where(scale > 0, scale, 1.0)


def _unitless(values: Floats, scale: Floats) -> Floats:
    # Rounded, or the last bits left by a change of unit would break ties between splits.
    return np.round(values / scale, _DECIMALS)
