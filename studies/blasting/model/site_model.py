"""The fitted site model: what a shot is expected to read, and how far above that it may."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import pandas as pd

from studies.blasting.model import terms as causes
from studies.blasting.model.inputs import Design, Kinds, Places, Shots, marked
from studies.blasting.model.priors import Prior
from studies.blasting.model.scale import LogScale
from studies.records.records import Records
from wrf.parallel import one_blas_thread
from wrf.typing import Floats, Ints
from wrf.uncertainty.gaussian import Forecast, GaussianModel, calibration_factor, margins
from wrf.uncertainty.gaussian_fitting import Observations, kalman_filter
from wrf.uncertainty.gaussian_terms import Columns, Linear

# JOINED lift: From the median reading, which a model in logs gives, to the mean.

_BLASTS_TO_TRUST = 20
_STEPS = 6
_LARGEST_RATIO = 5.0


@dataclass(frozen=True)
class Lift:
    """The log of mean ÷ median. It changes with the median, since high readings scatter less."""

    medians: Floats
    lifts: Floats
    """At the lowest and the highest of the medians on record; it is level beyond them."""

    @classmethod
    def fit(cls, medians: Floats, levels: Floats, blasts: int) -> Self:
        """By quasi-likelihood. High readings count for more, as they do in a squared error."""
        centred = medians - medians.mean()
        design, line = np.column_stack([np.ones(len(medians)), centred]), np.zeros(2)
        weighted = design.T * np.exp(centred) / np.exp(centred).mean()
        information = weighted @ design + np.eye(2)
        for _ in range(_STEPS):
            ratios = np.minimum(np.exp(levels - medians - design @ line), _LARGEST_RATIO)
            line += np.linalg.solve(information, weighted @ (ratios - 1) - line)
        ends = np.array([medians.min(), medians.max()])
        trust = blasts**2 / (blasts**2 + _BLASTS_TO_TRUST**2)
        return cls(ends, trust * (line[0] + line[1] * (ends - medians.mean())))

    def of(self, medians: Floats) -> Floats:
        return np.interp(medians, self.medians, self.lifts)


NO_LIFT = Lift(np.zeros(1), np.zeros(1))


# JOINED model: The fitted site model: what a shot is expected to read, and how far above that it may.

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
    scale: LogScale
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
        means = [self.mean(self.outlook(self.columns(X), self.scale.shots(X))) for X in parts]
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
        shots, rows = self.scale.shots(records.X), self.columns(records.X)
        rows |= self.shots.columns(shots, rows["usual charges"])
        rows["since"] = np.zeros_like(rows["since"])
        values = self.scale.level(records.y) - self.shots.expected(shots)
        evidence = Observations(rows, records.times, values, records.censoring)
        with one_blas_thread():
            return kalman_filter(self.gaussian.terms, evidence, [rows])[1][0]

    def bounds_at(self, labels: Ints, shots: Floats, confidences: Floats) -> Floats:
        """For shots that give nothing but a location's label."""
        blank = pd.DataFrame(np.nan, range(len(labels)), self.scale.schema.inputs)
        columns = self.columns(blank) | self.places.at(labels)
        return self.outlook(columns, shots).bounds(confidences)


# JOINED fitting: From a site's records to its model.

_ROWS_FOR_THE_LIFT = 5000
_PROBES, _WORST_AT_EACH_PROBE = 4, 6
_NARROWEST = 0.7
_FOR_FEW = 1.5  # less than the usual allowance, since the bound is the higher of two models'
_MOST_WATCHED, _FEWEST_WATCHED_READINGS = 30, 4

CHANGES_SINCE = "changes since"
"""Beside the records: how many lasting changes came after each row."""


