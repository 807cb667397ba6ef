"""Whether a site's latest blasts read higher than its earlier ones would have you expect."""

from dataclasses import dataclass

import numpy as np
from scipy.special import betainc, ndtri

from studies.blasting.laws import FEWEST_BLASTS, SiteLaws
from studies.blasting.readings import Logs
from studies.questions.coverage import latest_rows
from studies.records.model import Records
from wrf.uncertainty.conformal import independent_rows

_CONFIDENCE = 0.95
_CLEAR = 0.01  # the chance of so many exceedances at a site that has not changed


@dataclass(frozen=True)
class Drift:
    readings: int
    exceeded: int
    widening: float
    """What the site law's bound needs added, in logs, to hold on the latest blasts."""

    def __str__(self) -> str:
        return (
            f"{self.exceeded} of the latest {self.readings} readings exceed the 95% bound of a law "
            f"fitted on the earlier blasts, where {1 - _CONFIDENCE:.0%} should. Charges, distances "
            f"and verdicts therefore use no less than {np.exp(self.widening):.2f} × the site law's "
            "bound. Look for a change in the ground, the design or the monitoring."
        )


def find_drift(records: Records, laws: SiteLaws) -> Drift | None:
    logs, latest, groups = Logs(records.schema), latest_rows(records), records.groups
    if len(np.unique(groups[~latest])) < FEWEST_BLASTS:
        return None
    shots, levels = logs.shots(records.X), logs.level(records.y)
    earlier = SiteLaws.fit(shots[~latest], levels[~latest], groups[~latest], laws.scaling)
    exceeded = levels[latest] > earlier.upper(shots[latest], np.array([_CONFIDENCE]))[:, 0]
    residuals = levels - laws.chosen.median(shots)

    # A binomial test, on as many rows as the latest would be worth if they were independent.
    worth = independent_rows(
        levels[~latest] - earlier.chosen.median(shots[~latest]), groups[~latest]
    )
    trials = max(latest.sum() * worth / (~latest).sum(), len(np.unique(groups[latest])))
    count = trials * exceeded.mean()
    if count == 0 or betainc(count, trials - count + 1, 1 - _CONFIDENCE) > _CLEAR:
        return None

    z, recent = ndtri(_CONFIDENCE), residuals[latest]
    scatter = max(recent.std(), np.sqrt(earlier.chosen.line.grouped.variance))
    needed = max(recent.mean() + z * scatter, np.quantile(recent, _CONFIDENCE))
    widening = max(float(needed - z * residuals.std()), 0.0)
    return Drift(int(latest.sum()), int(exceeded.sum()), widening)
