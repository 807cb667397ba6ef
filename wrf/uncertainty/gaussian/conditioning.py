"""Forecasts for rows whose time has begun: some of its rows have already been measured."""

import numpy as np
import pandas as pd

from wrf.data.arrays import Floats, Ints
from wrf.uncertainty.censoring import truncated_moments
from wrf.uncertainty.gaussian.evidence import Evidence
from wrf.uncertainty.gaussian.filtering import Loaded
from wrf.uncertainty.gaussian.model import Forecast, GaussianModel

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
