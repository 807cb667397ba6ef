"""Reading the target's cells: numbers, censored results such as `<2`, and words.

Censoring is −1 if the true value is below the number, +1 if it is above, and 0 if it was measured.
The *adverse* end of the range is the dangerous one: high vibration, or low strength. `role.adverse`
is its sign.

On a row with no number, one recognised word is enough to censor the result at the adverse end. A
phrase may censor it at the other end, or leave it out, only if all of its words are recognised.
Where the target has an adverse end, any other phrase in its cell is an *open point*: a finding that
stops the answer until the user records a decision in site.toml.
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
    impossible_values,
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
from wrf.tables.numbers import FOOTNOTE_OR_ABOUT_MARK
from wrf.tables.table import Column, Table
from wrf.typing import Bools, Floats, Ints

# The meanings that a decision may give. Users' files hold these words, so never edit them.
LEFT_OUT = "left out"
AS_WRITTEN = "right as written"
NO_RESULT = "no result"
A_REMARK = "a remark on the number"
ONLY_A_NOTE = "only a note"

_PLACEHOLDERS = (9999, 99999, 999999)
"""Numbers that people type for "no reading"."""
_CENSORING_BY_SIGN = {"<": -1, "≤": -1, ">": 1, "≥": 1}
_REMARK_TOLERANCE = 0.05
"""A number in a remark may differ from the result by this fraction, as a rounded one does."""
_SAME_NUMBER_TOLERANCE = 1e-3
"""A number in a note that is within this fraction of a recorded result only repeats that result."""
_WEAK_QUANTILE = 0.25
"""A result under this quantile of all results does not show that its mix had gained strength."""
_MIN_SAME_TEXT_FRACTION = 0.8
"""A column may hold remarks if this fraction of the measured rows have one text, such as `OK`."""
_MIN_CLIPPED_RESULTS = 4
"""Fewer results than this may share the largest value by chance."""
_CLIPPED_COUNT_RATIO = 3
"""Rounding repeats other values too, so a clipped value is this many times as frequent as any of
the `_VALUES_COMPARED` next below it."""
_VALUES_COMPARED = 5
_NUMBER_AND_UNIT = re.compile(r"(?<![\w.,])(\d+(?:[.,]\d+)?) ?([^\s\d,;()]+)")
# A number among words, but not that of a code such as B21. Three digits after a comma may be
# thousands or decimals, so such a number is not taken either.
_NUMBER_AMONG_WORDS = re.compile(
    r"([^\d.,-]*(?:\. )?)(?<![\w.])(\d+(?:\.\d+|,\d\d?)?)(?![.,])(\D*)"
)


@dataclass(frozen=True)
class TargetCells:
    """A column of results, with an account of the rows that have none."""

    results: Results
    reasons: dict[int, str]
    """Row → why it has no result."""
    blank: list[int]
    """The rows in `reasons` that plainly have no result, such as empty or `not tested` ones."""
    findings: list[Finding]


@dataclass(frozen=True)
class _Meaning:
    """What the words on one row mean for its result."""

    words: str = ""
    censoring: int | None = None
    """−1 or +1, or 0 if the number is right as written. None if there is no result."""
    is_unknown: bool = False
    """The words are not understood, so the user must say what they mean."""


def read_target(column: Column, sheet: Sheet, layout: Layout) -> TargetCells:
    """The results in a column of records, or of a file that is checked."""
    role = layout.target
    column.check()
    column = _with_sign_column(column, sheet.table)
    y, censoring, words = _read_cells(column, role)
    for row in np.flatnonzero(_are_placeholders(y, censoring, sheet, layout)).tolist():
        y[row], words[row] = np.nan, f"{y[row]:g}"
    raw_results = Results(column, y, censoring)
    remarks = _find_remarks(sheet, raw_results, layout)
    meanings = _row_meanings(raw_results, words, remarks, role)
    meanings, is_unknown_or_dropped, findings = _settle_words(meanings, y, sheet, role)
    findings += _note_findings(raw_results, sheet, role)

    reasons, cells = {}, column.cells.copy()
    for row, meaning in meanings.items():
        censoring[row] = meaning.censoring or 0
        if meaning.censoring is None:
            y[row], reasons[row] = np.nan, _why_no_result(column, row, meaning.words)
        elif meaning.censoring and cells[row] == "":
            cells[row] = meaning.words

    # A column whose heading does not name the target may be another quantity, so negative values
    # and other units are allowed.
    is_other_quantity = not role.positive and not heading_of(column).names(role)
    value_role = replace(role, signed=True, units=()) if is_other_quantity else role
    why_impossible = impossible_values(column, y, value_role)
    y[list(why_impossible)] = np.nan
    censoring[list(why_impossible)] = 0
    if role.ceiling.adverse:
        clipped_rows, clipping_findings = _settle_clipping(y, censoring, sheet, layout)
        censoring[clipped_rows] = 1
        findings += clipping_findings
    has_footnote_mark = pd.Series(column.text).str.contains(
        FOOTNOTE_OR_ABOUT_MARK
    ).to_numpy() & np.isfinite(y)
    if len(lines := sheet.table.lines[has_footnote_mark]):
        example = column.quote(has_footnote_mark.argmax())
        text = f"A marked result, such as {example}, is used as its number"
        findings.append(detail(f"{text}: {name_lines(lines)}.", lines))
    faults = {row: Fault("that cannot be true", why) for row, why in why_impossible.items()}
    _, fault_findings = settle_faults(faults, sheet, role)
    blank_rows = [row for row in reasons if not is_unknown_or_dropped[row]]
    results = Results(replace(column, cells=cells), y, censoring)
    return TargetCells(results, reasons | why_impossible, blank_rows, findings + fault_findings)


def settle_faults(
    faults: Mapping[int, Fault], sheet: Sheet, target: Role
) -> tuple[dict[int, str], list[Finding]]:
    """Row → why it is left out, for the faulty rows that the user has not confirmed; and findings.

    Each kind of fault is an open point until the user has decided for each of its groups. It is
    only a caution if the target has no adverse end.
    """
    left_out: dict[int, str] = {}
    findings = []
    for kind in dict.fromkeys(fault.kind for fault in faults.values()):
        rows = np.array([row for row in sorted(faults) if faults[row].kind == kind])
        may_be_true = faults[rows[0]].may_be_true
        meanings = (LEFT_OUT, AS_WRITTEN) if may_be_true else (LEFT_OUT,)
        ambiguity = Ambiguity("rows", f"{target.label} {kind}", meanings, meanings)
        choices = np.array(
            ambiguity.meanings_for(sheet.decisions, sheet.decision_names_of(rows)), object
        )
        left_out |= {row: faults[row].reason for row in rows[choices != AS_WRITTEN].tolist()}
        if len(unsettled_rows := rows[pd.isna(choices)]):
            lines, first_fault = sheet.table.lines[unsettled_rows], faults[unsettled_rows[0]]
            text = f"There is a result {kind} on {name_lines(lines)} ({first_fault.reason})."
            if target.adverse:
                action = "Using it, or leaving it out," if may_be_true else "Leaving it out"
                text += f" {action} could make the answer unsafe."
                findings.append(ambiguity.ask(text, lines, sheet.decision_names_of(unsettled_rows)))
            else:
                findings.append(caution(f"{text} Such rows are left out.", lines))
        if len(lines := sheet.table.lines[rows[choices == LEFT_OUT]]):
            text = f"As settled, a result {kind} is left out on {name_lines(lines)}."
            findings.append(detail(text, lines))
    return left_out, findings


def with_censoring_limits(
    results: Results, detection_limits: Floats | None, role: Role, table: Table
) -> tuple[Results, list[Finding]]:
    """Give a number to each censored result that is only a word, with findings that say so.

    A left-censored row gets its detection limit, and a right-censored row the lowest limit that
    another such row states. Failing that, each gets the most extreme measured result.
    """
    y, findings, unit = results.y.copy(), [], unit_of(results.column)
    measured_y = pd.Series(y[results.censoring == 0])
    for sign in (-1, 1):
        is_at_end = results.censoring == sign
        if not is_at_end.any():
            continue
        if sign < 0:
            preposition, extreme_word, extreme_value = "below", "smallest", measured_y.min()
            stated_limit = np.nan if detection_limits is None else detection_limits
        else:
            preposition, extreme_word, extreme_value = "above", "largest", measured_y.max()
            stated_limit = pd.Series(y[is_at_end]).min()
        y = np.where(is_at_end & np.isnan(y), stated_limit, y)
        lacks_limit = is_at_end & np.isnan(y)
        y[lacks_limit] = extreme_value
        low, high = y[is_at_end].min(), y[is_at_end].max()
        limits_text = f"{low:g}" if low == high else f"its own level, from {low:g} to {high:g}"
        text = (
            f"Results {role.ends[sign].label}: {is_at_end.sum():,}, on "
            f"{table.name_lines(np.flatnonzero(is_at_end))}. "
            f"Each counts as lying {preposition} {limits_text}{f' {unit}' if unit else ''}."
        )
        if lacks_limit.any():
            word = results.column.text[lacks_limit][0]
            text += f" The sheet gives no level for '{word}', "
            text += f"so the {extreme_word} measured is used."
        findings.append(detail(text, table.lines[is_at_end]))
    return replace(results, y=y), findings


def largest_component(table: Table, names: list[str], role: Role) -> Column:
    """A target column made of the largest component in each row."""
    columns = [table.columns[name] for name in names]
    censoring = np.array([_censoring_signs(column) for column in columns])
    magnitudes = np.abs([stated_numbers(column, role) for column in columns])
    is_unknown = np.zeros(censoring.shape, dtype=bool)
    for index, column in enumerate(columns):
        column.check()
        numbers, _, words = _read_cells(column, role)
        for row in np.flatnonzero(np.isnan(column.amounts) & (column.cells != "")).tolist():
            meaning = _meaning_without_number(column.text[row], role)
            if np.isfinite(numbers[row]):  # such as `approx. 5`
                meaning = _meaning_beside_number(words[row], role)
                magnitudes[index, row] = np.nan if meaning.is_unknown else numbers[row]
            censoring[index, row] = meaning.censoring or 0
            is_unknown[index, row] = meaning.is_unknown and column.has_entry[row]
    units = {unit_of(column) for column in columns}
    if len(units) > 1:
        raise InputError(f"{quoted(names)} differ in unit. Choose one with --target.")
    unit = units.pop()
    # In choosing the largest, a word for "over" beats any number. So does an unknown word, which
    # then becomes an open point. Below every number come, in order: a word such as "lost", a word
    # for "under", and an empty cell.
    has_entry = np.array([column.has_entry for column in columns])
    word_sizes = np.select(
        [(censoring > 0) | is_unknown, censoring < 0, has_entry], [np.inf, -2, -1], default=-3
    )
    sizes = np.where(np.isnan(magnitudes), word_sizes, magnitudes)
    largest_index = np.lexsort((-censoring, -sizes), axis=0)[0]
    affixes = np.choose(largest_index, [column.affixes for column in columns])
    # If any component went over the range, the largest may have been larger still.
    is_over_range = (censoring > 0).any(axis=0)
    affixes[is_over_range] = [">" + affix.lstrip(SIGNS) for affix in affixes[is_over_range]]
    name = f"Largest component ({unit})" if unit else "Largest component"
    cells = np.choose(largest_index, [column.cells for column in columns])
    amounts = np.choose(largest_index, [column.amounts for column in columns])
    return Column(name, "", cells, np.abs(amounts), affixes)


def stated_numbers(column: Column, role: Role) -> Floats:
    """Each cell's number in the column's unit, whatever signs or words stand by it."""
    values = quantities(without_signs(column), role)
    return np.where(np.isnan(values), column.amounts, values)


# Phrases.


@dataclass(frozen=True)
class Phrase:
    """What the word lists recognise in a text."""

    censorings: frozenset[int]
    """The ends of the range that the text names: −1 for below, and +1 for above."""
    says_not_measured: bool
    """The text says that nothing was measured."""
    is_recognised: bool
    """The text says something, has no `?`, and every word of it is recognised."""


def read_phrase(text: str, role: Role) -> Phrase:
    """Look up a text's words. `too soft` is censored, but `not crumbled, cylinder lost` is not."""
    censorings = {censoring for sign, censoring in _CENSORING_BY_SIGN.items() if sign in text}
    says_not_measured, is_recognised = False, "?" not in text
    for words in map(plain_words, re.split(r"[,;:()]", text)):
        for censoring, end in role.ends.items():
            if end.words:
                words = without(words, rf"({vocabulary.NEGATION}) (been |too )?({end.words})")
            if mentions(words, end.words):
                censorings.add(censoring)
                words = without(words, end.words)
        says_not_measured |= mentions(words, vocabulary.NOT_MEASURED)
        is_recognised &= not without(without(words, vocabulary.NOT_MEASURED), vocabulary.FILLERS)
    is_negated = mentions(plain_words(text), vocabulary.NEGATION)
    # A filler such as `trigger` says nothing when it stands alone.
    says_something = bool(censorings) or says_not_measured or is_negated
    return Phrase(frozenset(censorings), says_not_measured, is_recognised and says_something)


