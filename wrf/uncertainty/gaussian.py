"""A Gaussian model of rows that arrive in order: its forecasts, their margins and calibration.

The model is a sum of terms that a field declares (`gaussian_terms`), fitted by `gaussian_fitting`.
A time step is one place in that order, such as one blast or one batch, and `times` holds each row's
step. A weight is a coefficient of a term. A term with a `memory` of 0 is noise: new at each step.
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
_STEPS_TO_WIDEN = 15  # With this many steps, margins widen by half of what a heavy tail calls for.
_STEPS_TO_NARROW = 4  # With this many steps, margins narrow by half of what a light tail allows.
# This over √steps is the standard error of `_tail_ratio`. A tail must be lighter by more to count.
_TAIL_SD = 0.3
_BURN_IN_SHARE = 0.3  # This first share of the steps is ignored, as the model then knew little.
_MISFIT_ALLOWANCE = 0.03  # No model is exactly right, so every margin is wider by this share.
_SMALL_SAMPLE_OFFSET = 8  # Added to the number of steps, to limit a tiny sample's allowance.


@dataclass(frozen=True)
class Forecast:
    effects: dict[str, Floats]
    """Term name → what the terms of that name are expected to add to each row."""
    noise_variance: Floats
    """The variance of the noise terms, which earlier time steps cannot reduce."""
    model_variance: Floats
    """The variance left in the other terms, including their drift since the last fitted step."""

    @property
    def mean(self) -> Floats:
        return np.sum(list(self.effects.values()), axis=0)


@dataclass(frozen=True)
class MixturePrior:
    """A small chance that a weight is far from zero, as for one house in sixty that shakes more.

    A normal prior alone would shrink such a weight towards the rest.
    """

    chance: float | Floats
    """For each weight, the prior chance that it is large: that it has this mean and extra sd."""
    mean: float
    sd: float
    is_exclusive: bool = False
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
        """The model, and the standard scores as versions × rows.

        Each of `row_versions` is the observed rows, perhaps with some inputs unknown.
        """
        terms, freedom = fit_variances(terms, observations)
        posterior, scores = kalman_filter(terms, observations, row_versions)
        return cls(terms, posterior, freedom), scores

    def coefficient(self, name: str) -> float:
        """The posterior mean of the only weight of the term of this name."""
        weight_slice, sd = self._slice_and_sd(name)
        return (self.posterior.mean[weight_slice] * sd).item()

    def weight_count(self, name: str) -> int:
        """The total over all the terms of this name."""
        terms_and_counts = zip(self.terms, self.posterior.widths, strict=True)
        return sum(count for term, count in terms_and_counts if term.name == name)

    def forecast(self, rows: Columns, ahead: float) -> Forecast:
        """Forecast rows that come `ahead` time steps after the last fitted step."""
        loadings, posterior = Loadings.of(self.terms, rows), self.posterior
        features = loadings.at_lag(np.array(ahead))
        effects: dict[str, Floats] = {}
        for term, weight_slice in zip(self.terms, posterior.slices, strict=True):
            effect = features[:, weight_slice] @ posterior.mean[weight_slice]
            effects[term.name] = effects.get(term.name, 0.0) + effect
        prior_variances = loadings.prior_variances
        is_noise = np.array([term.memory == 0 for term in self.terms])
        explained_variance = np.vecdot(features @ posterior.explained, features)
        model_variance = prior_variances[~is_noise].sum(axis=0) - explained_variance
        noise_variance = prior_variances[is_noise].sum(axis=0)
        return Forecast(effects, noise_variance, np.maximum(model_variance, 0))

    def conditional_forecast(self, new: Observations, ahead: float) -> Forecast:
        """Forecast each row whose value is NaN, given the measured rows of the same time.

        `new.times` only says which rows belong together. Every row is taken to come `ahead` steps
        after the last fitted step.
        """
        unconditional, is_measured = self.forecast(new.rows, ahead), np.isfinite(new.values)
        loadings = Loadings.of(self.terms, new.rows)
        features_now = loadings.at_lag(np.array(0))
        features_ahead = loadings.at_lag(np.array(ahead))
        explained = features_ahead @ self.posterior.explained
        unshared_variances = loadings.unshared_variances.sum(axis=0) + JITTER
        errors = new.values - unconditional.mean
        shifts, variance_ratios = np.zeros(len(new)), np.ones(len(new))
        for step_rows in pd.Series(new.times).groupby(new.times).indices.values():
            is_unmeasured = ~is_measured[step_rows]
            if is_unmeasured.any() and not is_unmeasured.all():
                covariance = features_now[step_rows] @ features_now[step_rows].T
                covariance -= explained[step_rows] @ features_ahead[step_rows].T
                covariance += np.diag(unshared_variances[step_rows])
                censoring, unmeasured_rows = new.censoring[step_rows], step_rows[is_unmeasured]
                means, variances = _conditioned(covariance, errors[step_rows], censoring)
                step_ratios = variances / covariance.diagonal()
                shifts[unmeasured_rows] = means[is_unmeasured]
                variance_ratios[unmeasured_rows] = step_ratios[is_unmeasured]
        effects = unconditional.effects | {"measured rows of the same time": shifts}
        noise_variance = unconditional.noise_variance * variance_ratios
        return Forecast(effects, noise_variance, unconditional.model_variance * variance_ratios)

    def with_mixture_prior(
        self, prior: MixturePrior, name: str, part: slice = slice(None)
    ) -> tuple[Self, Floats]:
        """The model under a mixture prior, and each weight's posterior chance of being large.

        The mixture is reduced to one normal by moment matching. The prior applies to this `part` of
        the weights of the first term of this `name`.
        """
        posterior = self.posterior
        weight_slice, term_sd = self._slice_and_sd(name)
        indices = np.arange(weight_slice.start, weight_slice.stop)[part]
        prior_mean, prior_variance = prior.mean / term_sd, 1 + (prior.sd / term_sd) ** 2
        covariances = np.eye(len(posterior.mean))[indices] - posterior.explained[indices]
        mean = posterior.mean[indices]
        # An earlier mixture prior may have widened a weight past its own prior variance of 1.
        variance = np.minimum(covariances[:, indices].diagonal(), 1)
        # The likelihood of each weight, as a precision and as that precision times a mean.
        precision, precision_mean = 1 / variance - 1, mean / variance
        # Each weight's posterior if it is large, and twice the log Bayes factor for being large.
        large_variance = 1 / (precision + 1 / prior_variance)
        large_mean = (precision_mean + prior_mean / prior_variance) * large_variance
        twice_log_bayes = large_mean**2 / large_variance - prior_mean**2 / prior_variance
        log_variance_ratio = np.log(large_variance / prior_variance / variance)
        twice_log_bayes += log_variance_ratio - mean * precision_mean
        log_odds = twice_log_bayes / 2 + logit(prior.chance)
        chances = softmax(np.append(log_odds, 0))[:-1] if prior.is_exclusive else expit(log_odds)

        # A shift in one of these weights shifts all the model's weights, by their regression on it.
        slopes, shifts = covariances / variance[:, None], large_mean - mean
        shifts_by_weight = slopes * (chances * shifts)[:, None]
        mean_shift = shifts_by_weight.sum(axis=0)
        added_covariance = slopes.T * (chances * (large_variance - variance + shifts**2)) @ slopes
        if prior.is_exclusive:
            added_covariance -= np.outer(mean_shift, mean_shift)
        else:
            added_covariance -= shifts_by_weight.T @ shifts_by_weight
        # `explained` is the prior covariance less the posterior covariance. It is made exactly
        # symmetric, since such a matrix is stored in half the space.
        explained = posterior.explained - (added_covariance + added_covariance.T) / 2
        new_posterior = replace(posterior, mean=posterior.mean + mean_shift, explained=explained)
        return replace(self, posterior=new_posterior), chances

    def _slice_and_sd(self, name: str) -> tuple[slice, float]:
        """Where the weights of the first term of this name are, and the term's sd."""
        index = [term.name for term in self.terms].index(name)
        return self.posterior.slices[index], self.terms[index].variance ** 0.5


