"""Values that lie outside a role's main column: in a second column, or on another sheet.

A *role* is a recognised meaning of a column, such as the charge. A second column may be a new
instrument's, or a correction. To ignore it, or another sheet of results, could make an answer
unsafe. So where it may be a correction, the more cautious value is used, or there is an *open
point*: a finding that stops the answer until the user decides it. `role.adverse` is +1 if high
values are the dangerous ones, −1 if low ones are, and 0 if neither. A *component*, or *direction*,
is one of the three that a seismograph records.
"""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from studies.findings import Ambiguity, Decisions, Finding, caution, detail, name_lines
from studies.records.columns import (
    SIGNS,
    has_fitting_unit,
    heading_of,
    is_flag,
    quantities,
    unit_of,
    with_quantities,
)
from studies.records.dates import is_time
from studies.records.layout import Layout, RangeEnd, Role
from studies.records.leaks import correlation, is_near, is_varied_like, rounding_step
from studies.records.results import largest_component, read_phrase, stated_numbers
from studies.records.roles import candidates, find_components
from studies.records.sheet import Sheet
from studies.records.units import convert, find_unit, kind_of
from studies.records.vocabulary import LIMITS, PREDICTED, REMARKS, REPEATED
from wrf.errors import InputError
from wrf.tables.table import Column, Table
from wrf.typing import Bools, Floats

_OTHER_RECORDS = "other records"
"""What a decision says of a sheet that does not belong with these records."""
_RELATIVE_TOLERANCE = 0.02
"""Two values that differ by less than this fraction are the same."""
_SIZE_FACTOR = 10.0
"""A second column's median lies within this factor of the range of the main column."""
_MIN_CORRELATION = 0.5
"""Two measurements of one quantity correlate more closely than this."""
_MIN_ROWS_TO_CORRELATE = 4


@dataclass(frozen=True)
class MergedColumn:
    """A role's column, with the values that second columns add to it."""

    column: Column
    findings: list[Finding]
    sources: list[str]
    """The second columns from which a value was taken."""


def with_all_second_columns(sheet: Sheet, layout: Layout, is_target_chosen: bool) -> Sheet:
    """Apply `with_second_columns` to the records' required roles and to their target.

    A result that is less than its largest component is then replaced by that component.
    """
    # In the records neither of two charges or distances is the cautious one, since each also
    # changes the fitted law. So neither end of these roles' ranges is marked as adverse.
    roles = {
        name: replace(role, floor=RangeEnd(""), ceiling=RangeEnd(""))
        for name, role in layout.by_column(sheet.roles).items()
        if role.required
    }
    if sheet.target:
        roles[sheet.target] = layout.target
    for name, role in roles.items():
        main, taken = sheet.table.columns[name], [sheet.target, *sheet.not_inputs]
        may_be_wrong = name == sheet.target and not is_target_chosen
        merged = with_second_columns(main, role, sheet, layout, taken, may_be_wrong=may_be_wrong)
        not_inputs = sheet.not_inputs | dict.fromkeys(merged.sources, f"read as a part of '{name}'")
        sheet = replace(sheet, table=sheet.table.with_column(merged.column), not_inputs=not_inputs)
        sheet = sheet.noting(*merged.findings)
    return _with_larger_components(sheet, layout.target)


def larger_components(main: Column, table: Table, role: Role) -> Floats:
    """The largest component, in `main`'s unit, where it exceeds `main`; NaN on the other rows.

    A component with no unit is taken to be in `main`'s. Lone letters such as T, V and L may mean
    something else, so the columns count only if `main` could be their largest or their vector sum
    on at least half of the rows.
    """
    names, all_nan = find_components(table, role), np.full(len(table), np.nan)
    if not names or main.name in names:
        return all_nan
    magnitudes = [
        np.abs(quantities(each)) * (_unit_factor(each, main) or np.nan)
        for each in (table.columns[name] for name in names)
    ]
    largest, readings = np.fmax.reduce(magnitudes), quantities(main)
    has_both = np.isfinite(largest) & (readings > 0)
    tolerance = _RELATIVE_TOLERANCE * readings + rounding_step(readings[has_both]) / 2
    is_larger = has_both & (largest > readings + tolerance)
    # A vector sum is at most √3 times the largest component.
    agrees = has_both & ~is_larger & (np.sqrt(3) * largest >= readings - tolerance)
    if 2 * agrees.sum() < has_both.sum():
        return all_nan
    return np.where(is_larger, largest, np.nan)


