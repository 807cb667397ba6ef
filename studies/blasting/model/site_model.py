"""The site model: a Gaussian model of the log reading, which gives a shot's mean and its bound.

The model starts from the prior's law, and the module `terms` lists the causes of any departure from
that law. A *jump* is a sudden rise in the readings that the model infers; a *lasting change* is one
that the user declares. An argument `log_shots` has rows of (log distance, log charge). A row's
*time* is its blast's index in the order of firing. A *location index* is a position in
`Places.names`, or −1 for any other place. The *design* is the blast's other inputs, such as burden
and spacing.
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
from wrf.typing import Bools, Floats, Ints
from wrf.uncertainty.gaussian import Forecast, GaussianModel, calibration_factor, margins
from wrf.uncertainty.gaussian_fitting import Observations, kalman_filter
from wrf.uncertainty.gaussian_terms import Columns, Linear
from wrf.uncertainty.least_squares import with_intercept

CHANGES_SINCE = "changes since"
"""The extra column, in `Records.beside`, of how many lasting changes came after each row."""
MIN_EXPONENT = 0.05
"""A floor on the exponents of distance and charge, where the law is extended past the records."""
ROWS_AT_ONCE = 4000
"""Rows are forecast in batches of this size, to bound the memory."""

_MIN_CALIBRATION = 0.7  # small past errors narrow the margins to no less than this factor
_SMALL_SAMPLE_WIDENING = 1.5  # margins widen by about this, divided by the number of blasts
_MIN_READINGS_FOR_LOCAL_JUMP = 4
_FIXED_DISTANCE_SD = 0.1  # in logs; monitors whose distances vary less than this are fixed
_MIN_MEAN_READINGS = 4  # per location; with fewer, the records cannot show that monitors are fixed

# The search for the locations that could have the highest bound
_PROBED_DISTANCE_COUNT = 4
_LOG_PROBE_OVERSHOOT = 2  # the nearest probe is this much nearer, in logs, than any record
_CANDIDATES_PER_DISTANCE = 6

# The correction from the median to the mean
_BLASTS_FOR_HALF_THE_CORRECTION = 20  # with fewer blasts, the correction shrinks towards zero
_MAX_RATIO_TO_MEAN = 5.0  # caps the influence of one very high reading
_FISHER_SCORING_STEPS = 6
_MAX_ROWS_FOR_THE_CORRECTION = 5000


@dataclass(frozen=True)
class ShotForecast:
    """The distribution of each row's log reading."""

    log_shots: Floats
    gaussian: Forecast
    """The departure from the prior's law."""
    log_median: Floats
    calibration: Floats
    """The factor by which each row's margin is multiplied."""
    freedom: float
    """The degrees of freedom of the noise variance."""

    def bounds(self, confidences: Floats) -> Floats:
        """The upper bounds on the log reading, as rows × confidences."""
        uncalibrated_margins = margins(self.gaussian, self.freedom, confidences)
        return self.log_median[:, None] + self.calibration[:, None] * uncalibrated_margins


@dataclass(frozen=True)
class Retransformation:
    """The log of mean ÷ median. It changes with the median, since high readings scatter less."""

    medians: Floats
    corrections: Floats
    """The correction at each of `medians`, the lowest and the highest log median on record. It is
    interpolated between those two, and is constant beyond them."""

    @classmethod
    def fit(cls, log_medians: Floats, log_readings: Floats, blast_count: int) -> Self:
        """Fit by quasi-likelihood. High readings weigh more, as they do in a squared error."""
        centred = log_medians - log_medians.mean()
        regressors, coefficients = with_intercept(centred), np.zeros(2)
        weighted_regressors = regressors.T * np.exp(centred) / np.exp(centred).mean()
        information = weighted_regressors @ regressors + np.eye(2)
        for _ in range(_FISHER_SCORING_STEPS):
            ratios = np.exp(log_readings - log_medians - regressors @ coefficients)
            ratios = np.minimum(ratios, _MAX_RATIO_TO_MEAN)
            gradient = weighted_regressors @ (ratios - 1) - coefficients
            coefficients += np.linalg.solve(information, gradient)
        median_range = np.array([log_medians.min(), log_medians.max()])
        shrinkage = blast_count**2 / (blast_count**2 + _BLASTS_FOR_HALF_THE_CORRECTION**2)
        corrections = coefficients[0] + coefficients[1] * (median_range - log_medians.mean())
        return cls(median_range, shrinkage * corrections)


