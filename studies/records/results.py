"""Reading the target's cells: numbers, censored results such as `<2`, and words.

One rule serves every field. A known word may censor a result at the adverse end of the range. A
phrase may censor it at the other end, or leave it out, only if all of its words are known. Any
other phrase is an open point.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
import pandas as pd

from studies.findings import Ambiguity, Finding, caution, detail, name_lines, quoted
from studies.records import vocabulary
from studies.records.columns import (
    SIGNS,
    heading_of,
    holds_signs,
    impossible,
    is_flag,
    quantities,
    unit_of,
    without_signs,
)
from studies.records.dates import is_time
from studies.records.layout import Layout, Role
from studies.records.sheet import Fault, Results, Sheet
from studies.records.units import convert, find_unit, kind_of
from studies.records.vocabulary import LIMITS, PREDICTED, mentions, plain_words, without
from wrf.errors import InputError
from wrf.tables.numbers import MARKED
from wrf.tables.table import Column, Table
from wrf.typing import Bools, Floats, Ints

# The meanings that a decision may give. Users' files hold these words, so never edit them.
LEFT_OUT, AS_WRITTEN = "left out", "right as written"
NO_RESULT, A_REMARK, ONLY_A_NOTE = "no result", "a remark on the number", "only a note"

_PLACEHOLDERS = (9999, 99999, 999999)
_BELOW, _ABOVE = ("<", "≤"), (">", "≥")
_TOLERANCE = 0.05
"""A number in a remark may differ from the result by this share, as a rounded one does."""
_AMOUNT = re.compile(r"(?<![\w.,])(\d+(?:[.,]\d+)?) ?([^\s\d,;()]+)")
# A number among words, but not that of a code such as B21. Three digits after a comma may be
# thousands or decimals, so such a number is not taken either.
_AMONG_WORDS = re.compile(r"([^\d.,-]*(?:\. )?)(?<![\w.])(\d+(?:\.\d+|,\d\d?)?)(?![.,])(\D*)")


@dataclass(frozen=True)
class TargetCells:
    """A column of results, with an account of the rows that have none."""

    results: Results
    reasons: dict[int, str]
    """Row → why it has no result."""
    blank: list[int]
    """The rows in `reasons` that plainly have no result, and need no decision."""
    findings: list[Finding]


@dataclass(frozen=True)
class _Meaning:
    """What the words on one row mean for its result."""

    words: str = ""
    side: int | None = None
    """The censoring: −1, +1, or 0 if the number stands. None if there is no result."""
    is_unknown: bool = False


def read_target(column: Column, sheet: Sheet, layout: Layout) -> TargetCells:
    """The results in a column of records, or of a file that is checked."""
    role = layout.target
    column.check()
    column = _with_sign_column(column, sheet.table)
    y, censoring, words = _read_cells(column, role)
    for row in np.flatnonzero(_are_placeholders(y, censoring, sheet, layout)).tolist():
        y[row], words[row] = np.nan, f"{y[row]:g}"
    as_written = Results(column, y, censoring)
    remarks = _find_remarks(sheet, as_written, layout)
    meanings = _row_meanings(as_written, words, remarks, role)
    meanings, needs_decision, findings = _settle_words(meanings, y, sheet, role)
    findings += _on_results_in_notes(as_written, sheet, role)

    reasons, cells = {}, column.cells.copy()
    for row, meaning in meanings.items():
        censoring[row] = meaning.side or 0
        if meaning.side is None:
            y[row], reasons[row] = np.nan, _why_no_result(column, row, meaning.words)
        elif meaning.side and cells[row] == "":
            cells[row] = meaning.words

    # A column that the user chose may be some other quantity, which may well be negative.
    is_other = not role.positive and not heading_of(column).names(role)
    untrue = impossible(column, y, replace(role, signed=True, units=()) if is_other else role)
    y[list(untrue)], censoring[list(untrue)] = np.nan, 0
    marked = pd.Series(column.text).str.contains(MARKED).to_numpy() & np.isfinite(y)
    if len(lines := sheet.table.lines[marked]):
        text = f"A marked result, such as {column.quote(marked.argmax())}, is used as its number"
        findings.append(detail(f"{text}: {name_lines(lines)}.", lines))
    faults = {row: Fault("that cannot be true", why) for row, why in untrue.items()}
    findings += settle_faults(faults, sheet, role)[1]
    blank = [row for row in reasons if not needs_decision[row]]
    results = Results(replace(column, cells=cells), y, censoring)
    return TargetCells(results, reasons | untrue, blank, findings)


def settle_faults(
    faults: Mapping[int, Fault], sheet: Sheet, target: Role
) -> tuple[dict[int, str], list[Finding]]:
    """Row → why it is left out, for the faulty rows that the user has not confirmed; and findings.

    Each kind of fault is an open point until the user has decided for each of its groups.
    """
    left_out: dict[int, str] = {}
    findings = []
    for kind in dict.fromkeys(fault.kind for fault in faults.values()):
        rows = np.array([row for row in sorted(faults) if faults[row].kind == kind])
        ways = (LEFT_OUT, AS_WRITTEN) if faults[rows[0]].may_be_true else (LEFT_OUT,)
        ambiguity = Ambiguity("rows", f"{target.label} {kind}", ways, ways)
        decided = np.array(ambiguity.meanings_for(sheet.decisions, sheet.covers_of(rows)), object)
        left_out |= {row: faults[row].reason for row in rows[decided != AS_WRITTEN].tolist()}
        if len(unsettled := rows[pd.isna(decided)]):
            lines, first = sheet.table.lines[unsettled], faults[unsettled[0]]
            text = f"There is a result {kind} on {name_lines(lines)} ({first.reason})."
            if target.adverse:
                either = "Using it, or leaving it out," if first.may_be_true else "Leaving it out"
                text += f" {either} could make the answer unsafe."
                findings.append(ambiguity.ask(text, lines, sheet.covers_of(unsettled)))
            else:
                findings.append(caution(f"{text} Such rows are left out.", lines))
        if len(lines := sheet.table.lines[rows[decided == LEFT_OUT]]):
            text = f"As settled, a result {kind} is left out on {name_lines(lines)}."
            findings.append(detail(text, lines))
    return left_out, findings


def with_censoring_limits(
    results: Results, floors: Floats | None, role: Role, table: Table
) -> tuple[Results, list[Finding]]:
    """Give a number to each censored result that is only a word, and say which.

    The number is the row's floor or a ceiling that another row states, or else the most extreme
    measured result.
    """
    y, findings, unit = results.y.copy(), [], unit_of(results.column)
    measured = pd.Series(y[results.censoring == 0])
    ceiling = pd.Series(y[results.censoring > 0]).min()
    for sign, side, stated, extreme, level in (
        (-1, "below", np.nan if floors is None else floors, "smallest", measured.min()),
        (1, "above", ceiling, "largest", measured.max()),
    ):
        rows = results.censoring == sign
        if not rows.any():
            continue
        y = np.where(rows & np.isnan(y), stated, y)
        unknown = rows & np.isnan(y)
        y[unknown] = level
        low, high = y[rows].min(), y[rows].max()
        span = f"{low:g}" if low == high else f"its own level, from {low:g} to {high:g}"
        text = (
            f"Results {role.ends[sign].label}: {rows.sum():,}, on "
            f"{table.name_lines(np.flatnonzero(rows))}. "
            f"Each counts as lying {side} {span}{f' {unit}' if unit else ''}."
        )
        if unknown.any():
            word = results.column.text[unknown][0]
            text += f" The sheet gives no level for '{word}', so the {extreme} measured is used."
        findings.append(detail(text, table.lines[rows]))
    return replace(results, y=y), findings


def largest_component(table: Table, names: list[str], role: Role) -> Column:
    """A target column made of the largest component in each row."""
    columns = [table.columns[name] for name in names]
    signs = np.array([_censoring_signs(column) for column in columns])
    for place, column in enumerate(columns):
        column.check()
        for row in np.flatnonzero(np.isnan(column.amounts) & (column.cells != "")).tolist():
            signs[place, row] = _in_place_of_number(column.text[row], role).side or 0
    unit, *other_units = {unit_of(column) for column in columns}
    if other_units:
        raise InputError(f"{quoted(names)} differ in unit. Choose one with --target.")
    sizes = np.abs([column.amounts for column in columns])
    # A word for "over" outranks any number, and so does an unknown word, which is then asked
    # about. A word for "under" outranks only an empty cell.
    is_unknown = np.array([column.given for column in columns]) & (signs == 0)
    word_ranks = np.select([(signs > 0) | is_unknown, signs < 0], [np.inf, -1], -2)
    largest = np.lexsort((-signs, -np.where(np.isnan(sizes), word_ranks, sizes)), axis=0)[0]
    affixes = np.choose(largest, [column.affixes for column in columns])
    # If any component went over the range, the largest may have been larger still.
    over = (signs > 0).any(axis=0)
    affixes[over] = [">" + affix.lstrip(SIGNS) for affix in affixes[over]]
    name = f"Largest component ({unit})" if unit else "Largest component"
    cells = np.choose(largest, [column.cells for column in columns])
    return Column(name, "", cells, np.choose(largest, list(sizes)), affixes)


# Phrases.


@dataclass(frozen=True)
class Phrase:
    """What the word lists recognise in a text."""

    sides: frozenset[int]
    """The ends of the range that the text names: −1 for below, and +1 for above."""
    no_result: bool
    """The text says that nothing was measured."""
    is_known: bool
    """Every word of the text is recognised."""


def read_phrase(text: str, role: Role) -> Phrase:
    """`too soft` names an end of the range, and `not crumbled, cylinder lost` names none."""
    signs = {-1: _BELOW, 1: _ABOVE}
    sides = {side for side in signs if any(sign in text for sign in signs[side])}
    no_result, is_known = False, "?" not in text
    for words in map(plain_words, re.split(r"[,;:()]", text)):
        for side, end in role.ends.items():
            if end.words:
                words = without(words, rf"({vocabulary.NEGATION}) (been |too )?({end.words})")
            if mentions(words, end.words):
                sides.add(side)
                words = without(words, end.words)
        no_result |= mentions(words, vocabulary.NOT_MEASURED)
        is_known &= not without(without(words, vocabulary.NOT_MEASURED), vocabulary.FILLERS)
    # A filler such as `trigger` says nothing when it stands alone.
    says_something = bool(sides) or no_result or mentions(plain_words(text), vocabulary.NEGATION)
    return Phrase(frozenset(sides), no_result, is_known and says_something)


def amounts_in(text: str, unit: str) -> list[tuple[float, str]]:
    """Each number in the text whose unit is of the same kind as `unit`, with that number's unit."""
    amounts = [(number, find_unit(word.rstrip("."))) for number, word in _AMOUNT.findall(text)]
    return [
        (float(number.replace(",", ".")), written)
        for number, written in amounts
        if written and kind_of(written) == kind_of(unit)
    ]


