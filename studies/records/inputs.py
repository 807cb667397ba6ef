"""Choosing the inputs: every column is one, unless its heading or its values rule it out.

Leaks of the target are sought in the training rows alone. The groups are found here too, because
they depend on the inputs, and the training rows depend on the groups.

A *group* is the rows of one blast or mix. A *role* is a recognised meaning of a column, such as the
charge. A *stage* is what a group's rows differ in by design, such as age. *Bookkeeping* is a column
that describes the testing and not the experiment, such as a specimen's letter or mass. A *setting*
is what engineers set on purpose, such as the water content. `layout.design` lists the roles of a
blast's design, and is empty in other fields.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from string import ascii_lowercase
from typing import NamedTuple

import numpy as np
import pandas as pd

from studies.findings import Finding, caution, detail, quoted
from studies.records import leaks, vocabulary
from studies.records.columns import (
    MAX_LEVELS,
    cell_values,
    changes_within,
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
from studies.records.groups import (
    MIN_INFERRED_GROUPS,
    find_groups,
    stages_per_group,
)
from studies.records.held_out import HeldOut
from studies.records.layout import Layout, Role
from studies.records.records import Derived
from studies.records.results import read_phrase
from studies.records.roles import has_usual_median
from studies.records.sheet import Results, Sheet
from studies.records.vocabulary import mentions, plain_words
from wrf.errors import InputError
from wrf.tables.table import Column, Table
from wrf.typing import Floats, Ints

# Reasons, as the user sees them, why a column is not an input.
_MEASURED_WITH_TARGET = "measured with the target, so not known beforehand"
CONSTANT = "never varies"
MOSTLY_EMPTY = "mostly empty"
REMARK = "remarks"

_MAX_ROWS_EXAMINED = 2000
"""The most rows that are examined for a leak or a power law."""
_MAX_FACTOR_LEVELS = 8
"""A number with at most this many values is taken for a factor that the laboratory set."""
_MIN_ROWS_PER_LEVEL = 4
"""Each value of a factor or a limit recurs on at least this many rows, on average."""
_MAX_REPLICATES = 6
"""More rows with one recipe and age are several mixes, and not specimens of one."""
_POWER_DENOMINATOR = 12
"""The usual exponents of a scaled distance, such as 1/2, 1/3 and 3/4, are all twelfths."""
_MOST_GROUPS = 0.8
"""What holds for this fraction of the groups is taken as the rule."""
_MIN_FILLED_FRACTION = 0.2
"""A column with values on less than this fraction of the rows is mostly empty."""
_MAX_PERCENTAGE = 100
"""Consecutive whole numbers that go above this are tickets or IDs, and cannot be percentages."""

# Row numbers are many, nearly always step by 1, and start low or go above `_MAX_PERCENTAGE`.
_MIN_ROW_NUMBERS = 10
_MIN_UNIT_STEP_FRACTION = 0.9
_MAX_FIRST_ROW_NUMBER = 3

# Fitting a column as a power law of the required inputs.
_MIN_LAW_ROWS = 5
_MIN_LAW_VALUES = 4  # different values
_TRIMMING_PASSES = 4
_INLIER_FRACTION = 0.8  # of the rows, to which each pass of least trimmed squares is fitted
_MIN_MATCHING_FRACTION = 0.9  # of the rows, whose values the law must give
_MIN_POWER = 0.2  # If every power is smaller, the column is only nearly constant.

# Telling bookkeeping from a factor.
_MIN_DIFFERING_FRACTION = 0.6  # of the sets of replicates. Rounding makes some sets equal.
_MIN_STAGES_RETAINED = 0.85  # the fraction of a group's stages that each level of a factor has
_MIN_LETTERS_PER_GROUP = 1.8  # Replicates come in twos or more, though a few are lost.

_NEARLY_MOST_VALUES = 0.7
"""A column with this fraction of the most varied one's count of values may also be a result."""


@dataclass(frozen=True)
class Selection:
    """The inputs, the columns that are not inputs, and the groups."""

    inputs: list[str]
    unused: dict[str, str]
    """Column → why it is not an input."""
    derived: dict[str, Derived]
    """Input → the power law by which it follows from others, as a scaled distance does."""
    findings: list[Finding]
    groups: Ints


