"""Finding the header among titles, notes and rows of units."""

import re
from collections import Counter
from dataclasses import dataclass, replace

import numpy as np

from wrf.data.arrays import Bools, Ints
from wrf.tables.numbers import ERRORS, NO_NUMBER, Cell, read_cell

SEARCHED_ROWS = 200
_SERIES_WITHIN = 3
_COMMENT = re.compile(r"#.|//|% ")
_PLACEHOLDER = re.compile(r"[A-Za-z]+ ?\d+|.*:|Unnamed: \d+")


@dataclass(frozen=True)
class Header:
    row: int
    end: int
    """The first row below the header."""
    names: list[str]
    captions: list[str]
    """What a second header row says of each column: usually its unit."""


def find_header(cells: np.ndarray, lines: Ints) -> Header | None:
    """The row above the numbers that labels most columns, with the row that completes it."""
    header = _find_header(cells, lines)
    start = header.row if header else 0
    while start < min(len(cells), SEARCHED_ROWS) and is_comment(cells[start, 0]):
        start += 1
    if start in (header.row if header else 0, len(cells)):
        return header
    # A comment is the header only if nothing below it names every column.
    below = _find_header(cells[start:], lines[start:])
    if below is None or start + below.end == len(cells):
        return header
    used = (cells[start + below.end :][:SEARCHED_ROWS] != "").mean(axis=0) > 0.5
    if header and (cells[start + below.row, used] == "").any():
        return header
    return replace(below, row=start + below.row, end=start + below.end)


def is_comment(cell: object) -> bool:
    """Whether a row's first cell marks it as a comment."""
    return isinstance(cell, str) and bool(_COMMENT.match(cell)) and cell.casefold() not in ERRORS


def _find_header(cells: np.ndarray, lines: Ints) -> Header | None:
    top = cells[:SEARCHED_ROWS]
    numbers = np.vectorize(_is_amount, otypes=[bool])(top)
    labels = np.vectorize(_is_label, otypes=[bool])(top) & ~numbers
    series = _series_of_headings(top, numbers, labels)
    numbers, labels = numbers & ~series, labels | series
    counts = numbers.sum(axis=1)
    is_data = np.arange(len(top)) > 0
    if counts.any():
        is_data = counts >= 0.7 * np.quantile(counts[counts > 0], 0.75)
    used = (top[is_data] != "").any(axis=0) | (len(top) == 1)
    numeric = numbers[is_data].any(axis=0)
    scores = [_score(row[mask & used]) for row, mask in zip(top, labels, strict=True)]
    row = _best_row(scores, is_data, labels[:, numeric].sum(axis=1) >= numeric.sum() / 2)
    if row is None:
        return None

    def pairs_with_next(upper: int) -> bool:
        if upper + 1 == len(top):
            return False
        breaks = max(str(cell).count("\n") for cell in top[upper])
        is_pair = lines[upper + 1] - lines[upper] <= 1 + breaks
        return bool(is_pair and counts.any() and not counts[upper] and not counts[upper + 1])

    if row and pairs_with_next(row - 1):
        # Names above their units, or above the parts of a merged heading, leave no gap.
        gaps = used & (~labels[row] | (top[row] == top[row - 1]))
        fills = gaps.any() and labels[row - 1][gaps].all() and scores[row - 1] >= 2
        if fills or scores[row - 1] >= scores[row]:
            row -= 1
    # Text in the first column alone is a row's name or a section's, and not a unit.
    if pairs_with_next(row) and (labels[row + 1] & numeric)[1:].any():
        return Header(row, row + 2, *_two_rows(top[row], top[row + 1]))
    names = [_tidy(cell) for cell in top[row]]
    return Header(row, row + 1, _distinct(names), [""] * len(names))


def _series_of_headings(top: np.ndarray, numbers: Bools, labels: Bools) -> Bools:
    """The amounts that head their columns, as `7 day` and `28 day` do, or plain 7 and 28."""
    series = np.zeros_like(numbers)
    rows = np.flatnonzero(numbers.sum(axis=1) >= 2)
    for row in rows[:-1][:_SERIES_WITHIN]:
        places = np.flatnonzero(numbers[row])
        amounts, _, affixes = zip(*map(read_cell, top[row, places]), strict=True)
        below = top[row + 1 :, places][numbers[row + 1 :, places]]
        if all(affix.isalpha() for affix in affixes):
            one_word = len({affix.casefold().removesuffix("s") for affix in affixes}) == 1
            heads = one_word and not set(affixes) & {read_cell(cell)[2] for cell in below[:200]}
        else:
            is_whole = not any(affixes) and not (np.array(amounts) % 1).any()
            heads = (
                is_whole
                and row == rows[0]
                and _plain_numbers_head(row, places, top, numbers, labels)
            )
        series[row, places] = heads and len(below) > 0
    return series


def _plain_numbers_head(
    row: int, places: Ints, top: np.ndarray, numbers: Bools, labels: Bools
) -> bool:
    """Whether they stand under one merged heading, or among names in a table with no other."""
    numeric = numbers[row + 1 :].sum(axis=0) > labels[row + 1 :].sum(axis=0)
    others = numeric & ~numbers[row]
    if row and others.any() and labels[row - 1, others].all() and labels[row - 1, places[0]]:
        merged = top[row - 1, places[1]] == "" and not numbers[row - 1].any()
        repeated = (top[row] == "") | (top[row] == top[row - 1]) | labels[row]
        return bool(merged and repeated[others].all())
    named_above = (labels[:row, places].mean(axis=1) > 0.5).any()
    return bool(others.any() and labels[row, others].all() and not named_above)


def _best_row(scores: list[float], is_data: Bools, could_head: Bools) -> int | None:
    """The best of the possible headers above the first numbers that have any."""
    possible = np.flatnonzero(could_head & ~is_data)
    if not len(possible):
        return None
    data = possible[0] + np.argmax(np.r_[is_data[possible[0] :], True])
    # Below numbers and with none of its own, it is a footnote to a table without a header.
    if data == len(is_data) and is_data.any():
        return None
    return int(max(possible[possible < data], key=lambda row: (scores[row], row)))


def as_text(cell: Cell) -> str:
    """A cell as a spreadsheet would show it."""
    return cell if isinstance(cell, str) else f"{cell:.15g}"


def _is_amount(cell: Cell) -> bool:
    point, comma, affix = read_cell(cell)
    return len(affix) < 6 and " " not in affix and not np.isnan([point, comma]).all()


def _is_label(cell: Cell) -> bool:
    return isinstance(cell, str) and cell.casefold() not in NO_NUMBER


def _score(labels: np.ndarray) -> float:
    return sum(0.5 if _PLACEHOLDER.fullmatch(as_text(label)) else 1 for label in set(labels))


def _tidy(cell: Cell) -> str:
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