def _results_in(text: str, role: Role, unit: str | None) -> list[float]:
    """The amounts in a text that may be results, as in `re-read as 18.4 mm/s`, in the `unit`."""
    if not unit or mentions(plain_words(text), f"{LIMITS}|{PREDICTED}|{vocabulary.SET_LEVELS}"):
        return []
    return [
        convert(number, written, unit)
        for number, written in amounts_in(text, unit)
        if written in role.units
        if written not in ("m/s", "Pa") or unit == written  # the wind's speed, or a yield stress
    ]


def _may_say_worse(text: str, role: Role) -> bool:
    """Whether a remark may say that the true result was more adverse than the written number."""
    if role.adverse > 0 and 1 in read_phrase(re.sub("[<>≤≥]", " ", text), role).sides:
        return True
    words, has_sign = plain_words(text), (">" if role.adverse > 0 else "<") in text
    is_on_result = mentions(words, vocabulary.THE_RESULT) and not mentions(words, LIMITS)
    return is_on_result and (has_sign or mentions(words, vocabulary.BEYOND[role.adverse]))


def _beside_number(words: str, role: Role) -> _Meaning:
    """The meaning of words that share a cell with a number."""
    phrase = read_phrase(words, role)
    has_sign = any(sign in words for sign in (*_BELOW, *_ABOVE))
    if role.adverse > 0 and (1 in phrase.sides or words == "+"):
        return _Meaning(words, 1)
    if has_sign and len(phrase.sides) == 1 and phrase.is_known:
        return _Meaning(words, min(phrase.sides))
    is_harmless = re.fullmatch(vocabulary.HARMLESS_MARKS, plain_words(words))
    if is_harmless or (phrase.is_known and phrase.sides):
        return _Meaning(words, 0)
    return _Meaning(words, is_unknown=True)


