"""Values that are written once for several rows."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from studies.findings import Finding, detail
from studies.records.roles import quoted
from wrf.data.arrays import Ints
from wrf.tables.table import Table


def fill_down(
    table: Table, anchor: str, never: Collection[str | None] = (), nested: Collection[str] = ()
) -> tuple[Table, list[Finding]]:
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
    return replace(table, columns=table.columns | filled), [detail(note)]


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