def amounts_in(text: str, unit: str) -> list[tuple[float, str]]:
    """Each number in the text whose unit is of the same kind as `unit`, with that number's unit.

    A comma in a number is taken as its decimal mark.
    """
    amounts = []
    for number, word in _NUMBER_AND_UNIT.findall(text):
        written_unit = find_unit(word.rstrip("."))
        if written_unit and kind_of(written_unit) == kind_of(unit):
            amounts.append((float(number.replace(",", ".")), written_unit))
    return amounts


def _results_in(text: str, role: Role, unit: str | None) -> list[float]:
    """The amounts in a text that may be results, as in `re-read as 18.4 mm/s`, in the `unit`."""
    if not unit or mentions(plain_words(text), f"{LIMITS}|{PREDICTED}|{vocabulary.SET_LEVELS}"):
        return []
    return [
        convert(number, written_unit, unit)
        for number, written_unit in amounts_in(text, unit)
        # In a remark, m/s is usually the wind's speed, and Pa a yield stress.
        if written_unit not in ("m/s", "Pa") or unit == written_unit
    ]


def _may_say_worse(text: str, role: Role) -> bool:
    """Whether a remark may say that the true result was more adverse than the written number."""
    if role.adverse > 0 and 1 in read_phrase(re.sub("[<>≤≥]", " ", text), role).censorings:
        return True
    words, has_sign = plain_words(text), (">" if role.adverse > 0 else "<") in text
    is_about_result = mentions(words, vocabulary.ABOUT_THE_RESULT) and not mentions(words, LIMITS)
    return is_about_result and (has_sign or mentions(words, vocabulary.BEYOND[role.adverse]))


