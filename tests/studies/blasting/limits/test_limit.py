from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from driving import SITE, fitted

from benchmarks.site_model.known_site import SCHEMA, KnownSite
from studies.blasting.limits.limit import read_limit
from studies.blasting.reading.layout import LAYOUT
from studies.records.reading import read_records
from wrf import InputError


@pytest.mark.parametrize(
    ("limit", "frequency", "distance", "mm_per_second"),
    [
        (12.5, None, 100, 12.5),
        ("0.5 in/s", None, 100, 12.7),
        ("osmre", None, 91.44, 31.75),
        ("osmre", None, 91.5, 25.4),
        ("osmre", None, 1524, 25.4),
        ("OSMRE", None, 1525, 19.05),
        ("usbm-plaster", 1, 100, 4.788),
        ("usbm-plaster", None, 100, 12.7),
        ("usbm-drywall", None, 100, 19.05),
        ("usbm-drywall", 20, 100, 25.535),
        ("usbm-drywall", 60, 100, 50.8),
        ("din-dwelling", None, 100, 5),
        ("din-dwelling", 30, 100, 10),
        ("din-commercial", 75, 100, 45),
        ("din-sensitive", 300, 100, 10),
        ("dgms-house", 7.9, 100, 5),
        ("dgms-industrial", 25, 100, 20),
        ("dgms-sensitive", 26, 100, 10),
        ("as2187-sensitive", None, 100, 5),
        ("as2187-short", None, 100, 10),
        ("as2187-occupied", None, 100, 25),
        ("bs7385-framed", None, 100, 50),
        ("bs7385-house", 2, 100, 7.540),
        ("bs7385-house", None, 100, 15),
        ("bs7385-house", 600**0.5, 100, 1000**0.5),
        ("bs7385-house", 90, 100, 50),
        ("nbr9653", 27.5, 100, 35),
        ("france-1994", 1, 100, 2),
        ("france-1994", None, 100, 8),
        ("france-1994", 20, 100, 10),
        ("france-1994", 80, 100, 26.667),
        ((30, "osmre"), None, 50, 30),
        ("30; osmre", None, 100, 25.4),
        ("6 mm/s vector sum for 90% of blasts", None, 100, 6),
    ],
)
def test_limits_have_their_published_values(limit, frequency, distance, mm_per_second):
    value = read_limit(limit, SCHEMA, frequency).at(np.array([distance])).item()
    assert value == pytest.approx(mm_per_second, abs=1e-3)


@pytest.mark.parametrize(
    ("limit", "unit", "value"),
    [
        ("osmre-0.1hz", "dB", 134),
        ("osmre-2hz", "Pa", 89.337),
        ("osmre-6hz", "dB", 129),
        ("as2187-air-sensitive", "dB", 115),
        ("as2187-air-short", "kPa", 0.02),
        ("as2187-air-occupied", "dB", 125),
        ("20 Pa", "dB", 120),
    ],
)
def test_airblast_limits_are_in_decibels_or_pressure(limit, unit, value):
    found = read_limit(limit, replace(SCHEMA, units={"PPV": unit})).at(np.ones(1)).item()
    assert found == pytest.approx(value, rel=1e-4)


def test_a_users_table_has_slopes_steps_and_dips(tmp_path):
    path = tmp_path / "permit.csv"
    path.write_text("Frequency (Hz),Limit (cm/s)\n2,1\n10,2\n10,3\n20,1.5\n40,5\n")
    limit, hertz = read_limit(path, SCHEMA), np.array([1, 6, 10, 15, 99])
    assert limit.at(np.ones(5), hertz) == pytest.approx([10, 15, 20, 22.5, 50])
    assert limit.at(np.ones(1), 12, 30).item() == 15
    with pytest.raises(InputError, match="no limit named"):
        read_limit(str(path), SCHEMA)


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ({"Frequency (Hz)": [10, 4], "Limit": [5, 5]}, "lowest to the highest"),
        ({"Frequency (Hz)": [4, 10], "Limit": [5, None]}, "on line 3"),
        ({"A": [4, 10], "B": [5, 6]}, "two columns"),
    ],
)
def test_a_table_of_limits_is_never_guessed(table, message):
    with pytest.raises(InputError, match=message):
        read_limit(pd.DataFrame(table), SCHEMA)


