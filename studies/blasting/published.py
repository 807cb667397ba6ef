"""The bound of a site that has no records: from the prior, or from the user's own law."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import ndtri

from studies.blasting.bounded import Bound
from studies.blasting.priors import Prior
from studies.blasting.quoting import QuotedLine
from studies.blasting.readings import Logs
from studies.blasting.site_model.shots import Shots
from studies.findings import Finding, caution
from wrf.data.arrays import Floats
from wrf.errors import InputError


def prior_line(logs: Logs, shots: Shots) -> QuotedLine:
    """The prior's law with its scatter, for records that are too few to give a line themselves."""
    at_one = shots.expected(np.zeros((1, 2))).item()
    return _line(logs, at_one + ndtri(0.95) * shots.prior.scatter, shots.prior.b, shots.prior)


def _line(logs: Logs, constant: float, b: float, prior: Prior) -> QuotedLine:
    K = float(logs.reading(np.array(constant)))
    return QuotedLine(float(f"{K:.4g}"), b, round(b * prior.scaling, 3))


@dataclass(frozen=True)
class Published:
    """See `studies.blasting.bounded`."""

    logs: Logs
    prior: Prior
    law: tuple[float, float] | None

    @property
    def line(self) -> QuotedLine:
        at_one = self._median(np.zeros((1, 2))).item() + ndtri(0.95) * self.prior.scatter
        return _line(self.logs, at_one, self.law[1] if self.law else self.prior.b, self.prior)

    def levels(self, rows: pd.DataFrame, confidences: Floats) -> tuple[Floats, Floats]:
        shots = self.logs.shots(rows)
        return self._median(shots), self.bounds(shots, confidences)

    def bound_for(self, row: pd.DataFrame, confidence: float) -> Bound:
        return lambda shots: self.bounds(shots, np.array([confidence]))[:, 0]

    def breaks(self, row: pd.DataFrame) -> tuple[Floats, Floats]:
        return np.log([300.0]), np.log([50.0])  # it is convex everywhere, so any shot will do

    def parts(self, rows: pd.DataFrame, confidence: float) -> pd.DataFrame:
        median, bounds = self.levels(rows, np.array([confidence]))
        scatter = ndtri(confidence) * self.prior.scatter
        doubt = bounds[:, 0] - median - scatter
        return pd.DataFrame({"law": median, "few records": doubt, "scatter": scatter})

    def findings(self, rows: pd.DataFrame) -> list[Finding]:
        if self.law:
            basis = "takes your law as true, and adds the usual scatter"
        else:
            low, high = (self.prior.b + side * 2 * self.prior.b_doubt for side in (-1, 1))
            basis = (
                "allows for how much sites differ. It assumes that readings fall with distance as "
                f"at most sites (b from {low:.2f} to {high:.2f}), and holds less often on ground "
                "that is both loud and slow to damp them"
            )
        advice = "Monitor the first blast, and run the study on its readings."
        return [caution(f"With no records, the answer {basis}. {advice}")]

    def _median(self, shots: Floats) -> Floats:
        return self._along(self.law or (self.prior.K, self.prior.b), shots)

    def bounds(self, shots: Floats, confidences: Floats) -> Floats:
        prior, median = self.prior, self._median(shots)[:, None]
        if self.law:
            return median + prior.scatter * ndtri(confidences)
        unusual = self._scaled(shots) - np.log(prior.typical_scaled_distance)
        variance = prior.scatter**2 + prior.level_doubt**2 + (prior.b_doubt * unusual) ** 2
        bounds = median + np.outer(np.sqrt(variance), ndtri(confidences))
        ceiling = np.where(confidences >= 0.5, self._along(prior.ceiling, shots)[:, None], -np.inf)
        return np.maximum(bounds, ceiling)

    def _along(self, law: tuple[float, float], shots: Floats) -> Floats:
        return np.log(law[0]) - law[1] * self._scaled(shots) - self._to_metric[1]

    def _scaled(self, shots: Floats) -> Floats:
        return (shots + self._to_metric[0]) @ [1, -self.prior.scaling]

    @property
    def _to_metric(self) -> tuple[Floats, float]:
        if shifts := self.logs.to_metric(self.prior.unit):
            return shifts
        raise InputError(f"The units must be a length, a mass and one like {self.prior.unit}.")
