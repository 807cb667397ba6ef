import datetime
import re
import zipfile
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
import xlwt

from wrf.errors import InputError
from wrf.tables import read_table
from wrf.tables import workbook as xlsx
from wrf.tables.numbers import read_cell
from wrf.tables.reading import read_matching_sheet

SITE = Path(__file__).parents[2] / "data" / "site"

PLAIN = "site,depth,load\nNorth,1250.5,3\nSouth,80.25,-4\n"
EXPECTED = {"site": ["North", "South"], "depth": [1250.5, 80.25], "load": [3.0, -4.0]}


@pytest.fixture
def read(tmp_path):
    def read(content, encoding="utf-8"):
        path = tmp_path / "table.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode(encoding))
        return read_table(path)

    return read


@pytest.fixture
def workbook(tmp_path):
    def save(merge=None, **sheets):
        book = openpyxl.Workbook()
        book.remove(book.active)
        for name, rows in sheets.items():
            sheet = book.create_sheet(name)
            for row in rows:
                sheet.append(row)
            if merge:
                sheet.merge_cells(merge)
        book.save(tmp_path / "book.xlsx")
        return tmp_path / "book.xlsx"

    return save


@pytest.mark.parametrize(
    "text",
    [
        PLAIN,
        PLAIN.replace(",", "\t"),
        PLAIN.replace(",", "|"),
        PLAIN.replace(",", "   "),
        PLAIN.replace(",", ", "),
        PLAIN.replace(",", ";").replace(".", ","),
        PLAIN.replace("\n", "\r"),
        PLAIN.replace("\n", ",\r\n"),
        PLAIN.replace("1250.5", '"1,250.5"'),
        PLAIN.replace("1250.5", "1 250.5").replace("-4", "−4"),
        PLAIN.replace("1250.5", "1.2505E+03").replace("-4", "(4)"),
        "site;depth;load\nNorth;1.250,5;3\nSouth;80,25;-4\n",
        "\ufeffsep=,\n" + PLAIN,
        "Survey, 2024\n\n" + PLAIN,
        "Client:,Acme,Year:\n" + PLAIN,
        "K,1140,1.6\n\n" + PLAIN,
        ",X1,X2\n" + PLAIN,
        "Where,Measured,\n" + PLAIN,
        PLAIN.replace("load\n", "load\n,m,kN\n"),
        PLAIN.replace("load\n", "load\n-,(m),(kN)\n"),
        PLAIN.replace("South", "\n,,\nsite,depth,load\nSouth"),
        PLAIN + "Total,1330.75,-1\nSigned by the surveyor\n",
        PLAIN + "Min,80.25,-4\nAverage,665.4,-0.5\n",
    ],
)
def test_every_way_of_saving_gives_the_same_table(read, text):
    assert read(text).to_dict("list") == EXPECTED


@pytest.mark.parametrize(
    ("encoding", "name"),
    [
        ("utf-8-sig", "Tamaño"),
        ("utf-16", "Tamaño"),
        ("utf-16-le", "Size"),
        ("utf-32", "Tamaño"),
        ("cp1252", "Tamaño máximo"),
        ("cp1252", "Größe (m³)"),
        ("cp1252", "Température (°C)"),
        ("cp1250", "Odległość ładunku"),
        ("cp1251", "Расстояние до места взрыва"),
        ("gbk", "最大单段药量和质点峰值振动速度"),
    ],
)
def test_encodings(read, encoding, name):
    assert list(read(PLAIN.replace("depth", name), encoding)) == ["site", name, "load"]


def test_two_values_in_a_cell_are_not_a_decimal(read):
    table = read('depth,width\n11,3.5\n"13,14",2.5\n7,NIL\n8,3\n')
    np.testing.assert_array_equal(table["depth"], [11, np.nan, 7, 8])
    assert table.attrs["left_out"] == [(3, "depth: '13,14' is not a number")]


