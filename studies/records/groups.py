"""Finding the groups: the rows of one blast, mix or batch, which count as one piece of evidence.

A group stays on one side of every split. Groups come from a column that names them, or else from
the values that their rows share. Rows that are copies of each other also stay together.

A *stage* is what a group's rows differ in by design, such as the age of a mix's specimens. A
*recipe* is a mix's proportions, and a *batch* is one making of a recipe. A *role* is a recognised
meaning of a column, such as the charge. `layout.design` lists the roles of a blast's design, such
as its number of holes, and is empty in other fields.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from studies.findings import detail, quoted
from studies.records.columns import (
    cell_values,
    changes_within,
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

MIN_INFERRED_GROUPS = 10
"""The fewest groups that may be inferred from the values of a large sheet."""
_ROWS_PER_GROUP = 4
"""In a small sheet, one inferred group for every so many rows is also enough."""
_MIN_BATCHES = 5
"""Recipes made fewer times than this, on average, are repeated laboratory tests, not batches."""
_MANY_SPECIMENS = 5
"""A mean of this many rows for each recipe and age is too many for the specimens of one mix."""
_SEVERAL_STAGES = 1.5
"""A mean of this many stages per group shows testing at several ages, such as 7 and 28 days."""
_ONE_STAGE = 1.15
"""A mean below this many stages per group shows testing at one age, with a few exceptions."""
_REUSE_FACTOR = 1.2
"""Names are taken to be used again if there are this many times as many blasts as names."""
_MIN_MULTI_ROW_FRACTION = 0.8
"""Without dates, charges divide the names only if this fraction of the parts have several rows."""
_LONG_RUN = 1.5
"""Runs of equal values with this many rows on average show that a blast's rows are together."""


def find_groups(
    sheet: Sheet,
    layout: Layout,
    inputs: list[str],
    results: Results,
    id_like_columns: Sequence[str],
) -> tuple[Ints, list[str]]:
    """Each row's group, numbered from 0 in order of appearance, and notes on how it was found.

    `id_like_columns` are the columns that look like group IDs from their values alone.
    """
    table, dates, stages = sheet.table, sheet.dates, _stages(sheet, layout)
    if sheet.group:
        groups, notes = recorded_groups(sheet, layout)
        if not sheet.is_group_chosen and dates and _are_batches(dates.keys, groups, stages):
            groups = factorize_rows([groups, dates.keys])
            notes.append(_batches_note(layout, f"each day in '{dates.column}'", groups))
    elif layout.design:
        groups, notes = _groups_by_design(sheet, layout, id_like_columns)
    else:
        groups, notes = _groups_by_recipe(sheet, layout, inputs, id_like_columns)

    # Equal rows with different dates are equal by chance, so the date is part of the key.
    key_columns = [factorize_by(table, sheet.headings(layout.required) or inputs), results.y]
    if dates:
        key_columns.append(dates.keys)
    # Censored results share the instrument's limit, so being equal does not show copying.
    may_be_copies = results.censoring == 0
    if sheet.group and stages is not None:
        may_be_copies &= _is_in_copied_group(groups, factorize_rows(key_columns))
    # A row that cannot be a copy gets a key that no other row has.
    key_columns.append(np.where(may_be_copies, -1, np.arange(len(table))))
    duplicate_codes = factorize_rows(key_columns)
    if copy_count := len(table) - count_codes(duplicate_codes):
        note = f"Rows that repeat an earlier record ({copy_count:,}) stay with it in every split."
        if 2 * copy_count >= len(table):
            note += f" Of {len(table):,} rows that is many: if they are copies, remove them."
        return _merge_groups(groups, duplicate_codes), [*notes, note]
    return groups, notes


