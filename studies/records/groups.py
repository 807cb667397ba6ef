"""Rows that must stay on one side of every split: an event, a recipe, or a repeated record."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from studies.findings import detail, quoted
from studies.records.columns import (
    content,
    factorize_names,
    factorize_rows,
    heading_of,
    labels,
    number_runs,
)
from studies.records.dates import as_date, find_dates
from studies.records.layout import Layout
from studies.records.roles import Cast, candidates
from studies.records.sheet import Dates, Results, Sheet
from studies.records.time_order import sorted_by
from studies.records.vocabulary import mentions
from wrf.errors import InputError
from wrf.tables.table import Table
from wrf.typing import Bools, Ints

FEWEST_INFERRED = 10
_FEWEST_BATCHES = 5
"""For each recipe. With fewer, they are a laboratory's repeats, and stay together."""


def find_groups(
    table: Table,
    cast: Cast,
    layout: Layout,
    inputs: list[str],
    dates: Dates | None,
    results: Results,
    naming: Sequence[str] = (),
) -> tuple[Ints, list[str]]:
    """Each row's group, numbered from 0 in order of appearance, and notes on how it was found.

    `naming` are the columns whose values, and not their headings, show that they name the groups.
    """

    def cells(name: str) -> np.ndarray:
        return content(table.columns[name])

    present = [role for role in layout.roles if role.name in cast.roles]
    marks = [cast.roles[role.name] for role in present if role.per_group]
    varying = [cast.roles[role.name] for role in present if role.within_group]
    label, stages = layout.group.label, _stages(table, cast, layout)
    if cast.group:
        column = table.columns[cast.group]
        if heading_of(column).rank(layout.group) is None:
            marks = []  # The user's own grouping is taken as it is.
        found, notes = _recorded_groups(
            labels(column), label, dates, {name: cells(name) for name in marks}
        )
        if not cast.is_group_asked and dates and _are_batches(dates.keys, found, stages):
            found = factorize_rows([found, dates.keys])
            notes.append(_on_batches(label, f"each day in '{dates.column}'", found))
    elif layout.design:
        shared = [name for role in layout.design for name in candidates(table, role)]
        design = {name: cells(name) for name in [*naming, *shared, *marks]}
        if dates:
            design[dates.column] = dates.keys
        found, notes = _inferred_groups(
            list(design.values()),
            len(table),
            label,
            quoted(design) if design else "inputs",
            consecutive=len(design) == 1 and _lie_together(next(iter(design.values())), table),
        )
    else:
        # What changes with the stage, or under one name, tells no groups apart.
        if stages is not None:
            others = [name for name in inputs if name not in cast.roles.values()]
            varying += [name for name in others if not changes_within(cells(name), stages)]
        if naming:
            names = factorize_rows([cells(naming[0])])
            varying += [n for n in inputs if n not in varying and changes_within(cells(n), names)]
        varying += _own_to_each_row(table, inputs, varying, cast)
        recipe = [cells(name) for name in inputs if name not in varying]
        alike = f"inputs, {quoted(varying)} apart," if varying else "inputs"
        if recipe and dates and _are_batches(dates.keys, factorize_rows(recipe), stages):
            recipe, alike = [*recipe, dates.keys], f"'{dates.column}' and {alike}"
        found, notes = _inferred_groups(recipe, len(table), label, alike, consecutive=False)
    required = [cast.roles[role.name] for role in layout.roles if role.required]
    record = [*map(cells, required or inputs), results.y]
    # What is alike on two days is so by chance, and joining them would move one in time.
    record += [dates.keys] if dates else []
    # Bounds are alike because the range is, and not because one was copied from another.
    may_be_copies = results.censoring == 0
    if cast.group and stages is not None:
        may_be_copies &= _are_copied_whole(found, factorize_rows(record))
    joined, repeats = _join_repeats(found, record, may_be_copies)
    return joined, notes + repeats


