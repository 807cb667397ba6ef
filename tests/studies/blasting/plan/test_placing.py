"""With levels, a distance is the straight line through the rock."""

import warnings

import numpy as np
import pandas as pd
import pytest
from driving import SLIPS, answer, call, for_use, keep_run

from studies.findings import Decision, OpenPointError, at_level
from studies.ppv import STUDY
from studies.records.reading import read_records

SHEETS = SLIPS / "site"
TUNNEL, RECEPTORS = pd.read_csv(SHEETS / "tunnel_levels.csv"), SHEETS / "tunnel_receptors.csv"
SHOT, MONITOR = "Shot Elevation (m)", "Monitor Elevation (m)"
SLANT = pd.read_csv(SHEETS / "tunnel_slant.csv")["Distance (m)"]
ALONG = np.sqrt(SLANT**2 - 35**2).round(1)
PLAIN = TUNNEL.drop(columns=[SHOT, MONITOR])
AT = (2600124, 1200000, 415)
PASSED_HOUSES = [Decision("rows", f"vibration at No {n} High St", "not limited") for n in (1, 3, 5)]


def model_of(table, folder, *settled):
    table.to_csv(folder / "tunnel.csv", index=False)
    return for_use(STUDY, folder / "tunnel.csv", [*PASSED_HOUSES, *settled])


@pytest.fixture(scope="module")
def tunnel():
    return for_use(STUDY, SHEETS / "tunnel_slant.csv")


@pytest.mark.parametrize(
    "table",
    [
        TUNNEL,
        TUNNEL.rename(columns={SHOT: "Face RL", MONITOR: "Monitor Z"}),
        TUNNEL.rename(columns={MONITOR: "Ground level (m)"}),
        TUNNEL.assign(**{"Distance (m)": ALONG}),
        TUNNEL.assign(**{"Distance (m)": SLANT}),
        PLAIN.assign(**{"Cover (ft)": 35 / 0.3048}),
        PLAIN.filter(regex="^(?!.*ing)").assign(**{"Horizontal distance (m)": ALONG, "Cover": 35}),
    ],
)
def test_the_recorded_distances_are_straight_lines(table):
    records = read_records(table, STUDY.layout)
    distances = records.X[records.schema.roles["distance"]]
    assert distances.to_numpy() == pytest.approx(SLANT, rel=0.01)
    assert not at_level(records.findings, "open", "caution")


def test_a_nearer_shot_gets_about_the_true_charge():
    assert 0.6 < for_use(STUDY, SHEETS / "tunnel_levels.csv").max_charge(20, 15).max_charge < 1.25


@pytest.mark.parametrize("table", [TUNNEL.drop(columns=MONITOR), PLAIN.assign(**{"Depth (m)": 35})])
def test_a_level_that_cannot_be_used_is_open_until_it_is_settled(table, tmp_path):
    with pytest.raises(OpenPointError, match="may be a level or a depth") as refusal:
        model_of(table, tmp_path).max_charge(20, 15)
    for way in refusal.value.findings[0].ways:
        charge = model_of(table, tmp_path, way).max_charge(20, 15).max_charge
        assert (charge < 1.25) == (way.means == "depth of the shot")


def test_a_quarrys_bench_level_and_depth_of_holes_are_no_open_point():
    table = PLAIN.assign(**{"Shot RL": 415, "Depth (m)": 12, "Monitor Northing (m)": 1200400})
    assert not at_level(read_records(table, STUDY.layout).findings, "open")


def test_a_plan_measures_through_the_rock_even_under_the_house(tunnel):
    assert 2 < tunnel.plan(RECEPTORS, AT).max_charge < 3.7
    (under,) = tunnel.plan(RECEPTORS, (2600135, 1200008.9, 430)).receptors
    assert under.distance == pytest.approx(20)
    # A receptor with no level has its monitor's.
    bare = pd.read_csv(RECEPTORS).drop(columns="Elevation (m)")
    assert tunnel.plan(bare, AT).max_charge == tunnel.plan(RECEPTORS, AT).max_charge


