"""From a workbook to grids, with its cells as Excel shows them."""

import io
import zipfile
import zlib
from contextlib import suppress
from xml.etree.ElementTree import ParseError

from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

from wrf.errors import InputError
from wrf.tables.appearance import Appearance
from wrf.tables.grid import Grid, TooLargeError, check_size
from wrf.tables.numbers import UNSAVED_FORMULA, read_cell
from wrf.tables.ods import read_open_appearance
from wrf.tables.xlsx import Archive

ZIP, OLD_EXCEL = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
_DAMAGE = (
    *(CalamineError, zipfile.BadZipFile, zlib.error, ParseError),
    *(EOFError, RuntimeError, UnicodeError),
)


def read_sheets(
    data: bytes, file: str, sheet: str | None
) -> tuple[list[Grid], list[TooLargeError]]:
    """The named sheet, or else every visible one; and the refusals of those that are too large."""
    grids, refusals = [], []
    try:
        archive = Archive(data, file) if data.startswith(ZIP) else None
        if archive and archive.part("xl/workbook.bin"):
            raise InputError(
                f"{file} is a binary workbook (.xlsb), in which a cell shown as 5% cannot be told "
                "from 0.05. Save it as .xlsx."
            )
        book = CalamineWorkbook.from_filelike(io.BytesIO(data))
        for name in _names(book, file, sheet):
            label = file if len(book.sheet_names) == 1 else f"{file}, sheet {name}"
            try:
                grids.append(_grid(book, data, archive, name, label, f"Sheet '{name}' of {file}"))
            except TooLargeError as refusal:
                refusals.append(refusal)
    except _DAMAGE as error:
        raise InputError(
            f"Cannot open {file} as a workbook ({error}). Save it again as .xlsx or CSV, without "
            "a password."
        ) from error
    return grids, refusals


def read_other_sheets(data: bytes, file: str, sheet: str) -> list[Grid]:
    """Every sheet but one, be it visible or not, as far as they can be read."""
    book, grids = CalamineWorkbook.from_filelike(io.BytesIO(data)), []
    others = [name for name in book.sheet_names if name != sheet]
    archive = Archive(data, file) if others and data.startswith(ZIP) else None
    for name in others:
        with suppress(InputError, *_DAMAGE):
            grids.append(_grid(book, data, archive, name, name, name))
    return grids


def _names(book: CalamineWorkbook, file: str, sheet: str | None) -> list[str]:
    if sheet is None:
        return [s.name for s in book.sheets_metadata if s.visible == SheetVisibleEnum.Visible]
    names = [n for n in book.sheet_names if n.strip().casefold() == sheet.strip().casefold()]
    if not names:
        raise InputError(f"{file} has no sheet '{sheet}'. It has: {', '.join(book.sheet_names)}.")
    return names


def _grid(
    book: CalamineWorkbook, data: bytes, archive: Archive | None, name: str, label: str, title: str
) -> Grid:
    markup = archive.markup(name, title) if archive else b""
    if archive and (trimmed := archive.trimmed(name, markup, title)):
        book = CalamineWorkbook.from_filelike(io.BytesIO(trimmed))
    open_document = archive.part("content.xml") if archive else None
    # Calamine cannot tell an .ods file's merged cells.
    sheet = book.get_sheet_by_name(name, load_merged_cells=not open_document)
    if sheet.end is None:
        return Grid(label, [], [])
    height, width = sheet.end[0] + 1, sheet.end[1] + 1
    check_size(title, height, width, f"row {height:,} and column {width:,}")
    if open_document:
        appearance = read_open_appearance(open_document, name, height, width)
    else:
        appearance = archive.appearance(markup) if archive else _old_appearance(data, name)
        appearance.merged.extend(sheet.merged_cell_ranges)
        appearance.comments.update(archive.comments(name) if archive else {})
    cells = sheet.to_python(skip_empty_area=False, preserve_errors=True)
    rows: list[list[object]] = [[*row] for row in cells]
    suffixes = _show_affixes(rows, appearance)
    percent_lines = _show(rows, appearance)
    # A cell merged downwards holds for each of its rows.
    for (top, left), (bottom, _) in appearance.merged:
        for row in rows[top + 1 : bottom + 1]:
            if left < len(row):
                row[left] = rows[top][left]
    hidden = [row + 1 for row in appearance.hidden_rows]
    comments: dict[int, str] = {}
    for (top, _), comment in sorted(appearance.comments.items()):
        comments[top + 1] = " ".join(f"{comments.get(top + 1, '')} {comment}".split())
    return Grid(
        label,
        rows,
        list(range(1, height + 1)),
        None,
        hidden,
        percent_lines,
        suffixes=suffixes,
        sheet=name,
        comments=comments,
    )


def _old_appearance(data: bytes, name: str) -> Appearance:
    from wrf.tables.xls import read_appearance  # its library takes a while to import

    return read_appearance(data, name)


def _show(rows: list[list[object]], appearance: Appearance) -> dict[int, list[int]]:
    """Put in the cells what Excel shows, and return the lines of each column's percentages."""
    height, width = len(rows), len(rows[0])
    failures = dict.fromkeys(appearance.unsaved_formulas, UNSAVED_FORMULA) | appearance.errors
    for (row, column), text in failures.items():
        if row < height and column < width:
            rows[row][column] = text
    lines: dict[int, list[int]] = {}
    for row, column in appearance.percentages:
        share = rows[row][column] if row < height and column < width else None
        if isinstance(share, str):
            share = _share_in(share)
        if isinstance(share, int | float):
            rows[row][column] = float(f"{100 * share:.15g}")
            lines.setdefault(column, []).append(row + 1)
    return lines


def _show_affixes(rows: list[list[object]], appearance: Appearance) -> dict[int, str]:
    """Put in the signs and the units that only some cells show; return those of whole columns."""
    suffixes = {}
    for column in {column for _, column in appearance.affixes if column < len(rows[0])}:
        shown = {
            row: appearance.affixes.get((row, column), ("", ""))
            for row, cells in enumerate(rows)
            if type(cells[column]) in (int, float)
        }
        afters = {after for _, after in shown.values()}
        units_differ = len(afters) > 1
        if len(afters) == 1 and (only := afters.pop()):
            suffixes[column] = only
        for row, (before, after) in shown.items():
            unit = after if units_differ and after != "%" else ""
            if before or unit:
                rows[row][column] = f"{before}{rows[row][column]:.15g} {unit}".strip()
    return suffixes


def _share_in(text: str) -> float | None:
    """The fraction that a cell formatted as a percentage holds as text, such as `0,05`."""
    point, comma, affix = read_cell(text.strip())
    return next((value for value in (point, comma) if abs(value) < 1 and not affix), None)
