"""The site model: a Gaussian model of the log reading, which gives a shot's mean and its bound.

It starts from the prior's law, and `terms` lists the causes of any departure from that law. An
argument `shots` has rows of (log distance, log charge).
"""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import pandas as pd

from studies.blasting.model import terms
from studies.blasting.model.inputs import Design, Kinds, Places, Shots, with_blank_kind
from studies.blasting.model.priors import Prior
from studies.blasting.model.scale import LogScale
from studies.records.records import Records
from wrf.parallel import one_blas_thread
from wrf.typing import Floats, Ints
from wrf.uncertainty.gaussian import Forecast, GaussianModel, calibration_factor, margins
from wrf.uncertainty.gaussian_fitting import Observations, kalman_filter
from wrf.uncertainty.gaussian_terms import Columns, Linear
from wrf.uncertainty.least_squares import with_intercept

CHANGES_SINCE = "changes since"
"""The key in `Records.beside` that counts the lasting changes which came after each row."""
LEAST_EXPONENT = 0.05
"""Far from the records, readings fall with distance and rise with charge at least this fast."""
ROWS_AT_ONCE = 4000

_LEAST_CALIBRATION = 0.7
_SMALL_SAMPLE = 1.5  # see `calibration_factor`
_MOST_LOCAL_JUMPS, _FEWEST_READINGS_FOR_A_JUMP = 30, 4
_PROBED_DISTANCES, _CANDIDATES_AT_EACH = 4, 6
_BLASTS_FOR_HALF_THE_CORRECTION, _LARGEST_RATIO, _SCORING_STEPS = 20, 5.0, 6
_ROWS_FOR_THE_CORRECTION = 5000


@dataclass(frozen=True)
class ShotForecast:
    """The distribution of each row's log reading."""

    shots: Floats
    gaussian: Forecast
    median: Floats
    calibration: Floats
    freedom: float

    def bounds(self, confidences: Floats) -> Floats:
        """Rows × confidences."""
        plain = margins(self.gaussian, self.freedom, confidences)
        return self.median[:, None] + self.calibration[:, None] * plain


@dataclass(frozen=True)
class Retransformation:
    """The log of mean ÷ median. It changes with the median, since high readings scatter less."""

    medians: Floats
    corrections: Floats
    """At the lowest and the highest of the medians on record. It is constant beyond them."""

    @classmethod
    def fit(cls, medians: Floats, levels: Floats, blasts: int) -> Self:
        """By quasi-likelihood. High readings count for more, as they do in a squared error."""
        centred = medians - medians.mean()
        design, line = with_intercept(centred), np.zeros(2)
        weighted = design.T * np.exp(centred) / np.exp(centred).mean()
        information = weighted @ design + np.eye(2)
        for _ in range(_SCORING_STEPS):
            ratios = np.minimum(np.exp(levels - medians - design @ line), _LARGEST_RATIO)
            line += np.linalg.solve(information, weighted @ (ratios - 1) - line)
        ends = np.array([medians.min(), medians.max()])
        shrinkage = blasts**2 / (blasts**2 + _BLASTS_FOR_HALF_THE_CORRECTION**2)
        return cls(ends, shrinkage * (line[0] + line[1] * (ends - medians.mean())))


