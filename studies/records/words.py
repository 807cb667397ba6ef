"""What words in place of a result say, be they in its cell, in a remark or over a flag."""

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd

from studies.records.dates import is_time
from studies.records.headings import plain_words
from studies.records.layout import Layout, Role, mentions, without
from studies.records.roles import LIMITS, NOTES, PEOPLE, PREDICTED, heading_of
from studies.records.rules import Sheet
from studies.records.units import convert, find_unit, kind_of
from wrf.data.arrays import Bools
from wrf.tables.table import Column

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
