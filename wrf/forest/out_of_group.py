"""Trees and ridge regressions that also predict each training row without seeing its group.

The mixed forest and the stack weight their members on those predictions. A bootstrap would not do,
since it leaves some groups out of too few trees, or of none.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.tree import DecisionTreeRegressor

from wrf.data.splits import k_folds
from wrf.forest.trees import grow, predict_tree
from wrf.typing import Floats, Ints

_TREES_IN_A_ROUND = 3
_RIDGE_FOLDS = 20
_ROWS_PER_LEAF_SIZE_STEP = 4000
"""The minimum leaf size grows by one for every this many training rows, to bound a tree's size."""


@dataclass(frozen=True)
class ScoredTrees:
    """A few trees that divide the training rows among them, each to score its own part."""

    trees: list[DecisionTreeRegressor]
    scored_rows: list[Ints]
    """For each tree, the positions of the training rows on which it is scored."""

    def training_predictions(self, rows: Floats) -> Floats:
        """Each training row's prediction by the tree that is scored on it."""
        predicted = np.empty(len(rows))
        for tree, scored in zip(self.trees, self.scored_rows, strict=True):
            predicted[scored] = predict_tree(tree, rows[scored])
        return predicted


def round_size(groups: Ints) -> int:
    """The number of trees in a round: three, or fewer if there are fewer groups."""
    return min(_TREES_IN_A_ROUND, int(groups.max()) + 1)


def grow_round(
    rows: Floats,
    y: Floats,
    groups: Ints,
    row_weights: Floats,
    seed: int,
    max_rows: int | None,
    leaf: int,
    **settings: Any,
) -> ScoredTrees:
    """Three trees, each grown without a third of the groups, and scored on that third.

    `leaf` is the fewest rows in a leaf. A tree sees a sample of about `max_rows` rows at most,
    which bounds its time. `settings` go to scikit-learn's `DecisionTreeRegressor`.
    """
    tree_count = round_size(groups)
    sampled_share = min(1, (max_rows or len(y)) / (len(y) * (1 - 1 / tree_count)))
    settings["min_samples_leaf"] = max(
        leaf, 1 + int(sampled_share * len(y)) // _ROWS_PER_LEAF_SIZE_STEP
    )
    trees, folds = [], k_folds(groups, tree_count, seed)
    for fold, (training, _) in enumerate(folds):
        if sampled_share < 1:
            draws = np.random.default_rng([seed, fold]).random(len(y))[training]
            training = training[draws <= max(sampled_share, draws.min())]
        sample_weight = np.zeros(len(y))
        sample_weight[training] = row_weights[training]
        trees.append(grow(rows, y, sample_weight, seed + fold, **settings))
    return ScoredTrees(trees, [held_out for _, held_out in folds])


@dataclass(frozen=True)
class Ridge:
    """A fitted ridge regression on some columns."""

    columns: Ints
    coefficients: Floats
    """The intercept, then a slope for each column."""

    def predict(self, X: Floats, n_jobs: int | None = None) -> Floats:
        """Predictions as rows × 1, the shape that the stacked forest needs of every learner."""
        return (self.coefficients[0] + X[:, self.columns] @ self.coefficients[1:])[:, None]


def fit_ridge(
    X: Floats,
    y: Floats,
    groups: Ints,
    row_weights: Floats,
    columns: Ints,
    penalties: Sequence[Floats],
    seed: int,
) -> tuple[Ridge, Floats]:
    """The ridge on `columns` with the best of `penalties`, and its out-of-group predictions."""
    design = np.column_stack([np.ones(len(X)), X[:, columns]])
    weighted, target = design * np.sqrt(row_weights)[:, None], y * np.sqrt(row_weights)
    gram, moments = weighted.T @ weighted, weighted.T @ target
    penalty_matrices = np.array([np.diag(np.append(0, penalty)) for penalty in penalties])
    out_of_group = np.empty((len(y), len(penalty_matrices)))
    for _, held_out in k_folds(groups, min(_RIDGE_FOLDS, groups.max() + 1), seed):
        rows = weighted[held_out]
        coefficients = np.linalg.solve(
            gram - rows.T @ rows + penalty_matrices, moments - rows.T @ target[held_out]
        )
        out_of_group[held_out] = design[held_out] @ coefficients.T
    best = (row_weights[:, None] * np.square(out_of_group - y[:, None])).sum(axis=0).argmin()
    return Ridge(columns, np.linalg.solve(gram + penalty_matrices[best], moments)), out_of_group[
        :, [best]
    ]
