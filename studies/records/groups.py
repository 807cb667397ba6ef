"""Finding the groups: the rows of one blast, mix or batch, which count as one piece of evidence.

A group stays on one side of every split. Groups come from a column that names them, or else from
the values that their rows share. Rows that are copies of each other also stay together.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from studies.findings import detail, quoted
from studies.records.columns import (
    content,
    count_codes,
    factorize_by,
    factorize_names,
    factorize_rows,
    heading_of,
    labels,
    number_runs,
)
from studies.records.dates import as_date, find_dates
from studies.records.layout import Layout
from studies.records.roles import candidates
from studies.records.sheet import Results, Sheet
from studies.records.time_order import sorted_by
from wrf.errors import InputError
from wrf.tables.table import Table
from wrf.typing import Bools, Ints

FEWEST_INFERRED = 10
"""Groups that no column names are used only if there are so many."""
_FEWEST_BATCHES = 5
"""A recipe that is made fewer times is a laboratory's repeated test, and stays one group."""


def find_groups(
    sheet: Sheet, layout: Layout, inputs: list[str], results: Results, naming: Sequence[str]
) -> tuple[Ints, list[str]]:
    """Each row's group, numbered from 0 in order of appearance, and notes on how it was found.

    `naming` are the columns whose values, and not their headings, show that they name the groups.
    """
    table, dates, stages = sheet.table, sheet.dates, _stages(sheet, layout)
    if sheet.group:
        groups, notes = recorded_groups(sheet, layout)
        if not sheet.is_group_chosen and dates and _are_batches(dates.keys, groups, stages):
            groups = factorize_rows([groups, dates.keys])
            notes.append(_batches_note(layout, f"each day in '{dates.column}'", groups))
    elif layout.design:
        groups, notes = _groups_by_design(sheet, layout, naming)
    else:
        groups, notes = _groups_by_recipe(sheet, layout, inputs, naming)

    # Rows that are alike on two days are alike by chance, so the date is part of a record.
    record = [factorize_by(table, sheet.headings(layout.required) or inputs), results.y]
    record += [dates.keys] if dates else []
    # Censored results are alike because the instrument's range is, and not because of copying.
    may_be_copies = results.censoring == 0
    if sheet.group and stages is not None:
        may_be_copies &= _is_in_copied_group(groups, factorize_rows(record))
    records = factorize_rows([*record, np.where(may_be_copies, -1, np.arange(len(table)))])
    if repeats := len(table) - count_codes(records):
        note = f"Rows that repeat an earlier record ({repeats:,}) stay with it in every split."
        if 2 * repeats >= len(table):
            note += f" Of {len(table):,} rows that is many: if they are copies, remove them."
        return _merge_groups(groups, records), [*notes, note]
    return groups, notes


def recorded_groups(sheet: Sheet, layout: Layout) -> tuple[Ints, list[str]]:
    """`find_groups` by the `sheet.group` column alone.

    A name that is used again, on another date or with another charge, starts another group.
    """
    column, dates = sheet.table.columns[sheet.group or ""], sheet.dates
    named = pd.factorize(factorize_names(labels(column)))[0]
    shared = sheet.headings(layout.per_group)
    # A column that the user chose, under some other heading, is taken as it is.
    if not shared or not heading_of(column).names(layout.group):
        return named, []
    groups = factorize_rows([named, factorize_by(sheet.table, shared)])
    if dates:
        # An undated row goes with the rows that have its name and its charge.
        days = pd.Series(dates.keys)
        days = days.fillna(days.groupby(groups).transform("min"))
        days = days.fillna(days.groupby(named).transform("min"))
        by_date = factorize_rows([named, days.to_numpy()])
        # A few odd dates are slips of the pen, unless the charge changes with them.
        are_few = count_codes(by_date) < 1.2 * count_codes(named)
        groups = _merge_groups(by_date, groups) if are_few else by_date
    elif (np.bincount(groups) > 1).sum() < max(0.8 * count_codes(groups), 1.2 * count_codes(named)):
        return named, []
    if count_codes(groups) == count_codes(named):
        return named, []
    label, sign = layout.group.label.capitalize(), quoted([dates.column] if dates else shared)
    return groups, [f"{label} numbers are used more than once; {sign} tells them apart."]


