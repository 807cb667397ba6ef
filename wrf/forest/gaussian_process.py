"""The stacked forest's Gaussian process, with each row's prediction from the other groups.

A large table is cut into cells of neighbouring rows, each with its own posterior. The cost
then grows in proportion to the rows, and not with their cube. Unlike the models of
`wrf.uncertainty`, it learns a length scale for each input, and gives only a mean.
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
_KNOT_QUANTILES = np.linspace(0, 1, 17)

# The prior's medians, for standardised inputs and target.
_INVERSE_LENGTH = 0.9  # It is divided by the root of the number of inputs.
_LINE_VARIANCE = 0.2  # Of all the inputs' lines together.
_CURVE_VARIANCE = 0.05  # Of all the inputs' curves together.
_MATERN_VARIANCES = (0.1, 0.2, 0.25)  # At smoothness 1/2, 3/2 and 5/2.
_GROUP_VARIANCE = 0.03
_NOISE_VARIANCE = 0.1
_FIRST_TREND_VARIANCE = 0.5  # For the slopes of the first trend (a physical law of the field).
_OTHER_TREND_VARIANCE = 0.05
_SHARE_BESIDE_A_TREND = 0.1
"""If a trend is given, the prior variances of other lines and curves are multiplied by this."""

# Where the last five of a kernel's parameters are. `Prior` gives the whole order.
_MATERN, _GROUP, _NOISE = slice(-5, -2), -2, -1

# The optimiser, Rprop. Its step sizes are in the logs of the parameters.
_STEPS = 12
_FIRST_STEP = 0.8
_LONGEST_STEP = 1.5
_STEP_GROWTH = 1.2  # A step is multiplied by this while the gradient keeps its sign.
_STEP_SHRINKAGE = 0.5  # A step is multiplied by this when the gradient changes sign.

_KERNEL_ROWS = 450  # A kernel is learned on a sample of this size, or more above 1,000 rows.
_MAX_KERNEL_ROWS = 1000
_CELL_ROWS = 1500  # About the most rows in a cell.
_OVERSIZED_CELL = 1.2  # Only a cell of identical rows exceeds `_CELL_ROWS` by this factor.
_BATCH_ROWS = 256  # The rows that are predicted at once.


@dataclass(frozen=True)
class Kernel:
    """The covariance of a constant, lines and curves, a Matérn surface, groups and noise."""

    inverse_lengths: Floats
    """Per input: one over the surface's length scale."""
    amplitudes: Floats
    """Per feature of `Curves`: the standard deviation of its coefficient."""
    matern: Floats
    """The surface's variance at Matérn smoothness 1/2, 3/2 and 5/2."""
    group: float
    noise: float
    """The variances of a group's effect and of one row's noise."""

    def surface(self, distance: Floats, decay: Floats) -> Floats:
        """The surface's covariance at `distance`. `decay` is `exp(−distance)`."""
        _, medium, smooth = self.matern
        covariance = distance * (smooth / 3)
        covariance += medium + smooth
        covariance *= distance
        covariance += self.matern.sum()
        covariance *= decay
        return covariance

    def between(self, X: Floats, others: Floats) -> Floats:
        """The surface's covariance between two sets of rows."""
        distance = distances(X * self.inverse_lengths, others * self.inverse_lengths)
        return self.surface(distance, np.exp(-distance))

    def covariance(self, surface: Floats, features: Floats, rows: TrainingRows) -> Floats:
        """The full covariance, added to `surface` in place. Twice the weight halves the noise."""
        weighted = np.column_stack([features * self.amplitudes, np.ones(len(rows))])
        surface += weighted @ weighted.T
        np.add(surface, self.group, out=surface, where=rows.groups[:, None] == rows.groups)
        surface.flat[:: len(rows) + 1] += self.noise / rows.weights + _JITTER
        return surface


