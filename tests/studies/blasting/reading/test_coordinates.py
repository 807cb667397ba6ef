from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from studies.blasting.reading.layout import LAYOUT
from studies.findings import Decisions, at_level
from studies.records.planned import read_planned
from studies.records.reading import read_records
from studies.records.records import Schema
from wrf.errors import InputError

SITE = Path(__file__).parents[3] / "data" / "site"
ROLES = ["shot_easting", "shot_northing", "monitor_easting", "monitor_northing"]
GRID = ["Shot easting (m)", "Shot northing (m)", "Monitor easting (m)", "Monitor northing (m)"]
DISTANCES = 50.0 * np.arange(2, 12)


def sheet(names=GRID, charge="MIC (kg)"):
    """Monitors on a 3-4-5 diagonal from shots at negative coordinates."""
    shots = -10.0 * np.arange(10)
    places = [shots, shots - 7, shots + 0.6 * DISTANCES, shots - 7 - 0.8 * DISTANCES]
    others = {charge: 20.0 + np.arange(10) ** 2, "PPV": 2000 / DISTANCES}
    return pd.DataFrame(dict(zip(names, places, strict=True)) | others)


@pytest.mark.parametrize(
    "names",
    [
        GRID,
        ["Blast X", "Blast Y", "Monitor X", "Monitor Y"],
        ["x_shot", "y_shot", "X coordinate of station", "Y coordinate of station"],
        ["Este voladura", "Norte voladura", "Este estación", "Norte estación"],
    ],
)
def test_the_distance_follows_from_the_coordinates(names):
    records = read_records(sheet(names), LAYOUT)
    assert [records.schema.roles[role] for role in ROLES] == names
    assert {records.schema.units[name] for name in [*names, "Distance (m)"]} == {"m"}
    np.testing.assert_allclose(records.X[records.schema.roles["distance"]], DISTANCES)
    assert records.X[names[1]][1] == -17


def test_a_season_reads_the_same_without_its_distances():
    full, bare = (read_records(SITE / f"season{n}.xlsx", LAYOUT) for n in ("", "_no_distance"))
    assert bare.schema == full.schema
    pd.testing.assert_frame_equal(bare.X, full.X, rtol=0, atol=1.5)
    assert bare.groups.tolist() == full.groups.tolist()


def test_options_name_the_coordinates():
    records = read_records(sheet("abcd"), LAYOUT, roles=dict(zip(ROLES, "abcd", strict=True)))
    np.testing.assert_allclose(records.X["Distance (m)"], DISTANCES)
    assert LAYOUT.roles[3].option == "--shot-easting-column"


@pytest.mark.parametrize("heading", ["Depth (avg)", "Elevation (surveyed)"])
def test_a_level_with_a_remark_in_brackets_is_reported(heading):
    records = read_records(sheet().assign(**{heading: 80.0 + np.arange(10) % 3}), LAYOUT)
    assert any(heading in each.text for each in records.findings)


def test_half_a_pair_has_no_role():
    table = sheet().drop(columns=GRID[3]).assign(Distance=DISTANCES)
    assert list(read_records(table, LAYOUT).schema.roles) == ["distance", "charge", *ROLES[:2]]


def test_empty_distances_are_filled_and_wrong_ones_pointed_out():
    table = sheet().assign(**{"Distance (ft)": DISTANCES / 0.3048})
    table.loc[[0, 5], "Distance (ft)"] = np.nan, 115
    records = read_records(table, LAYOUT)
    assert records.X["Distance (ft)"][[0, 5]].tolist() == pytest.approx([100 / 0.3048, 115])
    (point,) = at_level(records.findings, "open")
    assert "disagree on line 7" in point.text
    for way, distance in zip(point.ways, (DISTANCES[5] / 0.3048, 115), strict=True):
        settled = read_records(table, LAYOUT, decisions=Decisions((way,)))
        assert settled.X["Distance (ft)"][5] == pytest.approx(distance)
        assert not at_level(settled.findings, "open")


def test_a_bare_charge_beside_holes_per_delay_is_open_until_it_is_settled():
    table = sheet(GRID, "Charge (kg)").assign(**{"Holes per delay": 2})
    (point,) = at_level(read_records(table, LAYOUT).findings, "open")
    for way, holes in zip(point.ways, (2, 1), strict=True):
        settled = read_records(table, LAYOUT, decisions=Decisions((way,)))
        assert settled.X["Charge (kg)"].tolist() == (table["Charge (kg)"] * holes).tolist()
    for plain in ({"Charge (kg)": "MIC (kg)"}, {"Holes per delay": "Hole delay (ms)"}):
        assert not at_level(read_records(table.rename(columns=plain), LAYOUT).findings, "open")


def test_a_grid_without_a_unit_takes_the_one_that_the_distances_show():
    table = sheet(["Blast X", "Blast Y", "Monitor X", "Monitor Y"], "MIC (lb)")
    with pytest.raises(InputError, match="state no unit"):
        read_records(table, LAYOUT)
    table["Distance (ft)"] = DISTANCES / 0.3048
    assert read_records(table, LAYOUT).schema.units["Blast X"] == "m"


