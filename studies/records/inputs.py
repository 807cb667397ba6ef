"""Choosing the inputs: every column is one, unless its heading or its values rule it out.

Only the training rows' results are looked at. The groups are found here too, because they depend
on the inputs, and the training rows depend on the groups.
"""

import re
from dataclasses import dataclass
from string import ascii_lowercase

import numpy as np
import pandas as pd

from studies.findings import Finding, caution, detail, quoted
from studies.records import leaks, vocabulary
from studies.records.columns import (
    MAX_LEVELS,
    content,
    count_codes,
    factorize_by,
    factorize_rows,
    has_fitting_unit,
    heading_of,
    holds_numbers,
    holds_signs,
    is_category,
    is_flag,
    quantities,
    read_heading,
    unit_of,
)
from studies.records.dates import is_time
from studies.records.groups import FEWEST_INFERRED, changes_within, find_groups, stages_per_group
from studies.records.held_out import HeldOut
from studies.records.layout import Layout, Role
from studies.records.records import Derived
from studies.records.results import read_phrase
from studies.records.roles import is_usual
from studies.records.sheet import Results, Sheet
from studies.records.vocabulary import mentions, plain_words
from wrf.errors import InputError
from wrf.tables.table import Column
from wrf.typing import Floats, Ints

MEASURED = "measured with the target, so not known beforehand"
CONSTANT, MOSTLY_EMPTY, REMARK = "never varies", "mostly empty", "remarks"

_MOST_ROWS = 2000
"""So many rows are enough to judge a column by."""
_MOST_FACTOR_LEVELS = 8
"""A factor that a laboratory sets on purpose has no more levels than this."""
_USUAL_POWERS = np.array([0, 1 / 3, 1 / 2, 2 / 3, 3 / 4, 1, 3 / 2, 2])


@dataclass(frozen=True)
class Selection:
    """The inputs, the columns that are not inputs, and the groups."""

    inputs: list[str]
    unused: dict[str, str]
    """Column → why it is not an input."""
    derived: dict[str, Derived]
    findings: list[Finding]
    groups: Ints
    group_findings: list[Finding]


@dataclass(frozen=True)
class _Grouping:
    bookkeeping: dict[str, str]
    groups: Ints
    notes: list[str]


def select_inputs(
    sheet: Sheet, layout: Layout, results: Results, held_out: HeldOut, asked: list[str] | None
) -> Selection:
    """Choose the default inputs, or take those that the user `asked` for.

    The groups follow from the default inputs in either case, unless there are none.
    """
    table, measured = sheet.table, results.censoring == 0
    unused, derived = _rule_out_columns(sheet, layout, results)
    possible = [name for name in table.columns if name not in unused and name != sheet.target]
    free = [name for name in possible if name not in sheet.roles.values()]

    def grouping_without(dropped: list[str]) -> _Grouping:
        others = [name for name in free if name not in dropped]
        naming = _find_group_names(sheet, layout, others)
        bookkeeping = _find_bookkeeping(sheet, layout, others, naming)
        kept = [name for name in possible if name not in dropped and name not in bookkeeping]
        groups, notes = find_groups(sheet, layout, kept or asked or [], results, naming)
        return _Grouping(bookkeeping, groups, notes)

    # A column that leaks the target would divide the groups, which decide the rows that are held
    # out. So the groups are found with and without the likeliest such columns, and leaks are
    # sought only in rows that are training rows either way.
    suspects = _most_varied(sheet, free)
    fine = grouping_without([])
    coarse = grouping_without(suspects) if suspects and not layout.required else fine
    rows = np.intersect1d(
        held_out.training_rows(fine.groups, measured),
        held_out.training_rows(coarse.groups, measured),
    )[:_MOST_ROWS]
    leaking = _find_leaks(sheet, layout, free, results.y[rows], rows, coarse.groups[rows])
    grouping = coarse if set(suspects) <= set(leaking) else fine
    by_values = grouping.bookkeeping | leaking
    unused |= by_values
    unused = {name: unused[name] for name in table.columns if name in unused}
    inputs = [name for name in possible if name not in unused]

    if asked is None:
        findings = [
            detail(f"'{name}' is left out by its values ({unused[name]}). --inputs would keep it.")
            for name in free
            if name in by_values
        ]
        findings += _on_assumed_inputs(sheet, layout, inputs, grouping.groups)
    else:
        findings = [
            caution(f"'{name}' is an input as asked ({unused[name]}).")
            for name in asked
            if name in unused
        ]
        unused = dict.fromkeys(inputs, "not among those asked for") | unused
        inputs, unused = asked, {name: why for name, why in unused.items() if name not in asked}
    if not inputs:
        problem = f"{table.name} has no column to predict from. Name some with --inputs."
        raise InputError(" ".join([problem, *(each.text for each in findings)]))
    derived = {name: law for name, law in derived.items() if name in inputs}
    notes = [detail(note) for note in grouping.notes]
    return Selection(inputs, unused, derived, findings, grouping.groups, notes)


