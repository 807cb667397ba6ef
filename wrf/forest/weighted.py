"""The weighted random forest."""

import copy
from numbers import Integral
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import RegressorMixin
from sklearn.tree import DecisionTreeRegressor
from sklearn.utils import check_random_state, check_scalar
from sklearn.utils.validation import check_is_fitted

from wrf import weights
from wrf.choices import name_of
from wrf.data.arrays import Floats
from wrf.data.encoding import EncodingEstimator
from wrf.data.row_weights import rows_that_count
from wrf.forest.trees import Trees, as_tree_input, bootstrap, grow
from wrf.threads import in_threads, one_blas_thread

ROWS_WORTH_THREADS = 400
"""Below this, growing a tree is mostly Python, and threads only contend."""


def grow_member(
    X: Floats,
    y: Floats,
    seed: int,
    index: int,
    max_depth: int | None,
    sample_weight: Floats | None = None,
    max_samples: int | None = None,
) -> DecisionTreeRegressor:
    """Tree `index` of the forest `seed`. It does not depend on how many others there are."""
    draws = min(len(y), max_samples or len(y))
    if sample_weight is None or not np.ptp(sample_weight):
        counts = bootstrap([seed, index], np.arange(len(y)), draws)
    else:
        # A light row is seldom drawn. Were it drawn and then weighted, it would still fill a leaf.
        chances = sample_weight / sample_weight.sum()
        counts = np.random.default_rng([seed, index]).multinomial(draws, chances).astype(float)
    return grow(X, y, counts, (seed + index) % 2**32, max_depth=max_depth)


