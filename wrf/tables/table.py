"""The two forms of a sheet, and the limits on its size.

A `Grid` is the raw cells. A `Table` has its header found, its numbers read, and every row tied to
its line in the file.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from wrf.errors import InputError
from wrf.tables.numbers import (
    ERROR_TEXTS,
    MISSING_TEXTS,
    NO_NUMBER_TEXTS,
    UNSAVED_FORMULA,
    cell_text,
)
from wrf.typing import Bools, Floats, Ints

MAX_BYTES = 100_000_000
MAX_UNPACKED_BYTES = 400_000_000
MAX_ROWS = 500_000
MAX_COLUMNS = 500
MAX_CELLS = 10_000_000
_DITTO_MARKS = frozenset(
    {*'"“”„″〃', "''", "’’", '-"-', "ditto", "ditto.", "dito", "idem", "-do-", "同上"}
    | {"as above", "same as above"}
)
_MAX_LINES_LISTED = 10
_MAX_QUOTE_LENGTH = 40  # characters


@dataclass(frozen=True)
class Grid:
    """The cells of a text file, or of one sheet of a workbook."""

    name: str
    """The file's name, and the sheet's if there are several."""
    rows: list[list[object]]
    lines: list[int]
    """Each row's line in the file, from 1."""
    separator: str | None = None
    """None for a workbook."""
    hidden_lines: list[int] = field(default_factory=list)
    """The lines of a workbook's hidden rows."""
    notes: tuple[str, ...] = ()
    """Messages for the user on how the file was read."""
    suffixes: dict[int, str] = field(default_factory=dict)
    """A column's position → what its format shows after its numbers, such as % or a unit."""
    sheet: str | None = None
    """The sheet's name in its workbook."""
    comments: dict[int, str] = field(default_factory=dict)
    """Line → the comments on its cells."""


@dataclass(frozen=True)
class Column:
    """One column's cells, both as text and as numbers."""

    name: str
    caption: str
    """Usually its unit: from the last of several header rows, or else from its number format."""
    cells: np.ndarray
    """Each cell's trimmed text, or a float if it is not stored as text. An empty cell is `""`."""
    amounts: Floats
    """The number in each cell, with or without an affix; NaN where there is none."""
    affixes: np.ndarray
    """The text around each number, such as `<` or `kg`."""
    ambiguity: str = ""
    """The error message that `check` raises if a number's decimal mark is unclear; or empty."""

    @classmethod
    def of_numbers(cls, name: str, numbers: Floats) -> Self:
        """A column of computed numbers, which the file does not have."""
        cells = np.where(np.isnan(numbers), "", numbers.astype(object))
        return cls(name, "", cells, numbers, np.full(len(numbers), "", dtype=object))

    @cached_property
    def numbers(self) -> Floats:
        """The amounts that have no affix, and NaN for the other cells."""
        return np.where(self.affixes == "", self.amounts, np.nan)

    @cached_property
    def distinct_affixes(self) -> frozenset[str]:
        """The affixes that occur. Most columns have none."""
        return frozenset(self.affixes.tolist()) - {""}

    @cached_property
    def text(self) -> np.ndarray:
        """Each cell's text, or its number to at most 15 significant digits."""
        codes, distinct = pd.factorize(self.cells)
        return np.array([cell_text(cell) for cell in distinct], dtype=object)[codes]

    @cached_property
    def labels(self) -> np.ndarray:
        """The cells as categories: `text`, with NaN for `NA` and the like, and `7` for `7.0`."""
        codes, distinct = pd.factorize(self.text)
        without_point_zero = np.array(
            [re.sub(r"^(\d+)\.0$", r"\1", text) for text in distinct], dtype=object
        )
        return np.where(self._is_one_of(MISSING_TEXTS), np.nan, without_point_zero[codes])

    @cached_property
    def is_empty(self) -> Bools:
        """A mask of the cells that are blank, are errors, or hold a text such as `n/a` or `nil`."""
        return self._is_one_of(NO_NUMBER_TEXTS)

    @cached_property
    def is_error(self) -> Bools:
        """A mask of the error cells, such as `#DIV/0!`, and the formulas with no saved value."""
        return self._is_one_of(ERROR_TEXTS)

    @cached_property
    def has_entry(self) -> Bools:
        """A mask of the cells that were meant to hold a value. That includes the error cells."""
        return ~self.is_empty | self.is_error

    def quote(self, row: int) -> str:
        """A cell for a message, in quotation marks, and cut short if it is long."""
        text = cell_text(self.cells[row])
        return f"'{text[:_MAX_QUOTE_LENGTH]}…'" if len(text) > _MAX_QUOTE_LENGTH else f"'{text}'"

    def why_no_number(self, row: int) -> str:
        """Why the row's cell gives no number, in words that name the column."""
        cell = str(self.cells[row])
        if cell == UNSAVED_FORMULA:
            return f"{self.name}: a formula with no saved value; open the workbook and save it"
        if cell.casefold() in ERROR_TEXTS:
            return f"{self.name}: the spreadsheet's error {cell}"
        return f"{self.name}: {self.quote(row)} is not a number"

    @property
    def is_numeric(self) -> bool:
        """Whether most of the cells that are not empty are bare numbers."""
        return bool(2 * np.isfinite(self.numbers).sum() > (~self.is_empty).sum())

    def take(self, rows: Ints) -> Self:
        """The column with only the rows at these indices."""
        return replace(
            self, cells=self.cells[rows], amounts=self.amounts[rows], affixes=self.affixes[rows]
        )

    def with_dittos_resolved(self) -> Self:
        """The column with each ditto mark replaced by the cell above it."""
        own_rows = np.where(self._is_one_of(_DITTO_MARKS), 0, np.arange(len(self.cells)))
        return self.take(np.maximum.accumulate(own_rows))

    def with_amounts(self, is_replaced: Bools, amounts: Floats, affixes: np.ndarray | str) -> Self:
        """The column with these `amounts` and `affixes` in the rows where `is_replaced`.

        The cells of those rows become the bare amounts.
        """
        return replace(
            self,
            cells=np.where(is_replaced, amounts.astype(object), self.cells),
            amounts=np.where(is_replaced, amounts, self.amounts),
            affixes=np.where(is_replaced, affixes, self.affixes),
        )

    def check(self) -> None:
        """Raise an InputError if the decimal mark of a number is unclear."""
        if self.ambiguity:
            raise InputError(self.ambiguity)

    def _is_one_of(self, words: frozenset[str]) -> Bools:
        is_match = np.zeros(len(self.cells), dtype=bool)
        rows = np.flatnonzero(np.isnan(self.amounts))
        codes, distinct = pd.factorize(self.cells[rows])
        is_match[rows] = np.array([str(cell).casefold() in words for cell in distinct])[codes]
        return is_match


