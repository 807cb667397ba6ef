"""Finding the column for each role: by the user's option, by its heading, or by its values.

A *role* is a meaning that a column can have, such as the charge. A heading's *rank* says how surely
it names a role, and 0 is surest. `taken` lists the columns that already have a use. An *open point*
is a finding that stops the answer until the user settles it.
"""

import re
from collections.abc import Collection, Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from studies.findings import Finding, caution, detail, open_point, quoted
from studies.records.columns import (
    count_codes,
    factorize_by,
    factorize_rows,
    has_fitting_unit,
    heading_of,
    holds_numbers,
    is_category,
    labels,
    number_runs,
    quantities,
    read_heading,
    unit_of,
)
from studies.records.dates import is_time
from studies.records.layout import Layout, Role
from studies.records.leaks import how_combined
from studies.records.records import AS_A_GUESS
from studies.records.sheet import Sheet
from studies.records.units import convert
from studies.records.vocabulary import LIMITS, PREDICTED, REMARKS, mentions, plain_words
from wrf.errors import InputError
from wrf.tables.table import Column, Table

_MAX_DISTINCT_LIMITS = 8
"""A column with so few different values may hold limits, so is not guessed to be the target."""
_MAX_ROW_HEADINGS = 50
"""How many cells of the first column are searched for headings, in case the table is transposed."""
_MIN_GROUPS_AS_EVIDENCE = 5
"""In fewer groups, or with under two rows to a group, a label may be constant by chance."""
_MIN_LATER_ROWS = 5
"""The fewest rows, after the first of each blast, from which monitors' names are recognised."""
_MIN_NEW_NAME_FRACTION = 0.85
"""The fraction of those rows that must name a monitor which their blast has not yet named."""


def with_roles(sheet: Sheet, layout: Layout, user_columns: Mapping[str, str]) -> Sheet:
    """Apply the user's `user_columns` (role → column), and find the other roles by their headings.

    Only the target must be found here, since a later step may work out the other roles, as it
    does a distance from coordinates.
    """
    table, columns_by_role, findings = sheet.table, dict(user_columns), []
    components = find_components(table, layout.target)
    if "target" not in columns_by_role and not components and not candidates(table, layout.target):
        taken = [*user_columns.values(), *sheet.not_inputs]
        if guess := _guess_column(sheet, layout.target, taken, layout):
            columns_by_role["target"] = guess
            findings.append(guess_caution(guess, layout.target))
    target = columns_by_role.get("target")
    findings += _other_study_findings(table, layout, target, bool(components))
    # Roles of text come after the group, because they are checked against it. Coordinates, which
    # are the roles with partners, come last.
    input_roles = sorted(layout.roles, key=lambda role: (role.partner is not None, role.text))
    numeric_roles = [role for role in input_roles if not role.text and not role.partner]
    for role in (layout.target, *numeric_roles, layout.group, *input_roles[len(numeric_roles) :]):
        if role.name in columns_by_role:
            continue
        taken = [*columns_by_role.values(), *components]
        excluded = [*taken, *sheet.not_inputs]
        if role.text and role is not layout.group:
            excluded += [name for name, column in table.columns.items() if holds_numbers(column)]
        if role.is_place and (group := columns_by_role.get("group")):
            for name in _columns_describing_group(table, role, group, excluded):
                excluded.append(name)
                text = (
                    f"'{name}' never changes within a {layout.group.label}, so it is not taken "
                    f"as the {role.label}; {role.option} changes that."
                )
                findings.append(caution(text))
        columns = candidates(table, role, excluded)
        if role is layout.target and not columns:
            columns = candidates(table, role, taken)
            if not columns and not _are_surely_components(table, components, layout):
                raise missing_role_error(table, role)
        if len(columns) > 1:
            text = f"{quoted(columns)} could each be the {role.label}. Choose with {role.option}."
            if role.required:
                raise InputError(text)
            findings.append(caution(text) if role.text else open_point(text))
        if len(columns) == 1 or (columns and role.text):
            columns_by_role[role.name] = columns[0]
            findings += _weak_match_findings(table, table.columns[columns[0]], role)
    for role in (layout.target, *layout.roles):
        if role.name in columns_by_role and not role.text:
            _require_numbers(table.columns[columns_by_role[role.name]], role)
    complete_roles = with_partners(columns_by_role, layout)
    for role in layout.roles:
        if (heading := columns_by_role.get(role.name)) and role.name not in complete_roles:
            text = f"'{heading}' is not used as the {role.label}: its pair has no column."
            findings.append(caution(text))
    return replace(
        sheet.noting(*findings),
        roles=complete_roles,
        target=columns_by_role.get("target"),
        components=components,
        group=columns_by_role.get("group"),
        is_group_chosen="group" in user_columns,
    )


