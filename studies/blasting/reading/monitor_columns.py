"""A sheet with a set of columns for each monitor, as the long sheet that it stands for."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from studies.findings import detail
from studies.records.headings import plain_words, read_heading
from studies.records.layout import Role
from studies.records.roles import candidates, quoted
from studies.records.rules import Unfolded
from wrf.tables.table import Column, Table

_WORD = re.compile(r"[^\W_]+")
_WORD_OR_NUMBER = re.compile(r"[^\W\d_]+|\d+")
_MONITOR = "Monitor"


def unfold_monitors(
    table: Table, distance: Role, location: Role, readings: Sequence[Role]
) -> Unfolded:
    """One row for each reading, if several distances each have a reading under the same name."""
    distances = candidates(table, distance)
    # The name is `2` in `Dist2`, but the whole of a code such as `G3R`.
    monitors = _own_words(distances, _WORD)
    if any(read_heading(monitor).rank(distance) is not None for monitor in monitors):
        monitors = _own_words(distances, _WORD_OR_NUMBER)
    # A vertical and a radial distance are of one monitor.
    directions = [part for role in readings for part in role.components]
    if len(monitors) < 2 or any(
        part.rank(plain_words(monitor)) == 0 for part in directions for monitor in monitors
    ):
        return Unfolded(table)
    sets = _sets_of_columns(table, monitors)

    def has_set(role: Role) -> bool:
        return any(read_heading(name).rank(role) is not None for name in sets)

    if not has_set(distance) or not any(map(has_set, readings)):
        return Unfolded(table)
    read = np.any([[column.given for column in each] for each in sets.values()], axis=0).T
    read[:, 0] |= ~read.any(axis=1)  # so that a line with no reading is still reported
    rows, places = np.nonzero(read)
    long = table.take(rows)
    for name, columns in sets.items():
        long = long.with_column(_stacked(name, columns, rows, places), after=columns[0].name)
    if not has_set(location):
        names = [name if name[0].isalpha() else f"{_MONITOR} {name}" for name in monitors]
        cells = np.array(names, dtype=object)[places]
        blank = Column.of_numbers(_MONITOR, np.full(len(rows), np.nan))
        long = long.with_column(replace(blank, cells=cells))
    used = {column.name for columns in sets.values() for column in columns}
    kept = {name: column for name, column in long.columns.items() if name not in used}
    note = f"The columns of {quoted(monitors)} are read as a row for each monitor."
    return Unfolded(replace(long, columns=kept), findings=[detail(note)])


def _own_words(names: list[str], pattern: re.Pattern[str]) -> list[str]:
    """What tells each heading from the others, if each has something: `Farm`, or `2`."""
    words = [list(pattern.finditer(name)) for name in names]
    folded = [{word[0].casefold() for word in each} for each in words]
    own = [[w for w in each if any(w[0].casefold() not in f for f in folded)] for each in words]
    if not all(own):
        return []
    return [name[each[0].start() : each[-1].end()] for name, each in zip(names, own, strict=True)]


def _sets_of_columns(table: Table, monitors: list[str]) -> dict[str, list[Column]]:
    """A heading without the monitor's name → its column for each monitor, if each has one."""
    sets: dict[str, dict[str, Column]] = {}
    for monitor in monitors:
        # A number may touch its word, as in `PPV2`.
        before = r"\d" if monitor[0].isdigit() else r"[^\W\d_]"
        named = rf"(?i)(?:\b(?:to|at) )?(?<!{before}){re.escape(monitor)}(?![^\W_])"
        for name, column in table.columns.items():
            rest, count = re.subn(named, "", name, count=1)
            if count:
                sets.setdefault(" ".join(rest.split()).strip(" _-:"), {})[monitor] = column
    return {
        name: list(columns.values())
        for name, columns in sets.items()
        if name not in table.columns
        and len(columns) == len(monitors)
        and len({column.caption for column in columns.values()}) == 1
    }


def _stacked(name: str, columns: list[Column], rows: np.ndarray, places: np.ndarray) -> Column:
    return Column(
        name,
        columns[0].caption,
        np.array([column.cells for column in columns])[places, rows],
        np.array([column.amounts for column in columns])[places, rows],
        np.array([column.affixes for column in columns])[places, rows],
        next((column.doubt for column in columns if column.doubt), ""),
    )