# Columns that are ruled out whatever the values of the results.


def _rule_out_columns(
    sheet: Sheet, layout: Layout, results: Results
) -> tuple[dict[str, str], dict[str, Derived]]:
    """Column → why it is not an input; and the power laws of those that restate required roles."""
    table, rules, measured = sheet.table, layout.rules(), results.censoring == 0
    bases = {name: quantities(table.columns[name]) for name in sheet.headings(layout.required)}
    unused, derived = {}, {}
    for name, column in table.columns.items():
        if name == sheet.target or name in sheet.roles.values():
            continue
        reason = MEASURED if name in sheet.components else sheet.not_inputs.get(name)
        reason = reason or _why_not_input(column, layout) or rules.why_not_an_input(column, table)
        if name == sheet.group:
            reason = f"names the {layout.group.label}"
        elif bases and holds_numbers(column):
            if law := _fit_power_law(quantities(column), bases):
                derived[name] = law
            if law or read_heading(name).mentions(vocabulary.TRANSFORMS, layout.derived):
                reason = reason or f"follows from {quoted(bases)}"
        # A flag that is raised only on censored rows, such as `Swollen`, is itself a result.
        if not measured.all() and is_flag(column) and len(set(column.text[measured])) == 1:
            reason = reason or MEASURED
        if reason:
            unused[name] = reason
    return unused, derived


def _why_not_input(column: Column, layout: Layout) -> str | None:
    """The first reason that applies, in any field, for a column that has no role."""
    heading, numeric, is_empty = heading_of(column), holds_numbers(column), column.empty.all()
    values = pd.Series(content(column)).dropna()
    label_roles = [role for role in layout.roles if role.text]
    names_required_role = any(
        role.required and heading.rank(role) == 0 and has_fitting_unit(column, role)
        for role in layout.roles
    )
    is_quantity = heading.unit or heading.mentions(layout.quantities)
    cases = (
        (is_empty and column.failed.any(), "only errors, or formulas with no saved value"),
        (is_empty, "empty"),
        (heading.mentions(vocabulary.PREDICTED, vocabulary.LIMITS), "a prediction or a limit"),
        *((heading.mentions(words), reason) for words, reason in layout.never_inputs),
        (any(_is_outcome(column, role) for role in (layout.target, *layout.outcomes)), MEASURED),
        (is_flag(column) and read_phrase(column.name, layout.target).sides, MEASURED),
        (is_time(column), "a date or time"),
        (heading.mentions(vocabulary.IDENTIFIERS) or heading.names(layout.group), "an identifier"),
        (heading.names(*label_roles) and not is_category(column), "an identifier"),
        (numeric and not is_quantity and _counts_rows(values.to_numpy()), "a row number"),
        (not numeric and (heading.mentions(vocabulary.REMARKS) or holds_signs(column)), REMARK),
        (not numeric and _are_verdicts(values.unique()), "a verdict on the result"),
        (numeric and names_required_role, "another column has its role"),
        (5 * len(values) < len(column.cells), MOSTLY_EMPTY),
        (values.nunique() < 2, CONSTANT),
        (not numeric and not is_category(column), "text with too many different values"),
    )
    return next((reason for applies, reason in cases if applies), None)


