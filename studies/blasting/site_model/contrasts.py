"""Whether some blasts read apart from the rest, by a regression with one row for each blast."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from scipy.special import fdtrc

from studies.blasting.priors import Prior
from studies.blasting.readings import Logs
from studies.blasting.site_model.places import Places
from studies.records.model import Records
from wrf.data.arrays import Floats, Ints
from wrf.uncertainty.least_squares import with_bounds_filled

_PRIOR_BLASTS = 3
_FAINT = 1e-9


@dataclass(frozen=True)
class Contrasts:
    """The blasts, in order, less what their locations, scaled distances and strata explain."""

    residuals: Floats
    basis: Floats
    """Blasts × terms. Its outer product is the regression's hat matrix."""
    squares: float
    freedom: float
    """Those two count the expected scatter as a few more blasts."""
    by_stratum: Floats
    """How far each stratum reads above the first."""

    @classmethod
    def fit(cls, records: Records, prior: Prior, strata: Ints) -> Self:
        """`strata` numbers the rows, from 0, that are already known to differ in level."""
        logs, blasts, scatter = Logs(records.schema), records.times, prior.scatter * 0.6
        scaled, levels = logs.shots(records.X) @ [1, -prior.scaling], logs.level(records.y)
        filled = with_bounds_filled(scaled[:, None], levels, records.censoring)
        rows = pd.DataFrame({"value": filled + prior.b * scaled, "scaled": scaled})
        locations = Places.fit(logs, records.X, levels).columns(records.X)["location"]
        rows -= rows.mean()
        counts = rows.groupby(locations)["value"].transform("size")
        rows -= rows.groupby(locations).transform("sum").div(counts + 1, axis=0)
        others = pd.get_dummies(strata, drop_first=True, dtype=float)
        means = pd.concat([rows, others], axis=1).groupby(blasts).mean().to_numpy()
        values, design = means[:, 0], np.column_stack([np.ones(len(means)), means[:, 1:]])
        ridge = np.full(design.shape[1], 1e-6)
        ridge[1] = (scatter / prior.b_doubt) ** 2
        whitening = np.linalg.inv(np.linalg.cholesky(design.T @ design + np.diag(ridge)))
        basis = design @ whitening.T
        residuals = values - basis @ (values @ basis)
        squares = values @ residuals + _PRIOR_BLASTS * scatter**2
        freedom = len(values) - np.square(basis).sum() + _PRIOR_BLASTS
        by_stratum = np.append(0, (values @ basis @ whitening)[2:])
        return cls(residuals, basis, float(squares), float(freedom), by_stratum)

    def of_spells(self, starts: Ints, ends: Ints) -> tuple[Floats, Floats]:
        """For each run of blasts, how far it reads above the rest, and the error of that."""
        sums = np.cumsum(np.column_stack([self.residuals, self.basis]), axis=0)
        sums = np.vstack([np.zeros(sums.shape[1]), sums])
        within = sums[ends] - sums[starts]
        information = ends - starts - np.square(within[:, 1:]).sum(axis=1) + _FAINT
        shifts = within[:, 0] / information
        variances = (self.squares - shifts**2 * information) / (self.freedom - 1)
        return shifts, np.sqrt(variances / information)

    def chance_alike(self, kinds: Ints) -> float:
        """The p-value of the F test that the blasts of these kinds all read alike."""
        members = pd.get_dummies(kinds, drop_first=True, dtype=float).to_numpy()
        count, known = members.shape[1], self.basis.T @ members
        information = members.T @ members - known.T @ known + 1e-4 * np.eye(count)
        sums = self.residuals @ members
        explained = sums @ np.linalg.solve(information, sums)
        freedom = max(self.freedom - count, 1)
        ratio = explained / count * freedom / (self.squares - explained)
        return float(fdtrc(count, freedom, ratio))