class _Grouping(NamedTuple):
    groups: Ints
    notes: list[str]
    """How the groups were found, for the user."""
    bookkeeping: dict[str, str]
    """Column → why it is bookkeeping."""


def select_inputs(
    sheet: Sheet,
    layout: Layout,
    results: Results,
    held_out: HeldOut,
    requested_inputs: Sequence[str] | None,
) -> Selection:
    """Choose the default inputs, or take the user's `requested_inputs`.

    The groups follow from the default inputs in either case, unless there are none.
    """
    table = sheet.table
    unused, derived = _rule_out_columns(sheet, layout, results)
    possible_inputs = [name for name in table.columns if name not in (*unused, sheet.target)]
    without_role = [name for name in possible_inputs if name not in sheet.roles.values()]

    def grouping_without(dropped: list[str]) -> _Grouping:
        to_examine = [name for name in without_role if name not in dropped]
        id_like_columns = _find_id_like_columns(sheet, layout, to_examine)
        bookkeeping = _find_bookkeeping(sheet, layout, to_examine, id_like_columns)
        inputs = [name for name in possible_inputs if name not in (*dropped, *bookkeeping)]
        inputs = inputs or list(requested_inputs or [])
        groups, notes = find_groups(sheet, layout, inputs, results, id_like_columns)
        return _Grouping(groups, notes, bookkeeping)

    # Where no role is required, groups come from all the inputs. A column that leaks the target
    # would divide them, and so change the rows that are held out. So the groups are found with and
    # without the likeliest such columns, and leaks are sought in rows that train either way.
    suspects = [] if layout.required else _most_varied(table, without_role)
    full_grouping = grouping_without([])
    reduced_grouping = grouping_without(suspects) if suspects else full_grouping
    is_measured = results.censoring == 0
    rows = held_out.training_rows(full_grouping.groups, is_measured)
    rows = rows[np.isin(rows, held_out.training_rows(reduced_grouping.groups, is_measured))]
    rows = rows[:_MAX_ROWS_EXAMINED]
    reduced_groups = reduced_grouping.groups
    leak_reasons = _find_leaks(sheet, layout, without_role, results.y, reduced_groups, rows)
    all_suspects_leak = set(suspects) <= set(leak_reasons)
    groups, group_notes, bookkeeping = reduced_grouping if all_suspects_leak else full_grouping
    ruled_out_by_values = bookkeeping | leak_reasons
    unused |= ruled_out_by_values
    unused = {name: unused[name] for name in table.columns if name in unused}
    inputs = [name for name in possible_inputs if name not in unused]

    if requested_inputs is None:
        findings = [
            detail(f"'{name}' is left out by its values ({unused[name]}). --inputs would keep it.")
            for name in without_role
            if name in ruled_out_by_values
        ]
        findings += _assumed_input_findings(sheet, layout, inputs, groups)
    else:
        findings = [
            caution(f"'{name}' is an input as asked ({unused[name]}).")
            for name in requested_inputs
            if name in unused
        ]
        unused = dict.fromkeys(inputs, "not among those asked for") | unused
        inputs = list(requested_inputs)
        unused = {name: why for name, why in unused.items() if name not in requested_inputs}
    if not inputs:
        problem = f"{table.name} has no column to predict from. Name some with --inputs."
        raise InputError(" ".join([problem, *(each.text for each in findings)]))
    derived = {name: law for name, law in derived.items() if name in inputs}
    return Selection(inputs, unused, derived, [*findings, *map(detail, group_notes)], groups)


# Columns that are ruled out without comparing them with the results' values.