@dataclass(frozen=True)
class SiteModel:
    scale: LogScale
    shots: Shots
    places: Places
    design: Design
    gaussian: GaussianModel
    calibration: float
    """What margins are multiplied by, to fit the errors of predicting each blast from earlier."""
    detailed_calibration: float
    """The same, for rows that give the design or the shot's place. It is never under 1, since so
    many terms fit the rows that their variances were learned on too well."""
    blasts: int
    jump_chances: Floats
    """The chance that the whole site began to read higher at each of `terms.JUMP_AGES`."""
    loud_chances: Floats
    """The chance that each location stands on loud ground."""
    ground_hides_distance: bool
    """Whether each location is always about as far away, so that the two effects are confounded."""
    worst_candidates: Ints
    """The labels of the locations that could be the worst for some shot."""
    retransformation: Retransformation
    kinds: Kinds = field(default_factory=Kinds)
    changes: int = 0
    """How many lasting changes the user has declared."""
    local_rise_chances: Floats = field(default_factory=lambda: np.empty(0))
    """The chance that each of the first locations has lately begun to read higher."""

    @property
    def blast_variance(self) -> float:
        """The variance that is new in each blast, and is shared by all its readings."""
        noises = (term for term in self.gaussian.terms if term.name == terms.NOISE)
        return sum(term.variance for term in noises if isinstance(term.basis, Linear))

    @property
    def exponents(self) -> tuple[float, float]:
        """The law's `b`, and its exponent of the charge."""
        b = self.shots.prior.b - self.gaussian.coefficient(terms.SLOPE)
        return b, b * self.shots.prior.scaling + self.gaussian.coefficient(terms.EXPONENT)

    @property
    def has_jumped(self) -> bool:
        """Whether the latest blasts have probably risen, at one location or at all."""
        return bool(self.jump_chances.sum() + self.local_rise_chances.max(initial=0) > 0.5)

    def columns(self, rows: pd.DataFrame) -> Columns:
        """The terms' columns for planned rows, apart from those of distance and charge."""
        times = {
            "since": np.ones((len(rows), len(self.jump_chances))),
            "since here": np.ones((len(rows), len(terms.LOCAL_JUMP_AGES))),
            "before": np.zeros((len(rows), self.changes)),
        }
        given = self.places.columns(rows) | self.design.columns(rows) | self.kinds.columns(rows)
        return given | times

    def forecast(self, columns: Columns, shots: Floats) -> ShotForecast:
        """Forecast the rows as readings of the next blast."""
        farthest, smallest = self.shots.outermost
        clipped = shots.clip([-np.inf, smallest], [farthest, np.inf])
        columns = columns | self.shots.columns(clipped, columns["usual charges"])
        with one_blas_thread():
            forecast = self.gaussian.forecast(columns, ahead=1)
        exponents = np.maximum(self.exponents, LEAST_EXPONENT) * [-1, 1]
        median = self.shots.expected(clipped) + forecast.mean + (shots - clipped) @ exponents
        detailed = columns["designed"] | np.isfinite(columns["shot"]).all(axis=1)
        calibration = np.where(detailed, self.detailed_calibration, self.calibration)
        return ShotForecast(shots, forecast, median, calibration, self.gaussian.freedom)

    def mean(self, forecast: ShotForecast) -> Floats:
        """The log of the mean reading. Drift is left out, unless the site has clearly risen."""
        effects, correction = forecast.gaussian.effects, self.retransformation
        drift = effects.get(terms.DRIFT, 0) + effects.get(terms.WANDER, 0)
        median = forecast.median - (1 - self.jump_chances.sum()) * drift
        return median + np.interp(median, correction.medians, correction.corrections)

    def expected(self, rows: pd.DataFrame) -> Floats:
        """The log of each row's mean reading."""
        starts = range(0, len(rows), ROWS_AT_ONCE)
        parts = (rows.iloc[start : start + ROWS_AT_ONCE] for start in starts)
        means = [self.mean(self.forecast(self.columns(X), self.scale.shots(X))) for X in parts]
        return np.concatenate([np.empty(0), *means])

    def breaks(self, row: pd.DataFrame) -> tuple[Floats, Floats]:
        """The log distances and log charges between which the row's bound has no peak."""
        farthest, smallest = self.shots.outermost
        columns = self.design.columns(row)
        usual = columns["usual charges"][columns["designed"]].ravel()
        distances, charges = self.shots.grid
        charges = np.concatenate([[smallest], charges, usual[usual > smallest]])
        return np.append(distances, farthest), np.unique(charges)

    def scores(self, records: Records) -> Floats:
        """Each row's error in sds, as predicted from the blasts before it.

        The records are in the order of firing. Rows too old to be scored get NaN.
        """
        shots, rows = self.scale.shots(records.X), self.columns(records.X)
        rows |= self.shots.columns(shots, rows["usual charges"])
        rows["since"] = np.zeros_like(rows["since"])
        values = self.scale.level(records.y) - self.shots.expected(shots)
        seen = Observations(rows, records.times, values, records.censoring)
        with one_blas_thread():
            return kalman_filter(self.gaussian.terms, seen, [rows])[1][0]


def fit_site_model(
    records: Records, scale: LogScale, prior: Prior, ignored_kinds: tuple[str, ...] = ()
) -> SiteModel:
    """Fit every row, following the blasts in time unless the records' `timing` is "none"."""
    records = records.take(np.argsort(records.times, kind="stable"))
    X, times, in_time = records.X, records.times, records.timing != "none"
    points, levels = scale.shots(X), scale.level(records.y)
    shots = Shots.fit(prior, scale, points, levels)
    values = levels - shots.expected(points)
    places, design = Places.fit(scale, X, values - values.mean()), Design.fit(scale, X, times)
    kinds = Kinds.fit(X[[name for name in scale.kinds if name not in ignored_kinds]])
    X = X.assign(**with_blank_kind(X[list(kinds.names)]))
    rows = places.columns(X) | design.columns(X) | kinds.columns(X)
    rows |= shots.columns(points, rows["usual charges"])
    rows |= _time_columns(times, rows["location"], records.beside[CHANGES_SINCE])
    seen, locations = Observations(rows, times, values, records.censoring), len(places.names)

    with one_blas_thread():
        causes = terms.timeless_terms(shots, design, kinds, seen, locations)
        if in_time:
            well_read = places.readings_at(np.arange(locations)) >= _FEWEST_READINGS_FOR_A_JUMP
            jumping = min(int(well_read.sum()), _MOST_LOCAL_JUMPS) if locations > 1 else 0
            causes += terms.terms_in_time(locations, jumping)
        gaussian, scores = GaussianModel.fit(causes, seen, [rows, *_without_detail(rows)])
        gaussian, jumps = _with_mixture(gaussian, terms.JUMP)
        gaussian, loud = _with_mixture(gaussian, terms.LOCATION)
        gaussian, local_jumps = _with_local_jumps(gaussian)
    # Small errors in the commonest kind of blast say little about a rare kind.
    least = 1.0 if kinds.names else _LEAST_CALIBRATION
    model = SiteModel(
        scale,
        shots,
        places,
        design,
        gaussian,
        calibration=calibration_factor(scores[-1], times, least, _SMALL_SAMPLE),
        detailed_calibration=calibration_factor(scores[0], times, 1.0, _SMALL_SAMPLE),
        blasts=int(times[-1]) + 1,
        jump_chances=jumps,
        loud_chances=loud,
        ground_hides_distance=_ground_hides_distance(points[:, 0], rows["location"]),
        worst_candidates=np.arange(-1, locations),
        retransformation=Retransformation(np.zeros(1), np.zeros(1)),
        kinds=kinds,
        changes=rows["before"].shape[1],
        local_rise_chances=local_jumps,
    )
    if not scale.in_decibels:
        model = replace(model, retransformation=_retransformation(model, replace(records, X=X)))
    return replace(model, worst_candidates=_worst_candidates(model))


