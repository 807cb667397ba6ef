"""Reading the sheets of a workbook, with the percentages, signs and units that its formats show.

The library Calamine reads the values. It does not tell how they are shown, as when 0.05 is shown
as 5%, so `Appearance` is read separately for .xlsx, .xls and .ods files. The units in an .ods
file's formats are not read.
"""

import io
import posixpath
import re
import zipfile
import zlib
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache, cached_property
from xml.etree import ElementTree
from xml.etree.ElementTree import ParseError

from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

from wrf.errors import InputError
from wrf.tables.numbers import UNSAVED_FORMULA
from wrf.tables.table import MAX_UNPACKED_BYTES, Grid, TooLargeError, check_limit, check_size

ZIP_SIGNATURE = b"PK\x03\x04"
"""The first bytes of an .xlsx or .ods file."""
XLS_SIGNATURE = b"\xd0\xcf\x11\xe0"
"""The first bytes of an .xls file."""
_DAMAGED_FILE_ERRORS = (
    *(CalamineError, zipfile.BadZipFile, zlib.error, ParseError),
    *(EOFError, RuntimeError, UnicodeError),
)

Position = tuple[int, int]
"""A cell's row and column, from 0. A line is a row's number from 1, as the spreadsheet shows it."""


@dataclass(frozen=True)
class Appearance:
    """What a spreadsheet program shows of a sheet, beyond the values that Calamine reads."""

    formats: dict[Position, str] = field(default_factory=dict)
    """The number format, as Excel writes it, of the cells that may show a %, a sign or a unit."""
    hidden_rows: list[int] = field(default_factory=list)
    errors: dict[Position, str] = field(default_factory=dict)
    """Text for cells that Calamine leaves empty: formulas with no saved value, and .ods errors."""
    merged_ranges: list[tuple[Position, Position]] = field(default_factory=list)
    """The first and the last cell of each merged range."""
    comments: dict[Position, str] = field(default_factory=dict)


def read_sheets(
    data: bytes, file: str, sheet: str | None
) -> tuple[list[Grid], list[TooLargeError]]:
    """The named sheet, or else every visible one; and an error for each that is too large."""
    grids, size_errors = [], []
    try:
        workbook = _Workbook(data, file)
        for name in workbook.chosen_sheets(sheet):
            try:
                grids.append(workbook.grid(name))
            except TooLargeError as size_error:
                size_errors.append(size_error)
    except _DAMAGED_FILE_ERRORS as error:
        raise InputError(
            f"Cannot open {file} as a workbook ({error}). Save it again as .xlsx or CSV, without "
            "a password."
        ) from error
    return grids, size_errors


def read_other_sheets(data: bytes, file: str, sheet: str) -> dict[str, Grid]:
    """Name → grid, for every other sheet that can be read, whether it is visible or not."""
    workbook, grids = _Workbook(data, file), {}
    for name in workbook.calamine.sheet_names:
        if name != sheet:
            with suppress(InputError, *_DAMAGED_FILE_ERRORS):
                grids[name] = workbook.grid(name)
    return grids