def name_groups(sheet: Sheet, layout: Layout) -> np.ndarray:
    """Each row's group as a decision names it: by its label, or else by its date and design."""
    table, group = sheet.table, sheet.group
    days = pd.Series(sheet.dates.days if sheet.dates else np.full(len(table), np.nan))
    dates = days.map({day: as_date(day) for day in days.dropna().unique()}).astype(object)
    design = [table.columns[name].labels for name in _defining(table, sheet.roles, layout)]
    names = _joined([dates.to_numpy(), *design])
    if (nameless := names == "").any():
        names[nameless] = _joined([each.labels[nameless] for each in table.columns.values()])
    if group is None:
        return names
    given = pd.Series(labels(table.columns[group]), dtype=object)
    # A name that is used again on a later day is another group's, which no old decision covers.
    is_reused = (days > days.groupby(given).transform("min")).reindex(days.index, fill_value=False)
    given[is_reused] = given[is_reused] + ", " + dates[is_reused]
    return np.where(given.isna(), names, given)


def require_one_block(table: Table, layout: Layout) -> None:
    """A log that goes on to the right would have its results charged to the rows on the left."""
    for name in candidates(table, layout.group):
        ours = table.columns[name]
        for other in table.columns.values():
            is_repeat = other.name.startswith(f"{name} (column ")
            if is_repeat and (other.text != ours.text)[other.given].any():
                raise InputError(
                    f"'{name}' heads two different columns of {table.name}, as if it held two "
                    "tables side by side. Move the rows of the second under the first."
                )


def _defining(table: Table, roles: Mapping[str, str], layout: Layout) -> list[str]:
    """The columns that a group's rows share, as far as their headings tell."""
    present = [role for role in layout.roles if role.name in roles]
    if layout.design:
        marks = [roles[role.name] for role in present if role.per_group]
        return marks + [name for role in layout.design for name in candidates(table, role)]
    stages = [roles[role.name] for role in present if role.within_group]
    return [
        name
        for name, column in table.columns.items()
        if name not in stages
        and (name in roles.values() or mentions(heading_of(column).words, layout.quantities))
    ]


def _joined(columns: list[np.ndarray]) -> np.ndarray:
    rows = zip(*columns, strict=True)
    names = [", ".join(cell for cell in row if isinstance(cell, str) and cell) for row in rows]
    return np.array(names, dtype=object)


def with_batches(table: Table, cast: Cast, layout: Layout) -> Cast:
    """In a log of a few recipes that are made again and again, each batch is a group."""
    if not cast.group or cast.is_group_asked:
        return cast
    if _parts_the_stages(table, cast.group, cast, layout):
        why = f"numbers the rows, since the rows of one {layout.group.label} differ in it"
        return replace(cast, group=None, aside=cast.aside | {cast.group: why})
    finer = candidates(table, layout.group, [cast.group])
    if not finer:
        return cast
    recipes, batches = (factorize_names(labels(table.columns[n])) for n in (cast.group, finer[0]))
    is_nested = factorize_rows([recipes, batches]).max() == factorize_rows([batches]).max()
    if not is_nested or not _are_batches(batches, recipes, _stages(table, cast, layout)):
        return cast
    note = _on_batches(layout.group.label, f"each '{finer[0]}'", batches)
    return replace(cast, group=finer[0], findings=[*cast.findings, detail(note)])


def _parts_the_stages(table: Table, name: str, cast: Cast, layout: Layout) -> bool:
    """Whether each row has a name of its own, though each recipe is one series of stages."""
    stages, recipe = _stages(table, cast, layout), _defining(table, cast.roles, layout)
    if stages is None or not recipe or len(set(labels(table.columns[name]))) < len(table):
        return False
    recipes = factorize_rows([content(table.columns[each]) for each in recipe])
    repeats = len(table) / (factorize_rows([recipes, stages]).max() + 1)
    return stages_per_group(recipes, stages) >= 1.5 and repeats < _FEWEST_BATCHES


