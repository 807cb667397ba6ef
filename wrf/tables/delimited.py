"""Delimited text: reading it in any encoding and with any separator, and writing safe CSV."""

import codecs
import csv
import io
import re
from itertools import islice
from pathlib import Path
from typing import TextIO

import pandas as pd

from wrf.errors import InputError
from wrf.tables.table import MAX_COLUMNS, MAX_ROWS, Grid, check_size

_ENCODINGS = (
    *("cp1252", "cp1250", "cp1251", "cp1253", "cp1254", "cp850", "mac-roman"),
    *("cp1255", "cp1256", "cp1257", "cp874", "gb18030", "big5hkscs", "cp932", "cp949"),
    *("utf-8", "utf-16", "utf-16-le", "utf-16-be", "utf-32"),
)
# m², cm³, Nº, n° and °C, as Windows writes them.
_WINDOWS_SIGNS = re.compile(
    rb"(?:(?<=m)[\xb2\xb3]|(?<=\b[Nn])[\xba\xb0]|\xb0C)(?![A-Za-z\x80-\xff])"
)
_SEPARATORS = "\t;|, "
_NUMBER_WITH_OPTIONAL_UNIT = re.compile(r"\s*[-+]?\d+([.,]\d+)*\s*[a-zA-Z/%]*")
_FORMULA_START = re.compile(r"[\t\r]|\s*[=+\-@＝＋－＠]")
_DASH_OR_NEGATIVE_NUMBER = re.compile(r"\s*(-|-[.,]?\d[\d.,]*([eE][-+]?\d+)?)\s*")


def read_delimited(data: bytes, file: str) -> Grid:
    """The rows of a text file that are not empty."""
    text, encoding = _decode(data, file)
    stream = io.StringIO(text, newline=None)
    sample = [line[:10_000] for line in islice(stream, 200)]
    stream.seek(0)
    rows: list[list[object]] = []
    lines, line, width = [], 1, 0
    try:
        separator = max(_SEPARATORS, key=lambda candidate: _separator_score(sample, candidate))
        reader = csv.reader(stream, delimiter=separator, skipinitialspace=True)
        for row in reader:
            if reader.line_num > line + 1 and _swallows_rows(row, separator):
                raise csv.Error("a quotation mark is not closed")
            if any(row[width:]):
                width = max(position for position, cell in enumerate(row, 1) if cell)
            if any(row):
                rows.append([*row[: MAX_COLUMNS + 1]])
                lines.append(line)
            if len(rows) > MAX_ROWS or width > MAX_COLUMNS:
                break
            line = reader.line_num + 1
    except csv.Error as error:
        cause = str(error)
        if "field limit" in cause:
            cause = (
                f"a cell has over {csv.field_size_limit():,} characters. Shorten it, or close its "
                "quotation mark"
            )
        raise InputError(f"Cannot read line {line} of {file}: {cause}.") from error
    check_size(file, len(rows), width, f"line {line:,} and column {width:,}")
    for cells in rows:
        # One trailing empty cell is kept, to show that the row was not cut short.
        del cells[width + 1 :]
    return Grid(file, rows, lines, separator, notes=_encoding_notes(text, encoding, file))


def write_csv(frame: pd.DataFrame, destination: Path | str | TextIO) -> None:
    """Write UTF-8 CSV. Text that a spreadsheet would take for a formula gets a leading `'`.

    A file with letters beyond ASCII begins with a byte-order mark, or Excel would garble them.

    Parameters
    ----------
    frame
        The table. Its index is not written.
    destination
        A file's path, or a file that is open for text.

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


def _decode(data: bytes, file: str) -> tuple[str, str]:
    """The text and its encoding."""
    encoding: str | None = "utf-8"
    try:
        text = data.decode("utf-8")
    except UnicodeDecodeError:
        text = None
    if text is None or b"\0" in data:
        # Imported here, because it is slow to import and most files are UTF-8.
        import chardet

        # ASCII lines say nothing of the encoding, and would outweigh the few lines that do.
        non_ascii_lines = (line for line in data.splitlines() if not line.isascii())
        sample = data if b"\0" in data else b"\n".join(islice(non_ascii_lines, 1000))
        encoding = chardet.detect(sample, include_encodings=_possible_encodings(sample))["encoding"]
        text = data.decode(encoding, errors="replace") if encoding else None
    if text is None or text.lstrip().lower().startswith(("%pdf", "<?xml", "<html", "<!doc")):
        raise InputError(f"{file} is neither a CSV file nor a workbook. Save it as one.")
    return text.lstrip("\ufeff").rstrip("\x1a"), encoding or "utf-8"


def _possible_encodings(sample: bytes) -> list[str]:
    """The encodings that decode the sample's ² and ° as Windows does.

    If such signs are the only bytes beyond ASCII, detection alone often picks a wrong encoding.
    """
    signs = b"" if b"\0" in sample else b"".join(_WINDOWS_SIGNS.findall(sample))
    as_in_windows = signs.decode("cp1252")
    return [name for name in _ENCODINGS if signs.decode(name, errors="replace") == as_in_windows]


def _encoding_notes(text: str, encoding: str, file: str) -> tuple[str, ...]:
    """A note if the encoding is a guess. It shows one decoded word, for the user to check."""
    if codecs.lookup(encoding).name.startswith(("utf", "cp1252")):
        return ()
    words = (word for word in re.findall(r"\w+", text[:100_000]) if not word.isascii())
    return (
        f"{file} is taken to be in the encoding {encoding}, which gives '{next(words, '')[:40]}'. "
        "If that is garbled, save the file as UTF-8.",
    )


def _separator_score(sample: list[str], separator: str) -> tuple[int, bool]:
    """How many numbers the separator puts in cells of their own, and whether it splits any row."""
    rows = [row for row in csv.reader(sample, delimiter=separator) if len(row) > 1]
    # The spaces in the heading of a single column separate nothing.
    separates = len(rows) > (1 if separator == " " else 0)
    return sum(
        bool(_NUMBER_WITH_OPTIONAL_UNIT.fullmatch(cell)) for row in rows for cell in row
    ), separates


def _swallows_rows(row: list[str], separator: str) -> bool:
    """Whether a cell of several lines seems to hold the next rows, as after an unclosed quote."""
    later_lines = [line for cell in row for line in cell.splitlines()[1:]]
    return _separator_score(later_lines, separator)[0] > 2


def _escape_formula(cell: object) -> object:
    if not isinstance(cell, str):
        return cell
    # pandas does not quote a lone carriage return, which would then start a new row.
    text = re.sub(r"\r\n?", "\n", cell)
    return (
        f"'{text}"
        if _FORMULA_START.match(cell) and not _DASH_OR_NEGATIVE_NUMBER.fullmatch(cell)
        else text
    )
