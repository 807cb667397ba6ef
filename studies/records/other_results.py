"""Values that lie outside a role's own column: in a second column, or on another sheet.

A second column may be a new instrument's, or a correction. To ignore it, or another sheet of
results, could make an answer unsafe, so the more cautious value is used or the user is asked.
"""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace

import numpy as np

from studies.findings import Ambiguity, Decisions, Finding, caution, detail, name_lines
from studies.records.columns import (
    SIGNS,
    has_fitting_unit,
    heading_of,
    is_flag,
    quantities,
    unit_of,
    without_signs,
)
from studies.records.dates import is_time
from studies.records.layout import Layout, RangeEnd, Role
from studies.records.leaks import correlation, rounding_step
from studies.records.results import largest_component, read_phrase
from studies.records.roles import candidates, find_components
from studies.records.sheet import Sheet
from studies.records.units import convert, find_unit, kind_of
from studies.records.vocabulary import LIMITS, PREDICTED, REMARKS, REPEATED
from wrf.errors import InputError
from wrf.tables.table import Column, Table
from wrf.typing import Bools, Floats

_OTHER_RECORDS = "other records"
_TOLERANCE = 0.02
"""Two values that differ by less than this share are the same."""
_SIZE_FACTOR = 10.0
"""A second column's median lies within this factor of the range of the role's own column."""


@dataclass(frozen=True)
class MergedColumn:
    """A role's column, with the values that second columns add to it."""

    column: Column
    findings: list[Finding]
    sources: list[str]
    """The second columns from which a value was taken."""


def with_all_second_columns(sheet: Sheet, layout: Layout, is_target_chosen: bool) -> Sheet:
    """Apply `with_second_columns` to the records' required roles and to their target."""
    # In the records no charge or distance is the cautious one, since each also tilts the law.
    roles = {
        name: replace(role, floor=RangeEnd(""), ceiling=RangeEnd(""))
        for name, role in layout.by_column(sheet.roles).items()
        if role.required
    }
    if sheet.target:
        roles[sheet.target] = layout.target
    for name, role in roles.items():
        own, taken = sheet.table.columns[name], [sheet.target, *sheet.not_inputs]
        is_chosen = is_target_chosen or name != sheet.target
        merged = with_second_columns(own, role, sheet, layout, taken, is_chosen=is_chosen)
        aside = sheet.not_inputs | dict.fromkeys(merged.sources, f"read as a part of '{name}'")
        sheet = replace(sheet, table=sheet.table.with_column(merged.column), not_inputs=aside)
        sheet = sheet.noting(*merged.findings)
    return sheet


def with_second_columns(
    own: Column,
    role: Role,
    sheet: Sheet,
    layout: Layout,
    taken: Collection[str | None] = (),
    *,
    is_chosen: bool = False,
    is_planned: bool = False,
) -> MergedColumn:
    """Fill the column's gaps from a second one, take the more cautious of two values, or ask.

    If the column `is_chosen` from among several full ones, the other full ones only fill its gaps.
    If the sheet `is_planned` rows, a second column counts however many of them it fills.
    """
    findings: list[Finding] = []
    sources = []
    for other in _free_columns(own, role, sheet, {*taken, *sheet.roles.values(), sheet.group}):
        theirs = _values(other, role) * (_unit_factor(other, own) or 1.0)
        pair = _Pair(own, other, role, _values(own, role), theirs)
        meanings = pair.rows_by_meaning()
        ambiguity = Ambiguity("column", other.name, tuple(meanings))
        if meaning := ambiguity.meaning(sheet.decisions):
            rows = meanings[meaning]
            if len(lines := sheet.table.lines[rows]):
                text = f"As settled, '{other.name}' is used on {name_lines(lines)}."
                findings.append(detail(text, lines))
        elif _may_be_second(pair, layout):
            counts = is_planned or pair.is_occasional or (not is_chosen and pair.are_correlated)
            worse = pair.worse & (counts and not pair.is_another_measure)
            rows, found = _use_or_ask(pair, worse, ambiguity, sheet.table, is_planned)
            findings += found
        else:
            continue
        if rows.any():
            own = pair.merged(rows)
            sources.append(other.name)
    return MergedColumn(own, findings, sources)


