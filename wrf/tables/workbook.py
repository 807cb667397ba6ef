"""Reading the sheets of a workbook, with each cell as a spreadsheet program shows it.

Calamine reads the values. It does not tell how they are shown, for example that 0.05 is shown as
5%, so `Appearance` is read separately for .xlsx, .xls and .ods files.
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

ZIP = b"PK\x03\x04"
"""The first bytes of an .xlsx or .ods file."""
OLD_EXCEL = b"\xd0\xcf\x11\xe0"
"""The first bytes of an .xls file."""
_DAMAGED_FILE_ERRORS = (
    *(CalamineError, zipfile.BadZipFile, zlib.error, ParseError),
    *(EOFError, RuntimeError, UnicodeError),
)

Position = tuple[int, int]
"""A cell's row and column, from 0."""


@dataclass(frozen=True)
class Appearance:
    """The cells and rows that are shown otherwise than they are stored."""

    formats: dict[Position, str] = field(default_factory=dict)
    """The number format, as Excel writes it, of the cells that may show a %, a sign or a unit."""
    hidden_rows: list[int] = field(default_factory=list)
    errors: dict[Position, str] = field(default_factory=dict)
    """The text for each error cell, or formula with no cached value, that Calamine leaves empty."""
    merged: list[tuple[Position, Position]] = field(default_factory=list)
    """The first and the last cell of each merged range."""
    comments: dict[Position, str] = field(default_factory=dict)


def read_sheets(
    data: bytes, file: str, sheet: str | None
) -> tuple[list[Grid], list[TooLargeError]]:
    """The named sheet, or else every visible one; and the refusals of those that are too large."""
    grids, refusals = [], []
    try:
        workbook = _Workbook(data, file)
        for name in workbook.chosen_sheets(sheet):
            try:
                grids.append(workbook.grid(name))
            except TooLargeError as refusal:
                refusals.append(refusal)
    except _DAMAGED_FILE_ERRORS as error:
        raise InputError(
            f"Cannot open {file} as a workbook ({error}). Save it again as .xlsx or CSV, without "
            "a password."
        ) from error
    return grids, refusals


def read_other_sheets(data: bytes, file: str, sheet: str) -> dict[str, Grid]:
    """Name → grid, for every other sheet that can be read, whether it is visible or not."""
    workbook, grids = _Workbook(data, file), {}
    for name in workbook.calamine.sheet_names:
        if name != sheet:
            with suppress(InputError, *_DAMAGED_FILE_ERRORS):
                grids[name] = workbook.grid(name)
    return grids


class _Workbook:
    def __init__(self, data: bytes, file: str) -> None:
        self.data, self.file = data, file
        self.archive = _Archive(data, file) if data.startswith(ZIP) else None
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
        """The cells of the sheet `name`, as they are shown."""
        book, archive = self.calamine, self.archive
        grid_name = self.file if len(book.sheet_names) == 1 else f"{self.file}, sheet {name}"
        name_in_errors = f"Sheet '{name}' of {self.file}"
        markup = archive.markup(name, name_in_errors) if archive else b""
        if archive and (trimmed := archive.trimmed(name, markup, name_in_errors)):
            book = CalamineWorkbook.from_filelike(io.BytesIO(trimmed))
        ods_content = archive.parts.get("content.xml") if archive else None
        # Calamine cannot tell an .ods file's merged cells.
        sheet = book.get_sheet_by_name(name, load_merged_cells=not ods_content)
        if sheet.end is None:
            return Grid(grid_name, [], [])
        height, width = sheet.end[0] + 1, sheet.end[1] + 1
        check_size(name_in_errors, height, width, f"row {height:,} and column {width:,}")
        if ods_content:
            shown = _ods_appearance(ods_content, name, height, width)
        else:
            shown = (
                archive.appearance(name, markup) if archive else _xls_appearance(self.data, name)
            )
            shown.merged.extend(sheet.merged_cell_ranges)
        cells = sheet.to_python(skip_empty_area=False, preserve_errors=True)
        rows: list[list[object]] = [[*row] for row in cells]
        columns = {column for _, column in shown.formats if column < width}
        suffixes = {column: _apply_formats(rows, column, shown.formats) for column in columns}
        for (row, column), error in shown.errors.items():
            if row < height and column < width:
                rows[row][column] = error
        # A cell that is merged downwards gives its value to each of its rows.
        for (top, column), (bottom, _) in shown.merged:
            if column < width:
                for lower_row in rows[top + 1 : bottom + 1]:
                    lower_row[column] = rows[top][column]
        comments: dict[int, str] = {}
        for (row, _), comment in sorted(shown.comments.items()):
            comments[row + 1] = " ".join(f"{comments.get(row + 1, '')} {comment}".split())
        return Grid(
            grid_name,
            rows,
            lines=list(range(1, height + 1)),
            hidden_lines=[row + 1 for row in shown.hidden_rows],
            suffixes=suffixes,
            sheet=name,
            comments=comments,
        )


