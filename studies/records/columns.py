"""Reading one column: the words and the unit in its heading, and its cells as numbers or labels.

A *role* is a meaning that a column can have, such as the distance (see `layout.Role`).
"""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import TypeVar

import numpy as np
import pandas as pd

from studies.findings import folded
from studies.records import vocabulary
from studies.records.layout import Role
from studies.records.units import (
    LARGEST_MEASURE,
    convert,
    find_unit,
    is_unconvertible_unit,
    kind_of,
)
from studies.records.vocabulary import mentions, plain_words
from wrf.tables.table import Column, Table
from wrf.typing import Bools, Floats, Ints

Label = TypeVar("Label")

SIGNS = "<>≤≥="
"""The characters before a censored number, as in `<0.5` or `>=50`."""
MAX_LEVELS = 50
"""The most different values that a column of categories may have."""

_LARGEST_NUMBER = 1e30  # Random forests compute in 32-bit floats, which end near 3e38.
_MAX_HEADING_LENGTH = 200
_BRACKETS = re.compile(r"[(\[{]((?:[^()\[\]{}]|\([^()]*\))*)[)\]}]")
_SEPARATOR_AND_TAIL = re.compile(r"[\s_,/-]+(?=(.+))")
# The 8 is that of `lbs/8ms`: holes that fire within 8 ms count as one delay.
_MASS_PER_DELAY = re.compile(
    r"(?<![^\W_])(kgs?|lbs?|pounds)(?=[ _/]+(per[ _])?(delay|hole|8))", re.IGNORECASE
)
# Without brackets these are more often symbols or words than units, as in `PPV T` and `B/D`.
_AMBIGUOUS_UNITS = re.compile(r"[tgdhj']|day|tag|dia|in|mi|cy|oc|um|ms", re.IGNORECASE)
_DECIBELS = re.compile(r"(?<![^\W_])(V?dB|дБ|[Dd]e[cz]ibel)|分贝")
# Two units with a slash or `per` between them, as in `kg/m`.
_RATE = re.compile(r"[^\W\d_]+(?: ?/ ?|[ _]per[ _])[^\s,;\]_]+", re.IGNORECASE)
# A final :00 is allowed, since a spreadsheet turns a typed 1:4 into the time 01:04:00.
_RATIO = re.compile(r"(\d+(?:[.,]\d+)?) ?[:/：] ?(\d+(?:[.,]\d+)?)(?::00)?")


# Headings.


@dataclass(frozen=True)
class Heading:
    """A column's heading, taken apart."""

    words: str
    """The heading in lower case, without accents or punctuation. The unit is left out, unless it
    shows the column's meaning, as in `lbs/delay`."""
    stem: str
    """The `words` without those in brackets."""
    unit: str | None
    bracketed_text: str
    """If there is no `unit`, the caption or the last text in brackets: perhaps an unknown unit."""
    unconvertible_unit: str | None = None
    """A unit that is recognised but cannot be converted, such as `kg/m`."""

    def rank(self, role: Role) -> int | None:
        """How surely the heading names the role: 0 is surest, and None is not at all."""
        has_wrong_unit = self.unit and (role.text or (role.units and self.unit not in role.units))
        return None if has_wrong_unit else self.rank_by_words(role)

    def rank_by_words(self, role: Role) -> int | None:
        """The `rank` that the heading would have if its unit suited the role."""
        if mentions(self.words, role.unless):
            return None
        rank, without_brackets = role.rank(self.words), role.rank(self.stem)
        if rank is None and without_brackets is not None:
            # A match that needs the brackets removed ranks below every direct match.
            return len(role.names) + without_brackets
        return rank

    def names(self, *roles: Role) -> bool:
        """Whether the heading may name any of the roles."""
        return any(self.rank(role) is not None for role in roles)

    def surely_names(self, role: Role) -> bool:
        """Whether the heading matches one of the role's certain names, and so is no guess."""
        rank = self.rank(role)
        return rank is not None and not role.is_guess(rank)

    def mentions(self, *patterns: str) -> bool:
        return any(mentions(self.words, pattern) for pattern in patterns)


def heading_of(column: Column) -> Heading:
    return read_heading(column.name, column.caption)


