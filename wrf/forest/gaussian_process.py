"""The stacked forest's Gaussian process, with each row's prediction from the other groups.

The target is modelled as the sum of a constant, a straight line and a smooth curve in each input,
a surface (a Matérn process in all the inputs), an effect for each group of rows, and noise. A trend
is a physical law, such as the scaled-distance law, that is a straight line in some columns.

A large table is cut into cells of neighbouring rows, each with its own posterior. The cost
then grows in proportion to the rows, and not with their cube.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from wrf.data.splits import TrainingRows, positions_by_label, sample_rows
from wrf.parallel import in_threads
from wrf.typing import Floats, Ints
from wrf.uncertainty.matrices import distances, invert

_JITTER = 1e-5  # Added to a covariance matrix's diagonal, to keep it positive definite.
_HARMONICS = np.arange(1, 13)  # The frequencies of the cosines that make up an input's curve.
_KNOT_QUANTILES = np.linspace(0, 1, 17)  # The quantiles of an input at which `Curves` has knots.

# The prior's medians, for standardised inputs and target.
_INVERSE_LENGTH = 0.9  # It is divided by the root of the number of inputs.
_LINE_VARIANCE = 0.2  # Of all the inputs' lines together.
_CURVE_VARIANCE = 0.05  # Of all the inputs' curves together.
_MATERN_VARIANCES = (0.1, 0.2, 0.25)  # At smoothness 1/2, 3/2 and 5/2.
_GROUP_VARIANCE = 0.03
_NOISE_VARIANCE = 0.1
_FIRST_TREND_VARIANCE = 0.5  # For the slopes of the first, most trusted trend.
_LATER_TREND_VARIANCE = 0.05
_VARIANCE_FACTOR_WITH_TREND = 0.1
"""If a trend is given, the prior variances of curves and non-trend lines are scaled by this."""

# Where the last five of a kernel's parameters are. `Prior` gives the whole order.
_MATERN_SLICE, _GROUP_INDEX, _NOISE_INDEX = slice(-5, -2), -2, -1

# The optimiser, Rprop. Its step sizes are in the logs of the parameters.
_STEP_COUNT = 12
_FIRST_STEP = 0.8
_LONGEST_STEP = 1.5
_STEP_GROWTH = 1.2  # A step is multiplied by this while the gradient keeps its sign.
_STEP_SHRINKAGE = 0.5  # A step is multiplied by this when the gradient changes sign.

_KERNEL_ROWS = 450  # A kernel is learned on a sample of this size, if the table is not large.
_LARGE_TABLE_ROWS = 1000  # Beyond this, the sample grows as the table's size to the power 0.4.
_MAX_KERNEL_ROWS = 1000
_CELL_ROWS = 1500  # About the most rows in a cell.
_OVERSIZED_CELL_FACTOR = 1.2  # Tied rows can swell a cell. Past this × `_CELL_ROWS`, it is thinned.
_BATCH_ROWS = 256  # The rows that are predicted at once.


@dataclass(frozen=True)
class Kernel:
    """The covariance of a constant, lines and curves, a Matérn surface, groups and noise."""

    inverse_lengths: Floats
    """Per column: one over the surface's length scale."""
    amplitudes: Floats
    """Per feature of `Curves`: the standard deviation of its coefficient."""
    matern: Floats
    """The surface's variance at Matérn smoothness 1/2, 3/2 and 5/2."""
    group: float
    """The variance of a group's effect."""
    noise: float
    """The variance of the noise in a row of weight 1."""

    def surface_at(self, distance: Floats, decay: Floats) -> Floats:
        """The surface's covariance at `distance`, in length scales. `decay` is `exp(−distance)`."""
        _, variance_3_2, variance_5_2 = self.matern
        covariance = distance * (variance_5_2 / 3)
        covariance += variance_3_2 + variance_5_2
        covariance *= distance
        covariance += self.matern.sum()
        covariance *= decay
        return covariance

    def surface_between(self, X: Floats, other_X: Floats) -> Floats:
        """The surface's covariance between two sets of rows."""
        distance = distances(X * self.inverse_lengths, other_X * self.inverse_lengths)
        return self.surface_at(distance, np.exp(-distance))

    def add_to_surface(self, covariance: Floats, features: Floats, rows: TrainingRows) -> Floats:
        """Add every other term to the surface's `covariance` in place, and return it."""
        scaled_features = np.column_stack([features * self.amplitudes, np.ones(len(rows))])
        covariance += scaled_features @ scaled_features.T
        is_same_group = rows.groups[:, None] == rows.groups
        np.add(covariance, self.group, out=covariance, where=is_same_group)
        covariance.flat[:: len(rows) + 1] += self.noise / rows.weights + _JITTER
        return covariance


