"""The sample sheets, and the real tables where they are at hand."""

import numpy as np
import pytest
from driving import answer

from studies.backfill.reading.layout import LAYOUT as BACKFILL
from studies.blasting.reading.layout import LAYOUT as PPV
from studies.records.reading import read_records
from studies.records.units import convert
from wrf.errors import InputError


def usbm(records):
    """K and b, in metres, kilograms and mm/s."""
    roles, units = records.schema.roles, records.schema.units
    distance, charge = (
        convert(records.X[roles[role]], units[roles[role]], unit)
        for role, unit in (("distance", "m"), ("charge", "kg"))
    )
    ppv = convert(records.y, units.get(records.schema.target, "mm/s"), "mm/s")
    slope, intercept = np.polyfit(np.log(distance / charge**0.5), np.log(ppv), 1)
    return np.exp(intercept), -slope


@pytest.mark.parametrize(
    ("name", "left_out"),
    [
        ("clean", []),
        ("us_units", []),
        ("units_row", []),
        ("spanish", []),
        ("seismograph_columns", []),
        ("scaled_distance", []),
        ("filled_once", []),
        ("average_row", [62]),
        ("not_triggered", []),
    ],
)
def test_each_sheet_gives_the_sites_law(samples, name, left_out):
    records = read_records(samples / f"{name}.csv", PPV).measured
    assert usbm(records) == pytest.approx((765.7, 1.5262), rel=1e-4)
    assert records.groups.tolist() == np.repeat(np.arange(20), 3).tolist()
    assert records.schema.inputs == list(records.schema.roles.values())
    assert [entry.line for entry in records.left_out] == left_out


def test_one_high_reading_is_used(samples):
    assert len(read_records(samples / "one_high_reading.csv", PPV)) == 60


def test_two_distances_need_a_choice(samples):
    path = samples / "two_distances.csv"
    with pytest.raises(InputError, match=r"to house.*to road.*--distance-column"):
        read_records(path, PPV)
    records = read_records(path, PPV, roles={"distance": "distance to house"})
    assert usbm(records) == pytest.approx((765.7, 1.5262), rel=1e-4)
    assert len(records.schema.inputs) == 2


@pytest.mark.parametrize(
    ("name", "rows", "columns", "unused"),
    [
        ("tunnel.csv", 362, "tremor|distance|charge|location", "blast"),
        ("quarry.xlsx", 88, "PPV[mm/s]|d[m]|Q/delay[kg]", "blast|Sd[kg/Q^0.5]|group"),
        ("erzberg.csv", 4817, "PPV (mm/s)|distance (m)|max charge (kg)", "blast|station"),
        ("mine_log.csv", 830, "PPV MON|Seis. Dist. (m)|MCPD (kg/D)", "Time(hours)"),
    ],
)
def test_real_blast_logs(shared, name, rows, columns, unused):
    records = read_records(shared / "data" / name, PPV)
    assert len(records) == rows
    assert [records.schema.target, *records.schema.roles.values()] == columns.split("|")
    assert list(records.unused) == unused.split("|")


def test_a_real_logs_swapped_rows_do_not_shape_its_law(shared):
    records = read_records(shared / "data" / "mine_log.csv", PPV)
    assert sum("swapped" in entry.reason for entry in records.left_out) == 61
    assert usbm(records)[1] > 0


@pytest.mark.parametrize(
    ("name", "target", "inputs", "roles"),
    [
        ("backfill.csv", None, 11, ["T", "CTR", "MC"]),
        ("concrete.xls", None, 8, ["Age", "Cement"]),
        ("slump.csv", None, 7, ["Cement"]),
        ("airfoil.tsv", "TARGET", 5, []),
        ("fish_toxicity.csv", "LC50", 6, []),
        ("real_estate.xlsx", "Y house price of unit area", 6, []),
    ],
)
def test_real_strength_and_general_tables(shared, name, target, inputs, roles):
    records = read_records(shared / "data" / name, BACKFILL, target=target)
    assert (len(records.schema.inputs), records.left_out) == (inputs, [])
    assert [column.split()[0] for column in records.schema.roles.values()] == roles


def test_inspect_counts_the_bounds_and_takes_an_option_for_a_coordinate(samples):
    season = samples / "site" / "season.xlsx"
    told = answer("inspect", "--data", season, "--shot-easting-column", "Holes")
    assert (told["rows"], told["censored"]) == (160, 35)
    assert told["roles"]["shot_easting"] == "Holes"
    assert any("disagree" in note for note in told["notes"])
