import pytest

from wrf.text import number_text, slug


def test_a_name_in_any_script_stays_readable_and_short():
    assert [slug(text) for text in ("北坑", "Карьер/2")] == ["北坑", "карьер_2"]
    assert slug("é" * 300) == "é" * 60


@pytest.mark.parametrize(
    ("number", "digits", "text"),
    [
        (100.0, 2, "100"),
        (999.7, 3, "1000"),
        (5_620_260.4, 4, "5620260"),
        (0.005000000000000004, 4, "0.005"),
        (1 / 15, 4, "0.06667"),
        (-0.00001234, 2, "-0.000012"),
        (-0.0, 4, "0"),
        (3e-17, 4, "3e-17"),
    ],
)
def test_a_number_is_written_as_people_write_it(number, digits, text):
    assert number_text(number, digits) == text