@dataclass(frozen=True)
class Curves:
    """A cosine basis for a smooth curve in each input.

    With independent normal coefficients, the sum of the cosines approximates a random walk.
    """

    columns: Ints
    """The columns with more than two distinct values."""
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
        ranks = np.sign(knots[:, :, None] - knots[:, None, :]).sum(axis=2)
        return cls(columns, knots, (_from_zero_to_one(ranks) + _from_zero_to_one(knots)) / 2)

    @property
    def sources(self) -> Ints:
        """For each cosine, its input."""
        return np.repeat(self.columns, len(_HARMONICS))

    def features(self, X: Floats) -> Floats:
        """The inputs themselves, then the cosines."""
        positions = np.empty((len(X), len(self.columns)))
        for index, column in enumerate(self.columns):
            positions[:, index] = np.interp(X[:, column], self.knots[index], self.positions[index])
        cosines = np.cos(np.pi * positions[:, :, None] * _HARMONICS) / _HARMONICS
        return np.hstack([X, cosines.reshape(len(X), len(self.sources))])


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
    """For each column, its input."""
    mean: Floats
    sd: Floats

    @classmethod
    def fit(cls, X: Floats, sources: Ints, trends: Sequence[Ints]) -> Self:
        """`trends` lists each law's columns. The first law is expected to explain the most."""
        input_count = sources.max() + 1
        variance_share = (_SHARE_BESIDE_A_TREND if trends else 1.0) / input_count
        inverse_lengths = np.full(input_count, _INVERSE_LENGTH / np.sqrt(input_count))
        lines = np.full(input_count, _LINE_VARIANCE * variance_share)
        curves = np.full(input_count, _CURVE_VARIANCE * variance_share)
        for columns in trends[1:]:
            lines[sources[columns]] = _OTHER_TREND_VARIANCE
        if trends:
            lines[sources[trends[0]]] = _FIRST_TREND_VARIANCE
        last_five = [*_MATERN_VARIANCES, _GROUP_VARIANCE, _NOISE_VARIANCE]
        mean = np.log(np.concatenate([inverse_lengths, lines, curves, last_five]))
        # The sd of the logs: of the lengths, the lines and curves, Matérn and group, and the noise.
        sd = np.repeat([1.0, 1.3, 2.0, 3.0], [input_count, 2 * input_count, 4, 1])
        return cls(Curves.fit(X), sources, mean, sd)

    @property
    def input_count(self) -> int:
        return int(self.sources.max()) + 1

    @property
    def variance_index_of_features(self) -> Ints:
        """For each feature, which parameter is its variance."""
        curves = self.input_count + self.sources[self.curves.sources]
        return self.input_count + np.concatenate([self.sources, curves])

    def kernel(self, log_params: Floats) -> Kernel:
        """The kernel that has these parameters."""
        values = np.exp(log_params)
        amplitudes = np.sqrt(values[self.variance_index_of_features])
        group, noise = float(values[_GROUP]), float(values[_NOISE])
        return Kernel(values[self.sources], amplitudes, values[_MATERN], group, noise)

    def gradient(self, log_params: Floats) -> Floats:
        """The gradient of the negative log prior.

        The length scales' priors are correlated, so that all may grow or shrink together. The same
        holds for the lines' variances, and for the curves'.
        """
        scores = (log_params - self.mean) / self.sd
        families = scores[: 3 * self.input_count].reshape(3, -1)  # A view, so `scores` changes.
        families -= families.sum(axis=1, keepdims=True) / (self.input_count + 1)
        return scores / self.sd


def learn_kernel(prior: Prior, rows: TrainingRows) -> Kernel:
    """The kernel of maximum posterior density, by Rprop (Riedmiller and Braun 1993)."""
    features = prior.curves.features(rows.X)
    log_params = prior.mean.copy()
    steps, previous_gradient = np.full(len(log_params), _FIRST_STEP), np.zeros(len(log_params))
    for _ in range(_STEPS):
        from_data = likelihood_gradient(prior, log_params, rows, features)
        gradient = from_data + prior.gradient(log_params)
        # Positive where the gradient has kept its sign.
        agreement = gradient * previous_gradient
        steps[agreement > 0] *= _STEP_GROWTH
        steps[agreement < 0] *= _STEP_SHRINKAGE
        steps = np.minimum(steps, _LONGEST_STEP)
        log_params -= np.sign(gradient) * steps
        previous_gradient = np.where(agreement < 0, 0, gradient)
    return prior.kernel(log_params)


