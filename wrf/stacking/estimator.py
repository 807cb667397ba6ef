"""The scikit-learn estimator."""

from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import RegressorMixin
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from wrf.data.arrays import Bools, Floats
from wrf.data.encoding import EncodingEstimator
from wrf.data.splits import number_groups
from wrf.errors import InputError
from wrf.stacking.blend import Blend, blend_out_of_group
from wrf.stacking.inputs import InputScale
from wrf.stacking.members import fit_members
from wrf.stacking.trends import Terms, Trends
from wrf.threads import one_blas_thread

_ROWS_WORTH_THREADS = 300


class StackedForestRegressor(RegressorMixin, EncodingEstimator):
    """Forests, a Gaussian process and a field's laws, weighted on out-of-bag predictions.

    Parameters
    ----------
    random_state : int, RandomState or None
    n_jobs : int or None
        Threads; None uses every core. Results do not depend on it.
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

    Examples
    --------
    >>> from sklearn.datasets import make_friedman1
    >>> X, y = make_friedman1(300, random_state=0)
    >>> model = StackedForestRegressor(random_state=0).fit(X[:200], y[:200])
    >>> model.score(X[200:], y[200:]) > 0.99
    True
    """

    def __init__(
        self, random_state: Any = None, n_jobs: int | None = None, *, trends: Trends | None = None
    ) -> None:
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.trends = trends

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        """Rows with the same label in `groups` share their errors, and are left out together."""
        matrix, y = self._encode_training(X, y)
        groups = number_groups(groups, len(y))
        if groups.max() == 0:
            raise InputError("1 sample or group is too few: there must be others to leave it out.")
        seed = int(check_random_state(self.random_state).randint(2**31 - 1))
        terms = self._locate_terms()
        further = self.n_features_in_ + np.arange(terms.compounds.shape[1])
        sources = np.concatenate([self.encoder_.sources, further])
        n_jobs = (self.n_jobs or -1) if len(y) > _ROWS_WORTH_THREADS else 1
        with one_blas_thread():
            self.input_scale_ = InputScale.fit(
                matrix, self._indicators(), terms.in_trend, terms.compounds
            )
            rows = self.input_scale_.apply(matrix, self._empty_numbers(X))
            fitted = fit_members(rows, y, groups, sources, terms.columns, seed, n_jobs)
            members = list(fitted.members.values())
            self.blend_ = Blend.fit(members, fitted.out_of_bag, y, groups)
            self.oob_prediction_ = blend_out_of_group(members, fitted.out_of_bag, y, groups, seed)
        self.learners_ = {name: fitted.learners[name] for name in sorted(self.blend_.learners)}
        self.member_names_, self.weights_ = list(fitted.members), self.blend_.weights
        return self

    def predict(self, X: Any) -> Floats:
        check_is_fitted(self)
        with one_blas_thread():
            rows = self.input_scale_.apply(self._encode(X), self._empty_numbers(X))
            outputs = {
                name: learner.predict(rows, self.n_jobs or -1)
                for name, learner in self.learners_.items()
            }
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

    def _empty_numbers(self, X: Any) -> Bools:
        empty = X.isna().to_numpy() if isinstance(X, pd.DataFrame) else pd.isna(np.asarray(X))
        return empty[:, self.encoder_.sources] & ~self._indicators()