@dataclass(frozen=True)
class SiteModel:
    """The fitted model of one site, which `fit_site_model` returns."""

    scale: LogScale
    shots: Shots
    """The prior's law, and the range of log distance and log charge on record."""
    places: Places
    design: Design
    gaussian: GaussianModel
    calibration: float
    """The factor on the margins that fits the errors of predicting each blast from earlier ones."""
    detailed_calibration: float
    """The same factor, for rows that give the design or the shot's coordinates. It is at least 1,
    since such rows use many terms, which overfit the records and make past errors look small."""
    jump_chances: Floats
    """The chance that the whole site began to read higher at each of `terms.JUMP_AGES` that the
    records reach back to. Empty if the model ignores the order of the blasts."""
    loud_chances: Floats
    """The chance that each location's ground amplifies, so that it reads about double."""
    ground_hides_distance: bool
    """Whether distance hardly varies within a location, so that their effects are confounded."""
    worst_candidates: Ints
    """The indices of the locations that are tried in a search for the highest bound."""
    retransformation: Retransformation
    kinds: Kinds = field(default_factory=Kinds)
    change_count: int = 0
    """How many lasting changes the user has declared."""
    local_jump_chances: Floats = field(default_factory=lambda: np.empty(0))
    """The chance of a recent jump at each of the locations with the most readings, by index."""

    @property
    def blast_variance(self) -> float:
        """The variance that is new in each blast, and is shared by all its readings."""
        noise_terms = (term for term in self.gaussian.terms if term.name == terms.NOISE)
        return sum(term.variance for term in noise_terms if isinstance(term.basis, Linear))

    @property
    def exponents(self) -> tuple[float, float]:
        """The fitted `b` and `a` of `K·distance^−b·charge^a`."""
        b = self.shots.prior.b - self.gaussian.coefficient(terms.SLOPE)
        return b, b * self.shots.prior.scaling + self.gaussian.coefficient(terms.EXPONENT)

    @property
    def has_jumped(self) -> bool:
        """Whether the readings have probably jumped lately, at one location or site-wide."""
        return bool(self.jump_chances.sum() + self.local_jump_chances.max(initial=0) > 0.5)

    def columns(self, rows: pd.DataFrame) -> Columns:
        """The terms' columns for planned rows, apart from those of distance and charge."""
        # A planned row comes after every possible jump, and before no lasting change.
        time_columns = {
            "since": np.ones((len(rows), len(self.jump_chances))),
            "since here": np.ones((len(rows), len(terms.LOCAL_JUMP_AGES))),
            "before": np.zeros((len(rows), self.change_count)),
        }
        inputs = self.places.columns(rows) | self.design.columns(rows) | self.kinds.columns(rows)
        return inputs | time_columns

    def forecast(self, columns: Columns, log_shots: Floats) -> ShotForecast:
        """Forecast the rows as readings of the next blast."""
        max_log_distance, min_log_charge = self.shots.variance_limits
        clipped = log_shots.clip([-np.inf, min_log_charge], [max_log_distance, np.inf])
        columns = columns | self.shots.columns(clipped, columns["usual charges"])
        with one_blas_thread():
            departure = self.gaussian.forecast(columns, ahead=1)
        exponents = np.maximum(self.exponents, MIN_EXPONENT) * [-1, 1]
        log_median = self.shots.prior_log_medians(clipped) + departure.mean
        log_median += (log_shots - clipped) @ exponents  # the straight law, beyond the limits
        calibration = np.where(_is_detailed(columns), self.detailed_calibration, self.calibration)
        return ShotForecast(log_shots, departure, log_median, calibration, self.gaussian.freedom)

    def log_mean(self, forecast: ShotForecast) -> Floats:
        """The log of the mean reading. Drift counts only in proportion to the chance of a jump."""
        effects, correction = forecast.gaussian.effects, self.retransformation
        drift = effects.get(terms.DRIFT, 0) + effects.get(terms.WANDER, 0)
        log_median = forecast.log_median - (1 - self.jump_chances.sum()) * drift
        return log_median + np.interp(log_median, correction.medians, correction.corrections)

    def expected(self, rows: pd.DataFrame) -> Floats:
        """The log of each row's mean reading."""
        starts = range(0, len(rows), ROWS_AT_ONCE)
        chunks = (rows.iloc[start : start + ROWS_AT_ONCE] for start in starts)
        forecasts = (
            self.forecast(self.columns(X), self.scale.log_distance_and_charge(X)) for X in chunks
        )
        return np.concatenate([np.empty(0), *map(self.log_mean, forecasts)])

    def breaks(self, row: pd.DataFrame) -> tuple[Floats, Floats]:
        """Breakpoints in log distance and in log charge. The row's bound has no local maximum
        between two neighbouring breakpoints.
        """
        max_log_distance, min_log_charge = self.shots.variance_limits
        columns = self.design.columns(row)
        # The ends of the range of log charges that is usual for the row's design, if it has one.
        usual_ends = columns["usual charges"][columns["designed"]].ravel()
        usual_ends = usual_ends[usual_ends > min_log_charge]
        log_distances, log_charges = self.shots.grid
        log_charges = np.concatenate([[min_log_charge], log_charges, usual_ends])
        return np.append(log_distances, max_log_distance), np.unique(log_charges)

    def scores(self, records: Records) -> Floats:
        """Each row's standardised error, when the row is predicted from the blasts before it.

        The records are in the order of firing. Rows too old to be scored get NaN.
        """
        log_shots, columns = self.scale.log_distance_and_charge(records.X), self.columns(records.X)
        columns |= self.shots.columns(log_shots, columns["usual charges"])
        columns["since"] = np.zeros_like(columns["since"])  # as if the site had never jumped
        residuals = self.scale.to_log(records.y) - self.shots.prior_log_medians(log_shots)
        observations = Observations(columns, records.times, residuals, records.censoring)
        with one_blas_thread():
            _, (scores,) = kalman_filter(self.gaussian.terms, observations, [columns])
        return scores


