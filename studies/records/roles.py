"""Which column plays which role."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from studies.findings import Finding, caution, detail, open_point, quoted
from studies.records.columns import (
    has_fitting_unit,
    heading_of,
    holds_numbers,
    holds_results,
    labels,
    quantities,
    read_heading,
    unit_of,
)
from studies.records.layout import Layout, Role
from studies.records.leaks import combination, correlation
from studies.records.records import AS_A_GUESS
from studies.records.units import convert
from studies.records.vocabulary import LIMITS, PREDICTED, mentions, plain_words
from wrf.errors import InputError
from wrf.tables.table import Column, Table

MAX_LEVELS = 50
_MOST_QUANTITIES = 50


@dataclass(frozen=True)
class Cast:
    """The columns that have a role."""

    target: str | None
    """None where the target is the largest of the `components`."""
    components: list[str]
    """The target's directions, if each has a column."""
    roles: dict[str, str]
    group: str | None
    findings: list[Finding]
    aside: dict[str, str] = field(default_factory=dict)
    """Column → why the field takes it for no input."""
    is_group_asked: bool = False
    """The user named the group's column, so its groups are not divided."""


def cast_columns(
    table: Table, layout: Layout, named: Mapping[str, str], aside: Mapping[str, str]
) -> Cast:
    """Give the roles to the columns that the user named, and find the rest by their headings.

    Only the target must be found, since a field may yet work out another role.
    """
    chosen = dict(named)
    findings: list[Finding] = []
    components = find_components(table, layout.target)
    findings += _sent_elsewhere(table, layout, chosen.get("target"), bool(components))
    # Labels follow the group, by which they are judged, and pairs take what is left.
    rest = sorted(layout.roles, key=lambda role: (role.partner is not None, role.text))
    first = [role for role in rest if not role.text and not role.partner]
    for role in (layout.target, *first, layout.group, *rest[len(first) :]):
        if role.name in chosen:
            continue
        taken = [*chosen.values(), *components, *aside]
        if role.text and role is not layout.group:
            found, doubts = _labels_for(role, table, taken, chosen.get("group"), layout)
            findings += doubts
        else:
            found = candidates(table, role, taken)
        if role is layout.target and not found:
            found = candidates(table, role, [*chosen.values(), *components])
        if role is layout.target and not found and not _stand_in(table, components, layout):
            raise InputError(absence(table, role))
        if len(found) > 1:
            doubt = f"{quoted(found)} could each be the {role.label}. Choose with {role.option}."
            if role.required:
                raise InputError(doubt)
            findings.append(caution(doubt) if role.text else open_point(doubt))
        if len(found) == 1 or (found and role.text):
            chosen[role.name] = found[0]
            findings += _guess(table, found[0], role)
    for role in (layout.target, *layout.roles):
        if role.name in chosen and not role.text:
            require_numbers(table.columns[chosen[role.name]], role)
    paired = with_partners(chosen, layout)
    findings += [
        caution(f"'{chosen[role.name]}' is not used as the {role.label}: its pair has no column.")
        for role in layout.roles
        if role.name in chosen and role.name not in paired
    ]
    target, group = chosen.get("target"), chosen.get("group")
    return Cast(target, components, paired, group, findings, dict(aside), "group" in named)


def _sent_elsewhere(
    table: Table, layout: Layout, target: str | None, has_parts: bool
) -> list[Finding]:
    """A detail on the targets of other studies. One that is meant as this study's is refused."""
    notes, own = [], candidates(table, layout.target)
    for role, program in layout.elsewhere:
        for name, column in table.columns.items():
            is_named = _rank(column, role) is not None and has_fitting_unit(column, role)
            in_its_unit = name == target and unit_of(column) in role.units
            if name in own or not (in_its_unit or (is_named and holds_numbers(column, share=0))):
                continue
            advice = f"'{name}' is {role.label}, which has a study of its own: run `{program}`."
            if name == target or not (target or own or has_parts):
                raise InputError(f"{advice} This one is for {layout.target.label}.")
            notes.append(detail(advice))
    return notes[:1]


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


