from dataclasses import replace

import numpy as np
import pytest
from driving import fitted

from benchmarks.site_model.known_site import SCHEMA, KnownSite
from studies.blasting.limits import read_limit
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
    ],
)
def test_limits_have_their_published_values(limit, frequency, distance, mm_per_second):
    value = read_limit(limit, SCHEMA, frequency).at(np.array([distance])).item()
    assert value == pytest.approx(mm_per_second, abs=1e-3)


def test_an_assumed_frequency_is_stated():
    assert "at 4 Hz (assumed" in read_limit("din-dwelling", SCHEMA).notes[0]


@pytest.mark.parametrize(
    ("limit", "frequency", "units", "message"),
    [
        ("din-dwelling", None, {}, "state no unit for 'PPV'"),
        ("osmre", None, {"PPV": "mm/s"}, "state no unit for 'distance'"),
        ("din-dwelling", None, {"PPV": "dB"}, "Cannot convert"),
        ("din", None, {}, "one of: osmre"),
        ("-5", None, {}, "above zero"),
        (5, 10, {}, "does not depend on frequency"),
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
