import zipfile

import pytest

from wrf import InputError, read_table

SPACES = {
    "office": "urn:oasis:names:tc:opendocument:xmlns:office:1.0",
    "table": "urn:oasis:names:tc:opendocument:xmlns:table:1.0",
    "text": "urn:oasis:names:tc:opendocument:xmlns:text:1.0",
    "calcext": "urn:org:documentfoundation:names:experimental:calc:xmlns:calcext:1.0",
}
EMPTY = '<table:table-cell table:number-columns-repeated="1000"/>'


def cell(value, kind="float", more=""):
    if isinstance(value, str):
        kind, stored = "string", ""
    else:
        stored = f'office:value="{value}"'
    start = f'<table:table-cell office:value-type="{kind}" {stored} {more}>'
    return f"{start}<text:p>{value}</text:p></table:table-cell>"


def row(*cells, more=""):
    return f"<table:table-row {more}>{''.join(cells)}{EMPTY}</table:table-row>"


def document(path, **sheets):
    spaces = " ".join(f'xmlns:{name}="{address}"' for name, address in SPACES.items())
    tables = "".join(
        f'<table:table table:name="{name}">{"".join(rows)}</table:table>'
        for name, rows in sheets.items()
    )
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest/>")
        archive.writestr(
            "content.xml",
            f"<office:document-content {spaces}><office:body><office:spreadsheet>{tables}"
            "</office:spreadsheet></office:body></office:document-content>",
        )
    return path


def test_an_open_document_is_read_as_it_is_shown(tmp_path):
    error = 'office:string-value="" calcext:value-type="error" table:formula="of:=1/0"'
    twice = 'table:number-columns-repeated="2"'
    rows = [
        row(more='table:number-rows-repeated="2"'),
        row(*map(cell, ["Mix", "Binder", "Slag", "UCS"])),
        row(
            cell("A", more='table:number-rows-spanned="2"'),
            cell(0.05, "percentage", twice),
            cell(3),
        ),
        row("<table:covered-table-cell/>", cell(0.07, "percentage", twice), cell(4)),
        row(cell("B"), cell(0.09, "percentage", twice), cell(5), more='table:visibility="filter"'),
        row(cell("C"), cell(0.03, "percentage", twice), cell("#DIV/0!", more=error)),
        row(more='table:number-rows-repeated="1048000" table:visibility="collapse"'),
    ]
    cover = [row(cell(0.5, "percentage", 'table:number-columns-repeated="4"'))] * 9
    table = read_table(document(tmp_path / "lab.ods", Cover=cover, Tests=rows), "Tests")
    assert table["Mix"].tolist() == ["A", "A", "B", "C"]
    assert table["Binder"].tolist() == table["Slag"].tolist() == [5, 7, 9, 3]
    assert table["UCS"][:3].tolist() == [3, 4, 5]
    assert table.attrs["left_out"] == [(7, "UCS: the spreadsheet's error #DIV/0!")]
    assert table.attrs["notes"] == ["Hidden rows are used like any other: line 6."]


def test_a_binary_workbook_is_refused_with_what_to_do(tmp_path):
    with zipfile.ZipFile(tmp_path / "lab.xlsb", "w") as archive:
        archive.writestr("xl/workbook.bin", b"\x83\x01\x00")
    with pytest.raises(InputError, match=r"\.xlsb.*Save it as \.xlsx"):
        read_table(tmp_path / "lab.xlsb")


def test_a_comment_is_not_taken_for_the_text_of_its_cell(tmp_path):
    def commented(value, shown, comment):
        note = f"<office:annotation><text:p>{comment}</text:p></office:annotation>"
        return cell(value).replace(f"<text:p>{value}", f"{note}<text:p>{shown}")

    readings = [commented(50, "&gt;50", "clipped"), commented(4, "4", "&lt;5 expected"), cell(3)]
    rows = [row(cell("Distance"), cell("PPV")), *(row(cell(100), each) for each in readings)]
    table = read_table(document(tmp_path / "shots.ods", Shots=rows))
    assert table.attrs["left_out"] == [(2, "PPV: '>50' is not a number")]
    assert table["PPV"][1:].tolist() == [4, 3]
