"""Delimited text: reading it, with its encoding and separator detected, and writing CSV."""

import codecs
import csv
import io
import re
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import TextIO

import pandas as pd

from wrf.errors import InputError
from wrf.tables.table import MAX_COLUMNS, MAX_ROWS, Grid, check_size

_ENCODINGS = (
    "utf-8", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1250", "cp1251", "cp1252", "cp1253",
    "cp1254", "cp1255", "cp1256", "cp1257", "cp850", "cp874", "cp932", "euc-kr", "big5hkscs",
    "gb18030", "mac-roman",
)  # fmt: skip
"""The encodings that spreadsheets and instruments use. Rarer ones would invite false matches."""
_UNIT_SIGNS = re.compile(rb"(?:(?<=m)[\xb2\xb3]|(?<=\b[Nn])[\xba\xb0]|\xb0C)(?![A-Za-z\x80-\xff])")
"""The signs in m², m³, Nº, n° and °C, as the bytes that Windows writes for them."""
_STARTS_OF_OTHER_FORMATS = ("%pdf", "<?xml", "<html", "<!doc")  # in lower case
_SEPARATORS = "\t;|, "
# The separator is chosen from the first lines, each cut to a width in characters. The sample is
# smaller than the csv module's limit for one cell, so an unclosed quote in it raises no error.
_SAMPLE_LINES = 200
_SAMPLE_WIDTH = 600
_NUMBER_WITH_OPTIONAL_UNIT = re.compile(r"\s*[-+]?\d+([.,]\d+)*\s*[a-zA-Z/%]*")
_FORMULA_START = re.compile(r"[\t\r]|\s*[=+\-@＝＋－＠]")
_DASH_OR_NEGATIVE_NUMBER = re.compile(r"\s*(-|-[.,]?\d[\d.,]*([eE][-+]?\d+)?)\s*")


def read_delimited(data: bytes, file_name: str) -> Grid:
    """The non-empty rows of a text file, which has the content `data`."""
    text, encoding = _decode(data, file_name)
    stream = io.StringIO(text, newline=None)
    sample = [line[:_SAMPLE_WIDTH] for line in islice(stream, _SAMPLE_LINES)]
    stream.seek(0)
    separator = max(_SEPARATORS, key=lambda candidate: _separator_score(sample, candidate))
    reader = csv.reader(stream, delimiter=separator, skipinitialspace=True)
    rows: list[list[object]] = []
    line_numbers = []
    line_number = 1  # where the row starts; a quoted cell may span several lines
    width = 0  # the columns up to the farthest filled cell so far
    try:
        for row in reader:
            if reader.line_num > line_number + 1 and _has_unclosed_quote(row, separator):
                raise InputError(
                    f"Cannot read line {line_number} of {file_name}: "
                    "a quotation mark is not closed."
                )
            if any(row[width:]):
                width = max(position for position, cell in enumerate(row, 1) if cell)
            if any(row):
                rows.append([*row[: MAX_COLUMNS + 1]])
                line_numbers.append(line_number)
            if len(rows) > MAX_ROWS or width > MAX_COLUMNS:
                break
            line_number = reader.line_num + 1
    except csv.Error as error:
        raise InputError(
            f"Cannot read line {line_number} of {file_name}: a cell has over "
            f"{csv.field_size_limit():,} characters. Shorten it, or close its quotation mark."
        ) from error
    check_size(file_name, len(rows), width, f"line {line_number:,} and column {width:,}")
    for cells in rows:
        # One trailing empty cell is kept, to show that the row was not cut short.
        del cells[width + 1 :]
    notes = _encoding_notes(text, encoding, file_name)
    return Grid(file_name, rows, line_numbers, separator, notes=notes)


def write_csv(frame: pd.DataFrame, destination: Path | str | TextIO) -> None:
    """Write UTF-8 CSV. Text that a spreadsheet would take for a formula gets a leading `'`.

    `destination` is a path or an open text file. The `frame`'s index is not written. Given a path,
    a file with letters beyond ASCII begins with a byte-order mark, or Excel would garble them.

    Examples
    --------
    >>> import sys
    >>> write_csv(pd.DataFrame({"house": ["=Farm"], "level": [-2]}), sys.stdout)
    house,level
    '=Farm,-2
    """
    if isinstance(destination, str | Path):
        Path(destination).write_bytes(csv_bytes(frame))
        return
    escaped = frame.rename(columns=_escape_formula)
    for index, dtype in enumerate(frame.dtypes):
        if not pd.api.types.is_numeric_dtype(dtype):
            cells = [_escape_formula(cell) for cell in frame.iloc[:, index]]
            escaped.isetitem(index, pd.Series(cells, frame.index, dtype=object))
    escaped.to_csv(destination, index=False, lineterminator="\n")


