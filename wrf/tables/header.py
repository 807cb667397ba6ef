"""Finding the header among titles, notes and rows of units.

A *label* is a cell of text that could be a heading. An *amount* is a number, with or without a
short unit. Masks such as `is_number` and `is_label` cover `top`, the first rows of the sheet.
"""

import re
from collections import Counter
from dataclasses import dataclass, replace

import numpy as np

from wrf.tables.numbers import ERRORS, NO_NUMBER, Cell, cell_text, read_cell
from wrf.typing import Bools, Ints

_MAX_ROWS_SEARCHED = 200
_MAX_HEADER_ROWS = 3
_MAX_UNIT_LENGTH = 5
_COMMENT = re.compile(r"#.|//|% ")
_DATE = re.compile(r"\d{1,4}[-/. ]\w{1,9}[-/. ]\d{2,4}")
_PLACEHOLDER = re.compile(r"[A-Za-z]+ ?\d+|.*:|Unnamed: \d+")
"""A label that scores only a half: a program's default such as `Column 3`, or a form's `Site:`."""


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
    start = first = header.row if header else 0
    while start < len(cells) and is_comment(cells[start, 0]):
        start += 1
    # A comment is the header only if nothing below it names every column.
    below = _best_header(cells[start:], lines[start:]) if first < start < len(cells) else None
    if below is None or start + below.end == len(cells):
        return header
    row, end = start + below.row, start + below.end
    is_filled_column = (cells[end:][:_MAX_ROWS_SEARCHED] != "").mean(axis=0) > 0.5
    if header and (cells[row, is_filled_column] == "").any():
        return header
    return replace(below, row=row, end=end)


def is_comment(cell: object) -> bool:
    """Whether a row's first cell marks it as a comment."""
    return isinstance(cell, str) and bool(_COMMENT.match(cell)) and cell.casefold() not in ERRORS


def _best_header(cells: np.ndarray, lines: Ints) -> Header | None:
    """`find_header`, without regard to comment marks."""
    top = cells[:_MAX_ROWS_SEARCHED]
    is_number = np.vectorize(_is_amount, otypes=[bool])(top)
    is_label = np.vectorize(_is_label, otypes=[bool])(top) & ~is_number
    for row in np.flatnonzero(is_number.sum(axis=1) >= 2)[:-1][:_MAX_HEADER_ROWS].tolist():
        if _amounts_are_headings(row, top, is_number, is_label):
            is_label[row] |= is_number[row]
            is_number[row] = False
    number_counts = is_number.sum(axis=1)
    is_data = np.arange(len(top)) > 0
    if number_counts.any():
        # A row of data has nearly as many numbers as the fuller rows have.
        is_data = number_counts >= 0.7 * np.quantile(number_counts[number_counts > 0], 0.75)
    is_used_column = (top[is_data] != "").any(axis=0) | (len(top) == 1)
    is_numeric_column = is_number[is_data].any(axis=0)
    scores = [_score(row[mask & is_used_column]) for row, mask in zip(top, is_label, strict=True)]
    labels_half = 2 * is_label[:, is_numeric_column].sum(axis=1) >= is_numeric_column.sum()
    row = _best_row(scores, is_data, could_be_header=labels_half)
    if row is None:
        return None

    def pairs_with_next(upper: int) -> bool:
        """Whether this row and the next are adjacent in the file, and have no numbers."""
        if upper + 1 == len(top):
            return False
        line_breaks = max(str(cell).count("\n") for cell in top[upper])
        are_adjacent = lines[upper + 1] - lines[upper] <= 1 + line_breaks
        return are_adjacent and number_counts.any() and not number_counts[upper : upper + 2].any()

    def continues_header(lower: int) -> bool:
        """Whether this row is a further row of the header above it."""
        # Text in the first column alone is a row's name or a section's, and not a unit.
        if not (pairs_with_next(lower - 1) and (is_label[lower] & is_numeric_column)[1:].any()):
            return False
        # A row with a date in a column of dates is a record, even if it has words for numbers.
        return not (_are_dates(top[lower]) & _are_dates(top[is_data]).any(axis=0)).any()

    # The best row may hold only units, or the parts of merged headings. Then the header starts
    # at the row above it that has the names.
    lacks_heading = is_used_column & (~is_label[row] | (top[row] == top[row - 1]))
    for upper in range(row - 1, max(row - _MAX_HEADER_ROWS, -1), -1):
        if not pairs_with_next(upper):
            break
        fills_gaps = lacks_heading.any() and is_label[upper][lacks_heading].all()
        is_full = is_label[row][is_used_column].all()
        is_better = scores[upper] >= scores[row] or (is_full and _tells_apart(top[upper], top[row]))
        if (fills_gaps and scores[upper] >= 2) or (upper == row - 1 and is_better):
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