@dataclass(frozen=True)
class Table:
    """The columns of a sheet, and which of its lines are not records (rows of data)."""

    name: str
    """The file's name, and the sheet's if there are several."""
    columns: dict[str, Column]
    lines: Ints
    """Each row's line in the file, from 1."""
    skipped: dict[int, str] = field(default_factory=dict)
    """Line → why the line was left out: a summary, a note, a comment or the header again."""
    broken: dict[int, str] = field(default_factory=dict)
    """Line → why that row's cells cannot be matched to the columns. The row is still here."""
    suspect: dict[int, str] = field(default_factory=dict)
    """Line → why a row that is filled like a record may be a comment or a total. It too is here."""
    titles: tuple[str, ...] = ()
    """The text of the filled cells above the header."""
    notes: tuple[str, ...] = ()
    """Messages for the user on how the file was read."""
    other_sheets: Callable[[], dict[str, "Table"]] = dict
    """Reads the workbook's other sheets, and returns sheet name → table."""
    free_text: dict[int, str] = field(default_factory=dict)
    """Line → the text of a skipped line that has only one filled cell, as a note does."""
    comments: dict[int, str] = field(default_factory=dict)
    """Line → the comments on its cells, in a workbook."""

    def __len__(self) -> int:
        return len(self.lines)

    def take(self, rows: Ints) -> Self:
        columns = {name: column.take(rows) for name, column in self.columns.items()}
        return replace(self, columns=columns, lines=self.lines[rows])

    def with_dittos_resolved(self) -> Self:
        columns = {name: column.with_dittos_resolved() for name, column in self.columns.items()}
        return replace(self, columns=columns)

    def with_column(self, column: Column, after: str | None = None) -> Self:
        """Replace the column of this name, or else add it `after` another column or at the end."""
        names = list(self.columns)
        if column.name not in names:
            names.insert(names.index(after) + 1 if after else len(names), column.name)
        columns = self.columns | {column.name: column}
        return replace(self, columns={name: columns[name] for name in names})

    def name_lines(self, rows: Ints) -> str:
        """A phrase that lists the rows' line numbers, such as `lines 4, 9 and 12 more`."""
        lines = np.unique(self.lines[rows])
        if len(lines) == 1:
            return f"line {lines[0]}"
        listed = ", ".join(map(str, lines[:_MAX_LINES_LISTED]))
        unlisted_count = len(lines) - _MAX_LINES_LISTED
        return f"lines {listed}" + (f" and {unlisted_count:,} more" if unlisted_count > 0 else "")


class TooLargeError(InputError):
    """A file or a sheet is over a limit."""


def check_size(name: str, row_count: int, column_count: int, extent: str = "") -> None:
    """Refuse a table that is too large. `extent` describes its farthest cell or line."""
    check_limit(name, row_count, MAX_ROWS, "rows", extent)
    check_limit(name, column_count, MAX_COLUMNS, "columns", extent)
    check_limit(name, row_count * column_count, MAX_CELLS, "cells", extent)


def check_limit(name: str, count: int, limit: int, noun: str, extent: str = "") -> None:
    """Refuse a count of `noun` that is over `limit`."""
    if count > limit:
        extent_clause = f": it reaches to {extent}" if extent else ""
        raise TooLargeError(
            f"{name} is over the limit of {limit:,} {noun}{extent_clause}. Keep only what you need."
        )
