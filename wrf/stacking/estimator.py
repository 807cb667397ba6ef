"""The stacked forest as a scikit-learn estimator."""

from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import RegressorMixin
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from wrf.data.estimators import EncodingEstimator, take_rows, weighted_rows
from wrf.data.scales import InputScale
from wrf.errors import InputError
from wrf.explain import importance_sample, importance_shares
from wrf.parallel import one_blas_thread
from wrf.stacking.members import Blend, blend_out_of_group, fit_members
from wrf.typing import Bools, Floats, Ints
from wrf.uncertainty.conformal import OutOfBag

Trends = dict[str, list[dict[str, float]]]
"""Name → terms. A term maps columns to powers, and stands for the log of their product."""


_ROWS_WORTH_THREADS = 300
_ROWS_AT_ONCE = 25_000  # This bounds the memory, since the members copy the rows several times.
_STORED_WITHOUT = "This stack was saved by version 0.1, which kept no {}. Fit it again."


class StackedForestRegressor(RegressorMixin, EncodingEstimator):
    """Forests, a Gaussian process and a field's laws, weighted on out-of-bag predictions.

    Parameters
    ----------
    random_state : int, RandomState or None
        Fixes every random choice.
    n_jobs : int or None
        Threads, as in scikit-learn: -1 is every core, and None is one. Results do not depend on it.
    trends : dict or None
        Laws that make the log of the target a straight line in some terms, the most trusted
        first. `{"USBM": [{"distance": 1, "charge": -0.5}]}` has one term, the log of
        distance / √charge. X must then be a DataFrame.

    Attributes
    ----------
    member_names_ : list of str
    weights_ : ndarray
        One for each member; they are not negative, and sum to one.
    oob_prediction_ : ndarray
        Each training row's prediction without its group, in the target's unit.
    feature_importances_ : ndarray
        Each input's share of how far the predictions move when it is shuffled.

    Examples
    --------
    >>> from sklearn.datasets import make_friedman1
    >>> X, y = make_friedman1(300, random_state=0)
    >>> model = StackedForestRegressor(random_state=0).fit(X[:200], y[:200])
    >>> model.score(X[200:], y[200:]) > 0.99
    True
    >>> model.predict(X[200:]).shape, model.predict_interval(X[200:], confidence=0.9).shape
    ((100,), (100, 2))
    """

    def __init__(
        self,
        random_state: int | np.random.RandomState | None = None,
        n_jobs: int | None = -1,
        *,
        trends: Trends | None = None,
    ) -> None:
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.trends = trends

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        *,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Fit the members to the inputs `X` and the target `y`, and weight them.

        `X` may hold text and empty cells. `sample_weight` says how much each row counts, and zero
        leaves it out. Rows with the same label in `groups` are left out together.
        """
        given = weighted_rows(X, y, sample_weight)
        matrix, y = self._encode_training(given.X, given.y)
        groups, weights = given.group_numbers(groups), given.weights
        if groups.max() == 0:
            raise InputError(
                "The stack got 1 sample, or one group of rows. It tests each group on a model of "
                "the others, so give it at least two."
            )
        seed = int(check_random_state(self.random_state).randint(2**31 - 1))
        trends, in_trend, compounds = self._locate_trends()
        compound_sources = self.n_features_in_ + np.arange(compounds.shape[1])
        sources = np.concatenate([self.encoder_.sources, compound_sources])
        n_jobs = self.n_jobs if len(y) > _ROWS_WORTH_THREADS else 1
        with one_blas_thread():
            indicators = self.encoder_.is_indicator
            self.input_scale_ = InputScale.fit(matrix, indicators, in_trend, compounds)
            rows = self.input_scale_.apply(matrix, self._empty_numbers(given.X))
            named, learners, out_of_bag = fit_members(
                rows, y, groups, weights, sources, trends, seed, n_jobs
            )
            members = list(named.values())
            self.blend_ = Blend.fit(members, out_of_bag, y, groups, weights)
            predicted = blend_out_of_group(members, out_of_bag, y, groups, weights, seed)
        self.learners_ = {name: learners[name] for name in sorted(self.blend_.learners)}
        self.member_names_, self.weights_ = list(named), self.blend_.weights
        self._out_of_bag = OutOfBag(y.copy(), predicted, groups)
        self._sample = importance_sample(rows[:, : matrix.shape[1]], seed)
        self.oob_prediction_ = np.empty(len(given.kept))
        self.oob_prediction_[given.kept] = predicted
        if not given.kept.all():
            self.oob_prediction_[~given.kept] = self.predict(take_rows(X, ~given.kept))
        return self

    def predict(self, X: ArrayLike) -> Floats:
        """The weighted sum of the members' predictions for each row of `X`."""
        check_is_fitted(self)
        matrix, empty = self._encode(X), self._empty_numbers(X)
        predictions = np.empty(len(matrix))
        with one_blas_thread():
            for start in range(0, len(matrix), _ROWS_AT_ONCE):
                part = slice(start, start + _ROWS_AT_ONCE)
                rows = self.input_scale_.apply(matrix[part], empty[part])
                predictions[part] = self._predict_scaled(rows)
        return predictions

    def predict_interval(self, X: ArrayLike, confidence: float = 0.95) -> Floats:
        """Rows of `X` × (lower, upper): where the target of a row from a new group should lie.

        `confidence` is the share of rows to be covered, from 0.5 to under 1. No coverage is
        promised far from the training rows.
        """
        predictions = self.predict(X)
        if not hasattr(self, "_out_of_bag"):
            raise InputError(_STORED_WITHOUT.format("intervals"))
        return self._out_of_bag.interval(predictions, confidence)

    @property
    def feature_importances_(self) -> Floats:
        """Each input's share of the mean squared change in predictions when it is shuffled."""
        check_is_fitted(self)
        if not hasattr(self, "_sample"):
            raise AttributeError(_STORED_WITHOUT.format("importances"))

        def predict(rows: Floats) -> Floats:
            return self._predict_scaled(self.input_scale_.with_compounds(rows))

        with one_blas_thread():
            return importance_shares(predict, self._sample, self.encoder_.sources)

    def _predict_scaled(self, rows: Floats) -> Floats:
        outputs = {name: each.predict(rows, self.n_jobs) for name, each in self.learners_.items()}
        return self.blend_.predict(outputs)

    def _locate_trends(self) -> tuple[dict[str, Ints], Bools, Floats]:
        """Each trend's columns, which encoded columns any trend uses, and the compound terms.

        A term of one input is that input's column. A term of several is a compound term, which is
        appended as a further column. The last result is columns × compound terms, of powers.
        """
        sources, names = self.encoder_.sources, getattr(self, "feature_names_in_", None)
        numeric = np.flatnonzero(~self.encoder_.is_indicator)
        column_of = {} if names is None else {names[sources[at]]: int(at) for at in numeric}
        width, compounds = len(sources), []
        in_trend = np.zeros(width, dtype=bool)

        def locate(term: dict[str, float]) -> int:
            if not term or not term.keys() <= column_of.keys():
                raise InputError(f"The trend term {term} must name columns of numbers in X.")
            positions = [column_of[name] for name in term]
            in_trend[positions] = True
            if len(positions) == 1:
                return positions[0]
            compounds.append(np.bincount(positions, list(term.values()), width).astype(float))
            return width + len(compounds) - 1

        trends = (self.trends or {}).items()
        columns = {name: np.array([*map(locate, terms)]) for name, terms in trends if terms}
        return columns, in_trend, np.reshape(compounds, (-1, width)).T

    def _empty_numbers(self, X: ArrayLike) -> Bools:
        """Which cells of the encoded table stand for an empty number."""
        empty = X.isna().to_numpy() if isinstance(X, pd.DataFrame) else pd.isna(np.asarray(X))
        return empty[:, self.encoder_.sources] & ~self.encoder_.is_indicator