def _says_estimated(text: str) -> bool:
    """Whether a remark says that the result is an estimate, as `projected from 7 days` does.

    `distance estimated` and `as predicted` do not.
    """
    neutral_words = rf"{vocabulary.FILLERS}|{vocabulary.ABOUT_THE_RESULT}|\d+ ?(d|days?)?"
    pattern = rf"^({vocabulary.ESTIMATED})($| (from|by|using|with|based|on|at|as|only|not))"
    text = re.sub(r"\bEST\b", "", text)  # In capitals it is a time zone.
    clauses = map(plain_words, re.split(r"[,;:()]| - ", text))
    return any(mentions(without(each, neutral_words), pattern) for each in clauses)


def _meaning_beside_number(words: str, role: Role) -> _Meaning:
    """The meaning of words that share a cell with a number."""
    phrase = read_phrase(words, role)
    has_sign = any(sign in words for sign in _CENSORING_BY_SIGN)
    if role.adverse > 0 and (1 in phrase.censorings or words == "+"):
        return _Meaning(words, 1)
    if has_sign and len(phrase.censorings) == 1 and phrase.is_recognised:
        return _Meaning(words, min(phrase.censorings))
    is_harmless = re.fullmatch(vocabulary.HARMLESS_MARKS, plain_words(words))
    if is_harmless or (phrase.is_recognised and phrase.censorings):
        return _Meaning(words, 0)
    return _Meaning(words, is_unknown=True)


