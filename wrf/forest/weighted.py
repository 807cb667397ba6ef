"""The weighted random forest as a scikit-learn estimator, and how its trees are grown.

A member is what gets one weight. In the "published" forest, which follows the method's paper, it is
one tree on a bootstrap sample. The "mixed" forest's members are in `wrf.forest.mixed`.
"""

import copy
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from numbers import Integral
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import RegressorMixin
from sklearn.tree import DecisionTreeRegressor
from sklearn.utils import check_random_state, check_scalar
from sklearn.utils.validation import check_is_fitted

from wrf import weights
from wrf.choices import FORESTS, ITERATIONS, SWARM_SIZE, check_choice, name_of
from wrf.data.estimators import EncodingEstimator
from wrf.data.splits import TrainingRows
from wrf.explain import importance_sample, importance_shares
from wrf.forest.mixed import MixedGrower, MixedTrees
from wrf.forest.out_of_group import ScoredTrees
from wrf.forest.trees import Trees, as_tree_input, grow
from wrf.parallel import in_threads, one_blas_thread
from wrf.typing import Floats, Ints

ROWS_WORTH_THREADS = 400
"""With fewer rows, growing a tree is mostly Python, and threads only slow each other down."""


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
        The penalty on the weights' norm. Larger values keep the weights more even.
    swarm_size, iterations
        For a swarm optimiser (`gwo`, `woa`, `tsa`): how many agents, and a limit on generations.
    random_state, n_jobs
        As in scikit-learn. Results do not depend on `n_jobs`.
    rules
        A swarm's update equations: `published` (its authors') or `improved` (see `wrf.swarms`).
    max_samples
        A limit on the rows that each tree is grown on, which is approximate in a mixed forest.
    forest
        `published` weights a random forest's trees on the rows that they were grown on. `mixed`
        is more accurate: it weights members of several kinds, on rows that they have not seen. Each
        of its `n_estimators` members is three trees, which in most members fit the residuals of a
        smooth regression.

    Attributes
    ----------
    weights_
        One for each tree, or each member of a mixed forest. They are not negative, and sum to one.
    gram_
        The Gram matrix of the trees' residuals, for `wrf.weights.solve_gram`. It is not saved.
    trees_
        The trees. `trees_.predict_each(encoder_.encode(X))` has a column for each of `weights_`.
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
        swarm_size: int = SWARM_SIZE,
        iterations: int = ITERATIONS,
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
            How much each row counts, both in growing the trees and in weighting them. Zero drops
            the row.
        groups
            A mixed forest holds out rows with the same label together, unless all have one label.
            The published forest ignores groups: each of its trees draws single rows.
        """
        check_choice("forest", self.forest, FORESTS)
        check_scalar(self.n_estimators, "n_estimators", Integral, min_val=1)
        for name in ("max_depth", "max_samples"):
            if getattr(self, name) is not None:
                check_scalar(getattr(self, name), name, Integral, min_val=1)
        rows = self._training_rows(X, y, groups, sample_weight)
        seed = int(check_random_state(self.random_state).randint(2**31))
        with one_blas_thread():
            grower = GROWERS[self.forest](rows, seed, self.max_samples)

            def grow_member(member: int) -> tuple[ScoredTrees, Floats]:
                trees = grower.grow(member, self.max_depth)
                return trees, trees.training_predictions(grower.prepared.inputs_of(member))

            n_jobs = self.n_jobs if len(rows) >= ROWS_WORTH_THREADS else 1
            results = in_threads(grow_member, range(self.n_estimators), n_jobs)
            members, tree_outputs = zip(*results, strict=True)
            self.trees_ = grower.assemble(members)
            every_row = np.arange(len(rows))
            by_member = grower.prepared.predictions(np.array(tree_outputs), every_row).T
            target_sd = weights.target_sd(rows.y, rows.weights)
            self.gram_ = weights.residual_gram(by_member, rows.y, target_sd, rows.weights)
            settings = (self.weighting, self.gamma, self.swarm_size, self.iterations)
            self.weights_ = weights.solve_gram(self.gram_, *settings, seed=seed, rules=self.rules)
        if isinstance(self.trees_, MixedTrees):
            self._sample = importance_sample(rows.X, seed)  # For `feature_importances_`.
        else:
            trees = self.trees_.estimators
            self._tree_importances = np.array([tree.feature_importances_ for tree in trees])
        return self

    def predict(self, X: ArrayLike) -> Floats:
        """The weighted sum of the trees' predictions for each row of `X`."""
        check_is_fitted(self)
        return self.trees_.predict(self._encode(X), self.weights_, self.n_jobs)

    def reweighted(self, tree_weights: Floats, **params: object) -> Self:
        """A copy that shares these trees, with `tree_weights` and the `params` that found them."""
        forest = copy.copy(self).set_params(**params)
        forest.weights_ = tree_weights
        return forest

    def stored_state(self) -> dict[str, object]:
        """What `wrf.saving` stores: all but `gram_`, and of a user's swarm class only its name."""
        state = {name: value for name, value in vars(self).items() if name != "gram_"}
        return state | {"weighting": name_of(self.weighting)}

    @property
    def estimators_(self) -> list[DecisionTreeRegressor] | list[MixedTrees]:
        """The fitted trees, or a mixed forest's members, in the order of `weights_`."""
        return self.trees_.estimators

    @property
    def feature_importances_(self) -> Floats:
        """Each input's share of the fall in impurity, with the trees weighted.

        For a mixed forest: its share of the mean squared change in predictions when it is shuffled.
        """
        check_is_fitted(self)
        if isinstance(self.trees_, MixedTrees):
            predict = partial(self.trees_.predict, weights=self.weights_)
            return importance_shares(predict, self._sample, self.encoder_.sources)
        by_column = self.weights_ @ self._tree_importances
        return weights.normalise(np.bincount(self.encoder_.sources, by_column))