def fit_site_model(
    records: Records, scale: LogScale, prior: Prior, ignored: tuple[str, ...] = ()
) -> SiteModel:
    """Every row counts, so leave out slips first. It has no term for the `ignored` kinds.

    It follows the blasts in time, unless the records' `timing` is "none".
    """
    records = records.take(np.argsort(records.times, kind="stable"))
    X, times, in_time = records.X, records.times, records.timing != "none"
    points, levels = scale.shots(X), scale.level(records.y)
    shots = Shots.fit(prior, scale, points, levels)
    values = levels - shots.expected(points)
    places, design = Places.fit(scale, X, values - values.mean()), Design.fit(scale, X, times)
    kinds = Kinds.fit(X[[name for name in scale.kinds if name not in ignored]])
    X = X.assign(**marked(X[list(kinds.names)]))
    rows = places.columns(X) | design.columns(X) | kinds.columns(X)
    rows |= shots.columns(points, rows["usual charges"])
    rows |= _in_time(times, rows["location"], records.beside[CHANGES_SINCE])
    watched = (places.readings_at(np.arange(len(places.names))) >= _FEWEST_WATCHED_READINGS).sum()
    watched = min(int(watched), _MOST_WATCHED) if len(places.names) > 1 else 0

    with one_blas_thread():
        evidence = Observations(rows, times, values, records.censoring)
        terms = causes.terms_of(shots, design, kinds, evidence, len(places.names))
        if in_time:
            terms += causes.terms_in_time(len(places.names), watched)
        gaussian, scores = GaussianModel.fit(terms, evidence, [rows, *_without_detail(rows)])
        jumps: Floats = np.empty(0)
        local: Floats = np.empty(0)
        if in_time:
            gaussian, jumps = gaussian.with_mixture_prior(causes.SUDDEN_RISE, causes.JUMP)
        loud: Floats = np.empty(0)
        if places.names:
            gaussian, loud = gaussian.with_mixture_prior(causes.LOUD_GROUND, causes.LOCATION)
        if in_time and watched:
            gaussian, local = _allowing_for_local_rises(gaussian)
        # Small errors of the commonest kind of blast say little of a rare one's.
        narrowest = 1.0 if kinds.names else _NARROWEST
        model = SiteModel(
            scale,
            shots,
            places,
            design,
            gaussian,
            stretch=calibration_factor(scores[-1], times, narrowest, _FOR_FEW),
            stretch_in_detail=calibration_factor(
                scores[0], times, least=1.0, small_sample=_FOR_FEW
            ),
            blasts=int(times[-1]) + 1,
            jump_chances=jumps,
            loud_chances=loud,
            ground_hides_distance=_ground_hides_distance(points[:, 0], rows["location"]),
            suspects=np.arange(-1, len(places.names)),
            lift=NO_LIFT,
            kinds=kinds,
            changes=rows["before"].shape[1],
            local_rise_chances=local,
        )
        model = replace(model, suspects=_suspects(model))
        return (
            model if scale.in_decibels else replace(model, lift=_lift(model, replace(records, X=X)))
        )


def _in_time(times: Ints, locations: Ints, changes_since: Floats) -> Columns:
    """Whether each row came after each possible rise, and before each lasting change."""
    ages = causes.JUMP_AGES[times[-1] > causes.JUMP_AGES]
    by_location = pd.Series(times).groupby(locations)
    later = by_location.rank(method="dense", ascending=False).to_numpy()[:, None]
    # A rise that came before a location's first reading is only its ground.
    was_seen = by_location.transform("nunique").to_numpy()[:, None] > causes.LOCAL_AGES
    return {
        "since": (times[-1] - times[:, None] < ages).astype(float),
        "since here": ((later <= causes.LOCAL_AGES) & was_seen).astype(float),
        "before": (changes_since[:, None] > np.arange(changes_since.max())).astype(float),
    }


def _allowing_for_local_rises(gaussian: GaussianModel) -> tuple[GaussianModel, Floats]:
    """One location after another, and the chance that each has risen."""
    ages, chances = len(causes.LOCAL_AGES), []
    index = [term.name for term in gaussian.terms].index(causes.LOCAL_JUMP)
    for start in range(0, gaussian.posterior.widths[index], ages):
        part = slice(start, start + ages)
        gaussian, by_age = gaussian.with_mixture_prior(causes.LOCAL_RISE, causes.LOCAL_JUMP, part)
        chances.append(by_age.sum())
    return gaussian, np.array(chances)


def _lift(model: SiteModel, records: Records) -> Lift:
    records = records.take(np.arange(0, len(records), 1 + len(records) // _ROWS_FOR_THE_LIFT))
    medians = model.expected(records.X)
    levels = model.scale.level(records.y)
    # A bound says that its reading was no nearer the median than itself.
    filled = np.where(records.censoring * (medians - levels) > 0, medians, levels)
    return Lift.fit(medians, filled, model.blasts)


def _without_detail(rows: Columns) -> list[Columns]:
    """The rows without their design or the shot's place, if they had either."""
    if not (rows["designed"].any() or np.isfinite(rows["shot"]).any()):
        return []
    unknown = {"designed": np.zeros_like(rows["designed"]), "shot": rows["shot"] * np.nan}
    return [rows | unknown]


def _ground_hides_distance(distances: np.ndarray, labels: Ints) -> bool:
    """Whether each location is always about as far away, so that the two effects look alike."""
    if labels.max() < 0:
        return False
    within = distances - pd.Series(distances).groupby(labels).transform("mean").to_numpy()
    return bool(within.std() < 0.1 and 4 * (labels.max() + 1) <= len(labels))


def _suspects(model: SiteModel) -> Ints:
    """The locations that could be the worst for some shot. The others need never be tried."""
    labels, shots = model.suspects, model.shots
    if len(labels) <= 2 * _WORST_AT_EACH_PROBE:
        return labels
    distances = np.linspace(shots.least[0] - 2, shots.outermost[0], _PROBES)
    probes = np.column_stack(
        [np.repeat(distances, len(labels)), np.full(_PROBES * len(labels), shots.pivot[1])]
    )
    bounds = model.bounds_at(np.tile(labels, _PROBES), probes, np.array([0.5, 0.95, 0.999]))
    highest = np.argsort(-bounds.reshape(_PROBES, len(labels), -1), axis=1)
    return np.union1d(labels[highest[:, :_WORST_AT_EACH_PROBE]], [-1])
