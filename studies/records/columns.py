"""What a column's heading says: its words and its unit."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import pairwise
from typing import TypeVar

import numpy as np
import pandas as pd

from studies.findings import Ambiguity, Decisions
from studies.records.layout import Role
from studies.records.units import LARGEST_MEASURE, convert, find_unit, is_other_unit, kind_of
from studies.records.vocabulary import _CAMEL, mentions, plain_words
from wrf.errors import InputError
from wrf.tables.table import Column, Table
from wrf.typing import Floats, Ints

# JOINED headings: What a column's heading says: its words and its unit.

_BRACKETS = re.compile(r"[(\[{]((?:[^()\[\]{}]|\([^()]*\))*)[)\]}]")
_GAP = re.compile(r"[\s_,/-]+(?=(.+))")
_MASS_PER = re.compile(r"(?<![^\W_])(kgs?|lbs?|pounds)(?=[ _/]+(per[ _])?(delay|hole|8))", re.I)
# Without brackets these are more often symbols or words, as in `PPV T` and `B/D`.
_SYMBOLS = {"t", "g", "d", "day", "tag", "h", "j", "in", "mi", "cy", "oc", "um", "dia", "'", "ms"}
_DECIBELS = re.compile(r"(?<![^\W_])(V?dB|дБ|[Dd]e[cz]ibel)|分贝")
_RATE = re.compile(r"[^\W\d_]+(?: ?/ ?|[ _]per[ _])[^\s,;\]_]+", re.IGNORECASE)
_PER_LENGTH = r"(per|por|pro|par) (m|ml|meter|metre|metro|ft|foot|t|ton|tonne|m3)"
_MOLAR = r"molar\w*|naoh|koh|hcl|conc|concentration|solution|activator"
_LONGEST = 200
_PERIOD = r"age|time|period|curing|cure|edad|idade|^t$|龄期"


@dataclass(frozen=True)
class Heading:
    words: str
    """Everything but the unit, in plain words."""
    stem: str
    """The same, without what is in brackets."""
    unit: str | None
    aside: str
    """The last thing in brackets, if no unit is known: it may be a unit that we do not know."""
    other_unit: str | None = None
    """A unit that we know only as being none of ours, such as `kg/m`."""

    def rank(self, role: Role) -> int | None:
        """How surely the heading names the role: 0 is surest, None is not at all."""
        is_unfit = self.unit and (role.text or (role.units and self.unit not in role.units))
        return None if is_unfit else self.rank_by_words(role)

    def rank_by_words(self, role: Role) -> int | None:
        """The same, whatever the unit."""
        if mentions(self.words, role.unless):
            return None
        rank, without_brackets = role.rank(self.words), role.rank(self.stem)
        if rank is None and without_brackets is not None:
            return len(role.names) + without_brackets
        return rank


@lru_cache(maxsize=4096)
def read_heading(name: str, caption: str = "") -> Heading:
    """Understand `PPV [mm/s]`, `ppv_mm_s`, `Max lbs/delay`, or a unit in the row below."""
    name = unicodedata.normalize("NFKC", name[:_LONGEST])
    unit, rest = _bracketed_unit(name)
    if unit is None:
        unit, rest = _unbracketed_unit(name)
    if unit is None and caption:
        unit = _bracketed_unit(f"{name} ({caption})")[0] or read_heading(caption).unit
    if unit is None and _DECIBELS.search(f"{name} {caption}"):
        unit = "dB"
    if unit == "m" and "M" in re.split(r"[\W_]+", name) and mentions(plain_words(name), _MOLAR):
        return Heading(plain_words(rest), plain_words(rest), None, "", "M")
    asides = [text for text in (*_BRACKETS.findall(name), caption) if len(text) > 1 and not unit]
    stem = plain_words(_BRACKETS.sub(" ", rest))
    other = None if unit else _other_unit(name, asides)
    return Heading(plain_words(rest), stem, unit, asides[-1] if asides else "", other)


def _other_unit(name: str, asides: list[str]) -> str | None:
    # Between single letters, as in `T/m`, the stroke is a ratio's.
    rates = [rate for rate in _RATE.findall(name) if len(rate) > 3]
    if written := next(filter(is_other_unit, [*asides, *rates]), None):
        return written
    per = re.search(rf"\b{_PER_LENGTH}\b", plain_words(name))
    return per[0] if per else None


def heading_in_unit(name: str, unit: str) -> str:
    """The heading with this unit, in place of any that it states."""
    stated, rest = _bracketed_unit(name)
    if stated is None:
        stated, rest = _unbracketed_unit(name)
    bare = re.sub(r"\s*[(\[{]\W*[)\]}]", "", rest).strip(" _-") if stated else name
    return f"{bare} ({unit})"


def _bracketed_unit(name: str) -> tuple[str | None, str]:
    """The unit, and the name without it."""
    is_period = mentions(plain_words(_BRACKETS.sub(" ", name)), _PERIOD)
    for bracket in reversed(list(_BRACKETS.finditer(name))):
        for part in (bracket[1], *re.split(r"[,;]|^(?:in|en) ", bracket[1])):
            # `Distance (D)` and `PPV (T)` give a symbol, where `Age (d)` gives a unit.
            is_symbol = part.strip() in set("TGDHJdhj") and not is_period
            if (unit := find_unit(part)) and not is_symbol:
                return unit, name.replace(bracket[0], bracket[0].replace(part, ""))
    return None, name


def _unbracketed_unit(name: str) -> tuple[str | None, str]:
    if "%" in name:
        return "%", name
    if len(name) > 1 and name.casefold() not in _SYMBOLS and find_unit(name):
        return find_unit(name), name
    # Here the unit is also what tells the column's meaning, so it stays among the words.
    if mass := _MASS_PER.search(name):
        return find_unit(mass[1]), name
    name = _CAMEL.sub(" ", name)
    for gap in _GAP.finditer(name):
        head, tail = name[: gap.start()], gap[1]
        unit = find_unit(tail) or find_unit(re.sub(r"[_ -](per[_ ])?", "/", tail))
        is_symbol = tail.casefold() in _SYMBOLS and not mentions(plain_words(head), _PERIOD)
        is_divisor = head.lower().endswith("per") or (gap[0] == "/" and read_heading(head).unit)
        is_age = unit in ("days", "hours", "weeks") and head[-1:].isdigit()  # as in `UCS 28 days`
        if unit and not (is_symbol or is_divisor or is_age):
            return unit, re.sub(r"[\s_](in|en)$", "", head)
    return None, name


# JOINED values: A column's cells as quantities in one unit, or as labels.

Label = TypeVar("Label")

SIGNS = "<>≤≥="
ANOTHER_PLACE = "another place"
"""What a name means that is nobody else's, and so stays as it is."""
_LARGEST = 1e30  # a forest works in 32 bits
_UNIT_WORDS = {"unit", "units", "uom", "unidad", "unidades", "unite", "einheit"}
# A spreadsheet turns a typed 1:4 into the time 01:04:00.
_RATIO = re.compile(r"(\d+(?:[.,]\d+)?) ?[:/：] ?(\d+(?:[.,]\d+)?)(?::00)?")


