"""Fitting a Gaussian model: the terms' variances first, and then the posterior of their weights.

A time is a step in the order of the rows, such as one blast. A weight is a coefficient of a term.
A term with a `memory` of 0 is noise, which is new at each time. A standard score is a row's
forecast error, divided by the forecast's sd.

Censored rows enter both stages by expectation propagation. A row far below its forecast is treated
as left-censored too, so it does not matter how far below it is. That biases nothing if the errors
are normal, and stops a long lower tail from pulling the model down. A high row counts in full.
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
_USUAL_SAMPLE_ROWS = 450  # For a table of up to 1,000 rows. The caps below never cut it further.
_SAMPLE_GROWTH = 0.35  # Beyond 1,000 rows, the sample grows as this power of their number.
_MAX_SAMPLE_ROWS = 1100
_MAX_MATRIX_ENTRIES = 20_000_000  # In all the terms' matrices together.
_STEP_SHRINKAGE = 0.7  # A variance's steps shrink by this factor whenever they change direction.
_MAX_STEPS = 12
_LONGEST_STEP = 1.5  # In the log of a variance.
_CONVERGED_STEP = 0.08  # Newton's method stops once every step is shorter than this.
_SD_SHARED_BY_ALL = 0.4  # The prior sd of a shift common to all log variances.
_SD_SHARED_BY_FAMILY = 1.2  # The prior sd of a shift common to the log variances of a family.

# The Kalman filter
_CHUNK_ROWS = 200  # About this many rows enter in each update.
_MAX_ROWS_SCORED = 6000  # About this many of the latest rows get a standard score.

# Expectation propagation
_SWEEPS_IF_CENSORED = 6
_SWEEPS_IF_MEASURED = 2  # For a chunk in which no row is censored.
_NEW_SITE_SHARE = 0.8  # Damping: a sweep moves each of the `_EPSites` by this share of the way.
_TINY = 1e-6  # This keeps divisors above zero.
_LOW_SCORE = -1.1  # A row with a lower standard score is treated as left-censored at this score.
_LOW_SCORE_BLEND = 0.6  # The width, in sds, of the gradual change from measured to left-censored.


@dataclass(frozen=True)
class Observations:
    """The rows that a model is fitted on, in the order of their times."""

    rows: Columns
    times: Ints
    """Numbered from 0. Rows of one time, such as a blast's readings, arrive together."""
    values: Floats
    """Each row's target, less its prior mean."""
    censoring: Ints
    """0 for a measured row, −1 if the true value is lower, and +1 if it is higher."""

    def __len__(self) -> int:
        return len(self.values)

    def take(self, positions: Ints | slice) -> Self:
        rows, times = take(self.rows, positions), self.times[positions]
        return type(self)(rows, times, self.values[positions], self.censoring[positions])


@dataclass(frozen=True)
class Loadings:
    """How some rows depend on every term, scaled to the terms' variances."""

    terms: list[Term]
    features: list[Floats]
    """For each term, rows × weights."""
    unshared_variances: Floats
    """Terms × rows: the variance that the features leave out, and that no other row shares."""

    @classmethod
    def of(cls, terms: list[Term], rows: Columns) -> Self:
        features, unshared_variances = [], []
        for term in terms:
            loading = term.basis.load(rows)
            features.append(loading.features * np.sqrt(term.variance))
            unshared_variances.append(loading.unshared_variance * term.variance)
        return cls(terms, features, np.array(unshared_variances))

    @property
    def prior_variances(self) -> Floats:
        """Terms × rows."""
        return self.unshared_variances + [np.vecdot(each, each) for each in self.features]

    def at_lag(self, lags: np.ndarray) -> Floats:
        """Rows × weights: how each row depends on the weights of a time that is `lags` away."""
        pairs = zip(self.terms, self.features, strict=True)
        return np.hstack([each * term.correlation(lags)[..., None] for term, each in pairs])

    def covariance(self, other: Self, times: Ints) -> Floats:
        """The features' prior covariance with those of other rows, which have the same `times`."""
        lags = np.subtract.outer(times, times)
        covariance = np.zeros(lags.shape)
        for term, left, right in zip(self.terms, self.features, other.features, strict=True):
            if left.size:
                covariance += term.covariance(left, right, lags)
        return covariance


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