@dataclass(frozen=True)
class Curves:
    """A cosine basis for a smooth curve in each input.

    With independent normal coefficients, the sum of the cosines approximates a random walk.
    """

    columns: Ints
    """The columns that get a curve: those with more than two distinct values."""
    knots: Floats
    """For each of those columns, its quantiles."""
    positions: Floats
    """Each knot's position from 0 to 1: the mean of its scaled rank and its scaled value.

    The rank gives a curve more detail where the rows are dense.
    """

    @classmethod
    def fit(cls, X: Floats) -> Self:
        columns = np.flatnonzero(((X.min(axis=0) < X) & (X.max(axis=0) > X)).any(axis=0))
        quantiles = np.quantile(X[:, columns], _KNOT_QUANTILES, axis=0)
        knots = quantiles.T.reshape(len(columns), len(_KNOT_QUANTILES))
        # The knots below minus the knots above: a rank, up to scale, that tied knots share.
        ranks = np.sign(knots[:, :, None] - knots[:, None, :]).sum(axis=2)
        return cls(columns, knots, (_from_zero_to_one(ranks) + _from_zero_to_one(knots)) / 2)

    @property
    def column_of_each_cosine(self) -> Ints:
        return np.repeat(self.columns, len(_HARMONICS))

    def features(self, X: Floats) -> Floats:
        """The inputs themselves, then the cosines."""
        positions = np.empty((len(X), len(self.columns)))
        for index, column in enumerate(self.columns):
            positions[:, index] = np.interp(X[:, column], self.knots[index], self.positions[index])
        cosines = np.cos(np.pi * positions[:, :, None] * _HARMONICS) / _HARMONICS
        return np.hstack([X, cosines.reshape(len(X), len(self.column_of_each_cosine))])


def _from_zero_to_one(ascending: Floats) -> Floats:
    """Each row of ascending values, rescaled to run from 0 to 1."""
    return (ascending - ascending[:, :1]) / (ascending[:, -1:] - ascending[:, :1])


@dataclass(frozen=True)
class Prior:
    """A normal prior on the logs of a kernel's parameters.

    The parameters are, in order: an inverse length scale for each input, a variance for each
    input's line, one for each input's curve, the three Matérn variances, the group effect's and
    the noise's. The indicators of a text column count as one input.
    """

    curves: Curves
    sources: Ints
    """For each column, the index of the input that it encodes."""
    mean: Floats
    sd: Floats

    @classmethod
    def fit(cls, X: Floats, sources: Ints, trends: Sequence[Ints]) -> Self:
        """`trends` lists each trend's columns. The first is expected to explain the most."""
        input_count = sources.max() + 1
        variance_factor = (_VARIANCE_FACTOR_WITH_TREND if trends else 1.0) / input_count
        inverse_lengths = np.full(input_count, _INVERSE_LENGTH / np.sqrt(input_count))
        line_variances = np.full(input_count, _LINE_VARIANCE * variance_factor)
        curve_variances = np.full(input_count, _CURVE_VARIANCE * variance_factor)
        for columns in trends[1:]:
            line_variances[sources[columns]] = _LATER_TREND_VARIANCE
        if trends:
            line_variances[sources[trends[0]]] = _FIRST_TREND_VARIANCE
        shared_variances = np.array([*_MATERN_VARIANCES, _GROUP_VARIANCE, _NOISE_VARIANCE])
        medians = [inverse_lengths, line_variances, curve_variances, shared_variances]
        mean = np.log(np.concatenate(medians))
        # In turn: the lengths, the lines and curves, the Matérn and group variances, and the noise.
        sd = np.repeat([1.0, 1.3, 2.0, 3.0], [input_count, 2 * input_count, 4, 1])
        return cls(Curves.fit(X), sources, mean, sd)

    @property
    def input_count(self) -> int:
        return int(self.sources.max()) + 1

    @property
    def variance_index_of_features(self) -> Ints:
        """For each feature, which parameter is its variance."""
        curve_indices = self.input_count + self.sources[self.curves.column_of_each_cosine]
        return self.input_count + np.concatenate([self.sources, curve_indices])

    def kernel(self, log_params: Floats) -> Kernel:
        params = np.exp(log_params)
        amplitudes = np.sqrt(params[self.variance_index_of_features])
        group, noise = float(params[_GROUP_INDEX]), float(params[_NOISE_INDEX])
        return Kernel(params[self.sources], amplitudes, params[_MATERN_SLICE], group, noise)

    def gradient(self, log_params: Floats) -> Floats:
        """The gradient of the negative log prior.

        The length scales' priors are correlated, so that all may grow or shrink together. The same
        holds for the lines' variances, and for the curves'.
        """
        z_scores = (log_params - self.mean) / self.sd
        # A view of `z_scores`, with a row each for the length scales, the lines and the curves.
        by_kind = z_scores[: 3 * self.input_count].reshape(3, -1)
        by_kind -= by_kind.sum(axis=1, keepdims=True) / (self.input_count + 1)
        return z_scores / self.sd