def margins(forecast: Forecast, freedom: float, confidences: Floats) -> Floats:
    """Rows × confidences: how far above its mean each row may lie.

    Student's t allows for the noise variance being an estimate.
    """
    squared_margins = np.outer(forecast.noise_variance, stdtrit(freedom, confidences) ** 2)
    squared_margins += np.outer(forecast.model_variance, ndtri(confidences) ** 2)
    return np.sign(confidences - 0.5) * np.sqrt(squared_margins)


def calibration_factor(scores: Floats, times: Ints, floor: float, widening: float) -> float:
    """What the margins must be multiplied by to fit the upper tail of these standard scores.

    A light tail never lowers the factor below `floor`. The factor then grows by a fixed share for
    misfit, and by a share of about `widening` divided by the number of time steps.
    """
    is_scored = np.isfinite(scores) & (times > _BURN_IN_SHARE * times[-1])
    step_count = len(np.unique(times[is_scored]))
    tail_excess = _tail_ratio(scores[is_scored]) - 1 if step_count else 0.0
    if tail_excess >= 0:
        factor = 1 + tail_excess * step_count / (step_count + _STEPS_TO_WIDEN)
    else:
        shortfall = min(tail_excess + _TAIL_SD / np.sqrt(step_count), 0)
        factor = max(1 + shortfall * step_count / (step_count + _STEPS_TO_NARROW), floor)
    small_sample_allowance = widening / (times[-1] + 1 + _SMALL_SAMPLE_OFFSET)
    return float(factor * (1 + _MISFIT_ALLOWANCE + small_sample_allowance))


def _tail_ratio(scores: Floats) -> float:
    """The mean of the highest scores, over what a normal distribution would give."""
    tail_count = max(round(_TAIL_SHARE * len(scores)), 1)
    normal_scores = ndtri((np.arange(len(scores)) + 0.625) / (len(scores) + 0.25))  # Blom (1958)
    return float(np.sort(scores)[-tail_count:].mean() / max(normal_scores[-tail_count:].mean(), 1))


def _conditioned(covariance: Floats, errors: Floats, censoring: Ints) -> tuple[Floats, Floats]:
    """The means and variances of all errors, given the errors that are not NaN.

    `censoring` is −1 if the true error is lower, +1 if it is higher, and 0 if it is exact. Censored
    errors are conditioned on last, by moment matching.
    """
    means, observed_rows = np.zeros(len(errors)), np.flatnonzero(np.isfinite(errors))
    for row in observed_rows[np.argsort(censoring[observed_rows] != 0, kind="stable")]:
        variance = covariance[row, row]
        if side := censoring[row]:
            new_mean, new_variance = truncated_moments(means[row], variance, errors[row], side)
        else:
            new_mean, new_variance = errors[row], np.zeros_like(variance)
        gains = covariance[row] / variance
        means = means + gains * (new_mean - means[row])
        covariance = covariance - np.outer(gains, gains) * (variance - new_variance)
    return means, covariance.diagonal()