def _in_place_of_number(words: str, role: Role) -> _Meaning:
    """The meaning of words on a row that has no number."""
    phrase = read_phrase(words, role)
    if role.adverse in phrase.sides:
        return _Meaning(words, role.adverse)
    if words and (not phrase.is_known or len(phrase.sides) > 1):
        return _Meaning(words, is_unknown=True)
    return _Meaning(words, None if phrase.no_result else min(phrase.sides, default=None))


# The target's own cells.


def _with_sign_column(column: Column, table: Table) -> Column:
    """The column with the signs, such as `<`, that stand in a column beside it."""
    for left, right in pairwise(table.columns.values()):
        other = left if right is column else right
        if (left is column or right is column) and holds_signs(other):
            signs = np.where(other.empty | (other.text == "="), "", other.text)
            return replace(column, affixes=signs + column.affixes)
    return column


def _censoring_signs(column: Column) -> Ints:
    """−1 for each number after `<`, +1 for each after `>`, and otherwise 0."""
    codes, affixes = pd.factorize(column.affixes)
    signs = [affix.startswith(_ABOVE) - affix.startswith(_BELOW) for affix in affixes]
    return np.array(signs, dtype=int)[codes]


def _read_cells(column: Column, role: Role) -> tuple[Floats, Ints, np.ndarray]:
    """Each cell's number, its censoring by a sign, and its words that are yet to be understood."""
    bare = without_signs(column)
    y = quantities(bare)
    censoring = np.where(np.isfinite(y), _censoring_signs(column), 0)
    words = np.full(len(y), "", dtype=object)
    for row in np.flatnonzero(np.isnan(y) & (column.cells != "")).tolist():
        text = column.text[row]
        if np.isfinite(column.amounts[row]) and bare.affixes[row]:
            y[row], words[row] = column.amounts[row], column.affixes[row]
        elif not column.failed[row] and (among := _AMONG_WORDS.fullmatch(text)):
            before, number, after = among.groups()
            y[row], words[row] = float(number.replace(",", ".")), f"{before} {after}".strip()
        elif column.given[row] or text == "?" or read_phrase(text, role).sides:
            words[row] = text
    if role.floor.zero:
        is_zero = (y == 0) & (words == "")
        censoring[is_zero], y[is_zero] = -1, np.nan
    return y, censoring, words


