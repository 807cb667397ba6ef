"""Uploaded files: how they are stored in a site's folder, read, and joined."""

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
from studies.records.units import find_unit
from wrf.errors import InputError
from wrf.tables.numbers import read_cell
from wrf.tables.reading import read_grids, table_of
from wrf.tables.table import Column, Table
from wrf.text import number_text

_SIGNIFICANT_DIGITS = 12  # enough for any typed number, and too few to show rounding errors


def upload_of(field_name: str) -> tuple[str, IO[bytes]] | None:
    """The name and content of the file that was sent in this field of the form, if any."""
    file = request.files.get(field_name)
    return (file.filename, file.stream) if file and file.filename else None


def store_upload(
    site: Site,
    folder: str,
    name: str,
    content: IO[bytes],
    check: Callable[[Path], object] | None = None,
) -> Path:
    """Store the file in this subfolder of the site, unless it cannot be read or `check` refuses it.
    An identical file of the same name is not stored twice.
    """
    uploaded_name, destination = PureWindowsPath(name), site.folder / folder
    if (suffix := uploaded_name.suffix.lower()) not in SUFFIXES:
        remedy = "Save it as .xlsx or .csv first."
        raise InputError(f"'{uploaded_name.name}' is not a workbook or a CSV file. {remedy}")
    if not destination.resolve().is_relative_to(site.folder.resolve()):
        raise InputError(f"The folder '{folder}' leads out of the site's, so nothing is put in it.")
    stem = safe_name(uploaded_name.stem) or "sheet"
    with TemporaryDirectory() as temporary_folder:
        draft = Path(temporary_folder, stem + suffix)
        with draft.open("wb") as file:
            shutil.copyfileobj(content, file)
        tables_in(draft)  # raises an InputError if the file holds no readable table
        destination.mkdir(exist_ok=True)
        path, is_new = _copy_into(draft, destination)
    try:
        if check:
            check(path)  # only after the copy, since the file may name other files beside it
    except InputError as refusal:
        if is_new:
            path.unlink()
        raise InputError(str(refusal).replace(path.name, uploaded_name.name)) from None
    return path


def tables_in(path: Path) -> dict[str, Table]:
    """Each worksheet that holds a table, by its name. A text file has one, under the name ""."""
    grids, refusals = read_grids(path, None)
    error_messages = list(map(str, refusals))
    tables = {}
    for grid in grids:
        try:
            tables[grid.sheet or ""] = table_of(grid)
        except InputError as error:
            error_messages.append(str(error))
    if not tables:
        raise InputError(next(iter(error_messages), f"{path.name} has no visible sheet."))
    return tables


def joined_workbook(site: Site, earlier: Path, later: Path) -> bytes | None:
    """A workbook of both files' rows, or None if they cannot safely be joined.

    Each file must have one table that can be copied whole. `later` must have only new rows, and
    the same titles or none. One file's headings must all be among the other's.
    """
    tables = [table for path in (earlier, later) for table in tables_in(path).values()]
    if len(tables) > 2 or not all(map(_can_be_copied_whole, tables)):
        return None
    if tables[1].titles not in ((), tables[0].titles):  # a title may give a unit or an age
        return None
    tables = [with_settled_units(each, site.toml.decisions) for each in tables]
    fewer_headings, headings = sorted((headings_and_rows(each)[0] for each in tables), key=len)
    old_rows, new_rows = (_rows_under(headings, each) for each in tables)
    is_addition = set(fewer_headings) <= set(headings) and set(old_rows).isdisjoint(new_rows)
    return workbook(headings, old_rows + new_rows, titles=tables[0].titles) if is_addition else None


def _can_be_copied_whole(table: Table) -> bool:
    """Whether `headings_and_rows` keeps all that the table says below its titles."""
    # These are notes and totals, rows that may be such, and rows whose cells are misaligned.
    has_irregular_lines = table.skipped or table.suspect or table.broken
    columns = table.columns.values()
    has_unclear_decimal_mark = any(each.ambiguity for each in columns)
    # A caption, in a second row of headings, is kept only if it is a unit. It may be an age.
    captions = [each.caption.strip("()[]") for each in columns if each.caption]
    loses_caption = not all(map(find_unit, captions))
    return not (has_irregular_lines or table.comments or has_unclear_decimal_mark or loses_caption)


def _rows_under(headings: list[str], table: Table) -> list[tuple[str, ...]]:
    """The table's rows with their cells in the order of `headings`, and "" for a missing column."""
    table_headings, rows = headings_and_rows(table)
    cells_by_heading = (dict(zip(table_headings, row, strict=True)) for row in rows)
    return [tuple(cells.get(heading, "") for heading in headings) for cells in cells_by_heading]


def headings_and_rows(table: Table) -> tuple[list[str], list[list[str]]]:
    """A table's headings and rows, as text that means the same when copied to another file."""
    columns = table.columns.values()
    rows = zip(*map(_cells_with_decimal_points, columns), strict=True)
    return list(map(_heading_with_unit, columns)), list(map(list, rows))


def _heading_with_unit(column: Column) -> str:
    """The column's heading, with the unit from its caption (a second row of headings), if any."""
    unit = unit_of(column)
    return heading_in_unit(column.name, unit) if unit and column.caption else column.name


def _cells_with_decimal_points(column: Column) -> list[str]:
    """The cells as text, with a decimal point and no thousands mark in each clear number.

    A number's sign or unit is kept, so `<0,5 kg` becomes `<0.5 kg`.
    """
    texts = list(column.text)
    if column.ambiguity:
        return texts
    for row, (cell, amount) in enumerate(zip(column.cells, column.amounts, strict=True)):
        amount_if_point, _, affix = read_cell(cell)
        unit = affix.lstrip("<>≤≥=")
        is_quantity = math.isfinite(amount) and (not unit or find_unit(unit))  # not `12, Mill Lane`
        if is_quantity and ("," in texts[row] or amount != amount_if_point):
            sign = affix.removesuffix(unit)
            texts[row] = f"{sign}{number_text(amount, _SIGNIFICANT_DIGITS)} {unit}".strip()
    return texts


def _copy_into(draft: Path, folder: Path) -> tuple[Path, bool]:
    """Copy a file into `folder`, and return its path and whether it is new there.

    If a different file has the same name, a number is added to the name.
    """
    for number in count(1):
        stem = draft.stem if number == 1 else f"{draft.stem} ({number})"
        path = folder / f"{stem}{draft.suffix}"
        with suppress(FileExistsError), path.open("xb") as file:
            file.write(draft.read_bytes())
            return path, True
        if path.is_file() and not path.is_symlink() and filecmp.cmp(path, draft, shallow=False):
            break
    return path, False
