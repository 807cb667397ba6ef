"""What the markup of an .xlsx workbook says beyond its values: extent and appearance.

A sheet is searched and not parsed, which would take ten times as long as reading its values.
"""

import io
import posixpath
import re
import zipfile
from functools import cached_property
from xml.etree import ElementTree

from wrf.tables.appearance import Appearance, Place, shown_affixes, shows_percent
from wrf.tables.grid import MAX_UNPACKED_BYTES, TooLargeError, check_limit, check_size

_BUILT_IN_FORMATS = {"9": "0%", "10": "0.00%"}
_SHEET = re.compile(r"xl/worksheets/[^/]*")
_THREAD_PREAMBLE = re.compile(r"\[Threaded comment\].*?Comment:", re.DOTALL)
_CELL = rb"<(?:\w+:)?c "
_ADDRESS = rb'(?=[^>]*?\br="([A-Z]{1,3})(\d{1,9})")'
_FAR_CELL = re.compile(_CELL + rb'[^>]*?r="(?=[A-Z]{2}|.\d{5})([A-Z]{1,3})(\d{1,9})"[^>]*(?<!/)>')
_WHOLE_CELL = re.compile(_CELL + rb"([^>]*)(?<!/)>(.*?)</(?:\w+:)?c>", re.DOTALL)
_UNSAVED = re.compile(
    _CELL + _ADDRESS + rb'(?![^>]*\bt="str")[^>]*>\s*<(?:\w+:)?f\b[^>]*?(?:/>|>[^<]*</(?:\w+:)?f>)'
    rb"\s*(?:<(?:\w+:)?v ?/>|<(?:\w+:)?v></(?:\w+:)?v>)?\s*</(?:\w+:)?c>"
)
_ROW_OR_CELL = re.compile(rb"(<(?:\w+:)?(row|c))((?:\s[^>]*)?/?>)")
_OWN_ADDRESS = re.compile(rb'\br="([A-Z]{0,3})(\d{1,9})"')
_HIDDEN_ROW = re.compile(rb'<(?:\w+:)?row (?=[^>]*\bhidden="(?:1|true)")[^>]*?\br="(\d{1,9})"')


