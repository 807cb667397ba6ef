"""Which mixes to cast next, in simulated laboratories whose true strength is known."""

import numpy as np
import pandas as pd
import pytest
from driving import answer, call, keep_run

from benchmarks.strength_model.laboratory import (
    AGE,
    BINDER,
    LAWS,
    SOLIDS,
    TYPE,
    UCS,
    Laboratory,
    grid,
    model_of,
)
from benchmarks.strength_model.requirements import SLUMP, YIELD, exponential, with_flow
from benchmarks.strength_model.rounds import crushed, offered, two_rounds
from studies.backfill import STUDY
from studies.backfill.next.first import first_programme
from studies.findings import at_level
from wrf import InputError

LAB, RANGES = Laboratory(), {"binder": (3, 9), "solids": (70, 76), "type": ["GU"]}
NEED = 5 * (800 * np.exp(1.645 * np.hypot(0.04, 0.06)) / 640 / np.exp(0.18)) ** (2 / 3)
"""For 800 kPa at 28 days, with 76% solids."""


@pytest.fixture(scope="module")
def first():
    return crushed(LAB, first_programme(RANGES, 4, 800, 28).sheet, np.random.default_rng(0))


@pytest.fixture(scope="module")
def model(first):
    return model_of(first)


@pytest.fixture(scope="module")
def second(model):
    return model.next_mixes(800, 28, count=4)


def cautions(found):
    return " ".join(each.text for each in at_level(found.findings, "caution"))


@pytest.mark.parametrize(
    ("solids", "cap", "thickest"),
    [({"solids": (0.7, 0.78)}, 75, 0.75), ({"solids": (70, 78)}, 0.75, 75), ({}, 0.75, 75)],
)
def test_a_first_programme_takes_its_cap_as_a_fraction_or_a_percentage(solids, cap, thickest):
    found = first_programme({"binder": (3, 9)} | solids, 3, max_solids=cap)
    assert found.mixes[SOLIDS].max() == thickest


def test_a_first_programme_spans_its_ranges_below_the_cap():
    found = first_programme(RANGES, 6, "1.2 MPa", 28, max_solids=75, min_slump="7 in")
    assert found.mixes[[BINDER, SOLIDS]].agg(["min", "max"]).to_numpy().tolist() == [
        [3, 70],
        [9, 75],
    ]
    assert len(found.sheet) == 6 * 2 * 3 and found.sheet["UCS (MPa)"].isna().all()
    assert "Slump (in)" in found.sheet and found.saving is None


@pytest.mark.parametrize(
    ("ranges", "count", "message"),
    [
        ({}, 4, "Say how much binder"),
        ({"binder": "9:3"}, 4, "LOW:HIGH"),
        ({"binder": "5"}, 4, "LOW:HIGH"),
        ({"binder": "0:9"}, 4, "LOW:HIGH"),
        ({"binder": "3:9", "solids": "70:780"}, 4, "LOW:HIGH"),
        ({"binder": "3:9", "type": "GU,Slag"}, 3, "at least 4"),
        ({"binder": "3:9"}, 0, "from 1 to"),
    ],
)
def test_ranges_that_cannot_be_meant_are_refused(ranges, count, message):
    with pytest.raises(InputError, match=message):
        first_programme(ranges, count)


def test_the_second_round_lies_near_the_need_with_new_names(second):
    doses = second.mixes[BINDER]
    assert doses.is_unique and doses.between(0.85 * NEED, 1.15 * NEED).all()
    assert (second.mixes[SOLIDS] == 76).all()
    assert second.mixes.index.tolist() == ["M05", "M06", "M07", "M08"]
    assert second.mixes[TYPE].tolist() == ["GU"] * 4 and not cautions(second)


@pytest.mark.parametrize("types", [["GU"], ["GU", "Slag"]])
def test_two_rounds_of_four_come_near_the_true_need(types):
    laws = list(LAWS.values())
    found = pd.DataFrame([offered(laws[seed % 5], types, two_rounds, seed) for seed in range(10)])
    assert not found["refused"].any()
    assert found["binder ÷ true need"].mean() < 1.04 and found["reach the strength"].mean() > 0.93


