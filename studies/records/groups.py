"""Rows that must stay on one side of every split: an event, a recipe, or a repeated record."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from studies.records.dates import Dates
from studies.records.roles import quoted
from wrf.data.arrays import Ints
from wrf.tables.table import Table

FEWEST_INFERRED = 10


def fill_down(
    table: Table, anchor: str, never: Collection[str | None] = (), nested: Collection[str] = ()
) -> tuple[Table, list[str]]:
    """Copy down what is written only on each group's first row, as merged cells export.

    A `nested` column may start again within a group, and is then copied down from there.
    """
    _, firsts, line_of = np.unique(table.lines, return_index=True, return_inverse=True)
    by_line = table if len(firsts) == len(table) else table.take(firsts)
    sources = _sources(by_line, anchor, never, nested)
    if not sources:
        return table, []
    filled = {name: by_line.columns[name].take(rows[line_of]) for name, rows in sources.items()}
    note = f"Written once for several rows, and so copied down: {quoted(sources)}."
    return replace(table, columns=table.columns | filled), [note]


def _sources(
    table: Table, anchor: str, never: Collection[str | None], nested: Collection[str]
) -> dict[str, Ints]:
    """Column → the row from which each of its rows takes its value."""
    cells = table.columns[anchor].cells
    written = np.flatnonzero(cells != "")
    starts = np.zeros(len(table), dtype=bool)
    starts[written] = np.r_[True, cells[written][1:] != cells[written][:-1]][: len(written)]
    if starts.all() or not starts[0]:
        return {}
    first = np.maximum.accumulate(np.where(starts, np.arange(len(table)), 0))
    blank = {name: column.cells == "" for name, column in table.columns.items()}
    sources = {
        name: first
        for name in table.columns
        if name not in never and blank[name][~starts].all() and blank[name][starts].mean() < 0.2
    }
    for name in nested:
        if not blank[name][starts].any() and blank[name].mean() >= 0.5:
            sources[name] = np.maximum.accumulate(np.where(blank[name], 0, np.arange(len(table))))
    # One row with gaps is a row with gaps, not a habit.
    return {} if (~starts).sum() < min(3, len(table) / 4) else sources


def same_rows(columns: Sequence[np.ndarray]) -> Ints:
    """Number the rows so that those equal in every column share a number."""
    frame = pd.DataFrame(dict(enumerate(columns)))
    return frame.groupby(list(frame), dropna=False, sort=False).ngroup().to_numpy()


def recorded_groups(
    names: np.ndarray, label: str, dates: Dates | None, marks: Mapping[str, np.ndarray]
) -> tuple[Ints, list[str]]:
    """Groups by their name. With `marks`, of which a group has one value, names may recur."""
    codes = pd.factorize(names)[0]
    codes = np.where(codes < 0, -1 - np.arange(len(codes)), codes)
    if not marks:
        return codes, []
    runs = _runs(codes)
    marks_hold = same_rows([runs, *marks.values()]).max() == runs.max()
    runs_are_long = 1.5 * runs.max() < len(runs)
    keys = [codes, *marks.values()] if marks_hold and runs_are_long else [codes]
    if dates:
        keys = [codes, pd.Series(dates.keys).ffill().to_numpy()]
    split = same_rows(keys)
    # A few odd dates or marks are slips of the pen, not new groups.
    if split.max() + 1 < 1.2 * len(set(codes)):
        return codes, []
    sign = quoted([dates.column] if dates else marks)
    return split, [
        f"{label.capitalize()} numbers are used more than once; {sign} tells them apart."
    ]


def inferred_groups(
    design: Sequence[np.ndarray], rows: int, label: str, alike: str, consecutive: bool
) -> tuple[Ints, list[str]]:
    """Groups of rows with the same design, if that leaves enough of them to split."""
    groups = same_rows(design) if design else np.arange(rows)
    if consecutive:
        groups = _runs(groups)
    count = groups.max() + 1
    if count == rows or count < min(FEWEST_INFERRED, rows / 4):
        note = f"No {label} is recorded, so each row stands alone. If one is, name it with --group."
        return np.arange(rows), [note]
    which = "consecutive rows" if consecutive else "rows"
    return groups, [
        f"No {label} is recorded, so {which} with the same {alike} count as one: {count} in all."
    ]


def join_repeats(
    groups: Ints, record: Sequence[np.ndarray], censoring: Ints
) -> tuple[Ints, list[str]]:
    """Merge the groups that share a record, and number them from 0 in order of appearance."""
    rows = len(groups)
    # Bounds are alike because the range is, and not because one was copied from another.
    unlike = np.where(censoring == 0, -1, np.arange(rows))
    groups, records = pd.factorize(groups)[0], same_rows([*record, unlike])
    links = coo_array((np.ones(rows), (groups, rows + records)), shape=(2 * rows, 2 * rows))
    joined = connected_components(links, directed=False)[1][groups]
    repeats = rows - records.max() - 1
    note = f"Rows that repeat an earlier record ({repeats}) stay with it in every split."
    return pd.factorize(joined)[0], [note] if repeats else []


def _runs(codes: Ints) -> Ints:
    return np.r_[0, np.cumsum(codes[1:] != codes[:-1])]
