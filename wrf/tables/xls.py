"""The appearance of the sheets of an Excel 97–2003 workbook."""

import io

import xlrd

from wrf.errors import InputError
from wrf.tables.appearance import Appearance, shows_percent


def read_appearance(data: bytes, name: str) -> Appearance:
    """The percentages and hidden rows of the named sheet. This format saves every value."""
    try:
        book = xlrd.open_workbook(
            file_contents=data,
            formatting_info=True,
            on_demand=True,
            ragged_rows=True,
            ignore_workbook_corruption=True,
            logfile=io.StringIO(),
        )
        sheet = book.sheet_by_name(name)
    except Exception as error:  # xlrd meets damage with errors of every kind
        raise InputError(
            f"Cannot read the formats of sheet '{name}' ({error}). Save it again as .xlsx or CSV."
        ) from error
    formats = {key for key, each in book.format_map.items() if shows_percent(each.format_str or "")}
    styles = {style.xf_index for style in book.xf_list if style.format_key in formats}
    percentages = [
        (row, column)
        for row in range(sheet.nrows if styles else 0)
        for column in range(sheet.row_len(row))
        if sheet.cell_xf_index(row, column) in styles
    ]
    hidden = sorted(row for row, shown in sheet.rowinfo_map.items() if shown.hidden)
    return Appearance(percentages, [], hidden)
