"""A second column that may hold what a role's column does: a new instrument's, or a correction."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace

import numpy as np

from studies.findings import Ambiguity, Finding, caution, detail, name_lines
from studies.records.columns import SIGNS, has_fitting_unit, heading_of, quantities, unit_of
from studies.records.dates import is_time
from studies.records.layout import Layout, Role
from studies.records.leaks import correlation, rounding
from studies.records.results import is_flag, largest_component, sense_of
from studies.records.roles import find_components
from studies.records.sheet import Sheet
from studies.records.units import convert, find_unit, kind_of
from studies.records.vocabulary import LIMITS, PREDICTED, REMARKS, mentions
from wrf.tables.table import Column
from wrf.typing import Bools, Floats

_AGAIN = (
    r"re ?(test|read|check|measur|survey|break|vis)\w*|corr|correct\w*|corregid[oa]|corrig\w*"
    r"|korrig\w*|amend\w*|repeat\w*|updated|actual|final"
)
"""Such a word only proposes a column, which is then asked about."""
_SAME = 0.02
_LIKE_IN_SIZE = 10.0


@dataclass(frozen=True)
class Joined:
    """A role's column with what second columns add to it."""

    column: Column
    findings: list[Finding]
    read: list[str]
    """The second columns that gave it a value."""


@dataclass(frozen=True)
class _Pair:
    """A role's column and another, with the numbers of both in the first one's unit."""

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
        """By more than the rounding of a conversion explains."""
        slack = _SAME * np.abs(self.ours)
        if (scale := _scale(self.other, self.own)) not in (1, None):
            steps = rounding(self.ours[self.both]), rounding(self.other.amounts[self.both]) * scale
            slack = slack + sum(steps) / 2
        return np.abs(self.theirs - self.ours) > slack

    @property
    def worse(self) -> Bools:
        """Where the other is on the adverse side, or on either if the role has none."""
        return self.differs & ((self.theirs - self.ours) * self.role.adverse >= 0)

    @property
    def gaps(self) -> Bools:
        """Where only the other has a value. A word for the adverse end is one."""
        gaps = np.isnan(self.ours) & self.other.given
        gaps &= np.isfinite(self.theirs) | ~self.own.given
        if self.role.positive:
            gaps &= self.theirs != 0
        for row in np.flatnonzero(gaps & self.own.given).tolist():
            gaps[row] = self.role.adverse not in sense_of(self.own.text[row], self.role).sides
        return gaps

    @property
    def is_occasional(self) -> bool:
        """On most rows the other is empty, or says the same."""
        return bool(2 * self.differs.sum() <= np.isfinite(self.ours).sum())

    @property
    def is_named(self) -> bool:
        """The other's heading surely names the role."""
        rank, own = heading_of(self.other).rank(self.role), heading_of(self.own).rank(self.role)
        if rank is None or self.role.is_guess(rank):
            return False
        return self.role.sure is not None or self.role.required or rank <= (own or 0)


def with_second_columns(
    own: Column,
    role: Role,
    sheet: Sheet,
    layout: Layout,
    taken: Collection[str | None] = (),
    *,
    is_chosen: bool = False,
    is_planned: bool = False,
) -> Joined:
    """Fill the column's gaps from a second one, take the more cautious of two values, or ask.

    A column that `is_chosen` was picked from among the full ones, so those only fill its gaps.
    Rows that are `planned` are few, so a second column counts however many of them it fills.
    """
    findings: list[Finding] = []
    read = []
    for other in _others(own, role, sheet, {*taken, *sheet.roles.values(), sheet.group}):
        pair = _pair(own, other, role)
        meanings = _meanings(pair)
        doubt = Ambiguity("column", other.name, tuple(meanings))
        if meant := doubt.meaning(sheet.decisions):
            rows = meanings[meant]
            where = name_lines(lines := sheet.table.lines[rows])
            found = [detail(f"As settled, '{other.name}' is used on {where}.", lines)]
        elif _may_repeat(pair, layout):
            counts = is_planned or pair.is_occasional or (not is_chosen and _move_together(pair))
            worse = pair.worse & (counts and not _is_another_measure(pair))
            rows, found = _unsettled(pair, worse, doubt, sheet, is_planned)
        else:
            continue
        findings += [each for each in found if each.lines]
        if rows.any():
            own = _filled(pair, rows)
            read.append(other.name)
    return Joined(own, findings, read)