def _rule_out_columns(
    sheet: Sheet, layout: Layout, results: Results
) -> tuple[dict[str, str], dict[str, Derived]]:
    """Column → why it is not an input; and column → its power law of the required inputs."""
    table, rules, is_measured = sheet.table, layout.rules(), results.censoring == 0
    required_values = {
        name: quantities(table.columns[name]) for name in sheet.headings(layout.required)
    }
    unused, derived = {}, {}
    for name, column in table.columns.items():
        if name == sheet.target or name in sheet.roles.values():
            continue
        reason = _MEASURED_WITH_TARGET if name in sheet.components else sheet.not_inputs.get(name)
        reason = reason or _why_not_input(column, layout) or rules.why_not_an_input(column, table)
        if name == sheet.group:
            reason = f"names the {layout.group.label}"
        elif required_values and holds_numbers(column):
            if law := _fit_power_law(quantities(column), required_values):
                derived[name] = law
            if law or read_heading(name).mentions(vocabulary.TRANSFORMS, layout.derived_words):
                reason = reason or f"follows from {quoted(required_values)}"
        # A flag that is raised only on censored rows, such as `Swollen`, is itself a result.
        if not is_measured.all() and is_flag(column) and len(set(column.text[is_measured])) == 1:
            reason = reason or _MEASURED_WITH_TARGET
        if reason:
            unused[name] = reason
    return unused, derived


def _why_not_input(column: Column, layout: Layout) -> str | None:
    """The first reason that applies, in any field, for a column that has no role."""
    heading = heading_of(column)
    is_numeric, is_empty = holds_numbers(column), column.is_empty.all()
    values = pd.Series(cell_values(column)).dropna()
    label_roles = [role for role in layout.roles if role.text]
    names_required_role = any(role.required and heading.rank(role) == 0 for role in layout.roles)
    has_unit_or_is_setting = heading.unit or heading.mentions(layout.setting_words)
    cases = (
        (is_empty and column.is_error.any(), "only errors, or formulas with no saved value"),
        (is_empty, "empty"),
        (heading.mentions(vocabulary.PREDICTED, vocabulary.LIMITS), "a prediction or a limit"),
        *((heading.mentions(words), reason) for words, reason in layout.never_inputs),
        (
            any(_is_outcome(column, role) for role in (layout.target, *layout.outcomes)),
            _MEASURED_WITH_TARGET,
        ),
        (
            is_flag(column) and read_phrase(column.name, layout.target).censorings,
            _MEASURED_WITH_TARGET,
        ),
        (is_time(column), "a date or time"),
        (heading.mentions(vocabulary.IDENTIFIERS) or heading.names(layout.group), "an identifier"),
        (heading.names(*label_roles) and not is_category(column), "an identifier"),
        (
            is_numeric and not has_unit_or_is_setting and _counts_rows(values.to_numpy()),
            "a row number",
        ),
        (not is_numeric and (heading.mentions(vocabulary.REMARKS) or holds_signs(column)), REMARK),
        (not is_numeric and _are_verdicts(values.unique()), "a verdict on the result"),
        (is_numeric and names_required_role, "another column has its role"),
        (len(values) / len(column.cells) < _MIN_FILLED_FRACTION, MOSTLY_EMPTY),
        (values.nunique() < 2, CONSTANT),
        (not is_numeric and not is_category(column), "text with too many different values"),
    )
    return next((reason for applies, reason in cases if applies), None)


def _is_outcome(column: Column, role: Role) -> bool:
    """Whether the column holds the result `role`, going by its heading.

    The unit decides if the role has no names, and must confirm a guess at a required role.
    """
    heading, has_unit = heading_of(column), unit_of(column) in role.units
    if not role.names:
        return has_unit
    return heading.names(role) and (not role.required or heading.surely_names(role) or has_unit)


def _are_verdicts(labels: np.ndarray) -> bool:
    """Whether the labels are two or three words such as `pass` and `fail`."""
    words = map(plain_words, labels)
    return 1 < len(labels) < 4 and all(mentions(each, vocabulary.VERDICTS) for each in words)


def _counts_rows(values: np.ndarray) -> bool:
    """Whether the values are row numbers, which nearly always go up or down by 1."""
    # A count may start again, and the sheet may have been sorted since it was made.
    steps = np.abs([np.diff(values), np.diff(np.sort(values))])
    if len(values) < _MIN_ROW_NUMBERS or (steps == 1).mean(axis=1).max() <= _MIN_UNIT_STEP_FRACTION:
        return False
    return bool(values.min() <= _MAX_FIRST_ROW_NUMBER or values.max() > _MAX_PERCENTAGE)


