"""Straight-line fits, with each row's prediction from the other groups."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from wrf.data.arrays import Floats, Ints
from wrf.data.splits import k_folds

_FOLDS = 20


@dataclass(frozen=True)
class Ridge:
    columns: Ints
    coefficients: Floats
    """The intercept, then a slope for each column."""

    def predict(self, X: Floats, n_jobs: int | None) -> Floats:
        return (self.coefficients[0] + X[:, self.columns] @ self.coefficients[1:])[:, None]


def fit_line(
    X: Floats,
    y: Floats,
    groups: Ints,
    counts: Floats,
    columns: Ints,
    penalties: Sequence[Floats],
    seed: int,
) -> tuple[Ridge, Floats]:
    """Ridge regression on `columns`, with whichever of the `penalties` predicts best."""
    design = np.column_stack([np.ones(len(X)), X[:, columns]])
    weighted, target = design * np.sqrt(counts)[:, None], y * np.sqrt(counts)
    gram, moments = weighted.T @ weighted, weighted.T @ target
    ridges = np.array([np.diag(np.append(0, penalty)) for penalty in penalties])
    out_of_bag = np.empty((len(y), len(ridges)))
    for _, held in k_folds(groups, min(_FOLDS, groups.max() + 1), seed):
        rows = weighted[held]
        fitted = np.linalg.solve(gram - rows.T @ rows + ridges, moments - rows.T @ target[held])
        out_of_bag[held] = design[held] @ fitted.T
    best = (counts[:, None] * np.square(out_of_bag - y[:, None])).sum(axis=0).argmin()
    return Ridge(columns, np.linalg.solve(gram + ridges[best], moments)), out_of_bag[:, [best]]
