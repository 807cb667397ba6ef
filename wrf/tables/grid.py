"""Rows of cells before any has a meaning, and the limits on their size."""

from dataclasses import dataclass, field

from wrf.errors import InputError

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