def csv_bytes(frame: pd.DataFrame) -> bytes:
    """The content of the file that `write_csv` writes."""
    stream = io.StringIO()
    write_csv(frame, stream)
    text = stream.getvalue()
    return text.encode("ascii" if text.isascii() else "utf-8-sig")


def _decode(data: bytes, file_name: str) -> tuple[str, str]:
    """The text and its encoding."""
    encoding = _detect_encoding(data)
    # The ends of a file may hold a byte-order mark, and DOS's end-of-file mark.
    text = data.decode(encoding or "ascii", errors="replace").strip("\ufeff\x1a")
    if encoding is None or text.lstrip().lower().startswith(_STARTS_OF_OTHER_FORMATS):
        raise InputError(f"{file_name} is neither a CSV file nor a workbook. Save it as one.")
    return text, encoding


def _detect_encoding(data: bytes) -> str | None:
    """The likeliest encoding, or None for binary data. Valid UTF-8 with no zero byte is UTF-8."""
    if b"\0" in data:  # as in UTF-16, which cannot be cut into lines before it is decoded
        sample, candidates = data, list(_ENCODINGS)
    else:
        with suppress(UnicodeDecodeError):
            data.decode("utf-8")
            return "utf-8"
        # ASCII lines say nothing of the encoding, and would outweigh the few lines that do.
        sample = b"".join(line for line in data.splitlines(keepends=True) if not line.isascii())
        candidates = _encodings_keeping_unit_signs(sample)
    import chardet  # Imported here, because it is slow to import and most files are UTF-8.

    return chardet.detect(sample, include_encodings=candidates)["encoding"]


def _encodings_keeping_unit_signs(sample: bytes) -> list[str]:
    """The encodings in which the sample's unit signs are still ², ³ and °, and not letters."""
    sign_bytes = b"".join(_UNIT_SIGNS.findall(sample))
    signs = sign_bytes.decode("cp1252")
    return [name for name in _ENCODINGS if sign_bytes.decode(name, errors="replace") == signs]


def _encoding_notes(text: str, encoding: str, file_name: str) -> tuple[str, ...]:
    """A note on the encoding, with a word to check, unless it is UTF or Windows-1252."""
    if codecs.lookup(encoding).name.startswith(("utf", "cp1252")):
        return ()
    non_ascii_words = (word for word in re.findall(r"\w+", text[:100_000]) if not word.isascii())
    example = next(non_ascii_words, "")[:40]
    return (
        f"{file_name} is taken to be in the encoding {encoding}, which gives '{example}'. "
        "If that is garbled, save the file as UTF-8.",
    )


def _separator_score(sample: list[str], separator: str) -> tuple[int, bool]:
    """How many numbers the separator puts in cells of their own, and whether it splits any row."""
    split_rows = [row for row in csv.reader(sample, delimiter=separator) if len(row) > 1]
    # The spaces in the heading of a single column separate nothing.
    splits_rows = len(split_rows) > (1 if separator == " " else 0)
    cells = (cell for row in split_rows for cell in row)
    numbers = [cell for cell in cells if _NUMBER_WITH_OPTIONAL_UNIT.fullmatch(cell)]
    return len(numbers), splits_rows


def _has_unclosed_quote(row: list[str], separator: str) -> bool:
    """Whether a cell of several lines seems to hold the file's next rows."""
    later_lines = [line for cell in row for line in cell.splitlines()[1:]]
    number_count, _ = _separator_score(later_lines, separator)
    return number_count > 2  # A real remark seldom has so many numbers between separators.


def _escape_formula(cell: object) -> object:
    """The cell with uniform line breaks, and a leading `'` if it could be taken for a formula."""
    if not isinstance(cell, str):
        return cell
    # pandas does not quote a lone carriage return, which would then start a new row.
    text = re.sub(r"\r\n?", "\n", cell)
    is_formula = _FORMULA_START.match(cell) and not _DASH_OR_NEGATIVE_NUMBER.fullmatch(cell)
    return f"'{text}" if is_formula else text
