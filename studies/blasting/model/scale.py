"""A site's columns by their role, and their conversion to logarithms and to metric units.

A role is what a column means, such as `distance` or `charge`. In logarithms the site laws are
straight lines. The roles `shot_level` and `monitor_level` are elevations. An argument `place` is
"shot" or "monitor".
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from studies.answers.amounts import in_unit_of
from studies.blasting.reading.headings import OVERPRESSURE, is_of_airblast
from studies.records.columns import read_heading
from studies.records.records import Schema
from studies.records.units import convert, kind_of
from wrf.typing import Floats

_LOG_PER_DECIBEL = np.log(10) / 20
_PASCALS_AT_0_DB = 2e-5


@dataclass(frozen=True)
class LogScale:
    """Takes a table's columns to logarithms and back. Decibels need only be rescaled."""

    schema: Schema
    kinds: tuple[str, ...] = ()
    """The columns that give the kind of blast, such as presplit. They are not in `design`."""
    unconfirmed: tuple[str, ...] = ()
    """The `kinds` that neither their heading nor the user confirms as known before the shot."""

    @property
    def distance(self) -> str:
        return self.schema.roles["distance"]

    @property
    def charge(self) -> str:
        return self.schema.roles["charge"]

    @property
    def location(self) -> str | None:
        column = self.schema.roles.get("location")
        return column if column in self.schema.inputs else None

    @property
    def in_decibels(self) -> bool:
        return self.schema.units.get(self.schema.target, "").lower().startswith("db")

    @property
    def is_airblast(self) -> bool:
        if unit := self.schema.units.get(self.schema.target):
            return is_of_airblast(unit)
        # Without a unit, the target's heading decides. A heading that does not match has no rank.
        return read_heading(self.schema.target).rank(OVERPRESSURE) is not None

    @property
    def quantity(self) -> str:
        return "airblast" if self.is_airblast else "vibration"

    @property
    def other_quantity(self) -> str:
        """Whichever of vibration and airblast the target is not."""
        return "vibration" if self.is_airblast else "airblast"

    @property
    def metres_per_distance(self) -> float:
        """The metres in one unit of the distance column; 1 if the column states no unit."""
        return self._metres_per_unit(self.distance)

    @property
    def kilograms_per_charge(self) -> float:
        """The kilograms in one unit of the charge column; 1 if the column states no unit."""
        return self._unit_factor(self.charge, "kg") or 1.0

    @property
    def design(self) -> list[str]:
        """The inputs that describe the blast, other than its charge, its kind and its place."""
        excluded = {*self.schema.roles.values(), *self.schema.derived, *self.kinds}
        return [column for column in self.schema.inputs if column not in excluded]

    def to_metric(self, unit: str) -> tuple[Floats, float] | None:
        """The offsets that convert (log distance, log charge) to metres and kilograms, and a log
        reading to `unit`. None unless the records state all three units.
        """
        shot_factors = [self._unit_factor(self.distance, "m"), self._unit_factor(self.charge, "kg")]
        reading_factor = self._unit_factor(self.schema.target, unit)
        if self.in_decibels and kind_of(unit) == "pressure":
            reading_factor = convert(_PASCALS_AT_0_DB, "Pa", unit)
        if reading_factor is None or None in shot_factors:
            return None
        return np.log(np.array(shot_factors)), float(np.log(reading_factor))

    @property
    def has_places(self) -> bool:
        """Whether the records say where each reading was taken."""
        return bool(self.location or self.coordinates("monitor"))

    def coordinates(self, place: str) -> list[str]:
        """The columns of the easting and the northing of the `shot` or the `monitor`, or none."""
        roles = [f"{place}_{axis}" for axis in ("easting", "northing")]
        columns = [self.schema.roles[role] for role in roles if role in self.schema.roles]
        return columns if len(columns) == 2 else []

    def points(self, X: pd.DataFrame, place: str) -> Floats:
        """Rows × (east, north) of the `shot` or the `monitor`, in metres; NaN if not given."""
        if not (columns := self.coordinates(place)):
            return np.full((len(X), 2), np.nan)
        factors = [self._metres_per_unit(column) for column in columns]
        points = X[columns].to_numpy(dtype=float) * factors
        return np.where(np.isnan(points).any(axis=1, keepdims=True), np.nan, points)

    def heights(self, X: pd.DataFrame, role: str) -> Floats:
        """The `shot_level`, `monitor_level` or `shot_depth` in metres; NaN if not given."""
        if not (column := self.schema.roles.get(role)):
            return np.full(len(X), np.nan)
        # A height that states no unit takes the unit of the coordinates, or else of the distance.
        fallback_column = [*self.coordinates("shot"), self.distance][0]
        factor = self._unit_factor(column, "m") or self._metres_per_unit(fallback_column)
        return X[column].to_numpy(dtype=float) * factor

    def placed(self, X: pd.DataFrame, place: str, points: Floats) -> pd.DataFrame:
        """The rows with the `shot` or the `monitor` at `points`, if it has coordinate columns."""
        coordinates = zip(self.coordinates(place), points.T, strict=False)
        columns = {name: metres / self._metres_per_unit(name) for name, metres in coordinates}
        return X.assign(**columns)

    def locations(self, X: pd.DataFrame) -> pd.Series:
        """Each row's location; NaN if it names none."""
        return X[self.location] if self.location else pd.Series(np.nan, X.index, dtype=object)

    def _metres_per_unit(self, column: str) -> float:
        return self._unit_factor(column, "m") or 1.0

    def _unit_factor(self, column: str, unit: str) -> float | None:
        """The factor from the column's unit to `unit`; None if there is no such conversion."""
        column_unit = self.schema.units.get(column)
        if column_unit and kind_of(column_unit) == kind_of(unit):
            return convert(1.0, column_unit, unit)
        return None

    def log_distance_and_charge(self, X: pd.DataFrame) -> Floats:
        """Rows × (log distance, log charge)."""
        return np.log(np.column_stack([X[self.distance], X[self.charge]]).astype(float))

    def moved(self, X: pd.DataFrame, log_shots: Floats) -> pd.DataFrame:
        """The same rows, with these (log distance, log charge)."""
        distances, charges = np.exp(log_shots).T
        return X.assign(**{self.distance: distances, self.charge: charges})

    def converted(self, readings: Floats, unit: str) -> Floats:
        """Readings converted from `unit` to the records' unit, even between dB and pressure."""
        target_unit = self.schema.units.get(self.schema.target)
        if target_unit == "dB" and kind_of(unit) == "pressure":
            return np.log(convert(readings, unit, "Pa") / _PASCALS_AT_0_DB) / _LOG_PER_DECIBEL
        if target_unit and unit == "dB" and kind_of(target_unit) == "pressure":
            pascals = _PASCALS_AT_0_DB * np.exp(readings * _LOG_PER_DECIBEL)
            return convert(pascals, "Pa", target_unit)
        return readings * in_unit_of(self.schema.target, self.schema, 1.0, unit)

    def to_log(self, readings: Floats) -> Floats:
        """The natural logs of readings in the records' unit; for dB, of the pressure ratio."""
        if self.in_decibels:
            return readings * _LOG_PER_DECIBEL
        return np.log(np.maximum(readings, 1e-12))  # the floor keeps a reading of 0 finite

    def from_log(self, log_readings: Floats) -> Floats:
        """Readings in the records' unit, from their logarithms."""
        return log_readings / _LOG_PER_DECIBEL if self.in_decibels else np.exp(log_readings)
