"""The target's cells: numbers, bounds such as `<2`, and words in place of a result.

One rule serves every field. A known word may put a result at the adverse end of the range. It may
put one at the other end, or leave it out, only if every word of it is known. The rest is asked.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
import pandas as pd

from studies.findings import Ambiguity, Finding, caution, detail, name_lines, quoted
from studies.records.columns import SIGNS, heading_of, holds_signs, impossible, quantities, unit_of
from studies.records.dates import is_time
from studies.records.layout import Layout, Role
from studies.records.sheet import Fault, Results, Sheet
from studies.records.units import convert, find_unit, kind_of
from studies.records.vocabulary import (
    LIMITS,
    NOTES,
    PEOPLE,
    PREDICTED,
    mentions,
    plain_words,
    without,
)
from wrf.errors import InputError
from wrf.tables.numbers import MARKED
from wrf.tables.table import Column, Table
from wrf.typing import Bools, Floats, Ints

# JOINED words: What words in place of a result say, be they in its cell, in a remark or over a flag.

_NOT = r"not|no|non|never|t|without|sin|nicht|pas|nao|keine?"
_NO_RESULT = (
    r"(not|no|never|un) ?(yet )?(tested|test|monitored|monitor(ing)?|measured|deployed|installed"
    r"|set up|sampled|sample|cast|due|available|data|result)|lost|missing|missed|pending|awaiting"
    r"|planned|scheduled|cancell?ed|postponed|not (yet )?fired"
    r"|to be tested|tb[acd]|(still )?curing|false trigger|(battery (flat|dead)|(flat|dead) battery)"
    r"|perdid[oa]|pendiente|no ensayad[oa]|non teste|nicht (gemessen|gepruft)|未测"
)
_FILLER = (
    r"the|a|an|was|were|is|it|did|didn|has|had|been|and|too|to|of|all|cylinders?|specimens?|cubes?"
    r"|samples?|results?|reading|monitor|seismograph|instrument|geophone|unit|level|trigger"
    r"|threshold|detection|lo[dq]|recorded"
)
_ABOUT = r"est|estimated?|approx\w*|about|ca|circa|aprox\w*|env|peak|max|[a-flrtvxyz]"
# These three only propose a remark, which is then asked about.
_THE_RESULT = (
    r"true|actual|real|peak|reading|value|result|ppv|strength|ucs|range|scale|geophone|sensor"
    r"|instrument|seismograph|channel"
)
_BEYOND = {
    1: r"higher|greater|larger|more than|at least|minimum|lower bound|beyond|out of|outside|above"
    r"|full|maxed|pegged|topped|capped|truncated|cut off|under ?(read|stat|report)\w*",
    -1: r"lower|weaker|less than|at most|upper bound|over ?(read|stat|report)\w*",
}
_A_SETTING = r"trigger\w*|alert|alarm|target|design|specs?|specified|range"
_AMOUNT = re.compile(r"(?<![\w.,])(\d+(?:[.,]\d+)?) ?([^\s\d,;()]+)")
_YES = ("yes", "y", "true", "x", "✓", "✔", "si", "sí", "sim", "oui", "ja", "да", "是", "1")
_NO = ("no", "n", "false", "não", "nao", "non", "nein", "нет", "否", "0")


@dataclass(frozen=True)
class Sense:
    """What the word lists make of a text."""

    sides: frozenset[int]
    """The ends of the range that it names: −1 for below, and +1 for above."""
    no_result: bool
    """It says that nothing was measured."""
    is_known: bool
    """None of its words is left over."""


def sense_of(text: str, role: Role) -> Sense:
    """`too soft` names an end of the range, and `not crumbled, cylinder lost` names none."""
    signs = {-1: "<≤", 1: ">≥"}
    sides = {side for side in signs if any(sign in text for sign in signs[side])}
    no_result, is_known = False, bool(sides or plain_words(text)) and "?" not in text
    for words in map(plain_words, re.split(r"[,;:()]", text)):
        for side, end in role.ends.items():
            if end.words:
                words = without(words, rf"({_NOT}) (been |too )?({end.words})")
            if mentions(words, end.words):
                sides.add(side)
                words = without(words, end.words)
        no_result |= mentions(words, _NO_RESULT)
        is_known &= not without(without(words, _NO_RESULT), _FILLER)
    # Words that only fill a sentence, such as `trigger`, say nothing when they stand alone.
    says_something = bool(sides) or no_result or mentions(plain_words(text), _NOT)
    return Sense(frozenset(sides), no_result, is_known and says_something)


def doubts_the_number(text: str, role: Role) -> bool:
    """Whether a phrase may say that the true result lay beyond the number that it stands by."""
    words = plain_words(text)
    if role.adverse > 0 and 1 in sense_of(re.sub("[<>≤≥]", " ", text), role).sides:
        return True
    beyond = _BEYOND.get(role.adverse, "")
    is_about_it = mentions(words, _THE_RESULT) and not mentions(words, LIMITS)
    has_sign = (">" if role.adverse > 0 else "<") in text
    return bool(beyond) and is_about_it and (mentions(words, beyond) or has_sign)


def results_mentioned(text: str, role: Role, unit: str | None) -> list[float]:
    """The amounts in a text that may be results, as in `re-read as 18.4 mm/s`, in the `unit`."""
    if not unit or mentions(plain_words(text), f"{LIMITS}|{PREDICTED}|{_A_SETTING}"):
        return []
    return [
        convert(number, written, unit)
        for number, written in amounts_in(text, unit)
        if written in role.units
        if written not in ("m/s", "Pa") or unit == written  # the wind's speed, or a yield stress
    ]


def amounts_in(text: str, unit: str) -> list[tuple[float, str]]:
    """Each number in a text that has this kind of unit, with its own. A comma is a decimal one."""
    amounts = [(number, find_unit(word.rstrip("."))) for number, word in _AMOUNT.findall(text)]
    return [
        (float(number.replace(",", ".")), written)
        for number, written in amounts
        if written and kind_of(written) == kind_of(unit)
    ]


def only_marks_a_number(text: str) -> bool:
    """Whether it is a footnote's letter, a direction, or a word such as `approx`."""
    return bool(re.fullmatch(_ABOUT, plain_words(text)))