def guess_caution(name: str, role: Role) -> Finding:
    """The caution for a column that may well not have the role that it is given."""
    return caution(f"'{name}' is taken as the {role.label}{AS_A_GUESS}{role.option} changes that.")


def is_usual(column: Column, role: Role) -> bool:
    """Whether a column in one of the role's units, or in none, has values of the `usual` size."""
    if role.usual is None or not holds_numbers(column):
        return False
    unit = role.units[0]
    median = convert(np.nanmedian(quantities(column)), unit_of(column) or unit, unit)
    return bool(role.usual[0] <= median <= role.usual[1])


def _guess(table: Table, name: str, role: Role) -> list[Finding]:
    """A finding, if the column has its role by a weak match."""
    rank = _rank(table.columns[name], role) or 0
    if not role.is_guess(rank):
        return []
    is_last_resort = role.required and rank % len(role.names) == len(role.names) - 1
    if is_last_resort and (problem := misfit(table, role, better_than=rank)):
        raise InputError(
            f"{problem} '{name}' would be a guess. Name the column with {role.option}."
        )
    column = table.columns[name]
    # A whole blast's explosive, taken for the charge per delay, would allow many times too much.
    if role.per_group and (is_last_resort or (unit_of(column) and not is_usual(column, role))):
        key = role.option.removeprefix("--")
        text = (
            f"'{name}' may be the {role.label}, or a total. If it is the {role.label}, write "
            f'{key} = "{name}" in site.toml, or give {role.option}. If not, add a column that is.'
        )
        return [open_point(text)]
    return [guess_caution(name, role)]


def misfit(table: Table, role: Role, better_than: float = np.inf) -> str | None:
    """A sentence on a column that only its unit keeps from the role."""
    for name, column in table.columns.items():
        rank = heading_of(column).rank_by_words(role)
        if rank is not None and rank < better_than and not has_fitting_unit(column, role):
            unit = unit_of(column) or heading_of(column).other_unit
            return f"'{name}' has the wrong unit ({unit}) to be the {role.label}."
    return None


def _labels_for(
    role: Role, table: Table, taken: list[str], group: str | None, layout: Layout
) -> tuple[list[str], list[Finding]]:
    """The columns of text for a role, and findings on those that their values rule out."""
    numeric = [name for name, column in table.columns.items() if holds_numbers(column)]
    taken, notes = [*taken, *numeric], []
    while found := candidates(table, role, taken):
        if not role.spread or group is None:
            break
        unfit = [
            n for n in found if _describes_groups(table.columns[n], table.columns[group], role)
        ]
        if not unfit:
            break
        taken += unfit
        notes += [
            caution(
                f"'{name}' never changes within a {layout.group.label}, so it is not taken as the "
                f"{role.label}; {role.option} changes that."
            )
            for name in unfit
        ]
    return found, notes


def _describes_groups(column: Column, group: Column, role: Role) -> bool:
    """Whether each group has one value of it, and its heading or its cells say more than a name."""
    cells = pd.DataFrame({"group": labels(group), "label": labels(column)}).dropna()
    groups = cells["group"].nunique()
    is_telling = cells["label"].nunique() > 1 and len(cells) >= 2 * groups >= 10
    if not is_telling or len(cells.drop_duplicates()) > groups:
        return False
    words = re.sub(r" (name|id|no|code)$", "", heading_of(column).words)
    is_plain = any(re.fullmatch(name, words) for name in role.names)
    names = map(plain_words, cells["label"].unique())
    return not is_plain or all(mentions(name, role.unless) for name in names)