class _Workbook:
    """An open workbook. `data` is the file's content, and `file` is its name for messages."""

    def __init__(self, data: bytes, file: str) -> None:
        self.data, self.file = data, file
        self.archive = _Archive(data, file) if data.startswith(ZIP_SIGNATURE) else None
        self.calamine = CalamineWorkbook.from_filelike(io.BytesIO(data))

    def chosen_sheets(self, sheet: str | None) -> list[str]:
        """The sheet of this name, in any case and spacing; or with no name, every visible one."""
        sheets = self.calamine.sheets_metadata
        if sheet is None:
            return [each.name for each in sheets if each.visible == SheetVisibleEnum.Visible]
        for each in sheets:
            if each.name.strip().casefold() == sheet.strip().casefold():
                return [each.name]
        names = ", ".join(self.calamine.sheet_names)
        raise InputError(f"{self.file} has no sheet '{sheet}'. It has: {names}.")

    def grid(self, name: str) -> Grid:
        """The cells of the sheet `name`, with their `Appearance` applied."""
        book, archive = self.calamine, self.archive
        grid_name = self.file if len(book.sheet_names) == 1 else f"{self.file}, sheet {name}"
        name_in_errors = f"Sheet '{name}' of {self.file}"
        markup = archive.markup(name, name_in_errors) if archive else b""
        if archive and (trimmed_workbook := archive.trimmed(name, markup, name_in_errors)):
            book = CalamineWorkbook.from_filelike(io.BytesIO(trimmed_workbook))
        ods_content = archive.parts.get("content.xml") if archive else None
        # Calamine cannot tell an .ods file's merged cells.
        sheet = book.get_sheet_by_name(name, load_merged_cells=not ods_content)
        if sheet.end is None:
            return Grid(grid_name, [], [])
        height, width = sheet.end[0] + 1, sheet.end[1] + 1
        check_size(name_in_errors, height, width, f"row {height:,} and column {width:,}")
        if ods_content:
            appearance = _ods_appearance(ods_content, name, height, width)
        elif archive:
            appearance = archive.appearance(name, markup)
        else:
            appearance = _xls_appearance(self.data, name)
        if not ods_content:
            appearance.merged_ranges.extend(sheet.merged_cell_ranges)
        cells = sheet.to_python(skip_empty_area=False, preserve_errors=True)
        rows: list[list[object]] = [[*row] for row in cells]
        formatted_columns = {column for _, column in appearance.formats if column < width}
        suffixes = {}
        for column in formatted_columns:
            suffixes[column] = _apply_formats(rows, column, appearance.formats)
        for (row, column), error in appearance.errors.items():
            if row < height and column < width:
                rows[row][column] = error
        # A cell that is merged downwards gives its value to each of its rows.
        for (top, column), (bottom, _) in appearance.merged_ranges:
            if column < width:
                for lower_row in rows[top + 1 : bottom + 1]:
                    lower_row[column] = rows[top][column]
        comments: dict[int, str] = {}
        for (row, _), comment in sorted(appearance.comments.items()):
            comments[row + 1] = " ".join(f"{comments.get(row + 1, '')} {comment}".split())
        return Grid(
            grid_name,
            rows,
            lines=list(range(1, height + 1)),
            hidden_lines=[row + 1 for row in appearance.hidden_rows],
            suffixes=suffixes,
            sheet=name,
            comments=comments,
        )


def _apply_formats(rows: list[list[object]], column: int, formats: dict[Position, str]) -> str:
    """Rewrite a column of `rows` as it is shown: 5 for 5%, and with signs such as `<` and units.

    Returns a unit that every number shows, or a % that most show, or else "". Other units are put
    in the cells, but a % is not.
    """
    affixes_by_row = {}
    for row, cells in enumerate(rows):
        number_format, value = formats.get((row, column), ""), cells[column]
        if _shows_percent(number_format):
            if isinstance(value, str) and _FRACTION_AS_TEXT.fullmatch(value):  # such as `0,05`
                value = float(value.replace(",", "."))
            if isinstance(value, int | float) and not isinstance(value, bool):
                cells[column] = float(f"{100 * value:.15g}")
                sign, _ = _shown_affixes(number_format.replace("%", ""))
                affixes_by_row[row] = sign, "%"
        elif type(value) in (int, float):
            affixes_by_row[row] = _shown_affixes(number_format)
    suffix_counts = Counter(suffix for _, suffix in affixes_by_row.values())
    for row, (sign, suffix) in affixes_by_row.items():
        unit = suffix if len(suffix_counts) > 1 and suffix != "%" else ""
        if sign or unit:
            number = f"{rows[row][column]:.15g}"
            if _LIKE_THOUSANDS.fullmatch(number):
                number += "0"  # Or else 1.234 would be read as 1234 in a file with decimal commas.
            rows[row][column] = f"{sign}{number} {unit}".strip()
    if len(suffix_counts) == 1:
        return next(iter(suffix_counts))
    return "%" if 2 * suffix_counts["%"] > suffix_counts.total() else ""


# Number formats, as .xlsx and .xls files write them.

# Quoted or escaped text, padding, and anything in square brackets, such as a colour.
_LITERAL = re.compile(r'"[^"]*"|[\\_*].|\[[^\]]*\]')
_DIGIT_PLACEHOLDERS = re.compile(r"[0#?][0#?,.]*|General")
_LIKE_THOUSANDS = re.compile(r"-?[1-9]\d{0,2}\.\d{3}")
_FRACTION_AS_TEXT = re.compile(r"\s*-?0?[.,]\d+\s*")


