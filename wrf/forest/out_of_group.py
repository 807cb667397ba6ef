"""Trees and ridge regressions that also predict each training row without seeing its group.

Ensembles weight their members on those out-of-group predictions. A bootstrap would not do, since
it leaves some groups out of too few trees, or of none.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.tree import DecisionTreeRegressor

from wrf.data.splits import TrainingRows
from wrf.forest.trees import grow, predict_tree
from wrf.typing import Floats, Ints

TREES_IN_A_ROUND = 3  # A round is one tree for each fold of one random split of the groups.
_RIDGE_FOLDS = 20
_ROWS_PER_LEAF_SIZE_STEP = 4000
"""The minimum leaf size grows by one for every this many sampled rows, to bound a tree's size."""


@dataclass(frozen=True)
class ScoredTrees:
    """One or more trees. Each training row is assigned to one of them, to measure the error."""

    trees: list[DecisionTreeRegressor]
    scored_rows: list[Ints]
    """For each tree, the positions of the training rows on which it is scored."""

    def training_predictions(self, X: Floats) -> Floats:
        """Each training row's prediction by the tree that is scored on it."""
        predicted = np.empty(len(X))
        for tree, positions in zip(self.trees, self.scored_rows, strict=True):
            predicted[positions] = predict_tree(tree, X[positions])
        return predicted


def grow_round(
    rows: TrainingRows, seed: int, max_rows: int | None, min_leaf_rows: int, **settings: Any
) -> ScoredTrees:
    """Three trees, each grown without a third of the groups, and scored on that third.

    Two groups give only two trees. `rows.X` comes from `as_tree_input`. A tree sees a sample of
    about `max_rows` rows at most, which bounds its time. `settings` go to scikit-learn's
    `DecisionTreeRegressor`.
    """
    folds = rows.folds(TREES_IN_A_ROUND, seed)
    rows_per_tree = len(rows) * (1 - 1 / len(folds))
    sampled_share = min(1, (max_rows or len(rows)) / rows_per_tree)
    leaf_rows_for_table = 1 + int(sampled_share * len(rows)) // _ROWS_PER_LEAF_SIZE_STEP
    settings["min_samples_leaf"] = max(min_leaf_rows, leaf_rows_for_table)
    trees = []
    for fold, (training, _) in enumerate(folds):
        if sampled_share < 1:
            draws = np.random.default_rng([seed, fold]).random(len(rows))[training]
            training = training[draws <= max(sampled_share, draws.min())]  # At least one row.
        weights = np.zeros(len(rows))
        weights[training] = rows.weights[training]
        trees.append(grow(rows.X, rows.y, weights, seed + fold, **settings))
    return ScoredTrees(trees, [held_out for _, held_out in folds])


@dataclass(frozen=True)
class Ridge:
    """A fitted ridge regression on some columns."""

    columns: Ints
    coefficients: Floats
    """The intercept, then a slope for each column."""

    def predict(self, X: Floats, n_jobs: int | None = None) -> Floats:
        """Predictions as rows × 1. That shape and the unused `n_jobs` match the other learners."""
        return (self.coefficients[0] + X[:, self.columns] @ self.coefficients[1:])[:, None]


def fit_ridge(
    rows: TrainingRows, columns: Ints, penalties: Sequence[Floats], seed: int
) -> tuple[Ridge, Floats]:
    """The ridge on `columns` with the best of `penalties`, and its out-of-group predictions.

    Each of `penalties` has a number for each column. The best has the least weighted squared error
    in those predictions, which are rows × 1.
    """
    design = np.column_stack([np.ones(len(rows)), rows.X[:, columns]])
    root_weights = np.sqrt(rows.weights)
    weighted_design, weighted_y = design * root_weights[:, None], rows.y * root_weights
    gram, cross_products = weighted_design.T @ weighted_design, weighted_design.T @ weighted_y
    penalty_matrices = np.array([np.diag(np.append(0, penalty)) for penalty in penalties])
    out_of_group = np.empty((len(rows), len(penalties)))
    for _, held_out in rows.folds(_RIDGE_FOLDS, seed):
        held_out_design = weighted_design[held_out]
        fold_grams = gram - held_out_design.T @ held_out_design + penalty_matrices
        fold_cross_products = cross_products - held_out_design.T @ weighted_y[held_out]
        coefficients = np.linalg.solve(fold_grams, fold_cross_products)
        out_of_group[held_out] = design[held_out] @ coefficients.T
    best_index = np.argmin(rows.weights @ (out_of_group - rows.y[:, None]) ** 2)
    ridge = Ridge(columns, np.linalg.solve(gram + penalty_matrices[best_index], cross_products))
    return ridge, out_of_group[:, [best_index]]