def with_guessed_roles(sheet: Sheet, layout: Layout) -> Sheet:
    """Give a role that no heading names to the one column whose unit and values suit it.

    Only required roles, places and roles with customary `levels` are guessed. This works in any
    language. Each guess gets a caution.
    """
    for role in layout.roles:
        if role.name in sheet.roles or (not role.text and candidates(sheet.table, role)):
            continue
        result_columns = [sheet.target, *sheet.components]
        taken = [*result_columns, sheet.group, *sheet.not_inputs, *sheet.roles.values()]
        if guess := _guess_column(sheet, role, taken, layout):
            sheet = replace(sheet, roles=sheet.roles | {role.name: guess})
            sheet = sheet.noting(guess_caution(guess, role))
    return sheet


def with_partners(roles: Mapping[str, str], layout: Layout) -> dict[str, str]:
    """The roles in the layout's order, without half of a pair, such as an easting alone."""
    return {
        role.name: roles[role.name]
        for role in layout.roles
        if role.name in roles and (role.partner is None or role.partner in roles)
    }


def guess_caution(name: str, role: Role) -> Finding:
    """The caution for a column that may well not have the role that it is given."""
    return caution(f"'{name}' is taken as the {role.label}{AS_A_GUESS}{role.option} changes that.")


def missing_role_error(table: Table, role: Role) -> InputError:
    """The error for a required role that no column has, with the likeliest cause.

    If a heading names the role but its column has no numbers, that error is raised here instead.
    """
    for column in table.columns.values():
        if heading_of(column).names(role):
            _require_numbers(column, role)
    for text in next(iter(table.columns.values())).text[:_MAX_ROW_HEADINGS]:
        if read_heading(text).surely_names(role):
            return InputError(
                f"{table.name} seems to have a row for each quantity, such as '{text}'. Transpose "
                "it, so that each has a column."
            )
    unclear = f"No column of {table.name} is clearly the {role.label}."
    advice = f"Name it with {role.option}; the columns are {quoted(table.columns)}."
    return InputError(f"{_wrong_unit_sentence(table, role) or unclear} {advice}")


# Columns that the user names.


def find_user_columns(
    table: Table, layout: Layout, typed_names: Mapping[str, str | None]
) -> dict[str, str]:
    """Role → the table's column. `typed_names` maps a role to the name that the user typed."""
    known_roles = {role.name for role in (layout.target, *layout.roles, layout.group)}
    if unknown_roles := set(typed_names) - known_roles - {"target", "group"}:
        raise InputError(f"This study has no role called {quoted(sorted(unknown_roles))}.")
    columns_by_role = {role: find_column(table, name) for role, name in typed_names.items() if name}
    # Rows may be grouped by a label that is also an input.
    label_columns = [columns_by_role.get(role.name) for role in layout.roles if role.text]
    columns = list(columns_by_role.values())
    if "group" in columns_by_role and columns_by_role["group"] in label_columns:
        columns.remove(columns_by_role["group"])
    if len(set(columns)) < len(columns):
        raise InputError(f"One column cannot have two roles: {quoted(columns_by_role.values())}.")
    return columns_by_role


