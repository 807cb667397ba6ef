"""Columns that keep track of a group's rows and are no factor, found by how they part the rows."""

import re
from string import ascii_lowercase

import numpy as np
import pandas as pd

from studies.records.dates import is_time
from studies.records.groups import FEWEST_INFERRED, changes_within, same_rows, series_length
from studies.records.layout import Layout, mentions
from studies.records.roles import Cast, heading_of
from studies.records.values import content, holds_numbers, unit_of
from wrf.data.arrays import Ints
from wrf.tables.table import Column, Table

_MOST_LEVELS = 8
"""Of a factor that is set on purpose."""
_BROKEN_SERIES = 0.85


def find_naming(table: Table, inputs: list[str], cast: Cast, layout: Layout) -> list[str]:
    """The columns whose values show that they name the groups, where no heading does."""
    if cast.group or not layout.roles:
        return []
    present = [role for role in layout.roles if role.name in cast.roles]
    stages = [cast.roles[role.name] for role in present if role.within_group]
    if layout.design:
        shared = [cast.roles[role.name] for role in present if role.per_group]
        suspects = [name for name in table.columns if name != cast.target]
    else:
        shared = [name for name in cast.roles.values() if name not in stages]
        suspects = inputs
    found = []
    for name in _not_named_as_settings(table, suspects, layout):
        column = table.columns[name]
        if name in cast.roles.values() or not _may_be_names(column) or is_time(column):
            continue
        names = _alike(table, [name])
        count = names.max() + 1
        if count < FEWEST_INFERRED or (layout.design and count == len(table)):
            continue
        held = [
            other
            for other in [*shared, *inputs]
            if other != name and not changes_within(content(table.columns[other]), names)
        ]
        # Each name has one design, and the designs tell nearly all of the names apart.
        if set(shared) <= set(held) and _alike(table, held).max() + 1 >= 0.8 * count:
            found.append(name)
    return found


def find_bookkeeping(
    table: Table, names: list[str], naming: list[str], cast: Cast, layout: Layout
) -> dict[str, str]:
    """Those of the `names` that are no factor, each with the reason. `naming` name the groups.

    A true factor repeats the whole series of stages, such as ages, at each of its values.
    """
    label = layout.group.label
    found = {name: f"names the {label}" for name in naming if name in names}
    stages = [cast.roles[r.name] for r in layout.roles if r.within_group and r.name in cast.roles]
    suspects = [name for name in _not_named_as_settings(table, names, layout) if name not in found]
    if not stages or not suspects:
        return found
    roles = [name for name in cast.roles.values() if name not in stages]
    recorded = [cast.group] if cast.group else naming
    stage = _alike(table, stages)
    numeric = [name for name in names if holds_numbers(table.columns[name])]
    # Where no heading is understood, the recipe is in the numbers that take a few levels.
    stepped = [name for name in numeric if _alike(table, [name]).max() < _MOST_LEVELS]
    if recipe := [*recorded, *roles] or stepped:
        groups = _alike(table, recipe)
        for name in (name for name in suspects if name in numeric):
            if _is_measured(content(table.columns[name]), groups, stage, bool(recorded)):
                found[name] = f"differs between the rows of one {label}, as a measurement does"
    if settings := [*recorded, *roles, *(name for name in numeric if name not in found)]:
        groups = _alike(table, settings)
        for name in (name for name in suspects if name not in numeric):
            cells = content(table.columns[name])
            if _breaks_series(cells, groups, stage) or (recorded and _letters_rows(cells, groups)):
                found[name] = f"bookkeeping: it changes within a {label}"
    return found


def _not_named_as_settings(table: Table, names: list[str], layout: Layout) -> list[str]:
    return [n for n in names if not mentions(heading_of(table.columns[n]).words, layout.quantities)]


def _alike(table: Table, names: list[str]) -> Ints:
    return same_rows([np.zeros(len(table)), *(content(table.columns[name]) for name in names)])


def _letters_rows(cells: np.ndarray, groups: Ints) -> bool:
    """Whether each group has its own A, B and so on, as its repeats do."""
    letters = sorted({str(cell).casefold() for cell in cells})
    parts = same_rows([groups, cells]).max() + 1
    return "".join(letters) == ascii_lowercase[: len(letters)] and parts >= 1.8 * (groups.max() + 1)


def _breaks_series(cells: np.ndarray, groups: Ints, stages: Ints) -> bool:
    parted = same_rows([groups, cells])
    return series_length(parted, stages) < _BROKEN_SERIES * series_length(groups, stages)


def _is_measured(numbers: np.ndarray, groups: Ints, stages: Ints, are_recorded: bool) -> bool:
    """Whether it differs from row to row within the groups, in a programme of whole series.

    Groups that are only inferred may hold several recipes, so there it must differ between repeats.
    """
    levels = len(np.unique(numbers))
    if levels <= _MOST_LEVELS or not _breaks_series(numbers, groups, stages):
        return False
    rows = pd.DataFrame({"group": groups, "stage": stages, "number": numbers})
    if are_recorded and 2 * levels > len(numbers):
        return bool((rows.groupby("group")["number"].nunique() > 1).mean() >= 0.8)
    tests = rows.groupby(["group", "stage"])["number"]
    repeats = tests.size().groupby("group")
    is_series = (repeats.size() > 1) & (repeats.min() > 1)
    return bool(is_series.mean() >= 0.8 and (tests.nunique() > 1).mean() > 0.6)


def _may_be_names(column: Column) -> bool:
    """Whether it holds codes such as `T7`, or counts in ones from 1 or from a ticket's number."""
    if not holds_numbers(column):
        return all(re.search(r"\d", text) for text in set(column.text[~column.empty]))
    numbers = np.unique(column.numbers)
    counts_up = (np.diff(numbers) == 1).all()
    return bool(counts_up and (numbers[0] == 1 or numbers[0] > 100) and not unit_of(column))
