"""The site model's four groups of inputs: distance and charge, places, design, and kind of blast.

Each class is fitted on the records, and then turns any rows into the named arrays (`Columns`) that
the module `terms` reads. Stored models hold the arrays' names, so those may not change.
Logarithms are natural. *Loud* means giving high readings.
"""

from dataclasses import dataclass, field
from typing import Self

import numpy as np
import pandas as pd
from scipy.spatial.distance import cdist

from studies.blasting.model.priors import Prior
from studies.blasting.model.scale import LogScale
from wrf.typing import Bools, Floats, Ints
from wrf.uncertainty.domain import in_logs
from wrf.uncertainty.gaussian_terms import Columns
from wrf.uncertainty.least_squares import with_intercept

BLANK = "(blank)"
"""The kind of a blast whose cell is empty, since a sheet may mark only the unusual blasts."""

_INTERCEPT_SD_WITHOUT_UNITS = 5.0  # so wide that the records alone set the law's intercept
_MAX_GRID_NODES = (13, 7)  # along log distance, and along log charge
_NODE_SPACING = 0.1  # the grid's preferred step, in logarithms
_MAX_LOCATIONS = 500
_MAX_CATEGORIES = 40  # the most values of one text input that each get an effect
_SPOT_SIZE = 3.0  # metres; unnamed monitors in one square of this size are one location
_QUIET_RADIUS = 10.0  # metres; a monitor without a known name this near a location counts as it
_LOUD_RADIUS = 50.0  # metres; the same, for a location that reads above the site's average
_EXTRAPOLATED_SHARE = 0.25  # a design input's effect extends by this share of its recorded range
_USUAL_CHARGE_SDS = 3.0  # a design's usual charges are within this many sds of its expected charge


@dataclass(frozen=True)
class Shots:
    """The recorded range of distance and charge, and the prior's law in the records' units.

    An argument `log_shots` has rows of (log distance, log charge).
    """

    prior: Prior
    least: Floats
    most: Floats
    """`least` and `most` are the minimum and maximum (log distance, log charge) on record."""
    pivot: Floats
    """The (log distance, log charge) about which the law is centred."""
    level: float
    """The prior mean of the log reading at the `pivot`."""
    level_sd: float
    """The prior sd of that log reading."""
    nearest_scaled: float
    """The least log scaled distance on record."""
    charge_weight: float = 1.0
    """The weight of log charge, relative to log distance, in how far a shot is extrapolated."""

    @classmethod
    def fit(cls, prior: Prior, scale: LogScale, log_shots: Floats, log_readings: Floats) -> Self:
        """Convert the prior's law to the records' units. Without units, only its slope is used."""
        pivot, scaled_powers = log_shots.mean(axis=0), np.array([1, -prior.scaling])
        level, level_sd = float(log_readings.mean()), _INTERCEPT_SD_WITHOUT_UNITS
        if metric_offsets := scale.to_metric(prior.unit):
            shot_offset, reading_offset = metric_offsets
            # The pivot moves to the prior's typical scaled distance, where `level_sd` applies.
            log_typical = np.log(prior.typical_scaled_distance)
            pivot[0] += log_typical - (pivot + shot_offset) @ scaled_powers
            level = float(np.log(prior.K) - prior.b * log_typical - reading_offset)
            level_sd = prior.level_sd
        least, most = log_shots.min(axis=0), log_shots.max(axis=0)
        nearest_scaled = float((log_shots @ scaled_powers).min())
        return cls(prior, least, most, pivot, level, level_sd, nearest_scaled, prior.scaling)

    @property
    def variance_limits(self) -> Floats:
        """The log distance above which, and the log charge below which, the variance stops growing.

        Each is a factor of e beyond the records.
        """
        return np.array([self.most[0] + 1, self.least[1] - 1])

    @property
    def grid(self) -> list[Floats]:
        """The nodes in log distance and in log charge, between which curves are interpolated."""
        nodes_needed = np.ceil((self.most - self.least) / _NODE_SPACING - 1e-6) + 1
        counts = np.minimum(nodes_needed, _MAX_GRID_NODES).astype(int)
        return list(map(np.linspace, self.least, self.most, counts))

    def overshoot(self, log_shots: Floats) -> Floats:
        """How far, in logs, each shot is nearer, larger or lower in scaled distance than any on
        record: the greatest of the three, or 0.
        """
        nearer, larger = self.least[0] - log_shots[:, 0], log_shots[:, 1] - self.most[1]
        nearer_scaled = self.nearest_scaled - log_shots @ [1, -self.prior.scaling]
        return np.max([nearer, larger, nearer_scaled], axis=0).clip(min=0)

    def regressors(self, log_shots: Floats) -> Floats:
        """Rows × (log scaled distance, log charge), measured from the pivot."""
        return (log_shots - self.pivot) @ np.array([[1, 0], [-self.prior.scaling, 1]])

    def prior_log_medians(self, log_shots: Floats) -> Floats:
        """The median log readings that the prior's law gives."""
        return self.level - self.prior.b * self.regressors(log_shots)[:, 0]

    def columns(self, log_shots: Floats, usual_charges: Floats) -> Columns:
        """The columns that depend on distance and charge.

        `one` is the intercept, and `size` is `log_shots` itself. `far` runs from 0 at the nearest
        recorded distance to at most 1 at the farthest, and `near` is 1 − `far`. `beyond` is how far
        a shot is outside the recorded ranges. `usual size` is an intercept and the centred shot,
        clipped to the recorded ranges and to `usual_charges`, which is the (low, high) log charge
        of each row's design.
        """
        clipped = log_shots.clip(self.least, self.most)
        far = (clipped[:, 0] - self.least[0]) / max(self.most[0] - self.least[0], 1)
        log_scaled_distance, log_charge = self.regressors(log_shots).T
        beyond = np.linalg.norm((log_shots - clipped) * [1, self.charge_weight], axis=1)
        clipped[:, 1] = clipped[:, 1].clip(*usual_charges.T)
        return {
            "one": np.ones(len(log_shots)),
            "scaled distance": log_scaled_distance,
            "charge": log_charge,
            "size": log_shots,
            "near": 1 - far,
            "far": far,
            "beyond": beyond,
            "usual size": with_intercept(clipped - (self.least + self.most) / 2),
        }