def _are_placeholders(y: Floats, censoring: Ints, sheet: Sheet, layout: Layout) -> Bools:
    """Numbers that may stand for words: 9999, or a 0 in a mix that had already gained strength."""
    role, is_nines = layout.target, np.isin(y, _PLACEHOLDERS) & (censoring == 0)
    others = y[(y > 0) & ~is_nines]
    if role.positive or not role.adverse or not len(others):
        return is_nines & role.positive
    found = is_nines & (y > 2 * others.max())
    stages = sheet.headings(layout.stages)
    stage = quantities(sheet.table.columns[stages[0]]) if stages else np.zeros(len(y))
    names = np.array(sheet.names_of(range(len(y))), dtype=object)
    is_sound = y >= np.quantile(others, 0.25)
    for row in np.flatnonzero((y == 0) & (censoring == 0)).tolist():
        found[row] = (is_sound & (names == names[row]) & (stage <= stage[row])).any()
    return found


def _why_no_result(column: Column, row: int, words: str) -> str:
    if column.numbers[row] in (0, *_PLACEHOLDERS):
        return f"{column.name} is {column.numbers[row]:g}, a placeholder for no reading"
    if column.given[row]:
        return column.why_no_number(row)
    return f"no {column.name}: '{words}'" if words else f"no {column.name}"


