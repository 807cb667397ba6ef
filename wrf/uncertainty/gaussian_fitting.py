"""Fitting a Gaussian model: the terms' variances first, and then the posterior of their weights.

Censored rows enter both steps by expectation propagation. So does a row far below its prediction,
which counts only as "low", however low it is. That biases nothing if the errors are normal, and
stops a long lower tail from pulling the model down. A high row always counts in full.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, pairwise
from typing import Self

import numpy as np
from scipy.linalg import solve_triangular

from wrf.data.splits import sample_rows
from wrf.typing import Floats, Ints
from wrf.uncertainty.censoring import imputed_scores, truncated_moments
from wrf.uncertainty.gaussian_terms import Columns, Term, take
from wrf.uncertainty.matrices import invert

JITTER = 1e-5
"""Added to the diagonal of a covariance matrix, to keep it positive definite."""

# Learning the variances. Each term needs a matrix of rows × rows, so the rows are a sample.
_USUAL_SAMPLE, _LARGEST_SAMPLE, _MOST_CELLS = 450, 1100, 20_000_000
_MOST_STEPS, _LONGEST_STEP, _CONVERGED_STEP = 12, 1.5, 0.08
_SD_SHARED_BY_ALL, _SD_SHARED_BY_FAMILY = 0.4, 1.2  # in the prior of the log variances

# The Kalman filter
_BATCH_ROWS, _MOST_ROWS_SCORED = 200, 6000

# Expectation propagation
_SWEEPS_IF_CENSORED, _SWEEPS_IF_MEASURED = 6, 2
_DAMPING, _TINY = 0.8, 1e-6
_LOW, _LOW_BLEND = -1.1, 0.6  # in sds: where "low" begins, and the width of the transition


@dataclass(frozen=True)
class Observations:
    """The rows that a model is fitted on, in the order of their times."""

    rows: Columns
    times: Ints
    """Numbered from 0. Rows of one time, such as a blast's readings, arrive together."""
    values: Floats
    """Each row's target, less its prior mean."""
    censoring: Ints
    """See `wrf.uncertainty.censoring`."""

    def __len__(self) -> int:
        return len(self.values)

    def take(self, positions: Ints | slice) -> Self:
        rows, times = take(self.rows, positions), self.times[positions]
        return type(self)(rows, times, self.values[positions], self.censoring[positions])


@dataclass(frozen=True)
class Loadings:
    """The `Loading` of some rows on every term, scaled to the terms' variances."""

    terms: list[Term]
    features: list[Floats]
    own_variances: Floats
    """Terms × rows."""

    @classmethod
    def of(cls, terms: list[Term], rows: Columns) -> Self:
        pairs = [(term.basis.load(rows), term.variance) for term in terms]
        features = [loading.features * np.sqrt(variance) for loading, variance in pairs]
        own_variances = [loading.own_variance * variance for loading, variance in pairs]
        return cls(terms, features, np.array(own_variances))

    @property
    def prior_variances(self) -> Floats:
        """Terms × rows."""
        return self.own_variances + [np.vecdot(each, each) for each in self.features]

    def at_lag(self, lags: np.ndarray) -> Floats:
        """Rows × weights: how each row depends on the weights of a time that is `lags` away."""
        pairs = zip(self.terms, self.features, strict=True)
        return np.hstack([each * term.correlation(lags)[..., None] for term, each in pairs])

    def covariance(self, other: Self, times: Ints) -> Floats:
        """The prior covariance with other rows of the same `times`, without `own_variances`."""
        lags = np.subtract.outer(times, times)
        parts = zip(self.terms, self.features, other.features, strict=True)
        shared = (term.covariance(one, two, lags) for term, one, two in parts if one.shape[1])
        return sum(shared, np.zeros(lags.shape))


@dataclass(frozen=True)
class Posterior:
    """The normal distribution of all the terms' weights, at one time."""

    widths: list[int]
    """How many weights each term has."""
    time: int
    mean: Floats
    explained: Floats
    """The prior covariance, which is the identity, less the posterior covariance."""

    @property
    def slices(self) -> list[slice]:
        """Where each term's weights are."""
        return [slice(*ends) for ends in pairwise(accumulate(self.widths, initial=0))]