def with_second_columns(
    main: Column,
    role: Role,
    sheet: Sheet,
    layout: Layout,
    taken: Collection[str | None] = (),
    *,
    may_be_wrong: bool = True,
    is_planned: bool = False,
) -> MergedColumn:
    """Fill the column's gaps from a second one, take the more cautious of two values, or ask.

    Columns in `taken` have another use. A column that differs from `main` on most rows only fills
    its gaps, unless the rows are planned ones (`is_planned`), or the two columns are correlated and
    `main` may be the wrong one for the role (`may_be_wrong`).
    """
    findings: list[Finding] = []
    sources = []
    for other in _candidate_columns(main, role, sheet, taken):
        pair = _Pair(main, other, role)
        if role.has_replicates:
            pair = _at_matching_stage(pair, sheet, layout)
        mask_by_meaning = pair.mask_by_meaning()
        ambiguity = Ambiguity("column", other.name, tuple(mask_by_meaning))
        if meaning := ambiguity.meaning(sheet.decisions):
            is_used = mask_by_meaning[meaning]
            if len(lines := sheet.table.lines[is_used]):
                text = f"As settled, '{other.name}' is used on {name_lines(lines)}."
                findings.append(detail(text, lines))
        elif _may_be_second(pair, layout):
            is_rival = may_be_wrong and (pair.may_be_correlated or pair.are_like_replicates)
            may_replace = is_planned or pair.is_occasional or is_rival
            is_worse = pair.is_worse & (may_replace and not pair.is_another_measure)
            is_used, new_findings = _use_or_ask(pair, is_worse, ambiguity, sheet.table, is_planned)
            findings += new_findings
        else:
            continue
        if is_used.any():
            main = pair.merged(is_used)
            sources.append(other.name)
    return MergedColumn(main, findings, sources)


def other_sheet_findings(table: Table, layout: Layout, decisions: Decisions) -> list[Finding]:
    """An open point, or a detail once settled, for each other sheet with results not in `table`.

    `table` must not yet be reshaped or filled, because its rows are compared as text.
    """
    findings = []
    for name, other in table.other_sheets().items():
        shared_columns = _shared_columns(table, other)
        if not _has_similar_results(table, other, shared_columns, layout):
            continue
        if not (count := _count_new_rows(table, other, shared_columns)):
            continue
        ambiguity = Ambiguity("rows", f"sheet {name}", (_OTHER_RECORDS,))
        text = f"Sheet '{name}' is not read, and {count:,} of its rows are not in {table.name}."
        if ambiguity.meaning(decisions):
            findings.append(detail(f"{text} As settled, they are {_OTHER_RECORDS}."))
        else:
            findings.append(ambiguity.ask(f"{text} If they belong together, copy them there."))
    return findings


# Second columns.