def unit_of(column: Column) -> str | None:
    """The unit in the heading, or else the one that most cells carry."""
    if unit := read_heading(column.name, column.caption).unit:
        return unit
    if not column.distinct_affixes:
        return None
    counts = Counter(column.affixes[np.isfinite(column.amounts)])
    return find_unit(max(counts, key=counts.__getitem__, default="").lstrip(SIGNS))


def quantities(column: Column, role: Role | None = None, unit: str | None = None) -> Floats:
    """The numbers in the column's unit, with `12 ft` converted; NaN where there is none.

    `unit` is the one to assume if the column states none.
    """
    values, unit = column.numbers.copy(), unit_of(column) or unit
    for affix in column.distinct_affixes:
        written = find_unit(affix)
        if unit and written and kind_of(written) == kind_of(unit):
            rows = column.affixes == affix
            values[rows] = convert(column.amounts[rows], written, unit)
    if role and role.ratios:
        unread = np.isnan(values)
        values[unread] = [ratio(text) for text in column.text[unread]]
    return values


def ratio(text: str) -> float:
    """`1:4` is 0.25; anything else is NaN."""
    match = _RATIO.fullmatch(text)
    top, bottom = (float(part.replace(",", ".")) for part in match.groups()) if match else (0, 0)
    return top / bottom if bottom else np.nan


