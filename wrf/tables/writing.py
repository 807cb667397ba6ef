"""CSV that a spreadsheet opens without running any of it."""

import io
import re
from pathlib import Path
from typing import TextIO

import pandas as pd

_FORMULA = re.compile(r"[\t\r]|\s*[=+\-@＝＋－＠]")
_HARMLESS = re.compile(r"\s*(-|-[.,]?\d[\d.,]*([eE][-+]?\d+)?)\s*")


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
    safe = frame.rename(columns=_as_text)
    for place, dtype in enumerate(frame.dtypes):
        if not pd.api.types.is_numeric_dtype(dtype):
            cells = [_as_text(cell) for cell in frame.iloc[:, place]]
            safe.isetitem(place, pd.Series(cells, frame.index, dtype=object))
    safe.to_csv(destination, index=False, lineterminator="\n")


def csv_bytes(frame: pd.DataFrame) -> bytes:
    """The content of the file that `write_csv` writes."""
    stream = io.StringIO()
    write_csv(frame, stream)
    text = stream.getvalue()
    return text.encode("ascii" if text.isascii() else "utf-8-sig")


def _as_text(cell: object) -> object:
    if not isinstance(cell, str):
        return cell
    # A bare carriage return is not quoted, and would start a row of its own.
    text = re.sub(r"\r\n?", "\n", cell)
    return f"'{text}" if _FORMULA.match(cell) and not _HARMLESS.fullmatch(cell) else text
