"""Finding the header among titles, notes and rows of units."""

import re
from collections import Counter
from dataclasses import dataclass, replace

import numpy as np

from wrf.tables.numbers import ERRORS, NO_NUMBER, Cell, cell_text, read_cell
from wrf.typing import Bools, Ints

_SEARCHED_ROWS = 200
_MOST_HEADER_ROWS = 3
_COMMENT = re.compile(r"#.|//|% ")
_DATE = re.compile(r"\d{1,4}[-/. ]\w{1,9}[-/. ]\d{2,4}")
_PLACEHOLDER = re.compile(r"[A-Za-z]+ ?\d+|.*:|Unnamed: \d+")
"""A label that counts half: a program's default such as `Column 3`, or a form's `Site:`."""


@dataclass(frozen=True)
class Header:
    """Where the header is, and what it says."""

    row: int
    end: int
    """The first row below the header."""
    names: list[str]
    captions: list[str]
    """What a second header row says of each column: usually its unit."""


def find_header(cells: np.ndarray, lines: Ints) -> Header | None:
    """The row above the numbers that labels most columns, with the row that completes it."""
    header = _best_header(cells, lines)
    start = header.row if header else 0
    while start < min(len(cells), _SEARCHED_ROWS) and is_comment(cells[start, 0]):
        start += 1
    if start in (header.row if header else 0, len(cells)):
        return header
    # A comment is the header only if nothing below it names every column.
    below = _best_header(cells[start:], lines[start:])
    if below is None or start + below.end == len(cells):
        return header
    used = (cells[start + below.end :][:_SEARCHED_ROWS] != "").mean(axis=0) > 0.5
    if header and (cells[start + below.row, used] == "").any():
        return header
    return replace(below, row=start + below.row, end=start + below.end)


def is_comment(cell: object) -> bool:
    """Whether a row's first cell marks it as a comment."""
    return isinstance(cell, str) and bool(_COMMENT.match(cell)) and cell.casefold() not in ERRORS


def _best_header(cells: np.ndarray, lines: Ints) -> Header | None:
    """`find_header`, without regard to comment marks."""
    top = cells[:_SEARCHED_ROWS]
    numbers = np.vectorize(_is_amount, otypes=[bool])(top)
    labels = np.vectorize(_is_label, otypes=[bool])(top) & ~numbers
    for row in np.flatnonzero(numbers.sum(axis=1) >= 2)[:-1][:_MOST_HEADER_ROWS].tolist():
        if _amounts_are_headings(row, top, numbers, labels):
            labels[row] |= numbers[row]
            numbers[row] = False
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
        """Whether this row and the next are adjacent in the file, and have no numbers."""
        if upper + 1 == len(top):
            return False
        breaks = max(str(cell).count("\n") for cell in top[upper])
        is_pair = lines[upper + 1] - lines[upper] <= 1 + breaks
        return bool(is_pair and counts.any() and not counts[upper] and not counts[upper + 1])

    def continues_header(lower: int) -> bool:
        """Whether this row is a further row of the header above it."""
        # Text in the first column alone is a row's name or a section's, and not a unit.
        if not (pairs_with_next(lower - 1) and (labels[lower] & numeric)[1:].any()):
            return False
        # A row with a date in a column of dates is a record whose numbers are in words.
        return not (_are_dates(top[lower]) & _are_dates(top[is_data]).any(axis=0)).any()

    # The best row may hold only units, or the parts of merged headings. Then the header starts
    # at the row above it that has the names.
    gaps = used & (~labels[row] | (top[row] == top[row - 1])) if row else used
    for upper in range(row - 1, max(row - _MOST_HEADER_ROWS, -1), -1):
        if not pairs_with_next(upper):
            break
        fills = gaps.any() and labels[upper][gaps].all() and scores[upper] >= 2
        parts = labels[row][used].all() and _tells_repeats_apart(top[upper], top[row])
        if fills or (upper == row - 1 and (scores[upper] >= scores[row] or parts)):
            row = upper
            break
    if continues_header(row + 1):
        end = row + 2
        upper_row = top[row]
        if continues_header(end):
            upper_row, end = _merge_upper_rows(top[row], top[row + 1]), end + 1
        return Header(row, end, *_names_and_captions(upper_row, top[end - 1]))
    names = [_one_line(cell) for cell in top[row]]
    return Header(row, row + 1, _unique_names(names), [""] * len(names))