def _lie_together(marks: np.ndarray, table: Table) -> bool:
    """Whether only neighbours that share a number are one group, since it recurs by chance.

    In a sheet that was sorted or shuffled, all rows that share it are: parting a group would count
    its evidence several times.
    """
    codes = factorize_rows([marks])
    are_runs_long = 1.5 * (number_runs(codes).max() + 1) <= len(codes)
    seldom_recurs = 2 * (codes.max() + 1) > len(codes)
    return bool(are_runs_long or seldom_recurs) and not sorted_by(table)


def _stages(table: Table, cast: Cast, layout: Layout) -> Ints | None:
    """Each row's stage, such as its age, numbered. None in a field that has no stages."""
    roles = [role.name for role in layout.roles if role.within_group]
    columns = [content(table.columns[cast.roles[role]]) for role in roles if role in cast.roles]
    return factorize_rows([np.zeros(len(table)), *columns]) if roles else None


def _are_batches(keys: np.ndarray, recipes: Ints, stages: Ints | None) -> bool:
    """Whether the keys divide each recipe many times over, and yet keep its stages together."""
    if stages is None:
        return False
    recipes, batches = factorize_rows([recipes]), factorize_rows([recipes, keys])
    are_many = batches.max() + 1 >= max(FEWEST_INFERRED, _FEWEST_BATCHES * (recipes.max() + 1))
    return are_many and stages_per_group(batches, stages) >= min(
        1.5, stages_per_group(recipes, stages)
    )


def _on_batches(label: str, each: str, groups: Ints) -> str:
    return (
        f"A {label} is made again and again, so {each} counts as one: {len(set(groups)):,} in all. "
        "--group changes that."
    )


def changes_within(cells: np.ndarray, groups: Ints) -> bool:
    """Whether any of the groups, which are numbered from 0, has several values."""
    return bool(factorize_rows([groups, cells]).max() > groups.max())


def _own_to_each_row(table: Table, inputs: list[str], stages: list[str], cast: Cast) -> list[str]:
    """The inputs that would leave each row alone, where the others give whole series of stages."""
    others = [name for name in inputs if name not in (*cast.roles.values(), *stages)]
    recipe = [content(table.columns[n]) for n in inputs if n not in others and n not in stages]
    if not (stages and recipe and others):
        return []
    alike = factorize_rows(recipe)
    stage = factorize_rows([content(table.columns[name]) for name in stages])
    counts = pd.DataFrame({"alike": alike, "stage": stage}).value_counts().groupby("alike")
    is_series = (counts.size() > 1) & (counts.min() == counts.max())
    if is_series.mean() < 0.8:
        return []
    parted = {name: factorize_rows([alike, content(table.columns[name])]) for name in others}
    return [name for name, groups in parted.items() if stages_per_group(groups, stage) < 1.15]


def stages_per_group(groups: Ints, stages: Ints) -> float:
    """How many different stages, such as ages, a group has on average."""
    return (factorize_rows([groups, stages]).max() + 1) / (groups.max() + 1)


def _recorded_groups(
    names: np.ndarray, label: str, dates: Dates | None, marks: Mapping[str, np.ndarray]
) -> tuple[Ints, list[str]]:
    """Groups by their name. With `marks`, of which a group has one value, names may recur."""
    codes = factorize_names(names)
    if not marks:
        return codes, []
    split = factorize_rows([codes, *marks.values()])
    if dates:
        # An undated row goes with the rows that share its name and marks.
        days = pd.Series(dates.keys)
        days = days.fillna(days.groupby(split).transform("min"))
        days = days.fillna(days.groupby(codes).transform("min"))
        by_marks, split = split, factorize_rows([codes, days.to_numpy()])
        # A few odd dates are slips of the pen, unless the marks change with them.
        if split.max() + 1 < 1.2 * len(set(codes)):
            split = _linked(split, by_marks)
    elif (np.bincount(split) > 1).sum() < max(0.8 * (split.max() + 1), 1.2 * len(set(codes))):
        return codes, []
    if split.max() + 1 == len(set(codes)):
        return codes, []
    sign = quoted([dates.column] if dates else marks)
    return split, [
        f"{label.capitalize()} numbers are used more than once; {sign} tells them apart."
    ]


