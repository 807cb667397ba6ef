"""The appearance of the sheets of an Excel 97–2003 workbook."""

import io

import xlrd

from wrf.errors import InputError
from wrf.tables.appearance import Appearance, shown_affixes, shows_percent


def read_appearance(data: bytes, name: str) -> Appearance:
    """How the named sheet shows its cells and rows. This format saves every value."""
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
    formats = {key: each.format_str or "" for key, each in book.format_map.items()}
    codes = {style.xf_index: formats.get(style.format_key, "") for style in book.xf_list}
    percent = {style for style, code in codes.items() if shows_percent(code)}
    shown = {style: pair for style, code in codes.items() if any(pair := shown_affixes(code))}
    styles = {
        (row, column): sheet.cell_xf_index(row, column)
        for row in range(sheet.nrows if percent or shown else 0)
        for column in range(sheet.row_len(row))
    }
    return Appearance(
        [place for place, style in styles.items() if style in percent],
        {place: shown[style] for place, style in styles.items() if style in shown},
        hidden_rows=sorted(row for row, info in sheet.rowinfo_map.items() if info.hidden),
        comments={place: note.text for place, note in sheet.cell_note_map.items()},
    )
