"""From a file or a DataFrame to a `Table`: its header, its numbers, and its notes and totals.

A *row* is an index from 0, and a *line* is a line number in the file. A *record* is a row of data.
"""

import datetime
import re
import unicodedata
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TypeVar

import numpy as np
import pandas as pd
from python_calamine import CellError

from wrf.errors import InputError
from wrf.paths import expand_tilde
from wrf.tables.delimited import read_delimited
from wrf.tables.header import Header, find_header, is_comment
from wrf.tables.numbers import ParsedCells, cell_text
from wrf.tables.table import MAX_BYTES, Column, Grid, Table, TooLargeError, check_limit, check_size
from wrf.tables.workbook import XLS_SIGNATURE, ZIP_SIGNATURE, read_other_sheets, read_sheets
from wrf.typing import Bools, Ints

Result = TypeVar("Result")

FIRST_LINE = 2
"""The line number given to a DataFrame's first row, as if its headings were on line 1."""
CHOOSE_SHEET_BY_OPTION = "Choose one with --sheet."
_CHOOSE_SHEET_BY_SAVING = (
    "Put all their rows on one sheet, or save the one that is meant as a file of its own."
)

_INVISIBLE_CHARACTERS = " \t\r\n\0\u00a0\u202f\u3000\u200b\u200e\u200f\u2060\ufeff"
# With these characters a cell could command a terminal, or reverse the text around it.
_TERMINAL_ESCAPES = re.compile(r"\x1b\[[0-?]*[@-~]")
_CONTROL_CODES = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")

_TOTAL_WORDS = (
    r"(grand |sub-? ?)?(totals?|totale[sn]?)|sum|suma|soma|summe|gesamt|toplam|итого|合计"
)
_MEAN_WORDS = r"averages?|avg|mean|promedio|m[eé]dia|moyenne|mittelwert|среднее|平均值?"
_OTHER_STATISTIC_WORDS = (
    r"(min|max)(imum)?|m[ií]nimo|m[aá]ximo|median|count|sd|st(an)?d(ard)?\.? ?(dev\w*)?"
)
# Such as `Total`, `Monthly average` or `Max PPV`.
_SUMMARY_LABEL = re.compile(
    rf"(\w+ )?((?P<total>{_TOTAL_WORDS})|(?P<mean>{_MEAN_WORDS})|{_OTHER_STATISTIC_WORDS})\b"
    r"(?P<trailing_text>.{0,25})",
    re.IGNORECASE,
)


def read_table(path: Path | str, sheet: str | None = None) -> pd.DataFrame:
    """Read a CSV file or a workbook as a person would.

    The separator, encoding, decimal mark and header are found, and titles, notes and totals are
    passed over. A column that is mostly numbers becomes floats, with NaN for its other cells.
    `attrs["left_out"]` lists the line and reason for the rows and cells below the header that were
    not read. `attrs["notes"]` tells of hidden rows, a guessed encoding, and oversized sheets.

    `path` is the file, and `sheet` names a workbook's sheet if several have a table.

    Examples
    --------
    >>> _ = Path("shots.csv").write_text("North Pit\\n\\nDistance;PPV\\n120;8,5\\n240;2,9\\n")
    >>> read_table("shots.csv")
       Distance  PPV
    0     120.0  8.5
    1     240.0  2.9
    """
    table = read_matching_sheet(path, sheet, _require_numbers, "Choose one with `sheet`.")
    reason_by_unusable_line = table.broken | table.suspect
    left_out = [*table.skipped.items(), *reason_by_unusable_line.items()]
    table = table.take(np.flatnonzero(~np.isin(table.lines, list(reason_by_unusable_line))))
    data = {}
    for name, column in table.columns.items():
        data[name] = column.labels
        if column.is_numeric or column.is_empty.all():
            column.check()
            data[name] = column.numbers
            left_out += [
                (int(table.lines[row]), column.why_no_number(row))
                for row in np.flatnonzero(np.isnan(column.numbers) & column.has_entry).tolist()
            ]
    frame = pd.DataFrame(data)
    frame.attrs["left_out"] = sorted(left_out)
    frame.attrs["notes"] = list(table.notes)
    return frame