def learn_kernel(prior: Prior, rows: TrainingRows) -> Kernel:
    """A kernel near the posterior mode, after a few steps of Rprop (Riedmiller and Braun 1993)."""
    features = prior.curves.features(rows.X)
    log_params = prior.mean.copy()
    step_sizes = np.full(len(log_params), _FIRST_STEP)
    previous_gradient = np.zeros(len(log_params))
    for _ in range(_STEP_COUNT):
        data_gradient = likelihood_gradient(prior, log_params, rows, features)
        gradient = data_gradient + prior.gradient(log_params)
        # Positive where the gradient has kept its sign.
        agreement = gradient * previous_gradient
        step_sizes[agreement > 0] *= _STEP_GROWTH
        step_sizes[agreement < 0] *= _STEP_SHRINKAGE
        step_sizes = np.minimum(step_sizes, _LONGEST_STEP)
        log_params -= np.sign(gradient) * step_sizes
        previous_gradient = np.where(agreement < 0, 0, gradient)
    return prior.kernel(log_params)


def likelihood_gradient(
    prior: Prior, log_params: Floats, rows: TrainingRows, features: Floats
) -> Floats:
    """The gradient of the negative log likelihood: `½ Σ (K⁻¹ − ααᵀ) ∘ ∂K`.

    `K` is the covariance of the rows, and `α = K⁻¹y`. `features` are those of `Curves`.
    """
    kernel = prior.kernel(log_params)
    variance_1_2, variance_3_2, variance_5_2 = kernel.matern
    scaled_X = rows.X * kernel.inverse_lengths
    distance = distances(scaled_X, scaled_X)
    decay = np.exp(-distance)
    inverse = invert(kernel.add_to_surface(kernel.surface_at(distance, decay), features, rows))
    alpha = inverse @ rows.y
    # `out=` here and below overwrites a large matrix that is no longer needed.
    sensitivity = np.subtract(inverse, np.outer(alpha, alpha), out=inverse)

    scaled_features = features * kernel.amplitudes
    by_feature = np.einsum("ij,ij->j", scaled_features, sensitivity @ scaled_features) / 2
    gradient = np.zeros(len(log_params))
    np.add.at(gradient, prior.variance_index_of_features, by_feature)
    is_same_group = rows.groups[:, None] == rows.groups
    gradient[_GROUP_INDEX] = kernel.group * sensitivity.sum(where=is_same_group) / 2
    gradient[_NOISE_INDEX] = kernel.noise * (sensitivity.diagonal() / rows.weights).sum() / 2

    # At distance d, the Matérn correlations are the first 1, 2 and 3 terms of (1 + d + d²/3)·decay.
    constant_term = np.multiply(decay, sensitivity, out=decay)
    linear_term = constant_term * distance
    term_sums = [constant_term.sum(), linear_term.sum(), np.vdot(linear_term, distance) / 3]
    gradient[_MATERN_SLICE] = kernel.matern * np.cumsum(term_sums) / 2

    # A pair's weight is sensitivity × |∂K/∂d| / d. Pairs at d = 0 add nothing, so d may be floored.
    floored_distance = np.maximum(distance, 1e-4, out=distance)
    multiplier = variance_1_2 / floored_distance + (variance_3_2 + variance_5_2 / 3)
    pair_weights = np.multiply(constant_term, multiplier, out=constant_term)
    pair_weights += variance_5_2 / 3 * linear_term
    cross_products = np.einsum("ij,ij->j", scaled_X, pair_weights @ scaled_X)
    by_column = pair_weights.sum(axis=1) @ scaled_X**2 - cross_products
    gradient[: prior.input_count] = -np.bincount(prior.sources, by_column)
    return gradient