def _apply_formats(rows: list[list[object]], column: int, formats: dict[Position, str]) -> str:
    """Write a column's numbers as they are shown: 5 for 5%, and with their signs and units.

    A unit that every number shows, or a % that most show, is returned instead.
    """
    affixes_by_row = {}
    for row, cells in enumerate(rows):
        number_format, value = formats.get((row, column), ""), cells[column]
        if _shows_percent(number_format):
            if isinstance(value, str):  # A fraction may be stored as text, such as `0,05`.
                value = float(value.replace(",", ".")) if _FRACTION.fullmatch(value) else value
            if isinstance(value, int | float):
                cells[column] = float(f"{100 * value:.15g}")
                affixes_by_row[row] = "", "%"
        elif type(value) in (int, float):
            affixes_by_row[row] = _shown_affixes(number_format)
    suffixes = Counter(suffix for _, suffix in affixes_by_row.values())
    for row, (sign, suffix) in affixes_by_row.items():
        unit = suffix if len(suffixes) > 1 and suffix != "%" else ""
        if sign or unit:
            rows[row][column] = f"{sign}{rows[row][column]:.15g} {unit}".strip()
    if len(suffixes) == 1:
        return next(iter(suffixes))
    return "%" if 2 * suffixes["%"] > suffixes.total() else ""


# Number formats, as .xlsx and .xls files write them.

# The parts of a format that are not digits' placeholders: quoted or escaped text, and brackets.
_LITERAL = re.compile(r'"[^"]*"|[\\_*].|\[[^\]]*\]')
_DIGITS = re.compile(r"[0#?][0#?,.]*|General")
_FRACTION = re.compile(r"\s*-?0?[.,]\d+\s*")


def _changes_the_number(number_format: str) -> bool:
    """Whether a cell in this format shows a percentage, a sign such as `>`, or a unit."""
    return _shows_percent(number_format) or any(_shown_affixes(number_format))


@cache
def _shows_percent(number_format: str) -> bool:
    """Whether the format shows 0.05 as 5%. A % in quotation marks does not multiply by 100."""
    return "%" in _LITERAL.sub("", number_format)


@cache
def _shown_affixes(number_format: str) -> tuple[str, str]:
    """What a format such as `">"0.0 "mm/s"` shows around a positive number."""
    section = re.sub(r"\[[^\]<>=]*\]|[_*].", "", number_format).partition(";")[0]
    masked = _LITERAL.sub(lambda literal: " " * len(literal[0]), section)
    digits = _DIGITS.search(masked)
    if not digits or "[" in section or masked[digits.end() :].strip():
        return "", ""
    surroundings = section[: digits.start()], section[digits.end() :]
    before, after = (re.sub(r'["\\]', "", text).strip() for text in surroundings)
    return before if before in ("<", ">", "<=", ">=", "≤", "≥") else "", after


