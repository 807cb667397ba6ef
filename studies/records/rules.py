"""What a field knows of its own sheets, beyond their headings. Nothing heavy is imported here."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from wrf.data.arrays import Floats, Ints
    from wrf.tables.table import Column, Table


@dataclass(frozen=True)
class Sheet:
    """A table, with the columns that have a role."""

    table: Table
    roles: dict[str, str]
    """Role → column."""
    notes: list[str] = field(default_factory=list)

    def column(self, role: str) -> Column:
        """The column that has the role."""
        return self.table.columns[self.roles[role]]


@dataclass(frozen=True)
class Results:
    """The target's cells as numbers."""

    column: Column
    y: Floats
    """NaN where a cell gives no number, as a word such as `below` does not."""
    censoring: Ints
    """0 where `y` was measured; −1 where the truth lies below `y`, and +1 where above."""

    def take(self, rows: Ints) -> Results:
        """The results of these rows."""
        return Results(self.column.take(rows), self.y[rows], self.censoring[rows])


@dataclass(frozen=True)
class Dates:
    """When each row was recorded."""

    column: str
    days: Floats
    """Each row's date, in days from 1 January 1970; NaN where none can be read."""
    keys: Floats
    """Equal for rows of one day, even if it is written in words that we cannot read."""
    order: Ints
    note: str


@dataclass(frozen=True)
class Unfolded:
    """A table with one result in each row. Rows that came from one line share its number."""

    table: Table
    target: str | None = None
    """The column of results, unless it is yet to be found by its heading."""
    aside: dict[str, str] = field(default_factory=dict)
    """Column → why it is no input."""
    notes: list[str] = field(default_factory=list)


class Rules:
    """The steps of reading that a field may add to. Each does nothing until it is overridden."""

    def check(self, table: Table) -> None:
        """Raise an InputError if the table is of another kind than the study's records."""

    def unfold(self, table: Table, target: str | None, named: Mapping[str, str]) -> Unfolded:
        """The long form of a table that has several results in a row.

        The user asked for `target`, and gave other roles to the columns in `named`.
        """
        return Unfolded(table)

    def complete(self, sheet: Sheet, model_units: Mapping[str, str]) -> Sheet:
        """The sheet with the roles that follow from its other columns.

        For planned rows, `model_units` gives the unit that each role has in the model.
        """
        return sheet

    def screen(self, sheet: Sheet, results: Results) -> tuple[dict[int, str], list[str]]:
        """Row → why its values cannot be true, and notes on rows that are only doubtful."""
        return {}, []

    def floors(self, sheet: Sheet, results: Results) -> Floats | None:
        """The least that could have been measured in each row, where the sheet tells."""
        return None

    def dates(self, sheet: Sheet) -> Dates | None:
        """When each row began, if the field knows better than the first column of dates."""
        return None

    def beside(self, table: Table) -> dict[str, Floats]:
        """What else was measured in each row, and should be kept with the records."""
        return {}

    def why_not_an_input(self, column: Column, table: Table) -> str | None:
        """The field's own reason to leave out a column that has no role, if it has one."""
        return None