@dataclass(frozen=True)
class Cells:
    """A partition of the input space: a complete binary tree of planes, stored level by level."""

    normals: Floats
    offsets: Floats
    """A row goes to a node's second child if `row @ normals[node] > offsets[node]`."""

    @classmethod
    def fit(cls, X: Floats, max_rows: int) -> Self:
        """Halve the rows along their principal axis, until a cell has about `max_rows` at most."""
        depth = max(0, int(np.ceil(np.log2(len(X) / max_rows))))
        cell_count = 2**depth
        normals, offsets = np.zeros((cell_count - 1, X.shape[1])), np.zeros(cell_count - 1)
        unsplit_cells = [X]
        for node in range(cell_count - 1):
            rows = unsplit_cells.pop(0)
            if len(rows):
                centred = rows - rows.mean(axis=0)
                normals[node] = np.linalg.eigh(centred.T @ centred)[1][:, -1]
                offsets[node] = _threshold_near_median(rows @ normals[node])
            is_beyond = rows @ normals[node] > offsets[node]
            unsplit_cells += [rows[~is_beyond], rows[is_beyond]]
        return cls(normals, offsets)

    def __len__(self) -> int:
        return len(self.offsets) + 1

    def positions_by_cell(self, X: Floats) -> list[Ints]:
        """For each cell, the positions of the rows of `X` that lie in it."""
        nodes = np.zeros(len(X), dtype=int)
        for _ in range(len(self.offsets).bit_length()):
            is_beyond = np.einsum("ij,ij->i", X, self.normals[nodes]) > self.offsets[nodes]
            nodes = 2 * nodes + 1 + is_beyond
        return positions_by_label(nodes - len(self.offsets), len(self))


def _threshold_near_median(values: Floats) -> float:
    """A threshold near the median, between two values, so that rounding moves no value across."""
    ordered = np.sort(values)
    gap_indices = np.flatnonzero(np.diff(ordered) > 1e-9)  # A smaller gap is only rounding error.
    if not len(gap_indices):
        return np.inf
    middle_index = gap_indices[np.abs(gap_indices + 1 - len(values) / 2).argmin()]
    return float(ordered[middle_index : middle_index + 2].mean())


@dataclass(frozen=True)
class Posterior:
    """The exact posterior under one kernel, in each cell of the table."""

    kernel: Kernel
    cells: Cells
    rows_by_cell: Ints
    """The positions of the training rows, cell after cell."""
    starts: Ints
    """Where each cell begins in `rows_by_cell`, and then where the last one ends."""
    alpha: Floats
    """`K⁻¹y`, with `K` a cell's covariance. Its rows follow `rows_by_cell`, its columns `y`'s."""
    coefficients: Floats
    """The lines' and curves' posterior mean coefficients, as cells × features × `y`'s columns."""

    def predict(self, X: Floats, training_X: Floats, curves: Curves, n_jobs: int | None) -> Floats:
        predictions = np.empty((len(X), self.alpha.shape[1]))

        def fill(batch: tuple[int, Ints]) -> None:
            cell, positions = batch
            cell_slice = slice(*self.starts[cell : cell + 2])
            cell_X, alpha = training_X[self.rows_by_cell[cell_slice]], self.alpha[cell_slice]
            surface = self.kernel.surface_between(X[positions], cell_X) @ alpha
            constant = alpha.sum(axis=0)
            predictions[positions] = surface + constant
            predictions[positions] += curves.features(X[positions]) @ self.coefficients[cell]

        positions_by_cell = self.cells.positions_by_cell(X * self.kernel.inverse_lengths)
        batches = [
            (cell, positions[start : start + _BATCH_ROWS])
            for cell, positions in enumerate(positions_by_cell)
            for start in range(0, len(positions), _BATCH_ROWS)
        ]
        in_threads(fill, batches, n_jobs if len(X) > _BATCH_ROWS else 1)
        return predictions


