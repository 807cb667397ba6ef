"""Rows of cells before any has a meaning, and the limits on their size."""

import re
from dataclasses import dataclass, field

from wrf.errors import InputError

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