def other_sheet_findings(table: Table, layout: Layout, decisions: Decisions) -> list[Finding]:
    """An open point for each other sheet that has more results. `table` is as it was written."""
    findings = []
    for name, other in table.other_sheets().items():
        shared = _shared_columns(table, other)
        if not _has_like_results(table, other, shared, layout):
            continue
        if not (count := _count_new_rows(table, other, shared)):
            continue
        ambiguity = Ambiguity("rows", f"sheet {name}", (_OTHER_RECORDS,))
        text = f"Sheet '{name}' is not read, and {count:,} of its rows are not in {table.name}."
        if ambiguity.meaning(decisions):
            findings.append(detail(f"{text} As settled, they are {_OTHER_RECORDS}."))
        else:
            findings.append(ambiguity.ask(f"{text} If they belong together, copy them there."))
    return findings


# Second columns.


@dataclass(frozen=True)
class _Pair:
    """A role's own column and another. `ours` and `theirs` are their numbers, in the own unit."""

    own: Column
    other: Column
    role: Role
    ours: Floats
    theirs: Floats

    @property
    def both(self) -> Bools:
        return np.isfinite(self.ours) & np.isfinite(self.theirs)

    @property
    def differs(self) -> Bools:
        """The rows whose two values differ by more than rounding and conversion explain."""
        tolerance = _TOLERANCE * np.abs(self.ours)
        factor = _unit_factor(self.other, self.own)
        if factor and factor != 1:
            their_step = rounding_step(self.other.amounts[self.both]) * factor
            tolerance += (rounding_step(self.ours[self.both]) + their_step) / 2
        return np.abs(self.theirs - self.ours) > tolerance

    @property
    def worse(self) -> Bools:
        """The rows where the other value is more adverse; or differs, if no side is adverse."""
        return self.differs & ((self.theirs - self.ours) * self.role.adverse >= 0)

    @property
    def gaps(self) -> Bools:
        """The rows where only the other column has a value. `Clipped` counts as a value."""
        gaps = np.isnan(self.ours) & self.other.given
        gaps &= np.isfinite(self.theirs) | ~self.own.given
        if self.role.positive:
            gaps &= self.theirs != 0
        for row in np.flatnonzero(gaps & self.own.given).tolist():
            gaps[row] = self.role.adverse not in read_phrase(self.own.text[row], self.role).sides
        return gaps

    @property
    def is_occasional(self) -> bool:
        """Whether on most rows the other column is empty, or agrees."""
        return bool(2 * self.differs.sum() <= np.isfinite(self.ours).sum())

    @property
    def are_correlated(self) -> bool:
        """Whether the columns rise together, as two measurements do, or have too few rows."""
        return bool(self.both.sum() < 4 or correlation(self.ours, self.theirs) > 0.5)

    @property
    def are_alike_in_size(self) -> bool:
        ours, theirs = self.ours[self.ours > 0], self.theirs[self.theirs > 0]
        if not len(ours) or not len(theirs):
            return bool(len(theirs))
        return bool(ours.min() / _SIZE_FACTOR <= np.median(theirs) <= ours.max() * _SIZE_FACTOR)

    @property
    def is_named(self) -> bool:
        """Whether the other heading surely names the role."""
        role, heading = self.role, heading_of(self.other)
        if not heading.surely_names(role):
            return False
        is_as_sure = (heading.rank(role) or 0) <= (heading_of(self.own).rank(role) or 0)
        return role.sure is not None or role.required or is_as_sure

    @property
    def is_another_measure(self) -> bool:
        """Whether the other column rightly differs, as a vector sum or one direction does."""
        ours, theirs = heading_of(self.own), heading_of(self.other)
        measures = [each for each in self.role.meanings if each.name != "largest"]
        if any(theirs.names(each) and not ours.names(each) for each in measures):
            return True
        return theirs.words == "largest component" or _unit_factor(self.other, self.own) is None

    def rows_by_meaning(self) -> dict[str, Bools]:
        """What the user may say of the other column → the rows on which it is then used."""
        label, meanings = self.role.label, {}
        if _unit_factor(self.other, self.own):
            if self.role.adverse:
                meanings[f"another {label}"] = self.gaps | self.worse
            meanings[f"a corrected {label}"] = self.gaps | self.differs
        return meanings | {f"not the {label}": np.zeros(len(self.ours), dtype=bool)}

    def merged(self, rows: Bools) -> Column:
        """The own column, with the other column's cells on the `rows`."""
        own, other = self.own, self.other
        other.check()
        cells, amounts, affixes = own.cells.copy(), own.amounts.copy(), own.affixes.copy()
        unit = "" if heading_of(own).unit else unit_of(own) or ""
        for row in np.flatnonzero(rows).tolist():
            amounts[row], affix = self.theirs[row], other.affixes[row]
            bare = affix.lstrip(SIGNS)
            affixes[row] = affix.removesuffix(bare) + unit if find_unit(bare) or not bare else affix
            is_converted = np.isfinite(amounts[row]) and amounts[row] != other.amounts[row]
            cells[row] = f"{other.text[row]} {unit_of(other)}" if is_converted else other.cells[row]
        return replace(own, cells=cells, amounts=amounts, affixes=affixes)