def _meaning_without_number(words: str, role: Role) -> _Meaning:
    """The meaning of words on a row that has no number."""
    phrase = read_phrase(words, role)
    if role.adverse in phrase.censorings:
        return _Meaning(words, role.adverse)
    if words and (not phrase.is_recognised or len(phrase.censorings) > 1):
        return _Meaning(words, is_unknown=True)
    if phrase.says_not_measured:
        return _Meaning(words)
    return _Meaning(words, min(phrase.censorings, default=None))


# The target's own cells.


def _with_sign_column(column: Column, table: Table) -> Column:
    """The column with the signs, such as `<`, that stand in a column beside it."""
    for left, right in pairwise(table.columns.values()):
        neighbour = left if right is column else right
        if (left is column or right is column) and holds_signs(neighbour):
            signs = np.where(neighbour.is_empty | (neighbour.text == "="), "", neighbour.text)
            return replace(column, affixes=signs + column.affixes)
    return column


def _censoring_signs(column: Column) -> Ints:
    """−1 for each number after `<`, +1 for each after `>`, and otherwise 0."""
    codes, affixes = pd.factorize(column.affixes)
    signs = [_CENSORING_BY_SIGN.get(affix[:1], 0) for affix in affixes]
    return np.array(signs, dtype=int)[codes]


