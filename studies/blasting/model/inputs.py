"""Distance and charge as the terms see them, and the law that is expected before any rows."""

from dataclasses import dataclass, field
from typing import Self

import numpy as np
import pandas as pd
from scipy.spatial.distance import cdist

from studies.blasting.model.priors import Prior
from studies.blasting.model.scale import LogScale
from wrf.typing import Floats, Ints
from wrf.uncertainty.gaussian_terms import Columns

# JOINED shots: Distance and charge as the terms see them, and the law that is expected before any rows.

_LEVEL_DOUBT_WITHOUT_UNITS = 5.0
_NODES, _NODE_SPACING = (13, 7), 0.1
_FARTHER, _SMALLER = 1.0, 1.0
"""In logs. A shot that much farther off or smaller than any is not made any more uncertain."""


@dataclass(frozen=True)
class Shots:
    """Its arguments, `shots`, are rows of (log distance, log charge) in the records' units."""

    prior: Prior
    least: Floats
    most: Floats
    pivot: Floats
    """The shot at which the law's level is stated."""
    level: float
    level_doubt: float
    nearest_scaled: float
    """The least log scaled distance on record."""
    charge_in_beyond: float = 1.0
    """What a step past the recorded charges counts for, beside one past the distances."""

    @classmethod
    def fit(cls, prior: Prior, scale: LogScale, shots: Floats, levels: Floats) -> Self:
        """Where the records state no units, the prior gives only its slope."""
        pivot, powers = shots.mean(axis=0), np.array([1, -prior.scaling])
        level, doubt = float(levels.mean()), _LEVEL_DOUBT_WITHOUT_UNITS
        if metric := scale.to_metric(prior.unit):
            shot_shift, level_shift = metric
            typical = np.log(prior.typical_scaled_distance)
            pivot[0] += typical - (pivot + shot_shift) @ powers
            level = float(np.log(prior.K) - prior.b * typical - level_shift)
            doubt = prior.level_doubt
        least, most = shots.min(axis=0), shots.max(axis=0)
        nearest = float((shots @ powers).min())
        return cls(prior, least, most, pivot, level, doubt, nearest, prior.scaling)

    @property
    def outermost(self) -> Floats:
        """The farthest distance and the smallest charge that the terms are asked about."""
        return np.array([self.most[0] + _FARTHER, self.least[1] - _SMALLER])

    @property
    def grid(self) -> list[Floats]:
        """The distances and the charges between which bends are drawn straight."""
        counts = np.minimum(np.ceil((self.most - self.least) / _NODE_SPACING - 1e-6) + 1, _NODES)
        return list(map(np.linspace, self.least, self.most, counts.astype(int)))

    def within_reach(self, shots: Floats) -> Floats:
        farthest, smallest = self.outermost
        return shots.clip([-np.inf, smallest], [farthest, np.inf])

    def overshoot(self, shots: Floats) -> Floats:
        """How far, in logs, shots are nearer or larger than any on record."""
        scaled = shots @ [1, -self.prior.scaling]
        past = [
            self.least[0] - shots[:, 0],
            shots[:, 1] - self.most[1],
            self.nearest_scaled - scaled,
        ]
        return np.max(past, axis=0).clip(min=0)

    def law_terms(self, shots: Floats) -> Floats:
        """Rows × (scaled distance, charge), from the pivot."""
        return (shots - self.pivot) @ np.array([[1, 0], [-self.prior.scaling, 1]])

    def expected(self, shots: Floats) -> Floats:
        return self.level - self.prior.b * self.law_terms(shots)[:, 0]

    def columns(self, shots: Floats, usual_charges: Floats) -> Columns:
        inside = shots.clip(self.least, self.most)
        far = (inside[:, 0] - self.least[0]) / max(self.most[0] - self.least[0], 1)
        ones, (scaled, charge) = np.ones(len(shots)), self.law_terms(shots).T
        beyond = np.linalg.norm((shots - inside) * [1, self.charge_in_beyond], axis=1)
        inside[:, 1] = inside[:, 1].clip(*usual_charges.T)
        return {
            "one": ones,
            "scaled distance": scaled,
            "charge": charge,
            "size": shots,
            "near": 1 - far,
            "far": far,
            "beyond": beyond,
            "usual size": np.column_stack([ones, inside - (self.least + self.most) / 2]),
        }