def find_column(table: Table, name: str) -> str:
    """`match_name` among the table's headings, with an InputError if there is no match."""
    if heading := match_name(name, table.columns):
        return heading
    raise InputError(f"{table.name} has no column '{name}'. It has {quoted(table.columns)}.")


def match_name(name: str, names: Collection[str]) -> str | None:
    """The entry of `names` that the user means by `name`, ignoring case, spacing and unit."""
    for normalise in (str.strip, plain_words, lambda text: read_heading(text).words):
        matches = [other for other in names if normalise(other) == normalise(name) != ""]
        if len(matches) > 1:
            raise InputError(f"'{name}' could mean {quoted(matches)}. Use the full name.")
        if matches:
            return matches[0]
    return None


# Columns that are found by their headings.


def candidates(table: Table, role: Role, taken: Collection[str] = ()) -> list[str]:
    """Of the columns whose unit and cells could suit the role, those that name it most surely.

    Copies, and one quantity in two units, count once.
    """
    ranks = {}
    for name, column in table.columns.items():
        rank = None if name in taken else _rank(column, role)
        if rank is None or column.is_empty.all() or not has_fitting_unit(column, role):
            continue
        has_values = _has_any_value if role.required else holds_numbers
        if role.text or has_values(column, role):
            ranks[name] = rank
    best_rank = min(ranks.values(), default=0)
    best_columns: list[Column] = []
    for name, rank in ranks.items():
        column = table.columns[name]
        if rank != best_rank:
            continue
        if not any(_are_same_quantity(column, other) for other in best_columns):
            best_columns.append(column)
    # Among headings that are only guesses, such as D and R, those with a unit win.
    if best_columns and role.is_guess(best_rank):
        best_columns = [column for column in best_columns if unit_of(column)] or best_columns
    return [column.name for column in best_columns]


def find_components(table: Table, target: Role) -> list[str]:
    """The columns of the target's directions, if each direction has exactly one."""
    candidates_by_direction = [candidates(table, role) for role in target.components]
    names = [columns[0] for columns in candidates_by_direction if len(columns) == 1]
    return names if len(set(names)) == len(candidates_by_direction) else []


def _rank(column: Column, role: Role) -> int | None:
    """`Heading.rank`, but allowing for a second header row, and for limits and predictions."""
    heading = heading_of(column)
    rank = heading.rank(role)
    if rank is None and column.caption:
        rank = read_heading(column.caption).rank(role)
    if rank is None or heading.mentions(LIMITS):
        return None
    # A column of estimates may be an input, with a worse rank, but never the target.
    if heading.mentions(PREDICTED):
        return None if role.name == "target" else rank + len(role.names)
    return rank


def _are_same_quantity(one: Column, other: Column) -> bool:
    """Whether the headings differ only in their units, or the cells are identical."""
    heading, other_heading = heading_of(one), heading_of(other)
    has_two_units = len({heading.unit, other_heading.unit} - {None}) == 2
    differ_only_in_unit = has_two_units and heading.words == other_heading.words
    return differ_only_in_unit or np.array_equal(one.cells, other.cells)


def _has_any_value(column: Column, role: Role) -> bool:
    """Whether any cell is a number or, if the role has `floor.words`, `<0.5` or such a word."""
    if holds_numbers(column, role, share=0):
        return True
    return bool(role.floor.words) and any(
        re.match(r"[<>≤≥]=? ?[\d.]", text) or mentions(plain_words(text), role.floor.words)
        for text in set(column.text[column.has_entry])
    )