@dataclass(frozen=True)
class PublishedRows:
    """Rows prepared for members that are single trees, with the same methods as `MixedRows`.

    Here all members take the same inputs, and a member's prediction is its tree's output.
    """

    tree_inputs: Floats

    def inputs_of(self, member: int) -> Floats:
        return self.tree_inputs

    def predictions(self, tree_outputs: Floats, positions: Ints) -> Floats:
        return tree_outputs


class PublishedGrower:
    """Grows each member as one tree on a bootstrap sample of rows, whatever their groups.

    Fitting and tuning both grow their forests through a grower, so they get the same trees.
    """

    def __init__(self, rows: TrainingRows, seed: int, max_rows: int | None) -> None:
        self.rows, self._seed = rows, seed
        self.prepared = self.prepare(rows.X)
        # Trees grow faster on this layout, since a split reads one column at a time.
        self._column_major_X = np.asfortranarray(self.prepared.tree_inputs)
        self._every_row = np.arange(len(rows))
        self._draw_count = min(len(rows), max_rows or len(rows))
        # Sample weights set a row's chance of being drawn. If they weighted the drawn rows
        # instead, a row of tiny weight could still make up a whole leaf.
        are_weights_equal = np.ptp(rows.weights) == 0
        self._draw_probabilities = None if are_weights_equal else rows.weights / rows.weights.sum()

    def grow(self, member: int, max_depth: int | None) -> ScoredTrees:
        """The tree of member number `member`. It does not depend on how many members there are."""
        rng = np.random.default_rng([self._seed, member])
        if self._draw_probabilities is None:
            drawn_rows = rng.integers(len(self.rows), size=self._draw_count)
            counts = np.bincount(drawn_rows, minlength=len(self.rows))
        else:
            counts = rng.multinomial(self._draw_count, self._draw_probabilities)
        seed = (self._seed + member) % 2**32
        row_weights = counts.astype(float)
        tree = grow(self._column_major_X, self.rows.y, row_weights, seed, max_depth=max_depth)
        return ScoredTrees([tree], [self._every_row])

    def prepare(self, X: Floats) -> PublishedRows:
        """Encoded rows as the members take them. `prepared` has the training rows in this form."""
        return PublishedRows(as_tree_input(X))

    def assemble(self, members: Sequence[ScoredTrees]) -> Trees:
        """The grown members, in the form that predicts and is stored."""
        return Trees([member.trees[0] for member in members])


Grower = PublishedGrower | MixedGrower
GROWERS: dict[str, type[Grower]] = {"published": PublishedGrower, "mixed": MixedGrower}
