"""Which column plays which role."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field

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
    aside: dict[str, str] = field(default_factory=dict)
    """Column → why the field takes it for no input."""


def cast_columns(
    table: Table, layout: Layout, named: Mapping[str, str], aside: Mapping[str, str]
) -> Cast:
    """Give the roles to the columns that the user named, and find the rest by their headings.

    Only the target must be found, since a field may yet work out another role.
    """
    chosen = dict(named)
    notes: list[str] = []
    components = _components(table, layout.target)
    alone = [role for role in layout.roles if not role.partner]
    in_pairs = [role for role in layout.roles if role.partner]
    for role in (layout.target, *alone, layout.group, *in_pairs):
        if role.name in chosen:
            continue
        barred = () if role is layout.target else aside
        found = candidates(table, role, [*chosen.values(), *components, *barred])
        if role is layout.target and not found and not _stand_in(table, components):
            raise InputError(absence(table, role))
        if role.text and role is not layout.group:
            found = [name for name in found if not holds_numbers(table.columns[name])]
        if len(found) == 1 or (found and role.text):
            chosen[role.name] = found[0]
            if role.required and _is_guess(table.columns[found[0]], role):
                notes.append(
                    f"'{found[0]}' is taken as the {role.label}; {role.option} changes that."
                )
        if len(found) > 1:
            doubt = f"{quoted(found)} could each be the {role.label}. Choose with {role.option}."
            if role.required:
                raise InputError(doubt)
            notes.append(doubt)
    for role in (layout.target, *layout.roles):
        if role.name in chosen and not role.text:
            require_numbers(table.columns[chosen[role.name]], role)
    paired = with_partners(chosen, layout)
    notes += [
        f"'{chosen[role.name]}' is not used as the {role.label}, since its pair has no column."
        for role in layout.roles
        if role.name in chosen and role.name not in paired
    ]
    return Cast(chosen.get("target"), components, paired, chosen.get("group"), notes, dict(aside))


def with_partners(roles: Mapping[str, str], layout: Layout) -> dict[str, str]:
    """The roles in the layout's order, without any whose partner is absent."""
    return {
        role.name: roles[role.name]
        for role in layout.roles
        if role.name in roles and (role.partner is None or role.partner in roles)
    }


def named_columns(table: Table, layout: Layout, asked: Mapping[str, str | None]) -> dict[str, str]:
    """Role → the column that the user means for it."""
    known = {role.name for role in (layout.target, *layout.roles, layout.group)}
    if unknown := set(asked) - known - {"target", "group"}:
        raise InputError(f"This study has no role called {quoted(sorted(unknown))}.")
    chosen = {role: find_column(table, name) for role, name in asked.items() if name}
    # Rows may be grouped by a label that is also an input.
    label_columns = [chosen.get(role.name) for role in layout.roles if role.text]
    exclusive = [
        column for role, column in chosen.items() if role != "group" or column not in label_columns
    ]
    if len(set(exclusive)) < len(exclusive):
        raise InputError(f"One column cannot have two roles: {quoted(chosen.values())}.")
    return chosen


def _is_guess(column: Column, role: Role) -> bool:
    """Whether only the loosest of the role's several names fits."""
    return 0 < len(role.names) - 1 <= (heading_of(column).rank(role) or 0)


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


def absence(table: Table, role: Role) -> str:
    """The message for a required role that no column has."""
    for column in table.columns.values():
        if heading_of(column).rank(role) is not None:
            require_numbers(column, role)
    return (
        f"No column of {table.name} is clearly the {role.label}. Name it with {role.option}; "
        f"the columns are {quoted(table.columns)}."
    )