def _free_columns(
    own: Column, role: Role, sheet: Sheet, taken: set[str | None]
) -> Iterator[Column]:
    """The other columns with numbers in a fitting unit. Three directions count as their largest."""
    table = sheet.table
    directions = find_components(table, role)
    has_one_unit = len({unit_of(table.columns[name]) for name in directions}) == 1
    if has_one_unit and own.name in table.columns and own.name not in directions:
        yield largest_component(table, directions, role)
    for name, column in table.columns.items():
        is_free = name not in (own.name, *taken, *directions)
        if is_free and np.isfinite(column.amounts).any() and has_fitting_unit(column, role):
            yield column


def _unit_factor(other: Column, own: Column) -> float | None:
    """The factor from the other column's unit to the own column's; None if it is not known."""
    theirs, ours = unit_of(other), unit_of(own)
    if theirs is None or theirs == ours:
        return 1.0
    return convert(1.0, theirs, ours) if ours and kind_of(theirs) == kind_of(ours) else None


def _values(column: Column, role: Role) -> Floats:
    """Each cell's number in the column's unit, whatever signs or words stand by it."""
    values = quantities(without_signs(column), role)
    return np.where(np.isnan(values), column.amounts, values)


def _may_be_second(pair: _Pair, layout: Layout) -> bool:
    """Whether the other column may hold the role's quantity, by its heading, unit or cells."""
    other, role, heading = pair.other, pair.role, heading_of(pair.other)
    never = [PREDICTED, LIMITS, REMARKS, role.unless, *(words for words, _ in layout.never_inputs)]
    if heading.mentions(*never) or layout.rules().tells_apart(pair.own, other):
        return False
    is_target, has_unit = role.name == layout.target.name, bool(unit_of(other))
    is_largest = bool(role.components) and heading.words == "largest component"
    if pair.is_named or is_largest or any(map(heading.surely_names, role.components)):
        return True
    # A column in the target's unit may be a reading, whichever other outcome its heading names.
    outcomes = () if is_target and has_unit and role.components else layout.outcomes
    known = [each for each in (*layout.roles, *layout.design, *outcomes) if each.name != role.name]
    if heading.names(*known, layout.group) or not pair.are_alike_in_size or is_time(other):
        return False
    extends_heading = role.required and heading.mentions(heading_of(pair.own).words)
    if extends_heading or heading.mentions(REPEATED):
        return is_target or has_unit or heading.names(role)
    if heading.mentions(layout.quantities):
        return False
    if has_unit:
        return pair.is_occasional and (is_target or role.required)
    if not is_target or is_flag(other):
        return False
    # With neither a name nor a unit, the cells must fill the gaps, or be few and like the results.
    are_few = pair.is_occasional and 2 * other.given.sum() <= pair.own.given.sum()
    are_near = np.nanmin(pair.ours, initial=np.inf) / 2 <= np.nanmedian(pair.theirs)
    return bool(pair.gaps.sum() > pair.both.sum() or (are_few and are_near))


