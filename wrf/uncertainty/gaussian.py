"""A Gaussian model of rows that arrive in order: its forecasts, their margins and calibration.

The model is a sum of terms that a field declares (`gaussian_terms`), fitted by `gaussian_fitting`.
A time is a step in that order, such as one blast or one batch. A weight is a coefficient of a term.
A standard score is a row's forecast error, divided by the forecast's sd.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd
from scipy.special import expit, logit, ndtri, softmax, stdtrit

from wrf.typing import Floats, Ints
from wrf.uncertainty.censoring import truncated_moments
from wrf.uncertainty.gaussian_fitting import (
    JITTER,
    Loadings,
    Observations,
    Posterior,
    fit_variances,
    kalman_filter,
)
from wrf.uncertainty.gaussian_terms import Columns, Term

# The constants of `calibration_factor`, which compares the scores' upper tail with a normal one.
_TAIL_SHARE = 0.2  # The tail is this share of the scores. Its mean is steadier than a quantile.
_TIMES_TO_WIDEN = 15  # With this many times, margins widen by half of what a heavy tail calls for.
_TIMES_TO_NARROW = 4  # With this many times, margins narrow by half of what a light tail allows.
_TAIL_SD = 0.3  # This over √times is the tail ratio's standard error, which narrows no margin.
_BURN_IN_SHARE = 0.3  # This first share of the times is ignored, as the model then knew little.
_MISFIT_ALLOWANCE = 0.03  # No model is exactly right, so every margin is wider by this share.
_SMALL_SAMPLE_OFFSET = 8  # Added to the number of times, to limit a tiny sample's allowance.


@dataclass(frozen=True)
class Forecast:
    effects: dict[str, Floats]
    """What the terms of each name are expected to add to each row."""
    noise_variance: Floats
    """The variance that is new in each row, and so could never be learned."""
    model_variance: Floats
    """The variance that more rows could remove."""

    @property
    def mean(self) -> Floats:
        return np.sum(list(self.effects.values()), axis=0)


@dataclass(frozen=True)
class MixturePrior:
    """A small chance that a weight is far from zero, as for one house in sixty that shakes more.

    A normal prior alone would shrink such a weight towards the rest.
    """

    chance: float | Floats
    """For each weight, the prior chance that it has this mean and this extra sd."""
    mean: float
    sd: float
    exclusive: bool = False
    """Whether at most one weight can be large, as with the possible dates of one event."""


@dataclass(frozen=True)
class GaussianModel:
    terms: list[Term]
    posterior: Posterior
    freedom: float
    """The degrees of freedom with which the noise variance is known."""

    @classmethod
    def fit(
        cls, terms: list[Term], observations: Observations, row_versions: Sequence[Columns]
    ) -> tuple[Self, Floats]:
        """The model, and the standard scores of each version of the rows (see `kalman_filter`)."""
        terms, freedom = fit_variances(terms, observations)
        posterior, scores = kalman_filter(terms, observations, row_versions)
        return cls(terms, posterior, freedom), scores

    def coefficient(self, name: str) -> float:
        """The posterior mean of the only weight of the term of this name."""
        weights, sd = self._weights_of(name)
        return (self.posterior.mean[weights] * sd).item()

    def width(self, name: str) -> int:
        """How many weights the terms of this name have."""
        pairs = zip(self.terms, self.posterior.widths, strict=True)
        return sum(width for term, width in pairs if term.name == name)

    def forecast(self, rows: Columns, ahead: float) -> Forecast:
        """Forecast rows that come `ahead` times after the last one that was fitted."""
        loadings, posterior = Loadings.of(self.terms, rows), self.posterior
        features = loadings.at_lag(np.array(ahead))
        effects: dict[str, Floats] = {}
        for term, weights in zip(self.terms, posterior.slices, strict=True):
            effect = features[:, weights] @ posterior.mean[weights]
            effects[term.name] = effects.get(term.name, 0.0) + effect
        prior, is_noise = loadings.prior_variances, np.array([t.memory == 0 for t in self.terms])
        explained_variance = np.vecdot(features @ posterior.explained, features)
        model_variance = prior[~is_noise].sum(axis=0) - explained_variance
        return Forecast(effects, prior[is_noise].sum(axis=0), np.maximum(model_variance, 0))

    def conditional_forecast(self, new: Observations, ahead: float) -> Forecast:
        """Forecast each row whose value is NaN, given the measured rows of the same time.

        `new.times` only says which rows belong together. Every row is taken to come `ahead` times
        after the last fitted time.
        """
        unconditional, is_measured = self.forecast(new.rows, ahead), np.isfinite(new.values)
        loadings = Loadings.of(self.terms, new.rows)
        features_now = loadings.at_lag(np.array(0))
        features_ahead = loadings.at_lag(np.array(ahead))
        explained = features_ahead @ self.posterior.explained
        independent_variances = loadings.own_variances.sum(axis=0) + JITTER
        errors = new.values - unconditional.mean
        shifts, shrinkage = np.zeros(len(new)), np.ones(len(new))
        for rows in pd.Series(new.times).groupby(new.times).indices.values():
            is_unmeasured = ~is_measured[rows]
            if is_unmeasured.any() and not is_unmeasured.all():
                covariance = features_now[rows] @ features_now[rows].T
                covariance -= explained[rows] @ features_ahead[rows].T
                covariance += np.diag(independent_variances[rows])
                means, variances = _conditioned(covariance, errors[rows], new.censoring[rows])
                shifts[rows[is_unmeasured]] = means[is_unmeasured]
                shrinkage[rows[is_unmeasured]] = (variances / covariance.diagonal())[is_unmeasured]
        effects = unconditional.effects | {"measured rows of the same time": shifts}
        noise_variance = unconditional.noise_variance * shrinkage
        return Forecast(effects, noise_variance, unconditional.model_variance * shrinkage)

    def with_mixture_prior(
        self, prior: MixturePrior, name: str, part: slice = slice(None)
    ) -> tuple[Self, Floats]:
        """The model under a mixture prior, and each weight's posterior chance of being large.

        The mixture is reduced to one normal by moment matching. The prior applies to this `part` of
        the weights of the first term of this `name`.
        """
        posterior = self.posterior
        all_weights, term_sd = self._weights_of(name)
        weights = np.arange(all_weights.start, all_weights.stop)[part]
        prior_mean, prior_variance = prior.mean / term_sd, 1 + (prior.sd / term_sd) ** 2
        covariances = np.eye(len(posterior.mean))[weights] - posterior.explained[weights]
        mean = posterior.mean[weights]
        # An earlier mixture prior may have widened a weight past its own prior variance of 1.
        variance = np.minimum(covariances[:, weights].diagonal(), 1)
        # The likelihood of each weight, as a precision and as that precision times a mean.
        precision, information = 1 / variance - 1, mean / variance
        wide_variance = 1 / (precision + 1 / prior_variance)
        wide_mean = (information + prior_mean / prior_variance) * wide_variance
        evidence = wide_mean**2 / wide_variance - prior_mean**2 / prior_variance
        evidence += np.log(wide_variance / prior_variance / variance) - mean * information
        log_odds = evidence / 2 + logit(prior.chance)
        chances = softmax(np.append(log_odds, 0))[:-1] if prior.exclusive else expit(log_odds)

        # Every other weight follows each of these by its regression slope on it.
        slopes, shifts = covariances / variance[:, None], wide_mean - mean
        moves = slopes * (chances * shifts)[:, None]
        mean_shift = moves.sum(axis=0)
        added_covariance = slopes.T * (chances * (wide_variance - variance + shifts**2)) @ slopes
        added_covariance -= np.outer(mean_shift, mean_shift) if prior.exclusive else moves.T @ moves
        # A matrix that is exactly symmetric is stored in half the space.
        explained = posterior.explained - (added_covariance + added_covariance.T) / 2
        matched = replace(posterior, mean=posterior.mean + mean_shift, explained=explained)
        return replace(self, posterior=matched), chances

    def _weights_of(self, name: str) -> tuple[slice, float]:
        """Where the weights of the first term of this name are, and the term's sd."""
        index = [term.name for term in self.terms].index(name)
        return self.posterior.slices[index], self.terms[index].variance ** 0.5


