"""The blasting studies' own steps of reading."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from studies.blasting.reading.coordinates import with_distance, with_monitors
from studies.blasting.reading.frequency_column import read_frequencies
from studies.blasting.reading.holes import with_charge_per_delay
from studies.blasting.reading.instruments import names_an_instrument, refuse_a_waveform
from studies.blasting.reading.monitor_columns import unfold_monitors
from studies.blasting.reading.physics import impossible_readings, require_decibels_stated
from studies.blasting.reading.triggers import trigger_levels
from studies.findings import Finding
from studies.records.layout import Role, mentions
from studies.records.roles import heading_of
from studies.records.rules import Fault, Results, Rules, Sheet, Unfolded
from studies.records.values import unit_of
from wrf.data.arrays import Floats
from wrf.tables.table import Column, Table

_A_SETTING = r"alert|alarm|warning|action|target|goal|range|background|ambient"


@dataclass(frozen=True)
class BlastRules(Rules):
    """Distances follow from coordinates, readings obey physics, and instruments have triggers."""

    vibration: Role
    overpressure: Role
    distance: Role
    location: Role
    charge: Role
    holes_per_delay: Role
    places: Mapping[str, Floats] = field(default_factory=dict)
    """Where monitors of these names stand, in `grid_unit`, for a sheet that does not say."""
    grid_unit: str | None = None

    def check(self, table: Table) -> None:
        refuse_a_waveform(table)

    def unfold(self, table: Table, target: str | None, named: Mapping[str, str]) -> Unfolded:
        if self.distance.name in named or target in table.columns:
            return Unfolded(table)
        readings = (self.vibration, self.overpressure)
        return unfold_monitors(table, self.distance, self.location, readings)

    def complete(self, sheet: Sheet, model_units: Mapping[str, str]) -> Sheet:
        sheet = with_charge_per_delay(sheet, self.charge, self.holes_per_delay)
        sheet = with_monitors(sheet, self.places, self.grid_unit)
        return with_distance(sheet, model_units)

    def tells_apart(self, own: Column, other: Column) -> bool:
        return mentions(heading_of(other).words, _A_SETTING)

    def screen(self, sheet: Sheet, results: Results) -> tuple[dict[int, Fault], list[Finding]]:
        require_decibels_stated(results, self.overpressure)
        return impossible_readings(sheet, results)

    def floors(self, sheet: Sheet, results: Results) -> Floats:
        return trigger_levels(sheet, results)

    def beside(self, table: Table) -> dict[str, Floats]:
        frequencies, _ = read_frequencies(table)
        return {} if frequencies is None else {"frequency": frequencies}

    def why_not_an_input(self, column: Column, table: Table) -> str | None:
        if names_an_instrument(column):
            return "an instrument's number"
        return "a running number" if _numbers_the_blasts(column) else None


def _numbers_the_blasts(column: Column) -> bool:
    """Whether it counts up in ones, with each number on a few rows."""
    steps = np.diff(column.numbers)
    return bool(not unit_of(column) and np.isin(steps, (0, 1)).all() and steps.sum() >= 7)