def _inferred_groups(
    design: Sequence[np.ndarray], rows: int, label: str, alike: str, consecutive: bool
) -> tuple[Ints, list[str]]:
    """Groups of rows with the same design, if that leaves enough of them to split."""
    groups = factorize_rows(design) if design else np.arange(rows)
    if consecutive:
        groups = number_runs(groups)
    count = groups.max() + 1
    if count == rows or count < min(FEWEST_INFERRED, rows / 4):
        note = f"No {label} is recorded, so each row stands alone. If one is, name it with --group."
        return np.arange(rows), [note]
    which = "consecutive rows" if consecutive else "rows"
    return groups, [
        f"No {label} is recorded, so {which} with the same {alike} count as one: {count} in all. "
        "--group changes that."
    ]


def _are_copied_whole(groups: Ints, records: Ints) -> Bools:
    """Whether most of a row's group recurs elsewhere. One result recurs in batches by chance."""
    recurs = pd.Series(groups).groupby(records).transform("nunique") > 1
    is_copy = recurs.groupby(groups).transform("mean") > 0.5
    return is_copy.groupby(records).transform("any").to_numpy()


def _join_repeats(
    groups: Ints, record: Sequence[np.ndarray], may_be_copies: Bools
) -> tuple[Ints, list[str]]:
    """Merge the groups that share a record, and number them from 0 in order of appearance."""
    rows = len(groups)
    unlike = np.where(may_be_copies, -1, np.arange(rows))
    groups, records = pd.factorize(groups)[0], factorize_rows([*record, unlike])
    repeats = rows - records.max() - 1
    if not repeats:
        return groups, []
    note = f"Rows that repeat an earlier record ({repeats:,}) stay with it in every split."
    if 2 * repeats >= rows:
        note += f" Of {rows:,} rows that is many: if they are copies, remove them."
    return _linked(groups, records), [note]


def _linked(groups: Ints, keys: Ints) -> Ints:
    """The groups, with those that share a key made one. Both are numbered from 0."""
    first_group = groups[np.unique(keys, return_index=True)[1]][keys]
    return pd.factorize(_merged(groups, first_group))[0]


def _merged(groups: Ints, linked: Ints) -> Ints:
    """For each row, the lowest group that a chain of links joins to its own.

    SciPy's `connected_components` takes longer to import than most sheets take to read.
    """
    lowest = np.arange(groups.max() + 1)
    while (lowest[groups] != lowest[linked]).any():
        ends = lowest[groups], lowest[linked]
        np.minimum.at(lowest, np.maximum(*ends), np.minimum(*ends))
        while (lowest[lowest] != lowest).any():
            lowest = lowest[lowest]
    return lowest[groups]


def recorded_groups(sheet: Sheet, layout: Layout) -> tuple[Ints, list[str]]:
    column = sheet.table.columns[sheet.group or ""]
    marks = [sheet.column(r.name) for r in layout.roles if r.per_group and r.name in sheet.roles]
    if heading_of(column).rank(layout.group) is None:
        marks = []
    found, notes = _recorded_groups(
        labels(column), layout.group.label, sheet.dates, {c.name: content(c) for c in marks}
    )
    return pd.factorize(found)[0], notes


def with_dates_and_names(sheet: Sheet, group: str | None, layout: Layout) -> Sheet:
    """The sheet with each row's date, and the name of its group."""
    dates = layout.rules().dates(sheet) or find_dates(sheet.table, sheet.decisions, sheet.day_first)
    stage = next((role.name for role in layout.roles if role.within_group), None)
    sheet = replace(sheet, dates=dates, group=group, stage=stage)
    return replace(sheet, group_names=name_groups(sheet, layout))