def read_matching_sheet(
    source: Path | str | pd.DataFrame,
    sheet: str | None,
    interpret: Callable[[Table], Result],
    how_to_choose: str = _CHOOSE_SHEET_BY_SAVING,
) -> Result:
    """The result of `interpret` for the one sheet on which it raises no InputError.

    Where several sheets match, `how_to_choose` tells the user what to do.
    """
    if isinstance(source, pd.DataFrame):
        return interpret(_from_frame(source))
    grids, size_errors = read_grids(Path(source), sheet)
    too_large_notes = tuple(f"Not read: {error}" for error in size_errors)
    results = {}
    error_by_row_count: dict[int, InputError] = {}
    for grid in grids:
        try:
            table = table_of(grid)
            if grid.sheet is not None:
                other_sheets = partial(_other_sheets, Path(source), grid.sheet, grid, table)
                table = replace(table, other_sheets=other_sheets)
            results[grid.name] = interpret(replace(table, notes=table.notes + too_large_notes))
        except InputError as error:
            error_by_row_count.setdefault(len(grid.rows), error)
    if len(results) > 1:
        sheet_names = "; ".join(results)
        raise InputError(f"Several sheets could be meant ({sheet_names}). {how_to_choose}")
    if not results:
        causes: list[InputError] = [*size_errors]
        if error_by_row_count:  # Of the sheets that were read, only the longest's error is given.
            causes.append(error_by_row_count[max(error_by_row_count)])
        raise InputError(" ".join(map(str, causes)) or f"{source} has no visible sheet.")
    return next(iter(results.values()))


def read_grids(path: Path, sheet: str | None) -> tuple[list[Grid], list[TooLargeError]]:
    """The named sheet, or else every visible one; and an error for each that is too large.

    The file's content tells its format, whatever its name.
    """
    try:
        with expand_tilde(path).open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except FileNotFoundError:
        raise InputError(f"There is no file {path}.") from None
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    check_limit(path.name, len(data), MAX_BYTES, "bytes")
    if data.startswith((ZIP_SIGNATURE, XLS_SIGNATURE)):
        return read_sheets(data, path.name, sheet)
    if sheet is not None:
        raise InputError(f"{path.name} is a text file, so it has no sheet '{sheet}'.")
    return [read_delimited(data, path.name)], []


def table_of(grid: Grid) -> Table:
    """The grid with its header found, and its notes and totals set aside."""
    width = max(map(len, grid.rows), default=0)
    padded = [row if len(row) == width else row + [""] * (width - len(row)) for row in grid.rows]
    cells = _tidy_cells(np.array(padded, dtype=object).reshape(len(padded), width))
    filled_rows = np.flatnonzero((cells != "").any(axis=1))
    if not len(filled_rows):
        raise InputError(f"{grid.name} is empty.")
    cells, lines = cells[filled_rows], np.array(grid.lines)[filled_rows]
    row_lengths = np.array([len(row) for row in grid.rows])[filled_rows]
    header = _require_header(grid.name, cells, lines)
    header_rows, body_rows = slice(header.row, header.end), slice(header.end, None)
    header_width = row_lengths[header_rows].max()
    misaligned = _misaligned_lines(
        grid, cells[body_rows], row_lengths[body_rows], header_width, lines[body_rows]
    )

    filled_columns = np.flatnonzero((cells[header.row :, :header_width] != "").any(axis=0)).tolist()
    captions = {
        header.names[position]: header.captions[position] or grid.suffixes.get(position, "")
        for position in filled_columns
    }
    table = _parse_columns(
        grid.name, captions, cells[body_rows, filled_columns], lines[body_rows], grid.separator
    )
    table = _without_non_records(table, list(cells[header_rows, filled_columns]))
    if not len(table):
        raise InputError(f"{grid.name} has no rows below its header.")

    notes = grid.notes
    hidden_rows = np.flatnonzero(np.isin(table.lines, grid.hidden_lines))
    if len(hidden_rows):
        notes += (f"Hidden rows are used like any other: {table.name_lines(hidden_rows)}.",)
    return replace(
        table.with_dittos_resolved(),  # Only now, so that no ditto mark copies a note or a total.
        broken={line: reason for line, reason in misaligned.items() if line not in table.skipped},
        titles=tuple(cell_text(cell) for cell in cells[: header.row].flat if cell != ""),
        notes=notes,
        comments={line: str(_tidy_cell(text)) for line, text in grid.comments.items()},
    )