def _affects_meaning(number_format: str) -> bool:
    """Whether a cell in this format shows a percentage, a sign such as `>`, or a unit."""
    return _shows_percent(number_format) or any(_shown_affixes(number_format))


@cache
def _shows_percent(number_format: str) -> bool:
    """Whether the format shows 0.05 as 5%. A % in quotation marks does not multiply by 100."""
    return "%" in _LITERAL.sub("", number_format)


@cache
def _shown_affixes(number_format: str) -> tuple[str, str]:
    """The inequality sign and the suffix that a format such as `">"0.0 "mm/s"` shows."""
    # The first section is for positive numbers. Colours and padding are dropped.
    section = re.sub(r"\[[^\]<>=]*\]|[_*].", "", number_format).partition(";")[0]
    without_literals = _LITERAL.sub(lambda literal: " " * len(literal[0]), section)
    digits = _DIGIT_PLACEHOLDERS.search(without_literals)
    # A format with a condition in brackets, or with codes after its digits, is not interpreted.
    if not digits or "[" in section or without_literals[digits.end() :].strip():
        return "", ""
    surroundings = section[: digits.start()], section[digits.end() :]
    before, after = (re.sub(r'["\\]', "", text).strip() for text in surroundings)
    return before if before in ("<", ">", "<=", ">=", "≤", "≥") else "", after


# The .xlsx format. A sheet's XML, its `markup`, is searched with patterns, because parsing it would
# take ten times as long as reading its values. An address is a cell's name, such as `B7`.

_BUILT_IN_PERCENT_FORMATS = {"9": "0%", "10": "0.00%"}  # by Excel's id
_SHEET_PATH = re.compile(r"xl/worksheets/[^/]*")
# The standard text that Excel puts before a threaded comment.
_THREAD_PREAMBLE = re.compile(r"\[Threaded comment\].*?Comment:", re.DOTALL)
_CELL_START = rb"<(?:\w+:)?c "
# Captures the column's letters and the line from a cell's opening tag.
_ADDRESS_LOOKAHEAD = rb'(?=[^>]*?\br="([A-Z]{1,3})(\d{1,9})")'
# A cell that is not empty, and lies beyond column Z or row 9,999.
_FAR_CELL = re.compile(
    _CELL_START + rb'[^>]*?r="(?=[A-Z]{2}|.\d{5})([A-Z]{1,3})(\d{1,9})"[^>]*(?<!/)>'
)
_CELL_WITH_CONTENT = re.compile(_CELL_START + rb"([^>]*)(?<!/)>(.*?)</(?:\w+:)?c>", re.DOTALL)
_FORMULA_WITHOUT_VALUE = re.compile(
    _CELL_START
    + _ADDRESS_LOOKAHEAD
    + rb'(?![^>]*\bt="str")[^>]*>\s*<(?:\w+:)?f\b[^>]*?(?:/>|>[^<]*</(?:\w+:)?f>)'
    rb"\s*(?:<(?:\w+:)?v ?/>|<(?:\w+:)?v></(?:\w+:)?v>)?\s*</(?:\w+:)?c>"
)
_ROW_OR_CELL = re.compile(rb"(<(?:\w+:)?(row|c))((?:\s[^>]*)?/?>)")
_ADDRESS_ATTRIBUTE = re.compile(rb'\br="([A-Z]{0,3})(\d{1,9})"')
_HIDDEN_ROW = re.compile(rb'<(?:\w+:)?row (?=[^>]*\bhidden="(?:1|true)")[^>]*?\br="(\d{1,9})"')


