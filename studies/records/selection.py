"""The default inputs and the groups, settled together and from the training rows' targets alone."""

from dataclasses import dataclass

import numpy as np

from studies.findings import Finding, detail
from studies.records.assumed import is_setting
from studies.records.bookkeeping import find_bookkeeping, find_naming
from studies.records.dates import Dates
from studies.records.groups import find_groups
from studies.records.held_out import HeldOut
from studies.records.inputs import MEASURED, judge_columns, may_be_the_target
from studies.records.layout import Layout
from studies.records.leaks import (
    TOO_CLOSE,
    find_comparisons,
    find_leaks,
    moves_with,
    responds_within_groups,
)
from studies.records.model import Derived
from studies.records.roles import MAX_LEVELS, Cast
from studies.records.rules import Results
from studies.records.values import content, holds_numbers, quantities
from studies.records.words import is_flag
from wrf.data.arrays import Ints
from wrf.tables.table import Table

_MOST_ROWS = 2000
"""Enough to judge a column by."""


@dataclass(frozen=True)
class Selection:
    """The columns that are no inputs by default, and the groups that follow from the others."""

    unused: dict[str, str]
    """Column → why it is not an input."""
    derived: dict[str, Derived]
    doubts: list[Finding]
    """On the columns that were left out by their values alone."""
    groups: Ints
    on_groups: list[Finding]


@dataclass(frozen=True)
class _Grouping:
    bookkeeping: dict[str, str]
    groups: Ints
    notes: list[str]


def select_inputs(
    table: Table,
    cast: Cast,
    layout: Layout,
    results: Results,
    dates: Dates | None,
    held_out: HeldOut,
    asked: list[str],
) -> Selection:
    """Judge each column by its heading, its unit and its values.

    The inputs that the user `asked` for tell groups apart only where there is no default one.
    """
    unused, derived = judge_columns(table, cast, layout)
    measured = results.censoring == 0
    if measured.any() and not measured.all():
        # A flag that is raised only where there is no number, such as `Swollen`, is a result.
        flags = [n for n, column in table.columns.items() if is_flag(column) and n not in unused]
        for name in (name for name in flags if name not in cast.roles.values()):
            if len(set(table.columns[name].text[measured])) == 1:
                unused[name] = MEASURED
    possible = [name for name in table.columns if name not in unused and name != cast.target]
    free = [name for name in possible if name not in cast.roles.values()]

    def grouping_without(dropped: list[str]) -> _Grouping:
        others = [name for name in free if name not in dropped]
        naming = find_naming(table, others, cast, layout)
        clerical = find_bookkeeping(table, others, naming, cast, layout)
        inputs = [name for name in possible if name not in dropped and name not in clerical]
        groups, notes = find_groups(table, cast, layout, inputs or asked, dates, results, naming)
        return _Grouping(clerical, groups, notes)

    # A column that gives the target away would part a group, and the groups decide which rows are
    # held out. So both groupings are made first, and only rows that train under both are judged.
    finest = _finest(table, free)
    with_all = grouping_without([])
    groups_follow_inputs = not any(role.required for role in layout.roles)
    without_finest = grouping_without(finest) if finest and groups_follow_inputs else with_all
    rows = np.intersect1d(
        held_out.training_rows(with_all.groups, measured),
        held_out.training_rows(without_finest.groups, measured),
    )[:_MOST_ROWS]
    leaks = _leaks(table, free, cast, layout, results, rows, without_finest.groups)
    grouping = without_finest if set(finest) <= set(leaks) else with_all
    by_values = grouping.bookkeeping | leaks
    doubts = [
        detail(f"'{name}' is left out by its values ({by_values[name]}). --inputs would keep it.")
        for name in free
        if name in by_values
    ]
    unused |= by_values
    in_order = {name: unused[name] for name in table.columns if name in unused}
    return Selection(in_order, derived, doubts, grouping.groups, list(map(detail, grouping.notes)))


def _finest(table: Table, names: list[str]) -> list[str]:
    """The columns of numbers with the most different values, if they have as many as results do."""
    counts = {
        name: len(np.unique(quantities(table.columns[name])))
        for name in names
        if holds_numbers(table.columns[name])
    }
    fewest = max(0.7 * max(counts.values(), default=0), min(MAX_LEVELS, len(table) / 4))
    return [name for name, count in counts.items() if count > fewest]


def _leaks(
    table: Table,
    names: list[str],
    cast: Cast,
    layout: Layout,
    results: Results,
    rows: Ints,
    groups: Ints,
) -> dict[str, str]:
    y = results.y[rows]
    causes = [
        quantities(table.columns[cast.roles[role.name]], role)[rows]
        for role in layout.roles
        if role.name in cast.roles and not role.text and not role.signed
    ]
    columns = {name: content(table.columns[name].take(rows)) for name in names}
    leaks = find_leaks(y, columns, causes, is_law=any(role.required for role in layout.roles))
    if layout.one_input_may_suffice:
        leaks = {name: why for name, why in leaks.items() if why != TOO_CLOSE}
    references = {
        name: quantities(column.take(rows))
        for name, column in table.columns.items()
        if names and name not in (*names, *cast.roles.values(), cast.target) and column.is_numeric
    }
    if not layout.one_input_may_suffice:  # A limit may have a heading that we cannot read.
        references |= {name: values for name, values in columns.items() if _has_few_numbers(values)}
    suspects = [name for name in names if may_be_the_target(table.columns[name], layout)]
    followers = [name for name in suspects if moves_with(quantities(table.columns[name])[rows], y)]
    followers += [
        name
        for name, values in columns.items()
        if values.dtype == float
        and not is_setting(table.columns[name], layout)
        and responds_within_groups(values, y, causes, groups[rows])
    ]
    return dict.fromkeys(followers, MEASURED) | find_comparisons(y, columns, references) | leaks


def _has_few_numbers(values: np.ndarray) -> bool:
    return values.dtype == float and 4 * len(np.unique(values)) <= len(values)
