"""A table with its header found, its numbers read, and every row tied to its line."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from wrf.errors import InputError
from wrf.tables.header import cell_text
from wrf.tables.numbers import ERRORS, MISSING, NO_NUMBER, UNSAVED_FORMULA
from wrf.typing import Bools, Floats, Ints

_MOST_LINES = 10
_MOST_QUOTED = 40


@dataclass(frozen=True)
class Column:
    name: str
    caption: str
    """What a second header row says of it: usually its unit."""
    cells: np.ndarray
    """As given, trimmed: text, or a float where a workbook holds one. Empty is `""`."""
    amounts: Floats
    """The number in each cell, whatever stands around it; NaN where there is none."""
    affixes: np.ndarray
    """What stands around each number, such as `<` or `kg`."""
    ambiguity: str = ""
    """Why the numbers cannot be trusted, if they cannot."""

    @classmethod
    def of_numbers(cls, name: str, numbers: Floats) -> Self:
        """A column that was worked out, and not read."""
        cells = np.where(np.isnan(numbers), "", numbers.astype(object))
        return cls(name, "", cells, numbers, np.full(len(numbers), "", dtype=object))

    @cached_property
    def numbers(self) -> Floats:
        return np.where(self.affixes == "", self.amounts, np.nan)

    @cached_property
    def distinct_affixes(self) -> frozenset[str]:
        """Those that any cell has. Most columns have none."""
        return frozenset(self.affixes.tolist()) - {""}

    @cached_property
    def text(self) -> np.ndarray:
        codes, distinct = pd.factorize(self.cells)
        return np.array([cell_text(cell) for cell in distinct], dtype=object)[codes]

    @cached_property
    def labels(self) -> np.ndarray:
        """The text, with NaN for `NA` and the like, and `7` for `7.0`."""
        codes, distinct = pd.factorize(self.text)
        whole = np.array([re.sub(r"^(\d+)\.0$", r"\1", text) for text in distinct], dtype=object)
        return np.where(self._says(MISSING), np.nan, whole[codes])

    @cached_property
    def empty(self) -> Bools:
        """Cells that say, in any of the usual ways, that there is no number."""
        return self._says(NO_NUMBER)

    @cached_property
    def failed(self) -> Bools:
        """Error cells, and formulas with no saved value."""
        return self._says(ERRORS)

    @cached_property
    def given(self) -> Bools:
        """Cells that were meant to give a value: all but the plainly empty ones."""
        return ~self.empty | self.failed

    def quote(self, row: int) -> str:
        """A cell for a message, in quotation marks, and cut short if it is long."""
        text = cell_text(self.cells[row])
        return f"'{text[:_MOST_QUOTED]}…'" if len(text) > _MOST_QUOTED else f"'{text}'"

    def why_no_number(self, row: int) -> str:
        """What a cell holds instead, as a reason that names the column."""
        cell = str(self.cells[row])
        if cell == UNSAVED_FORMULA:
            return f"{self.name}: a formula with no saved value; open the workbook and save it"
        if cell.casefold() in ERRORS:
            return f"{self.name}: the spreadsheet's error {cell}"
        return f"{self.name}: {self.quote(row)} is not a number"

    @property
    def is_numeric(self) -> bool:
        return bool(2 * np.isfinite(self.numbers).sum() > (~self.empty).sum())

    def take(self, rows: Ints) -> Self:
        return replace(
            self, cells=self.cells[rows], amounts=self.amounts[rows], affixes=self.affixes[rows]
        )

    def with_amounts(self, rows: Bools, amounts: Floats) -> Self:
        """With these in place of its own numbers, on those rows."""
        cells = np.where(rows, amounts.astype(object), self.cells)
        return replace(self, cells=cells, amounts=np.where(rows, amounts, self.amounts))

    def check(self) -> None:
        if self.ambiguity:
            raise InputError(self.ambiguity)

    def _says(self, words: frozenset[str]) -> Bools:
        says = np.isnan(self.amounts)
        codes, distinct = pd.factorize(self.cells[says])
        says[says] = np.array([str(cell).casefold() in words for cell in distinct], bool)[codes]
        return says


@dataclass(frozen=True)
class Table:
    name: str
    """The file's name, and the sheet's if there are several."""
    columns: dict[str, Column]
    lines: Ints
    skipped: dict[int, str] = field(default_factory=dict)
    """Line → why it is not a row: a total, a note or the header again."""
    broken: dict[int, str] = field(default_factory=dict)
    """Line → why that row's cells cannot be matched to the columns."""
    suspect: dict[int, str] = field(default_factory=dict)
    """Line → why that row may be no record, though it has the cells of one."""
    titles: tuple[str, ...] = ()
    """The cells above the header."""
    notes: tuple[str, ...] = ()
    """What else a user should know of how the file was read."""
    other_sheets: Callable[[], dict[str, "Table"]] = dict
    """Reads the tables on its workbook's other sheets, and gives them by their sheets' names."""
    free_text: dict[int, str] = field(default_factory=dict)
    """Line → the whole text of a skipped one that is a note."""
    comments: dict[int, str] = field(default_factory=dict)
    """Line → the comments on its cells, in a workbook."""

    def __len__(self) -> int:
        return len(self.lines)

    def take(self, rows: Ints) -> Self:
        columns = {name: column.take(rows) for name, column in self.columns.items()}
        return replace(self, columns=columns, lines=self.lines[rows])

    def with_column(self, column: Column, after: str | None = None) -> Self:
        """With the column in place of its namesake, or else `after` another, or else last."""
        names = list(self.columns)
        if column.name not in names:
            names.insert(names.index(after) + 1 if after else len(names), column.name)
        columns = self.columns | {column.name: column}
        return replace(self, columns={name: columns[name] for name in names})

    def name_lines(self, rows: Ints) -> str:
        """The rows' lines for a message, such as `lines 4, 9 and 12 more`."""
        lines = np.unique(self.lines[rows])
        if len(lines) == 1:
            return f"line {lines[0]}"
        shown = ", ".join(map(str, lines[:_MOST_LINES]))
        more = f" and {len(lines) - _MOST_LINES:,} more" if len(lines) > _MOST_LINES else ""
        return f"lines {shown}{more}"


