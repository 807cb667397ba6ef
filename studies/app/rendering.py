"""Builds HTTP responses: a screen, a redirection, or a file to save, such as a workbook."""

from __future__ import annotations

import csv
import io
import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import date
from typing import TYPE_CHECKING, Any
from urllib.parse import urlencode

import xlsxwriter
from flask import abort, g, make_response, redirect, render_template, request, send_file, url_for
from werkzeug import Response

from studies.app.sites import safe_name
from studies.app.wording import in_page_words
from wrf.text import as_text, number_text

if TYPE_CHECKING:
    import pandas as pd

    from wrf.tables.table import Table

NO_FRAMES = "frame-ancestors 'none'"  # forbids showing the response inside another page
_DOCUMENT_POLICY = f"default-src 'none'; img-src data:; style-src 'unsafe-inline'; {NO_FRAMES}"
"""The content security policy of a page to print, which embeds its pictures and its style."""
_COLUMN_PADDING = 3  # in characters
_MAX_COLUMN_WIDTH = 50  # in characters
_EXCEL_DIGITS = 15  # the significant digits that Excel keeps
_NUMBER = re.compile(r"-?\d{1,15}(\.\d{1,15})?")


@dataclass(frozen=True)
class TextTable:
    """A table whose cells are text, ready for a template or a workbook."""

    title: str
    headings: list[str]
    rows: list[list[str]]

    @classmethod
    def from_frame(cls, title: str, table: pd.DataFrame) -> TextTable:
        rows = [list(map(as_text, row)) for row in table.itertuples(index=False, name=None)]
        return cls(title.strip(), list(map(str, table.columns)), rows)

    @classmethod
    def as_written(cls, table: Table, row_indices: Iterable[int]) -> TextTable:
        """Some rows of a user's file, each preceded by its line number."""
        columns = [column.text for column in table.columns.values()]
        rows = [[str(table.lines[i]), *(cells[i] for cells in columns)] for i in row_indices]
        return cls(table.name, ["line", *table.columns], rows)

    @property
    def is_numeric_column(self) -> list[bool]:
        """Whether each column is mostly of numbers, and so is aligned right."""
        columns = list(zip(*self.rows, strict=True)) or [()] * len(self.headings)
        return list(map(_is_mostly_numbers, columns))


def render_screen(
    template: str, tables: Sequence[TextTable] = (), notes: Sequence[str] = (), **values: Any
) -> Response:
    """Render a screen's template with `values`.

    If the URL's `save` is the title of one of the `tables`, send that table and the `notes` as a
    workbook instead.
    """
    if (title := request.args.get("save")) is not None and tables:
        table = next((each for each in tables if each.title == title), None) or abort(404)
        notes = [reworded(text) for text in (table.title, *notes)]
        return file_response(workbook(table.headings, table.rows, notes), title, ".xlsx")
    return make_response(render_template(f"{template}.html.jinja", site=g.get("site"), **values))


def file_response(content: bytes, name: str, suffix: str) -> Response:
    """Send a file, with the site and the date added to its name.

    It opens in the browser, unless it is a workbook or the URL has `save`.
    """
    is_attachment = suffix == ".xlsx" or "save" in request.args
    name = f"{safe_name(g.site.name)}, {safe_name(name)}, {date.today()}{suffix}"
    response = send_file(io.BytesIO(content), as_attachment=is_attachment, download_name=name)
    # A browser's PDF viewer counts as a plug-in, which `_DOCUMENT_POLICY` would block.
    policy = NO_FRAMES if suffix == ".pdf" else _DOCUMENT_POLICY
    response.headers.update({"Content-Security-Policy": policy, "Cache-Control": "no-store"})
    return response


def reworded(text: str) -> str:
    """Reword a command's message, so that it names this screen's fields and not options."""
    if "site" in g:  # remove the site's folder and subfolder from paths, leaving the file's name
        text = re.sub(rf"{re.escape(str(g.site.folder))}[/\\]([a-z]+[/\\])?", "", text)
    text = in_page_words(text, g.get("labels", {}))
    is_sheet_page = request.endpoint == "sheet"
    return text.replace("on the Sheet page", "on this page") if is_sheet_page else text