def recorded_groups(sheet: Sheet, layout: Layout) -> tuple[Ints, list[str]]:
    """`find_groups` by the `sheet.group` column alone.

    A name that is used again starts another group: with dates, on another date, and without them,
    with another charge. Rare cases are taken for typos, unless both date and charge differ.
    """
    column, dates = sheet.table.columns[sheet.group or ""], sheet.dates
    by_name = pd.factorize(factorize_names(labels(column)))[0]
    per_group_columns = sheet.headings(layout.per_group)
    # Names are divided only in a field with a value per group, such as the charge, and only under a
    # heading such as `Blast`. The user may have chosen another column to get wider groups.
    if not per_group_columns or not heading_of(column).names(layout.group):
        return by_name, []
    groups = factorize_rows([by_name, factorize_by(sheet.table, per_group_columns)])
    fewest_if_reused = _REUSE_FACTOR * count_codes(by_name)
    if dates:
        # An undated row goes with the rows that have its name and its charge.
        day_keys = pd.Series(dates.keys)
        day_keys = day_keys.fillna(day_keys.groupby(groups).transform("min"))
        day_keys = day_keys.fillna(day_keys.groupby(by_name).transform("min"))
        by_date = factorize_rows([by_name, day_keys.to_numpy()])
        # A few odd dates are taken for typos, and divide a name only where the charge changes too.
        is_reuse_rare = count_codes(by_date) < fewest_if_reused
        groups = _merge_groups(by_date, groups) if is_reuse_rare else by_date
    else:
        has_several_rows = np.bincount(groups) > 1
        is_reuse_rare = has_several_rows.sum() < fewest_if_reused
        if is_reuse_rare or has_several_rows.mean() < _MIN_MULTI_ROW_FRACTION:
            return by_name, []
    if count_codes(groups) == count_codes(by_name):
        return by_name, []
    noun = layout.group.label.capitalize()
    headings = quoted([dates.column] if dates else per_group_columns)
    return groups, [f"{noun} numbers are used more than once; {headings} tells them apart."]


def with_group_column_checked(sheet: Sheet, layout: Layout) -> Sheet:
    """Correct a group column that was found by its heading, if its values show it to be wrong.

    The column may only number the rows. Or it may name a few recipes that are made again and
    again, and then a second column, which names the batches, gives the groups.
    """
    table, stages = sheet.table, _stages(sheet, layout)
    if not sheet.group or sheet.is_group_chosen or stages is None:
        return sheet
    names, shared_columns = labels(table.columns[sheet.group]), _shared_columns(sheet, layout)
    if shared_columns and len(set(names)) == len(table):
        recipes = factorize_by(table, shared_columns)
        rows_per_stage = len(table) / count_codes(factorize_rows([recipes, stages]))
        # Each recipe is tested at several ages with a few specimens, so the recipes are the groups.
        has_several_stages = stages_per_group(recipes, stages) >= _SEVERAL_STAGES
        if has_several_stages and rows_per_stage < _MANY_SPECIMENS:
            reason = f"numbers the rows, since the rows of one {layout.group.label} differ in it"
            return replace(sheet, group=None, not_inputs=sheet.not_inputs | {sheet.group: reason})
    if batch_columns := candidates(table, layout.group, [sheet.group]):
        recipes = factorize_names(names)
        batches = factorize_names(labels(table.columns[batch_columns[0]]))
        is_nested = not changes_within(recipes, factorize_rows([batches]))
        if is_nested and _are_batches(batches, recipes, stages):
            note = _batches_note(layout, f"each '{batch_columns[0]}'", batches)
            return replace(sheet, group=batch_columns[0]).noting(detail(note))
    return sheet


def with_dates_and_names(sheet: Sheet, layout: Layout) -> Sheet:
    """Add each row's date, and the name by which the user's site.toml refers to the row's group.

    The name is the group's label, with the date if the label was used on an earlier day. With no
    label, it is the date and the values that the group's rows share, or else all the row's cells.
    """
    table = sheet.table
    dates = layout.rules().dates(sheet) or find_dates(table, sheet.decisions, sheet.day_first)
    days = pd.Series(dates.days if dates else np.full(len(table), np.nan))
    date_texts = days.map({day: as_date(day) for day in days.dropna().unique()}).astype(object)
    shared_cells = [table.columns[name].labels for name in _shared_columns(sheet, layout)]
    names = _join_cells([date_texts.to_numpy(), *shared_cells])
    if (is_nameless := names == "").any():
        all_cells = [column.labels[is_nameless] for column in table.columns.values()]
        names[is_nameless] = _join_cells(all_cells)
    if sheet.group:
        group_labels = pd.Series(labels(table.columns[sheet.group]), dtype=object)
        # A name that is used again on a later day is a new group, to which no old decision applies.
        first_days = days.groupby(group_labels).transform("min")
        is_reused = (days > first_days).reindex(days.index, fill_value=False)
        group_labels[is_reused] = group_labels[is_reused] + ", " + date_texts[is_reused]
        names = np.where(group_labels.isna(), names, group_labels)
    sheet = sheet.noting(*dates.findings) if dates else sheet
    return replace(sheet, dates=dates, group_names=names, stage=next(iter(layout.stages), None))