# JOINED places: Where shots and monitors are: the monitored locations, and coordinates in metres.

_MOST_LOCATIONS = 500
_SAME_SPOT, _SAME_GROUND, _LOUD_GROUND = 3.0, 10.0, 50.0  # metres


@dataclass(frozen=True)
class Places:
    """A location is a name or, where the sheet gives none, the spot that a monitor stood on."""

    scale: LogScale
    origin: Floats
    names: list[str]
    """Those with a level of their own, the most read first."""
    spots: Floats
    """Where each was last monitored; NaN without coordinates."""
    reaches: Floats
    """How near to each an unnamed monitor shares its ground: farther, if that ground is loud."""
    readings: Ints | None = None
    """How many each has. A model of format 2 did not count them."""

    @classmethod
    def fit(cls, scale: LogScale, X: pd.DataFrame, residuals: Floats) -> Self:
        """`X` is in the order of firing. Of too many locations, the loudest are kept apart."""
        points = np.vstack([scale.points(X, place) for place in ("shot", "monitor")])
        points = points[np.isfinite(points[:, 0])]
        origin = np.median(points, axis=0).round() if len(points) else np.zeros(2)
        if not (scale.location or scale.coordinates("monitor")):
            return cls(scale, origin, [], np.empty((0, 2)), np.empty(0))
        monitors = scale.points(X, "monitor") - origin
        table = pd.DataFrame(
            {"residual": residuals, "east": monitors[:, 0], "north": monitors[:, 1]}
        )
        by_name = table.groupby(_names(scale, X, monitors), sort=False)
        counts = by_name.size()
        loudest = (by_name["residual"].sum() / (counts + 2)).nlargest(_MOST_LOCATIONS).index
        names = counts[counts.index.isin(loudest)].sort_values(ascending=False, kind="stable").index
        spots = by_name[["east", "north"]].last().loc[names].to_numpy()
        reaches = np.where(by_name["residual"].mean()[names] > 0, _LOUD_GROUND, _SAME_GROUND)
        return cls(scale, origin, list(names), spots, reaches, counts[names].to_numpy())

    def columns(self, X: pd.DataFrame) -> Columns:
        """`location`, `shot` and `monitor`. A known location needs no coordinates."""
        monitors = self.scale.points(X, "monitor") - self.origin
        numbers = {name: label for label, name in enumerate(self.names)}
        labels = np.array([numbers.get(name, -1) for name in _names(self.scale, X, monitors)], int)
        given = np.isfinite(monitors[:, 0])
        if self.names and (unnamed := (labels < 0) & given).any():
            labels[unnamed] = self._neighbours(monitors[unnamed])
        placed = self.at(labels)
        placed["monitor"] = np.where(given[:, None], monitors, placed["monitor"])
        return placed | {"shot": self.scale.points(X, "shot") - self.origin}

    def _neighbours(self, monitors: Floats) -> Ints:
        """The location whose ground each monitor shares, or −1."""
        shares = np.nan_to_num(cdist(monitors, self.spots) / self.reaches, nan=np.inf)
        return np.where(shares.min(axis=1) <= 1, shares.argmin(axis=1), -1)

    def at(self, labels: Ints) -> Columns:
        """The columns of these locations. Label −1 is one that was never monitored."""
        return {"location": labels, "monitor": np.vstack([self.spots, [np.nan, np.nan]])[labels]}

    def readings_at(self, labels: Ints) -> Floats:
        """How many there are at each of these locations; NaN if that is not known."""
        if self.readings is None:
            return np.full(len(labels), np.nan)
        return np.append(self.readings, 0.0)[labels]


def _names(scale: LogScale, X: pd.DataFrame, monitors: Floats) -> np.ndarray:
    if scale.location:
        return X[scale.location].to_numpy(dtype=object)
    names = np.full(len(X), np.nan, dtype=object)
    given = np.isfinite(monitors).all(axis=1)
    cells = (monitors[given] / _SAME_SPOT).round().astype(int)
    names[given] = [f"{east} {north}" for east, north in cells.tolist()]
    return names


# JOINED design: The blast's design: every input but distance, charge and place, in standard form.

_REACH = 0.25
"""How far past its range an input is followed, as a share of that range."""
_PLAUSIBLE = 3.0  # standard deviations of the charge, given the design
_MOST_LEVELS = 40