@dataclass(frozen=True)
class Remarks:
    """A column of remarks or of flags."""

    texts: np.ndarray
    """A flag's is its heading, as in `Crumbled` and `not Crumbled`. Empty is `""`."""
    is_routine: Bools
    """It does not tell why a result is missing: most measured rows have the same text, or the
    sheet is a plan, with no result at all."""
    is_denial: Bools
    """It is a flag that says no."""


def find_remarks(sheet: Sheet, target: Column, measured: Bools, layout: Layout) -> list[Remarks]:
    """The columns that may say what became of a result, whatever their language."""
    found = []
    if comments := sheet.table.comments:
        texts = np.array([comments.get(line, "") for line in sheet.table.lines], dtype=object)
        never = np.zeros(len(texts), dtype=bool)
        found.append(Remarks(texts, never | target.empty.all(), never))
    for name, column in sheet.table.columns.items():
        if name in (target.name, sheet.group, *sheet.roles.values()) or column.empty.all():
            continue
        if is_flag(column):
            texts = _flags(column)
        elif _holds_remarks(column, measured, layout):
            texts = np.where(column.empty, "", column.text)
        else:
            continue
        counts = pd.Series(texts[measured]).value_counts()
        is_routine = pd.Series(texts).isin(counts.index[2 * counts > measured.sum()]).to_numpy()
        is_denial = (texts != column.text) & pd.Series(texts).str.startswith("not ").to_numpy(bool)
        found.append(Remarks(texts, is_routine | target.empty.all(), is_denial))
    return found