@lru_cache(maxsize=4096)
def read_heading(name: str, caption: str = "") -> Heading:
    """Understand `PPV [mm/s]`, `ppv_mm_s`, `Max lbs/delay`, or a unit in a second header row."""
    name = unicodedata.normalize("NFKC", name[:_MAX_HEADING_LENGTH])
    unit, without_unit = _split_unit(name)
    if unit is None and caption:
        unit = _bracketed_unit(f"{name} ({caption})")[0] or read_heading(caption).unit
    if unit is None and _DECIBELS.search(f"{name} {caption}"):
        unit = "dB"
    words, stem = plain_words(without_unit), plain_words(_BRACKETS.sub(" ", without_unit))
    # A capital M beside a chemical's name is molarity, and not metres.
    if unit == "m" and "M" in re.split(r"[\W_]+", name) and mentions(words, vocabulary.MOLAR):
        return Heading(words, words, None, "", "M")
    if unit:
        return Heading(words, stem, unit, "")
    bracketed = [text for text in (*_BRACKETS.findall(name), caption) if len(text) > 1]
    last_bracketed = bracketed[-1] if bracketed else ""
    return Heading(words, stem, None, last_bracketed, _unconvertible_unit(name, bracketed))


def heading_in_unit(name: str, unit: str) -> str:
    """The heading with this unit added, and any other that `_split_unit` can remove taken out."""
    stated_unit, without_unit = _split_unit(name)
    if stated_unit:  # Remove the brackets that the unit has left empty.
        name = re.sub(r"\s*[(\[{]\W*[)\]}]", "", without_unit).strip(" _-")
    return f"{name} ({unit})"


def unit_of(column: Column) -> str | None:
    """The unit in the heading, or else the one that most cells carry."""
    if unit := heading_of(column).unit:
        return unit
    if not column.distinct_affixes:  # An affix is the text around a number, such as `<` or `kg`.
        return None
    counts = Counter(column.affixes[np.isfinite(column.amounts)])
    return find_unit(max(counts, key=counts.__getitem__, default="").lstrip(SIGNS))


def has_fitting_unit(column: Column, role: Role) -> bool:
    """Whether the unit in the heading or the cells, if there is one, is one of the role's."""
    if not role.units:
        return True
    if heading_of(column).unconvertible_unit and not role.ratios:
        return False
    return unit_of(column) in (None, *role.units)


def _split_unit(name: str) -> tuple[str | None, str]:
    """The unit in a heading, and the rest. It stays in `Solids %`, `lbs/delay` and a bare `kg`."""
    unit, without_unit = _bracketed_unit(name)
    return (unit, without_unit) if unit else _unbracketed_unit(name)


def _bracketed_unit(name: str) -> tuple[str | None, str]:
    names_a_duration = mentions(plain_words(_BRACKETS.sub(" ", name)), vocabulary.PERIOD)
    for bracket in reversed(list(_BRACKETS.finditer(name))):
        for part in (bracket[1], *re.split(r"[,;]|^(?:in|en) ", bracket[1])):
            # `Distance (D)` and `PPV (T)` give a symbol, where `Age (d)` gives a unit.
            is_symbol = part.strip() in set("TGDHJdhj") and not names_a_duration
            if (unit := find_unit(part)) and not is_symbol:
                return unit, name.replace(bracket[0], bracket[0].replace(part, ""))
    return None, name


def _unbracketed_unit(name: str) -> tuple[str | None, str]:
    if "%" in name:
        return "%", name
    if len(name) > 1 and not _AMBIGUOUS_UNITS.fullmatch(name) and find_unit(name):
        return find_unit(name), name
    # In `lbs/delay` the unit also tells the column's meaning, so it stays among the words.
    if mass := _MASS_PER_DELAY.search(name):
        return find_unit(mass[1]), name
    name = vocabulary.CAMEL_CASE_GAP.sub(" ", name)
    for gap in _SEPARATOR_AND_TAIL.finditer(name):
        head, tail = name[: gap.start()], gap[1]
        unit = find_unit(tail) or find_unit(re.sub(r"[_ -](per[_ ])?", "/", tail))
        names_a_duration = mentions(plain_words(head), vocabulary.PERIOD)
        is_symbol = _AMBIGUOUS_UNITS.fullmatch(tail) and not names_a_duration
        is_divisor = head.lower().endswith("per") or (gap[0] == "/" and read_heading(head).unit)
        is_age = unit in ("days", "hours", "weeks") and head[-1:].isdigit()  # as in `UCS 28 days`
        if unit and not (is_symbol or is_divisor or is_age):
            return unit, re.sub(r"[\s_](in|en)$", "", head)
    return None, name


