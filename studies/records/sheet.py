"""What the steps of reading pass to each other, and the steps that a field may add.

A *role* is a recognised meaning of a column, such as the charge. A *group* is the rows of one blast
or mix. A *decision* is the user's entry in site.toml that settles an *open point*: a doubt about
the sheet that stops the answer. A *finding* is an open point or a remark for the user, and a
*field* is blasting or backfill, say. No slow library is imported, so that --help stays quick.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Self

from studies.findings import NONE_SETTLED, Ambiguity, Decisions, Finding, name_lines

if TYPE_CHECKING:
    import numpy as np
    import pandas as pd

    from wrf.tables.table import Column, Table
    from wrf.typing import Floats, Ints

DAY_FIRST = "day first"
MONTH_FIRST = "month first"


@dataclass(frozen=True)
class Sheet:
    """A table, with all that is known so far of its columns and rows.

    Most steps of reading take a sheet and return it with more filled in.
    """

    table: Table
    roles: dict[str, str]
    """An input's role → the heading of its column."""
    findings: list[Finding] = field(default_factory=list)
    decisions: Decisions = NONE_SETTLED
    day_first: bool | None = None
    """For planned rows: whether the site's records write 05/11 for 5 November."""
    target: str | None = None
    """The column of results. In records, None means the largest of the `components`."""
    components: list[str] = field(default_factory=list)
    """The columns of the target's three directions, if each has one."""
    not_inputs: dict[str, str] = field(default_factory=dict)
    """Column → why it is already known not to be an input."""
    group: str | None = None
    """The column that names the blasts or mixes."""
    is_group_chosen: bool = False
    """The user named the `group` column, so its groups are never divided into batches."""
    dates: Dates | None = None
    group_names: np.ndarray | None = None
    """Each row's blast or mix, as a decision names it."""
    stage: str | None = None
    """The role that tells a group's results apart in time, as a specimen's age does."""

    def column(self, role: str) -> Column:
        """The column that has the role."""
        return self.table.columns[self.roles[role]]

    def headings(self, roles: Iterable[str]) -> list[str]:
        """The heading of each role's column, omitting the roles that have none."""
        return [self.roles[role] for role in roles if role in self.roles]

    def names_of(self, rows: Iterable[int]) -> list[str]:
        """The names of these rows' groups, which are empty until `group_names` is set."""
        return ["" if self.group_names is None else self.group_names[row] for row in rows]

    def decision_names_of(self, rows: Ints | list[int]) -> list[str]:
        """How a decision names each of the rows: by group and any stage, as in `M3, age 28`."""
        names = self.names_of(rows)
        if self.stage not in self.roles:
            return names
        stages = self.column(self.stage).text[rows]
        return [
            f"{name}, {self.stage} {stage}" if stage else name
            for name, stage in zip(names, stages, strict=True)
        ]

    def noting(self, *findings: Finding) -> Sheet:
        """A copy of the sheet with these findings added."""
        return replace(self, findings=[*self.findings, *findings])

    def take(self, rows: Ints) -> Sheet:
        return replace(
            self,
            table=self.table.take(rows),
            dates=self.dates.take(rows) if self.dates else None,
            group_names=None if self.group_names is None else self.group_names[rows],
        )


@dataclass(frozen=True)
class Dates:
    """Each row's date: when its blast was fired or its mix was cast, as far as the sheet shows."""

    column: str
    """The heading of the column that the dates come from."""
    days: Floats
    """Each row's date, in days from 1 January 1970; NaN where none can be read."""
    keys: Floats
    """Equal for rows with the same date, even one whose month's name cannot be read."""
    day_first: bool | None = None
    """Whether 05/11 is 5 November, if that is known."""
    other_days: Floats | None = None
    """The days with day and month exchanged, if the dates could also be meant that way."""
    findings: tuple[Finding, ...] = ()
    """Any doubt that this is the right column of dates."""

    def take(self, rows: Ints) -> Self:
        swapped = None if self.other_days is None else self.other_days[rows]
        return replace(self, days=self.days[rows], keys=self.keys[rows], other_days=swapped)

    def earlier(self, days: Floats | float) -> Self:
        """The dates, moved back by `days`."""
        swapped = None if self.other_days is None else self.other_days - days
        return replace(self, days=self.days - days, keys=self.keys - days, other_days=swapped)

    def ask_order(self, table: Table) -> Finding:
        """The open point on the order of day and month, for dates that have `other_days`."""
        swapped = self.days if self.other_days is None else self.other_days
        rows = (abs(self.days - swapped) > 0).nonzero()[0]
        example = table.columns[self.column].quote(rows[0] if len(rows) else 0)
        text = (
            f"The dates in '{self.column}', such as {example}, could have the day or the month "
            f"first, on {name_lines(table.lines[rows])}."
        )
        return date_order_ambiguity(self.column).ask(text, table.lines[rows])