def is_flag(column: Column) -> bool:
    """Whether it holds nothing but yes and no."""
    answers = pd.unique(column.text[~column.empty])
    return not heading_of(column).unit and all(text.casefold() in _YES + _NO for text in answers)


def _flags(column: Column) -> np.ndarray:
    codes, distinct = pd.factorize(np.where(column.empty, "", column.text))
    answers = [text.casefold() for text in distinct]
    name = column.name.rstrip("? ")
    said = dict.fromkeys(_YES, name) | dict.fromkeys(_NO, f"not {name}") | {"": ""}
    return np.array([said[answer] for answer in answers], dtype=object)[codes]


def _holds_remarks(column: Column, measured: Bools, layout: Layout) -> bool:
    """By its heading, or as words of which the measured rows mostly have none, or all the same."""
    words = heading_of(column).words
    if mentions(words, NOTES):
        return not mentions(words, PEOPLE)
    if column.is_numeric or mentions(words, f"{PEOPLE}|type|tipo"):
        return False
    if mentions(words, layout.quantities):
        return False
    texts = pd.Series(np.where(column.empty, "", column.text))
    if not measured.any() or texts[~measured].str.fullmatch(r"\S*\d\S*").any() or is_time(column):
        return False
    shares = texts[measured].value_counts(normalize=True)
    return bool(shares.get("", 0) >= 0.5 or shares.max() >= 0.8)


# JOINED results: The target's cells: numbers, bounds such as `<2`, and words in place of a result.
#
# One rule serves every field. A known word may put a result at the adverse end of the range. It may
# put one at the other end, or leave it out, only if every word of it is known. The rest is asked.

NO_RESULT, A_REMARK = "no result", "a remark on the number"
NO_RECORD = "only a note"
_ROUNDING = 0.05
_PLACEHOLDERS = (9999, 99999, 999999)
_BELOW, _ABOVE = ("<", "≤"), (">", "≥")
# A number among words, but not that of a code such as B21. Three digits after a comma may be
# thousands or decimals, so such a number is not taken either.
_AMONG_WORDS = re.compile(r"([^\d.,-]*(?:\. )?)(?<![\w.])(\d+(?:\.\d+|,\d\d?)?)(?![.,])(\D*)")


@dataclass(frozen=True)
class Target:
    """A column of results, understood."""

    results: Results
    reasons: dict[int, str]
    """Row → why it has no result."""
    doubtful: Bools
    """Those of them that may hide one: they are open, or were left out by a decision."""
    findings: list[Finding]


@dataclass(frozen=True)
class _Said:
    """What the words of one row come to."""

    words: str = ""
    side: int | None = None
    """0 if the number stands as it is; None if there is no result."""
    is_unknown: bool = False


def read_target(column: Column, sheet: Sheet, layout: Layout) -> Target:
    """The results in a column of records, or of a file that is checked."""
    role = layout.target
    column.check()
    column = _with_signs(column, sheet.table)
    y, censoring, words = _read_cells(column, role)
    for row in np.flatnonzero(_are_codes(y, censoring, sheet, layout)).tolist():
        y[row], words[row] = np.nan, f"{y[row]:g}"
    remarks = find_remarks(sheet, column, np.isfinite(y) & (y != 0), layout)
    said = _remarks_on_numbers(Results(column, y, censoring), remarks, role)
    said = _what_rows_say(said, y, censoring, words, remarks, role)
    said, doubtful, findings = _settle_words(said, y, sheet, role)
    findings += _on_notes(Results(column, y, censoring), sheet, role)
    reasons, cells = {}, column.cells.copy()
    for row, each in said.items():
        censoring[row] = each.side or 0
        if each.side is None:
            y[row], reasons[row] = np.nan, _why_none(column, row, each)
        elif each.side and cells[row] == "":
            cells[row] = each.words
    # A column that the user chose may be some other quantity, which may well be negative.
    is_other = not role.positive and heading_of(column).rank(role) is None
    untrue = impossible(column, y, replace(role, signed=True, units=()) if is_other else role)
    faults = {row: Fault("that cannot be true", why) for row, why in untrue.items()}
    settled = settle_faults(faults, sheet, role)
    y[list(untrue)], censoring[list(untrue)], doubtful[list(untrue)] = np.nan, 0, True
    marked = pd.Series(column.text).str.contains(MARKED).to_numpy() & np.isfinite(y)
    if len(lines := sheet.table.lines[marked]):
        text = f"A marked result, such as {column.quote(marked.argmax())}, is used as its number"
        findings.append(detail(f"{text}: {name_lines(lines)}.", lines))
    results = Results(replace(column, cells=cells), y, censoring)
    return Target(results, reasons | untrue, doubtful, findings + settled.findings)