def refuse_side_by_side_tables(table: Table, layout: Layout) -> None:
    """Refuse two tables side by side, whose results would all go to the groups on the left."""
    for name in candidates(table, layout.group):
        for column in table.columns.values():
            # A heading that occurs again was renamed, as in `Blast (column 7)`.
            is_repeat = column.name.startswith(f"{name} (column ")
            if is_repeat and (column.text != table.columns[name].text)[column.has_entry].any():
                raise InputError(
                    f"'{name}' heads two different columns of {table.name}, as if it held two "
                    "tables side by side. Move the rows of the second under the first."
                )


def stages_per_group(groups: Ints, stages: Ints) -> float:
    """How many different stages, such as ages, a group has on average."""
    return count_codes(factorize_rows([groups, stages])) / count_codes(groups)


def _groups_by_design(
    sheet: Sheet, layout: Layout, id_like_columns: Sequence[str]
) -> tuple[Ints, list[str]]:
    """Unnamed blasts: the rows that agree in their date, their charge and their design."""
    table = sheet.table
    names = [*id_like_columns, *_design_columns(table, layout), *sheet.headings(layout.per_group)]
    shared_values = {name: cell_values(table.columns[name]) for name in names}
    if sheet.dates:
        shared_values[sheet.dates.column] = sheet.dates.keys
    if not shared_values:
        return _groups_if_enough(np.arange(len(table)), layout, "")
    groups = factorize_rows(list(shared_values.values()))
    description = f"rows with the same {quoted(shared_values)}"
    # One number alone can recur by chance, so only consecutive rows are joined. In a sorted or
    # shuffled sheet all equal rows are joined, since true groups would otherwise be divided.
    if len(shared_values) == 1:
        are_runs_long = _LONG_RUN * count_codes(number_runs(groups)) <= len(table)
        seldom_recurs = 2 * count_codes(groups) > len(table)
        if (are_runs_long or seldom_recurs) and not sorted_by(table):
            groups, description = number_runs(groups), f"consecutive {description}"
    return _groups_if_enough(groups, layout, description)


def _groups_by_recipe(
    sheet: Sheet, layout: Layout, inputs: list[str], id_like_columns: Sequence[str]
) -> tuple[Ints, list[str]]:
    """Unnamed mixes: the rows that agree in every input, except those that vary within a mix."""
    table, dates, stages = sheet.table, sheet.dates, _stages(sheet, layout)
    cells = {name: cell_values(table.columns[name]) for name in inputs}
    varying_inputs = sheet.headings(layout.stages)
    if stages is not None and varying_inputs:
        without_role = [name for name in inputs if name not in sheet.roles.values()]
        role_columns = [name for name in sheet.roles.values() if name not in varying_inputs]
        by_roles = factorize_by(table, role_columns)
        has_several_stages = role_columns and stages_per_group(by_roles, stages) >= _SEVERAL_STAGES
        for name in without_role:
            # Neither the testing machine, which may depend on the age, nor a specimen's density is
            # part of the recipe. Dividing the recipes by density leaves one age in each part.
            parts = factorize_rows([by_roles, cells[name]])
            is_per_specimen = has_several_stages and stages_per_group(parts, stages) < _ONE_STAGE
            if is_per_specimen or not changes_within(cells[name], stages):
                varying_inputs.append(name)
    if id_like_columns:
        by_id = factorize_by(table, id_like_columns[:1])
        fixed_inputs = [name for name in inputs if name not in varying_inputs]
        varying_inputs += [name for name in fixed_inputs if changes_within(cells[name], by_id)]
    recipe_cells = [cells[name] for name in inputs if name not in varying_inputs]
    groups = factorize_rows(recipe_cells) if recipe_cells else np.arange(len(table))
    description = f"inputs, {quoted(varying_inputs)} apart," if varying_inputs else "inputs"
    if dates and _are_batches(dates.keys, groups, stages):
        groups = factorize_rows([groups, dates.keys])
        description = f"'{dates.column}' and {description}"
    return _groups_if_enough(groups, layout, f"rows with the same {description}")