@dataclass(frozen=True)
class Places:
    """The monitored locations, and coordinates in metres from an `origin`.

    A location is a name or, if the sheet gives none, the spot where a monitor stood. Its index is
    its position in `names`, and index −1 is a place that was never monitored.
    """

    scale: LogScale
    origin: Floats
    names: list[str]
    """The location with the most readings comes first."""
    spots: Floats
    """The (east, north) of each location's last fitted row that has coordinates; or NaN."""
    reaches: Floats
    """Each location's radius in metres. A monitor with no known name inside that radius counts as
    the location. The radius is larger where readings are high, which is the cautious choice."""
    readings: Ints | None = None
    """How many readings each location has, if they were counted."""

    @classmethod
    def fit(cls, scale: LogScale, X: pd.DataFrame, residuals: Floats) -> Self:
        """Of over `_MAX_LOCATIONS` locations, keep those with the highest mean residual."""
        points = np.vstack([scale.points(X, place) for place in ("shot", "monitor")])
        points = points[np.isfinite(points[:, 0])]
        origin = np.median(points, axis=0).round() if len(points) else np.zeros(2)
        if not scale.has_places:
            return cls(scale, origin, [], np.empty((0, 2)), np.empty(0))
        monitors = scale.points(X, "monitor") - origin
        table = pd.DataFrame(monitors, columns=["east", "north"]).assign(residual=residuals)
        by_name = table.groupby(_location_names(scale, X, monitors), sort=False)
        counts = by_name.size()
        # The 2 shrinks the mean residual of a location with few readings towards zero.
        shrunk_means = by_name["residual"].sum() / (counts + 2)
        loudest_names = shrunk_means.nlargest(_MAX_LOCATIONS).index
        counts = counts[counts.index.isin(loudest_names)]
        names = counts.sort_values(ascending=False, kind="stable").index
        spots = by_name[["east", "north"]].last().loc[names].to_numpy()
        radii = np.where(by_name["residual"].mean()[names] > 0, _LOUD_RADIUS, _QUIET_RADIUS)
        return cls(scale, origin, list(names), spots, radii, counts[names].to_numpy())

    def columns(self, X: pd.DataFrame) -> Columns:
        """The `location`'s index, and the coordinates of the `shot` and of the `monitor`."""
        monitors = self.scale.points(X, "monitor") - self.origin
        indices = pd.Index(self.names, object).get_indexer(_location_names(self.scale, X, monitors))
        has_coordinates = np.isfinite(monitors[:, 0])
        is_unmatched = (indices < 0) & has_coordinates
        if self.names and is_unmatched.any():
            distances = cdist(monitors[is_unmatched], self.spots)
            is_within = distances <= self.reaches
            radius_fractions = np.where(is_within, distances / self.reaches, np.inf)
            is_near_none = ~is_within.any(axis=1)
            indices[is_unmatched] = np.where(is_near_none, -1, radius_fractions.argmin(axis=1))
        return {
            "location": indices,
            "monitor": np.where(has_coordinates[:, None], monitors, self.at(indices)["monitor"]),
            "shot": self.scale.points(X, "shot") - self.origin,
        }

    def at(self, indices: Ints) -> Columns:
        """The columns of rows that are at these locations."""
        return {"location": indices, "monitor": np.vstack([self.spots, [np.nan, np.nan]])[indices]}