def _with_signs(column: Column, table: Table) -> Column:
    """The column with the signs, such as `<`, that stand in a column beside it."""
    for left, right in pairwise(table.columns.values()):
        other = left if right is column else right
        if (left is column or right is column) and holds_signs(other):
            signs = np.where(other.empty | (other.text == "="), "", other.text)
            return replace(column, affixes=signs + column.affixes)
    return column


def _read_cells(column: Column, role: Role) -> tuple[Floats, Ints, np.ndarray]:
    """Each cell's number, the sign before it, and the words that are yet to be understood."""
    codes, affixes = pd.factorize(column.affixes)
    bare = np.array([affix.lstrip(SIGNS) for affix in affixes], dtype=object)[codes]
    y = quantities(replace(column, affixes=bare))
    censoring = np.where(np.isfinite(y), _signs_before(column), 0)
    words = np.full(len(y), "", dtype=object)
    for row in np.flatnonzero(np.isnan(y) & (column.cells != "")).tolist():
        text = column.text[row]
        if np.isfinite(column.amounts[row]) and bare[row]:
            y[row], words[row] = column.amounts[row], column.affixes[row]
        elif not column.failed[row] and (among := _AMONG_WORDS.fullmatch(text)):
            before, number, after = among.groups()
            y[row], words[row] = float(number.replace(",", ".")), f"{before} {after}".strip()
        elif column.given[row] or text == "?" or sense_of(text, role).sides:
            words[row] = text
    if role.floor.zero:
        is_zero = (y == 0) & (words == "")
        censoring[is_zero], y[is_zero] = -1, np.nan
    return y, censoring, words


def _are_codes(y: Floats, censoring: Ints, sheet: Sheet, layout: Layout) -> Bools:
    """Numbers that stand for words: 9999, or a 0 in a group whose other results are sound."""
    role, is_nines = layout.target, np.isin(y, _PLACEHOLDERS) & (censoring == 0)
    others = y[(y > 0) & ~is_nines]
    if role.positive or not role.adverse or not len(others):
        return is_nines & role.positive
    codes = is_nines & (y > 2 * others.max())
    stages = [r.name for r in layout.roles if r.within_group and r.name in sheet.roles]
    stage = quantities(sheet.column(stages[0])) if stages else np.zeros(len(y))
    names = np.array(sheet.names_of(range(len(y))), dtype=object)
    is_sound = y >= np.quantile(others, 0.25)
    for row in np.flatnonzero((y == 0) & (censoring == 0)).tolist():
        codes[row] = (is_sound & (names == names[row]) & (stage <= stage[row])).any()
    return codes