def date_order_ambiguity(column: str) -> Ambiguity:
    """The question whether the column's dates have the day or the month first."""
    return Ambiguity("column", column, (DAY_FIRST, MONTH_FIRST))


@dataclass(frozen=True)
class Results:
    """The target's cells as numbers."""

    column: Column
    y: Floats
    """NaN where there is no number. A word such as `below` gets one in `with_censoring_limits`."""
    censoring: Ints
    """0 where `y` was measured; −1 where the truth lies below `y`, and +1 where above."""

    def take(self, rows: Ints) -> Results:
        return Results(self.column.take(rows), self.y[rows], self.censoring[rows])


@dataclass(frozen=True)
class Fault:
    """Why a row that has a result cannot be used as it stands."""

    kind: str
    """The words after the target's name by which a decision refers to such rows, as in `PPV with
    no distance`. Users' files hold these words, so never edit them."""
    reason: str
    """What is wrong with this particular row, for the user."""
    may_be_true: bool = False
    """The user may confirm the row, which is then used."""


@dataclass(frozen=True)
class LongForm:
    """A table with one result in each row. Rows from one line share its line number."""

    table: Table
    target: str | None = None
    """The column of results, unless it is yet to be found by its heading."""
    not_inputs: dict[str, str] = field(default_factory=dict)
    """Column → why it is not an input."""
    findings: list[Finding] = field(default_factory=list)


@dataclass(frozen=True)
class ChosenInputs:
    """The usable rows, with the inputs that were chosen and the columns that were not."""

    sheet: Sheet
    results: Results
    X: pd.DataFrame
    groups: Ints
    unused: Mapping[str, str]
    """Column → why it is not an input."""


class ReadingRules:
    """The steps of reading that a field may add, in the order in which they are called.

    Each does nothing until it is overridden.
    """

    def check(self, table: Table) -> None:
        """Raise an InputError if the table is of another kind than the study's records."""

    def unfold(self, table: Table, target: str | None, user_columns: Mapping[str, str]) -> LongForm:
        """The long form of a table that has several results in a row.

        `target` is the column that the user chose, if any. `user_columns` maps other roles to the
        columns that the user gave them or, for planned rows, that were matched to them.
        """
        return LongForm(table)

    def complete(self, sheet: Sheet, model_units: Mapping[str, str]) -> Sheet:
        """The sheet with the roles that follow from its other columns, less any that prove wrong.

        For planned rows, `model_units` gives the unit that each role has in the model.
        """
        return sheet

    def tells_apart(self, main: Column, other: Column) -> bool:
        """Whether the field knows that `other` is not the same quantity as a role's `main`."""
        return False

    def dates(self, sheet: Sheet) -> Dates | None:
        """Each row's date, or None to choose a column of dates by its heading."""
        return None

    def screen(self, sheet: Sheet, results: Results) -> tuple[dict[int, Fault], list[Finding]]:
        """Row → why its values cannot be true; and findings on rows that are only unusual."""
        return {}, []

    def detection_limits(self, sheet: Sheet, results: Results) -> Floats | None:
        """The least value that could have been measured in each row, if the sheet says."""
        return None

    def why_not_an_input(self, column: Column, table: Table) -> str | None:
        """The field's reason to leave out a column that has no role, if it has one."""
        return None

    def review(self, chosen: ChosenInputs) -> list[Finding]:
        """The field's findings, once the inputs are chosen."""
        return []

    def beside(self, table: Table) -> dict[str, Floats]:
        """Name → values, for measurements to store beside the results, such as the frequency."""
        return {}