class _Pair:
    """A role's main column and another, compared in the main column's unit."""

    def __init__(self, main: Column, other: Column, role: Role) -> None:
        self.main, self.other, self.role = main, other, role
        self.unit_factor = _unit_factor(other, main)  # If None, the bare numbers are compared.
        factor = self.unit_factor or 1.0
        self.main_values = stated_numbers(main, role)
        self.other_values = stated_numbers(other, role) * factor
        excess = self.other_values - self.main_values
        self.has_both = np.isfinite(excess)
        tolerance = _RELATIVE_TOLERANCE * np.abs(self.main_values)
        if factor != 1:  # Each was rounded in its own unit.
            other_step = rounding_step(other.amounts[self.has_both]) * factor
            tolerance += (rounding_step(self.main_values[self.has_both]) + other_step) / 2
        self.differs = np.abs(excess) > tolerance
        # For each row, whether the other value is more dangerous. Any difference counts if the role
        # has no adverse end.
        self.is_worse = self.differs & (excess * role.adverse >= 0)
        # Whether the other column is empty, or agrees, on at least half of the main column's rows.
        self.is_occasional = bool(2 * self.differs.sum() <= np.isfinite(self.main_values).sum())

    @cached_property
    def fills_gap(self) -> Bools:
        """The rows where the main column has no number, and the other column has something to add.

        A word for the adverse end, such as `clipped`, is no gap.
        """
        fills_gap = np.isnan(self.main_values) & self.other.has_entry
        fills_gap &= np.isfinite(self.other_values) | ~self.main.has_entry
        if self.role.positive:
            fills_gap &= self.other_values != 0
        for row in np.flatnonzero(fills_gap & self.main.has_entry).tolist():
            phrase = read_phrase(self.main.text[row], self.role)
            fills_gap[row] = self.role.adverse not in phrase.censorings
        return fills_gap

    @property
    def may_be_correlated(self) -> bool:
        """Whether the columns rise together, as two measurements do, or have too few rows."""
        if self.has_both.sum() < _MIN_ROWS_TO_CORRELATE:
            return True
        return correlation(self.main_values, self.other_values) > _MIN_CORRELATION

    @property
    def are_like_replicates(self) -> bool:
        """Whether the values are close row by row, and the other column varies as results do."""
        main, other = self.main_values[self.has_both], self.other_values[self.has_both]
        if not self.role.has_replicates or len(main) < _MIN_ROWS_TO_CORRELATE:
            return False
        return is_near(other, main) and is_varied_like(other, main)

    @property
    def are_alike_in_size(self) -> bool:
        """Whether the other column's median lies in or near the main column's range."""
        main_values = pd.Series(self.main_values[self.main_values > 0])
        median = pd.Series(self.other_values[self.other_values > 0]).median()
        least, greatest = main_values.min() / _SIZE_FACTOR, main_values.max() * _SIZE_FACTOR
        return median > 0 and (main_values.empty or least <= median <= greatest)

    @property
    def does_other_name_role(self) -> bool:
        """Whether the other column's heading surely names the role.

        If the role is optional and has no `sure` count, it must rank no worse than `main`'s.
        """
        role, heading = self.role, heading_of(self.other)
        if not heading.surely_names(role):
            return False
        is_as_sure = (heading.rank(role) or 0) <= (heading_of(self.main).rank(role) or 0)
        return role.sure is not None or role.required or is_as_sure

    @property
    def is_another_measure(self) -> bool:
        """Whether the other column may rightly differ, as a vector sum or one direction does.

        That includes a column whose unit cannot be converted to the main column's.
        """
        main, other = heading_of(self.main), heading_of(self.other)
        measures = [each for each in self.role.meanings if each.name != "largest"]
        names_another = any(other.names(each) and not main.names(each) for each in measures)
        return names_another or _is_largest_component(self.other) or self.unit_factor is None

    def mask_by_meaning(self) -> dict[str, Bools]:
        """What the user may say of the other column → the rows on which it is then used."""
        label, meanings = self.role.label, {}
        if self.unit_factor:
            if self.role.adverse:
                meanings[f"another {label}"] = self.fills_gap | self.is_worse
            meanings[f"a corrected {label}"] = self.fills_gap | self.differs
        return meanings | {f"not the {label}": np.zeros(len(self.main_values), dtype=bool)}

    def merged(self, is_used: Bools) -> Column:
        """The main column, with the other column's cells where `is_used`."""
        main, other = self.main, self.other
        other.check()
        unit = "" if heading_of(main).unit else unit_of(main) or ""
        affixes = other.affixes.copy()
        for affix in other.distinct_affixes | {""}:
            unsigned = affix.lstrip(SIGNS)
            if not unsigned or find_unit(unsigned):  # The number is now in the main column's unit.
                affixes[other.affixes == affix] = affix.removesuffix(unsigned) + unit
        merged = main.with_amounts(is_used, self.other_values, affixes)
        is_converted = np.abs(self.other_values - other.amounts) > 0
        return replace(merged, cells=np.where(is_used & ~is_converted, other.cells, merged.cells))


def _at_matching_stage(pair: _Pair, sheet: Sheet, layout: Layout) -> _Pair:
    """The pair, with the other column emptied except at the stage whose results it is most like.

    A line with results at several stages, such as ages, has become several rows, and each repeats
    the line's other cells. A column that is mostly empty is too short to be matched in this way.
    """
    other, stage_columns = pair.other, sheet.headings(layout.stages)
    has_repeated_lines = len(set(sheet.table.lines)) < len(sheet.table)
    if not stage_columns or not has_repeated_lines or other.has_entry.mean() <= 0.5:
        return pair
    stages = sheet.table.columns[stage_columns[0]].text
    gaps = pd.Series(np.abs(pair.other_values - pair.main_values)).groupby(stages).median()
    is_at_stage = stages == gaps.fillna(np.inf).idxmin()
    cells = np.where(is_at_stage, other.cells, "")
    amounts = np.where(is_at_stage, other.amounts, np.nan)
    at_stage = _Pair(pair.main, replace(other, cells=cells, amounts=amounts), pair.role)
    return at_stage if at_stage.are_like_replicates else pair


