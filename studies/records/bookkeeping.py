"""Columns that keep track of a group's rows and are no factor, found by how they part the rows."""

import re

import numpy as np
import pandas as pd

from studies.records.groups import FEWEST_INFERRED, same_rows, series_length
from studies.records.layout import Layout, mentions
from studies.records.roles import Cast, heading_of
from studies.records.values import content, holds_numbers, unit_of
from wrf.data.arrays import Ints
from wrf.tables.table import Column, Table

_MOST_LEVELS = 8
"""Of a factor that is set on purpose."""
_BROKEN_SERIES = 0.85


def find_bookkeeping(table: Table, names: list[str], cast: Cast, layout: Layout) -> dict[str, str]:
    """Those of the `names` that are no factor, each with the reason.

    A true factor repeats the whole series of stages, such as ages, at each of its values.
    """
    if not any(role.within_group for role in layout.roles):
        return {}
    stages = [cast.roles[r.name] for r in layout.roles if r.within_group and r.name in cast.roles]
    roles = [name for name in cast.roles.values() if name not in stages]
    suspects = [
        name
        for name in names
        if not mentions(heading_of(table.columns[name]).words, layout.quantities)
    ]
    if not suspects:
        return {}
    label = layout.group.label
    recorded = [cast.group] if cast.group else []
    cells = {name: content(table.columns[name]) for name in [*names, *roles, *stages, *recorded]}

    def alike(columns: list[str]) -> Ints:
        return same_rows([np.zeros(len(table)), *(cells[name] for name in columns)])

    found, stage = {}, alike(stages)
    numeric = [name for name in names if holds_numbers(table.columns[name])]
    if stages and (recorded or roles):
        groups = alike([*recorded, *roles])
        for name in suspects:
            if name in numeric and _is_measured(cells[name], groups, stage, bool(recorded)):
                found[name] = f"differs between the rows of one {label}, as a measurement does"
    if cast.group:
        return found
    for name in suspects:
        if name not in found and _may_be_names(table.columns[name]):
            others = [each for each in [*roles, *names] if each != name and each not in found]
            if _names_each(alike([name]), alike(others)):
                found[name] = f"names the {label}"
    if stages and (settings := [name for name in [*roles, *numeric] if name not in found]):
        for name in suspects:
            is_text = name not in numeric and name not in found
            if is_text and _breaks_series(cells[name], alike(settings), stage):
                found[name] = f"bookkeeping: it changes within a {label}"
    return found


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
    counts_up = np.isin(np.diff(column.numbers), (0, 1)).all()
    first = column.numbers[0]
    return bool(counts_up and (first == 1 or first > 100) and not unit_of(column))


def _names_each(names: Ints, recipes: Ints) -> bool:
    """Whether each name has one recipe, and the recipes tell nearly all of the names apart."""
    count = names.max() + 1
    has_one_recipe = same_rows([names, recipes]).max() + 1 == count
    return bool(count >= FEWEST_INFERRED and has_one_recipe and recipes.max() + 1 >= 0.8 * count)