def _read_cells(column: Column, role: Role) -> tuple[Floats, Ints, np.ndarray]:
    """Each cell's number, its censoring by a sign, and its words that are yet to be understood."""
    unsigned = without_signs(column)
    y = quantities(unsigned)
    censoring = np.where(np.isfinite(y), _censoring_signs(column), 0)
    words = np.full(len(y), "", dtype=object)
    for row in np.flatnonzero(np.isnan(y) & (column.cells != "")).tolist():
        text = column.text[row]
        if np.isfinite(column.amounts[row]) and unsigned.affixes[row]:
            y[row], words[row] = column.amounts[row], column.affixes[row]
        elif not column.is_error[row] and (match := _NUMBER_AMONG_WORDS.fullmatch(text)):
            before, number, after = match.groups()
            y[row], words[row] = float(number.replace(",", ".")), f"{before} {after}".strip()
        elif column.has_entry[row] or text == "?" or read_phrase(text, role).censorings:
            words[row] = text
    if role.floor.zero:
        is_zero = (y == 0) & (words == "")
        censoring[is_zero], y[is_zero] = -1, np.nan
    return y, censoring, words


def _are_placeholders(y: Floats, censoring: Ints, sheet: Sheet, layout: Layout) -> Bools:
    """Numbers that may stand for words: 9999, or a 0 in a mix that had already gained strength."""
    role = layout.target
    is_nines = np.isin(y, _PLACEHOLDERS) & (censoring == 0)
    real_results = y[(y > 0) & ~is_nines]
    if role.positive:  # For such a target, as for vibration, nines are never a real reading.
        return is_nines
    if not role.adverse or not len(real_results):
        return np.zeros(len(y), dtype=bool)
    # A strength of 9999 kPa may be real, unless it is over twice every other result.
    is_placeholder = is_nines & (y > 2 * real_results.max())
    age_columns = sheet.headings(layout.stages)
    ages = quantities(sheet.table.columns[age_columns[0]]) if age_columns else np.zeros(len(y))
    group_names = np.array(sheet.names_of(range(len(y))), dtype=object)
    # A 0 is suspect if the same mix had already gained strength at no greater age.
    is_not_weak = y >= np.quantile(real_results, _WEAK_QUANTILE)
    first_strong_age = pd.Series(ages).where(is_not_weak).groupby(group_names).transform("min")
    return is_placeholder | ((y == 0) & (first_strong_age.to_numpy() <= ages))


