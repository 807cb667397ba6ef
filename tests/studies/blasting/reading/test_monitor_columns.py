"""A sheet with a distance and a reading for each monitor is read as the long one."""

import numpy as np
import pandas as pd
import pytest
from simulated_sheets import AIR, HOUSES, SHOT, D, Q, V, assert_site

from studies.blasting.reading.layout import LAYOUT as PPV
from studies.findings import at_level
from studies.ppv import STUDY
from studies.records.planned import read_planned
from studies.records.reading import read_records
from wrf.errors import InputError

NAMES = np.array(["School", "Rose Farm", "Mill"])


def wide(distance="{} distance (m)", reading="{} PPV (mm/s)", names=NAMES):
    columns = {"Shot": SHOT[::3], "MIC (kg)": Q[::3]}
    for at, name in enumerate(names):
        columns |= {distance.format(name): D[at::3], reading.format(name): V[at::3]}
        columns[f"Air {name} (dB)"] = AIR[at::3]
    return pd.DataFrame(columns)


@pytest.mark.parametrize(
    ("table", "names"),
    [
        (wide(), NAMES),
        (wide("Distance to {} (m)", "PPV at {} (mm/s)"), NAMES),
        (wide("Dist{}", "PPV{}", "123"), np.array(["Monitor 1", "Monitor 2", "Monitor 3"])),
    ],
)
def test_each_monitor_gives_a_row(table, names):
    records = read_records(table, PPV)
    assert_site(records, ["Monitor"])
    assert records.X["Monitor"].tolist() == names[HOUSES].tolist()
    assert records.lines.tolist() == (SHOT + 1).tolist()
    pd.testing.assert_frame_equal(read_planned(table, records.schema, PPV).X, records.X)


def test_a_merged_heading_names_the_monitor(tmp_path):
    header = "Shot,MIC (kg),School,,Farm,,Mill,\n,," + ",".join(["Distance (m),PPV (mm/s)"] * 3)
    rows = wide().filter(regex="^(?!Air)").to_csv(index=False, header=False)
    (tmp_path / "site.csv").write_text(f"{header}\n{rows}")
    assert_site(read_records(tmp_path / "site.csv", PPV), ["Monitor"])


def test_a_monitor_that_was_not_set_out_gives_no_row_and_a_lost_reading_is_reported():
    table = wide()
    table.loc[0, table.columns.str.contains("Mill")] = np.nan
    table.loc[1, "School PPV (mm/s)"] = np.nan
    records = read_records(table, PPV)
    np.testing.assert_allclose(records.y, np.delete(V, [2, 3]))
    assert [cell.line for cell in records.cells_left_out] == [3]


def test_one_monitor_may_be_chosen_by_its_columns():
    records = read_records(wide(), PPV, target="Mill PPV", roles={"distance": "Mill distance"})
    np.testing.assert_allclose(records.y, V[2::3])


def test_monitors_in_different_units_are_not_stacked():
    table = wide().rename(columns={"Mill PPV (mm/s)": "Mill PPV (in/s)"})
    with pytest.raises(InputError, match="could each be"):
        read_records(table.filter(regex="^(?!Air)"), PPV)


def test_an_alert_level_is_not_taken_for_a_missing_reading():
    table = STUDY.simulate(0).assign(**{"PPV alert (mm/s)": 50})
    table.loc[7, "PPV (mm/s)"] = None
    assert not at_level(read_records(table, STUDY.layout).findings, "open")