def _from_frame(frame: pd.DataFrame) -> Table:
    check_size("The table", *frame.shape)
    captions = {str(name).strip(): "" for name in frame.columns}
    if frame.empty or len(captions) < len(frame.columns):
        raise InputError("The table must have rows, and a different name for each column.")
    cells = _tidy_cells(frame.astype(object).where(frame.notna(), "").to_numpy())
    lines = np.arange(len(frame)) + FIRST_LINE
    return _parse_columns("the table", captions, cells, lines, None).with_dittos_resolved()


def _other_sheets(path: Path, sheet: str, grid: Grid, table: Table) -> dict[str, Table]:
    """The tables of the sheets other than `sheet`, whose cells are `grid` and hold `table`."""
    tables = {}
    for name, other in read_other_sheets(expand_tilde(path).read_bytes(), path.name, sheet).items():
        try:
            tables[name] = table_of(other)
        except InputError:
            with suppress(InputError):  # A sheet that holds no table is ignored.
                tables[name] = _as_continuation(other, grid, table)
    return tables


def _as_continuation(headless: Grid, grid: Grid, table: Table) -> Table:
    """Read `headless` under the header of `grid`, if it has numbers where that grid's table has."""
    rows = grid.rows[: grid.lines.index(table.lines[0])] + headless.rows
    continued = table_of(Grid(headless.name, rows, list(range(1, len(rows) + 1))))
    expected, found = (
        {name for name, column in each.columns.items() if column.is_numeric}
        for each in (table, continued)
    )
    if 2 * len(expected & found) <= len(expected):
        raise InputError(f"{headless.name} does not continue {table.name}.")
    return continued


def _require_numbers(table: Table) -> Table:
    if not any(np.isfinite(column.amounts).any() for column in table.columns.values()):
        raise InputError(f"{table.name} holds no numbers.")
    return table


def _require_header(name: str, cells: np.ndarray, lines: Ints) -> Header:
    header = find_header(cells, lines)
    if header is None:
        # If the last row is the fullest, it may be a header, such as `7 day`, with no data.
        filled_counts = (cells != "").sum(axis=1)
        if (filled_counts[:-1] < filled_counts[-1]).all():
            raise InputError(
                f"{name} has only one full row, on line {lines[-1]}. It needs a header, and "
                "rows below it."
            )
        raise InputError(f"{name} has no header. Put a row of column names above line {lines[0]}.")
    if header.end == len(cells):
        raise InputError(f"{name} has no rows below its header.")
    return header


def _misaligned_lines(
    grid: Grid, cells: np.ndarray, row_lengths: Ints, header_width: int, lines: Ints
) -> dict[int, str]:
    """Line → reason, where a stray or a lost separator has moved cells into other columns."""
    is_misaligned = (cells[:, header_width:] != "").any(axis=1)
    is_short = row_lengths < header_width
    # A short row may only lack trailing empty cells. It is taken to have lost a separator if under
    # 10% of the rows are short and no full row ends in an empty cell, or if spaces separate cells.
    is_last_cell_filled = cells[~is_short, header_width - 1] != ""
    if (is_short.mean() < 0.1 and is_last_cell_filled.all()) or grid.separator == " ":
        is_misaligned |= is_short
    advice = f"check its '{grid.separator}' separators"
    reasons = {
        int(line): f"{length} cells for {header_width} names; {advice}"
        for line, length in zip(lines[is_misaligned], row_lengths[is_misaligned], strict=True)
    }
    if is_misaligned.mean() > 0.5:
        line, reason = next(iter(reasons.items()))
        raise InputError(f"Line {line} of {grid.name}, like most, has {reason}.")
    return reasons


def _parse_columns(
    name: str, captions: dict[str, str], cells: np.ndarray, lines: Ints, separator: str | None
) -> Table:
    """The table of the cells below the header. `captions` is heading → `Column.caption`."""
    parsed_columns = [ParsedCells(column) for column in cells.T]
    # How many cells of the whole file show a decimal point, and how many a decimal comma
    file_votes: Counter[str] = sum((parsed.votes() for parsed in parsed_columns), Counter())
    columns = {}
    for heading, column_cells, parsed in zip(captions, cells.T, parsed_columns, strict=True):
        amounts, is_unclear = parsed.amounts(file_votes, separator)
        ambiguity = ""
        if is_unclear.any():
            row = is_unclear.argmax()
            ambiguity = (
                f"'{column_cells[row]}' in column '{heading}', line {lines[row]} of {name}, "
                f"could be {parsed.if_point[row]:g} or {parsed.if_comma[row]:g}. Write it without "
                "a thousands separator, or with more or fewer than three decimals."
            )
        columns[heading] = Column(
            heading, captions[heading], column_cells, amounts, parsed.affixes, ambiguity
        )
    return Table(name, columns, lines)