# The .xlsx format. A sheet's XML is searched with patterns, because parsing it would take ten times
# as long as reading its values.

_BUILT_IN_FORMATS = {"9": "0%", "10": "0.00%"}
_SHEET_PATH = re.compile(r"xl/worksheets/[^/]*")
# The standard text that Excel puts before a threaded comment.
_THREAD_PREAMBLE = re.compile(r"\[Threaded comment\].*?Comment:", re.DOTALL)
_CELL = rb"<(?:\w+:)?c "
_ADDRESS_LOOKAHEAD = rb'(?=[^>]*?\br="([A-Z]{1,3})(\d{1,9})")'
# A cell that is not empty, and lies beyond column Z or row 9,999.
_FAR_CELL = re.compile(_CELL + rb'[^>]*?r="(?=[A-Z]{2}|.\d{5})([A-Z]{1,3})(\d{1,9})"[^>]*(?<!/)>')
_WHOLE_CELL = re.compile(_CELL + rb"([^>]*)(?<!/)>(.*?)</(?:\w+:)?c>", re.DOTALL)
_FORMULA_WITHOUT_VALUE = re.compile(
    _CELL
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
        path, entries = self._paths.get(sheet), self._zip.infolist()
        own_entries = [each for each in entries if each.filename == path]
        # If the sheet's entry is not found, Calamine might unpack any of them.
        unpacked = [each for each in own_entries or entries if each.filename not in self.parts]
        size = self._non_sheet_size + sum(each.file_size for each in unpacked)
        check_limit(name_in_errors, size, MAX_UNPACKED_BYTES, "bytes unpacked")
        return _with_addresses(self._zip.read(own_entries[-1])) if own_entries else b""

    def trimmed(self, sheet: str, markup: bytes, name_in_errors: str) -> bytes | None:
        """A copy of the workbook without the sheet's blank cells, or None if the sheet is small.

        A sheet is loaded as a full rectangle, so one stray cell far away could fill the memory.
        """
        try:
            _check_extent(markup, name_in_errors)
            return None
        except TooLargeError:
            markup = _WHOLE_CELL.sub(self._drop_if_blank, markup)
        _check_extent(markup, name_in_errors)
        packed = io.BytesIO()
        with zipfile.ZipFile(packed, "w") as archive:
            for path, part in (self.parts | {self._paths[sheet]: markup}).items():
                archive.writestr(path, part)
        return packed.getvalue()

    def appearance(self, sheet: str, markup: bytes) -> Appearance:
        """How Excel shows the sheet."""
        appearance = Appearance(comments=self._comments(sheet))
        if styles := b"|".join(self._formats):
            styled_cell = _CELL + rb'(?=[^>]*?\bs="(' + styles + rb')")' + _ADDRESS_LOOKAHEAD
            for style, *address in re.findall(styled_cell, markup):
                appearance.formats[_position(*address)] = self._formats[style]
        if b"f>" in markup:
            for address in _FORMULA_WITHOUT_VALUE.findall(markup):
                appearance.errors[_position(*address)] = UNSAVED_FORMULA
        if b"hidden=" in markup:
            appearance.hidden_rows.extend(int(line) - 1 for line in _HIDDEN_ROW.findall(markup))
        return appearance

    def _comments(self, sheet: str) -> dict[Position, str]:
        """The comments, or notes, on the sheet's cells."""
        folder, file = posixpath.split(self._paths.get(sheet, ""))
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

    def _elements(self, part: str, path: str) -> list[ElementTree.Element]:
        if part not in self.parts:
            return []
        return ElementTree.fromstring(self.parts[part].lstrip()).findall(path)

    @cached_property
    def _paths(self) -> dict[str, str]:
        """A sheet's name → the path of its XML in the archive."""
        links = self._elements("xl/_rels/workbook.xml.rels", "{*}Relationship")
        targets = {link.get("Id"): link.get("Target", "") for link in links}
        return {
            sheet.get("name", ""): posixpath.join("/xl", targets.get(link, "")).lstrip("/")
            for sheet in self._elements("xl/workbook.xml", "{*}sheets/{*}sheet")
            for key, link in sheet.attrib.items()
            if key.endswith("}id")
        }

    @cached_property
    def _formats(self) -> dict[bytes, str]:
        """A style's index → its number format, for the formats that change what a number says."""
        formats = dict(_BUILT_IN_FORMATS)
        for custom in self._elements("xl/styles.xml", "{*}numFmts/{*}numFmt"):
            formats[custom.get("numFmtId", "")] = custom.get("formatCode", "")
        styles = self._elements("xl/styles.xml", "{*}cellXfs/{*}xf")
        codes = [formats.get(style.get("numFmtId", ""), "") for style in styles]
        return {b"%d" % i: code for i, code in enumerate(codes) if _changes_the_number(code)}

    @cached_property
    def _blank_strings(self) -> set[str]:
        """The indices of the workbook's shared strings that hold only white space."""
        strings = enumerate(self._elements("xl/sharedStrings.xml", "{*}si"))
        return {str(index) for index, string in strings if not "".join(string.itertext()).strip()}

    def _drop_if_blank(self, cell: re.Match[bytes]) -> bytes:
        content = re.sub(rb"<(\w+:)?f\b[^>]*>[^<]*|<[^>]*>", b"", cell[2])
        value = content.decode(errors="replace").strip()
        is_blank = not value or (b't="s"' in cell[1] and value in self._blank_strings)
        return b"" if is_blank else cell[0]


def _with_addresses(markup: bytes) -> bytes:
    """Give every row and cell an address. Power BI omits them, so positions are counted."""
    if not re.search(rb'<(?:\w+:)?(?:row|c)(?=[\s>/])(?![^>]*\br=")', markup):
        return markup
    line = column = 0

    def addressed(tag: re.Match[bytes]) -> bytes:
        nonlocal line, column
        address = _ADDRESS_ATTRIBUTE.search(tag[3])
        if tag[2] == b"row":
            line, column = int(address[2]) if address else line + 1, 0
        else:
            column = _position(*address.groups())[1] + 1 if address else column + 1
        return tag[0] if address else b'%s r="%s%d"%s' % (tag[1], _letters(column), line, tag[3])

    return _ROW_OR_CELL.sub(addressed, markup)


def _check_extent(markup: bytes, name_in_errors: str) -> None:
    """Refuse a sheet whose farthest cells put it over a limit."""
    cells = _FAR_CELL.findall(markup)
    if not cells:
        return
    letters, lines = zip(*cells, strict=True)
    last_line = max(set(lines), key=int)
    last_letters = max(set(letters), key=lambda name: (len(name), name))
    farthest = (cells[lines.index(last_line)], cells[letters.index(last_letters)])
    names = dict.fromkeys(b"".join(cell).decode() for cell in farthest)
    row, column = _position(last_letters, last_line)
    check_size(name_in_errors, row + 1, column + 1, f"cell {' and cell '.join(names)}")


def _letters(column: int) -> bytes:
    """`AB` for the 28th column, and nothing for 0."""
    higher, last = divmod(column - 1, 26)
    return _letters(higher) + bytes([ord("A") + last]) if column else b""


def _position(letters: bytes, line: bytes) -> Position:
    column = 0
    for letter in letters:
        column = 26 * column + letter - ord("A") + 1
    return int(line) - 1, column - 1


# The .xls format of Excel 97–2003.


def _xls_appearance(data: bytes, name: str) -> Appearance:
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
        sheet = book.sheet_by_name(name)
    except Exception as error:  # On a damaged file, xlrd raises errors of many types.
        raise InputError(
            f"Cannot read the formats of sheet '{name}' ({error}). Save it again as .xlsx or CSV."
        ) from error
    formats = {key: each.format_str or "" for key, each in book.format_map.items()}
    codes = {style.xf_index: formats.get(style.format_key, "") for style in book.xf_list}
    appearance = Appearance(
        hidden_rows=sorted(row for row, info in sheet.rowinfo_map.items() if info.hidden),
        comments={position: note.text for position, note in sheet.cell_note_map.items()},
    )
    if any(map(_changes_the_number, codes.values())):
        for row in range(sheet.nrows):
            for column in range(sheet.row_len(row)):
                appearance.formats[row, column] = codes.get(sheet.cell_xf_index(row, column), "")
    return appearance


# The .ods format of OpenDocument.

_TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"
_OFFICE = "{urn:oasis:names:tc:opendocument:xmlns:office:1.0}"
_CALC = "{urn:org:documentfoundation:names:experimental:calc:xmlns:calcext:1.0}"
_CENSORING_SIGN = re.compile(r"[<>]=?|[≤≥]")
# Signs of anything that `Appearance` records. A file with none of them need not be parsed.
_WORTH_PARSING = re.compile(
    rb"annotation|percentage|visibility=|rows-spanned=|formula=|<text:p>(&[lg]t;|>|\xe2\x89)"
)


def _ods_appearance(content: bytes, name: str, height: int, width: int) -> Appearance:
    """Only `height` × `width` cells are looked at, since empty ones repeat a million times."""
    appearance = Appearance()
    if not _WORTH_PARSING.search(content):
        return appearance
    is_wanted_sheet, top = False, 0
    for event, element in ElementTree.iterparse(io.BytesIO(content), ("start", "end")):
        if event == "start" and element.tag == f"{_TABLE}table":
            is_wanted_sheet = element.get(f"{_TABLE}name") == name
        elif event == "end" and element.tag == f"{_TABLE}table-row":
            if is_wanted_sheet:
                bottom = top + _ods_count(element, "rows-repeated")
                for row in range(top, min(bottom, height)):
                    _add_ods_row(appearance, element, row, width)
                top = bottom
            element.clear()
    return appearance


def _add_ods_row(appearance: Appearance, cells: ElementTree.Element, row: int, width: int) -> None:
    if cells.get(f"{_TABLE}visibility", "visible") != "visible":
        appearance.hidden_rows.append(row)
    left = 0
    for cell in cells:
        right = left + _ods_count(cell, "columns-repeated")
        kind = cell.get(f"{_OFFICE}value-type")
        for column in range(left, min(right, width)):
            if kind == "percentage":
                appearance.formats[row, column] = "0%"
            elif cell.get(f"{_CALC}value-type") == "error":
                appearance.errors[row, column] = _ods_text(cell)
            elif kind == "float" and (sign := _CENSORING_SIGN.match(_ods_text(cell).strip())):
                appearance.formats[row, column] = f'"{sign[0]}"0'
            elif cell.get(f"{_TABLE}formula") and kind is None and cell.find("{*}p") is None:
                appearance.errors[row, column] = UNSAVED_FORMULA
            if (comment := cell.find(f"{_OFFICE}annotation")) is not None:
                appearance.comments[row, column] = _ods_text(comment)
            if (span := _ods_count(cell, "rows-spanned")) > 1:
                appearance.merged.append(((row, column), (row + span - 1, column)))
        left = right


def _ods_text(element: ElementTree.Element) -> str:
    """The text of a cell or of a comment. A cell's text does not include its comment's."""
    return " ".join("".join(each.itertext()) for each in element.findall("{*}p"))


def _ods_count(element: ElementTree.Element, attribute: str) -> int:
    """The count in an attribute such as `number-rows-repeated`, which is 1 by default."""
    written = element.get(f"{_TABLE}number-{attribute}", "")
    return int(written) if written.isdecimal() else 1
