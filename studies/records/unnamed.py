"""Roles that no heading names, guessed from units and values, and so in any language."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from studies.records.columns import (
    content,
    factorize_rows,
    has_fitting_unit,
    heading_of,
    labels,
    number_runs,
    quantities,
    unit_of,
)
from studies.records.dates import is_time
from studies.records.layout import Layout, Role
from studies.records.roles import (
    Cast,
    candidates,
    find_components,
    guess_caution,
    is_category,
    is_usual,
    misfit,
)
from studies.records.sheet import Sheet
from studies.records.vocabulary import LIMITS, PREDICTED, REMARKS, mentions
from wrf.tables.table import Column, Table
from wrf.typing import Ints

_MOST_LIMITS = 8
"""A column of limits has a few values, where results have many."""
_FEWEST_GROUPS = 5


def guess_target(table: Table, layout: Layout, taken: Collection[str]) -> str | None:
    """Where no heading names the target: the one column of results in its unit."""
    role = layout.target
    if candidates(table, role) or find_components(table, role):
        return None
    found = [
        column.name
        for column in _in_its_unit(table, role, taken, layout)
        if len(np.unique(quantities(column))) > _MOST_LIMITS
    ]
    return found[0] if len(found) == 1 else None


def with_guessed_roles(sheet: Sheet, cast: Cast, layout: Layout) -> Sheet:
    """The sheet with each role that no heading names and just one column suits."""
    table, roles, findings = sheet.table, dict(sheet.roles), list(sheet.findings)
    for role in layout.roles:
        if role.name in roles or (not role.text and candidates(table, role)):
            continue
        taken = [cast.target, cast.group, *cast.components, *cast.aside, *roles.values()]
        found = []
        if role.required:
            found = _in_its_unit(table, role, taken, layout)
        elif role.levels:
            found = [c for c in _unknown(table, role, taken, layout) if _has_levels(c, role)]
        elif role.spread:
            groups = _rough_groups(table, cast.group, roles, layout)
            found = [c for c in _unknown(table, role, taken, layout) if _is_spread(c, groups)]
        if len(found) == 1:
            roles[role.name] = found[0].name
            findings.append(guess_caution(found[0].name, role))
    return replace(sheet, roles=roles, findings=findings)


def _in_its_unit(
    table: Table, role: Role, taken: Collection[str | None], layout: Layout
) -> list[Column]:
    """None where a heading names the role in a wrong unit, since that needs the user's word."""
    if misfit(table, role):
        return []
    unknown = _unknown(table, role, taken, layout)
    return [c for c in unknown if unit_of(c) in role.units and is_usual(c, role)]


def _unknown(
    table: Table, role: Role, taken: Collection[str | None], layout: Layout
) -> list[Column]:
    """The columns whose headings neither rule the role out nor say that they are something else."""
    known = (*layout.roles, *layout.outcomes, *layout.design, layout.group)
    others = [other for other in known if other != role]
    ruled_out = [role.unless, PREDICTED, LIMITS, REMARKS, layout.quantities, layout.derived]
    ruled_out += [words for words, _ in layout.never_inputs]
    return [
        column
        for name, column in table.columns.items()
        if name not in taken
        and not any(mentions(heading_of(column).words, words) for words in ruled_out)
        and all(heading_of(column).rank(other) is None for other in others)
    ]


def _has_levels(column: Column, role: Role) -> bool:
    """Whether it holds several of the role's customary values, with the commonest, and no other."""
    if not column.is_numeric or not has_fitting_unit(column, role):
        return False
    levels = set(column.numbers[np.isfinite(column.numbers)])
    return len(levels) > 1 and role.levels[0] in levels and levels <= set(role.levels)


def _rough_groups(table: Table, group: str | None, roles: dict[str, str], layout: Layout) -> Ints:
    """The recorded groups, or else the neighbouring rows that agree in what a group shares."""
    if group:
        return factorize_rows([labels(table.columns[group])])
    marks = [roles[role.name] for role in layout.roles if role.per_group and role.name in roles]
    return number_runs(
        factorize_rows([np.zeros(len(table)), *(content(table.columns[n]) for n in marks)])
    )


def _is_spread(column: Column, groups: Ints) -> bool:
    """Whether it holds a few names, of which the rows of a group each have another."""
    rows, count = len(groups), groups.max() + 1
    if rows - count < _FEWEST_GROUPS or not is_category(column) or is_time(column):
        return False
    return bool(factorize_rows([groups, labels(column)]).max() + 1 - count >= 0.85 * (rows - count))
