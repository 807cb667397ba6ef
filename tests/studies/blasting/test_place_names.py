"""Names that may be one place's."""

import pytest

from studies.blasting.place_names import ANOTHER_PLACE, may_be_same, name_ambiguity, settled_place
from studies.findings import NONE_SETTLED, Decisions


@pytest.mark.parametrize(
    ("one", "other"),
    [
        *(("Hill Farm", other) for other in ("Hill Fm", "Hill Fram", "Hil Farm", "Hillfarm", "HF")),
        *(("Hill Farm", other) for other in ("Hill Farm (new)", "Farm, Hill", "Hill", "H. Farm")),
        ("Hill Farm", "Hill Farmhouse"),
        ("Smith residence", "Smith's house"),
        ("The School", "Primary school"),
        ("House 1", "H01"),
        ("12 Mill Road", "Mill Rd"),
        ("Église", "Eglise St Jean"),
        ("张家村", "张家村小学"),
    ],
)
def test_abbreviations_typos_and_added_words_may_be_the_same_place(one, other):
    assert may_be_same(one, other)
    assert may_be_same(other, one)


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("House 1", "House 2"),
        ("House 1", "House 11"),
        ("House A", "House B"),
        ("M1", "M2"),
        ("12 Mill Road", "14 Mill Road"),
        ("North House", "South House"),
        ("East Farm", "West Farm"),
        ("Hill Farm", "Brook Farm"),
        ("Rose Cottage", "School"),
        ("张家村", "李家村"),
        ("Hill Farm", "?"),
    ],
)
def test_other_numbers_and_other_words_are_other_places(one, other):
    assert not may_be_same(one, other)
    assert not may_be_same(other, one)


def test_each_way_settles_a_name():
    ways = name_ambiguity("Flats", ["Old Church"]).ask("Whose?").ways
    assert [settled_place("flats", Decisions((way,))) for way in ways] == [
        "Old Church",
        ANOTHER_PLACE,
    ]
    assert settled_place("Flats", NONE_SETTLED) is None