@pytest.mark.parametrize("axes", [("longitude", "latitude"), ("X", "Y")])
def test_degrees_are_not_metres(axes):
    names = [f"{place} {axis}" for place in ("Shot", "Monitor") for axis in axes]
    table = sheet(names)
    table[names] = table[names] / 111_195 * [2, 1, 2, 1] + [15, 60, 15, 60]
    records = read_records(table, LAYOUT)
    assert list(records.schema.roles) == ["distance", "charge"]
    np.testing.assert_allclose(records.X["Distance (m)"], DISTANCES, rtol=1e-3)


@pytest.mark.parametrize("placed", [True, False])
def test_planned_rows_may_give_coordinates_for_a_distance(placed):
    table = sheet().assign(**{"Range (ft)": DISTANCES / 0.3048})
    schema = read_records(table if placed else table.drop(columns=GRID), LAYOUT).schema
    planned = read_planned(sheet(), schema, LAYOUT)
    np.testing.assert_allclose(planned.X["Range (ft)"], DISTANCES / 0.3048)
    assert planned.problems == {}


def test_a_model_to_which_coordinates_are_plain_inputs_takes_them_bare():
    names = ["Blast X", "Blast Y", "Monitor X", "Monitor Y"]
    roles = {"distance": "D (m)", "charge": "MIC (kg)"}
    units = {"D (m)": "m", "MIC (kg)": "kg"}
    schema = Schema("PPV", [*names, *roles.values()], [], None, roles, units)
    planned = read_planned(sheet(names), schema, LAYOUT)
    pd.testing.assert_frame_equal(planned.X[names], sheet(names)[names])
    np.testing.assert_allclose(planned.X["D (m)"], DISTANCES)


def test_a_table_in_python_may_leave_its_distances_to_the_coordinates(season):
    rows = sheet().drop(columns="PPV").set_axis(range(10, 20))
    written = season.predict(rows.assign(distance=DISTANCES))
    pd.testing.assert_frame_equal(season.predict(rows), written)
    gaps = rows.assign(distance=np.where(DISTANCES < 300, DISTANCES, np.nan))
    pd.testing.assert_frame_equal(season.predict(gaps), written)
    assert any("worked out from the coordinates" in note for note in season.cautions(rows))


def test_checked_readings_may_leave_their_distances_to_the_coordinates(season):
    np.testing.assert_allclose(season.check(sheet(), 10).readings["distance"], DISTANCES)


def test_checked_readings_may_leave_their_monitors_places_to_the_receptors(season):
    names = [f"House {number}" for number in range(10)]
    rows = sheet().assign(Monitor=names)
    receptors = pd.DataFrame({"Name": names, "Limit (mm/s)": 10})
    receptors[["Easting (m)", "Northing (m)"]] = rows[GRID[2:]]
    found = season.check(rows.drop(columns=GRID[2:]), receptors=receptors[:9])
    np.testing.assert_allclose(found.readings["distance"], [*DISTANCES[:9], np.nan])


@pytest.mark.parametrize(("depth", "is_open"), [(80, False), (200, True)])
def test_a_written_distance_may_include_a_depth_that_the_sheet_lacks(depth, is_open):
    table = sheet().assign(**{"Distance (m)": np.hypot(DISTANCES, depth).round()})
    assert bool(at_level(read_records(table, LAYOUT).findings, "open")) == is_open


@pytest.mark.parametrize("stated_in", ["heading", "cells", "unit column"])
@pytest.mark.parametrize(
    ("unit", "other", "factor"), [("m", "ft", 0.3048), ("ft", "m", 1 / 0.3048)]
)
def test_a_distance_in_another_unit_is_converted_once_when_its_rise_is_added(
    stated_in, unit, other, factor
):
    name = f"Horizontal distance ({unit})" if stated_in == "heading" else "Horizontal distance"
    units = [other, *[unit] * 9]
    table = sheet().drop(columns=GRID)
    if stated_in == "unit column":
        table[name], table["Distance unit"] = DISTANCES, units
    else:
        table[name] = [f"{number:g} {each}" for number, each in zip(DISTANCES, units, strict=True)]
    table[f"Shot level ({unit})"], table[f"Monitor level ({unit})"] = 0, 150
    records = read_records(table, LAYOUT)
    assert records.schema.units[name] == unit
    horizontal = np.r_[DISTANCES[0] * factor, DISTANCES[1:]]
    np.testing.assert_allclose(records.X[name], np.hypot(horizontal, 150))


def test_distances_from_the_coordinates_are_in_the_unit_that_only_the_cells_state():
    table = sheet().assign(Distance=[f"{each / 0.3048} ft" for each in DISTANCES])
    table.loc[:6, "Distance"] = ""
    table.loc[7, "Distance"] = "30 m"
    (point,) = at_level(read_records(table, LAYOUT).findings, "open")
    records = read_records(table, LAYOUT, decisions=Decisions(point.ways[:1]))
    assert records.schema.units["Distance"] == "ft"
    np.testing.assert_allclose(records.X["Distance"], DISTANCES / 0.3048)


def test_an_empty_column_of_planned_distances_takes_the_unit_of_the_coordinates():
    records = read_records(sheet().drop(columns=GRID).assign(**{"Distance (m)": DISTANCES}), LAYOUT)
    in_feet = sheet([name.replace("(m)", "(ft)") for name in GRID]).assign(Distance=np.nan)
    planned = read_planned(in_feet, records.schema, LAYOUT)
    np.testing.assert_allclose(planned.X["Distance (m)"], DISTANCES * 0.3048)
