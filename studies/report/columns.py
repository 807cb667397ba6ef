"""Lays out a table's columns to fit A4 or a terminal, without breaking a word or a number."""

from __future__ import annotations

import math
import textwrap
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from wrf.text import as_text

if TYPE_CHECKING:
    import pandas as pd

# Widths are counted in characters of the cells' font.
_A4_WIDTH = 98
_PADDING = 1.3
"""The space between two columns."""
_LONGEST_UNWRAPPED_CELL = 12
_LONGEST_WORD = 26
"""A longer word, such as a path, may be broken anywhere."""
_BOLD_WIDTH_RATIO = 1.1
"""How much wider a heading's bold letters are."""


@dataclass(frozen=True)
class Column:
    heading: str
    cells: list[str]
    is_numeric: bool

    @property
    def style(self) -> str:
        """The column's CSS class, which says where a cell may be broken.

        "prose" breaks between words, "long-word" breaks anywhere, and "number" and "short" never
        break.
        """
        if self.is_numeric:
            return "number"
        if _longest_word(self.cells) > _LONGEST_WORD:
            return "long-word"
        return "prose" if self.longest_cell > _LONGEST_UNWRAPPED_CELL else "short"

    @property
    def longest_cell(self) -> int:
        return max(map(len, self.cells), default=0)

    def least_width(self, heading_scale: float = 1) -> float:
        """The narrowest that the column can be without breaking a word or a number."""
        width = self.longest_cell
        if self.style == "long-word":
            width = _LONGEST_UNWRAPPED_CELL
        elif self.style == "prose":
            width = max(_LONGEST_UNWRAPPED_CELL, _longest_word(self.cells))
        return max(width, heading_scale * _longest_word([self.heading]))


def blocks_of(table: pd.DataFrame) -> list[list[Column]]:
    """The table in blocks that fit A4. A wider table makes a browser shrink every page."""
    columns = [
        Column(str(name), list(map(as_text, cells)), cells.dtype.kind in "iuf")
        for name, cells in table.items()
    ]
    return in_blocks(columns, _A4_WIDTH, lambda c: c.least_width(_BOLD_WIDTH_RATIO) + _PADDING)


def lines_of(block: list[Column]) -> list[int]:
    """The number of lines that the heading and each row take on A4, as a browser wraps them."""
    least = [each.least_width(_BOLD_WIDTH_RATIO) for each in block]
    unwrapped = [max(each.longest_cell, len(each.heading) * _BOLD_WIDTH_RATIO) for each in block]
    # A browser gives each column the same share of the extra width that it would need not to wrap.
    spare = max(_A4_WIDTH - sum(least) - _PADDING * len(block), 0)
    share = min(spare / (sum(unwrapped) - sum(least) or 1), 1)
    lines = []
    for column, low, high in zip(block, least, unwrapped, strict=True):
        width = math.ceil(low + share * (high - low)) or 1
        texts = [column.heading, *column.cells]
        lines.append([len(textwrap.wrap(text, width)) or 1 for text in texts])
    return [max(row) for row in zip(*lines, strict=True)]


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
