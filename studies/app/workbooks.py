"""A table saved for Excel. In a workbook, unlike in CSV, text stays text in every language."""

import csv
import io
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from datetime import date

import xlsxwriter

from wrf.text import plain

_NARROWEST, _WIDEST = 9, 50
_NUMBER = re.compile(r"-?\d{1,15}(\.\d{1,15})?")


def workbook(
    headings: Sequence[str],
    rows: Sequence[Sequence[str]],
    notes: Iterable[str] = (),
    titles: Sequence[str] = (),
) -> bytes:
    """The `notes` say what the table rests on, in a sheet of their own. `titles` go above it."""
    content = io.BytesIO()
    with xlsxwriter.Workbook(content, {"in_memory": True}) as book:
        sheet, bold = book.add_worksheet("Table"), book.add_format({"bold": True})
        dated = book.add_format({"num_format": "yyyy-mm-dd"})
        top = len(titles) + 1 if titles else 0
        for row, title in enumerate(titles):
            sheet.write_string(row, 0, title)
        for place, (heading, *cells) in enumerate(zip(headings, *rows, strict=True)):
            longest = max(map(len, (heading, *cells)))
            sheet.set_column(place, place, min(max(longest + 2, _NARROWEST), _WIDEST))
            sheet.write_string(top, place, heading, bold)
            for row, cell in enumerate(cells, top + 1):
                if is_number(cell):
                    sheet.write_number(row, place, float(cell))
                elif day := _as_day(cell):
                    sheet.write_datetime(row, place, day, dated)
                elif cell:
                    sheet.write_string(row, place, cell)
        sheet.freeze_panes(top + 1, 0)
        if notes := list(notes):
            about = book.add_worksheet("About it")
            about.set_column(0, 0, 2 * _WIDEST, book.add_format({"text_wrap": True}))
            for row, note in enumerate(notes):
                about.write_string(row, 0, note)
    return content.getvalue()


def from_csv(content: bytes) -> bytes:
    """A command's CSV, without the `'` that keeps its text from being taken for a formula."""
    lines = csv.reader(io.StringIO(content.decode()))
    headings, *rows = ([_unguarded(cell) for cell in line] for line in lines)
    return workbook(headings, rows)


def _unguarded(cell: str) -> str:
    if re.fullmatch(r"-?\d+\.0", cell):  # as pandas writes a whole number
        return cell.removesuffix(".0")
    return re.sub(r"^'(?=\s*[=+\-@])", "", cell)


def _as_day(cell: str) -> date | None:
    with suppress(ValueError):
        return date.fromisoformat(cell) if re.fullmatch(r"(19|2\d)\d\d-\d\d-\d\d", cell) else None
    return None


def is_number(cell: str) -> bool:
    """Only if Excel would show it as it is written, so that a name such as 007 or 3.10 stays.

    >>> [is_number(cell) for cell in ("8.9", "-2", "007", "3.10", "3-14")]
    [True, True, False, False, False]
    """
    return bool(_NUMBER.fullmatch(cell)) and plain(float(cell), 15) == cell