def _require_numbers(column: Column, role: Role) -> None:
    if _has_any_value(column, role):
        return
    filled_rows = np.flatnonzero(column.has_entry)
    description = "is empty"
    if len(filled_rows):
        first_row = filled_rows[0]
        if column.is_error[first_row]:
            raise InputError(f"The {role.label} has no numbers. {column.why_no_number(first_row)}.")
        description = f"holds text such as {column.quote(first_row)}"
    raise InputError(
        f"The {role.name} must be a number, but '{column.name}' {description}. It needs at least "
        "one measured value."
    )


def _weak_match_findings(table: Table, column: Column, role: Role) -> list[Finding]:
    """A finding, if the column has its role by a heading that may mean something else.

    A required role's vaguest name is refused if a better heading is ruled out only by its unit.
    """
    name, rank = column.name, _rank(column, role) or 0
    if not role.is_guess(rank):
        return []
    # The last of a role's names is its vaguest. `rank % len(role.names)` is the one that matched.
    is_last_resort = role.required and rank % len(role.names) == len(role.names) - 1
    if is_last_resort and (problem := _wrong_unit_sentence(table, role, better_than=rank)):
        advice = f"Name the column with {role.option}."
        raise InputError(f"{problem} '{name}' would be a guess. {advice}")
    # Ask if the column may be a whole blast's explosive. Taken for the charge per delay, that would
    # allow many times too much.
    has_odd_size = role.per_group and unit_of(column) and not has_usual_median(column, role)
    if has_odd_size or (role.per_group and is_last_resort):
        key = role.option.removeprefix("--")
        text = (
            f"'{name}' may be the {role.label}, or a total. If it is the {role.label}, write "
            f'{key} = "{name}" in site.toml, or give {role.option}. If not, add a column that is.'
        )
        return [open_point(text)]
    return [guess_caution(name, role)]


def _wrong_unit_sentence(table: Table, role: Role, better_than: float = np.inf) -> str | None:
    """A sentence on any column that ranks `better_than` this for the role but has a wrong unit."""
    for name, column in table.columns.items():
        rank = heading_of(column).rank_by_words(role)
        if rank is not None and rank < better_than and not has_fitting_unit(column, role):
            unit = unit_of(column) or heading_of(column).unconvertible_unit
            return f"'{name}' has the wrong unit ({unit}) to be the {role.label}."
    return None


def _other_study_findings(
    table: Table, layout: Layout, target: str | None, has_components: bool
) -> list[Finding]:
    """A detail on the first column that is another study's target, if there is one.

    Raises an InputError if such a column was chosen as the target, or this study's has no column.
    """
    findings, target_columns = [], candidates(table, layout.target)
    for role, command in layout.elsewhere:
        for name, column in table.columns.items():
            is_named = _rank(column, role) is not None and holds_numbers(column, share=0)
            is_target = name == target and unit_of(column) in role.units
            is_other_target = is_target or (is_named and has_fitting_unit(column, role))
            if not is_other_target or name in target_columns:
                continue
            advice = f"'{name}' is {role.label}, which has a study of its own: run `{command}`."
            if name == target or not (target or target_columns or has_components):
                raise InputError(f"{advice} This one is for {layout.target.label}.")
            findings.append(detail(advice))
    return findings[:1]


def _columns_describing_group(table: Table, role: Role, group: str, taken: list[str]) -> list[str]:
    """The role's candidates that describe the group, and so cannot name the places.

    Ruling those out makes other columns the best candidates, which are examined in turn.
    """
    headings = candidates(table, role, taken)
    names = [name for name in headings if _describes_the_group(table, name, group, role)]
    return names + _columns_describing_group(table, role, group, taken + names) if names else []


def _describes_the_group(table: Table, name: str, group: str, role: Role) -> bool:
    """Whether a column such as `Stope location` says where the blast was, and not the monitor.

    Such a column has one value in each group, and more in its heading than the role's name.
    """
    column = table.columns[name]
    cells = pd.DataFrame({"group": labels(table.columns[group]), "label": labels(column)}).dropna()
    group_count = cells["group"].nunique()
    has_evidence = group_count >= _MIN_GROUPS_AS_EVIDENCE and len(cells) >= 2 * group_count
    is_constant_in_groups = len(cells.drop_duplicates()) == group_count
    if not (has_evidence and is_constant_in_groups and cells["label"].nunique() > 1):
        return False
    words = re.sub(r" (name|id|no|code)$", "", heading_of(column).words)
    return not any(re.fullmatch(pattern, words) for pattern in role.names)


