"""No slip about the one loud house raises the charge, or lets a check pass."""

import numpy as np
import pandas as pd
import pytest
from driving import for_use

from studies.findings import OpenPointError
from studies.ppv import STUDY

PPV, AT = "PPV (mm/s)", (3000, 7000)
HOUSES = pd.DataFrame(
    [("Mill House", 3400, 7150, 5), ("Oak Farm", 2650, 7300, 5), ("School", 3050, 6480, 5)],
    columns=["Name", "Easting (m)", "Northing (m)", "Limit (mm/s)"],
)


@pytest.fixture
def log():
    rng, rows = np.random.default_rng(4), []
    for blast in range(30):
        shot, charge = AT + rng.uniform(-110, 110, 2), rng.integers(25, 75)
        for (name, *point, _), ground in zip(HOUSES.to_numpy(), (1.7, 0.65, 1), strict=True):
            distance = round(np.linalg.norm(shot - point))
            ppv = 900 * (distance / charge**0.5) ** -1.6 * ground * rng.lognormal(0, 0.25)
            rows.append((f"B{blast}", name, distance, charge, round(min(ppv, 4.9), 2)))
    return pd.DataFrame(rows, columns=["Blast No", "Monitor", "Distance (m)", "MIC (kg)", PPV])


def model_of(log, folder, *settled):
    log.to_csv(folder / "log.csv", index=False)
    return for_use(STUDY, folder / "log.csv", settled)


@pytest.mark.parametrize(
    ("houses", "at"),
    [
        (HOUSES[1:], AT),
        (HOUSES.replace(3400, 4300), AT),
        (pd.DataFrame({"Name": ["Mill House"], "Distance": 1401, "Limit": 5}), None),
    ],
)
def test_a_house_that_is_missing_or_too_far_is_open(log, houses, at, tmp_path):
    with pytest.raises(OpenPointError, match="Mill House is") as refusal:
        model_of(log, tmp_path).plan(houses, at)
    if at:
        assert model_of(log, tmp_path, *refusal.value.findings[0].ways).plan(houses, at).max_charge


def test_readings_that_the_study_leaves_out_are_undecided(log, tmp_path):
    log.loc[log["Monitor"] == "Mill House", PPV] /= 25.4
    found = model_of(log.round(3), tmp_path).check(tmp_path / "log.csv", receptors=HOUSES)
    assert found.undecided["receptor"].tolist() == ["Mill House"] * 30


def test_a_saturated_monitor_is_open(log, tmp_path):
    true_charge = model_of(log, tmp_path).plan(HOUSES, AT).max_charge
    log.loc[(log["Monitor"] == "Mill House") & (log[PPV] > 2.5), PPV] = 2.5
    log.loc[2, PPV] = 2.6  # the sheet's largest value is another monitor's
    model = model_of(log, tmp_path)
    assert model.check(tmp_path / "log.csv", receptors=HOUSES).status == "undecided"
    with pytest.raises(OpenPointError, match="saturated") as refusal:
        model.plan(HOUSES, AT)
    clipped, as_written = (
        model_of(log, tmp_path, way).plan(HOUSES, AT).max_charge
        for way in refusal.value.findings[0].ways
    )
    assert clipped < as_written
    assert clipped < 1.15 * true_charge