def fit_variances(terms: list[Term], observations: Observations) -> tuple[list[Term], float]:
    """The terms at their most probable variances, and the degrees of freedom of the noise.

    It takes Newton steps with the average information matrix (Gilmour, Thompson and Cullis 1995).
    """
    observations = _sample(observations, len(terms))
    unit_covariances = _unit_covariances(terms, observations)
    variances = np.array([term.variance for term in terms])
    # A term's variance is free to be learned unless the prior sd of its logarithm is 0.
    free_indices = np.flatnonzero([term.log_variance_sd for term in terms])
    prior_mean = np.log(variances[free_indices])
    free_terms = [terms[index] for index in free_indices]
    prior_precision = np.linalg.inv(_log_variance_covariance(free_terms))
    is_noise = np.array([term.memory == 0 for term in terms])
    noise_traces = np.where(is_noise, unit_covariances.trace(axis1=1, axis2=2), 0)
    noise_variance = noise_traces @ variances / len(observations)
    sites = _EPSites.first_guess(observations.values, observations.censoring, noise_variance)
    previous_step, step_factors = np.zeros(len(free_indices)), np.ones(len(free_indices))
    for _ in range(_MAX_STEPS):
        covariance = np.tensordot(variances, unit_covariances, 1)
        covariance.flat[:: len(observations) + 1] += sites.variances + JITTER
        inverse = invert(covariance)
        alpha = inverse @ sites.means  # K⁻¹y
        # The working variates: each free term's posterior mean effect on each row.
        variates = variances[free_indices, None] * (unit_covariances @ alpha)[free_indices]
        traces = variances * (unit_covariances.reshape(len(terms), -1) @ inverse.ravel())
        gradient = (variates @ alpha - traces[free_indices]) / 2
        gradient -= prior_precision @ (np.log(variances[free_indices]) - prior_mean)
        information = variates @ inverse @ variates.T / 2 + prior_precision
        step = np.linalg.solve(information, gradient).clip(-_LONGEST_STEP, _LONGEST_STEP)
        step_factors[step * previous_step < 0] *= _STEP_SHRINKAGE
        variances[free_indices] *= np.exp(step_factors * step)
        sites, previous_step = sites.refined(inverse), step
        if np.abs(step_factors * step).max() < _CONVERGED_STEP:
            break
    noise_shares = (noise_traces * variances)[free_indices] / (noise_traces @ variances)
    # Satterthwaite's approximation.
    freedom = 2 / (noise_shares @ np.linalg.solve(information, noise_shares))
    fitted_terms = [replace(t, variance=float(v)) for t, v in zip(terms, variances, strict=True)]
    return fitted_terms, float(freedom)


def kalman_filter(
    terms: list[Term], observations: Observations, row_versions: Sequence[Columns]
) -> tuple[Posterior, Floats]:
    """The posterior after all rows, and each row's standard score as forecast from earlier times.

    Each of `row_versions` is the same rows as a user might have described them beforehand, perhaps
    with some inputs unknown. The scores are versions × rows, and NaN for the oldest rows of a long
    table. A censored row's score is imputed.
    """
    no_rows = take(observations.rows, slice(0))
    widths = [term.basis.load(no_rows).features.shape[1] for term in terms]
    posterior = Posterior(widths, -1, np.zeros(sum(widths)), np.zeros((sum(widths), sum(widths))))
    scores = np.full((len(row_versions), len(observations)), np.nan)
    for chunk in _chunks(observations.times):
        update = _KalmanUpdate(terms, posterior, observations.take(chunk))
        if chunk.stop > len(observations) - _MAX_ROWS_SCORED:
            for index, version in enumerate(row_versions):
                rows = None if version is observations.rows else take(version, chunk)
                scores[index, chunk] = update.scores(rows)
        posterior = update.posterior()
    return posterior, np.array([imputed_scores(each, observations.censoring) for each in scores])


