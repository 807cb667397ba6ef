"""Finding the header among titles, notes and rows of units.

A *label* is a cell of text that could be a heading. An *amount* is a number, with or without a
short unit. `top` is the first rows of the sheet, and `is_amount` and `is_label` are masks of its
cells. A row is an index into the cells, and `lines` has each row's line number in the file.
"""

import re
from collections import Counter
from dataclasses import dataclass, replace

import numpy as np

from wrf.tables.numbers import ERROR_TEXTS, NO_NUMBER_TEXTS, Cell, cell_text, read_cell
from wrf.typing import Bools, Ints

_MAX_ROWS_SEARCHED = 200
_MAX_CELLS_SAMPLED = 200
_MAX_HEADER_ROWS = 3
_MAX_UNIT_LENGTH = 5  # characters
_COMMENT_START = re.compile(r"#.|//|% ")
_DATE = re.compile(r"\d{1,4}[-/. ]\w{1,9}[-/. ]\d{2,4}")
_WEAK_LABEL = re.compile(r"[A-Za-z]+ ?\d+|.*:|Unnamed: \d+")
"""A label that counts as half a heading: a default such as `Column 3`, or a form's `Site:`."""


@dataclass(frozen=True)
class Header:
    """Where the header is, and what it says."""

    row: int
    """The header's first row."""
    end: int
    """The first row below the header."""
    names: list[str]
    """Each column's heading, made unique."""
    captions: list[str]
    """Each column's text, usually a unit, in the last of several header rows; or else empty."""


def find_header(cells: np.ndarray, lines: Ints) -> Header | None:
    """The row above the numbers that labels most columns, with any rows that continue it."""
    header = _best_header(cells, lines)
    header_row = header.row if header else 0
    start = header_row  # becomes the first row from there on that is not a comment
    while start < len(cells) and is_comment(cells[start, 0]):
        start += 1
    if start in (header_row, len(cells)):
        return header
    # A comment stays the header unless a header below it names all the mostly filled columns.
    header_below = _best_header(cells[start:], lines[start:])
    if header_below is None or start + header_below.end == len(cells):
        return header
    row, end = start + header_below.row, start + header_below.end
    is_filled_column = (cells[end:][:_MAX_ROWS_SEARCHED] != "").mean(axis=0) > 0.5
    if header and (cells[row, is_filled_column] == "").any():
        return header
    return replace(header_below, row=row, end=end)


def is_comment(cell: object) -> bool:
    """Whether a row's first cell marks it as a comment."""
    if not isinstance(cell, str) or cell.casefold() in ERROR_TEXTS:
        return False
    return bool(_COMMENT_START.match(cell))


def _best_header(cells: np.ndarray, lines: Ints) -> Header | None:
    """`find_header`, without regard to comment marks."""
    top = cells[:_MAX_ROWS_SEARCHED]
    is_amount = np.vectorize(_is_amount, otypes=[bool])(top)
    is_label = np.vectorize(_is_label, otypes=[bool])(top) & ~is_amount
    numeric_rows = np.flatnonzero(is_amount.sum(axis=1) >= 2).tolist()
    # The first such rows may belong to the header. The last cannot, as it has no data under it.
    for numeric_row in numeric_rows[:-1][:_MAX_HEADER_ROWS]:
        if _amounts_are_headings(numeric_row, top, is_amount, is_label):
            is_label[numeric_row] |= is_amount[numeric_row]
            is_amount[numeric_row] = False
    amount_counts = is_amount.sum(axis=1)
    is_data_row = np.arange(len(top)) > 0
    if amount_counts.any():
        # A row of data has at least 70% of the upper quartile of the rows' non-zero counts.
        is_data_row = amount_counts >= 0.7 * np.quantile(amount_counts[amount_counts > 0], 0.75)
    is_used_column = (top[is_data_row] != "").any(axis=0) | (len(top) == 1)
    has_amounts = is_amount[is_data_row].any(axis=0)
    scores = [
        _header_score(row[mask & is_used_column]) for row, mask in zip(top, is_label, strict=True)
    ]
    # A header labels at least half of the columns that have amounts.
    could_be_header = 2 * is_label[:, has_amounts].sum(axis=1) >= has_amounts.sum()
    row = _best_row(scores, is_data_row, could_be_header)
    if row is None:
        return None

    def could_join_next_row(upper: int) -> bool:
        """Whether row `upper` and the next are adjacent and lack amounts, which others have."""
        if upper + 1 == len(top):
            return False
        line_breaks = max(str(cell).count("\n") for cell in top[upper])
        are_adjacent = lines[upper + 1] - lines[upper] <= 1 + line_breaks
        return are_adjacent and amount_counts.any() and not amount_counts[upper : upper + 2].any()

    def continues_header(lower: int) -> bool:
        """Whether row `lower` is a further row of the header above it."""
        if not could_join_next_row(lower - 1):
            return False
        # Text in the first column alone is a row's name or a section's, and not a unit.
        if not (is_label[lower] & has_amounts)[1:].any():
            return False
        # A row with a date in a column of dates is a record, even if it has words for numbers.
        return not (_are_dates(top[lower]) & _are_dates(top[is_data_row]).any(axis=0)).any()

    # The best row may hold only units, or the parts of merged headings. Then the header starts
    # at the row above it that has the names. A cell that equals the one above it was merged down.
    lacks_heading = is_used_column & (~is_label[row] | (top[row] == top[row - 1]))
    for upper in range(row - 1, max(row - _MAX_HEADER_ROWS, -1), -1):
        if not could_join_next_row(upper):
            break
        fills_gaps = lacks_heading.any() and is_label[upper][lacks_heading].all()
        labels_every_column = is_label[row][is_used_column].all()
        resolves_repeats = labels_every_column and _tells_repeats_apart(top[upper], top[row])
        is_upper_better = scores[upper] >= scores[row] or resolves_repeats
        if (fills_gaps and scores[upper] >= 2) or (upper == row - 1 and is_upper_better):
            row = upper
            break
    if continues_header(row + 1):
        end = row + 2
        upper_cells = top[row]
        if continues_header(end):
            upper_cells, end = _merge_upper_rows(top[row], top[row + 1]), end + 1
        return Header(row, end, *_names_and_captions(upper_cells, top[end - 1]))
    names = [_one_line(cell) for cell in top[row]]
    return Header(row, row + 1, _unique_names(names), [""] * len(names))