def _with_larger_components(sheet: Sheet, target: Role) -> Sheet:
    """Replace each result that is less than its largest component by that, with a caution."""
    if sheet.target is None:
        return sheet
    main = sheet.table.columns[sheet.target]
    larger_values = larger_components(main, sheet.table, target)
    is_larger = np.isfinite(larger_values)
    if not len(lines := sheet.table.lines[is_larger]):
        return sheet
    table = sheet.table.with_column(with_quantities(main, is_larger, larger_values))
    text = f"A component is larger than '{main.name}' on {name_lines(lines)}"
    finding = caution(f"{text}, and is taken as the reading.", lines)
    return replace(sheet, table=table).noting(finding)


def _candidate_columns(
    main: Column, role: Role, sheet: Sheet, taken: Collection[str | None]
) -> Iterator[Column]:
    """The other columns with numbers in a fitting unit. Three directions count as their largest."""
    table = sheet.table
    directions = find_components(table, role)
    has_one_unit = len({unit_of(table.columns[name]) for name in directions}) == 1
    if has_one_unit and main.name in table.columns and main.name not in directions:
        yield largest_component(table, directions, role)
    used_names = {main.name, sheet.group, *taken, *sheet.roles.values(), *directions}
    for name, column in table.columns.items():
        has_numbers = np.isfinite(column.amounts).any()
        if name not in used_names and has_numbers and has_fitting_unit(column, role):
            yield column


def _unit_factor(other: Column, main: Column) -> float | None:
    """The factor from `other`'s unit to `main`'s: 1 if `other` has none, and None if unknown."""
    other_unit, main_unit = unit_of(other), unit_of(main)
    if other_unit is None or other_unit == main_unit:
        return 1.0
    if main_unit and kind_of(other_unit) == kind_of(main_unit):
        return convert(1.0, other_unit, main_unit)
    return None


def _is_largest_component(column: Column) -> bool:
    """Whether the column is headed like the one that `largest_component` makes."""
    return heading_of(column).words == "largest component"


def _may_be_second(pair: _Pair, layout: Layout) -> bool:
    """Whether the other column may hold the role's quantity, by its heading, unit or cells."""
    other, role, heading = pair.other, pair.role, heading_of(pair.other)
    excluding_words = [PREDICTED, LIMITS, REMARKS, role.unless]
    excluding_words += [words for words, _ in layout.never_inputs]
    if heading.mentions(*excluding_words) or layout.rules().tells_apart(pair.main, other):
        return False
    is_target, has_unit = role.name == layout.target.name, bool(unit_of(other))
    is_largest = bool(role.components) and _is_largest_component(other)
    if pair.does_other_name_role or is_largest or any(map(heading.surely_names, role.components)):
        return True
    # A column in the target's unit may be a reading, even if its heading names another outcome.
    outcomes = () if is_target and has_unit and role.components else layout.outcomes
    all_roles = (*layout.roles, *layout.design, *outcomes, layout.group)
    other_roles = [each for each in all_roles if each.name != role.name]
    if heading.names(*other_roles) or not pair.are_alike_in_size or is_time(other):
        return False
    extends_heading = role.required and heading.mentions(heading_of(pair.main).words)
    if extends_heading or heading.mentions(REPEATED):
        return is_target or has_unit or heading.names(role)
    if heading.mentions(layout.setting_words):
        return False
    if pair.are_like_replicates:
        return True
    if has_unit:
        return pair.is_occasional and (is_target or role.required)
    if not is_target or is_flag(other):
        return False
    # With neither a name nor a unit, most of the cells must fill gaps. Or they must be few, and
    # have a median of at least half the smallest result.
    are_few = pair.is_occasional and 2 * other.has_entry.sum() <= pair.main.has_entry.sum()
    smallest_result = np.nanmin(pair.main_values, initial=np.inf)
    are_large_enough = np.nanmedian(pair.other_values) >= smallest_result / 2
    return bool(pair.fills_gap.sum() > pair.has_both.sum() or (are_few and are_large_enough))