def candidates(table: Table, role: Role, taken: Collection[str] = ()) -> list[str]:
    """The columns that name the role most surely. One quantity in two units counts once."""
    ranks = {}
    for name, column in table.columns.items():
        rank = None if name in taken else _rank(column, role)
        if rank is None or column.empty.all() or not has_fitting_unit(column, role):
            continue
        if role.text or (holds_results if role.required else holds_numbers)(column, role):
            ranks[name] = rank
    surest = min(ranks.values(), default=0)
    best: list[Column] = []
    for name in ranks:
        if ranks[name] == surest and not any(_same(table.columns[name], other) for other in best):
            best.append(table.columns[name])
    # Between symbols, a unit of the right kind decides.
    if best and role.is_guess(surest):
        best = [column for column in best if unit_of(column)] or best
    return [column.name for column in best]


def _rank(column: Column, role: Role) -> int | None:
    heading = heading_of(column)
    rank = heading.rank(role)
    if rank is None and column.caption:
        rank = read_heading(column.caption).rank(role)
    if rank is None or mentions(heading.words, LIMITS):
        return None
    # An estimated input will do if there is no other; an estimated result never will.
    if mentions(heading.words, PREDICTED):
        return None if role.name == "target" else rank + len(role.names)
    return rank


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
    if not holds_results(column, role):
        given = np.flatnonzero(column.given)
        if len(given) and column.failed[given[0]]:
            raise InputError(f"The {role.label} has no numbers. {column.why_no_number(given[0])}.")
        cells = f"holds text such as {column.quote(given[0])}" if len(given) else "is empty"
        raise InputError(
            f"The {role.name} must be a number, but '{column.name}' {cells}. It needs at least one "
            "measured value."
        )


def _same(one: Column, other: Column) -> bool:
    a, b = heading_of(one), heading_of(other)
    two_units = a.words == b.words and a.unit and b.unit and a.unit != b.unit
    return bool(two_units) or np.array_equal(one.cells, other.cells)


def find_components(table: Table, target: Role) -> list[str]:
    found = [candidates(table, role) for role in target.components]
    names = [columns[0] for columns in found if len(columns) == 1]
    if len(set(names)) < len(found):
        return []
    # A letter that is only a guess must also move with the other directions.
    sizes = [np.abs(quantities(table.columns[name])) for name in names]
    for role, name, size in zip(target.components, names, sizes, strict=True):
        is_guess = role.is_guess(_rank(table.columns[name], role) or 0)
        if is_guess and min(correlation(size, other) for other in sizes) < 0.5:
            return []
    return names


def _stand_in(table: Table, components: list[str], layout: Layout) -> bool:
    """Whether they are surely components: X, Y and Z without a unit may be coordinates."""
    if not components:
        return False
    headings = [heading_of(table.columns[name]) for name in components]
    if all(heading.unit or len(heading.words) > 1 for heading in headings):
        return True
    directions = [quantities(table.columns[name]) for name in components]
    # Coordinates have a vector sum too, which is a distance, and so has a role.
    with_roles = {name for role in layout.roles for name in candidates(table, role)}
    return any(
        combination(quantities(column), directions)
        for name, column in table.columns.items()
        if name not in components and name not in with_roles
    )


def absence(table: Table, role: Role) -> str:
    """The message for a required role that no column has."""
    for column in table.columns.values():
        if heading_of(column).rank(role) is not None:
            require_numbers(column, role)
    first = next(iter(table.columns.values()))
    if named := [text for text in first.text[:_MOST_QUANTITIES] if _is_heading_of(text, role)]:
        return (
            f"{table.name} seems to have a row for each quantity, such as '{named[0]}'. Transpose "
            "it, so that each has a column."
        )
    problem = misfit(table, role) or f"No column of {table.name} is clearly the {role.label}."
    return f"{problem} Name it with {role.option}; the columns are {quoted(table.columns)}."


def _is_heading_of(text: str, role: Role) -> bool:
    rank = read_heading(text).rank(role)
    return rank is not None and not role.is_guess(rank)