def _unconvertible_unit(name: str, bracketed_texts: list[str]) -> str | None:
    """A unit in the heading that is recognised but cannot be converted, such as `kg/m`."""
    # A slash between single letters, as in `T/m`, makes a ratio of symbols and not a unit.
    rates = [rate for rate in _RATE.findall(name) if len(rate) > len("T/m")]
    for text in (*bracketed_texts, *rates):
        if is_unconvertible_unit(text):
            return text
    per_amount = re.search(rf"\b{vocabulary.PER_AMOUNT}\b", plain_words(name))
    return per_amount[0] if per_amount else None


# Cells as numbers.


def quantities(column: Column, role: Role | None = None, unit: str | None = None) -> Floats:
    """The numbers in the column's unit, with `12 ft` converted; NaN where there is none.

    `unit` is the one to assume if the column states none. `role` may allow ratios such as `1:4`.
    """
    values, unit = column.numbers.copy(), unit_of(column) or unit
    for affix in column.distinct_affixes:
        cell_unit = find_unit(affix)
        if unit and cell_unit and kind_of(cell_unit) == kind_of(unit):
            rows = column.affixes == affix
            values[rows] = convert(column.amounts[rows], cell_unit, unit)
    if role and role.ratios:
        is_unread = np.isnan(values)
        values[is_unread] = [ratio(text) for text in column.text[is_unread]]
    return values


def with_quantities(column: Column, rows: Bools, values: Floats) -> Column:
    """The column with `values`, which are in the column's unit, on the `rows`."""
    # If only the cells state the unit, the new cells must state it too.
    affix = "" if heading_of(column).unit else unit_of(column) or ""
    return column.with_amounts(rows, values, affix)


def ratio(text: str) -> float:
    """The value of a ratio such as `1:4` or `1/4`, which are 0.25. NaN for any other text."""
    if not (match := _RATIO.fullmatch(text)):
        return np.nan
    numerator, denominator = (float(part.replace(",", ".")) for part in match.groups())
    return numerator / denominator if denominator else np.nan


def without_signs(column: Column) -> Column:
    """The column with `<0.5 mm/s` taken as `0.5 mm/s`."""
    if not column.distinct_affixes:
        return column
    codes, affixes = pd.factorize(column.affixes)
    unsigned = np.array([affix.lstrip(SIGNS) for affix in affixes], dtype=object)
    return replace(column, affixes=unsigned[codes])


def faults(column: Column, values: Floats, role: Role) -> dict[int, str]:
    """Row → why its value is missing, or impossible for the role."""
    reasons = {
        row: column.why_no_number(row) if column.has_entry[row] else f"no {column.name}"
        for row in np.flatnonzero(np.isnan(values)).tolist()
    }
    return reasons | impossible_values(column, values, role)


def impossible_values(column: Column, values: Floats, role: Role | None) -> dict[int, str]:
    """Row → why its number cannot be true."""
    largest = LARGEST_MEASURE if role and role.units else _LARGEST_NUMBER
    reasons = {
        row: f"{column.name}: {values[row]:.3g} is too large to be a measurement"
        for row in np.flatnonzero(np.abs(values) > largest).tolist()
    }
    if role and not role.signed:
        rows = np.flatnonzero(values <= 0 if role.positive else values < 0)
        reasons |= {row: f"{column.name} cannot be {column.text[row]}" for row in rows.tolist()}
    return reasons


# Cells as labels.


