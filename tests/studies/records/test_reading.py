import numpy as np
import pandas as pd
import pytest

from studies.backfill.reading.layout import LAYOUT as BACKFILL
from studies.blasting.reading.layout import LAYOUT as PPV
from studies.records.reading import read_records

BLASTS = np.repeat(np.arange(20), 3).tolist()
MIXES = np.repeat(np.arange(12), 3).tolist()


def with_cell(frame, row, column, value):
    frame = frame.astype({column: object})
    frame.loc[row, column] = value
    return frame


@pytest.mark.parametrize(
    ("column", "cell", "reason"),
    [
        ("PPV", "false trigger", "not a number"),
        ("PPV", -3, "cannot be -3"),
        ("PPV", 9999, "placeholder"),
        ("PPV", None, "no PPV"),
        ("D (m)", 0, "cannot be 0"),
        ("D (m)", 0.4, "within the crater"),
        ("D (m)", "12 kg", "not a number"),
        ("Q (kg)", "285/75", "not a number"),
    ],
)
def test_a_row_is_left_out_with_its_line_and_reason(site, column, cell, reason):
    records = read_records(with_cell(site, 7, column, cell), PPV)
    ((line, why),) = [(entry.line, entry.reason) for entry in records.left_out]
    assert (line, len(records)) == (9, 59)
    assert reason in why


def test_a_cell_in_another_unit_is_converted(site):
    assert read_records(with_cell(site, 0, "D (m)", "100 ft"), PPV).X["D (m)"][0] == 30.48


def test_a_column_of_units_is_obeyed(site):
    expected = site["PPV"].to_numpy().copy()
    site["Unit"] = ["in/s"] * 10 + ["mm/s"] * 50
    site.loc[:9, "PPV"] /= 25.4
    records = read_records(site, PPV)
    np.testing.assert_allclose(records.y, expected)
    assert (records.schema.units["PPV"], records.schema.text_inputs) == ("mm/s", [])


@pytest.mark.parametrize("rows", [[0], list(range(45, 60))])
def test_swapped_rows_are_left_out(site, rows):
    site.loc[rows, ["D (m)", "PPV"]] = site.loc[rows, ["PPV", "D (m)"]].to_numpy()
    left_out = read_records(site, PPV).left_out
    assert [entry.line - 2 for entry in left_out] == rows
    assert "swapped" in left_out[0].reason


@pytest.mark.parametrize(("distance", "ppv"), [(15, 500), (20, 250), (3, 4000), (400, 900)])
def test_a_high_reading_is_kept(site, distance, ppv):
    site.loc[0, ["D (m)", "PPV"]] = distance, ppv
    assert len(read_records(site, PPV)) == 60


def test_the_targets_values_decide_no_role_and_no_group(site):
    site = site.drop(columns="Blast").assign(Burden=np.arange(60) % 7)
    before = read_records(site, PPV)
    site.loc[::4, "PPV"] = site["PPV"][::4] * 100 + 500
    after = read_records(site, PPV)
    assert after.schema == before.schema
    assert after.groups.tolist() == before.groups.tolist()


def test_blasts_are_inferred_from_the_charge(site):
    site["Q (kg)"] += site.pop("Blast") / 100
    records = read_records(site, PPV)
    assert (records.schema.group, records.groups.tolist()) == (None, BLASTS)


def test_a_charge_that_never_varies_makes_no_blasts(site):
    site = site.drop(columns="Blast").assign(**{"Q (kg)": 50})
    assert read_records(site, PPV).groups.tolist() == list(range(60))


@pytest.mark.parametrize("dated", [True, False])
def test_blast_numbers_may_start_again(site, dated):
    site["Q (kg)"] += site["Blast"] / 100
    if dated:
        site["Date"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(site["Blast"] // 4, "D")
    site["Blast"] %= 4
    assert read_records(site, PPV).groups.tolist() == BLASTS


def test_a_blast_is_one_group_wherever_its_rows_lie(site):
    by_monitor = pd.concat([site[start::3] for start in range(3)])
    assert read_records(by_monitor, PPV).groups.tolist() == list(range(20)) * 3


def test_a_repeated_reading_ties_two_blasts(site):
    site.loc[60] = [21, *site.iloc[4, 1:]]
    assert read_records(site, PPV).groups.tolist() == [*BLASTS, 1]


def test_repeats_tie_a_whole_chain_of_blasts(site):
    for blast, row in [(20, 30), (11, 45), (16, 3), (2, 24)]:
        site.loc[len(site)] = [blast, *site.iloc[row, 1:]]
    groups = read_records(site, PPV).groups
    assert (len(set(groups)), len(set(groups[[3, 24, 30, 45, 57]]))) == (16, 1)


@pytest.mark.parametrize("form", ["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%y", "%d-%b-%Y", "%Y%m%d"])
def test_dates_give_the_order(site, form):
    days = pd.Timestamp("2024-12-20") - pd.to_timedelta(np.arange(60) * 5, "D")
    records = read_records(site.assign(Blast=range(60), Date=days.strftime(form)), PPV)
    assert records.order.tolist() == list(range(59, -1, -1))
    assert "Date" in records.unused
    assert records.days.tolist() == (days - pd.Timestamp("1970-01-01")).days.tolist()


def test_a_date_may_be_a_serial_number_or_absent(site):
    assert np.isnan(read_records(site, PPV).days).all()
    site["Date"] = 45352.6 + site["Blast"] - 1
    days = read_records(
        with_cell(with_cell(site, 3, "Date", "2024-03-02"), 4, "Date", None), PPV
    ).days
    np.testing.assert_array_equal(days[:6], [19783, 19783, 19783, 19784, np.nan, 19784])


def test_specimens_of_a_mix_stay_together(lab):
    lab["Specimen mass (g)"] = np.random.default_rng(0).uniform(300, 400, len(lab))
    assert read_records(lab, BACKFILL).groups.tolist() == MIXES


def test_a_mix_and_its_ages_may_be_written_once(lab):
    full = lab.assign(Mix=[f"M{mix}" for mix in MIXES]).loc[lab.index.repeat(2)]
    full = full.reset_index(drop=True)
    sparse = full.copy()
    sparse.loc[sparse.index % 6 > 0, ["Mix", "Binder (%)", "Solids (%)"]] = None
    sparse.loc[sparse.index % 2 > 0, "Age"] = None
    pd.testing.assert_frame_equal(read_records(sparse, BACKFILL).X, read_records(full, BACKFILL).X)


def test_a_binder_ratio_may_be_written_with_a_colon(lab):
    lab["Cement:tailings"] = lab.pop("Binder (%)").map({3: "1:20", 5: "1:10", 7: "1:8", 9: "1:4"})
    assert set(read_records(lab, BACKFILL).X["Cement:tailings"]) == {0.05, 0.1, 0.125, 0.25}


def test_an_unreadable_input_costs_a_cell_and_not_its_row(site):
    site["Burden (m)"] = np.resize([3.0, 3.5, 4.0], len(site))
    records = read_records(with_cell(site, 2, "Burden (m)", "3-4"), PPV)
    assert np.isnan(records.X["Burden (m)"][2])
    assert [cell.line for cell in records.cells_left_out] == [4]
