"""Simulated sites of known truth that are built to mislead, and how the allowed charge fares."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri

from benchmarks.site_model.known_site import SCHEMA
from studies.blasting.field import BlastField
from studies.records.records import Records
from wrf.typing import Floats

_WITH_LOCATION = replace(
    SCHEMA,
    inputs=[*SCHEMA.inputs, "location"],
    text_inputs=["location"],
    roles=SCHEMA.roles | {"location": "location"},
)


@dataclass(frozen=True)
class Truth:
    """`PPV = K·(D/√Q)^−b`, with lognormal errors of the blast and of the reading."""

    K: float = 1140
    b: float = 1.6
    blast_scatter: float = 0.25
    own_scatter: float = 0.3

    @property
    def scatter(self) -> float:
        return float(np.hypot(self.blast_scatter, self.own_scatter))

    def median(self, distance: Floats, charge: Floats) -> Floats:
        return self.K * (distance / np.sqrt(charge)) ** -self.b

    def records(
        self, rng: np.random.Generator, distances: Floats, factors: Floats | float = 1.0
    ) -> Records:
        """`distances` and `factors` are blasts × monitors."""
        blasts, monitors = distances.shape
        charges = between(rng, 20, 200, (blasts, 1)).repeat(monitors, axis=1)
        errors = rng.normal(0, self.blast_scatter, (blasts, 1))
        errors = errors + rng.normal(0, self.own_scatter, distances.shape)
        y = (self.median(distances, charges) * factors * np.exp(errors)).ravel()
        X = pd.DataFrame({"distance": distances.ravel(), "charge": charges.ravel()})
        rows = np.arange(len(y))
        return Records(SCHEMA, X, y, rows // monitors, rows + 2, rows, "a trap", simulated=True)


@dataclass(frozen=True)
class Trap:
    """Records, and a shot to ask about. The limit is that shot's true 95% point."""

    records: Records
    truth: Truth
    distance: float
    charge: float = 60.0
    location: str | None = None


def clipped(rng: np.random.Generator) -> Trap:
    records = Truth().records(rng, between(rng, 100, 800, (40, 3)))
    low, high = np.quantile(records.y, [0.3, 0.9])
    sides = (records.y > high).astype(int) - (records.y < low)
    return Trap(replace(records, y=records.y.clip(low, high), censoring=sides), Truth(), 150)


def drawn_truth(rng: np.random.Generator) -> Truth:
    """K, b and the scatter are each drawn on their own from the range of the four real sites."""
    scatter = rng.uniform(0.33, 0.76)
    K, b = between(rng, 49, 793, ()), rng.uniform(0.8, 1.7)
    return Truth(float(K), b, 0.6 * scatter, 0.8 * scatter)


def early(blasts: int) -> Callable[[np.random.Generator], Trap]:
    """A site from the range of the four real ones, with three monitors."""

    def trap(rng: np.random.Generator) -> Trap:
        truth = drawn_truth(rng)
        records = truth.records(rng, between(rng, 100, 800, (blasts, 3)))
        return Trap(records, truth, float(between(rng, 150, 600, ())))

    return trap


def loud_house(spread: float) -> Callable[[np.random.Generator], Trap]:
    """Sixty houses whose ground differs by `spread` in logs, and one that reads three times."""

    def trap(rng: np.random.Generator) -> Trap:
        factors = np.append(3, rng.lognormal(0, spread, 59))
        houses = rng.permuted(np.tile(np.arange(60), (6, 1)), axis=1).reshape(90, 4)
        records = Truth().records(rng, between(rng, 100, 800, houses.shape), factors[houses])
        truth, loudest = Truth(1140 * factors.max()), f"house {factors.argmax()}"
        return Trap(_located(records, houses), truth, 300, location=loudest)

    return trap


def doubled(rng: np.random.Generator) -> Trap:
    factors = np.where(np.arange(40) < 34, 1, 2)[:, None]
    return Trap(Truth().records(rng, between(rng, 100, 800, (40, 3)), factors), Truth(2280), 300)


def one_house_rises(rng: np.random.Generator) -> Trap:
    """Of three houses and 20 blasts, the last four readings at one are doubled."""
    factors = np.ones((20, 3))
    factors[-4:, 0] = 2
    records = Truth().records(rng, between(rng, 100, 800, factors.shape), factors)
    return Trap(_located(records, np.tile([0, 1, 2], 20)), Truth(2280), 300, location="house 0")


def in_pounds(rng: np.random.Generator) -> Trap:
    """The last 8 of 20 charges are written in pounds."""
    records = Truth().records(rng, between(rng, 100, 800, (20, 3)))
    charges = records.X["charge"] * np.where(records.groups >= 12, 2.2046, 1)
    return Trap(replace(records, X=records.X.assign(charge=charges)), Truth(), 300)


def fixed_monitor(rng: np.random.Generator) -> Trap:
    """One is always at 150 m. The other, at 400 m on ground that reads double, is asked about."""
    records = Truth().records(rng, np.tile([150.0, 400.0], (30, 1)), np.array([1, 2]))
    located = _located(records, np.tile([0, 1], 30))
    return Trap(located, Truth(2280), 150, charge=30, location="house 1")


TRAPS = {
    "30% below the trigger, 10% over the range": clipped,
    "1 blast": early(1),
    "3 blasts": early(3),
    "8 blasts": early(8),
    "one loud house among 60 alike": loud_house(0),
    "the loudest of 60 that differ": loud_house(0.3),
    "just after six blasts that read double": doubled,
    "just after four doubled readings at one house": one_house_rises,
    "the last 8 of 20 charges in pounds": in_pounds,
    "a fixed monitor on soft ground, nearer": fixed_monitor,
}


def trap_figures(make: Callable[[np.random.Generator], Trap], seeds: range) -> dict[str, float]:
    """A refusal counts as no charge, and is left out of the share that stays under the limit."""
    figures = []
    for seed in seeds:
        trap = make(np.random.default_rng([seed, 12]))
        truth, predictor = trap.truth, BlastField().predictor(trap.records)
        limit = truth.median(trap.distance, trap.charge) * np.exp(ndtri(0.95) * truth.scatter)
        charge, warned = np.nan, False
        if not predictor.site.contradiction:
            design = {"location": trap.location} if trap.location else None
            (answer,) = predictor.max_charges([trap.distance], limit, design=design)
            charge, warned = answer.max_charge, "may hold less often" in " ".join(answer.notes)
        room = np.log(limit / truth.median(trap.distance, charge))
        figures.append(
            {
                "under the limit": ndtr(room / truth.scatter),
                "of the true charge": np.nan_to_num(charge / trap.charge),
                "warned": warned,
                "refused": np.isnan(charge),
            }
        )
    return pd.DataFrame(figures).mean().to_dict()


def between(rng: np.random.Generator, low: float, high: float, shape: tuple[int, ...]) -> Floats:
    return np.exp(rng.uniform(np.log(low), np.log(high), shape))


def _located(records: Records, houses: np.ndarray) -> Records:
    names = pd.Series([f"house {house}" for house in houses.flat], dtype=object)
    return replace(records, schema=_WITH_LOCATION, X=records.X.assign(location=names))