@dataclass(frozen=True)
class Design:
    """A design goes with a range of charges. Beyond it, the charge acts by the site's law alone."""

    numbers: list[str]
    levels: dict[str, list[str]]
    logged: np.ndarray
    centre: Floats
    spread: Floats
    limits: Floats
    """The lowest and the highest standard value of each number."""
    usual_charge: Floats
    """The line that gives the log charge from the standard values."""
    charge_scatter: float
    by_reading: np.ndarray
    """Which numbers differ between the readings of most blasts."""

    @classmethod
    def fit(cls, scale: LogScale, X: pd.DataFrame, blasts: Ints) -> Self:
        varied = [name for name in scale.design if X[name].nunique() > 1]
        numbers = [name for name in varied if name not in scale.schema.text_inputs]
        levels = {
            name: list(X[name].value_counts().index[:_MOST_LEVELS])
            for name in varied
            if name not in numbers
        }
        values = X[numbers].to_numpy(dtype=float)
        logged = ~(values <= 0).any(axis=0)
        values = _in_logs(values, logged)
        centre, spread = np.nanmean(values, axis=0), np.nanstd(values, axis=0)
        values = (values - centre) / spread
        low, high = np.nanmin(values, axis=0), np.nanmax(values, axis=0)
        limits = np.array([low - _REACH * (high - low), high + _REACH * (high - low)])
        inputs, charges = _with_ones(values), scale.shots(X)[:, 1]
        ridge = np.diag(np.append(0, np.ones(len(numbers))))
        line = np.linalg.solve(inputs.T @ inputs + ridge, inputs.T @ charges)
        scatter = float(np.std(charges - inputs @ line))
        by_reading = (X[numbers].groupby(blasts).nunique() > 1).mean().to_numpy() > 0.5
        return cls(numbers, levels, logged, centre, spread, limits, line, scatter, by_reading)

    @property
    def inputs(self) -> list[str]:
        return [*self.numbers, *self.levels]

    def columns(self, X: pd.DataFrame) -> Columns:
        """`design` holds all the numbers, and `design N` the Nth input alone."""
        values = _in_logs(X[self.numbers].to_numpy(dtype=float), self.logged)
        values = ((values - self.centre) / self.spread).clip(*self.limits)
        labels = [pd.Index(known).get_indexer(X[name]) for name, known in self.levels.items()]
        each = [*np.nan_to_num(values.T[:, :, None]), *labels]
        usual = _with_ones(values) @ self.usual_charge
        return {
            **{f"design {index}": column for index, column in enumerate(each)},
            "design": np.nan_to_num(values),
            "designed": X[self.inputs].notna().to_numpy(dtype=bool).any(axis=1),
            "usual charges": np.add.outer(
                usual, _PLAUSIBLE * self.charge_scatter * np.array([-1, 1])
            ),
        }


def _in_logs(values: Floats, logged: np.ndarray) -> Floats:
    return np.where(logged, np.log(np.maximum(values, 1e-300)), values)


def _with_ones(values: Floats) -> Floats:
    return np.column_stack([np.ones(len(values)), np.nan_to_num(values)])


# JOINED kinds: Kinds of blast, such as presplit and production, each with a level of its own.

BLANK = "(blank)"
"""A sheet may mark only the unusual blasts, so the unmarked ones are a kind too."""


@dataclass(frozen=True)
class Kinds:
    names: dict[str, list[str | float]] = field(default_factory=dict)
    """Column → the kinds that it has."""

    @classmethod
    def fit(cls, X: pd.DataFrame) -> Self:
        """Of every column of `X`."""
        return cls({name: sorted(set(cells), key=str) for name, cells in marked(X).items()})

    @property
    def keys(self) -> dict[str, str]:
        """Column → its name among the terms' columns."""
        return {name: f"kind {index}" for index, name in enumerate(self.names)}

    def columns(self, X: pd.DataFrame) -> Columns:
        """Each row's labels. One that is not given, or was never recorded, is −1."""
        return {
            key: pd.Index(self.names[name], object).get_indexer(X[name].astype(object))
            for name, key in self.keys.items()
        }


def marked(X: pd.DataFrame) -> dict[str, pd.Series]:
    """Columns of recorded kinds, with `BLANK` in their empty cells."""
    return {name: X[name].astype(object).where(X[name].notna(), BLANK) for name in X.columns}
