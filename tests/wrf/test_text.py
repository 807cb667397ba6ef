import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from mlflow.utils.validation import _validate_metric_name

from wrf.text import distinct_names, plain

AWKWARD = [
    "北坑",
    "南坑",
    "किला",
    "कील",
    "Pit A",
    "pit a",
    "pit/a",
    "",
    "?",
    "..",
    "é" * 300,
    "é" * 301,
]


@settings(max_examples=100, derandomize=True, deadline=None)
@given(st.sets(st.text(st.characters(codec="utf-8")) | st.sampled_from(AWKWARD), max_size=12))
def test_any_texts_become_different_names_that_a_file_and_a_metric_can_have(texts):
    names = distinct_names(texts).values()
    assert len({name.lower() for name in names}) == len(texts)
    for name in names:
        _validate_metric_name(f"coverage/{name}")
        assert 0 < len(name.encode()) < 200 and "/" not in name


def test_a_name_in_any_script_stays_readable():
    assert distinct_names(["北坑", "Карьер 2"]) == {"北坑": "北坑", "Карьер 2": "карьер_2"}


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
    assert plain(number, digits) == text