def _sample(observations: Observations, term_count: int) -> Observations:
    """As many of the rows as the variances can be learned from in reasonable time and memory."""
    preferred_size = _USUAL_SAMPLE_ROWS * (len(observations) / 1000) ** _SAMPLE_GROWTH
    max_size = min(_MAX_SAMPLE_ROWS, np.sqrt(_MAX_MATRIX_ENTRIES / term_count))
    size = int(max(_USUAL_SAMPLE_ROWS, min(preferred_size, max_size)))
    if len(observations) <= size:
        return observations
    return observations.take(np.sort(sample_rows(observations.times, size, seed=0)))


def _log_variance_covariance(terms: list[Term]) -> Floats:
    """The prior covariance of the logarithms of the terms' variances."""
    # How many families each pair of terms has in common.
    shared_counts = np.array([[len({*a.families} & {*b.families}) for b in terms] for a in terms])
    independent_variances = np.diag([term.log_variance_sd**2 for term in terms])
    return independent_variances + _SD_SHARED_BY_FAMILY**2 * shared_counts + _SD_SHARED_BY_ALL**2


def _unit_covariances(terms: list[Term], observations: Observations) -> Floats:
    """Terms × rows × rows, with each term at unit variance."""
    lags = np.subtract.outer(observations.times, observations.times)
    covariances = np.empty((len(terms), *lags.shape))
    for covariance, term in zip(covariances, terms, strict=True):
        features, unshared_variance = term.basis.load(observations.rows)
        covariance[:] = term.covariance(features, features, lags)
        covariance.flat[:: len(covariance) + 1] += unshared_variance
    return covariances


def _chunks(times: Ints) -> Iterator[slice]:
    """Slices that begin where a time begins, unless one time has too many rows for a chunk."""
    even_cuts = np.arange(0, len(times), _CHUNK_ROWS)
    time_starts = np.searchsorted(times, times[even_cuts])
    cuts = np.unique(np.where(even_cuts - time_starts < 2 * _CHUNK_ROWS, time_starts, even_cuts))
    return (slice(*ends) for ends in pairwise([*cuts, len(times)]))


class _KalmanUpdate:
    """One chunk of rows, against the posterior of the rows before it."""

    def __init__(self, terms: list[Term], previous: Posterior, chunk: Observations) -> None:
        self._previous, self._chunk = previous, chunk
        self._loadings = loadings = Loadings.of(terms, chunk.rows)
        features = loadings.at_lag(chunk.times - previous.time)
        # Rows × weights: by how much earlier chunks reduced the covariance of the two.
        self._explained = features @ previous.explained
        self._mean = features @ previous.mean
        self._covariance = loadings.covariance(loadings, chunk.times) - self._explained @ features.T
        unshared_variances = loadings.unshared_variances.sum(axis=0) + JITTER
        covariance = self._covariance + np.diag(unshared_variances)
        errors = chunk.values - self._mean
        sites = _EPSites.first_guess(errors, chunk.censoring, unshared_variances.mean())
        for _ in range(_SWEEPS_IF_CENSORED if chunk.censoring.any() else _SWEEPS_IF_MEASURED):
            sites = sites.refined(invert(covariance + np.diag(sites.variances)))
        self._cholesky = np.linalg.cholesky(covariance + np.diag(sites.variances))
        self._innovations = self._whitened(sites.means)

    def scores(self, version: Columns | None) -> Floats:
        """Each row's standard score, as forecast from earlier times.

        `version` is the chunk's rows with some inputs unknown. With None, all inputs are used.
        """
        times, previous = self._chunk.times, self._previous
        if version is None:
            covariance, mean = self._covariance, self._mean
            variance = covariance.diagonal() + self._loadings.unshared_variances.sum(axis=0)
        else:
            loadings = Loadings.of(self._loadings.terms, version)
            features = loadings.at_lag(times - previous.time)
            covariance = self._loadings.covariance(loadings, times) - self._explained @ features.T
            mean = features @ previous.mean
            variance = loadings.prior_variances.sum(axis=0)
            variance -= np.vecdot(features @ previous.explained, features)
        # Each row is regressed on the whitened innovations of the chunk's earlier times only.
        innovation_slopes = np.where(times[:, None] < times, self._whitened(covariance), 0)
        errors = self._chunk.values - mean - self._innovations @ innovation_slopes
        return errors / np.sqrt(variance - np.square(innovation_slopes).sum(axis=0) + JITTER)

    def posterior(self) -> Posterior:
        """The posterior after this chunk, at the chunk's last time."""
        loadings, previous, last_time = self._loadings, self._previous, int(self._chunk.times[-1])
        elapsed = np.array(last_time - previous.time)
        decay = np.repeat([term.correlation(elapsed) for term in loadings.terms], previous.widths)
        cross_covariance = loadings.at_lag(last_time - self._chunk.times) - self._explained * decay
        innovation_slopes = self._whitened(cross_covariance)
        mean = previous.mean * decay + self._innovations @ innovation_slopes
        explained = previous.explained * np.outer(decay, decay)
        explained += innovation_slopes.T @ innovation_slopes
        return Posterior(previous.widths, last_time, mean, explained)

    def _whitened(self, values: Floats) -> Floats:
        return solve_triangular(self._cholesky, values, lower=True, check_finite=False)