class Archive:
    """The parts of a zipped workbook. Only an .xlsx has sheets in `markup`."""

    def __init__(self, data: bytes, file: str) -> None:
        self._zip = zipfile.ZipFile(io.BytesIO(data))
        members = self._zip.infolist()
        shared = [each for each in members if not _SHEET.fullmatch(each.filename)]
        self._shared_size = sum(each.file_size for each in shared)
        check_limit(file, self._shared_size, MAX_UNPACKED_BYTES, "bytes unpacked")
        # Reading a part checks its stated size.
        self._parts = {each.filename: self._zip.read(each) for each in shared}

    def part(self, path: str) -> bytes | None:
        """A part that is no sheet of an .xlsx, if there is one of this name."""
        return self._parts.get(path)

    def markup(self, sheet: str, label: str) -> bytes:
        """The sheet's part, if it is within the limit."""
        path = self._paths.get(sheet)
        known = path in self._zip.namelist()
        parts = [each for each in self._zip.infolist() if each.filename == path or not known]
        size = sum(each.file_size for each in parts if each.filename not in self._parts)
        check_limit(label, self._shared_size + size, MAX_UNPACKED_BYTES, "bytes unpacked")
        return _with_addresses(self._zip.read(path)) if path and known else b""

    def trimmed(self, sheet: str, markup: bytes, label: str) -> bytes | None:
        """The workbook without the sheet's blank cells, if with them it is over a limit.

        A sheet is loaded as a full rectangle, so one stray cell far away could fill the memory.
        """
        try:
            _check_extent(markup, label)
            return None
        except TooLargeError:
            markup = _WHOLE_CELL.sub(self._unless_blank, markup)
        _check_extent(markup, label)
        packed = io.BytesIO()
        with zipfile.ZipFile(packed, "w") as archive:
            for path, part in (self._parts | {self._paths[sheet]: markup}).items():
                archive.writestr(path, part)
        return packed.getvalue()

    def appearance(self, markup: bytes) -> Appearance:
        """How Excel shows the sheet."""
        percentages, affixes, unsaved, hidden = [], {}, [], []
        if styles := b"|".join(self._telling_styles):
            styled = _CELL + rb'(?=[^>]*?\bs="(' + styles + rb')")' + _ADDRESS
            for style, *address in re.findall(styled, markup):
                if shown := self._telling_styles[style]:
                    affixes[_place(*address)] = shown
                else:
                    percentages.append(_place(*address))
        if b"f>" in markup:
            unsaved = [_place(*address) for address in _UNSAVED.findall(markup)]
        if b"hidden=" in markup:
            hidden = [int(line) - 1 for line in _HIDDEN_ROW.findall(markup)]
        return Appearance(percentages, affixes, unsaved, hidden)

    def comments(self, sheet: str) -> dict[Place, str]:
        """The comments, or notes, on the sheet's cells."""
        folder, file = posixpath.split(self._paths.get(sheet, ""))
        found = {}
        for link in self._elements(f"{folder}/_rels/{file}.rels", "{*}Relationship"):
            if not link.get("Type", "").endswith("/comments"):
                continue
            part = posixpath.normpath(posixpath.join("/", folder, link.get("Target", "")))
            for comment in self._elements(part.lstrip("/"), "{*}commentList/{*}comment"):
                if cell := re.match(rb"([A-Z]{1,3})(\d{1,9})", comment.get("ref", "").encode()):
                    text = "".join(comment.itertext())
                    found[_place(*cell.groups())] = _THREAD_PREAMBLE.sub("", text)
        return found

    def _elements(self, part: str, path: str) -> list[ElementTree.Element]:
        if part not in self._parts:
            return []
        return ElementTree.fromstring(self._parts[part].lstrip()).findall(path)

    @cached_property
    def _paths(self) -> dict[str, str]:
        """A sheet's name → its part."""
        links = self._elements("xl/_rels/workbook.xml.rels", "{*}Relationship")
        targets = {link.get("Id"): link.get("Target", "") for link in links}
        return {
            sheet.get("name", ""): posixpath.join("/xl", targets.get(link, "")).lstrip("/")
            for sheet in self._elements("xl/workbook.xml", "{*}sheets/{*}sheet")
            for key, link in sheet.attrib.items()
            if key.endswith("}id")
        }

    @cached_property
    def _telling_styles(self) -> dict[bytes, tuple[str, str] | None]:
        """A style's number → the affixes that it shows, or None if it shows a percentage."""
        own = self._elements("xl/styles.xml", "{*}numFmts/{*}numFmt")
        formats = _BUILT_IN_FORMATS | {e.get("numFmtId", ""): e.get("formatCode", "") for e in own}
        styles = self._elements("xl/styles.xml", "{*}cellXfs/{*}xf")
        codes = [formats.get(style.get("numFmtId", ""), "") for style in styles]
        return {
            b"%d" % place: None if shows_percent(code) else shown_affixes(code)
            for place, code in enumerate(codes)
            if shows_percent(code) or any(shown_affixes(code))
        }

    @cached_property
    def _blank_strings(self) -> set[str]:
        strings = enumerate(self._elements("xl/sharedStrings.xml", "{*}si"))
        return {str(place) for place, string in strings if not "".join(string.itertext()).strip()}

    def _unless_blank(self, cell: re.Match[bytes]) -> bytes:
        content = re.sub(rb"<(\w+:)?f\b[^>]*>[^<]*|<[^>]*>", b"", cell[2])
        value = content.decode(errors="replace").strip()
        is_blank = not value or (b't="s"' in cell[1] and value in self._blank_strings)
        return b"" if is_blank else cell[0]


def _with_addresses(markup: bytes) -> bytes:
    """The markup with an address for each row and cell. Power BI leaves them to their order."""
    if not re.search(rb'<(?:\w+:)?(?:row|c)(?=[\s>/])(?![^>]*\br=")', markup):
        return markup
    line = column = 0

    def addressed(tag: re.Match[bytes]) -> bytes:
        nonlocal line, column
        own = _OWN_ADDRESS.search(tag[3])
        if tag[2] == b"row":
            line, column = int(own[2]) if own else line + 1, 0
        else:
            column = _place(*own.groups())[1] + 1 if own else column + 1
        return tag[0] if own else b'%s r="%s%d"%s' % (tag[1], _letters(column), line, tag[3])

    return _ROW_OR_CELL.sub(addressed, markup)


def _letters(column: int) -> bytes:
    """`AB` for the 28th column, and nothing for 0."""
    higher, last = divmod(column - 1, 26)
    return _letters(higher) + bytes([ord("A") + last]) if column else b""


def _check_extent(markup: bytes, label: str) -> None:
    cells = _FAR_CELL.findall(markup)
    if not cells:
        return
    letters, lines = zip(*cells, strict=True)
    last_line = max(set(lines), key=int)
    last_letters = max(set(letters), key=lambda name: (len(name), name))
    farthest = (cells[lines.index(last_line)], cells[letters.index(last_letters)])
    names = dict.fromkeys(b"".join(cell).decode() for cell in farthest)
    row, column = _place(last_letters, last_line)
    check_size(label, row + 1, column + 1, f"cell {' and cell '.join(names)}")


def _place(letters: bytes, line: bytes) -> Place:
    column = 0
    for letter in letters:
        column = 26 * column + letter - ord("A") + 1
    return int(line) - 1, column - 1