def this_url(**changes: object) -> str:
    """This page's URL with these changes to its query, and without its one-time notices."""
    notices = ("done", "changed")  # these make a screen say what was saved, or what has changed
    parameters = {name: value for name, value in request.args.items() if name not in notices}
    query = urlencode(parameters | changes)
    address = url_for(request.endpoint or "", **(request.view_args or {}))
    return f"{address}?{query}" if query else address


def redirect_to(endpoint: str, **values: Any) -> Response:
    return redirect(url_for(endpoint, **values), 303)


def redirect_to_answer(question_name: str, typed: Mapping[str, str]) -> Response:
    """Redirect to a URL that holds the question, so the answer can be reloaded or bookmarked."""
    query = urlencode({"ask": "", **typed})
    return redirect(f"{url_for('question', name=question_name)}?{query}#answer", 303)


def workbook(
    headings: Sequence[str],
    rows: Sequence[Sequence[str]],
    notes: Sequence[str] = (),
    titles: Sequence[str] = (),
) -> bytes:
    """A table for Excel. Unlike CSV, a workbook is read the same way in every locale.

    `notes` go on a second worksheet, and `titles` above the table.
    """
    content = io.BytesIO()
    with xlsxwriter.Workbook(content, {"in_memory": True}) as book:
        worksheet, bold = book.add_worksheet("Table"), book.add_format({"bold": True})
        date_format = book.add_format({"num_format": "yyyy-mm-dd"})
        heading_row = len(titles) + 1 if titles else 0
        for row, title in enumerate(titles):
            worksheet.write_string(row, 0, title)
        for column, (heading, *cells) in enumerate(zip(headings, *rows, strict=True)):
            text_width = max(map(len, (heading, *cells)))
            width = min(text_width + _COLUMN_PADDING, _MAX_COLUMN_WIDTH)
            worksheet.set_column(column, column, width)
            worksheet.write_string(heading_row, column, heading, bold)
            for row, cell in enumerate(cells, heading_row + 1):
                if _is_kept_as_number(cell):
                    worksheet.write_number(row, column, float(cell))
                elif day := _as_date(cell):
                    worksheet.write_datetime(row, column, day, date_format)
                elif cell:
                    worksheet.write_string(row, column, cell)
        worksheet.freeze_panes(heading_row + 1, 0)
        if notes:
            notes_worksheet = book.add_worksheet("About it")
            wrapping = book.add_format({"text_wrap": True})
            notes_worksheet.set_column(0, 0, 2 * _MAX_COLUMN_WIDTH, wrapping)
            for row, note in enumerate(notes):
                notes_worksheet.write_string(row, 0, note)
    return content.getvalue()


def workbook_from_csv(content: bytes) -> bytes:
    """A command's CSV output as a workbook."""
    lines = csv.reader(io.StringIO(content.decode()))
    headings, *rows = ([_cleaned_csv_cell(cell) for cell in line] for line in lines)
    return workbook(headings, rows)


def _cleaned_csv_cell(cell: str) -> str:
    """Drop the `.0` of a whole number, and the `'` that keeps text from being a formula."""
    if re.fullmatch(r"-?\d+\.0", cell):
        return cell.removesuffix(".0")
    return re.sub(r"^'(?=\s*[=+\-@])", "", cell)


def _as_date(cell: str) -> date | None:
    with suppress(ValueError):
        return date.fromisoformat(cell) if re.fullmatch(r"(19|2\d)\d\d-\d\d-\d\d", cell) else None
    return None


def _is_mostly_numbers(cells: Sequence[str]) -> bool:
    filled_cells = [cell.lstrip("<>") for cell in cells if cell not in ("", "–")]
    return sum(map(_is_kept_as_number, filled_cells)) > len(filled_cells) / 2


def _is_kept_as_number(cell: str) -> bool:
    """Whether Excel would show the number just as it is written. Names such as 007 stay text.

    >>> [_is_kept_as_number(cell) for cell in ("8.9", "-2", "007", "3.10", "3-14")]
    [True, True, False, False, False]
    """
    return bool(_NUMBER.fullmatch(cell)) and number_text(float(cell), _EXCEL_DIGITS) == cell