@dataclass(frozen=True)
class _EPSites:
    """The sites of expectation propagation (Minka 2001).

    A row's site is a normal pseudo-observation (a value and an extra variance) that replaces the
    row's censored likelihood.
    """

    values: Floats
    """Each row's recorded value, which for a censored row is its limit."""
    censoring: Ints
    means: Floats
    """The value of each row's pseudo-observation."""
    variances: Floats
    """Its extra variance, which is 0 if the row counts as exactly measured."""

    @classmethod
    def first_guess(cls, values: Floats, censoring: Ints, variance: float) -> Self:
        means = values + censoring * np.sqrt(variance)
        return cls(values, censoring, means, np.abs(censoring) * variance)

    def refined(self, inverse: Floats) -> Self:
        """One damped sweep. `inverse` is (the rows' covariance + the sites' variances)⁻¹."""
        # The cavity distribution is each row as all the others predict it.
        mean = self.means - inverse @ self.means / inverse.diagonal()
        variance = np.maximum(1 / inverse.diagonal() - self.variances, _TINY)
        tilted_mean, tilted_variance = self._tilted_moments(mean, variance)
        variance_ratio = np.minimum(tilted_variance / variance, 1 - _TINY)
        site_variances = variance * variance_ratio / (1 - variance_ratio)
        site_means = mean + (tilted_mean - mean) / (1 - variance_ratio)
        # A site of huge variance says nothing, so old and new sites are averaged by precision.
        old_precision = (1 - _NEW_SITE_SHARE) / (variance + self.variances)
        new_precision = _NEW_SITE_SHARE / (variance + site_variances)
        precision = old_precision + new_precision
        means = (old_precision * self.means + new_precision * site_means) / precision
        return replace(self, means=means, variances=np.maximum(1 / precision - variance, 0))

    def _tilted_moments(self, mean: Floats, variance: Floats) -> tuple[Floats, Floats]:
        """Each row's mean and variance, given its cavity distribution and what was recorded."""
        sd = np.sqrt(variance)
        low_limit = mean + _LOW_SCORE * sd
        is_measured, is_above = self.censoring == 0, self.censoring > 0
        limits = np.where(is_above, self.values, np.maximum(self.values, low_limit))
        limits[is_measured] = low_limit[is_measured]
        sides = np.where(is_above, 1, -1)
        tail_mean, tail_variance = truncated_moments(mean, variance, limits, sides)
        # A measured row counts as censored to the degree that it lies under the low limit.
        censored_degree = np.clip((low_limit - self.values) / sd / _LOW_SCORE_BLEND + 0.5, 0, 1)
        tail_share = np.where(is_measured, censored_degree, 1)
        return tail_share * tail_mean + (1 - tail_share) * self.values, tail_share * tail_variance