def holds_numbers(column: Column, role: Role | None = None, share: float = 0.5) -> bool:
    """Whether more than `share` of the cells that say anything are numbers."""
    return bool(np.isfinite(quantities(column, role)).sum() > share * (~column.empty).sum())


def holds_results(column: Column, role: Role) -> bool:
    """Whether any cell is a number or, for a target, a bound such as `<0.5` or `No trigger`."""
    if holds_numbers(column, role, share=0):
        return True
    if not role.floor.words:
        return False
    texts = set(column.text[column.given])
    return any(
        re.match(r"[<>≤≥]=? ?[\d.]", text) or mentions(plain_words(text), role.floor.words)
        for text in texts
    )


def with_settled_names(table: Table, name: str, decisions: Decisions) -> Table:
    """The table with each of the column's names that the user says is another's made that one."""
    meant = {_spelling(each.subject): each for each in decisions.on("name")}
    if not meant:
        return table
    column = table.columns[name]
    codes, texts = pd.factorize(column.text)
    names = list(texts)
    for place, text in enumerate(texts):
        if decision := meant.get(_spelling(text)):
            rivals = tuple(each.means for each in decisions.on("name", decision.subject))
            meaning = Ambiguity("name", decision.subject, rivals).meaning(decisions) or text
            names[place] = text if _spelling(meaning) == ANOTHER_PLACE else meaning
    return table.with_column(replace(column, cells=np.array(names, dtype=object)[codes]))


def content(column: Column) -> np.ndarray:
    """The column's quantities, or its labels if it is text."""
    return quantities(column) if holds_numbers(column) else labels(column)


def labels(column: Column) -> np.ndarray:
    """The text, with spellings that differ in case, spacing or a last stop made the commonest."""
    codes, distinct = pd.factorize(column.labels)
    keys = [_spelling(label) for label in distinct]
    commonest: dict[str, str] = {}
    for code in np.lexsort([distinct.astype(str), -np.bincount(codes[codes >= 0])]):
        commonest.setdefault(keys[code], distinct[code])
    return np.array([*(commonest[key] for key in keys), np.nan], dtype=object)[codes]


def respell(given: Iterable[Label], known: Iterable[str]) -> list[Label | str]:
    """Each label in its known spelling, if it has one."""
    spellings = {_spelling(label): label for label in known}
    return [spellings.get(_spelling(str(label)), label) for label in given]