def labels(column: Column) -> np.ndarray:
    """The text, with each label in its commonest spelling; NaN where a cell is empty."""
    codes, distinct = pd.factorize(column.labels)
    keys = [label_key(label) for label in distinct]
    commonest: dict[str, str] = {}
    counts = np.bincount(codes[codes >= 0])
    for code in np.lexsort([distinct.astype(str), -counts]):  # commonest first, then alphabetical
        commonest.setdefault(keys[code], distinct[code])
    return np.array([*(commonest[key] for key in keys), np.nan], dtype=object)[codes]


def respell(texts: Iterable[Label], known_labels: Iterable[str]) -> list[Label | str]:
    """Each text as it is spelt in `known_labels`, or unchanged if it is not among them."""
    spellings = {label_key(label): label for label in known_labels}
    return [spellings.get(label_key(str(label)), label) for label in texts]


def label_key(label: str) -> str:
    """Equal for labels that differ only in case, spacing or a final full stop."""
    return folded(label).rstrip(". ")


def cell_values(column: Column) -> np.ndarray:
    """The column's quantities, or its labels if it is text."""
    return quantities(column) if holds_numbers(column) else labels(column)


# What kind of cells a column holds.


def holds_numbers(column: Column, role: Role | None = None, share: float = 0.5) -> bool:
    """Whether more than `share` of the cells that are not empty are numbers."""
    return bool(np.isfinite(quantities(column, role)).sum() > share * (~column.is_empty).sum())


def holds_signs(column: Column) -> bool:
    """Whether the column has only signs such as `<`, which belong to a neighbour's numbers."""
    if column.is_numeric:
        return False
    cells = set(column.text[~column.is_empty])
    return bool(cells) and not any(cell.strip(SIGNS) for cell in cells)


def is_category(column: Column) -> bool:
    """Whether the column is text with a few values that recur, such as a rock type."""
    values = pd.Series(labels(column)).dropna()
    return not holds_numbers(column) and values.nunique() <= min(MAX_LEVELS, len(values) / 2)


def is_flag(column: Column) -> bool:
    """Whether the column has no unit, and no filled cell other than a yes or a no, such as 0."""
    answers, yes_or_no = pd.unique(column.text[~column.is_empty]), vocabulary.YES + vocabulary.NO
    return not heading_of(column).unit and all(text.casefold() in yes_or_no for text in answers)


# Numbering rows that are alike.


def factorize_rows(columns: Sequence[np.ndarray]) -> Ints:
    """Number the rows from 0 as they appear, so that rows equal in every column share a number."""
    row_codes = np.zeros(len(columns[0]), dtype=int)
    for column in columns:
        codes, distinct = pd.factorize(column)
        row_codes = pd.factorize(row_codes * (len(distinct) + 1) + codes)[0]
    return row_codes


def factorize_by(table: Table, names: Iterable[str]) -> Ints:
    """`factorize_rows` for the values of the named columns. With no names, every row gets 0."""
    columns = [cell_values(table.columns[name]) for name in names]
    return factorize_rows([np.zeros(len(table)), *columns])


def factorize_names(names: np.ndarray) -> Ints:
    """Number the rows so that `B-07` and `b7` are equal. Unnamed rows get distinct negatives."""
    codes, distinct = pd.factorize(names)
    key_codes = pd.factorize(np.array([_name_key(name) for name in distinct], dtype=object))[0]
    row_codes = np.r_[key_codes, -1][codes]
    return np.where(row_codes < 0, -1 - np.arange(len(names)), row_codes)


def changes_within(cells: np.ndarray, groups: np.ndarray) -> bool:
    """Whether the cells differ within any group."""
    return count_codes(factorize_rows([groups, cells])) > len(pd.unique(groups))


def number_runs(codes: np.ndarray) -> Ints:
    """For each row, the number of its run of consecutive rows with the same code, from 0."""
    return np.r_[0, np.cumsum(codes[1:] != codes[:-1])]


def count_codes(codes: Ints) -> int:
    """How many different codes there are, if they run from 0 as those of `factorize_rows` do."""
    return int(codes.max()) + 1


def _name_key(name: str) -> str:
    """A key that ignores a name's case, punctuation and leading zeros."""
    parts = re.findall(r"\d+|[^\d\s_#./-]+", name.casefold())
    return " ".join(part.lstrip("0") or "0" for part in parts)
