"""The default inputs and the groups, settled together and from the training rows' targets alone."""

import re
from dataclasses import dataclass
from string import ascii_lowercase

import numpy as np
import pandas as pd

from studies.findings import Finding, caution, detail, quoted
from studies.records.columns import (
    content,
    factorize_rows,
    has_fitting_unit,
    heading_of,
    holds_numbers,
    holds_signs,
    quantities,
    read_heading,
    unit_of,
)
from studies.records.dates import is_time
from studies.records.groups import FEWEST_INFERRED, changes_within, find_groups, stages_per_group
from studies.records.held_out import HeldOut
from studies.records.layout import Layout, Role
from studies.records.leaks import (
    TOO_CLOSE,
    find_comparisons,
    find_leaks,
    moves_with,
    responds_within_groups,
    rounding,
)
from studies.records.records import Derived
from studies.records.results import is_flag, sense_of
from studies.records.roles import MAX_LEVELS, Cast, is_category, is_usual
from studies.records.sheet import Dates, Results
from studies.records.vocabulary import LIMITS, PREDICTED, REMARKS, mentions, plain_words
from wrf.tables.table import Column, Table
from wrf.typing import Floats, Ints

# JOINED derived: Columns that only restate the required roles, as a product of their powers.

_NAMES = r"scaled?|sqrt|root|log|log10|ln"
_POWERS = np.array([0, 1 / 3, 1 / 2, 2 / 3, 3 / 4, 1, 3 / 2, 2])


def is_named_as_derived(name: str, layout: Layout) -> bool:
    words = read_heading(name).words
    return mentions(words, _NAMES) or mentions(words, layout.derived)


def fit_derived(values: Floats, bases: dict[str, Floats]) -> Derived | None:
    """The power law of the bases that gives the values, allowing for rounding and a few slips."""
    table = np.column_stack([values, *bases.values()])
    table = table[(table > 0).all(axis=1)][:2000]
    if not bases or len(table) < 5 or len(np.unique(table[:, 0])) < 4:
        return None
    values, logs = table[:, 0], np.log(table[:, 1:])
    design = np.column_stack([np.ones(len(logs)), logs])
    trusted = np.ones(len(logs), dtype=bool)
    for _ in range(4):
        fit = np.linalg.lstsq(design[trusted], np.log(values[trusted]))[0]
        misfit = np.abs(design @ fit - np.log(values))
        trusted = misfit <= np.quantile(misfit, 0.8)
    nearest = _POWERS[np.abs(np.abs(fit[1:, None]) - _POWERS).argmin(axis=1)] * np.sign(fit[1:])
    # Rounding excuses a small value only so far, or any column of small integers would fit.
    slack = np.minimum(rounding(values), 0.1 * values) + 0.005 * values
    for powers in (nearest, fit[1:]):
        shape = np.exp(logs @ powers)
        factor = float(np.median(values / shape))
        fits = np.mean(np.abs(factor * shape - values) <= slack) >= 0.9
        if fits and np.abs(powers).max() > 0.2:
            named = zip(bases, powers.tolist(), strict=True)
            return Derived(factor, {name: power for name, power in named if power})
    return None


# JOINED inputs: Which columns are no inputs, whatever values the target has.

MEASURED = "measured with the target, so not known beforehand"
CONSTANT, MOSTLY_EMPTY, REMARK = "never varies", "mostly empty", "remarks"

_VERDICTS = r"^(pass(ed)?|fail(ed)?|(not? ?|n)?ok|(non ?)?(complian\w+|conform\w*)|exceed\w*)$"
_IDENTIFIER = (
    r"id|idx|uid|uuid|serial|seriennummer|ref|unnamed|column \d+$|file\w*|^$|s n$|序号|编号"
    r"|^(sl|sr|s|row|obs|lfd) ?n[or]$|^(row )?index$"
    r"|^(no|nr|nro|num|number|numero|sn|row|line|item|obs|case|group|code|name|fold|split|set)$"
    r"|^((no|nr|num|index) (de |of )?)?(specimen|sample|test|record|reading|report|entry"
    r"|rep|replicate|muestra|event|job|ticket)"
    r"( (no?|nr|num|number|name|code|label|index))?$"
)


def judge_columns(
    table: Table, cast: Cast, layout: Layout
) -> tuple[dict[str, str], dict[str, Derived]]:
    """Column → why it is no input, and the laws of those that follow from the required roles."""
    required = [cast.roles[role.name] for role in layout.roles if role.required]
    bases = {name: quantities(table.columns[name]) for name in required}
    rules = layout.rules()
    unused, derived = {}, {}
    for name, column in table.columns.items():
        if name == cast.target or name in cast.roles.values():
            continue
        reason = MEASURED if name in cast.components else cast.aside.get(name)
        reason = reason or _why_not(column, layout) or rules.why_not_an_input(column, table)
        if name == cast.group:
            reason = f"names the {layout.group.label}"
        elif bases and holds_numbers(column):
            if law := fit_derived(quantities(column), bases):
                derived[name] = law
            if law or is_named_as_derived(name, layout):
                reason = reason or f"follows from {quoted(bases)}"
        if reason:
            unused[name] = reason
    return unused, derived


