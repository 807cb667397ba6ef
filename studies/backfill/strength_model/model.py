"""The fitted strength model, and its bounds. See `studies.backfill.bounded` for what they mean."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from studies.backfill.bounded import Early
from studies.backfill.policy import no_credit_for_time
from studies.backfill.strength_model import causes
from studies.backfill.strength_model.base import Base
from studies.backfill.strength_model.change import Change
from studies.backfill.strength_model.scales import Scales
from studies.findings import Finding, caution, texts
from wrf.data.arrays import Floats
from wrf.threads import one_blas_thread
from wrf.uncertainty.gaussian.conditioning import forecast_beside
from wrf.uncertainty.gaussian.evidence import Evidence
from wrf.uncertainty.gaussian.margins import margins
from wrf.uncertainty.gaussian.model import Forecast, GaussianModel
from wrf.uncertainty.gaussian.terms import Columns, take

_ROWS_AT_ONCE = 4000
_WEAKEST_BASE = 0.02  # of the typical strength, so that a base's zero has a logarithm


def expected_of_base(strengths: Floats, typical: float) -> Floats:
    return np.maximum(strengths, _WEAKEST_BASE * typical)


@dataclass(frozen=True)
class StrengthModel:
    scales: Scales
    gaussian: GaussianModel
    typical: float
    """The strength that is expected of any row before there are records, unless there is a base."""
    base: Base | None
    stretch: float
    """Of the margins, as the errors on each batch, predicted from the earlier ones, ask."""
    jumps: int
    """How many weights `causes.FALL` has."""
    usual: float
    """What time has added to the weakness, on average over the records."""
    change: Change | None
    change_of_gain: Change | None = None
    steps: int = 1
    """How many weights `causes.STEP` has, if it is among the terms."""
    pooled: "StrengthModel | None" = None
    """Of a plant's log: the same model, fitted without regard to the order of the batches."""

    @property
    def is_smooth(self) -> bool:
        return self.base is None

    def strengths(
        self, rows: pd.DataFrame, confidences: Floats, early: Early | None = None
    ) -> tuple[Floats, Floats]:
        found = self._strengths(rows, confidences, early)
        if self.pooled is None:
            return found
        pooled = self.pooled.strengths(rows, confidences, early)
        return no_credit_for_time(found[0], pooled[0]), no_credit_for_time(found[1], pooled[1])

    def _strengths(
        self, rows: pd.DataFrame, confidences: Floats, early: Early | None
    ) -> tuple[Floats, Floats]:
        expected, bounds = self._before_records(rows), np.empty((len(rows), len(confidences)))
        columns, means = self.columns(rows), np.empty(len(rows))
        for part in _parts(early.batches if early else np.arange(len(rows))):
            with one_blas_thread():
                if early is None:
                    forecast = self.gaussian.forecast(take(columns, part), ahead=1)
                else:
                    weakness = np.log(expected[part] / early.strengths[part])
                    sides = -early.sides[part]
                    new = Evidence(take(columns, part), early.batches[part], weakness, sides)
                    forecast = forecast_beside(self.gaussian, new, ahead=1)
            medians = expected[part] * np.exp(-forecast.mean)
            below = self.stretch * margins(forecast, self.gaussian.freedom, confidences)
            means[part], bounds[part] = medians * _lift(forecast), medians[:, None] * np.exp(-below)
        return means, bounds

    def at_any_time(self, rows: pd.DataFrame) -> Floats:
        """The expected strength over the whole period of the records, and not as things are now."""
        if self.pooled:
            return self.pooled.at_any_time(rows)
        columns, factors = self.columns(rows), np.empty(len(rows))
        for part in _parts(np.arange(len(rows))):
            with one_blas_thread():
                forecast = self.gaussian.forecast(take(columns, part), ahead=1)
            factors[part] = np.exp(-forecast.effects[causes.LAW] - self.usual) * _lift(forecast)
        return self._before_records(rows) * factors

    def findings(self) -> list[Finding]:
        found = [self.change.finding()] if self.change else []
        return found + ([caution(self.change_of_gain.on_gain())] if self.change_of_gain else [])

    def notes(self) -> list[str]:
        return texts(self.findings())

    def _before_records(self, rows: pd.DataFrame) -> Floats:
        if self.base is None or rows.empty:
            return np.full(len(rows), self.typical)
        return expected_of_base(self.base.strengths(rows), self.typical)

    def columns(self, rows: pd.DataFrame) -> Columns:
        """The rows as the terms see them, if they are of the next batch."""
        ones = np.ones(len(rows))
        now = {
            "since": np.ones((len(rows), self.jumps)),
            "fallen": np.ones((len(rows), self.steps)),
            "new gain": ones,
            "unset": 0 * ones,
        }
        return self.scales.columns(rows) | now


def _lift(forecast: Forecast) -> Floats:
    """The mean over the median."""
    return np.exp(forecast.scatter / 2)


def _parts(batches: np.ndarray) -> list[np.ndarray]:
    """Positions, a few thousand at a time, with each batch whole."""
    order = np.argsort(batches, kind="stable")
    starts = np.searchsorted(batches[order], batches[order][::_ROWS_AT_ONCE])
    return [part for part in np.split(order, np.unique(starts)) if len(part)]
