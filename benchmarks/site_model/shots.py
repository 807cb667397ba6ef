"""Tomorrow's shot on simulated sites of known truth, from the sheet to `plan`."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri

from benchmarks.site_model.traps import Truth, between, drawn_truth
from studies.blasting import new_site
from studies.blasting.predictor import BlastPredictor
from studies.findings import OpenPointError, at_level
from studies.ppv import STUDY
from studies.records.reading import read_records
from studies.spec.study import findings_of_fit
from wrf import InputError
from wrf.typing import Floats

_CHARGE, _PPV, _TRIGGER = "Charge per delay (kg)", "PPV (mm/s)", 0.5
_HOUSES = ["Hill Farm", "Rose Cottage", "School", "Mill", "Old Chapel"]


@dataclass(frozen=True)
class Loaded:
    """A shot at the charge that `plan` allowed. `truth` is of its receptor and its kind."""

    truth: Truth
    distance: float
    limit: float
    charge: float

    @property
    def figures(self) -> dict[str, float]:
        room = np.log(self.limit / self.truth.median(self.distance, self.charge))
        spare = room - ndtri(0.95) * self.truth.scatter
        return {
            "under the limit": ndtr(room / self.truth.scatter),
            "of the true charge": np.exp(-spare / (self.truth.b / 2)),
        }


def model_of(sheet: pd.DataFrame) -> BlastPredictor:
    """As a run would leave it, so that an open point refuses a question."""
    records = read_records(sheet, STUDY.layout)
    model = STUDY.field().predictor(records)
    found = findings_of_fit(records, model)
    return replace(model, provenance=replace(model.provenance, on_records=found))


def _sheet(
    rng: np.random.Generator, truth: Truth, distances: Floats, charges: Floats, factors: Floats
) -> pd.DataFrame:
    """`distances` and `factors` are blasts × monitors."""
    blasts, monitors = distances.shape
    errors = rng.normal(0, truth.blast_scatter, (blasts, 1))
    errors = errors + rng.normal(0, truth.own_scatter, distances.shape)
    readings = truth.median(distances, charges[:, None]) * factors * np.exp(errors)
    days = pd.date_range("2026-01-05", periods=blasts, freq="4D").strftime("%Y-%m-%d")
    columns = {
        "Shot No": np.repeat([f"B{each + 1}" for each in range(blasts)], monitors),
        "Date": np.repeat(days, monitors),
        "Monitor": np.tile(_HOUSES[:monitors], blasts),
        "Distance (m)": distances.ravel().round(1),
        _CHARGE: charges.repeat(monitors),
        _PPV: readings.ravel().round(3),
    }
    return pd.DataFrame(columns)


def _placed(sheet: pd.DataFrame, shots: Floats, monitors: Floats) -> pd.DataFrame:
    """With coordinates, and any levels, in place of the distances."""
    sheet = sheet.drop(columns="Distance (m)")
    points = {"Shot": shots.repeat(len(monitors), 0), "Monitor": np.tile(monitors, (len(shots), 1))}
    for place, values in points.items():
        for axis, column in zip(("easting", "northing", "level"), values.T, strict=False):
            sheet[f"{place} {axis} (m)"] = column
    return sheet


def _receptor(name: str, point: Floats, limit: float) -> pd.DataFrame:
    axes = dict(zip(("Easting (m)", "Northing (m)", "Level (m)"), point, strict=False))
    return pd.DataFrame({"Name": [name], **axes, "Limit (mm/s)": limit})


def _at_distance(distance: float, limit: float) -> pd.DataFrame:
    return pd.DataFrame({"Name": _HOUSES[:1], "Distance (m)": distance, "Limit (mm/s)": limit})


def tunnel(rng: np.random.Generator) -> Iterator[Loaded]:
    """Thirty rounds under 35 m of cover. The next passes 15 m under the last house."""
    truth, ground = Truth(500, 1.5), rng.lognormal(0, 0.2, 4)
    shots = np.column_stack([np.arange(30) * 4.0, np.zeros(30), np.full(30, 415.0)])
    houses = np.column_stack([[15, 50, 85, 120], rng.uniform(-9, 9, 4).round(1), np.full(4, 450)])
    distances = np.linalg.norm(shots[:, None] - houses, axis=2)
    sheet = _sheet(rng, truth, distances, between(rng, 2, 6, (30,)).round(1), ground)
    at, model = (*houses[-1, :2], 435.0), model_of(_placed(sheet, shots, houses))
    plan = model.plan(_receptor(_HOUSES[3], houses[-1], 15), at)
    yield Loaded(replace(truth, K=truth.K * ground[-1]), 15, 15, plan.max_charge)


def among_kinds(kind: str) -> Callable[[np.random.Generator], Iterator[Loaded]]:
    """Of 24 blasts, 6 are presplits with half the charge, which read 2.5 times as high."""

    def site(rng: np.random.Generator) -> Iterator[Loaded]:
        is_presplit, truth = rng.permutation(24) < 6, Truth()
        distances = np.array([250, 380, 500]) * between(rng, 0.8, 1.25, (24, 3))
        charges = (between(rng, 30, 90, (24,)) / np.where(is_presplit, 2, 1)).round()
        sheet = _sheet(rng, truth, distances, charges, np.where(is_presplit, 2.5, 1)[:, None])
        sheet["Blast type"] = np.where(is_presplit, "Presplit", "Production").repeat(3)
        plan = model_of(sheet).plan(_at_distance(250, 10), design={"Blast type": kind})
        factor = 2.5 if kind == "Presplit" else 1
        yield Loaded(replace(truth, K=truth.K * factor), 250, 10, plan.max_charge)

    return site


def unmonitored(rng: np.random.Generator) -> Iterator[Loaded]:
    """A street of 25 blasts whose buildings differ. The fifth stands 12 m from the quietest."""
    truth, ground = Truth(500, 1.5), rng.lognormal(0, 0.35, 5)
    shots = rng.uniform(-12, 12, (25, 2)).round(1)
    houses = np.array([(0, 22), (24, 0), (0, -23), (-25, 0)], dtype=float)
    distances = np.linalg.norm(shots[:, None] - houses, axis=2)
    sheet = _sheet(rng, truth, distances, between(rng, 0.6, 2.5, (25,)).round(1), ground[:4])
    beside = houses[ground[:4].argmin()]
    point = beside + 12 * np.array([-beside[1], beside[0]]) / np.linalg.norm(beside)
    plan = model_of(_placed(sheet, shots, houses)).plan(_receptor(_HOUSES[4], point, 12), (0, 0))
    own = replace(truth, K=truth.K * ground[4])
    yield Loaded(own, float(np.linalg.norm(point)), 12, plan.max_charge)


def first_blasts(count: int) -> Callable[[np.random.Generator], Iterator[Loaded]]:
    """A site from the range of the four real ones loads to each answer, with two monitors."""

    def site(rng: np.random.Generator) -> Iterator[Loaded]:
        truth, model, sheets = drawn_truth(rng), new_site(), []
        usual = between(rng, 150, 600, ()) * np.array([1, 1.6])
        for blast in range(count):
            distances = (usual * between(rng, 0.85, 1.15, (1, 2))).round()
            charge = model.plan(_at_distance(distances[0, 0], 10)).max_charge
            yield Loaded(truth, distances[0, 0], 10, charge)
            rows = _sheet(rng, truth, distances, np.array([charge]), np.ones(2))
            rows[_PPV] = [f"<{_TRIGGER}" if each < _TRIGGER else str(each) for each in rows[_PPV]]
            sheets.append(rows.drop(columns="Date").assign(**{"Shot No": f"B{blast + 1}"}))
            if blast + 1 < count:
                model = model_of(pd.concat(sheets, ignore_index=True))

    return site


SITES = {
    "a tunnel whose cover falls from 35 m to 15": tunnel,
    "presplit among production": among_kinds("Presplit"),
    "production among presplit": among_kinds("Production"),
    "an unmonitored building beside monitored ones": unmonitored,
    "a new site's first blast": first_blasts(1),
    "a new site's first ten blasts": first_blasts(10),
}


def shot_figures(
    site: Callable[[np.random.Generator], Iterator[Loaded]], seeds: range
) -> dict[str, float]:
    """A site that is refused counts with the shots that it fired until then."""
    shots, refused = [], 0
    for seed in seeds:
        try:
            for shot in site(np.random.default_rng([seed, 24])):
                shots.append(shot.figures)
        except InputError:
            refused += 1
    return pd.DataFrame(shots).mean().to_dict() | {"sites refused": refused / len(seeds)}


def nagging(seeds: range) -> dict[str, float]:
    """On clean sites of 1 to 60 blasts and 1 to 4 monitors: open points, and many cautions."""
    figures = []
    for seed in seeds:
        rng = np.random.default_rng([seed, 23])
        blasts, monitors = round(float(between(rng, 1, 60, ()))), rng.integers(1, 5)
        distances = between(rng, 150, 600, (monitors,)) * between(rng, 0.6, 1.6, (blasts, monitors))
        charges, ground = between(rng, 20, 200, (blasts,)).round(), rng.lognormal(0, 0.2, monitors)
        truth = replace(drawn_truth(rng), blast_scatter=0.25, own_scatter=0.3)
        model = model_of(_sheet(rng, truth, distances, charges, ground))
        limit = float(truth.median(distances[0, 0], 60) * 2)
        try:
            plan = model.plan(_at_distance(distances[0, 0], limit))
            cautions = at_level(plan.findings, "caution")
            figures.append({"open": 0, "refused": 0, "over three cautions": len(cautions) > 3})
        except InputError as refusal:
            is_open = isinstance(refusal, OpenPointError)
            figures.append({"open": is_open, "refused": not is_open, "over three cautions": 0})
    return pd.DataFrame(figures).astype(float).mean().to_dict()
