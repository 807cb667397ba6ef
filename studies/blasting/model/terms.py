"""The causes for which a reading departs from the prior's law, and the prior variance of each.

Variances are of natural logarithms, lengths are in metres, and memories are in blasts. `inputs`
makes the columns that the terms name.
"""

from functools import partial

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

# Stored models hold these names, so they must not change.
LEVEL, SLOPE, EXPONENT, BEND = "level", "slope", "charge exponent", "bend"
GROUND, LOCATION, PATH, WANDER = "ground", "location", "path", "wandering path"
DRIFT, JUMP, DESIGN, NOISE = "drift", "jump", "design", "noise"
LOCAL_JUMP, CHANGE, KIND = "jump at a location", "lasting change", "kind of blast"

MIXTURE_PRIORS = {
    LOCATION: MixturePrior(chance=0.1, mean=0.7, sd=0.45),
    JUMP: MixturePrior(chance=0.004, mean=0.7, sd=0.35, exclusive=True),
    LOCAL_JUMP: MixturePrior(chance=0.03, mean=0.7, sd=0.3, exclusive=True),
}
"""Readings may be about double: on loud ground, or after a rise everywhere or at one place."""
JUMP_AGES = np.array([1, 2, 3, 4, 6, 8, 11, 15, 20, 30])
"""How many blasts ago the whole site may have begun to read higher."""
LOCAL_JUMP_AGES = np.array([1, 2, 3, 4, 6, 9, 14])
"""How many of its own readings ago one location may have begun to read higher."""

_MOST_WANDERING_LOCATIONS, _MOST_BENDING_LOCATIONS = 150, 20
_BLASTS_TO_SHOW_A_DESIGN = 60

_fixed = partial(Term, log_variance_sd=0)  # a term whose variance is not learned
_vague = partial(Term, log_variance_sd=1.5)  # a term whose variance differs much between sites


def timeless_terms(
    shots: Shots, design: Design, kinds: Kinds, seen: Observations, locations: int
) -> list[Term]:
    """The terms that do not depend on the order of the blasts."""
    prior = shots.prior
    terms = [
        _fixed(LEVEL, Linear("one"), shots.level_sd**2),
        _fixed(SLOPE, Linear("scaled distance"), prior.b_sd**2),
        _vague(EXPONENT, Linear("charge"), prior.charge_sd**2),
        _vague(BEND, _curve(shots, [2, -2 * prior.scaling]), 0.01),  # in scaled distance
        _vague(BEND, _curve(shots, [2, 0]), 0.01),  # in distance
        _fixed(BEND, Noise("beyond"), 0.1**2),  # past the records, the law may go on bending
        Term(NOISE, Linear("one"), 0.07, memory=0),  # shared by the readings of one blast
        Term(NOISE, Noise("one"), 0.08, memory=0),
        _vague(NOISE, Noise("near"), 0.03, memory=0),
        _vague(NOISE, Noise("far"), 0.03, memory=0),
    ]
    for name, key in kinds.keys.items():
        # Confined blasts read two or three times as high as others.
        terms.append(Term(KIND, Labels(key, len(kinds.names[name])), 0.25, log_variance_sd=0.3))
    if seen.rows["before"].size:
        terms.append(_fixed(CHANGE, Linear("before"), 1.0))
    return terms + _place_terms(shots, seen.rows, locations) + _design_terms(shots, design, seen)


def terms_in_time(locations: int, jumping: int) -> list[Term]:
    """Slow drift and sudden rises. The first `jumping` locations may each rise on their own."""
    terms = [Term(DRIFT, Linear("one"), 0.02, memory=300), _fixed(JUMP, Linear("since"), 1e-4)]
    if locations:
        wandering = Labels("location", min(locations, _MOST_WANDERING_LOCATIONS))
        terms.append(_vague(WANDER, wandering, 0.015, memory=8))
    if jumping:
        rises = Product(Labels("location", jumping), Linear("since here"))
        terms.append(_fixed(LOCAL_JUMP, rises, 1e-4))
    return terms


def _curve(shots: Shots, direction: list[float]) -> Gridded:
    """A smooth curve along this direction in the plane of log distance and log charge."""
    return Gridded.over("size", shots.grid, direction)


def _place_terms(shots: Shots, rows: Columns, locations: int) -> list[Term]:
    shot, monitor = (np.isfinite(rows[key]).all(axis=1) for key in ("shot", "monitor"))
    terms = [Term(LOCATION, Labels("location", locations), 0.05)] if locations else []
    if shot.any():
        terms.append(Term(PATH, Surface.over(rows, {"shot": 200}, most=80), 0.03))
    elif locations:
        # Without coordinates, only its distance from a location tells where a shot was.
        bending = Labels("location", min(locations, _MOST_BENDING_LOCATIONS))
        terms.append(_vague(PATH, Product(bending, _curve(shots, [7, 0])), 0.01))
    if monitor.any():
        terms.append(Term(GROUND, Surface.over(rows, {"monitor": 200}, most=120), 0.04))
        # One blast can be louder on one side than on the other.
        terms.append(Term(NOISE, Surface.over(rows, {"monitor": 1000}, most=40), 0.03, memory=0))
    if (shot & monitor).any():
        terms.append(Term(PATH, Surface.over(rows, {"shot": 200, "monitor": 200}, most=200), 0.03))
    return terms


def _design_terms(shots: Shots, design: Design, seen: Observations) -> list[Term]:
    rows, blasts = seen.rows, int(seen.times[-1]) + 1
    # Among few blasts, some input always seems to explain the differences between them.
    total = 0.03 * blasts / (blasts + _BLASTS_TO_SHOW_A_DESIGN)
    bases: list[tuple[Basis, float]] = []
    for index in range(len(design.numbers)):
        key, share = f"design {index}", total / len(design.inputs)
        curve = Surface.over(rows, {key: 0.7}, most=10, smooth=True)
        bases += [(Linear(key), share), (curve, share)]
        if design.by_reading[index]:
            # An input that differs within a blast describes the path, as a height does.
            bases.append((Product(curve, _curve(shots, [2, 0])), 0.03))
    for index, levels in enumerate(design.levels.values(), len(design.numbers)):
        bases.append((Labels(f"design {index}", len(levels)), total))
    return [
        _vague(DESIGN, Residualised.over(rows, basis, "usual size", "designed"), variance)
        for basis, variance in bases
    ]