def _is_outcome(column: Column, role: Role) -> bool:
    """Whether the column is a measured result. A target's mere symbol also needs its unit."""
    heading, has_unit = heading_of(column), unit_of(column) in role.units
    if not role.names:
        return has_unit
    return heading.names(role) and (not role.required or heading.surely_names(role) or has_unit)


def _are_verdicts(labels: np.ndarray) -> bool:
    words = map(plain_words, labels)
    return 1 < len(labels) < 4 and all(mentions(each, vocabulary.VERDICTS) for each in words)


def _counts_rows(values: np.ndarray) -> bool:
    # A count may start again, and the sheet may have been sorted since it was made.
    steps = np.abs([np.diff(values), np.diff(np.sort(values))])
    if len(values) < 10 or np.mean(steps == 1, axis=1).max() <= 0.9:
        return False
    # A count starts near 1, or is a ticket's number. Values in between may be percentages.
    return bool(values.min() <= 3 or values.max() > 100)


def _fit_power_law(values: Floats, bases: dict[str, Floats]) -> Derived | None:
    """The product of powers of the bases that gives the values, up to rounding and a few slips."""
    table = np.column_stack([values, *bases.values()])
    table = table[(table > 0).all(axis=1)][:_MOST_ROWS]
    if len(table) < 5 or len(np.unique(table[:, 0])) < 4:
        return None
    values, logs = table[:, 0], np.log(table[:, 1:])
    design = np.column_stack([np.ones(len(logs)), logs])
    kept = np.ones(len(logs), dtype=bool)
    for _ in range(4):  # Least trimmed squares.
        fit = np.linalg.lstsq(design[kept], np.log(values[kept]))[0]
        errors = np.abs(design @ fit - np.log(values))
        kept = errors <= np.quantile(errors, 0.8)
    nearest = np.abs(np.abs(fit[1:, None]) - _USUAL_POWERS).argmin(axis=1)
    # Rounding may explain at most a tenth of a value, or any column of small integers would fit.
    tolerance = np.minimum(leaks.rounding_step(values), 0.1 * values) + 0.005 * values
    for powers in (_USUAL_POWERS[nearest] * np.sign(fit[1:]), fit[1:]):
        product = np.exp(logs @ powers)
        factor = float(np.median(values / product))
        fits = np.mean(np.abs(factor * product - values) <= tolerance) >= 0.9
        if fits and np.abs(powers).max() > 0.2:
            named = zip(bases, powers.tolist(), strict=True)
            return Derived(factor, {name: power for name, power in named if power})
    return None


# Bookkeeping under an unknown heading, which is recognised by how it divides the rows.


def _find_group_names(sheet: Sheet, layout: Layout, free: list[str]) -> list[str]:
    """The columns whose values show that they name the groups, if no heading does."""
    if sheet.group or not layout.roles:
        return []
    table, stages = sheet.table, sheet.headings(layout.stages)
    if layout.design:
        shared = sheet.headings(layout.per_group)
        suspects = [name for name in table.columns if name != sheet.target]
    else:
        shared, suspects = [name for name in sheet.roles.values() if name not in stages], free
    found = []
    for name in suspects:
        column = table.columns[name]
        if name in sheet.roles.values() or heading_of(column).mentions(layout.quantities):
            continue
        if not _may_be_names(column) or is_time(column):
            continue
        groups = factorize_by(table, [name])
        count = count_codes(groups)
        if count < FEWEST_INFERRED or (layout.design and count == len(table)):
            continue
        fixed = [
            other
            for other in [*shared, *free]
            if other != name and not changes_within(content(table.columns[other]), groups)
        ]
        # Each name has one design, and the designs tell nearly all of the names apart.
        if set(shared) <= set(fixed) and count_codes(factorize_by(table, fixed)) >= 0.8 * count:
            found.append(name)
    return found