def _best_row(scores: list[float], is_data_row: Bools, could_be_header: Bools) -> int | None:
    """The best-scoring possible header, from the first one down to the next row of data.

    Of rows that score the same, the lowest is taken.
    """
    possible_rows = np.flatnonzero(could_be_header & ~is_data_row)
    if not len(possible_rows):
        return None
    later_rows = range(possible_rows[0], len(is_data_row))
    first_data_row = next((row for row in later_rows if is_data_row[row]), len(is_data_row))
    # A row with numbers above it and none below is a footnote to a table without a header.
    if first_data_row == len(is_data_row) and is_data_row.any():
        return None
    rows_above_data = possible_rows[possible_rows < first_data_row].tolist()
    return max(rows_above_data, key=lambda row: (scores[row], row))


def _header_score(labels: np.ndarray) -> float:
    """A row's score as a header: the number of its different labels, a weak one being half."""
    return sum(0.5 if _WEAK_LABEL.fullmatch(cell_text(label)) else 1 for label in set(labels))


def _amounts_are_headings(row: int, top: np.ndarray, is_amount: Bools, is_label: Bools) -> bool:
    """Whether a row's amounts head their columns, as `7 day` and `28 day` do, or 7 and 28."""
    amount_columns = np.flatnonzero(is_amount[row])
    amounts, _, affixes = zip(*map(read_cell, top[row, amount_columns]), strict=True)
    cells_below = top[row + 1 :, amount_columns][is_amount[row + 1 :, amount_columns]]
    cells_below = cells_below[:_MAX_CELLS_SAMPLED]
    if not len(cells_below):
        return False
    if all(affix.isalpha() for affix in affixes):
        have_same_word = len({affix.casefold().removesuffix("s") for affix in affixes}) == 1
        affixes_below = {affix for _, _, affix in map(read_cell, cells_below)}
        return have_same_word and affixes_below.isdisjoint(affixes)
    are_bare_integers = not any(affixes) and not (np.array(amounts) % 1).any()
    is_first_numeric_row = not (is_amount[:row].sum(axis=1) >= 2).any()
    is_numeric_column = is_amount[row + 1 :].sum(axis=0) > is_label[row + 1 :].sum(axis=0)
    other_numeric_columns = np.flatnonzero(is_numeric_column & ~is_amount[row])
    if not (are_bare_integers and is_first_numeric_row and len(other_numeric_columns)):
        return False
    # Bare numbers stand under one merged heading, or in the row that names the other columns.
    if row and is_label[row - 1, amount_columns[0]] and top[row - 1, amount_columns[1]] == "":
        return True
    has_headings_above = (is_label[:row, amount_columns].mean(axis=1) > 0.5).any()
    return is_label[row, other_numeric_columns].all() and not has_headings_above


def _tells_repeats_apart(upper: np.ndarray, lower: np.ndarray) -> bool:
    """Whether headings recur, and names above them, such as North and South, tell them apart."""
    headings = lower[lower != ""]
    # Each filled cell of the upper row starts a span of columns.
    span_numbers = np.cumsum(upper != "")[lower != ""]
    full_headings = set(zip(span_numbers, headings, strict=True))
    return len(set(headings)) < len(headings) == len(full_headings)


def _names_and_captions(upper: np.ndarray, lower: np.ndarray) -> tuple[list[str], list[str]]:
    """The names and captions of two header rows.

    An upper heading that spans several columns is joined to each of the headings under it.
    """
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
    unique: list[str] = []
    for number, name in enumerate(names, 1):
        candidate = name or f"column {number}"
        while candidate in unique:
            candidate += f" (column {number})"
        unique.append(candidate)
    return unique


def _is_amount(cell: Cell) -> bool:
    """Whether the cell is a number with at most a short affix, such as `<` or a unit."""
    if_decimal_point, if_decimal_comma, affix = read_cell(cell)
    has_number = not np.isnan([if_decimal_point, if_decimal_comma]).all()
    return has_number and len(affix) <= _MAX_UNIT_LENGTH and " " not in affix


def _is_label(cell: Cell) -> bool:
    return isinstance(cell, str) and cell.casefold() not in NO_NUMBER_TEXTS


def _are_dates(cells: np.ndarray) -> Bools:
    return np.vectorize(lambda cell: bool(_DATE.match(str(cell))), otypes=[bool])(cells)


def _one_line(cell: Cell) -> str:
    return re.sub(r"\s*[\r\n]\s*", " ", cell_text(cell))