def margins(forecast: Forecast, freedom: float, confidences: Floats) -> Floats:
    """Rows × confidences: how far above its mean each row may lie.

    Student's t allows for the noise variance being an estimate.
    """
    squares = np.outer(forecast.noise_variance, stdtrit(freedom, confidences) ** 2)
    squares += np.outer(forecast.model_variance, ndtri(confidences) ** 2)
    return np.sign(confidences - 0.5) * np.sqrt(squares)


def calibration_factor(scores: Floats, times: Ints, least: float, small_sample: float) -> float:
    """What the margins must be multiplied by to fit the upper tail of these standard scores.

    A light tail never lowers the factor below `least`. The factor then gets a small-sample
    allowance of about `small_sample` divided by the number of times.
    """
    is_scored = np.isfinite(scores) & (times > _BURN_IN_SHARE * times[-1])
    time_count = len(np.unique(times[is_scored]))
    excess = _tail_ratio(scores[is_scored]) - 1 if time_count else 0.0
    if excess >= 0:
        factor = 1 + excess * time_count / (time_count + _TIMES_TO_WIDEN)
    else:
        shortfall = min(excess + _TAIL_SD / np.sqrt(time_count), 0)
        factor = max(1 + shortfall * time_count / (time_count + _TIMES_TO_NARROW), least)
    small_sample_allowance = small_sample / (times[-1] + 1 + _SMALL_SAMPLE_OFFSET)
    return float(factor * (1 + _MISFIT_ALLOWANCE + small_sample_allowance))


def _tail_ratio(scores: Floats) -> float:
    """The mean of the highest scores, over what a normal distribution would give."""
    count = max(round(_TAIL_SHARE * len(scores)), 1)
    normal = ndtri((np.arange(len(scores)) + 0.625) / (len(scores) + 0.25))  # Blom's positions
    return float(np.sort(scores)[-count:].mean() / max(normal[-count:].mean(), 1))


def _conditioned(covariance: Floats, errors: Floats, censoring: Ints) -> tuple[Floats, Floats]:
    """The means and variances of all errors, given the errors that are not NaN.

    Censored errors are conditioned on last, by moment matching.
    """
    means, known_rows = np.zeros(len(errors)), np.flatnonzero(np.isfinite(errors))
    for row in known_rows[np.argsort(censoring[known_rows] != 0, kind="stable")]:
        variance = covariance[row, row]
        if side := censoring[row]:
            new_mean, new_variance = truncated_moments(means[row], variance, errors[row], side)
        else:
            new_mean, new_variance = errors[row], np.zeros_like(variance)
        gains = covariance[row] / variance
        means = means + gains * (new_mean - means[row])
        covariance = covariance - np.outer(gains, gains) * (variance - new_variance)
    return means, covariance.diagonal()
