"""The causes for which a reading departs from the prior's law, and the prior variance of each.

Variances are of natural logarithms, and lengths are in metres. A term's `memory` is its correlation
time, in blasts; with 0, the effect is new in each blast. A term's basis names its columns:

- "one" is 1 in every row, and "size" is (log distance, log charge).
- "scaled distance" and "charge" are in logs, measured from the law's pivot.
- "far" rises from 0 with distance over the recorded range, and "near" is 1 − "far".
- "beyond" is how far the log distance and log charge lie outside the recorded ranges.
- "shot" and "monitor" are coordinates, and "location" numbers the monitored places.
- "since", "since here" and "before" mark the rows after each possible jump of the site, after each
  possible jump of their location, and before each lasting change.
- "designed" marks the rows that give a design, and "usual size" is an intercept and "size", clipped
  to what is usual for that design. "design N" is the design's Nth input.

A `Surface` is a smooth effect of some columns, each given with its length scale.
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
LEVEL = "level"  # the law's intercept
SLOPE = "slope"  # the exponent of scaled distance
EXPONENT = "charge exponent"  # the charge's effect beyond that in scaled distance
BEND = "bend"  # the law's curvature
GROUND = "ground"  # a smooth effect of the monitor's coordinates
LOCATION = "location"  # a constant effect for each monitored location
PATH = "path"  # an effect of where the shot is, alone or with where the monitor is
WANDER = "wandering path"  # a location's effect that changes over a few blasts
DRIFT = "drift"  # a slow change of the whole site
JUMP = "jump"  # a sudden rise of the whole site
LOCAL_JUMP = "jump at a location"
CHANGE = "lasting change"  # a step that the user has declared
DESIGN = "design"  # the effect of burden, stemming and other inputs
KIND = "kind of blast"
NOISE = "noise"

MIXTURE_PRIORS = {
    LOCATION: MixturePrior(chance=0.1, mean=0.7, sd=0.45),
    JUMP: MixturePrior(chance=0.004, mean=0.7, sd=0.35, is_exclusive=True),
    LOCAL_JUMP: MixturePrior(chance=0.03, mean=0.7, sd=0.3, is_exclusive=True),
}
"""With a small chance, readings are about double (e^0.7): at a location whose ground amplifies,
after a jump of the whole site, or after a jump at one location."""
JUMP_AGES = np.array([1, 2, 3, 4, 6, 8, 11, 15, 20, 30])
"""How many blasts ago the whole site may have begun to read higher."""
LOCAL_JUMP_AGES = np.array([1, 2, 3, 4, 6, 9, 14])
"""How many readings ago, counting only those at one location, it may have begun to read higher."""

_MAX_WANDERING_LOCATIONS = 150  # the most locations that get a `WANDER` effect
_MAX_JUMPING_LOCATIONS = 30  # the most locations that get a `LOCAL_JUMP` effect
_MAX_CURVED_LOCATIONS = 20  # the most locations that each get a separate curve in distance
_BLASTS_FOR_HALF_THE_DESIGN_VARIANCE = 60

_unlearned_term = partial(Term, log_variance_sd=0)  # a term whose variance is not fitted
_vague_term = partial(Term, log_variance_sd=1.5)  # a term whose variance has a wide prior


def timeless_terms(
    shots: Shots, design: Design, kinds: Kinds, observations: Observations, location_count: int
) -> list[Term]:
    """The terms of every model. Only a declared lasting change depends on the blasts' order."""
    prior = shots.prior
    terms = [
        _unlearned_term(LEVEL, Linear("one"), shots.level_sd**2),
        _unlearned_term(SLOPE, Linear("scaled distance"), prior.b_sd**2),
        _vague_term(EXPONENT, Linear("charge"), prior.charge_sd**2),
        _vague_term(BEND, _curve(shots, [2, -2 * prior.scaling]), 0.01),  # in scaled distance
        _vague_term(BEND, _curve(shots, [2, 0]), 0.01),  # in distance
        _unlearned_term(BEND, Noise("beyond"), 0.1**2),  # the law may bend past the records
        Term(NOISE, Linear("one"), 0.07, memory=0),  # shared by the readings of one blast
        Term(NOISE, Noise("one"), 0.08, memory=0),
        _vague_term(NOISE, Noise("near"), 0.03, memory=0),
        _vague_term(NOISE, Noise("far"), 0.03, memory=0),
    ]
    for name, key in kinds.keys.items():
        # Confined blasts read two or three times as high as others.
        terms.append(Term(KIND, Labels(key, len(kinds.names[name])), 0.25, log_variance_sd=0.3))
    if observations.rows["before"].size:
        terms.append(_unlearned_term(CHANGE, Linear("before"), 1.0))
    terms += _place_terms(shots, observations.rows, location_count)
    return terms + _design_terms(shots, design, observations)