def test_nor_are_they_in_a_workbook(workbook):
    table = read_table(workbook(Log=[["depth", "n"], [7.5, 1], ["13,14", 2], [6.5, 3]]))
    np.testing.assert_array_equal(table["depth"], [7.5, np.nan, 6.5])


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("a;b\n1.250;2,5\n", 1250),
        ("a;b\n1,250;2,5\n", 1.25),
        ("a;b\n1.250;2.5\n", 1.25),
        ('a,b\n"1,250",2.5\n', 1250),
        ("a,b\n1.250,2\n", 1.25),
        ("a;b\n1.250;2,5\n0.952;3,5\n7;1,5\n8;1,5\n9;1,5\n", 1.25),
    ],
)
def test_other_cells_settle_three_digits_after_a_mark(read, text, value):
    assert read(text)["a"][0] == value


@pytest.mark.parametrize("text", ["a;b\n1.250;2\n", 'a,b\n"1,250",2\n'])
def test_a_mark_that_nothing_settles_is_refused(read, text):
    with pytest.raises(InputError, match=r"line 2 .* could be"):
        read(text)


@pytest.mark.parametrize("row", ["5,2,5,7", "5,7"])
def test_a_row_with_shifted_cells_is_left_out(read, row):
    table = read("a,b,c\n" + "1,2.5,3\n" * 12 + row)
    assert len(table) == 12
    assert table.attrs["left_out"][0][0] == 14


def test_lines_count_empty_rows_and_breaks_within_cells(read):
    table = read('a,b,note\n1,2,"wet\nhole"\n\n3,x,dry\n4,5,dry\n')
    assert table.attrs["left_out"] == [(5, "b: 'x' is not a number")]


def test_a_label_that_sounds_like_a_summary_is_kept(read):
    table = read("rock,load\nAverage,1\nHard,2\nMax,5\nAverage,3\n")
    assert table["load"].tolist() == [1, 2, 5, 3]


def test_a_total_without_a_label_is_left_out(read):
    assert len(read("a,b\n" + "2,3\n" * 6 + "12,18\n")) == 6


def test_a_merged_heading_is_joined_to_its_parts(read):
    assert list(read("id,speed,,\n,x,y,z\n1,2,3,4\n")) == ["id", "speed x", "speed y", "speed z"]


def test_a_heading_may_be_merged_down_past_a_second_row(workbook):
    rows = [["id", "depth", "speed", None], [None, "m", "x", "y"], [1, 2, 3, 4]]
    table = read_table(workbook(merge="A1:A2", Log=rows))
    assert list(table) == ["id", "depth", "speed x", "speed y"]


def test_empty_and_repeated_names_are_made_distinct(read):
    assert list(read(",a,a\n0,1,2\n")) == ["column 1", "a", "a (column 3)"]


def test_a_workbook_with_notes_dates_and_merged_cells(workbook):
    day = datetime.datetime(2024, 1, 31)
    rows = [["Survey"], [], [" day ", "load"], [day, 1.5], [None, "2.5"]]
    path = workbook(merge="A4:A5", Notes=[["Read me"], ["first"]], Log=rows)
    expected = pd.DataFrame({"day": ["2024-01-31"] * 2, "load": [1.5, 2.5]})
    pd.testing.assert_frame_equal(read_table(path), expected)


