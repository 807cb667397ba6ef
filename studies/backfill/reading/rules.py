"""The backfill study's own steps of reading."""

from collections.abc import Mapping
from dataclasses import dataclass

from studies.backfill.reading.curing import with_age
from studies.records.layout import Role
from studies.records.rules import Rules, Sheet


@dataclass(frozen=True)
class LabRules(Rules):
    """Ages follow from dates."""

    age: Role

    def complete(self, sheet: Sheet, model_units: Mapping[str, str]) -> Sheet:
        return with_age(sheet, self.age)