def fit_site_model(
    records: Records, scale: LogScale, prior: Prior, ignored_kinds: tuple[str, ...] = ()
) -> SiteModel:
    """Fit every row, following the blasts in time unless the records' `timing` is "none".

    `ignored_kinds` are the columns of kinds of blast that this model leaves out.
    """
    records = records.take(np.argsort(records.times, kind="stable"))
    X, times, is_in_time_order = records.X, records.times, records.timing != "none"
    log_shots, log_readings = scale.log_distance_and_charge(X), scale.to_log(records.y)
    shots = Shots.fit(prior, scale, log_shots, log_readings)
    residuals = log_readings - shots.prior_log_medians(log_shots)
    places, design = Places.fit(scale, X, residuals - residuals.mean()), Design.fit(scale, X, times)
    kinds = Kinds.fit(X[[name for name in scale.kinds if name not in ignored_kinds]])
    X = X.assign(**with_blank_kind(X[list(kinds.names)]))
    columns = places.columns(X) | design.columns(X) | kinds.columns(X)
    columns |= shots.columns(log_shots, columns["usual charges"])
    columns |= _time_columns(times, columns["location"], records.beside[CHANGES_SINCE])
    observations = Observations(columns, times, residuals, records.censoring)
    location_count, location_indices = len(places.names), columns["location"]

    with one_blas_thread():
        model_terms = terms.timeless_terms(shots, design, kinds, observations, location_count)
        if is_in_time_order:
            reading_counts = np.bincount(location_indices[location_indices >= 0])
            is_well_monitored = reading_counts >= _MIN_READINGS_FOR_LOCAL_JUMP
            model_terms += terms.terms_in_time(location_count, int(is_well_monitored.sum()))
        gaussian, scores = GaussianModel.fit(model_terms, observations, _row_versions(columns))
        gaussian, jump_chances = _with_mixture(gaussian, terms.JUMP)
        gaussian, loud_chances = _with_mixture(gaussian, terms.LOCATION)
        gaussian, local_jump_chances = _with_local_jumps(gaussian)
    # Small errors in the commonest kind of blast say little about a rare kind.
    min_calibration = 1.0 if kinds.names else _MIN_CALIBRATION
    detailed_scores, basic_scores = scores[0], scores[-1]
    calibration = calibration_factor(basic_scores, times, min_calibration, _SMALL_SAMPLE_WIDENING)
    detailed_calibration = calibration_factor(detailed_scores, times, 1.0, _SMALL_SAMPLE_WIDENING)
    # `worst_candidates` and `retransformation` are provisional: finding them needs the model.
    model = SiteModel(
        scale,
        shots,
        places,
        design,
        gaussian,
        calibration=calibration,
        detailed_calibration=detailed_calibration,
        jump_chances=jump_chances,
        loud_chances=loud_chances,
        ground_hides_distance=_ground_hides_distance(log_shots[:, 0], columns["location"]),
        worst_candidates=np.arange(-1, location_count),
        retransformation=Retransformation(np.zeros(1), np.zeros(1)),
        kinds=kinds,
        change_count=columns["before"].shape[1],
        local_jump_chances=local_jump_chances,
    )
    if not scale.in_decibels:
        model = replace(model, retransformation=_retransformation(model, replace(records, X=X)))
    return replace(model, worst_candidates=_worst_candidates(model))