def _fit_power_law(values: Floats, bases: dict[str, Floats]) -> Derived | None:
    """The product of powers of the `bases` that gives nearly all the values, but for rounding."""
    matrix = np.column_stack([values, *bases.values()])
    matrix = matrix[(matrix > 0).all(axis=1)][:_MAX_ROWS_EXAMINED]
    if len(matrix) < _MIN_LAW_ROWS or len(np.unique(matrix[:, 0])) < _MIN_LAW_VALUES:
        return None
    values, log_bases = matrix[:, 0], np.log(matrix[:, 1:])
    design_matrix = np.column_stack([np.ones(len(log_bases)), log_bases])
    is_inlier = np.ones(len(log_bases), dtype=bool)
    for _ in range(_TRIMMING_PASSES):
        coefficients = np.linalg.lstsq(design_matrix[is_inlier], np.log(values[is_inlier]))[0]
        errors = np.abs(design_matrix @ coefficients - np.log(values))
        is_inlier = errors <= np.quantile(errors, _INLIER_FRACTION)
    usual_powers = np.round(coefficients[1:] * _POWER_DENOMINATOR) / _POWER_DENOMINATOR
    # Allow one rounding step, plus 0.5% for the rounding of the bases. The step counts for at most
    # a tenth of a value, or any column of small integers would fit.
    tolerance = np.minimum(leaks.rounding_step(values), 0.1 * values) + 0.005 * values
    for powers in (usual_powers, coefficients[1:]):
        product = np.exp(log_bases @ powers)
        multiplier = float(np.median(values / product))
        is_match = np.abs(multiplier * product - values) <= tolerance
        if is_match.mean() >= _MIN_MATCHING_FRACTION and np.abs(powers).max() > _MIN_POWER:
            powers_by_name = zip(bases, powers.tolist(), strict=True)
            return Derived(multiplier, {name: power for name, power in powers_by_name if power})
    return None


# Bookkeeping under an unknown heading, which is recognised by how it divides the rows.


def _find_id_like_columns(sheet: Sheet, layout: Layout, without_role: list[str]) -> list[str]:
    """The columns that may name the groups, if none is known: many codes, each with one design."""
    if sheet.group or not layout.roles:
        return []
    table = sheet.table
    if layout.design:
        shared_columns = sheet.headings(layout.per_group)
        candidates = [name for name in table.columns if name != sheet.target]
    else:
        shared_columns = [name for role, name in sheet.roles.items() if role not in layout.stages]
        candidates = without_role
    cells = {name: cell_values(table.columns[name]) for name in without_role}
    id_like_columns = []
    for name in candidates:
        column = table.columns[name]
        is_setting = heading_of(column).mentions(layout.setting_words)
        if name in sheet.roles.values() or is_setting or not _may_be_ids(column) or is_time(column):
            continue
        groups = factorize_by(table, [name])
        id_count = count_codes(groups)
        if id_count < MIN_INFERRED_GROUPS or (layout.design and id_count == len(table)):
            continue
        if changes_within(factorize_by(table, shared_columns), groups):
            continue
        # Nearly every ID has a different design. Codes with the same design may be a factor.
        design_columns = shared_columns + [
            each for each in cells if each != name and not changes_within(cells[each], groups)
        ]
        if count_codes(factorize_by(table, design_columns)) >= _MOST_GROUPS * id_count:
            id_like_columns.append(name)
    return id_like_columns


def _may_be_ids(column: Column) -> bool:
    """Whether the cells are codes such as `T7`, or count in ones from 1 or from a high number."""
    if not holds_numbers(column):
        return all(re.search(r"\d", text) for text in set(column.text[~column.is_empty]))
    numbers = np.unique(column.numbers)
    counts_up = (np.diff(numbers) == 1).all()
    starts_like_ids = numbers[0] == 1 or numbers[0] > _MAX_PERCENTAGE
    return bool(counts_up and starts_like_ids and not unit_of(column))


