"""Shots loaded by `plan`, on simulated sites where everything to the east reads double."""

import numpy as np
import pandas as pd
from scipy.special import ndtr

from studies.blasting.limits.standards import STANDARDS
from studies.ppv import STUDY
from studies.records.reading import read_records

_BLASTS, _SHOTS, _PIT, _FREQUENCIES = 40, 3, 120.0, 400
_BLAST_SCATTER, _READING_SCATTER = 0.25, 0.30
_HOUSES = pd.DataFrame(
    {"Easting (m)": [380.0, 300, -360, -320], "Northing (m)": [150.0, -300, 200, -280]},
    ["East 1", "East 2", "West 1", "West 2"],
)
_NEW_HOUSE = pd.DataFrame({"Easting (m)": [620.0], "Northing (m)": [-40.0]}, ["Never monitored"])
_LIMIT = "din-dwelling"


def _median(points: np.ndarray, distances: np.ndarray, charges: np.ndarray) -> np.ndarray:
    return 1140 * (distances / np.sqrt(charges)) ** -1.6 * np.where(points[:, 0] > 0, 2, 1)


def _frequencies(rng: np.random.Generator, count: int) -> np.ndarray:
    return rng.lognormal(np.log(22), 0.3, count)


def _table(rng: np.random.Generator, roving: bool) -> pd.DataFrame:
    """Roving monitors have no names, and stand somewhere near a house for each blast."""
    blasts = np.repeat(np.arange(_BLASTS), len(_HOUSES))
    shots = rng.uniform(-_PIT, _PIT, (_BLASTS, 2))[blasts]
    monitors = np.tile(_HOUSES, (_BLASTS, 1))
    if roving:
        monitors += rng.uniform(-150, 150, monitors.shape)
    distances = np.linalg.norm(monitors - shots, axis=1)
    charges = np.exp(rng.uniform(np.log(20), np.log(200), _BLASTS)).round()[blasts]
    errors = rng.normal(0, _BLAST_SCATTER, _BLASTS)[blasts]
    errors += rng.normal(0, _READING_SCATTER, len(blasts))
    table = pd.DataFrame({"Blast": blasts + 1, "Monitor": np.tile(_HOUSES.index, _BLASTS)})
    table[["Shot easting (m)", "Shot northing (m)"]] = shots
    table[["Monitor easting (m)", "Monitor northing (m)"]] = monitors
    table["Distance (m)"], table["Charge per delay (kg)"] = distances, charges
    table["PPV (mm/s)"] = _median(monitors, distances, charges) * np.exp(errors)
    table["Frequency (Hz)"] = _frequencies(rng, len(blasts))
    return table.drop(columns="Monitor") if roving else table


def figures(seed: int, roving: bool = False) -> dict[str, float]:
    """For each receptor, the true share of shots loaded to its own allowance that stay under its
    limit at their own frequency. And the quiet side's charge over that of the USBM 95% line."""
    rng = np.random.default_rng(seed)
    table = _table(rng, roving)
    model = STUDY.field().predictor(read_records(table, STUDY.layout))
    houses = pd.concat([_HOUSES, _NEW_HOUSE])
    receptors = houses.rename_axis("Name").reset_index().assign(Limit=_LIMIT)
    scaled = np.log(table["Distance (m)"] / np.sqrt(table["Charge per delay (kg)"]))
    slope, level = np.polyfit(scaled, np.log(table["PPV (mm/s)"]), 1)
    level += 1.645 * np.std(np.log(table["PPV (mm/s)"]) - slope * scaled, ddof=2)
    own_limits = np.array(
        list(map(STANDARDS[_LIMIT].by_frequency, _frequencies(rng, _FREQUENCIES)))
    )
    scatter, rows = np.hypot(_BLAST_SCATTER, _READING_SCATTER), []
    for shot in rng.uniform(-_PIT, _PIT, (_SHOTS, 2)):
        found = pd.DataFrame(map(vars, model.plan(receptors, tuple(shot)).receptors))
        medians = _median(houses.to_numpy(), found["distance"], found["max_charge"]).to_numpy()
        under = ndtr(np.log(own_limits / medians[:, None]) / scatter).mean(axis=1)
        # The line is given the same limit, so that none of the gain comes from the frequency.
        by_line = (found["distance"] / np.exp((np.log(found["limit"]) - level) / slope)) ** 2
        gain = (found["max_charge"] / by_line)[found["name"].str.startswith("West")].mean()
        rows.append({**dict(zip(houses.index, under, strict=True)), "quiet side / USBM": gain})
    return pd.DataFrame(rows).mean().to_dict()
