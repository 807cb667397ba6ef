"""Lays out a table's columns to fit A4 or a terminal, breaking no number or ordinary word."""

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
"""A column of text wraps if it has a longer cell, but never to less than this width."""
_LONGEST_UNBROKEN_WORD = 26
"""A longer word, such as a path, may be broken anywhere."""
_BOLD_WIDTH_RATIO = 1.1
"""How much wider a heading's bold letters are."""


@dataclass(frozen=True)
class Column:
    heading: str
    cells: list[str]
    is_numeric: bool

    @property
    def css_class(self) -> str:
        """The class that tells a browser where a cell may be broken.

        "prose" breaks between words, "long-word" breaks anywhere, and "number" and "short" never
        break.
        """
        if self.is_numeric:
            return "number"
        if _longest_word_length(self.cells) > _LONGEST_UNBROKEN_WORD:
            return "long-word"
        return "prose" if self.longest_cell_length > _LONGEST_UNWRAPPED_CELL else "short"

    @property
    def longest_cell_length(self) -> int:
        return max(map(len, self.cells), default=0)

    def least_width(self, heading_scale: float = 1) -> float:
        """The narrowest that the column may be, if its cells break as `css_class` allows.

        `heading_scale` is how much wider the heading's letters are than the cells'.
        """
        width = self.longest_cell_length
        if self.css_class == "long-word":
            width = _LONGEST_UNWRAPPED_CELL
        elif self.css_class == "prose":
            width = max(_LONGEST_UNWRAPPED_CELL, _longest_word_length(self.cells))
        return max(width, heading_scale * _longest_word_length([self.heading]))


def blocks_of(table: pd.DataFrame) -> list[list[Column]]:
    """Split the columns into blocks for A4, since one wider table would shrink every page."""
    columns = [
        Column(str(name), list(map(as_text, cells)), cells.dtype.kind in "iuf")
        for name, cells in table.items()
    ]

    def padded_width(column: Column) -> float:
        return column.least_width(_BOLD_WIDTH_RATIO) + _PADDING

    return in_blocks(columns, _A4_WIDTH, padded_width)


def row_heights(block: list[Column]) -> list[int]:
    """The number of lines that the heading and each row take on A4, as a browser wraps them."""
    min_widths = [each.least_width(_BOLD_WIDTH_RATIO) for each in block]
    full_widths = [
        max(each.longest_cell_length, len(each.heading) * _BOLD_WIDTH_RATIO) for each in block
    ]
    # A browser widens every column by the same fraction of the way to its full, unwrapped width.
    spare_width = max(_A4_WIDTH - sum(min_widths) - _PADDING * len(block), 0)
    fraction = min(spare_width / (sum(full_widths) - sum(min_widths) or 1), 1)
    heights_by_column = []
    for column, min_width, full_width in zip(block, min_widths, full_widths, strict=True):
        width = math.ceil(min_width + fraction * (full_width - min_width)) or 1
        texts = [column.heading, *column.cells]
        heights_by_column.append([len(textwrap.wrap(text, width)) or 1 for text in texts])
    return [max(row) for row in zip(*heights_by_column, strict=True)]


def in_blocks(
    columns: list[Column], max_width: float, width_of: Callable[[Column], float]
) -> list[list[Column]]:
    """Split the columns into blocks within `max_width`.

    Each block repeats the first column, and takes at least one other even if that does not fit.
    """
    blocks = [columns[:1]]
    for column in columns[1:]:
        if sum(map(width_of, [*blocks[-1], column])) > max_width and len(blocks[-1]) > 1:
            blocks.append(columns[:1])
        blocks[-1].append(column)
    return blocks


def _longest_word_length(texts: list[str]) -> int:
    return max((len(word) for text in texts for word in text.split()), default=0)