def _remarks_on_numbers(results: Results, remarks: list[Remarks], role: Role) -> dict[int, _Said]:
    """For each number whose remark says that it is only a bound, or may say that it is too mild."""
    said: dict[int, _Said] = {}
    y, unit = results.y, unit_of(results.column)
    for each in remarks if role.adverse else ():
        texts = pd.Series(each.texts)[np.isfinite(y) & (results.censoring == 0) & ~each.is_denial]
        for text, rows in texts[texts != ""].groupby(texts).groups.items():
            sense = sense_of(text, role)
            if role.adverse > 0 and sense.is_known and sense.sides == {1}:
                said |= dict.fromkeys(rows.tolist(), _Said(text, 1))
                continue
            if not doubts_the_number(text, role):
                worst = max(
                    (role.adverse * n for n in results_mentioned(text, role, unit)), default=-np.inf
                )
                rows = rows[worst > role.adverse * y[rows] + _ROUNDING * y[rows]]
            said = dict.fromkeys(rows.tolist(), _Said(text, is_unknown=True)) | said
    return said


def _on_notes(results: Results, sheet: Sheet, role: Role) -> list[Finding]:
    """An open point for each line of free text with a result that no row has, unless it is mild."""
    y, findings = results.y[np.isfinite(results.y)], []
    for line, note in sheet.table.free_text.items() if len(y) else ():
        is_lost = any(
            role.adverse * (amount - np.median(y)) > 0 and not np.isclose(y, amount, 1e-3).any()
            for amount in results_mentioned(note, role, unit_of(results.column))
        )
        doubt = Ambiguity("word", note, (NO_RECORD,))
        if is_lost and not doubt.meaning(sheet.decisions):
            text = f"The note on line {line} may hold a result that no row has: '{note}'."
            findings.append(doubt.ask(f"{text} If it does, give it a row.", [line]))
    return findings


def _what_rows_say(
    on_numbers: dict[int, _Said],
    y: Floats,
    censoring: Ints,
    words: np.ndarray,
    remarks: list[Remarks],
    role: Role,
) -> dict[int, _Said]:
    """For each row that has no plain number, or has a remark that bears on its number."""
    said = dict(on_numbers)
    for row in np.flatnonzero(np.isnan(y) | (words != "")).tolist():
        if np.isfinite(y[row]):
            said.setdefault(row, _beside_a_number(words[row], role))
            continue
        beside = {each.texts[row]: each.is_routine[row] for each in remarks if each.texts[row]}
        own = _Said("0", -1) if censoring[row] else _in_place_of_one(words[row], role)
        said[row] = _with_remarks(own, beside, role)
    return said


def _beside_a_number(words: str, role: Role) -> _Said:
    sense = sense_of(words, role)
    is_signed = any(sign in words for sign in (*_BELOW, *_ABOVE))
    if role.adverse > 0 and (1 in sense.sides or words == "+"):
        return _Said(words, 1)
    if is_signed and len(sense.sides) == 1 and sense.is_known:
        return _Said(words, min(sense.sides))
    if (sense.is_known and sense.sides) or only_marks_a_number(words):
        return _Said(words, 0)
    return _Said(words, is_unknown=True)


def _in_place_of_one(words: str, role: Role) -> _Said:
    sense = sense_of(words, role)
    if role.adverse in sense.sides:
        return _Said(words, role.adverse)
    if words and (not sense.is_known or len(sense.sides) > 1):
        return _Said(words, is_unknown=True)
    return _Said(words, None if sense.no_result else min(sense.sides, default=None))


def _with_remarks(own: _Said, remarks: dict[str, bool], role: Role) -> _Said:
    """The most cautious of what the cell and its remarks say. Each remark may be routine."""
    others = [_in_place_of_one(text, role) for text in remarks]
    others = [each for each in others if not (each.is_unknown and remarks[each.words])]
    if own.is_unknown and not any(each.side == role.adverse for each in others):
        return own
    ranked = [each for each in (own, *others) if each.side == role.adverse]
    if own.side is None:
        ranked += [each for each in others if each.is_unknown]
    # An instrument with a flat battery does not trigger, however hard the ground shakes.
    ranked += [_Said(e.words) for e in (own, *others) if sense_of(e.words, role).no_result]
    ranked += [each for each in (own, *others) if each.side]
    return ranked[0] if ranked else own


