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

# Widths are counted in letters of the cells' size.
_A4_WIDTH, _PADDING = 98, 1.3
_LONGEST_UNWRAPPED_CELL, _LONGEST_WORD = 12, 26
_BOLD = 1.1
"""How much wider a heading's bold letters are."""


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
        return "prose" if self.longest_cell > _LONGEST_UNWRAPPED_CELL else "short"

    @property
    def longest_cell(self) -> int:
        return max(map(len, self.cells), default=0)

    def least_width(self, heading_scale: float = 1) -> float:
        """The narrowest that the column can be without breaking a word or a number."""
        by_style = {
            "unbroken": _LONGEST_UNWRAPPED_CELL,
            "prose": max(_LONGEST_UNWRAPPED_CELL, _longest_word(self.cells)),
        }
        cells = by_style.get(self.style, self.longest_cell)
        return max(cells, heading_scale * _longest_word([self.heading]))


def blocks_of(table: pd.DataFrame) -> list[list[Column]]:
    """The table in blocks that fit A4. A wider one would make a browser shrink the whole report."""
    columns = [
        Column(str(name), list(map(as_text, cells)), cells.dtype.kind in "iuf")
        for name, cells in table.items()
    ]
    return in_blocks(columns, _A4_WIDTH, lambda each: each.least_width(_BOLD) + _PADDING)


def lines_of(block: list[Column]) -> list[int]:
    """The lines that the heading and each row take on A4, as a browser would set the block."""
    least = [each.least_width(_BOLD) for each in block]
    wanted = [max(each.longest_cell, len(each.heading) * _BOLD) for each in block]
    lacking = [max(most - fewest, 0) for most, fewest in zip(wanted, least, strict=True)]
    spare = max(_A4_WIDTH - sum(least) - _PADDING * len(block), 0)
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
    """Split the columns into blocks no wider than `room`. Each begins with the first column."""
    blocks = [columns[:1]]
    for column in columns[1:]:
        if sum(map(width_of, [*blocks[-1], column])) > room and len(blocks[-1]) > 1:
            blocks.append(columns[:1])
        blocks[-1].append(column)
    return blocks


def _longest_word(texts: list[str]) -> int:
    return max((len(word) for text in texts for word in text.split()), default=0)
