"""Distance and charge as the terms see them, and the law that is expected before any rows."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from studies.blasting.priors import Prior
from studies.blasting.readings import Logs
from wrf.data.arrays import Floats
from wrf.uncertainty.gaussian.terms import Columns

_LEVEL_DOUBT_WITHOUT_UNITS = 5.0
_NODES, _NODE_SPACING = (13, 7), 0.1
_FARTHER, _SMALLER = 1.0, 1.0
"""In logs. A shot that much farther off or smaller than any is not made any more uncertain."""


@dataclass(frozen=True)
class Shots:
    """Its arguments, `shots`, are rows of (log distance, log charge) in the records' units."""

    prior: Prior
    least: Floats
    most: Floats
    pivot: Floats
    """The shot at which the law's level is stated."""
    level: float
    level_doubt: float
    nearest_scaled: float
    """The least log scaled distance on record."""
    charge_in_beyond: float = 1.0
    """What a step past the recorded charges counts for, beside one past the distances."""

    @classmethod
    def fit(cls, prior: Prior, logs: Logs, shots: Floats, levels: Floats) -> Self:
        """Where the records state no units, the prior gives only its slope."""
        pivot, powers = shots.mean(axis=0), np.array([1, -prior.scaling])
        level, doubt = float(levels.mean()), _LEVEL_DOUBT_WITHOUT_UNITS
        if metric := logs.to_metric(prior.unit):
            shot_shift, level_shift = metric
            typical = np.log(prior.typical_scaled_distance)
            pivot[0] += typical - (pivot + shot_shift) @ powers
            level = float(np.log(prior.K) - prior.b * typical - level_shift)
            doubt = prior.level_doubt
        least, most = shots.min(axis=0), shots.max(axis=0)
        nearest = float((shots @ powers).min())
        return cls(prior, least, most, pivot, level, doubt, nearest, prior.scaling)

    @property
    def outermost(self) -> Floats:
        """The farthest distance and the smallest charge that the terms are asked about."""
        return np.array([self.most[0] + _FARTHER, self.least[1] - _SMALLER])

    @property
    def grid(self) -> list[Floats]:
        """The distances and the charges between which bends are drawn straight."""
        counts = np.minimum(np.ceil((self.most - self.least) / _NODE_SPACING - 1e-6) + 1, _NODES)
        return list(map(np.linspace, self.least, self.most, counts.astype(int)))

    def within_reach(self, shots: Floats) -> Floats:
        farthest, smallest = self.outermost
        return shots.clip([-np.inf, smallest], [farthest, np.inf])

    def overshoot(self, shots: Floats) -> Floats:
        """How far, in logs, shots are nearer or larger than any on record."""
        scaled = shots @ [1, -self.prior.scaling]
        past = [
            self.least[0] - shots[:, 0],
            shots[:, 1] - self.most[1],
            self.nearest_scaled - scaled,
        ]
        return np.max(past, axis=0).clip(min=0)

    def law_terms(self, shots: Floats) -> Floats:
        """Rows × (scaled distance, charge), from the pivot."""
        return (shots - self.pivot) @ np.array([[1, 0], [-self.prior.scaling, 1]])

    def expected(self, shots: Floats) -> Floats:
        return self.level - self.prior.b * self.law_terms(shots)[:, 0]

    def columns(self, shots: Floats, usual_charges: Floats) -> Columns:
        inside = shots.clip(self.least, self.most)
        far = (inside[:, 0] - self.least[0]) / max(self.most[0] - self.least[0], 1)
        ones, (scaled, charge) = np.ones(len(shots)), self.law_terms(shots).T
        beyond = np.linalg.norm((shots - inside) * [1, self.charge_in_beyond], axis=1)
        inside[:, 1] = inside[:, 1].clip(*usual_charges.T)
        return {
            "one": ones,
            "scaled distance": scaled,
            "charge": charge,
            "size": shots,
            "near": 1 - far,
            "far": far,
            "beyond": beyond,
            "usual size": np.column_stack([ones, inside - (self.least + self.most) / 2]),
        }