def likelihood_gradient(
    prior: Prior, log_params: Floats, rows: TrainingRows, features: Floats
) -> Floats:
    """The gradient of the negative log likelihood: `½ Σ (K⁻¹ − ααᵀ) ∘ ∂K`."""
    kernel = prior.kernel(log_params)
    rough, medium, smooth = kernel.matern
    scaled = rows.X * kernel.inverse_lengths
    distance = distances(scaled, scaled)
    decay = np.exp(-distance)
    # `sensitivity` becomes K⁻¹ − ααᵀ, where α = K⁻¹y.
    sensitivity = invert(kernel.covariance(kernel.surface(distance, decay), features, rows))
    alpha = sensitivity @ rows.y
    sensitivity -= np.outer(alpha, alpha)

    weighted = features * kernel.amplitudes
    by_feature = np.einsum("ij,ij->j", weighted, sensitivity @ weighted) / 2
    gradient = np.zeros(len(log_params))
    np.add.at(gradient, prior.variance_index_of_features, by_feature)
    gradient[_GROUP] = kernel.group * sensitivity.sum(where=rows.groups[:, None] == rows.groups) / 2
    gradient[_NOISE] = kernel.noise * (sensitivity.diagonal() / rows.weights).sum() / 2

    decay *= sensitivity
    decay_times_distance = decay * distance
    moments = [decay.sum(), decay_times_distance.sum(), np.vdot(decay_times_distance, distance) / 3]
    gradient[_MATERN] = kernel.matern * np.cumsum(moments) / 2

    # `decay` is reused for sensitivity × |∂K/∂distance| / distance. Zero distances contribute
    # nothing.
    decay *= rough / np.maximum(distance, 1e-4, out=distance) + (medium + smooth / 3)
    decay += smooth / 3 * decay_times_distance
    by_column = decay.sum(axis=1) @ scaled**2 - np.einsum("ij,ij->j", scaled, decay @ scaled)
    gradient[: prior.input_count] = -np.bincount(prior.sources, by_column)
    return gradient


@dataclass(frozen=True)
class Cells:
    """A partition of the input space: a complete binary tree of planes, stored level by level."""

    normals: Floats
    offsets: Floats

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

    def rows_in_each(self, X: Floats) -> list[Ints]:
        """The positions of the rows in each cell."""
        nodes = np.zeros(len(X), dtype=int)
        for _ in range(len(self.offsets).bit_length()):
            is_beyond = np.einsum("ij,ij->i", X, self.normals[nodes]) > self.offsets[nodes]
            nodes = 2 * nodes + 1 + is_beyond
        return positions_by_label(nodes - len(self.offsets), len(self))


def _threshold_near_median(values: Floats) -> float:
    """A threshold near the median, between two values, so that rounding moves no value across."""
    ordered = np.sort(values)
    gaps = np.flatnonzero(np.diff(ordered) > 1e-9)
    if not len(gaps):
        return np.inf
    gap = gaps[np.abs(gaps + 1 - len(values) / 2).argmin()]
    return float(ordered[gap : gap + 2].mean())