def _groups_if_enough(groups: Ints, layout: Layout, description: str) -> tuple[Ints, list[str]]:
    """The inferred groups and a note, or a group for each row if they are too few to split.

    `description` says, for the note, what the rows of a group have in common.
    """
    count, row_count = count_codes(groups), len(groups)
    opening = f"No {layout.group.label} is recorded"
    if count == row_count or count < min(MIN_INFERRED_GROUPS, row_count / _ROWS_PER_GROUP):
        note = f"{opening}, so each row stands alone. If one is, name it with --group."
        return np.arange(row_count), [note]
    note = f"{opening}, so {description} count as one: {count} in all. --group changes that."
    return groups, [note]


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
        and (name in sheet.roles.values() or heading_of(column).mentions(layout.setting_words))
    ]


def _join_cells(columns: list[np.ndarray]) -> np.ndarray:
    """For each row, its cells that are not empty, joined with commas."""
    rows = zip(*columns, strict=True)
    names = [", ".join(cell for cell in row if isinstance(cell, str) and cell) for row in rows]
    return np.array(names, dtype=object)


def _stages(sheet: Sheet, layout: Layout) -> Ints | None:
    """Each row's stage, such as its age, numbered from 0. None in a field that has no stages."""
    return factorize_by(sheet.table, sheet.headings(layout.stages)) if layout.stages else None


def _are_batches(keys: np.ndarray, recipes: Ints, stages: Ints | None) -> bool:
    """Whether `keys`, such as dates, divide the recipes into many batches.

    Batches must have several stages on average, or as many as the recipes have.
    """
    if stages is None:
        return False
    recipes, batches = factorize_rows([recipes]), factorize_rows([recipes, keys])
    if count_codes(batches) < max(MIN_INFERRED_GROUPS, _MIN_BATCHES * count_codes(recipes)):
        return False
    stages_needed = min(_SEVERAL_STAGES, stages_per_group(recipes, stages))
    return stages_per_group(batches, stages) >= stages_needed


def _batches_note(layout: Layout, description: str, groups: Ints) -> str:
    return (
        f"A {layout.group.label} is made again and again, so {description} counts as one: "
        f"{len(set(groups)):,} in all. --group changes that."
    )


def _is_in_copied_group(groups: Ints, duplicate_codes: Ints) -> Bools:
    """For each row, whether it or an equal row is in a group that mostly recurs in other groups.

    A single result can recur by chance, but most of a group cannot.
    """
    recurs = pd.Series(groups).groupby(duplicate_codes).transform("nunique") > 1
    is_copy = recurs.groupby(groups).transform("mean") > 0.5
    return is_copy.groupby(duplicate_codes).transform("any").to_numpy()


def _merge_groups(groups: Ints, keys: Ints) -> Ints:
    """Merge the groups that share a key, by union-find. Both are numbered from 0.

    SciPy's `connected_components` takes longer to import than most sheets take to read.
    """
    first_group_with_key = groups[np.unique(keys, return_index=True)[1]][keys]
    roots = np.arange(count_codes(groups))
    while (roots[groups] != roots[first_group_with_key]).any():
        root_pairs = roots[groups], roots[first_group_with_key]
        np.minimum.at(roots, np.maximum(*root_pairs), np.minimum(*root_pairs))
        while (roots[roots] != roots).any():
            roots = roots[roots]
    return pd.factorize(roots[groups])[0]