def test_a_table_with_no_unit_is_refused_if_it_is_too_high_for_inches():
    table = pd.DataFrame({"Frequency (Hz)": [10, 50], "Limit": [5, 15]})
    with pytest.raises(InputError, match="may be in mm/s"):
        read_limit(table, replace(SCHEMA, units={"PPV": "in/s"}))


@pytest.mark.parametrize(("confidence", "level"), [(0.95, "caution"), (0.99, "detail")])
def test_a_confidence_under_the_required_share_is_pointed_out(season, confidence, level):
    findings = season.max_charge(300, "5 mm/s for 99%", confidence).findings
    assert [each.level for each in findings if "99% of each year" in each.text] == [level]


def test_a_limit_for_another_measure_is_pointed_out(season):
    sums = fitted(read_records(SITE / "vector_sum.csv", LAYOUT))
    assert "records hold the vector sum" in " ".join(sums.max_charge(300, "as2187-sensitive").notes)
    assert "too generous" in " ".join(season.max_charge(300, "5 mm/s vector sum").notes)
    assert "records hold" not in " ".join(season.max_charge(300, "as2187-sensitive").notes)


def test_recorded_frequencies_set_the_limit_inside_the_records(season):
    at_gate = {"location": "Weighbridge"}
    there = (season.records.X["Monitor"] == "Weighbridge").to_numpy()
    low = np.nanquantile(season.records.beside["frequency"][there], 0.05)
    inside, outside = season.max_charges([130, 20], "din-commercial", design=at_gate)
    assert inside.limit == pytest.approx(20 + (low - 10) / 2) and not inside.outside
    assert outside.limit == 20 and outside.outside
    assert inside.max_charge > season.max_charge(130, 20, design=at_gate).max_charge
    row = pd.DataFrame([{**at_gate, "distance": 130, "charge": inside.max_charge}])
    assert season.predict(row, limit="din-commercial")["verdict"].item() == "pass"
    assert season.max_charge(130, "din-commercial", design=at_gate, frequency=8).limit == 20

    anywhere = season.max_charge(130, "din-commercial")
    assert anywhere.limit == 20 and "at 4 Hz (assumed" in " ".join(anywhere.notes)
    early = fitted(season.records.take(np.arange(19 * 4)))
    assert early.max_charge(130, "din-commercial", design=at_gate).limit == 20


def test_a_frequency_that_no_limit_uses_is_refused(season):
    with pytest.raises(InputError, match="does not depend on frequency"):
        season.max_charge(300, 5, frequency=10)


@pytest.mark.parametrize(
    ("limit", "frequency", "units", "message"),
    [
        ("din-dwelling", None, {}, "state no unit for 'PPV'"),
        ("osmre", None, {"PPV": "mm/s"}, "state no unit for 'distance'"),
        ("din-dwelling", None, {"PPV": "dB"}, "Cannot convert"),
        ("din", None, {}, "one of: osmre"),
        ("-5", None, {}, "above zero"),
        ("dgms-house", 0, {}, "frequency must be above zero"),
    ],
)
def test_a_limit_is_never_guessed(limit, frequency, units, message):
    with pytest.raises(InputError, match=message):
        read_limit(limit, replace(SCHEMA, units=units), frequency)


def test_where_the_limit_steps_down_so_does_the_charge():
    predictor = fitted(KnownSite(50, 4).records(0))
    before, after = predictor.charge_table(["299 ft", "301 ft"], "osmre")["max_charge"]
    assert after < 0.8 * before
    # This charge passes at 299 ft, and fails again a little farther out.
    assert predictor.safe_distance(before, "osmre").safe_distance > 100