def _why_not(column: Column, layout: Layout) -> str | None:
    heading = heading_of(column)
    numeric = holds_numbers(column)
    values = pd.Series(content(column)).dropna()

    def names(*roles: Role) -> bool:
        return any(heading.rank(role) is not None for role in roles)

    places = [role for role in layout.roles if role.text]
    rival = any(
        role.required and heading.rank(role) == 0 and has_fitting_unit(column, role)
        for role in layout.roles
    )
    is_outcome = any(_is_outcome(column, role) for role in (layout.target, *layout.outcomes))
    is_quantity = heading.unit or mentions(heading.words, layout.quantities)
    cases = (
        (
            column.empty.all() and column.failed.any(),
            "only errors, or formulas with no saved value",
        ),
        (column.empty.all(), "empty"),
        (mentions(heading.words, f"{PREDICTED}|{LIMITS}"), "a prediction or a limit"),
        *((mentions(heading.words, words), reason) for words, reason in layout.never_inputs),
        (is_outcome or (is_flag(column) and sense_of(column.name, layout.target).sides), MEASURED),
        (is_time(column), "a date or time"),
        (mentions(heading.words, _IDENTIFIER) or names(layout.group), "an identifier"),
        (names(*places) and not is_category(column), "an identifier"),
        (numeric and not is_quantity and _counts_rows(values.to_numpy()), "a row number"),
        (not numeric and (mentions(heading.words, REMARKS) or holds_signs(column)), REMARK),
        (not numeric and _holds_verdicts(values), "a verdict on the result"),
        (numeric and rival, "another column has its role"),
        (5 * len(values) < len(column.cells), MOSTLY_EMPTY),
        (values.nunique() < 2, CONSTANT),
        (not numeric and not is_category(column), "text with too many different values"),
    )
    return next((reason for applies, reason in cases if applies), None)


def _is_outcome(column: Column, role: Role) -> bool:
    if not role.names:
        return unit_of(column) in role.units
    rank = heading_of(column).rank(role)
    if rank is None:
        return False
    return not role.required or not role.is_guess(rank) or unit_of(column) in role.units


def may_be_the_target(column: Column, layout: Layout) -> bool:
    """Whether it has a target's symbol, such as FC, or its unit. Either may mean something else."""
    targets = [role for role in (layout.target, *layout.outcomes) if role.required and role.names]
    return any(
        heading_of(column).rank(role) is not None or unit_of(column) in role.units
        for role in targets
    )


def _holds_verdicts(labels: pd.Series) -> bool:
    distinct = labels.unique()
    return 1 < len(distinct) < 4 and all(
        mentions(plain_words(text), _VERDICTS) for text in distinct
    )


def _counts_rows(values: np.ndarray) -> bool:
    # A count may start again, and the sheet may have been sorted since it was made.
    steps = np.abs([np.diff(values), np.diff(np.sort(values))])
    if len(values) < 10 or np.mean(steps == 1, axis=1).max() <= 0.9:
        return False
    # A count starts near 1, or is a ticket's number. In between, it may be a percentage.
    return bool(values.min() <= 3 or values.max() > 100)


# JOINED assumed: Inputs that nothing shows to be known beforehand, and so are used only on that assumption.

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


# JOINED bookkeeping: Columns that keep track of a group's rows and are no factor, found by how they part the rows.

_MOST_LEVELS = 8
"""Of a factor that is set on purpose."""
_BROKEN_SERIES = 0.85


def find_naming(table: Table, inputs: list[str], cast: Cast, layout: Layout) -> list[str]:
    """The columns whose values show that they name the groups, where no heading does."""
    if cast.group or not layout.roles:
        return []
    present = [role for role in layout.roles if role.name in cast.roles]
    stages = [cast.roles[role.name] for role in present if role.within_group]
    if layout.design:
        shared = [cast.roles[role.name] for role in present if role.per_group]
        suspects = [name for name in table.columns if name != cast.target]
    else:
        shared = [name for name in cast.roles.values() if name not in stages]
        suspects = inputs
    found = []
    for name in _not_named_as_settings(table, suspects, layout):
        column = table.columns[name]
        if name in cast.roles.values() or not _may_be_names(column) or is_time(column):
            continue
        names = _alike(table, [name])
        count = names.max() + 1
        if count < FEWEST_INFERRED or (layout.design and count == len(table)):
            continue
        held = [
            other
            for other in [*shared, *inputs]
            if other != name and not changes_within(content(table.columns[other]), names)
        ]
        # Each name has one design, and the designs tell nearly all of the names apart.
        if set(shared) <= set(held) and _alike(table, held).max() + 1 >= 0.8 * count:
            found.append(name)
    return found


