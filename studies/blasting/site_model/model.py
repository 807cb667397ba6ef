"""The fitted site model: what a shot is expected to read, and how far above that it may."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from studies.blasting.readings import Logs
from studies.blasting.site_model import causes
from studies.blasting.site_model.design import Design
from studies.blasting.site_model.kinds import Kinds
from studies.blasting.site_model.lift import Lift
from studies.blasting.site_model.places import Places
from studies.blasting.site_model.shots import Shots
from studies.records.model import Records
from wrf.data.arrays import Floats, Ints
from wrf.threads import one_blas_thread
from wrf.uncertainty.gaussian.bases import Linear
from wrf.uncertainty.gaussian.evidence import Evidence
from wrf.uncertainty.gaussian.filtering import filter_rows
from wrf.uncertainty.gaussian.margins import margins
from wrf.uncertainty.gaussian.model import Forecast, GaussianModel
from wrf.uncertainty.gaussian.terms import Columns

LEAST_EXPONENT = 0.05
_ROWS_AT_ONCE = 4000
_PASSING = (causes.DRIFT, causes.WANDER)


@dataclass(frozen=True)
class Outlook:
    """Rows as the model sees them. Their bound is `median + allowance + calibration · margin`."""

    forecast: Forecast
    median: Floats
    calibration: Floats
    freedom: float
    allowance: Floats | float = 0.0

    def bounds(self, confidences: Floats) -> Floats:
        margin = self.calibration[:, None] * margins(self.forecast, self.freedom, confidences)
        return (self.median + self.allowance)[:, None] + margin


@dataclass(frozen=True)
class SiteModel:
    logs: Logs
    shots: Shots
    places: Places
    design: Design
    gaussian: GaussianModel
    stretch: float
    """Of the margins, as the errors on each blast, predicted from the earlier ones, ask."""
    stretch_in_detail: float
    """The same, for rows that give the design or the shot's place. It never narrows the margin,
    since many terms flatter the rows on which their variances were learned."""
    blasts: int
    jump_chances: Floats
    loud_chances: Floats
    ground_hides_distance: bool
    suspects: Ints
    """The locations to try for a row that names none."""
    lift: Lift
    kinds: Kinds = field(default_factory=Kinds)
    changes: int = 0
    """How many lasting changes the user has declared."""
    local_rise_chances: Floats = field(default_factory=lambda: np.empty(0))
    """That each of the first locations has lately begun to read higher."""

    @property
    def blast_variance(self) -> float:
        """Of what is new in a blast, and is shared by all its readings."""
        noises = (term for term in self.gaussian.terms if term.name == causes.NOISE)
        return sum(term.variance for term in noises if isinstance(term.basis, Linear))

    @property
    def exponents(self) -> tuple[float, float]:
        """The law's `b`, and its exponent of the charge."""
        b = self.shots.prior.b - self.gaussian.coefficient(causes.SLOPE)
        return b, b * self.shots.prior.scaling + self.gaussian.coefficient(causes.EXPONENT)

    def columns(self, rows: pd.DataFrame) -> Columns:
        """Planned rows as the terms see them, but for their distance and charge."""
        times = {
            "since": np.ones((len(rows), len(self.jump_chances))),
            "since here": np.ones((len(rows), len(causes.LOCAL_AGES))),
            "before": np.zeros((len(rows), self.changes)),
        }
        given = self.places.columns(rows) | self.design.columns(rows) | self.kinds.columns(rows)
        return given | times

    def outlook(self, columns: Columns, shots: Floats) -> Outlook:
        """For the next blast."""
        reached = self.shots.within_reach(shots)
        columns = columns | self.shots.columns(reached, columns["usual charges"])
        with one_blas_thread():
            forecast = self.gaussian.forecast(columns, ahead=1)
        exponents = np.maximum(self.exponents, LEAST_EXPONENT) * [-1, 1]
        median = self.shots.expected(reached) + forecast.mean + (shots - reached) @ exponents
        detailed = columns["designed"] | np.isfinite(columns["shot"]).all(axis=1)
        calibration = np.where(detailed, self.stretch_in_detail, self.stretch)
        return Outlook(forecast, median, calibration, self.gaussian.freedom)

    @property
    def has_jumped(self) -> bool:
        """Whether the latest blasts have probably risen, at one location or all."""
        return bool(self.jump_chances.sum() + self.local_rise_chances.max(initial=0) > 0.5)

    def mean(self, outlook: Outlook) -> Floats:
        """The mean reading of a blast at no particular time, unless the site has clearly risen."""
        passing = sum(outlook.forecast.effects.get(name, 0) for name in _PASSING)
        typical = outlook.median - (1 - self.jump_chances.sum()) * passing
        return typical + self.lift.of(typical)

    def expected(self, rows: pd.DataFrame) -> Floats:
        """That mean, for rows as they are given."""
        starts = range(0, len(rows), _ROWS_AT_ONCE)
        parts = (rows.iloc[start : start + _ROWS_AT_ONCE] for start in starts)
        means = [self.mean(self.outlook(self.columns(X), self.logs.shots(X))) for X in parts]
        return np.concatenate([np.empty(0), *means])

    def breaks(self, row: pd.DataFrame) -> tuple[Floats, Floats]:
        farthest, smallest = self.shots.outermost
        columns = self.design.columns(row)
        usual = columns["usual charges"][columns["designed"]].ravel()
        distances, charges = self.shots.grid
        charges = np.concatenate([[smallest], charges, usual[usual > smallest]])
        return np.append(distances, farthest), np.unique(charges)

    def scores(self, records: Records) -> Floats:
        """Each row's error in standard deviations, as predicted from the blasts before it.

        The records are in the order of firing. Rows too old to be scored get NaN.
        """
        shots, rows = self.logs.shots(records.X), self.columns(records.X)
        rows |= self.shots.columns(shots, rows["usual charges"])
        rows["since"] = np.zeros_like(rows["since"])
        values = self.logs.level(records.y) - self.shots.expected(shots)
        evidence = Evidence(rows, records.times, values, records.censoring)
        with one_blas_thread():
            return filter_rows(self.gaussian.terms, evidence, [rows])[1][0]

    def bounds_at(self, labels: Ints, shots: Floats, confidences: Floats) -> Floats:
        """For shots that give nothing but a location's label."""
        blank = pd.DataFrame(np.nan, range(len(labels)), self.logs.schema.inputs)
        columns = self.columns(blank) | self.places.at(labels)
        return self.outlook(columns, shots).bounds(confidences)
