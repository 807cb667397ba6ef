"""The backfill study's own steps of reading."""

from collections.abc import Mapping
from dataclasses import dataclass

from studies.backfill.reading.curing import casting_dates, with_age
from studies.backfill.reading.wide import unfold
from studies.records.layout import Role, mentions
from studies.records.roles import heading_of
from studies.records.rules import Dates, Results, Rules, Sheet, Unfolded
from wrf.errors import InputError
from wrf.tables.table import Column, Table

_BOOKKEEPING = (
    r"^(town|city|county|region|address|job|project|client|customer|contractor|order|invoice|truck"
    r"|driver|inspector|shift|ciudad|obra|proyecto|projeto|cliente|contratista|cidade|ville|chantier"
    r"|projet|stadt|baustelle|projekt|auftrag\w*|kunde|cantiere|объект|заказчик|工程|项目)"
    r"( ?(type|name|no?|nr|num|number|code|site|名称))?$"
)


@dataclass(frozen=True)
class LabRules(Rules):
    """Wide sheets stand for long ones, ages follow from dates, and a job is no ingredient."""

    strength: Role
    age: Role

    def unfold(self, table: Table, target: str | None, named: Mapping[str, str]) -> Unfolded:
        return unfold(table, self.strength, self.age, target, named)

    def complete(self, sheet: Sheet, model_units: Mapping[str, str]) -> Sheet:
        return with_age(sheet, self.age)

    def dates(self, sheet: Sheet) -> Dates | None:
        return casting_dates(sheet, self.age)

    def why_not_an_input(self, column: Column) -> str | None:
        return "bookkeeping" if mentions(heading_of(column).words, _BOOKKEEPING) else None

    def screen(self, sheet: Sheet, results: Results) -> tuple[dict[int, str], list[str]]:
        # A negative strength has been left out as a slip, so these are of some other quantity.
        if negative := int((results.y < 0).sum()):
            raise InputError(
                f"'{results.column.name}' is negative in {negative:,} of {len(results.y):,} rows, "
                "and this study predicts a strength, which cannot be. Run `python -m "
                "studies.general` with the same --data and --target instead."
            )
        return {}, []
