"""A fitted Gaussian model, and its forecasts."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd
from scipy.special import ndtri, stdtrit

from wrf.typing import Floats, Ints
from wrf.uncertainty.censoring import truncated_moments
from wrf.uncertainty.gaussian.fitting import (
    Belief,
    Loaded,
    Surprise,
    allow_for,
    filter_rows,
    fit_variances,
)
from wrf.uncertainty.gaussian.terms import Columns, Evidence, Term

# JOINED model: A fitted Gaussian model, and its forecasts.


@dataclass(frozen=True)
class Forecast:
    effects: dict[str, Floats]
    """What each cause is expected to add to each row."""
    scatter: Floats
    """The variance of what is new in each row, and so could never be learned."""
    doubt: Floats
    """The variance of what more rows could teach."""

    @property
    def mean(self) -> Floats:
        return np.sum(list(self.effects.values()), axis=0)


@dataclass(frozen=True)
class GaussianModel:
    terms: list[Term]
    belief: Belief
    freedom: float
    """The degrees of freedom with which the scatter is known."""

    @classmethod
    def fit(
        cls, terms: list[Term], evidence: Evidence, questions: Sequence[Columns]
    ) -> tuple[Self, Floats]:
        """The model, and the standard scores of `filter_rows`."""
        terms, freedom = fit_variances(terms, evidence)
        belief, scores = filter_rows(terms, evidence, questions)
        return cls(terms, belief, freedom), scores

    def allowing_for(self, surprise: Surprise, name: str) -> tuple[Self, Floats]:
        """See `surprises`. It applies to the first term of this name."""
        index = [term.name for term in self.terms].index(name)
        deviation = np.sqrt(self.terms[index].variance)
        belief, chances = allow_for(surprise, self.belief, self.belief.slices[index], deviation)
        return replace(self, belief=belief), chances

    def coefficient(self, name: str) -> float:
        """The expected weight of the term of this name, which has only one."""
        index = [term.name for term in self.terms].index(name)
        return (
            self.belief.mean[self.belief.slices[index]] * self.terms[index].variance ** 0.5
        ).item()

    def forecast(self, rows: Columns, ahead: float) -> Forecast:
        """For rows that come this long after the last one."""
        loaded = Loaded.of(self.terms, rows)
        features = loaded.across(np.array(ahead))
        effects: dict[str, Floats] = {}
        for term, own in zip(self.terms, self.belief.slices, strict=True):
            effect = features[:, own] @ self.belief.mean[own]
            effects[term.name] = effects.get(term.name, 0.0) + effect
        variances, fresh = loaded.prior_variances, np.array([t.memory == 0 for t in self.terms])
        doubt = variances[~fresh].sum(axis=0) - np.vecdot(features @ self.belief.learned, features)
        return Forecast(effects, variances[fresh].sum(axis=0), np.maximum(doubt, 0))


# JOINED margins: How far above its forecast a row may lie, checked against the model's own past errors.

_TAIL = 0.2
"""The mean of this share of the highest errors is far steadier than their 95% point."""
_TIMES_TO_WIDEN, _TIMES_TO_NARROW = 15, 4
"""After this many times, the errors count for as much as the model's own view of them."""
_DOUBT_OF_NARROWING = 0.3
_EARLY = 0.3
"""Errors in this first share of the times are those of a model that knew much less."""
_ALLOWANCE, _FEW_TIMES = 0.03, 8
"""No model is exactly right, least of all after a few times, so every margin is a little wider."""


def stretch_of(scores: Floats, times: Ints, narrowest: float = 0.7, for_few: float = 3.0) -> float:
    """By what the margins must be multiplied to fit the upper tail of these standard scores.

    `for_few` is the allowance for few times. Rows from a designed experiment need less of it.
    """
    scored = np.isfinite(scores) & (times > _EARLY * times[-1])
    tested = len(np.unique(times[scored]))
    excess = _upper_tail(scores[scored]) - 1 if tested else 0.0
    if excess >= 0:
        stretch = 1 + excess * tested / (tested + _TIMES_TO_WIDEN)
    else:
        clear = min(excess + _DOUBT_OF_NARROWING / np.sqrt(tested), 0)
        stretch = max(1 + clear * tested / (tested + _TIMES_TO_NARROW), narrowest)
    return float(stretch * (1 + _ALLOWANCE + for_few / (times[-1] + 1 + _FEW_TIMES)))


def _upper_tail(scores: Floats) -> float:
    """The mean of the highest scores, over what a normal distribution would give."""
    count = max(round(_TAIL * len(scores)), 1)
    normal = ndtri((np.arange(len(scores)) + 0.625) / (len(scores) + 0.25))  # Blom's
    return float(np.sort(scores)[-count:].mean() / max(normal[-count:].mean(), 1))


def margins(forecast: Forecast, freedom: float, confidences: Floats) -> Floats:
    """Rows × confidences. Student's t allows for the scatter itself being uncertain."""
    squares = np.outer(forecast.scatter, stdtrit(freedom, confidences) ** 2)
    squares += np.outer(forecast.doubt, ndtri(confidences) ** 2)
    return np.sign(confidences - 0.5) * np.sqrt(squares)


# JOINED conditioning: Forecasts for rows whose time has begun: some of its rows have already been measured.

MEASURED_BESIDE = "measured beside"
_JITTER = 1e-5


def forecast_beside(model: GaussianModel, new: Evidence, ahead: float) -> Forecast:
    """Each row whose value is NaN, given the measured rows of its time. Those get no help.

    The times only say which rows belong together. They all lie `ahead` of the model's last one.
    """
    plain, measured = model.forecast(new.rows, ahead), np.isfinite(new.values)
    loaded = Loaded.of(model.terms, new.rows)
    whole, lasting = loaded.across(np.array(0)), loaded.across(np.array(ahead))
    known, own = lasting @ model.belief.learned, loaded.rest.sum(axis=0) + _JITTER
    errors = new.values - plain.mean
    shifts, kept = np.zeros(len(new)), np.ones(len(new))
    for rows in pd.Series(new.times).groupby(new.times).indices.values():
        asked = ~measured[rows]
        if asked.any() and not asked.all():
            covariance = whole[rows] @ whole[rows].T - known[rows] @ lasting[rows].T
            covariance += np.diag(own[rows])
            means, variances = _given(covariance, errors[rows], new.sides[rows])
            shifts[rows[asked]] = means[asked]
            kept[rows[asked]] = (variances / covariance.diagonal())[asked]
    effects = plain.effects | {MEASURED_BESIDE: shifts}
    return Forecast(effects, plain.scatter * kept, plain.doubt * kept)


def _given(covariance: Floats, errors: Floats, sides: Ints) -> tuple[Floats, Floats]:
    """The means and variances, once each error that is not NaN is taken in; bounds go last."""
    means, known = np.zeros(len(errors)), np.flatnonzero(np.isfinite(errors))
    for row in known[np.argsort(sides[known] != 0, kind="stable")]:
        variance = covariance[row, row]
        bounded = (means[row], variance, errors[row], sides[row])
        new_mean, new_variance = truncated_moments(*bounded) if sides[row] else (errors[row], 0.0)
        gains = covariance[row] / variance
        means = means + gains * (new_mean - means[row])
        covariance = covariance - np.outer(gains, gains) * (variance - new_variance)
    return means, covariance.diagonal()