def test_a_plan_may_give_the_shots_depth_if_the_records_do(tmp_path):
    model = model_of(PLAIN.assign(**{"Cover (m)": 35}), tmp_path)
    bare = pd.read_csv(RECEPTORS).drop(columns="Elevation (m)")
    assert model.plan(bare, (2600135, 1200008.9, 20)).receptors[0].distance == pytest.approx(20)
    # Beside receptors with levels, it is whichever of a depth and a level is nearer.
    for third in (20, 45):
        plan = model.plan(bare.assign(Level=65), (2600135, 1200008.9, third))
        assert plan.receptors[0].distance == pytest.approx(20)
    with warnings.catch_warnings(action="error"), pytest.raises(OpenPointError, match="no level"):
        model.plan(bare.assign(Level=65), AT[:2])


@pytest.mark.parametrize(
    ("table", "at", "message"),
    [
        (TUNNEL, AT[:2], "no level for the shot"),
        (TUNNEL, (*AT[:2], 35), "far more than is usual"),
        (PLAIN, AT, "the records have none"),
        (
            PLAIN.filter(regex="^(?!.*ing)").assign(**{"Distance (m)": ALONG}),
            AT,
            "records have none",
        ),
    ],
)
def test_levels_on_one_side_or_another_datum_are_open(table, at, message, tmp_path):
    with pytest.raises(OpenPointError, match=message) as refusal:
        model_of(table, tmp_path).plan(RECEPTORS, at)
    for way in refusal.value.findings[0].ways:
        try:
            plan = model_of(table, tmp_path, way).plan(RECEPTORS, at)
        except OpenPointError as further:  # a shot that is truly 415 m down is beyond the records
            (point,) = further.findings
            assert "far beyond the records" in point.text
            plan = model_of(table, tmp_path, way, *point.ways).plan(RECEPTORS, at)
        assert plan.max_charge > 0


def test_distances_longer_than_their_coordinates_show_that_the_records_have_heights(tmp_path):
    model = model_of(PLAIN.assign(**{"Distance (m)": SLANT}), tmp_path)
    assert 2 < model.plan(RECEPTORS, AT).max_charge < 3.7


def test_the_command_takes_a_level(tunnel, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    keep_run(STUDY, SHEETS / "tunnel_slant.csv")
    words = ("plan", "--receptors", RECEPTORS, "--at", "2600124,1200000,415")
    assert answer(*words)["max_charge"] == tunnel.plan(RECEPTORS, AT).max_charge
    assert call(*words[:-1], "1,2,3,4").exit_code == 2


@pytest.mark.parametrize("level", [0, 18])
def test_one_receptors_mistyped_level_is_open(level, tmp_path):
    houses = pd.read_csv(RECEPTORS)
    bakery = houses.assign(Name="Bakery", **{"Elevation (m)": level})
    houses = pd.concat([houses, bakery], ignore_index=True)
    with pytest.raises(OpenPointError, match=r"Bakery is .* far more than other") as refusal:
        model_of(TUNNEL, tmp_path).plan(houses, AT)
    settled = model_of(TUNNEL, tmp_path, *refusal.value.findings[0].ways)
    assert settled.plan(houses, AT).governed_by != "Bakery"


def test_a_receptors_cover_is_used_where_it_puts_the_shot_nearer(tunnel):
    for cover, distance in ((18, 18), (50, 35)):
        houses = pd.read_csv(RECEPTORS).assign(**{"Cover (m)": cover})
        (under,) = tunnel.plan(houses, (2600135, 1200008.9, 415)).receptors
        assert under.distance == pytest.approx(distance)


def test_east_and_north_swapped_on_a_small_grid_is_open_until_it_is_settled(tmp_path):
    records, houses = TUNNEL.copy(), pd.read_csv(RECEPTORS)
    for table in (records, houses):
        table[table.filter(like="Easting").columns] -= 2600000
        table[table.filter(like="Northing").columns] -= 1199910
    model = model_of(records, tmp_path)
    assert model.plan(houses, (124, 90, 415)).max_charge > 0
    with pytest.raises(OpenPointError, match="two numbers swapped") as refusal:
        model.plan(houses, (90, 124, 415))
    settled = model_of(records, tmp_path, *refusal.value.findings[0].ways)
    assert settled.plan(houses, (90, 124, 415)).max_charge > 0
