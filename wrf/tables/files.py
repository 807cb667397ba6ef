"""From a file to its grids. The content tells the format, not the name."""

from pathlib import Path

from wrf.errors import InputError
from wrf.tables.delimited import read_delimited
from wrf.tables.grid import MAX_BYTES, Grid, TooLargeError, check_limit
from wrf.tables.workbook import OLD_EXCEL, ZIP, read_sheets


def read_grids(path: Path, sheet: str | None) -> tuple[list[Grid], list[TooLargeError]]:
    """The named sheet, or else every visible one; and the refusals of those that are too large."""
    try:
        with path.expanduser().open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except FileNotFoundError:
        raise InputError(f"There is no file {path}.") from None
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    check_limit(path.name, len(data), MAX_BYTES, "bytes")
    if data.startswith((ZIP, OLD_EXCEL)):
        return read_sheets(data, path.name, sheet)
    if sheet is not None:
        raise InputError(f"{path.name} is a text file, so it has no sheet '{sheet}'.")
    return [read_delimited(data, path.name)], []