class WeightedForestRegressor(RegressorMixin, EncodingEstimator):
    """A random forest that predicts a weighted sum of its trees.

    Parameters
    ----------
    n_estimators, max_depth
        As for scikit-learn's random forest.
    weighting
        `uniform`, `r2`, `rmse`, `gwo`, `woa`, `tsa` or `exact`: see `wrf.weights`. Or a subclass
        of `wrf.swarms.Swarm`.
    gamma
        The penalty on the weights' norm. Larger values keep them more even.
    swarm_size, iterations
        The budget of a swarm weighting.
    random_state, n_jobs
        As in scikit-learn. Results do not depend on `n_jobs`.
    rules
        `published` moves a swarm as its authors' program does, and `improved` as we do.
    max_samples
        The most rows that a tree draws. By default it draws as many as there are.

    Attributes
    ----------
    weights_
        One for each tree. They are not negative, and sum to one.
    trees_
        The trees. `trees_.predict_each(encoder_.encode(X))` gives rows × trees.
    encoder_
        Turns a table with text and empty cells into the numbers that the trees take.

    Examples
    --------
    >>> X, y = [[1], [2], [3], [4]], [1.0, 2.0, 3.0, 4.0]
    >>> forest = WeightedForestRegressor(10, random_state=0).fit(X, y)
    >>> float(forest.weights_.sum().round(9))
    1.0
    >>> forest.predict([[1], [4]]).round()
    array([1., 4.])
    """

    def __init__(
        self,
        n_estimators: int = 100,
        max_depth: int | None = None,
        weighting: weights.Method = "exact",
        gamma: float = 0.08,
        swarm_size: int = weights.SWARM_SIZE,
        iterations: int = weights.ITERATIONS,
        random_state: int | np.random.RandomState | None = None,
        n_jobs: int | None = -1,
        *,
        rules: str = "published",
        max_samples: int | None = None,
    ) -> None:
        self.n_estimators = n_estimators
        self.max_depth = max_depth
        self.weighting = weighting
        self.gamma = gamma
        self.swarm_size = swarm_size
        self.iterations = iterations
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.rules = rules
        self.max_samples = max_samples

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        *,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Grow the trees and weight them.

        Parameters
        ----------
        X, y
            The inputs, which may hold text and empty cells, and the target.
        sample_weight
            How often each row is drawn, and how much it counts in the trees' weights. Zero leaves
            it out.
        groups
            Ignored: as published, each tree draws rows.
        """
        check_scalar(self.n_estimators, "n_estimators", Integral, min_val=1)
        for name in ("max_depth", "max_samples"):
            if getattr(self, name) is not None:
                check_scalar(getattr(self, name), name, Integral, min_val=1)
        counted = rows_that_count(X, y, sample_weight)
        matrix, target = self._encode_training(counted.X, counted.y)
        rows = as_tree_input(matrix)
        seed = int(check_random_state(self.random_state).randint(2**31))
        settings = (self.max_depth, counted.weights, self.max_samples)
        grown = in_threads(
            lambda index: grow_member(rows, target, seed, index, *settings),
            range(self.n_estimators),
            self.n_jobs if len(target) >= ROWS_WORTH_THREADS else 1,
        )
        self.trees_ = Trees(grown)
        self._tree_importances = np.array([tree.feature_importances_ for tree in grown])
        self.weights_ = weights.solve(
            self.trees_.predict_each(rows, self.n_jobs),
            target,
            self.weighting,
            self.gamma,
            self.swarm_size,
            self.iterations,
            seed=seed,
            rules=self.rules,
            sample_weight=counted.weights,
        )
        return self

    def predict(self, X: ArrayLike) -> Floats:
        """The weighted sum of the trees' predictions.

        Parameters
        ----------
        X
            Rows with the training columns.

        Returns
        -------
        The expected target of each row.
        """
        check_is_fitted(self)
        return self.trees_.predict(self._encode(X), self.weights_, self.n_jobs)

    def residual_gram(self, X: ArrayLike, y: Floats) -> Floats:
        """The trees' errors on these rows, from which they can be weighted again.

        Parameters
        ----------
        X, y
            The inputs and the target.

        Returns
        -------
        Trees × trees, as `wrf.weights.solve_gram` takes it.

        Examples
        --------
        >>> X, y = [[1], [2], [3], [4]], np.array([1.0, 2.0, 3.0, 4.0])
        >>> WeightedForestRegressor(10).fit(X, y).residual_gram(X, y).shape
        (10, 10)
        """
        with one_blas_thread():
            predictions = self.trees_.predict_each(self._encode(X), self.n_jobs)
            return weights.residual_gram(predictions, y, weights.spread(y))

    def reweighted(self, tree_weights: Floats, **params: object) -> Self:
        """The same trees under other weights.

        Parameters
        ----------
        tree_weights
            One for each tree.
        params
            The forest's parameters that say how those were found.

        Returns
        -------
        A new forest, which shares this one's trees.

        Examples
        --------
        >>> forest = WeightedForestRegressor(2).fit([[1], [2], [3]], [1.0, 2.0, 3.0])
        >>> forest.reweighted(np.array([0.5, 0.5]), weighting="uniform").weighting
        'uniform'
        """
        forest = copy.copy(self).set_params(**params)
        forest.weights_ = tree_weights
        return forest

    def stored_state(self) -> dict[str, object]:
        """What `wrf.saving` stores, which is no code.

        Returns
        -------
        The forest's attributes. A user's own swarm leaves only its name.

        Examples
        --------
        >>> from wrf.swarms import Firefly
        >>> WeightedForestRegressor(weighting=Firefly).stored_state()["weighting"]
        'Firefly'
        """
        return {**vars(self), "weighting": name_of(self.weighting)}

    @property
    def estimators_(self) -> list[DecisionTreeRegressor]:
        """The fitted trees, in the order of `weights_`."""
        return self.trees_.estimators

    @property
    def feature_importances_(self) -> Floats:
        """Each input's share of the fall in impurity, with the trees weighted."""
        by_column = self.weights_ @ self._tree_importances
        return weights.normalise(np.bincount(self.encoder_.sources, by_column))


def from_format_1(state: dict[str, Any]) -> WeightedForestRegressor:
    """A forest that was stored when the improved rules were the only ones."""
    forest = WeightedForestRegressor(rules="improved")
    forest.__setstate__(state)
    return forest