@dataclass(frozen=True)
class Process:
    """The mean of several posteriors, each with a kernel that was learned without one fold."""

    training: Floats
    """The inputs of the training rows."""
    curves: Curves
    posteriors: list[Posterior]

    def predict(self, X: Floats, n_jobs: int | None) -> Floats:
        predictions = [
            each.predict(X, self.training, self.curves, n_jobs) for each in self.posteriors
        ]
        return np.mean(predictions, axis=0)


def fit_process(
    rows: TrainingRows, prior: Prior, seed: int, n_jobs: int | None
) -> tuple[Process, Floats]:
    """The fitted process, and each row's prediction without its group.

    `rows.y` has a column for each output. The kernels are learned on the first column only. A
    kernel can overfit, so each fold's predictions come from a kernel learned on the other folds.
    """
    # A small table needs more folds, to leave enough rows for each kernel.
    fold_count = 2 if len(rows) > 500 else 3 if len(rows) > 200 else 5
    folds = rows.folds(fold_count, seed)
    sample_growth = max(1, len(rows) / _LARGE_TABLE_ROWS) ** 0.4
    sample_size = min(int(_KERNEL_ROWS * sample_growth), _MAX_KERNEL_ROWS)

    def learn(positions: Ints) -> Kernel:
        sample = rows.take(positions[sample_rows(rows.groups[positions], sample_size, seed)])
        return learn_kernel(prior, replace(sample, y=sample.y[:, 0]))

    kernels = in_threads(learn, [training for training, _ in folds], n_jobs)
    posteriors, out_of_group = [], np.empty(rows.y.shape)
    for kernel, (_, held_out) in zip(kernels, folds, strict=True):
        posterior, predictions = fit_posterior(kernel, prior.curves, rows, n_jobs)
        posteriors.append(posterior)
        out_of_group[held_out] = predictions[held_out]
    return Process(rows.X.astype(np.float32), prior.curves, posteriors), out_of_group


def fit_posterior(
    kernel: Kernel, curves: Curves, rows: TrainingRows, n_jobs: int | None
) -> tuple[Posterior, Floats]:
    """The posterior, and in closed form each row's prediction without its group."""
    scaled_X = rows.X * kernel.inverse_lengths
    cells = Cells.fit(scaled_X, _CELL_ROWS)
    out_of_group = np.empty(rows.y.shape)

    def solve(positions: Ints) -> tuple[Ints, Floats, Floats]:
        """One cell's part of `Posterior.rows_by_cell`, `alpha` and `coefficients`."""
        if len(positions) > _OVERSIZED_CELL_FACTOR * _CELL_ROWS:
            # To bound the cost, the posterior keeps every second row. The other half is solved
            # only to fill in `out_of_group`.
            solve(positions[1::2])
            return solve(positions[::2])
        cell_rows = rows.take(positions)
        if not len(cell_rows):
            return positions, cell_rows.y, np.zeros((len(kernel.amplitudes), rows.y.shape[1]))
        features = curves.features(cell_rows.X)
        surface = kernel.surface_between(cell_rows.X, cell_rows.X)
        inverse = invert(kernel.add_to_surface(surface, features, cell_rows))
        alpha = inverse @ cell_rows.y
        # A left-out group's errors are its block of `K⁻¹`, inverted, times its `alpha`. This
        # division does that for groups of one row, and the loop for the rest.
        errors = alpha / inverse.diagonal()[:, None]
        for group_positions in positions_by_label(cell_rows.groups):
            if len(group_positions) > 1:
                block = inverse[group_positions[:, None], group_positions]
                errors[group_positions] = np.linalg.solve(block, alpha[group_positions])
        out_of_group[positions] = cell_rows.y - errors
        return positions, alpha, kernel.amplitudes[:, None] ** 2 * (features.T @ alpha)

    solved = in_threads(solve, cells.positions_by_cell(scaled_X), n_jobs)
    positions, alphas, coefficients = zip(*solved, strict=True)
    starts = np.cumsum([0, *map(len, positions)])
    posterior = Posterior(
        kernel, cells, np.concatenate(positions), starts, np.vstack(alphas), np.array(coefficients)
    )
    return posterior, out_of_group
