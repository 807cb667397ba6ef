"""A Gaussian model of rows that arrive in order: its forecasts, their margins and calibration.

The model is a sum of terms that a field declares (`gaussian_terms`), fitted by `gaussian_fitting`.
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

_TAIL_SHARE = 0.2
"""The mean of this share of the highest scores is far steadier than their 95% point."""
_TIMES_TO_WIDEN, _TIMES_TO_NARROW = 15, 4
"""After this many times, the scores count for as much as the model's own variance."""
_TAIL_SD = 0.3
"""Margins are narrowed only by what the tail falls short beyond this, over √times."""
_BURN_IN_SHARE = 0.3
"""Scores in this first share of the times are ignored: the model then knew much less."""
_MISFIT_ALLOWANCE, _FEW_TIMES = 0.03, 8
"""No model is exactly right, least of all after a few times, so every margin is a little wider."""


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
    """A small chance that a weight is far from zero, as that of one loud house among sixty is.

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
        cls, terms: list[Term], seen: Observations, questions: Sequence[Columns]
    ) -> tuple[Self, Floats]:
        """The model, and the standard scores that `kalman_filter` gives the `questions`."""
        terms, freedom = fit_variances(terms, seen)
        posterior, scores = kalman_filter(terms, seen, questions)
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
        unknown = prior[~is_noise].sum(axis=0) - np.vecdot(features @ posterior.explained, features)
        return Forecast(effects, prior[is_noise].sum(axis=0), np.maximum(unknown, 0))

    def conditional_forecast(self, new: Observations, ahead: float) -> Forecast:
        """Forecast each row whose value is NaN, given the measured rows of the same time.

        The new times only say which rows belong together. All lie `ahead` of the last fitted one.
        """
        plain, measured = self.forecast(new.rows, ahead), np.isfinite(new.values)
        loadings = Loadings.of(self.terms, new.rows)
        whole, lasting = loadings.at_lag(np.array(0)), loadings.at_lag(np.array(ahead))
        explained = lasting @ self.posterior.explained
        own, errors = loadings.own_variances.sum(axis=0) + JITTER, new.values - plain.mean
        shifts, shrinkage = np.zeros(len(new)), np.ones(len(new))
        for rows in pd.Series(new.times).groupby(new.times).indices.values():
            asked = ~measured[rows]
            if asked.any() and not asked.all():
                covariance = whole[rows] @ whole[rows].T - explained[rows] @ lasting[rows].T
                covariance += np.diag(own[rows])
                means, variances = _conditioned(covariance, errors[rows], new.censoring[rows])
                shifts[rows[asked]] = means[asked]
                shrinkage[rows[asked]] = (variances / covariance.diagonal())[asked]
        effects = plain.effects | {"measured rows of the same time": shifts}
        return Forecast(effects, plain.noise_variance * shrinkage, plain.model_variance * shrinkage)

    def with_mixture_prior(
        self, prior: MixturePrior, name: str, part: slice = slice(None)
    ) -> tuple[Self, Floats]:
        """The model under a mixture prior, by moment matching, and each weight's chance under it.

        The prior applies to this `part` of the weights of the first term of this `name`.
        """
        posterior, (every, unit) = self.posterior, self._weights_of(name)
        weights = np.arange(every.start, every.stop)[part]
        prior_mean, prior_variance = prior.mean / unit, 1 + (prior.sd / unit) ** 2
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
        total = moves.sum(axis=0)
        growth = slopes.T * (chances * (wide_variance - variance + shifts**2)) @ slopes
        growth -= np.outer(total, total) if prior.exclusive else moves.T @ moves
        growth = (growth + growth.T) / 2  # exactly symmetric, so that only half need be stored
        matched = replace(
            posterior, mean=posterior.mean + total, explained=posterior.explained - growth
        )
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

    The scores alone never give less than `least`. The factor then grows by about `small_sample`
    over the number of times.
    """
    scored = np.isfinite(scores) & (times > _BURN_IN_SHARE * times[-1])
    count = len(np.unique(times[scored]))
    excess = _tail_ratio(scores[scored]) - 1 if count else 0.0
    if excess >= 0:
        factor = 1 + excess * count / (count + _TIMES_TO_WIDEN)
    else:
        shortfall = min(excess + _TAIL_SD / np.sqrt(count), 0)
        factor = max(1 + shortfall * count / (count + _TIMES_TO_NARROW), least)
    return float(factor * (1 + _MISFIT_ALLOWANCE + small_sample / (times[-1] + 1 + _FEW_TIMES)))


def _tail_ratio(scores: Floats) -> float:
    """The mean of the highest scores, over what a normal distribution would give."""
    count = max(round(_TAIL_SHARE * len(scores)), 1)
    normal = ndtri((np.arange(len(scores)) + 0.625) / (len(scores) + 0.25))  # Blom's positions
    return float(np.sort(scores)[-count:].mean() / max(normal[-count:].mean(), 1))


def _conditioned(covariance: Floats, errors: Floats, censoring: Ints) -> tuple[Floats, Floats]:
    """The means and variances of all errors, given those that are not NaN, censored ones last."""
    means, known = np.zeros(len(errors)), np.flatnonzero(np.isfinite(errors))
    for row in known[np.argsort(censoring[known] != 0, kind="stable")]:
        variance = covariance[row, row]
        censored = (means[row], variance, errors[row], censoring[row])
        measured = (errors[row], 0.0)
        new_mean, new_variance = truncated_moments(*censored) if censoring[row] else measured
        gains = covariance[row] / variance
        means = means + gains * (new_mean - means[row])
        covariance = covariance - np.outer(gains, gains) * (variance - new_variance)
    return means, covariance.diagonal()
