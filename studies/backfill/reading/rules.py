"""The backfill study's own steps of reading."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from studies.backfill.reading.columns import (
    FLOW_TESTS,
    ratios_beside_a_content,
    read_flows,
    with_none_for_empty,
    with_specimen_type,
)
from studies.backfill.reading.curing import AGE_COLUMN, casting_dates, with_age
from studies.backfill.reading.passing import is_passing_name
from studies.backfill.reading.result_columns import read_result_heading
from studies.backfill.reading.unused import on_unused_columns
from studies.backfill.reading.wide import unfold
from studies.findings import Finding
from studies.records.columns import unit_of
from studies.records.dates import Dates
from studies.records.layout import Role, mentions
from studies.records.roles import heading_of
from studies.records.sheet import ChosenInputs, Fault, LongForm, ReadingRules, Results, Sheet
from wrf.errors import InputError
from wrf.tables.table import Column, Table
from wrf.typing import Floats


@dataclass(frozen=True)
class LabRules(ReadingRules):
    """Wide sheets stand for long ones, and ages follow from dates."""

    strength: Role
    age: Role
    binder: Role
    other_results: Role
    required: str
    """The words for what a batch must reach."""

    def unfold(self, table: Table, target: str | None, named: Mapping[str, str]) -> LongForm:
        long = unfold(table, self.strength, self.age, self.other_results, target, named)
        return replace(
            long, aside=long.aside | ratios_beside_a_content(long.table, self.binder, named)
        )

    def complete(self, sheet: Sheet, model_units: Mapping[str, str]) -> Sheet:
        sheet = with_age(sheet, self.age)
        if self.age.name in model_units and self.age.name not in sheet.roles:
            sheet = self._with_age_of_the_results(sheet)
        return with_specimen_type(with_none_for_empty(sheet))

    def _with_age_of_the_results(self, sheet: Sheet) -> Sheet:
        """A model of several ages must be told that of a lone column such as `UCS 28d`."""
        headings = [
            read_result_heading(column, self.strength)
            for column in sheet.table.columns.values()
            if not mentions(heading_of(column).words, self.required)
        ]
        ages = {each.days for each in headings if each.subject == "strength"}
        if len(ages) != 1 or None in ages:
            return sheet
        column = Column.of_numbers(AGE_COLUMN, np.full(len(sheet.table), ages.pop()))
        roles = sheet.roles | {self.age.name: AGE_COLUMN}
        return replace(sheet, table=sheet.table.with_column(column), roles=roles)

    def tells_apart(self, own: Column, other: Column) -> bool:
        ours, theirs = (read_result_heading(each, self.strength) for each in (own, other))
        is_other_age = theirs.days not in (None, ours.days)
        is_in_a_series = bool(ours.numbers and theirs.numbers)  # `UCS 7` beside `UCS 28`
        is_required = mentions(heading_of(other).words, self.required)
        return is_other_age or is_in_a_series or is_required or theirs.summary is not None

    def review(self, chosen: ChosenInputs) -> list[Finding]:
        return on_unused_columns(chosen)

    def dates(self, sheet: Sheet) -> Dates | None:
        return casting_dates(sheet, self.age)

    def beside(self, table: Table) -> dict[str, Floats]:
        return read_flows(table)

    def why_not_an_input(self, column: Column, table: Table) -> str | None:
        if any(test.is_named_by(column) for test in FLOW_TESTS):
            return self.other_results.label
        if unit_of(column) in self.strength.units and mentions(
            heading_of(column).words, self.required
        ):
            return "a requirement"
        if is_passing_name(column, table):
            return "bookkeeping: each of its names is in use only for a while"
        return None

    def screen(self, sheet: Sheet, results: Results) -> tuple[dict[int, Fault], list[Finding]]:
        # A negative strength has been left out as a slip, so these are of some other quantity.
        if negative := int((results.y < 0).sum()):
            raise InputError(
                f"'{results.column.name}' is negative in {negative:,} of {len(results.y):,} rows, "
                "and this study predicts a strength, which cannot be. Run `python -m "
                "studies.general` with the same --data and --target instead."
            )
        return {}, []