def _time_columns(times: Ints, locations: Ints, changes_since: Floats) -> Columns:
    """Indicators of whether each row came after each possible jump of the site (`since`), after
    each possible jump of its location (`since here`), and `before` each lasting change.
    """
    ages, local_ages = terms.JUMP_AGES[times[-1] > terms.JUMP_AGES], terms.LOCAL_JUMP_AGES
    by_location = pd.Series(times).groupby(locations)
    readings_ago = by_location.rank(method="dense", ascending=False).to_numpy()[:, None]
    # A jump before a location's first reading is confounded with the location's own effect.
    has_earlier_reading = by_location.transform("nunique").to_numpy()[:, None] > local_ages
    return {
        "since": (times[-1] - times[:, None] < ages).astype(float),
        "since here": ((readings_ago <= local_ages) & has_earlier_reading).astype(float),
        "before": (changes_since[:, None] > np.arange(changes_since.max())).astype(float),
    }


def _row_versions(rows: Columns) -> list[Columns]:
    """The rows as given and, if that differs, without their design and the shot's coordinates."""
    if not _is_detailed(rows).any():
        return [rows]
    blanks = {"designed": np.zeros_like(rows["designed"]), "shot": rows["shot"] * np.nan}
    return [rows, rows | blanks]


def _is_detailed(rows: Columns) -> Bools:
    """Whether each row gives its design or its shot's coordinates."""
    return rows["designed"] | np.isfinite(rows["shot"]).all(axis=1)


def _with_mixture(gaussian: GaussianModel, name: str) -> tuple[GaussianModel, Floats]:
    """The model under the named term's mixture prior, and the posterior chance that each of the
    term's coefficients is large. A model without that term is unchanged.
    """
    if not gaussian.weight_count(name):
        return gaussian, np.empty(0)
    return gaussian.with_mixture_prior(terms.MIXTURE_PRIORS[name], name)


def _with_local_jumps(gaussian: GaussianModel) -> tuple[GaussianModel, Floats]:
    """The model with a mixture prior for each location's jump, and the chance of each jump."""
    name, age_count = terms.LOCAL_JUMP, len(terms.LOCAL_JUMP_AGES)
    prior = terms.MIXTURE_PRIORS[name]
    chances = []
    for start in range(0, gaussian.weight_count(name), age_count):
        location_slice = slice(start, start + age_count)
        gaussian, chances_by_age = gaussian.with_mixture_prior(prior, name, location_slice)
        chances.append(chances_by_age.sum())
    return gaussian, np.array(chances)


def _retransformation(model: SiteModel, records: Records) -> Retransformation:
    blast_count = int(records.times.max()) + 1
    stride = 1 + len(records) // _MAX_ROWS_FOR_THE_CORRECTION
    records = records.take(np.arange(0, len(records), stride))
    # The model's correction is still zero, so what it expects is the median.
    log_medians, log_readings = model.expected(records.X), model.scale.to_log(records.y)
    # A censored reading (−1 if truly lower, +1 if higher) counts as its median, if possible.
    could_be_median = records.censoring * (log_medians - log_readings) > 0
    imputed = np.where(could_be_median, log_medians, log_readings)
    return Retransformation.fit(log_medians, imputed, blast_count)


def _ground_hides_distance(log_distances: Floats, location_indices: Ints) -> bool:
    """Whether the distance hardly varies within locations that each have several readings."""
    location_means = pd.Series(log_distances).groupby(location_indices).transform("mean")
    deviations = log_distances - location_means
    location_count = location_indices.max() + 1
    has_enough_readings = 0 < _MIN_MEAN_READINGS * location_count <= len(location_indices)
    return bool(has_enough_readings and deviations.std(ddof=0) < _FIXED_DISTANCE_SD)


def _worst_candidates(model: SiteModel) -> Ints:
    """The index −1, for an unmonitored place, and those of the locations that have the highest
    bounds at any of several probed distances. If the locations are few, all of them.
    """
    location_indices, shots = model.worst_candidates, model.shots
    if len(location_indices) <= 2 * _CANDIDATES_PER_DISTANCE:
        return location_indices
    log_nearest, log_farthest = shots.least[0] - _LOG_PROBE_OVERSHOOT, shots.variance_limits[0]
    log_distances = np.linspace(log_nearest, log_farthest, _PROBED_DISTANCE_COUNT)
    middle_log_charge = shots.pivot[1]
    probed_log_distances = log_distances.repeat(len(location_indices))
    probes = np.array([(each, middle_log_charge) for each in probed_log_distances])
    empty_rows = pd.DataFrame(np.nan, range(len(probes)), model.scale.schema.inputs)
    probed_locations = np.tile(location_indices, len(log_distances))
    columns = model.columns(empty_rows) | model.places.at(probed_locations)
    bounds = model.forecast(columns, probes).bounds(confidences=np.array([0.5, 0.95, 0.999]))
    bounds = bounds.reshape(len(log_distances), len(location_indices), -1)
    ranking = np.argsort(-bounds, axis=1)
    return np.union1d(location_indices[ranking[:, :_CANDIDATES_PER_DISTANCE]], [-1])