class _Archive:
    """A zipped workbook. `parts` maps path to content for every file but the sheets of an .xlsx."""

    def __init__(self, data: bytes, file: str) -> None:
        self._zip = zipfile.ZipFile(io.BytesIO(data))
        entries = self._zip.infolist()
        non_sheet_entries = [each for each in entries if not _SHEET_PATH.fullmatch(each.filename)]
        self._non_sheet_size = sum(each.file_size for each in non_sheet_entries)
        check_limit(file, self._non_sheet_size, MAX_UNPACKED_BYTES, "bytes unpacked")
        # zipfile never unpacks more than an entry's stated size, so the check above holds.
        self.parts = {each.filename: self._zip.read(each) for each in non_sheet_entries}
        if "xl/workbook.bin" in self.parts:
            raise InputError(
                f"{file} is a binary workbook (.xlsb), in which a cell shown as 5% cannot be told "
                "from 0.05. Save it as .xlsx."
            )

    def markup(self, sheet: str, name_in_errors: str) -> bytes:
        """The XML of an .xlsx sheet, if it is within the limit. Empty for another format."""
        path, entries = self._path_by_sheet.get(sheet), self._zip.infolist()
        sheet_entries = [each for each in entries if each.filename == path]
        # If the sheet's entry is not found, Calamine might unpack any of them.
        may_be_unpacked = [
            each for each in sheet_entries or entries if each.filename not in self.parts
        ]
        size = self._non_sheet_size + sum(each.file_size for each in may_be_unpacked)
        check_limit(name_in_errors, size, MAX_UNPACKED_BYTES, "bytes unpacked")
        return _with_addresses(self._zip.read(sheet_entries[-1])) if sheet_entries else b""

    def trimmed(self, sheet: str, markup: bytes, name_in_errors: str) -> bytes | None:
        """A copy of the workbook with only this sheet's non-blank cells; None if none is needed.

        A sheet is loaded as a full rectangle, so one stray cell far away could fill the memory. A
        copy is needed if the sheet is over a limit. If the copy is too, it is refused.
        """
        try:
            _check_extent(markup, name_in_errors)
            return None
        except TooLargeError:
            markup = _CELL_WITH_CONTENT.sub(self._drop_if_blank, markup)
        _check_extent(markup, name_in_errors)
        zipped_copy = io.BytesIO()
        with zipfile.ZipFile(zipped_copy, "w") as archive:
            for path, part in (self.parts | {self._path_by_sheet[sheet]: markup}).items():
                archive.writestr(path, part)
        return zipped_copy.getvalue()

    def appearance(self, sheet: str, markup: bytes) -> Appearance:
        """How Excel shows the sheet."""
        appearance = Appearance(comments=self._comments(sheet))
        if style_pattern := b"|".join(self._format_by_style):
            style_lookahead = rb'(?=[^>]*?\bs="(' + style_pattern + rb')")'
            styled_cell = _CELL_START + style_lookahead + _ADDRESS_LOOKAHEAD
            for style, *address in re.findall(styled_cell, markup):
                appearance.formats[_position(*address)] = self._format_by_style[style]
        if b"f>" in markup:  # a formula's tag
            for address in _FORMULA_WITHOUT_VALUE.findall(markup):
                appearance.errors[_position(*address)] = UNSAVED_FORMULA
        if b"hidden=" in markup:
            appearance.hidden_rows.extend(int(line) - 1 for line in _HIDDEN_ROW.findall(markup))
        return appearance

    def _comments(self, sheet: str) -> dict[Position, str]:
        """The comments, or notes, on the sheet's cells."""
        folder, file = posixpath.split(self._path_by_sheet.get(sheet, ""))
        comments = {}
        for link in self._elements(f"{folder}/_rels/{file}.rels", "{*}Relationship"):
            if not link.get("Type", "").endswith("/comments"):
                continue
            part = posixpath.normpath(posixpath.join("/", folder, link.get("Target", "")))
            for comment in self._elements(part.lstrip("/"), "{*}commentList/{*}comment"):
                if cell := re.match(rb"([A-Z]{1,3})(\d{1,9})", comment.get("ref", "").encode()):
                    text = "".join(comment.itertext())
                    comments[_position(*cell.groups())] = _THREAD_PREAMBLE.sub("", text)
        return comments

    def _elements(self, part: str, xpath: str) -> list[ElementTree.Element]:
        if part not in self.parts:
            return []
        return ElementTree.fromstring(self.parts[part].lstrip()).findall(xpath)

    @cached_property
    def _path_by_sheet(self) -> dict[str, str]:
        """A sheet's name → the path of its XML in the archive."""
        links = self._elements("xl/_rels/workbook.xml.rels", "{*}Relationship")
        targets = {link.get("Id"): link.get("Target", "") for link in links}
        return {
            sheet.get("name", ""): posixpath.join("/xl", targets.get(link_id, "")).lstrip("/")
            for sheet in self._elements("xl/workbook.xml", "{*}sheets/{*}sheet")
            for attribute, link_id in sheet.attrib.items()
            if attribute.endswith("}id")
        }

    @cached_property
    def _format_by_style(self) -> dict[bytes, str]:
        """A style's index → its number format, for formats that show a %, a sign or a unit."""
        code_by_id = dict(_BUILT_IN_PERCENT_FORMATS)
        for custom in self._elements("xl/styles.xml", "{*}numFmts/{*}numFmt"):
            code_by_id[custom.get("numFmtId", "")] = custom.get("formatCode", "")
        styles = self._elements("xl/styles.xml", "{*}cellXfs/{*}xf")
        codes = [code_by_id.get(style.get("numFmtId", ""), "") for style in styles]
        return {b"%d" % index: code for index, code in enumerate(codes) if _affects_meaning(code)}

    @cached_property
    def _blank_string_indices(self) -> set[str]:
        """The indices of the workbook's shared strings that hold only white space."""
        strings = enumerate(self._elements("xl/sharedStrings.xml", "{*}si"))
        return {str(index) for index, string in strings if not "".join(string.itertext()).strip()}

    def _drop_if_blank(self, cell: re.Match[bytes]) -> bytes:
        attributes, content = cell.groups()
        without_formula_or_tags = re.sub(rb"<(\w+:)?f\b[^>]*>[^<]*|<[^>]*>", b"", content)
        value = without_formula_or_tags.decode(errors="replace").strip()
        is_shared_string = b't="s"' in attributes
        is_blank = not value or (is_shared_string and value in self._blank_string_indices)
        return b"" if is_blank else cell[0]