def test_of_two_sheets_of_numbers_one_must_be_named(workbook):
    path = workbook(May=[["a"], [1]], June=[["a"], [2]])
    assert read_table(path, sheet="june")["a"].tolist() == [2]
    with pytest.raises(InputError, match=r"May.*June.*`sheet`"):
        read_table(path)
    with pytest.raises(InputError, match=r"no sheet 'July'.*May, June"):
        read_table(path, sheet="July")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("a,b\n", "no rows"),
        ("Mix,Binder,7 day,28 day\n", "only one full row, on line 1"),
        ("Results\nMix,Binder,7,28\n", "only one full row, on line 2"),
        ("1,2\n3,4\n", "no header"),
        ("1,2\n3,4\nthe end,here\n", "no header"),
        ("a,b\n1,5,2,5\n", "4 cells for 2 names"),
        ("depth (m) load (kN)\n1 2\n", "2 cells for 4 names"),
        ('a,b,c\n1,2,"wet\n3,4,dry\n5,6,dry\n', "line 2.*quotation"),
        (b"%PDF-1.7\n1 0 obj", "neither"),
        (bytes(range(256)) * 20, "neither|no header|no numbers"),
        (b"PK\x03\x04 cut short", "Cannot open"),
        (b"\xd0\xcf\x11\xe0 cut short", "Cannot open"),
        ("a," * 600 + "\n" + "1," * 600, "500 columns"),
        ("a\n" + "1\n" * 500_001, "500,000 rows"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_what_is_not_a_table_is_refused(read, content, message):
    with pytest.raises(InputError, match=message):
        read(content)


def test_a_missing_file_or_a_folder_is_refused(tmp_path):
    with pytest.raises(InputError, match="no file"):
        read_table(tmp_path / "absent.csv")
    with pytest.raises(InputError, match="Cannot read"):
        read_table(tmp_path)


def test_an_archive_is_refused_before_it_is_unpacked(tmp_path, monkeypatch):
    monkeypatch.setattr(xlsx, "MAX_UNPACKED_BYTES", 10_000)
    with zipfile.ZipFile(tmp_path / "big.xlsx", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/sharedStrings.xml", " " * 20_000)
    with pytest.raises(InputError, match="unpacked"):
        read_table(tmp_path / "big.xlsx")


def test_one_far_cell_does_not_fill_the_memory(workbook):
    path = workbook(Log=[["a"], [1]])
    book = openpyxl.load_workbook(path)
    book.active["XFD1048576"] = 1
    book.save(path)
    with pytest.raises(InputError, match=r"Sheet 'Log'.*over the limit.*cell XFD1048576"):
        read_table(path)


def edited(path, change):
    book = openpyxl.load_workbook(path)
    change(book)
    book.save(path)
    return path


@pytest.mark.parametrize("name", ["stray_cell", "wide_hidden_sheet"])
def test_limits_count_only_what_is_used(name):
    assert read_table(SITE / f"{name}.xlsx").shape == (60, 4)


def test_a_far_blank_among_the_shared_strings_is_not_in_use(workbook, tmp_path):
    with zipfile.ZipFile(workbook(Log=[[0, 0], [1, 2]])) as archive:
        parts = {name: archive.read(name).decode() for name in archive.namelist()}
    sheet = re.sub("<v>0</v>", "<v>1</v>", parts["xl/worksheets/sheet1.xml"], count=1)
    sheet = re.sub(r'(r="[AB]1") t="n"', r'\1 t="s"', sheet)
    far = '<row r="900000"><c r="XFD900000" t="s"><v>2</v></c></row></sheetData>'
    parts["xl/worksheets/sheet1.xml"] = sheet.replace("</sheetData>", far)
    parts["xl/sharedStrings.xml"] = "<sst><si><t>b</t></si><si><t>a</t></si><si><t> </t></si></sst>"
    with zipfile.ZipFile(tmp_path / "far.xlsx", "w") as archive:
        for name, part in parts.items():
            archive.writestr(name, part)
    assert read_table(tmp_path / "far.xlsx").to_dict("list") == {"a": [1], "b": [2]}


def test_another_sheet_may_be_too_large(workbook):
    path = workbook(Log=[["a"], [1]], Waves=[list(range(600))])
    table = read_table(path)
    assert table["a"].tolist() == [1]
    assert "Sheet 'Waves'" in table.attrs["notes"][0]


def test_empty_rows_and_columns_of_a_text_file_count_for_nothing(read):
    assert read("a,b" + "," * 900 + "\n1,2" + "," * 900 + "\n,," * 500_001).shape == (1, 2)


@pytest.mark.parametrize(("form", "shown"), [("0%", 7), ("0.000%", 7), ('0.00"%"', 0.07)])
def test_a_percentage_is_read_as_it_is_shown(workbook, tmp_path, form, shown):
    def format_cell(book):
        book.active["A2"].number_format = form

    assert read_table(edited(workbook(Log=[["a"], [0.07]]), format_cell))["a"][0] == shown
    old = xlwt.Workbook()
    sheet = old.add_sheet("Log")
    sheet.write(0, 0, "a")
    sheet.write(1, 0, 0.07, xlwt.easyxf(num_format_str=form))
    old.save(tmp_path / "old.xls")
    assert read_table(tmp_path / "old.xls")["a"][0] == shown


def test_a_fraction_kept_as_text_among_percentages(workbook):
    def format_cells(book):
        for (cell,) in book.active["A2:A4"]:
            cell.number_format = "0%"

    path = edited(workbook(Log=[["a"], [0.07], ["0,05"], ["3"]]), format_cells)
    assert read_table(path)["a"].tolist() == [7, 5, 3]


def test_errors_and_unsaved_formulas_are_named(workbook):
    table = read_table(workbook(Log=[["a", "b"], [1, 2], [2, "#REF!"], [3, "=A4*2"], [4, 8]]))
    (line, error), (next_line, formula) = table.attrs["left_out"]
    assert (line, error, next_line) == (3, "b: the spreadsheet's error #REF!", 4)
    assert "formula with no saved value" in formula


@pytest.mark.parametrize(
    "above",
    ["# North, survey, spring\n", "#site,pit,bench\n# K,1140,1.6\n", "// a, b, c\n\n", "# "],
)
def test_a_comment_is_the_header_only_if_there_is_no_other(read, above):
    table = read(above + "id,depth,load\n" + "1,2,3\n" * 5 + "#2,9,9\n")
    assert (list(table)[1:], len(table)) == (["depth", "load"], 5)


def test_names_may_start_with_a_number_sign(read):
    assert read("#,load\n#1,2\n#2,3\n")["#"].tolist() == ["#1", "#2"]


@pytest.mark.parametrize(
    "names", ["a,f (kgf/cm²)", "Nº,b", "N° tir,kg/m³", "Nº,días", "T °C,m²", "Nº,V (m³)", "a,m³"]
)
@pytest.mark.parametrize("encoding", ["cp1252", "utf-8", "utf-8-sig"])
def test_unit_signs_survive_the_encoding(read, names, encoding):
    assert list(read(f"{names}\n1,2\n", encoding)) == names.split(",")


def test_a_short_file_with_control_codes_is_still_text(read):
    assert read("a,b\n1\x01,2\x02\n").to_dict("list") == {"a": [1], "b": [2]}


def test_control_codes_are_not_passed_on(read):
    table = read("a\x1b[2J,b\n1,x\x07\x9by\u202e\n")
    assert table.to_dict("list") == {"a": [1], "b": ["x  y"]}


def test_a_very_long_cell_is_named_and_not_repeated(read):
    with pytest.raises(InputError, match=r"line 3 .* over 131,072 characters. Shorten it"):
        read("a,b\n1,x\n2," + "y" * 200_000)
    assert len(read("a,b\n1,2\n1,2\n2," + "y" * 9000).attrs["left_out"][0][1]) < 80


def test_a_single_column_may_have_spaces_in_its_heading(tmp_path):
    (tmp_path / "one.csv").write_text("Pile depth (m)\n20\n7.5\n")
    assert read_table(tmp_path / "one.csv").to_dict("list") == {"Pile depth (m)": [20, 7.5]}


def test_a_workbook_without_cell_addresses_is_read_as_it_is_shown():
    table = read_table(Path(__file__).parents[2] / "data" / "slips" / "no_cell_addresses.xlsx")
    assert table["Binder"].tolist() == [5, 6, 7, 8]
    assert set(table["PPV"]) == {">31.7"}


def test_a_format_may_give_one_cell_a_sign_or_a_unit(tmp_path):
    book = openpyxl.Workbook()
    for row in [("D", "PPV"), *((100 * n, 0.5 * n) for n in range(1, 7))]:
        book.active.append(row)
    book.active["B2"].number_format, book.active["B3"].number_format = '"<"0.0', '0.0 "in/s"'
    book.save(tmp_path / "log.xlsx")
    assert read_table(tmp_path / "log.xlsx").attrs["left_out"] == [
        (2, "PPV: '<0.5' is not a number"),
        (3, "PPV: '1 in/s' is not a number"),
    ]


@pytest.mark.parametrize(
    ("value", "form", "amount"), [(0.06, '">"0%', 6), (1.234, '">"0.000', 1.234)]
)
def test_a_sign_in_a_format_is_kept_with_its_number(workbook, value, form, amount):
    def format_cell(book):
        book.active["B2"].number_format = form

    path = edited(workbook(Log=[["a", "b"], ["12,5", value], ["13,5", 4]]), format_cell)
    column = read_matching_sheet(path, None, lambda table: table.columns["b"])
    assert (column.affixes[0], column.amounts[0]) == (">", amount)


def test_a_minus_does_not_change_which_decimal_mark_is_unclear(read):
    assert read("a\tb\n-1.234\t2\n-2.345\t3\n")["a"].tolist() == [-1.234, -2.345]
    with pytest.raises(InputError, match="could be -1234 or"):
        read("a\tb\n-1,234\t2\n-2,345\t3\n")


def test_a_quoted_thousand_beside_whole_hundreds(tmp_path):
    (tmp_path / "lab.csv").write_text('Binder,UCS (kPa)\n3,135\n9,"1,499"\n')
    assert read_table(tmp_path / "lab.csv")["UCS (kPa)"].tolist() == [135, 1499]


@pytest.mark.parametrize("cell", ["8.4*", "*8.4", "8.4 †", "~8.4", "8.4?", "8.4¹"])
def test_a_marked_number_is_that_number(tmp_path, cell):
    (tmp_path / "log.csv").write_text(f"D,PPV\n100,{cell}\n200,3.1\n", encoding="utf-8")
    assert read_table(tmp_path / "log.csv")["PPV"].tolist() == [8.4, 3.1]


@pytest.mark.parametrize("cell", ["10³", "10²", "8.4¹²", "12⁰", "5₂"])
def test_a_raised_digit_is_never_read_as_an_ordinary_one(cell):
    assert np.isnan(read_cell(cell)[:2]).all()


@pytest.mark.parametrize(
    ("encoding", "names"),
    [
        ("cp1256", ["مدرسة", "مزرعة التل", "مسجد"]),
        ("cp874", ["โรงเรียน", "วัด", "บ้านสวน"]),
        ("cp950", ["學校", "農場", "觀音廟"]),
        ("cp1257", ["Bažnyčia", "Mokykla", "Ūkininkų sodyba"]),
    ],
)
def test_a_guessed_code_page_is_named_with_a_word_in_it(tmp_path, encoding, names):
    rows = "".join(f"{name},{100 + place}\n" for place, name in enumerate(names * 4))
    (tmp_path / "log.csv").write_bytes(f"Monitor,D\n{rows}".encode(encoding))
    table = read_table(tmp_path / "log.csv")
    assert table["Monitor"].tolist() == names * 4
    assert names[0][:3] in table.attrs["notes"][0]


def test_plain_ascii_gets_no_note_on_its_encoding(read):
    assert read("Shot,Distance,Charge,PPV\n" + "1,250.5,30,4.2\n" * 40).attrs["notes"] == []


@pytest.mark.parametrize(
    ("footer", "rows"), [("Max,,7", 3), ("Min,10,2\nMax,30,7", 3), ("Average,,4", 3), ("Max,,9", 4)]
)
def test_a_footer_of_extremes_is_left_out_unless_it_has_a_new_number(read, footer, rows):
    assert len(read(f"shot,depth,load\nA,10,2\nB,20,7\nC,30,3\n{footer}\n")) == rows


@pytest.mark.parametrize("mark", ['""""', "Ditto", "〃", "''"])
def test_a_ditto_mark_means_the_record_above(read, mark):
    rows = f"North,12,3\n{mark},{mark},4\nTotal,24,7\n{mark},80,{mark}\nSouth,5,6\n"
    assert read(f"site,depth,load\n{rows}").to_dict("list") == {
        "site": ["North", "North", "North", "South"],
        "depth": [12, 12, 80, 5],
        "load": [3, 4, 4, 6],
    }
