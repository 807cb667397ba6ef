"""A table's columns, set to fit a sheet of A4, or a browser would shrink the whole report."""

from dataclasses import dataclass

import pandas as pd

from studies.records.cells import as_text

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
        return "prose" if max(map(len, self.cells)) > _LONGEST_LINE else "short"

    @property
    def width(self) -> float:
        """The least that it needs, in letters."""
        by_style = {
            "unbroken": _LONGEST_LINE,
            "prose": max(_LONGEST_LINE, _longest_word(self.cells)),
        }
        cells = by_style.get(self.style, max(map(len, self.cells)))
        return max(cells, _BOLD * _longest_word([self.heading])) + _PADDING


def blocks_of(table: pd.DataFrame) -> list[list[Column]]:
    """Its columns, in as many blocks as it takes. Each block begins with the first column."""
    first, *rest = (
        Column(str(name), list(map(as_text, cells)), cells.dtype.kind in "iuf")
        for name, cells in table.items()
    )
    blocks = [[first]]
    for column in rest:
        width = sum(each.width for each in blocks[-1]) + column.width
        if width > _SHEET_LETTERS and len(blocks[-1]) > 1:
            blocks.append([first])
        blocks[-1].append(column)
    return blocks


def _longest_word(texts: list[str]) -> int:
    return max((len(word) for text in texts for word in text.split()), default=0)
