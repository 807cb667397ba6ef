"""Why a reading departs from the prior's law: the terms, and how large each is expected to be.

Variances are in natural logarithms, lengths in metres, and memories in blasts.
"""

import numpy as np

from studies.blasting.model.inputs import Design, Kinds, Shots
from wrf.uncertainty.gaussian import MixturePrior
from wrf.uncertainty.gaussian_fitting import Observations
from wrf.uncertainty.gaussian_terms import (
    Basis,
    Columns,
    Gridded,
    Labels,
    Linear,
    Noise,
    Product,
    Residualised,
    Surface,
    Term,
)

LEVEL, SLOPE, EXPONENT, BEND = "level", "slope", "charge exponent", "bend"
GROUND, LOCATION, PATH, WANDER = "ground", "location", "path", "wandering path"
DRIFT, JUMP, DESIGN, NOISE = "drift", "jump", "design", "noise"
LOCAL_JUMP, CHANGE, KIND = "jump at a location", "lasting change", "kind of blast"

LOUD_GROUND = MixturePrior(chance=0.1, mean=0.7, sd=0.45)
SUDDEN_RISE = MixturePrior(chance=0.004, mean=0.7, sd=0.35, exclusive=True)
JUMP_AGES = np.array([1, 2, 3, 4, 6, 8, 11, 15, 20, 30])
"""How many blasts ago a sudden rise may have come."""
LOCAL_RISE = MixturePrior(chance=0.03, mean=0.7, sd=0.3, exclusive=True)
LOCAL_AGES = np.array([1, 2, 3, 4, 6, 9, 14])
"""How many of its own readings ago one location may have begun to read higher."""

_MOST_WANDERING, _MOST_BENDING = 150, 20
_BLASTS_TO_SHOW_A_DESIGN = 60


def terms_of(
    shots: Shots, design: Design, kinds: Kinds, evidence: Observations, locations: int
) -> list[Term]:
    """Those that do not depend on the order of the blasts."""
    return [
        *_law(shots),
        *_blasts(),
        *_strata(kinds, evidence.rows),
        *_locations(shots, evidence.rows, locations),
        *_coordinates(evidence.rows),
        *_design(shots, design, evidence),
    ]


def terms_in_time(locations: int, watched: int) -> list[Term]:
    """The first `watched` locations may each have risen on their own."""
    terms = [
        Term(DRIFT, Linear("one"), 0.02, memory=300),
        Term(JUMP, Linear("since"), 1e-4, log_variance_sd=0),
    ]
    if locations:
        wandering = Labels("location", min(locations, _MOST_WANDERING))
        terms.append(Term(WANDER, wandering, 0.015, log_variance_sd=1.5, memory=8))
    if watched:
        rises = Product(Labels("location", watched), Linear("since here"))
        terms.append(Term(LOCAL_JUMP, rises, 1e-4, log_variance_sd=0))
    return terms


def _law(shots: Shots) -> list[Term]:
    prior = shots.prior
    return [
        Term(LEVEL, Linear("one"), shots.level_doubt**2, log_variance_sd=0),
        Term(SLOPE, Linear("scaled distance"), prior.b_doubt**2, log_variance_sd=0),
        Term(EXPONENT, Linear("charge"), prior.charge_doubt**2, log_variance_sd=1.5),
        Term(
            BEND, _bend(shots, [2, -2 * prior.scaling]), 0.01, log_variance_sd=1.5
        ),  # in scaled distance
        Term(BEND, _bend(shots, [2, 0]), 0.01, log_variance_sd=1.5),
        Term(
            BEND, Noise("beyond"), 0.1**2, log_variance_sd=0
        ),  # past the records, the law may go on bending
    ]


def _bend(shots: Shots, rates: list[float]) -> Gridded:
    return Gridded.over("size", shots.grid, rates)


def _blasts() -> list[Term]:
    return [
        Term(NOISE, Linear("one"), 0.07, memory=0),
        Term(NOISE, Noise("one"), 0.08, memory=0),
        Term(NOISE, Noise("near"), 0.03, log_variance_sd=1.5, memory=0),
        Term(NOISE, Noise("far"), 0.03, log_variance_sd=1.5, memory=0),
    ]


def _strata(kinds: Kinds, rows: Columns) -> list[Term]:
    """Confined blasts read two or three times as high as others, and a change may be as large."""
    terms = [
        Term(KIND, Labels(key, len(kinds.names[name])), 0.25, log_variance_sd=0.3)
        for name, key in kinds.keys.items()
    ]
    if rows["before"].size:
        terms.append(Term(CHANGE, Linear("before"), 1.0, log_variance_sd=0))
    return terms


def _locations(shots: Shots, rows: Columns, count: int) -> list[Term]:
    if not count:
        return []
    terms = [Term(LOCATION, Labels("location", count), 0.05)]
    if np.isnan(rows["shot"]).all():
        # Without coordinates, only its distance from a location tells where a shot was.
        along = Product(Labels("location", min(count, _MOST_BENDING)), _bend(shots, [7, 0]))
        terms.append(Term(PATH, along, 0.01, log_variance_sd=1.5))
    return terms


def _coordinates(rows: Columns) -> list[Term]:
    shot, monitor = (np.isfinite(rows[key]).all(axis=1) for key in ("shot", "monitor"))
    terms = []
    if shot.any():
        terms.append(Term(PATH, Surface.over(rows, {"shot": 200}, most=80), 0.03))
    if monitor.any():
        terms.append(Term(GROUND, Surface.over(rows, {"monitor": 200}, most=120), 0.04))
        # One blast can be louder on one side than on the other.
        terms.append(Term(NOISE, Surface.over(rows, {"monitor": 1000}, most=40), 0.03, memory=0))
    if (shot & monitor).any():
        terms.append(Term(PATH, Surface.over(rows, {"shot": 200, "monitor": 200}, most=200), 0.03))
    return terms


def _design(shots: Shots, design: Design, evidence: Observations) -> list[Term]:
    if not design.inputs:
        return []
    # Among few blasts, some input always seems to explain the differences between them.
    blasts, count = int(evidence.times[-1]) + 1, len(design.numbers)
    whole = 0.03 * blasts / (blasts + _BLASTS_TO_SHOW_A_DESIGN)
    rows = evidence.rows
    bases: list[tuple[Basis, float]] = []
    for index in range(count):
        key, share = f"design {index}", whole / len(design.inputs)
        curve = Surface.over(rows, {key: 0.7}, most=10, smooth=True)
        bases += [(Linear(key), share), (curve, share)]
        if design.by_reading[index]:
            # Such an input describes the path, as a difference in height does.
            bases.append((Product(curve, _bend(shots, [2, 0])), 0.03))
    for index, levels in enumerate(design.levels.values(), count):
        bases.append((Labels(f"design {index}", len(levels)), whole))
    if count > 1:
        bases.append((Surface.over(rows, {"design": 0.6 * count**0.5}, 150, smooth=True), whole))
    return [
        Term(
            DESIGN,
            Residualised.over(rows, basis, "usual size", "designed"),
            variance,
            log_variance_sd=1.5,
        )
        for basis, variance in bases
    ]