def _use_or_ask(
    pair: _Pair, worse: Bools, ambiguity: Ambiguity, table: Table, is_planned: bool
) -> tuple[Bools, list[Finding]]:
    """The rows on which the other column is used while the user has not decided, and findings."""
    own, other, gaps, lines = pair.own, pair.other, pair.gaps, table.lines
    is_known = pair.is_named and _unit_factor(other, own) is not None
    is_correction = is_known and bool(pair.role.adverse) and (pair.is_occasional or is_planned)
    findings = []
    if gaps.any():
        text = f"'{own.name}' has no number on {name_lines(lines[gaps])}, but '{other.name}' has"
        if is_known and unit_of(other) and heading_of(own).words == heading_of(other).words:
            findings.append(detail(f"{text}, and is used there.", lines[gaps]))
        else:
            text += f" ({other.text[gaps][0]}). Leaving it out could make the answer unsafe."
            findings.append(ambiguity.ask(text, lines[gaps]))
    if worse.any():
        text = (
            f"'{other.name}' differs from '{own.name}' on {name_lines(lines[worse])} "
            f"({other.text[worse][0]} against {own.text[worse][0]})"
        )
        if is_correction:
            findings.append(caution(f"{text}. The more cautious value is used.", lines[worse]))
        else:
            text += f". If it is the {pair.role.label}, ignoring it could make the answer unsafe."
            findings.append(ambiguity.ask(text, lines[worse]))
    return (gaps & is_known) | (worse & is_correction), findings


# Other sheets.


def _shared_columns(table: Table, other: Table) -> dict[str, str]:
    """A column of the table → the other table's column with the same words in its heading."""
    theirs = {heading_of(column).words: name for name, column in other.columns.items()}
    ours = {name: heading_of(column).words for name, column in table.columns.items()}
    return {
        name: name if name in other.columns else theirs[words]
        for name, words in ours.items()
        if words in theirs
    }


def _has_like_results(table: Table, other: Table, shared: dict[str, str], layout: Layout) -> bool:
    """Whether the other table is more records. A plan has no results, and a summary few columns."""
    target = layout.target
    in_unit = {
        name
        for name, column in other.columns.items()
        if column.is_numeric
        and unit_of(column) in target.units
        and not heading_of(column).mentions(LIMITS, PREDICTED)
    }
    if in_unit and len(set(shared.values()) - in_unit) > 1:
        return True
    shares_most = 2 * len(shared) > min(len(table.columns), max(len(other.columns), 4))
    if not candidates(other, target) and not find_components(other, target):
        shares_groups = any(name in shared for name in candidates(table, layout.group))
        return (shares_groups or shares_most) and _has_wide_results(other, layout)
    required = [role for role in layout.roles if role.required]
    has_roles = bool(required) and all(candidates(other, role) for role in required)
    return has_roles or shares_most or any(is_time(table.columns[name]) for name in shared)


def _has_wide_results(table: Table, layout: Layout) -> bool:
    """Whether the field finds results in the table under such headings as `7 day` and `28 day`."""
    try:
        long = layout.rules().unfold(table, None, {})
    except InputError:
        return False
    return long.target is not None and bool(long.table.columns[long.target].given.any())


def _count_new_rows(table: Table, other: Table, shared: dict[str, str]) -> int:
    """How many of the other table's rows are not in the table. A copy or an extract has none."""
    if 2 * len(shared) <= len(other.columns):
        return len(other)
    ours = set(zip(*(table.columns[name].text for name in shared), strict=True))
    theirs = zip(*(other.columns[name].text for name in shared.values()), strict=True)
    return sum(row not in ours for row in theirs)