def _spelling(label: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", label).casefold().rstrip(".").split())


def holds_signs(column: Column) -> bool:
    """Whether it holds nothing but signs such as `<`, which belong to a neighbour's numbers."""
    if column.is_numeric:
        return False
    cells = set(column.text[~column.empty])
    return bool(cells) and not any(cell.strip(SIGNS) for cell in cells)


def with_settled_units(table: Table, decisions: Decisions) -> Table:
    """A column whose unit the user has given gets it in its heading, where every reader sees it."""
    columns, notes = {}, []
    for name, column in table.columns.items():
        said = {find_unit(each.means): each.means for each in decisions.on("column", name)}
        meanings = tuple(means for unit, means in said.items() if unit)
        unit = find_unit(Ambiguity("column", name, meanings).meaning(decisions) or "")
        if unit and unit != (stated := unit_of(column)):
            column = replace(column, name=heading_in_unit(name, unit))
            if column.name in table.columns:
                raise InputError(f"'{name}' cannot be in {unit}, beside '{column.name}'.")
            if stated:
                notes.append(f"As settled, '{name}' is read in {unit}, and not in {stated}.")
        columns[column.name] = column
    return replace(table, columns=columns, notes=(*table.notes, *notes))


def with_unit_columns(table: Table) -> Table:
    """Give the units in a column such as `PPV unit` to the numbers that they belong to."""
    columns = dict(table.columns)
    for name, column in columns.items():
        headed, shown = read_heading(name).unit, find_unit(column.caption)
        if headed and shown and headed != shown and kind_of(headed) == kind_of(shown):
            raise InputError(
                f"'{name}' of {table.name} is headed as {headed}, but its numbers are shown in "
                f"{shown}. Correct the heading, or the format of its cells."
            )
    for left, column in pairwise(table.columns.values()):
        words = read_heading(column.name).words.split()
        if not _UNIT_WORDS & set(words) or not all(map(find_unit, set(column.text[~column.empty]))):
            continue
        units = np.where(column.empty, "", column.text)
        subject = [word for word in words if word not in _UNIT_WORDS]
        named = (c for c in columns.values() if read_heading(c.name).words.split() == subject)
        owner = next(named, left)
        columns[owner.name] = replace(
            owner, affixes=np.where(owner.affixes == "", units, owner.affixes)
        )
        del columns[column.name]
    return replace(table, columns=columns)


def faults(column: Column, values: Floats, role: Role) -> dict[int, str]:
    """Row → why its value cannot serve in the role."""
    found = {
        row: column.why_no_number(row) if column.given[row] else f"no {column.name}"
        for row in np.flatnonzero(np.isnan(values)).tolist()
    }
    return found | impossible(column, values, role)


def impossible(column: Column, values: Floats, role: Role | None) -> dict[int, str]:
    """Row → why its number cannot be true."""
    largest = LARGEST_MEASURE if role and role.units else _LARGEST
    found = {
        row: f"{column.name}: {values[row]:.3g} is too large to be a measurement"
        for row in np.flatnonzero(np.abs(values) > largest).tolist()
    }
    if role and not role.signed:
        rows = np.flatnonzero(values <= 0 if role.positive else values < 0)
        found |= {row: f"{column.name} cannot be {column.text[row]}" for row in rows.tolist()}
    return found


def has_fitting_unit(column: Column, role: Role) -> bool:
    """Whether the unit in the heading or the cells, if there is one, is one of the role's."""
    if not role.units:
        return True
    if heading_of(column).other_unit and not role.ratios:
        return False
    return unit_of(column) in (None, *role.units)


def heading_of(column: Column) -> Heading:
    return read_heading(column.name, column.caption)


def factorize_rows(columns: Sequence[np.ndarray]) -> Ints:
    """Number the rows as they appear, so that those equal in every column share a number."""
    numbers = np.zeros(len(columns[0]), dtype=int)
    for column in columns:
        codes, distinct = pd.factorize(column)
        numbers = pd.factorize(numbers * (len(distinct) + 1) + codes)[0]
    return numbers


def factorize_names(names: np.ndarray) -> Ints:
    """Number the rows so that `B-07` and `b7` share a number. A row with no name shares none."""
    codes, distinct = pd.factorize(names)
    spellings = pd.factorize(np.array([_name_key(name) for name in distinct], dtype=object))[0]
    codes = np.r_[spellings, -1][codes]
    return np.where(codes < 0, -1 - np.arange(len(codes)), codes)


def _name_key(name: str) -> str:
    """The same for `B-07` and `b7`."""
    parts = re.findall(r"\d+|[^\d\s_#./-]+", name.casefold())
    return " ".join(part.lstrip("0") or "0" for part in parts)


def number_runs(codes: Ints) -> Ints:
    """Number the stretches of neighbouring rows that have the same code."""
    return np.r_[0, np.cumsum(codes[1:] != codes[:-1])]
