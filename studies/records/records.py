"""`Records`, which is a sheet once it is understood, and the `Schema` of its columns.

A *role* is a recognised meaning of a column, such as the charge. A *group* is the rows of one blast
or mix. A *decision* is the user's entry in site.toml that settles a doubt about the sheet.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, Literal, Self, TypeAlias

import numpy as np
import pandas as pd

from studies.findings import NONE_SETTLED, Decisions, Finding, HasFindings
from studies.records.columns import read_heading
from wrf.identity import fingerprint
from wrf.typing import Floats, Ints

AS_A_GUESS = ", as a guess; "
"""These words mark the cautions on guessed roles, which every answer repeats."""

AWAITED_GROUP = "awaited: group"
"""The column of `Records.awaited` that names each row's group."""

_PER_ROW = ("y", "groups", "lines", "order", "censoring", "days", "group_names")
"""The arrays of `Records` that have a value for each row."""

Timing: TypeAlias = Literal["dates", "numbers", "file", "none"]
"""What the order of rows in time rests on: dates, the groups' numbers, or their place in the file.
It is `none` where the file is sorted by another column, and so says nothing of time."""


@dataclass(frozen=True)
class Derived:
    """An input that is `factor · Π column^power` of others, such as scaled distance."""

    factor: float
    powers: dict[str, float]


@dataclass(frozen=True)
class Schema:
    """What the columns mean. It is saved with a model. Names are the file's headings, trimmed."""

    target: str
    inputs: list[str]
    text_inputs: list[str]
    group: str | None
    """The column that names the groups, if there is one."""
    roles: dict[str, str]
    """The name of an input's role → its column."""
    units: dict[str, str]
    """Column → unit, in the spelling of `studies.records.units`, where the file states one."""
    derived: dict[str, Derived] = field(default_factory=dict)
    """Inputs that follow from the roles, and so are recomputed whenever a role's value changes."""
    levels: dict[str, list[str]] = field(default_factory=dict)
    """Text input → its values, so that planned rows may spell them in another case."""
    constants: dict[str, float | str] = field(default_factory=dict)
    """Column → its only value, for the conditions that never varied and so are not inputs."""
    meaning: str | None = None
    """Which measure the target is, such as `vector sum`: a name among its role's `meanings`."""
    day_first: bool | None = None
    """Whether the records write 05/11 for 5 November. None if they do not tell."""

    def label(self, column: str) -> str:
        """The column's name with its unit, for an axis or a heading."""
        unit = self.units.get(column)
        return column if unit in (None, read_heading(column).unit) else f"{column} ({unit})"


@dataclass(frozen=True)
class LeftOut:
    """A row or a cell that is not used."""

    line: int
    reason: str


@dataclass(frozen=True)
class Records(HasFindings):
    """The usable rows, in the file's units. They are in file order until they are `joined`."""

    schema: Schema
    X: pd.DataFrame
    """The inputs: floats, or text for `text_inputs`; NaN where empty. Indexed from 0."""
    y: Floats
    groups: Ints
    """Equal for rows that must stay on one side of every split."""
    lines: Ints
    """Each row's line in the file, from 1."""
    order: Ints
    """Each row's rank in time. It is arbitrary if `timing` is `none`."""
    source: str
    """The file's name (and sheet), or what was simulated."""
    simulated: bool = False
    """Whether the rows were simulated, and not measured."""
    left_out: list[LeftOut] = field(default_factory=list)
    """Rows that are not used."""
    cells_left_out: list[LeftOut] = field(default_factory=list)
    """Unused cells of the lines that are used: unreadable inputs, or one of several results."""
    unused: dict[str, str] = field(default_factory=dict)
    """Column → why it is not an input."""
    findings: list[Finding] = field(default_factory=list)
    """The doubts that the user must settle, and what was assumed in reading the sheet."""
    censoring: Ints = field(default_factory=lambda: np.empty(0, dtype=int))
    """0 where `y` was measured; −1 where the truth lies below `y`, and +1 where above."""
    days: Floats = field(default_factory=lambda: np.empty(0))
    """Each row's date, in days from 1 January 1970; NaN where it has none."""
    test_lines: Ints | None = None
    """The lines that the user marked for testing, if a column marks them."""
    beside: dict[str, Floats] = field(default_factory=dict)
    """Name → each row's value, for measurements beside the target, such as the frequency."""
    whole: "Records | None" = None
    """For records that come from `measured`: all the rows, with the censored ones."""
    timing: Timing = "file"
    """What `order` rests on."""
    group_names: np.ndarray = field(default_factory=lambda: np.empty(0, dtype=object))
    """Each row's blast or mix, as a decision names it. The name survives sorting the sheet."""
    decisions: Decisions = NONE_SETTLED
    """What the user had settled when these records were read."""
    awaited: pd.DataFrame = field(default_factory=pd.DataFrame)
    """For the rows with no result yet: the inputs, and the group's name under `AWAITED_GROUP`."""
    headings: list[str] = field(default_factory=list)
    """The file's headings, in its order."""

    def __post_init__(self) -> None:
        if not len(self.group_names):
            object.__setattr__(self, "group_names", np.full(len(self.y), "", dtype=object))
        if not len(self.censoring):
            object.__setattr__(self, "censoring", np.zeros(len(self.y), dtype=int))
        if not len(self.days):
            object.__setattr__(self, "days", np.full(len(self.y), np.nan))

    @property
    def fingerprint(self) -> str:
        """A hash of the rows as they were read, which is part of a study's identity."""
        # With no timing, `order` is itself a hash of the rows, so the file's order is used instead.
        order = np.arange(len(self.y)) if self.timing == "none" else self.order
        arrays = [self.y, self.groups, self.lines, order]
        if self.censoring.any():
            arrays.append(self.censoring)
        # Only the lines of unused rows are hashed, so that rewording a reason changes no identity.
        left_out = [row.line for row in self.left_out]
        return fingerprint(self.X, *arrays, left_out, self.simulated)[:16]

    @property
    def guesses(self) -> tuple[str, ...]:
        """The notes on columns that may well not have the role that they were given."""
        return tuple(note for note in self.notes if AS_A_GUESS in note)

    @property
    def times(self) -> Ints:
        """Each row's group's rank in time, from 0, by the earliest row of each group."""
        first_ranks = pd.Series(self.order).groupby(self.groups).transform("min")
        return np.unique(first_ranks, return_inverse=True)[1]

    @property
    def measured(self) -> Self:
        """The rows that are not censored. `with_censored` brings the others back."""
        if not self.censoring.any():
            return self
        return replace(self.take(np.flatnonzero(self.censoring == 0)), whole=self)

    def with_censored(self) -> "Records":
        """These rows, and the censored ones of their groups and of groups with no measured row.

        If none of these rows is marked for testing, no row that is so marked is added.
        """
        if self.whole is None:
            return self
        groups, is_censored = self.whole.groups, self.whole.censoring != 0
        is_included = np.isin(groups, self.groups) | ~np.isin(groups, groups[~is_censored])
        if self.test_lines is not None and not np.isin(self.lines, self.test_lines).any():
            is_included &= ~np.isin(self.whole.lines, self.test_lines)
        return self.joined(self.whole.take(np.flatnonzero(is_censored & is_included)))

    def joined(self, other: "Records") -> "Records":
        """These rows and those of `other`, sorted by `order`, which must be on one scale."""
        arrays: dict[str, Any] = {
            name: np.concatenate([getattr(self, name), getattr(other, name)]) for name in _PER_ROW
        }
        arrays["beside"] = {
            name: np.concatenate([self.beside[name], other.beside[name]])
            for name in self.beside.keys() & other.beside.keys()
        }
        both = replace(self, X=pd.concat([self.X, other.X]), whole=None, **arrays)
        return both.take(np.argsort(both.order, kind="stable"))

    def __len__(self) -> int:
        return len(self.y)

    def take(self, rows: Ints) -> Self:
        arrays = {name: getattr(self, name)[rows] for name in _PER_ROW}
        beside = {name: values[rows] for name, values in self.beside.items()}
        return replace(self, X=self.X.iloc[rows].reset_index(drop=True), beside=beside, **arrays)