# JOINED grid: Rows of cells before any has a meaning, and the limits on their size.

MAX_BYTES = 100_000_000
MAX_UNPACKED_BYTES = 400_000_000
MAX_ROWS = 500_000
MAX_COLUMNS = 500
MAX_CELLS = 10_000_000


@dataclass(frozen=True)
class Grid:
    """A text file or one sheet."""

    name: str
    rows: list[list[object]]
    lines: list[int]
    separator: str | None = None
    """None for a sheet."""
    hidden_lines: list[int] = field(default_factory=list)
    percent_lines: dict[int, list[int]] = field(default_factory=dict)
    """A column's position → the lines on which it shows a percentage."""
    notes: tuple[str, ...] = ()
    suffixes: dict[int, str] = field(default_factory=dict)
    """A column's position → what its format shows after every number, which may be a unit."""
    sheet: str | None = None
    """Its name in its workbook."""
    comments: dict[int, str] = field(default_factory=dict)
    """Line → the comments on its cells."""


class TooLargeError(InputError):
    """A file or a sheet is over a limit."""


def check_size(name: str, rows: int, columns: int, place: str = "") -> None:
    """Refuse a table that is too large. `place` names its farthest cell or line."""
    check_limit(name, rows, MAX_ROWS, "rows", place)
    check_limit(name, columns, MAX_COLUMNS, "columns", place)
    check_limit(name, rows * columns, MAX_CELLS, "cells", place)


def check_limit(name: str, count: int, most: int, what: str, place: str = "") -> None:
    """Refuse a count of `what` that is over `most`."""
    if count > most:
        where = f": it reaches to {place}" if place else ""
        raise TooLargeError(
            f"{name} is over the limit of {most:,} {what}{where}. Keep only what you need."
        )


# JOINED appearance: How Excel shows a sheet, which the values of its cells do not tell.

Place = tuple[int, int]
"""A cell's row and column, from 0."""

_LITERAL = re.compile(r'"[^"]*"|[\\_*].|\[[^\]]*\]')
_DIGITS = re.compile(r"[0#?][0#?,.]*|General")


@dataclass(frozen=True)
class Appearance:
    """The cells and rows that are shown otherwise than they are stored."""

    percentages: list[Place] = field(default_factory=list)
    affixes: dict[Place, tuple[str, str]] = field(default_factory=dict)
    """The sign that a cell's format shows before its number, and the text after it."""
    unsaved_formulas: list[Place] = field(default_factory=list)
    hidden_rows: list[int] = field(default_factory=list)
    errors: dict[Place, str] = field(default_factory=dict)
    """Error cells whose value does not say so."""
    merged: list[tuple[Place, Place]] = field(default_factory=list)
    """The first and the last cell of each merged range."""
    comments: dict[Place, str] = field(default_factory=dict)


def shows_percent(number_format: str) -> bool:
    """Whether the format shows 0.05 as 5%. A quoted sign only follows the number."""
    return "%" in _LITERAL.sub("", number_format)


def shown_affixes(number_format: str) -> tuple[str, str]:
    """What a format such as `">"0.0 "mm/s"` shows around a positive number, if it bears on it."""
    section = re.sub(r"\[[^\]<>=]*\]|[_*].", "", number_format).partition(";")[0]
    masked = _LITERAL.sub(lambda literal: " " * len(literal[0]), section)
    digits = _DIGITS.search(masked)
    if not digits or "[" in section or masked[digits.end() :].strip():
        return "", ""
    sides = section[: digits.start()], section[digits.end() :]
    before, after = (re.sub(r'["\\]', "", side).strip() for side in sides)
    return before if before in ("<", ">", "<=", ">=", "≤", "≥") else "", after