def _tidy_cell(cell: object) -> str | float:
    """A number as a float, and anything else as text. Text is trimmed and loses control codes."""
    if isinstance(cell, str):
        if not cell.isprintable():
            cell = _CONTROL_CODES.sub(" ", _TERMINAL_ESCAPES.sub("", cell))
        elif cell.isascii():
            return cell.strip()  # The fast path, which nearly every cell takes.
        return unicodedata.normalize("NFC", cell.strip(_INVISIBLE_CHARACTERS))
    if isinstance(cell, int | float | np.number) and not isinstance(cell, bool):
        return float(cell)
    if isinstance(cell, datetime.datetime):
        return cell.isoformat(" ").removesuffix(" 00:00:00")
    return cell.value if isinstance(cell, CellError) else str(cell)


_tidy_cells = np.frompyfunc(_tidy_cell, 1, 1)


def _without_non_records(table: Table, header_rows: list[np.ndarray]) -> Table:
    """Drop summaries, notes, comments and repeated headers.

    Such a row stays if it is filled like a record, and is listed in `Table.suspect`.
    """
    reasons = _find_non_records(table, header_rows)
    suspect_rows = _rows_like_records(table, reasons)
    suspect = {int(table.lines[row]): reasons.pop(row) for row in suspect_rows}
    skipped, free_text = {}, {}
    for row, reason in reasons.items():
        line = int(table.lines[row])
        skipped[line] = reason
        texts = [column.text[row] for column in table.columns.values() if column.text[row]]
        if len(texts) == 1:
            free_text[line] = texts[0]
    records = table.take(np.delete(np.arange(len(table)), list(reasons)))
    return replace(records, skipped=skipped, suspect=suspect, free_text=free_text)


def _find_non_records(table: Table, header_rows: list[np.ndarray]) -> dict[int, str]:
    """Row → why the row does not look like a record."""
    columns = list(table.columns.values())
    cells = np.column_stack([column.cells for column in columns])
    is_filled = cells != ""
    is_text = is_filled & np.isnan(np.column_stack([column.amounts for column in columns]))
    is_numeric_column = [column.is_numeric for column in columns]
    reasons = _summary_rows(columns, is_numeric_column, is_filled, is_text)
    has_number = (is_filled & ~is_text).any(axis=1)
    for row in np.flatnonzero(~has_number).tolist():
        first_filled_column = is_filled[row].argmax()
        text = str(cells[row, first_filled_column])
        # A short name alone, such as `Blast 7`, is a record that lacks its numbers.
        is_short_name = len(text.split()) <= 2 and text[0].isalnum()
        is_record_name = is_short_name and not is_numeric_column[first_filled_column]
        is_lone_cell = is_filled[row].sum() == 1 and len(columns) > 1
        if any((cells[row] == header_row).all() for header_row in header_rows):
            reasons[row] = "repeats the header"
        elif row + 1 < len(table) and _is_second_header(cells[row], header_rows[0]):
            raise InputError(
                f"Line {table.lines[row]} of {table.name} is a second header, with other columns "
                "or units than the first. Put all the rows under one header, in its units."
            )
        elif text.startswith("# ") or (is_lone_cell and not is_record_name):
            reasons[row] = f"a note, not a record: '{text[:40]}'"
    comment_texts = {cell for cell in set(cells[is_text[:, 0], 0]) if is_comment(cell)}
    comment_rows = [row for row, cell in enumerate(cells[:, 0]) if cell in comment_texts]
    # If a quarter or more of the rows start with a comment mark, they hold names such as `#7`.
    if 4 * len(comment_rows) < len(table):
        for row in comment_rows:
            reasons[row] = f"a comment, not a record: {columns[0].quote(row)}"
    if _ends_in_column_sums(columns):
        reasons.setdefault(len(table) - 1, "the total of the rows above")
    return reasons