def _others(own: Column, role: Role, sheet: Sheet, taken: set[str | None]) -> Iterator[Column]:
    """The free columns with numbers in a fitting unit. Three directions count as their largest."""
    table = sheet.table
    directions = find_components(table, role)
    has_one_unit = len({unit_of(table.columns[name]) for name in directions}) == 1
    if has_one_unit and own.name in table.columns and own.name not in directions:
        yield largest_component(table, directions, role)
    for name, column in table.columns.items():
        is_free = name not in (own.name, *taken, *directions)
        if is_free and np.isfinite(column.amounts).any() and has_fitting_unit(column, role):
            yield column


def _scale(other: Column, own: Column) -> float | None:
    """From the other's unit to our own; None if that is not known."""
    theirs, ours = unit_of(other), unit_of(own)
    if theirs in (None, ours):
        return 1.0
    return convert(1.0, theirs, ours) if ours and kind_of(theirs) == kind_of(ours) else None


def _pair(own: Column, other: Column, role: Role) -> _Pair:
    theirs = _sizes(other, role) * (_scale(other, own) or 1.0)
    return _Pair(own, other, role, _sizes(own, role), theirs)


def _sizes(column: Column, role: Role) -> Floats:
    """Each cell's number in the column's unit, whatever signs or words stand by it."""
    bare = column
    if column.distinct_affixes:
        affixes = np.array([affix.lstrip(SIGNS) for affix in column.affixes], dtype=object)
        bare = replace(column, affixes=affixes)
    sizes = quantities(bare, role)
    return np.where(np.isnan(sizes), column.amounts, sizes)


def _meanings(pair: _Pair) -> dict[str, Bools]:
    """What the user may say of the other column → the rows on which it is then used."""
    label, meanings = pair.role.label, {}
    if _scale(pair.other, pair.own):
        if pair.role.adverse:
            meanings[f"another {label}"] = pair.gaps | pair.worse
        meanings[f"a corrected {label}"] = pair.gaps | pair.differs
    return meanings | {f"not the {label}": np.zeros(len(pair.ours), dtype=bool)}


def _may_repeat(pair: _Pair, layout: Layout) -> bool:
    """By its heading; or else as an occasional column of the right size that is nothing known."""
    other, role, heading = pair.other, pair.role, heading_of(pair.other)
    never = [PREDICTED, LIMITS, REMARKS, role.unless, *(words for words, _ in layout.never_inputs)]
    if any(mentions(heading.words, words) for words in never):
        return False
    if layout.rules().tells_apart(pair.own, other):
        return False
    is_target = role.name == layout.target.name
    if pair.is_named or (is_target and _names_a_direction(other, role)):
        return True
    # Whatever is in the target's unit may be its reading, whichever other outcome it seems to be.
    outcomes = () if is_target and unit_of(other) and role.components else layout.outcomes
    known = [each for each in (*layout.roles, *layout.design, *outcomes) if each.name != role.name]
    if any(heading.rank(each) is not None for each in (*known, layout.group)):
        return False
    extends_ours = role.required and mentions(heading.words, heading_of(pair.own).words)
    is_proposed = extends_ours or mentions(heading.words, _AGAIN)
    if mentions(heading.words, layout.quantities) and not is_proposed:
        return False
    if is_time(other) or not _are_alike_in_size(pair):
        return False
    if is_proposed:
        return is_target or bool(unit_of(other)) or heading.rank(role) is not None
    if unit_of(other):
        return pair.is_occasional and (is_target or role.required)
    if not is_target or is_flag(other):
        return False
    # With neither a name nor a unit, only its cells speak for it: they fill our gaps, or are few
    # and much like ours.
    is_aside = pair.is_occasional and 2 * other.given.sum() <= pair.own.given.sum()
    is_near = np.nanmin(pair.ours, initial=np.inf) / 2 <= np.nanmedian(pair.theirs)
    return bool(pair.gaps.sum() > pair.both.sum() or (is_aside and is_near))


