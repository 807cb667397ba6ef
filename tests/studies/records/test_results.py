"""Results that are only bounds."""

import numpy as np
import pytest

from studies.backfill.reading.layout import LAYOUT as BACKFILL
from studies.blasting.reading.layout import LAYOUT as PPV
from studies.records.reading import read_records
from wrf.errors import InputError


def with_cells(frame, column, cells):
    frame = frame.astype({column: object})
    frame.loc[list(cells), column] = list(cells.values())
    return frame


def bounds(records):
    rows = np.flatnonzero(records.censoring)
    return {row: (records.censoring[row], records.y[row]) for row in rows.tolist()}


def test_readings_beyond_the_range_are_rows(samples):
    records = read_records(samples / "site" / "clipped.csv", PPV)
    assert (len(records), len(records.measured), len(set(records.groups))) == (120, 73, 40)
    assert sorted(bounds(records).values()) == [(-1, 2)] * 35 + [(1, 10)] * 12
    assert any("trigger: 35" in note and "below 2 mm/s" in note for note in records.notes)


@pytest.mark.parametrize("word", ["NT", "No trigger", "did not trigger", "NIL", 0])
def test_a_word_lies_below_the_smallest_reading(site, word):
    records = read_records(with_cells(site, "PPV", {7: word}), PPV)
    assert bounds(records) == {7: (-1, site["PPV"].drop(7).min())}
    assert any("smallest measured is used" in note for note in records.notes)


def test_a_word_takes_its_own_monitors_trigger(site):
    site["Monitor"] = ["A", "B", "C"] * 20
    cells = {0: "<0.5", 3: "NT", 1: "NT (<0.2)", 4: "NT", 5: "NT"}
    levels = read_records(with_cells(site, "PPV", cells), PPV).y[list(cells)]
    assert levels.tolist() == [0.5, 0.5, 0.2, 0.2, 0.5]


def test_a_trigger_column_gives_the_level_in_the_targets_unit(site):
    site = with_cells(site, "PPV", {0: "NT", 1: "NT"}).rename(columns={"PPV": "PPV (mm/s)"})
    site["Mic trigger (dB)"], site["Geo trigger (in/s)"] = 110, [0.02, 0.05, 0.1] * 20
    assert read_records(site, PPV).y[:2] == pytest.approx([0.508, 1.27])


def test_a_clipped_reading_lies_above_the_range(site):
    assert bounds(read_records(with_cells(site, "PPV", {0: ">254", 1: "clipped"}), PPV)) == {
        0: (1, 254),
        1: (1, 254),
    }


def test_bounds_that_look_alike_do_not_join_their_blasts(site):
    site.loc[[0, 30], ["D (m)", "Q (kg)"]] = 900, 20
    records = read_records(with_cells(site, "PPV", {0: "<0.5", 30: "<0.5"}), PPV)
    assert len(set(records.groups)) == 20


def test_bounds_do_not_hide_a_swap_or_a_crater(site):
    site.loc[0, ["D (m)", "PPV"]] = site.loc[0, ["PPV", "D (m)"]].to_numpy()
    site.loc[59, "D (m)"] = 0.4
    records = read_records(with_cells(site, "PPV", dict.fromkeys(range(25, 60), "NT")), PPV)
    assert [entry.line for entry in records.left_out] == [2, 61]


def test_the_largest_component_is_a_bound_only_if_it_must_be(site):
    site[["Tran", "Vert", "Long"]] = site.pop("PPV").to_numpy()[:, None] * [1, 0.5, 0.2]
    site = site.astype(object)
    site.loc[:4, ["Tran", "Vert", "Long"]] = [
        ["<0.5", "<0.5", "<0.5"],
        ["<0.5", 0.5, "NT"],
        [None, "NT", "NT"],
        [">10", 12, 3],
        [0.3, "<0.5", 0.2],
    ]
    records = read_records(site, PPV)
    assert bounds(records) == {0: (-1, 0.5), 2: (-1, 0.5), 3: (1, 12), 4: (-1, 0.5)}


def test_a_sheet_of_nothing_but_bounds_needs_a_level(site):
    records = read_records(site.assign(PPV="<2"), PPV)
    assert list(bounds(records).values()) == [(-1, 2)] * 60
    with pytest.raises(InputError, match="only bounds"):
        read_records(site.assign(PPV="NT"), PPV)


def test_cylinders_that_never_set_are_rows(samples):
    records = read_records(samples / "lab" / "never_set.csv", BACKFILL)
    assert (len(records), list(bounds(records).values())) == (288, [(-1, 50)] * 9)


@pytest.mark.parametrize("word", ["too soft", "Did not set", "didn't set", "crumbled", "no fraguó"])
def test_a_word_is_weaker_than_any_measured_specimen(lab, word):
    records = read_records(with_cells(lab, "UCS (MPa)", {0: word, 1: "lost"}), BACKFILL)
    assert bounds(records) == {0: (-1, lab["UCS (MPa)"][2:].min())}
    assert [entry.line for entry in records.left_out] == [3]


@pytest.mark.parametrize(("column", "cell"), [("Remarks", "did not trigger"), ("Triggered", "No")])
def test_another_column_may_say_why_there_is_no_reading(site, column, cell):
    site.loc[[0, 1], "PPV"] = None
    records = read_records(with_cells(site.assign(**{column: "Yes"}), column, {0: cell}), PPV)
    assert bounds(records) == {0: (-1, site["PPV"].min())}
    assert [entry.line for entry in records.left_out] == [3]


@pytest.mark.parametrize("place", [3, 4])
def test_a_sign_may_have_a_column_of_its_own(site, place):
    site.insert(place, "Qualifier", ["<", ">", "=", *[""] * 57])
    assert bounds(read_records(site, PPV)) == {0: (-1, 2.36), 1: (1, 5.47)}


def test_a_title_may_give_the_trigger(site, tmp_path):
    site = with_cells(site, "PPV", {0: "NT"}).rename(columns={"PPV": "PPV (mm/s)"})
    (tmp_path / "log.csv").write_text("Trigger level: 0.01 in/s\n" + site.to_csv(index=False))
    assert read_records(tmp_path / "log.csv", PPV).y[0] == pytest.approx(0.254)