def fit_variances(terms: list[Term], seen: Observations) -> tuple[list[Term], float]:
    """The terms at their most probable variances, and the degrees of freedom of the noise.

    It takes Newton steps with the average information matrix (Gilmour, Thompson and Cullis 1995).
    """
    room = max(_USUAL_SAMPLE, int(np.sqrt(_MOST_CELLS / len(terms))))
    size = min(int(_USUAL_SAMPLE * max(1, len(seen) / 1000) ** 0.35), _LARGEST_SAMPLE, room)
    if len(seen) > size:
        seen = seen.take(np.sort(sample_rows(seen.times, size, seed=0)))
    parts = _unit_covariances(terms, seen)
    free = np.flatnonzero([term.log_variance_sd for term in terms])
    variances = np.array([term.variance for term in terms])
    prior_mean = np.log(variances[free])
    prior_precision = np.linalg.inv(_log_variance_covariance([terms[index] for index in free]))
    noise_traces = np.array([term.memory == 0 for term in terms]) * parts.trace(axis1=1, axis2=2)
    sites = _EPSites.first_guess(seen.values, seen.censoring, noise_traces @ variances / len(seen))
    previous, step_sizes = np.zeros(len(free)), np.ones(len(free))
    for _ in range(_MOST_STEPS):
        covariance = np.tensordot(variances, parts, 1)
        covariance.flat[:: len(seen) + 1] += sites.variances + JITTER
        inverse = invert(covariance)
        weights = inverse @ sites.means
        effects = variances[free, None] * (parts @ weights)[free]
        traces = variances * (parts.reshape(len(terms), -1) @ inverse.ravel())
        gradient = (effects @ weights - traces[free]) / 2
        gradient -= prior_precision @ (np.log(variances[free]) - prior_mean)
        information = effects @ inverse @ effects.T / 2 + prior_precision
        step = np.linalg.solve(information, gradient).clip(-_LONGEST_STEP, _LONGEST_STEP)
        step_sizes[step * previous < 0] *= 0.7  # the last step overshot
        variances[free] *= np.exp(step_sizes * step)
        sites, previous = sites.refined(inverse), step
        if np.abs(step_sizes * step).max() < _CONVERGED_STEP:
            break
    shares = (noise_traces * variances)[free] / (noise_traces @ variances)
    freedom = 2 / (shares @ np.linalg.solve(information, shares))  # Satterthwaite's approximation
    fitted = [replace(t, variance=float(v)) for t, v in zip(terms, variances, strict=True)]
    return fitted, float(freedom)


def kalman_filter(
    terms: list[Term], seen: Observations, questions: Sequence[Columns]
) -> tuple[Posterior, Floats]:
    """The posterior after all rows, and each row's standard score as forecast from earlier times.

    A question is the same rows as a user would have given them beforehand, perhaps with some
    inputs unknown. The scores are questions × rows, and NaN for the oldest rows of a long table.
    """
    widths = [term.basis.load(take(seen.rows, slice(0))).features.shape[1] for term in terms]
    posterior = Posterior(widths, -1, np.zeros(sum(widths)), np.zeros((sum(widths), sum(widths))))
    scores = np.full((len(questions), len(seen)), np.nan)
    for batch in _batches(seen.times):
        update = _KalmanUpdate(terms, posterior, seen.take(batch))
        if batch.stop > len(seen) - _MOST_ROWS_SCORED:
            for index, question in enumerate(questions):
                asked = None if question is seen.rows else Loadings.of(terms, take(question, batch))
                scores[index, batch] = update.scores(asked)
        posterior = update.posterior()
    return posterior, np.array([imputed_scores(each, seen.censoring) for each in scores])


def _log_variance_covariance(terms: list[Term]) -> Floats:
    shared = np.array([[len({*a.families} & {*b.families}) for b in terms] for a in terms])
    own = np.diag([term.log_variance_sd**2 for term in terms])
    return own + _SD_SHARED_BY_FAMILY**2 * shared + _SD_SHARED_BY_ALL**2


def _unit_covariances(terms: list[Term], seen: Observations) -> Floats:
    """Terms × rows × rows, with each term at unit variance."""
    lags = np.subtract.outer(seen.times, seen.times)
    parts = np.empty((len(terms), *lags.shape))
    for part, term in zip(parts, terms, strict=True):
        features, own_variance = term.basis.load(seen.rows)
        part[:] = term.covariance(features, features, lags)
        part.flat[:: len(part) + 1] += own_variance
    return parts


def _batches(times: Ints) -> Iterator[slice]:
    """Slices that begin where a time begins, unless one time has too many rows for a batch."""
    steps = np.arange(0, len(times), _BATCH_ROWS)
    starts = np.searchsorted(times, times[steps])
    cuts = np.unique(np.where(steps - starts < 2 * _BATCH_ROWS, starts, steps))
    return (slice(*ends) for ends in pairwise([*cuts, len(times)]))


