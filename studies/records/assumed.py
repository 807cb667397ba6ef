"""Inputs that nothing shows to be known beforehand, and so are used only on that assumption."""

import re

import numpy as np

from studies.findings import Finding, caution, detail
from studies.records.groups import changes_within
from studies.records.layout import Layout, Role, mentions
from studies.records.roles import Cast, has_fitting_unit, heading_of, is_usual, quoted
from studies.records.values import content, holds_numbers, quantities
from wrf.data.arrays import Ints
from wrf.tables.table import Column, Table

_QUALIFIERS = (
    r"type|tipo|content|ratio|dosage|dose|number|nos?|n|nr|num|total|av|avg|average|max|min"
    r"|of|to|per|de|del|du|do|da|kg|m3|\d+"
)


def is_setting(column: Column, layout: Layout) -> bool:
    """Whether its whole heading names something set on purpose: `Water`, but not `Water lost`."""
    words = heading_of(column).stem
    rest = re.sub(rf"\b(?:{layout.quantities}|{_QUALIFIERS})\b", "", words)
    return mentions(words, layout.quantities) and not rest.strip()


def on_assumed_inputs(
    table: Table, inputs: list[str], groups: Ints, cast: Cast, layout: Layout
) -> list[Finding]:
    """On the inputs that are neither a role's nor a setting, and the roles they may have."""
    free = [table.columns[name] for name in inputs if name not in cast.roles.values()]
    # Where a group is one recipe, what changes within it may have been measured, whatever its name.
    assumed = [
        column
        for column in free
        if not is_setting(column, layout)
        or (not layout.design and changes_within(content(column), groups))
    ]
    if not assumed or not layout.quantities:
        return []
    names = quoted(column.name for column in assumed)
    if len(assumed) == 1:
        which, note = "it", f"{names} is an input on the assumption that it is known beforehand."
    else:
        which, note = "one", f"{names} are inputs on the assumption that they are known beforehand."
    note += f" If {which} is a result or bookkeeping, name the other inputs with --inputs."
    level = detail
    for role in layout.roles:
        is_vacant = role.name not in cast.roles and not role.partner
        if is_vacant and any(_may_have(column, role) for column in assumed):
            level = caution
            note += f" If {which} is the {role.label}, name it with {role.option}."
    return [level(note)]


def _may_have(column: Column, role: Role) -> bool:
    if role.text:
        return not holds_numbers(column) or heading_of(column).rank(role) is not None
    if not holds_numbers(column, role) or not has_fitting_unit(column, role):
        return False
    if role.levels:
        return not np.nan_to_num(quantities(column) % 1).any()
    return role.usual is None or is_usual(column, role)
