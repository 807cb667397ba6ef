"""Gaussian process regression, with each row's prediction from the other groups."""

from dataclasses import dataclass

import numpy as np

from wrf.data.arrays import Floats, Ints
from wrf.data.splits import k_folds, positions_by_label, sample_rows
from wrf.stacking.cells import Cells
from wrf.stacking.curves import Curves
from wrf.stacking.evidence import Prior, learn_kernel
from wrf.stacking.kernel import Kernel
from wrf.threads import in_threads
from wrf.uncertainty.matrices import invert

_CELL_ROWS = 1500
_BATCH_ROWS = 256
_KERNEL_ROWS, _MOST_KERNEL_ROWS = 450, 1000


@dataclass(frozen=True)
class Posterior:
    """One kernel's exact process in each cell of the table."""

    kernel: Kernel
    cells: Cells
    members: Ints
    """The training rows, cell after cell."""
    starts: Ints
    alpha: Floats
    """Members × outputs."""
    coefficients: Floats
    """Cells × features × outputs."""

    def predict(self, X: Floats, training: Floats, curves: Curves, n_jobs: int | None) -> Floats:
        result = np.empty((len(X), self.alpha.shape[1]))

        def fill(batch: tuple[int, Ints]) -> None:
            cell, rows = batch
            own = slice(*self.starts[cell : cell + 2])
            surface = self.kernel.between(X[rows], training[self.members[own]])
            result[rows] = surface @ self.alpha[own] + self.alpha[own].sum(axis=0)
            result[rows] += curves.features(X[rows]) @ self.coefficients[cell]

        batches = [
            (cell, rows[start : start + _BATCH_ROWS])
            for cell, rows in enumerate(self.cells.sort(X * self.kernel.stretch))
            for start in range(0, len(rows), _BATCH_ROWS)
        ]
        in_threads(fill, batches, n_jobs if len(X) > _BATCH_ROWS else 1)
        return result


@dataclass(frozen=True)
class Process:
    """The mean of several posteriors, whose kernels were learned on different groups."""

    training: Floats
    curves: Curves
    posteriors: list[Posterior]

    def predict(self, X: Floats, n_jobs: int | None) -> Floats:
        each = [part.predict(X, self.training, self.curves, n_jobs) for part in self.posteriors]
        return np.mean(each, axis=0)


def fit_process(
    X: Floats, Y: Floats, groups: Ints, counts: Floats, prior: Prior, seed: int, n_jobs: int | None
) -> tuple[Process, Floats]:
    """Fit the columns of `Y` with the first one's kernels, and predict each row out of group.

    A kernel with many parameters flatters the rows it was learned on. So each fold's predictions
    come from a kernel learned on the other folds.
    """
    count = 2 if len(X) > 500 else 3 if len(X) > 200 else 5
    folds = k_folds(groups, min(count, groups.max() + 1), seed)
    size = min(int(_KERNEL_ROWS * max(1, len(X) / 1000) ** 0.4), _MOST_KERNEL_ROWS)

    def learn(kept: Ints) -> Kernel:
        rows = kept[sample_rows(groups[kept], size, seed)]
        return learn_kernel(prior, X[rows], Y[rows, 0], groups[rows], counts[rows])

    kernels = in_threads(learn, [kept for kept, _ in folds], n_jobs)
    posteriors, out_of_bag = [], np.empty(Y.shape)
    for kernel, (_, held) in zip(kernels, folds, strict=True):
        posterior, predictions = condition(kernel, prior.curves, X, Y, groups, counts, n_jobs)
        posteriors.append(posterior)
        out_of_bag[held] = predictions[held]
    return Process(X.astype(np.float32), prior.curves, posteriors), out_of_bag


def condition(
    kernel: Kernel,
    curves: Curves,
    X: Floats,
    Y: Floats,
    groups: Ints,
    counts: Floats,
    n_jobs: int | None,
) -> tuple[Posterior, Floats]:
    """The posterior, and in closed form each row's prediction without its group."""
    cells = Cells.fit(X * kernel.stretch, _CELL_ROWS)
    out_of_bag = np.empty(Y.shape)

    def solve(rows: Ints) -> tuple[Ints, Floats, Floats]:
        if not len(rows):
            return rows, Y[rows], np.zeros((len(kernel.amplitudes), Y.shape[1]))
        if len(rows) > 1.2 * _CELL_ROWS:
            # No cut can part rows with the same inputs. Half of them say nearly as much.
            solve(rows[1::2])
            return solve(rows[::2])
        features = curves.features(X[rows])
        surface = kernel.between(X[rows], X[rows])
        inverse = invert(kernel.of_readings(surface, features, groups[rows], counts[rows]))
        alpha = inverse @ Y[rows]
        errors = alpha / inverse.diagonal()[:, None]
        labels = np.unique(groups[rows], return_inverse=True)[1]
        for group in positions_by_label(labels):
            if len(group) > 1:
                errors[group] = np.linalg.solve(inverse[group[:, None], group], alpha[group])
        out_of_bag[rows] = Y[rows] - errors
        return rows, alpha, kernel.amplitudes[:, None] ** 2 * (features.T @ alpha)

    members, alphas, coefficients = zip(
        *in_threads(solve, cells.sort(X * kernel.stretch), n_jobs), strict=True
    )
    starts = np.cumsum([0, *map(len, members)])
    posterior = Posterior(
        kernel, cells, np.concatenate(members), starts, np.vstack(alphas), np.array(coefficients)
    )
    return posterior, out_of_bag