def _settle_words(
    said: dict[int, _Said], y: Floats, sheet: Sheet, role: Role
) -> tuple[dict[int, _Said], Bools, list[Finding]]:
    """Apply the user's decisions, and ask about each unknown word that has none."""
    ends = sorted(role.ends, key=lambda side: side != role.adverse)
    sides: dict[str, int | None] = {role.ends[side].label: side for side in ends}
    by_words: dict[tuple[str, bool], list[int]] = {}
    for row, each in said.items():
        if each.words:
            by_words.setdefault((each.words.casefold(), bool(np.isfinite(y[row]))), []).append(row)
    settled, doubtful, findings = dict(said), np.zeros(len(y), dtype=bool), []
    for (_, has_number), rows in by_words.items():
        words = said[rows[0]].words
        meanings = sides | ({A_REMARK: 0} if has_number else {}) | {NO_RESULT: None}
        doubt = Ambiguity("word", words, tuple(meanings), (NO_RESULT,))
        meant = doubt.meanings_for(sheet.decisions, sheet.covers_of(rows))
        for row, meaning in zip(rows, meant, strict=True):
            if meaning:
                settled[row] = _Said(words, meanings[meaning])
            doubtful[row] = meaning == NO_RESULT or settled[row].is_unknown
        if unknown := [row for row in rows if settled[row].is_unknown]:
            lines, place = sheet.table.lines[unknown], "beside" if has_number else "in place of"
            text = f"'{words}' stands {place} the {role.label} on {name_lines(lines)}"
            if role.adverse:
                text += ". What it means is not known, and a guess could make the answer unsafe."
                if re.search(r"\d", words):
                    text += " If it holds a result, write each alone in its cell, on its own row."
                findings.append(doubt.ask(text, lines, sheet.covers_of(unknown)))
            else:
                findings.append(caution(f"{text}. Such rows are left out.", lines))
    return settled, doubtful, findings


def _why_none(column: Column, row: int, said: _Said) -> str:
    if column.numbers[row] in (0, *_PLACEHOLDERS):
        return f"{column.name} is {column.numbers[row]:g}, a placeholder for no reading"
    if column.given[row]:
        return column.why_no_number(row)
    return f"no {column.name}: '{said.words}'" if said.words else f"no {column.name}"


def with_censoring_limits(
    results: Results, floors: Floats | None, role: Role, table: Table
) -> tuple[Results, list[Finding]]:
    """Give a level to each bound that is only a word, and say which."""
    y, findings = results.y.copy(), []
    measured = pd.Series(y[results.censoring == 0])
    tops = y[(results.censoring > 0) & np.isfinite(y)]
    stated = {-1: floors, 1: np.full(len(y), tops.min()) if len(tops) else None}
    implied = {-1: ("smallest", measured.min()), 1: ("largest", measured.max())}
    unit = unit_of(results.column)
    for sign, end in role.ends.items():
        rows = results.censoring == sign
        if not rows.any():
            continue
        if (levels := stated[sign]) is not None:
            y = np.where(rows & np.isnan(y), levels, y)
        unknown = rows & np.isnan(y)
        extreme, level = implied[sign]
        y[unknown] = level
        side = "below" if sign < 0 else "above"
        text = (
            f"Results {end.label}: {rows.sum():,}, on {table.name_lines(np.flatnonzero(rows))}. "
            f"Each counts as lying {side} {_span(y[rows], unit)}."
        )
        if unknown.any():
            word = results.column.text[unknown][0]
            text += f" The sheet gives no level for '{word}', so the {extreme} measured is used."
        findings.append(detail(text, table.lines[rows]))
    return replace(results, y=y), findings