def _use_or_ask(
    pair: _Pair, is_worse: Bools, ambiguity: Ambiguity, table: Table, is_planned: bool
) -> tuple[Bools, list[Finding]]:
    """The rows on which the other column is used until the user decides, and the findings.

    `is_worse` marks the rows whose value in the other column may have to replace the main one.
    """
    main, other, fills_gap, lines = pair.main, pair.other, pair.fills_gap, table.lines
    is_same_quantity = pair.does_other_name_role and pair.unit_factor is not None
    may_correct = pair.is_occasional or is_planned
    is_correction = is_same_quantity and may_correct and pair.role.adverse != 0
    findings = []
    if fills_gap.any():
        gap_lines = name_lines(lines[fills_gap])
        text = f"'{main.name}' has no number on {gap_lines}, but '{other.name}' has"
        differs_only_in_unit = unit_of(other) and heading_of(main).words == heading_of(other).words
        if is_same_quantity and differs_only_in_unit:
            findings.append(detail(f"{text}, and is used there.", lines[fills_gap]))
        else:
            text += f" ({other.text[fills_gap][0]}). Leaving it out could make the answer unsafe."
            findings.append(ambiguity.ask(text, lines[fills_gap]))
    if is_worse.any():
        text = (
            f"'{other.name}' differs from '{main.name}' on {name_lines(lines[is_worse])} "
            f"({other.text[is_worse][0]} against {main.text[is_worse][0]})"
        )
        if is_correction:
            findings.append(caution(f"{text}. The more cautious value is used.", lines[is_worse]))
        else:
            text += f". If it is the {pair.role.label}, ignoring it could make the answer unsafe."
            findings.append(ambiguity.ask(text, lines[is_worse]))
    return (fills_gap & is_same_quantity) | (is_worse & is_correction), findings


# Other sheets.


def _shared_columns(table: Table, other: Table) -> dict[str, str]:
    """A column of the table → the other table's column with the same words in its heading."""
    other_name_by_words = {heading_of(column).words: name for name, column in other.columns.items()}
    words_by_name = {name: heading_of(column).words for name, column in table.columns.items()}
    return {
        name: name if name in other.columns else other_name_by_words[words]
        for name, words in words_by_name.items()
        if words in other_name_by_words
    }


def _has_similar_results(
    table: Table, other: Table, shared_columns: dict[str, str], layout: Layout
) -> bool:
    """Whether the other table is more records, and not a plan (no results) or a summary."""
    target = layout.target
    in_target_unit = {
        name
        for name, column in other.columns.items()
        if column.is_numeric
        and unit_of(column) in target.units
        and not heading_of(column).mentions(LIMITS, PREDICTED)
    }
    if in_target_unit and len(set(shared_columns.values()) - in_target_unit) > 1:
        return True
    # A summary shares only two columns, the groups and the results. So over two must be shared,
    # or over half of a narrow table's.
    shares_enough = len(shared_columns) > min(2, len(table.columns) / 2)
    if not candidates(other, target) and not find_components(other, target):
        shares_groups = any(name in shared_columns for name in candidates(table, layout.group))
        return (shares_groups or shares_enough) and _has_wide_results(other, layout)
    required = [role for role in layout.roles if role.required]
    has_roles = bool(required) and all(candidates(other, role) for role in required)
    shares_dates = any(is_time(table.columns[name]) for name in shared_columns)
    return has_roles or shares_enough or shares_dates


def _has_wide_results(table: Table, layout: Layout) -> bool:
    """Whether the field finds results in the table under such headings as `7 day` and `28 day`."""
    try:
        long_form = layout.rules().unfold(table, None, {})
    except InputError:
        return False
    target = long_form.target
    return target is not None and bool(long_form.table.columns[target].has_entry.any())


def _count_new_rows(table: Table, other: Table, shared_columns: dict[str, str]) -> int:
    """How many of the other table's rows are not in the table; all, if they cannot be compared."""
    if 2 * len(shared_columns) <= len(other.columns):  # Too few columns to compare the rows by.
        return len(other)
    table_rows = set(zip(*(table.columns[name].text for name in shared_columns), strict=True))
    other_rows = zip(*(other.columns[name].text for name in shared_columns.values()), strict=True)
    return sum(row not in table_rows for row in other_rows)