def _find_bookkeeping(
    sheet: Sheet, layout: Layout, without_role: list[str], id_like_columns: list[str]
) -> dict[str, str]:
    """Column → why it is bookkeeping, and not a factor of the experiment.

    A true factor has the whole series of stages, such as ages, at each of its values.
    """
    table, noun, stage_columns = sheet.table, layout.group.label, sheet.headings(layout.stages)
    reasons = {name: f"names the {noun}" for name in id_like_columns if name in without_role}
    candidates = [
        name
        for name in without_role
        if name not in reasons
        and not heading_of(table.columns[name]).mentions(layout.setting_words)
    ]
    if not stage_columns or not candidates:
        return reasons
    stages = factorize_by(table, stage_columns)
    id_columns = [sheet.group] if sheet.group else id_like_columns
    role_columns = [name for name in sheet.roles.values() if name not in stage_columns]
    recipe_columns = id_columns + role_columns
    numeric = _numbers_in(table, without_role)
    factors = [name for name, each in numeric.items() if len(np.unique(each)) <= _MAX_FACTOR_LEVELS]
    # Where no heading is understood, the recipe is in the numbers that have a few levels.
    groups = factorize_by(table, recipe_columns or factors)
    for name, numbers in numeric.items():
        may_be_measured = name in candidates and name not in factors and (recipe_columns or factors)
        if may_be_measured and _is_measurement(numbers, groups, stages, bool(id_columns)):
            reasons[name] = f"differs between the rows of one {noun}, as a measurement does"
    setting_columns = recipe_columns + [name for name in numeric if name not in reasons]
    groups = factorize_by(table, setting_columns)
    for name in candidates:
        if name not in numeric:
            cells = cell_values(table.columns[name])
            names_replicates = id_columns and _are_replicate_letters(cells, groups)
            if names_replicates or _divides_stages(cells, groups, stages):
                reasons[name] = f"bookkeeping: it changes within a {noun}"
    return reasons


def _is_measurement(numbers: Floats, groups: Ints, stages: Ints, groups_have_ids: bool) -> bool:
    """Whether the numbers differ from row to row within most groups, as a specimen's mass does."""
    if not _divides_stages(numbers, groups, stages):
        return False
    if groups_have_ids:
        return bool((pd.Series(numbers).groupby(groups).nunique() > 1).mean() >= _MOST_GROUPS)
    # An inferred group may hold several recipes, which differ in an ingredient. So most groups must
    # have replicates at each of several stages, and the numbers must differ between those.
    replicates = pd.Series(numbers).groupby([groups, stages])
    counts = replicates.size().groupby(level=0)  # For each group, its count of rows at each stage.
    is_replicated = (counts.size() > 1) & (counts.min() > 1) & (counts.max() <= _MAX_REPLICATES)
    usually_differ = (replicates.nunique() > 1).mean() > _MIN_DIFFERING_FRACTION
    return bool(is_replicated.mean() >= _MOST_GROUPS and usually_differ)


def _divides_stages(cells: np.ndarray, groups: Ints, stages: Ints) -> bool:
    """Whether dividing the groups by the cells would leave the parts with too few stages."""
    parts = factorize_rows([groups, cells])
    return stages_per_group(parts, stages) < _MIN_STAGES_RETAINED * stages_per_group(groups, stages)


def _are_replicate_letters(cells: np.ndarray, groups: Ints) -> bool:
    """Whether the cells are A, B and so on, about two or more to a group, as replicates are."""
    letters = sorted({str(cell).casefold() for cell in cells})
    letters_per_group = count_codes(factorize_rows([groups, cells])) / count_codes(groups)
    follow_alphabet = "".join(letters) == ascii_lowercase[: len(letters)]
    return follow_alphabet and letters_per_group >= _MIN_LETTERS_PER_GROUP


# Columns that leak the target.


def _numbers_in(table: Table, names: list[str]) -> dict[str, Floats]:
    """Column → its values, for those of the named columns that hold numbers."""
    columns = [table.columns[name] for name in names]
    return {column.name: quantities(column) for column in columns if holds_numbers(column)}


def _most_varied(table: Table, names: list[str]) -> list[str]:
    """The numeric columns that have more values than a factor, and nearly as many as any has."""
    counts = {name: len(np.unique(values)) for name, values in _numbers_in(table, names).items()}
    most_factor_levels = min(MAX_LEVELS, len(table) / _MIN_ROWS_PER_LEVEL)
    threshold = max(_NEARLY_MOST_VALUES * max(counts.values(), default=0), most_factor_levels)
    return [name for name, count in counts.items() if count > threshold]