@dataclass(frozen=True)
class Design:
    """Every input but distance, charge, place and kind of blast, with the numbers standardised.

    Each design has a range of usual charges, found by regressing the charge on the design. Outside
    that range the design's effect is held constant, so more charge acts through the law alone.
    """

    numbers: list[str]
    """The names of the numeric inputs."""
    categories: dict[str, list[str]]
    """Each text input → its commonest values."""
    is_logged: Bools
    """Whether each numeric input is always positive, and so is taken in logarithms."""
    mean: Floats
    sd: Floats
    """`mean` and `sd` standardise each numeric input, after any logarithm."""
    limits: Floats
    """The lowest and the highest standardised value, to which each numeric input is clipped."""
    charge_line: Floats
    """The coefficients of the line that gives the log charge from the standardised numbers."""
    charge_sd: float
    """The sd of the log charge about that line."""
    varies_within_blast: Bools
    """Whether each numeric input differs between the readings of most blasts."""

    @classmethod
    def fit(cls, scale: LogScale, X: pd.DataFrame, blast_indices: Ints) -> Self:
        varying_inputs = [name for name in scale.design if X[name].nunique() > 1]
        numeric_inputs = [name for name in varying_inputs if name not in scale.schema.text_inputs]
        text_inputs = [name for name in varying_inputs if name not in numeric_inputs]
        counts = {name: X[name].value_counts() for name in text_inputs}
        categories = {name: list(counts[name].index[:_MAX_CATEGORIES]) for name in text_inputs}
        values = X[numeric_inputs].to_numpy(dtype=float)
        is_logged = ~(values <= 0).any(axis=0)
        values = in_logs(values, is_logged)
        mean, sd = np.nanmean(values, axis=0), np.nanstd(values, axis=0)
        values = (values - mean) / sd
        low, high = np.nanmin(values, axis=0), np.nanmax(values, axis=0)
        extension = _EXTRAPOLATED_SHARE * (high - low)
        limits = np.array([low - extension, high + extension])
        regressors = with_intercept(np.nan_to_num(values))
        _, log_charges = scale.log_distance_and_charge(X).T
        ridge = np.diag(np.append(0, np.ones(len(numeric_inputs))))
        charge_line = np.linalg.solve(regressors.T @ regressors + ridge, regressors.T @ log_charges)
        charge_sd = float(np.std(log_charges - regressors @ charge_line))
        has_several_values = X[numeric_inputs].groupby(blast_indices).nunique() > 1
        varies_within_blast = has_several_values.mean().to_numpy() > 0.5
        return cls(
            numeric_inputs,
            categories,
            is_logged,
            mean,
            sd,
            limits,
            charge_line,
            charge_sd,
            varies_within_blast,
        )

    @property
    def inputs(self) -> list[str]:
        return [*self.numbers, *self.categories]

    def columns(self, X: pd.DataFrame) -> Columns:
        """`design N` is the Nth input, and `designed` says whether a row gives any design input.
        `design` holds all the numeric inputs together, and only models stored in format 2 read it.
        `usual charges` is the lowest and the highest log charge that is usual for the design.
        """
        values = in_logs(X[self.numbers].to_numpy(dtype=float), self.is_logged)
        values = np.nan_to_num(((values - self.mean) / self.sd).clip(*self.limits))
        codes = [pd.Index(self.categories[name]).get_indexer(X[name]) for name in self.categories]
        per_input = [*values.T[:, :, None], *codes]
        expected_log_charge = with_intercept(values) @ self.charge_line
        half_width = _USUAL_CHARGE_SDS * self.charge_sd
        return {
            **{f"design {index}": column for index, column in enumerate(per_input)},
            "design": values,
            "designed": X[self.inputs].notna().to_numpy(dtype=bool).any(axis=1),
            "usual charges": np.add.outer(expected_log_charge, [-half_width, half_width]),
        }


@dataclass(frozen=True)
class Kinds:
    """Kinds of blast, such as presplit and production, each with its own mean log reading."""

    names: dict[str, list[str | float]] = field(default_factory=dict)
    """Each column of the sheet → the kinds in it."""

    @classmethod
    def fit(cls, X: pd.DataFrame) -> Self:
        columns = with_blank_kind(X)
        return cls({name: sorted(set(cells), key=str) for name, cells in columns.items()})

    @property
    def keys(self) -> dict[str, str]:
        """Each column of the sheet → its name among the terms' columns."""
        return {name: f"kind {index}" for index, name in enumerate(self.names)}

    def columns(self, X: pd.DataFrame) -> Columns:
        """The index of each row's kinds. One that is not given, or was never recorded, is −1."""
        return {
            key: pd.Index(self.names[name], object).get_indexer(X[name].astype(object))
            for name, key in self.keys.items()
        }


def with_blank_kind(X: pd.DataFrame) -> dict[str, pd.Series]:
    """The columns, with `BLANK` in their empty cells."""
    return {name: X[name].astype(object).where(X[name].notna(), BLANK) for name in X.columns}


def _location_names(scale: LogScale, X: pd.DataFrame, monitors: Floats) -> np.ndarray:
    """Each row's location name or, if the sheet has none, the grid square of its monitor."""
    if scale.location:
        return X[scale.location].to_numpy(dtype=object)
    names = np.full(len(X), np.nan, dtype=object)
    has_coordinates = np.isfinite(monitors).all(axis=1)
    squares = (monitors[has_coordinates] / _SPOT_SIZE).round().astype(int)
    names[has_coordinates] = [f"{east} {north}" for east, north in squares.tolist()]
    return names
