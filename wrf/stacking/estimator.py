"""The scikit-learn estimator."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import RegressorMixin
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from wrf.data.estimators import EncodingEstimator, rows_that_count, take_rows
from wrf.data.scales import InputScale
from wrf.errors import InputError
from wrf.forest.weighted import rows_to_shuffle, shuffled_shares
from wrf.parallel import one_blas_thread
from wrf.stacking.members import Blend, blend_out_of_group, fit_members
from wrf.typing import Bools, Floats, Ints
from wrf.uncertainty.conformal import OutOfBag

# JOINED trends: A field's laws, from column names to column positions.

Trends = dict[str, list[dict[str, float]]]
"""Name → terms. A term maps columns to powers, and stands for the log of their product."""


@dataclass(frozen=True)
class Terms:
    """A term of one column is that column. Each term of several becomes a further column."""

    in_trend: Bools
    compounds: Floats
    """Columns × further columns: the powers."""
    columns: dict[str, Ints]
    """Each law's columns."""

    @classmethod
    def locate(cls, trends: Trends, numbers: dict[str, int], width: int) -> Self:
        """`numbers` gives the positions of the columns of numbers, among `width` columns."""
        in_trend = np.zeros(width, dtype=bool)
        compounds: list[Floats] = []

        def place(term: dict[str, float]) -> int:
            if not term or not term.keys() <= numbers.keys():
                raise InputError(f"The trend term {term} must name columns of numbers in X.")
            positions = [numbers[column] for column in term]
            in_trend[positions] = True
            if len(positions) == 1:
                return positions[0]
            compounds.append(np.bincount(positions, list(term.values()), width).astype(float))
            return width + len(compounds) - 1

        columns = {name: np.array([*map(place, terms)]) for name, terms in trends.items() if terms}
        return cls(in_trend, np.reshape(compounds, (-1, width)).T, columns)


# JOINED estimator: The scikit-learn estimator.

_ROWS_WORTH_THREADS = 300
_ROWS_AT_ONCE = 25_000  # the members make several copies of them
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
        """Fit the members and weight them.

        Parameters
        ----------
        X, y
            The inputs, which may hold text and empty cells, and the target.
        sample_weight
            How much each row counts, in every member and in their weights. Zero leaves it out.
        groups
            Rows with the same label share their errors, and are left out together.
        """
        counted = rows_that_count(X, y, sample_weight)
        matrix, target = self._encode_training(counted.X, counted.y)
        kept = np.ones(len(target), dtype=bool) if counted.kept is None else counted.kept
        labels = counted.number(groups)
        self._fit_stack(matrix, self._empty_numbers(counted.X), target, labels, counted.weights)
        self.oob_prediction_ = np.empty(len(kept))
        self.oob_prediction_[kept] = self._out_of_bag.predicted
        if counted.kept is not None:
            self.oob_prediction_[~kept] = self.predict(take_rows(X, ~kept))
        return self

    def _fit_stack(
        self, matrix: Floats, empty: Bools, y: Floats, groups: Ints, counts: Floats
    ) -> None:
        if groups.max() == 0:
            raise InputError(
                "The stack got 1 sample, or one group of rows. It tests each group on a model of "
                "the others, so give it at least two."
            )
        seed = int(check_random_state(self.random_state).randint(2**31 - 1))
        terms = self._locate_terms()
        further = self.n_features_in_ + np.arange(terms.compounds.shape[1])
        sources = np.concatenate([self.encoder_.sources, further])
        n_jobs = self.n_jobs if len(y) > _ROWS_WORTH_THREADS else 1
        with one_blas_thread():
            self.input_scale_ = InputScale.fit(
                matrix, self._indicators(), terms.in_trend, terms.compounds
            )
            rows = self.input_scale_.apply(matrix, empty)
            fitted = fit_members(rows, y, groups, counts, sources, terms.columns, seed, n_jobs)
            members = list(fitted.members.values())
            self.blend_ = Blend.fit(members, fitted.out_of_bag, y, groups, counts)
            unseen = blend_out_of_group(members, fitted.out_of_bag, y, groups, counts, seed)
        self.learners_ = {name: fitted.learners[name] for name in sorted(self.blend_.learners)}
        self.member_names_, self.weights_ = list(fitted.members), self.blend_.weights
        self._out_of_bag = OutOfBag(y.copy(), unseen, groups)
        self._sample = rows_to_shuffle(rows[:, : matrix.shape[1]], seed)

    def predict(self, X: ArrayLike) -> Floats:
        """The weighted sum of the members' predictions.

        Parameters
        ----------
        X
            Rows with the training columns.

        Returns
        -------
        The expected target of each row.
        """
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
        """Where the target of a row from a new group should lie.

        Parameters
        ----------
        X
            Rows like those that the model was fitted on. Far from them, no coverage is promised.
        confidence
            The share of rows to be covered, from 0.5 to under 1.

        Returns
        -------
        Rows × (lower, upper).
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
            return shuffled_shares(predict, self._sample, self.encoder_.sources)

    def _predict_scaled(self, rows: Floats) -> Floats:
        outputs = {name: each.predict(rows, self.n_jobs) for name, each in self.learners_.items()}
        return self.blend_.predict(outputs)

    def _locate_terms(self) -> Terms:
        sources = self.encoder_.sources
        numbers = {}
        if hasattr(self, "feature_names_in_"):
            positions = np.flatnonzero(~self._indicators())
            numbers = {self.feature_names_in_[sources[at]]: int(at) for at in positions}
        return Terms.locate(self.trends or {}, numbers, len(sources))

    def _indicators(self) -> Bools:
        is_text = np.array([levels is not None for levels in self.encoder_.levels])
        return is_text[self.encoder_.sources]

    def _empty_numbers(self, X: ArrayLike) -> Bools:
        empty = X.isna().to_numpy() if isinstance(X, pd.DataFrame) else pd.isna(np.asarray(X))
        return empty[:, self.encoder_.sources] & ~self._indicators()