def find_bookkeeping(
    table: Table, names: list[str], naming: list[str], cast: Cast, layout: Layout
) -> dict[str, str]:
    """Those of the `names` that are no factor, each with the reason. `naming` name the groups.

    A true factor repeats the whole series of stages, such as ages, at each of its values.
    """
    label = layout.group.label
    found = {name: f"names the {label}" for name in naming if name in names}
    stages = [cast.roles[r.name] for r in layout.roles if r.within_group and r.name in cast.roles]
    suspects = [name for name in _not_named_as_settings(table, names, layout) if name not in found]
    if not stages or not suspects:
        return found
    roles = [name for name in cast.roles.values() if name not in stages]
    recorded = [cast.group] if cast.group else naming
    stage = _alike(table, stages)
    numeric = [name for name in names if holds_numbers(table.columns[name])]
    # Where no heading is understood, the recipe is in the numbers that take a few levels.
    stepped = [name for name in numeric if _alike(table, [name]).max() < _MOST_LEVELS]
    if recipe := [*recorded, *roles] or stepped:
        groups = _alike(table, recipe)
        for name in (name for name in suspects if name in numeric):
            if _is_measured(content(table.columns[name]), groups, stage, bool(recorded)):
                found[name] = f"differs between the rows of one {label}, as a measurement does"
    if settings := [*recorded, *roles, *(name for name in numeric if name not in found)]:
        groups = _alike(table, settings)
        for name in (name for name in suspects if name not in numeric):
            cells = content(table.columns[name])
            if _breaks_series(cells, groups, stage) or (recorded and _letters_rows(cells, groups)):
                found[name] = f"bookkeeping: it changes within a {label}"
    return found


def _not_named_as_settings(table: Table, names: list[str], layout: Layout) -> list[str]:
    return [n for n in names if not mentions(heading_of(table.columns[n]).words, layout.quantities)]


def _alike(table: Table, names: list[str]) -> Ints:
    return factorize_rows([np.zeros(len(table)), *(content(table.columns[name]) for name in names)])


def _letters_rows(cells: np.ndarray, groups: Ints) -> bool:
    """Whether each group has its own A, B and so on, as its repeats do."""
    letters = sorted({str(cell).casefold() for cell in cells})
    parts = factorize_rows([groups, cells]).max() + 1
    return "".join(letters) == ascii_lowercase[: len(letters)] and parts >= 1.8 * (groups.max() + 1)


def _breaks_series(cells: np.ndarray, groups: Ints, stages: Ints) -> bool:
    parted = factorize_rows([groups, cells])
    return stages_per_group(parted, stages) < _BROKEN_SERIES * stages_per_group(groups, stages)


def _is_measured(numbers: np.ndarray, groups: Ints, stages: Ints, are_recorded: bool) -> bool:
    """Whether it differs from row to row within the groups, in a programme of whole series.

    Groups that are only inferred may hold several recipes, so there it must differ between repeats.
    """
    levels = len(np.unique(numbers))
    if levels <= _MOST_LEVELS or not _breaks_series(numbers, groups, stages):
        return False
    rows = pd.DataFrame({"group": groups, "stage": stages, "number": numbers})
    if are_recorded and 2 * levels > len(numbers):
        return bool((rows.groupby("group")["number"].nunique() > 1).mean() >= 0.8)
    tests = rows.groupby(["group", "stage"])["number"]
    repeats = tests.size().groupby("group")
    is_series = (repeats.size() > 1) & (repeats.min() > 1)
    return bool(is_series.mean() >= 0.8 and (tests.nunique() > 1).mean() > 0.6)


def _may_be_names(column: Column) -> bool:
    """Whether it holds codes such as `T7`, or counts in ones from 1 or from a ticket's number."""
    if not holds_numbers(column):
        return all(re.search(r"\d", text) for text in set(column.text[~column.empty]))
    numbers = np.unique(column.numbers)
    counts_up = (np.diff(numbers) == 1).all()
    return bool(counts_up and (numbers[0] == 1 or numbers[0] > 100) and not unit_of(column))


# JOINED selection: The default inputs and the groups, settled together and from the training rows' targets alone.

_MOST_ROWS = 2000
"""Enough to judge a column by."""


@dataclass(frozen=True)
class Selection:
    """The columns that are no inputs by default, and the groups that follow from the others."""

    unused: dict[str, str]
    """Column → why it is not an input."""
    derived: dict[str, Derived]
    doubts: list[Finding]
    """On the columns that were left out by their values alone."""
    groups: Ints
    on_groups: list[Finding]


