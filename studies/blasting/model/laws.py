"""The site laws: straight lines in the logarithms of distance, charge and reading."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import stdtrit

from studies.blasting.model.scale import LogScale
from studies.records.records import Records
from wrf.typing import Floats
from wrf.uncertainty.censoring import tobit_imputed
from wrf.uncertainty.least_squares import Line, clearly_better

_LEAST_FREEDOM = 3
_LEAST_VARIATION = np.log(1.1)


@dataclass(frozen=True)
class Law:
    """One fitted law. Its arguments, `shots`, are rows of (log distance, log charge)."""

    terms: Floats
    """Each column holds the powers of distance and charge in one term of the law."""
    line: Line

    @classmethod
    def fit(cls, terms: Floats, records: Records) -> Self:
        """A reading below the trigger or over the range counts as a bound."""
        return cls(terms, Line.fit(*regression_columns(terms, records), records.groups))

    def median(self, shots: Floats) -> Floats:
        return self.line.predict(shots @ self.terms)

    def upper(self, shots: Floats, confidences: Floats) -> Floats:
        return self.line.upper(shots @ self.terms, confidences)

    @property
    def margin(self) -> float:
        """From the median to the 95% line that a spreadsheet would draw."""
        return float(stdtrit(self.line.textbook.freedom, 0.95) * self.line.textbook.variance**0.5)

    @property
    def signs(self) -> Floats:
        """Per term, the sign of its exponent, or 0 if the 95% interval includes both signs."""
        exponents = self.line.coefficients[1:]
        return np.sign(exponents) * (np.abs(exponents) > self.line.grouped.half_widths(0.95)[1:])


def regression_columns(terms: Floats, records: Records) -> tuple[Floats, Floats]:
    """The terms and the levels whose least-squares line is the law."""
    scale = LogScale(records.schema)
    X = scale.shots(records.X) @ terms
    return X, tobit_imputed(X, scale.level(records.y), records.censoring)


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
    def fit(cls, records: Records, scaling: float) -> Self:
        scale, terms = LogScale(records.schema), scaled_distance(scaling)
        shots = scale.shots(records.X)
        levels = tobit_imputed(shots, scale.level(records.y), records.censoring)
        varied = bool((np.ptp(shots, axis=0) > _LEAST_VARIATION).all())
        return cls(
            scaling,
            Law.fit(terms, records),
            Law.fit(np.eye(2), records),
            varied and clearly_better(shots, shots @ terms, levels, records.groups),
            shots.min(axis=0),
            shots.max(axis=0),
            len(np.unique(records.groups)),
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
        """The readings clearly fall with distance, in enough rows to show their scatter."""
        law = self.chosen
        return bool(law.signs[0] < 0 and law.line.textbook.freedom >= _LEAST_FREEDOM)

    def upper(self, law: Law, shots: Floats, confidences: Floats) -> Floats:
        """The bound of one of the two laws: rows × confidences."""
        # A bound flares away from the data, but a shot farther off or smaller than any recorded
        # is no worse than one at the edge.
        edge = np.clip(shots, [-np.inf, self.least[1]], [self.most[0], np.inf])
        return np.minimum(law.upper(shots, confidences), law.upper(edge, confidences))