def _best_row(scores: list[float], is_data: Bools, could_be_header: Bools) -> int | None:
    """The best-scoring row among the possible headers that come before the first row of data."""
    possible_rows = np.flatnonzero(could_be_header & ~is_data)
    if not len(possible_rows):
        return None
    first_data_row = possible_rows[0] + np.argmax(np.r_[is_data[possible_rows[0] :], True])
    # A row with numbers above it and none below is a footnote to a table without a header.
    if first_data_row == len(is_data) and is_data.any():
        return None
    rows_above_data = possible_rows[possible_rows < first_data_row].tolist()
    return max(rows_above_data, key=lambda row: (scores[row], row))


def _score(labels: np.ndarray) -> float:
    """A row's score as a header: the number of its different labels."""
    return sum(0.5 if _PLACEHOLDER.fullmatch(cell_text(label)) else 1 for label in set(labels))


def _amounts_are_headings(row: int, top: np.ndarray, is_number: Bools, is_label: Bools) -> bool:
    """Whether a row's amounts head their columns, as `7 day` and `28 day` do, or plain 7 and 28."""
    columns = np.flatnonzero(is_number[row])
    amounts, _, affixes = zip(*map(read_cell, top[row, columns]), strict=True)
    cells_below = top[row + 1 :, columns][is_number[row + 1 :, columns]][:_MAX_ROWS_SEARCHED]
    if not len(cells_below):
        return False
    if all(affix.isalpha() for affix in affixes):
        share_one_word = len({affix.casefold().removesuffix("s") for affix in affixes}) == 1
        return share_one_word and not set(affixes) & {read_cell(cell)[2] for cell in cells_below}
    are_bare_integers = not any(affixes) and not (np.array(amounts) % 1).any()
    is_first_numeric_row = not (is_number[:row].sum(axis=1) >= 2).any()
    is_numeric_column = is_number[row + 1 :].sum(axis=0) > is_label[row + 1 :].sum(axis=0)
    other_columns = np.flatnonzero(is_numeric_column & ~is_number[row])
    if not (are_bare_integers and is_first_numeric_row and len(other_columns)):
        return False
    # Bare numbers stand under one merged heading, or in the row that names the other columns.
    if row and is_label[row - 1, columns[0]] and top[row - 1, columns[1]] == "":
        return True
    has_headings_above = (is_label[:row, columns].mean(axis=1) > 0.5).any()
    return is_label[row, other_columns].all() and not has_headings_above


def _tells_apart(upper: np.ndarray, lower: np.ndarray) -> bool:
    """Whether headings recur, and names above them, such as North and South, tell them apart."""
    headings = lower[lower != ""]
    span_numbers = np.cumsum(upper != "")[lower != ""]
    full_headings = set(zip(span_numbers, headings, strict=True))
    return len(set(headings)) < len(headings) == len(full_headings)


def _names_and_captions(upper: np.ndarray, lower: np.ndarray) -> tuple[list[str], list[str]]:
    """A heading that spans several columns is joined to each of the headings under it."""
    upper_headings: list[str] = []
    captions = [_one_line(cell) for cell in lower]
    for cell, caption in zip(upper, captions, strict=True):
        spanning_heading = upper_headings[-1] if upper_headings and caption else ""
        upper_headings.append(_one_line(cell) or spanning_heading)
    counts = Counter(upper_headings)
    names = [
        heading
        if heading and (counts[heading] == 1 or heading == caption)
        else f"{heading} {caption}".strip()
        for heading, caption in zip(upper_headings, captions, strict=True)
    ]
    return _unique_names(names), captions


def _merge_upper_rows(upper: np.ndarray, lower: np.ndarray) -> np.ndarray:
    """Join the upper two rows of a three-row header. A cell is empty only if both were."""
    names, spanning_heading = [], ""
    for above, below in zip(map(_one_line, upper), map(_one_line, lower), strict=True):
        spanning_heading = above or spanning_heading
        names.append(f"{spanning_heading} {below}".strip() if below and below != above else above)
    return np.array(names, dtype=object)


def _unique_names(names: list[str]) -> list[str]:
    """The names, with the column's number added to each that is empty or repeated."""
    result: list[str] = []
    for number, name in enumerate(names, 1):
        candidate = name or f"column {number}"
        while candidate in result:
            candidate += f" (column {number})"
        result.append(candidate)
    return result


def _is_amount(cell: Cell) -> bool:
    """Whether the cell is a number with at most one short word, such as a unit, beside it."""
    if_decimal_point, if_decimal_comma, affix = read_cell(cell)
    has_number = not np.isnan([if_decimal_point, if_decimal_comma]).all()
    return has_number and len(affix) <= _MAX_UNIT_LENGTH and " " not in affix


def _is_label(cell: Cell) -> bool:
    return isinstance(cell, str) and cell.casefold() not in NO_NUMBER


def _are_dates(cells: np.ndarray) -> Bools:
    return np.vectorize(lambda cell: bool(_DATE.match(str(cell))), otypes=[bool])(cells)


def _one_line(cell: Cell) -> str:
    return re.sub(r"\s*[\r\n]\s*", " ", cell_text(cell))
