import numpy as np
import pandas as pd
import pytest
from driving import CLEAN

from studies import backfill, ppv
from studies.records.reading import read_records
from wrf import InputError

SITE = pd.read_csv(CLEAN)
HELD = (SITE["Blast No"] % 4 == 0).to_numpy()


def read(column, cells, **options):
    return read_records(SITE.assign(**{column: cells}), ppv.STUDY.layout, split=column, **options)


@pytest.mark.parametrize(
    ("column", "training", "test"),
    [
        ("Use", "train", "test"),
        ("Location", "Training ", "TESTING"),
        ("Use", "calibration", "validation"),
        ("Use", "train", "hold-out"),
        ("is_test", 0, 1),
        ("Training", True, False),
    ],
)
def test_the_marks_are_read_and_are_no_input(column, training, test):
    records = read(column, np.where(HELD, test, training))
    assert list(records.test_lines) == list(records.lines[HELD])
    assert column not in records.X and "marks the training" in records.unused[column]
    assert not any("parts" in note for note in records.notes)


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["train", None, "test"] * 20, "lines 3, 6, .* the first is empty"),
        (["train", "validation", "test"] * 20, "the first holds 'validation'"),
        ([0, 1] * 30, "Write train or test"),
    ],
)
def test_a_row_without_a_clear_mark_is_named(cells, message):
    with pytest.raises(InputError, match=message):
        read("Use", cells)


@pytest.mark.parametrize("options", [{"inputs": ["Use"]}, {"group": "Use"}])
def test_the_marks_can_have_no_other_use(options):
    with pytest.raises(InputError, match="no other use"):
        read("Use", np.where(HELD, "test", "train"), **options)


def test_a_split_that_parts_a_blast_says_so():
    notes = read("Use", ["test"] + ["train"] * 59).notes
    assert any(
        "parts a blast" in note and "in 1 of" in note and "line 2)" in note for note in notes
    )


def test_marks_do_not_make_two_mixes_of_one():
    lab = backfill.STUDY.simulate(0)
    marked = lab.assign(Use=np.where(np.arange(len(lab)) % 5, "train", "test"))
    records = read_records(marked, backfill.STUDY.layout, split="Use")
    assert list(records.groups) == list(read_records(lab, backfill.STUDY.layout).groups)
    assert any("parts a mix" in note for note in records.notes)