def _settle_clipping(
    readings: Floats, censoring: Ints, sheet: Sheet, layout: Layout
) -> tuple[Ints, list[Finding]]:
    """The rows that pile up at the largest value of the sheet, or of one monitor; and open points.

    A saturated instrument gives such rows. They count as clipped unless the user confirms them.
    """
    role, y = layout.target, pd.Series(readings)[censoring == 0].dropna()
    subsets = [y]
    for heading in sheet.headings(layout.places):
        subsets += [each for _, each in y.groupby(sheet.table.columns[heading].text[y.index])]
    rows = np.unique([row for each in subsets for row in _rows_piled_at_top(each)]).astype(int)
    meanings = (role.ceiling.label, AS_WRITTEN)
    subject = f"{role.label} that repeats its largest value"
    ambiguity = Ambiguity("rows", subject, meanings, (AS_WRITTEN,))
    choices = np.array(
        ambiguity.meanings_for(sheet.decisions, sheet.decision_names_of(rows)), object
    )
    findings = []
    if len(unsettled_rows := rows[pd.isna(choices)]):
        lines = sheet.table.lines[unsettled_rows]
        text = (
            f"The {role.label} stops at one largest value, such as {y[unsettled_rows[0]]:g}, on "
            f"{name_lines(lines)}. If the instrument was saturated, the true readings were higher."
        )
        findings.append(ambiguity.ask(text, lines, sheet.decision_names_of(unsettled_rows)))
    return rows[choices != AS_WRITTEN], findings


def _rows_piled_at_top(y: pd.Series) -> list[int]:
    """The rows that have the largest value, if it is far more frequent than the values below it."""
    values, counts = np.unique(y, return_counts=True)
    if len(values) <= _VALUES_COMPARED:
        return []
    largest_count_below = counts[-1 - _VALUES_COMPARED : -1].max()
    is_piled = counts[-1] >= max(_MIN_CLIPPED_RESULTS, _CLIPPED_COUNT_RATIO * largest_count_below)
    return y.index[y == values[-1]].tolist() if is_piled else []


def _why_no_result(column: Column, row: int, words: str) -> str:
    if column.numbers[row] in (0, *_PLACEHOLDERS):
        return f"{column.name} is {column.numbers[row]:g}, a placeholder for no reading"
    if column.has_entry[row]:
        return column.why_no_number(row)
    return f"no {column.name}: '{words}'" if words else f"no {column.name}"


# Remarks, flags, comments and notes.


@dataclass(frozen=True)
class _Remarks:
    """A column of remarks or of flags, or the comments on a workbook's cells."""

    texts: np.ndarray
    """Each row's text, or `""`. A flag's text is its heading: `Crumbled` or `not Crumbled`."""
    is_routine: Bools
    """Whether the row's text is ignored if it is not understood. That is so if most measured rows
    have the same text in this column, or if the sheet is a plan with no results."""
    is_denial: Bools
    """Whether the row's flag says no."""


def _find_remarks(sheet: Sheet, results: Results, layout: Layout) -> list[_Remarks]:
    """The comments, flags and columns of remarks that may explain a result, in any language."""
    table, has_nonzero_number = sheet.table, np.isfinite(results.y) & (results.y != 0)
    is_plan, all_false = results.column.is_empty.all(), np.zeros(len(table), dtype=bool)
    remarks = []
    if table.comments:
        texts = np.array([table.comments.get(line, "") for line in table.lines], dtype=object)
        remarks.append(_Remarks(texts, np.full(len(table), is_plan), all_false))
    for name, column in table.columns.items():
        if (
            name in (results.column.name, sheet.group, *sheet.roles.values())
            or column.is_empty.all()
        ):
            continue
        if is_flag(column):
            subject, answers = name.rstrip("? "), pd.Series(column.text).str.casefold()
            is_denial = answers.isin(vocabulary.NO).to_numpy()
            texts = np.where(is_denial, f"not {subject}", subject).astype(object)
        elif _holds_remarks(column, has_nonzero_number, layout):
            texts, is_denial = column.text, all_false
        else:
            continue
        texts = np.where(column.is_empty, "", texts)
        counts = pd.Series(texts[has_nonzero_number]).value_counts()
        is_routine = (
            pd.Series(texts).isin(counts.index[2 * counts > has_nonzero_number.sum()]).to_numpy()
        )
        remarks.append(_Remarks(texts, is_routine | is_plan, is_denial))
    return remarks