def _are_surely_components(table: Table, components: list[str], layout: Layout) -> bool:
    """Whether the columns can replace the target. Bare X, Y and Z may be coordinates instead."""
    if not components:
        return False
    headings = [heading_of(table.columns[name]) for name in components]
    if all(heading.unit or len(heading.words) > 1 for heading in headings):
        return True
    # A column with their maximum or vector sum proves that they are directions, unless it has a
    # role: the distance is the vector sum of coordinates.
    directions = [quantities(table.columns[name]) for name in components]
    columns_with_role = {name for role in layout.roles for name in candidates(table, role)}
    return any(
        how_combined(quantities(column), directions)
        for name, column in table.columns.items()
        if name not in components and name not in columns_with_role
    )


# Columns that are guessed from their units and values.


def has_usual_median(column: Column, role: Role) -> bool:
    """Whether the median is in the role's `usual` range. Call only if `has_fitting_unit`."""
    if role.usual is None or not holds_numbers(column):
        return False
    unit = role.units[0]
    median = convert(np.nanmedian(quantities(column)), unit_of(column) or unit, unit)
    return bool(role.usual[0] <= median <= role.usual[1])


def _guess_column(
    sheet: Sheet, role: Role, taken: Collection[str | None], layout: Layout
) -> str | None:
    """The one column that suits the role, among those whose headings do not say otherwise."""
    if not (role.required or role.levels or role.is_place):
        return None
    if role.required and _wrong_unit_sentence(sheet.table, role):
        return None  # A heading does name the role, so the user must choose.
    all_roles = (*layout.roles, *layout.outcomes, *layout.design, layout.group)
    other_roles = [other for other in all_roles if other != role]
    excluding_words = [role.unless, PREDICTED, LIMITS, REMARKS]
    excluding_words += [layout.setting_words, layout.derived_words]
    excluding_words += [words for words, _ in layout.never_inputs]
    suitable_names = [
        name
        for name, column in sheet.table.columns.items()
        if name not in taken
        and not heading_of(column).mentions(*excluding_words)
        and not heading_of(column).names(*other_roles)
        and _values_suit(column, role, sheet, layout)
    ]
    return suitable_names[0] if len(suitable_names) == 1 else None


def _values_suit(column: Column, role: Role, sheet: Sheet, layout: Layout) -> bool:
    if role is layout.target and len(np.unique(quantities(column))) <= _MAX_DISTINCT_LIMITS:
        return False
    if role.required:
        return unit_of(column) in role.units and has_usual_median(column, role)
    if role.levels:  # Each value must be customary, as ages are, and the commonest must occur.
        levels = set(column.numbers[np.isfinite(column.numbers)])
        are_customary = len(levels) > 1 and role.levels[0] in levels and levels <= set(role.levels)
        return are_customary and column.is_numeric and has_fitting_unit(column, role)
    # Monitors have a few names, which seldom repeat within a blast.
    if not is_category(column) or is_time(column):
        return False
    shared_columns = [sheet.group] if sheet.group else sheet.headings(layout.per_group)
    groups = factorize_by(sheet.table, shared_columns)
    if not sheet.group:
        groups = number_runs(groups)
    later_row_count = len(groups) - count_codes(groups)
    new_name_count = count_codes(factorize_rows([groups, labels(column)])) - count_codes(groups)
    seldom_repeats = new_name_count >= _MIN_NEW_NAME_FRACTION * later_row_count
    return later_row_count >= _MIN_LATER_ROWS and seldom_repeats