def _summary_rows(
    columns: list[Column], is_numeric_column: list[bool], is_filled: Bools, is_text: Bools
) -> dict[int, str]:
    """Row → reason, for the rows of totals, means and other statistics.

    A row's label is its first filled cell, if that is text.
    """
    first_filled_columns = is_filled.argmax(axis=1)
    labelled_rows = np.flatnonzero(is_text[np.arange(len(is_filled)), first_filled_columns])
    labels = {int(row): columns[first_filled_columns[row]].cells[row] for row in labelled_rows}
    match_by_label = {label: _SUMMARY_LABEL.fullmatch(label) for label in set(labels.values())}
    match_by_row = {row: match for row, label in labels.items() if (match := match_by_label[label])}
    # In a column of text, `Average` may be a hardness and `Max` a name. There, unless the label is
    # a plain total, it must occur only in the footer, and the footer must have a mean or a total.
    # The footer is the last run of rows that have such a label or no number.
    footer_start = len(is_filled)
    has_number = np.any(is_filled & ~is_text, axis=1)
    while footer_start and (footer_start - 1 in match_by_row or not has_number[footer_start - 1]):
        footer_start -= 1
    labels_above = {label for row, label in labels.items() if row < footer_start}
    footer_matches = [
        match for row, match in match_by_row.items() if labels[row] not in labels_above
    ]
    is_summary_footer = any(match["mean"] or match["total"] for match in footer_matches) or any(
        _repeats_extremes(columns, row, footer_start) for row in match_by_row if row >= footer_start
    )
    return {
        row: f"a summary, not a record: '{labels[row]}'"
        for row, match in match_by_row.items()
        if (match["total"] and not match["trailing_text"].strip(" :"))
        or is_numeric_column[first_filled_columns[row]]
        or (is_summary_footer and labels[row] not in labels_above)
    }


def _repeats_extremes(columns: list[Column], row: int, footer_start: int) -> bool:
    """Whether the row has numbers, and each is its column's least or greatest above the footer."""
    is_extreme = []
    for column in columns:
        if np.isfinite(column.amounts[row]):
            above = pd.Series(column.numbers[:footer_start])
            is_extreme.append(np.isclose(column.amounts[row], [above.min(), above.max()]).any())
    return bool(is_extreme) and all(is_extreme)


def _ends_in_column_sums(columns: list[Column]) -> bool:
    """Whether most of the last row's numbers are the sums of their columns, to within 0.1%.

    False with five rows or fewer, where that could be chance.
    """
    numbers_by_column = [column.numbers for column in columns if np.isfinite(column.numbers[-1])]
    is_sum = [
        values[-1] != 0 and np.isclose(values[-1], np.nansum(values[:-1]), rtol=1e-3)
        for values in numbers_by_column
    ]
    return len(columns[0].cells) > 5 and 2 * sum(is_sum) > len(is_sum)


def _is_second_header(cells: np.ndarray, header: np.ndarray) -> bool:
    """Whether a row differs from the header, but has half or more of its headings, units aside."""

    def without_units(texts: list[str]) -> set[str]:
        return {re.split(r" ?[(\[]", text)[0] for text in texts} - {""}

    headings, row_texts = ([str(cell).casefold() for cell in row] for row in (header, cells))
    differs = any(new not in (old, "") for old, new in zip(headings, row_texts, strict=True))
    repeated_headings = without_units(headings) & without_units(row_texts)
    return differs and len(repeated_headings) >= max(2, len(without_units(headings)) / 2)


def _rows_like_records(table: Table, reasons: dict[int, str]) -> list[int]:
    """The rows in `reasons` that are filled like records, as a blast named `#21` is."""
    record_rows = np.delete(np.arange(len(table)), list(reasons))
    if not reasons or not len(record_rows):
        return []
    columns = list(table.columns.values())
    is_filled = np.column_stack([column.cells != "" for column in columns])
    has_number = np.column_stack([np.isfinite(column.amounts) for column in columns])
    is_usually_filled = is_filled[record_rows].mean(axis=0) >= 0.9
    is_numeric_column = has_number[record_rows].mean(axis=0) > 0.5
    rows = []
    for row in reasons:
        has_expected_number = has_number[row, is_usually_filled & is_numeric_column]
        has_expected_text = is_filled[row, is_usually_filled & ~is_numeric_column]
        min_number_count = 1 if len(has_expected_number) == 1 else 2
        has_enough_numbers = has_expected_number.sum() >= min_number_count
        # A total has numbers too, but no date or name beside its label.
        has_all_texts = len(has_expected_text) > 1 and has_expected_text.all()
        if has_enough_numbers and (has_all_texts or is_comment(columns[0].cells[row])):
            rows.append(row)
    return rows