# Remarks, flags, comments and notes.


@dataclass(frozen=True)
class _Remarks:
    """A column of remarks or of flags, or the comments on a workbook's cells."""

    texts: np.ndarray
    """Each row's text, or `""`. A flag's text is its heading: `Crumbled` or `not Crumbled`."""
    is_routine: Bools
    """Rows whose text cannot explain a missing result, because most measured rows have the same
    text, or because the sheet is a plan with no results."""
    is_denial: Bools
    """Rows whose flag says no."""


def _find_remarks(sheet: Sheet, results: Results, layout: Layout) -> list[_Remarks]:
    """Everything that may say what became of a result, in any language."""
    table, measured = sheet.table, np.isfinite(results.y) & (results.y != 0)
    is_plan, nowhere = results.column.empty.all(), np.zeros(len(table), dtype=bool)
    found = []
    if table.comments:
        texts = np.array([table.comments.get(line, "") for line in table.lines], dtype=object)
        found.append(_Remarks(texts, nowhere | is_plan, nowhere))
    for name, column in table.columns.items():
        if name in (results.column.name, sheet.group, *sheet.roles.values()) or column.empty.all():
            continue
        if is_flag(column):
            subject, answers = name.rstrip("? "), pd.Series(column.text).str.casefold()
            is_denial = answers.isin(vocabulary.NO).to_numpy()
            texts = np.where(is_denial, f"not {subject}", subject).astype(object)
        elif _holds_remarks(column, measured, layout):
            texts, is_denial = column.text, nowhere
        else:
            continue
        texts = np.where(column.empty, "", texts)
        counts = pd.Series(texts[measured]).value_counts()
        is_routine = pd.Series(texts).isin(counts.index[2 * counts > measured.sum()]).to_numpy()
        found.append(_Remarks(texts, is_routine | is_plan, is_denial))
    return found


def _holds_remarks(column: Column, measured: Bools, layout: Layout) -> bool:
    """Whether the heading says so, or the measured rows mostly have no text, or the same text."""
    heading = heading_of(column)
    if heading.mentions(vocabulary.NOTES):
        return not heading.mentions(vocabulary.PEOPLE)
    if column.is_numeric or heading.mentions(vocabulary.PEOPLE, vocabulary.TYPE, layout.quantities):
        return False
    texts = pd.Series(np.where(column.empty, "", column.text))
    if not measured.any() or texts[~measured].str.fullmatch(r"\S*\d\S*").any() or is_time(column):
        return False
    shares = texts[measured].value_counts(normalize=True)
    return bool(shares.get("", 0) >= 0.5 or shares.max() >= 0.8)


def _row_meanings(
    results: Results, words: np.ndarray, remarks: list[_Remarks], role: Role
) -> dict[int, _Meaning]:
    """The meaning for each row that has no plain number, or has a remark on its number."""
    meanings = _remarks_on_numbers(results, remarks, role) if role.adverse else {}
    for row in np.flatnonzero(np.isnan(results.y) | (words != "")).tolist():
        if np.isfinite(results.y[row]):
            meanings.setdefault(row, _beside_number(words[row], role))
            continue
        own = _Meaning("0", -1) if results.censoring[row] else _in_place_of_number(words[row], role)
        is_routine = {each.texts[row]: each.is_routine[row] for each in remarks if each.texts[row]}
        others = [_in_place_of_number(text, role) for text in is_routine]
        others = [each for each in others if not (each.is_unknown and is_routine[each.words])]
        meanings[row] = _most_cautious(own, others, role)
    return meanings


