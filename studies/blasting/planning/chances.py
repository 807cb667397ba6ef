"""The chance that a shot exceeds a limit, at each receptor and at any of them."""

import numpy as np
import pandas as pd
from scipy.special import log_ndtr, ndtr, ndtri

from studies.blasting.planning.cases import Cases
from studies.blasting.site_model.model import SiteModel
from wrf.data.arrays import Floats

_NODES, _FARTHEST = 60, 4.2  # the latter in standard deviations
_MOST_SHARED = 0.9


def chances_of_exceeding(cases: Cases, charge: float) -> tuple[pd.Series, float]:
    """By receptor, and of any.

    A loud blast is loud at every receptor. All else that they share is taken as independent, which
    can only overstate the chance.
    """
    every, model = np.arange(len(cases.rows)), cases.fitted.model
    charges = np.full(len(every), np.log(charge))
    grid = np.union1d(np.linspace(-_FARTHEST, _FARTHEST, 15), ndtri(cases.confidence))
    bounds = cases.fitted.bound.levels(cases.at(every, charges), ndtr(grid))[1]
    limits = cases.fitted.logs.level(cases.limits_at(every, charges))
    scores = np.array([np.interp(*pair, grid) for pair in zip(limits, bounds, strict=True)])
    spreads = (bounds[:, -1] - bounds[:, 0]) / (2 * _FARTHEST)
    worst = pd.Series(scores).groupby(cases.receptors).idxmin()
    of_blast = model.blast_variance if isinstance(model, SiteModel) else 0.0
    shared = np.minimum(of_blast / spreads[worst] ** 2, _MOST_SHARED)
    return pd.Series(ndtr(-scores[worst]), worst.index), chance_of_any(scores[worst], shared)


def chance_of_any(scores: Floats, shared: Floats) -> float:
    """That any standard normal error exceeds its score, when these shares of them are common."""
    common, weights = np.polynomial.hermite_e.hermegauss(_NODES)
    own = (scores - np.outer(common, np.sqrt(shared))) / np.sqrt(1 - shared)
    return float(-np.expm1(log_ndtr(own).sum(axis=1)) @ weights / weights.sum())