def _holds_remarks(column: Column, has_nonzero_number: Bools, layout: Layout) -> bool:
    """Whether the heading says remarks, or most measured rows are empty or have the same text.

    Columns of people, types, settings, numbers, codes or times are not taken for remarks merely
    for being mostly empty or alike. But a cell such as `estimated` makes remarks of any column of
    text that is not about an input.
    """
    heading = heading_of(column)
    if heading.mentions(vocabulary.NOTES):
        return not heading.mentions(vocabulary.PEOPLE)
    is_about_an_input = heading.names(*layout.roles) or heading.mentions(layout.setting_words)
    if not (column.is_numeric or is_about_an_input) and any(map(_says_estimated, set(column.text))):
        return True
    excluding_words = vocabulary.PEOPLE, vocabulary.TYPE, layout.setting_words
    if column.is_numeric or heading.mentions(*excluding_words):
        return False
    texts = pd.Series(np.where(column.is_empty, "", column.text))
    has_codes = (
        texts[~has_nonzero_number].str.fullmatch(r"\S*\d\S*").any()
    )  # such as a blast's, B21
    if has_codes or not has_nonzero_number.any() or is_time(column):
        return False
    fractions = texts[has_nonzero_number].value_counts(normalize=True)
    is_mostly_empty = fractions.get("", 0) >= 0.5
    return bool(is_mostly_empty or fractions.max() >= _MIN_SAME_TEXT_FRACTION)


def _row_meanings(
    results: Results, words: np.ndarray, remarks: list[_Remarks], role: Role
) -> dict[int, _Meaning]:
    """The meaning for each row that has no bare number, or has a remark on its number."""
    meanings = _remarks_on_numbers(results, remarks, role) if role.adverse else {}
    for row in np.flatnonzero(np.isnan(results.y) | (words != "")).tolist():
        if np.isfinite(results.y[row]):
            meanings.setdefault(row, _meaning_beside_number(words[row], role))
            continue
        cell_meaning = _meaning_without_number(words[row], role)
        if results.censoring[row]:  # The cell is a 0 that means "below the trigger".
            cell_meaning = _Meaning("0", -1)
        remark_meanings = []
        for remark in remarks:
            if not remark.texts[row]:
                continue
            meaning = _meaning_without_number(remark.texts[row], role)
            if not (meaning.is_unknown and remark.is_routine[row]):
                remark_meanings.append(meaning)
        meanings[row] = _most_cautious(cell_meaning, remark_meanings, role)
    return meanings


def _remarks_on_numbers(
    results: Results, remarks: list[_Remarks], role: Role
) -> dict[int, _Meaning]:
    """The meaning for each number whose remark calls it an estimate, or may say it was worse."""
    meanings: dict[int, _Meaning] = {}
    y, unit = results.y, unit_of(results.column)
    is_measured = np.isfinite(y) & (results.censoring == 0)
    for remark in remarks:
        texts = pd.Series(remark.texts)[is_measured & ~remark.is_denial]
        for text, rows in texts[texts != ""].groupby(texts).groups.items():
            phrase = read_phrase(text, role)
            if role.adverse > 0 and phrase.is_recognised and phrase.censorings == {1}:
                meanings |= dict.fromkeys(rows.tolist(), _Meaning(text, 1))
                continue
            if not (_may_say_worse(text, role) or _says_estimated(text)):
                # Ask only about the rows for which the remark gives a worse number. Once
                # multiplied by `role.adverse`, worse is always greater.
                amounts = [role.adverse * amount for amount in _results_in(text, role, unit)]
                worst_amount = max(amounts, default=-np.inf)
                rows = rows[worst_amount > (role.adverse + _REMARK_TOLERANCE) * y[rows]]
            meanings = dict.fromkeys(rows.tolist(), _Meaning(text, is_unknown=True)) | meanings
    return meanings


