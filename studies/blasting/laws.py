"""The site laws: straight lines in the logarithms of distance, charge and reading."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from wrf.data.arrays import Floats, Ints
from wrf.uncertainty.least_squares import Line, clearly_better

FEWEST_BLASTS = 5
_LEAST_VARIATION = np.log(1.1)


@dataclass(frozen=True)
class Law:
    """One fitted law. Its arguments, `shots`, are rows of (log distance, log charge)."""

    terms: Floats
    """Each column holds the powers of distance and charge in one term of the law."""
    line: Line

    @classmethod
    def fit(cls, terms: Floats, shots: Floats, levels: Floats, groups: Ints) -> Self:
        return cls(terms, Line.fit(shots @ terms, levels, groups))

    def median(self, shots: Floats) -> Floats:
        return self.line.predict(shots @ self.terms)

    def upper(self, shots: Floats, confidences: Floats) -> Floats:
        return self.line.upper(shots @ self.terms, confidences)

    @property
    def signs(self) -> Floats:
        """Per term, the sign of its exponent, or 0 if the 95% interval includes both signs."""
        exponents = self.line.coefficients[1:]
        return np.sign(exponents) * (np.abs(exponents) > self.line.grouped.half_widths(0.95)[1:])


def scaled_distance(scaling: float) -> Floats:
    """The terms of `K·(D/Q^scaling)^−b`."""
    return np.array([[1.0], [-scaling]])


@dataclass(frozen=True)
class SiteLaws:
    """The scaled-distance law and the general law of one site, and how far to trust them."""

    scaling: float
    """The charge's root in scaled distance."""
    scaled: Law
    general: Law
    general_is_better: bool
    """Clearly so, on blasts left out of the fit."""
    least: Floats
    most: Floats
    """The corners of the recorded shots."""
    blasts: int

    @classmethod
    def fit(cls, shots: Floats, levels: Floats, groups: Ints, scaling: float) -> Self:
        terms = scaled_distance(scaling)
        varied = bool((np.ptp(shots, axis=0) > _LEAST_VARIATION).all())
        return cls(
            scaling,
            Law.fit(terms, shots, levels, groups),
            Law.fit(np.eye(2), shots, levels, groups),
            varied and clearly_better(shots, shots @ terms, levels, groups),
            shots.min(axis=0),
            shots.max(axis=0),
            len(np.unique(groups)),
        )

    @property
    def varied(self) -> tuple[bool, bool]:
        """Whether the distance, and the charge, varied enough to show an effect."""
        distance, charge = self.most - self.least > _LEAST_VARIATION
        return bool(distance), bool(charge)

    @property
    def general_is_sound(self) -> bool:
        """The readings clearly fall with distance, and clearly rise with charge."""
        return all(self.varied) and self.general.signs.tolist() == [-1, 1]

    @property
    def chosen(self) -> Law:
        """What is meant by "the site law"."""
        return self.general if self.general_is_better and self.general_is_sound else self.scaled

    @property
    def attenuates(self) -> bool:
        return bool(self.chosen.signs[0] < 0)

    @property
    def highest_confidence(self) -> float:
        """Lognormal scatter is trusted to five times as many blasts as were recorded."""
        return 1 - 1 / (5 * self.blasts) if self.blasts >= FEWEST_BLASTS else 0.0

    def upper(self, shots: Floats, confidences: Floats) -> Floats:
        """The chosen law's bound: rows × confidences."""
        return self._upper(self.chosen, shots, confidences)

    def cautious_upper(self, shots: Floats, confidences: Floats) -> Floats:
        """The higher of the two laws' bounds."""
        laws = [self.scaled, self.general] if self.general_is_sound else [self.scaled]
        return np.max([self._upper(law, shots, confidences) for law in laws], axis=0)

    def _upper(self, law: Law, shots: Floats, confidences: Floats) -> Floats:
        # A bound flares away from the data, but a shot farther off or smaller than any recorded
        # is no worse than one at the edge.
        edge = np.clip(shots, [-np.inf, self.least[1]], [self.most[0], np.inf])
        return np.minimum(law.upper(shots, confidences), law.upper(edge, confidences))