def _find_leaks(
    sheet: Sheet, layout: Layout, without_role: list[str], y: Floats, groups: Ints, rows: Ints
) -> dict[str, str]:
    """Column → how it gives the target `y` away, judged on the `rows` alone."""
    if not without_role or not len(rows):
        return {}
    table, y, groups = sheet.table.take(rows), y[rows], groups[rows]
    # The quantities that the target depends on, such as distance, but not signed coordinates.
    causes = [
        quantities(table.columns[name], role)
        for name, role in layout.by_column(sheet.roles).items()
        if not role.text and not role.signed
    ]
    columns = {name: cell_values(table.columns[name]) for name in without_role}
    numeric = {name: values for name, values in columns.items() if values.dtype == float}
    target_roles = [role for role in (layout.target, *layout.outcomes) if role.required]
    reasons = {}
    for name, values in numeric.items():
        column = table.columns[name]
        # An input may share a target's symbol, such as FC, or its unit, so the values must rise
        # with the target too.
        has_unit = any(unit_of(column) in role.units for role in target_roles)
        if (has_unit or heading_of(column).names(*target_roles)) and leaks.rises_with(values, y):
            reasons[name] = _MEASURED_WITH_TARGET
        is_setting = _is_setting(column, layout)
        if not is_setting and leaks.responds_within_groups(values, y, causes, groups):
            reasons[name] = _MEASURED_WITH_TARGET
    # The numbers that a column may compare the target with, such as a limit.
    references = {
        name: quantities(column)
        for name, column in table.columns.items()
        if name not in (*without_role, *sheet.roles.values(), sheet.target) and column.is_numeric
    }
    direct_leaks = leaks.find_leaks(y, columns, causes, has_law=bool(layout.required))
    if layout.one_input_may_suffice:
        direct_leaks = {name: why for name, why in direct_leaks.items() if why != leaks.TOO_CLOSE}
    else:  # A column with a few values may be a limit under an unknown heading.
        for name, values in numeric.items():
            if _MIN_ROWS_PER_LEVEL * len(np.unique(values)) <= len(y):
                references[name] = values
    return reasons | leaks.find_comparisons(y, numeric, references) | direct_leaks


# Inputs that are only assumed to be known beforehand.


def _assumed_input_findings(
    sheet: Sheet, layout: Layout, inputs: list[str], groups: Ints
) -> list[Finding]:
    """A finding on the inputs that have no role and are not clearly settings.

    It is a caution if one of them may have a role that no column has, and otherwise a detail.
    """
    without_role = [
        sheet.table.columns[name] for name in inputs if name not in sheet.roles.values()
    ]
    # Whatever changes within a mix may have been measured, even under a setting's name.
    assumed_inputs = [
        column
        for column in without_role
        if not _is_setting(column, layout)
        or (not layout.design and changes_within(cell_values(column), groups))
    ]
    if not assumed_inputs or not layout.setting_words:
        return []
    names = quoted(column.name for column in assumed_inputs)
    if len(assumed_inputs) == 1:
        pronoun, text = "it", f"{names} is an input on the assumption that it is known beforehand."
    else:
        pronoun = "one"
        text = f"{names} are inputs on the assumption that they are known beforehand."
    text += f" If {pronoun} is a result or bookkeeping, name the other inputs with --inputs."
    make_finding = detail
    for role in layout.roles:
        is_vacant = role.name not in sheet.roles and not role.partner
        if is_vacant and any(_may_have_role(column, role) for column in assumed_inputs):
            make_finding = caution
            text += f" If {pronoun} is the {role.label}, name it with {role.option}."
    return [make_finding(text)]


def _is_setting(column: Column, layout: Layout) -> bool:
    """Whether the whole heading names something set on purpose: `Water`, but not `Water lost`."""
    words = heading_of(column).stem
    extra_words = re.sub(rf"\b(?:{layout.setting_words}|{vocabulary.QUALIFIERS})\b", "", words)
    return mentions(words, layout.setting_words) and not extra_words.strip()


def _may_have_role(column: Column, role: Role) -> bool:
    """Whether the column's unit and values would suit the role."""
    if role.text:
        return not holds_numbers(column)
    if not holds_numbers(column, role) or not has_fitting_unit(column, role):
        return False
    if role.levels:  # Customary values, such as ages in days, are whole numbers.
        fractional_parts = np.nan_to_num(quantities(column) % 1)
        return not fractional_parts.any()
    return role.usual is None or has_usual_median(column, role)