def _most_cautious(cell_meaning: _Meaning, remark_meanings: list[_Meaning], role: Role) -> _Meaning:
    """Choose between the meaning of a cell without a number and the meanings of its remarks."""
    meanings = [cell_meaning, *remark_meanings]
    if adverse_meanings := [each for each in meanings if each.censoring == role.adverse]:
        return adverse_meanings[0]
    unknown_meanings = [each for each in meanings if each.is_unknown]
    if cell_meaning.censoring is None and unknown_meanings:
        return unknown_meanings[0]
    # "Not measured" overrules "below the trigger": an instrument with a flat battery does not
    # trigger, however hard the ground shakes.
    for each in meanings:
        if read_phrase(each.words, role).says_not_measured:
            return _Meaning(each.words)
    return next((each for each in meanings if each.censoring), cell_meaning)


def _settle_words(
    meanings: dict[int, _Meaning], y: Floats, sheet: Sheet, role: Role
) -> tuple[dict[int, _Meaning], Bools, list[Finding]]:
    """Apply the user's decisions on words, and ask about each unknown phrase that has none.

    Returns the meanings, a mask of the rows that await a decision or that a decision leaves out,
    and the findings.
    """
    signs = (1, -1) if role.adverse > 0 else (-1, 1)  # The adverse end is offered first.
    rows_by_phrase: dict[tuple[str, bool], list[int]] = {}
    for row, meaning in meanings.items():
        if meaning.words:
            has_number = bool(np.isfinite(y[row]))
            rows_by_phrase.setdefault((meaning.words.casefold(), has_number), []).append(row)
    settled, findings = dict(meanings), []
    is_unknown_or_dropped = np.zeros(len(y), dtype=bool)
    for (_, has_number), rows in rows_by_phrase.items():
        words = meanings[rows[0]].words
        censoring_by_meaning: dict[str, int | None] = {
            role.ends[sign].label: sign for sign in signs
        }
        if has_number:
            censoring_by_meaning[A_REMARK] = 0
        censoring_by_meaning[NO_RESULT] = None
        ambiguity = Ambiguity("word", words, tuple(censoring_by_meaning), (NO_RESULT,))
        choices = ambiguity.meanings_for(sheet.decisions, sheet.decision_names_of(rows))
        for row, choice in zip(rows, choices, strict=True):
            if choice:
                settled[row] = _Meaning(words, censoring_by_meaning[choice])
            is_unknown_or_dropped[row] = choice == NO_RESULT or settled[row].is_unknown
        if not (unknown_rows := [row for row in rows if settled[row].is_unknown]):
            continue
        lines = sheet.table.lines[unknown_rows]
        preposition = "beside" if has_number else "in place of"
        text = f"'{words}' stands {preposition} the {role.label} on {name_lines(lines)}."
        if role.adverse:
            text += " What it means is not known, and a guess could make the answer unsafe."
            if re.search(r"\d", words):
                text += " If it holds a result, write each alone in its cell, on its own row."
            findings.append(ambiguity.ask(text, lines, sheet.decision_names_of(unknown_rows)))
        else:
            findings.append(caution(f"{text} Such rows are left out.", lines))
    return settled, is_unknown_or_dropped, findings


def _note_findings(results: Results, sheet: Sheet, role: Role) -> list[Finding]:
    """An open point for each note line that gives a new result, more adverse than the median."""
    y, findings = results.y[np.isfinite(results.y)], []
    if not len(y):
        return []
    for line, note in sheet.table.free_text.items():
        has_new_result = any(
            role.adverse * (amount - np.median(y)) > 0
            and not np.isclose(y, amount, rtol=_SAME_NUMBER_TOLERANCE).any()
            for amount in _results_in(note, role, unit_of(results.column))
        )
        ambiguity = Ambiguity("word", note, (ONLY_A_NOTE,))
        if has_new_result and not ambiguity.meaning(sheet.decisions):
            text = f"The note on line {line} may hold a result that no row has: '{note}'."
            findings.append(ambiguity.ask(f"{text} If it does, give it a row.", [line]))
    return findings