def with_group_column_checked(sheet: Sheet, layout: Layout) -> Sheet:
    """Correct a group column that was found by its heading, if its values show it to be wrong.

    The column may only number the rows. Or it may name a few recipes that are made again and
    again, and then a second column, which names the batches, gives the groups.
    """
    table, stages = sheet.table, _stages(sheet, layout)
    if not sheet.group or sheet.is_group_chosen or stages is None:
        return sheet
    names, shared = labels(table.columns[sheet.group]), _shared_columns(sheet, layout)
    if shared and len(set(names)) == len(table):
        recipes = factorize_by(table, shared)
        repeats = len(table) / count_codes(factorize_rows([recipes, stages]))
        if stages_per_group(recipes, stages) >= 1.5 and repeats < _FEWEST_BATCHES:
            why = f"numbers the rows, since the rows of one {layout.group.label} differ in it"
            return replace(sheet, group=None, not_inputs=sheet.not_inputs | {sheet.group: why})
    if finer := candidates(table, layout.group, [sheet.group]):
        recipes, batches = factorize_names(names), factorize_names(labels(table.columns[finer[0]]))
        is_nested = not changes_within(recipes, factorize_rows([batches]))
        if is_nested and _are_batches(batches, recipes, stages):
            note = _batches_note(layout, f"each '{finer[0]}'", batches)
            return replace(sheet, group=finer[0]).noting(detail(note))
    return sheet


def with_dates_and_names(sheet: Sheet, layout: Layout) -> Sheet:
    """Add each row's date, and the name by which a decision refers to the row's group.

    The name is the group's label, or else its date and the values that its rows share.
    """
    table = sheet.table
    dates = layout.rules().dates(sheet) or find_dates(table, sheet.decisions, sheet.day_first)
    days = pd.Series(dates.days if dates else np.full(len(table), np.nan))
    written = days.map({day: as_date(day) for day in days.dropna().unique()}).astype(object)
    shared = [table.columns[name].labels for name in _shared_columns(sheet, layout)]
    names = _join_cells([written.to_numpy(), *shared])
    if (nameless := names == "").any():
        names[nameless] = _join_cells([each.labels[nameless] for each in table.columns.values()])
    if sheet.group:
        given = pd.Series(labels(table.columns[sheet.group]), dtype=object)
        # A name that is used again on a later day is a new group, which no old decision covers.
        first_days = days.groupby(given).transform("min")
        is_reused = (days > first_days).reindex(days.index, fill_value=False)
        given[is_reused] = given[is_reused] + ", " + written[is_reused]
        names = np.where(given.isna(), names, given)
    return replace(sheet, dates=dates, group_names=names, stage=next(iter(layout.stages), None))


def require_one_block(table: Table, layout: Layout) -> None:
    """Refuse two tables side by side, whose results would all go to the groups on the left."""
    for name in candidates(table, layout.group):
        for other in table.columns.values():
            is_repeat = other.name.startswith(f"{name} (column ")
            if is_repeat and (other.text != table.columns[name].text)[other.given].any():
                raise InputError(
                    f"'{name}' heads two different columns of {table.name}, as if it held two "
                    "tables side by side. Move the rows of the second under the first."
                )


def changes_within(cells: np.ndarray, groups: Ints) -> bool:
    """Whether any of the groups, which are numbered from 0, has several values."""
    return count_codes(factorize_rows([groups, cells])) > count_codes(groups)


def stages_per_group(groups: Ints, stages: Ints) -> float:
    """How many different stages, such as ages, a group has on average."""
    return count_codes(factorize_rows([groups, stages])) / count_codes(groups)


def _groups_by_design(
    sheet: Sheet, layout: Layout, naming: Sequence[str]
) -> tuple[Ints, list[str]]:
    """Unnamed blasts: the rows that agree in their date, their charge and their design."""
    table = sheet.table
    names = [*naming, *_design_columns(table, layout), *sheet.headings(layout.per_group)]
    design = {name: content(table.columns[name]) for name in names}
    if sheet.dates:
        design[sheet.dates.column] = sheet.dates.keys
    groups = factorize_rows(list(design.values())) if design else np.arange(len(table))
    alike = f"rows with the same {quoted(design or ['inputs'])}"
    # One number alone can recur by chance, so only consecutive rows are joined. In a sorted or
    # shuffled sheet that would divide true groups, and count their evidence several times.
    if len(design) == 1:
        are_runs_long = 1.5 * count_codes(number_runs(groups)) <= len(table)
        seldom_recurs = 2 * count_codes(groups) > len(table)
        if (are_runs_long or seldom_recurs) and not sorted_by(table):
            groups, alike = number_runs(groups), f"consecutive {alike}"
    return _if_enough(groups, layout, alike)


def _groups_by_recipe(
    sheet: Sheet, layout: Layout, inputs: list[str], naming: Sequence[str]
) -> tuple[Ints, list[str]]:
    """Unnamed mixes: the rows that agree in every input, except those that vary within a mix."""
    table, dates, stages = sheet.table, sheet.dates, _stages(sheet, layout)
    cells = {name: content(table.columns[name]) for name in inputs}
    varying = sheet.headings(layout.stages)
    if stages is not None:  # An input that the stage decides, such as the press, is not the mix's.
        free = [name for name in inputs if name not in sheet.roles.values()]
        varying += [name for name in free if not changes_within(cells[name], stages)]
    if naming:
        named = factorize_by(table, naming[:1])
        varying += [n for n in inputs if n not in varying and changes_within(cells[n], named)]
    varying += _specimen_columns(sheet, inputs, varying)
    recipe = [cells[name] for name in inputs if name not in varying]
    groups = factorize_rows(recipe) if recipe else np.arange(len(table))
    alike = f"inputs, {quoted(varying)} apart," if varying else "inputs"
    if dates and _are_batches(dates.keys, groups, stages):
        groups, alike = factorize_rows([groups, dates.keys]), f"'{dates.column}' and {alike}"
    return _if_enough(groups, layout, f"rows with the same {alike}")