def terms_in_time(location_count: int, well_monitored_count: int) -> list[Term]:
    """Slow drift and sudden rises. The first `well_monitored_count` locations may jump alone."""
    # A jump's variance is nearly zero, since its size comes from `MIXTURE_PRIORS`.
    drift = Term(DRIFT, Linear("one"), 0.02, memory=300)
    terms = [drift, _unlearned_term(JUMP, Linear("since"), 1e-4)]
    if location_count:
        wander_labels = Labels("location", min(location_count, _MAX_WANDERING_LOCATIONS))
        terms.append(_vague_term(WANDER, wander_labels, 0.015, memory=8))
    if well_monitored_count and location_count > 1:
        jump_labels = Labels("location", min(well_monitored_count, _MAX_JUMPING_LOCATIONS))
        local_jumps = Product(jump_labels, Linear("since here"))
        terms.append(_unlearned_term(LOCAL_JUMP, local_jumps, 1e-4))
    return terms


def _curve(shots: Shots, direction: list[float]) -> Gridded:
    """A smooth curve. `direction` holds its inverse length scales in log distance and charge."""
    return Gridded.over("size", shots.grid, direction)


def _place_terms(shots: Shots, rows: Columns, location_count: int) -> list[Term]:
    has_shot, has_monitor = (np.isfinite(rows[key]).all(axis=1) for key in ("shot", "monitor"))
    terms = [Term(LOCATION, Labels("location", location_count), 0.05)] if location_count else []
    if has_shot.any():
        terms.append(Term(PATH, Surface.over(rows, {"shot": 200}, max_anchors=80), 0.03))
    elif location_count:
        # Without coordinates, the distance from a location is the only sign of a shot's place.
        curved_locations = Labels("location", min(location_count, _MAX_CURVED_LOCATIONS))
        terms.append(_vague_term(PATH, Product(curved_locations, _curve(shots, [7, 0])), 0.01))
    if has_monitor.any():
        terms.append(Term(GROUND, Surface.over(rows, {"monitor": 200}, max_anchors=120), 0.04))
        # One blast can be louder on one side than on the other.
        broad_surface = Surface.over(rows, {"monitor": 1000}, max_anchors=40)
        terms.append(Term(NOISE, broad_surface, 0.03, memory=0))
    if (has_shot & has_monitor).any():
        path_surface = Surface.over(rows, {"shot": 200, "monitor": 200}, max_anchors=200)
        terms.append(Term(PATH, path_surface, 0.03))
    return terms


def _design_terms(shots: Shots, design: Design, observations: Observations) -> list[Term]:
    rows, blast_count = observations.rows, int(observations.times[-1]) + 1
    # With few blasts some input fits by chance, so the prior variance grows with their number.
    total_variance = 0.03 * blast_count / (blast_count + _BLASTS_FOR_HALF_THE_DESIGN_VARIANCE)
    bases_and_variances: list[tuple[Basis, float]] = []
    for index in range(len(design.numbers)):
        key, input_variance = f"design {index}", total_variance / len(design.inputs)
        curve = Surface.over(rows, {key: 0.7}, max_anchors=10, smooth=True)
        bases_and_variances += [(Linear(key), input_variance), (curve, input_variance)]
        if design.varies_within_blast[index]:
            # An input that differs within a blast describes the path, as an elevation does.
            # So the input's effect may vary with distance.
            bases_and_variances.append((Product(curve, _curve(shots, [2, 0])), 0.03))
    for index, categories in enumerate(design.categories.values(), len(design.numbers)):
        bases_and_variances.append((Labels(f"design {index}", len(categories)), total_variance))
    # `Residualised` takes out of each effect the part that distance and charge could explain.
    return [
        _vague_term(DESIGN, Residualised.over(rows, basis, "usual size", "designed"), variance)
        for basis, variance in bases_and_variances
    ]