@dataclass(frozen=True)
class Posterior:
    """The exact posterior under one kernel, in each cell of the table."""

    kernel: Kernel
    cells: Cells
    rows_by_cell: Ints
    """The positions of the training rows, cell after cell."""
    starts: Ints
    """Where each cell begins in `rows_by_cell`."""
    alpha: Floats
    """`K⁻¹y`, as `rows_by_cell` × outputs."""
    coefficients: Floats
    """Cells × features × outputs."""

    def predict(self, X: Floats, training: Floats, curves: Curves, n_jobs: int | None) -> Floats:
        result = np.empty((len(X), self.alpha.shape[1]))

        def fill(batch: tuple[int, Ints]) -> None:
            cell, rows = batch
            in_cell = slice(*self.starts[cell : cell + 2])
            surface = self.kernel.between(X[rows], training[self.rows_by_cell[in_cell]])
            result[rows] = surface @ self.alpha[in_cell] + self.alpha[in_cell].sum(axis=0)
            result[rows] += curves.features(X[rows]) @ self.coefficients[cell]

        batches = [
            (cell, rows[start : start + _BATCH_ROWS])
            for cell, rows in enumerate(self.cells.rows_in_each(X * self.kernel.inverse_lengths))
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
        predictions = [
            each.predict(X, self.training, self.curves, n_jobs) for each in self.posteriors
        ]
        return np.mean(predictions, axis=0)


def fit_process(
    rows: TrainingRows, prior: Prior, seed: int, n_jobs: int | None
) -> tuple[Process, Floats]:
    """The fitted process, and each row's prediction without its group.

    `rows.y` has a column for each output. The kernels are learned on the first, and serve all. A
    kernel can overfit, so each fold's predictions come from a kernel learned on the other folds.
    """
    # A small table needs more folds, to leave enough rows for each kernel.
    fold_count = 2 if len(rows) > 500 else 3 if len(rows) > 200 else 5
    folds = rows.folds(fold_count, seed)
    sample_size = min(int(_KERNEL_ROWS * max(1, len(rows) / 1000) ** 0.4), _MAX_KERNEL_ROWS)

    def learn(training: Ints) -> Kernel:
        sample = rows.take(training[sample_rows(rows.groups[training], sample_size, seed)])
        return learn_kernel(prior, replace(sample, y=sample.y[:, 0]))

    kernels = in_threads(learn, [training for training, _ in folds], n_jobs)
    posteriors, out_of_group = [], np.empty(rows.y.shape)
    for kernel, (_, held_out) in zip(kernels, folds, strict=True):
        posterior, predictions = condition(kernel, prior.curves, rows, n_jobs)
        posteriors.append(posterior)
        out_of_group[held_out] = predictions[held_out]
    return Process(rows.X.astype(np.float32), prior.curves, posteriors), out_of_group


def condition(
    kernel: Kernel, curves: Curves, rows: TrainingRows, n_jobs: int | None
) -> tuple[Posterior, Floats]:
    """The posterior, and in closed form each row's prediction without its group."""
    scaled = rows.X * kernel.inverse_lengths
    cells = Cells.fit(scaled, _CELL_ROWS)
    out_of_group = np.empty(rows.y.shape)

    def solve(positions: Ints) -> tuple[Ints, Floats, Floats]:
        if len(positions) > _OVERSIZED_CELL * _CELL_ROWS:
            # Half of these identical rows are enough for the posterior. The other half is solved
            # only to fill in `out_of_group`.
            solve(positions[1::2])
            return solve(positions[::2])
        cell = rows.take(positions)
        if not len(cell):
            return positions, cell.y, np.zeros((len(kernel.amplitudes), cell.y.shape[1]))
        features = curves.features(cell.X)
        inverse = invert(kernel.covariance(kernel.between(cell.X, cell.X), features, cell))
        alpha = inverse @ cell.y
        errors = alpha / inverse.diagonal()[:, None]
        for group in positions_by_label(cell.groups):
            if len(group) > 1:
                errors[group] = np.linalg.solve(inverse[group[:, None], group], alpha[group])
        out_of_group[positions] = cell.y - errors
        return positions, alpha, kernel.amplitudes[:, None] ** 2 * (features.T @ alpha)

    solved = in_threads(solve, cells.rows_in_each(scaled), n_jobs)
    positions, alphas, coefficients = zip(*solved, strict=True)
    starts = np.cumsum([0, *map(len, positions)])
    posterior = Posterior(
        kernel, cells, np.concatenate(positions), starts, np.vstack(alphas), np.array(coefficients)
    )
    return posterior, out_of_group
