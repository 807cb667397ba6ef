"""A table's columns, set to fit a sheet of A4 or a terminal without breaking a word or a number."""

from __future__ import annotations

import math
import textwrap
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from wrf.text import as_text

if TYPE_CHECKING:
    import pandas as pd

_SHEET_LETTERS, _PADDING, _BOLD = 98, 1.3, 1.1
_LONGEST_LINE, _LONGEST_WORD = 12, 26


@dataclass(frozen=True)
class Column:
    heading: str
    cells: list[str]
    is_numeric: bool

    @property
    def style(self) -> str:
        """Its class in the style sheet, which says where a cell may be broken."""
        if self.is_numeric:
            return "number"
        if _longest_word(self.cells) > _LONGEST_WORD:
            return "unbroken"
        return "prose" if self.longest_cell > _LONGEST_LINE else "short"

    @property
    def longest_cell(self) -> int:
        return max(map(len, self.cells), default=0)

    def least_width(self, heading_scale: float = 1) -> float:
        """In letters of the cells' size."""
        by_style = {
            "unbroken": _LONGEST_LINE,
            "prose": max(_LONGEST_LINE, _longest_word(self.cells)),
        }
        cells = by_style.get(self.style, self.longest_cell)
        return max(cells, heading_scale * _longest_word([self.heading]))


def blocks_of(table: pd.DataFrame) -> list[list[Column]]:
    """For A4, where a table that is too wide would make a browser shrink the whole report."""
    columns = [
        Column(str(name), list(map(as_text, cells)), cells.dtype.kind in "iuf")
        for name, cells in table.items()
    ]
    return in_blocks(columns, _SHEET_LETTERS, lambda each: each.least_width(_BOLD) + _PADDING)


def lines_of(block: list[Column]) -> list[int]:
    """Of the heading and of each row on A4, where a browser shares the spare width by need."""
    least = [each.least_width(_BOLD) for each in block]
    wanted = [max(each.longest_cell, len(each.heading) * _BOLD) for each in block]
    lacking = [max(most - fewest, 0) for most, fewest in zip(wanted, least, strict=True)]
    spare = max(_SHEET_LETTERS - sum(least) - _PADDING * len(block), 0)
    share = min(spare / (sum(lacking) or 1), 1)
    widths = [math.ceil(own + share * lack) or 1 for own, lack in zip(least, lacking, strict=True)]
    wrapped = (
        [len(textwrap.wrap(text, width)) or 1 for text in (each.heading, *each.cells)]
        for each, width in zip(block, widths, strict=True)
    )
    return [max(row) for row in zip(*wrapped, strict=True)]


def in_blocks(
    columns: list[Column], room: float, width_of: Callable[[Column], float]
) -> list[list[Column]]:
    """As many blocks as it takes. Each begins with the first column."""
    blocks = [columns[:1]]
    for column in columns[1:]:
        if sum(map(width_of, [*blocks[-1], column])) > room and len(blocks[-1]) > 1:
            blocks.append(columns[:1])
        blocks[-1].append(column)
    return blocks


def _longest_word(texts: list[str]) -> int:
    return max((len(word) for text in texts for word in text.split()), default=0)
