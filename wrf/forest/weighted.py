"""The weighted random forest."""

import copy
from collections.abc import Callable
from functools import partial
from numbers import Integral
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import RegressorMixin
from sklearn.tree import DecisionTreeRegressor
from sklearn.utils import check_random_state, check_scalar
from sklearn.utils.validation import check_is_fitted

from wrf import weights
from wrf.choices import FORESTS, check_choice, name_of
from wrf.data.estimators import EncodingEstimator, rows_that_count
from wrf.forest.growers import GROWERS, ROWS_WORTH_THREADS
from wrf.forest.mixed import MixedTrees
from wrf.forest.rounds import Round
from wrf.parallel import in_threads, one_blas_thread
from wrf.typing import Floats, Ints
from wrf.weights import normalise

# JOINED shuffling: Inputs' importances, for a model whose trees are only a part of it.

_ROWS = 256


def rows_to_shuffle(rows: Floats, seed: int) -> Floats:
    """A sample in random order."""
    drawn = np.random.default_rng(seed).permutation(max(len(rows), _ROWS)) % len(rows)
    return rows[drawn[:_ROWS]]


def shuffled_shares(predict: Callable[[Floats], Floats], sample: Floats, sources: Ints) -> Floats:
    """Each input's share of the mean squared change in predictions when it is shuffled.

    `sources` gives the input that each column of the sample comes from.
    """
    donors, intact = np.roll(sample, 1, axis=0), predict(sample)
    shuffled = (np.where(sources == each, donors, sample) for each in range(sources.max() + 1))
    return normalise([np.mean((predict(rows) - intact) ** 2) for rows in shuffled])


# JOINED weighted: The weighted random forest.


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
    forest
        `published` weights a random forest's trees on the rows that they were grown on. `mixed`
        weights members that differ, on rows that they have not seen, and is more accurate. Each of
        its `n_estimators` members is a smooth start, or none, and three trees.

    Attributes
    ----------
    weights_
        One for each tree, or each member of a mixed forest. They are not negative, and sum to one.
    gram_
        The trees' errors, from which `wrf.weights.solve_gram` weights them. It is not saved.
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
        forest: str = "published",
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
        self.forest = forest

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
            A mixed forest leaves rows with the same label out together, unless all have one label.
            The published forest ignores them: each of its trees draws rows.
        """
        check_choice("forest", self.forest, FORESTS)
        check_scalar(self.n_estimators, "n_estimators", Integral, min_val=1)
        for name in ("max_depth", "max_samples"):
            if getattr(self, name) is not None:
                check_scalar(getattr(self, name), name, Integral, min_val=1)
        counted = rows_that_count(X, y, sample_weight)
        matrix, target = self._encode_training(counted.X, counted.y)
        seed = int(check_random_state(self.random_state).randint(2**31))
        labels = counted.number(groups)
        with one_blas_thread():
            make = GROWERS[self.forest]
            grower = make(matrix, target, labels, counted.weights, seed, self.max_samples)

            def grow(member: int) -> tuple[Round, Floats]:
                grown = grower.grow(member, self.max_depth)
                return grown, grown.training_predictions(grower.training.seen_by(member))

            threads = self.n_jobs if len(target) >= ROWS_WORTH_THREADS else 1
            members, added = zip(*in_threads(grow, range(self.n_estimators), threads), strict=True)
            self.trees_ = grower.assemble(list(members))
            each = grower.training.in_unit(np.array(added), np.arange(len(target))).T
            unit = weights.spread(target, counted.weights)
            self.gram_ = weights.residual_gram(each, target, unit, counted.weights)
            search = (self.weighting, self.gamma, self.swarm_size, self.iterations)
            self.weights_ = weights.solve_gram(self.gram_, *search, seed=seed, rules=self.rules)
        if isinstance(self.trees_, MixedTrees):
            self._sample = rows_to_shuffle(matrix, seed)
        else:
            trees = self.trees_.estimators
            self._tree_importances = np.array([tree.feature_importances_ for tree in trees])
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
        kept = {name: value for name, value in vars(self).items() if name != "gram_"}
        return kept | {"weighting": name_of(self.weighting)}

    @property
    def estimators_(self) -> list[DecisionTreeRegressor] | list[MixedTrees]:
        """The fitted trees, or a mixed forest's members, in the order of `weights_`."""
        return self.trees_.estimators

    @property
    def feature_importances_(self) -> Floats:
        """Each input's share of the fall in impurity, with the trees weighted.

        For a mixed forest, it is the share of how far predictions move when it is shuffled.
        """
        check_is_fitted(self)
        if isinstance(self.trees_, MixedTrees):
            predict = partial(self.trees_.predict, weights=self.weights_)
            return shuffled_shares(predict, self._sample, self.encoder_.sources)
        by_column = self.weights_ @ self._tree_importances
        return weights.normalise(np.bincount(self.encoder_.sources, by_column))


def from_format_1(state: dict[str, Any]) -> WeightedForestRegressor:
    """A forest that was stored when the improved rules were the only ones."""
    forest = WeightedForestRegressor(rules="improved")
    forest.__setstate__(state)
    return forest