def _time_columns(times: Ints, locations: Ints, changes_since: Floats) -> Columns:
    """Whether each row came `since` each possible jump, and `before` each lasting change."""
    ages, local_ages = terms.JUMP_AGES[times[-1] > terms.JUMP_AGES], terms.LOCAL_JUMP_AGES
    by_location = pd.Series(times).groupby(locations)
    readings_ago = by_location.rank(method="dense", ascending=False).to_numpy()[:, None]
    # A jump before a location's first reading cannot be told from its ground.
    was_monitored = by_location.transform("nunique").to_numpy()[:, None] > local_ages
    return {
        "since": (times[-1] - times[:, None] < ages).astype(float),
        "since here": ((readings_ago <= local_ages) & was_monitored).astype(float),
        "before": (changes_since[:, None] > np.arange(changes_since.max())).astype(float),
    }


def _without_detail(rows: Columns) -> list[Columns]:
    """The rows without their design and the shot's place; nothing if they had neither."""
    if not (rows["designed"].any() or np.isfinite(rows["shot"]).any()):
        return []
    return [rows | {"designed": np.zeros_like(rows["designed"]), "shot": rows["shot"] * np.nan}]


def _with_mixture(gaussian: GaussianModel, name: str) -> tuple[GaussianModel, Floats]:
    """The model with this term's mixture prior, if it has the term, and each weight's chance."""
    if not gaussian.width(name):
        return gaussian, np.empty(0)
    return gaussian.with_mixture_prior(terms.MIXTURE_PRIORS[name], name)


def _with_local_jumps(gaussian: GaussianModel) -> tuple[GaussianModel, Floats]:
    """The model with a mixture prior for each location's jump, and the chance of each jump."""
    name, ages, chances = terms.LOCAL_JUMP, len(terms.LOCAL_JUMP_AGES), []
    for start in range(0, gaussian.width(name), ages):
        part = slice(start, start + ages)
        gaussian, by_age = gaussian.with_mixture_prior(terms.MIXTURE_PRIORS[name], name, part)
        chances.append(by_age.sum())
    return gaussian, np.array(chances)


def _retransformation(model: SiteModel, records: Records) -> Retransformation:
    step = 1 + len(records) // _ROWS_FOR_THE_CORRECTION
    records = records.take(np.arange(0, len(records), step))
    medians, levels = model.expected(records.X), model.scale.level(records.y)
    # A censored reading counts as its median, if the censoring allows that value.
    imputed = np.where(records.censoring * (medians - levels) > 0, medians, levels)
    return Retransformation.fit(medians, imputed, model.blasts)


def _ground_hides_distance(distances: Floats, labels: Ints) -> bool:
    within = distances - pd.Series(distances).groupby(labels).transform("mean").to_numpy()
    return bool(within.std() < 0.1 and 0 < 4 * (labels.max() + 1) <= len(labels))


def _worst_candidates(model: SiteModel) -> Ints:
    """New ground, and the few locations with the highest bounds at each of a few distances."""
    labels, shots = model.worst_candidates, model.shots
    if len(labels) <= 2 * _CANDIDATES_AT_EACH:
        return labels
    distances = np.linspace(shots.least[0] - 2, shots.outermost[0], _PROBED_DISTANCES)
    probes = np.array([(distance, shots.pivot[1]) for distance in distances.repeat(len(labels))])
    blank = pd.DataFrame(np.nan, range(len(probes)), model.scale.schema.inputs)
    columns = model.columns(blank) | model.places.at(np.tile(labels, len(distances)))
    bounds = model.forecast(columns, probes).bounds(np.array([0.5, 0.95, 0.999]))
    highest = np.argsort(-bounds.reshape(len(distances), len(labels), -1), axis=1)
    return np.union1d(labels[highest[:, :_CANDIDATES_AT_EACH]], [-1])