class _KalmanUpdate:
    """One batch of rows, against the posterior of the rows before it."""

    def __init__(self, terms: list[Term], before: Posterior, batch: Observations) -> None:
        self._before, self._batch = before, batch
        self._loadings = loadings = Loadings.of(terms, batch.rows)
        features = loadings.at_lag(batch.times - before.time)
        self._explained = features @ before.explained
        self._mean = features @ before.mean
        self._shared = loadings.covariance(loadings, batch.times) - self._explained @ features.T
        own = loadings.own_variances.sum(axis=0) + JITTER
        sites = _EPSites.first_guess(batch.values - self._mean, batch.censoring, own.mean())
        for _ in range(_SWEEPS_IF_CENSORED if batch.censoring.any() else _SWEEPS_IF_MEASURED):
            sites = sites.refined(invert(self._shared + np.diag(own + sites.variances)))
        self._factor = np.linalg.cholesky(self._shared + np.diag(own + sites.variances))
        self._innovations = self._whitened(sites.means)

    def scores(self, asked: Loadings | None) -> Floats:
        """Each row's standard score, as forecast from earlier times. None is the rows in full."""
        times, before = self._batch.times, self._before
        if asked is None:
            shared, mean = self._shared, self._mean
            variance = shared.diagonal() + self._loadings.own_variances.sum(axis=0)
        else:
            features = asked.at_lag(times - before.time)
            shared = self._loadings.covariance(asked, times) - self._explained @ features.T
            mean = features @ before.mean
            variance = asked.prior_variances.sum(axis=0)
            variance -= np.vecdot(features @ before.explained, features)
        gains = self._whitened(shared) * (times[:, None] < times)
        errors = self._batch.values - mean - self._innovations @ gains
        return errors / np.sqrt(variance - np.square(gains).sum(axis=0) + JITTER)

    def posterior(self) -> Posterior:
        loadings, before, now = self._loadings, self._before, int(self._batch.times[-1])
        elapsed = np.array(now - before.time)
        decay = np.repeat([term.correlation(elapsed) for term in loadings.terms], before.widths)
        gains = self._whitened(loadings.at_lag(now - self._batch.times) - self._explained * decay)
        mean = before.mean * decay + self._innovations @ gains
        explained = before.explained * np.outer(decay, decay) + gains.T @ gains
        return Posterior(before.widths, now, mean, explained)

    def _whitened(self, values: Floats) -> Floats:
        return solve_triangular(self._factor, values, lower=True, check_finite=False)


@dataclass(frozen=True)
class _EPSites:
    """The sites of expectation propagation (Minka 2001).

    A row's site is a value and an extra variance that tell the model as much as the row does.
    """

    recorded: Floats
    censoring: Ints
    means: Floats
    variances: Floats

    @classmethod
    def first_guess(cls, recorded: Floats, censoring: Ints, variance: float) -> Self:
        means = recorded + censoring * np.sqrt(variance)
        return cls(recorded, censoring, means, np.abs(censoring) * variance)

    def refined(self, inverse: Floats) -> Self:
        """One damped sweep. `inverse` is of the rows' covariance plus the sites' variances."""
        # The cavity distribution is each row as all the others predict it.
        mean = self.means - inverse @ self.means / inverse.diagonal()
        variance = np.maximum(1 / inverse.diagonal() - self.variances, _TINY)
        tilted_mean, tilted_variance = self._tilted_moments(mean, variance)
        ratio = np.minimum(tilted_variance / variance, 1 - _TINY)
        site_variances = variance * ratio / (1 - ratio)
        site_means = mean + (tilted_mean - mean) / (1 - ratio)
        # A site of huge variance says nothing, so the old and the new are mixed by precision.
        old = (1 - _DAMPING) / (variance + self.variances)
        new = _DAMPING / (variance + site_variances)
        means = (old * self.means + new * site_means) / (old + new)
        return replace(self, means=means, variances=np.maximum(1 / (old + new) - variance, 0))

    def _tilted_moments(self, mean: Floats, variance: Floats) -> tuple[Floats, Floats]:
        """Each row's mean and variance, given its cavity distribution and what was recorded."""
        sd, measured = np.sqrt(variance), self.censoring == 0
        low = mean + _LOW * sd
        edges = np.where(self.censoring > 0, self.recorded, np.maximum(self.recorded, low))
        sides = np.where(measured, -1, self.censoring)
        tail = truncated_moments(mean, variance, np.where(measured, low, edges), sides)
        share = np.where(measured, np.clip((low - self.recorded) / sd / _LOW_BLEND + 0.5, 0, 1), 1)
        return share * tail[0] + (1 - share) * self.recorded, share * tail[1]
