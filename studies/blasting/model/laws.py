"""The site laws: straight lines in the logarithms of distance, charge and reading."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import stdtrit

from studies.blasting.model.scale import LogScale
from studies.records.records import Records
from wrf.typing import Floats
from wrf.uncertainty.censoring import tobit_imputed
from wrf.uncertainty.least_squares import Line, is_clearly_better

_MIN_DEGREES_OF_FREEDOM = 3  # with fewer, a law's residuals say too little of the scatter
_MIN_LOG_RANGE = np.log(1.1)  # a distance or charge that varies by under 10% shows no effect


@dataclass(frozen=True)
class Law:
    """One fitted law. An argument `log_shots` has rows of (log distance, log charge)."""

    terms: Floats
    """2 × terms: each column holds the powers of distance and charge in one term of the law."""
    line: Line
    """The regression of the log reading on those terms."""

    @classmethod
    def fit(cls, terms: Floats, records: Records) -> Self:
        """By least squares, or by Tobit regression if some readings are censored."""
        return cls(terms, Line.fit(*regression_columns(terms, records), records.groups))

    def median(self, log_shots: Floats) -> Floats:
        """The log of each shot's median reading."""
        return self.line.predict(log_shots @ self.terms)

    @property
    def margin(self) -> float:
        """The 95% line's height over the median, in logs: Student's t times the residual sd."""
        return float(stdtrit(self.line.textbook.freedom, 0.95) * self.line.textbook.variance**0.5)

    @property
    def signs(self) -> Floats:
        """Per term, the sign of its exponent, or 0 if its 95% interval, by blast, includes 0."""
        exponents = self.line.coefficients[1:]
        return np.sign(exponents) * (np.abs(exponents) > self.line.grouped.half_widths(0.95)[1:])


def regression_columns(terms: Floats, records: Records) -> tuple[Floats, Floats]:
    """The regressors and the log readings, with censored readings imputed by Tobit regression."""
    scale = LogScale(records.schema)
    X = scale.log_distance_and_charge(records.X) @ terms
    return X, tobit_imputed(X, scale.to_log(records.y), records.censoring)


def scaled_distance_terms(scaling: float) -> Floats:
    """The `Law.terms` of `K·(D/Q^scaling)^−b`, for distance D and charge Q."""
    return np.array([[1.0], [-scaling]])


@dataclass(frozen=True)
class SiteLaws:
    """A site's scaled-distance law, and its general law, in which distance and charge each have a
    free exponent."""

    scaling: float
    """The power of the charge in scaled distance: 1/2 for vibration, and 1/3 for airblast."""
    scaled: Law
    """`K·(D/Q^scaling)^−b`, for distance D and charge Q."""
    general: Law
    """`K·D^−b·Q^a`."""
    general_is_better: bool
    """Whether both inputs varied, and the general law clearly wins a cross-validation by blast."""
    least: Floats
    most: Floats
    """`least` and `most` are the minimum and maximum (log distance, log charge) on record."""
    blasts: int
    """The number of blasts on record."""

    @classmethod
    def fit(cls, records: Records, scaling: float) -> Self:
        scale, terms = LogScale(records.schema), scaled_distance_terms(scaling)
        log_shots = scale.log_distance_and_charge(records.X)
        log_readings = tobit_imputed(log_shots, scale.to_log(records.y), records.censoring)
        both_vary = bool((np.ptp(log_shots, axis=0) > _MIN_LOG_RANGE).all())
        general_is_better = both_vary and is_clearly_better(
            log_shots, log_shots @ terms, log_readings, records.groups
        )
        return cls(
            scaling,
            Law.fit(terms, records),
            Law.fit(np.eye(2), records),
            general_is_better,
            log_shots.min(axis=0),
            log_shots.max(axis=0),
            len(np.unique(records.groups)),
        )

    @property
    def varied(self) -> tuple[bool, bool]:
        """Whether the distance, and the charge, varied enough to show an effect."""
        distance_varied, charge_varied = self.most - self.least > _MIN_LOG_RANGE
        return bool(distance_varied), bool(charge_varied)

    @property
    def general_is_sound(self) -> bool:
        """Whether the readings clearly fall with distance, and clearly rise with charge."""
        return all(self.varied) and self.general.signs.tolist() == [-1, 1]

    @property
    def chosen(self) -> Law:
        """The law that reports and answers call "the site law"."""
        return self.general if self.general_is_better and self.general_is_sound else self.scaled

    @property
    def attenuates(self) -> bool:
        """Whether the readings clearly fall with distance, in enough rows to show their scatter."""
        law = self.chosen
        return bool(law.signs[0] < 0 and law.line.textbook.freedom >= _MIN_DEGREES_OF_FREEDOM)
