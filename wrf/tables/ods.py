"""The appearance of the sheets of an OpenDocument spreadsheet."""

import io
import re
from xml.etree import ElementTree

from wrf.tables.appearance import Appearance

_TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"
_OFFICE = "{urn:oasis:names:tc:opendocument:xmlns:office:1.0}"
_CALC = "{urn:org:documentfoundation:names:experimental:calc:xmlns:calcext:1.0}"
_SIGN = re.compile(r"[<>]=?|[≤≥]")
_WORTH_PARSING = re.compile(
    rb"annotation|percentage|visibility=|rows-spanned=|formula=|<text:p>(&[lg]t;|>|\xe2\x89)"
)


def read_open_appearance(content: bytes, name: str, height: int, width: int) -> Appearance:
    """Of the named sheet, as far as its cells are in use: empty ones repeat a million times."""
    appearance = Appearance()
    if not _WORTH_PARSING.search(content):
        return appearance
    is_ours, top = False, 0
    for event, element in ElementTree.iterparse(io.BytesIO(content), ("start", "end")):
        if event == "start" and element.tag == f"{_TABLE}table":
            is_ours = element.get(f"{_TABLE}name") == name
        elif event == "end" and element.tag == f"{_TABLE}table-row":
            if is_ours:
                bottom = top + _count(element, "rows-repeated")
                for row in range(top, min(bottom, height)):
                    _add_row(appearance, element, row, width)
                top = bottom
            element.clear()
    return appearance


def _add_row(appearance: Appearance, cells: ElementTree.Element, row: int, width: int) -> None:
    if cells.get(f"{_TABLE}visibility", "visible") != "visible":
        appearance.hidden_rows.append(row)
    left = 0
    for cell in cells:
        right = left + _count(cell, "columns-repeated")
        kind = cell.get(f"{_OFFICE}value-type")
        for column in range(left, min(right, width)):
            if kind == "percentage":
                appearance.percentages.append((row, column))
            elif cell.get(f"{_CALC}value-type") == "error":
                appearance.errors[row, column] = "".join(cell.itertext())
            elif kind == "float" and (sign := _SIGN.match("".join(cell.itertext()).strip())):
                appearance.affixes[row, column] = sign[0], ""
            elif cell.get(f"{_TABLE}formula") and kind is None and not len(cell):
                appearance.unsaved_formulas.append((row, column))
            if (comment := cell.find(f"{_OFFICE}annotation")) is not None:
                paragraphs = ("".join(each.itertext()) for each in comment.findall("{*}p"))
                appearance.comments[row, column] = " ".join(paragraphs)
            if (span := _count(cell, "rows-spanned")) > 1:
                appearance.merged.append(((row, column), (row + span - 1, column)))
        left = right


def _count(element: ElementTree.Element, what: str) -> int:
    written = element.get(f"{_TABLE}number-{what}", "")
    return int(written) if written.isdecimal() else 1
