"""Finding the header among titles, notes and rows of units."""

import re
from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np

from wrf.tables.numbers import NO_NUMBER, is_number, read_cell

SEARCHED_ROWS = 200
_PLACEHOLDER = re.compile(r"[A-Za-z]+ ?\d+|.*:|Unnamed: \d+")


@dataclass(frozen=True)
class Header:
    row: int
    end: int
    """The first row below the header."""
    names: list[str]
    captions: list[str]
    """What a second header row says of each column: usually its unit."""


def find_header(cells: np.ndarray) -> Header | None:
    """The row above the numbers that labels most columns, with the row that completes it."""
    top = cells[:SEARCHED_ROWS]
    numbers = np.vectorize(_is_amount, otypes=[bool])(top)
    labels = np.vectorize(_is_label, otypes=[bool])(top) & ~numbers
    counts = numbers.sum(axis=1)
    if counts.any():
        first = int(np.argmax(counts >= 0.7 * np.quantile(counts[counts > 0], 0.75)))
    else:
        first = 1
    if first == 0 or not labels[:first].any():
        return None
    used = (top[first:] != "").any(axis=0) | (len(top) == 1)
    numeric = numbers[first:].any(axis=0)
    scores = [_score(top[row][labels[row] & used]) for row in range(first)]
    row = max(range(first), key=lambda r: (scores[r], r))

    def completes(upper: int) -> bool:
        """Whether a row is the first of a header of two, as names are above their units."""
        gaps = used & ~labels[upper + 1]
        fills = gaps.any() and labels[upper][gaps].all() and labels[upper].sum() > 1
        return bool(fills or scores[upper] >= scores[upper + 1]) and not counts[upper]

    if row and not counts[row] and completes(row - 1):
        row -= 1
    below = row + 1
    if below < first and not counts[below] and labels[below][numeric].any():
        return Header(row, below + 1, *_two_rows(top[row], top[below]))
    names = [_tidy(cell) for cell in top[row]]
    return Header(row, below, _distinct(names), [""] * len(names))


def as_text(cell: Any) -> str:
    """A cell as a spreadsheet would show it."""
    return cell if isinstance(cell, str) else f"{cell:.15g}"


def _is_amount(cell: Any) -> bool:
    point, comma, affix = read_cell(cell)
    return is_number(cell) or (len(affix) < 6 and (point == point or comma == comma))


def _is_label(cell: Any) -> bool:
    return isinstance(cell, str) and cell.casefold() not in NO_NUMBER


def _score(labels: np.ndarray) -> float:
    return sum(0.5 if _PLACEHOLDER.fullmatch(label) else 1 for label in set(labels))


def _tidy(cell: Any) -> str:
    return re.sub(r"\s*[\r\n]\s*", " ", as_text(cell))


def _two_rows(upper: np.ndarray, lower: np.ndarray) -> tuple[list[str], list[str]]:
    """A heading that spans several columns is joined to each of the headings under it."""
    spans: list[str] = []
    captions = [_tidy(cell) for cell in lower]
    for cell, caption in zip(upper, captions, strict=True):
        spans.append(_tidy(cell) or (spans[-1] if spans and caption else ""))
    counts = Counter(spans)
    names = [
        span if span and (counts[span] == 1 or span == caption) else f"{span} {caption}".strip()
        for span, caption in zip(spans, captions, strict=True)
    ]
    return _distinct(names), captions


def _distinct(names: list[str]) -> list[str]:
    result: list[str] = []
    for place, name in enumerate(names, 1):
        candidate = name or f"column {place}"
        while candidate in result:
            candidate += f" (column {place})"
        result.append(candidate)
    return result