def test_mixes_that_await_their_results_are_not_proposed_again(first, second):
    waiting = model_of(pd.concat([first, second.sheet], ignore_index=True))
    third = waiting.next_mixes(800, 28, count=4)
    assert not set(third.mixes[BINDER]) & set(second.mixes[BINDER])
    assert third.mixes.index[0] == "M09" and third.saving < second.saving / 2
    assert "await their results" in cautions(third)


def test_weak_early_results_move_the_next_mixes_up(first, second):
    def doses(share):
        early = crushed(LAB, second.sheet, np.random.default_rng(1))
        early[UCS] = (share * early[UCS]).where(early[AGE] == 7)
        model = model_of(pd.concat([first, early], ignore_index=True))
        return model.next_mixes(800, 28, count=2).mixes[BINDER].mean()

    assert doses(0.85) > 1.03 * doses(1)


def test_a_first_round_with_only_early_results_already_points_the_way(first):
    early = first.assign(**{UCS: first[UCS].where(first[AGE] == 7)})
    found = model_of(early).next_mixes(800, 28, count=3)
    assert found.mixes[BINDER].between(0.75 * NEED, 1.3 * NEED).all()
    assert "one age only" in cautions(found) and set(found.sheet[AGE]) == {7, 28}


def test_a_full_programme_is_told_that_more_testing_is_unlikely_to_pay():
    mixes = grid(["GU"], (3, 4, 5, 6, 7, 9), (70, 73, 76))
    found = model_of(LAB.sheet(mixes, np.random.default_rng(0))).next_mixes(800, 28, count=4)
    assert 0 <= found.saving < 0.01 and "unlikely to pay" in cautions(found)


def test_a_strength_beyond_the_tested_mixes_is_sought_beyond_them_but_within_the_range(model):
    assert model.next_mixes(2000, 28, count=2).mixes[BINDER].between(9, 12.2).all()
    found = model.next_mixes(2500, 28, count=2, ranges={"binder": "3:9"})
    assert found.mixes[BINDER].between(8, 9).all() and "No mix within" in cautions(found)


def test_the_options_of_a_mix_steer_it(model, second):
    usual = second.mixes[BINDER].mean()
    wetter = model.next_mixes(800, 28, count=2, max_solids=72).mixes
    assert (wetter[SOLIDS] == 72).all() and wetter[BINDER].mean() > 1.1 * usual
    assert model.next_mixes([800, 700], [28, 7], count=2).mixes[BINDER].mean() > 1.1 * usual
    assert model.next_mixes(800, 28, count=2, safety_factor=1.3).mixes[BINDER].mean() > 1.1 * usual


def test_prices_choose_the_binder_and_a_limit_on_yield_stress_the_solids():
    rng = np.random.default_rng(0)
    sheet = LAB.sheet(grid(["GU", "Slag"], (3, 5, 8), (70, 74, 78)), rng)
    sheet["Yield stress (Pa)"] = (200 * np.exp(0.25 * (sheet[SOLIDS] - 74))).round()
    model = model_of(sheet)
    assert set(model.next_mixes(800, 28, count=2).mixes[TYPE]) == {"Slag"}
    found = model.next_mixes(800, 28, count=2, costs={"GU": 100, "Slag": 200}, max_yield_stress=260)
    assert set(found.mixes[TYPE]) == {"GU"} and found.mixes[SOLIDS].between(73, 75).all()
    assert found.sheet["Yield stress (Pa)"].isna().all()


def test_a_first_programme_that_tests_flow_varies_its_solids_apart_from_its_doses():
    mixes = first_programme(RANGES, 4, max_yield_stress=300).mixes
    assert abs(np.log(mixes[BINDER]).corr(mixes[SOLIDS])) < 0.2 and np.ptp(mixes[SOLIDS]) == 6


def test_the_saving_counts_the_thicker_paste_that_more_readings_will_allow():
    rng = np.random.default_rng(0)
    sheet = LAB.sheet(grid(["GU"], (3, 4, 5, 6, 7, 9), (70, 73, 76)), rng)
    sheet = with_flow(sheet, exponential, rng).drop(columns=SLUMP)
    sheet[YIELD] = sheet[YIELD].where(sheet["Mix ID"].isin(["M000", "M010", "M017"]))
    found = model_of(sheet).next_mixes(800, 28, count=4, max_yield_stress=330)
    assert found.saving > 0.02 and "unlikely to pay" not in cautions(found)