def column_table(records: Records) -> pd.DataFrame:
    """Each column's unit and use, for `inspect` and the report."""
    schema = records.schema
    role_uses = {column: f"input: {role}" for role, column in schema.roles.items()}
    uses = {schema.target: "target"}
    for column in schema.inputs:
        use_without_role = "input: text" if column in schema.text_inputs else "input"
        uses[column] = role_uses.get(column, use_without_role)
    if schema.group:
        uses.setdefault(schema.group, "group: its rows stay on one side of every split")
    for column, reason in records.unused.items():
        uses.setdefault(column, f"not an input: {reason}")
    rows = [(column, schema.units.get(column, ""), use) for column, use in uses.items()]
    return pd.DataFrame(rows, columns=["column", "unit", "use"])


def merge_in_time(
    records: Records, new: Records, identity: Callable[[Records], pd.DataFrame]
) -> Records:
    """Both sets of rows, in order of time. A group that is in both counts once, as `new` has it.

    A group is in both if any of its rows is. `identity` gives the columns in which two rows agree
    if they are the same result. `new` must not use the group numbers of `records`.
    """
    are_dated = bool(np.isfinite(records.days).any() and np.isfinite(new.days).any())
    recorded_keys = _row_keys(records, identity(records), are_dated)
    new_keys = _row_keys(new, identity(new), are_dated)
    time_by_key = pd.Series(records.times, recorded_keys).groupby(level=0).first()
    matched_times = pd.Series(time_by_key.reindex(new_keys).to_numpy())
    time_if_recorded = matched_times.groupby(new.groups).transform("min")
    old_rows = np.flatnonzero(~np.isin(records.times, time_if_recorded))

    # A new group goes after the recorded groups of the same or an earlier day. With no date, it
    # goes last. `times` are integer ranks, so a half falls between two recorded groups.
    new_days = pd.Series(new.days).groupby(new.groups).transform("min").fillna(np.inf).to_numpy()
    recorded_days = np.sort(pd.Series(records.days).groupby(records.times).min().fillna(-np.inf))
    time_by_date = np.searchsorted(recorded_days, new_days, side="right") - 0.5
    new_times = time_if_recorded.fillna(pd.Series(time_by_date))
    merged_times = np.concatenate([records.times[old_rows], new_times])
    tie_breakers = np.concatenate([np.zeros(len(old_rows)), new_days])
    groups = np.concatenate([records.groups[old_rows], new.groups])
    order = np.argsort(np.lexsort((groups, tie_breakers, merged_times)))
    old_part = replace(records.take(old_rows), order=order[: len(old_rows)])
    return old_part.joined(replace(new, order=order[len(old_rows) :]))


def _row_keys(records: Records, table: pd.DataFrame, are_dated: bool) -> np.ndarray:
    """A key that is equal for the same row in two files.

    Without dates, a censored row gets NaN and matches none, because many such rows are alike.
    """
    table = table.round(4)
    if are_dated:
        table["day"] = np.floor(records.days)
    keys = pd.util.hash_pandas_object(table, index=False).to_numpy(dtype=float)
    return np.where((records.censoring == 0) | are_dated, keys, np.nan)
