"""The backfill study's own steps of reading."""

from collections.abc import Mapping
from dataclasses import dataclass

from studies.backfill.reading.curing import with_age
from studies.backfill.reading.wide import unfold
from studies.records.layout import Role
from studies.records.rules import Rules, Sheet, Unfolded
from wrf.tables.table import Table


@dataclass(frozen=True)
class LabRules(Rules):
    """Wide sheets stand for long ones, and ages follow from dates."""

    strength: Role
    age: Role

    def unfold(self, table: Table, target: str | None, named: Mapping[str, str]) -> Unfolded:
        return unfold(table, self.strength, self.age, target, named)

    def complete(self, sheet: Sheet, model_units: Mapping[str, str]) -> Sheet:
        return with_age(sheet, self.age)