def test_a_bend_that_four_mixes_take_for_scatter_does_not_drive_the_next_ones_up():
    found = offered(LAWS["saturating"], ["GU"], two_rounds, seed=2, must_pump=True)
    assert found["binder ÷ true need"] < 1.08


def test_the_sheet_has_the_laboratorys_own_columns_and_is_read_back_below_them():
    sheet = LAB.sheet(grid(["GU"], (3, 5, 8), (72, 76)), np.random.default_rng(0))
    means = sheet[sheet[AGE].isin([7, 56])].pivot_table(UCS, [SOLIDS, BINDER, "Mix ID"], AGE)
    wide = means.rename(columns="UCS {}d (kPa)".format).reset_index().assign(Remarks="")
    found = model_of(wide).next_mixes(800, 28, count=2)
    assert list(found.sheet) == [*wide, "UCS 28d (kPa)"] and len(found.sheet) == 2
    assert found.sheet[BINDER].tolist() == found.mixes[BINDER].tolist()
    later = model_of(pd.concat([wide, found.sheet])).next_mixes(800, 28, count=2)
    assert not set(later.mixes[BINDER]) & set(found.mixes[BINDER])


def test_a_binder_that_was_never_tested_gets_a_spread_of_its_own(model):
    found = model.next_mixes(800, 28, count=3, settings={TYPE: "Slag"})
    assert found.mixes[[TYPE, BINDER]].to_numpy().tolist() == [["Slag", d] for d in (3, 5.2, 9)]


def test_a_ratio_is_followed_the_right_way_up(first):
    sheet = first.assign(**{"Tailings to cement ratio": 100 / first[BINDER] - 1}).drop(
        columns=BINDER
    )
    more = LAB.sheet(grid(["GU"], (3.5, 7), (72, 76)), np.random.default_rng(1))
    more = more.assign(**{"Tailings to cement ratio": 100 / more[BINDER] - 1}).drop(columns=BINDER)
    found = model_of(pd.concat([sheet, more], ignore_index=True)).next_mixes(800, 28, count=2)
    assert (100 / (1 + found.mixes["Tailings to cement ratio"])).mean() == pytest.approx(
        NEED, rel=0.1
    )


def test_the_command_writes_sheets_that_a_run_reads_back(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    question = ["next", "--strength", 800, "--age", 28, "--count", 4, "--max-solids", 76]
    ranges = ["--range", "binder=3:9", "--range", "solids=70:78"]
    assert call(*question, kind="backfill").exit_code == 2
    found = answer(*question, *ranges, "--output", "lab.csv", kind="backfill")
    assert found["mixes"][0] == {BINDER: 3, SOLIDS: 76} and found["findings"]

    sheet = pd.read_csv("lab.csv")
    filled = crushed(LAB, sheet.assign(**{TYPE: "GU"}), np.random.default_rng(0)).drop(columns=TYPE)
    filled.to_csv("lab.csv", index=False)
    keep_run(STUDY, tmp_path / "lab.csv")
    assert call(*question, "--output", "lab.csv", kind="backfill").exit_code == 2
    printed = call(*question, "--output", "more.csv", kind="backfill").stdout
    assert "M05" in printed and "should lower the cost" in printed
    assert list(pd.read_csv("more.csv")) == list(sheet)


def test_the_sheet_that_site_toml_names_is_built_on_before_any_run(first, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "site.toml").write_text('data = "lab.csv"')
    question = ["next", "--strength", 800, "--age", 28, "--count", 4, "--range", "binder=3:9"]
    assert answer(*question, kind="backfill")["names"][0] == "M01"
    first.to_csv("lab.csv", index=False)
    assert answer(*question, kind="backfill")["names"][0] == "M05"


def test_no_stop_is_advised_while_an_age_or_a_thicker_paste_is_untested():
    sheet = LAB.sheet(grid(["GU"], (3, 4, 5, 6, 7, 9), (70, 71, 72)), np.random.default_rng(0))
    model = model_of(sheet)
    assert "unlikely to pay" in cautions(model.next_mixes(800, 28, count=2, max_solids=72))
    thicker = cautions(model.next_mixes(800, 28, count=2, max_solids=76))
    assert "--range solids=72:76" in thicker and "unlikely to pay" not in thicker
    older = model.next_mixes(800, 90, count=2)
    assert "no results at 90 days" in cautions(older) and older.saving is None
