import csv
import io

import pandas as pd
import pytest

from wrf.tables import write_csv


def written(frame):
    stream = io.StringIO()
    write_csv(frame, stream)
    return list(csv.reader(io.StringIO(stream.getvalue())))


@pytest.mark.parametrize("text", ["=1+1", "@x", "+x", "-x", "-1+A1", " =A1", "\tx"])
def test_formulas_stay_text(text):
    assert written(pd.DataFrame({text: [text]})) == [[f"'{text}"]] * 2


@pytest.mark.parametrize("cell", [-1.5, "-1.5", "-1,5", "-2e-3", "-", "a=b", "Église"])
def test_numbers_and_plain_text_are_untouched(cell):
    assert written(pd.DataFrame({"a": [cell]}))[1] == [str(cell)]


def test_a_carriage_return_starts_no_row():
    assert written(pd.DataFrame({"a": ["x\r=1+1"]})) == [["a"], ["x\n=1+1"]]


@pytest.mark.parametrize(("name", "encoding"), [("Église", "utf-8-sig"), ("Church", "ascii")])
def test_a_file_is_marked_as_utf8_where_excel_needs_that(name, encoding, tmp_path):
    write_csv(pd.DataFrame({name: [1]}), tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_bytes() == f"{name}\n1\n".encode(encoding)