def _with_addresses(markup: bytes) -> bytes:
    """Give every row and cell an address. Power BI omits them, so positions are counted."""
    if not re.search(rb'<(?:\w+:)?(?:row|c)(?=[\s>/])(?![^>]*\br=")', markup):
        return markup
    line = column = 0  # of the latest tag, both counted from 1

    def addressed(tag: re.Match[bytes]) -> bytes:
        nonlocal line, column
        opening, element, attributes = tag.groups()
        address = _ADDRESS_ATTRIBUTE.search(attributes)
        if element == b"row":
            line = int(address[2]) if address else line + 1
            column = 0
        else:
            column = _position(*address.groups())[1] + 1 if address else column + 1
        if address:
            return tag[0]
        return b'%s r="%s%d"%s' % (opening, _column_letters(column), line, attributes)

    return _ROW_OR_CELL.sub(addressed, markup)


def _check_extent(markup: bytes, name_in_errors: str) -> None:
    """Refuse a sheet whose farthest cells put it over a limit."""
    far_cells = _FAR_CELL.findall(markup)
    if not far_cells:
        return
    letters, lines = zip(*far_cells, strict=True)
    last_line = max(set(lines), key=int)
    last_letters = max(set(letters), key=lambda name: (len(name), name))
    farthest_cells = (far_cells[lines.index(last_line)], far_cells[letters.index(last_letters)])
    addresses = dict.fromkeys(b"".join(cell).decode() for cell in farthest_cells)
    row, column = _position(last_letters, last_line)
    check_size(name_in_errors, row + 1, column + 1, f"cell {' and cell '.join(addresses)}")


def _column_letters(column_number: int) -> bytes:
    """`AB` for the 28th column, and nothing for 0."""
    if not column_number:
        return b""
    quotient, remainder = divmod(column_number - 1, 26)
    return _column_letters(quotient) + bytes([ord("A") + remainder])


def _position(letters: bytes, line: bytes) -> Position:
    """The position of an address: (6, 1) for `B` and `7`."""
    column = 0
    for letter in letters:
        column = 26 * column + letter - ord("A") + 1
    return int(line) - 1, column - 1


# The .xls format of Excel 97–2003.


def _xls_appearance(data: bytes, sheet_name: str) -> Appearance:
    # Imported here, because it is slow to import.
    import xlrd

    try:
        book = xlrd.open_workbook(
            file_contents=data,
            formatting_info=True,
            on_demand=True,
            ragged_rows=True,
            ignore_workbook_corruption=True,
            logfile=io.StringIO(),
        )
        sheet = book.sheet_by_name(sheet_name)
    except Exception as error:  # On a damaged file, xlrd raises errors of many types.
        raise InputError(
            f"Cannot read the formats of sheet '{sheet_name}' ({error}). "
            "Save it again as .xlsx or CSV."
        ) from error
    code_by_id = {key: each.format_str or "" for key, each in book.format_map.items()}
    code_by_style = {style.xf_index: code_by_id.get(style.format_key, "") for style in book.xf_list}
    appearance = Appearance(
        hidden_rows=sorted(row for row, info in sheet.rowinfo_map.items() if info.hidden),
        comments={position: note.text for position, note in sheet.cell_note_map.items()},
    )
    if any(map(_affects_meaning, code_by_style.values())):
        for row in range(sheet.nrows):
            for column in range(sheet.row_len(row)):
                style_index = sheet.cell_xf_index(row, column)
                appearance.formats[row, column] = code_by_style.get(style_index, "")
    return appearance