def _if_enough(groups: Ints, layout: Layout, alike: str) -> tuple[Ints, list[str]]:
    """The inferred groups, or a group for each row if they are too few to split."""
    count, rows, start = count_codes(groups), len(groups), f"No {layout.group.label} is recorded"
    if count == rows or count < min(FEWEST_INFERRED, rows / 4):
        note = f"{start}, so each row stands alone. If one is, name it with --group."
        return np.arange(rows), [note]
    return groups, [f"{start}, so {alike} count as one: {count} in all. --group changes that."]


def _specimen_columns(sheet: Sheet, inputs: list[str], varying: list[str]) -> list[str]:
    """The inputs that differ for each specimen, where the roles show mixes tested at every age."""
    table = sheet.table
    free = [name for name in inputs if name not in (*sheet.roles.values(), *varying)]
    recipe = [name for name in inputs if name not in (*free, *varying)]
    if not (varying and recipe and free):
        return []
    recipes, stages = factorize_by(table, recipe), factorize_by(table, varying)
    counts = pd.DataFrame({"recipe": recipes, "stage": stages}).value_counts().groupby("recipe")
    if ((counts.size() > 1) & (counts.min() == counts.max())).mean() < 0.8:
        return []
    divided = {name: factorize_rows([recipes, content(table.columns[name])]) for name in free}
    return [name for name in free if stages_per_group(divided[name], stages) < 1.15]


def _design_columns(table: Table, layout: Layout) -> list[str]:
    return [name for role in layout.design for name in candidates(table, role)]


def _shared_columns(sheet: Sheet, layout: Layout) -> list[str]:
    """The columns in which a group's rows agree, as far as the headings show."""
    if layout.design:
        return sheet.headings(layout.per_group) + _design_columns(sheet.table, layout)
    return [
        name
        for name, column in sheet.table.columns.items()
        if name not in sheet.headings(layout.stages)
        and (name in sheet.roles.values() or heading_of(column).mentions(layout.quantities))
    ]


def _join_cells(columns: list[np.ndarray]) -> np.ndarray:
    rows = zip(*columns, strict=True)
    names = [", ".join(cell for cell in row if isinstance(cell, str) and cell) for row in rows]
    return np.array(names, dtype=object)


def _stages(sheet: Sheet, layout: Layout) -> Ints | None:
    """Each row's stage, such as its age, numbered from 0. None in a field that has no stages."""
    return factorize_by(sheet.table, sheet.headings(layout.stages)) if layout.stages else None


def _are_batches(keys: np.ndarray, recipes: Ints, stages: Ints | None) -> bool:
    """Whether the keys divide each recipe many times over, and yet keep its stages together."""
    if stages is None:
        return False
    recipes, batches = factorize_rows([recipes]), factorize_rows([recipes, keys])
    if count_codes(batches) < max(FEWEST_INFERRED, _FEWEST_BATCHES * count_codes(recipes)):
        return False
    return stages_per_group(batches, stages) >= min(1.5, stages_per_group(recipes, stages))


def _batches_note(layout: Layout, each: str, groups: Ints) -> str:
    return (
        f"A {layout.group.label} is made again and again, so {each} counts as one: "
        f"{len(set(groups)):,} in all. --group changes that."
    )


def _is_in_copied_group(groups: Ints, records: Ints) -> Bools:
    """Whether most of a row's group recurs elsewhere. A single result can recur by chance."""
    recurs = pd.Series(groups).groupby(records).transform("nunique") > 1
    is_copy = recurs.groupby(groups).transform("mean") > 0.5
    return is_copy.groupby(records).transform("any").to_numpy()


def _merge_groups(groups: Ints, keys: Ints) -> Ints:
    """Merge the groups that share a key, by union-find. Both are numbered from 0.

    SciPy's `connected_components` takes longer to import than most sheets take to read.
    """
    linked = groups[np.unique(keys, return_index=True)[1]][keys]
    roots = np.arange(count_codes(groups))
    while (roots[groups] != roots[linked]).any():
        ends = roots[groups], roots[linked]
        np.minimum.at(roots, np.maximum(*ends), np.minimum(*ends))
        while (roots[roots] != roots).any():
            roots = roots[roots]
    return pd.factorize(roots[groups])[0]
