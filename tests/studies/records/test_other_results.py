"""What a second column says of a result, a charge or a distance is used, or asked about."""

import numpy as np
import pandas as pd
import pytest

from studies.backfill.reading.layout import LAYOUT as LAB
from studies.backfill.reading.results import RESULT, read_specimens
from studies.blasting.limits.columns import READING, read_stated
from studies.blasting.reading.layout import LAYOUT as SITE
from studies.findings import Decision, Decisions, at_level
from studies.records.planned import read_planned
from studies.records.reading import read_records

PPV, UCS, CHARGE = "PPV (mm/s)", "UCS (MPa)", "Charge per delay (kg)"
DIRECTIONS = {"Tran": 0.5, "Vert": 1.0, "Long": 0.7}


def moved(table, own, other, factor=1.0):
    """With the last six values under another heading."""
    is_late = table.index >= len(table) - 6
    return table.assign(**{own: table[own].mask(is_late), other: table[own][is_late] * factor})


def beside(table, other, value):
    return table.assign(**{other: pd.Series({4: value})})


def points(found):
    return at_level(found, "open")


def read(table, layout, *ways, **named):
    return read_records(table, layout, decisions=Decisions(ways), **named)


@pytest.mark.parametrize(
    ("own", "other", "factor"),
    [(PPV, "PPV (in/s)", 1 / 25.4), ("Distance (m)", "Distance (ft)", 1 / 0.3048)],
)
def test_the_same_heading_in_another_unit_fills_the_gaps(season, own, other, factor):
    records, whole = read(moved(season, own, other, factor), SITE), read(season, SITE)
    assert records.y == pytest.approx(whole.y) and not points(records.findings)
    pd.testing.assert_frame_equal(records.X, whole.X)


@pytest.mark.parametrize(
    "other", ["PPV Micromate (mm/s)", "PVS (mm/s)", "Vert (mm/s)", "Micromate (mm/s)", "Uusi"]
)
def test_results_that_go_on_under_another_heading_are_asked_about(season, other):
    table = moved(season, PPV, other)
    (point,) = points(read(table, SITE).findings)
    assert point.lines == tuple(range(56, 62))
    settled = [read(table, SITE, way) for way in point.ways]
    assert [len(each) for each in settled] == [60, 60, 54]
    assert not any(points(each.findings) for each in settled)
    assert settled[0].y.tolist() == season[PPV].tolist() and other not in settled[0].X


def test_directions_beside_a_missing_peak_are_one_question(season):
    parts = {f"{name} (mm/s)": season[PPV] * share for name, share in DIRECTIONS.items()}
    table = season.assign(**parts, **{PPV: season[PPV].mask(season.index == 4)})
    (point,) = points(read(table, SITE).findings)
    assert read(table, SITE, point.ways[0]).y.tolist() == season[PPV].tolist()


@pytest.mark.parametrize(("value", "is_taken"), [(44.0, True), (0.5, False)])
def test_the_higher_of_two_readings_counts(season, value, is_taken):
    table = beside(season, "Corrected PPV (mm/s)", value)
    records, expected = read(table, SITE), value if is_taken else season[PPV][4]
    stated, findings = read_stated(read_planned(table, records.schema, SITE).sheet, records.schema)
    assert records.y[4] == stated[READING][4] == expected
    assert len(at_level(findings, "open", "caution")) == is_taken
    said = Decision("column", "Corrected PPV (mm/s)", "a corrected peak particle velocity")
    assert read(table, SITE, said).y[4] == value


def test_the_lower_of_two_strengths_counts(lab):
    table = beside(lab, "Retest UCS (kPa)", 200)
    records = read(table, LAB, target=UCS)
    assert records.y[4] == read_specimens(table, records.schema).stated[RESULT][4] == 0.2


@pytest.mark.parametrize("other", ["Retest", "Uusinta (MPa)"])
def test_a_lower_strength_under_an_unknown_heading_is_asked_about(lab, other):
    (point,) = points(read(beside(lab, other, 0.2), LAB).findings)
    assert read(beside(lab, other, 0.2), LAB, point.ways[0]).y[4] == 0.2


@pytest.mark.parametrize(("other", "value"), [("Revised MIC (kg)", 12), ("Surveyed (m)", 700)])
def test_a_revised_input_of_the_records_is_asked_about(season, other, value):
    table = beside(season, other, value)
    roles = {"charge": CHARGE}
    (point,) = points(read(table, SITE, roles=roles).findings)
    assert value in read(table, SITE, point.ways[0], roles=roles).X.loc[4].tolist()


@pytest.mark.parametrize(
    ("other", "value", "shot"),
    [
        ("Revised MIC (kg)", 66, [400, 66]),
        ("Revised MIC (kg)", 11, [400, 22]),
        ("New distance (m)", 250, [250, 22]),
        ("Total charge (kg)", 660, [400, 22]),
    ],
)
def test_a_planned_shot_is_the_more_cautious_of_two(season, other, value, shot):
    rows = pd.DataFrame({"Distance (m)": [400], CHARGE: 22, other: value})
    planned = read_planned(rows, read(season, SITE).schema, SITE)
    assert planned.X.loc[0, ["Distance (m)", CHARGE]].tolist() == shot
    assert len(at_level(planned.findings, "open", "caution")) == (shot != [400, 22])


def test_columns_that_rightly_differ_are_left_alone(season, lab):
    others = {"PVS (mm/s)": season[PPV] * 1.2, "PPV (in/s)": (season[PPV] / 25.4).round(2)}
    site = season.assign(**others, **{"PPV alert (mm/s)": 50, "VOD (m/s)": pd.Series({4: 4500})})
    lab = beside(beside(lab, "Mean UCS (MPa)", 0.2), "Required UCS (MPa)", 0.2)
    for table, layout, target in ((site, SITE, PPV), (beside(lab, "Retarder", 0.3), LAB, UCS)):
        records = read(table, layout)
        assert np.array_equal(records.y, table[target]) and not points(records.findings)


@pytest.mark.parametrize("unit", ["", " (mm/s)"])
def test_a_component_over_its_rows_peak_is_the_result(season, unit):
    peaks = season["PPV (mm/s)"]
    table = season.assign(**{f"T{unit}": 0.6 * peaks, f"V{unit}": peaks, f"L{unit}": 0.7 * peaks})
    table.loc[19, f"L{unit}"] = 3 * peaks[19]
    records = read_records(table, SITE)
    assert records.y.tolist() == pytest.approx(peaks.mask(peaks.index == 19, 3 * peaks).tolist())
    assert any("A component is larger" in note and "line 21" in note for note in records.notes)


def test_letters_that_do_not_follow_the_peak_are_no_components(season):
    records = read_records(season.assign(T=3.5, V=900, L=12), SITE)
    assert records.y.tolist() == season["PPV (mm/s)"].tolist()