def largest_component(table: Table, names: list[str], role: Role) -> Column:
    """A target column made of the largest component in each row."""
    columns = [table.columns[name] for name in names]
    for column in columns:
        column.check()
    units = {unit_of(column) for column in columns}
    if len(units) > 1:
        raise InputError(f"{quoted(names)} differ in unit. Choose one with --target.")
    sizes = np.abs([column.amounts for column in columns])
    signs = np.array([_signs(column, role) for column in columns])
    # A word for "over" outranks any number, as does one that we do not know, which is then asked
    # about. A word for "under" outranks only an empty cell.
    unread = np.array([column.given for column in columns]) & (signs == 0)
    wordy = np.select([(signs > 0) | unread, signs < 0], [np.inf, -1], -2)
    largest = np.lexsort((-signs, -np.where(np.isnan(sizes), wordy, sizes)), axis=0)[0]
    affixes = np.choose(largest, [column.affixes for column in columns])
    # If any component went over the range, the largest may have been larger still.
    over = (signs > 0).any(axis=0)
    affixes[over] = [">" + affix.lstrip(SIGNS) for affix in affixes[over]]
    unit = units.pop()
    return Column(
        f"Largest component ({unit})" if unit else "Largest component",
        "",
        np.choose(largest, [column.cells for column in columns]),
        np.choose(largest, list(sizes)),
        affixes,
    )


def _signs(column: Column, role: Role) -> Ints:
    """−1 for each cell that says the result lay below something, and +1 for above."""
    signs = _signs_before(column)
    for row in np.flatnonzero(np.isnan(column.amounts) & (column.cells != "")).tolist():
        signs[row] = _in_place_of_one(column.text[row], role).side or 0
    return signs


def _signs_before(column: Column) -> Ints:
    codes, affixes = pd.factorize(column.affixes)
    signs = [affix.startswith(_ABOVE) - affix.startswith(_BELOW) for affix in affixes]
    return np.array(signs, dtype=int)[codes]


def _span(levels: Floats, unit: str | None) -> str:
    low, high = levels.min(), levels.max()
    span = f"{low:g}" if low == high else f"its own level, from {low:g} to {high:g}"
    return f"{span} {unit}" if unit else span


LEFT_OUT, AS_WRITTEN = "left out", "right as written"


@dataclass(frozen=True)
class Settled:
    """What becomes of rows with a fault."""

    left_out: dict[int, str]
    """Row → why it is not used, be that settled or not."""
    findings: list[Finding]


def settle_faults(faults: Mapping[int, Fault], sheet: Sheet, target: Role) -> Settled:
    """One open point for each kind of fault, until the user has spoken for each of its groups."""
    left_out: dict[int, str] = {}
    findings = []
    for kind in dict.fromkeys(fault.kind for fault in faults.values()):
        rows = np.array([row for row in sorted(faults) if faults[row].kind == kind])
        ways = (LEFT_OUT, AS_WRITTEN) if faults[rows[0]].may_be_true else (LEFT_OUT,)
        doubt = Ambiguity("rows", f"{target.label} {kind}", ways, ways)
        said = np.array(doubt.meanings_for(sheet.decisions, sheet.covers_of(rows)), dtype=object)
        left_out |= {row: faults[row].reason for row in rows[said != AS_WRITTEN].tolist()}
        if len(unsettled := rows[pd.isna(said)]):
            lines = sheet.table.lines[unsettled]
            first = faults[unsettled[0]]
            text = f"There is a result {kind} on {name_lines(lines)} ({first.reason})."
            if target.adverse:
                either = "Using it, or leaving it out," if first.may_be_true else "Leaving it out"
                text += f" {either} could make the answer unsafe."
                findings.append(doubt.ask(text, lines, sheet.covers_of(unsettled)))
            else:
                findings.append(caution(f"{text} Such rows are left out.", lines))
        if len(lines := sheet.table.lines[rows[said == LEFT_OUT]]):
            text = f"As settled, a result {kind} is left out on {name_lines(lines)}."
            findings.append(detail(text, lines))
    return Settled(left_out, findings)
