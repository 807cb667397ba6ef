"""From a file's bytes to rows of cells, within limits."""

import csv
import io
import re
import zipfile
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import chardet
from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, SheetVisibleEnum

from wrf.errors import InputError

MAX_BYTES = 100_000_000
MAX_UNPACKED_BYTES = 400_000_000
MAX_ROWS = 500_000
MAX_COLUMNS = 500
MAX_CELLS = 10_000_000

_ZIP, _OLD_EXCEL = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
_DAMAGE = (CalamineError, zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, UnicodeError)
_FAR_CELL = re.compile(
    rb'<(?:\w+:)?c [^>]*?r="(?=[A-Z]{2}|.\d{5})([A-Z]{1,3})(\d{1,9})"[^>]*(?<!/)>'
)
_CODE_PAGES = ("cp1252", "cp1250", "cp1251", "cp1253", "cp1254", "cp850", "mac-roman")
_ENCODINGS = (
    *_CODE_PAGES,
    "gb18030",
    "cp932",
    "cp949",
    "utf-8",
    "utf-16",
    "utf-16-le",
    "utf-16-be",
    "utf-32",
)
_SEPARATORS = "\t;|, "
_NUMERIC = re.compile(r"\s*[-+]?\d+([.,]\d+)*\s*[a-zA-Z/%]*")


@dataclass(frozen=True)
class Grid:
    """A text file or one sheet, before any row has a meaning."""

    name: str
    rows: list[list[Any]]
    lines: list[int]
    separator: str | None = None
    """None for a sheet."""


def read_grids(path: Path, sheet: str | None) -> list[Grid]:
    """The named sheet, or else every visible one. The content tells the format, not the name."""
    try:
        with path.expanduser().open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except FileNotFoundError:
        raise InputError(f"There is no file {path}.") from None
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    _limit(path.name, len(data), MAX_BYTES, "bytes")
    if data.startswith((_ZIP, _OLD_EXCEL)):
        try:
            return list(_sheets(data, path.name, sheet))
        except _DAMAGE as error:
            raise InputError(
                f"Cannot open {path.name} as a workbook ({error}). Save it again as .xlsx or "
                "CSV, without a password."
            ) from error
    if sheet is not None:
        raise InputError(f"{path.name} is a text file, so it has no sheet '{sheet}'.")
    return [_delimited(_decode(data, path.name), path.name)]


def check_size(name: str, rows: int, columns: int) -> None:
    _limit(name, rows, MAX_ROWS, "rows")
    _limit(name, columns, MAX_COLUMNS, "columns")
    _limit(name, rows * columns, MAX_CELLS, "cells")


def _limit(name: str, count: int, most: int, what: str) -> None:
    if count > most:
        raise InputError(f"{name} is over the limit of {most:,} {what}. Keep only what you need.")


def _sheets(data: bytes, file: str, sheet: str | None) -> Iterator[Grid]:
    if data.startswith(_ZIP):
        _check_archive(data, file)
    book = CalamineWorkbook.from_filelike(io.BytesIO(data))
    merges = b"opendocument" not in data[:200]  # calamine cannot tell an .ods file's merged cells
    if sheet is None:
        names = [s.name for s in book.sheets_metadata if s.visible == SheetVisibleEnum.Visible]
    else:
        names = [n for n in book.sheet_names if n.strip().casefold() == sheet.strip().casefold()]
        if not names:
            raise InputError(
                f"{file} has no sheet '{sheet}'. It has: {', '.join(book.sheet_names)}."
            )
    for name in names:
        rows = _cells(book.get_sheet_by_name(name, load_merged_cells=merges), file, merges)
        label = file if len(book.sheet_names) == 1 else f"{file}, sheet {name}"
        yield Grid(label, rows, list(range(1, len(rows) + 1)))


def _check_archive(data: bytes, file: str) -> None:
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        unpacked = sum(member.file_size for member in archive.infolist())
        _limit(file, unpacked, MAX_UNPACKED_BYTES, "bytes unpacked")
        for member in archive.infolist():
            # Reading checks the stated size. A sheet is loaded as a full rectangle, so one stray
            # cell far away could fill the memory.
            rows, letters = 0, set()
            for cell in _FAR_CELL.finditer(archive.read(member)):
                rows = max(rows, int(cell[2]))
                letters.add(cell[1])
            columns = [sum((c - 64) * 26**i for i, c in enumerate(name[::-1])) for name in letters]
            check_size(file, rows, max(columns, default=0))


def _cells(sheet: CalamineSheet, file: str, merges: bool) -> list[list[Any]]:
    if sheet.end is None:
        return []
    check_size(file, sheet.end[0] + 1, sheet.end[1] + 1)
    rows = sheet.to_python(skip_empty_area=False)
    # A cell merged downwards holds for each of its rows.
    for (top, left), (bottom, _) in sheet.merged_cell_ranges if merges else ():
        for row in rows[top + 1 : bottom + 1]:
            if left < len(row):
                row[left] = rows[top][left]
    return rows


def _decode(data: bytes, file: str) -> str:
    try:
        text = data.decode("utf-8")
    except UnicodeDecodeError:
        text = None
    if text is None or b"\0" in data:
        # Rows of digits say nothing of the encoding, and drown the few words that do.
        words = (line for line in data.splitlines() if not line.isascii())
        sample = data if b"\0" in data else b"\n".join(islice(words, 1000))
        encoding = chardet.detect(sample, include_encodings=_ENCODINGS)["encoding"]
        text = data.decode(encoding, errors="replace") if encoding else None
    if text is None or text.lstrip().lower().startswith(("%pdf", "<?xml", "<html", "<!doc")):
        raise InputError(f"{file} is neither a CSV file nor a workbook. Save it as one.")
    return text.lstrip("\ufeff").rstrip("\x1a")


def _delimited(text: str, file: str) -> Grid:
    check_size(file, max(text.count("\n"), text.count("\r")), 1)
    stream = io.StringIO(text, newline=None)
    sample = [line[:10_000] for line in islice(stream, 200)]
    stream.seek(0)
    rows, lines, line, width = [], [], 1, 0
    try:
        separator = max(_SEPARATORS, key=lambda candidate: _numbers_found(sample, candidate))
        reader = csv.reader(stream, delimiter=separator, skipinitialspace=True)
        for row in reader:
            if reader.line_num > line + 1 and _swallows_rows(row, separator):
                raise csv.Error("a quotation mark is not closed")
            if len(row) > width:
                width = len(row)
                check_size(file, text.count("\n"), width)
            rows.append(row)
            lines.append(line)
            line = reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"Cannot read line {line} of {file}: {error}.") from error
    return Grid(file, rows, lines, separator)


def _numbers_found(sample: list[str], separator: str) -> tuple[int, bool]:
    """The right separator is the one that sets most numbers free."""
    rows = [row for row in csv.reader(sample, delimiter=separator) if len(row) > 1]
    return sum(bool(_NUMERIC.fullmatch(cell)) for row in rows for cell in row), bool(rows)


def _swallows_rows(row: list[str], separator: str) -> bool:
    """Whether a cell of several lines holds what look like the table's next rows."""
    inner = [line for cell in row for line in cell.splitlines()[1:]]
    return _numbers_found(inner, separator)[0] > 2