def _names_a_direction(column: Column, role: Role) -> bool:
    ranks = [(part, heading_of(column).rank(part)) for part in role.components]
    is_largest = bool(role.components) and heading_of(column).words == "largest component"
    return is_largest or any(rank is not None and not part.is_guess(rank) for part, rank in ranks)


def _is_another_measure(pair: _Pair) -> bool:
    """As a vector sum or one direction is, which may fill a gap but rightly differs."""
    ours, theirs = heading_of(pair.own), heading_of(pair.other)
    particular = [each for each in pair.role.meanings if each.name != "largest"]
    if any(theirs.rank(each) is not None and ours.rank(each) is None for each in particular):
        return True
    return theirs.words == "largest component" or _scale(pair.other, pair.own) is None


def _are_alike_in_size(pair: _Pair) -> bool:
    ours, theirs = (sizes[sizes > 0] for sizes in (pair.ours, pair.theirs))
    if not len(ours) or not len(theirs):
        return bool(len(theirs))
    return bool(ours.min() / _LIKE_IN_SIZE <= np.median(theirs) <= ours.max() * _LIKE_IN_SIZE)


def _move_together(pair: _Pair) -> bool:
    """As two measurements do, and a measurement and a setting do not. A few rows cannot tell."""
    return bool(pair.both.sum() < 4 or correlation(pair.ours, pair.theirs) > 0.5)


def _unsettled(
    pair: _Pair, worse: Bools, doubt: Ambiguity, sheet: Sheet, is_planned: bool
) -> tuple[Bools, list[Finding]]:
    """The rows on which the other column is used while the user has not spoken, and why."""
    own, other, lines = pair.own, pair.other, sheet.table.lines
    gaps, is_known = pair.gaps, pair.is_named and _scale(other, own) is not None
    is_converted = heading_of(own).words == heading_of(other).words and is_known
    is_plain = is_known and bool(pair.role.adverse) and (pair.is_occasional or is_planned)
    findings = []
    if gaps.any():
        text = f"'{own.name}' has no number on {name_lines(lines[gaps])}, but '{other.name}' has"
        if is_converted and unit_of(other):
            findings.append(detail(f"{text}, and is used there.", lines[gaps]))
        else:
            text += f" ({other.text[gaps][0]}). Leaving it out could make the answer unsafe."
            findings.append(doubt.ask(text, lines[gaps]))
    if worse.any():
        text = (
            f"'{other.name}' differs from '{own.name}' on {name_lines(lines[worse])} "
            f"({other.text[worse][0]} against {own.text[worse][0]})"
        )
        if is_plain:
            findings.append(caution(f"{text}. The more cautious value is used.", lines[worse]))
        else:
            text += f". If it is the {pair.role.label}, ignoring it could make the answer unsafe."
            findings.append(doubt.ask(text, lines[worse]))
    return (gaps & is_known) | (worse & is_plain), findings


def _filled(pair: _Pair, rows: Bools) -> Column:
    """Our own column, with the other's cells on these rows."""
    own, other = pair.own, pair.other
    other.check()
    cells, amounts, affixes = own.cells.copy(), own.amounts.copy(), own.affixes.copy()
    unit = "" if heading_of(own).unit else unit_of(own) or ""
    for row in np.flatnonzero(rows).tolist():
        affix, size = other.affixes[row], pair.theirs[row]
        if find_unit(bare := affix.lstrip(SIGNS)) or not bare:
            affix = affix.removesuffix(bare) + unit
        is_as_written = np.isnan(size) or size == other.amounts[row]
        cells[row] = other.cells[row] if is_as_written else f"{other.text[row]} {unit_of(other)}"
        amounts[row], affixes[row] = size, affix
    return replace(own, cells=cells, amounts=amounts, affixes=affixes)
