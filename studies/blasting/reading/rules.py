"""The blasting studies' own steps of reading."""

from collections.abc import Mapping

from studies.blasting.reading.coordinates import with_distance
from studies.blasting.reading.physics import impossible_readings
from studies.blasting.reading.triggers import trigger_levels
from studies.records.rules import Results, Rules, Sheet
from wrf.data.arrays import Floats


class BlastRules(Rules):
    """Distances follow from coordinates, readings obey physics, and instruments have triggers."""

    def complete(self, sheet: Sheet, model_units: Mapping[str, str]) -> Sheet:
        return with_distance(sheet, model_units)

    def screen(self, sheet: Sheet, results: Results) -> tuple[dict[int, str], list[str]]:
        return impossible_readings(sheet, results)

    def floors(self, sheet: Sheet, results: Results) -> Floats:
        return trigger_levels(sheet, results)