# The .ods format of OpenDocument. The first three constants are its XML namespaces.

_TABLE_NS = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"
_OFFICE_NS = "{urn:oasis:names:tc:opendocument:xmlns:office:1.0}"
_CALC_NS = "{urn:org:documentfoundation:names:experimental:calc:xmlns:calcext:1.0}"
_INEQUALITY = re.compile(r"[<>]=?|[≤≥]")
# A file with none of these has nothing that `Appearance` records, and need not be parsed.
_APPEARANCE_MARKERS = re.compile(
    rb"annotation|percentage|visibility=|rows-spanned=|formula=|<text:p>(&[lg]t;|>|\xe2\x89)"
)


def _ods_appearance(content: bytes, sheet_name: str, height: int, width: int) -> Appearance:
    """How the first `height` × `width` cells are shown. Empty ones may repeat a million times."""
    appearance = Appearance()
    if not _APPEARANCE_MARKERS.search(content):
        return appearance
    is_wanted_sheet, first_row = False, 0
    for event, element in ElementTree.iterparse(io.BytesIO(content), ("start", "end")):
        if event == "start" and element.tag == f"{_TABLE_NS}table":
            is_wanted_sheet = element.get(f"{_TABLE_NS}name") == sheet_name
        elif event == "end" and element.tag == f"{_TABLE_NS}table-row":
            if is_wanted_sheet:
                end_row = first_row + _ods_count(element, "rows-repeated")
                for row in range(first_row, min(end_row, height)):
                    _add_ods_row(appearance, element, row, width)
                first_row = end_row
            element.clear()
    return appearance


def _add_ods_row(
    appearance: Appearance, row_element: ElementTree.Element, row: int, width: int
) -> None:
    if row_element.get(f"{_TABLE_NS}visibility", "visible") != "visible":
        appearance.hidden_rows.append(row)
    first_column = 0
    for cell in row_element:
        end_column = first_column + _ods_count(cell, "columns-repeated")
        value_type = cell.get(f"{_OFFICE_NS}value-type")
        has_no_value = value_type is None and cell.find("{*}p") is None
        for column in range(first_column, min(end_column, width)):
            if value_type == "percentage":
                appearance.formats[row, column] = f'"{_ods_inequality(cell)}"0%'
            elif cell.get(f"{_CALC_NS}value-type") == "error":
                appearance.errors[row, column] = _ods_text(cell)
            elif value_type == "float" and (sign := _ods_inequality(cell)):
                appearance.formats[row, column] = f'"{sign}"0'
            elif cell.get(f"{_TABLE_NS}formula") and has_no_value:
                appearance.errors[row, column] = UNSAVED_FORMULA
            if (comment := cell.find(f"{_OFFICE_NS}annotation")) is not None:
                appearance.comments[row, column] = _ods_text(comment)
            if (span := _ods_count(cell, "rows-spanned")) > 1:
                appearance.merged_ranges.append(((row, column), (row + span - 1, column)))
        first_column = end_column


def _ods_inequality(cell: ElementTree.Element) -> str:
    """The sign, such as `<`, that starts the cell's text; or empty."""
    match = _INEQUALITY.match(_ods_text(cell).strip())
    return match[0] if match else ""


def _ods_text(element: ElementTree.Element) -> str:
    """The text of a cell or of a comment. A cell's text does not include its comment's."""
    return " ".join("".join(each.itertext()) for each in element.findall("{*}p"))


def _ods_count(element: ElementTree.Element, attribute: str) -> int:
    """The count in an attribute such as `number-rows-repeated`, which is 1 by default."""
    count_text = element.get(f"{_TABLE_NS}number-{attribute}", "")
    return int(count_text) if count_text.isdecimal() else 1