def _may_be_names(column: Column) -> bool:
    """Whether the cells are codes such as `T7`, or count in ones from 1 or from above 100."""
    if not holds_numbers(column):
        return all(re.search(r"\d", text) for text in set(column.text[~column.empty]))
    numbers = np.unique(column.numbers)
    counts_up = (np.diff(numbers) == 1).all()
    return bool(counts_up and (numbers[0] == 1 or numbers[0] > 100) and not unit_of(column))


def _find_bookkeeping(
    sheet: Sheet, layout: Layout, free: list[str], naming: list[str]
) -> dict[str, str]:
    """Column → why it is not a factor of the experiment. The `naming` columns name the groups.

    A true factor has the whole series of stages, such as ages, at each of its values.
    """
    table, label, stage_columns = sheet.table, layout.group.label, sheet.headings(layout.stages)
    found = {name: f"names the {label}" for name in naming if name in free}
    suspects = [
        name
        for name in free
        if name not in found and not heading_of(table.columns[name]).mentions(layout.quantities)
    ]
    if not stage_columns or not suspects:
        return found
    stages = factorize_by(table, stage_columns)
    named_by = [sheet.group] if sheet.group else naming
    recipe = named_by + [name for name in sheet.roles.values() if name not in stage_columns]
    numeric = [name for name in free if holds_numbers(table.columns[name])]
    # Where no heading is understood, the recipe is in the numbers that have a few levels.
    factors = [n for n in numeric if count_codes(factorize_by(table, [n])) <= _MOST_FACTOR_LEVELS]
    if recipe or factors:
        groups = factorize_by(table, recipe or factors)
        for name in (name for name in suspects if name in numeric):
            if _is_measurement(content(table.columns[name]), groups, stages, bool(named_by)):
                found[name] = f"differs between the rows of one {label}, as a measurement does"
    if settings := recipe + [name for name in numeric if name not in found]:
        groups = factorize_by(table, settings)
        for name in (name for name in suspects if name not in numeric):
            cells = content(table.columns[name])
            if _divides_stages(cells, groups, stages) or (named_by and _are_letters(cells, groups)):
                found[name] = f"bookkeeping: it changes within a {label}"
    return found


def _divides_stages(cells: np.ndarray, groups: Ints, stages: Ints) -> bool:
    """Whether dividing the groups by the cells would separate a group's stages from each other."""
    divided = factorize_rows([groups, cells])
    return stages_per_group(divided, stages) < 0.85 * stages_per_group(groups, stages)


def _are_letters(cells: np.ndarray, groups: Ints) -> bool:
    """Whether each group has its own A, B and so on, as its repeated specimens do."""
    letters = sorted({str(cell).casefold() for cell in cells})
    per_group = count_codes(factorize_rows([groups, cells])) / count_codes(groups)
    return "".join(letters) == ascii_lowercase[: len(letters)] and per_group >= 1.8


def _is_measurement(numbers: np.ndarray, groups: Ints, stages: Ints, are_named: bool) -> bool:
    """Whether the numbers differ from row to row within the groups, as a specimen's mass does.

    A group that is only inferred may hold several recipes. There the numbers must also differ
    between the specimens of one stage.
    """
    levels = len(np.unique(numbers))
    if levels <= _MOST_FACTOR_LEVELS or not _divides_stages(numbers, groups, stages):
        return False
    rows = pd.DataFrame({"group": groups, "stage": stages, "number": numbers})
    if are_named and 2 * levels > len(numbers):
        return bool((rows.groupby("group")["number"].nunique() > 1).mean() >= 0.8)
    tests = rows.groupby(["group", "stage"])["number"]
    specimens = tests.size().groupby("group")
    is_series = (specimens.size() > 1) & (specimens.min() > 1)
    return bool(is_series.mean() >= 0.8 and (tests.nunique() > 1).mean() > 0.6)


# Columns that leak the target.