def _remarks_on_numbers(
    results: Results, remarks: list[_Remarks], role: Role
) -> dict[int, _Meaning]:
    """The meaning for each number whose remark says, or may say, that the truth was worse."""
    meanings: dict[int, _Meaning] = {}
    y, unit = results.y, unit_of(results.column)
    for each in remarks:
        texts = pd.Series(each.texts)[np.isfinite(y) & (results.censoring == 0) & ~each.is_denial]
        for text, rows in texts[texts != ""].groupby(texts).groups.items():
            phrase = read_phrase(text, role)
            if role.adverse > 0 and phrase.is_known and phrase.sides == {1}:
                meanings |= dict.fromkeys(rows.tolist(), _Meaning(text, 1))
                continue
            if not _may_say_worse(text, role):
                amounts = [role.adverse * amount for amount in _results_in(text, role, unit)]
                rows = rows[max(amounts, default=-np.inf) > (role.adverse + _TOLERANCE) * y[rows]]
            meanings = dict.fromkeys(rows.tolist(), _Meaning(text, is_unknown=True)) | meanings
    return meanings


def _most_cautious(own: _Meaning, remarks: list[_Meaning], role: Role) -> _Meaning:
    """Choose between the meaning of a cell without a number and the meanings of its remarks."""
    every = [own, *remarks]
    if adverse := [each for each in every if each.side == role.adverse]:
        return adverse[0]
    if own.side is None and (unknown := [each for each in every if each.is_unknown]):
        return unknown[0]
    # An instrument with a flat battery does not trigger, however hard the ground shakes.
    if absent := [each for each in every if read_phrase(each.words, role).no_result]:
        return _Meaning(absent[0].words)
    return next((each for each in every if each.side), own)


def _settle_words(
    meanings: dict[int, _Meaning], y: Floats, sheet: Sheet, role: Role
) -> tuple[dict[int, _Meaning], Bools, list[Finding]]:
    """Apply the user's decisions on words, and ask about each unknown phrase that has none.

    The second result marks the rows that are open, or are left out by a decision.
    """
    adverse_first = sorted(role.ends, key=lambda side: side != role.adverse)
    ends: dict[str, int | None] = {role.ends[side].label: side for side in adverse_first}
    by_phrase: dict[tuple[str, bool], list[int]] = {}
    for row, each in meanings.items():
        if each.words:
            by_phrase.setdefault((each.words.casefold(), bool(np.isfinite(y[row]))), []).append(row)
    settled, needs_decision, findings = dict(meanings), np.zeros(len(y), dtype=bool), []
    for (_, has_number), rows in by_phrase.items():
        words = meanings[rows[0]].words
        sides = ends | ({A_REMARK: 0} if has_number else {}) | {NO_RESULT: None}
        ambiguity = Ambiguity("word", words, tuple(sides), (NO_RESULT,))
        decided = ambiguity.meanings_for(sheet.decisions, sheet.covers_of(rows))
        for row, choice in zip(rows, decided, strict=True):
            if choice:
                settled[row] = _Meaning(words, sides[choice])
            needs_decision[row] = choice == NO_RESULT or settled[row].is_unknown
        if not (unknown := [row for row in rows if settled[row].is_unknown]):
            continue
        lines, place = sheet.table.lines[unknown], "beside" if has_number else "in place of"
        text = f"'{words}' stands {place} the {role.label} on {name_lines(lines)}."
        if role.adverse:
            text += " What it means is not known, and a guess could make the answer unsafe."
            if re.search(r"\d", words):
                text += " If it holds a result, write each alone in its cell, on its own row."
            findings.append(ambiguity.ask(text, lines, sheet.covers_of(unknown)))
        else:
            findings.append(caution(f"{text} Such rows are left out.", lines))
    return settled, needs_decision, findings


def _on_results_in_notes(results: Results, sheet: Sheet, role: Role) -> list[Finding]:
    """An open point for each line of free text that has an adverse result which no row has."""
    y, findings = results.y[np.isfinite(results.y)], []
    for line, note in sheet.table.free_text.items() if len(y) else ():
        has_new_result = any(
            role.adverse * (amount - np.median(y)) > 0 and not np.isclose(y, amount, 1e-3).any()
            for amount in _results_in(note, role, unit_of(results.column))
        )
        ambiguity = Ambiguity("word", note, (ONLY_A_NOTE,))
        if has_new_result and not ambiguity.meaning(sheet.decisions):
            text = f"The note on line {line} may hold a result that no row has: '{note}'."
            findings.append(ambiguity.ask(f"{text} If it does, give it a row.", [line]))
    return findings