def _best_row(scores: list[float], is_data: Bools, could_head: Bools) -> int | None:
    """The possible header with the best score, in the first block of them that data follows."""
    possible = np.flatnonzero(could_head & ~is_data)
    if not len(possible):
        return None
    data = possible[0] + np.argmax(np.r_[is_data[possible[0] :], True])
    # A row with numbers above it and none below is a footnote to a table without a header.
    if data == len(is_data) and is_data.any():
        return None
    return int(max(possible[possible < data], key=lambda row: (scores[row], row)))


def _score(labels: np.ndarray) -> float:
    """How many different labels a row has."""
    return sum(0.5 if _PLACEHOLDER.fullmatch(cell_text(label)) else 1 for label in set(labels))


def _amounts_are_headings(row: int, top: np.ndarray, numbers: Bools, labels: Bools) -> bool:
    """Whether a row's amounts head their columns, as `7 day` and `28 day` do, or plain 7 and 28."""
    places = np.flatnonzero(numbers[row])
    amounts, _, affixes = zip(*map(read_cell, top[row, places]), strict=True)
    below = top[row + 1 :, places][numbers[row + 1 :, places]][:_SEARCHED_ROWS]
    if not len(below):
        return False
    if all(affix.isalpha() for affix in affixes):
        one_word = len({affix.casefold().removesuffix("s") for affix in affixes}) == 1
        return one_word and not set(affixes) & {read_cell(cell)[2] for cell in below}
    is_whole = not any(affixes) and not (np.array(amounts) % 1).any()
    is_first = not (numbers[:row].sum(axis=1) >= 2).any()
    return is_whole and is_first and _plain_numbers_are_headings(row, places, top, numbers, labels)


def _plain_numbers_are_headings(
    row: int, places: Ints, top: np.ndarray, numbers: Bools, labels: Bools
) -> bool:
    """Whether the numbers stand under one merged heading, or among the table's only names."""
    numeric = numbers[row + 1 :].sum(axis=0) > labels[row + 1 :].sum(axis=0)
    others = numeric & ~numbers[row]
    if (
        row
        and others.any()
        and labels[:row, others].any(axis=0).all()
        and labels[row - 1, places[0]]
    ):
        merged = top[row - 1, places[1]] == "" and not numbers[row - 1].any()
        repeated = (top[row] == "") | (top[row] == top[row - 1]) | labels[row]
        return bool(merged and repeated[others].all())
    named_above = (labels[:row, places].mean(axis=1) > 0.5).any()
    return bool(others.any() and labels[row, others].all() and not named_above)


def _tells_repeats_apart(upper: np.ndarray, lower: np.ndarray) -> bool:
    """Whether headings recur, and names above them, such as North and South, tell them apart."""
    headings = [cell for cell in lower if cell != ""]
    spans = np.cumsum(upper != "")
    named = {(span, cell) for span, cell in zip(spans, lower, strict=True) if cell != ""}
    return spans[-1] > 1 and len(set(headings)) < len(headings) == len(named)


def _names_and_captions(upper: np.ndarray, lower: np.ndarray) -> tuple[list[str], list[str]]:
    """A heading that spans several columns is joined to each of the headings under it."""
    spans: list[str] = []
    captions = [_one_line(cell) for cell in lower]
    for cell, caption in zip(upper, captions, strict=True):
        spans.append(_one_line(cell) or (spans[-1] if spans and caption else ""))
    counts = Counter(spans)
    names = [
        span if span and (counts[span] == 1 or span == caption) else f"{span} {caption}".strip()
        for span, caption in zip(spans, captions, strict=True)
    ]
    return _unique_names(names), captions


def _merge_upper_rows(upper: np.ndarray, lower: np.ndarray) -> np.ndarray:
    """The upper two of three rows as one, with a gap wherever both have one."""
    names, span = [], ""
    for above, below in zip(map(_one_line, upper), map(_one_line, lower), strict=True):
        span = above or span
        names.append(f"{span} {below}".strip() if below and below != above else above)
    return np.array(names, dtype=object)


def _unique_names(names: list[str]) -> list[str]:
    result: list[str] = []
    for place, name in enumerate(names, 1):
        candidate = name or f"column {place}"
        while candidate in result:
            candidate += f" (column {place})"
        result.append(candidate)
    return result


def _is_amount(cell: Cell) -> bool:
    point, comma, affix = read_cell(cell)
    return len(affix) < 6 and " " not in affix and not np.isnan([point, comma]).all()


def _is_label(cell: Cell) -> bool:
    return isinstance(cell, str) and cell.casefold() not in NO_NUMBER


def _are_dates(cells: np.ndarray) -> Bools:
    return np.vectorize(lambda cell: bool(_DATE.match(str(cell))), otypes=[bool])(cells)


def _one_line(cell: Cell) -> str:
    return re.sub(r"\s*[\r\n]\s*", " ", cell_text(cell))