@dataclass(frozen=True)
class _Grouping:
    bookkeeping: dict[str, str]
    groups: Ints
    notes: list[str]


def select_inputs(
    table: Table,
    cast: Cast,
    layout: Layout,
    results: Results,
    dates: Dates | None,
    held_out: HeldOut,
    asked: list[str],
) -> Selection:
    """Judge each column by its heading, its unit and its values.

    The inputs that the user `asked` for tell groups apart only where there is no default one.
    """
    unused, derived = judge_columns(table, cast, layout)
    measured = results.censoring == 0
    if measured.any() and not measured.all():
        # A flag that is raised only where there is no number, such as `Swollen`, is a result.
        flags = [n for n, column in table.columns.items() if is_flag(column) and n not in unused]
        for name in (name for name in flags if name not in cast.roles.values()):
            if len(set(table.columns[name].text[measured])) == 1:
                unused[name] = MEASURED
    possible = [name for name in table.columns if name not in unused and name != cast.target]
    free = [name for name in possible if name not in cast.roles.values()]

    def grouping_without(dropped: list[str]) -> _Grouping:
        others = [name for name in free if name not in dropped]
        naming = find_naming(table, others, cast, layout)
        clerical = find_bookkeeping(table, others, naming, cast, layout)
        inputs = [name for name in possible if name not in dropped and name not in clerical]
        groups, notes = find_groups(table, cast, layout, inputs or asked, dates, results, naming)
        return _Grouping(clerical, groups, notes)

    # A column that gives the target away would part a group, and the groups decide which rows are
    # held out. So both groupings are made first, and only rows that train under both are judged.
    finest = _finest(table, free)
    with_all = grouping_without([])
    groups_follow_inputs = not any(role.required for role in layout.roles)
    without_finest = grouping_without(finest) if finest and groups_follow_inputs else with_all
    rows = np.intersect1d(
        held_out.training_rows(with_all.groups, measured),
        held_out.training_rows(without_finest.groups, measured),
    )[:_MOST_ROWS]
    leaks = _leaks(table, free, cast, layout, results, rows, without_finest.groups)
    grouping = without_finest if set(finest) <= set(leaks) else with_all
    by_values = grouping.bookkeeping | leaks
    doubts = [
        detail(f"'{name}' is left out by its values ({by_values[name]}). --inputs would keep it.")
        for name in free
        if name in by_values
    ]
    unused |= by_values
    in_order = {name: unused[name] for name in table.columns if name in unused}
    return Selection(in_order, derived, doubts, grouping.groups, list(map(detail, grouping.notes)))


def _finest(table: Table, names: list[str]) -> list[str]:
    """The columns of numbers with the most different values, if they have as many as results do."""
    counts = {
        name: len(np.unique(quantities(table.columns[name])))
        for name in names
        if holds_numbers(table.columns[name])
    }
    fewest = max(0.7 * max(counts.values(), default=0), min(MAX_LEVELS, len(table) / 4))
    return [name for name, count in counts.items() if count > fewest]


def _leaks(
    table: Table,
    names: list[str],
    cast: Cast,
    layout: Layout,
    results: Results,
    rows: Ints,
    groups: Ints,
) -> dict[str, str]:
    y = results.y[rows]
    causes = [
        quantities(table.columns[cast.roles[role.name]], role)[rows]
        for role in layout.roles
        if role.name in cast.roles and not role.text and not role.signed
    ]
    columns = {name: content(table.columns[name].take(rows)) for name in names}
    leaks = find_leaks(y, columns, causes, is_law=any(role.required for role in layout.roles))
    if layout.one_input_may_suffice:
        leaks = {name: why for name, why in leaks.items() if why != TOO_CLOSE}
    references = {
        name: quantities(column.take(rows))
        for name, column in table.columns.items()
        if names and name not in (*names, *cast.roles.values(), cast.target) and column.is_numeric
    }
    if not layout.one_input_may_suffice:  # A limit may have a heading that we cannot read.
        references |= {name: values for name, values in columns.items() if _has_few_numbers(values)}
    suspects = [name for name in names if may_be_the_target(table.columns[name], layout)]
    followers = [name for name in suspects if moves_with(quantities(table.columns[name])[rows], y)]
    followers += [
        name
        for name, values in columns.items()
        if values.dtype == float
        and not is_setting(table.columns[name], layout)
        and responds_within_groups(values, y, causes, groups[rows])
    ]
    return dict.fromkeys(followers, MEASURED) | find_comparisons(y, columns, references) | leaks


def _has_few_numbers(values: np.ndarray) -> bool:
    return values.dtype == float and 4 * len(np.unique(values)) <= len(values)
