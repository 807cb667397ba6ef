"""The days of a sheet's rows, and the doubt that may remain about day and month."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from studies.findings import Ambiguity, Finding, name_lines
from wrf.tables.table import Table
from wrf.typing import Floats, Ints

DAY_FIRST, MONTH_FIRST = "day first", "month first"


@dataclass(frozen=True)
class Dates:
    """When each row was recorded."""

    column: str
    days: Floats
    """Each row's date, in days from 1 January 1970; NaN where none can be read."""
    keys: Floats
    """Equal for rows of one day, even if it is written in words that we cannot read."""
    day_first: bool | None = None
    """Whether 05/11 is 5 November, if that is known."""
    other_days: Floats | None = None
    """The days with day and month exchanged, for as long as they may be meant so."""

    def take(self, rows: Ints) -> Self:
        """The dates of these rows."""
        other = None if self.other_days is None else self.other_days[rows]
        return replace(self, days=self.days[rows], keys=self.keys[rows], other_days=other)

    def earlier(self, days: Floats | float) -> Self:
        """The dates so many days before."""
        other = None if self.other_days is None else self.other_days - days
        return replace(self, days=self.days - days, keys=self.keys - days, other_days=other)

    def ask_order(self, table: Table) -> Finding:
        """The open point on the order of day and month, for dates that have `other_days`."""
        other = self.days if self.other_days is None else self.other_days
        rows = np.flatnonzero(np.abs(self.days - other) > 0)
        example = table.columns[self.column].quote(rows[0] if len(rows) else 0)
        text = (
            f"The dates in '{self.column}', such as {example}, could have the day or the month "
            f"first, on {name_lines(table.lines[rows])}."
        )
        return order_of(self.column).ask(text, table.lines[rows])


def order_of(column: str) -> Ambiguity:
    return Ambiguity("column", column, (DAY_FIRST, MONTH_FIRST))