def _most_varied(sheet: Sheet, free: list[str]) -> list[str]:
    """The columns of numbers with the most different values, if they have as many as results do."""
    numeric = [sheet.table.columns[n] for n in free if holds_numbers(sheet.table.columns[n])]
    counts = {column.name: len(np.unique(quantities(column))) for column in numeric}
    fewest = max(0.7 * max(counts.values(), default=0), min(MAX_LEVELS, len(sheet.table) / 4))
    return [name for name, count in counts.items() if count > fewest]


def _find_leaks(
    sheet: Sheet, layout: Layout, free: list[str], y: Floats, rows: Ints, groups: Ints
) -> dict[str, str]:
    """Column → how it gives the target away on the `rows`, whose results and groups are given."""
    if not free:
        return {}
    table = sheet.table
    causes = [
        quantities(table.columns[name], role)[rows]
        for name, role in layout.by_column(sheet.roles).items()
        if not role.text and not role.signed
    ]
    columns = {name: content(table.columns[name].take(rows)) for name in free}
    numeric = {name: values for name, values in columns.items() if values.dtype == float}
    targets = [role for role in (layout.target, *layout.outcomes) if role.required and role.names]
    found = {}
    for name, values in numeric.items():
        column = table.columns[name]
        # A target's symbol, such as FC, or its unit may also belong to an input.
        has_unit = any(unit_of(column) in role.units for role in targets)
        if (has_unit or heading_of(column).names(*targets)) and leaks.rises_with(values, y):
            found[name] = MEASURED
        is_setting = _is_setting(column, layout)
        if not is_setting and leaks.responds_within_groups(values, y, causes, groups):
            found[name] = MEASURED

    references = {
        name: quantities(column.take(rows))
        for name, column in table.columns.items()
        if name not in (*free, *sheet.roles.values(), sheet.target) and column.is_numeric
    }
    direct = leaks.find_leaks(y, columns, causes, has_law=bool(layout.required))
    if layout.one_input_may_suffice:
        direct = {name: why for name, why in direct.items() if why != leaks.TOO_CLOSE}
    else:  # A column with a few values may be a limit under an unknown heading.
        references |= {n: each for n, each in numeric.items() if 4 * len(np.unique(each)) <= len(y)}
    return found | leaks.find_comparisons(y, numeric, references) | direct


# Inputs that are only assumed to be known beforehand.


def _on_assumed_inputs(
    sheet: Sheet, layout: Layout, inputs: list[str], groups: Ints
) -> list[Finding]:
    """A finding on the inputs that are not recognised, and on the vacant roles they may have."""
    free = [sheet.table.columns[name] for name in inputs if name not in sheet.roles.values()]
    # Whatever changes within a mix may have been measured, even under a setting's name.
    assumed = [
        column
        for column in free
        if not _is_setting(column, layout)
        or (not layout.design and changes_within(content(column), groups))
    ]
    if not assumed or not layout.quantities:
        return []
    names = quoted(column.name for column in assumed)
    if len(assumed) == 1:
        which, text = "it", f"{names} is an input on the assumption that it is known beforehand."
    else:
        which, text = "one", f"{names} are inputs on the assumption that they are known beforehand."
    text += f" If {which} is a result or bookkeeping, name the other inputs with --inputs."
    level = detail
    for role in layout.roles:
        is_vacant = role.name not in sheet.roles and not role.partner
        if is_vacant and any(_may_have_role(column, role) for column in assumed):
            level = caution
            text += f" If {which} is the {role.label}, name it with {role.option}."
    return [level(text)]


def _is_setting(column: Column, layout: Layout) -> bool:
    """Whether the whole heading names something set on purpose: `Water`, but not `Water lost`."""
    words = heading_of(column).stem
    rest = re.sub(rf"\b(?:{layout.quantities}|{vocabulary.QUALIFIERS})\b", "", words)
    return mentions(words, layout.quantities) and not rest.strip()


def _may_have_role(column: Column, role: Role) -> bool:
    if role.text:
        return not holds_numbers(column) or heading_of(column).names(role)
    if not holds_numbers(column, role) or not has_fitting_unit(column, role):
        return False
    if role.levels:
        return not np.nan_to_num(quantities(column) % 1).any()
    return role.usual is None or is_usual(column, role)
