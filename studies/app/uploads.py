"""Files that come from the browser: how they are kept in a site, read, and joined."""

import filecmp
import math
import shutil
from collections.abc import Callable
from contextlib import suppress
from itertools import count
from pathlib import Path, PureWindowsPath
from tempfile import TemporaryDirectory
from typing import IO

from flask import request

from studies.app.rendering import workbook
from studies.app.sites import SUFFIXES, Site, safe_name
from studies.records.columns import heading_in_unit, unit_of
from studies.records.tidying import with_settled_units
from wrf.errors import InputError
from wrf.tables.reading import read_grids, table_of
from wrf.tables.table import Column, Table
from wrf.text import plain


def upload_of(name: str) -> tuple[str, IO[bytes]] | None:
    """The name and content of the file that was sent in this field of the form, if any."""
    file = request.files.get(name)
    return (file.filename, file.stream) if file and file.filename else None


def keep_upload(
    site: Site,
    folder: str,
    name: str,
    content: IO[bytes],
    check: Callable[[Path], object] | None = None,
) -> Path:
    """Keep the file, unless the readers or `check` refuse it. The same file is kept only once."""
    given, place = PureWindowsPath(name), site.folder / folder
    if (suffix := given.suffix.lower()) not in SUFFIXES:
        raise InputError(
            f"'{given.name}' is not a workbook or a CSV file. Save it as .xlsx or .csv first."
        )
    if not place.resolve().is_relative_to(site.folder.resolve()):
        raise InputError(f"The folder '{folder}' leads out of the site's, so nothing is put in it.")
    stem = safe_name(given.stem) or "sheet"
    with TemporaryDirectory() as aside:
        draft = Path(aside, stem + suffix)
        with draft.open("wb") as file:
            shutil.copyfileobj(content, file)
        tables_in(draft)
        place.mkdir(exist_ok=True)
        path, is_new = _copy_into(draft, place)
    try:
        if check:
            check(path)  # only after the copy, since the file may name other files beside it
    except InputError as refusal:
        if is_new:
            path.unlink()
        raise InputError(str(refusal).replace(path.name, given.name)) from None
    return path


def tables_in(path: Path) -> dict[str, Table]:
    """Each worksheet that holds a table, by its name. A text file's name is empty."""
    grids, refusals = read_grids(path, None)
    tables: dict[str, Table] = {}
    errors: list[InputError] = [*refusals]
    for grid in grids:
        try:
            tables[grid.sheet or ""] = table_of(grid)
        except InputError as error:
            errors.append(error)
    if not tables:
        raise InputError(" ".join(map(str, errors[:1])) or f"{path.name} has no visible sheet.")
    return tables


def joined(site: Site, earlier: Path, later: Path) -> bytes | None:
    """A workbook of the rows of both, if the later holds only new rows under the same headings.

    None also if either has notes or totals among its rows, since those could not be kept.
    """
    tables = [table for path in (earlier, later) for table in tables_in(path).values()]
    if len(tables) > 2 or any(e.skipped or e.broken or e.suspect for e in tables):
        return None
    if tables[1].titles not in ((), tables[0].titles):  # a title may give a unit or an age
        return None
    if any(column.ambiguity for table in tables for column in table.columns.values()):
        return None
    parts = [as_plain_rows(with_settled_units(each, site.file.decisions)) for each in tables]
    fewer, headings = sorted((each for each, _ in parts), key=len)
    old, new = (
        [tuple(dict(zip(own, row, strict=True)).get(name, "") for name in headings) for row in rows]
        for own, rows in parts
    )
    is_addition = set(fewer) <= set(headings) and not set(old) & set(new)
    return workbook(headings, old + new, titles=tables[0].titles) if is_addition else None


def as_plain_rows(table: Table) -> tuple[list[str], list[list[str]]]:
    """A table's headings and rows, as text that is read in the same way in any other file."""
    columns = table.columns.values()
    rows = zip(*map(_plain_cells, columns), strict=True)
    return list(map(_with_unit, columns)), list(map(list, rows))


def _with_unit(column: Column) -> str:
    unit = unit_of(column)
    return heading_in_unit(column.name, unit) if unit and column.caption else column.name


def _plain_cells(column: Column) -> list[str]:
    """Decimal commas become points, since they would be ambiguous beside another file's numbers."""
    return [
        plain(number, 12) if math.isfinite(number) and "," in text else text
        for text, number in zip(column.text, column.numbers, strict=True)
    ]


def _copy_into(draft: Path, place: Path) -> tuple[Path, bool]:
    """The file's path in `place`, and whether it is new there. A taken name gets a number."""
    for number in count(1):
        path = place / (draft if number == 1 else draft.with_stem(f"{draft.stem} ({number})")).name
        with suppress(FileExistsError), path.open("xb") as file:
            file.write(draft.read_bytes())
            return path, True
        if path.is_file() and not path.is_symlink() and filecmp.cmp(path, draft, shallow=False):
            break
    return path, False
