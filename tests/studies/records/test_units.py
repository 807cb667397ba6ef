import numpy as np
import pytest

from studies.blasting.reading.layout import LAYOUT as SITE
from studies.records.reading import read_records
from studies.records.units import convert, parse_quantity
from wrf.errors import InputError


@pytest.mark.parametrize(
    ("old", "new", "size"),
    [("ft", "m", 0.3048), ("kg", "lb", 2.2046226), ("ips", "mm/s", 25.4), ("MPa", "psi", 145.0377)],
)
def test_conversion(old, new, size):
    np.testing.assert_allclose(convert(np.array([1.0, 3.0]), old, new), [size, 3 * size], 1e-6)


def test_kinds_do_not_mix():
    with pytest.raises(InputError, match=r"length.*mass"):
        convert(1.0, "m", "kg")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("300 ft", (300.0, "ft")),
        ("300", (300.0, None)),
        (".5in/sec", (0.5, "in/s")),
        ("1e3 KPA", (1000.0, "kPa")),
        ("28d", (28.0, "days")),
    ],
)
def test_quantities(text, expected):
    assert parse_quantity(text) == expected


@pytest.mark.parametrize("text", ["", "far", "nan", "1e999", "1,200", "1.2.3", "3 furlongs"])
def test_anything_else_is_refused(text):
    with pytest.raises(InputError):
        parse_quantity(text)


def test_a_unit_in_a_whole_columns_format_is_its_unit(workbook, site):
    def in_inches(sheet):
        for cell in sheet["D"][1:]:
            cell.number_format = '0.00 "in/s"'

    assert (
        read_records(workbook(site.to_dict("list"), in_inches), SITE).schema.units["PPV"] == "in/s"
    )
    headed = site.rename(columns={"PPV": "PPV (mm/s)"}).to_dict("list")
    with pytest.raises(InputError, match="headed as mm/s, but its numbers are shown in in/s"):
        read_records(workbook(headed, in_inches), SITE)
