"""The fitted site model, and its bounds. See `studies.blasting.bounded` for what they mean."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import ndtri

from studies.blasting.bounded import Bound
from studies.blasting.readings import Logs
from studies.blasting.site_model import causes
from studies.blasting.site_model.design import Design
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
from wrf.uncertainty.gaussian.terms import Columns, take

_ROWS_AT_ONCE = 4000
_LEAST_EXPONENT = 0.05
_BEND_REACH = 0.5
_PARTS = {
    "location": (causes.LOCATION, causes.GROUND),
    "path": (causes.PATH, causes.WANDER),
    "recent blasts": (causes.DRIFT, causes.JUMP),
    "design": (causes.DESIGN,),
}
_PASSING = (causes.DRIFT, causes.WANDER)
_CLEAR_RISE, _LOUD = np.log(1.35), np.log(1.5)


@dataclass(frozen=True)
class _Outlook:
    """Rows as the model sees them. Their bound is `median + caution + stretch · margin`."""

    forecast: Forecast
    median: Floats
    caution: Floats
    stretch: Floats
    freedom: float

    def bounds(self, confidences: Floats) -> Floats:
        margin = self.stretch[:, None] * margins(self.forecast, self.freedom, confidences)
        return (self.median + self.caution)[:, None] + margin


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

    @property
    def blast_variance(self) -> float:
        """Of what is new in a blast, and is shared by all its readings."""
        noises = (term for term in self.gaussian.terms if term.name == causes.NOISE)
        return sum(term.variance for term in noises if isinstance(term.basis, Linear))

    def levels(self, rows: pd.DataFrame, confidences: Floats) -> tuple[Floats, Floats]:
        expected, bounds = np.empty(len(rows)), np.empty((len(rows), len(confidences)))
        columns, shots = self._columns(rows), self.logs.shots(rows)
        step = max(_ROWS_AT_ONCE * len(rows) // max(len(self._tried(columns)[0]), 1), 1)
        for start in range(0, len(rows), step):
            part = slice(start, start + step)
            owners, tried = self._tried(take(columns, part))
            outlook = self._outlook(tried, shots[part][owners])
            typical = self._typical(outlook)
            expected[part] = _worst(typical + self.lift.of(typical), owners)
            bounds[part] = _worst(outlook.bounds(confidences), owners)
        return expected, bounds

    def bound_for(self, row: pd.DataFrame, confidence: float) -> Bound:
        owners, tried = self._tried(self._columns(row))
        count, asked = len(owners), np.array([confidence])

        def bound(shots: Floats) -> Floats:
            highest = []
            for part in np.array_split(shots, 1 + len(shots) * count // _ROWS_AT_ONCE):
                columns = take(tried, np.tile(np.arange(count), len(part)))
                bounds = self._outlook(columns, np.repeat(part, count, axis=0)).bounds(asked)
                highest.append(bounds.reshape(len(part), count).max(axis=1))
            return np.concatenate(highest)

        return bound

    def breaks(self, row: pd.DataFrame) -> tuple[Floats, Floats]:
        farthest, smallest = self.shots.outermost
        columns = self.design.columns(row)
        usual = columns["usual charges"][columns["designed"]].ravel()
        distances, charges = self.shots.grid
        charges = np.concatenate([[smallest], charges, usual[usual > smallest]])
        return np.append(distances, farthest), np.unique(charges)

    def parts(self, rows: pd.DataFrame, confidence: float) -> pd.DataFrame:
        outlook, _ = self._at_worst(rows, confidence)
        effects, zero = outlook.forecast.effects, np.zeros(len(rows))
        named = {part: sum(effects.get(n, zero) for n in names) for part, names in _PARTS.items()}
        law = outlook.median - sum(named.values())
        scatter = outlook.stretch * ndtri(confidence) * np.sqrt(outlook.forecast.scatter)
        doubt = outlook.bounds(np.array([confidence]))[:, 0] - outlook.median - scatter
        return pd.DataFrame({"law": law, **named, "few records": doubt, "scatter": scatter})

    def notes(self, rows: pd.DataFrame) -> list[str]:
        rows = rows.head(_ROWS_AT_ONCE // len(self.suspects))
        outlook, labels = self._at_worst(rows, 0.95)
        notes = self._on_locations(rows, outlook, labels) if self.places.names else []
        recent = sum(outlook.forecast.effects[name][:1].sum() for name in _PARTS["recent blasts"])
        if recent > _CLEAR_RISE or self.jump_chances.sum() > 0.5:
            notes.append(
                f"The latest blasts read about {np.exp(recent):.1f} times as high as is usual "
                "here. The answer allows for that, but so soon after a change it may hold less "
                "often than asked. Look for a change in the ground, the design or the monitoring."
            )
        return notes

    def scores(self, records: Records) -> Floats:
        """Each row's error in standard deviations, as predicted from the blasts before it.

        The records are in the order of firing. Rows too old to be scored get NaN.
        """
        shots, rows = self.logs.shots(records.X), self._columns(records.X)
        rows |= self.shots.columns(shots, rows["usual charges"])
        rows["since"] = np.zeros_like(rows["since"])
        values = self.logs.level(records.y) - self.shots.expected(shots)
        evidence = Evidence(rows, records.times, values, records.censoring)
        with one_blas_thread():
            return filter_rows(self.gaussian.terms, evidence, [rows])[1][0]

    def bounds_at(self, labels: Ints, shots: Floats, confidences: Floats) -> Floats:
        """For shots that give nothing but a location's label."""
        blank = pd.DataFrame(np.nan, range(len(labels)), self.logs.schema.inputs)
        columns = self._columns(blank) | self.places.at(labels)
        return self._outlook(columns, shots).bounds(confidences)

    def _columns(self, rows: pd.DataFrame) -> Columns:
        since = np.ones((len(rows), len(self.jump_chances)))
        return self.places.columns(rows) | self.design.columns(rows) | {"since": since}

    def _tried(self, columns: Columns) -> tuple[Ints, Columns]:
        """Whose each trial is, and the trials: a row with no location is tried at several."""
        unplaced = _is_unplaced(columns)
        anywhere = np.arange(-1, len(self.places.names))
        # With the shot's place known, any location may lie on the worst path.
        choices = anywhere if np.isfinite(columns["shot"][unplaced]).any() else self.suspects
        owners = np.repeat(np.arange(len(unplaced)), np.where(unplaced, len(choices), 1))
        tried = take(columns, owners)
        for name, values in self.places.at(np.tile(choices, unplaced.sum())).items():
            tried[name][unplaced[owners]] = values
        return owners, tried

    def _typical(self, outlook: _Outlook) -> Floats:
        """The median of a blast at no particular time, unless the site has clearly changed."""
        passing = sum(outlook.forecast.effects.get(name, 0) for name in _PASSING)
        return outlook.median - (1 - self.jump_chances.sum()) * passing

    def _at_worst(self, rows: pd.DataFrame, confidence: float) -> tuple[_Outlook, Ints]:
        """Each row at its own location or else at the worst, and those locations."""
        (owners, tried), shots = self._tried(self._columns(rows)), self.logs.shots(rows)
        if len(owners) > len(rows):
            bounds = self._outlook(tried, shots[owners]).bounds(np.array([confidence]))[:, 0]
            tried = take(tried, pd.Series(bounds).groupby(owners).idxmax().to_numpy())
        return self._outlook(tried, shots), tried["location"]

    def _outlook(self, columns: Columns, shots: Floats) -> _Outlook:
        reached = self.shots.within_reach(shots)
        columns = columns | self.shots.columns(reached, columns["usual charges"])
        with one_blas_thread():
            forecast = self.gaussian.forecast(columns, ahead=1)
        b = self.shots.prior.b - self.gaussian.coefficient(causes.SLOPE)
        free, scaled = self.gaussian.coefficient(causes.EXPONENT), b * self.shots.prior.scaling
        exponents = np.maximum([b, scaled + free], _LEAST_EXPONENT) * [-1, 1]
        median = self.shots.expected(reached) + forecast.mean + (shots - reached) @ exponents
        # Past the recorded charges, the more cautious of the site's exponent and the scaling's.
        past = shots[:, 1] - shots[:, 1].clip(self.shots.least[1], self.shots.most[1])
        caution = np.maximum((max(scaled, _LEAST_EXPONENT) - exponents[1]) * past, 0)
        # And a bend that lowers the readings gives way to the straight law.
        straight = np.minimum(self.shots.overshoot(shots) / _BEND_REACH, 1)
        caution += straight * np.maximum(-forecast.effects[causes.BEND], 0)
        detailed = columns["designed"] | np.isfinite(columns["shot"]).all(axis=1)
        stretch = np.where(detailed, self.stretch_in_detail, self.stretch)
        return _Outlook(forecast, median, caution, stretch, self.gaussian.freedom)

    def _on_locations(self, rows: pd.DataFrame, outlook: _Outlook, labels: Ints) -> list[str]:
        notes, describe = [], self.places.describe
        effects = outlook.forecast.effects
        ground = effects[causes.LOCATION] + effects.get(causes.GROUND, 0)
        if (unplaced := _is_unplaced(self._columns(rows))).any():
            first = unplaced.argmax()
            notes.append(
                "Where no monitored location is named, the answer is for the worst: "
                f"{describe(labels[first])}."
            )
        chances = np.append(self.loud_chances, 0)[labels]
        if (loud := (ground > _LOUD) | (chances > 0.5)).any():
            worst = np.where(loud, ground, -np.inf).argmax()
            notes.append(
                f"The ground at {describe(labels[worst])} reads about {np.exp(ground[worst]):.1f} "
                "times the site's law. The answer allows for that, but at so loud a place it may "
                "hold less often than asked."
            )
        if self.ground_hides_distance:
            notes.append(
                "Each monitor has always stood about as far from the blasts, so the records cannot "
                "tell loud ground from the effect of distance. The answer allows for both, but at "
                "a new distance it may hold less often than asked. Monitor such a shot."
            )
        return notes


def _is_unplaced(columns: Columns) -> np.ndarray:
    return (columns["location"] < 0) & np.isnan(columns["monitor"]).any(axis=1)


def _worst(values: Floats, owners: Ints) -> Floats:
    return np.maximum.reduceat(values, np.flatnonzero(np.diff(owners, prepend=-1)))
