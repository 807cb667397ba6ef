"""Which column plays which role."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from studies.records.headings import Heading, plain_words, read_heading
from studies.records.layout import Layout, Role, mentions
from studies.records.values import holds_numbers, labels
from wrf.errors import InputError
from wrf.tables.table import Column, Table

PREDICTED = (
    r"pred|predict\w*|estim\w*|est|calc\w*|expected|forecast|fitted|model\w*|theoretical|residual"
    r"|error|previst[oa]|predich[oa]|usbm|^(upper|lower)$"
)
LIMITS = (
    r"(?<!liquid )(?<!plastic )limite?|allow\w*|permi\w*|safe|threshold|trigger|required|pass"
    r"|(target|design) (ucs|strength|ppv)|exceed\w*|complian\w*"
)
MAX_LEVELS = 50


@dataclass(frozen=True)
class Cast:
    """The columns that have a role."""

    target: str | None
    """None where the target is the largest of the `components`."""
    components: list[str]
    """The target's directions, if each has a column."""
    roles: dict[str, str]
    group: str | None
    notes: list[str]


def cast_columns(
    table: Table, layout: Layout, target: str | None, group: str | None, roles: Mapping[str, str]
) -> Cast:
    """Give the roles to the columns that the user named, and find the rest by their headings."""
    if unknown := set(roles) - {role.name for role in layout.roles}:
        raise InputError(f"This study has no role called {quoted(sorted(unknown))}.")
    asked = {**roles, "target": target, "group": group}
    chosen = {role: find_column(table, name) for role, name in asked.items() if name}
    if len(set(chosen.values())) < len(chosen) - (chosen.get("group", 0) == chosen.get("location")):
        raise InputError(f"One column cannot have two roles: {quoted(chosen.values())}.")
    notes: list[str] = []
    components = _components(table, layout.target)
    for role in (layout.target, *layout.roles, layout.group):
        if role.name in chosen:
            continue
        taken = [*chosen.values(), *components]
        found = candidates(table, role, taken)
        if role is layout.target and not found and _stand_in(table, components):
            continue
        if role.text and role is not layout.group:
            found = [name for name in found if is_category(table.columns[name])]
        if len(found) == 1 or (found and role.text):
            chosen[role.name] = found[0]
            loosest = (heading_of(table.columns[found[0]]).rank(role) or 0) >= len(role.names) - 1
            if role.required and loosest and len(role.names) > 1:
                notes.append(
                    f"'{found[0]}' is taken as the {role.label}; {role.option} changes that."
                )
        if len(found) > 1:
            doubt = f"{quoted(found)} could each be the {role.label}. Choose with {role.option}."
            if role.required:
                raise InputError(doubt)
            notes.append(doubt)
        elif not found and role.required:
            raise InputError(_absence(table, role))
    for role in (layout.target, *layout.roles):
        if role.name in chosen and not role.text:
            require_numbers(table.columns[chosen[role.name]], role)
    found_roles = {role.name: chosen[role.name] for role in layout.roles if role.name in chosen}
    return Cast(chosen.get("target"), components, found_roles, chosen.get("group"), notes)


def candidates(table: Table, role: Role, taken: Collection[str] = ()) -> list[str]:
    """The columns that name the role most surely. One quantity in two units counts once."""
    ranks = {}
    for name, column in table.columns.items():
        rank = heading_of(column).rank(role)
        if rank is None and column.caption:
            rank = read_heading(column.caption).rank(role)
        words = heading_of(column).words
        if rank is None or name in taken or column.empty.all() or mentions(words, LIMITS):
            continue
        # An estimated distance will do if there is no other; an estimated reading never will.
        if mentions(words, PREDICTED):
            if role.name == "target":
                continue
            rank += len(role.names)
        if role.text or holds_numbers(column, role, share=0 if role.required else 0.5):
            ranks[name] = rank
    best: list[str] = []
    for name, rank in ranks.items():
        column = table.columns[name]
        if rank == min(ranks.values()) and not any(_same(column, table.columns[b]) for b in best):
            best.append(name)
    return best


def is_category(column: Column) -> bool:
    """Whether a column is text with a few values that recur, such as a rock type."""
    values = pd.Series(labels(column)).dropna()
    return not holds_numbers(column) and values.nunique() <= min(MAX_LEVELS, len(values) / 2)


def find_column(table: Table, name: str) -> str:
    """The column that the user means, whatever the case, spacing or unit."""
    if found := match_name(name, table.columns):
        return found
    raise InputError(f"{table.name} has no column '{name}'. It has {quoted(table.columns)}.")


def match_name(name: str, names: Collection[str]) -> str | None:
    for form in (str.strip, plain_words, lambda text: read_heading(text).words):
        found = [other for other in names if form(other) == form(name) != ""]
        if len(found) > 1:
            raise InputError(f"'{name}' could mean {quoted(found)}. Use the full name.")
        if found:
            return found[0]
    return None


def require_numbers(column: Column, role: Role) -> None:
    if not holds_numbers(column, role, share=0):
        words = column.text[~column.empty]
        content = f"holds text such as '{words[0]}'" if len(words) else "is empty"
        raise InputError(f"The {role.name} must be a number, but '{column.name}' {content}.")


def heading_of(column: Column) -> Heading:
    return read_heading(column.name, column.caption)


def quoted(names: Iterable[str]) -> str:
    *first, last = (f"'{name}'" for name in names)
    return f"{', '.join(first)} and {last}" if first else last


def _same(one: Column, other: Column) -> bool:
    a, b = heading_of(one), heading_of(other)
    two_units = a.words == b.words and a.unit and b.unit and a.unit != b.unit
    return bool(two_units) or np.array_equal(one.cells, other.cells)


def _components(table: Table, target: Role) -> list[str]:
    found = [candidates(table, role) for role in target.components]
    names = [columns[0] for columns in found if len(columns) == 1]
    return names if len(set(names)) == len(found) else []


def _stand_in(table: Table, components: list[str]) -> bool:
    """Whether they are surely components: X, Y and Z without a unit may be coordinates."""
    headings = [heading_of(table.columns[name]) for name in components]
    return bool(headings) and all(h.unit or len(h.words) > 1 for h in headings)


def _absence(table: Table, role: Role) -> str:
    for column in table.columns.values():
        if heading_of(column).rank(role) is not None:
            require_numbers(column, role)
    return (
        f"No column of {table.name} is clearly the {role.label}. Name it with {role.option}; "
        f"the columns are {quoted(table.columns)}."
    )
