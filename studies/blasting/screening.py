"""Rows that lie far from the site's law, as one with a mistyped charge or distance does."""

import numpy as np
import pandas as pd

from studies.blasting import policy
from studies.blasting.priors import Prior
from studies.blasting.readings import Logs
from studies.blasting.site_model.places import Places
from studies.blasting.site_model.shots import Shots
from studies.records.model import Records
from wrf.data.arrays import Bools, Floats, Ints
from wrf.uncertainty.least_squares import with_bounds_filled
from wrf.uncertainty.outliers import far_below


def too_low(records: Records, prior: Prior) -> Bools:
    """These are left out, since believing them would allow too much."""
    return _far(records, prior, sign=1)


def too_high(records: Records, prior: Prior) -> Bools:
    """These are only pointed out, since they may be true."""
    return _far(records, prior, sign=-1)


def _far(records: Records, prior: Prior, sign: int) -> Bools:
    """With a sign of −1 everything is mirrored, so that "low" means high."""
    if (records.censoring >= 0).sum() < policy.FEWEST_TO_SHOW_A_SLIP:
        return np.zeros(len(records), dtype=bool)
    logs, blasts = Logs(records.schema), records.times
    points, levels = logs.shots(records.X), logs.level(records.y)
    shots = Shots.fit(prior, logs, points, levels)
    # With an exponent of its own, a mistyped charge would bend the line towards itself.
    terms, sides = shots.law_terms(points)[:, :1], sign * records.censoring
    labels = Places.fit(logs, records.X, levels).columns(records.X)["location"]
    # A bound says that a row is low only if even the bound itself is.
    values = np.where(sides > 0, with_bounds_filled(terms, levels, records.censoring), levels)
    values = sign * (values - shots.expected(points))
    doubts, odd = np.array([prior.b_doubt]), _far_heavier(sign * points[:, 1], blasts)
    scatter, gap = 0.7 * prior.scatter, policy.FAR_FROM_THE_LAW
    low = far_below(terms, doubts, values, blasts, labels, odd, scatter, gap)
    # A reading over the range shares the slip of a blast whose other readings are all too low.
    others = pd.Series(low, dtype=float).where(sides <= 0).groupby(blasts).transform("min")
    return low | ((sides > 0) & (others == 1).to_numpy())


def _far_heavier(charges: Floats, blasts: Ints) -> Bools:
    """The rows whose charge is several times that of every other blast."""
    others = charges[blasts != blasts[charges.argmax()]]
    return charges > (others.max() if len(others) else np.inf) + policy.ODD_CHARGE
