from pathlib import Path

import openpyxl
import pandas as pd
import pytest


@pytest.fixture(scope="session")
def samples():
    return Path(__file__).parents[2] / "data"


@pytest.fixture
def site(samples):
    """Twenty blasts of three readings each."""
    return pd.read_csv(samples / "clean.csv").set_axis(["Blast", "D (m)", "Q (kg)", "PPV"], axis=1)


@pytest.fixture
def season(samples):
    """Twenty dated blasts, each read at three houses."""
    table = pd.read_csv(samples / "slips" / "site" / "starred.csv")
    return table.assign(**{"PPV (mm/s)": table["PPV (mm/s)"].str.rstrip("*").astype(float)})


@pytest.fixture
def lab():
    """Twelve mixes, each tested at three ages."""
    rows = [
        (binder, solids, age, binder * solids * age**0.5 / 1000)
        for binder in (3, 5, 7, 9)
        for solids in (70, 74, 78)
        for age in (7, 14, 28)
    ]
    return pd.DataFrame(rows, columns=["Binder (%)", "Solids (%)", "Age", "UCS (MPa)"])


@pytest.fixture
def text(tmp_path):
    def write(columns, above="", encoding="utf-8", **form):
        path = tmp_path / "sheet.csv"
        path.write_bytes(
            (above + pd.DataFrame(columns).to_csv(index=False, **form)).encode(encoding)
        )
        return path

    return write


@pytest.fixture
def workbook(tmp_path):
    def write(columns, change=lambda sheet: None):
        book = openpyxl.Workbook()
        book.active.append(list(columns))
        for row in zip(*columns.values(), strict=True):
            book.active.append(row)
        change(book.active)
        book.save(tmp_path / "sheet.xlsx")
        return tmp_path / "sheet.xlsx"

    return write
